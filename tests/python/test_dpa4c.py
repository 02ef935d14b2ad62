"""DPA4C through Potential, against DeePMD-kit."""

import json
import pickle
import shutil

import dpa4c_cases as cases
import h5py
import numpy as np
import pytest
from cli_support import envmat as command
from dpa4c_support import made, results
from made_models import made_by, run_on
from potential_support import (
    PARTS,
    TOLERANCE,
    assert_accurate,
    both_modes,
    every_backend,
    potential,
    shared_model,
)
from support import assert_close, host
from toy_models import lattice, toy_model

from envmat import FrameError, Potential, _c
from envmat._model import load_model

SINGLE = [name for name, c in cases.CASES.items() if c["descriptor"]["precision"] == "float32"]


@pytest.fixture
def plans(monkeypatch):
    """The number of types in each plan that gets tables."""
    original, counts = _c.library.envmat_potential_create, []

    def create(params, *others):
        if params._obj.backend != _c.BACKENDS["reference"]:
            counts.append(params._obj.ntypes)
        return original(params, *others)

    monkeypatch.setattr(_c.library, "envmat_potential_create", create)
    return counts


@every_backend
@both_modes
@pytest.mark.parametrize("name", [*cases.CASES, *cases.WITH_ZBL])
def test_each_option(name, precision, backend):
    model = potential(made(f"{name}.dp"), backend, precision=precision)
    outputs = (*PARTS, "descriptor")
    tolerance = TOLERANCE["mixed" if name in SINGLE else precision]
    assert_accurate(*run_on(model, made(f"{name}.npz"), outputs), tolerance)


OTHER_FILES = [
    f"{n}.{suffix}" for n, all in cases.FORMATS.items() for suffix in all if suffix != "dp"
]
OTHER_FILES += [f"{n}.compressed.{suffix}" for n in cases.COMPRESSED for suffix in ("dp", "pt2")]
OTHER_FILES += [f"{name}.pt2" for name in cases.WITH_ZBL]


@pytest.mark.parametrize("file", OTHER_FILES)
def test_every_format_gives_the_same_arrays(file):
    found, right = (load_model(made(f)).arrays() for f in (file, f"{file.split('.')[0]}.dp"))
    np.testing.assert_equal(found, right)


@pytest.mark.parametrize("head", cases.HEADS)
def test_a_head(head, tmp_path):
    done = command("convert", made("heads.pt"), "--head", head, "-o", tmp_path / "m.envmat")
    assert done.status == 0 and "DPA4C, rcut 4.5, 8 channels, lmax 2" in done.out
    assert_accurate(*run_on(Potential(tmp_path / "m.envmat"), made(f"{head}.npz")), 1e-7)
    with pytest.raises(ValueError, match="heads first, second"):
        Potential(made("heads.pt"))


@every_backend
@both_modes
def test_the_published_model(precision, backend):
    path = shared_model("dpa4c_air")
    model, folder = potential(path, backend, precision=precision), made_by("dpa4c_air", path)
    assert_accurate(*run_on(model, path.with_name("expected.npz")), 1e-4)
    files = sorted(folder.glob("*.npz"))
    assert len(files) == len(cases.chemistries())
    for expected in map(dict, map(np.load, files)):
        frame = (expected[name] for name in ("coord", "atype", "cell"))
        assert_accurate(model(*frame, outputs=PARTS), expected, 1e-4)


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_a_batch_of_many_chemistries_has_one_plan(backend, plans):
    path, systems = shared_model("dpa4c_air"), cases.chemistries()[:14]
    atype = np.concatenate([atoms.numbers - 1 for atoms in systems])
    coord, cell = np.vstack([a.positions for a in systems]), np.array([a.cell for a in systems])
    result = potential(path, backend)(coord, atype, cell, natoms=[*map(len, systems)])
    assert plans == [len(set(atype))]
    expected = [np.load(made_by("dpa4c_air", path) / f"{k}.npz") for k in range(len(systems))]
    assert_close(result.force, np.vstack([each["force"][0] for each in expected]), 1e-4)


def test_plans_hold_only_the_elements_that_have_occurred(plans):
    model, (coord, cell) = Potential(shared_model("dpa4c_air")), lattice()
    for first in (0, 0, 4, 2, 100, 110, 3):
        model(coord, first + np.arange(27) % 4, cell)
    assert plans == [4, 8, 12, 16]


