"""Runs that pair_style deepmd and pair_style envmat must agree on. LAMMPS's variables `style`,
`suffix`, `options` and `excluding` choose between them, and `models` names the folder of the model
files."""

from pathlib import Path

import numpy as np

BAR = 1 / 1.6021765e6  # in eV/Å^3
KCAL = 1 / 23.060549  # a kcal/mol in eV


def crystal(box="block 0 3 0 3 0 4", height=4, before="units metal", mass=60):
    return f"""{before}
lattice fcc 3.6
region box {box}
create_box 3 box
region filled block INF INF INF INF 0 {height}
create_atoms 1 region filled
variable kind atom floor(x*y+3*z+y+0.123)%3+1
set group all type v_kind
displace_atoms all random 0.2 0.2 0.2 3 units box
mass * {mass}
reset_atoms id sort yes
velocity all create 900 5 loop geom mom yes
neighbor 0.4 bin
neigh_modify delay 0 every 1
"""


def pair(models="a", keywords="", elements="O H Na"):
    files = " ".join(f"${{models}}/{name}.${{suffix}}" for name in models.split())
    return f"pair_style ${{style}} {files} {keywords} ${{options}}\npair_coeff * * {elements}\n"


def hybrid(kind, others, keywords="", elements="O H Na", models="a"):
    style = pair(models, keywords).split("\n")[0].removeprefix("pair_style")
    return f"pair_style {kind}{style} {others}\npair_coeff * * ${{style}} {elements}\n"


def shared(name, masses):
    return f"""units metal
read_data ${{models}}/{name}.data
{masses}
velocity all create 330 5 loop geom mom yes
timestep 0.0005
"""


MEASURE = """
compute energy all pe/atom
compute stress all centroid/stress/atom NULL virial
compute virial all pressure NULL virial
thermo_style custom step temp pe c_virial[*]
dump out all custom 5 dump id type x y z fx fy fz c_energy c_stress[*]
dump_modify out sort id format float %.17g
fix out all print 1 "$(step) $(vol) $(pe) $(ke) $(c_virial[1]) $(c_virial[2]) $(c_virial[3]) &
$(c_virial[4]) $(c_virial[5]) $(c_virial[6])" file thermo screen no
"""
NVE = f"timestep 0.004\nfix move all nve{MEASURE}run 20 post no\n"
TRICLINIC = crystal("prism 0 3 0 3 0 4 1 -1 1")
SLAB = crystal("block 0 3 0 3 -2 16", 2, "units metal\nboundary p p f\nprocessors 1 1 *")
CLUSTER = crystal("block 0 2 0 2 0 3", 3, "units metal\nboundary s s s")
WATER = shared("water", "mass 1 16\nmass 2 1.008") + pair("water", elements="O H")
COPPER = shared("copper", "mass 1 63.546") + pair("copper", elements="Cu")
PLACES = "compute places all property/atom xu yu zu\ncompute centre all com\n"

CASES = {
    "water": f"{WATER}fix move all nve{MEASURE}run 5 post no",
    "copper": f"{COPPER}fix move all npt temp 330 330 0.1 iso 0 0 0.5{MEASURE}run 5 post no",
    "npt": TRICLINIC + pair() + NVE.replace("nve", "npt temp 900 900 0.4 tri 0 0 0.5"),
    "langevin": crystal()
    + pair()
    + "atom_modify sort 5 0\nfix heat all langevin 900 900 0.1 7\n"
    + NVE,
    "thin": crystal("block 0 1 0 2 0 4") + pair() + NVE,
    "cluster": CLUSTER + pair() + NVE,
    "no_names": crystal() + pair(elements="") + NVE,
    "repeated_names": crystal() + pair(elements="Na O Na") + NVE,
    "ensemble": TRICLINIC + pair("a b", "out_freq 4 atomic") + NVE + "run 8 post no",
    "empty_ranks": SLAB + pair("b a b", "out_freq 5 atomic") + NVE,
    "relative": crystal() + pair("a b", "out_freq 5 relative 0.3 relative_v 0.02 atomic") + NVE,
    "unlike_members": crystal() + pair("a c b", "out_freq 5") + NVE,
    "real": crystal(before="units real")
    + pair("a b", "out_freq 5 atomic relative 7")
    + NVE.replace("0.004", "4"),
    "scale": crystal()
    + pair("a b", "out_freq 5")
    + "variable s equal 0.7-step/50\nfix scale all adapt 1 pair ${style} scale * * v_s\n"
    + NVE,
    "overlay": crystal() + hybrid("hybrid/overlay", "zbl 2 3") + "pair_coeff * * zbl 8 8\n" + NVE,
    "minimise": crystal() + pair() + MEASURE + "run 0 post no\nminimize 0 0 5 50\nrun 0 post no",
    "excluded": crystal()
    + pair("a b", "out_freq 5 ${excluding}")
    + "neigh_modify exclude type 1 2\n"
    + NVE,
    "parameters": crystal() + pair("params", "fparam 0.3 -1 aparam 1 0.5 -2") + NVE,
    "from_computes": crystal()
    + pair("params", "fparam_from_compute centre aparam_from_compute places")
    + PLACES
    + NVE,
    "from_a_fix": crystal()
    + pair("params", "fparam_from_fix centre 2 aparam 0 1 2")
    + PLACES
    + "fix centre all ave/time 1 1 1 c_centre[*]\n"
    + NVE,
}
ONE_RANK = ("langevin",)  # whose random numbers depend on the ranks
SHARED = ("water", "copper")


