"""What the user said about the inputs, which every reader follows."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from .frames import Array, InputError, Warnings
from .type_map import TypeMap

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
    prefix: str = ""
    """Of the names of energy, forces, virial and stress in extended XYZ."""

    def periodic(self, source: str, stated: Periodicity | None, cell: Array | None) -> Periodicity:
        """The periodicity of a frame, given what its file states and the cell, if there is one."""
        if self.pbc is None and stated is not None:
            return stated
        pbc = self.pbc or (cell is not None and bool(cell.any()),) * 3
        for axis, name in enumerate("xyz"):
            if pbc[axis] and (cell is None or not cell[axis].any()):
                fix = f"--pbc {_flags(pbc)} needs one" if self.pbc else "give --pbc"
                raise InputError(f"{source} has no cell vector along {name}; {fix}")
        if self.pbc is None:
            self.warnings.add(
                source,
                "it does not state its periodicity, and is taken as periodic along x, y and z "
                "(--pbc T,T,T)"
                if pbc[0]
                else "it has no cell, and is taken as not periodic (--pbc F,F,F)",
            )
        elif stated not in (None, pbc):
            self.warnings.add(source, f"--pbc overrides its periodicity, {_flags(stated or ())}")
        return pbc