@every_backend
def test_forces_are_the_gradient(backend):
    model, given = potential(made("zbl.dp"), backend), results("zbl")
    coord, atype, cell = given["coord"][1], given["atype"], given["cell"][1]
    way = np.random.default_rng(0).normal(size=coord.shape)
    ahead, behind = (model(coord + step * way, atype, cell).energy for step in (1e-5, -1e-5))
    slope = -np.vdot(model(coord, atype, cell).force, way)
    assert (ahead - behind) / 2e-5 == pytest.approx(slope, rel=1e-6)


@every_backend
@both_modes
def test_an_ensemble_of_two_families(precision, backend, tmp_path):
    other = toy_model(tmp_path / "other.envmat", cases.TYPE_MAP[::-1])
    given = results("charged")
    coord, atype, cell, states = (given[n] for n in ("coord", "atype", "cell", "charge_spin"))
    paths = [made("plain.dp"), other, made("sibling.pt"), made("default_charge.dp")]
    outputs = ["member_force", "atom_deviation"]
    ensemble = potential(paths, backend, precision=precision)
    result = ensemble(coord, atype, cell, charge_spin=states, outputs=outputs)
    forces = [
        results("plain")["force"],
        Potential(other, backend="reference")(coord, 4 - atype, cell).force,
        results("sibling")["force"],
        Potential(paths[3], backend="reference")(coord, atype, cell, charge_spin=states).force,
    ]
    assert_close(result.member_force, np.stack(forces, 2), TOLERANCE[precision])
    spread = np.sqrt(np.var(forces, 0).sum(-1))
    assert_close(result.atom_deviation, spread, TOLERANCE[precision])


@pytest.mark.parametrize("types", [None, cases.TYPE_MAP])
def test_each_frame_has_its_own_state(types, put):
    model, given = Potential(made("charged.dp"), types=types), results("charged")
    coord, atype, cell, states = (put(given[n]) for n in ("coord", "atype", "cell", "charge_spin"))
    assert model.takes_charge_spin
    for _ in range(2):
        assert_close(model(coord, atype, cell, charge_spin=states).force, given["force"], 1e-7)
    for k in (0, 1, 3, 0):
        result = model(coord[k], atype, cell[k], charge_spin=states[k])
        assert_close(result.energy, given["energy"][k, 0], 1e-7)
    swapped = (atype + 1) % 5
    energy = model(coord, swapped, cell, charge_spin=states).energy
    assert_close(
        energy[1], host(model(coord[1], swapped, cell[1], charge_spin=[-2, 3]).energy), 1e-7
    )


@every_backend
def test_a_calls_state_comes_before_the_potentials_and_that_before_the_models(backend):
    given = results("default_charge")
    frame = given["coord"][0], given["atype"], given["cell"][0]
    plain, own = (
        potential(made("default_charge.dp"), backend, charge_spin=state) for state in (None, [3, 4])
    )
    assert_close(own(*frame, charge_spin=[-1, 2]).force, given["force"][0], 1e-4)
    assert np.abs(own(*frame).force - given["force"][0]).max() > 0.01
    again = pickle.loads(pickle.dumps(own))
    assert_close(again(*frame).force, plain(*frame, charge_spin=(3, 4)).force, 1e-4)


def test_a_fault_in_a_batch_of_states_names_its_frame():
    given = results("charged")
    given["coord"][3, 5] = np.nan
    with pytest.raises(FrameError, match="frame 3"):
        Potential(made("charged.dp"))(
            given["coord"], given["atype"], given["cell"], charge_spin=given["charge_spin"]
        )


@pytest.mark.parametrize(
    ("name", "state", "words"),
    [
        ("charged", None, "needs charge_spin"),
        ("charged", [0.5, 1], "charge in charge_spin is 0.5"),
        ("charged", [0, 100], "multiplicity in charge_spin is 100"),
        ("charged", [np.nan, 1], "whole number"),
        ("charged", [0, 1, 2], "charge_spin has shape"),
        ("charged", [[0, 1]] * 3, "charge_spin has shape"),
        ("plain", [0, 1], "takes no"),
    ],
)
def test_bad_states(name, state, words):
    given, path = results(name), made(f"{name}.dp")
    frames = given["coord"], given["atype"], given["cell"]
    with pytest.raises(ValueError, match=words):
        Potential(path, backend="cpu", types=cases.TYPE_MAP)(*frames, charge_spin=state)
    with pytest.raises(ValueError, match=words):
        Potential(path, charge_spin=state)(*frames)