def script_of(cases):
    """One script for all, since DeePMD-kit takes seconds to start. Each gets a folder."""
    return "".join(
        f"clear\nshell mkdir {name}\nshell cd {name}\n{script}\nshell cd ..\n"
        for name, script in cases.items()
    )


def write_data(path, coord, atype, cell):
    lines = [f"\n\n{len(coord)} atoms\n{atype.max() + 1} atom types"]
    lines += [f"0 {length} {a}lo {a}hi" for length, a in zip(np.diag(cell), "xyz", strict=True)]
    lines += ["\nAtoms\n"]
    lines += [f"{i + 1} {atype[i] + 1} {x} {y} {z}" for i, (x, y, z) in enumerate(coord)]
    Path(path).write_text("\n".join(lines) + "\n")


def read_atoms(folder):
    """A table for each frame of a dump."""
    frames = (folder / "dump").read_text().split("ITEM: ATOMS")[1:]
    return [np.loadtxt(text.split("ITEM")[0].splitlines()[1:]) for text in frames]


def errors(ours, theirs):
    """Between two folders of a case, in the measures of assert_accurate."""
    energy, stress = (KCAL, KCAL / 68568.415) if ours.name == "real" else (1, BAR)
    atoms, right_atoms = (np.array(read_atoms(folder)) for folder in (ours, theirs))
    thermo, right_thermo = (np.loadtxt(folder / "thermo") for folder in (ours, theirs))
    assert atoms.shape == right_atoms.shape and thermo.shape == right_thermo.shape
    assert len(atoms) > 1 and (atoms[..., :2] == right_atoms[..., :2]).all()
    natoms, largest = atoms.shape[1], max(1, energy * np.abs(right_atoms[..., 5:8]).max())
    by_atom, total = np.abs(atoms - right_atoms), np.abs(thermo - right_thermo)
    found = {
        "position": by_atom[..., 2:5].max(),
        "force": energy * by_atom[..., 5:8].max() / largest,
        "atom_energy": energy * by_atom[..., 8].max(),
        "atom_virial": stress * by_atom[..., 9:].max() / (10 * largest),
        "volume": (total[:, 1] / thermo[:, 1]).max(),
        "energy": energy * total[:, 2:4].max() / natoms,
        "virial": stress * (total[:, 4:] * thermo[:, 1:2]).max() / (natoms * largest),
    }
    files = [folder / "model_devi.out" for folder in (ours, theirs)]
    assert files[0].exists() == files[1].exists()
    if files[1].exists():
        lines, right_lines = (file.read_text().splitlines() for file in files)
        assert lines[0] == right_lines[0] and [*map(len, lines)] == [*map(len, right_lines)]
        table, right = (np.loadtxt(file) for file in files)
        assert len(right) > 1 and right[:, 1:].min() > 0 and (table[:, 0] == right[:, 0]).all()
        last_digit = 10 ** (np.floor(np.log10(right[:, 1:])) - 6)
        beyond = np.abs(table - right)[:, 1:] - 1.01 * last_digit
        found["deviation"] = max(0, energy * beyond.max() / largest)
    return found


def tolerance(case, quantity, precision):
    """A member that was trained in float32 is held to the accuracy of the mixed mode."""
    in_float32 = (case, quantity) == ("unlike_members", "deviation")
    return 1e-4 if precision == "mixed" or in_float32 else 1e-7
