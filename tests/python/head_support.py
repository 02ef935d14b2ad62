"""What the tests of models that give values share."""

import numpy as np
import pytest
from made_models import made_by
from pair_support import arrays
from support import need_gpu

from envmat._model import Model


def with_head(found, quantity, width, outputs, selected=(0, 2), **more):
    random, numbers = np.random.default_rng(5), found["fitting.network"]
    found = {name: a for name, a in found.items() if name != "energy_bias"}
    found |= {f"fitting.{n}.1.weight": random.normal(size=(5, outputs)) for n in range(3)}
    found["fitting.network"] = np.where(np.isin(numbers, selected), numbers, -1)
    shape, shifted = (len(numbers), width), quantity in ("dos", "property")
    found |= {"head.scale": np.full(shape, 2.0), "head.shift": np.full(shape, 0.5 * shifted)}
    return found | {"quantity": quantity} | {f"head.{name}": a for name, a in more.items()}


MANY = " ".join(f"E{k}" for k in range(12))
TOYS = {
    "energy": arrays(0),
    "dipole": with_head(arrays(0), "dipole", 3, 4),
    "polar": with_head(arrays(1), "polar", 9, 10),
    "dos": with_head(arrays(2, fparam=1), "dos", 6, 6, (0, 1, 2)),
    "gap": with_head(arrays(3), "property", 2, 2, intensive=np.array(1), name="gap"),
    "many": with_head(arrays(4, MANY), "dipole", 3, 4),
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """The folder of small models that need no DeePMD-kit. O and Na have values."""
    folder = tmp_path_factory.mktemp("models")
    for name, content in TOYS.items():
        Model(content).save(folder / f"{name}.envmat")
    return folder


@pytest.fixture(params=["cpu", "cuda"])
def backend(request):
    if request.param == "cuda":
        need_gpu()
    return request.param


def made(name):
    """A file of head_cases.py."""
    return made_by("heads") / name


def assert_within(found, expected, tolerance):
    """Of the largest."""
    assert np.shape(found) == np.shape(expected)
    assert np.abs(found - expected).max() <= tolerance * np.abs(expected).max() > 0
