"""The tables that a graph can hold: those of `dp compress`, and the pair table of use_srtab."""

import numpy as np

from ..arrays import Numbers
from ..models.compression import stored_table
from ..models.neighbors import PairTable
from ..models.networks import Embedding, Layer, Table, apply
from .env_mat import EnvMat
from .graph_def import Node, Nodes
from .operations import unknown_node
from .tracing import Term, constant


def embedding_table(term: Term, scale: float) -> Table:
    data, info = term.inputs[:2]
    table = stored_table(
        data.reshape(len(data), term.result.shape[-1], 6), info, term.op == "TableT"
    )
    return Table(table.table * scale, table.breaks)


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
