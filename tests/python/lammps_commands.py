"""The computes, fixes and commands of LAMMPS that call the pair style, or that use its cutoff or
its ghosts. Each case leaves tables in its folder, on which both pair styles must agree. The
variables are those of lammps_cases.py.

To find such styles in another LAMMPS, search its source for `pair->compute`, `pair->cutforce`,
`pair->cutsq`, `pair->reinit`, `pair->single`, `cutneighmax` and `cutghost`."""

import numpy as np
from lammps_cases import crystal, hybrid, pair

BEFORE = "units metal\natom_modify map yes"
BOX = "block 0 2 0 2 0 3"
SMALL = crystal(BOX, 3, BEFORE) + "timestep 0.004\n"
TILTED = crystal("prism 0 2 0 2 0 3 1 -1 0.5", 3, BEFORE) + "timestep 0.004\n"
MOLECULAR = SMALL.replace("lattice", "atom_style full\nlattice", 1).replace(
    "3 box", "3 box bond/types 1 extra/bond/per/atom 20 extra/special/per/atom 48"
)
BONDS = "bond_style zero\nbond_coeff *\nspecial_bonds lj/coul 1 1 1\n"
NVE = "fix move all nve\n"
VIRIAL = "compute virial all pressure NULL virial\n"
FEW = "group few id 1 30\n"


def totals(values):
    words = " ".join(f"$({value})" for value in values.split())
    return f"""thermo_style custom step {values}
fix totals all print 1 "{words}" file totals screen no
"""


def atoms(columns=""):
    return f"""dump atoms all custom 2 atoms id type x y z fx fy fz {columns}
dump_modify atoms sort id format float %.17g header no
"""


def run(commands, values="", columns="", system=SMALL, steps=4, style=None):
    outputs = totals(f"pe press atoms {values}") + atoms(columns)
    return f"{system}{style or pair()}{commands}\n{outputs}run {steps} post no"


def table(name, *rows):
    return "".join(f'print "{row}" append {name} screen no\n' for row in rows)


def entries(name, count):
    return " ".join(f"{name}[{k + 1}]" for k in range(count))


BORN = VIRIAL + "compute born all born/matrix numdiff 1e-3 virial\n"
SCALE = "variable s equal 0.7-step/50\n"
OVERLAY = hybrid("hybrid/overlay", "lj/cut 3") + "pair_coeff * * lj/cut 0.05 2\n"
MINIMISERS = "sd", "fire", "quickmin", "hftn", "cg"
HOT = 20000  # K, at which trials both pass and fail
CALLERS = {
    "born": run(BORN + NVE, entries("c_born", 21), steps=1),
    "born_tilted": run(BORN, entries("c_born", 21), system=TILTED, steps=0),
    "born_hybrid": run(BORN, entries("c_born", 21), style=OVERLAY, steps=0),
    "numdiff": run(f"{FEW}{NVE}fix n few numdiff 2 1e-3", columns="f_n[*]", steps=2),
    "numdiff_virial": run(f"{NVE}fix n all numdiff/virial 1 1e-3", entries("f_n", 6), steps=1),
    "fep": run(f"""{NVE}variable d equal 0.1
compute f all fep {HOT} pair ${{style}} scale * * v_d
compute t all fep/ta {HOT} xy 1.01""", "c_f[1] c_f[2] c_t[1] c_t[2]"),
    "adapt": run(f"{NVE}{SCALE}fix a all adapt 1 pair ${{style}} scale 1 1 v_s reset yes"),
    "adapt_fep": run(f"""{NVE}{SCALE}fix a all adapt/fep 2 pair ${{style}} scale * * v_s after yes
variable d equal -1
compute t all ti ${{style}} * v_s v_d
compute p all pair ${{style}}
fix heat all temp/berendsen 900 900 1
compute h all hma heat u p 0""", "c_t c_p c_h[1] c_h[2]"),
    "heat_flux": run(f"""{NVE}compute ke all ke/atom
compute pe all pe/atom
compute stress all centroid/stress/atom NULL virial
compute flux all heat/flux ke pe stress""", entries("c_flux", 6)),
    "atom_swap": run(f"{NVE}fix mc all atom/swap 2 5 7 {HOT} types 1 2", "f_mc[2]"),
    "semi_grand": run(f"{NVE}fix mc all atom/swap 2 5 7 {HOT} types 1 2 semi-grand yes mu 0 0",
                      "f_mc[2]"),
    "neighbor_swap": run(f"""{NVE}compute cells all voronoi/atom neighbors yes
fix mc all neighbor/swap 2 3 7 {HOT} 2.5 cells types 1 2""", "f_mc[2]"),
    "mol_swap": run(f"{BONDS}variable m atom id%8+1\nset group all mol v_m\n"
                    f"fix mc all mol/swap 2 5 1 2 7 {HOT}", "f_mc[2]", system=MOLECULAR),
    # DeePMD-kit sees a change of type only in a step that has rebuilt the lists.
    "sgcmc": run(f"neigh_modify check no\n{NVE}fix mc all sgcmc 2 0.1 {HOT} 0 0", "f_mc[1] f_mc[2]",
                 system=crystal("block 0 6 0 6 0 6", 1, BEFORE)),
    "widom": run(f"{NVE}fix mc all widom 2 5 2 7 {HOT} full_energy", "f_mc[1]"),
    # On deletions the styles differ, and test_lammps_deepmd.py shows which is right.
    "gcmc": run(f"fix mc all gcmc 2 5 3 2 7 {HOT} 0 0.3 min 1000 overlap_cutoff 1 full_energy",
                "f_mc[2] f_mc[4]"),
    "charge_regulation": run(
        f"{BONDS}set type 2 charge 1\nset type 3 charge -1\n"
        "fix mc all charge/regulation 2 3 onlysalt yes 1 -1 pIp -1 pIm -1 nevery 2 nmc 6 "
        f"seed 7 temp {HOT}",
        "f_mc[2]", system=MOLECULAR, style=pair(elements="O NULL NULL")),
    "tfmc": run("fix mc all tfmc 0.1 900 7"),
    "respa": run(f"{NVE}run_style respa 2 2 pair 1"),
    "respa_hybrid": run(f"{NVE}run_style respa 2 2 hybrid 2 1", style=OVERLAY),
    "phonons": f"""{SMALL}{pair()}{FEW}dynamical_matrix few regular 1e-3 file matrix
group one id 7
third_order one regular 1e-2 file tensor""",
    "minimisers": TILTED + pair() + atoms()
    + "".join(f"min_style {style}\nminimize 0 0 2 40\n" for style in MINIMISERS)
    + "fix box all box/relax tri 0 vmax 0.01\nminimize 0 0 4 40",
    "rerun": f"""{SMALL}{pair()}{NVE}dump saved all custom 2 saved id x y z
dump_modify saved format float %.17g header yes
run 4 post no
undump saved
{atoms()}rerun saved dump x y z
shell rm saved""",
    "prd": f"""{SMALL}{pair()}{NVE}compute event all event/displace 10
prd 2 2 1 2 2 event 7 min 0 0 2 10
{atoms()}run 0 post no""",
    "hyper": f"""{crystal(before=BEFORE)}{pair()}{NVE}compute event all event/displace 10
comm_modify cutoff 8
fix boost all hyper/local 3 0.3 0.4 900 6 0.4 100
hyper 4 2 boost event min 0 0 2 10
{atoms()}run 0 post no""",
}  # fmt: skip

