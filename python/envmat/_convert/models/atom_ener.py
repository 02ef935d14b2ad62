"""atom_ener: takes from a model what its fitting networks give for an atom without neighbours."""

import dataclasses
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from ..arrays import Numbers
from ..refusals import Unsupported
from .fitting import Fitted
from .networks import Layer, Network, apply

Model = TypeVar("Model", bound=Fitted)


def without_vacuum(model: Model, vacuum: Sequence[Numbers | None]) -> Model:
    """The model whose energy is fit(D, p) - fit(vacuum[t], p), or fit(D, p) where that is None.
    `vacuum[t]` is as long as D, constant parts included, and p is fparam and aparam."""
    if all(empty is None for empty in vacuum):
        return model
    bias, fittings = np.array(model.energy_bias, np.float64), list(model.fittings)
    made: dict[object, Network] = {}
    for t, (network, empty) in enumerate(zip(model.fittings, vacuum, strict=True)):
        if network is not None and model.parameters:
            key = id(network), None if empty is None else empty.tobytes()
            fittings[t] = made[key] = made.get(key) or _difference(network, empty)
        elif network is not None and empty is not None:
            bias[t] -= apply(network, empty.astype(np.float64)).item()
    return dataclasses.replace(model, fittings=fittings, energy_bias=bias)


def _difference(network: Network, empty: Numbers | None) -> Network:
    """Even neurons are the network's own, and odd ones see `empty` for D. Interleaved, they stay
    apart under both kinds of skip. A type with nothing to subtract needs the same widths."""
    if network[0].skip:
        raise Unsupported("atom_ener with fparam or aparam and a skip in the first fitting layer")
    layers = [_twice(layer) for layer in network]
    first, weight = layers[0], np.repeat(network[0].weight, 2, axis=1)
    if empty is not None and first.bias is not None:
        first.bias[1::2] += empty @ weight[: len(empty), 1::2]
        weight[: len(empty), 1::2] = 0
    first.weight = weight
    last, signs = layers[-1], np.array([[1], [0 if empty is None else -1]], weight.dtype)
    layers[-1] = Layer(last.weight @ signs, None if last.bias is None else last.bias @ signs)
    return layers


def _twice(layer: Layer) -> Layer:
    bias = np.zeros(layer.weight.shape[1]) if layer.bias is None else layer.bias
    return dataclasses.replace(
        layer,
        weight=np.kron(layer.weight, np.eye(2, dtype=layer.weight.dtype)),
        bias=np.repeat(bias, 2).astype(np.float64),
        timestep=None if layer.timestep is None else np.repeat(layer.timestep, 2),
    )
