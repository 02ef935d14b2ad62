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
    "FusedBatchNormV3": "FusedBatchNorm",
    "GeluCustom": "Gelu",
    "MatrixDiagV3": "MatrixDiag",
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
    "Square": np.square,
    "SquaredDifference": lambda x, y: np.square(x - y),
    "Sqrt": np.sqrt,
    "Rsqrt": lambda x: 1 / np.sqrt(x),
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


def _softmax(node: Node, x: Numbers) -> Any:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def _batch_norm(node: Node, x: Numbers, scale: Numbers, shift: Numbers, *_: Numbers) -> Any:
    """Keras writes a layer norm so, with a row for each feature."""
    if not node.attributes["is_training"] or node.attributes["data_format"] != b"NCHW":
        raise unknown_node(node)
    x = x - x.mean((0, 2, 3), keepdims=True)
    x = x / np.sqrt(x.var((0, 2, 3), keepdims=True) + node.attributes["epsilon"])
    return x * scale[:, None, None] + shift[:, None, None]


def _reduction(reduce: Callable[..., Any]) -> Callable[..., Any]:
    return lambda node, x, axes: reduce(
        x, tuple(axes.ravel()), keepdims=node.attributes.get("keep_dims", False)
    )


# Attention layers have these too. Each result depends on a row of the first input.
OF_ROWS: dict[str, Callable[..., Any]] = {
    "Sum": _reduction(np.sum),
    "Mean": _reduction(np.mean),
    "Softmax": _softmax,
    "FusedBatchNorm": _batch_norm,
    "StopGradient": lambda node, x: x,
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


def diagonal(node: Node, x: Numbers, zero: Any, *offset_sizes_and_padding: Numbers) -> Numbers:
    checked_size([*x.shape, x.shape[-1]])
    if [n.item() for n in offset_sizes_and_padding] not in ([], [0, -1, -1, 0]):
        raise unknown_node(node)
    return np.where(np.eye(x.shape[-1], dtype=bool), x[..., None], zero)


def _broadcast(node: Node, x: Numbers, shape: Numbers) -> Numbers:
    checked_size(shape)
    return np.broadcast_to(x, shape)


def _range(node: Node, start: Numbers, end: Numbers, step: Numbers) -> Numbers:
    checked_size([abs(int(end) - int(start))])
    return np.arange(int(start), int(end), int(step))


# These only pick or rearrange the elements of their first input.
MOVES: dict[str, Callable[..., Any]] = {
    "Identity": lambda node, x: x,
    "Reshape": _reshape,
    "Slice": _slice,
    "StridedSlice": _strided_slice,
    "Tile": _tile,
    "ExpandDims": lambda node, x, axis: np.expand_dims(x, int(axis)),
    "Squeeze": lambda node, x: x.squeeze(tuple(node.attributes.get("squeeze_dims", ())) or None),
    "BroadcastTo": _broadcast,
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
    "Range": _range,
    "Where": lambda node, x: np.argwhere(x),
    "Max": _reduction(np.max),
    "Prod": _reduction(np.prod),
    **{op: OF_ROWS[op] for op in ("Mean", "Sum")},
}

# Attributes that are honoured, or that only state a type or a count of inputs.
_ATTRIBUTES = {
    *("T", "Tshape", "Tidx", "Tdim", "Tperm", "Tmultiples", "Tparams", "Tindices", "Taxis"),
    *("N", "Index", "index_type", "out_type", "dtype", "shape", "value", "axis", "SrcT", "DstT"),
    *("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"),
    *("transpose_a", "transpose_b", "adj_x", "adj_y", "keep_dims", "squeeze_dims"),
    *("TI", "equation", "last_layer_size", "is_sorted", "alpha", "rmin", "rmax"),
    *("rcut_a", "rcut_r", "rcut_r_smth", "sel_a", "sel_r", "rcut", "rcut_smth", "sel"),
}
_OF_A_NORM = ("U", "epsilon", "is_training", "data_format", "exponential_avg_factor")
_DEFAULTS = {"data_format": b"NHWC", "batch_dims": 0, "Truncate": False} | {
    **dict.fromkeys(("grad_a", "grad_b", "grad_x", "grad_y"), False),
    "bad_indices_policy": b"",
    "align": b"RIGHT_LEFT",
}


def unknown_node(node: Node, detail: str = "") -> Unsupported:
    return Unsupported(f"the graph's node {node.name!r} ({node.op}){detail}")


def check_attributes(node: Node) -> None:
    own = _OF_A_NORM if SYNONYMS.get(node.op) == "FusedBatchNorm" else ()
    for name, value in node.attributes.items():
        if name not in _ATTRIBUTES and name not in own and (name, value) not in _DEFAULTS.items():
            raise unknown_node(node, f" with {name} = {value!r}")
