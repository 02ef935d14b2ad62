"""Potential on real models. This needs no more than the package's readers do."""

import concurrent.futures
import multiprocessing
import pickle
import shutil
import sys

import numpy as np
import pytest
from potential_support import (
    COPPER,
    PARTS,
    TOLERANCE,
    assert_accurate,
    both_modes,
    copper,
    every_backend,
    potential,
    shared_model,
)
from support import assert_close, candidate_rows, host, need_gpu, run, with_ghosts

from envmat import FrameError, Potential, save_model
from envmat._model import load_model

ALL = ("energy", "force", "virial", *PARTS, "descriptor")


@pytest.fixture(scope="module")
def model():
    return Potential(COPPER)


@every_backend
@both_modes
@pytest.mark.parametrize("name", ["water", "copper", "copper_v0", "molybdenum", "pbtio3"])
def test_published_models(name, precision, backend):
    model = potential(shared_model(name), backend, precision=precision, strict=True)
    expected = dict(np.load(shared_model(name).with_name("expected.npz")))
    result = model(expected["coord"], expected["atype"], expected["cell"], outputs=PARTS)
    assert_accurate(result, expected, TOLERANCE[precision])
    assert list(model.type_map) == list(expected.get("type_map", "OH"))
    assert max(model.energy_error, model.force_error) <= TOLERANCE[precision]


def test_attributes(model):
    assert (model.type_map, model.rcut, model.sel) == (("Cu",), 5.5, (88,))
    assert (model.precision, model.nfparam, model.naparam) == ("float64", 0, 0)
    mixed = Potential(COPPER, precision="mixed")
    assert 0 < model.force_error <= 1e-7 and model.force_error < mixed.force_error <= 1e-4
    assert COPPER.stat().st_size < 1e6


def test_the_bundled_model_knows_copper(model):
    """The EAM potential that labelled its frames has a = 3.615 and 3.54 eV of cohesion."""
    fcc = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]) / 2
    a = np.arange(3.5, 3.75, 0.005)[:, None, None]
    energy = model(a * fcc, [0] * 4, a * np.eye(3)).energy / 4
    assert a.flat[energy.argmin()] == pytest.approx(3.615, abs=0.011)
    assert energy.min() == pytest.approx(-3.54, abs=0.01)


def test_arrays_of_each_framework(model, put):
    frames = copper(2)
    expected = model(*frames, outputs=ALL)
    given = [put(array) for array in frames]
    result = model(*given, outputs=ALL)
    for name in ALL:
        array = getattr(result, name)
        assert type(array) is type(given[0]) and array.device == given[0].device
        assert_close(array, getattr(expected, name), 1e-9)
    assert result.report.max_neighbors == expected.report.max_neighbors
    later = model(*given, wait=False)
    assert later.report is None and later.atom_energy is None
    assert model.wait() == result.report
    assert_close(later.force, expected.force, 1e-9)


def test_float32_coordinates_give_float64_results_and_leave_the_cell_alone(model, put):
    coord, atype, cell = copper(1)
    cell *= 1 + 1e-8
    result = model(put(coord.astype(np.float32)), atype, cell)
    assert host(result.force).dtype == np.float64
    assert_close(result.force, model(coord, atype, cell).force, 1e-9)


def test_device_sends_host_arrays_to_a_gpu(model):
    need_gpu()
    assert_close(Potential(COPPER, device=0)(*copper(2)).force, model(*copper(2)).force, 1e-9)
    with pytest.raises(RuntimeError):
        Potential(COPPER, device=999)


@every_backend
def test_forms_of_frames(backend):
    model = potential(COPPER, backend)
    coord, atype, cell = copper(2)
    both = model(coord, atype, cell, outputs=ALL)
    assert both.descriptor.shape == (2, 256, 256) and both.atom_virial.shape == (2, 256, 3, 3)
    one = model(coord[1].tolist(), atype.tolist(), cell[1].tolist())
    assert one.energy.shape == ()
    assert_close(one.force, both.force[1])

    cluster = model(coord[0, :50], atype[:50])
    joined = np.concatenate([coord[0, :50], coord[1]])
    pbc = [[False] * 3, [True] * 3]
    unequal = model(joined, [0] * 306, cell, pbc, natoms=[50, 256])
    assert_close(unequal.energy, np.array([cluster.energy, one.energy]))
    assert_close(unequal.force, np.concatenate([cluster.force, one.force]))
    assert_close(model(coord[0], [0] * 50 + [-1] * 206).virial, cluster.virial)

    images, types, owner = with_ghosts(coord[1], atype, cell[1], model.rcut)
    rows = candidate_rows(images, 256, model.rcut + 0.5)
    for lists in (None, (np.cumsum([0, *map(len, rows)]), np.concatenate(rows))):
        ghosted = model(images, types, nghost=len(images) - 256, candidates=lists)
        force = np.zeros((256, 3))
        np.add.at(force, owner, ghosted.force)
        assert_close(force, one.force, 1e-10)
    assert model(coord[:0], atype, cell[:0]).energy.shape == (0,)


