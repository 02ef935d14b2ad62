"""VASP's POSCAR and CONTCAR files, with or without a line of species."""

import contextlib
import itertools
import re
from pathlib import Path
from typing import TextIO

import numpy as np

from . import text
from .frames import Array, InputError
from .reading import Reading
from .text import BadFrame, Found, Frame, is_count, is_number, looks_like_atom, quoted
from .type_map import elements


def _words(line: str) -> list[str]:
    return re.split("[!#]", line)[0].split()


def _vectors(lines: list[str], start: int, count: int, expected: str) -> Array:
    rows = [re.split("[!#]", line)[0] for line in lines[start : start + count]]
    numbers = range(start + 1, start + count + 1)
    layout = {"dtype": [("vector", float, 3)], "usecols": (0, 1, 2)}
    return text.table(rows, numbers, expected, **layout)["vector"]


def _scale(line: str, cell: Array) -> Array:
    """One factor, one for each Cartesian axis, or minus the volume."""
    scale = np.array([*itertools.takewhile(is_number, _words(line)[:3])], float)
    if len(scale) == 1 and scale[0] < 0 and (volume := abs(np.linalg.det(cell))):
        scale = np.cbrt(-scale / volume)
    if len(scale) not in (1, 3) or (scale <= 0).any():
        raise BadFrame(f"should have one scale or three in line 2, but has {quoted(line)}")
    return scale


def _species(lines: list[str]) -> tuple[list[str], list[int], int]:
    """The names, if any, the counts, and the place of the next line. Long lists take several."""
    names: list[str] = []
    counts: list[int] = []
    place = 5
    while place < len(lines) and (not counts or len(counts) < len(names)):
        words = _words(lines[place])
        numbers = [*itertools.takewhile(is_count, words)]
        if not words or (not numbers and (counts or is_number(words[0]))):
            break
        counts += map(int, numbers)
        names += [] if numbers else words
        place += 1
    if not counts or len(names) not in (0, len(counts)):
        raise BadFrame(f"has {len(names)} species and {len(counts)} counts from line 6 on")
    return names, counts, place


def _is_velocities(lines: list[str], count: int) -> bool:
    """Whether these lines are what VASP writes after the positions of a run."""
    if lines[0].lstrip()[:1].lower() == "l":  # the lattice's velocities
        lines = lines[8:]
    if not any(map(_words, lines)):
        return True
    if len(mode := _words(lines[0])) > 1 or "".join(mode)[:1].lower() not in "cdk":
        return False
    rows = [words for words in map(_words, lines[1:]) if words]
    numeric = all(is_number(word) or word == "NaN" for words in rows for word in words)
    # The predictor's block starts with a single number.
    widths = [len(words) for words in rows[: count + 1]]
    return numeric and widths in ([], [3] * count, [3] * count + [1])


def _types(source: str, title: str, names: list[str], counts: list[int], reading: Reading) -> Array:
    types, local = reading.types, np.repeat(np.arange(len(counts)), counts)
    if not names and not types.numbered and any(Path(source).parent.glob("[PO][OU]TCAR*")):
        from ase.io import ParseError
        from ase.io.vasp import atomtypes_outpot

        with contextlib.suppress(ParseError, IndexError, UnicodeError, EOFError):
            names = atomtypes_outpot(source, len(counts))
    if names:
        # VASP may write the potential's label and hash: Na_pv/6a2f546d.
        bare = [re.split("[_/]", name)[0] for name in names]
        if bare != names and not types.lists(names) and set(bare) <= set(elements()):
            names = bare
        return types.by_name(source, types.spelled(names), local)
    # By an old custom the title lists the species: "O H" or "O64 H128", but "H2O" shows no order.
    remarks = {
        number: word.removesuffix(str(count))
        for number, (word, count) in enumerate(zip(title.split(), counts, strict=False), 1)
    }
    return types.by_hints(source, local + 1, remarks, {}, len(counts))


def read(source: str, file: TextIO, reading: Reading) -> Found:
    lines = list(itertools.islice(file, 256))
    if len(lines) < 8:
        raise BadFrame(f"is truncated: the file ends at line {len(lines)}")
    cell = _vectors(lines, 2, 3, "a cell vector")
    scale = _scale(lines[1], cell)
    names, counts, place = _species(lines)
    text.check_count(count := sum(counts))
    place += "".join(lines[place : place + 1]).lstrip()[:1].lower() == "s"  # selective dynamics
    start, end = place + 1, place + 1 + count
    # Velocities and the predictor take up to four more lines for each atom.
    lines += itertools.islice(file, 5 * count + 256)
    if len(lines) < end:
        raise BadFrame(f"is truncated: the file ends before the last of its {count} atoms")
    if (mode := lines[place].lstrip()[:1].lower()) not in "cdkf":
        raise BadFrame(f"has {quoted(lines[place])} in line {start}, not Direct or Cartesian")
    coord, cell = _vectors(lines, start, count, "three coordinates"), cell * scale
    rest = lines[end:]
    trajectory = "configuration" in lines[place].lower()
    stray = any(map(_words, rest)) and (trajectory or not _is_velocities(rest, count))
    if stray and looks_like_atom(rest[0]):
        raise BadFrame(f"has more atoms than the {count} that its header gives")
    if stray and any(map(looks_like_atom, rest)):
        raise BadFrame(
            f"is followed by further frames, or by incomplete velocities, after line {end}; "
            "a POSCAR holds one frame, so convert a trajectory to extended XYZ"
        )
    if count and not lines[end - 1].endswith("\n"):
        text.check_last_number(lines[start:end])
    pbc = reading.periodic(source, (True, True, True), cell)
    atype = _types(source, lines[0], names, counts, reading)
    yield Frame(coord * scale if mode in ("c", "k") else coord @ cell, atype, cell, pbc)
    if stray or any(map(_words, file)):
        yield InputError(f"{source}: the text after line {end} is no part of a POSCAR")
