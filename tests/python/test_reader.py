"""envmat-read and its cache, alone and as LAMMPS starts it."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from dpa4c_support import made
from lammps_support import lammps, needs_plugin
from pair_support import CRYSTAL
from support import BUILD, reader_path

from _envmat_reader import cache
from envmat._model import load_model

# The last line tells whether it had to convert.
READ = "import sys, _envmat_reader as r; r.main(); print('numpy' in sys.modules, file=sys.stderr)"


def read(path, folder, **environment):
    environment = os.environ | {"ENVMAT_CACHE": str(folder)} | environment
    done = subprocess.run([sys.executable, "-c", READ, path], capture_output=True, env=environment)
    return done.stdout, done.stderr == b"True\n"


def converted(path, tmp_path):
    load_model(path).save(tmp_path / "right")
    return (tmp_path / "right").read_bytes()


def test_the_content_is_the_key(tmp_path):
    first, second = (converted(made(name), tmp_path) for name in ("plain.pt", "charged.pt"))
    path = shutil.copy(made("plain.pt"), tmp_path / "model.pt")
    assert read(path, tmp_path / "cache") == (first, True)
    assert read(made("plain.pt"), tmp_path / "cache") == (first, False)
    shutil.copy(made("charged.pt"), path)
    assert read(path, tmp_path / "cache") == (second, True)


def test_other_readers_do_not_meet_old_conversions(tmp_path):
    site = shutil.copytree(BUILD / "python", tmp_path / "site")
    assert read(made("plain.pt"), tmp_path / "cache", PYTHONPATH=str(site))[1]
    with (site / "envmat" / "_convert" / "tree" / "options.py").open("a") as file:
        file.write("# mended\n")
    assert read(made("plain.pt"), tmp_path / "cache", PYTHONPATH=str(site))[1]


@pytest.mark.parametrize("damage", [lambda b: b[:-1], lambda b: b"", lambda b: b[:-1] + b"\xfe"])
def test_a_damaged_entry_is_made_again(tmp_path, damage):
    right, _ = read(made("plain.pt"), tmp_path)
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [read(made("plain.pt"), tmp_path) for _ in range(2)] == [(right, True), (right, False)]


def test_jobs_that_start_at_once(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        found = set(pool.map(lambda _: read(made("plain.pt"), tmp_path / "cache")[0], range(8)))
    assert found == {converted(made("plain.pt"), tmp_path)}
    assert len(list((tmp_path / "cache").iterdir())) == 1


def test_a_folder_that_cannot_be_written(tmp_path):
    assert read(made("plain.pt"), "/proc/absent") == (converted(made("plain.pt"), tmp_path), True)


def test_the_cache_drops_only_its_least_used_entries(tmp_path, monkeypatch):
    monkeypatch.setenv("ENVMAT_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MOST_BYTES", 2500)
    (tmp_path / "own.envmat").write_bytes(bytes(5000))
    for age, key in enumerate("ab"):
        cache.keep(key, bytes(1000))
        os.utime(next(tmp_path.glob(f"{key}.*")), (age, age))
    assert cache.find("a")
    cache.keep("c", bytes(1000))
    assert sorted(path.stem for path in tmp_path.iterdir()) == ["a", "c", "own"]


def style(*names):
    files = " ".join(f'"""{name}"""' for name in names)
    return f"{CRYSTAL}pair_style envmat {files} device cpu\npair_coeff * * O H Na\nrun 0 post no"


@needs_plugin
def test_one_rank_reads_and_names_stay_text(tmp_path):
    names = "-h", "a b;touch x`touch y`.pt", "*.pb"
    for name in names:
        shutil.copy(made("plain.pt"), tmp_path / name)
    (tmp_path / "bin").mkdir()
    real = shutil.which("envmat-read", path=reader_path())
    (counter := tmp_path / "bin" / "envmat-read").write_text(
        f'#!/bin/sh\necho >> starts\nexec {real} "$@"\n'
    )
    counter.chmod(0o755)
    lammps(tmp_path, style(*names), 2, PATH=f"{counter.parent}:{os.environ['PATH']}")
    assert (tmp_path / "starts").read_text() == "\n" * 3
    assert not (tmp_path / "x").exists() and not (tmp_path / "y").exists()


@needs_plugin
@pytest.mark.parametrize(
    "content, message",
    [
        (b"", "model.pb: it is empty"),
        (b"<html>", "model.pb: it is a web page"),
        (b"PK\x03\x04 cut short", "model.pb: .*damaged"),
        (None, "model.pb is a pipe"),
    ],
)
def test_the_readers_message_reaches_the_log(tmp_path, content, message):
    path = tmp_path / "model.pb"
    os.mkfifo(path) if content is None else path.write_bytes(content)
    assert re.search(
        f"ERROR: Pair envmat: {message}", lammps(tmp_path, style("model.pb"), 2, ok=False)
    )


@needs_plugin
def test_without_the_reader(tmp_path):
    log = lammps(tmp_path, style(made("plain.pt")), ok=False, PATH="/absent")
    assert re.search("ERROR: Pair envmat: .*plain.pt .*Install envmat's Python package", log)
