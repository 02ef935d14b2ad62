"""What LAMMPS's data and dump files share."""

import numpy as np

from .frames import Array
from .text import BadFrame, is_number


def in_order_of_id(atoms: Array) -> Array:
    if "id" not in (atoms.dtype.names or ()) or not atoms["id"].any():  # atom_modify id no
        return atoms
    if (np.diff(atoms["id"]) > 0).all():
        return atoms
    atoms = atoms[np.argsort(atoms["id"])]
    if (repeated := atoms["id"][1:][np.diff(atoms["id"]) == 0]).size:
        raise BadFrame(f"has two atoms with the ID {repeated[0]}")
    return atoms


def is_label(word: str) -> bool:
    return not (word[0].isdigit() or is_number(word))


def type_number(word: str) -> int:
    if not (is_number(word) and float(word).is_integer() and 1 <= float(word) < 2**31):
        raise BadFrame(f"has the atom type {word}, but LAMMPS's types are whole numbers from 1")
    return int(float(word))
