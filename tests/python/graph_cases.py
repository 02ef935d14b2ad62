"""Small models for make_graphs.py and test_graphs.py. Those of plain se_e2_a are in model_cases.py.

A graph takes a second or two to make, so most cases have several options."""

from model_cases import EXCLUDED, TYPE_MAP, ZBL

# float32 rounds the cutoffs and their difference, which TensorFlow's operators show.
BY_TYPE = {"rcut": 4.3, "rcut_smth": 0.7, "sel": [12, 14, 10], "neuron": [3, 6]}
FULL = BY_TYPE | {"type": "se_e2_a", "axis_neuron": 2}
STRIPPED = FULL | {"type": "se_a_ebd_v2"}
RADIAL = BY_TYPE | {"type": "se_e2_r", "rcut": 4.9, "sel": [19, 17, 15], "neuron": [2, 4]}
ANGULAR = BY_TYPE | {"type": "se_e3", "rcut": 3.6, "sel": [5, 6, 4], "neuron": [2, 4]}
MIXED = FULL | {"type": "se_atten", "sel": 30, "attn_layer": 0}
SMOOTH = MIXED | {"type": "se_atten_v2"}

ONE_SIDE, SINGLE = {"type_one_side": True}, {"precision": "float32"}
EXCLUDE, DAVG = {"exclude_types": EXCLUDED}, {"set_davg_zero": False}
ISOLATE = {"exclude_types": [[0, 2], [1, 2], [2, 2]]}
ATOM_ENER, PARAMETERS = {"atom_ener": [-3.0, None, 2.0]}, {"numb_fparam": 2, "numb_aparam": 1}
TYPES = {"type_embedding": {"neuron": [2, 4], "activation_function": "tanh", "use_tebd_bias": True}}
LAYERS = {"attn_layer": 2, "attn": 5}
MANY = {"type_map": [f"X{k}" for k in range(40)]}


def model(*parts, fitting=(), **more):
    descriptor = {"type": "hybrid", "list": list(parts)} if len(parts) > 1 else parts[0]
    fitting = {"neuron": [8, 8]} | dict(fitting)
    return {"type_map": TYPE_MAP, "descriptor": descriptor, "fitting_net": fitting} | more


