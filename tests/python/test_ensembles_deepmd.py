"""Ensembles, the calculator, `envmat test` and `envmat deviation` against DeePMD-kit's own. The
members differ in precision, cutoff and sel."""

import json
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from cli_support import envmat
from made_models import made_by
from potential_support import both_modes, every_backend, potential
from support import assert_close

from envmat.ase import Calculator

MEMBERS = ["a.pt", "b.pt", "c.pt"]  # the last is in float32


@pytest.fixture(autouse=True)
def within(monkeypatch):
    monkeypatch.chdir(made_by("pytorch") / "ensemble")


@every_backend
@both_modes
@pytest.mark.parametrize("count", [2, 3])
def test_the_deviation(count, precision, backend):
    ensemble = potential(MEMBERS[:count], backend, precision=precision)
    assert (ensemble.nmembers, ensemble.rcut, ensemble.sel) == (count, 5.0, (14, 14, 14))
    given, found = np.load("given.npz"), np.load("found.npz")
    tolerance = 1e-7 if (count, precision) == (2, "float64") else 1e-4
    for kind, levels in {
        "plain": {},
        "relative": {"relative": 0.3, "relative_virial": 0.2},
    }.items():
        r = ensemble(**given, outputs=["deviation", "atom_deviation"], **levels)
        table = found[f"{kind}_{count}"]
        assert table[:, 3:].min() > 1e-3
        for ours, theirs in zip(np.c_[r.deviation, r.atom_deviation].T, table.T, strict=True):
            assert np.abs(ours - theirs).max() <= tolerance * max(1, theirs.max())
    r = ensemble(**given, outputs=["member_energy", "member_force", "member_virial"])
    for k in range(count):
        assert_close(r.member_energy[:, k], found["member_energy"][k, :, 0], tolerance)
        assert_close(r.member_force[:, :, k], found["member_force"][k], tolerance)
        assert_close(r.member_virial[:, k].reshape(-1, 9), found["member_virial"][k], tolerance)
    assert_close(r.force, r.member_force[:, :, 0])


def test_the_calculator():
    given, found = np.load("given.npz"), np.load("found.npz")
    symbols = np.array(["O", "H", "Na"])[given["atype"]]
    atoms = Atoms(symbols, given["coord"][0], cell=given["cell"][0], pbc=True)
    atoms.info = {"fparam": given["fparam"][0]}
    atoms.set_array("aparam", given["aparam"][0])
    calculator = Calculator(MEMBERS[:2], relative=0.3, relative_virial=0.2)
    for name in ("energy", "free_energy", "forces", "stress", "virial"):
        assert_close(np.array(calculator.get_property(name, atoms)), found[f"ase_{name}"], 1e-7)
    deviations = [calculator.get_property(name, atoms) for name in ("deviation", "atom_deviation")]
    assert_close(np.concatenate(deviations), found["relative_2"][0], 1e-7)


def test_the_errors_of_dp_test():
    theirs, ours = (
        json.loads(Path("errors.json").read_text()),
        envmat("test", "a.pt", "data", "--json"),
    )
    assert ours.status == 0, ours.err
    summary = json.loads(ours.out)
    assert len(theirs["data"]) == 12 and summary["frames"] == 15
    for system, errors in theirs.items():
        own = summary if system == "data" else summary["inputs"][system]
        given = {k: v for k, v in own.items() if k.startswith(("mae", "rmse")) and v is not None}
        assert given == pytest.approx(errors, rel=1e-7)


def tables(text):
    """By system, with the names of the columns."""
    blocks = [block.splitlines() for block in text.split("# data/")[1:]]
    return {name: (names.split(), np.loadtxt(rows)) for name, names, *rows in blocks}


@pytest.mark.parametrize(
    ("name", "options"), [("plain", ""), ("relative", "--atomic --relative 0.3")]
)
def test_the_table_of_dp_model_devi(name, options):
    done = envmat("deviation", *MEMBERS, "--data", "data", "--frequency", 10, *options.split())
    assert done.status == 0, done.err
    ours, theirs = tables(done.out), tables(Path(f"{name}.out").read_text())
    assert ours.keys() == theirs.keys() and len(ours) == 4
    for system, (names, rows) in theirs.items():
        assert ours[system][0] == names
        np.testing.assert_allclose(ours[system][1], rows, rtol=1e-4, atol=1e-5)
