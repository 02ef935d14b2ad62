"""compute envmat/atom, the example pair style and the loader in a real LAMMPS."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from lammps_support import PLUGINS, dumping, lammps, needs_plugin, read_dump
from support import SOURCE, assert_close, need_gpu

from envmat import EnvMat

pytestmark = needs_plugin
DESCRIPTOR = "rcut 4.5 rcut_smth 1 sel 36 44"
SETTINGS = {"rcut": 4.5, "rcut_smth": 1, "sel": [36, 44]}

ALLOY = """
units metal
boundary p p {z}
lattice fcc 3.6
region box {box}
create_box 3 box
region filled block INF INF INF INF 0 {height}
create_atoms 1 region filled
set group all type/ratio 2 0.5 7
displace_atoms all random 0.2 0.2 0.2 3 units box
mass * 60
velocity all create 3000 5 loop geom mom yes
neighbor 0.6 bin
neigh_modify delay 0 every 1
timestep 0.004
"""
SYSTEMS = {
    "orthogonal": ALLOY.format(z="p", box="block 0 3 0 3 0 4", height=4),
    "triclinic": ALLOY.format(z="p", box="prism 0 3 0 3 0 4 1 -1 1", height=4),
    "slab": "processors 1 1 *" + ALLOY.format(z="f", box="block 0 3 0 3 -2 16", height=2),
}
MORSE = """
pair_style morse 4.5
pair_coeff * * 0.34 1.36 2.87
fix move all nve
"""
EXAMPLE = f"""
plugin load {PLUGINS}/envmat_exampleplugin.so
pair_style envmat/example {DESCRIPTOR} map 1 2 NULL
pair_coeff * *
"""
WATER = (SOURCE / "data" / "source" / "water.in").read_text().split("pair_style")[0]
WATER = WATER.replace("water.mol", str(SOURCE / "data" / "source" / "water.mol")) + (
    """
pair_style lj/cut 5
pair_coeff 1 1 0.1553 3.166
pair_coeff * 2 0 1
bond_style harmonic
bond_coeff 1 500 1
angle_style harmonic
angle_coeff 1 100 109.47
velocity all create 600 1 loop geom
neighbor 0.6 bin
fix move all nve
"""
)


def assert_same_slots(actual, expected):
    """Neighbours that are equally distant in float32 may swap their slots."""
    actual = actual.reshape(expected.shape)
    assert_close(actual[..., 0], expected[..., 0], 1e-6)
    for mine, right in zip(actual, expected, strict=True):
        gaps = np.abs(mine[:, None] - right).max(2)
        assert max(gaps.min(0).max(), gaps.min(1).max()) < 1e-11


def check_descriptors(folder, setup, ranks, more="", types=(0, 1, -1), **settings):
    descriptor = "rcut 4.5 rcut_smth 1" if "sel" in more else DESCRIPTOR
    names = " ".join("NULL" if kind < 0 else str(kind + 1) for kind in types)
    compute = f"compute e all envmat/atom {descriptor} map {names} {more}"
    log = lammps(folder, f"{setup}\n{compute}{dumping('c_e[*]', 7)}run 35", ranks)
    assert int(re.search(r"Neighbor list builds = (\d+)", log)[1]) > 0
    op, frames = EnvMat(**SETTINGS | settings, strict=True), list(read_dump(folder))
    for atype, coord, cell, pbc, em in frames:
        assert_same_slots(em, op(coord, np.array(types)[atype], cell, pbc).em)
    assert len(frames) == 6
    return log, frames


@pytest.mark.parametrize("ranks", [1, 2, 4])
@pytest.mark.parametrize("system", SYSTEMS)
def test_descriptors_across_list_rebuilds(tmp_path, system, ranks):
    log, _ = check_descriptors(tmp_path, SYSTEMS[system] + MORSE, ranks)
    if system == "slab" and ranks > 1:
        assert re.search(r"Nlocal: .* 0 min", log)


@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_a_changing_box(tmp_path, ranks):
    deform = "fix box all deform 1 x scale 0.93 z scale 1.1 xy delta -2 units box"
    _, frames = check_descriptors(tmp_path, SYSTEMS["triclinic"] + MORSE + deform, ranks)
    assert frames[-1][2][0, 0] < 0.95 * frames[0][2][0, 0]


@pytest.mark.parametrize("ranks", [1, 2, 4])
@pytest.mark.parametrize("weights", ["0.01 0.02 0.5", "0 0 0"])
def test_bonded_water(tmp_path, weights, ranks):
    """With weights, list entries carry special bits; with zeros, LAMMPS leaves the pairs out."""
    check_descriptors(tmp_path, f"{WATER}special_bonds lj/coul {weights}", ranks, types=(0, 1))


def test_options_and_null_types(tmp_path):
    setup = SYSTEMS["orthogonal"] + "set atom 5*20 type 3" + MORSE + "neigh_modify exclude type 1 2"
    more = "sel 60 selection mixed switch exponential protection 0.1 radial_only yes strict yes"
    norms = np.array([[1, 2], [3, 4]])[..., None].repeat(60, 2)
    settings = {"sel": 60, "ntypes": 2, "exponential": True, "protection": 0.1, "radial_only": True}
    more += " davg 1 2 dstd 3 4"
    check_descriptors(
        tmp_path, setup, 2, more, (1, 0, -1), davg=norms[0], dstd=norms[1], **settings
    )


@pytest.mark.parametrize("pair", ["", "pair_style zero 2\npair_coeff * *"])
def test_a_cutoff_beyond_the_pair_style(tmp_path, pair):
    setup = SYSTEMS["orthogonal"] + pair + "\nfix move all nve\nvelocity all scale 300\n"
    script = f"{setup}compute e all envmat/atom {DESCRIPTOR} map 1 2 NULL\nrun 0"
    assert 'add the command "comm_modify cutoff 5.1"' in lammps(tmp_path, script, ok=False)
    check_descriptors(tmp_path, setup + "comm_modify cutoff 5.1", 2)


@pytest.mark.parametrize("style", ["compute", "pair"])
def test_ghosts_of_one_group_are_refused(tmp_path, style):
    styles = {"compute": f"{MORSE}compute e all envmat/atom {DESCRIPTOR} 9", "pair": EXAMPLE}
    script = f"""{SYSTEMS["orthogonal"]}{styles[style]}
