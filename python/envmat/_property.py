"""Property: a trained model that gives values in place of an energy."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from . import _c
from ._arrays import Array, space_of
from ._batch import Batch, Counts
from ._convert import QUANTITIES
from ._potential import Potential, PotentialPlan
from ._repeat import Named
from ._results import Evaluation, chosen
from ._states import NEUTRAL_SINGLET
from ._type_groups import frame_sizes

# Each with the number of its axes that follow the one for the values.
DERIVATIVES = {"force": 1, "virial": 2, "atom_virial": 2}


class Property(Potential):
    """Dipoles, polarisabilities, densities of states and other properties; docs/properties.md
    explains them. The arguments are those of Potential."""

    _QUANTITIES = QUANTITIES
    _OUTER_CALLS = 1

    def __init__(self, model: str | os.PathLike[str], **options: Any) -> None:
        super().__init__([model], **options)

    def _describe(self, names: Sequence[str] | None) -> None:
        super()._describe(names)
        (model,) = self._models
        state = NEUTRAL_SINGLET if model.lacks_state else None
        plan = PotentialPlan(model, self._types, state=state, backend=_c.BACKENDS["reference"])
        self._nvalues, self._intensive = int(plan.info.nvalues), bool(plan.info.intensive)
        self._selected = tuple(t for t in range(plan.ntypes) if plan.info.selected[t])

    @property
    def quantity(self) -> str:
        """dipole, polar, dos or property."""
        return self._models[0].quantity

    @property
    def name(self) -> str:
        """That of its labels in a data set."""
        usual = "polarizability" if self.quantity == "polar" else self.quantity
        return self._models[0].text("head.name") or usual

    @property
    def nvalues(self) -> int:
        return self._nvalues

    @property
    def selected(self) -> tuple[int, ...]:
        """The types that have values; the others have zeros."""
        return self._selected

    @property
    def intensive(self) -> bool:
        """Whether a frame's value is the mean of its selected atoms, and not their sum."""
        return self._intensive

    def __call__(
        self,
        coord: Array,
        atype: Array,
        cell: Array = None,
        pbc: Array = None,
        *,
        outputs: Iterable[str] = (),
        **more: Any,
    ) -> Evaluation:
        """Computes `value`, and whatever else `outputs` names. Their shapes for one frame are:

        value: (nvalues,).
        atom_value: (natoms, nvalues).
        force: (natoms, nvalues, 3), minus the derivative of `value` by the positions.
        virial: (nvalues, 3, 3), minus its derivative by the cell's strain.
        atom_virial: (natoms, nvalues, 3, 3), each atom's share of that.

        Derivatives take a call for each of the values.
        """
        names = chosen(outputs, ("atom_value", "frame_status", *DERIVATIVES))
        derivatives = [name for name in names if name in DERIVATIVES]
        frames = coord, atype, cell, pbc
        if not derivatives:
            return super().__call__(*frames, outputs=names, **more)
        more["wait"], space = True, space_of(coord)
        for k in range(self._nvalues):
            part = super().__call__(*frames, outputs=(*names, f"{k}"), **more)
            if k == 0:
                whole = Evaluation(**vars(part))
            for name in derivatives:
                own, axes = getattr(part, name), DERIVATIVES[name]
                if k == 0:
                    shape = (*own.shape[:-axes], self._nvalues, *own.shape[-axes:])
                    setattr(whole, name, space.empty(shape, "float64"))
                getattr(whole, name)[..., k, *[slice(None)] * axes] = own
        if self._intensive:
            self._divide(whole, coord, atype, more.get("natoms"), more.get("nghost", 0))
        return whole

    def _wanted(self, batch: Batch, outputs: Iterable[str]) -> tuple[list[str], Named]:
        """A number among the outputs names the value whose derivatives they are."""
        names = ["value", *outputs]
        if not names[-1].isdigit():
            return names, {}
        weights = np.zeros((*batch.frames, self._nvalues))
        weights[..., int(names.pop())] = 1
        return names, {"value_weights": batch.space.adopt(weights)}

    def _divide(
        self, out: Evaluation, coord: Array, atype: Array, natoms: Counts, nghost: Counts
    ) -> None:
        """From the derivatives of the sum to those of the mean."""
        batch = Batch(coord, atype, None, None, natoms, nghost)
        sizes = frame_sizes(batch)
        types = np.broadcast_to(batch.space.to_host(batch.arrays["atype"]), batch.atoms).ravel()
        frame = np.repeat(np.arange(batch.nframes), sizes.sum(0))
        centre = np.repeat(np.tile([True, False], batch.nframes), sizes.T.ravel())
        counts = np.bincount(frame, centre & np.isin(types, self._selected), batch.nframes).clip(1)
        for name, axes in DERIVATIVES.items():
            if (array := getattr(out, name)) is not None:
                rows = (
                    counts.reshape(batch.frames)
                    if name == "virial"
                    else counts[frame].reshape(batch.atoms)
                )
                array /= batch.space.adopt(rows.reshape(*rows.shape, *[1] * (axes + 1)))
