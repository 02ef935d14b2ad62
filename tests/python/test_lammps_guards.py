"""Scripts on which a many-body pair style can go wrong without a sign. Each must give the right
result, or stop and say what to write."""

import re
from pathlib import Path

import numpy as np
import pytest
from lammps_cases import hybrid, pair
from lammps_commands import MOLECULAR
from lammps_support import lammps, needs_plugin, read_dump
from pair_support import CRYSTAL, FORCES, check_frames, printed
from pair_support import device as device
from pair_support import lmp as lmp
from pair_support import models as models
from potential_support import shared_model

import envmat
from envmat._model import load_model

pytestmark = needs_plugin
SCRIPTS = Path(__file__).with_name("faults") / "lammps"
ENERGY = 'run 0 post no\nprint "result $(pe)"\nclear\n'


def error_of(log):
    return re.search(r"ERROR: (.*?) \(\S+:\d+\)", log, re.S)[1]


def line_in(error):
    return re.search(r"\n    (.*)\n", error)[1]


@pytest.fixture(scope="module")
def copper(tmp_path_factory):
    path = tmp_path_factory.mktemp("copper") / "copper.envmat"
    load_model(shared_model("copper")).save(path)
    return path


@pytest.mark.parametrize("ranks", [1, 2])
def test_scripts_that_move_or_read_ghosts(tmp_path, copper, ranks, device):
    """Each says at its top what DeePMD-kit gives."""
    names = "born", "numdiff_virial", "delete_overlap", "heat_flux"
    scripts = [(SCRIPTS / f"{name}.in").read_text() for name in names]
    before = f'variable style index envmat\nvariable model index "{copper} {device}"\n'
    log = lammps(tmp_path, before + "clear\n".join(scripts), ranks, ok=False)
    for found, script in zip(re.findall("^RESULT (.*)", log, re.M), scripts[:3], strict=True):
        right = re.search("# Right.*: (.*)", script)[1]
        assert np.array(found.split(), float) == pytest.approx(np.array(right.split(), float), 1e-5)
    assert error_of(log).endswith("Make compute stress a centroid/stress/atom")


def test_a_heat_flux_beside_a_stress_of_six_components(lmp):
    script = f"""{CRYSTAL}{pair()}
compute ke all ke/atom
compute pe all pe/atom
SIX
compute nine all centroid/stress/atom NULL virial
compute flux all heat/flux ke pe nine
thermo_style custom c_flux[*]
run 0
print "result $(c_flux[1]) $(c_flux[2]) $(c_flux[6])"
clear
"""
    six = "compute six all stress/atom NULL virial"
    alone, beside = printed(lmp(script.replace("SIX", "") + script.replace("SIX", six), 2))
    assert alone.all() and beside == pytest.approx(alone, rel=1e-12)


@pytest.mark.parametrize(
    "compute",
    [
        "group/group all",
        "pair/local eng",
        "born/matrix",
        "stress/mop z 1 conf",
        "stress/mop/profile z lower 1 conf",
        "stress/cartesian z 1 NULL 0",
        "stress/cylinder 0 5 3 1",
        "stress/spherical 5 5 5 1 3",
        "heat/flux/tally all",
    ],
)
def test_computes_that_need_pair_terms_stop(lmp, compute):
    log = lmp(f"{CRYSTAL}{pair()}compute c all {compute}\nrun 0", ok=False)
    assert re.search("does not support compute|needs a potential of pairs", error_of(log))


def adapt(types, value, name="scale"):
    return f"""variable {name} equal {value}
fix {name} all adapt 1 pair envmat scale {types} v_{name}
"""


PART = hybrid("hybrid", "zero 3", elements="O H NULL") + "pair_coeff * 3 zero\n"


def test_one_scale(lmp):
    again = adapt("* *", 0.3) + "run 0 post no\nunfix scale\n" + adapt("1 1", 0.5, "next")
    scripts = [pair() + more for more in ("", adapt("1 1", 0.5), adapt("* *", 0.5), again)]
    scripts += [PART, PART + adapt("1*2 1*2", 0.5)]
    log = lmp("".join(CRYSTAL + script + ENERGY for script in scripts))
    whole, *scaled, part, scaled_part = printed(log)[:, 0]
    assert [*scaled, scaled_part] == pytest.approx([whole / 2] * 3 + [part / 2], rel=1e-12)


