"""Count neighbours, find the closest pair, suggest sel, and name bad frames."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._datasets import sources
from .._datasets.frames import Frames, InputError, complain
from . import inputs
from .plot import Histograms
from .survey import BATCH_ATOMS, Survey, choose_sel

BATCH_ATOMS_WITH_PLOT = 1 << 13


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", type=Path, nargs="+", help="a file, a DeePMD system, or a folder of systems")
    add("--json", action="store_true", help="print JSON")
    add("--davg", action="store_true", help="also give davg and dstd; needs --sel and --rcut-smth")
    add("--plot", type=Path, metavar="FILE", help="draw counts and distances: .png, .svg or .pdf")
    inputs.add_options(parser)


def _sound(frames: Frames | InputError, surveys: list[Survey]) -> Iterator[Frames | InputError]:
    """Each survey gets the frames that were sound in those before it."""
    if isinstance(frames, InputError) or not surveys:
        yield frames
    else:
        for found in surveys[0].add(frames):
            yield from _sound(found, surveys[1:])


def _summary(job: inputs.Job, surveys: list[Survey], errors: list[str]) -> dict[str, Any]:
    longest = surveys[0]
    summary = {
        "frames": longest.frames,
        "type_map": job.reading.types.names or None,
        **longest.counts(),
        **dict.fromkeys(("min_distance", "min_input", "min_frame", "min_pair")),
        **longest.closest,
        "errors": errors,
        "warnings": list(job.reading.warnings.all),
    }
    if len(surveys) > 1:
        summary["cutoffs"] = [
            {"name": each.cutoff.name, "rcut": each.settings["rcut"], **each.counts()}
            for each in surveys
        ]
    return summary | (longest.statistics() if longest.davg and longest.frames else {})


def _print(s: dict[str, Any], rcut: float) -> None:
    def line(name: str, *values: object) -> None:
        print(f"{name:15}", *values, sep="")

    def by_type(name: str, values: list[Any], mixed: object = "") -> None:
        line(name, *(f" {value:>7}" for value in values), f"{mixed:>12}".rstrip())

    labels = [*(s["type_map"] or ())]
    labels += map(str, range(len(labels), len(s["sel"])))
    line("frames", s["frames"], f" sound; errors: {len(s['errors'])}" if s["errors"] else "")
    by_type("type", labels, "any type")
    for counts in s.get("cutoffs", [s]):
        if "name" in counts:
            line("rcut", f"{counts['rcut']:g} ({counts['name']})")
        by_type("max_neighbors", counts["max_neighbors"], counts["max_neighbors_mixed"])
        by_type("suggested sel", counts["sel"], counts["sel_mixed"])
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
    job = inputs.read_job(options, options.input, matrix=options.davg)
    rcut = job.cutoffs[0].settings["rcut"]
    settings = job.cutoffs[0].settings | job.engine
    histograms = options.plot and Histograms(options.plot, sources.files(job.paths), settings)
    if options.davg:
        choose_sel(job)
    surveys = [Survey(job, cutoff, options.davg) for cutoff in job.cutoffs]
    longest, errors = surveys[0], []
    for batch in job.batches(BATCH_ATOMS_WITH_PLOT if histograms else BATCH_ATOMS):
        for found in _sound(batch, surveys):
            if isinstance(found, InputError):
                errors.append(str(found))
                complain(found)
            elif histograms:
                histograms.add(found, longest.ntypes, longest.most)
    for survey in surveys:
        if shortage := survey.shortage():
            effect = f"; {survey.cut_rows} atoms lose neighbours, which affects davg"
            place = f"{options.params}, {survey.cutoff.name}" if len(surveys) > 1 else None
            job.reading.warnings.add(place, shortage + effect * options.davg)
    summary = _summary(job, surveys, errors)
    if options.json:
        print(json.dumps(summary, indent=1))
    elif longest.frames:
        _print(summary, rcut)
    if histograms and longest.frames:
        histograms.draw(job.reading.types.labels())
    return 1 if errors else 0
