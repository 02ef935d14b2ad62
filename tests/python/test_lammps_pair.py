"""pair_style envmat where pair_style deepmd is no yardstick: the faults that DeePMD-kit's users
have met. envmat.Potential is the yardstick."""

import re

import numpy as np
import pytest
from lammps_cases import (
    BAR,
    MEASURE,
    NVE,
    SLAB,
    TRICLINIC,
    crystal,
    errors,
    hybrid,
    pair,
    read_atoms,
    script_of,
)
from lammps_support import needs_plugin, read_dump
from pair_support import BIAS, CRYSTAL, FORCES, STEPS, check_frames, printed
from pair_support import device as device
from pair_support import lmp as lmp
from pair_support import models as models
from support import SOURCE, assert_close

import envmat

pytestmark = needs_plugin


def test_three_of_many_elements(lmp, models, tmp_path):
    log = lmp(f"{CRYSTAL}{pair('many', elements='E91 E7 E91')}{FORCES}run 0")
    assert "atom types 1 = E91, 2 = E7, 3 = E91" in log and "WARNING: Pair" not in log
    check_frames(tmp_path, models / "many.envmat", (91, 7, 91))


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("kind", ["", "hybrid", "hybrid/overlay", "hybrid/scaled 0.5"])
def test_null_types_are_as_good_as_absent(lmp, tmp_path, kind, ranks):
    def results(style, change):
        lmp(f"{CRYSTAL}{change}\n{style}{MEASURE}run 0", ranks)
        table, deviation = read_atoms(tmp_path)[0], np.loadtxt(tmp_path / "model_devi.out")
        return table, np.loadtxt(tmp_path / "thermo"), deviation

    alone = pair("a b", "atomic", "O NULL Na")
    other = ("1 " if "scaled" in kind else "") + "zero 3"
    among = hybrid(kind, other, "atomic", "O NULL Na", "a b")
    among += "pair_coeff 1*2 2 zero\npair_coeff 2 3 zero\n"
    atoms, thermo, deviation = results(among if kind else alone, "")
    right = results(pair("a b", "atomic"), "group h type 2\ndelete_atoms group h compress no")
    null, scale = atoms[:, 1] == 2, 0.5 if "scaled" in kind else 1
    assert null.any() and not atoms[null, 5:].any() and not deviation[7:][null].any()
    for columns in (slice(5, 8), 8, slice(9, None)):
        assert_close(atoms[~null, columns], scale * right[0][:, columns], 1e-7)
    assert_close(thermo[[2, 4, 5, 6, 7, 8, 9]], scale * right[1][[2, 4, 5, 6, 7, 8, 9]], 1e-7)
    assert_close(np.append(deviation[:7], deviation[7:][~null]), right[2], 2e-6)


@pytest.mark.parametrize("ranks", [1, 4])
@pytest.mark.parametrize("newton", ["off", "off on"])
def test_newton_changes_nothing(lmp, tmp_path, newton, ranks, device):
    script = SLAB + hybrid("hybrid/overlay", "zbl 2 3", "out_freq 5 atomic", models="a b")
    script += f"pair_coeff * * zbl 8 8\n{NVE}"
    lmp(script_of({"on": script, "other": f"newton {newton}\n{script}"}), ranks, device)
    assert max(errors(tmp_path / "other", tmp_path / "on").values()) < 1e-10


# A GPU starts on the guess that types and ghosts are as they were a step before.
def test_types_may_change_between_steps(lmp, models, tmp_path, device):
    script = crystal("block 0 6 0 6 0 6", 6).replace("neighbor 0.4", "neighbor 1") + pair()
    script += f"fix move all nve\n{FORCES}region inner sphere 3 3 3 0.8\ngroup few region inner\n"
    lmp(f'{script}run 0\nrun 10 pre no post no every 4 "set group few type 2"', 1, device)
    types = check_frames(tmp_path, models / "a.envmat")
    assert (types[0] != types[-1]).any()


def test_plain_hybrid_keeps_the_other_styles_pairs(lmp):
    others = "pair_coeff 1*2 2 morse 0.3 1.4 2.9\npair_coeff 2 3 morse 0.3 1.4 2.9\n"
    style, ours = hybrid("hybrid", "morse 4", elements="O NULL Na").splitlines(keepends=True)
    report = 'run 0\nprint "result $(pe)"\n'
    first, last = (CRYSTAL + style + coeffs + report for coeffs in (others + ours, ours + others))
    energies = printed(lmp(f"{first}clear\n{last}"))
    assert energies[0] == pytest.approx(energies[1], rel=1e-12)


