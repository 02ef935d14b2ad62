"""Which types a Potential makes tables for, and ensembles of models that differ in theirs."""

import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
from ase.data import chemical_symbols
from potential_support import every_backend, potential
from support import assert_close, candidate_rows, host
from toy_models import lattice, toy_model

from envmat import FrameError, Potential, _c

ELEMENTS = chemical_symbols[1:]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return toy_model(tmp_path_factory.mktemp("models") / "large.envmat", ELEMENTS)


@pytest.fixture
def tabulated(monkeypatch):
    """The types of each potential that the library makes tables for."""
    original, made = _c.library.envmat_potential_create, []

    def create(params, *others):
        if params._obj.backend != _c.BACKENDS["reference"]:
            made.append(params._obj.types[: params._obj.ntypes])
        return original(params, *others)

    monkeypatch.setattr(_c.library, "envmat_potential_create", create)
    return made


def test_tables_follow_the_types_that_are_present(large, tabulated, put):
    model, plain = Potential(large), Potential(large, backend="reference")
    assert model.type_map == tuple(ELEMENTS) and model.rcut == 4.5 and len(model.sel) == 118
    assert model.nfparam == 0 and math.isnan(model.force_error) and not tabulated
    coord, cell = lattice(2)
    atype = put(np.zeros(27, np.int64))
    for present in ([91, 7, -1], [91, 7, -1], [7], [117, 0, 7], [7, 91], [-5]):
        atype[:] = put(np.resize(present, 27))
        result, right = model(put(coord), atype, cell), plain(coord, host(atype), cell)
        assert np.abs(right.force).max() > 0.01 or present == [-5]
        assert_close(result.energy, right.energy, 1e-7)
        assert_close(result.force, right.force, 1e-7)
        assert result.report.max_neighbors_by_type == right.report.max_neighbors_by_type
    assert tabulated == [[7, 91], [0, 7, 117]]
    assert 0 < model.force_error <= 1e-7


def test_the_same_bits_whatever_came_before(large):
    (coord, cell), used = lattice(), Potential(large)
    used(coord, np.resize([3, 7, 20], 27), cell)
    models = used, pickle.loads(pickle.dumps(used))
    first, second = (m(coord, [7] * 27, cell, deterministic=True).force for m in models)
    assert (first == second).all()


def test_faults_and_reports_count_in_the_whole_model(large, put):
    model, (coord, cell) = Potential(large), lattice(2)
    atype = np.full((2, 27), 28)
    model(put(coord), put(atype), cell, wait=False)
    counts = model.wait().max_neighbors_by_type
    assert len(counts) == 118 and np.flatnonzero(counts).tolist() == [28]
    right = model(coord, atype, cell).energy[0]
    atype[1, 4] = 118
    with pytest.raises(FrameError, match="frame 1, atom 4: .* which is 118$") as raised:
        model(put(coord), atype, cell)
    assert host(raised.value.outputs.energy)[0] == pytest.approx(right)


def test_given_types(large, tabulated):
    model, (coord, cell) = Potential(large, types=["U", "O", "H", "C"]), lattice()
    assert model.type_map == ("U", "O", "H", "C") and len(model.sel) == 4
    right = Potential(large, backend="reference")(coord, np.resize([91, 7], 27), cell)
    assert_close(model(coord, np.resize([0, 1], 27), cell).force, right.force, 1e-7)
    assert tabulated == [[91, 7, 0, 5]]
    for types, words in {
        "OH": "list of",
        ("O", "O"): "different",
        (): "list",
        ("Q",): "'Q'",
    }.items():
        with pytest.raises(ValueError, match=words):
            Potential(large, types=types)


@every_backend
def test_members_are_matched_by_name(large, tmp_path, backend):
    small = toy_model(tmp_path / "small.envmat", ["O", "Na", "H"], seed=1, rcut=5.0)
    with pytest.raises(ValueError, match="He"):
        Potential([large, small])
    ensemble, (coord, cell) = potential([large, small], backend, types=["H", "O"]), lattice(2)
    atype = np.resize([0, 1], 27)
    r = ensemble(coord, atype, cell, outputs=["member_force", "atom_deviation"])
    for k, (path, numbers) in enumerate({large: [0, 7], small: [2, 0]}.items()):
        alone = Potential(path, backend="reference")(coord, np.take(numbers, atype), cell)
        assert_close(r.member_force[:, :, k], alone.force, 1e-7)
    assert_close(r.atom_deviation, np.linalg.norm(r.member_force.std(2), axis=2))


