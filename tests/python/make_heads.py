"""make_heads.py FOLDER: has DeePMD-kit write the models of head_cases.py with random weights, and
its own results for each file as FILE.npz."""

import os
import sys

import dpa4c_cases
import head_cases as cases
import make_dpa4c
import make_graphs
import numpy as np
import torch
from deepmd.dpmodel.utils.neighbor_graph import build_neighbor_graph
from deepmd.dpmodel.utils.serialization import save_dp_model
from deepmd.infer import DeepEval
from deepmd.pt_expt.model.model import BaseModel
from deepmd.tf.env import default_tf_session_config
from deepmd.tf.utils.serialization import serialize_from_file
from make_models import (
    frames,
    missing,
    normalised,
    pytorch_model,
    write_checkpoint,
    write_converted,
)


def save_results(path, config):
    given, kind = frames(config["fitting_net"]), config["fitting_net"]["type"]
    frame = [given[name] for name in ("coord", "cell", "atype")]
    more = {name: given[name] for name in ("fparam", "aparam") if name in given}
    model = DeepEval(str(path), auto_batch_size=False)
    if kind in ("dos", "property"):
        names, results = "value atom_value", model.eval(*frame, atomic=True, **more)
    elif kind == "dipole" or path.suffix == ".pb":
        names = "value force virial atom_value atom_virial"
        results = model.eval_full(*frame, atomic=True, **more)
        if (
            path.suffix != ".pb"
        ):  # `dp --pt` has the atoms first, under a shape that has them second
            results = list(results)
            for k in (1, 4):
                results[k] = results[k].reshape(3, 27, 3, -1).swapaxes(1, 2)
    else:
        names = "value atom_value"
        results = [model.eval(*frame, atomic=atomic, **more) for atomic in (False, True)]
    np.savez(f"{path}.npz", **given, **dict(zip(names.split(), results, strict=True)))


def write_exportable(model, config, path):
    """This back end's DeepEval fails on polar and dos, so the model itself is called."""
    write_checkpoint(model, config, path, "pt_expt")
    given = frames(config["fitting_net"])
    inputs = {name: torch.tensor(values) for name, values in given.items()}
    frame = (
        inputs.pop("coord").requires_grad_(),
        inputs.pop("atype").repeat(3, 1),
        inputs.pop("cell"),
    )
    results = model.call_common(*frame, **inputs)
    (name,) = model.get_fitting_net().output_def().keys()
    value, atom_value = (results[key].detach().numpy() for key in (f"{name}_redu", name))
    np.savez(
        f"{path}.npz", **given, value=value.reshape(3, -1), atom_value=atom_value.reshape(3, 27, -1)
    )


def write_pytorch(config, path, random):
    model = pytorch_model(config, random)
    if path.stem in ("dpa3_dipole", "dpa3_polar"):
        model.get_fitting_net().bias_atom_e[:] = 0  # as training leaves them
    write_checkpoint(model, config, path)
    write_converted(model, config, path.with_suffix(".dp"))
    if path.stem in cases.SCRIPTED:
        torch.jit.save(torch.jit.script(model), path.with_suffix(".pth"))
    if path.stem in cases.EXPORTABLE:
        other = path.with_suffix(".exportable.pt")
        write_exportable(BaseModel.deserialize(model.serialize()).eval(), config, other)
    save_results(path, config)


def write_dpa4c(config, path):
    """DeepEval gives these a million slots an atom, so they run on a graph that is made here."""
    model, config = make_dpa4c.built(path.stem, config)
    make_dpa4c.write_checkpoint(path, model, config)
    make_dpa4c.write_tree(f"{path.stem}.dp", model, config)
    given = dpa4c_cases.frames(config)
    atype = torch.tensor(np.tile(given["atype"], (len(given["coord"]), 1)))
    coord, cell = (torch.tensor(given[name]) for name in ("coord", "cell"))
    graph = build_neighbor_graph(coord, atype, cell, model.get_rcut())
    found = model.atomic_model.forward_common_atomic_graph(graph, atype.ravel())
    values = found[model.get_fitting_net().var_name].detach().numpy().reshape(*atype.shape, -1)
    total = values.mean(1) if config["fitting_net"].get("intensive") else values.sum(1)
    np.savez(f"{path}.npz", **given, value=total, atom_value=values)


def write_graph(config, path, *steps):
    make_graphs.freeze(config, path, *steps)
    save_results(path, config)


def main(folder):
    os.chdir(folder)
    for name, config in cases.PYTORCH.items():
        for path, random in missing(f"{name}.pt"):
            write_pytorch(normalised(config), path, random)
    for name, config in cases.DPA4C.items():
        for path, _ in missing(f"{name}.pt"):
            write_dpa4c(config, path)
    default_tf_session_config.graph_options.rewrite_options.disable_meta_optimizer = True
    for name, config in cases.GRAPHS.items():
        for path, _ in missing(f"{name}.pb"):
            write_graph(config, path)
    for path, _ in missing(f"{cases.COMPRESSED}_compressed.pb"):
        write_graph(
            cases.GRAPHS[cases.COMPRESSED], path, make_graphs.compress(f"{cases.COMPRESSED}.pb")
        )
    for name in cases.CONVERTED:
        save_dp_model(f"{name}.from_pb.dp", serialize_from_file(f"{name}.pb"))


if __name__ == "__main__":
    main(*sys.argv[1:])