# An Å and an eV in each system. LAMMPS's constants have eight digits.
UNITS = {
    "real": (1, 23.060549),
    "si": (1e-10, 1.6021765e-19),
    "cgs": (1e-8, 1.6021765e-12),
    "electron": (1.88972612, 1 / 27.211386),
    "micro": (1e-4, 1.6021765e-4),
    "nano": (0.1, 160.21765),
}


@pytest.mark.parametrize("ranks", [1, 2])
def test_every_unit_system(lmp, tmp_path, ranks):
    script = ""
    for name, (length, energy) in {"metal": (1, 1), **UNITS}.items():
        levels = f"relative {0.3 * energy / length} relative_v {0.02 * energy}"
        script += f"""clear
units {name}
lattice custom {3.6 * length} basis 0 0 0 basis 0.4 0.5 0.1 basis 0.6 0.1 0.5 basis 0.1 0.45 0.6
region box block 0 3 0 3 0 3
create_box 3 box
create_atoms 1 box basis 2 2 basis 3 3
mass * 1
neighbor {length} bin
{pair("a b", f"out_file {name} {levels}")}
compute p all pressure NULL virial
group first type 1
thermo_style custom pe c_p[*]
run 0
print "result $(pe/{energy}) $(fcm(first,x)*{length / energy}) $(c_p[1]/c_p[4]) $(c_p[1]*vol)"
"""
    metal, *others = printed(lmp(script, ranks))
    per_volume = [68568.415, 1, 1, 2.94210108e13, 1, 1]  # LAMMPS's pressure of an energy a volume
    deviation = np.loadtxt(tmp_path / "metal")[1:]
    for (name, (length, energy)), found, factor in zip(
        UNITS.items(), others, per_volume, strict=True
    ):
        assert found[:3] == pytest.approx(metal[:3], rel=2e-6), name
        assert found[3] / factor / energy == pytest.approx(metal[3] * BAR, rel=2e-6), name
        units = np.repeat([energy, energy / length], 3)
        assert np.loadtxt(tmp_path / name)[1:] / units == pytest.approx(deviation, rel=3e-6), name


@pytest.mark.parametrize("ranks", [1, 4])
def test_stresses_that_join_late(lmp, tmp_path, ranks, device):
    late = MEASURE.replace("c_stress[*]", "c_stress[*] c_six[*]")
    six = "compute six all stress/atom NULL virial"
    lmp(f"{TRICLINIC}{pair()}{STEPS}{six}{late}run 0", ranks, device)
    (atoms,), thermo = read_atoms(tmp_path), np.loadtxt(tmp_path / "thermo")
    nine, six = atoms[:, 9:18], atoms[:, 18:]
    assert_close(-nine.sum(0)[[0, 1, 2, 6, 7, 8]], thermo[4:] * thermo[1], 1e-10)
    assert_close(-six.sum(0), thermo[4:] * thermo[1], 1e-10)
    assert_close(six, (nine[:, :6] + nine[:, [0, 1, 2, 6, 7, 8]]) / 2)
    assert atoms[:, 8].sum() == pytest.approx(thermo[2], rel=1e-12)


def test_the_pressure_is_the_same_on_every_path(lmp):
    report = 'thermo_style custom pxx pxy\nrun 0\nprint "result $(pxx) $(pxy)"\nclear\n'
    paths = [pair(), pair("a b"), pair() + "neighbor 0.4 multi\ncomm_modify mode multi\n"]
    paths.append(hybrid("hybrid/overlay", "zero 3") + "pair_coeff * * zero\n")
    script = "".join(TRICLINIC + path + report for path in paths)
    found = np.concatenate([printed(lmp(script, ranks)) for ranks in (1, 2)])
    assert_close(found, found[[0] * 8], 1e-10)


