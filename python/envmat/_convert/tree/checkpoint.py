"""Turns a checkpoint (.pt) of either PyTorch back end into the tree of a .dp file.

It holds the training script's model section and the tensors. Options and tensors that are not dealt
with here stay in the tree, whose reader refuses what it does not know.
"""

import re
from typing import Any

from ..refusals import (
    Unsupported,
    not_a_model,
    other_descriptor,
    other_model,
    prototype,
    refuse_head,
)
from . import Form, Tree
from .dpa4c import dpa4c_descriptor
from .options import (
    KINDS,
    descriptor_members,
    gives_energy,
    is_dpa4c,
    refuse_other_descriptors,
    whole_kind,
)

Node = dict[str, Any]

_IDLE_OPTIONS = """data_stat_nbatch data_stat_protect data_bias_nsample srtab_add_bias info seed
    finetune_head model_branch_alias bridging_r_inner bridging_r_outer hessian_mode"""
# Second names of the networks, and what follows from the options or only serves training.
_IDLE_TENSORS = re.compile(
    r"\._networks\.|\.compress_(info|data)\.|type_embd_data|min_nbor_dist|\.type_mask$"
    r"|nlist_cut_idx|mapping_list|compiled_forward_lower|(^|\.)_task_"
)
# The two back ends' names, and the one that is used below.
_RENAMED = {
    r"^(original_model\.)?atomic_model\.": "",
    r"\.(sea|seat|se_atten)\.": ".",
    r"\.(filter_layers|embeddings|nets)(_strip)?\.(_module_)?networks\.": r".networks\2.",
    r"_embedding\.embedding\.": "_embedding.",
    r"\.matrix$": ".w",
    r"\.bias$": ".b",
    r"\.mean$": ".davg",
    r"\.stddev$": ".dstd",
}
_SWITCH = ("sw_rmin", "sw_rmax", "smin_alpha")
_RESIDUALS = ("n_residual", "e_residual", "a_residual")
_ALPHA = 0.1


def _options(given: Node) -> Node:
    return {name: value for name, value in given.items() if name not in _IDLE_OPTIONS.split()}


def _take(tensors: Node, prefix: str) -> Node:
    """Removes the tensors whose names start with `prefix`, and returns them by the rest."""
    names = [name for name in tensors if name.startswith(prefix)]
    return {name.removeprefix(prefix): tensors.pop(name) for name in names}


def _renamed(name: str) -> str:
    for pattern, replacement in _RENAMED.items():
        name = re.sub(pattern, replacement, name)
    return name


def checkpoint_tree(root: Any, head: str | None) -> Tree:
    state: Any = root.get("model", root) if isinstance(root, dict) else None
    _require_checkpoint(state)
    head, script = _task(state["_extra_state"]["model_params"], head)
    model = _options(script)
    _refuse_others(model)
    own = _take(state, f"model.{head}.")
    exportable = any("._module_networks." in name for name in own)
    tensors = {_renamed(name): a for name, a in own.items() if not _IDLE_TENSORS.search(name)}
    switches = [tensors.pop(name) for name in list(tensors) if name.endswith("_lower_disabled")]
    if not exportable:
        model.pop("smin_alpha", None)  # this back end never passes it on
    switch = {name: model.pop(name) for name in _SWITCH if name in model}
    if model.pop("use_srtab", None) is not None:
        model = _with_pair_table(model, tensors) | switch
    else:
        model = _standard(model, tensors)
    lists = any(switches) or not gives_energy(model)
    form = Form.PYTORCH if not exportable else Form.LISTS if lists else Form.GRAPH
    return Tree(model, form, form, checkpoint=True)


def _require_checkpoint(state: Any) -> None:
    names = [str(name) for name in state] if isinstance(state, dict) else []
    if any(".deep_layers." in name for name in names):
        raise prototype()
    if "_extra_state" in names:
        return
    if any(re.search(r"(descriptor|fitting_net|se_atten)\.", name) for name in names):
        raise ValueError(
            "it holds only weights (a state_dict) and not the model's options; give the "
            "checkpoint that training wrote, or the file from `dp --pt freeze`"
        )
    raise not_a_model("a PyTorch file")


def _task(script: Node, head: str | None) -> tuple[str, Node]:
    if "model_dict" not in script:
        refuse_head(head)
        return "Default", script
    tasks = script["model_dict"]
    if head is None:
        head = next(iter(tasks)) if len(tasks) == 1 else "Default"
    aliases = {a: name for name, task in tasks.items() for a in task.get("model_branch_alias", ())}
    if (head := head if head in tasks else aliases.get(head, head)) in tasks:
        return head, tasks[head]
    if not any(_has_known_descriptor(task) for task in tasks.values()):
        _refuse_others(_options(next(iter(tasks.values()))))  # no head would help
    raise ValueError(
        f"it is a multi-task checkpoint with the heads {', '.join(tasks)}; "
        "choose one with `envmat convert --head`, or with head= in Python"
    )


def _has_known_descriptor(model: Node) -> bool:
    members = descriptor_members(model) if "descriptor" in model else []
    return bool(whole_kind(model)) or (
        bool(members) and all(each["type"] in KINDS for each in members)
    )


