"""LAMMPS's data files: a title, a header, and sections, of which Atoms holds the frame."""

import contextlib
import itertools
import re
from dataclasses import dataclass, field
from typing import TextIO

import numpy as np

from . import lammps, text
from .frames import Array
from .reading import Reading
from .text import BadFrame, Found, Frame, is_count, is_number, quoted
from .type_map import distinct

# The columns of each atom_style; three image flags may follow. "..." stands for any number.
_STYLES = {
    "atomic apip oxdna": "id type x y z",
    "angle bond molecular": "id molecule type x y z",
    "full amoeba": "id molecule type q x y z",
    "charge": "id type q x y z",
    "spin": "id type x y z spx spy spz sp",
    "dipole": "id type q x y z mux muy muz",
    "sphere": "id type diameter density x y z",
    "bpm/sphere": "id molecule type diameter density x y z",
    "ellipsoid body": "id type flag mass x y z",
    "line tri": "id molecule type flag density x y z",
    "dielectric": "id molecule type q x y z mux muy muz area ed em epsilon curvature",
    "dpd": "id type theta x y z",
    "edpd": "id type temperature cv x y z",
    "mdpd": "id type rho x y z",
    "electron": "id type q spin radius x y z",
    "wavepacket": "id type q spin radius tag re im x y z",
    "peri": "id type volume density x y z",
    "rheo": "id type status rho x y z",
    "rheo/thermal": "id type status rho energy x y z",
    "sph": "id type rho energy cv x y z",
    "smd": "id type molecule volume mass kernel contact x0 y0 z0 x y z",
    "template": "id molecule index atom type x y z",
    "hybrid tdpd": "id type x y z ...",
}
STYLES = {name: columns.split() for names, columns in _STYLES.items() for name in names.split()}
# The columns that help to tell the style of a file that names none.
POSITIVE, WHOLE = (
    ("density", "mass", "volume", "rho", "cv"),
    ("molecule", "flag", "index", "status"),
)
NUMBERS = dict.fromkeys(("x", "y", "z", "ix", "iy", "iz", "spx", "spy", "spz"), "f8")
BOX_LINES = {"xlo xhi": 2, "ylo yhi": 2, "zlo zhi": 2}
BOX_LINES |= dict.fromkeys(("xy xz yz", "avec", "bvec", "cvec", "abc origin"), 3)
is_first_section = re.compile(
    "atoms|masses|.* (coeffs|labels)|bonds|angles|dihedrals|impropers|velocities"
).fullmatch


@dataclass
class _Section:
    comment: str = ""
    rows: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    unfinished: bool = False


def _sections(file: TextIO) -> dict[str, _Section]:
    """By name in lower case; the header is "". No count is relied on."""
    name, section = "", _Section()
    sections = {name: section}
    for number, line in enumerate(file, 2):
        row, _, remark = line.partition("#")
        if not (row := row.strip()):
            continue
        if row[0].isalpha() and not is_number(row.split()[-1]):
            heading = " ".join(row.lower().split())
            if heading == "atoms" and heading in sections:
                raise BadFrame(f"has a second Atoms section at line {number}; give each its file")
            if name or is_first_section(heading):
                name, section = heading, _Section(remark.strip())
                sections[name] = section
            continue
        if name in ("", "atoms", "masses", "atom type labels"):
            section.rows.append(row)
            section.lines.append(number)
            section.remarks.append(remark.strip())
            section.unfinished = line.endswith(row)
    return sections


def _header(section: _Section) -> dict[str, list[float]]:
    header: dict[str, list[float]] = {}
    for line, row in zip(section.lines, section.rows, strict=True):
        words = row.lower().split()
        values = [float(word) for word in itertools.takewhile(is_number, words)]
        key = " ".join(words[len(values) :])
        counts = len(values) == 1 and is_count(words[0]) and re.fullmatch("[a-z ]+", key)
        sound = len(values) == BOX_LINES[key] if key in BOX_LINES else counts
        if not sound or header.setdefault(key, values) != values:
            raise BadFrame(f"has a bad or repeated header line, line {line}: {quoted(row)}")
    return header


def _cell(header: dict[str, list[float]]) -> Array:
    """An axis without bounds gets no vector."""
    if header.keys() & {"avec", "bvec", "cvec"}:
        return np.array([header.get(f"{axis}vec", [0.0] * 3) for axis in "abc"])
    cell = np.zeros((3, 3))
    cell[1, 0], cell[2, 0], cell[2, 1] = header.get("xy xz yz", (0, 0, 0))
    for axis, name in enumerate("xyz"):
        low, high = header.get(f"{name}lo {name}hi", (0, 0))
        if high < low:
            raise BadFrame(f"has {name}hi below {name}lo")
        cell[axis, axis] = high - low
        cell[axis] *= high > low
    return cell


def _parse(section: _Section, style: str, telling: tuple[str, ...] = ()) -> Array:
    columns, width = STYLES[style], len(section.rows[0].split())
    if columns[-1] == "...":
        columns = columns[:-1] + ["..."] * (width - len(columns) + 1)
    elif width == len(columns) + 3:
        columns = [*columns, "ix", "iy", "iz"]
    kinds = {"id": "i8", "type": "O"} | NUMBERS | dict.fromkeys(telling, "f8")
    dtype = [(c, kinds[c]) if c in kinds else (f"unused {k}", "U1") for k, c in enumerate(columns)]
    expected = f"{' '.join(columns)} (atom style {style}; --atom-style gives another)"
    return text.table(section.rows, section.lines, expected, dtype=dtype)


