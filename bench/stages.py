"""Profile one step of a potential on a GPU, and print each stage's time beside its bounds.

A bound is the time that one unit of the GPU would need for the stage's work at its peak rate.
This needs Nsight Compute's `ncu`. Other arguments go to frames_sweep, and must select one row:
--model, --only and --mode.
"""

import argparse
import csv
import json
import re
import subprocess
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

TIME = "gpu__time_duration.sum"
UNITS = {
    "matrix rate": "sm__pipe_tensor_cycles_active",
    "instructions": "sm__issue_active",
    "table reads": "l1tex__data_pipe_lsu_wavefronts",
    "atomics": "lts__d_atomic_input_cycles_active",
    "memory": "gpu__dram_throughput",
}
SHARES = {name: f"{unit}.avg.pct_of_peak_sustained_elapsed" for name, unit in UNITS.items()}
STAGES = {
    "search": "bin_atoms|search_|choose_|collect_part|take_rows|unwrap",
    "attention": "attend",
    "messages": "run_launch|visit_sources|_lists",
    "embedding": "embed_|write_|form_inputs|sum_\\w*edges",
    "fitting": "run_|transfer_",
    "forces": "pull_|settle_|deliver_|compare_|collect_results|add_repulsion",
    "other": "",
}
MOST_KERNELS = 150

Kernel = dict[str, str]


def profile(command: list[str]) -> list[Kernel]:
    """The kernels of the command's first step."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "kernels.csv"
        ncu = [
            "ncu",
            "--clock-control=none",
            "--cache-control=none",
            f"--launch-count={MOST_KERNELS}",
        ]
        ncu += ["--csv", "--page=raw", "--print-units=base", f"--log-file={log}"]
        ncu += ["--metrics=" + ",".join([TIME, *SHARES.values()])]
        subprocess.run(ncu + command, stdout=subprocess.DEVNULL, check=True)
        lines = [line for line in log.read_text().splitlines() if line.startswith('"')]
    kernels = list(csv.DictReader(lines))[1:]  # the first row has the units
    names = [kernel["Kernel Name"] for kernel in kernels]
    if names[0] not in names[1:]:
        raise SystemExit(f"a step has over {MOST_KERNELS} kernels; choose a smaller workload")
    return kernels[: names.index(names[0], 1)]


def add_up(kernels: list[Kernel]) -> dict[str, Counter[str]]:
    """Nanoseconds, by stage and column."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for kernel in kernels:
        stage = next(s for s, names in STAGES.items() if re.search(names, kernel["Kernel Name"]))
        time = float(kernel[TIME].replace(",", ""))
        totals[stage]["time"] += round(time)
        for column, metric in SHARES.items():
            totals[stage][column] += round(time * float(kernel[metric]) / 100)
    return totals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--build", type=Path, default="build/release", help="CMake's build folder")
    options, rest = parser.parse_known_args()
    command = [str(options.build / "bench" / "frames_sweep"), "--json", "--tables", "potential"]
    command += ["--backend", "cuda", "--seconds", "0.01", *rest]
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    rows = json.loads(printed)["potential"]
    if len(rows) != 1:
        parser.error(f"that is {len(rows)} rows; select one with --only and --mode")
    columns = ["time", *SHARES]
    print(f"{'ns an atom':12}" + "".join(f"{column:>14}" for column in columns))
    for stage, total in add_up(profile(command)).items():
        print(f"{stage:12}" + "".join(f"{total[c] / rows[0]['atoms']:14.1f}" for c in columns))


if __name__ == "__main__":
    main()
