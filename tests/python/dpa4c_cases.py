"""The small DPA4C models that make_dpa4c.py has DeePMD-kit build, and the frames that it runs."""

import numpy as np
from ase import Atoms
from ase.build import bulk, molecule
from ase.data import chemical_symbols

TYPE_MAP = ["O", "H", "Na", "Cl", "Fe"]
STATES = np.array([[0, 1], [-2, 3], [0, 1], [5, 2]], float)  # of the frames


def model(descriptor=(), fitting=(), precision="float64", **more):
    descriptor = {"type": "dpa4c", "rcut": 4.5, "channels": 8, "n_radial": 6, **dict(descriptor)}
    fitting = {"neuron": [12, 12], "activation_function": "silu", **dict(fitting)}
    return {
        "type_map": TYPE_MAP,
        "descriptor": descriptor | {"precision": precision},
        "fitting_net": {"resnet_dt": False, "precision": precision} | fitting,
        **more,
    }


CHARGED = {"add_chg_spin_ebd": True, "radial_modes": 2}
CASES = {
    "plain": model(),
    "sibling": model(fitting={"resnet_dt": True, "activation_function": "tanh"}),
    "modes": model({"channels": 16, "lmax": 3, "radial_modes": 3, "type": "DPA4C"}),
    "gaussian": model({"channels": 32, "lmax": 4, "basis_type": "gaussian", "n_radial": 10}),
    "single": model({"lmax": 3, "radial_modes": 4}, precision="float32"),
    "wide": model({"channels": 128, "lmax": 4}, precision="float32"),
    "exclude_types": model({"exclude_types": [[0, 1], [2, 2]]}),
    "exclusions": model(pair_exclude_types=[[0, 3], [1, 1]], atom_exclude_types=[2]),
    "parameters": model(fitting={"numb_fparam": 2, "numb_aparam": 3}),
    "default_fparam": model(fitting={"numb_fparam": 2, "default_fparam": [0.4, -0.7]}),
    "atom_ener": model(fitting={"atom_ener": [-3.0, None, -1.0, None, None]}),
    "charged": model(CHARGED, {"numb_fparam": 1, "default_fparam": [0.3]}),
    "default_charge": model(CHARGED | {"default_chg_spin": [-1, 2]}, precision="float32"),
}
FORMATS = dict.fromkeys(CASES, ("pt", "dp")) | {"wide": ("dp",)}
FORMATS |= dict.fromkeys(("single", "exclusions", "charged"), ("pt", "dp", "yaml", "pt2"))
COMPRESSED = ("single", "default_charge")
HEADS = {name: model(fitting={"dim_case_embd": 2}) for name in ("first", "second")}
# The case that the term is added to, and the options of the term and of the sum.
WITH_ZBL = {
    "zbl": ("plain", {}, {}),
    "zbl_within": ("exclude_types", {"atom_exclude_types": [4]}, {}),
    "zbl_around": ("charged", {}, {"atom_exclude_types": [1], "pair_exclude_types": [[0, 2]]}),
}
REFUSED = {
    "spin": (model(spin={"scheme": "native", "use_spin": [False] * 4 + [True]}), "with spin"),
}


def frames(config):
    """A loose frame, one with a close pair, a dense one, and one whose atoms are alone."""
    random = np.random.default_rng(1)
    sites = (np.array(list(np.ndindex(3, 3, 3))) + random.uniform(-0.25, 0.25, (27, 3))) / 3
    cell = np.multiply.outer([8.0, 8.0, 6.0, 40.0], [[1, 0, 0], [0.1, 1, 0], [-0.2, 0.1, 1]])
    coord = sites @ cell
    coord[1, 1] = coord[1, 0] + [0.3, 0, 0.4]
    given = {"coord": coord, "cell": cell, "atype": random.permutation(27) % len(TYPE_MAP)}
    descriptor, fitting = config["descriptor"], config["fitting_net"]
    if fitting.get("numb_fparam") and not fitting.get("default_fparam"):
        given["fparam"] = random.normal(size=(4, fitting["numb_fparam"]))
    if fitting.get("numb_aparam"):
        given["aparam"] = random.normal(size=(4, 27, fitting["numb_aparam"]))
    if descriptor.get("add_chg_spin_ebd") and not descriptor.get("default_chg_spin"):
        given["charge_spin"] = STATES
    return given


def chemistries():
    """For the published model: metals, salts, molecules, a lone atom, and all 118 elements."""
    random = np.random.default_rng(2)
    systems = [bulk(name) * 2 for name in ("Cu", "Fe", "Si", "Mg", "W", "Cs")]
    systems += [
        bulk("NaCl", "rocksalt", 5.64, cubic=True),
        bulk("GaAs", "zincblende", 5.65, cubic=True),
        bulk("UO2", "fluorite", 5.47, cubic=True),
        bulk("ZnO", "wurtzite", 3.25, c=5.2),
        *(molecule(name, vacuum=7) for name in ("CH3CONH2", "SiF4", "C4H4S")),
        Atoms("Xe", cell=[15, 15, 15], pbc=True),
    ]
    for elements in np.array_split(random.permutation(chemical_symbols[1:]), 4):
        systems.append(alloy := bulk("Cu", a=4.6, cubic=True) * 2)
        alloy.symbols = np.resize(elements, len(alloy))
    for atoms in systems:
        atoms.positions += random.normal(0, 0.08, (len(atoms), 3))
    return systems
