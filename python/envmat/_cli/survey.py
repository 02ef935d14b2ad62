"""The neighbours that a data set has within one cutoff, and the sel that they need."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._datasets.frames import Array, Frames, InputError
from .._engine import Report
from .._operator import EnvMat
from . import inputs
from .params import AUTO_RATIO, Cutoff

BATCH_ATOMS = 1 << 17
COUNTING: dict[str, Any] = {"rcut_smth": 0, "sel": 0, "selection": "mixed", "exponential": False}


def _grown(array: Array, ntypes: int) -> Array:
    return np.concatenate([array, np.zeros((ntypes - len(array), *array.shape[1:]), array.dtype)])


class Survey:
    """What the sound frames have shown so far."""

    def __init__(self, job: inputs.Job, cutoff: Cutoff, davg: bool = False) -> None:
        self.cutoff, self.types, self.davg = cutoff, job.reading.types, davg
        self.settings = cutoff.settings | job.engine
        self.mixed = self.settings.get("selection") == "mixed"
        self.frames = self.most = self.cut_rows = self.ntypes = 0
        self.most_by_type: Array = np.zeros(0, int)
        self.sums: Array = np.zeros((0, 5))
        self.closest: dict[str, Any] = {}

    def _fit_types(self) -> None:
        count = max(self.types.count, 1)
        ntypes = inputs.count_types(self.settings, self.types) if self.davg else count
        if ntypes != self.ntypes:
            # Without davg, only the report is needed, which counts neighbours without a slot too.
            self.op = EnvMat(**self.settings | ({} if self.davg else COUNTING), ntypes=ntypes)
            self.ntypes = ntypes
            self.most_by_type = _grown(self.most_by_type, ntypes)
            self.sums = _grown(self.sums, ntypes)

    def add(self, frames: Frames) -> Iterator[Frames | InputError]:
        """Yields the frames that were sound, and an error for each of the others."""
        self._fit_types()
        try:
            out = frames.compute(self.op, ["statistics"] if self.davg else [])
        except InputError as error:
            if len(frames) == 1:
                yield error
            else:
                for frame in frames.each():
                    yield from self.add(frame)
            return
        assert out.report
        self._tally(frames, out.report)
        if self.davg:
            self.sums += out.statistics
        yield frames

    def _tally(self, frames: Frames, report: Report) -> None:
        self.frames += len(frames)
        self.most = max(self.most, report.max_neighbors)
        self.most_by_type = np.maximum(self.most_by_type, report.max_neighbors_by_type)
        self.cut_rows += report.cut_rows
        if report.min_distance < self.closest.get("min_distance", np.inf):
            self.closest = {
                "min_distance": report.min_distance,
                "min_input": frames.source,
                "min_frame": frames.first + report.min_frame,
                "min_pair": [report.min_atom, report.min_other_atom],
            }

    def suggested(self, count: int) -> int:
        """DeePMD-kit's rule for "auto"."""
        ratio = AUTO_RATIO if self.cutoff.ratio is None else self.cutoff.ratio
        return 4 * ((int(ratio * count) + 3) // 4)

    def counts(self) -> dict[str, Any]:
        most = _grown(self.most_by_type, max(self.ntypes, self.types.count)).tolist()
        return {
            "max_neighbors": most,
            "sel": [self.suggested(count) for count in most],
            "max_neighbors_mixed": self.most,
            "sel_mixed": self.suggested(self.most),
        }

    def statistics(self) -> dict[str, Any]:
        davg, dstd = (each[:, 0] for each in self.op.finish_statistics(self.sums))
        return {
            "davg": (np.zeros_like(davg) if self.cutoff.zero_davg else davg).tolist(),
            "dstd": dstd.tolist(),
        }

    def shortage(self) -> str | None:
        """In words, how the given sel falls short of the counts."""
        sel, labels = self.settings.get("sel"), self.types.labels()
        if sel is None or not self.frames:
            return None
        most = self.counts()["max_neighbors"]
        if self.mixed:
            short = [f"{sum(sel)} slots for up to {self.most} neighbours"] * (sum(sel) < self.most)
        elif len(sel) < len(labels) or (self.types.fixed and len(sel) > len(labels)):
            return f"sel has {len(sel)} entries, but the types are {' '.join(labels)}"
        else:
            # A model that excludes a type gives it no slots on purpose.
            short = [
                f"{slots} slots for up to {count} neighbours of type {label}"
                for slots, count, label in zip(sel, most, labels, strict=False)
                if slots < count and (slots or not self.cutoff.excludes_types)
            ]
        within = f"within {self.settings['rcut']:g}"
        return f"sel is too small {within}: {', '.join(short)}" if short else None


def choose_sel(job: inputs.Job) -> None:
    """Turns "auto" into numbers, in a pass of its own. The next pass meets any fault again."""
    (cutoff,) = job.cutoffs
    if "sel" in cutoff.settings:
        return
    survey, fault = Survey(job, cutoff), None
    for frames in job.batches(BATCH_ATOMS):
        for found in survey.add(frames) if isinstance(frames, Frames) else [frames]:
            fault = fault or (found if isinstance(found, InputError) else None)
    if fault and not survey.frames:
        raise fault
    counts = survey.counts()
    cutoff.settings["sel"] = sel = [counts["sel_mixed"]] if survey.mixed else counts["sel"]
    job.reading.warnings.add(None, f'sel is "auto", which gives --sel {",".join(map(str, sel))}')