def _is_plausible(atoms: Array, ntypes: float) -> bool:
    names = atoms.dtype.names or ()
    if "ix" in names and np.mod([atoms["ix"], atoms["iy"], atoms["iz"]], 1).any():
        return False
    if any(name in names and (atoms[name] <= 0).any() for name in POSITIVE):
        return False
    if any(name in names and np.mod(atoms[name], 1).any() for name in WHOLE):
        return False
    if "spx" in names:  # a direction, or zeros
        length = np.linalg.norm([atoms["spx"], atoms["spy"], atoms["spz"]], axis=0)
        if not (np.isclose(length, 1, atol=0.01) | (length == 0)).all():
            return False
    return all(
        lammps.is_label(word) or (is_count(word) and 1 <= int(word) <= ntypes)
        for word in set(atoms["type"])
    )


def _atoms(section: _Section, ntypes: float, reading: Reading) -> Array:
    named = re.sub(r"/(kk|omp).*|[:,;]$", "", "".join(section.comment.lower().split()[:1]))
    width = len(section.rows[0].split())
    if reading.atom_style or (width == 5 and named not in STYLES):
        return _parse(section, reading.atom_style or "atomic")
    with_spins = (named, width) == ("atomic", 9)  # as dpdata writes them
    if named in STYLES and not with_spins:
        return _parse(section, named)
    tried = [s for s, c in STYLES.items() if width in (len(c), len(c) + 3) and "..." not in c]
    fitting = []
    for style in ["spin"] if with_spins else tried:
        with contextlib.suppress(BadFrame):
            if _is_plausible(atoms := _parse(section, style, POSITIVE + WHOLE), ntypes):
                fitting.append(atoms)
    # Some styles would take image flags for positions.
    fitting = [a for a in fitting if np.mod([a["x"], a["y"], a["z"]], 1).any()] or fitting
    if len({(*atoms["type"], *atoms["x"]) for atoms in fitting}) != 1:
        raise BadFrame(f"has {width} columns, which do not tell its atom style; give --atom-style")
    return fitting[0]


def _types(
    source: str, column: Array, sections: dict[str, _Section], ntypes: float, reading: Reading
) -> Array:
    words, local = distinct(column)
    labels = {}
    if section := sections.get("atom type labels"):
        layout = [("type", "i8"), ("label", "O")]
        rows = text.table(section.rows, section.lines, "a type and its label", dtype=layout)
        labels = dict(sorted(rows.tolist()))
    if not labels and all(map(lammps.is_label, words)):  # the input script has their numbers
        return reading.types.by_name(source, words, local)
    by_label = {label: number for number, label in labels.items()}
    if unknown := [word for word in words if lammps.is_label(word) and word not in by_label]:
        raise BadFrame(f"has the atom type {unknown[0]}, which Atom Type Labels does not list")
    used = [by_label.get(word) or lammps.type_number(word) for word in words]
    if max(used) > ntypes:
        raise BadFrame(f"has the atom type {max(used)}, but its header gives {ntypes:g} types")
    if labels:
        if missing := set(used) - labels.keys():
            raise BadFrame(f"has no label for the atom type {min(missing)}, but for others")
        places = np.array([list(labels).index(number) for number in used])
        return reading.types.by_name(source, list(labels.values()), places[local])
    masses, remarks = {}, {}
    section = sections.get("masses", _Section())
    for row, remark in zip(section.rows, section.remarks, strict=True):
        number, mass, *_ = *row.split(), ""
        if is_count(number) and is_number(mass):
            masses[int(number)], remarks[int(number)] = float(mass), remark
    declared = None if np.isinf(ntypes) else int(ntypes)
    return reading.types.by_hints(source, np.array(used)[local], remarks, masses, declared)


def read(source: str, file: TextIO, reading: Reading) -> Found:
    title = file.readline()
    sections = _sections(file)
    header = _header(sections[""])
    if "atoms" not in header:
        raise BadFrame("has no line `N atoms` below its title, which takes the first line")
    text.check_count(count := int(header["atoms"][0]))
    section = sections.get("atoms", _Section())
    if (listed := len(section.rows)) < count:
        raise BadFrame(f"is truncated: its Atoms section has {listed} of {count} atoms")
    if listed > count:
        raise BadFrame(f"has {listed} lines of atoms, but its header gives {count}")
    if not count:
        raise BadFrame("has no atoms")
    ntypes = header.get("atom types", [np.inf])[0]
    atoms = lammps.in_order_of_id(_atoms(section, ntypes, reading))
    if section.unfinished:
        text.check_last_number(section.rows)
    style = re.search(r"\bunits\s*=?\s*(lj|real|metal|si|cgs|electron|micro|nano)\b", title, re.I)
    length = reading.lammps_units(source, style and style[1])["length"]
    cell = _cell(header) * length
    if not cell.any() and reading.pbc is None:
        raise BadFrame("has no box bounds; give --pbc F,F,F if it needs none")
    pbc = reading.periodic(source, None, cell)
    coord = np.stack([atoms[axis] for axis in "xyz"], axis=1) * length
    if "ix" in (atoms.dtype.names or ()):  # LAMMPS, too, drops the flags of an axis with walls
        coord += np.stack([atoms[f"i{axis}"] for axis in "xyz"], axis=1) * pbc @ cell
    yield Frame(coord, _types(source, atoms["type"], sections, ntypes, reading), cell, pbc)
