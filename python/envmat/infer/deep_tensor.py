"""DeepTensor: dipoles and polarisabilities with DeePMD-kit's arguments and shapes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .deep_eval import DeepEval, Reals

__all__ = ["DeepTensor"]


class DeepTensor(DeepEval):
    _QUANTITIES: tuple[str, ...] = ("dipole", "polar")

    def eval(
        self,
        coords: ArrayLike,
        cells: ArrayLike | None,
        atom_types: ArrayLike,
        atomic: bool = True,
        fparam: ArrayLike | None = None,
        aparam: ArrayLike | None = None,
        mixed_type: bool = False,
        **more: Any,
    ) -> Reals:
        """Each atom's values or, unless `atomic`, their sum."""
        r = self._run(coords, cells, atom_types, fparam, aparam, ("atom_value",) * atomic, **more)
        return np.asarray(r.atom_value if atomic else r.value)

    def eval_full(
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
        """The sum, and a force and a virial for each of its values; if `atomic`, also each atom's
        values and virials."""
        outputs = ("force", "virial", *("atom_value", "atom_virial") * atomic)
        r = self._run(coords, cells, atom_types, fparam, aparam, outputs, **more)
        force = np.ascontiguousarray(r.force.swapaxes(1, 2))
        always = r.value, force, r.virial.reshape(*r.value.shape, 9)
        if not atomic:
            return always
        return *always, r.atom_value, r.atom_virial.swapaxes(1, 2).reshape(*force.shape[:3], 9)
