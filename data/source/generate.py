"""Run the LAMMPS inputs in this folder and save their frames as DeePMD systems."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from ase.io import iread

SOURCE = Path(__file__).resolve().parent
TYPE_MAPS = {"water": ["O", "H"], "copper": ["Cu"]}


def generate(name: str, type_map: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        dump = Path(scratch) / "frames.dump"
        command = ["lmp", "-in", f"{name}.in", "-log", "none", "-var", "dump", str(dump)]
        subprocess.run(command, cwd=SOURCE, check=True)
        frames = list(iread(dump, format="lammps-dump-text", specorder=type_map))

    system = SOURCE.parent / name
    (system / "set.000").mkdir(parents=True, exist_ok=True)
    coord = [frame.positions.ravel() for frame in frames]
    box = [frame.cell.array.ravel() for frame in frames]
    np.save(system / "set.000" / "coord.npy", np.array(coord, dtype=np.float32))
    np.save(system / "set.000" / "box.npy", np.array(box, dtype=np.float32))
    types = [type_map.index(symbol) for symbol in frames[0].symbols]
    np.savetxt(system / "type.raw", types, fmt="%d")
    np.savetxt(system / "type_map.raw", type_map, fmt="%s")


if __name__ == "__main__":
    for system_name, elements in TYPE_MAPS.items():
        generate(system_name, elements)
