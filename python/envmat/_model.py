"""A trained model on the host, from a file of any kind."""

import ctypes as c
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from . import _c
from ._arrays import space_of
from ._convert import NamedArrays, read_arrays, refuse_head, require_file, shares_tables
from ._engine import call, owned_handle

WORDS = {
    "energy": "an energy",
    "dipole": "a dipole",
    "polar": "a polarisability",
    "dos": "a density of states",
    "property": "a property",
}
_MAGIC = b"\x89ENVMAT\n"
_NUMBERS = {code: name for name, code in _c.DTYPES.items()}


class Model:
    """An envmat_model, which checks its arrays. A pickle holds those, and needs no file."""

    def __init__(self, source: NamedArrays | Path) -> None:
        self.handle = owned_handle(self, "model_destroy")
        if isinstance(source, Path):
            call("model_load", os.fsencode(source), c.byref(self.handle), unsupported=ValueError)
        else:
            held = [_describe(name, values) for name, values in source.items()]
            listed = (_c.ModelArray * len(held))(*(member for member, _ in held))
            count = c.c_int64(len(held))
            call("model_create", listed, count, c.byref(self.handle), unsupported=ValueError)

    def __reduce__(self) -> tuple[type["Model"], tuple[NamedArrays]]:
        return Model, (self.arrays(),)

    def arrays(self) -> dict[str, Any]:
        """Copies, with a str for each text."""
        return {name: _copy(array) for name, array in self._listed().items()}

    def _listed(self) -> dict[str, Any]:
        listed, get = c.POINTER(_c.ModelArray)(), _c.library.envmat_model_arrays
        get.restype = c.c_int64
        count = get(self.handle, c.byref(listed))
        return {listed[k].name.decode(): listed[k] for k in range(count)}

    def __contains__(self, name: str) -> bool:
        return name in self._listed()

    @property
    def lacks_state(self) -> bool:
        """Whether it takes charge_spin and has no default."""
        return "state.charge" in self and "charge_spin" not in self

    @property
    def passes_messages(self) -> bool:
        return bool(_c.library.envmat_model_exchange_width(self.handle))

    @property
    def shares_tables(self) -> bool:
        return shares_tables(self.text("architecture"))

    @property
    def quantity(self) -> str:
        return self.text("quantity") or "energy"

    def text(self, name: str) -> str | None:
        array = self._listed().get(name)
        return array and str(_copy(array))

    def save(self, path: Path) -> None:
        call("model_save", self.handle, os.fsencode(path))


def _describe(name: str, values: Any) -> tuple[Any, object]:
    """The envmat_model_array, and what it points to."""
    if isinstance(values, str):
        array, dtype = np.frombuffer(values.encode(), np.uint8), _c.TEXT
    elif values.dtype.name in _c.DTYPES and values.ndim <= 4:
        array, dtype = np.array(values, values.dtype.name, order="C"), _c.DTYPES[values.dtype.name]
    else:
        raise ValueError(f"{name} holds {values.dtype} in the shape {values.shape}")
    return _c.ModelArray(name.encode(), array.ctypes.data, dtype, array.ndim, array.shape), array


def _copy(array: Any) -> Any:
    shape = array.shape[: array.rank]
    if array.dtype == _c.TEXT:
        return c.string_at(array.data, shape[0]).decode()
    dtype = np.dtype(_NUMBERS[array.dtype])
    content = c.string_at(array.data, math.prod(shape) * dtype.itemsize)
    return np.frombuffer(content, dtype).reshape(shape)


def load_model(path: Path, type_map: Sequence[str] | None = None, head: str | None = None) -> Model:
    require_file(path)
    with path.open("rb") as file:
        ours = file.read(len(_MAGIC)) == _MAGIC
    model = Model(path) if ours else None  # its errors name the file already
    try:
        if ours:
            refuse_head(head)
        model = model or Model(read_arrays(path, head))
        return model if type_map is None else _named(model, type_map)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error.__cause__


@dataclass(frozen=True)
class Loaded:
    """A path whose model has been read, for those who choose what runs it by its quantity."""

    path: Path
    model: Model

    @staticmethod
    def of(
        path: str | os.PathLike[str], type_map: Sequence[str] | None = None, head: str | None = None
    ) -> "Loaded":
        return (
            path
            if isinstance(path, Loaded)
            else Loaded(Path(path), load_model(Path(path), type_map, head))
        )

    def __fspath__(self) -> str:
        return str(self.path)


def require_quantity(path: object, model: Model, *wanted: str) -> None:
    """Says what a model of another kind is, and what runs it."""
    if (found := model.quantity) not in wanted:
        others = " or ".join(WORDS[name] for name in wanted)
        runner = (
            "Potential or a pair style" if found == "energy" else "Property or `envmat predict`"
        )
        raise ValueError(f"{path} gives {WORDS[found]}, and not {others}; run it with {runner}")


def save_model(path: str | os.PathLike[str], arrays: Mapping[str, Any]) -> None:
    """Checks a model's named arrays, and writes them as a .envmat file. Each is a str, a number,
    a nested list, or an array of NumPy, PyTorch or CuPy."""
    host = {
        name: a if isinstance(a, str) else np.asarray(space_of(a).to_host(a))
        for name, a in arrays.items()
    }
    Model(host).save(Path(path))


def _named(model: Model, names: Sequence[str]) -> Model:
    arrays = model.arrays()
    if isinstance(names, str) or not all(isinstance(n, str) and n.split() == [n] for n in names):
        raise ValueError(f"the type map must be a list of names without spaces, not {names!r}")
    if len(names) != (ntypes := len(arrays["fitting.network"])):
        raise ValueError(f"the model has {ntypes} types, but the type map names {len(names)}")
    if (own := arrays.get("type_map")) and own.split() != list(names):
        raise ValueError(f"its types are {own}, in that order; a type map cannot change them")
    return Model(arrays | {"type_map": " ".join(names)})
