"""What a reader finds in a file, and the named arrays that the library takes for it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[Any]
NamedArrays = dict[str, Numbers | str]
PAIR_NORMAL, PAIR_MASKED, PAIR_IGNORED = range(3)
MOST_ELEMENTS = 1 << 27


class Unsupported(ValueError):
    """A sound model with a feature that envmat does not run."""

    def __init__(self, feature: str, instead: str = "run this model with DeePMD-kit") -> None:
        super().__init__(f"envmat does not support {feature}; {instead}")

    def __reduce__(self) -> tuple[type[ValueError], tuple[object, ...]]:
        return ValueError, self.args


# The names that users know, for those in trees and scripts and of PyTorch's classes.
_DESCRIPTORS = {"dpa2": "DPA-2", "dpa3": "DPA-3", "dpa4": "DPA-4", "sezm": "DPA-4"}
_DESCRIPTORS |= {"settebd": "se_e3_tebd"}
_RETRAIN = "run this model with DeePMD-kit, or train se_e2_a or se_atten_v2 with attn_layer 0"


def other_descriptor(kind: str) -> Unsupported:
    return Unsupported(f"the descriptor {_DESCRIPTORS.get(kind.lower(), kind)}", _RETRAIN)


def other_model(kind: str) -> Unsupported:
    """For a model's type in a tree or a script, or the name of its class."""
    if "spin" in kind.lower():
        return Unsupported("models with spin")
    if "sezm" in kind.lower() or "dpa4" in kind.lower():
        return other_descriptor("dpa4")
    if "linear" in kind.lower():
        return Unsupported("sums of models", "convert each model alone, or use DeePMD-kit")
    return Unsupported(f"models of the type {kind!r}, but only those of the energy")


def attention() -> Unsupported:
    return Unsupported("DPA-1 with attention layers", _RETRAIN)


def not_a_model(kind: str) -> ValueError:
    return ValueError(f"it is {kind}, but not a model of DeePMD-kit")


def refuse_head(head: str | None) -> None:
    if head is not None:
        raise ValueError("it has no heads to choose from; only a multi-task checkpoint does")


def compressed() -> Unsupported:
    return Unsupported(
        "compressed models",
        "give the file from before `dp compress`, as envmat makes its own tables",
    )


def checked_size(shape: Any) -> int:
    size = math.prod(int(length) for length in shape)
    if not 0 <= size <= MOST_ELEMENTS:
        raise ValueError(f"it has an array of {size} numbers")
    return size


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


@dataclass
class Parameters:
    """fparam or aparam. The network gets (value - mean) * scale."""

    mean: Numbers
    scale: Numbers
    default: Numbers | None = None


@dataclass(eq=False)
class Table:
    """A compressed embedding: `table[row][channel][power]` from `breaks[row]` to the next."""

    table: Numbers
    breaks: Numbers


Embedding = Network | Table


@dataclass(kw_only=True)
class Neighbors:
    """Which neighbours get slots. With mixed selection `sel` still has an entry for each type."""

    rcut: float
    sel: Sequence[int]
    selection: str
    pool: int | None = None
    reach: float | None = None
    pair_rule: Numbers | None = None

    def arrays(self) -> NamedArrays:
        arrays = _members(self, np.float64, "rcut reach") | _members(self, np.int64, "sel pool")
        if self.pair_rule is not None and self.pair_rule.any():
            arrays["pair_rule"] = self.pair_rule.astype(np.int32)
        return arrays | {"selection": self.selection}