PER_ATOM = {
    "ackland/atom": 0,
    "aggregate/atom 2.4": 0,
    "ave/sphere/atom": 2,
    "basal/atom": 3,
    "centro/atom fcc": 0,
    "cluster/atom 2.4": 0,
    "cna/atom 3": 0,
    "cnp/atom 3": 0,
    "composition/atom": 4,
    "coord/atom cutoff 4.5": 0,
    "efield/wolf/atom 0.2": 3,
    "entropy/atom 0.25 4": 0,
    "hexorder/atom": 2,
    "orientorder/atom": 5,
    "sna/atom 1 0.99 2 2 2 2 1 1 1": 5,
    "snad/atom 1 0.99 2 2 2 2 1 1 1": 3,
    "snav/atom 1 0.99 2 2 2 2 1 1 1": 3,
    "voronoi/atom": 2,
    "rattlers/atom type 4 5": 0,
}
ANALYSIS = "".join(f"compute c{k} all {style}\n" for k, style in enumerate(PER_ATOM))
COLUMNS = " ".join(entries(f"c_c{k}", n) or f"c_c{k}" for k, n in enumerate(PER_ATOM.values()))
ARRAYS = "rdf 10", "adf 10", "snap 1 0.99 2 2 2 2 1 1 1", "sna/grid grid 2 2 2 1 0.99 2 2 2 2 1 1 1"
ANALYSIS += "".join(
    f"compute a{k} all {style}\n"
    f"fix a{k} all ave/time 2 1 2 c_a{k}[*] mode vector file array{k} format ' %.17g'\n"
    for k, style in enumerate(ARRAYS)
)
# Which atom of a pair comes first depends on the list, so both are summed.
ANALYSIS += """compute pairs all property/local patom1 patom2
compute sums all reduce sum c_pairs[*] inputs local
variable ids equal c_sums[1]+c_sums[2]
fix affine all nonaffine/displacement 2 d2min type fixed 0
"""
GRAINS = "1.8 1.8 0", "1.8 0 1.8", "0 1.8 1.8", "2.5 0 0", "1.3 2.2 0", "1.3 0.7 2.1"
NEIGHBOURLY = f"""{table("grains", *GRAINS)}fix grains all orient/eco 0.1 0.25 3 grains
{table("losses", "1e-9 1 1 1", "100 2 2 2")}fix loss all electron/stopping 0.01 losses minneigh 40
{table("ions", "1 5 10 0 0 0", "2 3 12 0 0 0", "3 4 11 0 0 0")}
fix charges all qeq/point 1 4.5 1e-12 200 ions"""

