"""Reads the trees that hold their arrays as nested lists: a .yaml file, and the JSON in a .pt2."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ..models.moments.from_tree import as_exportable, read_tree
from ..models.moments.parts import Model, Unsupported, checked_size

_MOST_AXES = 64  # as in NumPy


def _array(node: dict[Any, Any]) -> Any:
    if node.get("@class") != "np.ndarray":
        return node
    if node["dtype"] not in ("float64", "float32", "float16", "int64", "int32", "bool"):
        raise Unsupported(f"numbers in {node['dtype']}")
    shape, first = list[int](), node["value"]
    while isinstance(first, list) and first and len(shape) < _MOST_AXES:
        shape, first = [*shape, len(first)], first[0]
    checked_size(shape)  # YAML's aliases can make a small file stand for a huge array
    return np.array(node["value"], node["dtype"])


class _Loader(yaml.CSafeLoader):
    def construct_node(self, node: Any) -> Any:
        return _array(self.construct_mapping(node, deep=True))


_Loader.add_constructor("tag:yaml.org,2002:map", _Loader.construct_node)


def read_yaml(path: Path) -> Model:
    try:
        root = yaml.load(path.read_bytes(), _Loader)
    except yaml.YAMLError as error:
        raise ValueError(f"it is cut short or damaged ({' '.join(str(error).split())})") from None
    if not (isinstance(root, dict) and "software" in root):
        raise ValueError("it is a YAML file, but cut short or not a model of DeePMD-kit")
    return read_tree(root)


def read_json(text: bytes, slotless: bool) -> Model:
    """The tree in a package of the exportable back end."""
    root = json.loads(text, object_hook=_array)
    return read_tree(root | {"model": as_exportable(root["model"])}, slotless)
