"""Finds a graph's results, and refuses by name what is known not to run."""

from collections import Counter
from collections.abc import Sequence

from ..refusals import Unsupported, other_descriptor, other_model
from .graph_def import Node, Nodes, dtype_of, source
from .operations import SYNONYMS, unknown_node
from .tracing import ancestors, constant, stated

_LATEST_MODEL_VERSION = (1, 1)

# Names in today's graphs, then in those of 0.x.
_ENERGY = ("o_energy", "energy_test")
_RESULTS = {"Force": ("o_force", "force_test"), "Virial": ("o_virial", "virial_test")}
_VALUES = {"dipole": "o_dipole", "polar": "o_polar", "dos": "o_atom_dos"}

# These only give a refusal its name: whatever is missing here is refused as an unknown node.
_OTHER_DESCRIPTORS = {
    "Descrpt": "loc_frame",
    "DescrptSeAMask": "se_a_mask",
    "DescrptSeAEf": "se_a_ef",
    "DescrptSeAEfPara": "se_a_ef",
}


def check_kind(nodes: Nodes) -> str:
    """Refuses by what the graph says of itself, since some of that never shows in the energy.
    Returns the model's type."""
    if (kind := stated(nodes, "model_attr/model_type", "ener")) not in ("ener", *_VALUES):
        raise other_model(kind)
    version = stated(nodes, "model_attr/model_version", "0.0")
    if tuple(map(int, version.split("."))) > _LATEST_MODEL_VERSION:
        raise Unsupported(f"graphs of model version {version}")
    if any(name.startswith("modifier_attr/") for name in nodes):
        raise Unsupported("models with long-range electrostatics (DPLR)")
    if stated(nodes, "spin_attr/ntypes_spin", 0):
        raise other_model("spin")
    if any(node.op in ("VariableV2", "VarHandleOp") for node in nodes.values()):
        raise ValueError("the graph does not hold its weights; make it with `dp freeze`")
    return str(kind)


def values_of_atoms(nodes: Nodes, kind: str) -> str:
    """The name of the tensor that a model of that type gives."""
    name = _output(nodes, [_VALUES[kind]])
    for node in ancestors(nodes, name, []):
        _refuse_by_name(node)
    return name


def energy_of_atoms(nodes: Nodes) -> str:
    """The name of the tensor that each frame's energy is the sum of."""
    name = _output(nodes, _ENERGY)
    for node in ancestors(nodes, name, []):
        _refuse_by_name(node)
    total = nodes[source(nodes, name).split(":")[0]]
    axes = constant(nodes, total.inputs[1]).ravel().tolist() if total.op == "Sum" else None
    if axes == [0]:  # over models, and not over atoms
        raise other_model("linear_ener")
    if axes != [1]:
        raise unknown_node(total, " as a result")
    return total.inputs[0]


def _refuse_by_name(node: Node) -> None:
    if node.op in _OTHER_DESCRIPTORS:
        raise other_descriptor(_OTHER_DESCRIPTORS[node.op])
    if "type_embed_layer_" in node.name:
        raise other_descriptor("se_a_ebd")
    if node.op == "DprcPairwiseIdx":
        raise Unsupported("pairwise DPRc models")
    if "Nvnmd" in node.op:
        raise Unsupported("NVNMD models")


def check_path(nodes: Nodes, energy: str) -> None:
    """One atom is traced, so the number of atoms must not become a factor of the energy."""
    path = ancestors(nodes, energy, [])
    for node in path:
        if node.op != "Cast":
            continue
        given, made = (dtype_of(node.attributes[name]) for name in ("SrcT", "DstT"))
        makes_real = given.startswith("int") and made.startswith("float")
        if makes_real and nodes["t_natoms"] in ancestors(nodes, node.name, []):
            if any(other.op == "Mean" for other in path):
                raise Unsupported("an energy that is shifted by its mean (tot_ener_zero)")
            raise unknown_node(node)


def check_results(nodes: Nodes, nparts: int, has_pair_table: bool) -> None:
    """Force and virial must be sums of one term for each part, and two for a pair table."""
    for kind, names in _RESULTS.items():
        total = source(nodes, _output(nodes, names))
        found = Counter(_role(node, kind) for node in _summands(nodes, total, kind))
        if found != Counter(part=nparts, switch=has_pair_table, pairs=has_pair_table):
            raise unknown_node(nodes[total.split(":")[0]], " as a result")


def _output(nodes: Nodes, names: Sequence[str]) -> str:
    present = [name for name in names if name in nodes]
    if not present:
        raise ValueError(f"the graph has no {names[0]}: it is cut short, or not a Deep Potential")
    ancestors(nodes, present[0], [])  # which refuses a cycle
    return present[0]


def _summands(nodes: Nodes, name: str, kind: str) -> list[Node]:
    found, waiting = list[Node](), [name]
    while waiting and len(found) <= len(nodes):
        node = nodes[source(nodes, waiting.pop()).split(":")[0]]
        if SYNONYMS.get(node.op, node.op) == "Add":
            waiting += node.inputs
        elif node.op == "Sum" and kind == "Virial":  # over the atoms, for the pair table
            waiting.append(node.inputs[0])
        else:
            found.append(node)
    return found


def _role(node: Node, kind: str) -> str:
    if node.op.removeprefix("Parallel") in (f"Prod{kind}{end}" for end in ("SeA", "SeR", "Norot")):
        return "part"
    roles = {f"SoftMin{kind}": "switch", "PairTab": "pairs"}
    return roles.get(SYNONYMS.get(node.op, node.op), "unknown")
