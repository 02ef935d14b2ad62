"""envmat convert, and files that are damaged or have what the readers do not know."""

import json
import os
import pickle
import re
import shutil
import sys
import zipfile

import h5py
import numpy as np
import pytest
from made_models import made_file
from potential_support import COPPER, shared_model
from support import run

from envmat import Potential
from envmat._convert import read_arrays
from envmat._model import load_model


def convert(*arguments, ok=True):
    return run(sys.executable, "-m", "envmat", "convert", *arguments, ok=ok)


def results(path):
    frame = np.load(shared_model("copper").with_name("expected.npz"))
    model = Potential(path, backend="reference")
    return model(frame["coord"][:20], frame["atype"][:20], outputs="atom_energy")


def test_convert_describes_the_model_and_keeps_its_results(tmp_path):
    source, target = shared_model("copper_v0"), tmp_path / "copper.envmat"
    lines = convert(source, "-o", target, "--type-map", "Cu").stdout.splitlines()
    printed = {line.split()[0]: line.split()[1:] for line in lines if line}
    assert printed["types"] == ["Cu"]
    assert " ".join(printed["fitting"]) == "1200 > 240 > 240 > 240 > 1, tanh"
    assert 0 < float(printed["float64"][1]) < float(printed["mixed"][1]) <= 1e-4
    assert Potential(target).type_map == ("Cu",)
    assert (results(target).force == results(source).force).all()
    assert list(tmp_path.iterdir()) == [target]


def test_a_failed_conversion_loses_nothing(tmp_path):
    target = shutil.copy(COPPER, tmp_path / "old.envmat")
    for words, arguments in {
        "No such file": [tmp_path / "missing.pb", "-o", target],
        "is a folder": [tmp_path, "-o", target],
        "not a model file": [__file__, "-o", target],
        "its types are Cu": [COPPER, "-o", target, "--type-map", "Ag"],
        "the model itself": [target, "-o", target],
        "cannot create": [COPPER, "-o", tmp_path / "missing" / "new.envmat"],
    }.items():
        message = convert(*arguments, ok=False).stderr
        assert words in message and message.count("\n") == 1
    assert list(tmp_path.iterdir()) == [target]
    assert target.read_bytes() == COPPER.read_bytes()


@pytest.mark.parametrize("name", ["copper", "water", None])
def test_the_content_decides_and_a_file_cut_short_is_refused(name, tmp_path):
    source, path = shared_model(name) if name else COPPER, tmp_path / "modèle.bin"
    content = source.read_bytes()
    path.write_bytes(content)
    assert Potential(path).sel == Potential(source).sel
    for length in (0, 5, 100, len(content) // 2, len(content) - 100):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match="modèle.bin: .*(cut short|empty)"):
            Potential(path)


def test_a_failed_save_names_the_target_alone(tmp_path):
    (tmp_path / "folder").mkdir()
    for target in (tmp_path / "missing" / "new.envmat", tmp_path / "folder"):
        with pytest.raises(OSError) as raised:
            load_model(COPPER).save(target)
        assert re.findall(r"\S*/[^\s:]*", str(raised.value)) == [str(target)]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_yaml_file_as_windows_saves_it(encoding, tmp_path):
    source, path = made_file("se_e2_r.yaml"), tmp_path / "MODEL.YML"
    path.write_text(source.read_text().rstrip(), encoding, newline="\r\n")
    np.testing.assert_equal(read_arrays(path), read_arrays(source))


def test_a_small_file_that_stands_for_a_huge_array(tmp_path):
    lines = ["a0: &a0 [0]"] + [f"a{k + 1}: &a{k + 1} [{f'*a{k}, ' * 100}]" for k in range(6)]
    lines.append("w: {'@class': np.ndarray, dtype: float64, value: *a6}")
    (tmp_path / "model.yaml").write_text("\n".join(lines))
    with pytest.raises(ValueError, match=f"an array of {100**6} numbers"):
        Potential(tmp_path / "model.yaml")


def test_a_pickle_that_would_take_gigabytes(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.pt", "w") as archive:
        archive.writestr("model/data.pkl", b"}" + pickle.LONG_BINPUT + b"\0\0\0\x10.")
    with pytest.raises(ValueError, match="damaged"):
        Potential(tmp_path / "model.pt")


class Intruder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_no_code_runs_from_a_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.pt", "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps({"model": Intruder(tmp_path / "ran")}))
    with pytest.raises(ValueError, match="mkdir, but envmat runs no code"):
        Potential(tmp_path / "model.pt")
    (tmp_path / "model.yaml").write_text(f"model: !!python/object/apply:os.mkdir [{tmp_path}/ran]")
    with pytest.raises(ValueError, match="os.mkdir"):
        Potential(tmp_path / "model.yaml")
    assert not (tmp_path / "ran").exists()


LAYER = "fitting nets networks 1 layers 0"


@pytest.mark.parametrize(
    ("keys", "value", "words"),
    [
        ("new_option", 0, "'new_option' of the model"),
        ("type", "spin_ener", "spin"),
        ("@version", 3, "version 3 of the model"),
        ("type", "linear", "sums of models"),
        ("type", "SeZM", "DPA-4"),
        ("descriptor type", "dpa4", "DPA-4"),
        ("descriptor type", "loc_frame", "loc_frame"),
        ("descriptor @version", 4, "version 4 of the descriptor"),
        ("descriptor env_mat use_exp_switch", True, "use_exp_switch"),
        ("descriptor @variables offset", "/variable_0000", "'offset' of the descriptor"),
        ("descriptor @variables davg", "/missing", "does not hold its array"),
        ("descriptor exclude_types", [[0, 2]], "damaged"),
        ("descriptor rcut", None, "damaged"),
        ("descriptor axis_neuron", 15, "fitting"),
        ("fitting @version", 5, "version 5 of the fitting"),
        ("fitting tot_ener_zero", True, "tot_ener_zero"),
        (f"{LAYER} activation_function", "swish", "swish"),
        (f"{LAYER} precision", "bfloat16", "bfloat16"),
        (f"{LAYER} dropout", 0.1, "'dropout' of a layer"),
    ],
)
def test_edits_of_a_tree(keys, value, words, tmp_path):
    path = shutil.copyfile(shared_model("water"), tmp_path / "model.dp")
    with h5py.File(path, "r+") as file:
        root = json.loads(file.attrs["json"])
        node, (*parents, last) = root["model"], keys.split()
        for key in parents:
            node = node[int(key) if key.isdigit() else key]
        node[last] = value
        file.attrs["json"] = json.dumps(root)
    with pytest.raises(ValueError, match=words):
        Potential(path)


def test_statistics_that_depend_on_the_slot_are_refused(tmp_path):
    path = shutil.copyfile(shared_model("water"), tmp_path / "model.dp")
    with h5py.File(path, "r+") as file:
        file[json.loads(file.attrs["json"])["model"]["descriptor"]["@variables"]["dstd"]][1, 50] = 1
    with pytest.raises(ValueError, match="dstd that differs between the slots"):
        Potential(path)
