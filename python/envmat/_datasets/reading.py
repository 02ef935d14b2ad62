"""What the user said about the inputs, which every reader follows."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from .frames import Array, InputError, Warnings
from .type_map import TypeMap
from .units import METAL, Units, completed, units

Periodicity = tuple[bool, ...]
# Extended XYZ's words, and those of LAMMPS's boundary command.
PERIODIC = dict.fromkeys(("t", "true", "1", "p", "pp"), True)
PERIODIC |= dict.fromkeys(("f", "false", "0", "s", "m", "ff", "ss", "mm"), False)


def periodicity(text: str) -> Periodicity:
    """From "T T F", "1,1,0" or "ppf"; a single flag holds for all axes."""
    words = re.findall(r"[\w.+-]+", text.lower())
    if len(words) == 1:
        words = list(words[0]) if len(words[0]) == 3 else words * 3
    if len(words) != 3 or not PERIODIC.keys() >= set(words):
        raise ValueError(f"{text} is not three flags such as T T F")
    return tuple(PERIODIC[word] for word in words)


def _flags(pbc: Periodicity) -> str:
    return ",".join("FT"[flag] for flag in pbc)


@dataclass(frozen=True)
class Reading:
    types: TypeMap
    warnings: Warnings
    format: str | None = None
    pbc: Periodicity | None = None
    atom_style: str | None = None
    labels: Mapping[str, int] = field(default_factory=dict)
    """What to read beside the structures where it is there, with the numbers in a row of each."""
    value_name: str = ""
    """What files call the label `value`; `atom_value` has atom_ or atomic_ before that."""
    selected: tuple[int, ...] = ()
    """The types to which a DeePMD system may confine its `atom_value`."""
    prefix: str = ""
    """Of the names of energy, forces, virial and stress in extended XYZ."""
    units: Units | None = None
    """Of XYZ and LAMMPS files, whatever they declare."""
    counts_only: bool = False
    """A box may be taken as periodic, which can only add neighbours."""
    molecules: bool = False
    """Bare coordinates, without even a comment, are a molecule."""

    def spellings(self, label: str) -> tuple[str, ...]:
        if label == "atom_value":
            return f"atom_{self.value_name}", f"atomic_{self.value_name}"
        return (self.value_name if label == "value" else label,)

    def periodic(self, source: str, stated: Periodicity | None, cell: Array | None) -> Periodicity:
        """The periodicity of a frame, given what its file states and the cell, if there is one."""
        if self.pbc is None and stated is not None:
            return stated
        if self.pbc is None and (cell is None or not cell.any()):
            raise InputError(
                f"{source} has no cell, and does not say that it needs none; give --pbc F,F,F if "
                "it is a molecule or a cluster, or else put the cell into the file"
            )
        if self.pbc is None and not self.counts_only:
            raise InputError(
                f"{source} does not state its periodicity; give --pbc T,T,T if it is periodic "
                "along all cell vectors, or for instance --pbc T,T,F for a slab"
            )
        pbc = self.pbc or (True, True, True)
        for axis, name in enumerate("xyz"):
            if pbc[axis] and (cell is None or not cell[axis].any()):
                fix = f"--pbc {_flags(pbc)} needs one" if self.pbc else "give --pbc"
                raise InputError(f"{source} has no cell vector along {name}; {fix}")
        if self.pbc is None:
            self.warnings.add(
                source,
                "it does not state its periodicity, so these results are for a periodic box, "
                "whose sel is enough for any other; give --pbc",
            )
        elif stated not in (None, pbc):
            self.warnings.add(source, f"--pbc overrides its periodicity, {_flags(stated or ())}")
        return pbc

    def lammps_units(self, source: str, style: str | None) -> Units:
        """Of a file that declares this style, or none."""
        try:
            return completed(self.units or (units(style) if style else METAL))
        except ValueError as error:
            raise InputError(
                f"{source} is in LAMMPS's {style} units, which have no size in Å and eV; give "
                "--units metal to take its numbers as they are"
            ) from error
