"""Uses the Python names, arguments, pickles and command-line flags that release 0.2.0 added, with
the model of program.c on two atoms that are 2 apart. Run it in an empty folder."""

import importlib.util
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
from ase import Atoms
from numpy.testing import assert_allclose

import envmat
from envmat import EnvMat, Evaluation, FrameError, Potential, save_model

COORD, ATYPE, CELL = np.array([[[0.0, 0, 0], [2, 0, 0]]]), np.array([0, 0]), 20 * np.eye(3)
FORCE = [[[-0.5, 0, 0], [0.5, 0, 0]]]


def assert_near(actual, expected):
    assert_allclose(actual, expected, rtol=0, atol=1e-4)


def save(path, weight):
    part = {"kind": "se_e2_a", "selection": "by_type", "rcut": 6.0, "rcut_smth": 3.0, "sel": [1]}
    part |= {"axis_neuron": 1, "davg": np.zeros((1, 4)), "dstd": np.ones((1, 4)), "network": [[0]]}
    arrays = {f"descriptor.0.{name}": value for name, value in part.items()}
    arrays |= {"descriptor.0.embedding.0.0.weight": [[1.0]], "type_map": "Cu"}
    arrays |= {"fitting.network": [0], "fitting.0.0.weight": [[weight], [1.0]]}
    save_model(path=path, arrays=arrays | {"fparam.mean": [0.0], "fparam.scale": [1.0]})


def pair():
    return Atoms("Cu2", COORD[0], cell=CELL, pbc=True, info={"fparam": [10]})


def potentials():
    settings = {"type_map": ["Cu"], "types": ["Cu"], "backend": "cpu", "device": None, "threads": 1}
    pot = Potential(model=["a.envmat", "b.envmat"], precision="mixed", strict=True, **settings)
    assert (pot.type_map, pot.rcut, pot.sel, pot.precision) == (("Cu",), 6, (1,), "mixed")
    assert (pot.nmembers, pot.nfparam, pot.naparam) == (2, 1, 0)
    assert max(pot.energy_error, pot.force_error) < 1e-4
    names = ["atom_energy", "atom_virial", "descriptor", "frame_status", "deviation"]
    names += ["atom_deviation", "member_energy", "member_force", "member_virial"]
    r = pot(coord=COORD, atype=ATYPE, cell=CELL, pbc=[True] * 3, fparam=[10], outputs=names)
    assert isinstance(r, Evaluation) and all(getattr(r, name) is not None for name in names)
    assert_near(r.force, FORCE)
    assert_near([r.energy[0], r.virial[0, 0, 0], r.deviation[0, 3]], [20.25, 1, 0.5])
    options = {"relative": 1, "relative_virial": 1, "deterministic": True, "aparam": None}
    r = pot(COORD, ATYPE, fparam=[[0]], outputs=["deviation"], wait=False, **options)
    assert pot.wait().min_distance == 2
    assert_near(r.deviation[0, 3], 0.25)
    r = pot(COORD[0], ATYPE, natoms=[1], nghost=1, candidates=([0, 1], [1]), fparam=[0])
    assert_near(r.energy, [0.125])
    try:
        pot(0 * COORD, ATYPE, fparam=[0])
        raise AssertionError("coincident atoms were taken")
    except FrameError as fault:
        assert isinstance(pickle.loads(pickle.dumps(fault)).outputs, Evaluation)
    assert EnvMat(6, 3, [1], device=None)(COORD, ATYPE).em[0, 0, 0, 0] == 0.5


def simulations():
    atoms, levels = pair(), {"relative": 1, "relative_virial": 1}
    atoms.calc = envmat.ase.Calculator(["a.envmat", "b.envmat"], names={"Cu": "Cu"}, **levels)
    assert_near([atoms.get_forces()], FORCE)
    assert_near([atoms.get_potential_energies()[0], 8000 * atoms.get_stress()[0]], [10.125, -1])
    assert_near(atoms.calc.get_property("deviation", atoms)[3], 0.25)
    if importlib.util.find_spec("torch_sim"):
        import torch
        import torch_sim as ts

        model = envmat.torchsim.Model("a.envmat", device="cpu", dtype=torch.float64, fparam=[10])
        assert_near(ts.static([pair()], model)[0]["potential_energy"], 20.25)


def pickles():
    """Release 0.2.0 wrote the file: EnvMat(6, 3, [1], dstd=[[2, 2, 2, 2]]) and its outputs; the
    ensemble above, in mixed mode, and its result; a Potential that makes its tables for each call's
    types; and atoms with their calculator."""
    stored = Path(__file__).with_name("stored.pickle").read_bytes()
    op, out, pot, r, of_four_types, atoms = pickle.loads(stored)
    assert op(COORD, ATYPE).em[0, 0, 0, 0] == out.em[0, 0, 0, 0] == 0.25
    assert_near(op.forces(out, np.eye(1, 8).reshape(out.em.shape)).force[0, 1, 0], 0.125)
    again = pot(COORD, ATYPE, fparam=[10], outputs=["deviation"])
    assert pot.precision == "mixed" and again.report == r.report
    assert_near([again.deviation, pickle.loads(pickle.dumps(r)).deviation], [r.deviation] * 2)
    assert_near([again.force, r.force], [FORCE] * 2)
    assert of_four_types.type_map == ("H", "C", "N", "O")
    assert_near(pickle.loads(pickle.dumps(of_four_types))(COORD, [1, 3]).energy, [0.25 / 16])
    assert_near(atoms.get_potential_energy(), 20.25)
    atoms.positions[1, 0] = 1
    assert_near(atoms.get_potential_energy(), 24)


def command(line):
    words = [sys.executable, "-m", "envmat", *line.split()]
    return subprocess.run(words, stdout=subprocess.PIPE, text=True, check=True).stdout


def command_line():
    assert "se_e2_a" in command("info a.envmat --type-map Cu --types Cu")
    command("convert a.envmat -o c.envmat --type-map Cu --types Cu")
    Path("pair").write_text("2\nREF_energy=21.25\nCu 0 0 0\nCu 2 0 0\n")
    common = "--format extxyz --pbc F,F,F --type-map Cu --fparam 10 --backend cpu --threads 1"
    options = "--json --prefix REF_ --worst 1 --plot p.png --precision mixed"
    found = json.loads(command(f"test c.envmat pair {common} {options}"))
    assert_near([found["rmse_e"], found["mae_ea"], found["worst"][0]["frame"]], [1, 0.5, 0])
    options = "--frequency 10 --atomic --relative 1 --relative-v 1 --trust 0.1 0.3 --select s.xyz"
    printed = command(f"deviation a.envmat b.envmat --data pair {common} {options} -o devi.out")
    assert "1 candidates" in printed and Path("s.xyz").read_text().startswith("2\n")
    assert_near(np.loadtxt("devi.out")[[0, 4, 8, 9]], [0, 0.25, 0.25, 0.25])

    box = "".join(f"0 20 {axis}lo {axis}hi\n" for axis in "xyz")
    Path("a.lmp").write_text(f"\n2 atoms\n1 atom types\n{box}\nAtoms\n\n1 1 0 0 0 0\n2 1 0 2 0 0\n")
    Path("input.yaml").write_text("model:\n  descriptor: {type: se_e2_a, sel: auto}\n")
    found = json.loads(command("stat a.lmp --atom-style charge --params input.yaml --json"))
    assert (found["max_neighbors"], found["min_distance"]) == ([1], 2) and "warnings" in found


if __name__ == "__main__":
    save("a.envmat", 1.0)
    save("b.envmat", 3.0)
    potentials()
    simulations()
    pickles()
    command_line()
    print("done")
