"""DeePMD systems: a folder with type.raw, and frames in set.*/*.npy or in *.raw."""

import itertools
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .frames import Array, Frames, InputError, TypeMap


def _text(path: Path, dtype: type) -> Array:
    try:
        return np.array(path.read_text("utf-8-sig").split(), dtype)
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path}: {error}") from error


def _npy_rows(path: Path, count: int) -> Iterator[Array]:
    for start in itertools.count(0, count):
        # A mapping that stayed open would keep all its pages resident.
        rows = np.atleast_2d(np.load(path, mmap_mode="r"))[start : start + count]
        if not len(rows):
            return
        yield np.array(rows).reshape(len(rows), -1)


def _raw_rows(path: Path, count: int) -> Iterator[Array]:
    with path.open(encoding="utf-8-sig") as file:
        while True:
            with warnings.catch_warnings(action="ignore"):  # of blank lines and the file's end
                rows = np.loadtxt(file, max_rows=count, ndmin=2)
            if not len(rows):
                return
            yield rows


def _rows(path: Path, count: int, width: int, reason: str) -> Iterator[Array]:
    """`count` frames at a time."""
    done = 0
    try:
        for rows in (_npy_rows if path.suffix == ".npy" else _raw_rows)(path, count):
            if rows.shape[1] != width:
                raise InputError(f"{path}: frame {done} has {rows.shape[1]} numbers, but {reason}")
            yield rows
            done += len(rows)
    except FileNotFoundError as error:
        hint = "; a system without cells needs an empty file `nopbc`" if path.stem == "box" else ""
        raise InputError(f"{path} is missing{hint}") from error
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is truncated or damaged from frame {done} on: {error}") from error


class System:
    def __init__(self, folder: Path, types: TypeMap) -> None:
        self.folder, self.types = folder, types
        self.atype = self._whole(_text(folder / "type.raw", float), folder / "type.raw")
        if not len(self.atype):
            raise InputError(f"{folder / 'type.raw'} is empty")
        named = folder / "type_map.raw"
        self.names = _text(named, str).tolist() if named.exists() else None
        self.periodic = not (folder / "nopbc").exists()

    @staticmethod
    def _whole(values: Array, path: Path) -> Array:
        if (bad := values[~(np.abs(values) < 2**31) | (values != np.round(values))]).size:
            raise InputError(f"{path}: {bad[0]} is not a type")
        return values.astype(np.int64)

    def _common(self, local: Array, path: Path) -> Array:
        if self.names is None:
            return self.types.by_number(self.folder, local)
        if local.max() >= len(self.names):
            have = len(self.names)
            raise InputError(f"{path} has type {local.max()}, but type_map.raw has {have} names")
        return self.types.by_name(self.folder, self.names, local)

    def read(self, atoms: int) -> Iterator[Frames]:
        sets = sorted(path for path in self.folder.glob("set.*") if path.is_dir())
        done = 0
        for folder, suffix in [(path, ".npy") for path in sets] or [(self.folder, ".raw")]:
            for frames in self._read_set(folder, suffix, max(atoms // len(self.atype), 1), done):
                done += len(frames)
                yield frames

    def _read_set(self, folder: Path, suffix: str, count: int, first: int) -> Iterator[Frames]:
        n = len(self.atype)
        listed = f"{self.folder / 'type.raw'} has {n} atoms"
        coord, box, real = (
            folder / (name + suffix) for name in ("coord", "box", "real_atom_types")
        )
        files = {coord: _rows(coord, count, 3 * n, f"{listed}, which take {3 * n}")}
        if self.periodic:
            files[box] = _rows(box, count, 9, "a cell takes 9")
        if real.exists():
            files[real] = _rows(real, count, n, listed)
        for chunks in itertools.zip_longest(*files.values(), fillvalue=np.empty(0)):
            rows = dict(zip(files, chunks, strict=True))
            shortest, longest = (pick(rows, key=lambda p: len(rows[p])) for pick in (min, max))
            if (size := len(rows[shortest])) < len(rows[longest]):
                raise InputError(f"{shortest} has fewer frames than {longest}")
            if real in rows:
                atype = self._common(self._whole(rows[real], real).ravel(), real)
            else:
                atype = np.tile(self._common(self.atype, self.folder / "type.raw"), size)
            cell = rows[box].reshape(size, 3, 3) if self.periodic else np.zeros((size, 3, 3))
            pbc = np.full((size, 3), self.periodic)
            yield Frames(
                self.folder, first, np.full(size, n), rows[coord].reshape(-1, 3), atype, cell, pbc
            )
            first += size
