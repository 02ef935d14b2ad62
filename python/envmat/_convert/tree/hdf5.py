"""Reads a .dp file: HDF5 whose attribute `json` is the model's tree, which names the data sets."""

import json
from pathlib import Path
from typing import Any

import h5py

from ..arrays import checked_size
from ..refusals import not_a_model
from . import Tree, interchanged


def read_hdf5(path: Path) -> Tree:
    with h5py.File(path, "r", locking=False) as file:
        if "json" not in file.attrs:
            raise not_a_model("an HDF5 file")

        def filled(value: Any) -> Any:
            if isinstance(value, list):
                return [filled(item) for item in value]
            if not isinstance(value, str):
                return value
            if not isinstance(file.get(value, getlink=True), h5py.HardLink) or file[value].external:
                raise ValueError(f"the file does not hold its array {value}")
            checked_size(file[value].shape)
            return file[value][()]

        def with_arrays(node: dict[str, Any]) -> dict[str, Any]:
            arrays = {name: filled(value) for name, value in node.get("@variables", {}).items()}
            return node | {"@variables": arrays} if arrays else node

        return interchanged(json.loads(file.attrs["json"], object_hook=with_arrays))
