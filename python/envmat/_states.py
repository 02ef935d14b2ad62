"""charge_spin: a frame's total charge and spin multiplicity. A plan serves one such state."""

from collections.abc import Mapping

import numpy as np

from ._arrays import Array, on_host

State = tuple[float, ...] | None  # None is the model's default, if it takes a state at all
Types = tuple[int, ...]
Tables = tuple[Types, State]  # what a plan is made for

# For a plan that only describes a model, which may have no default.
NEUTRAL_SINGLET: State = (0.0, 1.0)


def one_state(charge_spin: Array) -> State:
    if charge_spin is None:
        return None
    return tuple(on_host("charge_spin", charge_spin, "float64", (2,)).tolist())


def by_state(
    groups: Mapping[Types, Array], charge_spin: Array, nframes: int
) -> dict[Tables, Array]:
    """Divides groups of frames further. `charge_spin` is one state, or one for each frame."""
    rows = on_host("charge_spin", charge_spin, "float64", (nframes, 2), (2,), (1, 2)).reshape(-1, 2)
    states, kinds = np.unique(rows, axis=0, return_inverse=True)
    if len(states) < 2:
        state = tuple(states[0].tolist()) if len(states) else NEUTRAL_SINGLET
        return {(types, state): frames for types, frames in groups.items()}
    kinds = kinds.ravel()
    return {
        (types, tuple(states[kind].tolist())): frames[kinds[frames] == kind]
        for types, frames in groups.items()
        for kind in np.unique(kinds[frames])
    }
