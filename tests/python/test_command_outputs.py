"""Every option that writes one file, aimed at everything that a path can be."""

import os
import resource
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cli_support import envmat, refusal
from support import needs, run
from toy_models import toy_model

from envmat import Potential
from envmat._model import Model

pytestmark = needs("ase", "tqdm", "matplotlib")
FRAME = '2\npbc="F F F" energy=1\nO 0 0 0\nH 1 0 0\n'
DEVIATION = "deviation a.pb b.pb --data in.xyz"
# The command, a name for its file, and how that starts.
WRITERS = {
    "table": (f"{DEVIATION} -o", "out.txt", b"# in.xyz"),
    "candidates": (f"{DEVIATION} --trust 0 1e9 --select", "out.xyz", b"2\nProperties"),
    "model": ("convert a.pb -o", "out.envmat", b"\x89ENVMAT"),
    "parity": ("test a.pb in.xyz --plot", "out.pdf", b"%PDF"),
    "histograms": ("stat in.xyz --rcut 3 --plot", "out.png", b"\x89PNG"),
}


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("a.pb", "b.pb")):
        arrays = Model(toy_model(tmp_path / name, ["O", "H"], seed)).arrays()
        Model(arrays | {"trained_precision": "float64"}).save(tmp_path / name)
    Path("in.xyz").write_text(FRAME)


@pytest.fixture(params=WRITERS)
def writer(request):
    command, name, start = WRITERS[request.param]
    return [*command.split(), name], Path(name), start


def assert_no_leftovers(*names):
    assert set(os.listdir()) == {"a.pb", "b.pb", "in.xyz", *map(str, names)}


def test_a_pipe_and_a_device_are_written_into(writer):
    command, path, start = writer
    os.mkfifo(path)
    with ThreadPoolExecutor(1) as pool:
        content = pool.submit(path.read_bytes)
        held = os.open(path, os.O_WRONLY)  # so that the reader ends even if the command fails
        try:
            assert envmat(*command).status == 0 and path.is_fifo()
        finally:
            os.close(held)
    assert content.result().startswith(start)
    path.unlink()
    reader, terminal = os.openpty()
    path.symlink_to(os.ttyname(terminal))
    with ThreadPoolExecutor(1) as pool:
        drained = pool.submit(drain, reader)
        try:
            assert envmat(*command).status == 0 and path.is_char_device()
        finally:
            os.close(terminal)
    assert drained.result().startswith(start[:1])
    assert_no_leftovers(path)


def drain(terminal):
    content = b""
    with open(terminal, "rb", buffering=0) as file, pytest.raises(OSError):
        while True:  # until the other side closes
            content += file.read(1 << 16)
    return content


def test_a_link_is_followed_and_an_earlier_result_replaced(writer):
    command, path, start = writer
    Path("far").mkdir()
    path.symlink_to(real := Path("far/real"))
    assert envmat(*command).status == 0
    real.chmod(0o640)
    assert envmat(*command).status == 0 and path.is_symlink() and os.listdir("far") == ["real"]
    assert real.read_bytes().startswith(start) and real.stat().st_mode & 0o777 == 0o640
    real.chmod(0o440)
    assert "protected against writing" in refusal(*command)


def test_what_the_command_did_not_write_stays(writer):
    command, path, start = writer
    for content in (b"my notes", start + b" of another program\n"):
        path.write_bytes(content)
        assert "did not write it" in refusal(*command) and path.read_bytes() == content
    path.unlink()
    used = Path("a.pb" if command[0] == "convert" else "in.xyz")
    before = used.read_bytes()
    for link in (path.symlink_to, path.hardlink_to):
        link(used)
        message = refusal(*command)
        assert "this command uses" in message or "the model itself" in message
        assert used.read_bytes() == before
        path.unlink()
    with socket.socket(socket.AF_UNIX) as own:
        own.bind(str(path))
        assert "socket" in refusal(*command) and path.is_socket()
    assert_no_leftovers(path)


def test_errors_name_the_users_path(writer):
    command, path, _ = writer
    assert f"in.xyz/{path}: Not a directory" in refusal(*command[:-1], "in.xyz" / path)
    path.symlink_to(path)
    assert f"{path}: Too many levels" in refusal(*command)
    path.unlink()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, limits[1]))
    try:
        done = envmat(*command)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert done.status == 1 and "File too large" in done.err and ".envmat-" not in done.err
    assert_no_leftovers()


def test_standard_output_is_appended_to_and_holds_nothing_else():
    Path("log").write_text("earlier\n")
    line = f'"$0" -m envmat {DEVIATION} --trust 0 1 -o /dev/stdout >> log'
    assert "1 frames" in run("sh", "-c", line, sys.executable).stderr
    assert Path("log").read_text() == "earlier\n" + envmat(*DEVIATION.split()).out
    run("sh", "-c", '"$0" -m envmat convert a.pb -o - > piped', sys.executable)
    assert Path("piped").read_bytes() == Path("a.pb").read_bytes()


def test_candidates_with_labels_are_the_users():
    command = *WRITERS["candidates"][0].split(), "out.xyz"
    envmat(*command)
    labelled = Path("out.xyz").read_text().replace("\nO ", " energy=-3\nO ")
    Path("out.xyz").write_text(labelled)
    assert "did not write it" in refusal(*command)


def test_no_model_is_lost_to_a_conversion(tmp_path):
    saved = toy_model(tmp_path / "trained.envmat", ["O", "H"]).read_bytes()
    assert "did not write it" in refusal("convert", "a.pb", "-o", "trained.envmat")
    assert Path("trained.envmat").read_bytes() == saved
    for source in ("a.pb", "a.pb", "b.pb", "a.pb"):
        assert envmat("convert", source, "-o", "m.envmat").status == 0
    kept = {"m.envmat.~1~": "a.pb", "m.envmat.~2~": "b.pb", "m.envmat": "a.pb"}
    assert all(Path(name).read_bytes() == Path(of).read_bytes() for name, of in kept.items())
    assert_no_leftovers("trained.envmat", *kept)


def test_several_models():
    Path("broken.pb").write_text("no model")
    assert "broken.pb" in refusal("convert", "a.pb", "broken.pb", "b.pb")
    assert envmat("convert", "a.pb", "b.pb", "-o", "new").status == 0
    for name in ("a", "b", "new/a", "new/b"):
        assert Path(f"{name}.envmat").read_bytes() == Path(f"{name[-1]}.pb").read_bytes()
    assert Potential("new/b.envmat").type_map == ("O", "H")
    assert "need a folder" in refusal("convert", "a.pb", "b.pb", "-o", "both.envmat")
    assert "both become" in refusal("convert", "a.pb", "new/a.envmat", "-o", "other")
    assert "the model itself" in refusal("convert", "a.pb", "b.envmat")
    assert_no_leftovers("broken.pb", "a.envmat", "b.envmat", "new")
