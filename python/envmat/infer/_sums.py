"""What densities of states and properties share of DeePMD-kit's arguments and shapes."""

from typing import Any

from numpy.typing import ArrayLike

from .._property import Property
from .deep_eval import DeepEval, Reals


class DeepSum(DeepEval):
    potential: Property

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
        """Each frame's values; if `atomic`, also each atom's."""
        r = self._run(coords, cells, atom_types, fparam, aparam, ("atom_value",) * atomic, **more)
        return (r.value, r.atom_value) if atomic else (r.value,)
