"""Small DPA-3 models with each option, for make_dpa3.py and the tests of its files."""

from model_cases import EXCLUDED, FITTING, FLOAT32, TYPE_MAP

# No width fills whole vectors, and the dense frame has more neighbours than either sel.
REPFLOW = {"nlayers": 3, "n_dim": 10, "e_dim": 6, "a_dim": 4, "axis_neuron": 3}
REPFLOW |= {"e_rcut": 4.3, "e_rcut_smth": 3.1, "e_sel": 22}
REPFLOW |= {"a_rcut": 3.4, "a_rcut_smth": 2.7, "a_sel": 7}
SMOOTH = {"smooth_edge_update": True}
SPLIT = {"a_compress_rate": 1, "a_compress_e_rate": 2, "a_compress_use_split": True}
EXAMPLE = SMOOTH | SPLIT | {"edge_init_use_dist": True, "use_exp_switch": True}
DYNAMIC = EXAMPLE | {"use_dynamic_sel": True, "sel_reduce_factor": 4.0, "e_sel": 60, "a_sel": 30}
SILUT = {"activation_function": "silut:0.8"}
CHARGED = {"add_chg_spin_ebd": True}
STATES = [[0, 1], [-2, 3], [5, 2]]


def model(repflow=(), descriptor=(), fitting=(), **more):
    descriptor = {"type": "dpa3", "repflow": REPFLOW | dict(repflow)} | dict(descriptor)
    fitting = FITTING | dict(fitting)
    return {"type_map": TYPE_MAP, "descriptor": descriptor, "fitting_net": fitting, **more}


# NAME.pt of `dp --pt`, and NAME.dp
CASES = {
    "defaults": model(),
    "example": model(EXAMPLE, SILUT, SILUT),
    "dynamic": model(DYNAMIC, {"activation_function": "custom_silu:3.0", "use_tebd_bias": True}),
    "wide": model(SMOOTH | {"n_dim": 80, "e_dim": 48, "a_dim": 20, "nlayers": 2, "a_sel": 9}),
    "compressed_angles": model(
        {"a_compress_rate": 2, "a_dim": 8, "n_multi_edge_message": 3, "optim_update": False},
        {"activation_function": "gelu"},
    ),
    "averaged": model({"update_style": "res_avg"}, {"env_protection": 0.2}, {"neuron": []}),
    "incremental": model(
        {"update_style": "res_incr", "n_multi_edge_message": 2},
        {"activation_function": "tanh", "use_loc_mapping": False},
        {"atom_ener": [-3.0, None, 2.0]},
    ),
    "no_angles": model({"update_angle": False, "nlayers": 1}, fitting={"neuron": [20, 20, 5]}),
    "sequential": model({"sequential_update": True, "a_compress_rate": 1}),
    "sequential_dynamic": model(DYNAMIC | {"sequential_update": True}),
    "excluded": model(
        {}, {"exclude_types": [[1, 2]]}, pair_exclude_types=EXCLUDED, atom_exclude_types=[1]
    ),
    "parameters": model(
        EXAMPLE,
        {"concat_output_tebd": True, "use_econf_tebd": True},
        {"numb_fparam": 2, "numb_aparam": 1, "neuron": [23, 8]},
    ),
    "charged": model(DYNAMIC, CHARGED | {"concat_output_tebd": True}),
    "defaults_for_all": model(
        SMOOTH,
        CHARGED | {"default_chg_spin": [-1, 2]},
        {"numb_fparam": 2, "default_fparam": [0.3, -1.5], "dim_case_embd": 2},
    ),
    "float32": model(EXAMPLE, FLOAT32 | SILUT, FLOAT32),
}
SCRIPTED = ("compressed_angles", "excluded", "defaults_for_all", "no_angles")  # as .pth too
# As NAME.exportable.pt too, with results of their own, and as the tree of NAME.pt2.
EXPORTABLE = ("dynamic", "compressed_angles", "excluded", "charged")

# heads.pt, in the shape of the published multi-task models
_DEEP = DYNAMIC | {"nlayers": 16}, SILUT | {"use_econf_tebd": True}
HEADS = dict.fromkeys(("first", "second"), model(*_DEEP, SILUT | {"dim_case_embd": 2}))

# Each with the words that its refusal must have.
REFUSED = {
    "hybrid": (
        model() | {"descriptor": {"type": "hybrid", "list": [model()["descriptor"]] * 2}},
        "DPA-3 within a hybrid",
    ),
    "biased_dipole": (model(fitting={"type": "dipole"}), "bias_atom_e differs by type"),
}