group some type 1
atom_modify first some
comm_modify group some
run 0
"""
    assert 'remove "comm_modify group"' in lammps(tmp_path, script, ok=False)


def test_a_list_of_one_group(tmp_path):
    some = "group some type 1\natom_modify first some\nneigh_modify include some"
    check_descriptors(tmp_path, SYSTEMS["orthogonal"] + MORSE + some, 2)


def test_type_labels(tmp_path):
    setup = SYSTEMS["orthogonal"] + "set atom 5*20 type 3\nlabelmap atom 1 Cu 2 Au 3 Pt" + MORSE
    compute = f"{setup}compute e all envmat/atom map {{}} {DESCRIPTOR}{dumping('c_e[*]', 1)}run 0"
    for names, types in {"Cu Au Au": [0, 1, 1], "Au NULL 1": [1, -1, 0]}.items():
        lammps(tmp_path, compute.format(names))
        ((atype, coord, cell, _, em),) = read_dump(tmp_path)
        assert_same_slots(em, EnvMat(**SETTINGS)(coord, np.array(types)[atype], cell).em)
    assert re.search("ERROR.* Ag not found", lammps(tmp_path, compute.format("Cu Ag 1"), ok=False))


def test_a_group_and_fix_ave_atom(tmp_path):
    script = f"""{SYSTEMS["orthogonal"]}{MORSE}
group some id 1:100:3
compute e some envmat/atom {DESCRIPTOR} map 1 2 NULL
fix mean all ave/atom 1 4 4 c_e[1]
{dumping("c_e[1]", 1)}run 4
write_dump all custom mean id f_mean modify sort id format float %.17g
"""
    lammps(tmp_path, script, 2)
    *_, (atype, coord, cell, _, last) = frames = list(read_dump(tmp_path))
    right = EnvMat(**SETTINGS)(coord, atype, cell).em[:, 0, 0]
    assert_close(last[:, 0], right * np.isin(np.arange(len(atype)), range(0, 100, 3)))
    mean = np.mean([frame[4][:, 0] for frame in frames[1:]], 0)
    assert_close(np.loadtxt(tmp_path / "mean", skiprows=9)[:, 1], mean)


@pytest.mark.parametrize("ranks", [1, 4])
def test_only_the_group_is_counted(tmp_path, ranks):
    script = f"""{SYSTEMS["orthogonal"]}{MORSE}
