"""Write DeePMD-kit's table of how far models disagree, and pick the frames that need labels."""

import argparse
import contextlib
import json
import math
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from tqdm import tqdm

from .._datasets import sources
from .._datasets.frames import Frames, InputError
from .._potential import Potential
from .._results import Evaluation
from . import models
from .destinations import Destination

COLUMNS = [f"{which}_devi_{of}" for of in "vf" for which in ("max", "min", "avg")] + ["devi_e"]
MAX_FORCE = COLUMNS.index("max_devi_f")
# Ends a table's first line in a file, which would otherwise look like one of DeePMD-kit's.
MARK = "  (envmat deviation)"
_COMMENT = rb"Properties=species:S:1:pos:R:3\S* .*source=.* frame=\d+ max_devi_f=\S+\n"


def positive(text: str) -> float:
    if not 0 < (value := float(text)) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not above 0")
    return value


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, nargs="+", help="two or more model files")
    add("--data", type=Path, nargs="+", required=True, help=models.DATA_HELP)
    add("-o", "--output", type=Path, metavar="FILE", help="for the table; default: print it")
    add("--frequency", type=int, default=1, metavar="N", help="steps from frame to frame")
    add("--atomic", action="store_true", help="add a column for each atom's force")
    add("--relative", type=positive, metavar="LEVEL", help="divide by this plus the mean force")
    add("--relative-v", type=positive, metavar="LEVEL", help="likewise for the virial")
    add(
        "--trust",
        type=float,
        nargs=2,
        metavar=("LOW", "HIGH"),
        help="count the candidates, which have LOW <= max_devi_f < HIGH",
    )
    add("--select", type=Path, metavar="FILE", help="write the candidates as extended XYZ")
    models.add_options(parser)


def _is_table(file: BinaryIO) -> bool:
    return file.readline(1 << 16).endswith(f"{MARK}\n".encode())


def _is_selection(file: BinaryIO) -> bool:
    """Candidates that have got labels or other frames since are the user's."""
    while count := file.readline(32):
        if not count.strip().isdigit() or not re.fullmatch(_COMMENT, file.readline(1 << 20)):
            return False
        if not all(file.readline() for _ in range(int(count))):
            return False
    return True


@contextlib.contextmanager
def _writing(target: Destination | None) -> Iterator[Callable[[str], None]]:
    if target is None:
        yield lambda text: tqdm.write(text, sys.stdout, end="")
        return
    with target.writing() as write:
        yield lambda text: write(text.encode(errors="surrogateescape"))


def _heading(source: str, atomic: bool, mark: bool) -> str:
    names = "".join(f"{name:>19}" for name in COLUMNS + ["atm_devi_f(N)"] * atomic)
    return f"# {' '.join(source.splitlines())}{MARK * mark}\n#{'step':>11}{names}\n"


def _rows(frames: Frames, result: Evaluation, frequency: int) -> str:
    rows = result.deviation.tolist()
    if result.atom_deviation is not None:
        atoms = np.split(result.atom_deviation, np.cumsum(frames.natoms)[:-1])
        rows = [row + each.tolist() for row, each in zip(rows, atoms, strict=True)]
    return "".join(
        ("{:12d}" + "{:19.6e}" * len(row) + "\n").format(k * frequency, *row)
        for k, row in enumerate(rows, frames.first)
    )


def _xyz(frame: Frames, names: list[str], deviation: float) -> str:
    real = frame.atype >= 0
    keys = {"pbc": " ".join("FT"[flag] for flag in frame.pbc[0].tolist()), "source": frame.source}
    if frame.cell.any():
        keys = {"Lattice": " ".join(map(str, frame.cell.ravel().tolist())), **keys}
    for name in ("fparam", "charge_spin"):
        if name in frame.labels:
            keys[name] = " ".join(map(str, frame.labels[name][0].tolist()))
    quoted = " ".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in keys.items())
    columns, values = "species:S:1:pos:R:3", frame.coord
    if (aparam := frame.labels.get("aparam")) is not None:
        columns, values = f"{columns}:aparam:R:{aparam.shape[1]}", np.hstack([values, aparam])
    comment = f"Properties={columns} {quoted} frame={frame.first} max_devi_f={deviation}"
    atoms = zip(frame.atype[real].tolist(), values[real].tolist(), strict=True)
    rows = "".join(f"{names[kind]} {' '.join(map(str, row))}\n" for kind, row in atoms)
    return f"{real.sum()}\n{comment}\n{rows}"


def _check(options: argparse.Namespace) -> None:
    if len(options.model) < 2:
        raise InputError("a deviation needs two or more models")
    if options.frequency < 1:
        raise InputError("--frequency must be 1 or more")
    if options.trust and not 0 <= options.trust[0] < options.trust[1]:
        raise InputError("--trust takes a lower level, of 0 or more, and then a higher one")
    if options.select and not options.trust:
        raise InputError("--select needs --trust LOW HIGH")


def _destinations(options: argparse.Namespace) -> tuple[Destination | None, Destination | None]:
    used, table, selection = [*options.model, *sources.files(options.data)], None, None
    if options.output:
        table = Destination("-o", options.output, _is_table, used)
        used.append(options.output)
    if path := options.select:
        selection = Destination("--select", path, _is_selection, used)
        if not selection.is_stream and path.suffix.lower() not in (".xyz", ".extxyz"):
            raise InputError(f"--select {path}: the name must end in .xyz or .extxyz")
    return table, selection


def run(options: argparse.Namespace) -> int:
    _check(options)
    table, selection = _destinations(options)
    job = models.Run(options, Potential(options.model, **models.settings(options)), {})
    outputs = ["deviation"] + ["atom_deviation"] * options.atomic
    levels = {"relative": options.relative, "relative_virial": options.relative_v}
    counts, source = np.zeros(3, int), None
    with _writing(table) as tabulate, _writing(selection) as select:
        for frames, result in job.results(outputs=outputs, **levels):
            if frames.source != source:
                marked = source is None and table is not None and not table.is_stream
                tabulate(_heading(frames.source, options.atomic, marked))
            tabulate(_rows(frames, result, options.frequency))
            source, largest = frames.source, result.deviation[:, MAX_FORCE]
            classes = np.digitize(largest, options.trust or [])
            counts += np.bincount(classes, minlength=3)
            if options.select and (classes == 1).any():
                each, names = frames.each(), job.reading.types.names
                select("".join(_xyz(each[k], names, largest[k]) for k in np.where(classes == 1)[0]))
        if source is None:
            raise InputError("no frame was sound, so nothing was written")
    if options.trust:
        found = zip(counts, ("accurate", "candidates", "failed"), strict=True)
        words = ", ".join(f"{n} {name} ({n / counts.sum():.1%})" for n, name in found)
        taken = not table or table.is_stdout or (selection and selection.is_stdout)
        print(f"{counts.sum()} frames: {words}", file=sys.stderr if taken else sys.stdout)
    return 1 if job.errors else 0
