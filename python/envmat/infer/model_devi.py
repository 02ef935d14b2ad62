"""calc_model_devi: how far the members of an ensemble lie from their mean, or from the labels."""

import os
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from .deep_eval import Reals
from .deep_pot import DeepPot

__all__ = ["calc_model_devi"]

_COLUMNS = [f"{what}_devi_{of}" for of in "vf" for what in ("max", "min", "avg")] + ["devi_e"]


def _spread(members: Reals, label: ArrayLike | None, level: float | None) -> Reals:
    """For each component, over the level plus the length of the last axis."""
    centre = members.mean(0) if label is None else np.reshape(label, members.shape[1:])
    spread: Reals = np.sqrt(np.mean((members - centre) ** 2, 0))
    if level is not None:
        spread /= np.linalg.norm(centre, axis=-1, keepdims=True) + level
    return spread


def calc_model_devi(
    coord: ArrayLike,
    box: ArrayLike | None,
    atype: ArrayLike,
    models: Sequence[DeepPot],
    fname: str | os.PathLike[str] | None = None,
    frequency: int = 1,
    mixed_type: bool = False,
    fparam: ArrayLike | None = None,
    aparam: ArrayLike | None = None,
    real_data: Mapping[str, ArrayLike] | None = None,
    atomic: bool = False,
    relative: float | None = None,
    relative_v: float | None = None,
) -> Reals:
    """A row for each frame: its step, seven deviations, and if `atomic` one for each atom.
    The rows are added to the file `fname`. Energies and virials count per atom, in `real_data` too.
    """
    results = [m.eval(coord, box, atype, False, fparam, aparam, mixed_type) for m in models]
    energies, forces, virials = (np.array([r[k] for r in results]) for k in range(3))
    nframes, natoms = forces.shape[1:3]
    labels = real_data or dict.fromkeys(("energy", "force", "virial"))
    of_virial = _spread(virials / natoms, labels["virial"], relative_v)
    of_atoms = np.linalg.norm(_spread(forces, labels["force"], relative), axis=-1)
    columns: list[Reals] = [np.arange(nframes, dtype=np.float64) * frequency]
    columns += [of_virial.max(1), of_virial.min(1), np.sqrt(np.mean(of_virial**2, 1))]
    columns += [of_atoms.max(1), of_atoms.min(1), of_atoms.mean(1)]
    columns += [_spread(energies / natoms, labels["energy"], None), *[of_atoms] * atomic]
    table = np.column_stack(columns)
    if fname:
        names = "".join(f"{name:19}" for name in _COLUMNS + ["atm_devi_f(N)"] * atomic)
        formats = "%12d" + "%19.6e" * (table.shape[1] - 1)
        with open(fname, "a") as file:
            np.savetxt(file, table, formats, header=f"\n{'step':10}{names}")
    return table
