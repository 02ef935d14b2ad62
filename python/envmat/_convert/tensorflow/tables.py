"""The tables that a graph can hold: those of `dp compress`, and the pair table of use_srtab."""

import math

import numpy as np

from ..models.moments.parts import Embedding, Layer, Numbers, PairTable, Table, apply
from .env_mat import EnvMat
from .graph_def import Node, Nodes
from .operations import unknown_node
from .tracing import Term, constant


def embedding_table(term: Term, scale: float) -> Table:
    """Fine rows run from `lower` to `upper`, and coarse ones on to `end`. For se_e3 there are
    coarse rows from `-end` to `lower` too."""
    data, (lower, upper, end, fine, coarse) = term.inputs[0], term.inputs[1][:5]
    data = data.reshape(len(data), term.result.shape[-1], 6)
    spans = [(-end, lower, coarse), (lower, upper, fine), (upper, end, coarse)]
    spans = spans if term.op == "TableT" else spans[1:]
    rows, starts, first = list[Numbers](), list[Numbers](), 0
    for start, stop, step in spans:
        # In the file's precision, as the operators count. If the step does not divide a span,
        # they use one row for its remainder and again at the start of the next.
        count = (stop - start) / step
        if not 0 <= count < len(data) - first + 2:
            raise unknown_node(term.node, ", whose table is not as long as its range")
        own = np.arange(min(math.ceil(count - 1e-3), len(data) - first))
        rows.append(first + own)
        starts.append(float(start) + float(step) * own)
        first += int(count)
    last = min(float(end), starts[-1][-1] + float(coarse)) if len(starts[-1]) else float(upper)
    table = Table(data[np.concatenate(rows)] * scale, np.concatenate([*starts, [last]]))
    if term.op == "TableT":
        for row in np.cumsum([len(own) for own in rows[:-1]]):
            _rejoin(table, row)
    return table


def _rejoin(table: Table, row: int) -> None:
    """DeePMD-kit fits the first row of a span of se_e3 to the step of the span before, so that it
    misses the next row by far. Both its ends are right, to second order, and determine it."""
    if row + 1 >= len(table.table):
        return
    powers = (table.breaks[row + 1] - table.breaks[row]) ** np.arange(6)
    at_end = np.array([[math.comb(p, order) for p in range(6)] for order in range(3)])
    start, end = (table.table[row : row + 2] * powers)[..., :3]
    missing = end - start @ at_end[:, :3].T
    table.table[row, :, 3:] = np.linalg.solve(at_end[:, 3:], missing.T).T / powers[3:]


def held_at_zero(embedding: Embedding) -> Embedding:
    """The embedding that gives everywhere what this one gives for 0."""
    if not isinstance(embedding, Table):
        value = apply(embedding, np.zeros(1))
        return [Layer(np.zeros((1, len(value)), embedding[0].weight.dtype), value)]
    breaks, held = embedding.breaks, np.zeros_like(embedding.table[:1])
    inside = np.clip(0, breaks[0], breaks[-1])
    row = min(np.searchsorted(breaks, inside, "right"), len(breaks) - 1) - 1
    x, series, coefficients = inside - breaks[row], np.polynomial.polynomial, embedding.table[row].T
    slope = series.polyval(x, series.polyder(coefficients))
    held[0, :, 0] = series.polyval(x, coefficients) - inside * slope
    return Table(held, breaks[[0, -1]])


def pair_table(
    nodes: Nodes, env_mat: EnvMat, switch: Node, table: Node, bias: Numbers
) -> PairTable:
    (start, step, rows, ntypes), data = (constant(nodes, name) for name in table.inputs[:2])
    if round(ntypes) != env_mat.ntypes:
        raise unknown_node(table, f", a pair table for {round(ntypes)} types")
    coefficients = data.reshape(env_mat.ntypes, env_mat.ntypes, round(rows), 4)[..., ::-1]
    if env_mat.mixed:
        # The operator takes a slot's section for its neighbour's type, and there is only one.
        coefficients = np.repeat(coefficients[:, :1], env_mat.ntypes, axis=1)
    inner, outer = (np.float32(switch.attributes[name]) for name in ("rmin", "rmax"))
    return PairTable(
        rcut=float(env_mat.rcut),
        sel=env_mat.sel,
        selection=env_mat.selection,
        start=start,
        step=step,
        coefficients=coefficients,
        alpha=switch.attributes["alpha"],
        inner=float(inner),
        outer=float(inner) + float(outer - inner),  # the operator subtracts in float32
        bias=bias,
        shared_virial=True,
    )
