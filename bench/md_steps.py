"""Run NVE on a tiled frame, and time the library's step with each skin, rebuilds included.

The atoms start at 330 K and stay on the device, where PyTorch moves them. Only the call is timed.
The drift is the slope of the total energy, and the noise its distance from that line.
"""

import argparse
import itertools
import time
from pathlib import Path
from typing import Literal

import numpy as np
import torch

import envmat

BOLTZMANN, DALTON, KELVIN = 8.617333e-5, 103.642697, 330  # in eV, Å and fs


def tiled(system: Path, tiles: int) -> list[torch.Tensor]:
    """Coordinates, types and the cell."""
    coord, cell = (np.load(system / "set.000" / f"{name}.npy")[0] for name in ("coord", "box"))
    cell = cell.reshape(3, 3).astype(float)
    shifts = np.array(list(itertools.product(range(tiles), repeat=3))) @ cell
    coord = (shifts[:, None] + coord.reshape(-1, 3)).reshape(-1, 3)
    atype = np.tile(np.loadtxt(system / "type.raw", np.int32), tiles**3)
    return [torch.from_numpy(array) for array in (coord, atype, tiles * cell)]


def run(options: argparse.Namespace, precision: Literal["float64", "mixed"], skin: float) -> None:
    names = (options.system / "type_map.raw").read_text().split()
    potential = envmat.Potential(options.model, precision=precision, types=names, skin=skin)
    coord, atype, cell = (a.to(options.device) for a in tiled(options.system, options.tiles))
    mass = DALTON * coord.new_tensor(options.masses)[atype.long(), None]
    velocity = coord.new_tensor(np.random.default_rng(1).normal(size=coord.shape))
    velocity *= (BOLTZMANN * KELVIN / mass).sqrt()
    force, kick = potential(coord, atype, cell).force, options.timestep / 2 / mass
    seconds, builds, energies = 0.0, 0, []
    for step in range(-options.warm_up, options.steps):
        velocity += kick * force
        coord += options.timestep * velocity
        if coord.is_cuda:
            torch.cuda.synchronize()
        start = time.perf_counter()
        result = potential(coord, atype, cell)
        seconds += (step >= 0) * (time.perf_counter() - start)
        builds += result.report.list_builds if result.report and step >= 0 else 0
        force = result.force
        velocity += kick * force
        energies.append(float(result.energy + (mass * velocity**2).sum() / 2))
    micro_ev = 1e6 * np.array(energies[options.warm_up :]) / len(coord)
    picoseconds = np.arange(options.steps) * options.timestep / 1000
    line = np.polyfit(picoseconds, micro_ev, 1)
    noise = np.std(micro_ev - np.polyval(line, picoseconds))
    nanoseconds = 1e9 * seconds / options.steps / len(coord)
    print(f"{precision:9}{skin:6.2f}{len(coord):9}{nanoseconds:12.1f}{builds:9}", end="")
    print(f"{line[0]:20.3f}{noise:17.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("system", type=Path, help="a periodic DeePMD system, such as data/water")
    add("model", type=Path)
    add("--masses", type=float, nargs="+", default=[15.999, 1.008], help="of the system's types")
    add("--tiles", type=int, default=8, help="copies of the frame along each axis")
    add("--timestep", type=float, default=0.5, help="in fs")
    add("--steps", type=int, default=300)
    add("--warm-up", type=int, default=50, help="steps before those")
    add("--skin", type=float, nargs="+", default=[0, 1])
    add("--precision", nargs="+", default=["float64", "mixed"])
    add("--device", default="cuda", help="as PyTorch names it")
    options = parser.parse_args()
    print("precision  skin    atoms  ns an atom   builds  drift, µeV/atom/ps  noise, µeV/atom")
    for precision, skin in itertools.product(options.precision, options.skin):
        run(options, precision, skin)


if __name__ == "__main__":
    main()
