"""Reads from a tree how a model that gives no energy scales and shifts its values."""

import dataclasses
from typing import Any

import numpy as np

from ..arrays import Numbers
from ..tree import Form
from ..tree.options import Options
from .fitting import Fitted
from .head import Head, as_triangle
from .networks import Network

# For each quantity: the latest version of its fitting network, and that network's own options.
HEADS = {
    "dipole": (4, "embedding_width r_differentiable c_differentiable"),
    "polar": (5, "embedding_width fit_diag scale shift_diag constant_matrix"),
    "dos": (4, "numb_dos bias_dos"),
    "property": (6, "task_dim intensive distinguish_types property_name"),
}


def with_head(fitted: Fitted, model: Options, fitting: Options, form: Form) -> Fitted:
    quantity, ntypes = fitting["type"], len(fitted.fittings)

    def by_type(values: Any, otherwise: float = 0) -> Numbers:
        table = np.asarray(otherwise if values is None else values, np.float64)
        return table.reshape(ntypes, -1) if table.ndim else np.full((ntypes, 1), table)

    own, bias = by_type(fitting["bias_atom_e"]), by_type(model.get("out_bias"))
    if quantity == "dos":
        return dataclasses.replace(fitted, head=Head(quantity, np.ones_like(own), own + bias))
    if quantity == "property":
        rows = np.arange(ntypes) * bool(fitting.get("distinguish_types"))
        scale = np.ones_like(own) * by_type(model.get("out_std"), 1)[rows]
        head = Head(
            quantity, scale, own * scale + bias[rows], intensive=bool(fitting.get("intensive"))
        )
        head.name = fitting.get("property_name") or fitting["var_name"]
        return dataclasses.replace(fitted, head=head)
    networks = [net and _biased(net, row) for net, row in zip(fitted.fittings, own, strict=True)]
    head = Head(quantity, np.ones((ntypes, 3)), np.zeros((ntypes, 3)))
    if quantity == "polar":
        head.diagonal, head.scale = fitting["fit_diag"], by_type(fitting["scale"], 1) * np.ones(9)
        shift = np.broadcast_to(bias, (ntypes, 9))[:, ::4].mean(1, keepdims=True)
        if form is not Form.PYTORCH:
            shift = shift + by_type(fitting.get("constant_matrix"))
        head.shift = head.scale * shift * np.eye(3).ravel() * bool(fitting["shift_diag"])
        networks = [net if head.diagonal or not net else as_triangle(net) for net in networks]
    return dataclasses.replace(fitted, fittings=networks, head=head)


def _biased(network: Network, bias: Numbers) -> Network:
    *hidden, last = network
    return [*hidden, dataclasses.replace(last, bias=bias + (0 if last.bias is None else last.bias))]
