"""What `envmat compute` does to the folder that it writes to."""

import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from cli_support import envmat, refusal
from support import SOURCE, needs

pytestmark = needs("ase", "tqdm")
FRAME = "2\n\nO 0 0 0\nH 1 0 0\n"
DESCRIPTOR = "--rcut", "6", "--rcut-smth", "0.5", "--sel", "4,5"
RESULT = {"em.npy", "em_deriv.npy", "rij.npy", "nlist.npy", "natoms.npy", "envmat.json"}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def compute(tmp_path, out):
    (tmp_path / "a.xyz").write_text(FRAME)
    return "compute", tmp_path / "a.xyz", *DESCRIPTOR, "-o", out


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("name", ["em.npy", "natoms.npy", "envmat.json"])
@pytest.mark.parametrize("earlier", [False, True])
def test_a_file_of_the_users_is_not_overwritten(compute, out, name, earlier):
    envmat(*compute) if earlier else out.mkdir()
    (out / name).write_text('{"outputs": ["em"]}')
    before = contents(out)
    assert f"{out / name} was not written by" in refusal(*compute)
    assert contents(out) == before


def test_a_changed_result_is_the_users(compute, out, tmp_path):
    envmat(*compute)
    copy = shutil.copytree(out, tmp_path / "copy", copy_function=shutil.copyfile)
    assert envmat(*compute, "-o", copy).status == 0
    np.save(out / "em.npy", doubled := 2 * np.load(out / "em.npy"))
    assert "was changed since" in refusal(*compute)
    assert envmat(*compute, "--outputs", "sw").status == 0
    assert contents(out).keys() == {"em.npy", "sw.npy", "natoms.npy", "envmat.json"}
    assert (np.load(out / "em.npy") == doubled).all()


def test_a_change_in_the_middle_of_a_large_file_is_seen(compute, out, tmp_path):
    (tmp_path / "a.xyz").write_text(FRAME * 1000)
    envmat(*compute)
    np.load(out / "em.npy", mmap_mode="r+")[500] = 7
    assert "was changed since" in refusal(*compute)


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_folder_of_an_earlier_release(compute, out, release):
    shutil.copytree(SOURCE / "tests" / "releases" / "0.2.0" / "computed", out)
    if release == "0.1.0":  # which wrote the same files, but no fingerprints
        record = json.loads((out / "envmat.json").read_text())
        del record["fingerprints"]
        (out / "envmat.json").write_text(json.dumps(record))
    np.save(out / "rij.npy", np.arange(7))
    assert "rij.npy was not written by" in refusal(*compute)
    assert envmat(*compute, "--outputs", "em,sw").status == 0
    assert contents(out).keys() == {"em.npy", "sw.npy", "rij.npy", "natoms.npy", "envmat.json"}


@pytest.mark.parametrize("name", ["em.npy", "envmat.json", ".envmat.lock", ".envmat-partial"])
def test_pipes_and_links_in_the_folder_stay(compute, out, tmp_path, name):
    out.mkdir()
    for make in (os.mkfifo, lambda path: path.symlink_to(tmp_path / "a.xyz")):
        make(out / name)
        assert f"{name} was not written by" in refusal(*compute)
        assert os.listdir(out) == [name] and (tmp_path / "a.xyz").read_text() == FRAME
        (out / name).unlink()
    (tmp_path / "link").symlink_to(out)
    assert envmat(*compute, "-o", tmp_path / "link").status == 0 and contents(out).keys() == RESULT


def test_without_locks_an_unfinished_run_is_left_alone(compute, out, monkeypatch):
    monkeypatch.setattr("fcntl.flock", mock.Mock(side_effect=OSError(errno.ENOLCK, "no locks")))
    assert envmat(*compute).status == 0
    (out / ".envmat-partial").mkdir()
    assert "another envmat is writing" in refusal(*compute)
    assert (out / ".envmat-partial").exists()


@pytest.mark.parametrize("ending", ["killed", "overtaken"])
def test_a_run_in_progress(compute, out, tmp_path, ending):
    os.mkfifo(pipe := tmp_path / "pipe.xyz")
    command = sys.executable, "-m", "envmat", "compute", pipe, *DESCRIPTOR, "-o", out
    with subprocess.Popen(command) as first:
        with pipe.open("w") as feed:  # returns once the run reads
            assert "another envmat is writing" in refusal(*compute)
            if ending == "killed":
                first.kill()
            else:
                (out / "em.npy").write_text("mine")
                feed.write(FRAME)
        assert first.wait() != 0
    if ending == "killed":
        assert os.listdir(out) and envmat(*compute).status == 0
        assert contents(out).keys() == RESULT
    else:
        assert contents(out) == {"em.npy": b"mine"}


@pytest.mark.parametrize("moves", range(6))
def test_a_run_that_dies_while_its_files_move(compute, out, tmp_path, monkeypatch, moves):
    envmat(*compute)
    (tmp_path / "a.xyz").write_text(FRAME * 3)
    replace, left = Path.replace, iter(range(moves))

    def move_or_die(path, target):
        if next(left, None) is None:
            shutil.copytree(out, tmp_path / "dead")
            raise KeyboardInterrupt
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", move_or_die)
        envmat(*compute)
    assert envmat(*compute, "-o", tmp_path / "dead").status == 0
    assert contents(tmp_path / "dead").keys() == RESULT


def test_labelled_types_give_the_same_matrix(compute, out, tmp_path):
    faults = Path(__file__).with_name("faults")
    results = []
    for name in ("labels.lmp", "lowercase.xyz"):
        options = *DESCRIPTOR, "--pbc", "T", "-o", out, "--check"
        assert envmat("compute", faults / name, *options).status == 0
        results.append(np.load(out / "em.npy"))
    assert results[0].any() and np.array_equal(*results)
