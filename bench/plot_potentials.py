"""Draw the README's plot of a step's time against the number of atoms, from the JSON of
peers/lammps_runs.py and of frames_sweep."""

import argparse
import json
from pathlib import Path
from typing import Any

from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.figure import Figure

COLORS = {"deepmd": "#c9723a", "envmat, float64": "#2a6fb0", "envmat, mixed": "#3a9c6b"}


def draw(axes: Axes, points: list[tuple[float, float]], **style: Any) -> None:
    atoms, microseconds = zip(*sorted(points), strict=True)
    axes.loglog(atoms, [time / 1000 for time in microseconds], **style)


def with_kokkos(style: str) -> str:
    return style.replace("envmat", "envmat/kk").replace("deepmd", "deepmd/kk")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sweep", type=Path, help="from frames_sweep --model FILE --json")
    parser.add_argument("runs", type=Path, nargs="+", help="from lammps_runs.py, on that machine")
    parser.add_argument("-o", "--output", type=Path, required=True, help="an .svg or .png file")
    options = parser.parse_args()
    sweep = json.loads(options.sweep.read_text())
    runs = [row for path in options.runs for row in json.loads(path.read_text())]
    single = [
        row
        for row in sweep["potential"]
        if row["workload"].endswith((" x 1", "k", "m"))  # one frame, with no list
    ]

    rcParams["svg.fonttype"] = "none"
    figure = Figure(figsize=(9.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for style, color in COLORS.items():
        if whole := [(r["atoms"], r["µs a step"]) for r in runs if r["style"] == style]:
            draw(axes, whole, color=color, marker="o", label=f"LAMMPS with pair_style {style}")
        if kk := [(r["atoms"], r["µs a step"]) for r in runs if r["style"] == with_kokkos(style)]:
            draw(
                axes,
                kk,
                color=color,
                marker="s",
                linestyle="--",
                label=f"LAMMPS with pair_style {with_kokkos(style)}",
            )
        if own := [(r["atoms"], r["microseconds"]) for r in single if r["mode"] in style]:
            draw(axes, own, color=color, linestyle=":", label=f"{style}, without LAMMPS")
    axes.set(xlabel="atoms", ylabel="milliseconds a step", title=sweep["hardware"])
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(color="#e4e7ea")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False, fontsize=9)
    figure.savefig(options.output, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
