"""make_dpa3.py FOLDER: has DeePMD-kit write the models of dpa3_cases.py with random weights, and
its own results for a file as FILE.npz."""

import os
import sys

import dpa3_cases as cases
import numpy as np
import torch
from deepmd.infer import DeepPot
from deepmd.pt_expt.model.model import BaseModel
from make_dpa4c import evaluated, write_tree
from make_models import (
    frames,
    missing,
    normalised,
    pytorch_model,
    write_checkpoint,
    write_converted,
)


def save_results(path, config, head=None):
    given, options = frames(config["fitting_net"]), config["descriptor"]
    if options["add_chg_spin_ebd"] and not options["default_chg_spin"]:
        given["charge_spin"] = np.array(cases.STATES, float)
    potential = DeepPot(str(path), head=head, auto_batch_size=False, no_jit=True)
    results = evaluated(potential, **given)
    del results["atom_virial"]  # DeePMD-kit's depend on how the atoms are wrapped into the cell
    if "exportable" not in path.name and not options["add_chg_spin_ebd"]:
        more = {name: given[name] for name in ("fparam", "aparam") if name in given}
        frame = (given[name] for name in ("coord", "cell", "atype"))
        results["descriptor"] = potential.eval_descriptor(*frame, **more)
    np.savez(f"{head or path}.npz", **given, **results)


def write_case(config, path, random):
    model = pytorch_model(config, random)
    write_checkpoint(model, config, path)
    write_converted(model, config, path.with_suffix(".dp"))
    if path.stem in cases.REFUSED:
        return
    save_results(path, config)
    if path.stem in cases.SCRIPTED:
        torch.jit.save(torch.jit.script(model), path.with_suffix(".pth"))
    if path.stem in cases.EXPORTABLE:
        other, file = BaseModel.deserialize(model.serialize()), path.with_suffix(".exportable.pt")
        write_checkpoint(other, config, file, "pt_expt")
        write_tree(f"{path.stem}.pt2", other, config, "nlist")
        save_results(file, config)


def write_heads(path, random):
    configs = {head: normalised(config) for head, config in cases.HEADS.items()}
    models = {head: pytorch_model(config, random) for head, config in configs.items()}
    models["second"].get_descriptor().share_params(models["first"].get_descriptor(), 0, True)
    for number, model in enumerate(models.values()):
        model.set_case_embd(number)
    write_checkpoint(models, {"model_dict": configs, "shared_dict": {}}, path)
    for head, config in configs.items():
        save_results(path, config, head)


def main(folder):
    os.chdir(folder)
    refused = {name: config for name, (config, _) in cases.REFUSED.items()}
    for name, config in (cases.CASES | refused).items():
        for path, random in missing(f"{name}.pt"):
            write_case(normalised(config), path, random)
    for path, random in missing("heads.pt"):
        write_heads(path, random)


if __name__ == "__main__":
    main(*sys.argv[1:])
