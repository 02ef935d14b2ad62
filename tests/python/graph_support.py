"""Edits a frozen graph, without TensorFlow."""

from envmat._convert.tensorflow.graph_def import graph_class


class Graph:
    def __init__(self, path):
        self.graph = graph_class().FromString(path.read_bytes())
        self.nodes = {node.name: node for node in self.graph.node}

    def last(self, op):
        """The last such node that is no part of a gradient."""
        own = [name for name, node in self.nodes.items() if node.op == op]
        return [name for name in own if not name.startswith("gradients")][-1]

    def readers(self, name):
        return [node for node in self.graph.node if name in node.input]

    def add(self, name, op, *inputs):
        self.nodes[name] = self.graph.node.add(name=name, op=op, input=inputs)
        return name

    def constant(self, value):
        tensor = self.nodes[self.add("constant", "Const")].attr.add(key="value").value.tensor
        tensor.dtype = 2
        tensor.float64.append(value)
        return "constant"

    def set(self, name, array):
        self.attribute(name, "value").tensor.content = array.tobytes()

    def insert(self, after, op, *more):
        """Passes the output of a node through another, for all that read it."""
        for node in self.readers(after):
            node.input[:] = ["inserted" if name == after else name for name in node.input]
        self.add("inserted", op, after, *more)

    def attribute(self, name, key):
        return next(entry.value for entry in self.nodes[name].attr if entry.key == key)

    def save(self, folder):
        (folder / "graph.pb").write_bytes(self.graph.SerializeToString())
        return folder / "graph.pb"
