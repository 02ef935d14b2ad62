"""Reads a model of this family from a tree: its exclusions, and the ZBL term that may be added."""

from typing import Any

import numpy as np

from ...arrays import NamedArrays
from ...refusals import Unsupported, other_model
from ...tree import Form
from ...tree.options import Node, Options, is_dpa4c
from ..neighbors import PAIR_MASKED, pair_rule
from ..tree_fitting import ATOMIC, TRAINING, out_bias, read_fitted, require_standard_model
from .descriptor import read_descriptor

ARCHITECTURE = "dpa4c"
_SUMS = ("linear", "linear_ener")

Arrays = dict[str, Any]


def is_of_family(model: Node) -> bool:
    return any(map(is_dpa4c, model.get("models", ()) if model.get("type") in _SUMS else [model]))


def read_arrays(model: Node) -> NamedArrays:
    arrays = _with_zbl(model) if model.get("type") in _SUMS else _standard(model)
    unused = [name for name in arrays if name.endswith("pair_rule") and not arrays[name].any()]
    return {name: a for name, a in arrays.items() if name not in unused}


def _standard(node: Node, alone: bool = True) -> Arrays:
    require_standard_model(node, alone)
    arrays: Arrays = read_descriptor(node["descriptor"])
    ntypes = len(arrays["type_embedding"])
    arrays |= read_fitted(node, ntypes, Form.GRAPH).arrays()
    if arrays["fitting.network"].any():
        raise Unsupported("DPA4C with a fitting network for each type")
    arrays["pair_rule"] = pair_rule(ntypes, node["descriptor"].get("exclude_types"), PAIR_MASKED)
    single = np.float32 in (arrays["type_embedding"].dtype, arrays["fitting.0.0.weight"].dtype)
    arrays["trained_precision"] = "float32" if single else "float64"
    return _excluding(node, arrays) | {"architecture": ARCHITECTURE}


def _excluding(node: Node, arrays: Arrays) -> Arrays:
    """Applies a model's exclusions to all the terms that it has."""
    atoms = list(node.get("atom_exclude_types") or ())
    arrays["fitting.network"][atoms] = -1
    if "energy_bias" in arrays:
        arrays["energy_bias"][atoms] = 0
    pairs = pair_rule(len(arrays["fitting.network"]), node.get("pair_exclude_types"), PAIR_MASKED)
    arrays["pair_rule"] |= pairs
    if "zbl.pair_rule" in arrays:
        arrays["zbl.pair_rule"] |= pairs
        arrays["zbl.pair_rule"][atoms] = PAIR_MASKED
    return arrays


def _with_zbl(node: Node) -> Arrays:
    outer = Options("the model", node, 3, f"{ATOMIC} models weights", TRAINING)
    learnt, *others = sorted(outer["models"], key=is_dpa4c, reverse=True)
    if [other["type"] for other in others] != ["inner_potential"]:
        raise other_model("linear")
    if (weights := outer.get("weights", "mean")) not in ("sum", [1, 1]):
        raise Unsupported(f"a ZBL term with the weights {weights!r}, but only with 'sum'")
    term = Options("the ZBL term", others[0], 1, f"{ATOMIC} mode rcut", f"{TRAINING} sel")
    if str(term["mode"]).lower() != "zbl":
        raise Unsupported(f"the inner potential {term['mode']!r}")
    for inner in outer["models"]:
        # DeePMD-kit leaves out pairs when it builds the graph, which the two terms share.
        if inner.get("pair_exclude_types") or inner["type_map"] != outer["type_map"]:
            raise Unsupported("terms of a sum with types or pair_exclude_types of their own")
    arrays = _standard(learnt, alone=False)
    if term["rcut"] > arrays["rcut"]:
        raise Unsupported("a ZBL term whose rcut is beyond the descriptor's")
    ntypes, without = len(arrays["energy_bias"]), list(term.get("atom_exclude_types") or ())
    bias, rule = out_bias(term, ntypes), pair_rule(ntypes, (), PAIR_MASKED)
    bias[without], rule[without] = 0, PAIR_MASKED
    arrays["energy_bias"] += bias + out_bias(outer, ntypes)
    arrays |= {"zbl.numbers": _atomic_numbers(outer["type_map"]), "zbl.pair_rule": rule}
    return _excluding(node, arrays)


def _atomic_numbers(names: list[str]) -> Any:
    from ase.data import atomic_numbers  # it is slow to load, and few models need it

    if unknown := [name for name in names if not atomic_numbers.get(name)]:
        raise ValueError(f"it has a ZBL term, but {unknown[0]!r} is not an element")
    return np.array([atomic_numbers[name] for name in names], np.float64)
