"""The folder that `envmat compute` fills: which files are its own, and how they are replaced.

Its envmat.json has version, outputs, frames, inputs, cut_rows, type_map, descriptor and the files'
fingerprints. Only files that match those are replaced or removed. A folder that another run is
writing is refused, and what a killed one left is cleared up, if the file system has locks.
"""

import contextlib
import fcntl
import json
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from .._datasets.frames import InputError
from .._migrations import WHOLE, folder_record
from .destinations import errors_named, uninterrupted

OUTPUTS = ("em", "em_deriv", "rij", "nlist", "shift", "sw", "ntype")
RECORD, RECORD_VERSION = "envmat.json", 1
PARTIAL, LOCK = ".envmat-partial", ".envmat.lock"


def _files(outputs: Iterable[str]) -> list[str]:
    return [f"{name}.npy" for name in (*outputs, "natoms")]


def _fingerprint(path: Path) -> str:
    """Its size and its checksum. Unlike a time stamp, they survive copying."""
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            checksum = zlib.crc32(block, checksum)
        return f"{file.tell()}:{WHOLE}:{checksum:08x}"


def write_record(folder: Path, record: dict[str, Any]) -> None:
    """Comes last: a folder that has its record is complete."""
    files = {name: _fingerprint(folder / name) for name in _files(record["outputs"])}
    whole = {"version": RECORD_VERSION, **record, "fingerprints": files}
    (folder / RECORD).write_text(json.dumps(whole, indent=1) + "\n")


def _read_record(folder: Path) -> dict[str, Any] | None:
    path = folder / RECORD
    if not os.path.lexists(path):
        return None
    with contextlib.suppress(ValueError, KeyError, TypeError, AttributeError):
        record = json.loads(path.read_bytes()) if _is_plain(path) else {}
        if (
            record["version"] == RECORD_VERSION
            and set(record["outputs"]) <= set(OUTPUTS)
            and record.keys() >= {"frames", "inputs", "descriptor"}
        ):
            return folder_record(record, folder, _fingerprint)
    raise InputError(f"{path} was not written by this version of envmat; choose another folder")


def _is_plain(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _is_own(path: Path, record: dict[str, Any] | None) -> bool:
    stored = record["fingerprints"].get(path.name) if record else None
    return bool(stored and _is_plain(path) and stored == _fingerprint(path))


def _check_free(folder: Path, names: Iterable[str]) -> None:
    record = _read_record(folder)
    for path in (folder / name for name in names):
        if os.path.lexists(path) and not _is_own(path, record):
            raise InputError(
                f"{path} was not written by envmat, or was changed since; "
                "move it, or choose another folder"
            )


def _publish(partial: Path, folder: Path) -> None:
    """The record moves last, so that this can be done again if the run is killed within it."""
    new, old = _read_record(partial), _read_record(folder)
    if new is None:
        return
    names = _files(new["outputs"])
    waiting = [name for name in names if (partial / name).exists()]
    _check_free(folder, waiting)
    for name in waiting:
        (partial / name).replace(folder / name)
    for name in set(_files(OUTPUTS)) - set(names):
        if _is_own(folder / name, old):
            (folder / name).unlink()
    (partial / RECORD).replace(folder / RECORD)


def _clear_up(folder: Path, locked: bool) -> None:
    """After a killed run. Without a lock, nothing tells that from one that is still at work."""
    if not os.path.lexists(left := folder / PARTIAL):
        return
    if not locked:
        raise InputError(
            f"another envmat is writing to {folder}, or was killed there; if none is running, "
            f"remove {left}"
        )
    if left.is_symlink() or not left.is_dir() or set(os.listdir(left)) - {RECORD, *_files(OUTPUTS)}:
        raise InputError(f"{left} was not written by envmat; move it, or choose another folder")
    with contextlib.suppress(InputError):
        _publish(left, folder)
    shutil.rmtree(left)


@contextlib.contextmanager
def _created(folder: Path) -> Iterator[None]:
    """Makes the folder, and takes it back if it stays empty."""
    paths = (folder, *folder.absolute().parents)
    if not (nearby := next(path for path in paths if os.path.lexists(path))).is_dir():
        raise InputError(f"{nearby} is not a folder")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            for path in paths[: paths.index(nearby)]:
                path.rmdir()


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[bool]:
    """Tells whether the file system has locks, which some clusters' lack. It releases a lock when
    its process dies, so that none is ever stale."""
    path, has_locks = folder / LOCK, True
    if os.path.lexists(path) and (not _is_plain(path) or path.stat().st_size):
        raise InputError(f"{path} was not written by envmat; move it, or choose another folder")
    with path.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # A run that has just ended may have removed the file that was opened.
            held = os.path.samestat(os.fstat(lock.fileno()), path.stat())
        except (BlockingIOError, FileNotFoundError):
            held = False
        except OSError:
            has_locks, held = False, True
        if not held:
            raise InputError(f"another envmat is writing to {folder}; wait, or choose another")
        try:
            yield has_locks
        finally:
            path.unlink(missing_ok=True)


@contextlib.contextmanager
def replacing(folder: Path, outputs: Iterable[str]) -> Iterator[Path]:
    """Gives an empty folder for the outputs and their record. If the block succeeds, they take
    the place of the earlier result in `folder`."""
    partial = folder / PARTIAL
    with errors_named(folder, partial, folder / LOCK), _created(folder), _locked(folder) as locked:
        _clear_up(folder, locked)
        _check_free(folder, _files(outputs))
        partial.mkdir()
        try:
            yield partial
            with uninterrupted():
                _publish(partial, folder)
        finally:
            with uninterrupted():
                shutil.rmtree(partial)
