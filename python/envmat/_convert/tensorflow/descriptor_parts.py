"""Joins what each type of centre does with one search into a part of the descriptor."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Numbers
from ..models.attention import Attention
from ..models.deeppot_se.model import Descriptor
from .env_mat import EnvMat
from .match_attention import same_attention
from .match_descriptor import Formula, Served
from .match_networks import same_network
from .operations import unknown_node

Grid = list[list[Served | None]]


def descriptor(env_mat: EnvMat, formulas: Sequence[Formula | None]) -> Descriptor:
    """`formulas[t]` is None where the part is zero for type t."""
    known = [formula for formula in formulas if formula]
    if len({(formula.kind, formula.axis_neuron) for formula in known}) != 1:
        raise unknown_node(env_mat.node, ", whose types differ in axis_neuron")
    part = Descriptor(
        kind=known[0].kind,
        rcut=float(env_mat.rcut),
        rcut_smth=float(env_mat.rcut_smth),
        switch_width=float(env_mat.rcut - env_mat.rcut_smth),  # the operator subtracts in float32
        sel=env_mat.sel,
        selection=env_mat.selection,
        axis_neuron=known[0].axis_neuron,
        davg=env_mat.davg,
        dstd=env_mat.dstd,
        embeddings=[],
    )
    if part.kind == "se_e3":
        _add_angular(part, env_mat, formulas)
        return part
    grid = [_columns(env_mat, formula.served if formula else {}) for formula in formulas]
    part.embeddings = [[served.embedding if served else None for served in row] for row in grid]
    _add_types(part, env_mat, grid)
    if any(formula.attended for formula in known):
        _add_attention(part, env_mat, known)
    return part


def _add_attention(part: Descriptor, env_mat: EnvMat, formulas: Sequence[Formula]) -> None:
    """Where several weightings fit all fillings, they do not differ."""
    found = [attended for formula in formulas for attended in formula.attended]
    forms = set.intersection(*(forms for _, forms in found))
    forms = {form for form in forms if part.gate is None or form[1] == bool(part.smooth_gate)}
    if not forms or not all(own.attended for own in formulas):
        raise unknown_node(env_mat.node, ", whose attention differs between types")
    weighting, smooth = min(forms, key=repr)
    stacks = [Attention(layers, weighting) for layers, _ in found]
    if not all(same_attention(stack, stacks[0]) for stack in stacks):
        raise unknown_node(env_mat.node, ", whose attention differs between types")
    part.attention, part.smooth_gate = stacks[0], 2 if smooth else 0


def _add_angular(part: Descriptor, env_mat: EnvMat, formulas: Sequence[Formula | None]) -> None:
    first, types = formulas[0].angular if formulas[0] else {}, range(env_mat.ntypes)
    for formula in formulas:
        own = formula.angular if formula else {}
        if own.keys() != first.keys() or not all(same_network(own[k], first[k]) for k in own):
            raise unknown_node(env_mat.node, ", whose se_e3 differs between types")
    part.embeddings = [[first.get((u, v)) for v in types] for u in types]


def _columns(env_mat: EnvMat, served: dict[int, Served]) -> list[Served | None]:
    """One for each type, and then one for the unused slots if the graph knows them."""
    ntypes = env_mat.ntypes
    if env_mat.mixed or not env_mat.lookups:
        return [served.get(u) for u in range(ntypes + env_mat.mixed)]
    used = [served.get(u) for u in range(ntypes)]
    unused = [served.get(ntypes + u) for u in range(ntypes)]
    present = [one for one in unused if one]
    same_sections = [one is None for one in used] == [one is None for one in unused]
    if not same_sections or not all(_alike(one, present[0]) for one in present):
        raise unknown_node(env_mat.node, ", whose unused slots differ between sections")
    return [*used, present[0] if present else None]


def _alike(a: Served, b: Served) -> bool:
    pairs: Any = ((a.inputs, b.inputs), (a.gate, b.gate))
    return a.embedding is b.embedding and all(np.array_equal(x, y) for x, y in pairs)


def _shape(values: Any) -> tuple[int, ...]:
    return () if values is None else tuple(values.shape)


def _add_types(part: Descriptor, env_mat: EnvMat, grid: Grid) -> None:
    """The type embeddings, as inputs of the networks or as gates."""
    present = [served for row in grid for served in row if served]
    forms = {(_shape(one.inputs), _shape(one.gate), one.smooth) for one in present}
    if len(forms) != 1:
        raise unknown_node(env_mat.node, ", whose type embeddings differ in form")
    if present[0].gate is not None:
        gate = _stacked(grid, "gate", present[0].gate)
        shared, constant = _along(gate, 0)
        part.gate = shared if constant.all() else np.nan_to_num(gate)
        part.smooth_gate = 2 if present[0].smooth else 0
    if present[0].inputs is not None:
        inputs = _stacked(grid, "inputs", present[0].inputs)
        (by_column, of_neighbor), (by_centre, of_centre) = _along(inputs, 0), _along(inputs, 1)
        count = int(of_neighbor.cumprod().sum())
        if not of_centre[count:].all():
            raise unknown_node(env_mat.node, ", whose type embeddings are of pairs")
        part.neighbor_inputs = by_column[:, :count] if count else None
        part.centre_inputs = by_centre[:, count:] if count < len(of_centre) else None


def _stacked(grid: Grid, member: str, example: Numbers) -> Numbers:
    """[ntypes][columns][n], with NaN for the pairs that add nothing."""
    if not all(np.isfinite(getattr(one, member)).all() for row in grid for one in row if one):
        raise ValueError("its type embeddings are not finite")
    absent = np.full_like(example, np.nan)
    return np.array([[getattr(one, member) if one else absent for one in row] for row in grid])


def _along(values: Numbers, axis: int) -> tuple[Numbers, Numbers]:
    """The values without `axis`, and for each of the last index whether they hold all along it."""
    low, high = (np.nan_to_num(pick.reduce(values, axis)) for pick in (np.fmin, np.fmax))
    return low, (low == high).all(0)
