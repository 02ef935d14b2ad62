"""What pair_style envmat says: its log, its warnings and its errors."""

import re

import pytest
from lammps_cases import crystal, hybrid, pair
from lammps_support import needs_plugin, read_dump
from pair_support import CRYSTAL, FORCES, STEPS, check_frames
from pair_support import device as device
from pair_support import lmp as lmp
from pair_support import models as models
from support import need_gpu, run

import envmat

pytestmark = needs_plugin


@pytest.mark.parametrize("ranks", [1, 4])
def test_one_warning_of_sel(lmp, models, tmp_path, ranks):
    log = lmp(f"{CRYSTAL}{pair('narrow')}{FORCES}{STEPS}", ranks)
    atype, coord, cell, *_ = next(read_dump(tmp_path))
    counts = envmat.EnvMat(4.5, 1, [12] * 3)(coord, atype, cell).report.max_neighbors_by_type
    needed = "at least {} for O (it has 12), {} for H (it has 12), {} for Na".format(*counts)
    assert log.count("more neighbours than the model's sel") == log.count(needed) == 1


def test_a_cut_row_between_outputs_is_not_missed(lmp):
    """Neither the energy nor a new list is asked for after the first step."""
    script = f"""{CRYSTAL}{pair("snug", elements="O O O")}
neigh_modify once yes
thermo_style custom step
fix squeeze all deform 1 x scale 0.75 y scale 0.75
run 5
"""
    assert "by step 5, atoms had more neighbours" in lmp(script)


@pytest.mark.parametrize("ranks, words", [(1, "strict"), (2, "strict yes")])
def test_strict(lmp, ranks, words, device):
    assert "Loop time" in lmp(f"{CRYSTAL}{pair('a', words)}run 0", ranks, device)
    log = lmp(f"{CRYSTAL}{pair('narrow', words)}run 0", ranks, device, ok=False)
    assert re.search(r"ERROR.*step 0, atom ID \d+ has more .* at least \d\d for O \(it has 12", log)


def near(distance):
    place = f"$(x[17]+{distance}) $(y[17]) $(z[17])"
    return f"atom_modify map yes\n{CRYSTAL}{pair()}create_atoms 2 single {place} units box\n"


@pytest.mark.parametrize("ranks", [1, 2])
def test_an_overlap_names_the_atoms(lmp, ranks, device):
    log = lmp(near(0) + "run 0", ranks, device, ok=False)
    assert re.search("ERROR.*step 0, atom ID (17 and atom ID 145|145 and atom ID 17) overlap", log)


def test_a_nan_names_the_atom(lmp, device):
    script = f"""{CRYSTAL}{pair("scalars", "fparam 1 aparam_from_compute speed")}
compute speed all property/atom vx
variable huge atom (1e300*(id==17))*1e300*0
set group all vx v_huge
"""
    log = lmp(script + "run 0", options=device, ok=False)
    assert re.search("ERROR.*step 0, atom ID 17: its fparam or aparam is not finite", log)
    moving = script.replace("aparam_from_compute speed", "aparam 1") + "fix move all nve\nrun 1"
    log = lmp(moving, options=device, ok=False)
    assert re.search("ERROR.*step 1, atom ID 17: a coordinate is not finite", log)


def test_the_log_names_the_devices(lmp):
    assert re.search(r"ranks 0, 1 on the CPU \(.*, 1 thread\)", lmp(CRYSTAL + pair(), 2))
    log = lmp(CRYSTAL + pair(), 2, " ", CUDA_VISIBLE_DEVICES="")
    assert re.search(r"ranks 0, 1 on the CPU \(.*; no GPU", log)


DRIVER = """
int cuInit(unsigned flags) { return %d; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDriverGetVersion(int *version) { *version = 9000; return 0; }
"""


@pytest.mark.parametrize(
    "start, cause", [(0, "too old|without CUDA"), (803, "error 803"), (100, None)]
)
def test_a_gpu_that_cannot_be_used(lmp, tmp_path, start, cause):
    """With a stand-in for the driver, whose cuInit returns `start`; 100 means no device."""
    (tmp_path / "driver.c").write_text(DRIVER % start)
    run("cc", "-shared", "-fPIC", "-o", tmp_path / "libcuda.so.1", tmp_path / "driver.c")
    script = f"{CRYSTAL}{pair()}run 0"
    log = lmp(script, 2, " ", ok=not cause, LD_LIBRARY_PATH=tmp_path)
    error = f'ERROR: Pair envmat: there is an NVIDIA GPU, .*({cause}).*say "device cpu"'
    assert re.search(error if cause else "on the CPU .*no GPU was found", log)
    assert "Loop time" in lmp(script, LD_LIBRARY_PATH=tmp_path)