MLIAP = "rcutfac 1", "twojmax 2", "nelems 3", "elems A B C", "radelems 2 2 2", "welems 1 1 1"
MLIAP += "rfac0 0.99", "rmin0 0"
SPHERES = SMALL.replace("lattice", "atom_style sphere\nlattice", 1).replace(
    "mass * 60", "set group all diameter 2.6 mass 60"
)

USERS_OF_THE_CUTOFF = {
    "analysis": run(f"{BONDS}set type 1 charge 1\n{NVE}{ANALYSIS}", "v_ids",
                    f"{COLUMNS} f_affine[1]", MOLECULAR),
    "fixes_with_lists": run(BONDS + NVE + NEIGHBOURLY, "f_grains f_loss", "q", MOLECULAR),
    "bond_create": run(f"{BONDS}{NVE}fix b all bond/create 1 1 2 2.5 1", "bonds", system=MOLECULAR),
    "create_bonds": run(f"{BONDS}special_bonds lj/coul 0 1 1\ncreate_bonds many all all 1 0 2.4\n"
                        f"{BONDS}", "bonds", system=MOLECULAR, steps=0),
    "rigid_small": run(f"{BONDS}region ball sphere 1 1 1 0.9\nset region ball mol 1\n"
                       "group ball region ball\nfix move ball rigid/small molecule",
                       system=MOLECULAR),
    "delete_atoms": run("delete_atoms overlap 2.3 all all", steps=0),
    "delete_within_a_run": run(NVE, steps='4 every 2 "delete_atoms overlap 2.3 all all"').replace(
        " post no", ""),
    "mliap": run(table("words", *MLIAP)
                 + f"""{NVE}compute m all mliap descriptor sna words model linear
fix m all ave/time 2 1 2 c_m[1] c_m[2] mode vector file m format ' %.17g'
shell rm words"""),
    "fabric": run(f"{NVE}compute f all fabric type contact", entries("c_f", 6), system=SPHERES),
    "deposit_and_evaporate": run(f"{NVE}fix d all deposit 2 3 2 7 region box near 1.3 units box\n"
                                 "fix e all evaporate 3 1 box 7"),
    "deform": run(f"{NVE}fix d all deform 1 x scale 0.9 xy delta 2 remap x", system=TILTED),
    "deform_alone": run(f"{NVE}fix d all deform 1 x scale 0.98 remap none"),
    "balance": run(f"comm_style tiled\n{NVE}fix b all balance 2 0.9 rcb"),
    "multi": run(f"neighbor 0.4 multi\ncomm_modify mode multi\n{NVE}", style=OVERLAY),
    "sorting": run(f"atom_modify sort 2 0\n{NVE}fix heat all langevin 900 900 0.1 7"),
    "dynamic_group": run("region low block INF INF INF INF 0 1.01\n"
                         "group low dynamic all region low every 1\nfix move low nve"),
}  # fmt: skip

COMMANDS = CALLERS | USERS_OF_THE_CUTOFF
# The second and third derivatives of a model's tables are less accurate than its forces.
DERIVATIVES = "born", "born_tilted", "born_hybrid", "numdiff_virial", "phonons"
# These need two partitions, each of which writes files of its own.
REPLICA = "variable n world 0 1\n"
OWN_ATOMS = atoms().replace("2 atoms", "2 atoms$n")
REPLICAS = {
    "temper": f"""{SMALL}{pair()}{REPLICA}variable t world 900 1000
fix move all nvt temp $t $t 0.4
{OWN_ATOMS}temper 6 2 $t move 3 7""",
    "neb": f"""{SMALL}{pair()}{REPLICA}displace_atoms all random $(0.1*v_n) $(0.1*v_n) 0 9 units box
fix band all neb 1
min_style quickmin
{OWN_ATOMS}neb 0 0 4 0 2 none""",
    "pimd": f"""{SMALL}{pair()}{REPLICA}timestep 0.0005
fix move all pimd/langevin ensemble nvt temp 300 thermostat PILE_L 7 tau 1 fixcom no
{OWN_ATOMS}run 4 post no""",
    "alchemy": f"""{SMALL}{REPLICA}variable model world a b
{pair("${model}")}variable share equal 0.3+0.4*v_n
{NVE}fix blend all alchemy v_share
{OWN_ATOMS}run 4 post no""",
}
ONE_RANK = ("sgcmc",)  # as LAMMPS demands


def read_rows(path):
    """A table for each length of row."""
    tables = {}
    for line in path.read_text().splitlines():
        if line and not line.startswith("#"):
            tables.setdefault(len(line.split()), []).append(line.split())
    return [np.array(rows, float) for rows in tables.values()]


def largest_error(ours, theirs):
    """Between two folders of a case: of any column, over its largest value or at least 0.01."""
    names = sorted(path.name for path in theirs.iterdir())
    assert names and names == sorted(path.name for path in ours.iterdir())
    errors = []
    for name in names:
        for table, right in zip(read_rows(ours / name), read_rows(theirs / name), strict=True):
            assert table.shape == right.shape, name
            errors += [*np.abs(table - right).max(0) / np.maximum(np.abs(right).max(0), 0.01)]
    return np.max(errors)
