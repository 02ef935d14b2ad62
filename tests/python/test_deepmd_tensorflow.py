"""The drop-in, preloaded into the real DeePMD-kit."""

import re
import sys

import numpy as np
import pytest
from deepmd_support import EVALUATE, write_training
from support import BUILD, assert_close, needs, run

ADAPTER = BUILD / "integrations" / "deepmd" / "libenvmat_deepmd.so"
PRELOADED = {"LD_PRELOAD": ADAPTER, "ENVMAT_DEEPMD_VERBOSE": 1}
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
    dp, letter = (sys.executable, "-m", "deepmd", "--tf"), "r" if kind == "se_e2_r" else "a"
    curves = []
    for name, options in {"theirs": {}, "ours": PRELOADED}.items():
        options = {"cwd": tmp_path, "CUDA_VISIBLE_DEVICES": "", **options}
        training = run(*dp, "train", "input.json", "--skip-neighbor-stat", **options).stderr
        curves.append(np.loadtxt(tmp_path / "lcurve.out"))
        run(*dp, "freeze", "-o", f"{name}.pb", **options)
        evaluation = run(sys.executable, "-c", EVALUATE, f"{name}.pb", name, **options).stderr

    inference = [f"prod_{what}_{letter}_cpu" for what in ("env_mat", "force", "virial")]
    gradients = [f"prod_{what}_grad_{letter}_cpu" for what in ("force", "virial")]
    assert sorted(counts(evaluation)) == ["build_nlist_cpu", *inference]
    assert all(counts(training)[name] >= 4 for name in inference + gradients)
    assert (curves[0] == curves[1]).all() and len(curves[0]) >= 4
    ours, theirs = (np.load(tmp_path / f"{name}.npz") for name in ("ours", "theirs"))
    for name in theirs:
        assert_close(ours[name], theirs[name], 1e-8)

    if kind == "se_e2_a":
        log = run(sys.executable, "-c", EVALUATE, "ours.pb", "x", "overlap", ok=False, **options)
        assert re.search(r"InternalError.*envmat: frame 1, atom 0: it is within", log.stderr, re.S)
