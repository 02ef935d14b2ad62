"""Give a model's errors of energy, force and virial against the labels of a data set."""

import argparse
import json
import math
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from .._datasets import sources
from .._datasets.frames import Array, Frames, InputError
from .._results import Evaluation
from . import models
from .plot import Parity

LABELS = {"energy": 1, "force": 3, "virial": 9}
# By DeePMD-kit's abbreviations.
QUANTITIES = {
    "e": ("energy", "eV"),
    "ea": ("energy/atom", "eV"),
    "f": ("force", "eV/Å"),
    "v": ("virial", "eV"),
    "va": ("virial/atom", "eV"),
    "s": ("stress", "eV/Å³"),
}
PLOTTED = ("ea", "f", "va")
Pairs = dict[str, tuple[Array, Array]]  # for each quantity, the labels and the model's values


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

    def summary(self) -> dict[str, Any]:
        found: dict[str, Any] = {"frames": self.frames}
        for key in QUANTITIES:
            count, total, squares = self.sums[key]
            found[f"mae_{key}"] = total / count if count else None
            found[f"rmse_{key}"] = math.sqrt(squares / count) if count else None
        return found


def _pairs(frames: Frames, result: Evaluation) -> Pairs:
    """Virtual atoms count nowhere, and only a periodic frame has a virial."""
    labels, real, pairs = frames.labels, frames.atype >= 0, {}
    atoms = frames.sums(real).clip(min=1)[:, None]
    if "energy" in labels:
        pairs["e"] = labels["energy"], result.energy[:, None]
        pairs["ea"] = pairs["e"][0] / atoms, pairs["e"][1] / atoms
    if "force" in labels:
        pairs["f"] = labels["force"][real], result.force[real]
    if "virial" in labels:
        label, value = labels["virial"], result.virial.reshape(-1, 9)
        volume = np.abs(np.linalg.det(frames.cell.astype(float)))[:, None]
        for key, divisor in {"v": np.ones_like(volume), "va": atoms, "s": -volume}.items():
            rows = frames.pbc.any(1) & (divisor[:, 0] != 0)
            pairs[key] = label[rows] / divisor[rows], value[rows] / divisor[rows]
    return {key: pair for key, pair in pairs.items() if pair[0].size}


def _rank(frame: dict[str, Any]) -> tuple[float, float]:
    return frame["rmse_f"] or 0, abs(frame["error_ea"] or 0)


def _worst(frames: Frames, result: Evaluation, count: int) -> list[dict[str, Any]]:
    labels, real = frames.labels, frames.atype >= 0
    atoms = frames.sums(real).clip(min=1)
    force = energy = [None] * len(frames)
    if "force" in labels:
        squares = np.square(result.force - labels["force"]).mean(1) * real
        force = np.sqrt(frames.sums(squares) / atoms).tolist()
    if "energy" in labels:
        energy = ((result.energy - labels["energy"][:, 0]) / atoms).tolist()
    each = [
        {"input": frames.source, "frame": k, "rmse_f": f, "error_ea": e}
        for k, (f, e) in enumerate(zip(force, energy, strict=True), frames.first)
        if (f, e) != (None, None)
    ]
    return sorted(each, key=_rank, reverse=True)[:count]


def _print(s: dict[str, Any]) -> None:
    def number(value: float | None) -> str:
        return f"{'-' if value is None else format(value, '.6e'):>15}"

    print(f"{'frames':13}{s['frames']}", f" sound; errors: {len(s['errors'])}" * bool(s["errors"]))
    print(f"{'':13}{'MAE':>15}{'RMSE':>15}")
    for key, (name, unit) in QUANTITIES.items():
        if s[f"mae_{key}"] is not None:
            print(f"{name:13}{number(s[f'mae_{key}'])}{number(s[f'rmse_{key}'])}  {unit}")
    if s["worst"]:
        print(f"\n{'worst frames':13}{'force RMSE':>15}{'energy/atom':>15}")
    for w in s["worst"]:
        print(f"{w['frame']:<13}{number(w['rmse_f'])}{number(w['error_ea'])}  {w['input']}")


def run(options: argparse.Namespace) -> int:
    if options.worst < 0:
        raise InputError("--worst cannot be negative")
    parity = options.plot and Parity(options.plot, [options.model, *sources.files(options.data)])
    job = models.Run(options, [options.model], LABELS)
    total, by_input, worst = Errors(), defaultdict[str, Errors](Errors), list[dict[str, Any]]()
    for frames, result in job.results():
        if not (pairs := _pairs(frames, result)):
            job.reading.warnings.add(frames.source, "its frames without labels are left out")
            continue
        for errors in (total, by_input[frames.source]):
            errors.add(len(frames), pairs)
        worst += _worst(frames, result, options.worst)
        worst = sorted(worst, key=_rank, reverse=True)[: options.worst]
        for key in PLOTTED:
            if parity and key in pairs:
                parity.add("{}, {}".format(*QUANTITIES[key]), *pairs[key])
    if not total.frames and not job.errors:
        raise InputError(
            "the data have no energy, force or virial; for names such as REF_energy, give --prefix"
        )
    summary = total.summary() | {
        "inputs": {source: errors.summary() for source, errors in by_input.items()},
        "worst": worst,
        "errors": list(job.errors),
        "warnings": list(job.reading.warnings.all),
    }
    if options.json:
        print(json.dumps(summary, indent=1))
    elif total.frames:
        _print(summary)
    if parity and total.frames:
        parity.draw()
    return 1 if job.errors else 0
