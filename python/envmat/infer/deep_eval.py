"""DeepEval: what models of every kind share of DeePMD-kit's arguments and methods."""

import math
import os
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._c import MODES
from .._descriptor import one_of
from .._engine import count_gpus
from .._model import WORDS, Loaded, require_quantity
from .._potential import Potential
from .._property import Property
from .._results import Evaluation

__all__ = ["DeepEval"]

Reals = NDArray[np.float64]
# They choose how DeePMD-kit works, and change no result.
_WITHOUT_EFFECT = [
    "auto_batch_size",
    "neighbor_list",
    "nlist_backend",
    "no_jit",
    "load_prefix",
    "default_tf_graph",
    "neighbor_graph_method",
]


class DeepEval:
    """Becomes the class that fits the model. It runs on a GPU if it can and there is one. Further
    keywords go to Potential or Property, which is `potential`."""

    has_efield = has_spin = has_hessian = False
    _QUANTITIES: tuple[str, ...] = ()
    _CLASSES: ClassVar[dict[str, type[Any]]] = {}
    _loaded: Loaded | None = None

    def __init_subclass__(cls) -> None:
        if len(cls._QUANTITIES) == 1:
            cls._CLASSES.setdefault(cls._QUANTITIES[0], cls)

    def __new__(cls, model_file: str | os.PathLike[str] | None = None, **options: Any) -> Self:
        if model_file is None:  # as from a pickle
            return super().__new__(cls)
        loaded = Loaded.of(model_file, options.get("type_map"), options.get("head"))
        kind = cls._CLASSES[loaded.model.quantity]
        require_quantity(os.fspath(loaded), loaded.model, *(cls._QUANTITIES or WORDS))
        made: Self = super().__new__(kind if issubclass(kind, cls) else cls)
        made._loaded = loaded
        return made

    def __init__(self, model_file: str | os.PathLike[str], **options: Any) -> None:
        options = {name: value for name, value in options.items() if name not in _WITHOUT_EFFECT}
        if word := os.environ.get("ENVMAT_PRECISION"):
            options.setdefault("precision", one_of("ENVMAT_PRECISION", word, MODES))
        loaded = Loaded.of(self._loaded or model_file, options.get("type_map"), options.get("head"))
        energy = loaded.model.quantity == "energy"
        if not options.keys() & {"backend", "device"} and _has_gpu():
            options["device"] = 0
        self.model_file = model_file
        self.potential = (Potential if energy else Property)(loaded, **options)

    def _run(
        self,
        coords: ArrayLike,
        cells: ArrayLike | None,
        atom_types: ArrayLike,
        fparam: ArrayLike | None,
        aparam: ArrayLike | None,
        outputs: tuple[str, ...],
        charge_spin: ArrayLike | None = None,
        **others: Any,
    ) -> Evaluation:
        """The shape of `atom_types` tells whether each frame has its own, as mixed_type would."""
        if unknown := [name for name, value in others.items() if value is not None]:
            raise TypeError(f"envmat runs no model that takes {', '.join(unknown)}")
        coord, atype = np.asarray(coords, np.float64), np.asarray(atom_types, np.int32)
        natoms = atype.shape[-1] if atype.ndim else 1
        nframes = coord.size // (3 * natoms) if natoms else len(coord)
        if coord.size != 3 * natoms * nframes:
            raise ValueError(
                f"coords has {coord.size} numbers, which fit no frames of {natoms} atoms"
            )
        pot, atoms = self.potential, (nframes, natoms)
        return pot(
            coord.reshape(*atoms, 3),
            _shaped("atom_types", atype, atoms),
            None if cells is None else _spread("cells", cells, (nframes, 9)).reshape(-1, 3, 3),
            fparam=_parameter("fparam", fparam, (nframes, pot.nfparam)),
            aparam=_parameter("aparam", aparam, (*atoms, pot.naparam)),
            charge_spin=None
            if charge_spin is None
            else _shaped("charge_spin", charge_spin, (nframes, 2)),
            outputs=outputs,
        )

    def get_rcut(self) -> float:
        return self.potential.rcut

    def get_ntypes(self) -> int:
        return len(self.potential.sel)

    def get_ntypes_spin(self) -> int:
        return 0

    def get_type_map(self) -> list[str]:
        return list(self.potential.type_map)

    def get_sel_type(self) -> list[int]:
        """The types that have values. For an energy it is empty, which stands for all."""
        return list(self.potential.selected) if isinstance(self.potential, Property) else []

    def get_dim_fparam(self) -> int:
        return self.potential.nfparam

    def get_dim_aparam(self) -> int:
        return self.potential.naparam

    def has_default_fparam(self) -> bool:
        return self.potential.has_default("fparam")

    def has_chg_spin_ebd(self) -> bool:
        return self.potential.takes_charge_spin

    def has_default_chg_spin(self) -> bool:
        return self.potential.has_default("charge_spin")

    def close(self) -> None:
        """The tables go with the last reference to them."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def _has_gpu() -> bool:
    try:
        return count_gpus() > 0
    except RuntimeError as error:
        raise RuntimeError(f"{error}; to run on the CPU, set CUDA_VISIBLE_DEVICES=-1") from error


def _shaped(name: str, values: ArrayLike, shape: tuple[int, ...]) -> NDArray[Any]:
    """DeePMD-kit goes by the count of numbers, which may be shared along leading axes."""
    array, shapes = np.asarray(values), [shape[first:] for first in range(len(shape))]
    for own in shapes:
        if array.size == math.prod(own):
            return array.reshape(own)
    counts = " or ".join(" x ".join(map(str, own)) for own in shapes)
    raise ValueError(f"{name} has {array.size} numbers, but needs {counts}")


def _spread(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Reals:
    return np.broadcast_to(_shaped(name, values, shape).astype(np.float64), shape)


def _parameter(name: str, values: ArrayLike | None, shape: tuple[int, ...]) -> Reals | None:
    if values is None or not (np.size(values) or shape[-1]):
        return None
    if not shape[-1]:
        raise ValueError(f"{name} is given, but the model takes none")
    return _spread(name, values, shape)
