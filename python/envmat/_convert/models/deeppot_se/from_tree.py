"""Reads a model of this family from a tree: its biases, its fitting networks and its pair table."""

import dataclasses
from typing import Any

import numpy as np

from ...arrays import Numbers
from ...refusals import Unsupported, other_model
from ...tree import Form, Tree
from ...tree.options import Node, Options
from ..neighbors import PAIR_IGNORED, PairTable, pair_rule
from ..networks import Layer, Network
from ..tree_networks import SHAPE, read_networks
from .atom_ener import without_vacuum
from .conversions import check_tree
from .descriptors import read_parts
from .model import Model, Parameters

_ATOMIC = "type type_map atom_exclude_types pair_exclude_types out_bias"
_TRAINING = "rcond preset_out_bias out_std"  # out_std scales no energy in these files
_LEAST_SUM = 1e-20  # `dp --pt` divides the soft minimum by no less


def read_model(tree: Tree) -> Model:
    node = tree.model
    model = _with_pair_table(tree) if node.get("type") == "zbl" else _standard(tree, ())
    check_tree(tree, model)
    fittings, table = list(model.fittings), model.pair_table
    for t in node.get("atom_exclude_types") or ():
        fittings[t], model.energy_bias[t] = None, 0
        if table and table.bias is not None:
            table.coefficients[t] = table.bias[t] = 0
    return dataclasses.replace(model, fittings=fittings)


def _out_bias(options: Options, ntypes: int) -> Any:
    bias = options.get("out_bias")
    return np.zeros(ntypes) if bias is None else bias.reshape(ntypes).astype(np.float64)


def _standard(tree: Tree, ignored_pairs: Any, biased: bool = True) -> Model:
    node = tree.model
    if (kind := node.get("type", "standard")) != "standard":
        raise other_model(kind)
    if (kind := node["fitting"]["type"]) != "ener":
        raise other_model(kind)
    ignored_pairs = [*ignored_pairs, *(node.get("pair_exclude_types") or ())]
    parts = read_parts(tree, ignored_pairs)
    options = Options("the model", node, 2, f"{_ATOMIC} descriptor fitting", _TRAINING)
    excluded = options.get("atom_exclude_types") or ()
    if not set(node["fitting"].get("exclude_types") or ()) <= set(excluded):
        # Some versions of DeePMD-kit obey these, and others replace them with the model's.
        raise Unsupported("exclude_types of the fitting network alone", "use atom_exclude_types")
    model = _fitting(node["fitting"], parts)
    if biased:
        model.energy_bias += _out_bias(options, len(model.fittings))
    return dataclasses.replace(model, type_map=options.get("type_map") or ())


def _with_pair_table(tree: Tree) -> Model:
    read = f"{_ATOMIC} models sw_rmin sw_rmax smin_alpha"
    outer = Options("the model", tree.model, 2, read, f"{_TRAINING} weights")
    networks, pairs = outer["models"]
    # Only `dp --pt` adds the biases of the two models within, and a table has no graph form.
    pytorch = tree.form is Form.PYTORCH
    within = dataclasses.replace(tree, model=networks, form=tree.form if pytorch else Form.LISTS)
    model = _standard(within, outer.get("pair_exclude_types") or (), biased=pytorch)
    table = Options("the pair table", pairs, 2, f"{_ATOMIC} tab rcut sel", _TRAINING)
    for inner in (networks, pairs):
        excludes = inner.get("atom_exclude_types") or inner.get("pair_exclude_types")
        if excludes or inner["type_map"] != outer["type_map"]:
            raise Unsupported("a pair table whose types or exclusions differ from the networks'")
    source = "rmin rmax hh ntypes rcut nspline vdata"
    splines = Options("the pair table", table["tab"], 1, "tab_info tab_data", source)
    ntypes, (start, step, *_) = len(model.fittings), splines["tab_info"]
    bias = _out_bias(outer, ntypes)
    model.energy_bias += bias
    model.pair_table = PairTable(
        rcut=table["rcut"],
        sel=[table["sel"]] + [0] * (ntypes - 1),
        selection="mixed",
        pair_rule=pair_rule(ntypes, outer.get("pair_exclude_types"), PAIR_IGNORED),
        start=start,
        step=step,
        coefficients=splines["tab_data"].reshape(ntypes, ntypes, -1, 4)[..., ::-1].copy(),
        alpha=outer["smin_alpha"],
        inner=outer["sw_rmin"],
        outer=outer["sw_rmax"],
        bias=bias + _out_bias(table, ntypes) if pytorch else bias,
        least_sum=_LEAST_SUM if pytorch else None,
    )
    return model


def _fitting(node: Node, parts: Any) -> Model:
    options = Options(
        "the fitting network",
        node,
        version=4,
        read="type nets bias_atom_e atom_ener exclude_types dim_case_embd case_embd mixed_types "
        "numb_fparam fparam_avg fparam_inv_std numb_aparam aparam_avg aparam_inv_std "
        "default_fparam default_fparam_tensor",
        ignored=f"{SHAPE} var_name ntypes dim_descrpt dim_out rcond type_map layer_name",
        off="spin tot_ener_zero use_aparam_as_mask",
    )
    parameters = {
        kind: Parameters(options[f"{kind}_avg"], options[f"{kind}_inv_std"])
        for kind in ("fparam", "aparam")
        if options.get(f"numb_{kind}")
    }
    for key in ("default_fparam", "default_fparam_tensor"):
        if "fparam" in parameters and options.get(key) is not None:
            parameters["fparam"].default = np.array(options[key], np.float64)
    ntypes, shared = len(parts[0].sel), options["mixed_types"]
    networks = read_networks(options["nets"])
    if options.get("dim_case_embd"):
        networks = [_with_constant_inputs(network, options["case_embd"]) for network in networks]
    model = Model(
        type_map=(),
        parts=parts,
        fittings=networks * (ntypes if shared else 1),
        energy_bias=options["bias_atom_e"].reshape(ntypes).astype(np.float64),
        parameters=parameters,
    )
    given = [energy is not None for energy in options.get("atom_ener") or ()]
    if not any(given):
        return model
    # Here an atom alone has a descriptor of zeros, even where that holds its type's embedding.
    empty = np.zeros(len(networks[0][0].weight) - sum(len(p.mean) for p in parameters.values()))
    taken = [shared or t >= len(given) or given[t] for t in range(ntypes)]
    return without_vacuum(model, [empty if take else None for take in taken])


def _with_constant_inputs(network: Network, constants: Numbers) -> list[Layer]:
    """The network that is left when its last inputs are `constants`."""
    first, *others = network
    if first.skip:
        raise Unsupported("dim_case_embd together with a skip in the first fitting layer")
    weight, fixed = np.split(first.weight, [-len(constants)])
    bias = constants @ fixed + (0 if first.bias is None else first.bias)
    return [dataclasses.replace(first, weight=weight, bias=bias), *others]
