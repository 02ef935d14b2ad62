"""Matches one atom's traced descriptor with the formula of se_e2_a, se_e2_r or se_e3."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Numbers
from ..models.attention import AttentionLayer, Weighting
from ..models.networks import Embedding, Layer
from ..refusals import Unsupported
from .energy_path import Row
from .match_attention import has_attention, read_attention
from .match_networks import linear, read_network, with_constant
from .operations import unknown_node
from .tables import embedding_table, held_at_zero
from .tracing import Term, Trace, Traced, Value


@dataclass(eq=False)
class Served:
    """What turns a slot into G."""

    embedding: Embedding
    inputs: Numbers | None = None
    """The network's inputs after the first: type embeddings."""
    gate: Numbers | None = None
    smooth: bool = False


Attended = tuple[list[AttentionLayer], set[tuple[Weighting, bool]]]
"""Attention layers, and the weightings that fit them, each with whether it is smooth."""


class Formula:
    """One part of the descriptor, for one type of centre."""

    def __init__(self) -> None:
        self.kind = ""
        self.axis_neuron: int | None = None
        self.served: dict[int, Served] = {}
        """By the values of `EnvMat.fillings`. What is missing adds nothing."""
        self.angular: dict[tuple[int, int], Embedding] = {}
        """For se_e3, by the two sections."""
        self.attended: list[Attended] = []
        """For each filling."""
        self.moments: Traced | None = None
        """A, `[4][channels]`, in the latest trace."""

    def read(self, trace: Trace, row: Row, term: Term) -> None:
        """Adds what the graph does for one filling of the row."""
        match = _Match(trace, row)
        terms = match.summands(term.result)
        first = terms[0][1]
        if row.env_mat.ncol == 1:
            self.kind = "se_e2_r"
            match.radial(terms)
        elif first.op == "TableT" or trace.origin(_factors(first)[0]).op == "MatMul":
            self.kind, self.angular = "se_e3", match.angular(terms)
        else:
            self.kind, self.axis_neuron = "se_e2_a", match.full(term)
            self.moments = Traced(_factors(term)[0].labels.T)
        for value in np.unique(row.filling[match.uses > 0]):
            if (match.uses[row.filling == value] != 1).any():
                raise unknown_node(term.node, ", which does not sum each slot once")
        self.served |= match.served
        self.attended += match.attended


def _factors(term: Term) -> list[Traced]:
    if term.op != "MatMul" or not all(isinstance(x, Traced) for x in term.inputs):
        raise unknown_node(term.node)
    return [Traced(x.labels.reshape(x.shape[-2:])) for x in term.inputs]


