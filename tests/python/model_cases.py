"""Small models with each of DeePMD-kit's options, for make_models.py and the tests of its files."""

import ase.data

TYPE_MAP = ["O", "H", "Na"]
# float32 rounds both cutoffs and their difference, which TensorFlow's operators show.
DESCRIPTOR = {"type": "se_e2_a", "rcut": 4.3, "rcut_smth": 0.7, "sel": [12, 14, 10]}
DESCRIPTOR |= {"neuron": [3, 6], "axis_neuron": 2, "type_one_side": True}
FITTING = {"neuron": [8, 8]}
EXCLUDED = [[0, 1], [2, 2]]


def model(descriptor=(), fitting=(), activations="tanh tanh", **more):
    inner, outer = ({"activation_function": name} for name in activations.split())
    descriptor, fitting = DESCRIPTOR | dict(descriptor) | inner, FITTING | dict(fitting) | outer
    return {"type_map": TYPE_MAP, "descriptor": descriptor, "fitting_net": fitting, **more}


# A graph takes seconds to make, so the activations ride along: each is in both kinds of network.
BOTH = {
    "one_side": model({}, {}, "relu relu6"),
    "two_sides": model({"type_one_side": False}, {"resnet_dt": False}, "softplus relu"),
    # Widths that double, stay and do neither. The back ends differ in which of them get a skip.
    "timesteps": model({"neuron": [2, 4, 4, 7], "resnet_dt": True}, {"neuron": [5, 10, 10]}),
    "first_as_wide": model({"neuron": [1, 4]}, {"neuron": [8, 1]}, "sigmoid softplus"),
    "first_twice_as_wide": model({}, {"neuron": [28, 6], "numb_fparam": 2}, "gelu sigmoid"),
    "no_hidden_layer": model({}, {"neuron": []}, "relu6 tanh"),
    "parameters": model({}, {"numb_fparam": 2, "numb_aparam": 3}, "gelu_tf gelu"),
    "excluded_one_side": model({"exclude_types": EXCLUDED}, {}, "silu gelu_tf"),
    "excluded_two_sides": model(
        {"exclude_types": EXCLUDED, "type_one_side": False}, {}, "silut silu"
    ),
    "isolated_type": model(
        {"exclude_types": [[0, 2], [1, 2], [2, 2]], "type_one_side": False},
        {"numb_aparam": 1},
        "silut:0.5 linear",
    ),
    "atom_ener": model({}, {"atom_ener": [-3.0, None, 2.0]}, "linear silut:0.5"),
    "float32": model({"precision": "float32"}, {"precision": "float32"}),
}
PYTORCH = {
    "protection": model({"env_protection": 0.3}),
    "default_fparam": model({}, {"numb_fparam": 2, "default_fparam": [0.3, -1.5]}),
    "case_embedding": model({}, {"dim_case_embd": 2, "numb_fparam": 1}),
    "excluded_pairs": model({"exclude_types": [[0, 1], [0, 0]]}, pair_exclude_types=EXCLUDED),
    "excluded_atoms": model(atom_exclude_types=[1]),
    "many_options": model(
        {
            "type_one_side": False,
            "resnet_dt": True,
            "env_protection": 0.1,
            "exclude_types": [[0, 1]],
        },
        {"numb_fparam": 1, "default_fparam": [0.7], "numb_aparam": 2, "dim_case_embd": 2},
        "gelu silut:0.5",
        pair_exclude_types=[[0, 2]],
        atom_exclude_types=[1],
    ),
}


def part(kind, **options):
    shared = {key: DESCRIPTOR[key] for key in ("rcut", "rcut_smth", "sel", "neuron")}
    if kind == "se_e2_r":
        shared["type_one_side"] = True
    if kind.startswith("se_atten"):
        shared |= {"sel": 30, "attn_layer": 0, "axis_neuron": 2, "tebd_dim": 4}
    return shared | {"type": kind} | options


def of(*parts, fitting=(), **more):
    descriptor = parts[0] if len(parts) == 1 else {"type": "hybrid", "list": list(parts)}
    return model({}, fitting, **more) | {"descriptor": descriptor}


