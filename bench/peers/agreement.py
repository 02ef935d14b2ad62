"""Compares a peer's results with envmat's. Equally distant neighbours may differ in their slots."""

from dataclasses import dataclass

import numpy as np
from machine import Array, Host, host
from ours import Envmat

SAMPLED_ROWS = 64
ORDER = "distance by slot"
# Peers wrap coordinates and add cell vectors to them, which rounds at the size of the cell.
TOLERANCES = {"float64": 1e-11, "float32": 2e-4}


@dataclass
class Comparison:
    task: str
    peer_microseconds: float
    envmat_microseconds: float
    difference: float  # the largest, relative to an array's largest value


def difference(precision: str, name: str, got: Host, expected: Host) -> float:
    relative = float(np.abs(got - expected).max() / np.abs(expected).max())
    if not relative <= TOLERANCES[precision]:
        raise AssertionError(f"{name} differs by {relative:.1e}")
    return relative


def sampled_rows(ours: Envmat) -> list[int]:
    rows = ours.workload.rows
    return [rows - 1, *np.random.default_rng(1).integers(rows, size=SAMPLED_ROWS).tolist()]


def same_neighbors(ours: Envmat, row: int, theirs: Host) -> Host:
    """The atoms in both rows. Rounding may put one that is at rcut in only one of them."""
    w, own = ours.workload, host(ours.results["nlist"][row])
    frame, centre = divmod(row, w.nloc)
    for j in np.setxor1d(own[own >= 0], theirs[theirs >= 0]):
        d = w.coord[frame, j] - w.coord[frame, centre]
        if w.cell is not None:
            d -= np.round(d @ np.linalg.inv(w.cell[frame])) @ w.cell[frame]
        if abs(np.linalg.norm(d) / w.rcut - 1) > TOLERANCES[ours.machine.precision]:
            raise AssertionError(f"row {row}: only one side has atom {j}")
    return np.intersect1d(own[own >= 0], theirs)


def by_neighbor(ours: Envmat, arrays: dict[str, Array], row: int, atoms: Host) -> dict[str, Host]:
    """A row's values for those atoms, with the slots' own normalisation undone."""
    w = ours.workload
    values = {name: host(array[row]).astype(np.float64) for name, array in arrays.items()}
    centre_type = w.atype[divmod(row, w.nloc)]
    values["em"] = values["em"] * w.dstd[centre_type] + w.davg[centre_type]
    if "em_deriv" in values:
        values["em_deriv"] *= w.dstd[centre_type][..., None]
    slots = (values["nlist"][None, :] == atoms[:, None]).argmax(axis=1)
    values = {name: array[slots] for name, array in values.items()}
    values[ORDER] = np.linalg.norm(values["rij"][np.argsort(slots)], axis=1)
    return values


def descriptor_difference(ours: Envmat, theirs: dict[str, Array]) -> float:
    """`theirs` has nlist, rij, em and maybe more, shaped like envmat's."""
    own = {name: ours.results[name] for name in theirs}
    worst = 0.0
    for row in sampled_rows(ours):
        atoms = same_neighbors(ours, row, host(theirs["nlist"][row]))
        got, expected = by_neighbor(ours, theirs, row, atoms), by_neighbor(ours, own, row, atoms)
        # Both sides order by distances rounded to float32.
        difference("float32", ORDER, got.pop(ORDER), expected[ORDER])
        for name in got:
            worst = max(worst, difference(ours.machine.precision, name, got[name], expected[name]))
    return worst
