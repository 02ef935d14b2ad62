"""Reads a model of this family from a tree."""

from typing import Any

import numpy as np

from ...arrays import NamedArrays
from ...refusals import Unsupported
from ...tree import Form, Tree
from ...tree.options import Node, Options
from ..neighbors import PAIR_IGNORED, PAIR_SLOTLESS, Neighbors, pair_rule
from ..tree_fitting import read_fitted, require_standard_model
from ..tree_networks import read_activation, read_type_embedding
from .layers import OPTIONS, affine, read_repflow_layer

ARCHITECTURE = "dpa3"
_READ = """type repflow_args repflow_variable type_embedding activation_function concat_output_tebd
    exclude_types env_protection add_chg_spin_ebd default_chg_spin chg_embedding spin_embedding
    mix_cs_mlp"""
_IGNORED = "ntypes type_map precision trainable use_econf_tebd use_tebd_bias use_loc_mapping"
_FLAGS = {
    "exponential": "use_exp_switch",
    "by_distance": "edge_init_use_dist",
    "smooth": "smooth_edge_update",
    "sequential": "sequential_update",
}
_CHARGES, _MULTIPLICITIES = 200, 100

Arrays = dict[str, Any]


def read_arrays(tree: Tree) -> NamedArrays:
    node = tree.model
    require_standard_model(node, alone=True)
    arrays = _descriptor(node["descriptor"], node.get("pair_exclude_types") or (), tree.form)
    arrays |= read_fitted(node, len(arrays["davg"]), tree.form).arrays()
    if arrays["fitting.network"].max() > 0:  # training leaves these biases at zero
        raise Unsupported("DPA-3 with a dipole or polar network whose bias_atom_e differs by type")
    atoms = list(node.get("atom_exclude_types") or ())
    arrays["fitting.network"][atoms] = -1
    if "energy_bias" in arrays:
        arrays["energy_bias"][atoms] = 0
    types = [arrays[f"{name}.weight"].dtype for name in ("edge_embedding", "fitting.0.0")]
    precision = "float32" if np.float32 in types else "float64"
    return arrays | {"architecture": ARCHITECTURE, "trained_precision": precision}


def _descriptor(node: Node, ignored_pairs: Any, form: Form) -> Arrays:
    options = Options("the descriptor", node, 2, _READ, _IGNORED, "compress")
    args = Options("repflow", options["repflow_args"], 1, OPTIONS, "")
    read = "edge_embd angle_embd repflow_layers davg dstd"
    learnt = Options("the descriptor", options["repflow_variable"], 1, read, "env_mat")
    arrays: Arrays = {name: _by_type(name, learnt[name]) for name in ("davg", "dstd")}
    ntypes = len(arrays["davg"])
    pairs = [*(options.get("exclude_types") or ()), *ignored_pairs]
    rule = pair_rule(ntypes, pairs, PAIR_IGNORED)
    arrays |= _neighbors("edges", args, rule) | affine("edge_embedding", learnt["edge_embd"])
    if args.get("update_angle", True):
        if form is not Form.PYTORCH:  # it closes the gaps that the model's exclusions leave
            rule = np.maximum(rule, pair_rule(ntypes, ignored_pairs, PAIR_SLOTLESS))
        arrays |= _neighbors("arms", args, rule) | affine("angle_embedding", learnt["angle_embd"])
    arrays |= {name: np.int32(bool(args.get(option))) for name, option in _FLAGS.items()}
    arrays["shows_type"] = np.int32(bool(options.get("concat_output_tebd")))
    arrays["protection"] = np.float64(options.get("env_protection") or 0)
    arrays["axis_neuron"] = np.int32(args["axis_neuron"])
    arrays["type_embedding"] = read_type_embedding(options["type_embedding"], ntypes)
    arrays["layer.activation"], threshold = read_activation(options["activation_function"])
    if threshold is not None:
        arrays["layer.threshold"] = np.float64(threshold)
    for k, layer in enumerate(learnt["repflow_layers"]):
        arrays |= {f"layer.{k}.{name}": a for name, a in read_repflow_layer(layer, args).items()}
    return arrays | (_state(options) if options.get("add_chg_spin_ebd") else {})


def _by_type(name: str, values: Any) -> Any:
    if (values != values[:, :1]).any():
        raise Unsupported(f"DPA-3 whose {name} differs from slot to slot")
    return values[:, 0]


def _neighbors(name: str, args: Options, rule: Any) -> Arrays:
    rcut, start, sel = (args[f"{name[0]}_{key}"] for key in ("rcut", "rcut_smth", "sel"))
    slots = [sel] + [0] * (len(rule) - 1)
    pool = args["e_sel"] if (rule == PAIR_SLOTLESS).any() else None
    arrays = Neighbors(rcut=rcut, sel=slots, selection="mixed", pool=pool, pair_rule=rule).arrays()
    divisor = sel / args["sel_reduce_factor"] if args.get("use_dynamic_sel") else sel
    arrays |= {"rcut_smth": np.array(start, np.float64), "divisor": np.array(divisor, np.float64)}
    return {f"{name}.{key}": a for key, a in arrays.items()}


def _state(options: Options) -> Arrays:
    """The layer that mixes the two embeddings is linear, so each table takes its half."""
    weight, bias = affine("mix_cs_mlp", options["mix_cs_mlp"]).values()
    of_charge, of_spin = np.split(weight, 2)
    charges = read_type_embedding(options["chg_embedding"], _CHARGES)
    multiplicities = read_type_embedding(options["spin_embedding"], _MULTIPLICITIES)
    arrays = {
        "state.charge": charges @ of_charge + bias,
        "state.multiplicity": multiplicities @ of_spin,
    }
    if (default := options.get("default_chg_spin")) is not None:
        arrays["charge_spin"] = np.array(default, np.float64).ravel()
    return arrays