SHORT = {"rcut": 3.4, "rcut_smth": 1.1, "sel": [5, 15, 4]}
ZBL = {"use_srtab": "table.txt", "sw_rmin": 0.4, "sw_rmax": 2.6, "smin_alpha": 0.3}
FLOAT32 = {"precision": "float32"}
ELEMENTS = ase.data.chemical_symbols[1:119]
DESCRIPTORS = {
    "se_e2_r": of(part("se_e2_r")),
    "se_e2_r_excluded": of(
        part("se_e2_r", exclude_types=EXCLUDED, env_protection=0.2, resnet_dt=True),
        pair_exclude_types=[[0, 2]],
    ),
    "se_e3": of(part("se_e3")),
    "se_e3_excluded": of(
        part("se_e3", exclude_types=EXCLUDED, env_protection=0.2), pair_exclude_types=[[0, 2]]
    ),
    "concat": of(part("se_atten")),
    # The type embedding and the first layer double their inputs, and so have skips.
    "concat_one_side": of(
        part("se_atten", type_one_side=True, tebd_dim=6, neuron=[14, 14], use_tebd_bias=True),
        fitting={"atom_ener": [1.0, None, None], "numb_aparam": 1},
    ),
    "concat_excluded": of(
        part("se_atten", exclude_types=EXCLUDED, concat_output_tebd=False, resnet_dt=True),
        pair_exclude_types=[[0, 2]],
        atom_exclude_types=[1],
    ),
    "strip": of(part("se_atten", tebd_input_mode="strip", activation_function="gelu")),
    "strip_one_side": of(part("se_atten", stripped_type_embedding=True, type_one_side=True)),
    "se_atten_v2": of(part("se_atten_v2"), fitting={"dim_case_embd": 2, "atom_ener": [1.0] * 3}),
    "se_atten_v2_excluded": of(
        part("se_atten_v2", exclude_types=EXCLUDED, env_protection=0.1, type_one_side=True),
        pair_exclude_types=[[0, 2]],
    ),
    "hybrid": of(DESCRIPTOR, part("se_e2_r", **SHORT), part("se_e3", rcut=3.0, sel=[4, 3, 5])),
    # Excluded neighbours beyond a part's own rcut still take its slots.
    "hybrid_excluded": of(
        DESCRIPTOR | SHORT | {"exclude_types": EXCLUDED},
        part("se_e2_r", **SHORT, exclude_types=[[0, 2]]),
        part("se_e2_r"),
        pair_exclude_types=[[1, 1]],
    ),
    "hybrid_mixed": of(
        part("se_atten_v2", rcut=3.6, sel=18, exclude_types=EXCLUDED),
        DESCRIPTOR,
        part("se_atten", rcut=3.9, sel=20),
        part("se_e2_r", **SHORT),
        part("se_e3", **SHORT),
    ),
    "hybrid_float32": of(
        part("se_atten_v2", **FLOAT32),
        part("se_e2_r", **SHORT, **FLOAT32),
        part("se_e3", **SHORT, **FLOAT32),
        fitting=FLOAT32,
    ),
    "atom_ener_parameters": model(
        {}, {"atom_ener": [1.0, None, 2.0], "numb_fparam": 1, "numb_aparam": 2}
    ),
    "zbl": of(part("se_atten_v2"), **ZBL),
    "zbl_excluded": of(
        part("se_atten", exclude_types=[[0, 0]]),
        part("se_e2_r", **SHORT),
        pair_exclude_types=[[0, 2]],
        atom_exclude_types=[1],
        **ZBL,
    ),
    "configurations": of(part("se_atten", use_econf_tebd=True)),
}

LAYERS = {"attn_layer": 2, "attn": 5}
ATTENTION = {
    "attention": of(part("se_atten", **LAYERS)),
    "attention_smooth": of(part("se_atten_v2", **LAYERS | {"attn": 20}, temperature=1.3)),
    "attention_concat_smooth": of(
        part("se_atten", **LAYERS, smooth_type_embedding=True, attn_dotr=False, type_one_side=True)
    ),
    "attention_strip": of(
        part(
            "se_atten",
            **LAYERS | {"attn_layer": 3},
            tebd_input_mode="strip",
            normalize=False,
            scaling_factor=2.5,
            ln_eps=0.01,
            env_protection=0.1,
        )
    ),
    "attention_float32": of(part("se_atten_v2", **LAYERS, **FLOAT32), fitting=FLOAT32),
    # Neighbours beyond a part's own rcut still take part in its attention.
    "attention_hybrid": of(
        part("se_atten", **LAYERS, rcut=3.5, sel=20),
        DESCRIPTOR,
        part("se_atten_v2", attn_layer=1, attn=9, rcut=3.9),
    ),
    "attention_zbl": of(part("se_atten_v2", **LAYERS), **ZBL),
}
DESCRIPTORS |= ATTENTION

# Every kind of descriptor with every kind of exclusion, as KIND+EXCLUSION.
_SMALLER = part("se_atten_v2", rcut=3.6, sel=12)
KINDS = {
    "one_side": of(DESCRIPTOR),
    "two_sides": of(DESCRIPTOR | {"type_one_side": False}),
    "se_e2_r": of(part("se_e2_r")),
    "se_e3": of(part("se_e3")),
    "concat": of(part("se_atten")),
    "concat_one_side": of(part("se_atten", type_one_side=True)),
    "strip": of(part("se_atten", tebd_input_mode="strip")),
    "smooth": of(part("se_atten_v2")),
    "attention": ATTENTION["attention"],
    "attention_smooth": ATTENTION["attention_smooth"],
    "attention_hybrid": ATTENTION["attention_hybrid"],
    "hybrid": of(DESCRIPTOR | SHORT, part("se_e2_r"), part("se_e3", rcut=3.0, sel=[4, 3, 5])),
    "hybrid_mixed": of(_SMALLER, DESCRIPTOR, part("se_e3", **SHORT)),
    "hybrid_dpa1": of(part("se_atten", sel=16), part("se_atten_v2", rcut=3.9), _SMALLER),
    "zbl": of(part("se_atten_v2"), **ZBL),
    "zbl_hybrid": of(_SMALLER, part("se_e2_r"), **ZBL),
}
_PAIRS, _ATOMS = {"pair_exclude_types": [[0, 2], [1, 1]]}, {"atom_exclude_types": [1]}
_EXCLUSIONS = {
    "types": ({"exclude_types": EXCLUDED}, {}),
    "pairs": ({}, _PAIRS),
    "atoms": ({}, _ATOMS),
    "all": ({"exclude_types": [[0, 1], [0, 2]]}, _PAIRS | _ATOMS),
}


