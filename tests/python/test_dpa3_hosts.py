"""DPA-3 in LAMMPS and in the stand-in for libdeepmd_c.so, where ghosts pass its messages on."""

import numpy as np
import pytest
from deepmd_c_client import Ghosts, Library, Model, frames
from lammps_cases import CLUSTER, MEASURE, SLAB, TRICLINIC, crystal, hybrid, pair
from lammps_support import deepmd_plugin, lammps, needs_plugin, read_dump
from made_models import made_by
from pair_support import FORCES, arrays, check_frames, printed
from pair_support import device as device
from pair_support import lmp as lmp
from support import BUILD, assert_close, needs

import envmat
from envmat._model import Model as Arrays
from envmat._model import load_model

pytestmark = pytest.mark.filterwarnings("ignore:atoms have more neighbours")
STAND_IN = BUILD / "integrations" / "deepmd_c" / "libdeepmd_c.so"
STEPS = "timestep 0.0002\nfix move all nve\nrun 10"
THIN = crystal("block 0 1 0 1 0 2", 2)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name in ("dynamic", "example", "defaults_for_all"):
        load_model(made_by("dpa3") / f"{name}.dp").save(folder / f"{name}.envmat")
    Arrays(arrays(0)).save(folder / "local.envmat")
    found = load_model(folder / "defaults_for_all.envmat").arrays()
    found = {name: a[:1] if name.startswith("fparam") else a for name, a in found.items()}
    found["fitting.0.0.weight"] = found["fitting.0.0.weight"][:-1]
    Arrays(found).save(folder / "scalar.envmat")
    return folder


@needs_plugin
@pytest.mark.parametrize("ranks", [1, 2, 4])
@pytest.mark.parametrize(
    "box", [TRICLINIC, SLAB, CLUSTER, THIN], ids=["triclinic", "slab", "cluster", "thin"]
)
def test_any_number_of_ranks(lmp, models, tmp_path, device, box, ranks):
    """The slab leaves ranks without atoms, and the thin cell is shorter than the cutoff."""
    lmp(f"{box}{pair('dynamic')}{FORCES}{STEPS}", ranks, device)
    check_frames(tmp_path, models / "dynamic.envmat")


@needs_plugin
@pytest.mark.parametrize(
    ("before", "style", "ranks"),
    [
        ("newton off\n" + crystal(), pair("example"), 2),
        (crystal() + "comm_style tiled\nbalance 0.9 rcb\n", pair("example"), 3),
        (crystal(), pair("example", "allow_exclusions"), 1),
        (crystal(), pair("example", "allow_exclusions"), 2),
        (
            crystal(),
            hybrid("hybrid/overlay", "zero 6", models="example") + "pair_coeff * * zero\n",
            2,
        ),
    ],
    ids=["newton", "tiled", "list", "lists", "hybrid"],
)
def test_other_ways_to_communicate(lmp, models, tmp_path, device, before, style, ranks):
    lmp(f"{before}{style}{FORCES}{STEPS}", ranks, device, OMP_NUM_THREADS=2)
    check_frames(tmp_path, models / "example.envmat")


@needs_plugin
def test_mixed_mode_a_null_type_and_the_stress(lmp, models, tmp_path, device):
    style = pair("example", "precision mixed", "Na NULL O")
    lmp(f"{crystal()}{style}{MEASURE}run 0", 2, device)
    ((atype, coord, cell, _, table),) = read_dump(tmp_path)
    model = envmat.Potential(models / "example.envmat", backend="reference")
    right = model(coord, np.array([2, -1, 0])[atype], cell, outputs=["atom_virial"])
    assert_close(table[:, :3], right.force, 1e-4)
    assert_close(table[:, 4:7] / -1.6021765e6, right.atom_virial.diagonal(0, 1, 2), 1e-4)


@needs_plugin
def test_one_rank_that_is_crowded_and_so_in_float64(lmp, models, tmp_path, device):
    close = "".join(f"create_atoms 1 single {x} 0.9 0.9 units box\n" for x in (0.8, 1.2))
    lmp(f"{crystal()}{close}{pair('example', 'precision mixed')}{FORCES}run 0", 2, device)
    ((atype, coord, cell, _, table),) = read_dump(tmp_path)
    right = envmat.Potential(models / "example.envmat", backend="reference")(coord, atype, cell)
    assert_close(table[:, :3], right.force, 1e-4)


