"""Turns DeePMD-kit's model files into named arrays, without any framework and without running
code from them.

`tensorflow` reads frozen graphs, and `tree` opens every other format. `models` has the families.
"""

from pathlib import Path

import numpy as np

from .arrays import NamedArrays
from .foreign import START_BYTES, refuse_foreign, require_file
from .models import family_lines, shares_tables, tree_arrays
from .models.head import QUANTITIES
from .refusals import damaged, refuse_head

__all__ = [
    "QUANTITIES",
    "NamedArrays",
    "family_lines",
    "read_arrays",
    "refuse_head",
    "require_file",
    "shares_tables",
]

_HDF5, _ZIP = b"\x89HDF\r\n\x1a\n", b"PK\x03\x04"
_MOST_GRAPH_BYTES = 2**31 - 1  # protobuf's own limit
_DAMAGE = (LookupError, TypeError, AttributeError, ArithmeticError, OSError, RuntimeError)


def read_arrays(path: Path, head: str | None = None) -> NamedArrays:
    """The content decides how a file is read. Only YAML is known by its name. `head` picks a task
    of a checkpoint that has several."""
    with path.open("rb") as file:
        start = file.read(START_BYTES)
    try:
        with np.errstate(all="ignore"):
            return _read(path, start, head)
    except _DAMAGE as error:
        raise damaged(f"{type(error).__name__}: {error}") from error


def _read(path: Path, start: bytes, head: str | None) -> NamedArrays:
    # Each reader imports a library of its own.
    if start.startswith(_ZIP):
        from .tree.torch_zip import read_archive

        return tree_arrays(read_archive(path, head))
    if start.startswith(_HDF5):
        from .tree.hdf5 import read_hdf5

        refuse_head(head)
        return tree_arrays(read_hdf5(path))
    refuse_foreign(path, start)
    refuse_head(head)
    if path.stat().st_size > _MOST_GRAPH_BYTES:
        raise ValueError("it is not a model file of a known kind")
    if path.suffix.lower() in (".yaml", ".yml"):
        from .tree.yaml_json import read_yaml

        return tree_arrays(read_yaml(path))
    from .tensorflow import read_graph

    return read_graph(path.read_bytes()).arrays()
