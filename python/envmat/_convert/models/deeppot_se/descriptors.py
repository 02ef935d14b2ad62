"""Turns the descriptor in DeePMD-kit's tree into the parts of a model."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...arrays import Numbers
from ...refusals import Unsupported, other_descriptor
from ...tree import Form, Tree
from ...tree.options import KINDS, Node, Options
from ..compression import UNCOMPRESSED, check_table, stored_table
from ..neighbors import PAIR_IGNORED, PAIR_MASKED, PAIR_SLOTLESS, pair_rule
from ..networks import Embedding, Network, apply
from ..tree_attention import read_attention
from ..tree_networks import SHAPE, read_networks, read_type_embedding
from .model import Constant, Descriptor

Part = Descriptor | Constant

_READ = "type rcut rcut_smth sel embeddings env_mat env_protection exclude_types davg dstd compress"
_IGNORED = f"{SHAPE} set_davg_zero type_map type_one_side ntypes"
_DPA1 = """axis_neuron type_embedding embeddings_strip tebd_input_mode smooth_type_embedding
    concat_output_tebd use_econf_tebd attn_layer attention_layers attn_dotr scaling_factor normalize
    temperature ln_eps"""
# What the networks say again, and what only serves training.
_DPA1_IGNORED = "attn trainable_ln lmax tebd_dim use_tebd_bias stripped_type_embedding"


def read_parts(tree: Tree, ignored_pairs: Any) -> list[Part]:
    node = tree.model["descriptor"]
    if node["type"] != "hybrid":
        if tree.form is Form.LISTS and tree.tables and ignored_pairs:
            _check_holes(node)
        return _parts(node, ignored_pairs, tree.tables, slotless=tree.form is Form.GRAPH)
    members = Options("the descriptor", node, 1, "type list", "ntypes type_map")["list"]
    parts = [part for one in members for part in _parts(one, ignored_pairs, tree.tables, False)]
    _share_neighbors([part for part in parts if isinstance(part, Descriptor)], tree.form)
    return parts


def _check_holes(node: Node) -> None:
    """The exportable back end tells DPA-1's table that unused slots come last in a row."""
    if (node.get("compress") or {}).get("geo_compress") and not node.get("exclude_types"):
        raise Unsupported(
            "a compressed DPA-1 with pair_exclude_types outside the graph form, for which "
            "DeePMD-kit drops all neighbours beyond the first excluded one",
            UNCOMPRESSED,
        )


def _share_neighbors(parts: Sequence[Descriptor], form: Form) -> None:
    """A hybrid first keeps the nearest neighbours for all its parts, within the largest rcut."""
    if any(part.selection == "mixed" for part in parts):
        pool = max(sum(part.sel) for part in parts)
    else:
        pool = int(np.max([part.sel for part in parts], axis=0).sum())
    rcut = max(part.rcut for part in parts)
    for part in parts:
        if part.selection == "pooled":
            part.pool = pool
        elif form is not Form.PYTORCH and sum(part.sel) < pool:
            _close_holes(part, pool)
        # Beyond the part's own rcut, a neighbour differs from an unused slot only if it is
        # excluded, or if attention that is not smooth sees it.
        masks = np.any(part.pair_rule == PAIR_MASKED) and part.kind != "se_e3"
        seen = part.attention and not part.smooth_gate
        if (seen or (masks and part.davg.any())) and part.rcut < rcut:
            part.reach = rcut


def _close_holes(part: Descriptor, pool: int) -> None:
    """The shared code sorts a hybrid's row again after pair_exclude_types has left holes in it, so
    farther neighbours move up into the slots of a DPA-1 that has fewer than the hybrid."""
    if np.any(ignored := part.pair_rule == PAIR_IGNORED):
        part.pool = pool
        part.pair_rule = np.where(ignored, PAIR_SLOTLESS, np.asarray(part.pair_rule))


def _parts(node: Node, ignored_pairs: Any, tables: bool, slotless: bool) -> list[Part]:
    if (kind := KINDS.get(node["type"])) is None:
        raise other_descriptor(node["type"])
    if kind == "dpa1":
        return _dpa1(node, ignored_pairs, tables, slotless)
    read = f"{_READ} axis_neuron" if kind == "se_e2_a" else _READ
    options = Options("the descriptor", node, 3, read, _IGNORED, off="spin")
    ntypes, networks = len(options["sel"]), read_networks(options["embeddings"])
    served = _embeddings(options, networks, tables, angular=kind == "se_e3")
    # With type_one_side there is a network for each section; without, the first type is fastest.
    numbers = np.broadcast_to(np.arange(len(networks)).reshape(ntypes, -1).T, (ntypes, ntypes))
    embeddings = [
        [None if kind == "se_e3" and u < t else served[n] for u, n in enumerate(row)]
        for t, row in enumerate(numbers)
    ]
    given = {"kind": kind, "sel": options["sel"], "selection": "pooled", "embeddings": embeddings}
    return [_descriptor(options, ignored_pairs, **given)]


