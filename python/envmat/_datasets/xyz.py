"""XYZ and extended XYZ: a count, a comment line that may hold keys, and a row for each atom."""

import functools
import itertools
import re
from collections import deque
from typing import Any, NamedTuple, TextIO

import numpy as np

from . import text
from .frames import Array, InputError
from .reading import Periodicity, Reading, periodicity
from .text import BadFrame, Found, Frame, is_count, looks_like_atom, quoted
from .type_map import MOST_TYPES, distinct, elements
from .units import Units, completed, factor, units

BLOCK_ROWS = 1 << 16  # a wrong count shows within this many lines
PLAIN = "species:S:1:pos:R:3"
TYPE_COLUMNS = ("species", "element", "symbols", "z", "numbers", "type")
FROM_VOIGT = [0, 5, 4, 5, 1, 3, 4, 3, 2]
KEY_VALUE = re.compile(
    r"""(?<![^\s,;"']) ["']? ([^\s=,;"']++) ["']? \s*+ = \s*+ (?! [^\s="']++ = )
        ( "(?:[^"\\]|\\.)*+" | '[^']*+' | \{[^}]*+\} | \[(?:[^][]|\[[^]]*+\])*+\] | \S++ )""",
    re.VERBOSE,
)
# The format has no key for units, so these are the ones that data sets use, as in energy_unit.
UNIT_KEY = re.compile(r"(?:([a-z]+?)_?)?units?|units?_([a-z]+)").fullmatch
QUANTITIES = dict.fromkeys(("length", "distance", "pos", "position", "positions"), "length")
QUANTITIES |= {"energy": "energy", "force": "force", "forces": "force", "stress": "stress"}
OTHER_LENGTH = r"bohrs?|atomic[ _]units?|a\.u|nanomet\w+|(?<![\d.] )nm"
OTHER_ENERGY = r"hartrees?|rydbergs?|kcal|kj"


class _Lines:
    """A file's lines, which can be put back."""

    def __init__(self, file: TextIO) -> None:
        self.file, self.number = file, 0
        self.waiting: deque[str] = deque()

    def take(self, count: int) -> list[str]:
        lines = [self.waiting.popleft() for _ in range(min(count, len(self.waiting)))]
        lines += itertools.islice(self.file, count - len(lines))
        self.number += len(lines)
        return lines

    def put_back(self, lines: list[str]) -> None:
        self.waiting.extendleft(reversed(lines))
        self.number -= len(lines)

    def peek(self, count: int) -> list[str]:
        """The lines from the next one that is not blank; past the end they are empty."""
        blanks = []
        while (lines := self.take(1)) and not lines[0].strip():
            blanks += lines
        lines += self.take(count - 1)
        self.put_back(blanks + lines)
        return lines + [""] * (count - len(lines))


class _Header(NamedTuple):
    cell: Array | None
    pbc: Periodicity | None
    properties: str
    by_lammps: bool
    keys: dict[str, str]
    units: Units


def _numbers(key: str, value: str, *counts: int) -> Array:
    words = re.findall(r"""[^\s,"'{}[\]]+""", value)
    if len(words) not in counts or not all(map(text.is_number, words)):
        due = " or ".join("nine" if n == 9 else str(n) for n in counts) + " numbers in quotes"
        raise BadFrame(
            f"has a bad comment line: {key}={value} is not {'a number' if counts == (1,) else due}"
        )
    return np.array(words, float)


@functools.lru_cache(16)
def _units(keys: tuple[tuple[str, str], ...], remark: str, labelled: bool) -> Units:
    """What a comment line declares with these keys. Its `remark` is the text outside any key."""
    found: dict[str, float] = {}
    for key, value in keys:
        if not (match := UNIT_KEY(key)):
            continue
        if not (name := match[1] or match[2]):
            found = {**units(value), **found}
        elif (quantity := QUANTITIES.get(name)) and (labelled or quantity == "length"):
            found[quantity] = factor(quantity, value)
    words = [OTHER_LENGTH] * ("length" not in found)
    words += [OTHER_ENERGY] * (labelled and "energy" not in found)
    if words and (word := re.search(rf"(?i)\b({'|'.join(words)})\b", remark)):
        raise ValueError(f"its comment line speaks of {word[0]}")
    if labelled and "energy" not in found and found.get("length", 1) != 1:
        raise ValueError("it declares a unit of length, but none of energy")
    return completed(found)


