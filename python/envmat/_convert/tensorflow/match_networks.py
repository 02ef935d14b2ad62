"""Recognises dense networks in a traced graph, from their outputs backwards."""

from typing import Any

import numpy as np

from ..arrays import Numbers
from ..models.networks import ACTIVATIONS, Embedding, Layer, Table, activate
from .operations import ELEMENTWISE, unknown_node
from .tracing import Term, Trace, Traced, Value

_PROBE = np.concatenate([np.linspace(-12, 12, 481), [-1e3, -100, -30, 30, 100, 1e3]])


def with_constant(term: Term, *ops: str) -> tuple[Traced, Numbers] | None:
    """x and c, if `term` is one of `ops` on an unknown x and a constant c, in that order."""
    if term.op in ops and len(term.inputs) == 2:
        for x, c in (term.inputs, term.inputs[::-1])[: 2 if term.op in ("Add", "Mul") else 1]:
            if isinstance(x, Traced) and not isinstance(c, Traced):
                return x, c
    return None


def linear(trace: Trace, x: Value) -> tuple[list[tuple[float, Term]], Numbers]:
    """`x` as a sum of terms, each with a factor, and a constant."""
    terms, offset, waiting = [], np.zeros(1), [(1.0, x)]
    while waiting:
        scale, x = waiting.pop()
        if not isinstance(x, Traced):
            offset = offset + scale * x.astype(np.float64).ravel()
            continue
        term = trace.whole(x)
        if term.op in ("Add", "AddN", "Sub"):
            signs = [1] + [-1 if term.op == "Sub" else 1] * (len(term.inputs) - 1)
            waiting += [(scale * sign, y) for sign, y in zip(signs, term.inputs, strict=True)][::-1]
        elif (found := with_constant(term, "Mul", "RealDiv")) and found[1].size == 1:
            factor = float(found[1].item())
            waiting.append((scale * factor if term.op == "Mul" else scale / factor, found[0]))
        else:
            terms.append((scale, term))
        if len(terms) > len(trace.terms):
            raise unknown_node(term.node, ", which is summed over and over")
    return terms, offset


def same_network(a: Embedding, b: Embedding) -> bool:
    if isinstance(a, Table) or isinstance(b, Table):
        return a is b
    members = [[value for layer in own for value in vars(layer).values()] for own in (a, b)]
    return len(a) == len(b) and all(map(np.array_equal, *members))


def read_network(trace: Trace, output: Traced) -> tuple[Traced, list[Layer]]:
    """The input and the layers of the longest network that ends in `output`."""
    layers: list[Layer] = []
    while found := _layer(trace, output):
        output, layer = found
        layers.insert(0, layer)
    return output, layers


def linear_layer(trace: Trace, output: Traced) -> tuple[Traced, Layer] | None:
    """The input and the layer, if `output` is a product with weights, perhaps plus a bias."""
    term, bias = trace.origin(output), None
    if not output.same(term.result):
        return None
    if (found := with_constant(term, "Add")) and found[0].same(trace.origin(found[0]).result):
        term, bias = trace.origin(found[0]), found[1]
    found = with_constant(term, "MatMul")
    return (found[0], Layer(found[1], _by_output(term, bias))) if found else None


def _layer(trace: Trace, output: Traced) -> tuple[Traced, Layer] | None:
    term = trace.origin(output)
    if not output.same(term.result):
        return None
    if term.op != "Add" or not all(isinstance(x, Traced) for x in term.inputs):
        return _branch(trace, term)
    for bypass, branch in (term.inputs, term.inputs[::-1]):
        if branch.same(trace.origin(branch).result) and (
            found := _branch(trace, trace.origin(branch))
        ):
            x, layer = found
            if bypass.same(x) or bypass.same(Traced(np.tile(x.labels, 2))):
                layer.skip = True
                return x, layer
    return None


def _branch(trace: Trace, term: Term) -> tuple[Traced, Layer] | None:
    """A layer without its skip."""
    timestep = bias = None
    if (found := with_constant(term, "Mul")) and found[1].ndim:
        term, timestep = trace.whole(found[0]), found[1]
    activated, thresholds = term, list[float]()
    term, curve = _curve(trace, term, thresholds)
    if found := with_constant(term, "Add"):
        term, bias = trace.whole(found[0]), found[1]
    if not (found := with_constant(term, "MatMul")):
        return None
    x, weight = found
    if weight.ndim != 2 or weight.shape[0] != x.shape[-1]:
        raise unknown_node(term.node)
    layer = Layer(weight, _by_output(term, bias), _by_output(term, timestep))
    layer.threshold = thresholds[0] if thresholds else None
    for layer.activation in ACTIVATIONS[-1:] if thresholds else ACTIVATIONS[:-1]:
        # TensorFlow rounds the constants of gelu to float32.
        expected = activate(layer.activation, _PROBE, layer.threshold)
        if np.allclose(curve, expected, rtol=2e-7, atol=2e-7):
            return x, layer
    raise unknown_node(activated.node, " as an activation function")


def _by_output(product: Term, values: Numbers | None) -> Numbers | None:
    if values is not None and not values.size == values.shape[-1] == product.result.shape[-1]:
        raise unknown_node(product.node, " with a bias or timestep of another shape")
    return None if values is None else values.ravel()


def _curve(trace: Trace, term: Term, thresholds: list[float]) -> tuple[Term, Any]:
    """The earliest term of which `term` is a function, element by element and with scalar
    constants alone, and that function at _PROBE. Some activations take a dozen nodes."""
    constants = [x for x in term.inputs if not isinstance(x, Traced)]
    traced = [x for x in term.inputs if isinstance(x, Traced)]
    if term.op not in ELEMENTWISE or any(c.ndim for c in constants):
        return term, _PROBE
    if not all(x.same(trace.origin(x).result) for x in traced):
        return term, _PROBE
    curves = {x: _curve(trace, trace.origin(x), thresholds) for x in traced}
    if len(bases := {base for base, _ in curves.values()}) > 1:
        return term, _PROBE
    if term.op == "Less":
        thresholds += map(float, constants)
    values = [curves[x][1] if isinstance(x, Traced) else x for x in term.inputs]
    return bases.pop(), ELEMENTWISE[term.op](*values)
