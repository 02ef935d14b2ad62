"""Turns the modules of a frozen PyTorch model (.pth) into the tree of a .dp file.

The modules' own attributes decide, as they do when DeePMD-kit runs the file. An attribute that is
not dealt with here stays in the tree, whose reader refuses what it does not know.
"""

from typing import Any

import numpy as np

from ..arrays import Numbers
from ..refusals import Unsupported, not_a_model, other_descriptor, other_model

Node = dict[str, Any]

# Each class of descriptor with its type, and the module that holds most of it.
_DESCRIPTORS = {
    "DescrptSeA": ("se_e2_a", "sea"),
    "DescrptSeR": ("se_e2_r", None),
    "DescrptSeT": ("se_e3", "seat"),
    "DescrptDPA1": ("dpa1", "se_atten"),
    "DescrptSeAttenV2": ("dpa1", "se_atten"),
}
_MODELS = ("EnergyModel", "DPZBLModel", "DipoleModel", "PolarModel", "DOSModel", "PropertyModel")
_FITTINGS = {
    "EnergyFittingNet": "ener",
    "DipoleFittingNet": "dipole",
    "PolarFittingNet": "polar",
    "DOSFittingNet": "dos",
    "PropertyFittingNet": "property",
}

# Attributes that only serve training or inspection, or that repeat others.
_IDLE = """training _is_full_backward_hook prec seed stats _networks activate num_in num_out md
    filter_neuron sec split_sel nnei ndescrpt
    eval_return_middle_output bias_keys max_out_size n_out data_stat_protect _observed_type
    enable_eval_descriptor_hook enable_eval_fitting_last_layer_hook eval_descriptor_list
    eval_fitting_last_layer_list model_def_script min_nbor_dist precision_dict _hessian_enabled
    reverse_precision_dict global_pt_float_precision global_pt_ener_float_precision
    table_config lower upper tebd_compress type_embd_data is_sorted attn_dim
    tebd_dim_input embd_input_dim use_triton_infer se_conv_eligible"""
_IDLE_IN_REPFLOWS = """ntypes sel rcut rcut_smth set_davg_zero set_stddev_constant use_loc_mapping
    activation_function env_protection exclude_types precision trainable epsilon dynamic_e_sel
    dynamic_a_sel edge_info_dim n_sym_dim angle_dim e_a_compress_dim n_a_compress_dim"""
_OFF = "old_impl filter_layers_old add_chg_spin_ebd filter_layers_strip adam_degree_gain_raw"


class Module:
    """Stands in for any class of the pickle, and keeps its state."""

    state: Any = None

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _attributes(module: Module, *also_idle: str) -> Node:
    return {
        name: value
        for name, value in module.state.items()
        if name not in (*_IDLE.split(), *also_idle)
        and not (name in _OFF.split() and (value is None or value is False))
    }


def scripted_model(root: Module) -> Node:
    if not {"model_def_script", "fitting_net", "backbone_model"} & set(root.state):
        raise not_a_model("a TorchScript file")
    if (kind := type(root).__name__) not in _MODELS:
        raise other_model(kind)
    own = _attributes(root, "atomic_model", "ntypes", "rcut", "sel")
    model = own | _atomic(root.state.get("atomic_model", root))
    return _with_pair_table(model) if kind == "DPZBLModel" else _standard(model)


def _atomic(module: Module) -> Node:
    node = _attributes(module, "ntypes", "add_chg_spin_ebd")
    node["atom_exclude_types"] = _excluded(node.pop("atom_excl", None))
    node["pair_exclude_types"] = _excluded(node.pop("pair_excl", None))
    return node


def _without(node: Node, names: str) -> Node:
    return {name: value for name, value in node.items() if name not in names.split()}


def _standard(node: Node) -> Node:
    parts = {
        "descriptor": _descriptor(node["descriptor"]),
        "fitting": _fitting(node["fitting_net"]),
    }
    return _without(node, "fitting_net rcut sel") | parts


def _with_pair_table(node: Node) -> Node:
    networks, table = (_atomic(module) for module in _members(node["models"]))
    table["tab"] = {name: table.pop(name) for name in ("tab_info", "tab_data")}
    models = [_standard(networks), _without(table, "tab_file bias_atom_e")]
    node = _without(node, "mapping_list mixed_types_list rcuts nsels zbl_weight")
    return node | {"type": "zbl", "models": models}


def _members(modules: Module) -> list[Module]:
    return list(_attributes(modules).values())


def _parameters(listed: Module) -> list[Numbers]:
    return [value for name, value in listed.state.items() if name.isdigit()]