# Each of these runs as it is, and compressed.
COMPRESSIBLE = {
    "full": model(FULL | EXCLUDE, fitting=PARAMETERS),
    "full_one_side": model(FULL | ONE_SIDE | EXCLUDE | {"activation_function": "gelu"}),
    "full_float32": model(FULL | ONE_SIDE | SINGLE, fitting=SINGLE),
    "radial": model(RADIAL | EXCLUDE),
    "radial_one_side": model(RADIAL | ONE_SIDE | EXCLUDE, fitting=ATOM_ENER),
    "angular": model(ANGULAR),
    "stripped": model(STRIPPED | EXCLUDE, **TYPES),
    "stripped_one_side": model(STRIPPED | ONE_SIDE),
    "mixed_stripped": model(MIXED | DAVG | EXCLUDE | {"tebd_input_mode": "strip"}),
    "smooth": model(SMOOTH, **TYPES),
    "smooth_excluded": model(SMOOTH | EXCLUDE | {"set_davg_zero": True}),
    "hybrid": model(RADIAL | ONE_SIDE, FULL | ONE_SIDE, ANGULAR, **ZBL),
}
RUNNING = COMPRESSIBLE | {
    "angular_timesteps": model(ANGULAR | {"resnet_dt": True, "neuron": [1, 3]}),
    "types": model(FULL | EXCLUDE | {"resnet_dt": True, "neuron": [9, 5]}, **TYPES),
    "types_one_side": model(FULL | ONE_SIDE, fitting=ATOM_ENER, **TYPES),
    "mixed": model(MIXED, fitting=ATOM_ENER | PARAMETERS),
    "mixed_one_side": model(MIXED | ONE_SIDE | DAVG | EXCLUDE, **TYPES),
    "smooth_float32": model(SMOOTH | SINGLE, fitting=SINGLE),
    "attention_masked": model(MIXED | LAYERS | DAVG | EXCLUDE | {"attn_mask": True}),
    "attention_plain": model(MIXED | LAYERS | {"attn_dotr": False, "tebd_input_mode": "strip"}),
    "attention_smooth": model(SMOOTH | LAYERS | {"attn": 9, "ln_eps": 0.01}),
    "attention_hybrid": model(
        SMOOTH | LAYERS | EXCLUDE | {"set_davg_zero": True},
        MIXED | LAYERS | {"rcut": 3.7, "attn_layer": 1, "smooth_type_embedding": True},
        **TYPES,
    ),
    "attention_float32": model(MIXED | LAYERS | SINGLE, fitting=SINGLE),
    "more_types_than_slots": model(SMOOTH, **MANY),
    "hybrid_types": model(MIXED | DAVG, STRIPPED, RADIAL | ONE_SIDE, **TYPES),
    "hybrid_excluded": model(MIXED | EXCLUDE, STRIPPED | EXCLUDE, RADIAL | EXCLUDE, **TYPES),
    "hybrid_isolated": model(FULL | ISOLATE, RADIAL | ONE_SIDE | SINGLE),
    "atom_ener_parameters": model(FULL | ISOLATE, fitting=ATOM_ENER | PARAMETERS),
    "pair_table": model(FULL | ISOLATE, **ZBL),
    "pair_table_no_bias": model(RADIAL | ONE_SIDE | EXCLUDE, **ZBL, srtab_add_bias=False),
    "pair_table_excluded": model(MIXED | DAVG | EXCLUDE, **ZBL),
    "pair_table_mixed": model(SMOOTH, **ZBL),
}
# Their compressed files have results for pairs beyond the tables too.
CLOSE = ("full", "radial_one_side", "angular", "stripped", "smooth")
# As NAME.dp too, each with the words of its refusal if `dp convert-backend` changes it.
CONVERTED = {
    "full": None,
    "hybrid_isolated": None,
    "options/atom_ener": None,
    "full_one_side": "exclude_types with set_davg_zero false",
    "angular": "a fitting layer that has a skip",
    "options/timesteps": "a fitting layer that has a skip",
    "options/first_as_wide": "a fitting layer that has a skip",
    "pair_table": "use_srtab",
    "attention_plain": "attention layers",
}
# These take more than a configuration: see make_graphs.py.
SPECIAL = {
    "tensorflow_1": model(ANGULAR),
    "keras_norm": model(MIXED | LAYERS),
    "changed_sel": model(FULL | ONE_SIDE | {"set_davg_zero": True}),
}

_FRAME = {"type": "loc_frame", "sel_a": [2, 2, 2], "sel_r": [6, 6, 6], "rcut": 4.0}
_LINEAR = {"type": "linear_ener", "weights": "mean", "models": [model(RADIAL | ONE_SIDE)] * 2}
_SPIN = {"use_spin": [True, False, False], "virtual_len": [0.4], "spin_norm": [1.2]}
# Each with the words that its refusal must have.
REFUSED = {
    "loc_frame": (model(_FRAME | {"axis_rule": [0, 1, 0, 0, 1, 1] * 3}), "loc_frame"),
    "se_a_ebd": (model(FULL | ONE_SIDE | {"type": "se_a_ebd", "seed": 1}), "se_a_ebd;"),
    "smooth_excluded_davg": (model(SMOOTH | EXCLUDE), "exclude_types.*set_davg_zero"),
    "tot_ener_zero": (model(RADIAL | ONE_SIDE, fitting={"tot_ener_zero": True}), "tot_ener_zero"),
    "half": (model(RADIAL | ONE_SIDE | {"precision": "float16"}), "float16"),
    "spin": (model(FULL | ONE_SIDE, spin=_SPIN), "spin"),
    "linear": (_LINEAR | {"type_map": TYPE_MAP}, "sums of models"),
}