def _header(source: str, comment: str, reading: Reading) -> _Header:
    pairs = KEY_VALUE.findall(comment)
    # Where a key comes in two spellings, the standard's own counts.
    keys = {key.lower(): value for key, value in pairs}
    keys |= {key.lower(): value for key, value in pairs if key in ("Lattice", "Properties", "pbc")}
    cell = None
    pbc: Periodicity | None = None
    try:
        if re.search(r"\d", lattice := keys.get("lattice", "")):  # not a remark: lattice=fcc
            cell, pbc = _numbers("Lattice", lattice, 9).reshape(3, 3), (True, True, True)
        if "pbc" in keys:
            if re.search(r"(?i)\bpbc\s*=\s*[tf]\w*\s+[tf]\w*\s+[tf]\w*(\s|$)", comment):
                raise ValueError("the flags of pbc need quotes")
            pbc = periodicity(keys["pbc"])
    except ValueError as error:
        raise BadFrame(f"has a bad comment line: {error}") from error
    properties = keys.get("properties", "").strip("\"'")
    by_lammps = comment.lstrip().startswith("Atoms. Timestep:")
    if pbc is None and (":" in properties or (reading.molecules and not comment.strip())):
        pbc = (False, False, False)
    declared = tuple((key, value) for key, value in keys.items() if "unit" in key)
    try:
        factors = completed(
            reading.units or _units(declared, KEY_VALUE.sub("", comment), bool(reading.labels))
        )
    except ValueError as error:
        raise InputError(
            f"{source}: {error}; give its units of length and energy, as in --units bohr,hartree "
            "or --units angstrom,ev"
        ) from error
    return _Header(cell, pbc, properties if ":" in properties else PLAIN, by_lammps, keys, factors)


@functools.lru_cache(16)
def _layout(
    properties: str, labels: tuple[tuple[str, int], ...], prefix: str, of_values: tuple[str, ...]
) -> dict[str, Any]:
    """The arguments of `text.table` that pick the positions, types and labels from a row."""
    if not re.fullmatch(r"([^:]+:[A-Za-z]:[1-9]\d{0,5}:)+", properties.rstrip(":") + ":"):
        raise BadFrame(f"has Properties={properties}, which is not a list of NAME:TYPE:COLUMNS")
    fields = properties.lower().split(":")
    columns: dict[str, range] = {}
    width = 0
    for name, count in zip(fields[::3], fields[2::3], strict=False):
        columns.setdefault(name.strip(), range(width, width := width + int(count)))
    position = columns.get("pos") or columns.get("positions") or ()
    kinds = [name for name in TYPE_COLUMNS if len(columns.get(name, ())) == 1]
    if len(position) != 3 or not kinds:
        raise BadFrame(f"has Properties={properties}, which lacks species:S:1 or pos:R:3")
    # The last column is read only to see that the row is whole.
    dtype: list[Any] = [(kinds[0], object), ("pos", float, 3), ("last", "U1")]
    used = [columns[kinds[0]][0], *position, width - 1]
    if "z" in kinds[1:]:
        dtype, used = [*dtype, ("z", float)], [*used, columns["z"][0]]
    spellings: dict[str, tuple[str, ...]] = {
        "force": (f"{prefix}forces", f"{prefix}force"),
        "aparam": ("aparam",),
    }
    spellings["atom_value"] = tuple(prefix + name.lower() for name in of_values)
    for label, size in labels:
        for name in [name for name in spellings.get(label, ()) if name in columns][:1]:
            if len(columns[name]) != size:
                raise BadFrame(f"has {len(columns[name])} columns of {name}, not {size}")
            dtype, used = [*dtype, (label, float, (size,))], [*used, *columns[name]]
    return {
        "expected": "a name and three coordinates" if properties == PLAIN else properties,
        "dtype": np.dtype(dtype),
        "usecols": used,
        "quotechar": '"',
    }


