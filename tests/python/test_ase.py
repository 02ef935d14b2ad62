"""The calculator under ASE's own optimisers, filters, dynamics and writers."""

import pickle
import sys

import ase.io
import numpy as np
import pytest
from ase import Atoms, units
from ase.build import bulk, fcc111
from ase.calculators.calculator import PropertyNotImplementedError
from ase.calculators.fd import calculate_numerical_forces, calculate_numerical_stress
from ase.filters import FrechetCellFilter, UnitCellFilter
from ase.md.nptberendsen import NPTBerendsen
from ase.md.verlet import VelocityVerlet
from ase.optimize import BFGS, FIRE
from potential_support import COPPER, every_backend, potential
from support import assert_close, run
from toy_models import lattice, toy_model

from envmat import FrameError, Potential
from envmat.ase import Calculator


@pytest.fixture(scope="module")
def model():
    return Potential(COPPER)


def crystal(model, repeat=1):
    atoms = bulk("Cu", a=3.7, cubic=True).repeat(repeat)
    atoms.set_cell(atoms.cell @ [[1, 0.03, 0], [0, 0.98, 0.02], [0.01, 0, 1]], scale_atoms=True)
    atoms.rattle(0.05, seed=1)
    atoms.calc = Calculator(model)
    return atoms


def mixture(symbols):
    coord, cell = lattice()
    return Atoms(np.resize(symbols, 27), coord[0], cell=cell[0], pbc=True)


@every_backend
def test_forces_and_stress_are_the_energys_derivatives(backend):
    atoms = crystal(potential(COPPER, backend))
    assert_close(atoms.get_forces(), calculate_numerical_forces(atoms, 1e-4), 1e-6)
    assert_close(atoms.get_stress(), calculate_numerical_stress(atoms, 1e-5), 1e-6)
    assert_close(atoms.get_stresses().sum(0), atoms.get_stress())
    assert atoms.get_stresses(voigt=False).shape == (4, 3, 3)
    energy = atoms.get_potential_energy(force_consistent=True)
    assert atoms.get_potential_energies().sum() == pytest.approx(energy, abs=1e-12)
    assert atoms.get_properties(["energy", "stresses"])["energy"] == pytest.approx(energy)


@pytest.mark.parametrize(("optimiser", "kind"), [(BFGS, FrechetCellFilter), (FIRE, UnitCellFilter)])
def test_a_relaxation_finds_coppers_lattice(model, optimiser, kind, tmp_path):
    atoms = crystal(model)
    assert optimiser(kind(atoms), logfile=None, trajectory=tmp_path / "a.traj").run(1e-3, 400)
    assert atoms.cell.cellpar() == pytest.approx([3.615] * 3 + [90] * 3, rel=3e-3)
    ase.io.write(tmp_path / "a.xyz", atoms)
    for name in ("a.traj", "a.xyz"):
        stored = ase.io.read(tmp_path / name).get_potential_energy()
        assert stored == pytest.approx(atoms.get_potential_energy()) == pytest.approx(-14.16, 3e-3)


def test_dynamics(model):
    atoms, totals = crystal(model, 2), []
    dynamics = VelocityVerlet(atoms, 2 * units.fs)
    dynamics.attach(lambda: totals.append(atoms.get_total_energy()))
    dynamics.run(100)
    assert np.ptp(totals) < 0.01 * atoms.get_kinetic_energy()
    settings = {"pressure_au": 0, "compressibility_au": 1, "taup": 40 * units.fs}
    NPTBerendsen(atoms, 2 * units.fs, temperature_K=50, **settings).run(100)
    assert atoms.get_volume() ** (1 / 3) / 2 == pytest.approx(3.615, abs=0.02)


def test_slabs_and_clusters(model):
    slab = fcc111("Cu", (2, 2, 3), a=3.615)
    slab.calc = Calculator(model)
    energy = slab.get_potential_energy()
    with pytest.raises(PropertyNotImplementedError, match="three cell vectors"):
        slab.get_stress()
    slab.center(vacuum=0.5, axis=2)  # which is not periodic
    assert slab.get_potential_energy() == pytest.approx(energy) and slab.get_stress()[0]
    slab.pbc = False
    assert slab.get_potential_energy() > energy + 1
    with pytest.raises(PropertyNotImplementedError, match="periodicity"):
        slab.get_stresses()
    assert Calculator(model).get_forces(Atoms()).shape == (0, 3)


