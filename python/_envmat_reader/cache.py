"""Converted models, by key. Many jobs may share the folder, and none needs it to be writable.

An entry appears whole, by a rename, and starts with a hash of the rest."""

import contextlib
import hashlib
import os
import secrets
from pathlib import Path

MOST_BYTES = 1 << 30  # beyond these, the entries that were used least recently go
_HASH_BYTES = hashlib.sha256().digest_size
_SUFFIX = ".envmat-cache"


def _folder() -> Path:
    if chosen := os.environ.get("ENVMAT_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "envmat")


def _hash(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def find(key: str) -> bytes | None:
    try:
        stored = (path := _folder() / (key + _SUFFIX)).read_bytes()
    except (OSError, RuntimeError):  # the second is for a user without a home
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    content = stored[_HASH_BYTES:]
    return content if stored[:_HASH_BYTES] == _hash(key, content) else None


def keep(key: str, content: bytes) -> None:
    with contextlib.suppress(OSError, RuntimeError):
        (folder := _folder()).mkdir(parents=True, exist_ok=True)
        draft = folder / f"{key}.{secrets.token_hex(8)}{_SUFFIX}"
        try:
            draft.write_bytes(_hash(key, content) + content)
            draft.replace(folder / (key + _SUFFIX))
        finally:
            draft.unlink(missing_ok=True)
        _trim(folder)


def _trim(folder: Path) -> None:
    entries = [(path.stat(), path) for path in folder.glob("*" + _SUFFIX)]
    room = MOST_BYTES
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        room -= status.st_size
        if room < 0:
            path.unlink(missing_ok=True)
