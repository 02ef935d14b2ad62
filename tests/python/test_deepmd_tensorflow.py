"""The drop-in, preloaded into the real DeePMD-kit."""

import re

import numpy as np
import pytest
from deepmd_support import EVALUATE, python_with, train_and_freeze, without_envmat, write_training
from support import BUILD, assert_close, needs

ADAPTER = BUILD / "integrations" / "deepmd" / "libenvmat_deepmd.so"
PLAIN = python_with("deepmd.tf", CUDA_VISIBLE_DEVICES="")
PRELOADED = python_with(
    "deepmd.tf", CUDA_VISIBLE_DEVICES="", LD_PRELOAD=ADAPTER, ENVMAT_DEEPMD_VERBOSE=1
)
pytestmark = [
    needs("deepmd", "tensorflow"),
    pytest.mark.skipif(not ADAPTER.exists(), reason="the drop-in is not built"),
]


def counts(log):
    return {name: int(n) for name, n in re.findall(r"envmat: (\w+) ran (\d+) times", log)}


@pytest.mark.parametrize("kind", ["se_e2_a", "se_e2_r", "dpa1"])
def test_same_loss_energies_and_forces(kind, tmp_path):
    seeded = {"type_embedding": {"seed": 1}} if kind == "dpa1" else {}
    write_training(tmp_path, kind, 4, **seeded)
    _, their_curve = without_envmat(PLAIN, "--tf", "theirs.pb", tmp_path)
    training, curve = train_and_freeze(PRELOADED, "--tf", "ours.pb", cwd=tmp_path)
    evaluation = PRELOADED("-c", EVALUATE, "ours.pb", "ours", cwd=tmp_path)

    letter = "r" if kind == "se_e2_r" else "a"
    inference = [f"prod_{what}_{letter}_cpu" for what in ("env_mat", "force", "virial")]
    gradients = [f"prod_{what}_grad_{letter}_cpu" for what in ("force", "virial")]
    assert sorted(counts(evaluation)) == ["build_nlist_cpu", *inference]
    assert all(counts(training)[name] >= 4 for name in inference + gradients)
    assert curve == their_curve and len(curve) >= 4
    ours, theirs = (np.load(tmp_path / f"{name}.npz") for name in ("ours", "theirs"))
    for name in theirs:
        assert_close(ours[name], theirs[name], 1e-8)

    if kind == "se_e2_a":
        log = PRELOADED("-c", EVALUATE, "ours.pb", "x", "overlap", ok=False, cwd=tmp_path)
        assert re.search(r"InternalError.*envmat: frame 1, atom 0: it is within", log, re.S)
