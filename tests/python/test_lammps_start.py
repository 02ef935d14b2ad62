"""envmat-lmp, on the LAMMPS of PyPI and on that of conda-forge, which has PLUMED."""

import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from lammps_cases import pair, script_of
from lammps_commands import COMMANDS, NVE, SMALL, largest_error, run
from lammps_support import LAMMPS, lammps, needs_plugin, read_dump, variables
from made_models import lammps_models
from pair_support import FORCES
from support import CACHED_IN_TMP, SOURCE
from support import run as run_program

import envmat

pytestmark = needs_plugin
SCRIPT = f"{SMALL}{pair('a b', 'out_freq 2')}{NVE}run 4 post no\n"
PLUMED = """UNITS LENGTH=A ENERGY=eV
d: DISTANCE ATOMS=1,2
e: ENERGY
RESTRAINT ARG=d AT=1 KAPPA=3
PRINT ARG=d,e FILE=COLVAR FMT=%.12f
"""


def deepmd_script(script):
    return (
        variables(
            style="deepmd",
            suffix="pb",
            options=" ",
            excluding="allow_exclusions",
            models=lammps_models(),
        )
        + script
    )


def start(site, folder, *switches, before=(), ok=True, **environment):
    environment = {"PYTHONPATH": site, "OMP_NUM_THREADS": 1} | environment
    done = run_program(
        *before, site / "bin" / "envmat-lmp", *switches, cwd=folder, ok=ok, **environment
    )
    return done.stdout + done.stderr


def test_dpgens_command_on_two_ranks(installed, tmp_path):
    """DeePMD-kit is installed, and none of its code is loaded. No envmat program is in PATH."""
    (tmp_path / "input.lammps").write_text(deepmd_script(SCRIPT))
    command = shlex.join([shutil.which("mpiexec"), "-n", "2", f"{installed}/bin/envmat-lmp"])
    environment = {"PYTHONPATH": installed, "OMP_NUM_THREADS": 1, "PYTHONPROFILEIMPORTTIME": 1}
    done = run_program(
        "bash", "-c", f"{command} -i input.lammps -v restart 0", cwd=tmp_path, **environment
    )
    assert "ranks 0, 1 on" in done.stdout and np.loadtxt(tmp_path / "model_devi.out").shape == (
        3,
        7,
    )
    imported = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "_envmat_lammps" in imported and not imported & {"deepmd", "numpy", "lammps"}


def test_a_script_on_standard_input_is_left_to_lammps(installed, tmp_path):
    (tmp_path / "in").write_text(deepmd_script(SCRIPT) + "#" * 100000 + "\nprint done\n")
    assert "\ndone\n" in start(installed, tmp_path, before=["sh", "-c", '"$0" < in'])


def test_a_second_suffix(installed, tmp_path):
    (tmp_path / "in").write_text(deepmd_script(SCRIPT + "info fixes\n"))
    log = start(installed, tmp_path, "-sf", "omp", "-in", "in")
    assert "Pair envmat" in log and "nve/omp" in log
    assert "two suffixes at most" in start(
        installed, tmp_path, "-sf", "hybrid", "opt", "omp", ok=False
    )


@pytest.fixture(scope="module")
def conda():
    if not os.environ.keys() >= {"ENVMAT_CONDA_LAMMPS", "ENVMAT_OTHER_UPDATE"}:
        pytest.skip("ENVMAT_CONDA_LAMMPS does not name an environment with conda-forge's LAMMPS")
    return Path(os.environ["ENVMAT_CONDA_LAMMPS"])


@pytest.fixture(scope="module")
def for_conda(conda, repository, pip_install, tmp_path_factory):
    """A folder with a wheel for that LAMMPS, made as the docs say."""
    site = tmp_path_factory.mktemp("site")
    settings = {"ENVMAT_LAMMPS": conda, "LAMMPS_HEADERS": os.environ["ENVMAT_OTHER_UPDATE"]}
    options = [f"-Ccmake.define.{name}={value}" for name, value in settings.items()]
    pip_install("install", "--target", site, *options, repository)
    return site


def open_mpi(conda, ranks):
    return [conda / "bin" / "mpiexec", "--allow-run-as-root", "--oversubscribe", "-n", ranks]


