"""envmat.torch inside the real DeePMD-kit."""

import collections
import copy
import sys

import numpy as np
import pytest
from deepmd_support import (
    EVALUATE,
    model,
    python_with,
    train_and_freeze,
    without_envmat,
    write_training,
)
from support import assert_close, need_gpu, needs, run, water

torch = pytest.importorskip("torch")
pytestmark = needs("deepmd", "e3nn")

from envmat import _c, _engine  # noqa: E402
from envmat.torch import patch_deepmd, search  # noqa: E402

# Only what DeePMD-kit imports, since importing that itself is what finds envmat.
PYTHON = python_with("torch._dynamo", "torch._inductor.compile_fx", "e3nn.o3", PYTHONPATH="")


@pytest.fixture
def calls(monkeypatch):
    """Counts the library's calls, and leaves DeePMD-kit as it was."""
    counts, original = collections.Counter(), _engine.Engine.start

    def counted(engine, request):
        counts[request.symbol.removeprefix("envmat_")] += 1
        original(engine, request)

    monkeypatch.setattr(_engine.Engine, "start", counted)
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
    their_log, their_curve = without_envmat(PYTHON, "--pt", "theirs.pth", tmp_path)
    with_envmat = {"cwd": tmp_path, "PYTHONPATH": installed, "ENVMAT_DEEPMD": 1}
    log, curve = train_and_freeze(PYTHON, "--pt", "ours.pth", **with_envmat)
    PYTHON("-c", EVALUATE, "ours.pth", "ours", cwd=tmp_path)
    assert "envmat makes" in log and "envmat makes" not in their_log
    assert "ENVMAT_DEEPMD" not in log + their_log
    assert curve == their_curve and len(curve) == 3
    ours, theirs = (np.load(tmp_path / f"{name}.npz") for name in ("ours", "theirs"))
    for name in theirs:
        assert_close(ours[name], theirs[name], 1e-8)


def neighbor_statistics(folder, rcut, mixed):
    from deepmd.pt.utils.neighbor_stat import NeighborStat
    from deepmd.utils.data_system import DeepmdDataSystem

    data = DeepmdDataSystem([str(folder)], 1, 1, rcut, type_map=["O", "H", "Na"])
    return NeighborStat(3, rcut, mixed).get_stat(data)


def write_system(folder, coord, atype, cell):
    (folder / "set.000").mkdir()
    np.save(folder / "set.000" / "coord.npy", coord.reshape(len(coord), -1))
    np.save(folder / "set.000" / "real_atom_types.npy", np.tile(atype, (len(coord), 1)))
    np.savetxt(folder / "type.raw", 0 * atype, "%d")
    (folder / "type_map.raw").write_text("O H Na")
    if cell is None:
        (folder / "nopbc").touch()
    else:
        np.save(folder / "set.000" / "box.npy", cell.reshape(-1, 9))


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("system", ["water", "no cell", "pairs at rcut", "virtual", "far apart"])
def test_the_same_neighbor_statistics(system, mixed, calls, tmp_path):
    coord, atype, cell = water(7)
    coord %= np.diagonal(cell, 0, 1, 2)[:, None]
    if system == "pairs at rcut":
        coord, atype, cell = np.zeros((1, 1, 3)), np.array([1]), 3 * np.eye(3)[None]
    elif system == "virtual":
        atype[5] = -1
    elif system == "far apart":
        coord, atype, cell = np.array([[[0, 0, 0], [7.0, 0, 0]]]), np.array([0, 1]), None
    write_system(tmp_path, coord, atype, None if system == "no cell" else cell)
    distance, counts = neighbor_statistics(tmp_path, 6.0, mixed)
    patch_deepmd()
    ours = neighbor_statistics(tmp_path, 6.0, mixed)
    assert bool(calls["compute"]) == (system != "virtual")
    assert ours[0] == pytest.approx(distance, 1e-14) and ours[1].tolist() == counts.tolist()


