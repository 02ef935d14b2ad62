"""Brings what an earlier release stored into today's form, so that no other module knows an older
one. tests/releases holds the files of each release."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ._c import MODES

PICKLE_FORMAT = 1
WHOLE = "crc32"  # marks a fingerprint that covers all of its file
_SAMPLE_BYTES = 1 << 16


def pickled(attributes: dict[str, Any], *caches: str) -> dict[str, Any]:
    """What an EnvMat or a Potential stores."""
    return {k: v for k, v in attributes.items() if k not in caches} | {"_format": PICKLE_FORMAT}


def unpickled(state: dict[str, Any]) -> dict[str, Any]:
    """The attributes of an EnvMat or a Potential, without its caches."""
    state = dict(state)
    stored = state.pop("_format", 0)
    if stored > PICKLE_FORMAT:
        raise ValueError("this pickle comes from a later release of envmat; upgrade to open it")
    if stored == 0:  # 0.1.0 and 0.2.0 stored empty caches, and a device only if they had one
        state.setdefault("_device", None)
        for cache in ("_engines", "_plans", "_placed_norms"):
            state.pop(cache, None)
    if "_models" in state and "_mode" not in state:  # a Potential from before charge_spin
        state |= {"_mode": MODES[state["_precision"]], "_state": None}
        state |= dict.fromkeys(("_takes_state", "_lacks_state", "_shares_tables"), False)
    if "_models" in state:
        state.setdefault("_skin", 0.0)
    return state


def folder_record(
    record: dict[str, Any], folder: Path, fingerprint: Callable[[Path], str]
) -> dict[str, Any]:
    """The envmat.json of `envmat compute`, with a whole fingerprint for each file that its release
    would have known as its own. 0.2.0 sampled the ends of a file, and 0.1.0 had only shapes."""
    stored, found = record.get("fingerprints"), {}
    for path in (folder / f"{name}.npy" for name in (*record["outputs"], "natoms")):
        if stored is not None and WHOLE in stored.get(path.name, ""):
            found[path.name] = stored[path.name]
        elif path.is_file() and (
            _has_shape(path, record) if stored is None else stored.get(path.name) == _ends(path)
        ):
            found[path.name] = fingerprint(path)
    return record | {"fingerprints": found}


def _ends(path: Path) -> str:
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(_SAMPLE_BYTES)
        file.seek(max(size - _SAMPLE_BYTES, 0))
        return f"{size}:{zlib.crc32(head + file.read()):08x}"


def _has_shape(path: Path, record: dict[str, Any]) -> bool:
    try:
        shape = np.load(path, mmap_mode="r").shape
    except (ValueError, EOFError, AttributeError):
        return False
    if path.stem == "natoms":
        return bool(shape == (record["frames"],))
    slots = sum(record["descriptor"]["sel"])
    # The leading axes are (frames, atoms), or one over all atoms.
    return bool(shape[:1] + shape[2:3] == (record["frames"], slots) or shape[1:2] == (slots,))