def _embeddings(
    options: Options, networks: list[Network], tables: bool, angular: bool = False
) -> Sequence[Embedding | None]:
    """A compressed descriptor has a table for each network, but none for an excluded pair."""
    stored = options.get("compress") or {}
    stored = stored.get("@variables", stored)
    if not tables or "compress_data" not in stored:
        return networks
    found: list[Embedding | None] = []
    listed = zip(networks, stored["compress_data"], stored["compress_info"], strict=True)
    for network, data, info in listed:
        table = stored_table(data.reshape(len(data), -1, 6), info, angular) if data.size else None
        if table:
            check_table(table, network)
        found.append(table)
    return found


def _descriptor(options: Options, ignored_pairs: Any, **given: Any) -> Descriptor:
    switch = options.get("env_mat") or {}
    Options("the switch", switch, 1, "", "rcut rcut_smth protection", "use_exp_switch")
    ntypes, rcut, rcut_smth = len(given["sel"]), float(options["rcut"]), float(options["rcut_smth"])
    masked = pair_rule(ntypes, options.get("exclude_types"), PAIR_MASKED)
    return Descriptor(
        rcut=rcut,
        rcut_smth=rcut_smth,
        switch_width=rcut - rcut_smth,
        protection=options.get("env_protection") or 0.0,
        axis_neuron=options.get("axis_neuron"),
        davg=options["davg"],
        dstd=options["dstd"],
        pair_rule=np.maximum(masked, pair_rule(ntypes, ignored_pairs, PAIR_IGNORED)),
        **given,
    )


def _dpa1(node: Node, ignored_pairs: Any, tables: bool, slotless: bool) -> list[Part]:
    if node.get("lmax", 1) != 1:
        raise Unsupported("DPA-1 with lmax above 1")
    ignored = f"{_IGNORED} {_DPA1_IGNORED}"
    options = Options("the descriptor", node, 4, f"{_READ} {_DPA1}", ignored, "spin attn_mask")
    if (mode := options.get("tebd_input_mode", "strip")) not in ("concat", "strip"):
        raise Unsupported(f"the tebd_input_mode {mode!r}")
    ntypes, (network,) = len(options["davg"]), read_networks(options["embeddings"])
    (embedding,) = _embeddings(options, [network], tables)
    types = read_type_embedding(options["type_embedding"], ntypes)
    sel = [int(np.sum(options["sel"]))] + [0] * (ntypes - 1)
    part = _descriptor(options, ignored_pairs, sel=sel, selection="mixed", embeddings=())

    # PyTorch gives an unused slot the type of the frame's first atom. This column has type 0.
    columns = np.concatenate([types, types[:1]])
    part.attention = read_attention(options)
    if part.attention or options.get("embeddings_strip"):
        part.smooth_gate = int(options.get("smooth_type_embedding", True))
    if options.get("embeddings_strip"):
        (strip,) = read_networks(options["embeddings_strip"])
        part.gate = _gate(strip, columns, types).astype(network[0].weight.dtype)
    else:
        part.neighbor_inputs = columns
        part.centre_inputs = types if len(network[0].weight) > 1 + types.shape[1] else None
    if slotless:
        part.selection = "all"
    elif part.davg.any() and ntypes > 1 and (part.gate is None or not part.smooth_gate):
        raise Unsupported(
            "DPA-1 with set_davg_zero false and no smooth, stripped type embedding, whose energy "
            "depends on the order of the atoms",
            "train se_atten_v2, or with set_davg_zero true",
        )
    part.embeddings = [[*[embedding] * ntypes, None if slotless else embedding]] * ntypes
    return [part, Constant(types)] if options.get("concat_output_tebd", True) else [part]


def _gate(network: Network, columns: Numbers, centres: Numbers) -> Any:
    if len(network[0].weight) == columns.shape[1]:
        return apply(network, columns)
    rows = [np.hstack([columns, np.broadcast_to(centre, columns.shape)]) for centre in centres]
    return np.stack([apply(network, row) for row in rows])
