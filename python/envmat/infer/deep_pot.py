"""DeepPot: a Potential with DeePMD-kit's arguments and shapes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._descriptor import one_of
from .deep_eval import DeepEval, Reals

__all__ = ["DeepPot"]

_DTYPES = {"native": np.float64, "fp64": np.float64, "fp32": np.float32}


class DeepPot(DeepEval):
    _QUANTITIES = ("energy",)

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
