"""The nodes between a graph's neighbour searches and its energy, traced for one atom."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..arrays import Numbers
from ..refusals import Unsupported
from .env_mat import ENV_MAT_OPS, EnvMat
from .graph_def import Node, Nodes, source
from .operations import SYNONYMS, unknown_node
from .tracing import Term, Trace, Traced, Value, ancestors, stated


@dataclass
class Row:
    """An atom's environment matrix, `[nnei][ncol]`, for one of `EnvMat.fillings`."""

    env_mat: EnvMat
    em: Traced
    filling: Numbers
    centre_type: int


class EnergyPath:
    def __init__(self, nodes: Nodes, energy: str) -> None:
        self._nodes = nodes
        whole = ancestors(nodes, energy, [])
        self.env_mats = [EnvMat(nodes, node) for node in whole if node.op in ENV_MAT_OPS]
        if len(counts := {env_mat.ntypes for env_mat in self.env_mats}) != 1:
            raise Unsupported("a graph without a known descriptor")
        self.ntypes = counts.pop()
        self.pair_nodes = self._pair_nodes(whole)
        ends = [env_mat.node for env_mat in self.env_mats]
        ends += self.pair_nodes[1:] if self.pair_nodes else []
        path = ancestors(nodes, energy, ends)
        self._inputs = _inputs_of(path, ends)
        for env_mat in self.env_mats:
            _check_gradient(path, env_mat.node)
            env_mat.lookups = _lookups(path, env_mat.node)
            ends += env_mat.lookups
        self._path = ancestors(nodes, energy, ends)
        fixed = Trace()
        fixed.run([node for node in self._path if not self._inputs[node.name]])
        self._fixed = fixed.values

    def _pair_nodes(self, path: list[Node]) -> tuple[EnvMat, Node, Node] | None:
        """The search, the switch and the table of use_srtab."""
        switches = [node for node in path if node.op == "SoftMinSwitch"]
        tables = [node for node in path if SYNONYMS.get(node.op, node.op) == "PairTab"]
        if not switches and not tables:
            return None
        if len(switches) == len(tables) == 1:
            switch, table = switches[0], tables[0]
            read = [*switch.inputs[1:3], *table.inputs[3:5], *table.inputs[6:]]
            for env_mat in self.env_mats:
                lists = [f"{env_mat.node.name}:{k}" for k in (2, 3)]
                if [source(self._nodes, name) for name in read] == [*lists, *lists, switch.name]:
                    return env_mat, switch, table
        raise Unsupported("a pair table other than that of use_srtab")

    def env_mat_of(self, term: Term) -> EnvMat | None:
        found = [one for one in self.env_mats if one.node in self._inputs[term.node.name]]
        if len(found) > 1:
            raise unknown_node(term.node, ", which mixes descriptors")
        return found[0] if found else None

    def traces(self, t: int) -> Iterator[tuple[Trace, dict[EnvMat, Row], Value]]:
        """The energy of an atom of type t, as often as it takes to try each filling."""
        fillings = {env_mat: env_mat.fillings() for env_mat in self.env_mats}
        for k in range(max(map(len, fillings.values()))):
            trace = self._start(t)
            rows = {
                env_mat: self._row(trace, env_mat, own[k % len(own)], t)
                for env_mat, own in fillings.items()
            }
            trace.run(self._path)
            yield trace, rows, trace.values[self._path[-1].name]

    def _start(self, t: int) -> Trace:
        trace, nodes = Trace(), self._nodes
        trace.values |= self._fixed | self._atoms(t, 0)
        sizes = {"coord": 3}
        for kind in ("fparam", "aparam"):
            old = stated(nodes, f"model_attr/d{kind}", 0)
            sizes[kind] = stated(nodes, f"fitting_attr/d{kind}", old)
        for kind, size in sizes.items():
            if (name := f"t_{kind}") in nodes:
                trace.values[name] = trace.term(kind, [], (size,), nodes[name])
        if self.pair_nodes:
            for op, node in zip(("switch", "pairs"), self.pair_nodes[1:], strict=True):
                trace.values[node.name] = trace.term(op, [], (1, 1), node)
        return trace

    def _atoms(self, t: int, nghosts: int) -> dict[str, Value]:
        """The centre, and then ghosts whose types count from 0."""
        counts = np.arange(self.ntypes) == t
        return {
            "t_natoms": np.array([1, 1 + nghosts, *counts]),
            "t_type": np.array([t, *range(nghosts)]),
        }

    def _row(self, trace: Trace, env_mat: EnvMat, filling: Numbers, t: int) -> Row:
        node = env_mat.node
        em = trace.values[node.name] = trace.term("em", [], (1, env_mat.nnei * env_mat.ncol), node)
        if env_mat.mixed:
            trace.values[f"{node.name}:4"] = filling[None]
            trace.values[f"{node.name}:5"] = filling[None] < self.ntypes
        for lookup in env_mat.lookups:
            # Only here are there ghosts: the rest of some graphs cannot take them.
            ghosts = Trace()
            nlist = np.where(filling < self.ntypes, filling + 1, -1)[None]
            ghosts.values |= self._atoms(t, self.ntypes) | {node.name: np.zeros(0)}
            ghosts.values[f"{node.name}:3"] = nlist
            ghosts.run(ancestors(self._nodes, lookup.name, [node]))
            trace.values[lookup.name] = ghosts.values[lookup.name]
        return Row(env_mat, Traced(em.labels.reshape(-1, env_mat.ncol)), filling, t)


def _inputs_of(path: list[Node], ends: list[Node]) -> dict[str, frozenset[Node]]:
    """For each node, the placeholders and `ends` that it follows from."""
    found: dict[str, frozenset[Node]] = {}
    for node in path:
        if node in ends or node.op == "Placeholder":
            found[node.name] = frozenset([node])
        else:
            found[node.name] = frozenset().union(*(found[n.split(":")[0]] for n in node.inputs))
    return found


def _lookups(path: list[Node], search: Node) -> list[Node]:
    indices, found = {f"{search.name}:3"}, []
    for node in path:
        if node.op == "GatherV2" and node.inputs[1] in indices:
            found.append(node)
        elif indices.intersection(node.inputs):
            indices.add(node.name)
    return found


def _check_gradient(path: list[Node], search: Node) -> None:
    """Forces are gradients at the one node that reads the environment matrix."""
    if sum(search.name in node.inputs for node in path) > 1:
        raise Unsupported(
            "forces that are not the gradient of the energy, as in the se_atten_v2 of "
            "DeePMD-kit 2.2.4 and 2.2.5",
            "go on training with `--init-frz-model` in a later release, or run this model with "
            "DeePMD-kit",
        )
