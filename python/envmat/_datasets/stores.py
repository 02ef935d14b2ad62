"""The two places where DeePMD systems are kept: folders, and the groups of an HDF5 file."""

import itertools
import math
import os
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from . import text
from .frames import Array, InputError


class Table(Protocol):
    """An array with a row of `width` numbers for each frame."""

    name: str
    length: int
    """The frames that are there."""
    claimed: int
    """The frames that should be there."""
    surplus: bool
    """Whether there are data beyond those."""
    faults: dict[int, str]
    """What is wrong with single rows, which hold zeros; known once they were read."""

    def rows(self, count: int) -> Iterator[Array]:
        """`count` at a time."""


class Store(Protocol):
    name: str

    def identity(self) -> Hashable:
        """The same for all links to one store."""

    def entries(self) -> list[str]:
        """In order, with the links that lead nowhere."""

    def child(self, name: str) -> "Store | None":
        """None for a file; an InputError for a link that leads nowhere, or outwards in a loop."""

    def words(self, name: str) -> list[str]: ...

    def table(self, name: str, width: int, reason: str) -> Table: ...


def _frames_in(name: str, shape: tuple[int, ...], dtype: Any, width: int, reason: str) -> int:
    if dtype.kind not in "fiu":
        raise InputError(f"{name} holds {dtype} instead of real numbers")
    if math.prod(shape) in (0, width):  # a single frame may lack its axis
        return math.prod(shape) // width
    if len(shape) == width == 1:
        return shape[0]
    if (found := math.prod(shape[1:] or shape)) != width:
        raise InputError(f"{name}: frame 0 has {found} numbers, but {reason}")
    return shape[0]


class _Npy:
    def __init__(self, path: Path, width: int, reason: str) -> None:
        self.name, self.width, self.faults = str(path), width, dict[int, str]()
        formats = np.lib.format
        with path.open("rb") as file:
            try:
                old = formats.read_magic(file) == (1, 0)
                header = formats.read_array_header_1_0 if old else formats.read_array_header_2_0
                self.shape, self.by_column, self.dtype = header(file)
            except Exception as error:  # the header is Python source, which fails in many ways
                raise InputError(f"{path} is truncated or damaged: {error}") from error
            self.offset = file.tell()
        self.claimed = _frames_in(self.name, self.shape, self.dtype, width, reason)
        size, frame_size = path.stat().st_size - self.offset, width * self.dtype.itemsize
        self.length = min(size // frame_size, self.claimed)
        self.surplus = size > self.claimed * frame_size
        if self.by_column and self.length < self.claimed:
            self.length = 0

    def rows(self, count: int) -> Iterator[Array]:
        shape = self.shape if self.by_column else (self.length, self.width)
        for start in range(0, self.length, count):
            # A mapping that stayed open would keep all its pages resident.
            order: Any = "F" if self.by_column else "C"
            mapped = np.memmap(self.name, self.dtype, "r", self.offset, shape, order)
            rows = mapped if self.length == 1 else mapped[start : start + count]
            yield np.array(rows).reshape(-1, self.width)


class _Raw:
    surplus = False

    def __init__(self, path: Path, width: int, reason: str) -> None:
        self.name, self.width, self.reason = str(path), width, reason
        self.faults: dict[int, str] = {}
        self.length = self.claimed = sum(1 for _ in self._lines())
        widths = [
            len(line.partition("#")[0].split()) for line in itertools.islice(self._lines(), 2)
        ]
        if widths and width not in widths:
            raise InputError(f"{path}: frame 0 has {widths[0]} numbers, but {reason}")

    def _lines(self) -> Iterator[str]:
        with text.opened(Path(self.name)) as file:
            yield from (line for line in file if line.lstrip()[:1] not in "#")

    def _parse(self, lines: list[str], first: int) -> Array:
        try:
            rows = np.loadtxt(lines, ndmin=2)
            if rows.shape[1] != self.width:
                raise ValueError(f"it has {rows.shape[1]} numbers, but {self.reason}")
            if not lines[-1].endswith("\n"):
                text.check_last_number(lines[-1].split())
        except (ValueError, text.BadFrame) as error:
            if len(lines) > 1:
                return np.vstack([self._parse([line], k) for k, line in enumerate(lines, first)])
            damaged = isinstance(error, ValueError)
            self.faults[first] = f"is truncated or damaged: {error}" if damaged else str(error)
            return np.zeros((1, self.width))
        return rows

    def rows(self, count: int) -> Iterator[Array]:
        lines = self._lines()
        for start in range(0, self.length, count):
            yield self._parse([*itertools.islice(lines, count)], start)


def check_link(path: Path) -> None:
    if path.is_symlink():
        try:
            path.stat()
        except OSError as error:
            target = f"a link to {path.readlink()}"
            raise InputError(f"{path}, {target}, leads nowhere: {error.strerror}") from error


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self.name = path, str(path)

    def identity(self) -> Hashable:
        return self.path.resolve()

    def entries(self) -> list[str]:
        return sorted(os.listdir(self.path))

    def child(self, name: str) -> "Folder | None":
        path = self.path / name
        check_link(path)
        if path.is_symlink() and self.path.resolve().is_relative_to(path.resolve()):
            raise InputError(f"{path} is a loop of links: it leads back to {path.resolve()}")
        return Folder(path) if path.is_dir() else None

    def words(self, name: str) -> list[str]:
        with text.opened(self.path / name) as file:
            return [word for line in file for word in line.partition("#")[0].split()]

    def table(self, name: str, width: int, reason: str) -> Table:
        if name.endswith(".npy"):
            return _Npy(self.path / name, width, reason)
        return _Raw(self.path / name, width, reason)


class _Dataset:
    surplus = False

    def __init__(self, name: str, dataset: Any, width: int, reason: str) -> None:
        self.name, self.dataset, self.width, self.faults = name, dataset, width, dict[int, str]()
        self.length = self.claimed = _frames_in(name, dataset.shape, dataset.dtype, width, reason)

    def rows(self, count: int) -> Iterator[Array]:
        for start in range(0, self.length, count):
            rows = self.dataset[() if self.length == 1 else slice(start, start + count)]
            yield rows.reshape(-1, self.width)


class Group:
    """Named as DeePMD-kit does: data.hdf5#/water."""

    def __init__(self, name: str, group: Any) -> None:
        self.name, self.group = name, group

    def _name_of(self, name: str) -> str:
        return f"{self.name}{'#' * (self.group.name == '/' and '#/' not in self.name)}/{name}"

    def _open(self, name: str) -> Any:
        try:
            return self.group[name]
        except (KeyError, RuntimeError, OSError) as error:
            raise InputError(f"{self._name_of(name)} cannot be opened: {error}") from error

    def _dataset(self, name: str) -> Any:
        found = self._open(name)
        if getattr(found, "shape", None) is None:
            raise InputError(f"{self._name_of(name)} is not an array")
        if found.size and not (found.id.get_storage_size() or found.is_virtual):
            raise InputError(f"{self._name_of(name)} claims {found.size} values, but holds none")
        return found

    def identity(self) -> Hashable:
        identity: Hashable = self.group.id
        return identity

    def entries(self) -> list[str]:
        return sorted(self.group)

    def child(self, name: str) -> "Group | None":
        found = self._open(name)
        return Group(self._name_of(name), found) if hasattr(found, "keys") else None

    def words(self, name: str) -> list[str]:
        values = np.ravel(self._dataset(name)[()]).tolist()
        return [v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in values]

    def table(self, name: str, width: int, reason: str) -> Table:
        return _Dataset(self._name_of(name), self._dataset(name), width, reason)
