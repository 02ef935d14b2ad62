"""The options that the commands share, and the frames and descriptor that they name."""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from .._datasets import sources
from .._datasets.frames import Frames, InputError, Warnings
from .._datasets.lammps_data import STYLES
from .._datasets.reading import Reading, periodicity
from .._datasets.type_map import TypeMap
from .._datasets.units import units
from . import params
from .params import Cutoff

SETTINGS = ("rcut", "rcut_smth", "sel", "selection", "protection", "exponential", "radial_only")


def names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def counts(text: str) -> list[int]:
    return [int(word) for word in names(text)]


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("descriptor").add_argument
    add(
        "--params",
        type=Path,
        metavar="FILE",
        help="DeePMD-kit's input, in JSON or YAML; options override it",
    )
    add("--rcut", type=float, help="the cutoff")
    add("--rcut-smth", type=float, help="where the switch starts to fall")
    add("--sel", type=counts, metavar="N,N", help="slots for each type, or in all if mixed")
    add("--selection", choices=("by_type", "pooled", "mixed"), help="default: by_type")
    add("--protection", type=float, help="added to r in denominators")
    add("--exponential", action="store_true", default=None, help="use the exponential switch")
    add("--radial-only", action="store_true", default=None, help="one column instead of four")
    add_reading_options(parser, "as they are met")
    add_engine_options(parser)


def add_engine_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--backend", choices=("cpu", "cuda", "reference"), default="cpu", help="default: cpu")
    add("--threads", type=int, default=0, help="default: all")


def add_reading_options(parser: argparse.ArgumentParser, types: str) -> None:
    add = parser.add_argument_group("reading").add_argument
    add("--type-map", type=names, metavar="O,H", help=f"the types in order; default: {types}")
    add("--format", choices=sources.FORMATS, help="of input files; default: by their names")
    add(
        "--pbc",
        type=periodicity,
        metavar="T,T,F",
        help="the periodicity along each cell vector; default: what the input says",
    )
    add(
        "--elements",
        type=names,
        default=(),
        metavar="O,H,H",
        help="the names of the types 1, 2, 3 and so on in files that number them",
    )
    add(
        "--units",
        type=units,
        metavar="UNITS",
        help="of XYZ and LAMMPS files, such as real or bohr,hartree; default: what they declare",
    )
    add(
        "--atom-style",
        choices=sorted(STYLES),
        metavar="STYLE",
        help="of LAMMPS data files; default: the comment after Atoms",
    )


def read_reading(options: argparse.Namespace, type_map: list[str] | None) -> Reading:
    """`type_map` is a model's; the option overrides it."""
    borrowed = options.type_map is None
    types = TypeMap(type_map if borrowed else options.type_map, borrowed, options.elements)
    given = {name: getattr(options, name) for name in ("format", "pbc", "atom_style", "units")}
    return Reading(types, Warnings(), **given)


def batches(paths: list[Path], reading: Reading, atoms: int) -> Iterator[Frames | InputError]:
    """Batches of about that many atoms, with each fault in its place among them. Progress is
    shown after a second, on a terminal only."""
    with tqdm(unit=" frames", delay=1, disable=None, leave=False) as progress:
        for found in sources.read(paths, reading, atoms):
            yield found
            progress.update(len(found) if isinstance(found, Frames) else 0)


@dataclass(frozen=True)
class Job:
    paths: list[Path]
    reading: Reading
    cutoffs: list[Cutoff]
    engine: dict[str, Any]
    """EnvMat's arguments that do not change its results."""

    def batches(self, atoms: int) -> Iterator[Frames | InputError]:
        return batches(self.paths, self.reading, atoms)


def _check_matrix(path: Path | None, cutoff: Cutoff) -> None:
    if not cutoff.has_matrix:
        raise InputError(
            f"{path}: envmat can count this model's neighbours, but does not compute its "
            "environment matrix; give --rcut, --rcut-smth and --sel in place of --params"
        )
    if cutoff.excludes_types:
        raise InputError(f"{path}: exclude_types is supported only by `envmat stat` without --davg")
    for name in ("rcut_smth", "sel"):
        if name not in cutoff.settings and not (name == "sel" and cutoff.ratio is not None):
            raise InputError(f"give --{name.replace('_', '-')}")


def _reorder_sel(cutoff: Cutoff, places: list[int], type_map: list[str]) -> None:
    """Slots belong to their type, in whatever order --type-map lists the types."""
    sel = cutoff.settings.get("sel", ())
    if cutoff.settings.get("selection") != "mixed" and len(sel) == len(type_map) == len(places):
        cutoff.settings["sel"] = [sel[place] for place in places]


def read_job(options: argparse.Namespace, paths: list[Path], matrix: bool) -> Job:
    """With `matrix`, the options have to define one environment matrix, and not only cutoffs."""
    path = options.params
    cutoffs, type_map = params.read(path) if path else ([Cutoff("", {})], None)
    reading = replace(read_reading(options, type_map), counts_only=not matrix, molecules=True)
    if type_map and options.type_map and set(options.type_map) <= set(type_map):
        for cutoff in cutoffs:
            _reorder_sel(cutoff, [type_map.index(name) for name in options.type_map], type_map)
    typed = {name: value for name in SETTINGS if (value := getattr(options, name)) is not None}
    if len(cutoffs) > 1 and (matrix or typed):
        listed = ", ".join(f"{cutoff.settings['rcut']:g}" for cutoff in cutoffs)
        if "rcut" not in typed:
            raise InputError(
                f"{path} has several cutoffs ({listed}), but this needs one; describe that one "
                "with --rcut and the other options"
            )
        if matrix and any(cutoff.excludes_types for cutoff in cutoffs):
            _check_matrix(path, Cutoff("", {}, excludes_types=True))
        reading.warnings.add(str(path), f"--rcut replaces its descriptors (cutoffs {listed})")
        cutoffs = [Cutoff("", {})]
    cutoffs[0].settings |= typed
    if "rcut" not in cutoffs[0].settings:
        raise InputError("give --rcut")
    if matrix:
        _check_matrix(path, cutoffs[0])
    elif any(cutoff.excludes_types for cutoff in cutoffs):
        reading.warnings.add(
            str(path), "the pairs of its exclude_types are counted too, because they take slots"
        )
    return Job(paths, reading, cutoffs, {"backend": options.backend, "threads": options.threads})


def count_types(settings: dict[str, Any], types: TypeMap) -> int:
    """The ntypes that goes with the settings and the types met so far."""
    if settings.get("selection") == "mixed":
        return max(types.count, 1)
    slots = len(settings["sel"])
    if types.count > slots or (types.fixed and types.count < slots):
        raise InputError(
            f"--sel has {slots} entries, but the types are {' '.join(types.labels())}; "
            "give one for each, or --selection mixed"
        )
    return slots