class _Match:
    def __init__(self, trace: Trace, row: Row) -> None:
        self._trace, self._row = trace, row
        self.served: dict[int, Served] = {}
        self.attended: list[Attended] = []
        self.uses = np.zeros(row.env_mat.nnei, int)

    def summands(self, x: Traced) -> list[tuple[float, Term]]:
        terms, offset = linear(self._trace, x)
        if offset.any():
            raise unknown_node(self._trace.origin(x).node)
        return terms

    def full(self, term: Term) -> int:
        """D = A^T A[:, :axis_neuron], where A sums em G^T in one product or in several."""
        left, right = _factors(term)
        moments, axis_neuron = Traced(left.labels.T), right.shape[1]
        if len(moments.labels) != 4 or not right.same(Traced(moments.labels[:, :axis_neuron])):
            raise unknown_node(term.node, " as the descriptor")
        for scale, summand in self.summands(moments):
            # A model whose sel was changed after training still divides by its first nnei.
            scale *= self._row.env_mat.nnei
            if summand.op == "TableA":
                self._tabulated_product(summand, scale)
            else:
                self._product(summand, scale)
        return axis_neuron

    def _product(self, term: Term, scale: float) -> None:
        left, right = _factors(term)
        if has_attention(self._trace, right):
            right, scale = self._without_attention(term, Traced(left.labels.T), right, scale), 1
        first = 0
        for piece in self._trace.pieces(right):
            rows = Traced(left.labels.T[first : first + piece.labels.size // right.shape[1]])
            first += len(rows.labels)
            if not self._trace.is_zero(piece):
                piece, gate = self._without_gate(piece)
                self._serve(term, rows, *self._network(piece, scale), gate)

    def _without_attention(self, term: Term, rows: Traced, output: Traced, scale: float) -> Traced:
        slots, row = self._slots(term, rows), self._row
        in_order = (
            len(slots) == len(row.filling) and (slots == np.arange(len(slots)))[slots >= 0].all()
        )
        if not row.env_mat.mixed or not in_order:
            raise unknown_node(term.node, ", whose attention is not over one row of slots")
        used = (slots >= 0) & (row.filling < row.env_mat.ntypes)
        x, layers, forms = read_attention(
            self._trace, row, used, output, scale if _scales(scale) else 1
        )
        self.attended.append((layers, forms))
        return Traced(x.labels.reshape(output.shape))

    def _tabulated_product(self, term: Term, scale: float) -> None:
        x, em, *gate = term.inputs[2:]
        rows = Traced(em.labels.reshape(-1, 4))
        if term.node.attributes.get("is_sorted", True):
            # The operator then takes the first slot that looks unused for all that follow.
            slots = self._slots(term, rows)
            sections = np.unique(self._row.env_mat.sections[slots])
            if (slots >= 0).any() and ((slots < 0).any() or len(sections) > 1):
                raise unknown_node(term.node, ", which skips slots that are in use")
        self._serve(term, rows, x, self._table(term, scale), gate[0] if gate else None)

    def _without_gate(self, output: Traced) -> tuple[Traced, Value | None]:
        """G and the gate, from G gate + G."""
        term = self._trace.origin(output)
        if term.op == "Add" and all(isinstance(x, Traced) for x in term.inputs):
            gated, plain = self._trace.origin(term.inputs[0]), term.inputs[1]
            if output.same(term.result) and term.inputs[0].same(gated.result) and gated.op == "Mul":
                x, gate = gated.inputs
                if isinstance(x, Traced) and x.same(plain):
                    return plain, gate
        return output, None

    def _serve(
        self, term: Term, rows: Traced, x: Traced, embedding: Embedding, gate: Value | None
    ) -> None:
        """Notes that `rows` of em are multiplied by embedding(x) (1 + gate)."""
        slots = self._slots(term, rows)
        if len(x.labels) != len(slots) or not np.array_equal(x.labels[:, 0], rows.labels[:, 0]):
            raise unknown_node(self._trace.origin(x).node, " in an embedding network")
        live = slots >= 0
        inputs = self._trace.evaluate(Traced(x.labels[:, 1:])) if x.shape[1] > 1 else None
        smooth = isinstance(gate, Traced)
        values = self._without_switch(gate, slots) if isinstance(gate, Traced) else gate
        by_slot = [a if a is None else a.reshape(len(slots), -1)[live] for a in (inputs, values)]
        np.add.at(self.uses, slots[live], 1)
        kinds, firsts, alike = np.unique(self._row.filling[slots[live]], True, True)
        if not all(a is None or np.array_equal(a, a[firsts[alike]], True) for a in by_slot):
            raise unknown_node(term.node, ", which tells slots of one type apart")
        for kind, first in zip(kinds.tolist(), firsts, strict=True):
            own_inputs, own_gate = (a if a is None else a[first] for a in by_slot)
            served = Served(embedding, own_inputs, own_gate, smooth)
            if self.served.setdefault(kind, served) is not served:
                raise unknown_node(term.node, ", which tells slots of one type apart")

    def _slots(self, term: Term, rows: Traced) -> Numbers:
        """The slot that each of `rows` is, or -1 where exclude_types has made it zero."""
        em = self._row.em.labels
        slots = (rows.labels[:, 0] - em[0, 0]) // em.shape[1]
        live = (slots >= 0) & (slots < len(em))
        if not np.array_equal(rows.labels[live], em[slots[live]]):
            raise unknown_node(term.node, ", which mixes the columns of a slot")
        if self._trace.evaluate(Traced(rows.labels[~live])).any():
            raise Unsupported(
                "exclude_types in a smooth DPA-1 (se_atten_v2) whose davg is not zero, where "
                "excluded neighbours still count",
                "train with `set_davg_zero`, or run this model with DeePMD-kit",
            )
        return np.where(live, slots, -1)

    def _without_switch(self, gate: Traced, slots: Numbers) -> Numbers:
        """The constants, if `gate` is their product with the switch of `smooth_gate` 2."""
        term, row = self._trace.whole(gate), self._row
        found = with_constant(term, "Mul")
        if not found or found[0].shape != (len(slots), 1):
            raise unknown_node(term.node, " as a gate")
        avg, std = (a[row.centre_type].flat[0] for a in (row.env_mat.davg, row.env_mat.dstd))
        start = float(row.env_mat.rcut_smth)
        probes = np.random.default_rng(0).uniform(-0.2, 1.3, (8, *row.em.shape)) / (start or 1)
        for s in probes:
            switch = self._trace.evaluate(found[0], {self._trace.origin(row.em): (s - avg) / std})
            expected = np.clip(1 - (1 - start * s[slots, 0]) ** 3, 0, 1)
            if not np.allclose(switch[slots >= 0, 0], expected[slots >= 0], rtol=0, atol=1e-5):
                raise unknown_node(self._trace.origin(found[0]).node, " as a gate's switch")
        return found[1]

    def radial(self, terms: Sequence[tuple[float, Term]]) -> None:
        """D = the mean of G over the slots, over 5."""
        (scale, mean), row = terms[0], self._row
        over_slots = mean.op == "Mean" and mean.inputs[1].tolist() == 1
        if len(terms) > 1 or not over_slots or mean.inputs[0].shape[:-1] != (1, len(row.filling)):
            raise unknown_node(mean.node, " as the descriptor")
        first = 0
        for piece in self._trace.pieces(mean.inputs[0]):
            own = np.arange(piece.labels.size // mean.inputs[0].shape[2]) + first
            first += len(own)
            if self._trace.is_zero(piece):
                continue
            if (term := self._trace.whole(piece)).op == "TableR":
                x, embedding = term.inputs[2], self._table(term, 5 * scale)
            else:
                x, embedding = self._network(piece, 5 * scale)
            rows = Traced(row.em.labels[own])
            if x.labels.size == len(own) and self._trace.is_zero(x):  # by exclude_types
                x, embedding = rows, held_at_zero(embedding)
            self._serve(term, rows, Traced(x.labels.reshape(-1, 1)), embedding, None)

    def angular(self, terms: Sequence[tuple[float, Term]]) -> dict[tuple[int, int], Embedding]:
        """D = the sum of x G(x), for the dot products x of the slots of each two sections."""
        found: dict[tuple[int, int], Embedding] = {}
        for scale, term in terms:
            x = term.inputs[3] if term.op == "TableT" else _factors(term)[0]
            left, right = _factors(self._trace.whole(x))
            u, v = self._section(left), self._section(Traced(right.labels.T))
            if u is None or v is None or u > v or (u, v) in found:
                raise Unsupported(
                    "an se_e3 that pairs the wrong slots, as for several types before "
                    "DeePMD-kit 2.0.3"
                )
            scale *= self._row.env_mat.sel[u] * self._row.env_mat.sel[v]
            if term.op == "TableT":
                argument, found[u, v] = term.inputs[2], self._table(term, scale)
            else:
                argument, found[u, v] = self._network(_factors(term)[1], scale)
            if not argument.same(x):
                raise unknown_node(self._trace.origin(argument).node, " in an embedding network")
        return found

    def _section(self, directions: Traced) -> int | None:
        for u in np.unique(self._row.env_mat.sections).tolist():
            if directions.same(Traced(self._row.em.labels[self._row.env_mat.sections == u, 1:])):
                return int(u)
        return None

    def _network(self, output: Traced, scale: float) -> tuple[Traced, Embedding]:
        x, layers = read_network(self._trace, output)
        if not layers:
            raise unknown_node(self._trace.origin(x).node, " in an embedding network")
        if _scales(scale):
            layers.append(Layer(scale * np.eye(layers[-1].weight.shape[1])))
        return x, layers

    def _table(self, term: Term, scale: float) -> Embedding:
        tables, key = self._row.env_mat.tables, (term.node, scale if _scales(scale) else 1.0)
        if key not in tables:
            tables[key] = embedding_table(term, key[1])
        return tables[key]


def _scales(factor: float) -> bool:
    """Whether it is further from 1 than a constant in float32 can be from its exact value."""
    return abs(factor - 1) > 2e-7
