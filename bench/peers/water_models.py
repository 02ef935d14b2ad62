"""Models with the sizes of DeePMD-kit's water examples."""

from typing import Any

DESCRIPTORS: dict[str, dict[str, Any]] = {
    "se_e2_a": {"sel": [46, 92]},
    "dpa1": {"sel": 120, "attn": 128, "attn_layer": 2},
}


def water_model(kind: str) -> dict[str, Any]:
    common = {"rcut": 6.0, "rcut_smth": 0.5, "neuron": [25, 50, 100], "axis_neuron": 16, "seed": 1}
    return {
        "type_map": ["O", "H"],
        "descriptor": {"type": kind, **common, **DESCRIPTORS[kind]},
        "fitting_net": {"neuron": [240, 240, 240], "seed": 1},
    }


def message_passing_model(layers: int) -> dict[str, Any]:
    """DPA-3, which has 6 layers in the example."""
    repflow = {"n_dim": 128, "e_dim": 64, "a_dim": 32, "nlayers": layers, "axis_neuron": 4}
    cutoffs = {"e_rcut": 6.0, "e_rcut_smth": 5.3, "a_rcut": 4.0, "a_rcut_smth": 3.5}
    angles = {"e_sel": 120, "a_sel": 30, "a_compress_rate": 1, "a_compress_e_rate": 2}
    flags = "a_compress_use_split smooth_edge_update edge_init_use_dist use_exp_switch"
    options = repflow | cutoffs | angles | dict.fromkeys(flags.split(), True)
    common = {"activation_function": "silut:10.0", "precision": "float32", "seed": 1}
    return {
        "type_map": ["O", "H"],
        "descriptor": {"type": "dpa3", "repflow": options, **common},
        "fitting_net": {"neuron": [240, 240, 240], **common},
    }
