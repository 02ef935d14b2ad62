"""Files that users take for a model. The error says what each is, and what to do."""

import bz2
import gzip
import lzma
import os
import pickle
import re
import shutil
import zipfile

import h5py
import numpy as np
import pytest
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet
from google.protobuf.wrappers_pb2 import BytesValue
from made_models import made_by, made_file, made_graph
from potential_support import COPPER, shared_model

from envmat import Potential
from envmat._convert import read_arrays
from envmat._convert.tensorflow.graph_def import decode, graph_class

MODEL = COPPER.read_bytes()[:5000]
PAGE = "web page.*download the model again"
FREEZE = "TensorFlow checkpoint.*`dp freeze"


def assert_refused(path, words):
    with pytest.raises(ValueError, match=words) as raised:
        Potential(path)
    assert str(raised.value).startswith(str(path))


@pytest.mark.parametrize("name", ["model.pb", "model.yaml"])
@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty.*get it again"),
        (gzip.compress(MODEL), "gzip.*`gunzip`"),
        (bz2.compress(MODEL), "bzip2.*`bunzip2`"),
        (lzma.compress(MODEL), "xz.*`unxz`"),
        (b"\n\n\n<!DOCTYPE html>\n<html lang='en'>", PAGE),
        (b"\xef\xbb\xbf<HTML><HEAD>", PAGE),
        (b"<?xml version='1.0'?><Error>AccessDenied</Error>", PAGE),
        (b"version https://git-lfs.github.com/spec/v1\r\nsize 12\r\n", "`git lfs pull`"),
        (b"\x08\x01\x12\x00", "SavedModel.*convert-backend"),
        (b'node {\n  name: "t_box"', "pbtxt"),
        (b"model.ckpt-1000.pt", "name of a checkpoint"),
        (pickle.dumps({"model": 1}), "pickle"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_by_content(name, content, words, tmp_path):
    (tmp_path / name).write_bytes(content)
    assert_refused(tmp_path / name, words)


@pytest.mark.parametrize(
    ("kind", "words"), [("tar", "tar.*`tar xf`"), ("gztar", "`tar xf`"), ("zip", "zip.*`unzip`")]
)
def test_archives(kind, words, tmp_path):
    assert_refused(shutil.make_archive(tmp_path / "model", kind, COPPER.parent, COPPER.name), words)


def test_a_training_script(tmp_path):
    (tmp_path / "input.json").write_text('{\n  "model": {}\n}')
    assert_refused(tmp_path / "input.json", "training script.*`dp freeze`")


def test_files_of_no_known_kind(tmp_path):
    (tmp_path / "noise").write_bytes(np.random.default_rng(1).bytes(10000))
    h5py.File(tmp_path / "hdf5", "w").close()
    with (tmp_path / "huge").open("wb") as file:
        file.write(b"\x01")
        file.truncate(2**33)
    for path in tmp_path.iterdir():
        assert_refused(path, "not a model")
    graph = graph_class()(versions=b"")
    graph.node.add(name="image", op="Placeholder")
    (tmp_path / "graph").write_bytes(graph.SerializeToString())
    assert_refused(tmp_path / "graph", "not a Deep Potential")


def test_a_tensorflow_checkpoint():
    folder = made_by("tensorflow") / "checkpoint"
    files = list(folder.iterdir())
    assert len(files) == 4
    for path in (*files, folder, folder / "model.ckpt"):
        assert_refused(path, FREEZE)


def test_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "model.pb")
    assert_refused(tmp_path / "model.pb", "is a pipe")


def test_other_folders(tmp_path):
    assert_refused(tmp_path, "is a folder, not a model file$")
    (tmp_path / "model.ckpt.pt").touch()
    assert_refused(tmp_path, "is a folder.*such as .*model.ckpt.pt")
    (tmp_path / "saved_model.pb").touch()
    assert_refused(tmp_path, "SavedModel.*convert-backend")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"c__torch__.deepmd_pt.model.model.ener\nEnergyModel\n)\x81.", "prototype of 2023"),
        (
            pickle.dumps({"model.Default.fitting_net.filter_layers.0.deep_layers.0.matrix": 0}),
            "prototype of 2023.*`dp --pt`",
        ),
        (pickle.dumps({"atomic_model.descriptor.sea.mean": 0}), "only weights.*`dp --pt freeze`"),
        (pickle.dumps({"conv1.weight": 0}), "PyTorch file, but not a model"),
    ],
    ids=["frozen prototype", "prototype's checkpoint", "state_dict", "other"],
)
def test_pytorch_files(content, words, tmp_path):
    with zipfile.ZipFile(tmp_path / "model.pth", "w") as archive:
        archive.writestr("model/data.pkl", content)
    assert_refused(tmp_path / "model.pth", words)


def node_ends(content):
    """The lengths at which a graph is still a sound message."""
    ends = [0]
    for field in UnknownFieldSet(Empty.FromString(content)):
        if field.field_number == 1:
            ends.append(ends[-1] + BytesValue(value=field.data).ByteSize())
    assert len(ends) - 1 == len(decode(content)) and 0 < len(content) - ends[-1] < 20
    return ends[1:]


WHOLE = {
    "published .pb": lambda: shared_model("copper"),
    "old .pb": lambda: shared_model("copper_v0"),
    ".pb": lambda: made_graph("full"),
    ".envmat": lambda: COPPER,
    **{
        suffix: lambda suffix=suffix: made_file(f"se_atten_v2{suffix}")
        for suffix in (".dp", ".yaml", ".pt", ".pt2")
    },
    ".pth": lambda: made_file("se_e3.pth"),
}


@pytest.mark.parametrize("kind", WHOLE)
def test_a_file_cut_short_anywhere_is_refused(kind, tmp_path):
    """A graph's last bytes and a YAML file's may give only the version of their writer. Without
    those, the file is a sound one of an older release, and it must hold the whole model."""
    source, random = WHOLE[kind](), np.random.default_rng(0)
    content, path = source.read_bytes(), tmp_path / f"short{source.suffix}"
    size = len(content)
    lengths = {*range(1, 12), *range(size - 40, size), *random.integers(1, size, 40)}
    if source.suffix == ".pb":
        ends = node_ends(content)
        lengths |= {*ends[-60:], *random.choice(ends, 40)}
    if source.suffix == ".yaml":
        lengths |= {k for k in range(size) if content[k - 1] == 10 and content[k] not in b" -"}
    path.write_bytes(content)
    loaded = []
    for length in sorted(lengths, reverse=True):
        with path.open("r+b") as file:
            file.truncate(length)
        try:
            Potential(path)
        except ValueError as error:
            assert str(path) in str(error) and re.search("cut short|is empty", str(error)), length
        else:
            np.testing.assert_equal(read_arrays(path), read_arrays(source))
            loaded.append(size - length)
    assert len(loaded) <= {".pb": 1, ".yaml": 5}.get(source.suffix, 0)
    assert max(loaded, default=0) <= 6
