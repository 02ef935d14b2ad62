"""Reads a model's fitting networks and biases from a tree, which are alike in every family."""

import dataclasses
from typing import Any

import numpy as np

from ..arrays import Numbers
from ..refusals import Unsupported, other_model
from ..tree.options import Node, Options
from .atom_ener import without_vacuum
from .fitting import Fitted, Parameters
from .networks import Layer, Network
from .tree_networks import SHAPE, read_networks

ATOMIC = "type type_map atom_exclude_types pair_exclude_types out_bias"
TRAINING = "rcond preset_out_bias out_std"  # out_std scales no energy in these files


def require_energy_model(node: Node) -> None:
    if (kind := node.get("type", "standard")) != "standard":
        raise other_model(kind)
    if (kind := node["fitting"]["type"]) != "ener":
        raise other_model(kind)


def read_fitted(node: Node, ntypes: int, biased: bool = True) -> Fitted:
    """Of a standard model, whose descriptor and exclusions are left to the caller."""
    options = Options("the model", node, 2, f"{ATOMIC} descriptor fitting", TRAINING)
    excluded = options.get("atom_exclude_types") or ()
    if not set(node["fitting"].get("exclude_types") or ()) <= set(excluded):
        # Some versions of DeePMD-kit obey these, and others replace them with the model's.
        raise Unsupported("exclude_types of the fitting network alone", "use atom_exclude_types")
    model = _fitting(node["fitting"], ntypes)
    if biased:
        model.energy_bias += out_bias(options, ntypes)
    return dataclasses.replace(model, type_map=options.get("type_map") or ())


def out_bias(options: Options, ntypes: int) -> Any:
    bias = options.get("out_bias")
    return np.zeros(ntypes) if bias is None else bias.reshape(ntypes).astype(np.float64)


def _fitting(node: Node, ntypes: int) -> Fitted:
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
    shared = options["mixed_types"]
    networks = read_networks(options["nets"])
    if options.get("dim_case_embd"):
        networks = [_with_constant_inputs(network, options["case_embd"]) for network in networks]
    model = Fitted(
        type_map=(),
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
