"""Every kind of descriptor with every kind of exclusion, in the files of both PyTorch back ends,
on frames of which one is dense enough to cut rows. graph_cases.py has those of TensorFlow."""

import warnings

import numpy as np
import pytest
from made_models import made_file, package, run_on, tree_of, unsigned
from model_cases import EXCLUSIONS, GRAPH_KINDS, LIST_KINDS, SCRIPTED_EXCLUSIONS
from potential_support import TOLERANCE, assert_accurate, both_modes, every_backend, potential

CLEARED = ("two_sides+types", "two_sides+all", "se_e3+types", "hybrid+types", "hybrid_mixed+types")
each_case = pytest.mark.parametrize("name", EXCLUSIONS)


def is_graph(name):
    return name.partition("+")[0] in GRAPH_KINDS


def assert_runs_as(path, results, backend="reference", precision="float64", cut=True):
    model = potential(path, backend, precision=precision)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        result, expected = run_on(model, made_file(f"{results}.npz"))
    assert bool(result.report.cut_rows) == cut
    assert_accurate(result, expected, TOLERANCE[precision])


@every_backend
@both_modes
@each_case
def test_pytorch(name, precision, backend):
    assert_runs_as(made_file(f"{name}.pt"), f"{name}.pt", backend, precision)


@every_backend
@both_modes
@each_case
def test_the_exportable_back_end(name, precision, backend):
    file = f"{name}.exportable.pt"
    assert_runs_as(made_file(file), file, backend, precision, cut=not is_graph(name))


@every_backend
@both_modes
@pytest.mark.parametrize("name", [name for name in EXCLUSIONS if is_graph(name)])
def test_the_graph_form_at_any_density(name, precision, backend):
    model = potential(made_file(f"{name}.exportable.pt"), backend, precision=precision)
    result, expected = run_on(model, made_file(f"{name}.exportable.pt.crowded.npz"))
    assert result.report.max_neighbors > 250 and not result.report.cut_rows
    assert_accurate(result, expected, TOLERANCE[precision])


@pytest.mark.parametrize("name", SCRIPTED_EXCLUSIONS)
def test_frozen_files(name):
    assert_runs_as(made_file(f"{name}.pth"), f"{name}.pt")


@each_case
def test_a_converted_file_runs_as_it_was_trained(name):
    assert_runs_as(made_file(f"{name}.dp"), f"{name}.pt")


@pytest.mark.parametrize("name", [name for name in EXCLUSIONS if name not in CLEARED])
def test_packages(name, tmp_path):
    tree, own = unsigned(tree_of(made_file(f"{name}.dp"))), f"{name}.exportable.pt"
    if "zbl" in name:  # the tree is from `dp --pt`, which ignores the script's
        tree["model"]["smin_alpha"] = EXCLUSIONS[name]["smin_alpha"]
    if is_graph(name):
        assert_runs_as(package(tree, "graph", tmp_path), own, cut=False)
        assert_runs_as(package(tree, None, tmp_path), f"{name}.pt")
    else:
        assert_runs_as(package(tree, "nlist", tmp_path), own)


@pytest.mark.parametrize("name", [n for n in EXCLUSIONS if n.partition("+")[0] in LIST_KINDS])
def test_a_checkpoint_with_the_graph_form_switched_off(name):
    assert_runs_as(made_file(f"{name}.lists.pt"), f"{name}.lists.pt")


@pytest.mark.parametrize("name", CLEARED)
def test_networks_that_exporting_clears(name, tmp_path):
    before, after = (np.load(made_file(f"{name}{end}.npz")) for end in (".pt", ".exportable.pt"))
    assert np.abs(before["force"][0] - after["force"][0]).max() > 1e-4  # its rows are not cut
    tree = tree_of(made_file(f"{name}.dp"))
    for each in (tree, unsigned(tree)):
        with pytest.raises(ValueError, match="exclude_types.*cleared.*original .pth or .pt"):
            potential(package(each, "nlist", tmp_path), "reference")