def test_types_go_by_element(tmp_path):
    atoms, path = mixture(["H", "O", "O"]), toy_model(tmp_path / "m.envmat", ["OW", "Na", "H"])
    right = Potential(path)(atoms.positions, np.resize([2, 0, 0], 27), atoms.cell.array).force
    assert_close(Calculator(path, names={"O": "OW"}).get_forces(atoms), right)
    with pytest.raises(ValueError, match="has no O; its types are OW Na H"):
        Calculator(path).get_forces(atoms)
    for names in ({"O": "O"}, {"OW": "OW"}):
        with pytest.raises(ValueError, match="name"):
            Calculator(path, names=names)
    unnamed = toy_model(tmp_path / "u.envmat", 3)
    with pytest.raises(ValueError, match="give type_map"):
        Calculator(unnamed)
    assert_close(Calculator(unnamed, type_map=["O", "Na", "H"]).get_forces(atoms), right)
    with pytest.raises(ValueError, match="give precision when"):
        Calculator(Potential(path), precision="mixed")


def test_every_change_is_noticed(tmp_path):
    path = toy_model(tmp_path / "m.envmat", ["O", "H"], nfparam=1, naparam=1)
    atoms = mixture(["H", "O"])
    atoms.info["fparam"], atoms.arrays["aparam"] = np.zeros(1), np.zeros(27)
    atoms.calc, seen = Calculator(path), set()
    changed = atoms.info["fparam"], atoms.arrays["aparam"], atoms.positions, atoms.cell.array
    for array, value in zip((*changed, atoms.numbers, atoms.pbc), (1, 1, 1, 8, 8, 0), strict=True):
        array.flat[0] = value
        assert atoms.calc.calculation_required(atoms, ["energy"])
        seen.add(atoms.get_potential_energy())
        assert not atoms.calc.calculation_required(atoms, ["energy", "forces", "stress"])
        assert atoms.get_potential_energy() == pytest.approx(
            Calculator(path).get_potential_energy(atoms)
        )
    assert len(seen) == 6
    assert_close(pickle.loads(pickle.dumps(atoms)).get_stresses(), atoms.get_stresses())
    atoms.positions[1] = atoms.positions[0]
    for _ in range(2):
        with pytest.raises(FrameError):
            atoms.get_forces()


def test_atomic_parameters_go_with_their_atoms(tmp_path):
    calculator = Calculator(toy_model(tmp_path / "m.envmat", ["O", "H"], naparam=2))
    atoms, values = mixture(["H", "O"]), np.random.default_rng(0).normal(size=(27, 2))
    atoms.set_array("aparam", values)
    expected = calculator.get_forces(atoms)
    assert_close(calculator.get_forces(atoms[::-1])[::-1], expected)
    atoms.arrays["aparam"] = values.T
    with pytest.raises(ValueError, match="aparam has shape"):
        calculator.get_forces(atoms)
    del atoms.arrays["aparam"]
    atoms.info["aparam"] = values  # where DeePMD-kit's calculator looks
    assert_close(calculator.get_forces(atoms), expected)


def test_the_deviation(model, tmp_path):
    paths = [toy_model(tmp_path / f"{k}.envmat", ["O", "H"], seed=k) for k in range(2)]
    atoms = mixture(["H", "O"])
    first, second = (Calculator(path).get_forces(atoms) for path in paths)
    atoms.calc = Calculator(paths)
    assert_close(atoms.get_forces(), first, 1e-7)
    by_atom = np.linalg.norm(first - second, axis=1) / 2
    assert atoms.calc.get_property("deviation", atoms)[3] == pytest.approx(by_atom.max())
    assert_close(atoms.calc.results["atom_deviation"], by_atom, 1e-7)
    ase.io.write(tmp_path / "a.xyz", atoms)
    with pytest.raises(PropertyNotImplementedError, match="two or more"):
        Calculator(model).get_property("deviation", bulk("Cu"))


def test_the_module_is_loaded_when_it_is_named():
    run(
        sys.executable,
        "-c",
        "import envmat; envmat.ase.Calculator; assert not hasattr(envmat, 'x')",
    )