def test_an_overlap_keeps_deepmd_kits_message(calls, tmp_path):
    write_system(tmp_path, np.zeros((1, 2, 3)), np.array([0, 1]), None)
    patch_deepmd()
    with pytest.raises(RuntimeError, match="overlapping"):
        neighbor_statistics(tmp_path, 6.0, False)


def test_hessian_training(calls):
    from deepmd.pt.model.model import get_model
    from deepmd.pt.utils.env import DEVICE

    if DEVICE.type == "cuda":
        need_gpu()
    coord, atype, _ = water(1)
    frames = coord[:, :6], atype[None, :6].astype(int), np.eye(3)[None] * 7
    coord, atype, cell = (torch.tensor(a, device=DEVICE) for a in frames)
    network = get_model(copy.deepcopy(model("se_e2_a"))).to(DEVICE)
    network.enable_hessian()

    def hessian_and_gradients():
        hessian = network(coord, atype, box=cell)["hessian"]
        live = [p for p in network.parameters() if p.requires_grad]
        network.zero_grad()
        hessian.square().sum().backward()
        return [hessian, *(p.grad for p in live if p.grad is not None)]

    theirs = hessian_and_gradients()
    patch_deepmd()
    ours = hessian_and_gradients()
    assert calls["compute"] and len(ours) > 10
    for pair in zip(ours, theirs, strict=True):
        assert_close(*pair, 1e-10)


def test_the_patched_search_under_autocast(calls):
    from deepmd.pt.utils import nlist

    patch_deepmd()
    coord, atype, cell = (torch.tensor(a, device="cpu") for a in water(1))
    arguments = coord.float() + 40, atype[None].long(), 6.0, [46, 92], False, cell.float()
    right = nlist.extend_input_and_build_neighbor_list(*arguments)
    with torch.autocast("cpu"):
        under = nlist.extend_input_and_build_neighbor_list(*arguments)
    assert calls["compute"] == 2 and all(map(torch.equal, under, right))


def test_the_automatic_batch_size_shrinks(monkeypatch):
    from deepmd.pt.utils.auto_batch_size import AutoBatchSize

    original = _c.library.envmat_compute

    def two_frames_at_most(workspace, batch, outputs, error):
        if batch._obj.nframes <= 2:
            return original(workspace, batch, outputs, error)
        error._obj.status = _c.OUT_OF_MEMORY[1]
        return error._obj.status

    def slots(coord, cell):
        return search(coord, atype, cell, rcut=6.0, sel=[46, 92]).nlist

    coord, atype, cell = (torch.tensor(a, device="cpu") for a in water(8))
    right = slots(coord, cell)
    monkeypatch.setattr(_c.library, "envmat_compute", two_frames_at_most)
    with pytest.raises(MemoryError):
        slots(coord, cell)
    assert torch.equal(AutoBatchSize(8 * 192).execute_all(slots, 8, 192, coord, cell), right)


@pytest.mark.parametrize(
    "code, variable, warning",
    [
        ("Backend.get_backend('pt-expt')().entry_point_hook", 1, "no effect on the back end"),
        ("import deepmd.tf2", 1, "envmat was not used"),
        ("import sys, deepmd.tf2; assert 'envmat' not in sys.modules", 0, ""),
    ],
)
def test_a_variable_without_effect_is_reported(installed, code, variable, warning):
    code = f"from deepmd.backend.backend import Backend; {code}"
    log = run(sys.executable, "-c", code, PYTHONPATH=installed, ENVMAT_DEEPMD=variable).stderr
    assert warning in log and log.count("ENVMAT_DEEPMD") == variable


def test_an_untested_version_is_refused():
    code = """
from importlib import metadata
metadata.version = lambda name: "9.0"
import envmat.torch
envmat.torch.patch_deepmd()
"""
    assert "but this is 9.0" in run(sys.executable, "-c", code, ok=False).stderr
