"""Files from `dp compress`, whose tables define the model, also beyond their ends."""

import copy
import functools

import numpy as np
import pytest
from graph_cases import CLOSE
from made_models import made_file, made_graph, package, run_on, tree_of
from model_cases import COARSE
from potential_support import TOLERANCE, assert_accurate, both_modes, every_backend, potential

from envmat import Potential
from envmat._convert import read_arrays
from envmat._convert.models import compression

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
TABLE = "descriptor.0.embedding.0.table"


@every_backend
@both_modes
@pytest.mark.parametrize("name", [name for name in COARSE if "angular" not in name])
def test_the_usual_steps(name, precision, backend):
    model = potential(made_file(f"{name}.pth"), backend, precision=precision)
    assert_accurate(*run_on(model, made_file(f"{name}.pth.npz")), TOLERANCE[precision])


@pytest.fixture
def unmended(monkeypatch):
    """The tables of se_e3 as they are in the file, with the jumps that DeePMD-kit has."""
    monkeypatch.setattr(compression, "_rejoin", lambda table, row: None)


def test_angular_tables_are_deepmds(unmended):
    path = made_file("coarse_angular.pth")
    assert_accurate(*run_on(potential(path, "reference"), f"{path}.npz"), TOLERANCE["float64"])


@every_backend
@both_modes
def test_mended_rows_give_the_trained_model(precision, backend):
    """These tables are coarse, so they follow the networks only as closely as float32 would."""
    path = made_file("coarse_angular.pth")
    result, networks = run_on(potential(path, backend, precision=precision), f"{path}.networks.npz")
    assert np.abs(np.load(f"{path}.npz")["force"] - networks["force"]).max() > 1
    assert_accurate(result, networks, TOLERANCE["mixed"])


def assert_runs_close_pairs(name, backend, precision="float64"):
    path = made_file(f"{name}.pth") if name in COARSE else made_graph(f"{name}_compressed")
    results = f"{path}.close.npz" if name in COARSE else path.with_suffix(".close.npz")
    result, expected = run_on(potential(path, backend, precision=precision), results)
    assert result.report.min_distance == pytest.approx(0.05)
    assert_accurate(result, expected, TOLERANCE[precision])


@every_backend
@both_modes
@pytest.mark.parametrize("name", [name for name in (*COARSE, *CLOSE) if "angular" not in name])
def test_pairs_beyond_the_tables(name, precision, backend):
    assert_runs_close_pairs(name, backend, precision)


@pytest.mark.parametrize("name", ["coarse_angular", "angular"])
def test_angles_beyond_both_ends_of_the_tables(name, unmended):
    assert_runs_close_pairs(name, "reference")


@functools.cache
def stored_tree():
    return tree_of(made_file("compressed_graph.yaml"))


@pytest.fixture
def tree():
    """Of a compressed se_atten_v2 with pair_exclude_types."""
    return copy.deepcopy(stored_tree())


@every_backend
@both_modes
def test_the_graph_form(tree, precision, backend, tmp_path):
    model = potential(package(tree, "graph", tmp_path), backend, precision=precision)
    assert_accurate(*run_on(model, made_file("compressed_graph.yaml.npz")), TOLERANCE[precision])


def test_a_package_that_holds_tables_but_runs_its_networks(tree, tmp_path):
    tree["model"]["pair_exclude_types"] = []
    assert TABLE in read_arrays(package(tree, None, tmp_path))
    assert TABLE not in read_arrays(package(tree | {"min_nbor_dist": 0.5}, None, tmp_path))


def test_tables_that_leave_out_timesteps_are_refused(tree, tmp_path):
    layer = tree["model"]["descriptor"]["embeddings"]["networks"][0]["layers"][1]["@variables"]
    layer["idt"] = layer["b"] | {"value": [0.9] * 6}
    with pytest.raises(ValueError, match="not those of its networks.*resnet_dt.*before `dp compr"):
        Potential(package(tree, "graph", tmp_path))


def test_tables_that_would_skip_neighbours_are_refused(tree, tmp_path):
    with pytest.raises(ValueError, match="compressed DPA-1 with pair_exclude_types.*before `dp"):
        Potential(package(tree, None, tmp_path))
