"""Reads the trees that hold their arrays as nested lists: a .yaml file, and the JSON in a .pt2."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from ..arrays import checked_size
from ..refusals import Unsupported, damaged
from . import Tree, interchanged

_MOST_AXES = 64  # as in NumPy


def _array(node: dict[Any, Any]) -> Any:
    if node.get("@class") != "np.ndarray":
        return node
    shape, first = list[int](), node["value"]
    if node["dtype"] not in ("float64", "float32", "float16", "int64", "int32", "bool"):
        raise Unsupported(f"numbers in {node['dtype']}")
    while isinstance(first, list) and first and len(shape) < _MOST_AXES:
        shape, first = [*shape, len(first)], first[0]
    checked_size(shape)  # YAML's aliases can make a small file stand for a huge array
    try:
        return np.array(node["value"], node["dtype"])
    except ValueError:
        raise damaged("an array has rows of different lengths, or holds text") from None


class _Loader(yaml.CSafeLoader):
    def construct_node(self, node: Any) -> Any:
        return _array(self.construct_mapping(node, deep=True))


_Loader.add_constructor("tag:yaml.org,2002:map", _Loader.construct_node)


def read_yaml(path: Path) -> Tree:
    try:
        root = yaml.load(path.read_bytes(), _Loader)
    except yaml.YAMLError as error:
        raise damaged(" ".join(str(error).split())) from None
    # DeePMD-kit sorts the keys, and these are the last.
    if not (isinstance(root, dict) and root.get("software") and root.get("version")):
        raise ValueError("it is a YAML file, but cut short or not a model of DeePMD-kit")
    return interchanged(root)


def read_json(text: bytes) -> Any:
    return json.loads(text, object_hook=_array)