def test_the_default_precision_is_that_of_training():
    given = results("single")
    frames = given["coord"], given["atype"], given["cell"]
    for name, default in {"single": "mixed", "plain": "float64"}.items():
        models = {p: Potential(made(f"{name}.dp"), precision=p) for p in (None, "mixed", "float64")}
        assert [model.precision for model in models.values()] == [default, "mixed", "float64"]
        forces = {p: model(*frames, deterministic=True).force for p, model in models.items()}
        assert (forces[None] == forces[default]).all()
        assert (forces["mixed"] != forces["float64"]).any()
        assert pickle.loads(pickle.dumps(models[None])).precision == default


def test_types_of_a_model_are_named_once():
    assert Potential(made("plain.dp"), type_map=cases.TYPE_MAP).sel == (np.inf,) * 5
    with pytest.raises(ValueError, match="has 5 types"):
        Potential(made("plain.dp"), type_map=["O"])


@pytest.mark.parametrize("suffix", ["pt", "dp"])
@pytest.mark.parametrize("name", cases.REFUSED)
def test_other_models_are_refused(name, suffix):
    with pytest.raises(ValueError, match=cases.REFUSED[name][1]):
        Potential(made(f"{name}.{suffix}"))


@pytest.mark.parametrize(
    ("name", "keys", "value", "words"),
    [
        ("plain", "descriptor use_spin", [False] * 5, "magnetic moments"),
        ("plain", "descriptor @version", 2, "version 2 of the descriptor"),
        ("plain", "descriptor new", 0, "'new' of the descriptor"),
        ("plain", "descriptor lmax", 5, "lmax"),
        ("plain", "descriptor basis_type", "chebyshev", "basis_type"),
        ("plain", "descriptor radial_basis config apply_envelope", True, "apply_envelope"),
        ("plain", "descriptor radial_basis config rcut", 5, "rcut"),
        ("plain", "descriptor pair_film spin_channels", 2, "spin_channels"),
        ("plain", "descriptor pair_film network @variables 2.matrix", "/variable_0000", "2.matrix"),
        (
            "plain",
            "descriptor readout channel_alignment 0 activation_function",
            "tanh",
            "alignment",
        ),
        ("plain", "fitting exclude_types", [1], "exclude_types of the fitting"),
        ("plain", "descriptor", {"type": "hybrid", "list": [{"type": "dpa4c"}]}, "DPA4C within"),
        ("zbl", "weights", "mean", "weights 'mean'"),
        ("zbl", "models 1 mode", "other", "inner potential 'other'"),
        ("zbl", "models 1 rcut", 9, "rcut is beyond"),
        ("zbl", "models 1 type", "pairtab", "sums of models"),
        ("zbl", "models 0 pair_exclude_types", [[0, 0]], "pair_exclude_types of their own"),
    ],
)
def test_edits_of_a_tree(name, keys, value, words, tmp_path):
    path = shutil.copyfile(made(f"{name}.dp"), tmp_path / "model.dp")
    with h5py.File(path, "r+") as file:
        root = json.loads(file.attrs["json"])
        node, (*parents, last) = root["model"], keys.split()
        for key in parents:
            node = node[int(key) if key.isdigit() else key]
        node[last] = value
        file.attrs["json"] = json.dumps(root)
    with pytest.raises(ValueError, match=words):
        Potential(path)


def test_an_unknown_tensor_of_a_checkpoint_is_refused(tmp_path):
    torch = pytest.importorskip("torch")
    root = torch.load(made("plain.pt"))
    root["model"]["model.Default.atomic_model.descriptor.readout.gate"] = torch.ones(1)
    torch.save(root, tmp_path / "model.pt")
    with pytest.raises(ValueError, match="'readout.gate' of the descriptor"):
        Potential(tmp_path / "model.pt")
