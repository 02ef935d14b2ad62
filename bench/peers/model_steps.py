"""Time a model's energy, forces and virial on water, search included, in DeePMD-kit and in envmat.

DeePMD-kit runs through DeepPot.eval: a checkpoint in PyTorch, and a .pt2 as it was compiled.
Its fused CUDA operators are not in its package, so no ratio here is against those, unless you have
built them and give a compressed .pt2."""

import argparse
import copy
import itertools
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from deepmd.infer import DeepPot
from deepmd.pt.model.model import get_model as get_pytorch_model
from deepmd.pt.train.wrapper import ModelWrapper as PytorchWrapper
from deepmd.pt_expt.model.get_model import get_model
from deepmd.pt_expt.train.wrapper import ModelWrapper
from dpa4c_grades import GRADES, RCUT, TYPE_MAP, WATER, Arrays, Grade, write_model
from machine import Host, Machine
from water_models import message_passing_model, water_model

import envmat

ACCURACY = 1e-4  # of the mixed mode
LAYERS = {"dpa3": 6, "dpa3_16": 16}
PATHS = {".pt": "PyTorch", ".pt2": "compiled package"}


def tensors_of(arrays: Arrays) -> dict[str, Any]:
    """By the endings of their names in a checkpoint."""
    padding = np.zeros_like(arrays["type_embedding"][:1])
    found = {
        "adam_type_embedding": np.vstack([arrays["type_embedding"], padding]),
        "adam_freqs": arrays["radial.frequencies"],
        "radial_embedding.layers.0.w": arrays["radial.hidden"],
        "radial_embedding.layers.1.w": arrays["radial.output"],
        "radial_mode_head.w": arrays.get("radial.modes"),
        "pair_film.network.layers.0.w": arrays["pair.hidden"],
        "pair_film.network.layers.1.w": 10 * arrays["pair.output"],
        "descriptor.mean": arrays["mean"],
        "descriptor.stddev": arrays["stddev"],
    }
    for k in range(2):
        aligned = arrays[f"alignment.{k + 1}"]
        found[f"channel_alignment.{k}.w"] = aligned - np.eye(len(aligned))
        found[f"probe_projections.{k}.w"] = arrays[f"probes.{k + 1}"]
    for k in range(4):
        found[f"networks.0.layers.{k}.w"] = arrays[f"fitting.0.{k}.weight"]
        found[f"networks.0.layers.{k}.b"] = arrays.get(f"fitting.0.{k}.bias", 0.0)
    return found


def write_checkpoint(grade: Grade, path: Path) -> Path:
    """The model that dpa4c_grades.py writes, for both programs."""
    shape = {"channels": grade.channels, "lmax": grade.lmax, "radial_modes": grade.modes}
    fitting = {"neuron": [grade.fitting_width] * 3, "activation_function": "silu"}
    script = {
        "type_map": TYPE_MAP.split(),
        "descriptor": {"type": "dpa4c", "rcut": RCUT, "precision": "float32", **shape},
        "fitting_net": {"resnet_dt": False, "precision": "float32", **fitting},
    }
    state = ModelWrapper(get_model(copy.deepcopy(script)), model_params=script).state_dict()
    tensors = tensors_of(write_model(grade, path.with_suffix(".envmat"), seed=1))
    for name, ending in itertools.product(state, tensors):
        if name.endswith(ending):
            state[name].copy_(torch.as_tensor(tensors[ending]))
    torch.save({"model": state}, path)
    return path


def write_attention(path: Path) -> Path:
    """DPA-1 as in DeePMD-kit's water example, untrained, with the statistics of water."""
    script = water_model("dpa1")
    script["descriptor"]["precision"] = script["fitting_net"]["precision"] = "float32"
    model = get_pytorch_model(copy.deepcopy(script))
    model.get_descriptor().se_atten.stddev[:] = torch.tensor([0.14, 0.085, 0.085, 0.085])
    torch.save({"model": PytorchWrapper(model, model_params=script).state_dict()}, path)
    return path


def write_message_passing(layers: int, path: Path) -> Path:
    script = message_passing_model(layers)
    model = get_pytorch_model(copy.deepcopy(script))
    torch.save({"model": PytorchWrapper(model, model_params=script).state_dict()}, path)
    return path


def water(tiles: int, type_map: tuple[str, ...]) -> tuple[Host, Host, Host]:
    coord, cell = (np.load(WATER / f"set.000/{n}.npy")[0].reshape(-1, 3) for n in ("coord", "box"))
    coord, cell = coord.astype(float), cell.astype(float)
    shifts = np.array([*itertools.product(range(tiles), repeat=3)]) @ cell
    numbers = np.array([type_map.index(name) for name in ("O", "H")], np.int32)
    atype = np.tile(numbers[np.loadtxt(WATER / "type.raw", int)], tiles**3)
    return (coord + shifts[:, None]).reshape(1, -1, 3), atype, tiles * cell[None]


def compare(m: Machine, path: Path, tiles: int) -> None:
    ours = envmat.Potential(path, backend="cuda" if m.gpu else "cpu", threads=m.threads)
    theirs = DeepPot(
        str(path), no_jit=path.stem in LAYERS
    )  # TorchScript takes long to optimise those
    coord, atype, cell = water(tiles, ours.type_map)
    expected = theirs.eval(coord, cell, atype)[1]
    error = np.abs(ours(coord, atype, cell).force - expected).max() / max(np.abs(expected).max(), 1)
    if not error <= ACCURACY:
        raise AssertionError(f"{path}: the forces differ by {error:.1e}")
    peer = m.microseconds(lambda: theirs.eval(coord, cell, atype)) / len(atype)
    own = m.microseconds(lambda: ours(coord, atype, cell)) / len(atype)
    figures = f"{len(atype):8}{peer:12.3f}{own:12.3f}{peer / own:8.1f}{error:12.0e}"
    print(f"{path.name:16}{PATHS.get(path.suffix, path.suffix):18}{figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    known = (
        f"files with O and H; or with random weights: attention, {', '.join([*GRADES, *LAYERS])}"
    )
    parser.add_argument("models", nargs="+", help=known)
    parser.add_argument("--tiles", type=int, default=2, help="of 192 atoms, along each axis")
    parser.add_argument("--threads", type=int, default=1, help="on the host, for both")
    parser.add_argument("--seconds", type=float, default=1, help="spent on each figure")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    m = Machine(torch.cuda.is_available(), "float64", options.threads, options.seconds, Path())
    print(torch.cuda.get_device_name() if m.gpu else f"CPU, {m.threads} threads")
    print("Times are in µs an atom, from arrays on the host and back.")
    print("model           DeePMD-kit's path    atoms  DeePMD-kit      envmat   ratio  difference")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.models:
            path = Path(folder, f"{name}.pt")
            if name in GRADES:
                write_checkpoint(GRADES[name], path)
            elif name == "attention":
                write_attention(path)
            elif name in LAYERS:
                write_message_passing(LAYERS[name], path)
            compare(m, path if path.exists() else Path(name), options.tiles)


if __name__ == "__main__":
    main()
