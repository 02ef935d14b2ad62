"""Scripts for pair_style deepmd, as they are, under the suffix envmat and with DeePMD-kit."""

import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from lammps_cases import crystal, hybrid, pair, script_of
from lammps_commands import BEFORE, BOX, NVE, SMALL, entries, largest_error, run
from lammps_support import PLUGINS, deepmd_plugin, lammps, needs_plugin, variables
from made_models import lammps_models, made_file
from support import BUILD, deepmd_environment, deepmd_library, needs, once
from support import run as run_program

pytestmark = [needs_plugin, needs("deepmd", "tensorflow", "torch")]
SUFFIX = "-sf", "envmat"
CHARGED = SMALL.replace("lattice", "atom_style charge\nlattice", 1) + (
    "variable charge atom (type==1)-(type==2)*0.7\nset group all charge v_charge\n"
)
SPARSE = crystal(BOX, 3, BEFORE).replace("3.6", "5.4")
FEP = """variable lambda equal 0.4
variable one equal 1
fix adapt all adapt/fep 0 pair deepmd scale * * v_lambda
compute fep all fep 300 pair deepmd scale * * v_one
"""
SLOPES = """variable f equal 0.7
compute centre all com
fix centre all ave/time 1 1 1 c_centre[*]
compute v all deepmd/fparam/dedn v_f
compute c all deepmd/fparam/dedn c_centre[2] 1e-4
compute f all deepmd/fparam/dedn f_centre[3] 1e-2
"""
SECOND = """pair_style hybrid/overlay zbl 2 3 deepmd ${models}/a.pb
pair_coeff * * zbl 8 8
pair_coeff * * deepmd O H Na
"""
D3 = hybrid("hybrid/overlay", "dispersion/d3 bj pbe 8 6") + "pair_coeff * * dispersion/d3 O H Na\n"
OVERLAY = hybrid("hybrid/overlay", "lj/cut 3") + "pair_coeff * * lj/cut 0.05 2\n"
BY_VARIABLES = 'variable both string "${models}/a.pb ${models}/b.pb"\n' + (
    "pair_style deepmd ${both} out_freq 0\npair_coeff * *\n"
)


def with_file(name):
    return run(NVE, system=SPARSE, style=f"pair_style deepmd ${{models}}/{name}\npair_coeff * *\n")


CASES = {
    "pppm": run(
        f"kspace_style pppm 1e-4\nkspace_modify mesh 12 12 16 gewald 0.5\n{NVE}",
        "elong",
        system=CHARGED,
    ),
    "d3": run(NVE, style=D3),
    "second_in_a_hybrid": run(NVE, style=SECOND),
    "variables": run(NVE, style=BY_VARIABLES),
    "fep": run(FEP + NVE, entries("c_fep", 1)),
    "fep_in_a_hybrid": run(FEP + NVE, entries("c_fep", 1), style=OVERLAY),
    "slopes": run(SLOPES + NVE, "c_v c_c c_f", style=pair("scalars", "fparam 0.7 aparam 1")),
    "pth": with_file("strip.pth"),
    "pt2": with_file("x.pt2"),
}
STYLES = {"plain": pair(), "hybrid": OVERLAY}


def writing(by):
    return {
        f"writes_{n}": run(NVE, style=s) + f"\nwrite_restart ${{models}}/{by}.{n}"
        for n, s in STYLES.items()
    }


def reading(by):
    start = "read_restart ${{models}}/{}.{}\n"
    return {f"reads_{n}": run(NVE, system=start.format(by, n), style=s) for n, s in STYLES.items()}


