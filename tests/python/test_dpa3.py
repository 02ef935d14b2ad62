"""DPA-3 through Potential and the commands, against DeePMD-kit."""

import json

import dpa3_cases as cases
import numpy as np
import pytest
from cli_support import envmat as command
from made_models import as_yaml, made_by, run_on, tree_of
from potential_support import (
    PARTS,
    TOLERANCE,
    assert_accurate,
    both_modes,
    every_backend,
    potential,
)
from support import assert_close, need_gpu
from toy_models import lattice

from envmat import Potential
from envmat._model import load_model
from envmat.ase import Calculator
from envmat.infer import DeepPot

pytestmark = pytest.mark.filterwarnings("ignore:atoms have more neighbours")
fast_backends = pytest.mark.parametrize("backend", ["cpu", "cuda"])


def made(name):
    return made_by("dpa3") / name


def check(path, results, tolerance, backend="cpu", precision="float64", **options):
    """The atoms' virials are not DeePMD-kit's, but add up to the same."""
    model = potential(path, backend, precision=precision, **options)
    found, expected = run_on(model, results, (*PARTS, "descriptor"))
    plain, _ = run_on(Potential(path, backend="reference", **options), results)
    assert_accurate(found, expected | {"atom_virial": plain.atom_virial}, tolerance)
    assert_close(found.atom_virial.sum(1), found.virial, 1e-12)


@every_backend
@both_modes
@pytest.mark.parametrize("name", cases.CASES)
def test_each_option(name, precision, backend):
    tolerance = TOLERANCE["mixed" if name == "float32" else precision]
    check(made(f"{name}.dp"), made(f"{name}.pt.npz"), tolerance, backend, precision)


@pytest.mark.parametrize(
    "file", [f"{name}.pt" for name in cases.CASES] + [f"{name}.pth" for name in cases.SCRIPTED]
)
def test_every_format_gives_the_same_arrays(file):
    found, right = (load_model(made(f)).arrays() for f in (file, f"{file.split('.')[0]}.dp"))
    np.testing.assert_equal(found, right)


@pytest.mark.parametrize("suffix", ["exportable.pt", "pt2"])
@pytest.mark.parametrize("name", cases.EXPORTABLE)
def test_the_exportable_back_end(name, suffix):
    check(made(f"{name}.{suffix}"), made(f"{name}.exportable.pt.npz"), 1e-7)


@both_modes
@fast_backends
@pytest.mark.parametrize("head", cases.HEADS)
def test_a_head_of_sixteen_layers(head, precision, backend):
    results = made(f"{head}.npz")
    check(made("heads.pt"), results, TOLERANCE[precision], backend, precision, head=head)


def test_it_runs_as_it_was_trained():
    assert [Potential(made(f"{n}.pt")).precision for n in ("float32", "example")] == [*TOLERANCE][
        ::-1
    ]


def test_a_cut_names_both_selections():
    with pytest.warns(RuntimeWarning, match="e_sel or a_sel"):
        run_on(Potential(made("example.pt")), made("example.pt.npz"))


@fast_backends
def test_some_types_alone(backend):
    (coord, cell), atype = lattice(), np.arange(27) % 2
    for name in ("excluded.pt", "excluded.pt2", "dynamic.pt"):
        found = potential(made(name), backend, types=["Na", "O"])(coord, atype, cell)
        assert_close(found.force, Potential(made(name))(coord, 2 - 2 * atype, cell).force, 1e-12)


@fast_backends
def test_ghosts_need_a_mapping(backend):
    model, given = potential(made("charged.pt"), backend), np.load(made("charged.pt.npz"))
    shifts = np.array(sorted(np.ndindex(5, 5, 5), key=lambda s: s != (2, 2, 2))) - 2
    coord = (given["coord"][:, None] + (shifts @ given["cell"])[:, :, None]).reshape(3, -1, 3)
    owners = np.tile(np.arange(27), len(shifts))
    frames = {"coord": coord, "atype": given["atype"][owners], "nghost": len(owners) - 27}
    for states in (given["charge_spin"], given["charge_spin"][0]):
        right = model(given["coord"], given["atype"], given["cell"], charge_spin=states)
        for _ in range(2):
            found = model(**frames, charge_spin=states, mapping=owners)
            assert_close(found.force.reshape(3, -1, 27, 3).sum(1), right.force, 1e-11)
        with pytest.raises(ValueError, match="ghosts need a mapping"):
            model(**frames, charge_spin=states)


@pytest.mark.parametrize("suffix", ["pt", "dp"])
@pytest.mark.parametrize("name", cases.REFUSED)
def test_what_is_left_out_is_named(name, suffix):
    with pytest.raises(ValueError, match=cases.REFUSED[name][1]):
        Potential(made(f"{name}.{suffix}"))


@pytest.mark.parametrize("where", ["", "repflow_args", "repflow_variable"])
def test_an_unknown_option_is_named(where, tmp_path):
    tree = tree_of(made("no_angles.dp"))
    node = tree["model"]["descriptor"]
    (node[where] if where else node)["use_magic"] = True
    with pytest.raises(ValueError, match="the option 'use_magic'"):
        Potential(as_yaml(tree, tmp_path))


def test_deepmd_kits_interface_and_ase():
    ase = pytest.importorskip("ase")
    given = dict(np.load(made("dynamic.pt.npz")))
    _, force, _ = DeepPot(made("dynamic.pt")).eval(given["coord"], given["cell"], given["atype"])
    assert_close(force, given["force"], 1e-7)
    symbols = [cases.TYPE_MAP[t] for t in given["atype"]]
    atoms = ase.Atoms(symbols, given["coord"][2], cell=given["cell"][2], pbc=True)
    assert_close(Calculator(made("dynamic.pt")).get_forces(atoms), given["force"][2], 1e-7)


@pytest.mark.parametrize("place", ["cpu", "cuda"])
def test_torchsim(place):
    if place == "cuda":
        need_gpu()
    pytest.importorskip("torch_sim")
    from ase import Atoms

    from envmat.torchsim import Model

    given = np.load(made("dynamic.pt.npz"))
    symbols = [cases.TYPE_MAP[t] for t in given["atype"]]
    frames = zip(given["coord"], given["cell"], strict=True)
    model = Model(made("dynamic.pt"), device=place)
    found = model(model.state([Atoms(symbols, x, cell=cell, pbc=True) for x, cell in frames]))
    assert_close(found["forces"], given["force"].reshape(-1, 3), 1e-7)


def test_the_commands(tmp_path):
    done = command("convert", made("heads.pt"), "--head", "second", "-o", tmp_path / "m.envmat")
    assert done.status == 0 and "DPA-3, 16 x silut" in done.out and "the nearest 30" in done.out
    assert "It has no tables" in done.out and "errors" not in done.out
    given = dict(np.load(made("second.npz")))
    (tmp_path / "set.000").mkdir()
    np.savetxt(tmp_path / "type.raw", given["atype"], "%d")
    (tmp_path / "type_map.raw").write_text(" ".join(cases.TYPE_MAP))
    for key, name in {
        "coord": "coord",
        "cell": "box",
        "energy": "energy",
        "force": "force",
    }.items():
        np.save(tmp_path / "set.000" / name, given[key].reshape(3, -1))
    done = command("test", tmp_path / "m.envmat", tmp_path, "--json")
    assert done.status == 0 and json.loads(done.out)["rmse_f"] < 1e-7
