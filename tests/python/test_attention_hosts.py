"""Published DPA-1 models with attention, through ASE, TorchSim, the stand-in and LAMMPS."""

import numpy as np
import pytest
from ase import Atoms
from deepmd_c_client import Library, Model
from lammps_cases import crystal, pair
from lammps_support import needs_plugin, read_dump
from pair_support import FORCES
from pair_support import device as device
from pair_support import lmp as lmp
from potential_support import potential, shared_model
from support import BUILD, assert_close, need_gpu

from envmat import Potential
from envmat._model import load_model
from envmat.ase import Calculator


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, published in {"attention": "water_attention", "water": "water"}.items():
        load_model(shared_model(published)).save(folder / f"{name}.envmat")
    return folder


@pytest.fixture(scope="module")
def water():
    """A frame, and DeePMD-kit's forces on it."""
    given = np.load(shared_model("water_attention").with_name("expected.npz"))
    symbols = np.array(["O", "H"])[given["atype"].ravel()]
    atoms = Atoms(
        symbols, given["coord"].reshape(-1, 3), cell=given["cell"].reshape(3, 3), pbc=True
    )
    return atoms, given["force"].reshape(-1, 3)


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_ase(models, water, backend):
    calculator = Calculator(potential(models / "attention.envmat", backend))
    assert calculator.potential.precision == "mixed"
    assert_close(calculator.get_forces(water[0]), water[1], 1e-4)


@pytest.mark.parametrize("place", ["cpu", "cuda"])
def test_torchsim(models, water, place):
    if place == "cuda":
        need_gpu()
    pytest.importorskip("torch_sim")
    from envmat.torchsim import Model

    model = Model(models / "attention.envmat", device=place)
    assert_close(model(model.state([water[0]] * 2))["forces"], np.tile(water[1], (2, 1)), 1e-4)


def test_the_stand_in_for_deepmds_library(models, water):
    if not (path := BUILD / "integrations" / "deepmd_c" / "libdeepmd_c.so").exists():
        pytest.skip("the stand-in is not built")
    (atoms, right), model = water, Model(Library(path), [models / "attention.envmat"])
    atype = (atoms.numbers == 1).astype(np.int32)
    found = model.compute(atoms.positions[None], atype, atoms.cell.array[None])
    assert_close(found["force"].reshape(-1, 3), right, 1e-4)


@needs_plugin
@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_lammps_with_an_ensemble_of_two_families(lmp, models, tmp_path, device, ranks):
    style = pair("attention water", "out_freq 5", "O H H")
    lmp(f"{crystal()}{style}{FORCES}timestep 0.0002\nfix move all nve\nrun 10", ranks, device)
    both = [Potential(models / f"{n}.envmat", precision="float64") for n in ("attention", "water")]
    frames, deviations = list(read_dump(tmp_path)), np.loadtxt(tmp_path / "model_devi.out")
    assert len(frames) == 3
    for (atype, coord, cell, _, table), row in zip(frames, deviations[-3:], strict=True):
        right, other = (
            one(coord, atype.clip(max=1), cell, outputs=["atom_energy", "force"]) for one in both
        )
        assert_close(table[:, :3], right.force, 1e-4)
        assert np.abs(table[:, 3] - right.atom_energy).max() < 1e-4
        assert row[4] == pytest.approx(
            np.linalg.norm(right.force - other.force, axis=1).max() / 2, rel=1e-3
        )
