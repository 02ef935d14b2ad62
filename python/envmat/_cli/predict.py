"""Write the dipoles, polarisabilities or other values that a model gives along a trajectory."""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from .._datasets import sources
from .._datasets.frames import Array, Frames, InputError
from .._property import Property
from . import models
from .destinations import Destination

MARK = b"# envmat predict"
# NumPy would pad our headers to 128 bytes, so this length tells our files from the user's.
NPY_HEADER = 320
NPY_START = np.lib.format.magic(1, 0) + (NPY_HEADER - 10).to_bytes(2, "little")

Write = Callable[[bytes], None]


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, help="a model of dipoles, polarisabilities, DOS or another property")
    add("data", type=Path, nargs="+", help=models.DATA_HELP)
    add(
        "-o",
        "--output",
        type=Path,
        default=Path("-"),
        metavar="FILE",
        help="a table, or an array if it ends in .npy; default: print the table",
    )
    add("--atomic", action="store_true", help="give each atom's values, and not only the frame's")
    models.add_options(parser)


def _is_result(file: BinaryIO) -> bool:
    return file.read(len(MARK)).startswith((MARK, NPY_START))


def _write_table(job: models.Run, name: str, atomic: bool, write: Write) -> None:
    source = None
    for frames, result in job.results(outputs=("atom_value",) * atomic):
        if frames.source != source:
            source = frames.source
            columns = f"frame, then its {name}{', then that of each atom' * atomic}"
            heading = f": {' '.join(source.splitlines())}\n# {columns}\n"
            write(MARK + heading.encode(errors="surrogateescape"))
        rows = result.value.tolist()
        if atomic:
            atoms = np.split(result.atom_value, np.cumsum(frames.natoms)[:-1])
            rows = [row + each.ravel().tolist() for row, each in zip(rows, atoms, strict=True)]
        lines = (
            f"{k}{' %.10g' * len(row) % tuple(row)}\n" for k, row in enumerate(rows, frames.first)
        )
        write("".join(lines).encode())
    if source is None:
        raise InputError("no frame was sound, so nothing was written")


def _rows(job: models.Run, atomic: bool) -> Iterator[Array]:
    """A frame at fault before a sound one gets NaN, so that the others keep their times."""
    source, due, natoms = None, 0, None
    for frames, result in job.results(outputs=("atom_value",) * atomic):
        rows = result.value
        if atomic:
            natoms = natoms or int(frames.natoms[0])
            _require_atoms(frames, natoms)
            rows = result.atom_value.reshape(len(frames), natoms, -1)
        for _ in range(due if frames.source == source else 0, frames.first):
            yield np.full_like(rows[:1], np.nan)
        source, due = frames.source, frames.first + len(frames)
        yield rows


def _require_atoms(frames: Frames, natoms: int) -> None:
    for k in np.flatnonzero(frames.natoms != natoms):
        raise InputError(
            f"{frames.source}: frame {frames.first + k} has {frames.natoms[k]} atoms and the first "
            f"has {natoms}, so they fit no array; write a table"
        )


def _write_array(job: models.Run, atomic: bool, write: Write, folder: Path | None) -> None:
    """The header comes first, but its count of frames is known last."""
    with tempfile.TemporaryFile(dir=folder) as body:
        count, row = 0, None
        for rows in _rows(job, atomic):
            body.write(rows.data)
            count, row = count + len(rows), rows.shape[1:]
        if row is None:
            raise InputError("no frame was sound, so nothing was written")
        header = {"descr": np.dtype(float).str, "fortran_order": False, "shape": (count, *row)}
        write((NPY_START + repr(header).encode()).ljust(NPY_HEADER - 1) + b"\n")
        body.seek(0)
        while block := body.read(1 << 22):
            write(block)


def run(options: argparse.Namespace) -> int:
    path: Path = options.output
    target = Destination("-o", path, _is_result, [options.model, *sources.files(options.data)])
    model = Property(options.model, **models.settings(options))
    job = models.Run(options, model, {})
    with target.writing() as write:
        if path.suffix.lower() == ".npy":
            _write_array(
                job, options.atomic, write, None if target.is_stream else target.nearest_folder()
            )
        else:
            _write_table(job, model.name, options.atomic, write)
    return 1 if job.errors else 0
