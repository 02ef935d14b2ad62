"""Count neighbours, find the closest pair, suggest sel, and name bad frames."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np

from .. import EnvMat, Report
from . import inputs
from .frames import Array, Frames, InputError, TypeMap, complain
from .plot import Histograms

BATCH_ATOMS, BATCH_ATOMS_WITH_PLOT = 1 << 17, 1 << 13
COUNTING: dict[str, Any] = {"rcut_smth": 0, "sel": 0, "selection": "mixed", "exponential": False}


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", type=Path, nargs="+", help="a file, a DeePMD system, or a folder of systems")
    add("--json", action="store_true", help="print JSON")
    add("--davg", action="store_true", help="also give davg and dstd; needs --sel and --rcut-smth")
    add("--plot", type=Path, metavar="FILE", help="draw counts and distances: .png, .svg or .pdf")
    inputs.add_options(parser)


def suggested_sel(count: int) -> int:
    return 4 * ((int(1.1 * count) + 3) // 4)


def _grown(array: Array, ntypes: int) -> Array:
    return np.concatenate([array, np.zeros((ntypes - len(array), *array.shape[1:]), array.dtype)])


class Survey:
    """What the sound frames have shown so far."""

    def __init__(self, settings: dict[str, Any], types: TypeMap, davg: bool) -> None:
        self.settings, self.types, self.davg = settings, types, davg
        self.frames = self.most = self.cut_rows = self.ntypes = 0
        self.most_by_type: Array = np.zeros(0, int)
        self.sums: Array = np.zeros((0, 5))
        self.closest: dict[str, Any] = {}
        self.errors: list[str] = []
        self.histograms: Histograms | None = None

    def fail(self, error: Exception) -> None:
        self.errors.append(str(error))
        complain(error)

    def _fit_types(self) -> None:
        ntypes = inputs.count_types(self.settings, self.types) if self.davg else self.types.count
        if ntypes != self.ntypes:
            # Without davg, only the report is needed, which counts neighbours without a slot too.
            self.op = EnvMat(**self.settings | ({} if self.davg else COUNTING), ntypes=ntypes)
            self.ntypes = ntypes
            self.most_by_type, self.sums = (
                _grown(self.most_by_type, ntypes),
                _grown(self.sums, ntypes),
            )

    def add(self, frames: Frames) -> None:
        self._fit_types()
        try:
            out = frames.compute(self.op, ["statistics"] if self.davg else [])
        except InputError as error:
            if len(frames) == 1:
                self.fail(error)
            else:
                for frame in frames.each():
                    self.add(frame)
            return
        assert out.report
        self._tally(frames, out.report)
        if self.davg:
            self.sums += out.statistics
        if self.histograms:
            self.histograms.add(frames, self.ntypes, out.report.max_neighbors)

    def _tally(self, frames: Frames, report: Report) -> None:
        self.frames += len(frames)
        self.most = max(self.most, report.max_neighbors)
        self.most_by_type = np.maximum(self.most_by_type, report.max_neighbors_by_type)
        self.cut_rows += report.cut_rows
        if report.min_distance < self.closest.get("min_distance", np.inf):
            self.closest = {
                "min_distance": report.min_distance,
                "min_input": str(frames.source),
                "min_frame": frames.first + report.min_frame,
                "min_pair": [report.min_atom, report.min_other_atom],
            }

    def summary(self) -> dict[str, Any]:
        most = _grown(self.most_by_type, max(self.ntypes, self.types.count)).tolist()
        summary = {
            "frames": self.frames,
            "type_map": self.types.names or None,
            "max_neighbors": most,
            "sel": [suggested_sel(count) for count in most],
            "max_neighbors_mixed": self.most,
            "sel_mixed": suggested_sel(self.most),
            **dict.fromkeys(("min_distance", "min_input", "min_frame", "min_pair")),
            **self.closest,
            "errors": self.errors,
        }
        if self.davg and self.frames:
            davg, dstd = self.op.finish_statistics(self.sums)
            summary |= {"davg": davg[:, 0].tolist(), "dstd": dstd[:, 0].tolist()}
        return summary


def _print(s: dict[str, Any], rcut: float) -> None:
    def line(name: str, *values: object) -> None:
        print(f"{name:15}", *values, sep="")

    def by_type(name: str, values: list[Any], mixed: object = "") -> None:
        line(name, *(f"{value:>8}" for value in values), f"{mixed:>12}".rstrip())

    labels = [*(s["type_map"] or ())]
    labels += map(str, range(len(labels), len(s["sel"])))
    line("frames", s["frames"], f" sound; errors: {len(s['errors'])}" if s["errors"] else "")
    by_type("type", labels, "any type")
    by_type("max_neighbors", s["max_neighbors"], s["max_neighbors_mixed"])
    by_type("suggested sel", s["sel"], s["sel_mixed"])
    if s["min_distance"] is None:
        line("min_distance", f"over {rcut:g}")
    else:
        pair = "atoms {} and {}".format(*s["min_pair"])
        line(
            "min_distance",
            f"{s['min_distance']:.7f} ({s['min_input']}, frame {s['min_frame']}, {pair})",
        )
    for name in ("davg", "dstd"):
        for label, row in zip(labels, s.get(name, ()), strict=False):
            line(f"{name} {label}", " ".join(f"{value:.10f}" for value in row))


def run(options: argparse.Namespace) -> int:
    required = ("rcut", "rcut_smth", "sel") if options.davg else ("rcut",)
    settings, types = inputs.read_settings(options, *required)
    survey = Survey(settings, types, options.davg)
    if options.plot:
        survey.histograms = Histograms(options.plot, settings)
    atoms = BATCH_ATOMS_WITH_PLOT if options.plot else BATCH_ATOMS
    sources = []
    for path in options.input:
        try:
            sources += inputs.sources(path)
        except (InputError, OSError) as error:
            survey.fail(error)
    with inputs.progress() as progress:
        for source in sources:
            try:
                for frames in inputs.read(source, options.format, types, atoms):
                    survey.add(frames)
                    progress.update(len(frames))
            except (InputError, OSError) as error:
                survey.fail(error)
    if options.davg and survey.cut_rows:
        complain(f"warning: --sel is too small for {survey.cut_rows} atoms, which affects davg")
    if options.json:
        print(json.dumps(survey.summary(), indent=1))
    elif survey.frames:
        _print(survey.summary(), settings["rcut"])
    if survey.histograms and survey.frames:
        survey.histograms.draw(types.labels())
    return 1 if survey.errors else 0
