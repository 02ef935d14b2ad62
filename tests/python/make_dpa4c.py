"""make_dpa4c.py FOLDER [CHECKPOINT]: has DeePMD-kit's exportable back end write the models of
dpa4c_cases.py with random weights, and its own results for each as NAME.npz. With the published
checkpoint, it writes only that model's results for many chemistries."""

import copy
import json
import os
import sys
import zipfile
import zlib

import dpa4c_cases as cases
import numpy as np
import torch
from deepmd.dpmodel.utils.neighbor_graph import build_neighbor_graph
from deepmd.dpmodel.utils.serialization import save_dp_model
from deepmd.infer import DeepPot
from deepmd.pt_expt.model.get_model import get_model
from deepmd.pt_expt.model.model import BaseModel
from deepmd.pt_expt.train.wrapper import ModelWrapper
from deepmd.pt_expt.utils.serialization import _numpy_to_json_serializable
from deepmd.utils.argcheck import model_args

RESULTS = ("energy", "force", "virial", "atom_energy", "atom_virial")
SCHEMA = model_args()
FIXED = ("gram_scale", "probe_scale", "coupling", "min_nbor", "default_fparam", "mean", "stddev")
# Of the published model's arrays. Other matrices spread as 1.5 over the root of their rows.
SPREADS = {
    "adam_type_embedding": 0.16,
    "radial_embedding.layers.0.w": 1.5,
    "radial_embedding.layers.1.w": 0.5,
    "radial_mode_head.w": 0.3,
    "pair_film.network.layers.0.w": 1.0,
    "pair_film.network.layers.1.w": 0.7,
    "charge_spin_embedding.network.layers.0.w": 1.0,
}


def random_values(name, fresh, random):
    if name.endswith("adam_freqs"):
        return fresh + random.normal(0, 0.1, fresh.shape)
    if name.endswith(("idt", "std")):
        return random.uniform(0.4, 1.3, fresh.shape)
    if name.endswith(("bias_atom_e", "out_bias")):
        return random.uniform(-20, -2, fresh.shape)
    usual = 1.5 / np.sqrt(len(fresh)) if name.endswith(".w") else 0.5
    spread = next((s for ending, s in SPREADS.items() if name.endswith(ending)), usual)
    return random.normal(0, spread, fresh.shape)


def source(name):
    return np.random.default_rng(zlib.crc32(name.encode()))


def built(name, config):
    """With random weights, and calibrated on the frames, so that energies are of a usual size."""
    config = SCHEMA.normalize_value(copy.deepcopy(config), trim_pattern="_*")
    model, random = get_model(copy.deepcopy(config)), source(name)
    for key, tensor in model.state_dict().items():
        if tensor.is_floating_point() and tensor.numel() and not any(w in key for w in FIXED):
            tensor.copy_(torch.tensor(random_values(key, tensor.numpy(), random)))
    if name not in cases.REFUSED:
        given = cases.frames(config)
        sample = {"coord": given["coord"], "box": given["cell"]}
        sample |= {"atype": np.tile(given["atype"], (4, 1)), "charge_spin": cases.STATES}
        descriptor = model.get_descriptor()
        descriptor.compute_input_stats([sample])
        descriptor.mean += descriptor.stddev * torch.tensor(
            random.normal(0, 0.05, descriptor.dim_out)
        )
        descriptor.stddev *= torch.tensor(random.uniform(0.8, 1.3, descriptor.dim_out))
    return model.eval(), config


def write_checkpoint(path, model, config):
    """Training keeps the averaged weights beside the model's, which are those that run."""
    state = ModelWrapper(model, model_params=config).state_dict()
    averaged = {key: 2 * t for key, t in state.items() if key.endswith("out_bias")}
    torch.save({"model": state, "ema": {"decay": 0.999, "model": averaged}}, path)


def write_tree(path, model, config, form="graph"):
    """A .pt2 gets only the members that envmat reads, since compiling one takes a minute."""
    root = {"model": model.serialize(), "model_def_script": config}
    if not path.endswith(".pt2"):
        return save_dp_model(path, root)
    text = json.dumps(_numpy_to_json_serializable(root), separators=(",", ":"))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("model/extra/model.json", text)
        archive.writestr("model/extra/metadata.json", json.dumps({"lower_input_kind": form}))


def evaluated(potential, coord, cell, atype, **more):
    return dict(zip(RESULTS, potential.eval(coord, cell, atype, atomic=True, **more), strict=True))


