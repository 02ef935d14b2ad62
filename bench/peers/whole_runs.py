"""Time whole programs on the CPU: DeePMD-kit's TensorFlow back end with and without the drop-in,
and `dp neighbor-stat` beside `envmat stat`."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from water_models import water_model
from workloads import DATA

DP, ENVMAT = ((sys.executable, "-m", name) for name in ("deepmd", "envmat"))
EVALUATE = """
import itertools, statistics, sys, timeit, numpy as np
from deepmd.infer import DeepPot
tiles = int(sys.argv[1])
coord, box = (np.load(f"water/set.000/{n}.npy")[0].reshape(-1, 3) for n in ("coord", "box"))
shifts = np.array([*itertools.product(range(tiles), repeat=3)]) @ box
atype = np.tile(np.loadtxt("water/type.raw", int), tiles**3)
frame = (coord + shifts[:, None]).reshape(1, -1), tiles * box.reshape(1, 9)
model = DeepPot("m.pb")
print(statistics.median(timeit.repeat(lambda: model.eval(*frame, atype), number=1, repeat=9)))
"""


def run(folder: Path, *command: str, preload: str = "") -> subprocess.CompletedProcess[str]:
    environment = os.environ | {"LD_PRELOAD": preload, "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done


def found(pattern: str, text: str) -> str:
    return str(re.findall(pattern, text)[-1])


def write_water(folder: Path, nframes: int) -> None:
    """The bundled frames in a cycle, with labels that only give the loss its work."""
    arrays = folder / "water" / "set.000"
    arrays.mkdir(parents=True)
    for name in ("type.raw", "type_map.raw"):
        (arrays.parent / name).write_bytes((DATA / "water" / name).read_bytes())
    for name, width in {"coord": 576, "box": 9, "energy": 1, "force": 576}.items():
        bundled = DATA / "water" / "set.000" / f"{name}.npy"
        rows = np.load(bundled) if bundled.exists() else np.zeros(1)
        np.save(arrays / name, np.resize(rows, (nframes, width)))


def compare(task: str, repeats: int, seconds: Callable[[bool], float]) -> None:
    """Alternates between the two, and prints the medians."""
    times = [(seconds(False), seconds(True)) for _ in range(repeats)]
    theirs, ours = (statistics.median(column) for column in zip(*times, strict=True))
    print(f"{task:44}{1e3 * theirs:12.1f}{1e3 * ours:12.1f}{theirs / ours:8.2f}", flush=True)


def time_tensorflow(folder: Path, options: argparse.Namespace) -> None:
    adapter = options.build.resolve(strict=True) / "integrations/deepmd/libenvmat_deepmd.so"
    preload = {False: "", True: str(adapter.resolve(strict=True))}
    write_water(folder, 128)
    data = {"systems": ["water"], "batch_size": 1}
    given = {
        "model": water_model("se_e2_a"),
        "learning_rate": {"type": "exp", "start_lr": 1e-3, "stop_lr": 1e-4, "decay_steps": 20},
        "training": {"numb_steps": 100, "disp_freq": 20, "training_data": data},
    }
    (folder / "input.json").write_text(json.dumps(given))

    def train(ours: bool) -> float:
        command = *DP, "--tf", "train", "input.json", "--skip-neighbor-stat"
        log = run(folder, *command, preload=preload[ours]).stderr
        return float(found(r"average training time: (\S+)", log))

    compare("training step of se_e2_a, 192 atoms", options.repeats, train)
    run(folder, *DP, "--tf", "freeze", "-o", "m.pb")
    for tiles in (1, 3):

        def evaluate(ours: bool, tiles: int = tiles) -> float:
            command = sys.executable, "-c", EVALUATE, str(tiles)
            return float(run(folder, *command, preload=preload[ours]).stdout)

        compare(f"energy and forces, {192 * tiles**3} atoms", options.repeats, evaluate)


def time_statistics(folder: Path, options: argparse.Namespace) -> None:
    write_water(folder, options.frames)
    ours = *ENVMAT, "stat", "water", "--rcut", "6", "--json"
    summary = json.loads(run(folder, *ours).stdout)
    for backend in ("--tf", "--pt"):

        def seconds(own: bool, backend: str = backend) -> float:
            theirs = *DP, backend, "neighbor-stat", "-s", "water", "-r", "6", "-t", "O", "H"
            start = time.perf_counter()
            log = run(folder, *(ours if own else theirs)).stderr
            elapsed = time.perf_counter() - start
            if not own:
                counts = found(r"max_nbor_size: \[(.*)\]", log).split()
                assert [*map(int, counts)] == summary["max_neighbors"]
                distance = float(found(r"min_nbor_dist: (\S+)", log))
                assert abs(distance - summary["min_distance"]) < 1e-6
            return elapsed

        compare(f"neighbor-stat {backend}, {options.frames} frames", options.repeats, seconds)


def main() -> None:
    tasks = {"tensorflow": time_tensorflow, "stat": time_statistics}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=tasks)
    parser.add_argument("--build", type=Path, default="build/release", help="CMake's build folder")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each side")
    parser.add_argument("--frames", type=int, default=10_000, help="for stat")
    options = parser.parse_args()
    print(f"{'':44}  DeePMD, ms  envmat, ms   ratio")
    with tempfile.TemporaryDirectory() as folder:
        tasks[options.task](Path(folder), options)


if __name__ == "__main__":
    main()
