"""What was written against an earlier release works with today's library and package. The files in
tests/releases are those of their release, and are never regenerated."""

import hashlib
import re
import sys

import pytest
from support import BUILD, SOURCE, needs, run

import envmat

LIBRARY = BUILD / "src" / "libenvmat.so"
# SHA-256 of abi.txt followed by envmat.h
RELEASES = {
    "0.1.0": "f76ceaf6f45d4078af914cac57363abe53b1993a8e1bac3dc83281b7652da06b",
    "0.2.0": "ff7f209d9167491fc0a01737104921231f9403918cf1f6da061d21cb0d2db297",
}


@pytest.fixture(params=RELEASES)
def release(request):
    return SOURCE / "tests" / "releases" / request.param


def broken(old, new):
    """The lines of the record `old` that `new` does not satisfy."""
    sizes = dict(re.findall(r"^(\w+): (\d+) bytes$", new, re.M))

    def has_grown(line):
        match = re.fullmatch(r"(\w+): (\d+) bytes", line)
        may_grow = match and f"\n{match[1]}.struct_size at 0:" in old
        return may_grow and int(sizes.get(match[1], 0)) > int(match[2])

    def lies_in_old_struct(line):
        match = re.match(r"(\w+)\.\w+ at (\d+):", line)
        size = match and re.search(rf"^{match[1]}: (\d+) bytes$", old, re.M)
        return size and int(match[2]) < int(size[1])

    before, now = set(old.splitlines()), set(new.splitlines())
    gone = [line for line in before - now if not has_grown(line)]
    return sorted(gone + list(filter(lies_in_old_struct, now - before)))


def test_the_files_are_those_of_the_release(release):
    content = b"".join((release / name).read_bytes() for name in ("abi.txt", "envmat.h"))
    assert hashlib.sha256(content).hexdigest() == RELEASES[release.name]


@needs("pycparser")
def test_the_library_satisfies_the_record(release):
    from abi import record

    assert broken((release / "abi.txt").read_text(), record(LIBRARY)) == []


@pytest.mark.parametrize(
    "pattern, replacement, allowed",
    [
        (r"envmat_report: \d+", "envmat_report: 999", True),
        (r"\Z", "ENVMAT_NEW = 1\nenvmat_report.new at 992: int64_t new\n", True),
        (r"envmat_report: \d+", "envmat_report: 8", False),
        (r"envmat_error: \d+", "envmat_error: 999", False),
        (r"\Z", "envmat_report.new at 4: int32_t new\n", False),
        (r"ENVMAT_PENDING = 1", "ENVMAT_PENDING = 2", False),
        (r"exports envmat_poll.*\n", "", False),
    ],
)
def test_which_changes_break_a_record(release, pattern, replacement, allowed):
    old = (release / "abi.txt").read_text()
    new = re.sub(pattern, replacement, old)
    assert new != old and (not broken(old, new)) == allowed


def test_a_program_built_with_the_header(release, tmp_path):
    program = tmp_path / "program"
    run("cc", "-std=c11", release / "program.c", LIBRARY, "-lm", "-o", program)
    exported = re.findall(r"^exports (envmat_\w+)", (release / "abi.txt").read_text(), re.M)
    assert exported and set(exported) <= set(re.findall(r"\w+", run("nm", "-uj", program).stdout))
    printed = run(program, cwd=tmp_path, LD_LIBRARY_PATH=LIBRARY.parent).stdout
    assert printed == envmat.__version__ + "\n"


@needs("ase", "matplotlib", "tqdm")
def test_a_script(release, tmp_path):
    assert run(sys.executable, release / "script.py", cwd=tmp_path).stdout == "done\n"
