"""Recognises attention layers in a traced graph.

TensorFlow and Keras have written a layer in many ways. So its numbers are picked out of the terms,
and our formula with those numbers must then give what the terms give on random inputs.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..arrays import Numbers
from ..models.attention import Attention, AttentionLayer, Weighting, attend
from ..models.networks import Layer
from .energy_path import Row
from .match_networks import linear_layer
from .operations import unknown_node
from .tracing import Term, Trace, Traced

_FLOOR = 1e-6  # the root of l2_normalize's epsilon


def same_attention(a: Attention, b: Attention) -> bool:
    one, other = a.arrays(), b.arrays()
    return one.keys() == other.keys() and all(np.array_equal(one[k], other[k]) for k in one)


def has_attention(trace: Trace, x: Traced) -> bool:
    return any(term.op == "Softmax" for term in _terms_before(trace, x))


def read_attention(
    trace: Trace, row: Row, used: Numbers, x: Traced, scale: float
) -> tuple[Traced, list[AttentionLayer], set[tuple[Weighting, bool]]]:
    """The input and the layers of the stack whose output is `x` over `scale`, and the weightings
    that fit, each with whether it is smooth. With few slots in use there may be several."""
    layers: list[AttentionLayer] = []
    options = itertools.product((False, True), repeat=3)
    fitting = {(Weighting(1, _FLOOR, True, *own), smooth) for smooth, *own in options}
    while has_attention(trace, x):
        output, (x, layer) = x, _layer(trace, x)
        fits = _trial(trace, row, used, x, output)
        if not (fitting := {form for form in fitting if fits(layer, *form)}):
            raise unknown_node(trace.origin(output).node, " as an attention layer")
        layers.insert(0, layer)
    layers[-1] = dataclasses.replace(
        layers[-1],
        norm_scale=layers[-1].norm_scale * scale,
        norm_shift=layers[-1].norm_shift * scale,
    )
    return x, layers, fitting


def _terms_before(
    trace: Trace, x: Traced, ends: Callable[[Term], Any] | None = None
) -> Iterator[Term]:
    """The terms that `x` follows from, the nearest first, up to those at which it `ends`."""
    waiting = [trace.origin(x)]
    for term in waiting:
        yield term
        for y in () if ends and ends(term) else term.inputs:
            if isinstance(y, Traced) and trace.origin(y) not in waiting:
                waiting.append(trace.origin(y))


def _residual(trace: Trace, term: Term) -> tuple[Traced, Traced, Layer] | None:
    """x, y and the layer, if `term` is x + layer(y)."""
    if term.op != "Add" or not all(isinstance(x, Traced) for x in term.inputs):
        return None
    found = linear_layer(trace, term.inputs[1])
    return (term.inputs[0], *found) if found else None


def _layer(trace: Trace, output: Traced) -> tuple[Traced, AttentionLayer]:
    refusal = unknown_node(trace.origin(output).node, " as an attention layer")
    norm = list(_terms_before(trace, output, lambda term: _residual(trace, term)))
    residuals = [found for term in norm if (found := _residual(trace, term))]
    if len(residuals) != 1:
        raise refusal
    x, mixed, last = residuals[0]
    mixing, own = trace.whole(mixed), trace.whole(x)

    def projection(y: Any) -> Layer:
        for term in _terms_before(trace, y, lambda term: term is own):
            if (found := linear_layer(trace, term.result)) and found[0].same(x):
                return found[1]
        raise refusal

    def of_two(term: Term) -> bool:
        return term.op == "MatMul" and all(isinstance(y, Traced) for y in term.inputs)

    if not of_two(mixing):
        raise refusal
    softmax = next((t for t in _terms_before(trace, mixing.inputs[0]) if t.op == "Softmax"), None)
    scores = softmax and next(filter(of_two, _terms_before(trace, softmax.result)), None)
    if not scores:
        raise refusal
    for term in _terms_before(trace, output, lambda term: term is own):
        _check_unseen(trace, term)
    projections = [projection(y) for y in (*scores.inputs, mixing.inputs[1])]
    channels = last.weight.shape[1]
    fused = [term.node.attributes["epsilon"] for term in norm if term.op == "FusedBatchNorm"]
    return x, AttentionLayer(
        weight=np.hstack([layer.weight for layer in projections]),
        bias=np.hstack([_bias(layer) for layer in projections]),
        output=last.weight,
        output_bias=_bias(last),
        norm_scale=_constant(norm, ("Mul",), 1, np.ones(channels)),
        norm_shift=_constant(norm, ("Add", "Sub"), 1, np.zeros(channels)),
        epsilon=float(fused[0] if fused else _constant(norm, ("Add",), 0, np.zeros(()))),
    )


def _check_unseen(trace: Trace, term: Term) -> None:
    """What the trial cannot show: a floor that it does not reach, and a gradient that is cut. A
    variance has none with respect to its mean anyway."""
    for k, x in enumerate(term.inputs):
        cut = isinstance(x, Traced) and trace.origin(x).op == "StopGradient"
        if cut and (term.op, k) != ("SquaredDifference", 1):
            raise unknown_node(trace.origin(x).node)
    if term.op == "Rsqrt" and (floored := trace.origin(term.inputs[0])).op == "Maximum":
        floor = floored.inputs[1]
        if isinstance(floor, Traced) or not np.allclose(floor, _FLOOR**2, rtol=1e-6, atol=0):
            raise unknown_node(floored.node)


def _bias(layer: Layer) -> Numbers:
    return np.zeros(layer.weight.shape[1], layer.weight.dtype) if layer.bias is None else layer.bias


def _constant(terms: list[Term], ops: tuple[str, ...], rank: int, default: Numbers) -> Numbers:
    for x in (x for term in terms if term.op in ops for x in term.inputs):
        if not isinstance(x, Traced) and min(x.ndim, 1) == rank and x.size == default.size:
            return np.reshape(x, default.shape)
    return default


def _trial(
    trace: Trace, row: Row, used: Numbers, x: Traced, output: Traced
) -> Callable[[AttentionLayer, Weighting, bool], bool]:
    """A test of whether a layer gives the graph's `output`. Some directions are below the floor."""
    random, nnei, start = np.random.default_rng(0), len(used), float(row.env_mat.rcut_smth)
    avg, std = (a[row.centre_type].ravel()[:4] for a in (row.env_mat.davg, row.env_mat.dstd))
    s = random.uniform(0.05, 1.2, nnei) / (start or 1)
    directions = random.normal(size=(nnei, 3)) * random.choice([1, 1, _FLOOR / 4], (nnei, 1))
    em = np.column_stack([(s - avg[0]) / std[0], directions])
    em[row.filling >= row.env_mat.ntypes] = -avg / std
    inputs = random.normal(size=(nnei, x.labels.size // nnei))
    given = {trace.origin(row.em): em, trace.whole(x): inputs}
    expected = trace.evaluate(output, given).reshape(inputs.shape)
    switch = np.clip(1 - (1 - start * s) ** 3, 0, 1)

    def fits(layer: AttentionLayer, how: Weighting, smooth: bool) -> bool:
        got = attend(layer, how, inputs, em, used, switch if smooth else None)
        return bool(np.allclose(got, expected, rtol=0, atol=1e-7 * np.abs(expected).max()))

    return fits
