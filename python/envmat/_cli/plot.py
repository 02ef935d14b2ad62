"""The commands' figures."""

import io
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from .._datasets.frames import Array, Frames, InputError
from .._operator import EnvMat
from .destinations import Destination

BINS = 120
MAKER = "envmat, with Matplotlib"


def _is_plot(file: BinaryIO) -> bool:
    return file.read(5).startswith((b"\x89PNG", b"<?xml", b"%PDF")) and (
        MAKER.encode() in file.read(1 << 26)
    )


def _checked(path: Path, used: list[Path]) -> Destination:
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--plot {path}: the name must end in .png, .svg or .pdf")
    return Destination("--plot", path, _is_plot, used)


def _save(figure: Any, target: Destination) -> None:
    kind, content = target.path.suffix[1:].lower(), io.BytesIO()
    maker = {"Software" if kind == "png" else "Creator": MAKER}
    figure.savefig(content, format=kind, metadata=maker)
    target.write(content.getvalue())


class Histograms:
    """Of neighbour counts and distances, by the neighbour's type."""

    def __init__(self, path: Path, used: list[Path], settings: dict[str, Any]) -> None:
        self.target, self.rcut = _checked(path, used), settings["rcut"]
        self.settings = {
            k: v for k, v in settings.items() if k in ("protection", "backend", "threads")
        }
        self.counts: dict[int, Counter[int]] = defaultdict(Counter)
        self.distances: dict[int, Array] = defaultdict(lambda: np.zeros(BINS, int))
        self.atoms = 0

    def add(self, frames: Frames, ntypes: int, most: int) -> None:
        out = frames.compute(
            EnvMat(self.rcut, 0, most, ntypes=ntypes, **self.settings), ["ntype", "rij"]
        )
        self.atoms += int((frames.atype >= 0).sum())
        for kind in np.unique(frames.atype[frames.atype >= 0]).tolist():
            chosen = out.ntype == kind
            self.counts[kind].update(filter(None, chosen.sum(1).tolist()))
            distances = np.linalg.norm(out.rij[chosen], axis=1).clip(max=self.rcut)
            self.distances[kind] += np.histogram(distances, BINS, (0, self.rcut))[0]

    def draw(self, labels: list[str]) -> None:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(9, 3.5), layout="constrained")
        left, right = figure.subplots(1, 2)
        for kind, counts in sorted(self.counts.items()):
            atoms = [counts[n] for n in range(max(counts, default=0) + 1)]
            atoms[0] = self.atoms - counts.total()
            left.stairs(atoms, np.arange(len(atoms) + 1) - 0.5, label=labels[kind])
            right.stairs(self.distances[kind], np.linspace(0, self.rcut, BINS + 1))
        left.set(xlabel=f"neighbours within {self.rcut:g}", ylabel="atoms")
        right.set(xlabel="distance", ylabel="neighbours", yscale="symlog")
        figure.legend(title="neighbour", loc="outside right upper", frameon=False)
        _save(figure, self.target)


class Parity:
    """A model's values against their labels. Of many points, it keeps an even sample and the
    largest errors."""

    SAMPLE, OUTLIERS = 20_000, 500

    def __init__(self, path: Path, used: list[Path]) -> None:
        self.target, self.random = _checked(path, used), np.random.default_rng(0)
        self.points: dict[str, Array] = defaultdict(lambda: np.empty((3, 0)))

    def add(self, title: str, label: Array, value: Array) -> None:
        new = label.ravel(), value.ravel(), self.random.random(label.size)
        x, y, lot = points = np.hstack([self.points[title], new])
        if len(lot) > self.SAMPLE:
            sample = np.argpartition(lot, self.SAMPLE)[: self.SAMPLE]
            outliers = np.argpartition(-np.abs(y - x), self.OUTLIERS)[: self.OUTLIERS]
            points = points[:, np.union1d(sample, outliers)]
        self.points[title] = points

    def draw(self) -> None:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(4 * len(self.points), 4), layout="constrained", dpi=150)
        for place, (title, (x, y, _)) in enumerate(self.points.items(), 1):
            axes = figure.add_subplot(1, len(self.points), place)
            ends = [min(x.min(), y.min()), max(x.max(), y.max())]
            axes.plot(ends, ends, color="gray", linewidth=0.8)
            axes.plot(x, y, ".", markersize=3, rasterized=True)
            axes.set(title=title, xlabel="label", ylabel="model", box_aspect=1)
            axes.locator_params(nbins=4)
            axes.ticklabel_format(useOffset=False)
        _save(figure, self.target)