@pytest.mark.parametrize(
    "commands",
    [
        adapt("2 2", 0.5),
        adapt("1 2", 0.5),
        adapt("1*2 1*2", 0.5),
        adapt("* *", 0.5) + adapt("3 3", 0.7, "other"),
        adapt("* *", 0.5) + "run 0\nunfix scale\n" + adapt("2 2", 1, "next"),
        "variable d equal 0.1\ncompute f all fep 300 pair envmat scale 2 3 v_d\n"
        "thermo_style custom c_f[1]\n",
    ],
    ids=range(6),
)
def test_a_scale_for_some_types_stops(lmp, commands):
    assert "has one scale" in error_of(lmp(f"{CRYSTAL}{pair()}{commands}run 0", ok=False))


BONDED = f"""{MOLECULAR}bond_style zero
bond_coeff *
set atom 1*2 type 2
create_bonds single/bond 1 1 2
"""
BESIDE = hybrid("hybrid/overlay", "lj/cut 4") + "pair_coeff * * lj/cut 0.1 2\n"


@pytest.mark.parametrize("ranks", [1, 2])
def test_special_bonds_stop_with_the_line_to_add(lmp, models, tmp_path, ranks):
    line = line_in(error_of(lmp(f"{BONDED}{pair()}run 0", ranks, ok=False)))
    assert line == "special_bonds lj/coul 1 1 1"
    lmp(f"{BONDED}{pair()}{line}\n{FORCES}run 0", ranks)
    check_frames(tmp_path, models / "a.envmat")


def test_the_line_for_a_hybrid_leaves_the_other_style_alone(lmp):
    weights = "special_bonds lj 0 0 0.5 coul 0 0 0.8\n"
    line = line_in(error_of(lmp(f"{BONDED}{BESIDE}{weights}run 0", ok=False)))
    other = f"pair_style lj/cut 4\npair_coeff * * 0.1 2\n{weights}"
    scripts = f"{BESIDE}{line}\n", f"{pair()}{line}\n", other
    both, model, pairs = printed(lmp("".join(BONDED + s + ENERGY for s in scripts)))
    assert both == pytest.approx(model + pairs, rel=1e-12)


def test_a_bond_that_forms_during_a_run_stops_it(lmp):
    forming = "bond_style zero\nbond_coeff *\nfix form all bond/create 3 1 2 2.5 1\n"
    log = lmp(f"{MOLECULAR}{pair()}{forming}thermo 1\nrun 5", 2, ok=False)
    assert "special_bonds hides" in error_of(log) and re.search(r"\n +2 +900 ", log)


def test_allowed_exclusions_hide_just_those_pairs(lmp, models, tmp_path):
    lmp(f"{BONDED}{pair('a', 'allow_exclusions')}{FORCES}run 0")
    ((atype, coord, cell, _, table),) = read_dump(tmp_path)
    whole = envmat.Potential(models / "a.envmat")(coord, atype, cell, outputs=["atom_energy"])
    assert np.flatnonzero(np.abs(table[:, 3] - whole.atom_energy) > 1e-7).tolist() == [0, 1]


def test_exclusions_that_miss_the_models_atoms_pass(lmp, models, tmp_path):
    exclusions = """group null type 2
group none empty
neigh_modify exclude type 1 2 exclude group null all exclude group none all
neigh_modify exclude molecule/intra null
"""
    lmp(f"{BONDED}{pair(elements='O NULL Na')}{exclusions}{FORCES}run 0", 2)
    check_frames(tmp_path, models / "a.envmat", (0, -1, 2))


@pytest.mark.parametrize(
    "before, setting",
    [
        ("", "exclude type 1 3"),
        ("group g type 1", "exclude group g g"),
        ("group my_exclusion_group:1 type 1", "exclude group my_exclusion_group:1 all"),
        ("group g empty\nfix d g deposit 1 1 2 7 region box", "exclude group g all"),
        ("", "exclude molecule/intra all"),
        ("group g type 1\natom_modify first g", "include g"),
    ],
)
def test_neigh_modify_that_hides_neighbours_stops(lmp, before, setting):
    log = lmp(f"{MOLECULAR}{pair()}{before}\nneigh_modify {setting}\nrun 3", ok=False)
    assert re.search(f'"neigh_modify {setting}" hides .* allow_exclusions', error_of(log))


