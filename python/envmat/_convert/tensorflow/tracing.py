"""Runs a graph for one atom, with unknowns in place of the environment matrix and parameters.

Whatever follows from sizes and types alone is computed: masks, biases, the branches of other types.
Reshaping and slicing only move labels around. What is left is a formula of a few terms, which
depends little on the version of DeePMD-kit that wrote the graph.
"""

import graphlib
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import Numbers, checked_size
from . import operations as ops
from .graph_def import Node, Nodes, dtype_of

_INDEX_BITS = 32


@dataclass(eq=False)
class Traced:
    """An array of unknowns. A label is the number of a term and the index of one of its results."""

    labels: Numbers

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.labels.shape)

    def same(self, other: "Traced") -> bool:
        return np.array_equal(self.labels.ravel(), other.labels.ravel())


Value = Traced | Numbers


@dataclass(eq=False)
class Term:
    op: str
    inputs: Sequence[Any]
    result: Traced
    node: Node


def ancestors(nodes: Nodes, name: str, sources: Sequence[Node]) -> list[Node]:
    """The node `name` and all that it needs, inputs first. The search ends at `sources`."""
    needs: dict[Node, list[Node]] = {}
    waiting = [nodes[name]]
    while waiting:
        node = waiting.pop()
        if node not in needs:
            needs[node] = [] if node in sources else [nodes[n.split(":")[0]] for n in node.inputs]
            waiting += needs[node]
    return list(graphlib.TopologicalSorter(needs).static_order())


def constant(nodes: Nodes, name: str) -> Any:
    trace = Trace()
    trace.run(ancestors(nodes, name, []))
    return trace.values[name]


def stated(nodes: Nodes, name: str, default: Any) -> Any:
    """The number or text that a graph may give under `name`."""
    return constant(nodes, name).item() if name in nodes else default


