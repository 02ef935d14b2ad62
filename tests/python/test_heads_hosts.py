"""Models that give values, in the stand-in for libdeepmd_c.so and in LAMMPS."""

import sys
from pathlib import Path

import numpy as np
import pytest
from deepmd_c_client import Library, Model, frames
from deepmd_c_tensors import Tensor
from head_support import assert_within, made
from head_support import models as models
from lammps_cases import CLUSTER, SLAB, TRICLINIC, crystal, pair
from lammps_support import deepmd_plugin, dumping, lammps, needs_plugin, read_dump
from pair_support import device as device
from pair_support import lmp as lmp
from support import BUILD, deepmd_environment, deepmd_library, needs, reader_path, run

from envmat import Property
from envmat._model import load_model

OURS = BUILD / "integrations" / "deepmd_c" / "libdeepmd_c.so"
needs_stand_in = pytest.mark.skipif(not OURS.exists(), reason="the stand-in is not built")
with_deepmd = needs("deepmd", "tensorflow", "torch")
MOVING = "pair_style soft {}\npair_coeff * * 1\ntimestep 0.004\nfix move all nve\n"
RUN = dumping("c_values[*]", 5) + "run 10 post no\n"


@needs_stand_in
@with_deepmd
def test_the_stand_in_beside_deepmd_kit(tmp_path):
    client, files = (
        Path(__file__).with_name("deepmd_c_tensors.py"),
        map(made, ("dipole.pb", "polar.pb")),
    )
    files, theirs = list(files), deepmd_library("libdeepmd_c.so")
    run(sys.executable, client, theirs, tmp_path / "theirs", *files, **deepmd_environment())
    run(sys.executable, client, OURS, tmp_path / "ours", *files, PATH=reader_path())
    ours, theirs = np.load(tmp_path / "ours.npz"), np.load(tmp_path / "theirs.npz")
    assert ours.files == theirs.files and len(ours.files) == 50
    for name in ours:
        assert_within(ours[name], theirs[name], 1e-6 if "float32" in name else 1e-7)


@needs_stand_in
def test_the_stand_in_names_a_model_of_the_wrong_kind_and_a_fault(models):
    dp, (coord, atype, cell) = Library(OURS), frames(1)
    assert "gives a dipole, and not an energy" in Model(dp, models / "dipole.envmat").error()
    for name, words in {"energy": "an energy", "dos": "a density of states"}.items():
        model = Tensor(dp, models / f"{name}.envmat")
        assert not model.compute(coord, atype, cell)["atoms"].size
        assert f"gives {words}, and not a dipole or a polarisability" in model.error()
    model = Tensor(dp, models / "dipole.envmat")
    found = model.compute(coord * 0, atype, cell)
    assert np.isnan(found["total"]).all() and np.isnan(found["force"]).all() and model.error()
    assert model.compute(coord, atype, cell)["atoms"].size == 3 * 18 and not model.error()


@needs_stand_in
@pytest.mark.parametrize("name", ["dipole", "polar", "dpa3_polar"])
def test_the_stand_in_on_the_processor_that_it_chooses(models, name):
    coord, atype, cell = frames(1)
    path = models / f"{name}.envmat"
    if not path.exists():
        load_model(made(f"{name}.dp")).save(path)
    found = Tensor(Library(OURS), path).compute(coord, atype, cell)
    right = Property(path, backend="reference")(coord, atype, cell, outputs=["force"])
    assert_within(found["total"].ravel(), right.value[0], 1e-7)
    assert_within(found["force"].ravel(), right.force[0].swapaxes(0, 1).ravel(), 1e-7)


def check_dump(folder, path, types=(0, 1, 2), group=(0, 1, 2), length=1, **more):
    model, found = Property(path, backend="reference"), list(read_dump(folder))
    assert len(found) == 3
    for atype, coord, cell, pbc, table in found:
        frame = coord / length, np.array(types)[atype], cell / length, pbc
        expected = model(*frame, outputs=["atom_value"], **more).atom_value
        assert_within(table, length * expected * np.isin(atype, group)[:, None], 1e-7)


