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