SWAP = "fix change all atom/swap 5 10 7 20000 types 1 2"
CHANGES = {
    "swap": SWAP,
    "semi_grand": SWAP + " semi-grand yes mu 0 0",
    "deposit": "region top block 0 2 0 2 3 4\nfix change all deposit 4 3 5 7 region top near 1",
    "gcmc": f"fix change all gcmc 5 10 4 2 7 20000 {BIAS - 12} 0.3 overlap_cutoff 1 full_energy",
}


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("change", CHANGES)
def test_atoms_that_come_go_and_change(lmp, models, tmp_path, change, ranks, device):
    system = SLAB if change == "deposit" else CRYSTAL
    style = pair("a b", "out_freq 1 atomic")
    lmp(f"{system}{style}{CHANGES[change]}\n{FORCES}{STEPS}", ranks, device)
    types = check_frames(tmp_path, models / "a.envmat")
    assert types[0].tolist() != types[-1].tolist()
    assert (len(types[0]) == len(types[-1])) == (change in ("swap", "semi_grand"))

    lines = (tmp_path / "model_devi.out").read_text().splitlines()[1:]
    rows = [np.array(line.split(), float) for line in lines]
    assert [row[0] for row in rows] == list(range(21))
    members = [envmat.Potential(models / f"{n}.envmat", backend="reference") for n in "ab"]
    for row, (atype, coord, cell, pbc, _) in zip(rows[::5], read_dump(tmp_path), strict=True):
        first, second = (member(coord, atype, cell, pbc).force for member in members)
        assert_close(row[7:], np.linalg.norm(first - second, axis=1) / 2, 2e-6)


@pytest.mark.parametrize(
    "fix, ranks", [("hmc 5 7 900", 1), ("hmc 5 7 900", 2), ("sgcmc 7 0.1 20000 0 0", 1)]
)
def test_monte_carlo_that_deepmd_cannot_check(lmp, models, tmp_path, fix, ranks):
    """DeePMD-kit refuses the stress that fix hmc defines, and misses the swaps of fix sgcmc."""
    system = crystal("block 0 6 0 6 0 6", 1)
    lmp(f"{system}{pair()}fix move all nve\nfix change all {fix}\n{FORCES}run 10", ranks)
    types = check_frames(tmp_path, models / "a.envmat")
    assert (types[0] != types[-1]).any() == ("sgcmc" in fix)


def test_probes_leave_the_deviation_alone(lmp, tmp_path):
    """These evaluate atoms that the run does not go on with, before and after a step's forces."""
    probes = """fix before all widom 5 2 2 7 900 full_energy
compute after all fep/ta 900 xy 1.2
fix use all ave/time 5 1 5 c_after[1]
"""
    style = CRYSTAL + pair("a b", "out_freq 5 out_file {} atomic").replace("{}", "NAME")
    runs = [style.replace("NAME", name) + more + STEPS for name, more in [("a", ""), ("b", probes)]]
    lmp("clear\n".join(runs))
    assert_close(np.loadtxt(tmp_path / "b")[:, 1:], np.loadtxt(tmp_path / "a")[:, 1:], 2e-6)


@pytest.mark.parametrize("potential, deletes", [(BIAS / 2, False), (2 * BIAS, True)])
def test_a_trial_deletion_removes_the_atoms_own_energy(lmp, potential, deletes):
    """LAMMPS only excludes the atom's pairs, which would leave it the energy of a lone atom."""
    script = f"""{CRYSTAL}{pair()}
group h type 2
fix change h gcmc 1 20 0 2 7 300 {potential} 0 full_energy
run 1
print "result $(f_change[5]) $(f_change[6])"
"""
    ((attempts, deletions),) = printed(lmp(script))
    assert attempts > 3 and deletions == attempts * deletes


def steps_of(path):
    text = path.read_text()
    assert text.startswith("#") and text.count("#") == 1
    return np.loadtxt(path, ndmin=2)[:, 0].tolist()


@pytest.mark.parametrize("kind", ["", "hybrid/overlay"])
def test_the_deviation_file_goes_on_after_a_restart(lmp, tmp_path, kind):
    style = hybrid(kind, "", "out_freq 10", models="a b") if kind else pair("a b", "out_freq 10")
    file = tmp_path / "model_devi.out"
    file.write_text("from an earlier job\n")
    lmp(f"{CRYSTAL}{style}{STEPS}write_restart saved")
    assert steps_of(file) == [0, 10, 20]
    lmp(f"read_restart saved\n{style}fix move all nve\nrun 10", 2)
    assert steps_of(file) == [0, 10, 20, 20, 30]
    assert_close(*np.loadtxt(file)[2:4], 2e-6)
    file.unlink()
    lmp(f"read_restart saved\n{style}run 0")
    assert steps_of(file) == [20]
    lmp(f"read_restart saved\nclear\n{CRYSTAL}{style}run 0")
    assert steps_of(file) == [0]


def test_pair_style_again(lmp, models, tmp_path):
    again = pair("b a", "out_freq 10").splitlines()[0]
    lmp(f"{CRYSTAL}{pair('a b', 'out_freq 10')}{STEPS}{again}\n{FORCES}run 10", 2)
    check_frames(tmp_path, models / "b.envmat")
    assert steps_of(tmp_path / "model_devi.out") == [0, 10, 20, 20, 30]


