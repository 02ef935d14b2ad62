"""Reads the networks in a tree, which are written alike for every family."""

from typing import Any

import numpy as np

from ..refusals import Unsupported
from ..tree.options import Node, Options
from .electrons import configurations
from .networks import Layer, Network, apply

# What a network's layers say again.
SHAPE = "in_dim out_dim neuron activation_function resnet_dt precision bias bias_out trainable"
_ACTIVATIONS = {"none": "linear", "gelu_tf": "gelu", "custom_silu": "silut"}
_SILUT_THRESHOLD = 3.0


def network_nodes(node: Node) -> list[Node]:
    networks = Options("a set of networks", node, 1, "networks", "ndim ntypes network_type")
    return list(networks["networks"])


def read_networks(node: Node) -> list[Network]:
    return [read_network(network) for network in network_nodes(node)]


def read_network(node: Node) -> Network:
    return [read_layer(layer) for layer in Options("a network", node, 2, "layers", SHAPE)["layers"]]


def read_activation(text: str | None) -> tuple[str, float | None]:
    """Its name in a model file, and silut's threshold."""
    name, _, threshold = (text or "none").lower().partition(":")
    name = _ACTIVATIONS.get(name, name)
    return name, float(threshold or _SILUT_THRESHOLD) if name == "silut" else None


def read_layer(node: Node) -> Layer:
    read, ignored = "activation_function resnet precision w b idt", "bias use_timestep trainable"
    options = Options("a layer", node, 2, read, ignored)
    if options.get("precision") in ("float16", "bfloat16", "half"):
        raise Unsupported(f"numbers in {options['precision']}")
    if options["w"].dtype not in (np.float64, np.float32):
        raise Unsupported("weights in half precision")
    layer = Layer(options["w"])
    layer.activation, layer.threshold = read_activation(options["activation_function"])
    layer.bias, layer.timestep = (
        a if a is None else a.ravel() for a in (options["b"], options["idt"])
    )
    inputs, outputs = layer.weight.shape
    layer.skip = bool(options["resnet"]) and outputs in (inputs, 2 * inputs)
    return layer


def read_type_embedding(node: Node, ntypes: int) -> Any:
    ignored = f"{SHAPE} ntypes padding use_tebd_bias"
    read = "embedding use_econf_tebd econf_tebd type_map"
    options = Options("the type embedding", node, 2, read, ignored)
    inputs = options.get("econf_tebd")
    if inputs is None:
        electrons = options.get("use_econf_tebd")
        inputs = configurations(options["type_map"]) if electrons else np.eye(ntypes)
    return apply(read_network(options["embedding"]), inputs.astype(np.float64))