def _could_count(numbers: list[int], ntypes: int) -> bool:
    return max(numbers) == len(numbers) < ntypes


def _types(source: str, atoms: Array, by_lammps: bool, reading: Reading) -> Array:
    types, (column, *others) = reading.types, atoms.dtype.names or ("",)
    names, local = distinct(atoms[column])
    if "z" in others and set(names) <= set(elements()):
        due = np.array([elements().index(name) for name in names])[local]
        if (due != atoms["z"]).any():
            raise BadFrame("has species that its column Z contradicts; remove the wrong column")
    if not all(map(is_count, names)) or (types.lists(names) and not types.numbered):
        return types.by_name(source, types.spelled(names), local)
    numbers = [int(name) for name in names]
    symbols = [elements()[n] if n < len(elements()) else str(n) for n in numbers]
    if column in ("z", "numbers"):
        return types.by_name(source, symbols, local)
    # Species that are numbers are LAMMPS's types in some files, and atomic numbers in others.
    counted = np.array(numbers)[local]
    if min(numbers) > 0 and types.numbered:
        return types.by_hints(source, counted)
    as_types = min(numbers) > 0 and max(numbers) <= (types.count if types.fixed else MOST_TYPES)
    if as_types and (by_lammps or column == "type"):
        return types.by_hints(source, counted)
    if types.lists(symbols):
        # In a map of the whole periodic table the two agree, but LAMMPS's type 1 is seldom H.
        agree = as_types and symbols == [types.names[n - 1] for n in numbers]
        if as_types and (not agree or (types.borrowed and _could_count(numbers, types.count))):
            raise InputError(
                f"{source}: its species {' '.join(names)} may be type numbers or atomic numbers; "
                "name the numbers from 1 on with --elements"
            )
        return types.by_name(source, symbols, local)
    if types.fixed and as_types:
        return types.by_hints(source, counted)
    order = np.argsort(numbers)
    return types.by_name(source, [names[k] for k in order], np.argsort(order)[local])


def _labels(header: _Header, atoms: Array, reading: Reading) -> dict[str, Array]:
    wanted, keys, prefix = reading.labels, header.keys, reading.prefix.lower()
    labels = {name: atoms[name] for name in wanted if name in (atoms.dtype.names or ())}
    for name, key in (
        ("energy", f"{prefix}energy"),
        ("virial", f"{prefix}virial"),
        ("value", prefix + reading.value_name.lower()),
        ("fparam",) * 2,
        ("charge_spin",) * 2,
    ):
        if name in wanted and key in keys:
            labels[name] = _numbers(key, keys[key], wanted[name])[None]
    for name, quantity in {"energy": "energy", "virial": "energy", "force": "force"}.items():
        if name in labels:
            labels[name] = labels[name] * header.units[quantity]
    key = f"{prefix}stress"
    if "virial" in wanted.keys() - labels.keys() and key in keys and header.cell is not None:
        stress = _numbers(key, keys[key], 6, 9) * header.units["stress"]
        full = stress[FROM_VOIGT] if len(stress) == 6 else stress
        if volume := abs(np.linalg.det(header.cell * header.units["length"])):
            labels["virial"] = -volume * full[None]
    return labels


def _cell_rows(lines: _Lines, header: _Header) -> _Header:
    """ADF gives the periodic vectors after the atoms, as VEC1 to VEC3."""
    cell, axes = np.zeros((3, 3)), 0
    while axes < 3 and lines.peek(1)[0].split()[:1] == [f"VEC{axes + 1}"]:
        layout = {"dtype": [("vector", float, 3)], "usecols": (1, 2, 3)}
        cell[axes] = text.table(lines.take(1), [lines.number], "a vector", **layout)["vector"][0]
        axes += 1
    return header._replace(cell=cell, pbc=(True, axes > 1, axes > 2)) if axes else header


