"""A small water model, a system to train it on, and a Python to do that in."""

import atexit
import functools
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import forking_python
import numpy as np
from deepmd_results import remembered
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


def as_strings(environment):
    return {name: str(value) for name, value in environment.items()}


def python_with(*modules, **fixed):
    """Gives a function that runs `python -m` or `python -c` in a process of its own, and returns
    all that it printed. The modules are imported only once, in the environment `fixed`."""

    @functools.cache
    def parent():
        command = [sys.executable, forking_python.__file__, *modules]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        started = subprocess.Popen(command, env=os.environ | as_strings(fixed), **pipes)
        atexit.register(started.communicate)
        return started

    def python(*words, cwd, ok=True, **environment):
        with tempfile.NamedTemporaryFile() as log:
            order = {"words": words, "cwd": str(cwd), "environment": as_strings(environment)}
            print(json.dumps(order | {"log": log.name}), file=parent().stdin, flush=True)
            end = next(line for line in parent().stdout if line.startswith(forking_python.DONE))
            printed = Path(log.name).read_text()
        assert (end == f"{forking_python.DONE}0\n") == ok, end + printed[-4000:]
        return printed

    return python


def train_and_freeze(python, back_end, frozen, **options):
    """Returns the training's log and its curve."""
    dp = "-m", "deepmd", back_end
    log = python(*dp, "train", "input.json", "--skip-neighbor-stat", **options)
    python(*dp, "freeze", "-o", frozen, **options)
    return log, np.loadtxt(options["cwd"] / "lcurve.out").tolist()


def without_envmat(python, back_end, frozen, folder):
    """The same by DeePMD-kit alone, which also leaves the model's results in theirs.npz."""

    def work():
        found = train_and_freeze(python, back_end, frozen, cwd=folder)
        python("-c", EVALUATE, frozen, "theirs", cwd=folder)
        return found

    return remembered(work, folder, back_end, frozen, Path(__file__))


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