def compute(name, words="", group="all"):
    return f"compute values {group} deeptensor/atom ${{models}}/{name}.envmat {words}\n"


@needs_plugin
@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("box", [TRICLINIC, SLAB, CLUSTER], ids=["triclinic", "slab", "cluster"])
def test_lammps_with_a_shorter_pair_style(lmp, models, tmp_path, device, box, ranks):
    log = lmp(box + MOVING.format(2.0) + compute("dipole", device) + RUN, ranks)
    assert (" on the CPU" if "cpu" in device else " on GPU 0") in log
    assert "ghost atoms now reach 4.9" in log
    check_dump(tmp_path, models / "dipole.envmat")


@needs_plugin
@pytest.mark.parametrize("ranks", [1, 4])
@pytest.mark.parametrize("box", [TRICLINIC, CLUSTER], ids=["triclinic", "cluster"])
def test_lammps_with_atoms_that_pass_messages(lmp, tmp_path, device, box, ranks):
    path = made("dpa3_dipole.pt")
    lmp(
        f"{box}{MOVING.format(2.0)}compute values all deeptensor/atom {path} {device}\n{RUN}", ranks
    )
    check_dump(tmp_path, path)


@needs_plugin
def test_lammps_with_names_a_group_exclusions_and_fparam(lmp, models, tmp_path, device):
    before = crystal() + MOVING.format(2.0) + "neigh_modify exclude type 1 2\ngroup some type 1 3\n"
    lmp(before + compute("dos", f"Na NULL O fparam 300 {device}", "some") + RUN)
    check_dump(tmp_path, models / "dos.envmat", (2, -1, 0), (0, 2), fparam=300)


@needs_plugin
def test_lammps_beside_our_pair_style_and_with_the_suffix(lmp, models, tmp_path):
    script = crystal() + pair("energy") + "fix move all nve\n" + compute("polar") + RUN
    lmp(script, switches=["-sf", "envmat"])
    check_dump(tmp_path, models / "polar.envmat")


@needs_plugin
def test_a_dipole_has_the_unit_of_length(lmp, models, tmp_path):
    box = (
        crystal(before="units nano")
        .replace("fcc 3.6", "fcc 0.36")
        .replace("0.2 0.2 0.2", "0.02 0.02 0.02")
    )
    box += "pair_style zero 0.2\npair_coeff * *\n"
    lmp(box + compute("dipole") + RUN)
    check_dump(tmp_path, models / "dipole.envmat", length=0.1)
    assert "a polarisability needs units of" in lmp(box + compute("polar"), ok=False)


@needs_plugin
@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (pair("dipole"), "gives a dipole, and not an energy; name it in compute deeptensor/atom"),
        (compute("energy"), "gives an energy; name it in pair_style"),
        (compute("dos"), "the model takes 1 fparam"),
        (compute("dipole", "O H K"), "K is named, but the model has O, H, Na"),
        (compute("dipole") + "mass 1 1\nmass 2 16\nmass 3 23\nrun 0", "masses of H, O, Na"),
    ],
)
def test_lammps_stops_with_a_reason(lmp, lines, words):
    assert words in lmp(f"{crystal()}{MOVING.format(2.0)}{lines}", ok=False)


@needs_plugin
@with_deepmd
@pytest.mark.parametrize("name", ["dipole", "polar"])
def test_an_unedited_script_beside_deepmd_kit(name, tmp_path):
    box = crystal().replace("fcc 3.6", "fcc 4.4") + MOVING.format(4.5)
    script, found = f"{box}compute values all deeptensor/atom {made(f'{name}.pb')}\n{RUN}", []
    for options in (deepmd_plugin(), {"switches": ["-sf", "envmat"]}):
        lammps(tmp_path, script, **options)
        found.append(np.array([frame[-1] for frame in read_dump(tmp_path)]))
    assert_within(found[1], found[0], 1e-7)
