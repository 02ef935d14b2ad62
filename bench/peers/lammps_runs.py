"""Time whole LAMMPS runs of pair_style envmat, and of pair_style deepmd beside it: NVE at 330 K on
a tiled frame, with LAMMPS's default neighbour settings. Each run's first forces are compared with
those of the first run listed."""

import argparse
import itertools
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms

ACCURACY = 1e-4  # of the mixed mode; the table has the differences themselves
THREADS = "OMP_NUM_THREADS", "DP_INTRA_OP_PARALLELISM_THREADS", "DP_INTER_OP_PARALLELISM_THREADS"
KOKKOS = "-k on g 1 -sf kk -pk kokkos gpu/aware off"
SCRIPT = """
units metal
read_data frame.data
replicate {tiles} {tiles} {tiles}
pair_style {style}
pair_coeff * * {elements}
velocity all create 330 1 loop geom mom yes
timestep {picoseconds}
fix move all nve
run 0 post no
write_dump all custom forces fx fy fz modify sort id format float %.17g
run {warm_up} post no
run {steps}
"""
COLUMNS = {
    "style": "19",
    "ranks": "6",
    "atoms": "9",
    "ns/day": "10.4g",
    "µs a step": "12.1f",
    "ns an atom": "12.1f",
    "pair %": "8.1f",
    "neigh %": "8.1f",
    "comm %": "8.1f",
    "modify %": "9.1f",
    "difference": "12.0e",
}


def write_frame(system: Path, path: Path) -> list[str]:
    """Returns the elements."""
    coord, cell = (np.load(system / "set.000" / f"{name}.npy")[0] for name in ("coord", "box"))
    elements = (system / "type_map.raw").read_text().split()
    symbols = [elements[t] for t in np.loadtxt(system / "type.raw", int)]
    atoms = Atoms(symbols, coord.reshape(-1, 3), cell=cell.reshape(3, 3), pbc=True)
    atoms.write(path, "lammps-data", specorder=elements, masses=True)
    return elements


def time_run(
    options: argparse.Namespace, folder: Path, style: str, ranks: int, tiles: int
) -> dict[str, Any]:
    elements = write_frame(options.system, folder / "frame.data")
    femtoseconds = options.timestep or (0.5 if "H" in elements else 1.0)
    script = SCRIPT.format(
        tiles=tiles,
        style=f"{style} out_freq {options.out_freq}",
        elements=" ".join(elements),
        picoseconds=femtoseconds / 1000,
        warm_up=max(options.steps // 10, 2),
        steps=options.steps,
    )
    (folder / "in").write_text(script)
    launcher = ["mpiexec", "-n", str(ranks)] if ranks > 1 else []
    switches = KOKKOS.split() if options.kokkos else []
    done = subprocess.run(
        [*launcher, options.lmp, "-in", "in", *switches],
        cwd=folder,
        env=os.environ | dict.fromkeys(THREADS, "1"),
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stdout[-2000:] + done.stderr[-2000:])

    def last(pattern: str) -> float:
        return float(re.findall(pattern, done.stdout)[-1])

    step, atoms = last(r"Loop time of (\S+)") / options.steps, last(r"steps with (\d+) atoms")
    row = {"ranks": ranks, "atoms": int(atoms), "ns/day": 86400e-6 * femtoseconds / step}
    row |= {"µs a step": 1e6 * step, "ns an atom": 1e9 * step / atoms}
    parts = "Pair", "Neigh", "Comm", "Modify"
    return row | {f"{p.lower()} %": last(rf"\n{p} +\|.*\| *(\S+)\n") for p in parts}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("system", type=Path, help="a periodic DeePMD system, such as data/water")
    add("models", type=Path, nargs="+", help="a .envmat file, or those of an ensemble")
    add("--deepmd", type=Path, nargs="+", help="the same for pair_style deepmd")
    add("--tiles", type=int, nargs="+", default=[2], help="copies of the frame along each axis")
    add("--steps", type=int, default=100)
    add("--timestep", type=float, help="in fs; 1 by default, or 0.5 with hydrogen")
    add("--ranks", type=int, nargs="+", default=[1])
    add("--precision", nargs="+", default=["float64", "mixed"])
    add("--device", default="cpu", help="as in pair_style envmat")
    add("--out-freq", type=int, default=1, help="of an ensemble's deviation")
    add("--lmp", default="lmp", help="the program, which must find the plugins")
    add("--kokkos", action="store_true", help="run envmat/kk, in a program from kokkos/build.sh")
    add("--json", type=Path, help="also write the figures to this file")
    return parser.parse_args()


def main() -> None:
    options = parse_options()

    def quoted(paths: list[Path]) -> str:
        return " ".join(f'"{path.resolve()}"' for path in paths)

    styles = {"deepmd": f"deepmd {quoted(options.deepmd)}"} if options.deepmd else {}
    device = "" if options.kokkos else f"device {options.device}"
    ours = f"envmat {quoted(options.models)} {device} precision"
    label = "envmat/kk" if options.kokkos else "envmat"
    styles |= {f"{label}, {precision}": f"{ours} {precision}" for precision in options.precision}
    print(*(name.rjust(int(spec.split(".")[0])) for name, spec in COLUMNS.items()), sep="")
    rows, first_forces = [], dict[int, Any]()
    with tempfile.TemporaryDirectory() as folder:
        for tiles, ranks, name in itertools.product(options.tiles, options.ranks, styles):
            row = {"style": name} | time_run(options, Path(folder), styles[name], ranks, tiles)
            forces = np.loadtxt(Path(folder, "forces"), skiprows=9)
            first = first_forces.setdefault(tiles, forces)
            row["difference"] = np.abs(forces - first).max() / max(np.abs(first).max(), 1)
            print(*(format(row[name], spec) for name, spec in COLUMNS.items()), sep="", flush=True)
            if not row["difference"] <= ACCURACY:
                sys.exit("the forces differ; is it the same model?")
            rows.append(row)
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1) + "\n")


if __name__ == "__main__":
    main()