@pytest.mark.parametrize(
    "style, ok",
    [(pair("a b", "out_freq 0"), True), (pair(), True), (pair("a b", elements="O H K"), False)],
)
def test_an_old_deviation_file_is_kept_unless_a_new_one_starts(lmp, tmp_path, style, ok):
    (tmp_path / "model_devi.out").write_text("old")
    lmp(f"{CRYSTAL}{style}run 0", ok=ok)
    assert (tmp_path / "model_devi.out").read_text() == "old"


def test_members_are_matched_by_name(lmp, models, tmp_path):
    lmp(f"{CRYSTAL}{pair('a reordered', 'atomic', 'H H Na')}{FORCES}run 0")
    ((atype, coord, cell, _, table),) = read_dump(tmp_path)
    other = envmat.Potential(models / "reordered.envmat")(coord, np.array([2, 2, 0])[atype], cell)
    right = np.linalg.norm(table[:, :3] - other.force, axis=1) / 2
    assert_close(np.loadtxt(tmp_path / "model_devi.out")[7:], right, 2e-6)


def test_a_minimiser_leaves_one_row_a_step(lmp, tmp_path):
    style = pair("a b", "out_freq 1")
    log = lmp(f"{CRYSTAL}{style}min_style hftn\nminimize 0 0 4 500\nrun 0")
    assert int(re.search(r"force evaluations = 4 (\d+)", log)[1]) > 4
    assert steps_of(tmp_path / "model_devi.out") == [0, 1, 2, 3, 4, 4]
    assert_close(*np.loadtxt(tmp_path / "model_devi.out")[4:], 2e-6)


def test_parameters_are_current_from_the_first_step(lmp, models, tmp_path):
    """The temperature has its degrees of freedom, and no output is needed to renew a value."""
    style = pair("scalars", "fparam_from_compute heat aparam_from_compute height")
    computes = "compute heat all temp\ncompute height all property/atom z\n"
    lmp(f"{CRYSTAL}{style}{computes}{FORCES}run 0", 2)
    heights = next(read_dump(tmp_path))[1][:, 2:]
    check_frames(tmp_path, models / "scalars.envmat", fparam=[900.0], aparam=heights)

    style = pair("scalars", "fparam_from_compute top aparam 2")
    computes = "compute z all property/atom z\ncompute top all reduce max c_z\n"
    moving = "thermo_style custom c_top\nfix move all nve\nrun 5"
    lmp(f"{CRYSTAL}{style}{computes}{FORCES}dump_modify out delay 1\n{moving}", 2)
    top = next(read_dump(tmp_path))[1][:, 2].max()
    check_frames(tmp_path, models / "scalars.envmat", fparam=[top], aparam=[2.0])


def test_parameters_leave_other_outputs_alone(lmp):
    """The pressure must not take a temperature from the middle of the step, and an average must
    keep its energy although the Born matrix calls the pair style after it."""
    script = f"""{CRYSTAL}{pair("scalars", "fparam_from_compute sum aparam 1")}
variable whole equal c_thermo_temp/atoms
variable heat atom v_whole
compute sum all reduce sum v_heat
compute virial all pressure NULL virial
fix move all nve
fix mean all ave/time 1 1 1 c_thermo_press
thermo_style custom step temp c_virial
run 3
print "result $(f_mean) $(c_virial+(atoms-1)*temp*8.617343e-5/vol/{BAR})"
compute born all born/matrix numdiff 1e-4 virial
fix both all ave/time 1 1 1 c_thermo_pe c_born[1]
run 3
"""
    ((pressure, right),) = printed(lmp(script))
    assert pressure == pytest.approx(right, rel=1e-12)


def test_the_default_of_a_parameter(lmp, models, tmp_path):
    lmp(f"{CRYSTAL}{pair('defaults')}{FORCES}run 0")
    check_frames(tmp_path, models / "defaults.envmat", fparam=[300.0])


@pytest.mark.parametrize("ranks", [1, 2])
def test_lammps_builds_no_list(lmp, ranks):
    log = lmp(f"{CRYSTAL}{pair()}{STEPS.replace(' post no', '')}", ranks)
    assert "Neighbor list builds = 0" not in log and "pair envmat, perpetual" not in log


