"""Reads the attention layers in a tree."""

from typing import Any

import numpy as np

from ..arrays import Numbers
from ..refusals import Unsupported
from ..tree.options import Node, Options
from .attention import Attention, AttentionLayer, Weighting
from .tree_networks import read_layer

_FLOOR = 1e-12
_EPSILON = 1e-5
_OWN = "dotr scaling_factor normalize temperature smooth num_heads scaling in_proj out_proj"
# What the innermost nodes say again, and what only serves training.
_REPEATED = """layer_num nnei embed_dim hidden_dim head_dim dotr scaling_factor normalize
    temperature smooth trainable_ln trainable ln_eps precision bias network_type uni_init"""


def read_attention(descriptor: Options) -> Attention | None:
    """A layer's own options decide. A checkpoint has only the descriptor's."""
    count = descriptor.get("attn_layer", 2)
    if not count:
        return None
    stack = _options(descriptor["attention_layers"], "attention_layers")["attention_layers"]
    found = [_layer(node, descriptor) for node in stack]
    if len(found) != count:
        raise ValueError(f"it has {len(found)} attention layers, but attn_layer is {count}")
    if len({weighting for _, weighting in found}) > 1:
        raise Unsupported("attention layers that differ in their options")
    return Attention([layer for layer, _ in found], found[0][1])


def _options(node: Node, read: str) -> Options:
    return Options("an attention layer", node, 1, read, _REPEATED, off="do_mask")


def _layer(node: Node, descriptor: Options) -> tuple[AttentionLayer, Weighting]:
    outer = _options(node, "attention_layer attn_layer_norm")
    own, norm = (
        _options(outer["attention_layer"], _OWN),
        _options(outer["attn_layer_norm"], "eps w b"),
    )

    def option(name: str, default: Any, in_descriptor: str = "") -> Any:
        return own.get(name, descriptor.get(in_descriptor or name, default))

    if own.get("num_heads", 1) != 1:
        raise Unsupported("attention with several heads")
    if own.get("smooth") not in (None, descriptor.get("smooth_type_embedding", True)):
        raise Unsupported("attention layers that differ from the type embedding in smoothness")
    (weight, bias), (output, output_bias) = _linear(own["in_proj"]), _linear(own["out_proj"])
    epsilon = norm.get("eps", descriptor.get("ln_eps")) or _EPSILON
    if (scale := own.get("scaling", option("temperature", None))) is None:
        scale = (len(output) * option("scaling_factor", 1)) ** -0.5
    normalize, cosine = option("normalize", True), option("dotr", True, "attn_dotr")
    return (
        AttentionLayer(weight, bias, output, output_bias, norm["w"], norm["b"], epsilon),
        Weighting(float(scale), _FLOOR, bool(normalize), bool(cosine), masked=False),
    )


def _linear(node: Node) -> tuple[Numbers, Numbers]:
    layer = read_layer(
        {"b": None, "idt": None, "activation_function": None, "resnet": False, **node}
    )
    if layer.activation != "linear" or layer.skip or layer.timestep is not None:
        raise Unsupported("an attention layer whose projections are not linear")
    return layer.weight, np.zeros(layer.weight.shape[1]) if layer.bias is None else layer.bias