def _frame(source: str, lines: _Lines, taken: list[str], reading: Reading) -> Frame:
    """Reads on from the count, which is in `taken`, and adds the frame's lines to that."""
    count = int(taken[0])
    taken += lines.take(1)
    text.check_count(count)
    if count and (len(taken) == 1 or not taken[1].endswith("\n")):
        raise BadFrame("is truncated in its header")
    header = _header(source, "".join(taken[1:]), reading)
    layout = _layout(
        header.properties,
        tuple(reading.labels.items()),
        reading.prefix.lower(),
        reading.spellings("atom_value"),
    )
    blocks = [np.empty(0, layout["dtype"])]
    for done in range(0, count, BLOCK_ROWS):
        start, wanted = lines.number + 1, min(count - done, BLOCK_ROWS)
        taken += (rows := lines.take(wanted))
        if len(rows) < wanted:
            raise BadFrame(f"is truncated: the file ends before the last of its {count} atoms")
        blocks.append(text.table(rows, range(start, start + wanted), **layout))
    atoms = blocks[1] if len(blocks) == 2 else np.concatenate(blocks)
    if not is_count(lines.peek(1)[0]):
        header = _cell_rows(lines, header)
        following, second = lines.peek(2)
        if looks_like_atom(following):
            raise BadFrame(f"has more atoms than the {count} that its header gives")
        if looks_like_atom(second) and not is_count(following):
            raise BadFrame("is truncated: its last line runs into the next frame")
    if count and not taken[-1].endswith("\n"):
        text.check_last_number(taken[2:])
    pbc = reading.periodic(source, header.pbc, header.cell)
    if header.cell is None and any(pbc):
        raise BadFrame("is periodic according to its pbc, but has no Lattice")
    atype = _types(source, atoms, header.by_lammps, reading) if count else np.empty(0, np.int32)
    cell = np.zeros((3, 3)) if header.cell is None else header.cell
    length = header.units["length"]
    return Frame(atoms["pos"] * length, atype, cell * length, pbc, _labels(header, atoms, reading))


def _skip_to_frame(lines: _Lines, passed: list[str], sizes: set[int]) -> None:
    """Stops before the next count. A run that was appended to a cut line has its count at the end
    of that line; it is recognised if its first frame has one of the `sizes`."""
    recent = deque(passed, maxlen=min(max(sizes, default=0), text.MOST_ATOMS) + 2)
    while (line := lines.take(1)) and not is_count(line[0]):
        recent += line
    lines.put_back(line)
    tail = list(recent)
    for size in sizes:
        if 0 < size <= len(tail) - 2:
            cut, comment, *rows = tail[-size - 2 :]
            joined = cut.endswith(f"{size}\n") and cut.strip() != str(size)
            if joined and not looks_like_atom(comment) and all(map(looks_like_atom, rows)):
                lines.put_back([f"{size}\n", comment, *rows])
                return


def read(source: str, file: TextIO, reading: Reading) -> Found:
    lines = _Lines(file)
    last_size: set[int] = set()
    while taken := lines.take(1):
        start = lines.number
        if not taken[0].strip():
            continue
        if not is_count(taken[0]):
            _skip_to_frame(lines, taken, last_size)
            more = f"; it is left out up to line {lines.number}" if lines.number > start else ""
            yield InputError(
                f"{source}: line {start} should hold a number of atoms, "
                f"but is {quoted(taken[0])}{more}"
            )
            continue
        try:
            frame = _frame(source, lines, taken, reading)
        except BadFrame as fault:
            # A number in the comment's place is the next frame's count, unless atoms follow it.
            own = 2 if len(taken) > 2 and looks_like_atom(taken[2]) else 1
            lines.put_back(taken[own:])
            _skip_to_frame(lines, taken[:own], {int(taken[0]), *last_size})
            yield BadFrame(f"{fault} (lines {start} to {max(start, lines.number)} are left out)")
        else:
            last_size = {len(frame.atype)}
            yield frame