class Trace:
    def __init__(self) -> None:
        self.terms: list[Term] = []
        self.values: dict[str, Value] = {}

    def term(self, op: str, inputs: Sequence[Any], shape: Sequence[int], node: Node) -> Traced:
        labels = (len(self.terms) << _INDEX_BITS) + np.arange(checked_size(shape))
        self.terms.append(Term(op, inputs, Traced(labels.reshape(shape)), node))
        return self.terms[-1].result

    def origin(self, x: Traced) -> Term:
        """The term that the first element of `x` comes from."""
        return self.terms[int(x.labels.flat[0]) >> _INDEX_BITS]

    def whole(self, x: Traced) -> Term:
        """The term of which `x` is all the results, in their order."""
        term = self.origin(x)
        if not x.same(term.result):
            raise ops.unknown_node(term.node, ", of which only a part is used")
        return term

    def pieces(self, x: Traced) -> list[Traced]:
        """The runs of elements that come from one term each."""
        flat = x.labels.ravel()
        ends = [0, *(np.flatnonzero(np.diff(flat >> _INDEX_BITS)) + 1), flat.size]
        return [Traced(flat[start:end]) for start, end in itertools.pairwise(ends)]

    def is_zero(self, x: Traced) -> bool:
        known = all(self.terms[k].op == "Const" for k in np.unique(x.labels >> _INDEX_BITS))
        return known and not self.evaluate(x).any()

    def evaluate(self, x: Traced, given: Mapping[Term, Numbers] | None = None) -> Numbers:
        """The values of `x`, which must follow from constants and `given`."""
        known = dict(given or {})

        def values_of(x: Value) -> Numbers:
            if not isinstance(x, Traced):
                return x
            numbers, indices = np.divmod(x.labels, 1 << _INDEX_BITS)
            values = np.zeros(x.shape)
            for number in np.unique(numbers):
                values[numbers == number] = result(self.terms[number])[indices[numbers == number]]
            return values

        def result(term: Term) -> Numbers:
            if term not in known:
                if term.op == "Const":
                    known[term] = term.inputs[0]
                elif given and term.op in ops.ELEMENTWISE:
                    known[term] = ops.ELEMENTWISE[term.op](*map(values_of, term.inputs))
                elif given and term.op in ops.OF_ROWS:
                    known[term] = ops.OF_ROWS[term.op](term.node, *map(values_of, term.inputs))
                elif given and term.op == "MatMul":
                    known[term] = np.matmul(*map(values_of, term.inputs))
                else:
                    raise ops.unknown_node(term.node, " where a constant belongs")
            return known[term].ravel()

        return values_of(x)

    def run(self, nodes: Sequence[Node]) -> None:
        """Gives a value to each node that has none yet."""
        for node in nodes:
            ops.check_attributes(node)
            if node.name not in self.values:
                if not all(name in self.values for name in node.inputs):
                    raise ops.unknown_node(node, ", which reads the neighbour list")
                value = self._apply(node, [self.values[name] for name in node.inputs])
                if isinstance(value, Traced) and not value.labels.size:
                    value = np.zeros(value.shape)
                self.values[node.name] = value if isinstance(value, Traced) else np.asarray(value)

    def _apply(self, node: Node, inputs: list[Any]) -> Any:
        op = ops.SYNONYMS.get(node.op, node.op)
        traced = [isinstance(x, Traced) for x in inputs]
        if op in ops.OF_SHAPE:
            return ops.OF_SHAPE[op](node, inputs[0].shape)
        if op in ops.OF_CONSTANTS and not any(traced):
            return ops.OF_CONSTANTS[op](node, *inputs)
        if op in ops.MOVES and not any(traced[1:]):
            if traced[0]:
                return Traced(np.asarray(ops.MOVES[op](node, inputs[0].labels, *inputs[1:])))
            return ops.MOVES[op](node, *inputs)
        if op == "Cast":
            dtype = dtype_of(node.attributes["DstT"])
            if not traced[0] or dtype.startswith("float"):
                return inputs[0] if traced[0] else inputs[0].astype(dtype)
        if op == "MatrixDiag" and not any(traced[1:]):
            if not traced[0]:
                return ops.diagonal(node, inputs[0], 0, *inputs[1:])
            zero = self._labels(node, np.zeros(()))
            return Traced(ops.diagonal(node, inputs[0].labels, zero, *inputs[1:]))
        if op == "ConcatV2":
            return self._concatenate(node, inputs[:-1], int(inputs[-1]))
        if op == "MatMul":
            return self._multiply(node, *inputs)
        if op == "Einsum":
            return self._contract(node, *inputs)
        if op in ops.OF_ROWS and not any(traced[1:]):
            shape = ops.OF_ROWS[op](node, np.zeros(inputs[0].shape), *inputs[1:]).shape
            return self.term(op, inputs, shape, node)
        if op in ("TableA", "TableR", "TableT") and not any(traced[:2]):
            em = inputs[2 if op == "TableR" else 3]
            rows = {"TableA": em.shape[::2], "TableR": em.shape, "TableT": em.shape[:1]}[op]
            return self.term(op, inputs, (*rows, node.attributes["last_layer_size"]), node)
        if op in ops.ELEMENTWISE:
            return self._combine(op, node, inputs) if any(traced) else ops.ELEMENTWISE[op](*inputs)
        raise ops.unknown_node(node)

    def _labels(self, node: Node, x: Value) -> Numbers:
        return (x if isinstance(x, Traced) else self.term("Const", [x], x.shape, node)).labels

    def _concatenate(self, node: Node, parts: list[Any], axis: int) -> Value:
        if not any(isinstance(part, Traced) for part in parts):
            return np.concatenate(parts, axis)
        return Traced(np.concatenate([self._labels(node, part) for part in parts], axis))

    def _multiply(self, node: Node, a: Value, b: Value) -> Any:
        def turned(x: Value, *flags: str) -> Any:
            if not any(node.attributes.get(flag) for flag in flags):
                return x
            return (
                Traced(x.labels.swapaxes(-1, -2)) if isinstance(x, Traced) else x.swapaxes(-1, -2)
            )

        left, right = turned(a, "transpose_a", "adj_x"), turned(b, "transpose_b", "adj_y")
        shape = (*left.shape[:-1], right.shape[-1])
        if isinstance(left, Traced) or isinstance(right, Traced):
            return self.term("MatMul", [left, right], shape, node)
        checked_size(shape)
        return left @ right

    def _contract(self, node: Node, a: Value, b: Value) -> Traced:
        """The two sums of se_e3, as the matrix products that TensorFlow 1 writes for them."""
        left, right = self._labels(node, a), self._labels(node, b)
        if node.attributes["equation"] == b"ijm,ikm->ijk":
            factors = [Traced(left), Traced(right.swapaxes(1, 2))]
            return self.term("MatMul", factors, (*left.shape[:2], right.shape[1]), node)
        if node.attributes["equation"] == b"ijk,ijkm->im":
            n, j, k, m = right.shape
            factors = [Traced(left.reshape(n, 1, j * k)), Traced(right.reshape(n, j * k, m))]
            return self.term("MatMul", factors, (n, m), node)
        raise ops.unknown_node(node)

    def _combine(self, op: str, node: Node, inputs: list[Any]) -> Value:
        shape = np.broadcast_shapes(*(x.shape for x in inputs))
        if op == "Select" and not isinstance(inputs[0], Traced):
            return Traced(np.where(inputs[0], *(self._labels(node, x) for x in inputs[1:])))
        if op == "Mul":
            x, factor = inputs if isinstance(inputs[0], Traced) else inputs[::-1]
            of_em = self.origin(x).op == "em"
            if not isinstance(factor, Traced) and np.isin(factor, (0, 1) if of_em else 1).all():
                return self._apply_mask(node, x, np.broadcast_to(factor, shape))
        return self.term(op, inputs, shape, node)

    def _apply_mask(self, node: Node, x: Value, mask: Numbers) -> Traced:
        return Traced(np.where(mask, self._labels(node, x), self._labels(node, np.zeros(()))))
