"""make_graphs.py FOLDER: has DeePMD-kit freeze the models of graph_cases.py with random weights, as
NAME.pb and NAME_compressed.pb, and saves its own results for each file as NAME.npz. Those of
model_cases.py go to FOLDER/options."""

import contextlib
import copy
import json
import os
import sys
from pathlib import Path
from unittest import mock

import numpy as np
from deepmd.dpmodel.utils.serialization import save_dp_model
from deepmd.infer import DeepPot
from deepmd.tf.entrypoints.freeze import freeze_graph
from deepmd.tf.env import default_tf_session_config, tf
from deepmd.tf.model.model import Model
from deepmd.tf.utils import network
from deepmd.tf.utils.serialization import deserialize_to_file, serialize_from_file
from graph_cases import CLOSE, COMPRESSIBLE, CONVERTED, REFUSED, RUNNING, SPECIAL, ZBL
from make_models import (
    RESULTS,
    close_frames,
    frames,
    make_usual,
    normalised,
    random_values,
    run_graph,
    write_graph,
    write_pair_table,
)
from tensorflow.python.ops.special_math_ops import _einsum_v1

# The frames' closest pair lies among the coarse rows.
COMPRESS = {"min_nbor_dist": 0.8, "table_config": [5, 0.01, 0.1, -1]}


def weights(variable, config, random):
    name, shape = variable.op.name, variable.shape.as_list()
    scope, _, leaf = name.rpartition("/")
    if leaf not in ("t_avg", "t_std"):
        return random_values(name, shape, random)
    part = config.get("descriptor", {})
    part = part["list"][int(scope[-1])] if "list" in part else part
    if part.get("type") in (None, "se_e2_r", "loc_frame"):
        return random_values(name, [*shape, 1], random)[..., 0]
    values = random_values(name, shape, random)
    if leaf == "t_avg":  # as training leaves them
        values *= np.resize([not part["set_davg_zero"], 0, 0, 0], shape)
    return values


def freeze(config, path, *steps):
    """Each of `steps` may change the model before its graph is built."""
    seed = "angular" if path.stem == "tensorflow_1" else path.stem  # one model in two forms
    config, random = normalised(config), np.random.default_rng(list(seed.encode()))
    with tf.Graph().as_default() as graph, tf.Session(config=default_tf_session_config) as session:
        model = Model(**copy.deepcopy(config))
        ntypes = model.get_ntypes()
        for each in getattr(model, "models", [model]):
            each.fitting.bias_atom_e = np.zeros(ntypes)
        for step in steps:
            step(model)
        kinds = dict.fromkeys(("coord", "box", "fparam", "aparam"), tf.float64)
        kinds |= dict.fromkeys(("type", "natoms", "mesh"), tf.int32)
        given = {
            name: tf.placeholder(kind, [2 + ntypes if name == "natoms" else None], f"t_{name}")
            for name, kind in kinds.items()
        }
        inputs = [given[name] for name in ("coord", "type", "natoms", "box", "mesh")]
        model.build(*inputs, given, reuse=False)
        tf.constant(json.dumps({"model": config}), name="train_attr/training_script")
        variables = tf.global_variables()
        drawn = [v for v in variables if v.dtype.is_floating and "t_tab_" not in v.name]
        if path.stem.endswith("_compressed"):
            drawn = []
        values = {v.initializer.inputs[1]: weights(v, config, random) for v in drawn}
        session.run([v.initializer for v in variables], values)
        nodes = graph.as_graph_def()
        freeze_graph(
            session, nodes, [n.name for n in nodes.node], model.model_type, None, str(path)
        )


def compress(source):
    def prepare(model):
        model.compress = COMPRESS | {"model_file": str(source)}
        model.enable_compression()

    return prepare


def change_sel(model):
    """What --init-frz-model does when the script has another sel than the model."""
    model.descrpt.original_sel = np.array([20, 30, 7])


def keras_norm(x, shape, weight, bias, eps):
    """DeePMD-kit 2 takes Keras's layer norm, which in float64 comes to these two calls."""
    return tf.nn.batch_normalization(x, *tf.nn.moments(x, [1], keepdims=True), bias, weight, eps)


def save_results(config, path, given=None, suffix=".npz"):
    given = given or frames(config["fitting_net"])
    given["atype"] *= (len(config["type_map"]) - 1) // 2
    frame = [given[name] for name in ("coord", "cell", "atype")]
    parameters = {name: given[name] for name in ("fparam", "aparam") if name in given}
    results = DeepPot(str(path), auto_batch_size=False).eval(*frame, atomic=True, **parameters)
    np.savez(path.with_suffix(suffix), **given, **dict(zip(RESULTS, results, strict=False)))


def make(name, config, *steps):
    path = Path(f"{name}.pb")
    if not path.exists():
        freeze(config, path, *steps)
    if name not in REFUSED and not path.with_suffix(".npz").exists():
        save_results(config, path)


def write_checkpoint(prefix):
    with tf.Graph().as_default(), tf.Session() as session:
        session.run(tf.get_variable("weights", [3]).initializer)
        tf.train.Saver().save(session, prefix)


@mock.patch.object(network, "variable_summaries", lambda *_: None)  # a fifth of the time
def make_all():
    write_pair_table(ZBL["use_srtab"])
    for name, config in RUNNING.items():
        make(name, config)
    for name, config in COMPRESSIBLE.items():
        make(f"{name}_compressed", config, compress(f"{name}.pb"))
    with mock.patch.object(tf, "einsum", _einsum_v1):
        make("tensorflow_1", SPECIAL["tensorflow_1"])
    with mock.patch.object(network, "layer_norm_tf", keras_norm):
        make("keras_norm", SPECIAL["keras_norm"])
    make("changed_sel", SPECIAL["changed_sel"], change_sel)
    make("changed_sel_compressed", SPECIAL["changed_sel"], compress("changed_sel.pb"), change_sel)
    for name, (config, _) in REFUSED.items():
        make(name, config)
    for name in CLOSE:
        given = frames(RUNNING[name]["fitting_net"]) | close_frames()
        save_results(RUNNING[name], Path(f"{name}_compressed.pb"), given, ".close.npz")
    Path("options").mkdir(exist_ok=True)
    with contextlib.chdir("options"):
        make_usual("pb", write_graph, run_graph)


def main(folder):
    os.chdir(folder)
    # Optimising a graph takes longer than running it once.
    default_tf_session_config.graph_options.rewrite_options.disable_meta_optimizer = True
    make_all()
    # The tree of a DPA-1 holds one of NumPy's integers, which only its other formats take.
    with mock.patch.object(json.JSONEncoder, "default", lambda _, number: int(number)):
        for name in CONVERTED:
            save_dp_model(f"{name}.dp", serialize_from_file(f"{name}.pb"))
    write_checkpoint("checkpoint/model.ckpt")
    deserialize_to_file("there_and_back.pb", serialize_from_file("options/one_side.pb"))


if __name__ == "__main__":
    main(*sys.argv[1:])