def descriptor_of(model, coord, cell, atype, charge_spin=None, **_):
    atype = np.tile(atype, (len(coord), 1))
    coord, atype, cell = map(torch.tensor, (coord, atype, cell))
    pairs = model.atomic_model.pair_excl
    graph = build_neighbor_graph(coord, atype, cell, model.get_rcut(), pair_excl=pairs)
    state = None if charge_spin is None else torch.tensor(charge_spin)
    values, _ = model.get_descriptor().call_graph(graph, atype.ravel(), charge_spin=state)
    return values.detach().numpy().reshape(*atype.shape, -1)


def write_case(name, config):
    model, config = built(name, config)
    write_checkpoint(f"{name}.pt", model, config)
    given = cases.frames(config)
    results = evaluated(DeepPot(f"{name}.pt"), **given)
    np.savez(name, **given, **results, descriptor=descriptor_of(model, **given))
    if "pt" not in cases.FORMATS[name]:
        os.remove(f"{name}.pt")
    for suffix in set(cases.FORMATS[name]) - {"pt"}:
        write_tree(f"{name}.{suffix}", model, config)
    if name in cases.COMPRESSED:
        model.get_descriptor().enable_compression(0, table_stride_1=0.05)
        write_tree(f"{name}.compressed.dp", model, config)
        write_tree(f"{name}.compressed.pt2", model, config, "dpa4c_canonical")


def write_zbl(name, case, of_term, of_sum):
    """No training script gives this sum, so it is put together from DeePMD-kit's classes."""
    from deepmd.dpmodel.atomic_model.inner_potential import InnerPotentialAtomicModel
    from deepmd.dpmodel.atomic_model.linear_atomic_model import LinearEnergyAtomicModel
    from deepmd.dpmodel.model.base_model import BaseModel as NumPyModel

    model, config = built(case, cases.CASES[case])
    learnt = NumPyModel.deserialize(model.serialize()).atomic_model
    term = InnerPotentialAtomicModel(cases.TYPE_MAP, "zbl", model.get_rcut(), 999999, **of_term)
    terms = [term, learnt] if of_term else [learnt, term]
    both = LinearEnergyAtomicModel(terms, cases.TYPE_MAP, "sum", **of_sum)
    for each in (term, both):
        each.out_bias = source(name).uniform(-2, 2, each.out_bias.shape)
    model = BaseModel.deserialize(both.serialize()).eval()
    for suffix in ("dp", "pt2"):
        write_tree(f"{name}.{suffix}", model, {})
    given = cases.frames(config)
    inputs = {key: torch.tensor(values) for key, values in given.items()}
    frames = inputs.pop("coord"), inputs.pop("atype").repeat(4, 1), inputs.pop("cell")
    results = model(frames[0].requires_grad_(), *frames[1:], **inputs, do_atomic_virial=True)
    np.savez(name, **given, **{key: results[key].detach().numpy() for key in RESULTS})


def write_heads():
    made = {head: built(head, config) for head, config in cases.HEADS.items()}
    script = {"model_dict": {head: config for head, (_, config) in made.items()}, "shared_dict": {}}
    models = {head: model for head, (model, _) in made.items()}
    models["second"].get_descriptor().share_params(models["first"].get_descriptor(), 0)
    write_checkpoint("heads.pt", models, script)
    for head, config in cases.HEADS.items():
        given = cases.frames(config)
        np.savez(head, **given, **evaluated(DeepPot("heads.pt", head=head), **given))


def write_chemistries(checkpoint):
    potential = DeepPot(checkpoint)
    for k, atoms in enumerate(cases.chemistries()):
        given = {"coord": atoms.positions[None], "cell": atoms.cell.array[None]}
        given["atype"] = atoms.numbers - 1
        np.savez(str(k), **given, **evaluated(potential, **given))


def main(folder, checkpoint=None):
    os.chdir(folder)
    if checkpoint:
        return write_chemistries(checkpoint)
    for name, config in cases.CASES.items():
        write_case(name, config)
    for name, parts in cases.WITH_ZBL.items():
        write_zbl(name, *parts)
    write_heads()
    for name, (config, _) in cases.REFUSED.items():
        model, config = built(name, config)
        write_checkpoint(f"{name}.pt", model, config)
        write_tree(f"{name}.dp", model, config)


if __name__ == "__main__":
    main(*sys.argv[1:])
