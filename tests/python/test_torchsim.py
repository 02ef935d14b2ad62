"""The adapter under the real TorchSim, against the calculator for ASE."""

import numpy as np
import pytest
from ase.build import bulk
from ase.cluster import Icosahedron
from ase.data import chemical_symbols
from potential_support import COPPER
from support import assert_close, need_gpu
from toy_models import toy_model

from envmat import Potential
from envmat.ase import Calculator

ts, torch = pytest.importorskip("torch_sim"), pytest.importorskip("torch")

from torch_sim.models.interface import validate_model_outputs  # noqa: E402

from envmat.torchsim import Model, with_parameters  # noqa: E402

OLD = not hasattr(ts, "Integrator")  # 0.3, the last release for Python 3.11, takes functions


@pytest.fixture(scope="module")
def copper():
    return Potential(COPPER)


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    if request.param == "cuda":
        need_gpu()
    return torch.device(request.param)


def replicas(count):
    systems = [bulk("Cu", a=3.7, cubic=True).repeat((1, 1, 1 + k % 2)) for k in range(count)]
    for k, atoms in enumerate(systems):
        atoms.set_cell(atoms.cell @ [[1, 0.03, 0], [0, 0.98, 0.02], [0, 0, 1]], scale_atoms=True)
        atoms.rattle(0.05, seed=k)
    return systems


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
def test_torchsims_own_checks(device, dtype, tmp_path):
    path = toy_model(tmp_path / "m.envmat", ["H", "C", "Mg", "Si", "Fe"], rcut=3.5)
    validate_model_outputs(Model(path, device=device, dtype=dtype), device, dtype)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-9), (torch.float32, 1e-4)])
def test_results_are_the_calculators(copper, device, dtype, tolerance):
    model, calculator = Model(copper, device=device, dtype=dtype), Calculator(copper)
    for systems in (replicas(3), replicas(4)[1:], replicas(4)[:0:-1], [Icosahedron("Cu", 2)]):
        found = model(ts.io.atoms_to_state(systems, device, dtype))
        assert all(a.dtype == dtype and a.device.type == device.type for a in found.values())
        energy = [calculator.get_potential_energy(atoms) for atoms in systems]
        assert_close(found["energy"], np.array(energy), tolerance)
        assert_close(found["forces"], np.vstack([*map(calculator.get_forces, systems)]), tolerance)
        stress = [calculator.get_stress(a) if a.pbc.any() else np.zeros(6) for a in systems]
        assert_close(found["stress"].flatten(1)[:, [0, 4, 8, 5, 2, 1]], np.array(stress), tolerance)


def test_types_that_change_in_place(device, tmp_path):
    path, systems = toy_model(tmp_path / "m.envmat", ["Ag", "Cu"]), replicas(1)
    model, state = Model(path, device=device), ts.io.atoms_to_state(systems, device, torch.float64)
    model(state)
    state.atomic_numbers[2] = systems[0].numbers[2] = 47
    assert_close(model(state)["forces"], Calculator(path).get_forces(systems[0]), 1e-7)
    state.atomic_numbers[2] = 79
    with pytest.raises(ValueError, match="has no Au"):
        model(state)


def own_parameters(symbols=("Cu",) * 5):
    """Systems that an autobatcher sorts by size, and some of which differ only in parameters."""
    systems, random = replicas(len(symbols)), np.random.default_rng(0)
    for atoms, symbol in zip(systems, symbols, strict=True):
        atoms.symbols[::2] = symbol
        atoms.info["fparam"] = random.normal(size=2)
        atoms.set_array("aparam", random.normal(size=len(atoms)))
    return systems


def assert_own_energies(path, systems, state, energy):
    calculator = Calculator(path)
    for atoms, moved, found in zip(systems, state.to_atoms(), energy, strict=True):
        moved.info, moved.arrays["aparam"] = atoms.info, atoms.arrays["aparam"]
        assert float(found) == pytest.approx(calculator.get_potential_energy(moved), abs=1e-6)


