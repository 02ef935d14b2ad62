"""Write DeePMD-kit's table of how far models disagree, and pick the frames that need labels."""

import argparse
import contextlib
import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import numpy as np
from tqdm import tqdm

from .._datasets.frames import Frames, InputError
from .._results import Evaluation
from . import models
from .staging import staged

COLUMNS = [f"{which}_devi_{of}" for of in "vf" for which in ("max", "min", "avg")] + ["devi_e"]
MAX_FORCE = COLUMNS.index("max_devi_f")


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


@contextlib.contextmanager
def _writing(path: Path | None) -> Iterator[TextIO]:
    if path is None:
        yield sys.stdout
        return
    with staged(path.parent) as folder, (folder / path.name).open("w", encoding="utf-8") as file:
        yield file


def _heading(source: str, atomic: bool) -> str:
    names = "".join(f"{name:>19}" for name in COLUMNS + ["atm_devi_f(N)"] * atomic)
    return f"# {source}\n#{'step':>11}{names}\n"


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
    if "fparam" in frame.labels:
        keys["fparam"] = " ".join(map(str, frame.labels["fparam"][0].tolist()))
    quoted = " ".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in keys.items())
    comment = f"Properties=species:S:1:pos:R:3 {quoted} frame={frame.first} max_devi_f={deviation}"
    atoms = zip(frame.atype[real].tolist(), frame.coord[real].tolist(), strict=True)
    rows = "".join(f"{names[kind]} {x} {y} {z}\n" for kind, (x, y, z) in atoms)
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
    if options.select and options.select.suffix.lower() not in (".xyz", ".extxyz"):
        raise InputError(f"--select {options.select}: the name must end in .xyz or .extxyz")
    used = [*options.model, *options.data]
    models.check_target("--output", options.output, used)
    models.check_target("--select", options.select, used + [options.output] * bool(options.output))


def run(options: argparse.Namespace) -> int:
    _check(options)
    job = models.Run(options, options.model, {})
    outputs = ["deviation"] + ["atom_deviation"] * options.atomic
    levels = {"relative": options.relative, "relative_virial": options.relative_v}
    counts, source = np.zeros(3, int), None
    with _writing(options.output) as table, _writing(options.select) as selected:
        for frames, result in job.results(outputs=outputs, **levels):
            heading = "" if frames.source == source else _heading(frames.source, options.atomic)
            tqdm.write(heading + _rows(frames, result, options.frequency), table, end="")
            source, largest = frames.source, result.deviation[:, MAX_FORCE]
            classes = np.digitize(largest, options.trust or [])
            counts += np.bincount(classes, minlength=3)
            if options.select and (classes == 1).any():
                each, names = frames.each(), job.reading.types.names
                selected.writelines(
                    _xyz(each[k], names, largest[k]) for k in np.where(classes == 1)[0]
                )
        if source is None:
            raise InputError("no frame was sound, so nothing was written")
    if options.trust:
        found = zip(counts, ("accurate", "candidates", "failed"), strict=True)
        words = ", ".join(f"{n} {name} ({n / counts.sum():.1%})" for n, name in found)
        print(f"{counts.sum()} frames: {words}", file=sys.stdout if options.output else sys.stderr)
    return 1 if job.errors else 0