# Those of workflow_scripts.py, with the script that wrote the restart file, if they read one.
GENERATED = dict.fromkeys(["dpgen", "dpgen_relative", "dpgen_d3", "dpgen_pth", "dpgen_pt2"])
GENERATED |= {"dpgen_longer": "dpgen", "dpgen_d3_longer": "dpgen_d3"}
GENERATED |= dict.fromkeys(["dpti_deep_on", "dpti_spring_off", "dpti_liquid", "dpti_water"])
WATER = """units metal
atom_style angle
region box block 0 9 0 9 0 9
create_box 2 box bond/types 1 angle/types 1 extra/bond/per/atom 2 extra/angle/per/atom 1 &
    extra/special/per/atom 2
mass 1 16
mass 2 1.008
molecule water water.txt
lattice sc 3
create_atoms 0 box mol water 1
write_data water.lmp nocoeff
"""
MOLECULE = """water

3 atoms
2 bonds
1 angles

Coords

1 0 0 0
2 0.96 0 0
3 -0.24 0.93 0

Types

1 1
2 2
3 2

Bonds

1 1 1 2
2 1 1 3

Angles

1 1 2 1 3
"""


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name in ("a", "b", "scalars"):
        shutil.copy(lammps_models() / f"{name}.pb", folder)
    for name in ("strip.pth", "strip.pt", "hybrid_mixed.pth"):
        shutil.copy(made_file(name), folder)
    shutil.copy(made_file("se_atten_v2.pt2"), folder / "x.pt2")
    (folder / "water.txt").write_text(MOLECULE)
    data = [f"{SMALL}write_data conf.lmp\n", f"{SPARSE}write_data sparse.lmp\n", WATER]
    lammps(folder, "clear\n".join(data))
    for name in ("in", "log.lammps"):  # other runs would write through their links to these
        (folder / name).unlink()
    if tools := os.environ.get("ENVMAT_WORKFLOWS"):
        script = Path(__file__).with_name("workflow_scripts.py")
        run_program(sys.executable, script, folder, PYTHONPATH=tools)
    return folder


def included(name, keeps):
    """A generated script, in the folders that DP-GEN gives it."""
    before = "shell mkdir traj\nlog log\n"
    if writer := GENERATED[name]:
        before += f"shell cp ${{models}}/{writer}.restart dpgen.restart.10\n"
    before += f"variable restart string {int(bool(writer))}\n"
    after = f"write_restart ${{models}}/{name}.restart\n" * keeps
    return f"{before}include ../{name}.in\nlog none\n{after}"


def start(folder, models, cases, ranks=1, **arguments):
    for path in models.iterdir():
        (folder / path.name).symlink_to(path)
    chosen = variables(style="deepmd", suffix="pb", options=" ", models=models)
    return lammps(folder, chosen + script_of(cases), ranks, **arguments)


def all_cases(of_deepmd):
    generated = GENERATED if "ENVMAT_WORKFLOWS" in os.environ else {}
    cases = CASES | {name: included(name, of_deepmd) for name in generated}
    return cases | (writing("deepmd") | reading("envmat") if of_deepmd else reading("deepmd"))


@pytest.fixture(scope="module")
def theirs(models, tmp_path_factory):
    start(tmp_path_factory.mktemp("writer"), models, writing("envmat"), switches=SUFFIX)
    start(folder := tmp_path_factory.mktemp("deepmd"), models, all_cases(True), **deepmd_plugin())
    return folder


@pytest.fixture(scope="module")
def ours(models, theirs, tmp_path_factory):
    @once
    def results(ranks):
        """The plugin is found as `lmp` finds it, and DeePMD-kit's is absent."""
        folder = tmp_path_factory.mktemp("envmat")
        cases = all_cases(False) | {"pt": with_file("strip.pt")}
        options = {"switches": SUFFIX, "plugin": None, "LAMMPS_PLUGIN_PATH": PLUGINS}
        start(folder, models, cases, ranks, **options)
        return folder

    return results


@pytest.mark.parametrize("ranks", [1, 2, 4])
@pytest.mark.parametrize("case", [*CASES, *reading("deepmd")])
def test_agreement(ours, theirs, case, ranks):
    # DeePMD-kit's own default step leaves a slope five digits.
    assert largest_error(ours(ranks) / case, theirs / case) < (1e-4 if case == "slopes" else 1e-6)


