"""Turns DeePMD-kit's model files into named arrays, without any framework and without running
code from them."""

from pathlib import Path

import numpy as np

from .models.moments.parts import Model, NamedArrays, refuse_head

__all__ = ["NamedArrays", "read_arrays", "refuse_head"]

_HDF5, _ZIP, _LFS = b"\x89HDF\r\n\x1a\n", b"PK\x03\x04", b"version https://git-lfs"
_MOST_GRAPH_BYTES = 2**31 - 1  # protobuf's own limit


def read_arrays(path: Path, head: str | None = None) -> NamedArrays:
    """The content decides how a file is read. Only YAML is known by its name. `head` picks a task
    of a checkpoint that has several."""
    with path.open("rb") as file:
        start = file.read(64)
    try:
        with np.errstate(all="ignore"):
            return _read(path, start, head).arrays()
    except (
        LookupError,
        TypeError,
        AttributeError,
        ArithmeticError,
        OSError,
        RuntimeError,
    ) as error:
        raise ValueError(f"it is cut short or damaged ({type(error).__name__}: {error})") from error


def _read(path: Path, start: bytes, head: str | None) -> Model:
    # Each reader imports a library of its own.
    if start.startswith(_ZIP):
        from .tree.torch_zip import read_archive

        return read_archive(path, head)
    refuse_head(head)
    if start.startswith(_HDF5):
        from .tree.hdf5 import read_hdf5

        return read_hdf5(path)
    if start.startswith(_LFS):
        raise ValueError("it is a Git LFS pointer; fetch the model with `git lfs pull`")
    if path.stat().st_size > _MOST_GRAPH_BYTES:
        raise ValueError("it is not a model file of a known kind")
    if path.suffix.lower() in (".yaml", ".yml"):
        from .tree.yaml_json import read_yaml

        return read_yaml(path)
    from .tensorflow import read_graph

    return read_graph(path.read_bytes())
