"""The keyword ttm, the derivative by fparam, and what the environment chooses."""

import numpy as np
import pytest
from lammps_cases import hybrid, pair
from lammps_support import needs_plugin, read_dump
from pair_support import CRYSTAL, FORCES, check_frames, printed
from pair_support import device as device
from pair_support import lmp as lmp
from pair_support import models as models

import envmat

pytestmark = needs_plugin
GRID = np.arange(24.0).reshape(2, 3, 4) * 40  # along x, y and z; the first cell is vacuum
TTM = "fix heat {group} ttm 1 1e-3 1 0.1 1e-30 0 1e9 2 3 4 infile grid\n"


def write_grid(folder):
    rows = [f"{x + 1} {y + 1} {z + 1} {GRID[x, y, z]}\n" for x, y, z in np.ndindex(GRID.shape)]
    (folder / "grid").write_text("".join(rows))


def first_frame(folder):
    return next(read_dump(folder))


@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_ttm_gives_each_atom_its_cells_temperature(lmp, models, tmp_path, ranks, device):
    """The grid is no cube, so that exchanged axes show."""
    write_grid(tmp_path)
    fix = "group warm type 1 2\n" + TTM.format(group="warm")
    lmp(f"{CRYSTAL}{pair('scalars', 'fparam 7 ttm heat')}{fix}{FORCES}run 0", ranks, device)
    atype, coord, cell, *_ = first_frame(tmp_path)
    cells = np.floor(coord / np.diag(cell) * GRID.shape).astype(int) % GRID.shape
    aparam = GRID[tuple(cells.T)] * (atype < 2)
    check_frames(tmp_path, models / "scalars.envmat", fparam=[7], aparam=aparam[:, None])


@pytest.mark.parametrize("ranks", [1, 2])
def test_ttm_gives_a_frame_the_current_mean(lmp, models, tmp_path, ranks):
    write_grid(tmp_path)
    start = f"{CRYSTAL}{pair('defaults', 'ttm heat')}{TTM.format(group='all')}"
    lmp(f"{start}{FORCES}run 0", ranks)
    check_frames(tmp_path, models / "defaults.envmat", fparam=[GRID.sum() / 23])
    # The heat spreads into the empty cell.
    lmp(f"{start}fix move all nve\nrun 5\n{FORCES}run 0", ranks)
    check_frames(tmp_path, models / "defaults.envmat", fparam=[GRID.mean()])


@pytest.mark.parametrize("ranks, options", [(1, "precision float64"), (2, "precision mixed")])
def test_the_slope_keeps_its_digits(lmp, models, tmp_path, ranks, options, device):
    script = f"""{CRYSTAL}{hybrid("hybrid/overlay", "zero 3", "fparam 300", models="defaults")}
pair_coeff * * zero
variable f equal 300
variable half equal 0.5
fix scale all adapt 1 pair envmat scale * * v_half
compute own all envmat/fparam/dedn v_f
compute fine all envmat/fparam/dedn v_f 1e-3
thermo_style custom step c_own c_fine
{FORCES}run 0
print "result $(c_own) $(c_fine)"
"""
    (found,) = printed(lmp(script, ranks, f"{options} {device}"))
    atype, coord, cell, *_ = first_frame(tmp_path)
    potential = envmat.Potential(models / "defaults.envmat", backend="reference")
    above, below = (potential(coord, atype, cell, fparam=[f]).energy for f in (300.1, 299.9))
    assert found == pytest.approx([0.5 * (above - below) / 0.2] * 2, rel=1e-6)


@pytest.mark.parametrize(
    "commands, message",
    [
        (pair("defaults") + "compute s all envmat/fparam/dedn 300", "give the value of fparam as"),
        (pair("defaults") + "compute s all envmat/fparam/dedn v_f 0", "must be above 0"),
        (pair("defaults") + "compute s all envmat/fparam/dedn c_absent", "c_absent does not exist"),
        (pair("defaults") + "compute s all envmat/fparam/dedn c_thermo_temp[7]", "not one global"),
        (pair("a") + "compute s all envmat/fparam/dedn v_f", "a model with exactly one"),
        ("compute s all envmat/fparam/dedn v_f", "exactly one pair style of envmat"),
    ],
)
def test_bad_slopes(lmp, commands, message):
    script = f"{CRYSTAL}variable f equal 1\n{commands}\nthermo_style custom c_s\nrun 0"
    assert message in lmp(script, ok=False)


def test_coulomb_styles_keep_their_own_cutoff_for_pppm(lmp):
    charged = CRYSTAL.replace("lattice", "atom_style charge\nlattice", 1) + "set type 1 charge 1\n"
    end = "kspace_style pppm 1e-4\nthermo_style custom ecoul elong\nrun 0\n"
    end += 'print "result $(ecoul) $(elong)"\n'
    both = hybrid("hybrid/overlay", "coul/long 7") + "pair_coeff * * coul/long\n"
    alone = "pair_style coul/long 7\npair_coeff * *\n"
    first, second = printed(lmp(f"{charged}{both}{end}clear\n{charged}{alone}{end}"))
    assert first == pytest.approx(second, rel=1e-12)


def test_the_precision_comes_from_the_environment(lmp):
    assert "precision mixed" in lmp(CRYSTAL + pair(), 2, ENVMAT_PRECISION="mixed")
    chosen = CRYSTAL + pair(keywords="precision float64")
    assert "rcut 4.5, precision float64" in lmp(chosen, ENVMAT_PRECISION="mixed")
    assert "ENVMAT_PRECISION must be" in lmp(CRYSTAL + pair(), 2, ok=False, ENVMAT_PRECISION="32")