def test_an_ensemble_of_large_models(large, tmp_path, tabulated, put):
    paths = [large, toy_model(tmp_path / "other.envmat", ELEMENTS, seed=1)]
    (coord, cell), atype = lattice(), np.resize([28, 12], 27)
    right = Potential(paths, backend="reference")(coord[0], atype, cell[0], outputs="deviation")
    result = Potential(paths)(put(coord[0]), atype, cell[0], outputs="deviation")
    assert right.deviation.shape == (7,) and tabulated == [[12, 28]]
    assert_close(result.deviation, right.deviation, 1e-7)


def binaries(count, seed=0):
    """Frames of different sizes, each with two elements of its own, as lists of arguments."""
    random, (coord, cell) = np.random.default_rng(seed), lattice(count, seed)
    sizes, pairs = random.integers(20, 28, count), random.permutation(118).reshape(-1, 2)
    atype = [np.resize(pairs[k % 59], n) for k, n in enumerate(sizes)]
    return [x[:n] for x, n in zip(coord, sizes, strict=True)], atype, cell, sizes


EVERYTHING = "atom_energy", "atom_virial", "descriptor", "frame_status"


def test_frames_with_many_elements_between_them(tmp_path, tabulated, put):
    path = toy_model(tmp_path / "m.envmat", ELEMENTS, nfparam=2, naparam=1)
    model, plain = Potential(path), Potential(path, backend="reference")
    coord, atype, cell, natoms = binaries(70)
    atype[3][:], atype[4][::2], atype[5][:] = atype[62][0], -1, -1
    random = np.random.default_rng(0)
    given = {"fparam": random.random((70, 2)), "aparam": random.random((natoms.sum(), 1))}
    given |= {"natoms": natoms, "pbc": random.random((70, 3)) < 0.8, "outputs": EVERYTHING}
    coord, atype = np.vstack(coord), np.hstack(atype)
    for moved in (coord, coord + random.normal(0, 0.05, coord.shape)):
        ours, right = (
            model(put(moved), put(atype), cell, **given),
            plain(moved, atype, cell, **given),
        )
        for name in ("energy", "force", "virial", *EVERYTHING):
            assert_close(getattr(ours, name), getattr(right, name), 1e-7)
        closest = pytest.approx(right.report.min_distance)
        assert ours.report == replace(right.report, min_distance=closest)
    assert len(tabulated) == 59 and {*map(len, tabulated)} == {2}
    assert model(put(moved), atype, cell, **given, wait=False).report is None
    assert model.wait() == ours.report


def test_other_orders_and_parts_of_such_a_batch_need_no_new_tables(large, tabulated):
    model, (coord, atype, cell, natoms) = Potential(large), binaries(40)
    energy = model(np.vstack(coord), np.hstack(atype), cell, natoms=natoms).energy
    for count in (40, 25, 2, 1):
        order = np.random.default_rng(count).permutation(40)[:count]
        frames = np.vstack([coord[k] for k in order]), np.hstack([atype[k] for k in order])
        assert_close(model(*frames, cell[order], natoms=natoms[order]).energy, energy[order])
    assert len(tabulated) == 40


def test_equal_frames_with_ghosts_lists_and_members(large, tmp_path, put):
    paths = [large, toy_model(tmp_path / "other.envmat", ELEMENTS, seed=1)]
    model, plain = Potential(paths), Potential(paths, backend="reference")
    (coord, cell), atype = lattice(7), np.arange(7)[:, None] % 5 * 9 + np.arange(27) % 2
    rows = [row for x in coord for row in candidate_rows(x, 20, 4.0)]
    lists = np.cumsum([0, *map(len, rows)]), np.concatenate(rows)
    for given in (
        {"cell": cell, "outputs": ["deviation", "atom_deviation", "member_virial"]},
        {"nghost": 7, "candidates": lists, "outputs": ["atom_energy", "member_force"]},
    ):
        ours, right = model(put(coord), atype, **given), plain(coord, atype, **given)
        for name in ("force", *given["outputs"]):
            assert_close(getattr(ours, name), getattr(right, name), 1e-7)


def test_the_lowest_fault_of_such_a_batch_is_raised(large, put):
    model, (coord, cell) = Potential(large), lattice(6)
    atype = np.array([50, 40, 30, 50, 40, 30])[:, None] + np.arange(27) % 2
    right = model(coord, atype, cell).energy
    coord[5, 1], atype[3, 2] = coord[5, 0], 118
    with pytest.raises(FrameError, match="^frame 3, atom 2: .* which is 118$") as raised:
        model(put(coord), atype, cell, outputs="frame_status")
    sound = host(raised.value.outputs.frame_status) == 0
    assert raised.value.frame == 3 and sound.tolist() == [1, 1, 1, 0, 1, 0]
    assert_close(host(raised.value.outputs.energy)[sound], right[sound])
    with pytest.warns(RuntimeWarning, match="sel") as caught:
        assert model(0.3 * coord[:3], atype[:3], 0.3 * cell[:3]).report.cut_rows == 81
    assert caught[0].filename == __file__