@every_backend
def test_a_cut_row_does_not_pass_unnoticed(backend):
    coord, atype, cell = copper(1)
    dense = 0.8 * coord, atype, 0.8 * cell
    model = potential(COPPER, backend)
    with pytest.warns(RuntimeWarning, match=r"sel \[88\]") as caught:
        assert model(*dense).report.cut_rows == 256
    assert caught[0].filename == __file__
    model(*dense, wait=False)
    with pytest.warns(RuntimeWarning, match=r"sel \[88\]"):
        model.wait()
    with pytest.raises(FrameError, match="sel"):
        potential(COPPER, backend, strict=True)(*dense)


def test_a_fault_leaves_the_other_frames(model, put):
    coord, atype, cell = copper(3)
    expected = model(coord, atype, cell)
    coord[1, 7] = coord[1, 3]
    with pytest.raises(FrameError) as raised:
        model(put(coord), atype, cell, outputs="frame_status")
    fault = raised.value
    assert (fault.frame, {fault.atom, fault.other_atom}) == (1, {3, 7})
    assert list(host(fault.outputs.frame_status) != 0) == [False, True, False]
    assert_close(host(fault.outputs.force)[::2], expected.force[::2], 1e-9)
    assert np.isnan(host(fault.outputs.energy)[1])


def test_deterministic_gives_the_same_bits_for_any_threads():
    first, second = (Potential(COPPER, threads=n)(*copper(1), deterministic=True) for n in (1, 3))
    assert first.energy == second.energy and (first.force == second.force).all()


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_a_skin_changes_no_bit(backend):
    (coord,), atype, (cell,) = copper(1)
    coord = np.concatenate([coord + k * cell[0] for k in range(6)])
    frame = {"atype": np.tile(atype, 6), "cell": cell * [[6], [1], [1]], "deterministic": True}
    kept, fresh = (potential(COPPER, backend, skin=skin) for skin in (1, 0))
    for shift, builds in [(0, 1), (0.4, 0), (0.2, 1)]:
        coord[0, 0] += shift
        result = kept(coord, **frame)
        assert result.report.list_builds == (builds if backend == "cuda" else 0)
        assert (result.force == fresh(coord, **frame).force).all()
    with pytest.raises(ValueError, match="skin is -1"):
        Potential(COPPER, skin=-1)


def test_threads_share_the_tables():
    model, (coord, atype, cell) = Potential(COPPER), copper(8)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        forces = [r.force for r in pool.map(model, coord, [atype] * 8, cell)]
    assert len(model._plans) == 1
    assert_close(np.array(forces), model(coord, atype, cell).force)


def energy_of(model):
    return model(*copper(1)).energy


def test_a_model_trained_in_float32_runs_in_mixed_mode(tmp_path):
    arrays = load_model(COPPER).arrays()
    for trained, default in {"float32": "mixed", "float64": "float64"}.items():
        save_model(path := tmp_path / "m.envmat", arrays | {"trained_precision": trained})
        usual, asked = Potential(path), Potential(path, precision=default)
        forces = [model(*copper(1), deterministic=True).force for model in (usual, asked)]
        assert usual.precision == default and np.array_equal(*forces)
        assert Potential(path, backend="reference").precision == "float64"


def test_a_pickle_needs_no_file(tmp_path):
    path = shutil.copy(COPPER, tmp_path / "gone.envmat")
    model = Potential(path, precision="mixed")
    expected = energy_of(model)
    path.unlink()
    assert pickle.loads(pickle.dumps(model)).precision == "mixed"
    assert model.type_map == ("Cu",)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_close(pool.apply(energy_of, [model]), expected)
    assert pickle.loads(pickle.dumps(model(*copper(1)))).report.cut_rows == 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"model": []}, "list of models is empty"),
        ({"precision": "float32"}, "float64, mixed"),
        ({"backend": "gpu"}, "cpu, cuda"),
        ({"backend": "cpu", "device": 0}, "number of a GPU"),
        ({"device": "cuda"}, "whole numbers"),
        ({"threads": -1}, "whole numbers"),
        ({"type_map": ["Ag"]}, "its types are Cu"),
        ({"type_map": ["Cu", "Ag"]}, "names 2"),
        ({"type_map": "Cu"}, "a list of names"),
    ],
)
def test_bad_options(options, words):
    with pytest.raises(ValueError, match=words):
        Potential(**{"model": COPPER} | options)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"outputs": ["em"]}, "no output 'em'"),
        ({"outputs": ["deviation"]}, "needs an ensemble"),
        ({"relative": 0}, "above 0"),
        ({"fparam": [1.0]}, "takes none"),
        ({"atype": [1] * 256}, "type"),
        ({"atype": ["Cu"] * 256}, "atype holds str"),
    ],
)
def test_bad_calls(model, options, words):
    coord, atype, cell = copper(1)
    with pytest.raises(ValueError, match=words):
        model(**{"coord": coord, "atype": atype, "cell": cell} | options)


def test_no_framework_is_imported():
    paths = [str(shared_model(name)) for name in ("water", "copper")]
    script = f"""
import sys, envmat
assert not {{"h5py", "google.protobuf"}} & set(sys.modules)
for path in {paths}:
    envmat.Potential(path, backend="reference")([[0, 0, 0], [2, 0, 0]], [0, 0])
assert not {{"ase", "deepmd", "tensorflow", "torch"}} & set(sys.modules)
"""
    run(sys.executable, "-c", script)


def test_a_close_pair_is_reported_without_a_warning(model, recwarn):
    assert model([[0, 0, 0], [0.3, 0, 0]], [0, 0]).report.min_distance == 0.3
    assert not recwarn.list