def start_in_conda(conda, site, folder, script, ranks):
    """Its Python has no NumPy that fits the tests' own, so the reader stays with theirs."""
    (folder / "in").write_text(deepmd_script(script))
    program = [conda / "bin" / "python", "-c", "import _envmat_lammps.start as s; s.main()"]
    environment = {"PYTHONPATH": site, "OMP_NUM_THREADS": 1}
    return run_program(*open_mpi(conda, ranks), *program, "-in", "in", cwd=folder, **environment)


@pytest.mark.parametrize("ranks", [1, 2])
def test_plumed_adds_its_bias_to_the_model(conda, for_conda, tmp_path, ranks):
    (tmp_path / "input.plumed").write_text(PLUMED)
    fix = "fix dpgen_plm all plumed plumedfile input.plumed outfile output.plumed\n"
    fix += "fix_modify dpgen_plm energy no\n"  # or else ENERGY holds the previous step's bias
    start_in_conda(conda, for_conda, tmp_path, f"{SMALL}{pair()}{fix}{NVE}{FORCES}run 5", ranks)
    potential = envmat.Potential(lammps_models() / "a.pb", backend="reference")
    rows = np.loadtxt(tmp_path / "COLVAR")[::5]
    for (atype, coord, cell, _, table), (_, distance, energy) in zip(
        read_dump(tmp_path), rows, strict=True
    ):
        right, sides = potential(coord, atype, cell), np.diag(cell)
        bond = (coord[1] - coord[0] + sides / 2) % sides - sides / 2
        assert distance == pytest.approx(np.linalg.norm(bond))
        assert energy == pytest.approx(right.energy, abs=1e-4)
        right.force[:2] += np.outer([1, -1], 3 * (distance - 1) * bond / distance)
        assert table[:, :3] == pytest.approx(right.force, abs=1e-5)


def test_the_headers_fit_condas_classes(conda, for_conda, tmp_path):
    """The commands that reach furthest into LAMMPS give what they give in the wheel's."""
    names = "born_hybrid", "numdiff_virial", "fep", "gcmc", "heat_flux"
    cases = {name: COMMANDS[name] for name in names}
    slope = "variable f equal 1\ncompute s all deepmd/fparam/dedn v_f\n"
    slope += "fix t all ttm 1 1 1 1 1 0 1 2 2 2 set 9\n"
    cases["slope"] = run(slope + NVE, "c_s", style=pair("scalars", "fparam 1 ttm t"))
    for folder in (folders := [tmp_path / "conda", tmp_path / "wheel"]):
        folder.mkdir()
    start_in_conda(conda, for_conda, folders[0], script_of(cases), 1)
    lammps(folders[1], deepmd_script(script_of(cases)), switches=["-sf", "envmat"])
    assert all(largest_error(*(folder / name for folder in folders)) < 1e-6 for name in cases)


def test_headers_must_be_of_the_same_update(conda, tmp_path):
    def configure(headers, ok):
        options = [
            f"-DENVMAT_{name}=OFF" for name in ("CUDA", "BUILD_TESTS", "BUILD_PROGRAMS", "DEEPMD")
        ]
        options += [f"-DENVMAT_LAMMPS={conda}", f"-DLAMMPS_HEADERS={headers}"]
        return " ".join(
            run_program(
                "cmake", "-S", SOURCE, "-B", tmp_path / "build", *options, ok=ok
            ).stderr.split()
        )

    assert "has no C++ headers. Set LAMMPS_HEADERS" in configure("", False)
    assert "LAMMPS_HEADERS is of 22 Jul 2025 - Update 2" in configure(LAMMPS, False)
    source = shutil.copytree(
        Path(os.environ["ENVMAT_OTHER_UPDATE"], "include/lammps"), tmp_path / "src"
    )
    for update in (6, 5):
        version = f'#define LAMMPS_VERSION "22 Jul 2025"\n#define LAMMPS_UPDATE "Update {update}"\n'
        (source / "version.h").write_text(version)
        configure(tmp_path, update == 5)
    build = "cmake", "--build", tmp_path / "build", "--target", "envmat_lammps_shared"
    run_program(*build, "-j", 2, **CACHED_IN_TMP)
