"""Has DeePMD-kit write three models and labelled systems to the current folder, and what its
commands, its calc_model_devi and its calculator give for them. make_models.py calls it."""

import json
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from ase import Atoms
from deepmd.calculator import DP
from deepmd.entrypoints.test import test
from deepmd.infer import DeepPot, calc_model_devi
from deepmd.infer.model_devi import make_model_devi
from deepmd.infer.model_test.ener import EnerTester
from deepmd.pt.model.model import get_model
from deepmd.pt.train.wrapper import ModelWrapper
from toy_models import lattice

TYPE_MAP = ["O", "H", "Na"]
MEMBERS = {
    "a.pt": ("float64", 4.3, [14, 14, 14]),
    "b.pt": ("float64", 5.0, [20, 18, 22]),
    "c.pt": ("float32", 3.5, [9, 10, 8]),
}
random = np.random.default_rng(0)


def write_model(path, precision, rcut, sel):
    descriptor = {"type": "se_e2_a", "rcut": rcut, "rcut_smth": 0.5, "sel": sel, "axis_neuron": 2}
    fitting = {"neuron": [8, 8], "numb_fparam": 2, "numb_aparam": 1}
    config = {
        "type_map": TYPE_MAP,
        "descriptor": descriptor | {"neuron": [3, 6], "precision": precision},
        "fitting_net": fitting | {"precision": precision},
    }
    model = get_model(config)
    for name, tensor in model.state_dict().items():
        leaf = name.rpartition(".")[2]
        if leaf in ("matrix", "bias", "idt", "bias_atom_e"):
            tensor.copy_(torch.tensor(random.normal(0, 0.6, tuple(tensor.shape))))
        elif leaf == "stddev":
            tensor.fill_(0.02)
    torch.save({"model": ModelWrapper(model, model_params=config).state_dict()}, path)


def write_system(folder, names, atype, nframes, periodic=True, virial=True):
    n, mixed = atype.shape[-1], atype.ndim == 2
    coord, cell = lattice(nframes, seed=n)
    arrays = {"coord": coord[:, :n], "box": cell, "energy": random.normal(size=nframes)}
    widths = {"force": 3 * n, "fparam": 2, "aparam": n} | ({"virial": 9} if virial else {})
    arrays |= {name: random.normal(size=(nframes, width)) for name, width in widths.items()}
    if mixed:
        arrays["real_atom_types"] = atype
    for k, rows in enumerate((slice(2), slice(2, None))):
        (folder / f"set.00{k}").mkdir(parents=True)
        for name, array in arrays.items():
            flat = array if array.ndim == 1 else array.reshape(nframes, -1)
            np.save(folder / f"set.00{k}" / name, flat[rows])
    np.savetxt(folder / "type.raw", np.zeros(n) if mixed else atype, "%d")
    (folder / "type_map.raw").write_text("\n".join(names))
    if not periodic:
        (folder / "nopbc").touch()
    return arrays


def errors(system):
    """Of `dp test`, whose last table is that of all systems."""
    quiet = {"datafile": None, "rand_seed": None, "detail_file": None}
    with mock.patch.object(EnerTester, "log_errors") as log:
        test(model="a.pt", system=system, numb_test=0, shuffle_test=False, atomic=False, **quiet)
    return {key: float(value) for key, (value, _) in log.call_args.args[0].items()}


@mock.patch("torch.jit.script", lambda model: model)  # which takes seconds for each file
def main():
    for path, member in MEMBERS.items():
        write_model(path, *member)
    atype = random.permutation(27) % 3
    a = write_system(Path("data/bulk"), TYPE_MAP, atype, 5)
    write_system(Path("data/cluster"), ["Na", "O"], np.arange(10) % 2, 3, periodic=False)
    write_system(Path("data/mixed"), TYPE_MAP[::-1], random.integers(3, size=(4, 20)), 4)
    write_system(Path("data/no_virial"), ["H"], np.zeros(8, int), 3, virial=False)
    systems = ["data", *map(str, Path("data").iterdir())]
    Path("errors.json").write_text(json.dumps({system: errors(system) for system in systems}))
    common = {"models": list(MEMBERS), "system": "data", "frequency": 10}
    make_model_devi(output="plain.out", **common)
    make_model_devi(output="relative.out", atomic=True, relative=0.3, **common)

    given = {"coord": a["coord"], "atype": atype, "cell": a["box"], "fparam": a["fparam"]}
    given["aparam"] = a["aparam"][..., None]
    members, found = [DeepPot(path) for path in MEMBERS], {}
    frames = a["coord"], a["box"], atype
    parameters = {name: a[name] for name in ("fparam", "aparam")}
    for count in (2, 3):
        table = calc_model_devi(*frames, members[:count], atomic=True, **parameters)
        found[f"plain_{count}"], found[f"relative_{count}"] = table[:, 1:], []
        for k in range(len(table)):  # its relative_v works on one frame only
            one = {name: values[k : k + 1] for name, values in a.items()}
            more = {name: one[name] for name in parameters} | {"relative": 0.3, "relative_v": 0.2}
            row = calc_model_devi(
                one["coord"], one["box"], atype, members[:count], atomic=True, **more
            )
            found[f"relative_{count}"].append(row[0, 1:])
    each = zip(*(member.eval(*frames, **parameters) for member in members), strict=True)
    found |= dict(zip(("member_energy", "member_force", "member_virial"), each, strict=True))
    atoms = Atoms([TYPE_MAP[t] for t in atype], a["coord"][0], cell=a["box"][0], pbc=True)
    atoms.info = {name: values[0] for name, values in parameters.items()}
    atoms.calc = DP("a.pt")
    for name in ("energy", "free_energy", "forces", "stress", "virial"):
        found[f"ase_{name}"] = atoms.calc.get_property(name, atoms)
    np.savez("given.npz", **given)
    np.savez("found.npz", **found)
