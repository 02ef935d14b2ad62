"""Frozen TensorFlow graphs (.pb): published ones, and those that the real DeePMD-kit makes of each
descriptor and option, against its own results."""

import numpy as np
import pytest
from graph_cases import COMPRESSIBLE, REFUSED, RUNNING, SPECIAL
from graph_support import Graph
from made_models import made_graph, run_on
from potential_support import (
    TOLERANCE,
    assert_accurate,
    both_modes,
    every_backend,
    potential,
    shared_model,
)

from envmat import Potential
from envmat._convert import read_arrays

PUBLISHED = ["copper", "copper_v0", "methane_compressed", "molybdenum", "molybdenum_angular"]
PUBLISHED += ["pbtio3", "water_radial", "water_attention", "alloy_attention"]
MADE = [*RUNNING, *SPECIAL, *(f"{name}_compressed" for name in [*COMPRESSIBLE, "changed_sel"])]
SINGLE = ("water_radial", "_attention", "hybrid_isolated", "float32")


def assert_runs_as_in_deepmd(model, results, name):
    result, expected = run_on(model, results)
    single = any(word in name for word in SINGLE)
    assert_accurate(result, expected, TOLERANCE["mixed" if single else model.precision])
    return result


@every_backend
@both_modes
@pytest.mark.parametrize("name", PUBLISHED)
def test_published_graphs(name, precision, backend):
    model = potential(shared_model(name), backend, precision=precision)
    assert_runs_as_in_deepmd(model, shared_model(name).with_name("expected.npz"), name)


@every_backend
@both_modes
@pytest.mark.parametrize("name", MADE)
def test_results_are_deepmds(name, precision, backend):
    model = potential(made_graph(name), backend, precision=precision)
    with pytest.warns(RuntimeWarning, match="more neighbours"):
        result = assert_runs_as_in_deepmd(model, made_graph(name).with_suffix(".npz"), name)
    assert result.report.min_distance == pytest.approx(0.5)


@pytest.mark.parametrize("name", MADE)
def test_the_trained_precision_and_the_tables_are_kept(name):
    arrays = read_arrays(made_graph(name))
    single = any(word in name for word in SINGLE)
    assert arrays["trained_precision"] == ("float32" if single else "float64")
    assert ("descriptor.0.embedding.0.table" in arrays) == name.endswith("compressed")


def test_each_row_of_an_angular_table_meets_the_next():
    """In the file, two rows do not."""
    arrays = read_arrays(made_graph("angular_compressed"))
    for k in range(6):
        table, breaks = (arrays[f"descriptor.0.embedding.{k}.{n}"] for n in ("table", "breaks"))
        ends = (table * np.diff(breaks)[:, None, None] ** np.arange(6)).sum(2)
        np.testing.assert_allclose(ends[:-1], table[1:, :, 0], rtol=0, atol=1e-11)


@pytest.mark.parametrize("name", REFUSED)
def test_other_models_are_refused_by_name(name):
    with pytest.raises(ValueError, match=f"does not support.*{REFUSED[name][1]}"):
        Potential(made_graph(name))


@pytest.mark.filterwarnings("ignore:atoms have more")
def test_the_operators_of_old_releases(tmp_path):
    old = {"ProdEnvMatA": "DescrptSeA", "ProdEnvMatR": "DescrptSeR", "PairTab": "TabInter"}
    old |= {"TabulateFusionSeA": "TabulateFusion", "AddV2": "Add", "BiasAdd": "Add"}
    graph = Graph(made_graph("hybrid_compressed"))
    assert {node.op for node in graph.nodes.values()} >= old.keys()
    for node in graph.nodes.values():
        node.op = old.get(node.op, node.op)
    model = potential(graph.save(tmp_path), "reference")
    assert_runs_as_in_deepmd(model, made_graph("hybrid_compressed").with_suffix(".npz"), "hybrid")


def test_a_switch_that_the_forces_leave_out_is_refused(tmp_path):
    """As in DeePMD-kit 2.2.4 and 2.2.5, it reads em before the node where gradients are taken."""
    graph = Graph(made_graph("smooth"))
    graph.readers("o_rmat")[0].input[0] = "ProdEnvMatAMix"
    with pytest.raises(ValueError, match="not the gradient of the energy.*2.2.4"):
        Potential(graph.save(tmp_path))


def test_angles_between_the_wrong_slots_are_refused(tmp_path):
    """As in early 2.0, the second slots of the last pair of types start at the row's first."""
    graph = Graph(made_graph("angular"))
    starts = [name for name in graph.nodes if name.startswith("filter_type_all/Slice")]
    graph.set([name for name in starts if name.endswith("/begin")][-2], np.zeros(2, np.int32))
    with pytest.raises(ValueError, match="se_e3 that pairs the wrong slots"):
        Potential(graph.save(tmp_path))


def test_a_table_that_would_skip_neighbours_is_refused(tmp_path):
    graph = Graph(made_graph("stripped_compressed"))
    graph.attribute(graph.last("TabulateFusionSeAtten"), "is_sorted").b = True
    with pytest.raises(ValueError, match="skips slots"):
        Potential(graph.save(tmp_path))


@pytest.mark.parametrize("op", ["Square", "Mul", "AddV2"])
@pytest.mark.parametrize(
    ("name", "after"),
    [
        ("radial", "o_rmat"),
        ("angular", "o_rmat"),
        ("angular", "filter_type_all/einsum/Einsum"),
        ("angular_compressed", "Einsum"),
        ("smooth", "clip_by_value_1"),
        ("smooth_compressed", "o_rmat"),
        ("pair_table", "SoftMinSwitch"),
        ("hybrid", "ProdForceSeR"),
    ],
)
def test_a_node_more_is_refused(name, after, op, tmp_path):
    graph = Graph(made_graph(name))
    place = after if after in graph.nodes else graph.last(after)
    graph.insert(place, op, *([] if op == "Square" else [graph.constant(1.001)]))
    with pytest.raises(ValueError, match="does not support"):
        Potential(graph.save(tmp_path))


def test_a_factor_on_a_sum_of_angles_is_obeyed(tmp_path):
    """DeePMD-kit's own divisor is such a factor, so another goes into the network."""
    graph = Graph(made_graph("angular"))
    graph.insert(graph.last("Einsum"), "Mul", graph.constant(1.5))
    last = read_arrays(graph.save(tmp_path))["descriptor.0.embedding.5.2.weight"]
    np.testing.assert_allclose(last, 1.5 * np.eye(4))