def excluding(config, of_members, of_model):
    members = config["descriptor"].get("list", [config["descriptor"]])
    return config | of(*(member | of_members for member in members)) | of_model


EXCLUSIONS = {
    f"{kind}+{name}": excluding(config, *exclusion)
    for kind, config in KINDS.items()
    for name, exclusion in _EXCLUSIONS.items()
}
# On their own, these take all neighbours in the exportable back end.
GRAPH_KINDS = ("concat", "concat_one_side", "strip", "attention", "smooth", "attention_smooth")
LIST_KINDS = GRAPH_KINDS[:-2]  # as NAME.lists.pt too; se_atten_v2 cannot store that choice
# As .pth too. Between them they have every kind.
SCRIPTED_EXCLUSIONS = ("two_sides+all", "hybrid+all", "hybrid_dpa1+all", "zbl_hybrid+all")
# Its rcut is beyond the 4.6 at which `dp --pt` no longer normalises the soft minimum.
FAR_TABLE = of(part("se_atten_v2", rcut=6.0), **ZBL)

RUNNING = {"pb": BOTH, "dp": BOTH | PYTORCH | DESCRIPTORS}
# As .pth too, which is slow.
SCRIPTED = (
    "many_options",
    "atom_ener",
    "se_e2_r",
    "se_e3",
    "configurations",
    "hybrid_mixed",
    "zbl",
)
SCRIPTED += ("hybrid_excluded", "hybrid_float32", "zbl_excluded", "concat_one_side", "strip")
SCRIPTED += ("attention_strip", "attention_hybrid", "spin")
# As NAME.exportable.pt too, with results of their own.
EXPORTABLE = ("many_options", "se_e2_r_excluded", "se_e3", "concat_excluded", "strip_one_side")
EXPORTABLE += ("se_atten_v2", "hybrid_mixed", "zbl", "configurations")
EXPORTABLE += ("attention_concat_smooth", "attention_strip")
COMPILED = "se_atten_v2"  # as .pt2 too
# compressed.pth and compressed.dp
COMPRESSED = of(DESCRIPTOR, part("se_e2_r", **SHORT), part("se_atten_v2"), part("se_e3"))
# NAME.pth, with the usual steps of `dp compress`, and results for pairs beyond their tables too
COARSE = {
    "coarse_two_sides": of(DESCRIPTOR | {"type_one_side": False, "activation_function": "gelu"}),
    "coarse_holes": EXCLUSIONS["smooth+pairs"],
    "coarse_angular": of(part("se_e3")),
    "coarse_excluded": excluding(
        of(DESCRIPTOR, part("se_e2_r", **SHORT), part("se_atten_v2")), *_EXCLUSIONS["all"]
    ),
}
# periodic_table.pt and heads.pt
STANDARD = {"neuron": [25, 50, 100], "axis_neuron": 16, "tebd_dim": 8, "use_econf_tebd": True}
PERIODIC_TABLE = of(part("se_atten_v2", **STANDARD), fitting={"neuron": [240] * 3})
PERIODIC_TABLE |= {"type_map": ELEMENTS}
HEADS = {"water": DESCRIPTORS["se_atten_v2"], "salt": DESCRIPTORS["se_e2_r"]}

# Each with the words that its refusal must have.
_REPFORMER = {"rcut": 3.0, "rcut_smth": 1.0, "nsel": 4, "nlayers": 1, "g1_dim": 4, "g2_dim": 4}
_REPINIT = {"rcut": 4.0, "rcut_smth": 1.0, "nsel": 8, "neuron": [2], "axis_neuron": 2}
REFUSED = {
    "lmax": (of(part("se_atten_v2", lmax=2)), "lmax"),
    "first_atom": (of(part("se_atten", set_davg_zero=False)), "set_davg_zero"),
    "se_e3_tebd": (of(part("se_e3_tebd", sel=8)), "se_e3_tebd"),
    "dpa2": (of({"type": "dpa2", "repinit": _REPINIT, "repformer": _REPFORMER}), "DPA-2"),
    "spin": (model(spin={"use_spin": [True, False, False], "virtual_scale": 0.3}), "spin"),
}
