"""make_models.py FOLDER: has DeePMD-kit's PyTorch back ends write the models of model_cases.py with
random weights, as NAME.dp and in their other formats, and its own results for a file, as FILE.npz.
make_graphs.py takes its frames and weights from here."""

import contextlib
import copy
import functools
import importlib
import json
import os
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
from deepmd.utils.argcheck import model_args
from model_cases import (
    COARSE,
    COMPILED,
    COMPRESSED,
    EXCLUSIONS,
    EXPORTABLE,
    FAR_TABLE,
    HEADS,
    LIST_KINDS,
    PERIODIC_TABLE,
    REFUSED,
    RUNNING,
    SCRIPTED,
    SCRIPTED_EXCLUSIONS,
    ZBL,
)

RESULTS = ("energy", "force", "virial", "atom_energy", "atom_virial", "descriptor")
schema = functools.cache(model_args)


def frames(fitting):
    """A loose frame, the same with a pair 0.5 apart, and a dense one whose rows are cut."""
    random = np.random.default_rng(1)
    sites = (np.array(list(np.ndindex(3, 3, 3))) + random.uniform(-0.25, 0.25, (27, 3))) / 3
    cell = np.multiply.outer([9.0, 9.0, 5.9], [[1, 0, 0], [0.1, 1, 0], [-0.2, 0.1, 1]])
    coord = sites @ cell
    coord[1, 1] = coord[1, 0] + [0.3, 0, 0.4]
    given = {"coord": coord, "cell": cell, "atype": random.permutation(27) % 3}
    if fitting.get("numb_fparam") and not fitting.get("default_fparam"):
        given["fparam"] = random.normal(size=(3, fitting["numb_fparam"]))
    if fitting.get("numb_aparam"):
        given["aparam"] = random.normal(size=(3, 27, fitting["numb_aparam"]))
    return given


def close_frames():
    """Three atoms in a row, closer than any compressed model's tables reach, at both their ends."""
    given = frames({})
    for coord, distance in zip(given["coord"], (0.3, 0.12, 0.05), strict=True):
        coord[1:3] = coord[0] + np.outer([1, -1.1], [0.6, 0, 0.8]) * distance
    return given


def crowded_frames():
    """0.8 atoms in a cubic Å, where diamond has 0.18."""
    given = frames({})
    return given | {name: given[name][2:] * 0.55 for name in ("coord", "cell")}


def dimers():
    coord = np.multiply.outer([3.0, 4.5, 4.62, 4.65, 4.7, 5.5], [[0, 0, 0], [0.6, 0, 0.8]])
    return {"coord": coord, "cell": np.tile(20 * np.eye(3), (6, 1, 1)), "atype": np.arange(2)}