@pytest.mark.filterwarnings("ignore:.*reached.*max")
@pytest.mark.parametrize("others", ["Cu Cu Cu Cu Cu", "H C O Si Fe Ni Ag W Pt Au U"])
def test_parameters_travel_with_their_systems(device, tmp_path, others):
    path = toy_model(tmp_path / "m.envmat", chemical_symbols[1:], nfparam=2, naparam=1)
    model, systems = Model(path, device=device), own_parameters(others.split())
    settings = {"memory_scales_with": "n_atoms", "max_memory_scaler": 40}
    state = model.state(systems)
    found = ts.static(state, model, autobatcher=ts.BinningAutoBatcher(model, **settings))
    assert_own_energies(path, systems, state, [each["potential_energy"] for each in found])

    nve = with_parameters(ts.nve if OLD else ts.Integrator.nve)
    run = {"n_steps": 3, "temperature": 10, "timestep": 0.001, "integrator": nve}
    end = ts.integrate(state, model, autobatcher=ts.BinningAutoBatcher(model, **settings), **run)
    assert_own_energies(path, systems, end, end.energy)

    how = {"optimizer": with_parameters(ts.frechet_cell_fire if OLD else ts.Optimizer.fire)}
    how["autobatcher"] = ts.InFlightAutoBatcher(model, **settings)
    end = ts.optimize(model.state(systems), model, max_steps=4, steps_between_swaps=2, **how)
    assert_own_energies(path, systems, end, end.energy)


def test_parameters_that_could_go_astray_are_refused(tmp_path):
    path, systems = toy_model(tmp_path / "m.envmat", ["Cu"], nfparam=2), own_parameters()
    with pytest.raises(ValueError, match="may reorder the systems"):
        Model(path, device="cpu", fparam=np.eye(2))
    model = Model(path, device="cpu", fparam=[1, 2])
    shared = model(ts.io.atoms_to_state(systems[:1], model.device, model.dtype))["energy"]
    own = model(model.state(systems))["energy"]
    systems[0].info["fparam"] = [1, 2]
    assert model(model.state(systems[0]))["energy"] == pytest.approx(shared) != own[:1]
    if OLD:
        settings = {"n_steps": 1, "temperature": 1, "timestep": 0.001, "integrator": ts.nve}
        with pytest.raises(ValueError, match="lost its fparam.*with_parameters"):
            ts.integrate(model.state(systems), model, **settings)
    del systems[3].info["fparam"]
    with pytest.raises(ValueError, match="system 3 needs fparam"):
        model.state(systems)


def test_an_unusable_gpu_is_not_passed_over(copper, monkeypatch):
    def old_driver():
        raise RuntimeError("the driver is too old")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for count, cause in ((old_driver, "too old"), (lambda: 1, "PyTorch .* cannot use it")):
        monkeypatch.setattr("envmat.torchsim.count_gpus", count)
        with pytest.raises(RuntimeError, match=f"{cause}.*device='cpu'"):
            Model(copper)
        assert Model(copper, device="cpu").device.type == "cpu"
    monkeypatch.setattr("envmat.torchsim.count_gpus", lambda: 0)
    assert Model(copper).device.type == "cpu"


def test_replicas_relax_together(copper, device):
    how = (
        {"optimizer": ts.frechet_cell_fire}
        if OLD
        else {"optimizer": ts.Optimizer.fire, "cell_filter": ts.CellFilter.frechet}
    )
    done = ts.generate_force_convergence_fn(2e-3, include_cell_forces=True)
    model = Model(copper, device=device)
    state = ts.optimize(replicas(4), model, convergence_fn=done, max_steps=400, **how)
    for atoms in state.to_atoms():
        assert (4 * atoms.get_volume() / len(atoms)) ** (1 / 3) == pytest.approx(3.615, abs=0.01)


def test_replicas_conserve_their_energy(copper, device):
    model, integrator = Model(copper, device=device), ts.nve if OLD else ts.Integrator.nve
    start = ts.initialize_state(replicas(4), device, torch.float64)
    settings = {"integrator": integrator, "temperature": 1e-6, "timestep": 0.001}
    end = ts.integrate(start, model, n_steps=40, **settings)
    kinetic = (end.momenta.square().sum(1) / end.masses / 2).split([4, 8, 4, 8])
    assert_close(torch.stack([k.sum() for k in kinetic]), model(start)["energy"] - end.energy, 0.01)
