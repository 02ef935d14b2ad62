"""What the readers give: batches of frames, with types numbered alike in all inputs."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from .. import EnvMat, FrameError, Outputs

Array = NDArray[Any]
MOST_TYPES = 1024


class InputError(Exception):
    """Its message names the file and the cause."""


def complain(message: object) -> None:
    tqdm.write(f"envmat: {message}", file=sys.stderr)


@dataclass(frozen=True)
class Frames:
    source: Path
    first: int
    """The number of the first frame within its source."""
    natoms: Array
    coord: Array
    atype: Array
    cell: Array
    pbc: Array

    def __len__(self) -> int:
        return len(self.natoms)

    def each(self) -> list["Frames"]:
        ends = np.cumsum(self.natoms)
        return [
            Frames(
                self.source,
                self.first + k,
                self.natoms[k : k + 1],
                self.coord[end - n : end],
                self.atype[end - n : end],
                self.cell[k : k + 1],
                self.pbc[k : k + 1],
            )
            for k, (n, end) in enumerate(zip(self.natoms, ends, strict=True))
        ]

    def compute(self, op: EnvMat, outputs: Sequence[str], precision: str = "float64") -> Outputs:
        coord = self.coord.astype(precision, copy=False)
        try:
            return op(coord, self.atype, self.cell, self.pbc, natoms=self.natoms, outputs=outputs)
        except FrameError as fault:
            detail = str(fault).removeprefix(f"frame {fault.frame}")
            raise InputError(f"{self.source}: frame {self.first + fault.frame}{detail}") from fault


class TypeMap:
    """The names given, or else those met so far. Inputs without names count their types from 0."""

    def __init__(self, names: Sequence[str] | None) -> None:
        self.names, self.fixed, self.count = list(names or ()), bool(names), len(names or ())
        if len(set(self.names)) < len(self.names):
            raise InputError(f"the type map repeats a name: {' '.join(self.names)}")

    def by_name(self, source: Path, names: Sequence[str], local: Array) -> Array:
        """The common types for `local`, which index `names` or are negative."""
        if self.count > len(self.names):
            raise InputError(
                f"{source} names its types and an earlier input does not; give --type-map"
            )
        if not self.fixed:
            self.names += [name for name in dict.fromkeys(names) if name not in self.names]
            self.count = len(self.names)
        known = [self.names.index(n) if n in self.names else MOST_TYPES for n in names]
        common: Array = np.array([*known, -1], np.int32)[local.clip(-1)]
        if (missing := local[common == MOST_TYPES]).size:
            have = " ".join(self.names)
            raise InputError(f"{source} has {names[missing[0]]}, but the type map is {have}")
        return common

    def by_number(self, source: Path, local: Array) -> Array:
        needed = int(local.max(initial=0)) + 1
        if self.names and not self.fixed:
            raise InputError(
                f"{source} does not name its types and an earlier input does; give --type-map"
            )
        if needed > (self.count if self.fixed else MOST_TYPES):
            limit = f"the type map has {self.count}" if self.fixed else f"{MOST_TYPES} is the most"
            raise InputError(f"{source} needs {needed} types, but {limit}")
        self.count = max(self.count, needed)
        return local.clip(-1).astype(np.int32)

    def labels(self) -> list[str]:
        return self.names or [str(k) for k in range(self.count)]
