"""Opens PyTorch's zip files. Their pickles can make only plain containers and arrays."""

import io
import json
import pickle
import pickletools
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import MOST_ELEMENTS, Numbers, checked_size
from ..refusals import Unsupported, damaged, prototype, refuse_head
from . import Form, Tree, serialised
from .checkpoint import checkpoint_tree
from .dpa4c import without_dpa4c_tables
from .options import refuse_other_descriptors
from .torchscript import Module, scripted_model
from .yaml_json import read_json

_STORAGES = {
    "Double": "<f8",
    "Float": "<f4",
    "Long": "<i8",
    "Int": "<i4",
    "Bool": "?",
    "Byte": "u1",
    # An optimiser's state may have these. A layer that has them is refused.
    "Half": "<f2",
    "BFloat16": "<u2",
}
_LISTS = ("build_intlist", "build_doublelist", "build_boollist", "build_tensorlist")
# What the state of training may hold, such as a learning rate in NumPy, and no model needs.
_UNUSED = """numpy.core.multiarray.scalar numpy._core.multiarray.scalar numpy.dtype _codecs.encode
    torch.device torch.Size builtins.set __builtin__.set collections.Counter"""
_FORMS = {"nlist": Form.LISTS}
_FORMS |= dict.fromkeys(("graph", "dpa1_canonical", "dpa4c_canonical"), Form.GRAPH)
_LINEAR_CODE = "code/__torch__/deepmd/pt/model/atomic_model/linear_atomic_model.py"


class _Archive:
    """The members of a zip file, by their names below its one folder."""

    def __init__(self, file: zipfile.ZipFile) -> None:
        self._file = file
        self.members = {info.filename.partition("/")[2]: info for info in file.infolist()}

    def read(self, name: str) -> bytes:
        if self.members[name].file_size > 8 * MOST_ELEMENTS:
            raise ValueError(f"its {name} has {self.members[name].file_size} bytes")
        return self._file.read(self.members[name])


def _tensor(storage: Numbers, offset: int, shape: Any, strides: Any, *_: object) -> Numbers:
    checked_size(shape)
    size = storage.itemsize  # ndarray checks that every element lies within the storage
    return np.ndarray(shape, storage.dtype, storage, offset * size, [n * size for n in strides])


class _Unpickler(pickle.Unpickler):
    def __init__(self, archive: _Archive) -> None:
        content = archive.read("data.pkl")
        # The unpickler would allocate whatever a damaged length or index asks for.
        for opcode, argument, _ in pickletools.genops(content):
            if opcode.name.endswith("PUT") and (argument or 0) > len(content):
                raise pickle.UnpicklingError("an index beyond the pickle")
        super().__init__(io.BytesIO(content))
        self._archive = archive
        self._storages: dict[str, bytes] = {}

    def find_class(self, module: str, name: str) -> Any:
        """A pickle can set attributes of what it is given, so each stand-in is made anew."""
        full = f"{module}.{name}"
        if module.startswith("__torch__.deepmd_pt."):
            raise prototype()
        if module.startswith("__torch__.") or full in _UNUSED.split():
            return type(name, (Module,), {})
        if full == "collections.OrderedDict":
            return type(name, (dict,), {})
        if full == "torch._utils._rebuild_tensor_v2":
            return lambda *arguments: _tensor(*arguments)
        if full == "torch._utils._rebuild_parameter" or (
            module == "torch.jit._pickle" and name in (*_LISTS, "restore_type_tag")
        ):
            return lambda content, *_: content
        if module == "torch" and name.endswith("Storage"):
            if (kind := name.removesuffix("Storage")) not in _STORAGES:
                raise Unsupported(f"numbers in {full}")
            return _STORAGES[kind]
        raise ValueError(f"it asks for {full}, but envmat runs no code from a model file")

    def persistent_load(self, pid: Any) -> Numbers:
        _, dtype, key, *_ = pid
        if dtype not in _STORAGES.values():
            raise pickle.UnpicklingError("a storage of no known type")
        if key not in self._storages:
            self._storages[key] = self._archive.read(f"data/{key}")
        return np.frombuffer(self._storages[key], dtype)


def read_archive(path: Path, head: str | None) -> Tree:
    try:
        with zipfile.ZipFile(path) as file:
            return _read(_Archive(file), head)
    except (zipfile.BadZipFile, zlib.error, pickle.UnpicklingError, EOFError) as error:
        raise damaged(error) from None


def _read(archive: _Archive, head: str | None) -> Tree:
    if "extra/model.json" in archive.members:
        refuse_head(head)
        return _read_package(archive)
    if "data.pkl" not in archive.members:
        raise ValueError(
            "it is a zip archive, not a model; unpack it with `unzip`, "
            "and give the model file from inside"
        )
    if "byteorder" in archive.members and archive.read("byteorder") != b"little":
        raise Unsupported("big-endian files")
    if (modifier := archive.members.get("extra/data_modifier.pth")) and modifier.file_size:
        raise Unsupported("models with a data modifier, such as DPLR")
    root = _Unpickler(archive).load()
    if not isinstance(root, Module):
        return checkpoint_tree(root, head)
    refuse_head(head)
    model = scripted_model(root)
    if _LINEAR_CODE in archive.members and b"_fetch_out_stat" not in archive.read(_LINEAR_CODE):
        model["out_bias"] = None  # 3.0 stores a bias around a pair table, and adds none
    return Tree(model, Form.PYTORCH, Form.PYTORCH)


def _read_package(archive: _Archive) -> Tree:
    """A .pt2 or .pte file, whose metadata tell which form of the model was exported."""
    name = "extra/metadata.json"
    metadata = json.loads(archive.read(name)) if name in archive.members else {}
    root = read_json(without_dpa4c_tables(archive.read("extra/model.json")))
    kind = metadata.get("lower_input_kind")
    if (form := _FORMS.get(kind or "nlist")) is None:
        if "descriptor" in root["model"]:
            refuse_other_descriptors(root["model"])
        raise Unsupported(f"packages in the form {kind!r}", "convert the checkpoint instead")
    # Outside the graph form, `dp compress` adds this key and the tables, but exports the networks.
    tables = form is Form.GRAPH or "min_nbor_dist" not in root
    return serialised(root, form, has_graphs=kind is not None, tables=tables)