def random_values(name, shape, random):
    """Far from the initial values, so that a term that is dropped shows."""
    leaf = name.replace("/", ".").split(".")[-1]
    if leaf in ("t_avg", "mean", "t_std", "stddev"):
        low, high = (-0.05, 0.1) if leaf in ("t_avg", "mean") else (0.25, 0.5)
        if shape[-1] == 1:
            return np.broadcast_to(random.uniform(low, high, (shape[0], 1, 1)), shape).copy()
        by_type = random.uniform(low, high, (shape[0], 4))
        return np.resize(np.tile(by_type, np.prod(shape[1:]) // 4), shape)
    if leaf.startswith("matrix"):
        return random.normal(0, 1.5 / np.sqrt(shape[0]), shape)
    if leaf.startswith("idt") or leaf.endswith("std"):
        return random.uniform(0.4, 1.3, shape)
    if leaf.endswith(("bias_atom_e", "out_bias")):
        return random.uniform(-20, -2, shape)
    return random.normal(0, 0.5, shape)


def write_graph(config, path, random):
    from deepmd.tf.entrypoints.freeze import freeze
    from deepmd.tf.env import default_tf_session_config, tf
    from deepmd.tf.model.model import Model

    with (
        tf.Graph().as_default(),
        tf.Session(config=default_tf_session_config) as session,
        tempfile.TemporaryDirectory() as folder,
    ):
        model = Model(**copy.deepcopy(config))
        model.fitting.bias_atom_e = np.zeros(3)
        kinds = dict.fromkeys(("coord", "box", "fparam", "aparam"), tf.float64)
        kinds |= dict.fromkeys(("type", "natoms", "mesh"), tf.int32)
        given = {
            name: tf.placeholder(kind, [5 if name == "natoms" else None], f"t_{name}")
            for name, kind in kinds.items()
        }
        inputs = [given[name] for name in ("coord", "type", "natoms", "box", "mesh")]
        model.build(*inputs, given, reuse=False)
        tf.constant(json.dumps({"model": config}), name="train_attr/training_script")
        variables = tf.global_variables()
        values = {
            v.initializer.inputs[1]: random_values(v.op.name, v.shape.as_list(), random)
            for v in variables
        }
        session.run([v.initializer for v in variables], values)
        tf.train.Saver().save(session, f"{folder}/model.ckpt")
        with tf.Graph().as_default():  # it loads the checkpoint into the default graph
            freeze(checkpoint_folder=folder, output=str(path))


def run_graph(path, coord, cell, atype, **parameters):
    from deepmd.infer import DeepPot

    potential = DeepPot(str(path))
    results = potential.eval(coord, cell, atype, atomic=True, **parameters)
    return *results, potential.eval_descriptor(coord, cell, atype, **parameters)


def pytorch_model(config, random):
    import torch
    from deepmd.pt.model.model import get_model

    model = get_model(copy.deepcopy(config))
    for name, tensor in model.state_dict().items():
        fixed = any(word in name for word in ("default_fparam", "tab_", "min_nbor"))
        if tensor.is_floating_point() and tensor.numel() and not fixed:
            tensor.copy_(torch.tensor(random_values(name, tuple(tensor.shape), random)))
    for module in model.modules():
        if type(module).__name__ == "DescrptBlockSeT":
            module.mean[..., 1:] = 0  # as training leaves them
        if type(module).__name__ == "DescrptBlockSeAtten" and module.set_davg_zero:
            module.mean[:] = 0
    return model.eval()


def write_pair_table(path):
    """Six repulsions that end at 3.5."""
    r = np.linspace(0.2, 3.5, 67)
    np.savetxt(path, np.column_stack([r, np.outer((3.5 - r) ** 3 / (r + 1), np.arange(2, 8) / 9)]))


def write_checkpoint(model, config, path, backend="pt"):
    import torch

    wrapper = importlib.import_module(f"deepmd.{backend}.train.wrapper").ModelWrapper
    torch.save({"model": wrapper(model, model_params=config).state_dict()}, path)


def write_converted(model, config, path):
    """With what `dp convert-backend` says of a model from `dp --pt`."""
    from deepmd.dpmodel.utils.serialization import save_dp_model

    root = {"backend": "PyTorch", "model": model.serialize(), "model_def_script": config}
    save_dp_model(str(path), root)


def write_tree(config, path, random):
    import torch

    model = pytorch_model(config, random)
    # DeePMD-kit cannot write a pair table as YAML.
    for file in (path, path.with_suffix(".yaml"))[: 1 if "use_srtab" in config else 2]:
        write_converted(model, config, file)
    write_checkpoint(model, config, path.with_suffix(".pt"))
    if path.stem in SCRIPTED:
        torch.jit.save(torch.jit.script(model), path.with_suffix(".pth"))
    if path.stem in EXPORTABLE:
        write_exportable(model.serialize(), config, path.with_suffix(".exportable.pt"))


def run_tree(path, **given):
    from deepmd.dpmodel.utils.serialization import load_dp_model
    from deepmd.pt.model.model import BaseModel

    return run_module(BaseModel.deserialize(load_dp_model(str(path))["model"]).eval(), **given)


def run_module(model, coord, cell, atype, **parameters):
    import torch

    inputs = [torch.tensor(a) for a in (coord, np.tile(atype, (len(coord), 1)), cell)]
    given = {name: torch.tensor(values) for name, values in parameters.items()}
    results = model(*inputs, **given, do_atomic_virial=True)
    results["descriptor"] = model.forward_embedding(*inputs, **given)["descriptor"]
    return [results[name].detach().numpy() for name in RESULTS]


def run_file(source, coord, cell, atype, **parameters):
    from deepmd.infer import DeepPot

    potential = DeepPot(str(source)) if isinstance(source, Path) else source
    return potential.eval(coord, cell, atype, atomic=True, **parameters)


def save_results(path, given, results):
    np.savez(f"{path}.npz", **given, **dict(zip(RESULTS, results, strict=False)))


def write_exportable(tree, config, path, graph=True):
    from deepmd.infer import DeepPot
    from deepmd.pt_expt.model.model import BaseModel

    model = BaseModel.deserialize(tree)
    if not graph:
        model.get_descriptor().disable_graph_lower()
    write_checkpoint(model, config, path, "pt_expt")
    potential, given = DeepPot(str(path)), frames(config["fitting_net"])
    save_results(path, given, run_file(potential, **given))
    if potential.deep_eval.metadata["lower_input_kind"] == "graph" and len(given) == 3:
        save_results(f"{path}.crowded", crowded_frames(), run_file(potential, **crowded_frames()))


def write_exclusion(config, path, random):
    import torch

    model = pytorch_model(config, random)
    if path.stem in SCRIPTED_EXCLUSIONS:
        torch.jit.save(torch.jit.script(model), path.with_suffix(".pth"))
    write_checkpoint(model, config, path)
    write_converted(model, config, path.with_suffix(".dp"))
    write_exportable(model.serialize(), config, path.with_suffix(".exportable.pt"))
    if path.stem.partition("+")[0] in LIST_KINDS:
        write_exportable(model.serialize(), config, path.with_suffix(".lists.pt"), graph=False)
    save_results(path, frames({}), run_module(model, **frames({}))[:-1])


def write_far_table(config, path, random):
    model, other = pytorch_model(config, random), path.with_suffix(".exportable.pt")
    write_checkpoint(model, config, path)
    write_exportable(model.serialize(), config, other)
    save_results(other, dimers(), run_file(other, **dimers()))
    save_results(path, dimers(), run_module(model, **dimers())[:-1])


def write_coarse(config, path, random):
    import torch

    model = pytorch_model(config, random)
    for module in model.modules():
        if type(module).__name__ == "DescrptBlockSeAtten":
            module.mean[..., 1:] = 0  # as training leaves them; only then does a slot look unused
    save_results(f"{path}.networks", frames({}), run_module(model, **frames({})))
    model.min_nbor_dist = torch.tensor([0.8], dtype=torch.float64)
    model.enable_compression(5, 0.01, 0.1)
    torch.jit.save(torch.jit.script(model), path)
    save_results(f"{path}.close", close_frames(), run_module(model, **close_frames()))
    save_results(path, frames({}), run_module(model, **frames({})))


def write_compressed_graph(config, path, random):
    """The tree that `dp --pt-expt compress` exports in the graph form, and its results in that."""
    import torch
    from deepmd.dpmodel.utils.serialization import save_dp_model
    from deepmd.pt_expt.model.model import BaseModel

    model = BaseModel.deserialize(pytorch_model(config, random).serialize()).eval()
    model.min_nbor_dist = 0.8
    model.enable_compression(5, 0.01, 0.1)
    save_dp_model(str(path), {"model": model.serialize()})
    given = frames({})
    coord, cell = (torch.tensor(given[name]) for name in ("coord", "cell"))
    atype = torch.tensor(np.tile(given["atype"], (3, 1)))
    results = model(coord.requires_grad_(), atype, cell, do_atomic_virial=True)
    save_results(path, given, [results[name].detach().numpy() for name in RESULTS[:-1]])


def write_compressed(config, path, random):
    import torch
    from deepmd.dpmodel.utils.serialization import save_dp_model
    from deepmd.pt_expt.model.model import BaseModel

    model = pytorch_model(config, random)
    exportable = BaseModel.deserialize(model.serialize())
    model.min_nbor_dist, exportable.min_nbor_dist = torch.tensor([0.5], dtype=torch.float64), 0.5
    for each in (model, exportable):
        each.enable_compression(5, 0.002, 0.02)
    torch.jit.save(torch.jit.script(model), path.with_suffix(".pth"))
    save_dp_model(str(path), {"model": exportable.serialize(), "model_def_script": config})
    save_results(path, frames({}), run_module(model, **frames({})))


def write_periodic_table(config, path, random):
    model, given = pytorch_model(config, random), frames({})
    write_checkpoint(model, config, path)
    given["atype"] = np.array([7, 28, 91])[given["atype"]]
    embedding = model.get_descriptor().type_embedding.get_full_embedding("cpu").detach().numpy()
    save_results(path, given | {"type_embedding": embedding}, run_module(model, **given))


def write_heads(configs, path, random):
    models = {head: pytorch_model(config, random) for head, config in configs.items()}
    write_checkpoint(models, {"model_dict": configs, "shared_dict": {}}, path)
    for head, model in models.items():
        save_results(path.with_name(head), frames({}), run_module(model, **frames({})))
    save_results(path, {}, ())


def write_package(path):
    """What `dp --pt-expt freeze` does. Compiling is slow, so there is only one, not optimised."""
    from deepmd.pt_expt.entrypoints.main import freeze
    from torch._inductor import config

    quick = {"cpp.simdlen": 1, "cpp.vec_isa_ok": True, "aot_inductor.precompile_headers": False}
    with config.patch(quick | {"aot_inductor.debug_compile": True, "compile_threads": 1}):
        freeze(str(path.with_suffix(".exportable.pt")), str(path))
    save_results(path, frames({}), run_file(path, **frames({})))


def normalised(config):
    return schema().normalize_value(copy.deepcopy(config), trim_pattern="_*")


def missing(name):
    """The file's path and the source of its weights, unless it has been made."""
    if not Path(f"{name}.npz").exists():
        yield Path(name), np.random.default_rng(zlib.crc32(name.split(".")[0].encode()))


def make_usual(suffix, write, run):
    refused = {name: config for name, (config, _) in REFUSED.items() if suffix == "dp"}
    for name, config in (RUNNING[suffix] | refused).items():
        for path, random in missing(f"{name}.{suffix}"):
            write(normalised(config), path, random)
            given = frames(config["fitting_net"])
            save_results(path, given, run(path, **given) if name in RUNNING[suffix] else ())


def main(folder):
    import make_ensemble

    os.chdir(folder)
    write_pair_table(ZBL["use_srtab"])
    make_usual("dp", write_tree, run_tree)
    others = {
        "compressed.dp": (write_compressed, COMPRESSED),
        "compressed_graph.yaml": (write_compressed_graph, EXCLUSIONS["smooth+pairs"]),
        "far_table.pt": (write_far_table, FAR_TABLE),
        "periodic_table.pt": (write_periodic_table, PERIODIC_TABLE),
        **{f"{name}.pth": (write_coarse, config) for name, config in COARSE.items()},
        **{f"{name}.pt": (write_exclusion, config) for name, config in EXCLUSIONS.items()},
    }
    for name, (write, config) in others.items():
        for path, random in missing(name):
            write(normalised(config), path, random)
    for path, random in missing("heads.pt"):
        write_heads({head: normalised(config) for head, config in HEADS.items()}, path, random)
    for path, _ in missing(f"{COMPILED}.pt2"):
        write_package(path)
    Path("ensemble").mkdir()
    with contextlib.chdir("ensemble"):
        make_ensemble.main()


if __name__ == "__main__":
    main(*sys.argv[1:])