def test_ranks_take_the_devices_in_turn(lmp, models, tmp_path):
    need_gpu()
    assert re.search(r"ranks? 0.* on GPU 0 \(", lmp(CRYSTAL + pair(), 2, " "))
    log = lmp(f"{CRYSTAL}{pair()}{FORCES}{STEPS}", 4, "device cpu 0")
    assert "ranks 0, 2 on the CPU" in log and "ranks 1, 3 on GPU 0" in log
    check_frames(tmp_path, models / "a.envmat")


def from_compute(model, keywords, compute):
    return pair(model, keywords) + f"compute c all {compute}\n"


@pytest.mark.parametrize(
    "commands, message",
    [
        ("pair_style envmat out_freq 1", "name a model file first"),
        (pair("absent"), "absent.envmat.*No such file"),
        (pair("a", "outfreq 1"), "If outfreq is meant as a keyword"),
        (pair("a", "atomic outfreq 1"), "atomic takes no value, but is followed by outfreq"),
        (pair("a", "out_freq 1 relativ 2"), "relativ is none of the keywords"),
        (pair("a", "out_freq -1"), "out_freq takes whole numbers from 0"),
        (pair("a", "relative -1"), "relative must not be negative"),
        (pair("a", "precision float32"), "precision must be one of float64, mixed"),
        (pair("a", "spin_norm 1"), "spin_norm of pair_style deepmd is not supported"),
        (pair("a", "ttm f"), "ttm gives one temperature"),
        (pair("defaults", "ttm f"), "ttm names fix f, which does not exist"),
        (pair("defaults", "ttm f") + "fix f all nve", "ttm or ttm/mod, but fix f is nve"),
        (pair("scalars", "ttm f aparam 1"), "ttm gives this model its aparam"),
        (pair("a", "device 99").replace("${options}", ""), 'or say "device cpu"'),
        (pair("a b", "out_file absent/out"), "cannot write absent/out: No such file"),
        (pair("a b", "out_file /dev/full"), "cannot write /dev/full: No space"),
        (pair(elements="O H K"), "K is named, but the model has O, H, Na"),
        (pair(elements="NULL NULL NULL"), "every atom type is NULL"),
        (pair("unnamed"), "does not name its types.*--type-map"),
        (pair("a", "fparam 1"), "the model has no fparam"),
        (pair("scalars", "fparam 1"), "needs 1 values? of aparam; add"),
        (pair("vectors", "fparam 1 aparam 1 2 3"), "needs 4 values of fparam, not 1"),
        (pair("scalars", "fparam 1 fparam_from_fix f"), "only one of fparam, fparam_from_fix"),
        (pair("defaults", "fparam_from_compute c"), "names compute c, which does not exist"),
        (pair("defaults", "fparam_from_fix f"), "names fix f, which does not exist"),
        (pair("defaults", "fparam_from_fix f") + "fix f all nve", "gives no global scalar"),
        (pair("defaults", "fparam_from_fix f 4") + "fix f all setforce 0 0 0", "from index 4"),
        (from_compute("defaults", "fparam_from_compute c", "com"), "gives no global scalar"),
        (from_compute("defaults", "fparam_from_compute c", "pe"), "itself needs the results"),
        (from_compute("vectors", "fparam_from_compute c aparam 1 2 3", "com"), "vector of 4"),
        (from_compute("scalars", "fparam 1 aparam_from_compute c", "com"), "no per-atom vector"),
        (from_compute("vectors", "fparam 1 2 3 4 aparam_from_compute c", "ke/atom"), "3 columns"),
        (pair() + "group g type 1\natom_modify first g\ncomm_modify group g", "its ghosts"),
        (pair() + "neighbor 1 multi\ncomm_modify mode multi reduce/multi", 'remove "reduce/multi"'),
        (f"{pair()}run 0\n{pair()}run 1 pre no", 'needs "pre yes"'),
        (
            pair()
            + "neigh_modify once yes\nrun 0\ncreate_atoms 1 single 0.3 0.3 0.3\nrun 1 pre no",
            "added or deleted needs",
        ),
        (pair() + "compute c all pe/tally all", "compute pe/tally needs a potential of pairs"),
        (hybrid("hybrid", "zero 3") + "pair_coeff 1 2 zero", "taken atom types 1 2 from"),
        (f"clear\n{crystal(before='newton off')}{pair()}", 'say "units metal"'),
    ],
    ids=lambda text: re.sub(r"\W+", "_", text)[-40:],
)
def test_bad_input(lmp, commands, message):
    log = lmp(f"{CRYSTAL}{commands}\nrun 0", ok=False)
    assert re.search(f"ERROR.*Pair envmat: .*{message}", log)