neigh_modify exclude type 1 2
group few id 3 4 90
compute e few envmat/atom rcut 4.5 rcut_smth 1 sel 2 2 map 1 2 NULL
thermo_style custom c_e
run 0
print "cut $(c_e)"
"""
    assert "\ncut 3\n" in lammps(tmp_path, script, ranks)


@pytest.mark.parametrize("ranks", [1, 4])
def test_counts_and_one_warning(tmp_path, ranks):
    script = f"""{SYSTEMS["orthogonal"]}{MORSE}
compute e all envmat/atom rcut 4.5 rcut_smth 1 sel 20 44 map 1 2 NULL
thermo_style custom step c_e c_e[*]
thermo 1
{dumping("", 100)}run 3
"""
    log = lammps(tmp_path, script, ranks)
    atype, coord, cell, *_ = next(read_dump(tmp_path))
    report = EnvMat(4.5, 1, [20, 44])(coord, atype, cell).report
    row = [0, report.cut_rows, *report.max_neighbors_by_type, report.max_neighbors]
    assert report.cut_rows and [str(n) for n in row] in map(str.split, log.splitlines())
    assert re.findall(r"sel is too small.* use at least sel (\d+ \d+)", log) == [f"{row[2]} 44"]


@pytest.mark.parametrize("device", ["cpu", "0"])
@pytest.mark.parametrize("system, ranks", [("triclinic", 1), ("triclinic", 2), ("slab", 4)])
def test_the_example_conserves_energy(tmp_path, system, ranks, device):
    if device != "cpu":
        need_gpu()
    pair = EXAMPLE.replace("map", f"device {device} map")
    script = f"""{SYSTEMS[system]}{pair}
fix move all nve
timestep 0.0005
variable pe equal pe
variable total equal etotal
fix energies all print 5 "${{pe}} ${{total}}" file energies screen no
run 200
"""
    assert "Neighbor list builds = 0" not in lammps(tmp_path, script, ranks)
    potential, total = np.loadtxt(tmp_path / "energies").T
    assert np.ptp(total) < 1e-4 * np.ptp(potential)


@pytest.mark.parametrize("ranks", [1, 4])
def test_the_examples_forces_and_pressure(tmp_path, ranks):
    step, bar = 1e-5, 1.6021765e6
    report = 'run 0 post no\nprint "result $({}:%.17g)"\n'
    script = f"""{SYSTEMS["triclinic"]}{EXAMPLE}
compute p all pressure NULL virial
compute s all stress/atom NULL virial
compute sum all reduce sum c_s[*]
compute pe all pe/atom
compute pesum all reduce sum c_pe
thermo_style custom pe c_p[*] c_sum[*] c_pesum
group one id 17
variable lx equal lx
variable ly equal ly
variable lz equal lz
""" + "".join(
        report.format(what)
        for what in [f"fcm(one,{axis})" for axis in "xyz"]
        + [f"c_p[{k}]*vol/{bar}" for k in range(1, 7)]
        + [f"-c_sum[{k}]/{bar}" for k in range(1, 7)]
        + ["pe", "c_pesum"]
    )
    for axis in np.eye(3):
        for amount in (step, -2 * step, step):
            script += "displace_atoms one move {} {} {} units box\n".format(*axis * amount)
            script += report.format("pe")
    lammps_values = np.array(
        re.findall(r"^result (\S+)", lammps(tmp_path, script, ranks), re.M), float
    )
    force, virial, summed, energy, moved = np.split(lammps_values, [3, 9, 15, 17])
    assert_close(force, (moved[1::3] - moved[0::3]) / (2 * step), 1e-6)
    assert_close(summed, virial, 1e-10)
    assert energy[0] == pytest.approx(energy[1], rel=1e-12)

    script = SYSTEMS["triclinic"] + EXAMPLE
    cell = 3.6 * np.array([[3, 0, 0], [1, 3, 0], [-1, 1, 4]])
    for row, column in ((0, 0), (1, 1), (2, 2), (1, 0), (2, 0), (2, 1)):
        for amount in (step, -step):
            strain = np.eye(3)
            strain[row, column] += amount
            (x, _, _), (xy, y, _), (xz, yz, z) = cell @ strain
            script += f"change_box all x final 0 {x} y final 0 {y} z final 0 {z} "
            script += f"xy final {xy} xz final {xz} yz final {yz} remap units box\n"
            script += report.format("pe")
    strained = np.array(re.findall(r"^result (\S+)", lammps(tmp_path, script, ranks), re.M), float)
    assert_close(virial, (strained[1::2] - strained[0::2]) / (2 * step), 1e-6)


def test_steady_steps_allocate_nothing(tmp_path):
    """glibc's libmemusage counts all allocations. LAMMPS makes some whenever it rebuilds its lists,
    so a run with its own styles, and the same rebuilds, is the yardstick."""

    def allocations(styles, steps):
        script = f"""{SYSTEMS["orthogonal"]}{styles}
