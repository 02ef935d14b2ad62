"""What the Python tests share. CTest sets ENVMAT_BUILD and PYTHONPATH."""

import atexit
import functools
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

from envmat._engine import count_gpus

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("ENVMAT_BUILD", SOURCE / "build" / "release"))
MADE = Path(os.environ.get("ENVMAT_MADE_MODELS") or BUILD / "made-models").absolute()
WATER = {"rcut": 6.0, "rcut_smth": 0.5, "sel": [46, 92]}
# With this, ccache knows a build in a temporary folder again.
CACHED_IN_TMP = {"CCACHE_BASEDIR": tempfile.gettempdir()}
CASES = sorted(path.name for path in (SOURCE / "tests" / "cases").iterdir())


def run(*command, ok=True, cwd=None, timeout=1200, **environment):
    done = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        text=True,
        cwd=cwd,
        timeout=timeout,
        env=os.environ | {name: str(value) for name, value in environment.items()},
    )
    assert (done.returncode == 0) == ok, done.stdout[-4000:] + done.stderr[-4000:]
    return done


@functools.cache
def reader_path():
    """A PATH that has envmat-read, for the package in the build folder."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    code = "import sys, _envmat_reader; sys.exit(_envmat_reader.main())"
    (folder / "envmat-read").write_text(f"#!{sys.executable}\n{code}\n")
    (folder / "envmat-read").chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"


def needs(*modules):
    missing = [name for name in modules if not importlib.util.find_spec(name)]
    return pytest.mark.skipif(bool(missing), reason=f"not installed: {', '.join(missing)}")


def installed_file(distribution, path):
    try:
        return Path(metadata.distribution(distribution).locate_file(path))
    except metadata.PackageNotFoundError:
        pytest.skip(f"{distribution} is not installed")


def deepmd_library(name):
    return installed_file("deepmd-kit", f"deepmd/lib/{name}")


def deepmd_environment():
    """For its C library, on one thread of the CPU."""
    own = deepmd_library("")
    threads = (
        "OMP_NUM_THREADS",
        "DP_INTRA_OP_PARALLELISM_THREADS",
        "DP_INTER_OP_PARALLELISM_THREADS",
    )
    others = "tensorflow", "torch/lib", "nvidia/cuda_runtime/lib", "../.."  # the last has MPI
    path = ":".join([str(own), *(f"{own.parents[1]}/{folder}" for folder in others)])
    return {"LD_LIBRARY_PATH": path, "CUDA_VISIBLE_DEVICES": "", **dict.fromkeys(threads, 1)}


def once(function):
    """Like functools.cache, but a run that fails is not repeated for each test either."""
    pool = ThreadPoolExecutor(1)
    started = functools.cache(functools.partial(pool.submit, function))
    return lambda *arguments: started(*arguments).result()


def need_gpu():
    """A GPU that is there but unusable fails the test, unless the build left CUDA out."""
    try:
        if not count_gpus():
            pytest.skip("no GPU")
    except RuntimeError as error:
        if "built without CUDA" not in str(error):
            raise
        pytest.skip("no GPU in this build")


def host(array):
    if hasattr(array, "detach"):
        return array.detach().cpu().numpy()
    return array.get() if hasattr(array, "get") else array


def assert_close(actual, expected, tolerance=1e-12):
    """The measure of docs/definitions.md: the largest error over the largest value."""
    actual, expected = host(actual), host(expected)
    assert actual.shape == expected.shape
    assert np.abs(actual - expected).max(initial=0) <= tolerance * np.abs(expected).max(initial=0)


def water(nframes):
    folder = SOURCE / "data" / "water"
    coord, cell = (np.load(folder / "set.000" / f"{name}.npy") for name in ("coord", "box"))
    return (
        coord[:nframes].reshape(nframes, -1, 3).astype(float),
        np.loadtxt(folder / "type.raw", np.int32),
        cell[:nframes].reshape(nframes, 3, 3).astype(float),
    )


def load_case(name):
    """EnvMat's arguments, pbc, and the arrays."""
    folder = SOURCE / "tests" / "cases" / name
    p = {line.split()[0]: line.split()[1:] for line in (folder / "params.txt").open()}
    settings = {key: float(p[key][0]) for key in ("rcut", "rcut_smth", "protection")}
    settings |= {key: p[key] == ["1"] for key in ("exponential", "radial_only")}
    settings |= {"sel": [int(n) for n in p["sel"]], "ntypes": int(p["ntypes"][0])}
    arrays = {path.stem: np.load(path) for path in folder.glob("*.npy")}
    return settings | {"selection": p["selection"][0]}, [n == "1" for n in p["pbc"]], arrays


def with_ghosts(coord, atype, cell, reach):
    """One orthogonal frame, wrapped, with its images within `reach`; and each atom's owner."""
    lengths = np.diag(cell)
    shifts = np.array(sorted(np.ndindex(3, 3, 3), key=lambda s: s != (1, 1, 1))) - 1
    images = (coord % lengths + shifts[:, None] * lengths).reshape(-1, 3)
    near = (np.abs(images - lengths / 2) <= lengths / 2 + reach).all(1)
    owner = np.tile(np.arange(len(coord)), 27)[near]
    return images[near], atype[owner], owner


def candidate_rows(coord, nloc, reach):
    distances = np.linalg.norm(coord[:nloc, None] - coord, axis=2)
    return [np.flatnonzero((row < reach) & (row > 0)).astype(np.int32) for row in distances]