@dataclass(kw_only=True)
class Descriptor(Neighbors):
    """A part that has neighbours. `embeddings[t][u]` serves section u of a centre of type t, or
    for se_e3 the sections t and u; None adds nothing."""

    kind: str = "se_e2_a"
    rcut_smth: float
    switch_width: float
    protection: float = 0.0
    axis_neuron: int | None = None
    davg: Numbers
    dstd: Numbers
    embeddings: Sequence[Sequence[Embedding | None]]
    neighbor_inputs: Numbers | None = None
    centre_inputs: Numbers | None = None
    gate: Numbers | None = None
    smooth_gate: int = 0

    def arrays(self) -> NamedArrays:
        ntypes = len(self.sel)
        numbers, arrays = _numbered("embedding", [n for row in self.embeddings for n in row])
        arrays |= super().arrays() | {"kind": self.kind, "network": numbers.reshape(ntypes, -1)}
        arrays |= _members(self, np.float64, "rcut_smth switch_width protection")
        arrays |= _members(self, np.int64, "axis_neuron")
        arrays |= _members(self, None, "neighbor_inputs centre_inputs gate")
        if self.smooth_gate:
            arrays["smooth_gate"] = np.array(self.smooth_gate, np.int32)
        for name in ("davg", "dstd"):
            by_slot = getattr(self, name).reshape(ntypes, -1, 1 if self.kind == "se_e2_r" else 4)
            if not np.array_equal(by_slot[:, 1:], by_slot[:, :-1], equal_nan=True):
                raise Unsupported(f"a {name} that differs between the slots of a row")
            arrays[name] = by_slot[:, 0]
        return arrays


@dataclass
class Constant:
    """The part that is `values[t]` for a centre of type t."""

    values: Numbers

    def arrays(self) -> NamedArrays:
        return {"kind": "constant", "values": self.values}


@dataclass(kw_only=True)
class PairTable(Neighbors):
    start: float
    step: float
    coefficients: Numbers
    alpha: float
    inner: float
    outer: float
    bias: Numbers | None = None
    shared_virial: bool = False

    def arrays(self) -> NamedArrays:
        reals = "start step coefficients alpha inner outer bias"
        arrays = super().arrays() | _members(self, np.float64, reals)
        return arrays | {"shared_virial": np.array(self.shared_virial, np.int32)}


@dataclass(kw_only=True)
class Model:
    """`fittings[t]` is None where the energy of type t is its bias alone."""

    type_map: Sequence[str]
    parts: Sequence[Descriptor | Constant]
    fittings: Sequence[Network | None]
    energy_bias: Numbers
    parameters: dict[str, Parameters] = field(default_factory=dict)
    pair_table: PairTable | None = None
    single: bool = False  # trained in float32, even if no weight shows it

    def arrays(self) -> NamedArrays:
        numbers, arrays = _numbered("fitting", self.fittings)
        arrays |= {"fitting.network": numbers, "energy_bias": self.energy_bias}
        for k, part in enumerate(self.parts):
            arrays |= {f"descriptor.{k}.{name}": a for name, a in part.arrays().items()}
        if self.pair_table:
            arrays |= {f"pair_table.{name}": a for name, a in self.pair_table.arrays().items()}
        for kind, values in self.parameters.items():
            arrays |= {f"{kind}.{name}": a for name, a in vars(values).items() if a is not None}
        learnt = [
            np.asarray(a) for name, a in arrays.items() if name.endswith((".weight", ".table"))
        ]
        single = self.single or any(array.dtype == np.float32 for array in learnt)
        arrays["trained_precision"] = "float32" if single else "float64"
        if self.type_map:
            arrays["type_map"] = " ".join(self.type_map[: len(self.fittings)])
        return arrays


def _members(owner: object, dtype: Any, names: str) -> NamedArrays:
    given = {name: getattr(owner, name) for name in names.split()}
    return {name: np.asarray(value, dtype) for name, value in given.items() if value is not None}


def _numbered(prefix: str, networks: Sequence[Embedding | None]) -> tuple[Numbers, NamedArrays]:
    """Each network's number, or -1, and their arrays. Equal networks are stored once."""
    by_content: dict[object, int] = {}
    by_identity = {id(None): -1}  # one network may serve all pairs of 118 types
    arrays: NamedArrays = {}
    for network in networks:
        if network is None or id(network) in by_identity:
            continue
        if isinstance(network, Table):
            own = _members(network, None, "table breaks")
        else:
            own = {f"{k}.{n}": a for k, one in enumerate(network) for n, a in one.arrays().items()}
        content = tuple((name, np.shape(a), np.asarray(a).tobytes()) for name, a in own.items())
        number = by_identity[id(network)] = by_content.setdefault(content, len(by_content))
        arrays |= {f"{prefix}.{number}.{name}": a for name, a in own.items()}
    return np.array([by_identity[id(network)] for network in networks], np.int32), arrays
