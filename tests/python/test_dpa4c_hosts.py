"""DPA4C and charge_spin through ASE, TorchSim, the commands and LAMMPS."""

import json

import ase.io
import numpy as np
import pytest
from ase.build import bulk
from ase.filters import FrechetCellFilter
from ase.optimize import BFGS
from cli_support import envmat as command
from cli_support import refusal
from dpa4c_cases import TYPE_MAP
from dpa4c_support import made, results, systems
from lammps_cases import crystal, pair
from lammps_support import needs_plugin, read_dump
from pair_support import FORCES, check_frames
from pair_support import device as device
from pair_support import lmp as lmp
from potential_support import every_backend, potential, shared_model
from support import assert_close, need_gpu

from envmat import Potential
from envmat._model import load_model
from envmat.ase import Calculator


@every_backend
def test_ase_reads_the_state_from_info(backend):
    calculator, expected = Calculator(potential(made("charged.pt"), backend)), results("charged")
    for k, atoms in enumerate(frames := systems("charged")):
        assert_close(calculator.get_forces(atoms), expected["force"][k], 1e-7)
        energies = calculator.get_property("energies", atoms)
        assert_close(energies, expected["atom_energy"][k, :, 0], 1e-7)
    before = calculator.get_potential_energy(atoms := frames[0])
    atoms.info["charge_spin"][0] = 1
    assert abs(calculator.get_potential_energy(atoms) - before) > 0.01
    with pytest.raises(ValueError, match="takes none"):
        Calculator(made("plain.pt")).get_forces(atoms)
    with pytest.raises(ValueError, match="needs charge_spin"):
        calculator.get_forces(systems("plain")[0])


def test_ase_relaxes_crystals_with_the_published_model():
    calculator = Calculator(shared_model("dpa4c_air"))
    assert calculator.potential.precision == "mixed"
    # The lattice constants of PBE, on which it was trained.
    for name, structure, a in [
        ("MgO", "rocksalt", 4.25),
        ("Si", "diamond", 5.47),
        ("Cu", "fcc", 3.62),
    ]:
        atoms = bulk(name, structure, a=1.04 * a, cubic=True)
        atoms.calc = calculator
        assert BFGS(FrechetCellFilter(atoms), logfile=None).run(fmax=1e-3, steps=50)
        assert atoms.cell.lengths() == pytest.approx([a] * 3, rel=0.01)


@pytest.mark.parametrize("place", ["cpu", "cuda"])
def test_torchsim_keeps_each_state_with_its_system(place):
    if place == "cuda":
        need_gpu()
    ts = pytest.importorskip("torch_sim")
    from envmat.torchsim import Model, with_parameters

    model, frames = Model(made("charged.pt"), device=place), systems("charged")
    assert_close(model(model.state(frames))["energy"], results("charged")["energy"][:, 0], 1e-7)
    for k, atoms in enumerate(frames):
        atoms.info["fparam"] = [k / 3]
        del atoms[: 3 - k]
    batcher = ts.BinningAutoBatcher(model, memory_scales_with="n_atoms", max_memory_scaler=55)
    nve = with_parameters(getattr(ts, "Integrator", ts).nve)
    run = {"n_steps": 2, "temperature": 10, "timestep": 1e-5, "integrator": nve}
    end = ts.integrate(model.state(frames), model, autobatcher=batcher, **run)
    calculator = Calculator(made("charged.pt"))
    for atoms, moved, energy in zip(frames, end.to_atoms(), end.energy, strict=True):
        moved.info = atoms.info
        assert float(energy) == pytest.approx(calculator.get_potential_energy(moved), abs=1e-6)
    with pytest.raises(ValueError, match="takes none"):
        (plain := Model(made("plain.pt"), device=place))(plain.state(frames))


def write_system(folder, name):
    """With DeePMD-kit's results as its labels."""
    given = results(name)
    (folder / "set.000").mkdir()
    np.savetxt(folder / "type.raw", given["atype"], "%d")
    (folder / "type_map.raw").write_text(" ".join(TYPE_MAP))
    given["box"] = given["cell"]
    for key in given.keys() & {"coord", "box", "energy", "force", "virial", "charge_spin"}:
        np.save(folder / "set.000" / key, given[key].reshape(4, -1))
    return folder


def largest_error(*arguments):
    done = command("test", *arguments, "--json")
    assert done.status == 0, done.err
    return max(json.loads(done.out)[f"rmse_{key}"] for key in ("ea", "f", "va"))


