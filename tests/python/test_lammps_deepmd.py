"""pair_style envmat against the real pair_style deepmd, in the same LAMMPS, on the same files."""

import os
import shutil

import numpy as np
import pytest
from lammps_cases import (
    CASES,
    ONE_RANK,
    SHARED,
    WATER,
    errors,
    pair,
    script_of,
    tolerance,
    write_data,
)
from lammps_commands import COMMANDS, DERIVATIVES, REPLICAS, SMALL, largest_error
from lammps_commands import ONE_RANK as SERIAL_COMMANDS
from lammps_support import deepmd_plugin, dumping, lammps, needs_plugin, read_dump, variables
from made_models import lammps_models
from potential_support import shared_model
from support import assert_close, need_gpu, needs, once

import envmat
from envmat._model import load_model

pytestmark = [needs_plugin, needs("deepmd", "tensorflow")]
HAS_SHARED = "ENVMAT_SHARED" in os.environ
DRIFT = f"""{WATER}
fix move all nve
fix out all print 1 "$(step) $(etotal)" file energies screen no
run 100 post no
"""
# Where the styles differ. The tests work the right result out by other means.
GAS_SIDE, GAS_ATOMS = 200, 30  # in Å, so that they hardly ever meet; and on average
GAS = f"""units metal
region box block 0 {GAS_SIDE} 0 {GAS_SIDE} 0 {GAS_SIDE}
create_box 3 box
create_atoms 1 random 4 7 box
mass * 60
neighbor 0 nsq
{pair()}
fix mc all gcmc 1 1 0 1 7 300 ${{potential}} 0 full_energy
fix out all print 1 "$(atoms) $(f_mc[5]) $(f_mc[6])" file counts screen no
run 800 post no
"""
DISPUTES = {
    "gas": GAS,
    "null": f"{SMALL}{pair('a b', 'atomic', 'O NULL Na')}{dumping('', 1)}run 0 post no",
    "temperature": f"""{SMALL}{pair("scalars", "fparam_from_compute cool aparam 1")}
compute cool all temp
velocity all scale 2
fix move all nve
{dumping("fx fy fz vx vy vz", 4)}run 4 post no""",
}
BOLTZMANN = 8.617343e-5  # in eV/K
PLANCK = 4.135667403e-3  # in eV ps
KINETIC = 1.0364269e-4  # a dalton Å²/ps² in eV


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for path in lammps_models().glob("*.pb"):
        shutil.copy(path, folder)
    for name in SHARED if HAS_SHARED else ():
        frame = np.load(shared_model(name).with_name("expected.npz"))
        write_data(folder / f"{name}.data", frame["coord"], frame["atype"], frame["cell"])
    if HAS_SHARED:
        shutil.copyfile(shared_model("copper"), folder / "copper.pb")
    for path in folder.glob("*.pb"):
        load_model(path).save(path.with_suffix(".envmat"))
    return folder


def member(models, name):
    return envmat.Potential(models / f"{name}.envmat", backend="reference")


@pytest.fixture(scope="module")
def gas(models):
    """The chemical potential at which an ideal gas has GAS_ATOMS in the box at 300 K."""
    lone = float(member(models, "a")(np.zeros((1, 3)), np.zeros(1, int)).energy)
    thermal = 300 * BOLTZMANN
    wavelength = PLANCK / np.sqrt(2 * np.pi * 60 * KINETIC * thermal)
    return lone + thermal * np.log(GAS_ATOMS * (wavelength / GAS_SIDE) ** 3)


def commands_for(ranks):
    return {k: v for k, v in COMMANDS.items() if ranks == 1 or k not in SERIAL_COMMANDS}


def run_deepmd(folder, models, cases, ranks=1, switches=(), **more):
    chosen = variables(style="deepmd", suffix="pb", options=" ", excluding=" ")
    script = chosen + variables(models=models, **more) + script_of(cases)
    lammps(folder, script, ranks, switches=switches, **deepmd_plugin())
    return folder


def run_envmat(folder, models, cases, ranks=1, options="device cpu", switches=(), **more):
    chosen = variables(
        style="envmat", suffix="envmat", options=options, excluding="allow_exclusions"
    )
    lammps(
        folder,
        chosen + variables(models=models, **more) + script_of(cases),
        ranks,
        switches=switches,
    )
    return folder


@pytest.fixture(scope="module")
def theirs(models, tmp_path_factory):
    cases = {name: script for name, script in CASES.items() if HAS_SHARED or name not in SHARED}
    if HAS_SHARED:
        cases["drift"] = DRIFT.replace("water.${suffix}", "water32.pb")
    return run_deepmd(tmp_path_factory.mktemp("deepmd"), models, cases)


@pytest.fixture(scope="module")
def ours(models, tmp_path_factory):
    @once
    def results(ranks, precision, device):
        folder = tmp_path_factory.mktemp("envmat")
        cases = {name: script for name, script in CASES.items() if HAS_SHARED or name not in SHARED}
        if HAS_SHARED and (ranks, precision) == (1, "mixed"):
            cases["drift"] = DRIFT
        return run_envmat(folder, models, cases, ranks, f"precision {precision} device {device}")

    return results


