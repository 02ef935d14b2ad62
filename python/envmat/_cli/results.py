"""The folder that `envmat compute` fills: which files are its own, and how they are replaced."""

import contextlib
import fcntl
import json
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .._datasets.frames import InputError, complain
from .staging import uninterrupted

OUTPUTS = ("em", "em_deriv", "rij", "nlist", "shift", "sw", "ntype")
RECORD, RECORD_VERSION = "envmat.json", 1
PARTIAL, LOCK = ".envmat-partial", ".envmat.lock"
SAMPLE_BYTES = 1 << 16


def _files(outputs: Iterable[str]) -> list[str]:
    return [f"{name}.npy" for name in (*outputs, "natoms")]


def _fingerprint(path: Path) -> str:
    """Its size, and a checksum of both ends. Unlike a time stamp, it survives copying."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        head = file.read(SAMPLE_BYTES)
        file.seek(max(size - SAMPLE_BYTES, 0))
        return f"{size}:{zlib.crc32(head + file.read()):08x}"


def write_record(folder: Path, record: dict[str, Any]) -> None:
    """Comes last: a folder that has its record is complete."""
    files = {name: _fingerprint(folder / name) for name in _files(record["outputs"])}
    whole = {"version": RECORD_VERSION, **record, "fingerprints": files}
    (folder / RECORD).write_text(json.dumps(whole, indent=1) + "\n")


def _read_record(folder: Path) -> dict[str, Any] | None:
    path = folder / RECORD
    if not os.path.lexists(path):
        return None
    with contextlib.suppress(ValueError, KeyError, TypeError, FileNotFoundError, IsADirectoryError):
        record: dict[str, Any] = json.loads(path.read_bytes())
        if (
            record["version"] == RECORD_VERSION
            and set(record["outputs"]) <= set(OUTPUTS)
            and record.keys() >= {"frames", "inputs", "descriptor"}
            and isinstance(record.get("fingerprints", {}), dict)
        ):
            return record
    raise InputError(f"{path} was not written by this version of envmat; choose another folder")


def _has_recorded_shape(path: Path, record: dict[str, Any]) -> bool:
    """All that can be checked where the record has no fingerprints."""
    try:
        shape = np.load(path, mmap_mode="r").shape
        if path.stem == "natoms":
            return bool(shape == (record["frames"],))
        slots = sum(record["descriptor"]["sel"])
    except (ValueError, EOFError, AttributeError, KeyError, TypeError):
        return False
    # The leading axes are (frames, atoms), or one over all atoms.
    return bool(shape[:1] + shape[2:3] == (record["frames"], slots) or shape[1:2] == (slots,))


def _is_own(path: Path, record: dict[str, Any] | None) -> bool:
    if not record or path.name not in _files(record["outputs"]):
        return False
    if path.is_symlink() or not path.is_file():
        return False
    if "fingerprints" in record:
        return bool(record["fingerprints"].get(path.name) == _fingerprint(path))
    return _has_recorded_shape(path, record)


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


def _clear_up(folder: Path) -> None:
    """After a killed run. Release 0.1.0 gave its unfinished folder a random name."""
    for left in (folder / PARTIAL, *folder.glob(".envmat-" + "[a-z0-9_]" * 8)):
        if left.is_dir() and not left.is_symlink():
            names = set(os.listdir(left))
            if names <= {RECORD, *_files(OUTPUTS)} and (names or left.name == PARTIAL):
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
def _locked(folder: Path) -> Iterator[None]:
    """The system releases the lock when its process dies, so it is never stale."""
    path = folder / LOCK
    with path.open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # A run that has just ended may have removed the file that was opened.
            held = os.path.samestat(os.fstat(lock.fileno()), path.stat())
        except (BlockingIOError, FileNotFoundError):
            held = False
        except OSError as error:  # some clusters' file systems have no locks
            complain(f"warning: {folder} cannot be locked against a second run: {error.strerror}")
            held = True
        if not held:
            raise InputError(f"another envmat is writing to {folder}; wait, or choose another")
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


@contextlib.contextmanager
def replacing(folder: Path, outputs: Iterable[str]) -> Iterator[Path]:
    """Gives an empty folder for the outputs and their record. If the block succeeds, they take
    the place of the earlier result in `folder`."""
    with _created(folder), _locked(folder):
        _clear_up(folder)
        _check_free(folder, _files(outputs))
        partial = folder / PARTIAL
        partial.mkdir()
        try:
            yield partial
            with uninterrupted():
                _publish(partial, folder)
        finally:
            with uninterrupted():
                shutil.rmtree(partial)
