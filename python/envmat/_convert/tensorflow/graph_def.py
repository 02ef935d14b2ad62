"""Decodes a TensorFlow GraphDef, of which only the fields that frozen models use are declared."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, message_factory

from ..arrays import Numbers, checked_size
from ..refusals import Unsupported, damaged

DTYPES = {1: "float32", 2: "float64", 3: "int32", 9: "int64", 10: "bool"}
_HALVES = {14: "bfloat16", 19: "float16"}
_STRING = 7

# Each field's number and type, with a star if it repeats. A map is a repeated key and value.
_MESSAGES = {
    "Graph": {"node": (1, "*Node"), "library": (2, "bytes"), "versions": (4, "bytes")},
    "Node": {"name": (1, "string"), "op": (2, "string"), "input": (3, "*string")}
    | {"attr": (5, "*Entry")},
    "Entry": {"key": (1, "string"), "value": (2, "Value")},
    "Value": {"list": (1, "List"), "s": (2, "bytes"), "i": (3, "int64"), "f": (4, "float")}
    | {"b": (5, "bool"), "type": (6, "int32"), "tensor": (8, "Tensor")},
    "List": {"i": (3, "*int64")},
    "Tensor": {"dtype": (1, "int32"), "shape": (2, "Shape"), "content": (4, "bytes")}
    | {"float32": (5, "*float"), "float64": (6, "*double"), "int32": (7, "*int32")}
    | {"string": (8, "*bytes"), "int64": (10, "*int64"), "bool": (11, "*bool")},
    "Shape": {"dim": (2, "*Dim")},
    "Dim": {"size": (1, "int64")},
}


@functools.cache
def graph_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="envmat_graph.proto", package="envmat")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for member, (number, written) in fields.items():
            kind = written.removeprefix("*")
            field = message.field.add(name=member, number=number)
            field.label = field.LABEL_OPTIONAL if kind == written else field.LABEL_REPEATED
            if kind in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".envmat.{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    return message_factory.GetMessages([file])["envmat.Graph"]


@dataclass(eq=False)
class Node:
    name: str
    op: str
    inputs: list[str]
    """Names of nodes, with ":k" for an output other than the first."""
    attributes: dict[str, Any]

    @functools.cached_property
    def constant(self) -> Numbers:
        tensor = self.attributes["value"]
        if tensor.dtype == _STRING:
            return np.array(tensor.string[0].decode() if tensor.string else "")
        dtype, shape = dtype_of(tensor.dtype), [dim.size for dim in tensor.shape.dim]
        if tensor.content:
            return np.frombuffer(tensor.content, dtype).reshape(shape)
        # The last value that is listed fills the rest.
        size = checked_size(shape)
        listed = np.array(getattr(tensor, dtype) or [0], dtype)[:size]
        return np.pad(listed, (0, size - len(listed)), "edge").reshape(shape)


Nodes = Mapping[str, Node]


def source(nodes: Nodes, name: str) -> str:
    """The tensor `name`, from before it was renamed or reshaped. The graph has no cycle."""
    while name in nodes and nodes[name].op in ("Reshape", "Identity"):
        name = nodes[name].inputs[0]
    return name


def dtype_of(number: int) -> str:
    if number not in DTYPES:
        raise Unsupported(f"numbers in {_HALVES.get(number, f'the TensorFlow type {number}')}")
    return DTYPES[number]


def _attribute(value: Any) -> Any:
    for field, content in value.ListFields():
        return list(content.i) if field.name == "list" else content
    return None


def decode(content: bytes) -> dict[str, Node]:
    """Inputs that only order the work are left out, and so are TensorFlow's own annotations."""
    graph = graph_class().FromString(content)
    # A message cut between two fields still parses. TensorFlow writes these after the nodes.
    if graph.node and not (graph.HasField("library") or graph.HasField("versions")):
        raise damaged("the graph has no end")
    return {
        node.name: Node(
            node.name,
            node.op,
            [name.removesuffix(":0") for name in node.input if not name.startswith("^")],
            {a.key: _attribute(a.value) for a in node.attr if not a.key.startswith("_")},
        )
        for node in graph.node
    }
