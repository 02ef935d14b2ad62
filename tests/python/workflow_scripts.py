"""workflow_scripts.py FOLDER: has DP-GEN and dpti write their LAMMPS scripts, as NAME.in."""

import random
import sys
from pathlib import Path

import numpy as np
from dpgen.generator.lib.lammps import make_lammps_input
from dpti import hti, hti_liq, hti_water

MASSES = [16.0, 1.008, 22.99]
D3 = {"enable": True, "damping_function": "original", "functional": "pbe"}
D3 |= {"cutoff": 8.0, "cn_cutoff": 6.0}
NAMED = {"type_map": ["O", "H", "Na"]}
SOFT = {"n": 1, "alpha_lj": 0.5, "rcut": 4.0, "epsilon": 0.03, "activation": 0.5, "element_num": 3}
SOFT |= {f"sigma_{i}_{j}": 2.0 for i in range(3) for j in range(3)}
SOFT |= {"sigma_oo": 2.0, "sigma_oh": 1.0, "sigma_hh": 1.0}
BONDS = {"bond_k": 4.0, "bond_l": 1.0, "angle_k": 0.4, "angle_t": 106.0}


def dpgen(settings, ensemble="npt", graphs="a.pb b.pb", steps=10, conf="conf.lmp", **more):
    graphs = [f"../{name}" for name in graphs.split()]
    fixed = f"../{conf}", graphs, steps, 0.001, 1, 5, MASSES, 300.0, settings
    return make_lammps_input(ensemble, *fixed, pres=1.0, deepmd_version="3", **more)


def dpti(step):
    """Its other switches write a pair_coeff without arguments, which LAMMPS no longer takes."""
    fixed = "../conf.lmp", MASSES, 0.4, "../a.pb", [1.0, 0.1, 1.0], 10, 0.001, "nvt", 300
    return hti._gen_lammps_input(*fixed, thermo_freq=5, sparam=SOFT, switch="three-step", step=step)


def main(folder):
    random.seed(1)
    np.random.seed(1)
    relative = {"use_clusters": True, "use_relative": True, "epsilon": 0.3}
    liquid = "../conf.lmp", MASSES, 0.4, SOFT, "../a.pb", 10, 0.001, "nvt", 300
    water = "../water.lmp", MASSES[:2], 0.4, "../a.pb", BONDS, SOFT, 10, 0.0005, "nvt", 300
    sparse = {"conf": "sparse.lmp"}
    scripts = {
        "dpgen": dpgen({}),
        "dpgen_longer": dpgen({}, steps=20),
        "dpgen_relative": dpgen(NAMED | relative, "nvt"),
        "dpgen_d3": dpgen(NAMED | {"lmp_d3": D3}),
        "dpgen_d3_longer": dpgen(NAMED | {"lmp_d3": D3}, steps=20),
        "dpgen_pth": dpgen(NAMED, graphs="strip.pth hybrid_mixed.pth", **sparse),
        "dpgen_pt2": dpgen(NAMED | {"model_format": "pt2"}, graphs="x.pt2 x.pt2", **sparse),
        "dpti_deep_on": dpti("deep_on"),
        "dpti_spring_off": dpti("spring_off"),
        "dpti_liquid": hti_liq._gen_lammps_input_ideal("deep_on", *liquid, thermo_freq=5),
        "dpti_water": hti_water._gen_lammps_input("deep_on", *water, prt_freq=5),
    }
    for name, script in scripts.items():
        Path(folder, f"{name}.in").write_text(script)


if __name__ == "__main__":
    main(sys.argv[1])
