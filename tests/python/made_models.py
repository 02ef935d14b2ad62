"""The files that the real DeePMD-kit makes for the tests. Each back end's are made once, in one
process, and shared by all test files and by later runs.

They lie in the build folder, or in ENVMAT_MADE_MODELS. They are made again when DeePMD-kit or the
scripts change. Without DeePMD-kit, a folder that was filled elsewhere serves as it is.
"""

import fcntl
import functools
import hashlib
import importlib.metadata
import importlib.util
import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml
from potential_support import PARTS, shared_model
from support import MADE, run

HERE = Path(__file__).parent
# The script that is run, and those that it takes its models from.
SCRIPTS = {
    "pytorch": ("make_models", "make_ensemble", "model_cases", "toy_models"),
    "tensorflow": ("make_graphs", "make_models", "graph_cases", "model_cases"),
    "dpa4c": ("make_dpa4c", "dpa4c_cases"),
    "dpa4c_air": ("make_dpa4c", "dpa4c_cases"),
    "dpa3": ("make_dpa3", "dpa3_cases", "make_models", "make_dpa4c", "model_cases"),
    "heads": ("make_heads", "head_cases", "make_models", "make_graphs", "make_dpa4c")
    + ("model_cases", "graph_cases", "dpa3_cases", "dpa4c_cases"),
    "lammps": ("make_lammps_models", "make_models", "model_cases"),
}
INPUTS = ("coord", "atype", "cell", "fparam", "aparam", "charge_spin")
THREADS = ("OMP_NUM_THREADS", "DP_INTRA_OP_PARALLELISM_THREADS", "DP_INTER_OP_PARALLELISM_THREADS")


def fingerprint(backend, given):
    sources = b"".join((HERE / f"{name}.py").read_bytes() for name in SCRIPTS[backend])
    sources += b"".join(path.read_bytes() for path in given)
    return f"{importlib.metadata.version('deepmd-kit')} {hashlib.sha256(sources).hexdigest()}"


@functools.cache
def made_by(backend, *given):
    """The folder, which is full when this returns. The script also gets the `given` files."""
    folder, stamp = MADE / backend, MADE / f"{backend}.done"
    if not importlib.util.find_spec("deepmd"):
        return folder if stamp.exists() else pytest.skip("not installed: deepmd")
    MADE.mkdir(parents=True, exist_ok=True)
    with (MADE / f"{backend}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != fingerprint(backend, given):
            stamp.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            script = HERE / f"{SCRIPTS[backend][0]}.py"
            run(sys.executable, script, folder, *given, DEVICE="cpu", **dict.fromkeys(THREADS, 1))
            stamp.write_text(fingerprint(backend, given))
    return folder


def made_file(name):
    """A file of model_cases.py."""
    return made_by("tensorflow") / "options" / name if ".pb" in name else made_by("pytorch") / name


def lammps_models():
    """The folder of make_lammps_models.py."""
    return made_by("lammps", *([shared_model("water")] if "ENVMAT_SHARED" in os.environ else []))


def made_graph(name):
    """A file of graph_cases.py."""
    return made_by("tensorflow") / f"{name}.pb"


def run_on(model, results, outputs=PARTS):
    """What the model gives for the frames in a file of DeePMD-kit's results, and those."""
    expected = dict(np.load(results))
    given = {key: expected.get(key) for key in INPUTS}
    if "descriptor" not in outputs:
        expected.pop("descriptor", None)
    assert np.abs(expected["force"]).max() > 0.02
    return model(**given, outputs=outputs), expected


def tree_of(path):
    """The content of a .dp file as it stands in a package, or in the .yaml file of that model."""
    if path.suffix == ".yaml":
        return yaml.load(path.read_text(), yaml.CSafeLoader)
    with h5py.File(path) as file:

        def inline(value):
            if isinstance(value, str) and value.startswith("/variable_"):
                array = file[value][()]
                return {"@class": "np.ndarray", "dtype": array.dtype.name, "value": array.tolist()}
            if isinstance(value, dict):
                return {key: inline(item) for key, item in value.items()}
            return [inline(item) for item in value] if isinstance(value, list) else value

        return inline(json.loads(file.attrs["json"]))


def unsigned(tree):
    """As the exportable back end writes a model that it has trained."""
    return {key: value for key, value in tree.items() if key != "backend"}


def as_yaml(tree, folder):
    (folder / "model.yaml").write_text(yaml.dump(tree, Dumper=yaml.CSafeDumper))
    return folder / "model.yaml"


def package(tree, form, folder):
    """The members of a .pt2 that envmat reads. Releases without the graph form state no `form`."""
    with zipfile.ZipFile(folder / "model.pt2", "w") as archive:
        archive.writestr("model/extra/model.json", json.dumps(tree))
        metadata = {"lower_input_kind": form} if form else {}
        archive.writestr("model/extra/metadata.json", json.dumps(metadata))
    return folder / "model.pt2"
