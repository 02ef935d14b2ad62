"""DPA-1's attention layers, in which a centre's neighbours attend to each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import NamedArrays, Numbers, members

SHIFT = 20  # by which a smooth layer raises its scores before it switches them


@dataclass(eq=False)
class AttentionLayer:
    weight: Numbers
    """The queries', keys' and values' side by side, as is `bias`."""
    bias: Numbers
    output: Numbers
    output_bias: Numbers
    norm_scale: Numbers
    norm_shift: Numbers
    epsilon: float

    def arrays(self) -> NamedArrays:
        learnt = members(self, None, "weight bias output output_bias norm_scale norm_shift")
        return learnt | members(self, np.float64, "epsilon")


@dataclass(frozen=True)
class Weighting:
    """What all layers do alike."""

    scale: float
    floor: float
    normalize: bool
    cosine: bool
    masked: bool

    def unit(self, x: Numbers) -> Any:
        return x / np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), self.floor)


@dataclass(eq=False)
class Attention:
    layers: Sequence[AttentionLayer]
    weighting: Weighting

    def arrays(self) -> NamedArrays:
        arrays = members(self.weighting, np.float64, "scale floor")
        arrays |= members(self.weighting, np.int32, "normalize cosine masked")
        for k, layer in enumerate(self.layers):
            arrays |= {f"{k}.{name}": array for name, array in layer.arrays().items()}
        return arrays


def attend(
    layer: AttentionLayer, how: Weighting, x: Numbers, em: Numbers, used: Numbers, switch: Any
) -> Any:
    """One layer on a centre's slots, for recognising it in a graph. `switch` may be None."""
    q, k, v = np.split(x @ layer.weight + layer.bias, 3, axis=1)
    q, k, v = (how.unit(y) if how.normalize else y for y in (q, k, v))
    on = used if switch is None else used * switch
    both, scores = np.outer(on, on), how.scale * q @ k.T
    powers = np.exp(scores) * used if switch is None else np.exp((scores + SHIFT) * both)
    weights = both * powers / np.maximum(powers.sum(1, keepdims=True), np.finfo(float).tiny)
    if how.cosine:
        weights *= how.unit(em[:, 1:]) @ how.unit(em[:, 1:]).T
    if how.masked:
        np.fill_diagonal(weights, 0)
    y = x + weights @ v @ layer.output + layer.output_bias
    y -= y.mean(1, keepdims=True)
    return (
        y / np.sqrt(y.var(1, keepdims=True) + layer.epsilon) * layer.norm_scale + layer.norm_shift
    )