def test_the_test_command(tmp_path):
    model, data = made("charged.pt2"), write_system(tmp_path, "charged")
    assert largest_error(model, data) < 1e-7
    assert largest_error(model, data, "--charge-spin", "7,7") < 1e-7
    assert largest_error(made("plain.dp"), data) > 0.01  # as in `dp test`, it skips the states
    assert "takes no" in refusal("test", made("plain.dp"), data, "--charge-spin", "0,1")
    (data / "set.000" / "charge_spin.npy").unlink()
    assert "needs charge_spin" in refusal("test", model, data)
    assert largest_error(model, data, "--charge-spin=-2,3") > 1e-3


def test_the_test_command_runs_as_trained(tmp_path):
    given = made("single.pt"), write_system(tmp_path, "single"), "--threads", 1
    default, mixed = largest_error(*given), largest_error(*given, "--precision", "mixed")
    assert default == mixed != largest_error(*given, "--precision", "float64")


def test_the_deviation_command_keeps_the_states_of_its_candidates(tmp_path):
    paths, given = [made("charged.dp"), made("zbl_around.dp")], results("charged")
    spread = np.linalg.norm(given["force"] - results("zbl_around")["force"], axis=-1).max(1) / 2
    table, chosen = tmp_path / "table", tmp_path / "chosen.xyz"
    select = "--trust", 0, 1e9, "--select", chosen
    for data, more in ((write_system(tmp_path, "charged"), select), (chosen, ())):
        done = command("deviation", *paths, "--data", data, "-o", table, *more)
        assert done.status == 0, done.err
        assert np.loadtxt(table)[:, 4] == pytest.approx(spread, rel=1e-6)
    found = [atoms.info["charge_spin"] for atoms in ase.io.read(chosen, ":")]
    assert np.array_equal(found, given["charge_spin"])


def test_info_describes_the_state_and_the_zbl_term():
    described = command("info", made("zbl_around.dp")).out
    assert "charge_spin no default" in described and "ZBL " in described and "2 modes" in described
    assert "charge_spin default -1 2" in command("info", made("default_charge.pt")).out


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name in ("plain", "sibling", "charged", "zbl_around", "single"):
        load_model(made(f"{name}.dp")).save(folder / f"{name}.envmat")
    return folder


STEPS = "timestep 0.0002\nfix move all nve\nrun 10"


@needs_plugin
@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_lammps_with_a_state_and_zbl(lmp, models, tmp_path, device, ranks):
    style = pair("zbl_around", "charge_spin -2 3", "Fe H Na")
    log = lmp(f"{crystal()}{style}{FORCES}{STEPS}", ranks, device)
    assert "precision float64" in log
    check_frames(tmp_path, models / "zbl_around.envmat", (4, 1, 2), charge_spin=[-2, 3])


@needs_plugin
@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_lammps_runs_the_published_model_in_mixed_mode(lmp, models, tmp_path, device, ranks):
    load_model(path := shared_model("dpa4c_air")).save(models / "air.envmat")
    start = crystal("block 0 3 0 3 0 3", 3)
    log = lmp(f"{start}{pair('air', '', 'Ni Cu Al')}{FORCES}{STEPS}", ranks, device)
    assert "precision mixed" in log
    model = Potential(path, precision="float64", types=["Ni", "Cu", "Al"])
    frames = list(read_dump(tmp_path))
    assert len(frames) == 3
    for atype, coord, cell, _, table in frames:
        right = model(coord, atype, cell, outputs=["atom_energy"])
        assert_close(table[:, :3], right.force, 1e-4)
        assert np.abs(table[:, 3] - right.atom_energy).max() < 1e-4


@needs_plugin
def test_lammps_with_an_ensemble_and_a_chosen_precision(lmp, models, tmp_path, device):
    style = pair("single plain sibling", "precision float64 out_freq 1")
    assert "precision float64" in lmp(f"{crystal()}{style}{FORCES}run 0", 2, device)
    check_frames(tmp_path, models / "single.envmat")
    ((atype, coord, cell, _, _),) = read_dump(tmp_path)
    paths = [models / f"{name}.envmat" for name in ("single", "plain", "sibling")]
    right = Potential(paths, precision="float64")(coord, atype, cell, outputs=["deviation"])
    assert np.loadtxt(tmp_path / "model_devi.out")[4:7] == pytest.approx(right.deviation[3:6], 1e-6)


@needs_plugin
@pytest.mark.parametrize(
    ("name", "keywords", "words"),
    [
        ("charged", "", "needs charge_spin"),
        ("charged", "charge_spin 1", "charge_spin takes two values"),
        ("charged", "charge_spin 0.5 1", "whole number"),
        ("plain", "charge_spin 0 1", "takes no charge_spin"),
    ],
)
def test_lammps_refuses_bad_states(lmp, name, keywords, words):
    assert words in lmp(f"{crystal()}{pair(name, keywords)}run 0", ok=False)