def _refuse_others(model: Node) -> None:
    if (kind := "spin" if "spin" in model else model.get("type", "standard")) != "standard":
        raise other_model(kind)
    if "modifier" in model:
        raise Unsupported("models with a data modifier, such as DPLR")
    refuse_other_descriptors(model)
    if (whole := whole_kind(model)) and model.get("use_srtab") is not None:
        raise other_descriptor(whole)
    if str(model.get("bridging_method")).lower() == "none":
        model.pop("bridging_method", None)


def _with_pair_table(model: Node, tensors: Node) -> Node:
    names = {"type_map": model["type_map"]}
    inner = {key: model.pop(key) for key in ("descriptor", "fitting_net") if key in model}
    networks = _standard(names | inner, _take(tensors, "models.0."))
    table, members = names | _take(tensors, "models.1."), descriptor_members(networks)
    table["tab"] = {name: table.pop(name) for name in ("tab_info", "tab_data")}
    table["rcut"] = max(member["rcut"] for member in members)
    table["sel"] = max(member["davg"].shape[1] for member in members)
    return model | tensors | {"type": "zbl", "smin_alpha": _ALPHA, "models": [networks, table]}


def _standard(model: Node, tensors: Node) -> Node:
    given, own = model["descriptor"], _take(tensors, "descriptor.")
    if is_dpa4c(model):
        descriptor = dpa4c_descriptor(_options(given), own)
    elif whole_kind(model):
        descriptor = _dpa3(_options(given), own, model["type_map"])
    else:
        descriptor = _descriptor(given, own, model["type_map"])
    fitting, own = _options(model.pop("fitting_net", {})), _take(tensors, "fitting_net.")
    fitting["nets"] = _networks(own, "networks", fitting, readout=True)
    fitting["mixed_types"] = bool(whole_kind(model)) or any(
        KINDS[member["type"]] == "dpa1" for member in descriptor_members(model)
    )
    return model | tensors | {"descriptor": descriptor, "fitting": {"type": "ener"} | fitting | own}


def _descriptor(options: Node, tensors: Node, type_map: Any) -> Node:
    node = _options(options)
    if node["type"] == "hybrid":
        node["list"] = [
            _descriptor(member, _take(tensors, f"descrpt_list.{k}."), type_map)
            for k, member in enumerate(node["list"])
        ]
        return node | tensors
    node["embeddings"] = _networks(tensors, "networks", node)
    if (strip := _networks(tensors, "networks_strip", node))["networks"]:
        node["embeddings_strip"] = strip
    if own := _take(tensors, "type_embedding."):
        node["type_embedding"] = _type_embedding(own, node.get("use_econf_tebd"), type_map)
    if layers := _attention_layers(tensors):
        node["attention_layers"] = {"attention_layers": layers}
    return node | tensors


def _type_embedding(tensors: Node, use_econf_tebd: Any = False, type_map: Any = None) -> Node:
    network = _network(tensors, "embedding_net", "linear")
    return {"embedding": network, "use_econf_tebd": use_econf_tebd, "type_map": type_map} | tensors


def _dpa3(node: Node, tensors: Node, type_map: Any) -> Node:
    own = _take(tensors, "type_embedding.")
    node["type_embedding"] = _type_embedding(own, node.get("use_econf_tebd"), type_map)
    for name in ("chg_embedding", "spin_embedding"):
        if own := _take(tensors, f"{name}."):
            node[name] = _type_embedding(own)
    block = _take(tensors, "repflows.")
    layers: list[Node] = []
    while own := _take(block, f"layers.{len(layers)}."):
        residuals = {name: [*_take(own, f"{name}.").values()] for name in _RESIDUALS}
        layers.append(_with_linear_layers(own) | residuals)
    node["repflow_args"] = node.pop("repflow")
    node["repflow_variable"] = _with_linear_layers(block) | {"repflow_layers": layers}
    return node | _with_linear_layers(tensors)


def _with_linear_layers(tensors: Node) -> Node:
    plain = {"b": None, "idt": None, "activation_function": None, "resnet": False}
    names = [name.removesuffix(".w") for name in tensors if name.endswith(".w")]
    return {name: plain | _take(tensors, f"{name}.") for name in names} | tensors


def _attention_layers(tensors: Node) -> list[Node]:
    layers: list[Node] = []
    while own := _take(tensors, f"dpa1_attention.attention_layers.{len(layers)}."):
        inner = {name: _take(own, f"attention_layer.{name}.") for name in ("in_proj", "out_proj")}
        norm = _take(own, "attn_layer_norm.")
        layers.append({"attention_layer": inner, "attn_layer_norm": norm} | own)
    return layers


def _networks(tensors: Node, name: str, options: Node, readout: bool = False) -> Node:
    activation = options.get("activation_function", "tanh")
    networks: list[Node] = []
    while f"{(prefix := f'{name}.{len(networks)}')}.layers.0.w" in tensors:
        networks.append(_network(tensors, prefix, activation))
        if readout:
            networks[-1]["layers"][-1] |= {"activation_function": None, "resnet": False}
    return {"networks": networks}


def _network(tensors: Node, prefix: str, activation: str) -> Node:
    """Every layer has a skip where its widths allow one."""
    layers: list[Node] = []
    while own := _take(tensors, f"{prefix}.layers.{len(layers)}."):
        layers.append({"b": None, "idt": None, "activation_function": activation, "resnet": True})
        layers[-1] |= own
    return {"layers": layers}