@pytest.mark.parametrize(
    "case, ranks, precision",
    [
        (case, ranks, precision)
        for ranks, precision in [(1, "float64"), (2, "float64"), (4, "float64"), (1, "mixed")]
        for case in CASES
        if ranks == 1 or case not in ONE_RANK
    ],
)
@pytest.mark.parametrize("device", ["cpu", "0"])
def test_agreement(ours, theirs, case, ranks, precision, device):
    if device != "cpu":
        need_gpu()
    if case in SHARED:
        shared_model(case)
    found = errors(ours(ranks, precision, device) / case, theirs / case)
    assert all(error <= tolerance(case, name, precision) for name, error in found.items()), found


@pytest.mark.parametrize("device", ["cpu", "0"])
def test_drift_in_mixed_mode(ours, theirs, device):
    if device != "cpu":
        need_gpu()
    shared_model("water")

    def drift(folder):
        """The slope of the total energy, and its largest excursion."""
        steps, total = np.loadtxt(folder / "drift" / "energies").T
        return np.abs([np.polyfit(steps, total - total[0], 1)[0], np.ptp(total)])

    assert (drift(ours(1, "mixed", device)) <= 2 * drift(theirs)).all()


@pytest.fixture(scope="module")
def commands(models, gas, tmp_path_factory):
    """The folder of a run of all commands: with envmat on a device, or for None with DeePMD-kit."""

    @once
    def results(ranks, device):
        folder = tmp_path_factory.mktemp("commands")
        cases = commands_for(ranks) | (DISPUTES if ranks == 1 else {})
        if not device:
            return run_deepmd(folder, models, cases, ranks, potential=gas)
        return run_envmat(folder, models, cases, ranks, f"device {device}", potential=gas)

    return results


@pytest.mark.parametrize("case, ranks", [(case, n) for n in (1, 2) for case in commands_for(n)])
@pytest.mark.parametrize("device", ["cpu", "0"])
def test_commands(commands, case, ranks, device):
    if device != "cpu":
        need_gpu()
    error = largest_error(commands(ranks, device) / case, commands(ranks, None) / case)
    assert error < (1e-4 if case in DERIVATIVES else 1e-6)


def test_commands_with_replicas(models, tmp_path_factory):
    def run_with(runner):
        folder = tmp_path_factory.mktemp("replicas")
        for case in REPLICAS:  # here, since the partitions would race for it
            (folder / case).mkdir()
        return runner(folder, models, REPLICAS, 2, switches=["-partition", "2x1"])

    ours, theirs = run_with(run_envmat), run_with(run_deepmd)
    found = {case: largest_error(ours / case, theirs / case) for case in REPLICAS}
    assert all(error < 1e-6 for error in found.values()), found


def test_gcmc_gives_an_ideal_gas_its_density(commands):
    """LAMMPS tries a deletion by excluding the atom's pairs, and DeePMD-kit then keeps the energy
    of a lone atom. So it passes deletions that should fail: one passes with the chance of the
    number of atoms over GAS_ATOMS."""

    def observed(device):
        atoms, tried, passed = np.loadtxt(commands(1, device) / "gas" / "counts").T
        expected = np.diff(tried) @ np.minimum(atoms[:-1] / GAS_ATOMS, 1)
        return atoms[300:].mean(), passed[-1] / expected

    ours, theirs = observed("cpu"), observed(None)
    assert ours[0] == pytest.approx(GAS_ATOMS, rel=0.2) and ours[1] == pytest.approx(1, abs=0.05)
    assert theirs[1] > 1.3


def test_null_types_count_in_no_deviation(commands, models):
    """DeePMD-kit counts them as atoms on which the members agree."""
    ((atype, coord, cell, *_),) = read_dump(commands(1, "cpu") / "null")
    seen = atype != 1
    first, second = (member(models, name)(coord[seen], atype[seen], cell) for name in "ab")
    forces = np.linalg.norm(first.force - second.force, axis=1) / 2
    virial = np.abs(first.virial - second.virial) / 2 / seen.sum()
    right = [virial.max(), virial.min(), np.sqrt(np.mean(virial**2))]
    right = np.array([*right, forces.max(), forces.min(), forces.mean()])
    ours, theirs = (np.loadtxt(commands(1, d) / "null" / "model_devi.out") for d in ("cpu", None))
    share = seen.mean()
    assert ours[1:7] == pytest.approx(right, rel=1e-5)
    assert theirs[1:7] == pytest.approx(right * [share, share, share, 1, 0, share], rel=1e-5)
    assert_close(ours[7:], theirs[7:], 1e-5)


def test_a_temperature_as_fparam_is_the_current_one(commands, models):
    """DeePMD-kit starts from 0 K, and then keeps the value of the latest output."""
    potential = member(models, "scalars")

    def errors_of(folder):
        for step, (atype, coord, cell, _, table) in enumerate(read_dump(folder / "temperature")):
            force, velocity = table[:, :3], table[:, 3:]
            if step:  # forces are computed half a step before the velocities that a dump has
                velocity = velocity - 0.002 * force / (60 * KINETIC)
            heat = 60 * KINETIC * np.sum(velocity**2) / ((velocity.size - 3) * BOLTZMANN)
            right = potential(coord, atype, cell, fparam=[heat], aparam=[1.0]).force
            yield np.abs(force - right).max() / np.abs(right).max()

    ours, theirs = (list(errors_of(commands(1, device))) for device in ("cpu", None))
    assert len(ours) == 2 and max(ours) < 1e-7 and min(theirs) > 1e-5
