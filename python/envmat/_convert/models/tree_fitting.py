"""Reads a model's fitting networks and biases from a tree, which are alike in every family."""

import dataclasses
from typing import Any

import numpy as np

from ..arrays import Numbers
from ..refusals import Unsupported, other_model
from ..tree import Form
from ..tree.options import Node, Options
from .atom_ener import without_vacuum
from .fitting import Fitted, Parameters
from .networks import Layer, Network
from .tree_head import HEADS, with_head
from .tree_networks import SHAPE, network_nodes, read_network

ATOMIC = "type type_map atom_exclude_types pair_exclude_types out_bias"
TRAINING = "rcond preset_out_bias out_std"  # out_std scales no energy in these files


def require_standard_model(node: Node, alone: bool) -> None:
    """Only a model that stands `alone` may give something other than an energy."""
    if (kind := node.get("type", "standard")) != "standard":
        raise other_model(kind)
    if (kind := node["fitting"]["type"]) != "ener" and not (alone and kind in HEADS):
        raise other_model(kind)


def read_fitted(node: Node, ntypes: int, form: Form, biased: bool = True) -> Fitted:
    """Of a standard model, whose descriptor and exclusions are left to the caller."""
    options = Options("the model", node, 2, f"{ATOMIC} descriptor fitting", TRAINING)
    fitting = _options(node["fitting"])
    model = dataclasses.replace(_networks(fitting, ntypes), type_map=options.get("type_map") or ())
    alone = set(fitting.get("exclude_types") or ()) - set(options.get("atom_exclude_types") or ())
    if any(model.fittings[t] for t in alone):
        # Some versions of DeePMD-kit obey these, and others replace them with the model's.
        raise Unsupported("exclude_types of the fitting network alone", "use atom_exclude_types")
    if fitting["type"] != "ener":
        return with_head(model, options, fitting, form)
    model.energy_bias += fitting["bias_atom_e"].reshape(ntypes)
    model = _with_atom_ener(model, fitting)
    if biased:
        model.energy_bias += out_bias(options, ntypes)
    return model


def out_bias(options: Options, ntypes: int) -> Any:
    bias = options.get("out_bias")
    return np.zeros(ntypes) if bias is None else bias.reshape(ntypes).astype(np.float64)


def _options(node: Node) -> Options:
    version, own = HEADS.get(node["type"], (4, "atom_ener"))
    return Options(
        "the fitting network",
        node,
        version,
        read=f"type nets bias_atom_e {own} exclude_types dim_case_embd case_embd mixed_types "
        "numb_fparam fparam_avg fparam_inv_std numb_aparam aparam_avg aparam_inv_std "
        "default_fparam default_fparam_tensor",
        ignored=f"{SHAPE} var_name ntypes dim_descrpt dim_out rcond type_map layer_name",
        off="spin tot_ener_zero use_aparam_as_mask atom_ener",
    )


def _networks(options: Options, ntypes: int) -> Fitted:
    parameters = {
        kind: Parameters(options[f"{kind}_avg"], options[f"{kind}_inv_std"])
        for kind in ("fparam", "aparam")
        if options.get(f"numb_{kind}")
    }
    for key in ("default_fparam", "default_fparam_tensor"):
        if "fparam" in parameters and options.get(key) is not None:
            parameters["fparam"].default = np.array(options[key], np.float64)
    networks = [read_network(net) if net else None for net in network_nodes(options["nets"])]
    if options.get("dim_case_embd"):
        networks = [net and _with_constant_inputs(net, options["case_embd"]) for net in networks]
    fittings = networks * (ntypes if options["mixed_types"] else 1)
    return Fitted(
        type_map=(), fittings=fittings, energy_bias=np.zeros(ntypes), parameters=parameters
    )


def _with_atom_ener(model: Fitted, options: Options) -> Fitted:
    given = [energy is not None for energy in options.get("atom_ener") or ()]
    if not any(given):
        return model
    # Here an atom alone has a descriptor of zeros, even where that holds its type's embedding.
    inputs = next(len(network[0].weight) for network in model.fittings if network)
    empty = np.zeros(inputs - sum(len(p.mean) for p in model.parameters.values()))
    shared, ntypes = options["mixed_types"], len(model.fittings)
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