def _excluded(mask: Module | None) -> Any:
    """The types, or the pairs of types, whose entry in the mask is 0."""
    if mask is None:
        return []
    entries, ntypes = mask.state["type_mask"], mask.state["ntypes"]
    if entries.size == ntypes:
        return np.flatnonzero(entries == 0).tolist()
    return np.argwhere(entries.reshape(ntypes + 1, ntypes + 1) == 0).tolist()


def _descriptor(module: Module) -> Node:
    if (name := type(module).__name__) == "DescrptHybrid":
        node = _attributes(module, "numb_descrpt", "nlist_cut_idx", "sel_no_mixed_types")
        node["list"] = [_descriptor(member) for member in _members(node.pop("descrpt_list"))]
        return node | {"type": "hybrid"}
    if name == "DescrptDPA3":
        return _dpa3(module)
    if name not in _DESCRIPTORS:
        raise other_descriptor(name.removeprefix("Descrpt"))
    kind, block = _DESCRIPTORS[name]
    node = _attributes(module)
    if block:
        node |= _attributes(node.pop(block))
    tables = {name: node.pop(name, None) for name in ("compress_data", "compress_info")}
    if node.pop("geo_compress", node.pop("compress", False)):
        node["compress"] = {name: _parameters(listed) for name, listed in tables.items()}
    node["davg"], node["dstd"] = node.pop("mean"), node.pop("stddev")
    node["exclude_types"] = _excluded(node.pop("emask"))
    node["embeddings"] = _networks(node.pop("filter_layers"))
    if "filter_layers_strip" in node:
        node["embeddings_strip"] = _networks(node.pop("filter_layers_strip"))
    if kind == "dpa1":
        node["smooth_type_embedding"] = node.pop("smooth")
        if stack := node.pop("dpa1_attention", None):
            node["attention_layers"] = _attention_layers(stack)
        node["type_embedding"] = _type_embedding(node["type_embedding"])
    return node | {"type": kind}


def _type_embedding(module: Module) -> Node:
    outer = _attributes(module, "type_nums", "embed_dim", "bavg", "stddev")
    inner = _attributes(outer["embedding"])
    inner["embedding"] = _network(inner.pop("embedding_net"))
    return outer | inner


def _with_members(module: Module, *also_idle: str) -> Node:
    """Its attributes, with layers, embeddings and lists of parameters in the tree's form."""
    forms = {"MLPLayer": _layer, "TypeEmbedNet": _type_embedding, "ParameterList": _parameters}
    return {
        name: forms[type(value).__name__](value) if type(value).__name__ in forms else value
        for name, value in _attributes(module, "act", *also_idle).items()
    }


def _dpa3(module: Module) -> Node:
    node = _with_members(module, "tebd_dim", "rcut", "rcut_smth", "sel")
    args = _with_members(node.pop("repflows"), *_IDLE_IN_REPFLOWS.split())
    layers = [_with_members(m, *_IDLE_IN_REPFLOWS.split()) for m in _members(args.pop("layers"))]
    variables = {name: args.pop(name) for name in ("edge_embd", "angle_embd")}
    variables |= {"davg": args.pop("mean"), "dstd": args.pop("stddev"), "repflow_layers": layers}
    node |= {"type": "dpa3", "exclude_types": _excluded(args.pop("emask"))}
    return node | {"repflow_args": args, "repflow_variable": variables}


def _fitting(module: Module) -> Node:
    if (kind := type(module).__name__) not in _FITTINGS:
        raise Unsupported(f"the fitting network {kind}")
    node = _attributes(module)
    node["atom_ener"] = [
        0 if given else None for given in node.pop("remove_vaccum_contribution", ()) or ()
    ]
    node["exclude_types"] = _excluded(node.pop("emask"))
    node["nets"] = _networks(node.pop("filter_layers"))
    return node | {"type": _FITTINGS[kind]}


def _networks(collection: Module) -> Node:
    return {"networks": [_network(module) for module in _members(collection.state["networks"])]}


def _network(module: Module) -> Node:
    layers = [_layer(layer) for layer in _members(module.state["layers"])]
    return _attributes(module) | {"layers": layers}


def _layer(module: Module) -> Node:
    renamed = {"matrix": "w", "bias": "b", "activate_name": "activation_function"}
    return {renamed.get(name, name): value for name, value in _attributes(module).items()}


def _attention_layers(stack: Module) -> Node:
    layers = [_attributes(module) for module in _members(stack.state["attention_layers"])]
    for layer in layers:
        inner = _attributes(layer["attention_layer"])
        projections = {name: _layer(inner[name]) for name in ("in_proj", "out_proj")}
        layer["attention_layer"] = inner | projections
        layer["attn_layer_norm"] = _layer(layer["attn_layer_norm"])
    return _attributes(stack) | {"attention_layers": layers}