def test_a_checkpoint_runs_as_its_frozen_model(ours, theirs):
    assert largest_error(ours(2) / "pt", theirs / "pth") < 1e-6


def thermo(folder):
    (rows,) = re.findall(
        r"^ *Step .*\n((?: *\d.*\n|WARNING.*\n)+)", (folder / "log").read_text(), re.M
    )
    return np.loadtxt(rows.splitlines(), comments="WARNING")


@pytest.mark.parametrize("ranks", [1, 2, 4])
@pytest.mark.parametrize("case", GENERATED)
def test_scripts_of_workflows(ours, theirs, case, ranks):
    if "ENVMAT_WORKFLOWS" not in os.environ:
        pytest.skip("ENVMAT_WORKFLOWS does not name a folder with dpgen and dpti")
    folders = ours(ranks) / case, theirs / case
    tables = [[thermo(folder) for folder in folders]]
    if case.startswith("dpgen"):
        tables.append([np.loadtxt(folder / "model_devi.out") for folder in folders])
    for table, right in tables:
        assert len(right) == 3 and table.shape == right.shape
        assert (np.abs(table - right) <= 2e-6 * np.abs(right).max(0).clip(min=0.01)).all()


def test_deepmds_style_is_never_shadowed(models, theirs, tmp_path):
    """Whichever plugin comes first, the suffix alone chooses."""
    own = deepmd_library("libdeepmd_lmpplugin.so").parent
    cases = {"d3": CASES["d3"], "suffix": "suffix envmat\n" + CASES["second_in_a_hybrid"]}
    path = {"plugin": None, "LAMMPS_PLUGIN_PATH": f"{PLUGINS}:{own}"}
    first, second = start(tmp_path, models, cases, **path, **deepmd_environment()).split(
        "Loop time"
    )[:2]
    assert "Info of model(s)" in first and "Pair envmat" not in first
    assert "Pair envmat" in second and "Info of model(s)" not in second
    assert "Overriding" not in first + second
    assert largest_error(tmp_path / "suffix", theirs / "second_in_a_hybrid") < 1e-6


def test_pair_style_envmat_after_deepmds_restart(models, theirs, tmp_path):
    cases = {n: script.replace("${style}", "envmat") for n, script in reading("deepmd").items()}
    start(tmp_path, models, cases, plugin=None, LAMMPS_PLUGIN_PATH=PLUGINS)
    assert all(largest_error(tmp_path / name, theirs / name) < 1e-6 for name in cases)


def test_without_the_suffix_or_deepmd(models, tmp_path):
    log = lammps(tmp_path, f"{SMALL}pair_style deepmd {models}/a.pb", ok=False)
    assert re.search("ERROR: Pair deepmd: DeePMD-kit is not loaded.* -sf envmat", log)


@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_deepmds_style_on_the_stand_in(models, theirs, tmp_path, ranks):
    """It is a real client of the C interface, with ghosts, masks, mappings and ensembles."""
    cases = {n: script for n, script in all_cases(False).items() if "dpti" not in n}
    library = BUILD / "integrations" / "deepmd_c" / "libdeepmd_c.so"
    plugin = deepmd_library("libdeepmd_lmpplugin.so")
    log = start(tmp_path, models, cases, ranks, plugin=plugin, LD_PRELOAD=library)
    assert "stands in for DeePMD-kit" in log
    for name in cases.keys() - GENERATED.keys():
        assert largest_error(tmp_path / name, theirs / name) < (1e-4 if name == "slopes" else 1e-6)
    for name in cases.keys() & GENERATED.keys():
        ours, right = (np.loadtxt(f / name / "model_devi.out") for f in (tmp_path, theirs))
        assert ours == pytest.approx(right, rel=1e-5, abs=1e-8)
