"""pair_style envmat/kk against the ordinary style on the CPU, in a LAMMPS from kokkos/build.sh.
ENVMAT_KOKKOS_LAMMPS names its prefix. It may have Kokkos for CUDA, or for the host."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from lammps_cases import CASES, MEASURE, NVE, SLAB, crystal, errors, hybrid, pair, script_of
from lammps_support import lammps, variables
from pair_support import CRYSTAL, printed
from pair_support import models as models
from support import SOURCE, need_gpu, run

HOME = Path(os.environ.get("ENVMAT_KOKKOS_LAMMPS") or "absent")
pytestmark = pytest.mark.skipif(not HOME.exists(), reason="set ENVMAT_KOKKOS_LAMMPS")

NAMES = "npt thin cluster repeated_names ensemble empty_ranks real scale minimise excluded"
RUNS = {name: CASES[name] for name in NAMES.split()}
# Nothing reads energies on most of these steps, so they only enqueue.
QUIET = f"timestep 0.004\nfix move all nve\nrun 30 post no\n{MEASURE}run 5 post no"
LARGE = crystal("block 0 7 0 7 0 8", 8)
RUNS |= {
    "quiet": LARGE + pair() + "atom_modify sort 7 0\n" + QUIET,
    "graph": LARGE + pair("dpa4c", elements="O H NULL") + QUIET,
    "messages": crystal() + pair("dpa3") + QUIET,
    "messages_and_empty_ranks": SLAB + pair("dpa3", elements="O NULL Na") + NVE,
    "parameters": crystal() + pair("vectors", "fparam 30 -1 2 50 aparam 100 0.5 -2") + QUIET,
    "from_computes": crystal()
    + pair("scalars", "fparam_from_compute heat aparam_from_compute motion")
    + "compute heat all temp\ncompute motion all ke/atom\n"
    + QUIET,
    "kokkos_overlay": crystal()
    + hybrid("hybrid/overlay", "soft 3")
    + "pair_coeff * * soft 0.5\n"
    + QUIET,
    "host_overlay": SLAB
    + hybrid("hybrid/overlay", "born 3")
    + "pair_coeff * * born 2 1 1 0 0\n"
    + NVE,
    "exclusive": crystal()
    + hybrid("hybrid", "soft 3", elements="O NULL Na")
    + "pair_coeff 1*2 2 soft 0.5\npair_coeff 2 3 soft 0.5\n"
    + NVE,
}


@pytest.fixture(scope="module")
def on_gpu():
    found = bool(re.search(r"KOKKOS package API:.*CUDA", run(HOME / "bin/lmp", "-h").stdout))
    if found:
        need_gpu()
    return found


@pytest.fixture(scope="module")
def kk(on_gpu, models):
    for name in ("dpa4c.envmat", "dpa3.envmat"):
        (models / name).symlink_to(SOURCE / "tests" / "models" / name)

    def start(folder, script, ranks=1, package="", style="deepmd", options="", **more):
        """`package` is None for a run without Kokkos."""
        switches = ["-k", "on", *["g", "1"] * on_gpu, "-sf", "kk", "-pk", "kokkos"]
        switches = [] if package is None else [*switches, "gpu/aware", "off", *package.split()]
        options += " precision float64" + " device cpu" * (package is None or not on_gpu)
        given = {"style": style, "suffix": "envmat", "models": models, "options": options}
        script = script.replace("loop geom", "loop all")  # a GPU rounds positions otherwise
        script = variables(excluding="allow_exclusions", **given) + script
        return lammps(folder, script, ranks, home=HOME, plugin=None, switches=switches, **more)

    return start


@pytest.fixture(scope="module")
def right(kk, tmp_path_factory):
    folder = tmp_path_factory.mktemp("right")
    kk(folder, script_of(RUNS), package=None, style="envmat")
    return folder


@pytest.mark.parametrize("ranks", [1, 2, 4])
@pytest.mark.parametrize("package", ["newton off neigh full", "newton on neigh half"])
def test_scripts_for_deepmd_kk(kk, right, tmp_path, package, ranks):
    kk(tmp_path, script_of(RUNS), ranks, package)
    found = {name: max(errors(tmp_path / name, right / name).values()) for name in RUNS}
    assert not {name: error for name, error in found.items() if not error < 1e-7}


@pytest.mark.parametrize("style", ["envmat/kk", "envmat/kk/host", "deepmd/kk/device"])
def test_each_name(kk, right, tmp_path, style):
    kk(tmp_path, script_of({"npt": RUNS["npt"]}), style=style)
    assert max(errors(tmp_path / "npt", right / "npt").values()) < 1e-7


def test_the_derivative_by_fparam(kk, tmp_path):
    script = f"""{CRYSTAL}{pair("defaults", "fparam 200")}variable at equal 200
compute slope all deepmd/fparam/dedn v_at
fix move all nve
thermo_style custom c_slope
run 5
print "result $(c_slope)"
"""
    found, expected = (printed(kk(tmp_path, script, package=p)) for p in ("", None))
    assert found == pytest.approx(expected, rel=1e-5) and np.abs(expected) > 1e-4


def test_a_fault_between_outputs_names_its_atoms(kk, tmp_path):
    script = f"""{CRYSTAL}{pair()}
create_atoms 1 single 2.5 2.5 2.625 units box
create_atoms 1 single 2.5 2.5 2.5 units box
group last id 145
velocity last set 0 0 {-0.125 / 0.004} units box
fix move last nve/noforce
run 50"""
    log = kk(tmp_path, script, ok=False)
    assert re.search(r"(at step 4|by step [4-9]), atom ID 145 and atom ID 146 overlap", log)


def test_what_is_refused(kk, on_gpu, tmp_path):
    log = kk(tmp_path, CRYSTAL + pair(), package=None, style="envmat/kk", ok=False)
    assert "needs the switch -k on" in log
    hidden = f"{CRYSTAL}{pair()}neigh_modify exclude type 1 2\nrun 0"
    assert "hides neighbours" in kk(tmp_path, hidden, ok=False)
    if not on_gpu:
        return
    assert "Kokkos chooses" in kk(tmp_path, CRYSTAL + pair(keywords="device 0"), ok=False)
    born = "compute p all pressure NULL virial\ncompute c all born/matrix numdiff 1e-6 p\n"
    script = f"{CRYSTAL}{pair()}{born}thermo_style custom c_c[1]\nrun 2"
    if "born/matrix" in run(HOME / "bin/lmp", "-h").stdout:
        assert "without telling Kokkos" in kk(tmp_path, script, ok=False)
