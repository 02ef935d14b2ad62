"""The units that a file may be in, as factors to Å and eV."""

import functools
import re
from collections.abc import Mapping

Units = Mapping[str, float]  # by quantity: length, energy, force or stress
METAL: Units = {"length": 1.0, "energy": 1.0}


@functools.cache
def _known() -> dict[str, Units]:
    from ase import units as u

    lengths = {"a å ang angstrom angstroms": 1, "bohr bohrs": u.Bohr, "nm nanometer": u.nm}
    energies = {"ev": 1, "mev": 1e-3, "ha hartree hartrees": u.Hartree, "ry rydberg": u.Rydberg}
    energies |= {"kcal/mol": u.kcal / u.mol, "kj/mol": u.kJ / u.mol}
    stresses = {"gpa": u.GPa, "kbar": 1000 * u.bar, "bar": u.bar}
    styles = {  # LAMMPS's
        "real": (1, u.kcal / u.mol),
        "electron": (u.Bohr, u.Hartree),
        "si": (u.m, u.J),
        "cgs": (1e-2 * u.m, 1e-7 * u.J),
        "micro": (1e-6 * u.m, 1e-15 * u.J),
        "nano": (u.nm, 1e-21 * u.J),
    }
    known: dict[str, Units] = {name: dict(zip(METAL, f, strict=True)) for name, f in styles.items()}
    for quantity, factors in {"length": lengths, "energy": energies, "stress": stresses}.items():
        known |= {name: {quantity: f} for names, f in factors.items() for name in names.split()}
    return known


def units(text: str) -> Units:
    """From a style of LAMMPS, or from names such as "bohr,hartree", which may leave some out."""
    found: dict[str, float] = {}
    for word in re.findall(r"""[^\s,;"']+""", text.lower()) or [""]:
        factors = METAL if word == "metal" else _known().get(word)
        if not factors or factors.keys() & found.keys():
            raise ValueError(f"{text} names no units that can be converted")
        found |= factors
    return found


def factor(quantity: str, text: str) -> float:
    """Of one quantity's unit. That of a force or a stress may be a ratio, such as eV/Ang^3."""
    text = text.strip("\"' ")
    ratio = re.fullmatch(r"(.+)/(\w+?)(?:\^|\*\*)?([3³]?)", text)
    if ratio and quantity == ("stress" if ratio[3] else "force"):
        return factor("energy", ratio[1]) / factor("length", ratio[2]) ** (3 if ratio[3] else 1)
    if quantity not in (found := units(text)):
        raise ValueError(f"{text} is no unit of {quantity}")
    return found[quantity]


def completed(given: Units) -> Units:
    """With all four quantities. Those that are not given follow from Å, eV and the others."""
    length, energy = given.get("length", 1.0), given.get("energy", 1.0)
    derived = {"force": energy / length, "stress": energy / length**3}
    return {"length": length, "energy": energy, **derived, **given}
