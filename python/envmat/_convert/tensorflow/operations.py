"""The TensorFlow operations that may lie on the way to the energy, in NumPy."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import Numbers, checked_size
from ..models.networks import activate
from ..refusals import Unsupported
from .graph_def import Node, dtype_of

SYNONYMS = {
    "AddV2": "Add",
    "BiasAdd": "Add",
    "BatchMatMul": "MatMul",
    "BatchMatMulV2": "MatMul",
    "GeluCustom": "Gelu",
    "SelectV2": "Select",
    "TabInter": "PairTab",
    "TabulateFusion": "TableA",
    "TabulateFusionSeA": "TableA",
    "TabulateFusionSeAtten": "TableA",
    "TabulateFusionSeR": "TableR",
    "TabulateFusionSeT": "TableT",
}

ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "AddN": lambda *terms: functools.reduce(np.add, terms),
    "Sub": np.subtract,
    "Neg": np.negative,
    "Mul": np.multiply,
    "RealDiv": np.divide,
    "Pow": np.power,
    "Minimum": np.minimum,
    "Maximum": np.maximum,
    "Less": np.less,
    "GreaterEqual": np.greater_equal,
    "Select": np.where,
    **{
        op: functools.partial(activate, op.lower())
        for op in ("Tanh", "Relu", "Relu6", "Softplus", "Sigmoid", "Gelu")
    },
}


def _reshape(node: Node, x: Numbers, shape: Numbers) -> Numbers:
    if x.size or shape.all():
        return x.reshape(shape)
    # Unlike NumPy, TensorFlow infers a length beside an empty axis, from the others.
    rest = math.prod(n for n in x.shape if n) // math.prod(n for n in shape if n > 0)
    return x.reshape(np.where(shape < 0, rest, shape))


def _slice(node: Node, x: Numbers, begin: Numbers, size: Numbers) -> Numbers:
    axes = zip(begin, size, strict=True)
    return x[tuple(slice(start, None if n < 0 else start + n) for start, n in axes)]


def _strided_slice(node: Node, x: Numbers, begin: Numbers, end: Numbers, step: Numbers) -> Any:
    def item(k: int) -> Any:
        def flag(name: str) -> bool:
            return bool(node.attributes.get(f"{name}_mask", 0) >> k & 1)

        if flag("ellipsis") or flag("new_axis"):
            return ... if flag("ellipsis") else None
        if flag("shrink_axis"):
            return begin[k]
        return slice(None if flag("begin") else begin[k], None if flag("end") else end[k], step[k])

    return x[tuple(item(k) for k in range(len(begin)))]


def _tile(node: Node, x: Numbers, times: Numbers) -> Numbers:
    checked_size([*x.shape, *times])
    return np.tile(x, times)


def _fill(node: Node, shape: Numbers, value: Numbers) -> Numbers:
    return np.full(checked_size(shape), value).reshape(shape)


def _one_hot(node: Node, indices: Numbers, depth: Numbers, on: Numbers, off: Numbers) -> Numbers:
    checked_size([indices.size, depth])
    hot = np.where(indices[..., None] == np.arange(depth.item()), on, off)
    return np.moveaxis(hot, -1, node.attributes.get("axis", -1))


# These only pick or rearrange the elements of their first input.
MOVES: dict[str, Callable[..., Any]] = {
    "Identity": lambda node, x: x,
    "Reshape": _reshape,
    "Slice": _slice,
    "StridedSlice": _strided_slice,
    "Tile": _tile,
    "ExpandDims": lambda node, x, axis: np.expand_dims(x, int(axis)),
    "Transpose": lambda node, x, order: x.transpose(order),
    "GatherV2": lambda node, x, indices, axis: x.take(indices, int(axis)),
}

# These need no more than the shape of their input.
OF_SHAPE: dict[str, Callable[..., Any]] = {
    "Shape": lambda node, shape: np.array(shape, np.int64),
    "ZerosLike": lambda node, shape: np.zeros(shape, dtype_of(node.attributes["T"])),
}

OF_CONSTANTS: dict[str, Callable[..., Any]] = {
    "Const": lambda node: node.constant,
    "Pack": lambda node, *parts: np.stack(parts, node.attributes.get("axis", 0)),
    "Fill": _fill,
    "OneHot": _one_hot,
    "Mean": lambda node, x, axes: x.mean(tuple(axes.ravel())),
    "Sum": lambda node, x, axes: x.sum(tuple(axes.ravel())),
}

# Attributes that are honoured, or that only state a type or a count of inputs.
_ATTRIBUTES = {
    *("T", "Tshape", "Tidx", "Tdim", "Tperm", "Tmultiples", "Tparams", "Tindices", "Taxis"),
    *("N", "Index", "index_type", "out_type", "dtype", "shape", "value", "axis", "SrcT", "DstT"),
    *("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"),
    *("transpose_a", "transpose_b", "adj_x", "adj_y"),
    *("TI", "equation", "last_layer_size", "is_sorted", "alpha", "rmin", "rmax"),
    *("rcut_a", "rcut_r", "rcut_r_smth", "sel_a", "sel_r", "rcut", "rcut_smth", "sel"),
}
_DEFAULTS = {"data_format": b"NHWC", "batch_dims": 0, "Truncate": False, "keep_dims": False} | {
    **dict.fromkeys(("grad_a", "grad_b", "grad_x", "grad_y"), False),
    "bad_indices_policy": b"",
}


def unknown_node(node: Node, detail: str = "") -> Unsupported:
    return Unsupported(f"the graph's node {node.name!r} ({node.op}){detail}")


def check_attributes(node: Node) -> None:
    for name, value in node.attributes.items():
        if name not in _ATTRIBUTES and (name, value) not in _DEFAULTS.items():
            raise unknown_node(node, f" with {name} = {value!r}")
