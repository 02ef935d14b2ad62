"""Reads one layer. Compressed angles and each style of update come to the same arrays."""

from typing import Any

import numpy as np

from ...arrays import NamedArrays, Numbers
from ...refusals import Unsupported
from ...tree.options import Node, Options
from ..tree_networks import read_layer

# The options of `repflow`. Each layer repeats most of them.
OPTIONS = """n_dim e_dim a_dim nlayers e_rcut e_rcut_smth e_sel a_rcut a_rcut_smth a_sel axis_neuron
    a_compress_rate a_compress_e_rate a_compress_use_split n_multi_edge_message update_angle
    update_style smooth_edge_update edge_init_use_dist use_exp_switch use_dynamic_sel
    sel_reduce_factor sequential_update
    update_residual update_residual_init fix_stat_std skip_stat optim_update"""
_MEMBERS = """node_self_mlp node_sym_linear node_edge_linear edge_self_linear edge_angle_linear1
    edge_angle_linear2 angle_self_linear a_compress_n_linear a_compress_e_linear
    n_residual e_residual a_residual"""


def affine(name: str, node: Node) -> dict[str, Any]:
    layer = read_layer(node)
    if layer.activation != "linear" or layer.skip or layer.timestep is not None:
        raise Unsupported(f"DPA-3 whose {name} is more than a matrix and a bias")
    bias = np.zeros(layer.weight.shape[1], layer.weight.dtype) if layer.bias is None else layer.bias
    return {f"{name}.weight": layer.weight, f"{name}.bias": bias}


def read_repflow_layer(node: Node, args: Options) -> NamedArrays:
    ignored = f"{OPTIONS} ntypes activation_function precision trainable"
    layer = Options("a layer of DPA-3", node, 2, _MEMBERS, ignored)
    arrays = affine("node_self", layer["node_self_mlp"])
    arrays |= affine("node_moments", layer["node_sym_linear"])
    arrays |= affine("edge_self", layer["edge_self_linear"])
    n, e = (len(arrays[f"{name}.bias"]) for name in ("node_self", "edge_self"))
    messages = affine("message", layer["node_edge_linear"])
    count = len(messages["message.bias"]) // n
    for name, joined in messages.items():
        for k, part in enumerate(np.split(joined, count, axis=-1)):
            arrays[name.replace(".", f".{k}.")] = part
    style, angles = args.get("update_style", "res_residual"), args.get("update_angle", True)
    arrays["node_mix"] = _mix(style, layer.get("n_residual"), 2 + count, n)
    arrays["edge_mix"] = _mix(style, layer.get("e_residual"), 2 if angles else 1, e)
    if angles:
        arrays |= _on_angles(layer, args, n, e)
        a = len(arrays["angle_self.bias"])
        arrays["angle_mix"] = _mix(style, layer.get("a_residual"), 1, a)
    return arrays


def _mix(style: str, residuals: Any, updates: int, width: int) -> Numbers:
    """A row of factors for the old value, and one for each update."""
    rows = np.ones((1 + updates, width))
    if style == "res_residual":
        rows[1:] = np.reshape(residuals, (updates, width))
    elif style == "res_incr":
        rows[1:] /= np.sqrt(updates)
    elif style == "res_avg":
        rows /= np.sqrt(1 + updates)
    else:
        raise Unsupported(f"the update_style {style!r}")
    return rows


def _on_angles(layer: Options, args: Options, n: int, e: int) -> dict[str, Any]:
    arrays = affine("angle_message", layer["edge_angle_linear1"])
    arrays |= affine("angle_self", layer["angle_self_linear"])
    a = len(arrays["angle_self.bias"])
    if not (rate := args.get("a_compress_rate")):
        node, edge = np.eye(n), np.eye(e)
    elif args.get("a_compress_use_split"):
        node, edge = np.eye(n, a // rate), np.eye(e, a // (2 * rate) * args["a_compress_e_rate"])
    else:
        node, edge = (read_layer(layer[f"a_compress_{k}_linear"]).weight for k in "ne")
    for name in ("angle_message.weight", "angle_self.weight"):
        ends = np.cumsum([a, node.shape[1], edge.shape[1]])
        own, centre, *arms = np.split(arrays[name].astype(np.float64), ends)
        arrays[name] = np.vstack([own, node @ centre, *(edge @ arm for arm in arms)])
    return arrays | affine("edge_angle", layer["edge_angle_linear2"])
