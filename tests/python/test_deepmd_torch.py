"""envmat.torch inside the real DeePMD-kit."""

import collections
import copy
import sys

import numpy as np
import pytest
from deepmd_support import EVALUATE, model, write_training
from support import assert_close, need_gpu, needs, run, water

torch = pytest.importorskip("torch")
pytestmark = needs("deepmd", "e3nn")

from envmat import _engine  # noqa: E402
from envmat.torch import patch_deepmd  # noqa: E402


@pytest.fixture
def calls(monkeypatch):
    """Counts the library's calls, and leaves DeePMD-kit as it was."""
    counts, original = collections.Counter(), _engine.call

    def counted(function, *arguments):
        counts[function] += 1
        original(function, *arguments)

    monkeypatch.setattr(_engine, "call", counted)
    yield counts
    patch_deepmd(False)


def results(network, coord, atype, cell):
    out = network(coord, atype, box=cell, do_atomic_virial=True)
    wanted = {name: out[name] for name in ("energy", "force", "virial", "atom_virial")}
    loss = sum(wanted[name].square().mean() for name in ("energy", "force", "virial"))
    named = {name: p for name, p in network.named_parameters() if p.requires_grad}
    gradients = torch.autograd.grad(loss, list(named.values()), allow_unused=True)
    return wanted | {name: g for name, g in zip(named, gradients, strict=True) if g is not None}


@pytest.mark.parametrize("system", ["water", "small skewed cells", "no cell"])
@pytest.mark.parametrize("kind", ["se_e2_a", "se_e2_r", "dpa1"])
def test_same_results_and_parameter_gradients(kind, system, calls):
    from deepmd.pt.model.model import get_model
    from deepmd.pt.utils.env import DEVICE

    if DEVICE.type == "cuda":
        need_gpu()
        calls.clear()
    coord, atype, cell = water(2)
    atype = np.stack([atype, atype[::-1]])
    if system == "small skewed cells":
        coord, atype = coord[:, :9] + [30, -20, 0], atype[:, :9]
        cell = np.array([[[5, 0, 0], [2, 6, 0], [1, -2, 13]], [[9, 1, 0], [0, 4.5, 0], [0, 1, 7]]])
        atype[1, 4] = -1
    coord, atype, cell = (torch.tensor(a, device=DEVICE) for a in (coord, atype.astype(int), cell))
    frames = coord, atype, None if system == "no cell" else cell
    network = get_model(copy.deepcopy(model(kind))).to(DEVICE)
    # Alike in all slots, as DeePMD-kit makes them: the two O-H bonds tie, and may swap slots.
    for name, buffer in network.named_buffers():
        if name.endswith((".mean", ".stddev")):
            buffer.copy_(torch.empty_like(buffer[:, :1]).uniform_(0.1, 0.3))
    theirs = results(network, *frames)
    assert not calls
    patch_deepmd()
    ours = results(network, *frames)
    assert calls["compute"] == 2 and calls["backward"] and calls["double_backward"]
    assert ours.keys() == theirs.keys() and len(ours) > 10
    for name in theirs:
        assert_close(ours[name], theirs[name], 1e-10)


@pytest.mark.parametrize("kind", ["se_e2_a", "dpa1"])
def test_train_by_environment_variable_then_freeze(kind, installed, tmp_path):
    write_training(tmp_path, kind, 3)
    dp = sys.executable, "-m", "deepmd", "--pt"
    with_envmat = {"cwd": tmp_path, "PYTHONPATH": installed, "ENVMAT_DEEPMD": 1}
    without = {"cwd": tmp_path, "PYTHONPATH": ""}
    curves = []
    for name, options in {"theirs": without, "ours": with_envmat}.items():
        log = run(*dp, "train", "input.json", "--skip-neighbor-stat", **options).stderr
        assert ("envmat makes" in log) == (name == "ours")
        curves.append(np.loadtxt(tmp_path / "lcurve.out"))
        run(*dp, "freeze", "-o", f"{name}.pth", **options)
        run(sys.executable, "-c", EVALUATE, f"{name}.pth", name, **without)
    assert (curves[0] == curves[1]).all() and len(curves[0]) == 3
    ours, theirs = (np.load(tmp_path / f"{name}.npz") for name in ("ours", "theirs"))
    for name in theirs:
        assert_close(ours[name], theirs[name], 1e-8)


def test_an_untested_version_is_refused():
    code = """
from importlib import metadata
metadata.version = lambda name: "9.0"
import envmat.torch
envmat.torch.patch_deepmd()
"""
    assert "but this is 9.0" in run(sys.executable, "-c", code, ok=False).stderr
