"""Matches the traced energy of one atom with a fitting network and its inputs."""

from typing import cast

import numpy as np

from ..arrays import Numbers
from ..models.fitting import Parameters
from ..models.networks import Layer, Network
from .energy_path import EnergyPath, Row
from .env_mat import EnvMat
from .match_descriptor import Formula
from .match_networks import linear, read_network, same_network, with_constant
from .operations import unknown_node
from .tracing import Term, Trace, Traced, Value


class Centre:
    """The networks of one type. Each term of its energy has a place in them, or is refused."""

    def __init__(self, path: EnergyPath, t: int, selected: bool = True) -> None:
        self._path = path
        self.fitting: Network | None = None
        self.bias = self.pair_bias = 0.0
        self.parameters: dict[str, Parameters] = {}
        self.formulas: dict[EnvMat, Formula] = {}
        self.spans: dict[EnvMat, tuple[int, int]] = {}
        """Where each descriptor starts and stops among the fitting network's inputs."""
        self.constants: Numbers = np.zeros(0)
        """The inputs before the parameters, with 0 for those that vary."""
        self.vacuum: Numbers | None = None
        """Those inputs in the network that atom_ener subtracts, unless `bias` has its result."""
        for trace, rows, result in path.traces(t) if selected else ():
            self._read_result(trace, rows, result)

    def _read_result(self, trace: Trace, rows: dict[EnvMat, Row], result: Value) -> None:
        if pair_nodes := self._path.pair_nodes:
            result, self.pair_bias = _without_pair_table(trace, result, pair_nodes[2].name)
        terms, offset = linear(trace, result)
        self.bias = offset.item()
        if not terms:
            return
        (scale, term), *subtracted = terms
        inputs, layers = _fitting(trace, term)
        parameters = self._read_inputs(trace, rows, inputs)
        for other_scale, other in subtracted:
            other_inputs, other_layers = _fitting(trace, other)
            self.vacuum, varying, other_parameters = self._split(trace, other_inputs)
            alike = same_network(layers, other_layers) and len(parameters) == len(other_parameters)
            alike = alike and all(map(Traced.same, parameters, other_parameters))
            if len(subtracted) > 1 or other_scale != -scale or varying or not alike:
                raise unknown_node(other.node, ", a second fitting network")
        layers[-1].weight = layers[-1].weight * scale
        self.fitting = layers

    def _read_inputs(self, trace: Trace, rows: dict[EnvMat, Row], inputs: Traced) -> list[Traced]:
        """Returns the parameters among them."""
        self.constants, descriptors, parameters = self._split(trace, inputs)
        for start, part in descriptors:
            self._read_descriptor(trace, rows, start, part)
        self.parameters = {}
        for piece in parameters:
            self._read_parameters(trace, trace.whole(piece))
        return parameters

    def _split(
        self, trace: Trace, inputs: Traced
    ) -> tuple[Numbers, list[tuple[int, Term]], list[Traced]]:
        """The constants, the descriptors with their places, and the parameters."""
        constants, descriptors, parameters = [np.zeros(0)], [], list[Traced]()
        for piece in trace.pieces(inputs):
            term = trace.origin(piece)
            if term.op != "Const" and not self._path.env_mat_of(term):
                parameters.append(piece)
            elif parameters:
                raise unknown_node(term.node, " as an input of the fitting network")
            elif term.op == "Const":
                constants.append(trace.evaluate(piece))
            else:
                descriptors.append((sum(map(len, constants)), trace.whole(piece)))
                constants.append(np.zeros(piece.shape))
        return np.concatenate(constants), descriptors, parameters

    def _read_descriptor(
        self, trace: Trace, rows: dict[EnvMat, Row], start: int, term: Term
    ) -> None:
        env_mat, span = self._path.env_mat_of(term), (start, start + term.result.labels.size)
        if not env_mat or self.spans.setdefault(env_mat, span) != span:
            raise unknown_node(term.node, " as an input of the fitting network")
        self.formulas.setdefault(env_mat, Formula()).read(trace, rows[env_mat], term)

    def _read_parameters(self, trace: Trace, term: Term) -> None:
        size = term.result.labels.size
        values = Parameters(np.zeros(size), np.ones(size))
        if found := with_constant(term, "Mul"):
            term, values.scale = trace.whole(found[0]), values.scale * found[1].ravel()
        if found := with_constant(term, "Sub"):
            term, values.mean = trace.whole(found[0]), values.mean + found[1].ravel()
        if [*self.parameters, term.op] not in (["fparam"], ["aparam"], ["fparam", "aparam"]):
            raise unknown_node(term.node, " as an input of the fitting network")
        self.parameters[term.op] = values


def _fitting(trace: Trace, term: Term) -> tuple[Traced, list[Layer]]:
    inputs, layers = read_network(trace, term.result)
    if not layers or term.op != "MatMul":
        raise unknown_node(term.node)
    return inputs, layers


def _without_pair_table(trace: Trace, energy: Value, table: str) -> tuple[Value, float]:
    """E and the bias, from w (pairs + bias) + (1 - w) E."""

    pairs = cast(Traced, trace.values[table])

    def operands(x: Value, op: str) -> list[Value]:
        term = trace.whole(x if isinstance(x, Traced) else pairs)
        if term.op != op:
            raise unknown_node(term.node, " beside a pair table")
        return list(term.inputs)

    def shifted(x: Value, sign: int, op: str, by: float | None = None) -> float:
        terms, offset = linear(trace, x)
        if [(scale, term.op) for scale, term in terms] != [(sign, op)] or by not in (None, offset):
            raise unknown_node(trace.whole(pairs).node, " with another switch")
        return float(offset.item())

    (switch, biased), (rest, networks) = (operands(x, "Mul") for x in operands(energy, "Add"))
    shifted(switch, 1, "switch", 0)
    shifted(rest, -1, "switch", 1)
    return networks, shifted(biased, 1, "pairs")