@pytest.mark.parametrize("keywords", ["", "allow_exclusions"])
def test_ties_in_a_cut_row_do_not_depend_on_the_ranks(lmp, tmp_path, keywords, device):
    """In this perfect crystal, sel ends within a shell of equally distant neighbours."""
    script = f"""units metal
lattice fcc 3.61
region box block 0 4 0 4 0 4
create_box 3 box
create_atoms 1 box basis 2 2
mass * 60
reset_atoms id sort yes
{pair("narrow", keywords)}{FORCES}run 0"""
    tables = []
    for ranks in (1, 2, 4):
        assert "more neighbours than the model's sel" in lmp(script, ranks, device)
        ((_, coord, _, _, table),) = read_dump(tmp_path)
        tables.append(table[np.lexsort(coord.round(6).T)])
    assert len(np.unique(tables[0][:, 3].round(9))) <= 4  # the atoms of the basis
    assert np.abs(np.array(tables) - tables[0]).max() < 1e-9


def test_the_cutoff_is_always_the_models(lmp):
    script = f"{CRYSTAL}{{}}\nfix move all nve\nrun 0"
    ours, right = (
        lmp(script.replace("{}", s)) for s in (pair(), "pair_style zero 4.5\npair_coeff * *")
    )
    assert re.findall("Nghost.*", ours) == re.findall("Nghost.*", right) != []


def test_the_cell_stands_in_for_ghosts_that_are_images(lmp):
    """That is what makes one rank fast, and no result shows whether it happens."""
    far = "change_box all x delta 1000 1000 y delta -50 -50 remap units box\n"
    thin = crystal("prism 0 1 0 1 0 4 0.5 0 0.5")
    flat = crystal("block 0 3 0 3 -0.1 0.1", 0.1, "units metal\ndimension 2")
    flat = flat.replace("fcc", "sq2").replace("0.2 0.2 0.2", "0.2 0.2 0")
    systems = CRYSTAL, TRICLINIC, TRICLINIC + far, SLAB, thin, flat
    moving = "fix move all npt temp 900 900 0.4 x 0 0 0.5\ntimestep 0.004\nrun 40\nclear\n"
    strained = f"{CRYSTAL}{pair()}fix probe all numdiff/virial 1 1e-11\nrun 0"
    log = lmp("".join(system + pair() + moving for system in systems) + strained)
    counts = re.findall(r"stood in for the ghosts in (\d+) of (\d+) evaluations", log)
    assert counts == [("41", "41")] * len(systems) + [("2", "14")]


def test_beside_the_compute(lmp, models, tmp_path):
    compute = "compute em all envmat/atom rcut 4.5 rcut_smth 1 sel 40 40 40\n"
    log = lmp(f'{CRYSTAL}{pair()}{compute}{FORCES}{STEPS}print "result $(c_em[4])"', 2)
    check_frames(tmp_path, models / "a.envmat")
    *_, (atype, coord, cell, _, _) = read_dump(tmp_path)
    right = envmat.EnvMat(4.5, 1, [40] * 3)(coord, atype, cell).report.max_neighbors
    assert printed(log)[0, 0] == right


def memory_use(lmp, script):
    """glibc's count of allocations, and the most bytes in use."""
    log = lmp(script, LD_PRELOAD="libmemusage.so")
    counts = re.findall(r"(?:malloc|realloc|calloc)\|\S*\s+(\d+)", log)
    return sum(map(int, counts)), int(re.search(r"heap peak: (\d+)", log)[1])


def test_steady_steps_allocate_nothing(lmp):
    def added(style):
        script = f"{CRYSTAL}{style}neigh_modify every 5 check no\n"
        short, long = (memory_use(lmp, f"{script}run {n} post no")[0] for n in (100, 200))
        return long - short

    ours = pair("a b", "out_freq 2")
    assert added(ours) <= added("pair_style zero 4.5\npair_coeff * *\n") < 100


def test_memory_stays_flat_over_clears(lmp):
    once = f"clear\n{CRYSTAL}{pair('a b')}{MEASURE}run 0 post no\n"
    (_, few), (_, many) = (memory_use(lmp, once * count) for count in (2, 10))
    assert many - few < 8 * 1000  # a model alone takes more than a kB


def test_the_example_of_the_docs(lmp, tmp_path):
    page = (SOURCE / "docs" / "lammps.md").read_text()
    script = re.search(r"```\n(units metal.*?)```", page, re.S)[1]
    log = lmp(script.replace("data/copper", str(SOURCE / "data" / "copper")), 2)
    assert "WARNING" not in log and "Loop time" in log