velocity all scale 300
neigh_modify every 5 check no
fix move all nve
fix mean all ave/atom 1 1 1 c_e[1]
run {steps} post no
"""
        log = lammps(tmp_path, script, LD_PRELOAD="libmemusage.so")
        counts = re.findall(r"(?:malloc|realloc|calloc)\|\S*\s+(\d+)", log)
        assert counts
        return sum(map(int, counts))

    ours = f"{EXAMPLE}compute e all envmat/atom {DESCRIPTOR} map 1 2 NULL"
    theirs = f"{MORSE}compute e all property/atom x y"
    added = [allocations(styles, 450) - allocations(styles, 150) for styles in (ours, theirs)]
    assert added[0] == added[1] < 300


@pytest.mark.parametrize("ranks, device", [(1, "0"), (2, "0 cpu"), (4, "0")])
def test_descriptors_on_the_gpu(tmp_path, ranks, device):
    need_gpu()
    check_descriptors(tmp_path, SYSTEMS["slab"] + MORSE, ranks, f"device {device}")


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("rcut 4 sel 9 9 9", "give rcut_smth"),
        ("rcut 4 rcut_smth 5 sel 9 9 9", "rcut_smth is 5"),
        ("rcut 4,5 rcut_smth 1 sel 9 9 9", "rcut takes numbers, not 4,5"),
        (f"{DESCRIPTOR} cutoff 3", "cutoff is none of the keywords rcut,"),
        (DESCRIPTOR, "sel needs an entry for each of the 3 types"),
        (f"{DESCRIPTOR} map 1 2", "map needs an entry for each of the 3 atom types"),
        (f"{DESCRIPTOR} map 0 1 1", "map takes whole numbers from 1"),
        (f"{DESCRIPTOR} map Cu Au Au", "map has Cu, .* no type labels are defined"),
        (f"{DESCRIPTOR} 9 rcut 3", "rcut is given twice"),
        (f"{DESCRIPTOR} 9 selection best", "selection must be one of by_type, pooled, mixed"),
        (f"{DESCRIPTOR} 9 davg 1", "davg takes 12 numbers"),
        (f"{DESCRIPTOR} 9 device 99", "change the device keyword"),
        ("rcut 4 rcut_smth 1 sel 2 2 2 strict yes", "more neighbours than sel allows.* has ID"),
    ],
)
def test_bad_arguments(tmp_path, arguments, message):
    compute = f"compute e all envmat/atom {arguments}\nthermo_style custom c_e\nrun 0"
    log = lammps(tmp_path, SYSTEMS["orthogonal"] + MORSE + compute, ok=False)
    assert re.search(f"ERROR.*Compute envmat/atom: .*{message}", log)


@pytest.mark.parametrize(
    "variable, name", [("ENVMAT_OTHER_LAMMPS", r"\d{8}"), ("ENVMAT_OTHER_UPDATE", r".* Update \d")]
)
def test_another_version_of_lammps(tmp_path, variable, name):
    if variable not in os.environ:
        pytest.skip(f"{variable} does not name the folder of another version")
    log = lammps(tmp_path, "", ok=False, home=Path(os.environ[variable]))
    built = r"was built for LAMMPS \d+ \w+ \d{4}.*"
    assert re.search(rf"ERROR: The envmat plugin {built}, but this is {name}\. Build it", log)
