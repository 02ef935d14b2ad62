"""Extended XYZ, LAMMPS dump and data, and POSCAR files, through ASE."""

import io
import warnings
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np

from .frames import Array, Frames, InputError, TypeMap, complain

FORMATS = {
    "extxyz": ("*.xyz", "*.extxyz"),
    "lammps-dump-text": ("*.lammpstrj", "*.dump"),
    "lammps-data": ("*.data", "*.lmp"),
    "vasp": ("*.vasp", "*.poscar", "*poscar*", "*contcar*"),
}
PREFIXES = {"dump": "lammps-dump-text", "data": "lammps-data"}


class _File(io.TextIOWrapper):
    """Remembers its latest line, which shows a truncation that ASE lets pass."""

    latest = "\n"

    def readline(self, size: int = -1) -> str:  # type: ignore[override]
        self.latest = super().readline(size)
        return self.latest


def format_of(path: Path) -> str:
    for name, patterns in FORMATS.items():
        if any(fnmatch(path.name.lower(), pattern) for pattern in patterns):
            return name
    if known := PREFIXES.get(path.name.split(".")[0]):
        return known
    raise InputError(f"{path}: its name does not tell its format; give --format")


def _structures(file: _File, path: Path, kind: str) -> Iterator[Any]:
    import ase.io
    from ase.io.lammpsrun import iread_lammps_dump_text

    if kind == "lammps-dump-text":  # ase.io.iread would hold all of a dump's frames at once
        frames = iread_lammps_dump_text(file, index=slice(None))
    else:
        frames = ase.io.iread(file, ":", format=kind)
    done, last_line = 0, "\n"
    while True:
        try:
            with warnings.catch_warnings(action="ignore"):
                atoms = next(frames, None)
        except Exception as error:  # ASE's parsers raise many kinds
            cause = f"{type(error).__name__}: {error}"
            state = "cannot be read" if file.latest.endswith("\n") else "is truncated"
            raise InputError(f"{path}: frame {done} {state} (as {kind}, {cause})") from error
        if atoms is None:
            break
        if kind == "lammps-dump-text" and not file.latest:
            raise InputError(f"{path}: frame {done} is truncated after {len(atoms)} atoms")
        done, last_line = done + 1, file.latest
        yield atoms
    if kind == "extxyz" and any(line.strip() for line in file):
        raise InputError(f"{path}: there is a blank line before frame {done}; remove it")
    if last_line and not last_line.endswith("\n"):
        complain(f"warning: {path} has no final line end; if it was cut, so was its last number")


def _types(path: Path, atoms: Any, lammps: bool, types: TypeMap) -> Array:
    from ase.data import chemical_symbols

    elements, first, local = np.unique(atoms.numbers, return_index=True, return_inverse=True)
    if lammps and "type" in atoms.arrays:
        given = atoms.arrays["type"]
        # ASE makes up elements for bare types, and guesses from masses, which two types may share.
        if (given == atoms.numbers).all() or len(np.unique(given)) != len(elements):
            return types.by_number(path, given - 1)
        first = given[first]
    order = np.argsort(first)
    names = [chemical_symbols[number] for number in elements[order]]
    return types.by_name(path, names, np.argsort(order)[local])


def _batch(path: Path, first: int, rows: list[tuple[Array, ...]]) -> Frames:
    coord, atype, cell, pbc = zip(*rows, strict=True)
    natoms = np.array([len(each) for each in atype])
    return Frames(
        path, first, natoms, np.vstack(coord), np.hstack(atype), np.array(cell), np.array(pbc)
    )


def read(path: Path, kind: str, types: TypeMap, atoms: int) -> Iterator[Frames]:
    """Gives the frames before a fault of the file, and then raises it."""
    rows: list[tuple[Array, ...]] = []
    first = held = 0
    fault = None
    with _File(path.open("rb"), encoding="utf-8-sig") as file:
        try:
            for frame in _structures(file, path, kind):
                atype = _types(path, frame, kind.startswith("lammps"), types)
                rows.append((frame.positions, atype, frame.cell.array, frame.pbc))
                held += len(frame) + 1
                if held >= atoms:
                    yield _batch(path, first, rows)
                    first, held, rows = first + len(rows), 0, []
        except InputError as error:
            fault = error
    if rows:
        yield _batch(path, first, rows)
    if fault:
        raise fault
