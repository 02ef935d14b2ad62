"""What the readers give: batches of frames, errors, and warnings."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from .._engine import FrameError
from .._operator import EnvMat
from .._results import Outputs

Array = NDArray[Any]
# The labels with a row for each atom, and not for each frame.
OF_ATOMS = ("force", "aparam", "atom_value")


class InputError(Exception):
    """Its message names the file and the cause."""

    @staticmethod
    def of(error: Exception, source: str | None = None) -> "InputError":
        """Puts an error of the operating system in the same form."""
        if not isinstance(error, OSError):
            return InputError(error)
        name = error.filename or source
        return InputError(f"{name}: {error.strerror or error}" if name else error)


def complain(message: object) -> None:
    tqdm.write(f"envmat: {message}", file=sys.stderr)


class Warnings:
    """Prints each once. One that holds for thousands of inputs must not bury the others."""

    SHOWN = 5

    def __init__(self) -> None:
        self.all: dict[str, None] = {}
        self.inputs: Counter[str] = Counter()

    def add(self, source: str | None, text: str) -> None:
        message = f"{source}: {text}" if source else text
        if message not in self.all:
            self.all[message] = None
            self.inputs[text] += 1
            if self.inputs[text] <= self.SHOWN:
                more = " (further inputs like this are not named)"
                complain(f"warning: {message}{more * (self.inputs[text] == self.SHOWN)}")


@dataclass(frozen=True)
class Frames:
    source: str
    first: int
    """The number of the first frame within its source."""
    natoms: Array
    coord: Array
    atype: Array
    cell: Array
    pbc: Array
    labels: Mapping[str, Array] = field(default_factory=dict)
    """Those that were asked for and that all these frames have, in float64."""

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
                {
                    name: rows[end - n : end] if name in OF_ATOMS else rows[k : k + 1]
                    for name, rows in self.labels.items()
                },
            )
            for k, (n, end) in enumerate(zip(self.natoms, ends, strict=True))
        ]

    def sums(self, values: Array) -> Array:
        """For each frame, of a number for each atom."""
        return np.bincount(np.repeat(np.arange(len(self)), self.natoms), values, len(self))

    def named(self, fault: FrameError) -> InputError:
        detail = str(fault).removeprefix(f"frame {fault.frame}")
        return InputError(f"{self.source}: frame {self.first + fault.frame}{detail}")

    def compute(self, op: EnvMat, outputs: Sequence[str], precision: str = "float64") -> Outputs:
        coord = self.coord.astype(precision, copy=False)
        try:
            return op(coord, self.atype, self.cell, self.pbc, natoms=self.natoms, outputs=outputs)
        except FrameError as fault:
            raise self.named(fault) from fault
