"""LAMMPS's text dumps, of the styles atom and custom."""

import functools
from collections.abc import Iterator
from typing import NamedTuple, TextIO

import numpy as np

from . import lammps, text
from .frames import Array, InputError
from .reading import Periodicity, Reading
from .text import BadFrame, Found, Frame, quoted
from .type_map import TypeMap, distinct, elements_by_mass
from .units import Units

MARK = "ITEM:"
ITEMS = ("UNITS", "TIME", "TIMESTEP", "NUMBER OF ATOMS", "BOX BOUNDS", "ATOMS")  # in their order
POSITIONS = [tuple(axis + suffix for axis in "xyz") for suffix in ("", "s", "u", "su")]
FORCES = ("fx", "fy", "fz")
USED = {"id": "i8", "mass": "f8", "type": "O", "typelabel": "O", "element": "O"}


class _Item(NamedTuple):
    line: int
    words: list[str]
    """Those of the heading, after the item's name."""
    rows: list[str]
    unfinished: str
    """What follows the last line end."""


def _pieces(file: TextIO) -> Iterator[str]:
    """The text between the marks. They need not start a line: a run may be appended to a cut."""
    parts = []
    while block := file.read(1 << 20):
        first, *others = (block + file.readline()).split(MARK)
        parts.append(first)
        for piece in others:
            yield "".join(parts)
            parts = [piece]
    yield "".join(parts)


def _snapshots(source: str, file: TextIO) -> Iterator[tuple[dict[str, _Item], bool] | InputError]:
    """Each frame's items, and whether the file ends with them. No count is relied on."""
    pieces = _pieces(file)
    before = next(pieces)
    if before.strip():
        yield InputError(f"{source}: it starts with {quoted(before[:200])} instead of {MARK}")
    line, rank, items = before.count("\n") + 1, -1, dict[str, _Item]()
    for piece in pieces:
        heading, *rows = piece.split("\n")
        words = heading.split()
        if words[:3] == ["NUMBER", "OF", "ENTRIES"]:
            raise InputError(f"{source} comes from `dump local`, and holds no atoms")
        name = next((n for n in ITEMS if words[: n.count(" ") + 1] == n.split()), "")
        place = ITEMS.index(name) if name else rank
        if items and (place <= rank if name else not rows and rank >= ITEMS.index("ATOMS")):
            yield items, False
            items = {}
        unfinished = rows.pop().strip() if rows else MARK
        items[name] = _Item(line, words[name.count(" ") + 1 :], rows, unfinished)
        line, rank = line + piece.count("\n"), len(ITEMS) if unfinished else place
    if items:
        yield items, True


def _box(item: _Item) -> tuple[Array, Periodicity | None]:
    rows = [row for row in item.rows if row.strip()]
    if len(rows) != 3:
        raise BadFrame(f"has {len(rows)} lines of box bounds after line {item.line}, not 3")
    flags = [word for word in item.words if set(word) <= set("pfsm")]
    tilts = [word for word in item.words if word in ("xy", "xz", "yz")]
    width = 4 if "abc" in item.words else 3 if tilts or len(rows[0].split()) == 3 else 2
    lines = range(item.line + 1, item.line + 4)
    box = text.table(rows, lines, f"{width} numbers", dtype=[("row", float, width)])["row"]
    pbc = tuple("p" in flag for flag in flags) if len(flags) == 3 else None
    if width == 4:  # general triclinic: a vector and a coordinate of the origin
        return box[:, :3], pbc
    order = tilts if len(set(tilts)) == 3 else ["xy", "xz", "yz"]
    xy, xz, yz = (box[order.index(name), 2] if width == 3 else 0 for name in ("xy", "xz", "yz"))
    # The bounds enclose the tilted cell.
    x, y, z = box[:, 1] - box[:, 0]
    x, y = x - abs(xy) - abs(xz), y - abs(yz)
    if min(x, y, z) < 0:
        raise BadFrame(f"has box bounds after line {item.line} that give a negative length")
    return np.array([[x, 0, 0], [xy, y, 0], [xz, yz, z]]), pbc


@functools.lru_cache(16)
def _layout(columns: tuple[str, ...], forces: bool) -> tuple[np.dtype[np.void], tuple[str, ...]]:
    position = next((names for names in POSITIONS if set(names) <= set(columns)), None)
    if position is None:
        raise BadFrame(f"has no three coordinates among its columns: {' '.join(columns)}")
    if not (USED.keys() - {"id"}) & set(columns):
        raise BadFrame(f"has no type or element among its columns: {' '.join(columns)}")
    kinds = USED | dict.fromkeys(position + FORCES * forces, "f8")
    fields = [
        (name, kinds.pop(name)) if name in kinds else (f"unused {k}", "U1")
        for k, name in enumerate(columns)
    ]
    return np.dtype(fields), position


def _lacks_elements(source: str, atoms: Array, numbers: Array | None, types: TypeMap) -> bool:
    """Without `dump_modify element`, LAMMPS calls every atom C. So that name counts only where
    nothing else fits, and the types' numbers only where the type map has no C."""
    if numbers is None:
        return False
    if types.numbered or "mass" in (atoms.dtype.names or ()):
        return True
    if types.fixed and "C" not in types.names:
        return True
    if types.names == ["C"] and types.fixed or not types.fixed and not np.ptp(numbers):
        return False
    if types.fixed and (numbers == types.names.index("C") + 1).all():
        return False
    raise InputError(
        f"{source} calls every atom C, as LAMMPS does without `dump_modify element`; name its "
        "types in their order with --elements"
    )


