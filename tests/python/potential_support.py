"""What the tests of trained models share."""

import functools
import os
from pathlib import Path

import numpy as np
import pytest
from support import SOURCE, need_gpu

import envmat
from envmat._model import Loaded

COPPER = SOURCE / "data" / "copper" / "model.envmat"
TOLERANCE = {"float64": 1e-7, "mixed": 1e-4}
PARTS = ("atom_energy", "atom_virial")

every_backend = pytest.mark.parametrize("backend", ["reference", "cpu", "cuda"])
both_modes = pytest.mark.parametrize("precision", list(TOLERANCE))


@functools.lru_cache(4)
def read_once(path, content, test):
    """The cases of one test share a file's reading, which knows no back end and no precision."""
    return Loaded.of(path)


def potential(path, backend, **options):
    if backend == "cuda":
        need_gpu()
    if options.keys() == {"precision"} and isinstance(path, Path) and path.is_file():
        test = os.environ["PYTEST_CURRENT_TEST"].partition("[")[0]
        path = read_once(path, path.read_bytes(), test)
    return envmat.Potential(path, backend=backend, **options)


def shared_model(name):
    if "ENVMAT_SHARED" not in os.environ:
        pytest.skip("ENVMAT_SHARED is not set")
    (path,) = Path(os.environ["ENVMAT_SHARED"], "models", name).glob("model.*")
    return path


def copper(nframes):
    coord, cell = (np.load(COPPER.with_name("set.000") / f"{n}.npy") for n in ("coord", "box"))
    coord, cell = coord[:nframes].astype(float), cell[:nframes].astype(float)
    return coord.reshape(nframes, -1, 3), np.zeros(256, np.int32), cell.reshape(nframes, 3, 3)


def assert_accurate(result, expected, tolerance):
    """The measures of docs/potentials.md, frame by frame. Energies are compared absolutely, so that
    their bias hides nothing. A virial is held to the forces' error times rcut's order, 10."""
    natoms = result.force.shape[-2]
    largest = np.abs(np.reshape(expected["force"], (-1, 3 * natoms))).max(1).clip(min=1)
    scales = {"energy": natoms, "atom_energy": 1, "force": largest}
    scales |= {"virial": natoms * largest, "atom_virial": 10 * largest}
    if "descriptor" in expected:
        scales["descriptor"] = np.abs(expected["descriptor"]).max((1, 2)).clip(min=1)
    errors = {}
    for name, scale in scales.items():
        actual = getattr(result, name).reshape(len(largest), -1)
        difference = actual - np.reshape(expected[name], actual.shape)
        errors[name] = (np.abs(difference).max(1) / scale).max()
    assert all(error <= tolerance for error in errors.values()), errors
