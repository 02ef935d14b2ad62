"""deepmd_script.py MODELS RESULTS.npz: a user's script. The tests also run it with one word of its
imports changed."""

import sys
from pathlib import Path

import dpdata
import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator
from ase.optimize import BFGS
from deepmd import DeepPotential
from deepmd.calculator import DP
from deepmd.driver import DPDriver
from deepmd.infer import DeepEval, calc_model_devi
from deepmd.infer.deep_pot import DeepPot


def results(folder, table):
    random = np.random.default_rng(1)
    coord = np.array(list(np.ndindex(3, 3, 3))) * 3.4 + random.uniform(-0.4, 0.4, (3, 27, 3))
    cell, atype = np.tile(np.eye(3) * 10.2, (3, 1, 1)), random.permutation(27) % 3
    flat = coord.reshape(3, -1), cell.reshape(3, 9), atype.tolist()
    a, b = DeepPot(folder / "a.pb"), DeepEval(str(folder / "b.pb"), auto_batch_size=False)
    yield "frames", a.eval(*flat)
    yield "atomic", a.eval(coord, cell, atype, True)
    yield "one", a.eval(coords=coord[0], cells=cell[0], atom_types=atype)
    yield "cluster", a.eval(coord, None, atype, atomic=True)
    yield "descriptor", [a.eval_descriptor(*flat)]

    both = DeepPotential(str(folder / "params.pb"))
    fparam, aparam = random.normal(size=(3, 2)), random.normal(size=(3, 27, 3))
    yield "parameters", both.eval(*flat, fparam=fparam, aparam=aparam.reshape(3, -1))
    yield "shared by frames", both.eval(*flat, fparam=fparam[0], aparam=aparam[0])
    yield "shared by atoms", both.eval(*flat, fparam=fparam[0].tolist(), aparam=aparam[0, 0])
    with DeepPot(str(folder / "strip.pth")) as scripted:
        mixed = np.stack([atype, (atype + 1) % 3, atype % 2])
        yield "mixed", scripted.eval(coord, cell, mixed, True, mixed_type=True)
    yield "head", DeepPot(str(folder / "heads.pt"), head="salt").eval(*flat)
    charged = DeepPot(str(folder / "charged.pt"))
    yield "charged", charged.eval(*flat, charge_spin=np.array([[1, 2], [0, 1], [-1, 2]]))
    for k, m in enumerate((a, both, charged)):
        facts = [m.get_rcut(), m.get_ntypes(), m.get_dim_fparam(), m.get_dim_aparam(), m.has_spin]
        facts += [m.has_chg_spin_ebd(), m.has_default_chg_spin()]
        facts += [m.get_ntypes_spin(), *" ".join(m.get_type_map()).encode()]
        yield f"facts {k}", [np.array(facts, float)]

    yield "deviation", [calc_model_devi(*flat, [a, b], table, 10)]
    levels = {"relative": 0.3, "relative_v": 0.02, "atomic": True}
    first = coord[:1], cell[:1], atype  # with relative_v, DeePMD-kit fails on several frames
    yield "relative", [calc_model_devi(*first, [a, b, a], fname=table, **levels)]
    labels = dict(zip(("energy", "force", "virial"), b.eval(*first), strict=True))
    yield "labels", [calc_model_devi(*first, [a, b], real_data=labels, **levels)]

    atoms = Atoms([["O", "H", "Na"][t] for t in atype], coord[0], cell=cell[0], pbc=True)
    atoms.info |= {"fparam": fparam[0], "aparam": aparam[0]}
    atoms.calc = DP(folder / "params.pb", label="run/x", type_dict={"H": 0, "Na": 1, "O": 2})
    assert isinstance(atoms.calc, Calculator) and atoms.calc.name == "DP"
    assert atoms.calc.directory == "run" and atoms.calc.dp.get_ntypes() == 3
    # With random weights the virial is not symmetric, and DeePMD-kit then takes one triangle.
    yield "type_dict", [atoms.get_forces(), atoms.get_stress()[:3], atoms.calc.results["virial"]]
    atoms.info = {}
    DP(model=str(folder / "heads.pt"), head="water", atoms=atoms)
    BFGS(atoms, logfile=None).run(steps=3)
    yield "relaxed", [atoms.positions, atoms.get_potential_energy(force_consistent=True)]

    data = {"atom_names": ["Na", "O", "H"], "atom_numbs": [9] * 3, "atom_types": atype}
    data |= {"coords": coord, "cells": cell, "orig": np.zeros(3)}
    for nopbc in (False, True):
        labelled = dpdata.System(data=data | {"nopbc": nopbc}).predict(driver=DPDriver(a))
        yield f"dpdata {nopbc}", [labelled[name] for name in ("energies", "forces", "virials")]


if __name__ == "__main__":
    found = results(Path(sys.argv[1]), sys.argv[2] + ".out")
    np.savez(sys.argv[2], **{f"{n} {k}": a for n, arrays in found for k, a in enumerate(arrays)})
