"""Stops at models that DeePMD-kit has changed while it converted them to another back end.

It runs such a file without complaint, but the numbers are not those of the trained model.
"""

import itertools
from collections.abc import Iterator

import numpy as np

from ...refusals import ChangedByConversion
from ...tree import Form, Tree
from ...tree.options import KINDS, Node, descriptor_members
from ..networks import Table, apply
from .model import Descriptor, Model

_USUAL_FITTING = (120, 120, 120)


def check_tree(tree: Tree, model: Model) -> None:
    if tree.trained is Form.TENSORFLOW:
        for feature in _unlike_in_tensorflow(tree.script, model):
            raise ChangedByConversion(f"it was trained with TensorFlow and has {feature}", ".pb")
    inner = tree.model.get("models")  # the networks and the table of use_srtab
    if not inner:
        _check_unused_slots(tree, _descriptors(model)[0])
    elif tree.trained is Form.PYTORCH and tree.form is not Form.PYTORCH:
        _check_inner_biases(inner)
    if not (tree.checkpoint or tree.form is Form.PYTORCH or tree.trained is Form.TENSORFLOW):
        members = descriptor_members(inner[0] if inner else tree.model)
        _check_cleared_networks(members, _descriptors(model))


def check_graph(script: Node, model: Model, scaled: bool) -> None:
    """For a graph that was converted from a tree. It is `scaled` if its out_std is not 1."""
    scaled = scaled and not (model.head and model.head.quantity in ("dipole", "polar"))
    features = ["an out_std other than 1"] if scaled else _unlike_in_tensorflow(script, model)
    for feature in features:
        cause = f"it was converted to TensorFlow and has {feature}"
        raise ChangedByConversion(cause, ".pth, .pt or .dp")


def _descriptors(model: Model) -> list[Descriptor]:
    return [part for part in model.parts if isinstance(part, Descriptor)]


def _check_inner_biases(models: list[Node]) -> None:
    if any(np.any(node["@variables"]["out_bias"]) for node in models):
        cause = "it was trained by `dp --pt` with use_srtab, whose biases this form drops"
        raise ChangedByConversion(cause, ".pth or .pt")


def _check_unused_slots(tree: Tree, part: Descriptor) -> None:
    """Only DPA-1 on its own has the graph form."""
    if KINDS.get(tree.model["descriptor"]["type"]) != "dpa1" or not part.counts_unused_slots:
        return
    subject = (
        f"this DPA-1 has {'set_davg_zero false' if part.davg.any() else 'smooth attention'} and"
    )
    if tree.form is Form.GRAPH and tree.trained is not Form.GRAPH:
        trainer = "by `dp --pt`" if tree.trained is Form.PYTORCH else "with neighbour lists"
        raise ChangedByConversion(
            f"{subject} was trained {trainer}, where unused slots count, but the file has the "
            "graph form, where they do not",
            ".pth or .pt" if tree.trained is Form.PYTORCH else "",
        )
    if tree.trained is Form.GRAPH and tree.form is not Form.GRAPH:
        raise ChangedByConversion(
            f"{subject} names no back end, so it seems to come from `dp --pt-expt`, where unused "
            "slots do not count, but in this file they do",
            ".pt or uncompressed .pt2",
        )


def _check_cleared_networks(members: list[Node], parts: list[Descriptor]) -> None:
    """Whenever the shared code serialises or loads a descriptor, it sets the network of each
    excluded pair of types to zero, whether or not something still goes through it."""
    for member, part in zip(members, parts, strict=True):
        pairs = member.get("exclude_types") or ()
        by_pair = KINDS[member["type"]] == "se_e2_a" and not member["type_one_side"]
        if by_pair and pairs and part.davg.any():
            cause = "se_e2_a has exclude_types, and type_one_side and set_davg_zero false"
        elif part.kind == "se_e3" and any(_seen_together(part, pair) for pair in pairs):
            cause = "se_e3 has exclude_types"
        else:
            continue
        raise ChangedByConversion(
            f"this {cause}, and exporting it has cleared networks that it needs", ".pth or .pt"
        )


def _seen_together(part: Descriptor, types: list[int]) -> bool:
    """The networks of se_e3 are for two neighbours, and not for a centre and a neighbour."""
    return not np.asarray(part.pair_rule)[:, types].any(axis=1).all()


def _unlike_in_tensorflow(script: Node, model: Model) -> Iterator[str]:
    """The features that mean one thing in TensorFlow and another elsewhere."""
    if script.get("use_srtab") is not None:
        yield "use_srtab, whose table is lost"
    excluded = script.get("atom_exclude_types")
    if excluded and not (model.head and not any(model.fittings[t] for t in excluded)):
        yield "atom_exclude_types, which TensorFlow ignores"
    fitting = script.get("fitting_net", {})
    if model.head and model.head.quantity == "polar":
        yield "a polarisability, which TensorFlow scales, shifts and symmetrises in its own way"
    inputs = next(len(network[0].weight) for network in model.fittings if network)
    widths = itertools.pairwise([inputs, *fitting.get("neuron", _USUAL_FITTING)])
    if any(n == 2 * m or (k, n) == (0, m) for k, (m, n) in enumerate(widths)):
        yield "a fitting layer that has a skip in the other back ends, but none in TensorFlow"
    members = descriptor_members(script) if "descriptor" in script else []
    for member, part in zip(members, _descriptors(model), strict=False):
        if part.mixes_types and part.davg.any():
            yield "DPA-1 with set_davg_zero false, whose unused slots get another type"
        if part.mixes_types and any(e is not None for e in fitting.get("atom_ener") or ()):
            yield "DPA-1 with atom_ener, which subtracts another energy"
        scales = (member.get("temperature"), part.attention and part.attention.weighting.scale)
        if part.attention and (scales != (1, 1) or not member.get("normalize", True)):
            yield "attention layers, which only TensorFlow always normalises and never scales"
        pairs = [p for t, u in member.get("exclude_types") or () for p in ((t, u), (u, t))]
        if part.davg.any() and not all(_adds_nothing(part, t, u) for t, u in pairs):
            yield "exclude_types with set_davg_zero false, whose unused slots count differently"


def _adds_nothing(part: Descriptor, t: int, u: int) -> bool:
    """Whether the tree's unused slots of an excluded pair vanish, as they do in TensorFlow. A graph
    no longer shows what they gave."""
    network = part.embeddings[t][u]
    if network is None or isinstance(network, Table) or part.selection != "pooled":
        return False
    return not apply(network, np.ones(1)).any()
