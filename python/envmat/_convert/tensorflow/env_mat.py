"""The operator that searches for neighbours. Each part of a descriptor has one."""

import numpy as np

from ..arrays import Numbers, checked_size
from ..models.networks import Embedding
from .graph_def import Node, Nodes
from .operations import unknown_node
from .tracing import constant

# Names in today's graphs, then in those of 1.x and 0.x.
_FULL = ("ProdEnvMatA", "DescrptSeA", "DescrptNorot", "ProdEnvMatAMix")
_RADIAL = ("ProdEnvMatR", "DescrptSeR")
ENV_MAT_OPS = (*_FULL, *_RADIAL)


class EnvMat:
    def __init__(self, nodes: Nodes, node: Node) -> None:
        given = node.attributes
        radial, self.mixed = node.op in _RADIAL, node.op == "ProdEnvMatAMix"
        if not radial and (any(given["sel_r"]) or given["rcut_a"] >= 0):
            raise unknown_node(node, " with radial slots")
        names = ("sel", "rcut", "rcut_smth") if radial else ("sel_a", "rcut_r", "rcut_r_smth")
        self.node, self.ncol = node, 1 if radial else 4
        self.sel: list[int] = list(given[names[0]])
        self.rcut, self.rcut_smth = (np.float32(given[name]) for name in names[1:])
        self.davg, self.dstd = (constant(nodes, name) for name in node.inputs[5:7])
        self.nnei, self.ntypes = checked_size([sum(self.sel)]), len(self.davg)
        if len(self.sel) != (1 if self.mixed else self.ntypes) or not self.nnei:
            raise unknown_node(node, f" with sel = {self.sel}")
        self.sections = np.repeat(np.arange(len(self.sel)), self.sel)
        self.sel += [0] * (self.ntypes - len(self.sel))
        self.selection = "mixed" if self.mixed else "by_type"
        self.lookups: list[Node] = []
        """The nodes that look up something of each neighbour in the neighbour list."""
        self.tables: dict[tuple[Node, float], Embedding] = {}
        """By their node and scale. They are large, and all types may share one."""

    def fillings(self) -> list[Numbers]:
        """Rows that between them show the graph all that it can tell apart. Each slot has its
        neighbour's type, or if it is unused, `ntypes` plus its section."""
        if self.mixed:
            count = -(-(self.ntypes + 1) // self.nnei)
            return list(np.arange(count * self.nnei).reshape(count, -1) % (self.ntypes + 1))
        return [self.sections, self.ntypes + self.sections][: 2 if self.lookups else 1]
