"""Matches the traced values of one atom with a fitting network and a head.

Graphs of different versions write a head in many ways, so its formula is tried on random numbers.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Numbers
from ..models.head import Head, as_triangle
from ..refusals import Unsupported
from .energy_path import EnergyPath, Row
from .env_mat import EnvMat
from .match_fitting import Centre
from .match_networks import read_network, with_constant
from .operations import unknown_node
from .tracing import Term, Trace, Traced, Value

_LARGE = 2.0**30  # outputs so large that a shift takes no digits from their scale


class HeadCentre(Centre):
    def __init__(self, path: EnergyPath, t: int, quantity: str, selected: bool) -> None:
        self._quantity = quantity
        self.head: Head | None = None
        """With the scale and the shift of this type alone."""
        super().__init__(path, t, selected)

    def _read_result(self, trace: Trace, rows: dict[EnvMat, Row], result: Value) -> None:
        if not isinstance(result, Traced):
            raise Unsupported("a type whose values are constants")
        outputs = _last_layer(trace, result)
        inputs, layers = read_network(trace, outputs.result)
        self._read_inputs(trace, rows, inputs)
        in_order = sorted(self.spans, key=lambda env_mat: self.spans[env_mat])
        moments = [A for env_mat in in_order if (A := self.formulas[env_mat].moments)]
        random, count = np.random.default_rng(0), outputs.result.labels.size
        given = {trace.whole(A): random.normal(size=A.shape) for A in moments}
        vectors = np.concatenate([np.zeros((3, 0)), *(A[1:] for A in given.values())], axis=1)

        def values(f: Numbers) -> Numbers:
            return trace.evaluate(result, given | {outputs: f}).ravel()

        diagonal = self._quantity == "polar" and count == vectors.shape[1]
        first, second = _LARGE * random.uniform(1, 2, (2, count))
        shift = values(np.zeros(count))
        raw = [self._raw(f, vectors, diagonal) for f in (first, second)]
        if raw[0] is None or raw[0].shape != shift.shape:
            raise unknown_node(trace.origin(result).node, " as a result")
        scale = (values(first) - shift) / raw[0]
        if not np.allclose(values(second) - shift, scale * raw[1], rtol=1e-10, atol=0):
            raise unknown_node(trace.origin(result).node, " as a result")
        self.head = Head(self._quantity, scale, shift, diagonal)
        self.fitting = layers if diagonal or self._quantity != "polar" else as_triangle(layers)

    def _raw(self, f: Numbers, vectors: Numbers, diagonal: bool) -> Any:
        """None if the sizes do not fit."""
        count = vectors.shape[1]
        if self._quantity == "dos":
            return f
        if self._quantity == "dipole":
            return vectors @ f if len(f) == count else None
        if not diagonal and len(f) != count**2:
            return None
        matrix = np.diag(f) if diagonal else f.reshape(count, count)
        return (vectors @ (matrix + matrix.T) @ vectors.T).ravel() / 2


def _last_layer(trace: Trace, result: Traced) -> Term:
    """The latest product with weights, or the sum of that and its bias."""
    products = [term for term in trace.terms if with_constant(term, "MatMul")]
    if not products:
        raise unknown_node(trace.origin(result).node, " as a result")
    sums = ((term, with_constant(term, "Add")) for term in trace.terms)
    return next(
        (t for t, found in sums if found and found[0].same(products[-1].result)), products[-1]
    )


def joined_head(centres: Sequence[HeadCentre]) -> Head:
    heads = [centre.head for centre in centres]
    known = [head for head in heads if head]
    if len({(head.diagonal, head.shift.shape) for head in known}) != 1:
        raise Unsupported("types whose values differ in form")
    zeros = np.zeros_like(known[0].shift)
    scale, shift = (
        np.array([getattr(h, name) if h else zeros for h in heads]) for name in ("scale", "shift")
    )
    return Head(known[0].quantity, scale, shift, known[0].diagonal)
