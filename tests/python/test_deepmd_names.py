"""envmat.infer, envmat.calculator and envmat.driver."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from deepmd_results import run_with_deepmd
from dpa4c_support import made
from made_models import lammps_models, made_file
from pair_support import models as models
from support import needs, run

import envmat
from envmat._engine import count_gpus
from envmat.calculator import DP
from envmat.infer import DeepPot

SCRIPT = Path(__file__).with_name("deepmd_script.py")
DIMER = [[0, 0, 0], [1.0, 0, 0]]


@needs("deepmd", "tensorflow", "torch", "dpdata")
def test_a_script_with_its_imports_changed(tmp_path):
    others = made_file("strip.pth"), made_file("heads.pt"), made("charged.pt")
    for path in [*lammps_models().glob("*.pb"), *others]:
        (tmp_path / path.name).symlink_to(path)
    (tmp_path / "changed.py").write_text(SCRIPT.read_text().replace("from deepmd", "from envmat"))
    run_with_deepmd(tmp_path, sys.executable, SCRIPT, tmp_path, "theirs")
    run(sys.executable, "changed.py", tmp_path, "ours", cwd=tmp_path)
    ours, theirs = np.load(tmp_path / "ours.npz"), np.load(tmp_path / "theirs.npz")
    assert {n: (a.shape, a.dtype) for n, a in ours.items()} == {
        n: (a.shape, a.dtype) for n, a in theirs.items()
    }
    errors = {n: np.abs(ours[n] - a).max() / max(1, np.abs(a).max()) for n, a in theirs.items()}
    assert len(errors) > 45 and not {n: e for n, e in errors.items() if not e < 1e-7}
    ours, theirs = ((tmp_path / f"{n}.out").read_text() for n in ("ours", "theirs"))
    assert re.sub(r"\d", "0", ours) == re.sub(r"\d", "0", theirs)


@needs("dpdata")
@pytest.mark.parametrize("driver, hidden", [("envmat", ""), ("dp", "deepmd")])
def test_dpdata_finds_the_driver(installed, models, driver, hidden):
    """Without DeePMD-kit, it is also the default one."""
    code = f"""
import sys, importlib.metadata as m, numpy as np
if "{hidden}":
    sys.modules["deepmd"], every = None, m.entry_points
    m.entry_points = lambda **chosen: [e for e in every(**chosen) if "deepmd" not in e.value]
import dpdata
data = dict(atom_names=["H", "O"], atom_numbs=[1, 1], atom_types=np.array([1, 0]), nopbc=True)
data |= dict(coords=np.array([{DIMER}]), cells=np.zeros((1, 3, 3)), orig=np.zeros(3))
print(dpdata.System(data=data).predict("{models}/a.envmat", driver="{driver}")["energies"][0])
print(dpdata.driver.Driver.get_driver("dp").__module__)
"""
    energy, default = run(sys.executable, "-c", code, PYTHONPATH=installed).stdout.split()
    assert float(energy) == pytest.approx(
        envmat.Potential(models / "a.envmat")(DIMER, [0, 1]).energy
    )
    assert (default == "envmat.driver") == bool(hidden)


def test_it_takes_a_gpu_if_there_is_one(models):
    model = DeepPot(models / "a.envmat")
    model.eval(DIMER, None, [0, 1])
    assert {place for (place, _), _ in model.potential._plans} == {
        "cuda" if count_gpus() else "cpu"
    }


def test_the_precision_comes_from_the_environment(models, monkeypatch):
    monkeypatch.setenv("ENVMAT_PRECISION", "mixed")
    assert DeepPot(models / "a.envmat").potential.precision == "mixed"
    assert DeepPot(models / "a.envmat", precision="float64").potential.precision == "float64"
    monkeypatch.setenv("ENVMAT_PRECISION", "single")
    with pytest.raises(ValueError, match="ENVMAT_PRECISION"):
        DeepPot(models / "a.envmat")


def test_defaults(models):
    names = "a.envmat", "scalars.envmat", "defaults.envmat"
    assert [DeepPot(models / name).has_default_fparam() for name in names] == [False, False, True]
    assert DeepPot(made("default_charge.pt")).has_default_chg_spin()


def test_type_dict_serves_a_model_without_names(models):
    atoms = Atoms("HO", DIMER, calculator=DP(models / "unnamed.envmat", type_dict={"O": 0, "H": 1}))
    right = envmat.Potential(models / "unnamed.envmat")(DIMER, [1, 0]).energy
    assert atoms.get_potential_energy() == pytest.approx(right)
    atoms.symbols[0] = "Na"
    with pytest.raises(ValueError, match="has no Na.*type_dict"):
        atoms.get_potential_energy()
    with pytest.raises(ValueError, match="does not name its types.*type_dict"):
        DP(models / "unnamed.envmat")
    with pytest.raises(ValueError, match="O has type 3, but the model has 3"):
        DP(models / "unnamed.envmat", type_dict={"O": 3})


@pytest.mark.parametrize(
    "name, given, message",
    [
        ("a", {"atom_types": [0, 1, 1, 0]}, "fit no frames of 4 atoms"),
        ("a", {"cells": np.eye(2)}, "cells has 4 numbers, but needs 1 x 9 or 9"),
        ("a", {"fparam": [1]}, "fparam is given, but the model takes none"),
        ("a", {"spin": DIMER}, "no model that takes spin"),
        ("a", {"charge_spin": [0, 1]}, "charge_spin is given"),
        ("vectors", {"fparam": [1] * 4, "aparam": [1, 2]}, "aparam has 2 numbers"),
        ("vectors", {}, "fparam"),
    ],
)
def test_bad_arguments(models, name, given, message):
    with pytest.raises((ValueError, TypeError), match=message):
        DeepPot(models / f"{name}.envmat").eval(
            **{"coords": DIMER, "cells": None, "atom_types": [0, 1]} | given
        )
