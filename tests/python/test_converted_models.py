"""Files that went from one of DeePMD-kit's back ends to another. Each is the model that was
trained, or is refused."""

import json

import numpy as np
import pytest
from graph_cases import CONVERTED
from graph_support import Graph
from made_models import as_yaml, made_file, made_graph, package, tree_of, unsigned

from envmat import Potential

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
OUT = "model_attr/model_attr/t_out_"


def loose_frame(path):
    """Its rows are not cut. The results of one model agree to TensorFlow's rounding of rcut."""
    model, frames = Potential(path, backend="reference"), np.load(made_file("one_side.dp.npz"))
    parameters = {"fparam": np.ones(model.nfparam), "aparam": np.ones(model.naparam)}
    given = {name: values for name, values in parameters.items() if values.size}
    result = model(frames["coord"][0], frames["atype"], frames["cell"][0], **given)
    assert not result.report.cut_rows
    return np.append(result.force, result.energy)


def same(one, other):
    return np.allclose(loose_frame(one), loose_frame(other), rtol=0, atol=1e-6)


def as_trained(name, folder):
    """The made graphs have a random out_std and out_bias, which training leaves alone."""
    graph = Graph(made_graph(name))
    graph.set(f"{OUT}std", np.ones(3))
    graph.set(f"{OUT}bias", np.zeros(3))
    return graph.save(folder)


def refusal(words, original):
    return pytest.raises(ValueError, match=f"{words}.*changed the model.*original {original}")


def test_dpa1_from_pytorch_in_the_graph_form(tmp_path):
    tree = tree_of(made_file("se_atten_v2.dp"))
    trained = made_file("se_atten_v2.dp")
    assert not same(package(unsigned(tree), "graph", tmp_path), trained)
    for form in ("graph", "dpa1_canonical"):
        with refusal("set_davg_zero false.*`dp --pt`, where unused slots count", ".pth or .pt"):
            Potential(package(tree, form, tmp_path))
    with refusal("trained with neighbour lists", "file"):
        Potential(package(tree | {"backend": "JAX"}, "graph", tmp_path))
    assert same(package(tree, "nlist", tmp_path), trained)


def test_smooth_attention_counts_unused_slots_even_with_set_davg_zero(tmp_path):
    trained = made_file("attention_concat_smooth.dp")
    assert not same(package(unsigned(tree_of(trained)), "graph", tmp_path), trained)
    with refusal("smooth attention.*`dp --pt`, where unused slots count", ".pth or .pt"):
        Potential(package(tree_of(trained), "graph", tmp_path))


@pytest.mark.parametrize("name", ["concat", "strip", "attention"])
def test_unused_slots_do_not_matter_with_set_davg_zero(name, tmp_path):
    trained = made_file(f"{name}.dp")
    assert same(package(tree_of(trained), "graph", tmp_path), trained)
    assert same(package(unsigned(tree_of(trained)), "nlist", tmp_path), trained)


def test_dpa1_from_the_graph_form_in_a_file_with_slots(tmp_path):
    tree = unsigned(tree_of(made_file("se_atten_v2.dp")))
    for file in (as_yaml(tree, tmp_path), package(tree, "nlist", tmp_path)):
        with refusal("names no back end.*unused slots do not count", ".pt"):
            Potential(file)
    before_graphs = as_yaml(tree | {"version": "3.1.3"}, tmp_path)
    assert same(before_graphs, made_file("se_atten_v2.dp"))


def test_a_pair_table_from_pytorch_whose_biases_are_dropped(tmp_path):
    trained = made_file("zbl.dp")
    assert not same(package(unsigned(tree_of(trained)), "nlist", tmp_path), trained)
    with refusal("use_srtab, whose biases", ".pth or .pt"):
        Potential(package(tree_of(trained), "nlist", tmp_path))


def test_an_unknown_back_end(tmp_path):
    with pytest.raises(ValueError, match="does not support models of the back end 'New'"):
        Potential(package(tree_of(made_file("se_e3.dp")) | {"backend": "New"}, "nlist", tmp_path))


@pytest.mark.parametrize(("name", "words"), CONVERTED.items())
def test_from_tensorflow(name, words, tmp_path):
    trained, converted = as_trained(name, tmp_path), made_graph(name).with_suffix(".dp")
    if words is None:
        assert same(converted, trained)
        return
    with refusal(f"trained with TensorFlow and has {words}", ".pb"):
        Potential(converted)
    disguised = as_yaml(tree_of(converted) | {"backend": "PyTorch"}, tmp_path)
    assert not same(disguised, trained)


@pytest.mark.parametrize(
    ("name", "words"), [("se_atten_v2", "set_davg_zero false"), ("concat_one_side", "atom_ener")]
)
def test_dpa1_from_tensorflow(name, words, tmp_path):
    tree = tree_of(made_file(f"{name}.dp")) | {"backend": "TensorFlow"}
    tree["model_def_script"]["fitting_net"]["neuron"] = [8, 8]
    with refusal(f"DPA-1 with {words}", ".pb"):
        Potential(package(tree, "nlist", tmp_path))


def test_to_tensorflow(tmp_path):
    converted = made_graph("there_and_back")
    assert same(converted, as_trained("options/one_side", tmp_path))
    graph = Graph(converted)
    graph.set(f"{OUT}std", np.full(3, 0.3))  # `dp --pt` stores it, and only TensorFlow uses it
    with refusal("converted to TensorFlow and has an out_std", ".pth"):
        Potential(graph.save(tmp_path))


@pytest.mark.parametrize(
    ("name", "more", "words"),
    [
        ("options/one_side", {"atom_exclude_types": [1]}, "atom_exclude_types"),
        ("options/timesteps", {}, "a fitting layer"),
        ("options/excluded_two_sides", {}, "exclude_types"),
    ],
)
def test_options_that_tensorflow_reads_differently(name, more, words, tmp_path):
    graph = Graph(as_trained(name, tmp_path))
    text = graph.attribute("train_attr/training_script", "value").tensor.string
    script = {"model": json.loads(text[0])["model"] | more}
    text[0] = json.dumps(script, separators=(",", ":")).encode()
    with refusal(f"converted to TensorFlow and has {words}", ".pth"):
        Potential(graph.save(tmp_path))
