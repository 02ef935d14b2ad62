"""Small models and fixtures for the tests of pair_style envmat alone."""

import re

import numpy as np
import pytest
from lammps_cases import MEASURE, NVE, crystal
from lammps_support import dumping, lammps, read_dump
from support import need_gpu

import envmat
from envmat._model import Model

BIAS = -4.0
CRYSTAL = crystal()
STEPS = NVE.replace(MEASURE, "\n")


def arrays(seed, names="O H Na", sel=40, fparam=0, aparam=0):
    random, ntypes = np.random.default_rng(seed), len(names.split()) or 3
    part = {"kind": "se_e2_a", "selection": "by_type", "rcut": 4.5, "rcut_smth": 1.0}
    part |= {"sel": [sel] * ntypes, "axis_neuron": 2, "davg": np.zeros((ntypes, 4))}
    part |= {"dstd": np.full((ntypes, 4), 0.1), "network": [np.arange(ntypes) % 3] * ntypes}
    found = {"fitting.network": np.arange(ntypes) % 3, "energy_bias": np.full(ntypes, BIAS)}
    for n in range(3):
        part |= {f"embedding.{n}.0.{k}": random.normal(size=s) for k, s in EMBEDDING.items()}
        part[f"embedding.{n}.0.activation"] = found[f"fitting.{n}.0.activation"] = "tanh"
        found[f"fitting.{n}.0.weight"] = random.normal(size=(8 + fparam + aparam, 5))
        found[f"fitting.{n}.1.weight"] = random.normal(0, 0.2, (5, 1))
    for name, count in {"fparam": fparam, "aparam": aparam}.items():
        if count:
            found |= {f"{name}.mean": np.zeros(count), f"{name}.scale": np.full(count, 1e-3)}
    found |= {f"descriptor.0.{name}": value for name, value in part.items()}
    found |= {"type_map": names} if names else {}
    return {k: value if isinstance(value, str) else np.asarray(value) for k, value in found.items()}


EMBEDDING = {"weight": (1, 4), "bias": 4}
MODELS = {
    "a": arrays(0),
    "b": arrays(1),
    "reordered": arrays(1, "Na O H"),
    "narrow": arrays(0, sel=12),
    "snug": arrays(0, sel=46),
    "unnamed": arrays(0, ""),
    "many": arrays(0, " ".join(f"E{k}" for k in range(118))),
    "scalars": arrays(2, fparam=1, aparam=1),
    "vectors": arrays(3, fparam=4, aparam=3),
    "defaults": arrays(2, fparam=1) | {"fparam.default": np.array([300.0])},
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, content in MODELS.items():
        Model(content).save(folder / f"{name}.envmat")
    return folder


@pytest.fixture
def lmp(models, tmp_path):
    def run(script, ranks=1, options="device cpu", **more):
        chosen = {"style": "envmat", "suffix": "envmat", "options": options, "models": models}
        before = "".join(f'variable {name} index "{value}"\n' for name, value in chosen.items())
        return lammps(tmp_path, before + script, ranks, **more)

    return run


@pytest.fixture(params=["cpu", "0"])
def device(request):
    if request.param != "cpu":
        need_gpu()
    return f"device {request.param}"


FORCES = "compute energy all pe/atom" + dumping("fx fy fz c_energy", 5)


def check_frames(folder, model, types=(0, 1, 2), **parameters):
    """Of a dump with FORCES. Returns the frames' types."""
    potential, frames = envmat.Potential(model, backend="reference"), list(read_dump(folder))
    for atype, coord, cell, pbc, table in frames:
        mapped = np.array(types)[atype]
        right = potential(coord, mapped, cell, pbc, outputs=["force", "atom_energy"], **parameters)
        assert np.abs(table[:, :3] - right.force).max() < 1e-7 * max(1, np.abs(right.force).max())
        assert np.abs(table[:, 3] - right.atom_energy).max() < 1e-7
    assert frames
    return [frame[0] for frame in frames]


def printed(log):
    return np.array([line.split() for line in re.findall(r"^result (.*)", log, re.M)], float)
