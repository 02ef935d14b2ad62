"""Dense networks, and the tables that `dp compress` makes of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import NamedArrays, Numbers, members
from ..refusals import Unsupported


@dataclass(eq=False)
class Layer:
    """timestep * activation(x @ weight + bias), plus x or (x, x) with `skip`."""

    weight: Numbers
    bias: Numbers | None = None
    timestep: Numbers | None = None
    activation: str = "linear"
    threshold: float | None = None
    skip: bool = False

    def __call__(self, x: Numbers) -> Any:
        y = x @ self.weight + (0 if self.bias is None else self.bias)
        y = activate(self.activation, y, self.threshold)
        y = y if self.timestep is None else y * self.timestep
        return y + np.tile(x, y.shape[-1] // x.shape[-1]) if self.skip else y

    def arrays(self) -> NamedArrays:
        given = {
            "weight": self.weight,
            "bias": self.bias,
            "timestep": self.timestep,
            "threshold": self.threshold,
            "skip": np.int32(1) if self.skip else None,
        }
        present = {name: np.asarray(a) for name, a in given.items() if a is not None}
        return {**present, "activation": self.activation}


Network = Sequence[Layer]
ACTIVATIONS = ("linear", "tanh", "relu", "relu6", "softplus", "sigmoid", "gelu", "silu", "silut")


def apply(network: Network, x: Numbers) -> Any:
    for layer in network:
        x = layer(x)
    return x


def activate(name: str, x: Numbers, threshold: float | None = None) -> Any:
    """For recognising an activation in a graph, and for terms that are constant."""
    match name:
        case "linear":
            return x
        case "tanh":
            return np.tanh(x)
        case "relu" | "relu6":
            return np.clip(x, 0, 6 if name == "relu6" else None)
        case "softplus":
            return np.logaddexp(0, x)
        case "sigmoid":
            return (1 + np.tanh(x / 2)) / 2
        case "gelu":
            return x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2
        case "silu":
            return x * activate("sigmoid", x)
        case "silut" if threshold is not None:
            gate = activate("sigmoid", np.array(threshold))
            slope = gate * (1 + threshold * (1 - gate))
            tail = np.tanh(slope * (x - threshold)) + threshold * gate
            return np.where(x < threshold, activate("silu", x), tail)
    raise Unsupported(f"the activation function {name!r}")


@dataclass(eq=False)
class Table:
    """A compressed embedding: `table[row][channel][power]` from `breaks[row]` to the next."""

    table: Numbers
    breaks: Numbers


Embedding = Network | Table


def numbered(prefix: str, networks: Sequence[Embedding | None]) -> tuple[Numbers, NamedArrays]:
    """Each network's number, or -1, and their arrays. Equal networks are stored once."""
    by_content: dict[object, int] = {}
    by_identity = {id(None): -1}  # one network may serve all pairs of 118 types
    arrays: NamedArrays = {}
    for network in networks:
        if network is None or id(network) in by_identity:
            continue
        if isinstance(network, Table):
            own = members(network, None, "table breaks")
        else:
            own = {f"{k}.{n}": a for k, one in enumerate(network) for n, a in one.arrays().items()}
        content = tuple((name, np.shape(a), np.asarray(a).tobytes()) for name, a in own.items())
        number = by_identity[id(network)] = by_content.setdefault(content, len(by_content))
        arrays |= {f"{prefix}.{number}.{name}": a for name, a in own.items()}
    return np.array([by_identity[id(network)] for network in networks], np.int32), arrays