def _types(source: str, atoms: Array, reading: Reading) -> Array:
    types, columns = reading.types, atoms.dtype.names or ()
    numbers, namings = None, []
    if "type" in columns:
        words, local = distinct(atoms["type"])
        if all(map(lammps.is_label, words)):
            namings.append((words, local))
        else:
            numbers = np.array([lammps.type_number(word) for word in words])[local]
    if "typelabel" in columns:
        namings.append(distinct(atoms["typelabel"]))
    if "element" in columns:
        words, local = distinct(atoms["element"])
        if words != ["C"] or not (namings or _lacks_elements(source, atoms, numbers, types)):
            namings.insert(0, (types.spelled(words), local))
    if numbers is not None and types.numbered:
        return types.by_hints(source, numbers)
    if namings:
        names, local = next((each for each in namings if types.lists(each[0])), namings[0])
        if numbers is None or types.fixed:
            return types.by_name(source, names, local)
        order = np.argsort(numbers[np.unique(local, return_index=True)[1]], kind="stable")
        return types.by_name(source, [names[k] for k in order], np.argsort(order)[local])
    if "mass" not in columns:
        assert numbers is not None
        return types.by_hints(source, numbers)
    if numbers is not None:
        masses = dict(zip(numbers.tolist(), atoms["mass"].tolist(), strict=True))
        return types.by_hints(source, numbers, {}, masses)
    values, local = distinct(atoms["mass"])
    names = list(elements_by_mass(dict(enumerate(map(float, values)))).values())
    if len(names) < len(values):
        raise InputError(f"{source} has no types, and its masses do not tell the elements")
    return types.by_name(source, names, local)


def _atom_rows(items: dict[str, _Item], last: bool) -> tuple[list[str], list[int], list[str]]:
    """The rows of the atoms, their line numbers, and any other text that follows them."""
    for name in ITEMS[3:]:
        if name not in items or items[name].unfinished == MARK:
            start = min(item.line for item in items.values())
            raise BadFrame(f"is truncated in its header, from line {start}: it has no {name}")
    given, item = "".join(row + " " for row in items["NUMBER OF ATOMS"].rows), items["ATOMS"]
    if not text.is_count(given):
        raise BadFrame(f"has {quoted(given)} as its number of atoms")
    text.check_count(count := int(given))
    lines = [k for k, row in enumerate(item.rows, item.line + 1) if row and not row.isspace()]
    rows = item.rows if len(lines) == len(item.rows) else [*filter(str.strip, item.rows)]
    if item.unfinished and (last or len(rows) >= count):
        rows, lines = [*rows, item.unfinished], [*lines, item.line + len(item.rows) + 1]
    if len(rows) < count:
        raise BadFrame(f"is truncated after {len(rows)} of its {count} atoms")
    if any(map(text.looks_like_atom, rows[count:])):
        raise BadFrame(f"has more atoms than the {count} that its header gives")
    return rows[:count], lines[:count], rows[count:]


def _frame(
    source: str, items: dict[str, _Item], last: bool, units: Units, reading: Reading
) -> Found:
    rows, lines, stray = _atom_rows(items, last)
    columns = items["ATOMS"].words
    forces = "force" in reading.labels and set(FORCES) <= set(columns)
    dtype, position = _layout(tuple(columns), forces)
    atoms = lammps.in_order_of_id(text.table(rows, lines, " ".join(columns), dtype=dtype))
    if items["ATOMS"].unfinished and not stray:
        text.check_last_number(rows)
    cell, stated = _box(items["BOX BOUNDS"])
    cell = cell * units["length"]
    coord = np.stack([atoms[name] for name in position], axis=1)
    pbc = reading.periodic(source, stated, cell)
    atype = _types(source, atoms, reading) if rows else np.empty(0, np.int32)
    labels = (
        {"force": np.stack([atoms[name] for name in FORCES], 1) * units["force"]} if forces else {}
    )
    coord = coord @ cell if "s" in position[0] else coord * units["length"]
    yield Frame(coord, atype, cell, pbc, labels)
    if len(stray) == 1 and MARK.startswith(stray[0]):
        yield BadFrame("is truncated in its first line")
    elif stray:
        line = lines[-1] if lines else items["ATOMS"].line
        yield InputError(f"{source}: the text after line {line} is no frame: {quoted(stray[0])}")


def read(source: str, file: TextIO, reading: Reading) -> Found:
    units = reading.lammps_units(source, None)
    for snapshot in _snapshots(source, file):
        if isinstance(snapshot, InputError):
            yield snapshot
            continue
        # LAMMPS writes the units before a run's first frame only.
        if (item := snapshot[0].get("UNITS")) and (style := "".join(item.rows).strip()):
            units = reading.lammps_units(source, style)
        try:
            yield from _frame(source, *snapshot, units, reading)
        except BadFrame as fault:
            yield fault
