"""The nodes of DeePMD-kit's tree that all its parts have: options, networks and excluded pairs."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..models.moments.parts import Layer, Network, Numbers, Unsupported

Node = Mapping[str, Any]

# What a network's layers say again.
SHAPE = "in_dim out_dim neuron activation_function resnet_dt precision bias bias_out trainable"
_ACTIVATIONS = {"none": "linear", "gelu_tf": "gelu", "custom_silu": "silut"}
_SILUT_THRESHOLD = 3.0


class Options:
    """A node of the tree. Each key must be one that is read, that only matters to training
    (`ignored`), or that is switched off (`off`)."""

    def __init__(
        self,
        what: str,
        node: Node,
        version: int,
        read: str,
        ignored: str,
        off: str = "",
    ) -> None:
        if node.get("@version", 1) > version:
            raise Unsupported(f"version {node['@version']} of {what}")
        self._values = {**node, **node.get("@variables", {})}
        known = {"@class", "@version", "@variables", *read.split(), *ignored.split()}
        for key, value in self._values.items():
            if key not in known and (key not in off.split() or value):
                raise Unsupported(f"the option {key!r} of {what}")

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def get(self, key: str, default: Any = None) -> Any:
        return self._values.get(key, default)


def pair_rule(ntypes: int, pairs: Any, rule: int) -> Numbers:
    rules = np.zeros((ntypes, ntypes), np.int32)
    for t, u in pairs or ():
        rules[t, u] = rules[u, t] = rule
    return rules


def read_networks(node: Node) -> list[Network]:
    networks = Options("a set of networks", node, 1, "networks", "ndim ntypes network_type")
    return [read_network(network) for network in networks["networks"]]


def read_network(node: Node) -> Network:
    return [_layer(layer) for layer in Options("a network", node, 2, "layers", SHAPE)["layers"]]


def _layer(node: Node) -> Layer:
    read, ignored = "activation_function resnet precision w b idt", "bias use_timestep trainable"
    options = Options("a layer", node, 2, read, ignored)
    if options.get("precision") in ("float16", "bfloat16", "half"):
        raise Unsupported(f"numbers in {options['precision']}")
    if options["w"].dtype not in (np.float64, np.float32):
        raise Unsupported("weights in half precision")
    name, _, threshold = (options["activation_function"] or "none").lower().partition(":")
    layer = Layer(options["w"], activation=_ACTIVATIONS.get(name, name))
    layer.bias, layer.timestep = (
        a if a is None else a.ravel() for a in (options["b"], options["idt"])
    )
    if layer.activation == "silut":
        layer.threshold = float(threshold or _SILUT_THRESHOLD)
    inputs, outputs = layer.weight.shape
    layer.skip = bool(options["resnet"]) and outputs in (inputs, 2 * inputs)
    return layer