@needs_plugin
def test_an_ensemble_with_a_model_that_passes_none(lmp, models, tmp_path, device):
    names = "local dynamic example"
    lmp(f"{SLAB}{pair(names, 'out_freq 1')}{FORCES}run 0", 4, device)
    ((atype, coord, cell, pbc, _),) = read_dump(tmp_path)
    ensemble = envmat.Potential([models / f"{name}.envmat" for name in names.split()])
    right = ensemble(coord, atype, cell, pbc, outputs=["deviation"]).deviation
    assert np.loadtxt(tmp_path / "model_devi.out")[4:7] == pytest.approx(right[3:6], 1e-6)


@needs_plugin
def test_the_slope_by_fparam_with_an_empty_rank(lmp, models, tmp_path, device):
    slope = "variable f equal 0.3\ncompute s all envmat/fparam/dedn v_f\nthermo_style custom c_s"
    script = (
        f'{SLAB}{pair("scalar", "precision mixed")}{slope}\n{FORCES}run 0\nprint "result $(c_s)"'
    )
    ((found,),) = printed(lmp(script, 3, device))
    ((atype, coord, cell, pbc, _),) = read_dump(tmp_path)
    model = envmat.Potential(models / "scalar.envmat", backend="reference")
    above, below = (model(coord, atype, cell, pbc, fparam=[f]).energy for f in (0.3001, 0.2999))
    assert found == pytest.approx((above - below) / 2e-4, rel=1e-6)


@needs_plugin
def test_a_cut_names_both_selections(lmp):
    assert "its a_sel is too small" in lmp(f"{crystal()}{pair('example', 'strict')}run 0", ok=False)


@needs_plugin
def test_the_heat_flux_is_refused(lmp):
    computes = "k all ke/atom", "p all pe/atom", "s all centroid/stress/atom NULL virial"
    lines = "".join(f"compute {words}\n" for words in (*computes, "j all heat/flux k p s"))
    assert "wrong heat flux" in lmp(f"{crystal()}{pair('example')}{lines}run 0", ok=False)


@needs_plugin
@needs("deepmd", "tensorflow", "torch")
@pytest.mark.parametrize("ranks", [1, 2])
def test_an_unedited_script_beside_deepmd_kit(tmp_path, ranks):
    style = f"pair_style deepmd {made_by('dpa3') / 'compressed_angles.pth'}\npair_coeff * *\n"
    box, found = crystal(before="units metal\natom_modify map yes"), []
    for options in (deepmd_plugin(), {"switches": ["-sf", "envmat"]}):
        lammps(tmp_path, f"{box}{style}{FORCES}{STEPS}", ranks, **options)
        found.append(np.array([frame[-1] for frame in read_dump(tmp_path)]))
    assert_close(found[1], found[0], 1e-7)


@pytest.mark.skipif(not STAND_IN.exists(), reason="the stand-in is not built")
@pytest.mark.parametrize("given", ["mapping", "swaps", "ranks", "nothing"])
def test_the_stand_in_finds_the_ghosts_owners(models, given):
    dp, (coord, atype, cell) = Library(STAND_IN), frames(1)
    model, ghosts = Model(dp, models / "dynamic.envmat"), Ghosts(dp, coord, atype, cell)
    right = model.compute(coord, atype, cell)
    rows = 27, ghosts.ilist, ghosts.counts, ghosts.starts
    size, first, rank = (np.array([n], np.int32) for n in (ghosts.nghost, 27, given == "ranks"))
    sent = np.array([ghosts.owner[27:].ctypes.data], np.uint64)
    swaps = 1, size, size, first, sent, rank, rank, None, 1 + (given == "ranks")
    if given != "mapping":
        ghosts.list = (
            dp("NewNlist", *rows) if given == "nothing" else dp("NewNlist_comm", *rows, *swaps)
        )
        dp("NlistSetMask", ghosts.list, 0xFFFF)
    found = model.compute(*ghosts.arguments(cell))
    if words := {"ranks": "cannot send between ranks", "nothing": "need a mapping"}.get(given):
        assert words in model.error() and np.isnan(found["energy"]).all()
        return
    force = np.zeros((27, 3))
    np.add.at(force, ghosts.owner, found["force"].reshape(-1, 3))
    assert_close(force.ravel(), right["force"][0], 1e-4)  # the ghosts' positions are in float32
