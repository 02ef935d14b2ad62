"""What the tests of DPA4C share."""

import numpy as np
from ase import Atoms
from dpa4c_cases import TYPE_MAP
from made_models import made_by


def made(name):
    return made_by("dpa4c") / name


def results(name):
    """DeePMD-kit's, with the frames that they are for."""
    return dict(np.load(made(f"{name}.npz")))


def systems(name):
    """Those frames for ASE."""
    given = results(name)
    symbols = [TYPE_MAP[t] for t in given["atype"]]
    frames = zip(given["coord"], given["cell"], strict=True)
    found = [Atoms(symbols, coord, cell=cell, pbc=True) for coord, cell in frames]
    for atoms, state in zip(found, given.get("charge_spin", ()), strict=False):
        atoms.info["charge_spin"] = state
    return found
