"""A small water model and a system to train it on."""

import json
import shutil

import numpy as np
from support import SOURCE

DESCRIPTORS = {
    "se_e2_a": {"sel": [46, 92], "axis_neuron": 4},
    "se_e2_r": {"sel": [46, 92]},
    "dpa1": {"sel": 120, "axis_neuron": 4, "attn": 8, "attn_layer": 1},
}


def model(kind):
    common = {"type": kind, "rcut": 6.0, "rcut_smth": 0.5, "neuron": [4, 8], "seed": 1}
    return {
        "type_map": ["O", "H"],
        "descriptor": common | DESCRIPTORS[kind],
        "fitting_net": {"neuron": [8, 8], "seed": 1},
    }


def write_training(folder, kind, steps, **more):
    """The labels are random: these tests compare two ways of computing one loss."""
    shutil.copytree(SOURCE / "data" / "water", folder / "water")
    random = np.random.default_rng(1)
    for name, width in {"energy": 1, "force": 576, "virial": 9}.items():
        np.save(folder / "water" / "set.000" / f"{name}.npy", random.normal(size=(128, width)))
    prefactors = {f"{when}_pref_{what}": 1 for when in ("start", "limit") for what in "efv"}
    training = {"numb_steps": steps, "seed": 1, "disp_freq": 1, "save_freq": steps}
    given = {
        "model": model(kind) | {"data_stat_nbatch": 1, **more},
        "learning_rate": {"type": "exp", "start_lr": 1e-3, "stop_lr": 1e-4, "decay_steps": 2},
        "loss": prefactors,
        "training": training | {"training_data": {"systems": ["water"], "batch_size": 2}},
    }
    if kind == "dpa1":
        # attn_dotr normalises rows that vanish at rcut. That magnifies the rounding of DeePMD-kit's
        # own switch, until merely moving a frame changes its gradients by 1e-4.
        given["model"]["descriptor"]["attn_dotr"] = False
    (folder / "input.json").write_text(json.dumps(given))


# Saves the results of the model in argv[1] for the first frames, as argv[2].
EVALUATE = """
import sys, numpy as np
from deepmd.infer import DeepPot
coord, box = (np.load(f"water/set.000/{name}.npy")[:2].astype(float) for name in ("coord", "box"))
if len(sys.argv) > 3:
    coord[1, :3] = coord[1, 3:6]
energy, force, virial = DeepPot(sys.argv[1]).eval(coord, box, np.loadtxt("water/type.raw", int))
np.savez(sys.argv[2], energy=energy, force=force, virial=virial)
"""