def of_masses(*masses, atoms=None, units="metal"):
    """An atom of each of the first `atoms` types, with the masses given after pair_coeff."""
    text = f"units {units}\nregion box block 0 9 0 9 0 9\ncreate_box {len(masses)} box\nSTYLE"
    text += "".join(f"mass {k + 1} {mass}\n" for k, mass in enumerate(masses))
    return text + "".join(
        f"create_atoms {k + 1} single {2 * k} 1 1\n" for k in range(atoms or len(masses))
    )


BARE = pair(elements="")
FOURTH = "pair_coeff * 4 zero\n"
MAPS = [
    (of_masses(60, 60, 60), BARE, "O, 2 = H, 3 = Na"),
    (of_masses(1, 1, 1), BARE, "O, 2 = H, 3 = Na"),
    (of_masses(1, 1, 1), pair("unnamed", elements=""), "the model's type 1, 2 = the model's"),
    (of_masses(16, 1), BARE, "O, 2 = H"),
    (of_masses(2.657e-5, 1.674e-6, units="nano"), BARE, "O, 2 = H"),
    (of_masses(15.999, 1.008, 23, 35.5, atoms=3), BARE, "O, 2 = H, 3 = Na, 4 = NULL"),
    (of_masses(1, 16, 23, atoms=2), pair(elements="H O"), "H, 2 = O, 3 = NULL"),
    (of_masses(1, 1, 1, 1), hybrid("hybrid", "zero 3", elements="") + FOURTH, "O, 2 = H, 3 = Na"),
    (of_masses(1, 1, 1, 1), hybrid("hybrid/overlay", "zero 3", elements="") + FOURTH, "O, 2 = H"),
    (of_masses(1, 1, 1, 1), hybrid("hybrid/overlay", "harmonic/cut", elements="O H Na")
     + "pair_coeff * 4 harmonic/cut 1 1\n", "O, 2 = H, 3 = Na, 4 = NULL"),
]  # fmt: skip


def test_maps_that_are_beyond_doubt(lmp):
    log = lmp("".join(system.replace("STYLE", style) + ENERGY for system, style, _ in MAPS), 2)
    maps = re.findall("Pair envmat: atom types 1 = (.*)", log)
    assert all(found.startswith(right) for found, (*_, right) in zip(maps, MAPS, strict=True))
    assert "WARNING: Pair" not in log


@pytest.mark.parametrize(
    "system, style, line",
    [
        (of_masses(1.008, 16), BARE, "H O"),
        (of_masses(16, 60), BARE, "O <element of type 2>"),
        (of_masses(1, 16, 23), BARE, "H O Na"),
        (of_masses(16, 1, 23, 1), BARE, "O H Na H"),
        (of_masses(16, 1, 1), pair(elements="O H"), "O H H"),
        (of_masses(1), pair("many", elements=""), "<element of type 1>"),
        (of_masses(16), pair("unnamed", elements=""), "<element of type 1>"),
        (
            of_masses(16, 1, 23, 16),
            hybrid("hybrid/overlay", "zero 3", elements="") + "pair_coeff 1 1 zero\n",
            "envmat O H Na O",
        ),
    ],
    ids=range(8),
)
def test_a_doubtful_map_stops_with_the_line_to_write(lmp, system, style, line):
    error = error_of(lmp(system.replace("STYLE", style) + "run 0", ok=False))
    assert line_in(error) == f"pair_coeff * * {line}"
    assert ("--type-map" in error) == ("unnamed" in style)


def test_an_atom_of_an_unnamed_type_stops_a_run(lmp):
    system = of_masses(16, 1, 23, atoms=2).replace("STYLE", pair(elements="O H"))
    log = lmp(f"{system}fix d all deposit 1 3 2 7 region box\nrun 3", 2, ok=False)
    assert "there are atoms of type 3" in error_of(log) and "Step" in log
