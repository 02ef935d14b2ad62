"""Give a model's errors against the labels of a data set."""

import argparse
import json
import math
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from .._datasets import sources
from .._datasets.frames import Array, Frames, InputError
from .._model import Loaded
from .._potential import Potential
from .._property import Property
from .._results import Evaluation
from . import models
from .comparisons import Energies, Pairs, Values
from .plot import Parity


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, help="a model file of DeePMD-kit or of envmat")
    add("data", type=Path, nargs="+", help=models.DATA_HELP)
    add("--json", action="store_true", help="print JSON, with the errors of each input too")
    add("--plot", type=Path, metavar="FILE", help="draw a parity plot: .png, .svg or .pdf")
    add("--worst", type=int, default=5, metavar="N", help="name the N worst frames; default: 5")
    add("--prefix", default="", metavar="REF_", help="of the labels' names in extended XYZ")
    models.add_options(parser)


class Errors:
    def __init__(self) -> None:
        self.frames = 0
        self.sums: dict[str, Array] = defaultdict(lambda: np.zeros(3))

    def add(self, frames: int, pairs: Pairs) -> None:
        self.frames += frames
        for key, (label, value) in pairs.items():
            error = np.abs(value - label)
            self.sums[key] += error.size, error.sum(), np.square(error).sum()

    def summary(self, keys: Iterable[str]) -> dict[str, Any]:
        found: dict[str, Any] = {"frames": self.frames}
        for key in keys:
            count, total, squares = self.sums[key]
            found[f"mae_{key}"] = total / count if count else None
            found[f"rmse_{key}"] = math.sqrt(squares / count) if count else None
        return found


def _rank(frame: dict[str, Any], kind: Energies | Values) -> list[float]:
    return [abs(frame[column] or 0) for column in kind.columns]


def _each(frames: Frames, result: Evaluation, kind: Energies | Values) -> list[dict[str, Any]]:
    found = {column: values.tolist() for column, values in kind.by_frame(frames, result).items()}
    return [
        {"input": frames.source, "frame": frames.first + k}
        | {column: found[column][k] if column in found else None for column in kind.columns}
        for k in range(len(frames) * bool(found))
    ]


def _print(s: dict[str, Any], kind: Energies | Values) -> None:
    def number(value: float | None) -> str:
        return f"{'-' if value is None else format(value, '.6e'):>15}"

    width = max(13, *(len(name) + 1 for name, _ in kind.quantities.values()))
    print(
        f"{'frames':{width}}{s['frames']}",
        f" sound; errors: {len(s['errors'])}" * bool(s["errors"]),
    )
    print(f"{'':{width}}{'MAE':>15}{'RMSE':>15}")
    for key, (name, unit) in kind.quantities.items():
        if s[f"mae_{key}"] is not None:
            errors = number(s[f"mae_{key}"]) + number(s[f"rmse_{key}"])
            print(f"{name:{width}}{errors}  {unit}".rstrip())
    if s["worst"]:
        print(f"\n{'worst frames':{width}}" + "".join(f"{t:>15}" for t in kind.columns.values()))
    for w in s["worst"]:
        print(f"{w['frame']:<{width}}{''.join(number(w[c]) for c in kind.columns)}  {w['input']}")


def _prepare(options: argparse.Namespace) -> tuple[models.Run, Energies | Values]:
    loaded, settings = Loaded.of(options.model), models.settings(options)
    if loaded.model.quantity == "energy":
        energies = Energies()
        return models.Run(options, Potential(loaded, **settings), energies.labels), energies
    values = Values(model := Property(loaded, **settings))
    job = models.Run(options, model, values.labels)
    values.selected = job.reading.selected
    return job, values


def run(options: argparse.Namespace) -> int:
    if options.worst < 0:
        raise InputError("--worst cannot be negative")
    parity = options.plot and Parity(options.plot, [options.model, *sources.files(options.data)])
    job, kind = _prepare(options)
    total, by_input, worst = Errors(), defaultdict[str, Errors](Errors), list[dict[str, Any]]()
    for frames, result in job.results(outputs=kind.outputs):
        pairs = {key: pair for key, pair in kind.pairs(frames, result).items() if pair[0].size}
        if not pairs:
            job.reading.warnings.add(frames.source, "its frames without labels are left out")
            continue
        for errors in (total, by_input[frames.source]):
            errors.add(len(frames), pairs)
        worst += _each(frames, result, kind)
        worst = sorted(worst, key=lambda frame: _rank(frame, kind), reverse=True)[: options.worst]
        for key in kind.plotted:
            if parity and key in pairs:
                parity.add(", ".join(filter(None, kind.quantities[key])), *pairs[key])
    if not total.frames and not job.errors:
        raise InputError(f"the data have no {kind.lacking}, give --prefix")
    summary = total.summary(kind.quantities) | {
        "inputs": {source: errors.summary(kind.quantities) for source, errors in by_input.items()},
        "worst": worst,
        "errors": list(job.errors),
        "warnings": list(job.reading.warnings.all),
    }
    if options.json:
        print(json.dumps(summary, indent=1))
    elif total.frames:
        _print(summary, kind)
    if parity and total.frames:
        parity.draw()
    return 1 if job.errors else 0
