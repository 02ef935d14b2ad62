"""DeepPot: a Potential with DeePMD-kit's arguments and shapes."""

import math
import os
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._c import MODES
from .._descriptor import one_of
from .._engine import count_gpus
from .._potential import Potential
from .._results import Evaluation

__all__ = ["DeepPot"]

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
_DTYPES = {"native": np.float64, "fp64": np.float64, "fp32": np.float32}


class DeepPot:
    """Runs on a GPU if there is one. Further keywords go to Potential, which is `potential`."""

    has_efield = has_spin = has_hessian = False

    def __init__(self, model_file: str | os.PathLike[str], **options: Any) -> None:
        options = {name: value for name, value in options.items() if name not in _WITHOUT_EFFECT}
        if word := os.environ.get("ENVMAT_PRECISION"):
            options.setdefault("precision", one_of("ENVMAT_PRECISION", word, MODES))
        if not options.keys() & {"backend", "device"} and _has_gpu():
            options["device"] = 0
        self.model_file = model_file
        self.potential = Potential(model_file, **options)

    def eval(
        self,
        coords: ArrayLike,
        cells: ArrayLike | None,
        atom_types: ArrayLike,
        atomic: bool = False,
        fparam: ArrayLike | None = None,
        aparam: ArrayLike | None = None,
        mixed_type: bool = False,
        **more: Any,
    ) -> tuple[Reals, ...]:
        """Energies, forces and virials; if `atomic`, also each atom's energy and virial."""
        outputs = ("atom_energy", "atom_virial") if atomic else ()
        r = self._run(coords, cells, atom_types, fparam, aparam, outputs, **more)
        nframes, natoms, _ = r.force.shape
        always = r.energy.reshape(nframes, 1), r.force, r.virial.reshape(nframes, 9)
        if not atomic:
            return always
        return *always, r.atom_energy[..., None], r.atom_virial.reshape(nframes, natoms, 9)

    def eval_descriptor(
        self,
        coords: ArrayLike,
        cells: ArrayLike | None,
        atom_types: ArrayLike,
        fparam: ArrayLike | None = None,
        aparam: ArrayLike | None = None,
        mixed_type: bool = False,
        dtype: str = "native",
        **more: Any,
    ) -> NDArray[Any]:
        wanted = _DTYPES[one_of("dtype", dtype, _DTYPES)]
        if fparam is None:  # the descriptor does not depend on these two
            fparam = np.zeros(self.get_dim_fparam())
        if aparam is None:
            aparam = np.zeros(self.get_dim_aparam())
        r = self._run(coords, cells, atom_types, fparam, aparam, ("descriptor",), **more)
        return np.asarray(r.descriptor, wanted)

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
        """Empty, which stands for all types."""
        return []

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
