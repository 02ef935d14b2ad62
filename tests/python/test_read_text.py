"""XYZ, LAMMPS and VASP files, in the forms that programs and people give them."""

import bz2
import gzip
import json
import lzma
import sys
from pathlib import Path

import numpy as np
import pytest
from cli_support import assert_frame, envmat, read, refusal, stat
from support import installed_file, needs, run

from envmat._datasets.units import units

pytestmark = needs("ase", "tqdm")
FAULTS = Path(__file__).with_name("faults")
COORD = np.array([[0.25, 0.5, 1], [1.25, 0.5, 1], [4.5, 2, 3]])
CELL = np.array([[5, 0, 0], [1, 6, 0], [-0.5, 2, 7]])
LATTICE = 'Lattice="5 0 0 1 6 0 -0.5 2 7"'
BOX = "0 5 xlo xhi\n0 6 ylo yhi\n0 7 zlo zhi\n1 -0.5 2 xy xz yz\n"
BOUNDS = "ITEM: BOX BOUNDS xy xz yz pp pp pp\n-0.5 6 1\n0 8 -0.5\n0 7 2\n"


def rows(form, coord=COORD, names="O H H"):
    return "".join(
        form.format(id=k + 1, name=name, type=min(k, 1) + 1, x=" ".join(f"{v:.6f}" for v in x))
        + "\n"
        for k, (name, x) in enumerate(zip(names.split(), coord, strict=True))
    )


def xyz(comment=LATTICE, form="{name} {x}", **atoms):
    return f"3\n{comment}\n{rows(form, **atoms)}"


def dump(columns="id type x y z", form="{id} {type} {x}", bounds=BOUNDS, **atoms):
    header = f"ITEM: TIMESTEP\n10\nITEM: NUMBER OF ATOMS\n3\n{bounds}ITEM: ATOMS {columns}\n"
    return header + rows(form, **atoms)


def data(style="# atomic", form="{id} {type} {x}", before="", after=""):
    return f"title\n\n3 atoms\n2 atom types\n{BOX}\n{before}\nAtoms {style}\n\n{rows(form)}{after}"


def poscar(names="O H\n1 2", mode="Cartesian", after="", title="water", scale="1", coord=COORD):
    return f"{title}\n{scale}\n5 0 0\n1 6 0\n-.5 2 7\n{names}\n{mode}\n{rows('{x}', coord)}{after}"


FILES = {"a.xyz": xyz(), "a.dump": dump(), "a.lmp": data(), "POSCAR": poscar()}


@pytest.mark.parametrize("name, right", json.loads((FAULTS / "expected.json").read_text()).items())
def test_files_that_are_easily_misread(name, right):
    """`counts` and `min_distance` hold at rcut 6.3; `refuse` says whether it must or may fail."""
    if name.endswith(".hdf5"):
        pytest.importorskip("h5py")
    done = envmat("stat", FAULTS / name, "--rcut", 6.3, "--json", *right.get("options", "").split())
    summary = json.loads(done.out)
    if right.get("refuse") == "must":
        assert (done.status, summary["frames"]) == (1, 0) and name in summary["errors"][0]
        return
    assert (done.status, summary["frames"]) == (right.get("exit", 0), right.get("frames", 1))
    assert summary["max_neighbors"] == right.get("counts", [0])
    assert summary["min_distance"] == pytest.approx(right.get("min_distance"), abs=1e-7)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    "suffix, save",
    [
        ("", lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")),
        ("", lambda text: text.replace("\n", "\r")),
        ("", lambda text: "  " + text.replace(" ", " \t ").replace("\n", " \n  ") + "\n\n"),
        ("", lambda text: text[:-1]),
        ("", lambda text: text.replace("title", "Å").replace("water", "Å").encode("latin-1")),
        (".gz", lambda text: gzip.compress(text.encode())),
        (".bz2", lambda text: bz2.compress(text.encode())),
        (".xz", lambda text: lzma.compress(text.encode())),
    ],
)
def test_ways_to_save_a_file(tmp_path, name, suffix, save):
    assert_frame(read(tmp_path / (name + suffix), save(FILES[name]), "O H"), COORD, CELL, "O H H")


@pytest.mark.parametrize("name", FILES)
def test_what_is_not_text(tmp_path, name):
    assert "UTF-16" in read(tmp_path / name, FILES[name].encode("utf-16")).errors
    assert "Not a gzipped file" in read(tmp_path / f"{name}.gz", FILES[name]).errors
    assert name in read(tmp_path / name, "").errors


@pytest.mark.parametrize("name", FILES)
def test_a_cut_anywhere_is_an_error(tmp_path, name):
    for end in range(len(FILES[name]) - 1):
        found = read(tmp_path / name, FILES[name][:end])
        assert name in found.errors and not found.frames, end


@pytest.mark.parametrize("name, write", [("a.xyz", xyz), ("a.dump", dump)])
@pytest.mark.parametrize("appended", [0, 2])
def test_the_frames_around_a_cut_are_kept(tmp_path, name, write, appended):
    """A run is killed at any byte of its second frame, and may be started again."""
    frames = [write(coord=COORD + k) for k in range(2 + appended)]
    for end in range(1, len(frames[1]) - (not appended)):
        found = read(tmp_path / name, "".join([frames[0], frames[1][:end], *frames[2:]]), atoms=7)
        assert found.errors.startswith(f"{tmp_path / name}: frame 1 "), end
        assert found.numbers == [0, 2, 3][: 1 + appended], end
        assert all((frame.coord == COORD + frame.first).all() for frame in found.frames)


def test_a_cut_compressed_file_keeps_its_sound_frames(tmp_path):
    packed = gzip.compress("".join(dump(coord=COORD + k) for k in range(300)).encode())
    found = read(tmp_path / "a.dump.gz", packed[: len(packed) // 2])
    assert "a.dump.gz is truncated or damaged" in found.errors and 100 < len(found.frames) < 200
    assert all((frame.coord == COORD + frame.first).all() for frame in found.frames)


@pytest.mark.parametrize(
    "name, count",
    [("a.xyz", "{}\nL"), ("a.dump", "\n{}\nI"), ("a.lmp", "{} atoms"), ("POSCAR", "")],
)
@pytest.mark.parametrize("wrong", [2, 4, 2_000_000_000, 10**20])
def test_a_wrong_count(tmp_path, name, count, wrong):
    old, new = (count.format(3), count.format(wrong)) if count else ("1 2\n", f"1 {wrong - 1}\n")
    text = FILES[name].replace(old, new)
    found = read(tmp_path / name, text)
    assert f"{name}: frame 0 " in found.errors and str(wrong) in found.errors and not found.frames
    if name in ("a.xyz", "a.dump"):
        assert read(tmp_path / name, FILES[name] + text + FILES[name]).numbers == [0, 2]


@pytest.mark.parametrize("name", ["a.xyz", "a.dump"])
def test_text_between_frames(tmp_path, name):
    found = read(tmp_path / name, "\n\n".join([FILES[name]] * 3))
    assert found.numbers == [0, 1, 2] and not found.errors
    found = read(tmp_path / name, "begin\n" + f"{FILES[name]}END\n" * 2)
    assert found.numbers == [0, 1] and found.errors.count("END") == 2 and "begin" in found.errors
    assert (
        "the rest is left out"
        in read(tmp_path / name, FILES[name].replace("1.25", "x") * 200).errors
    )


@pytest.mark.parametrize(
    "comment, form",
    [
        ("LATTICE = '5 0 0 1 6 0 -0.5 2 7' PBC=\"t t t\"", "{name} {x}"),
        ("Lattice=[[5, 0, 0], [1, 6, 0], [-0.5, 2, 7]] pbc=[T, T, T]", "{name} {x}"),
        ("Lattice={5 0 0 1 6 0 -5e-1 2 7} lattice=fcc", "{name} {x} 1 2 3"),
        (f'Bob\'s run: note= {LATTICE} virial="1 2" about="pbc=F"', "{name} {x}"),
        (f"{LATTICE} properties=id:i:1:POS:r:3:tag:s:1:Species:s:1", '{id} {x} "a b" {name}'),
        (f"{LATTICE} Properties=species:S:1:pos:R:3:move_mask:L:2:forces:R:1", "{name} {x} T F ?"),
        (f"{LATTICE} Properties=type:I:1:pos:R:3", "{type} {x}"),
    ],
)
def test_xyz_comment_lines(tmp_path, comment, form):
    found = read(tmp_path / "a.xyz", xyz(comment, form), "O H")
    assert_frame(found, COORD, CELL, "O H H")
    assert not found.warnings


@pytest.mark.parametrize(
    "comment, message",
    [
        ("Lattice=5 0 0 1 6 0 -0.5 2 7", "is not nine numbers in quotes"),
        ('lattice="5 6 7"', "is not nine numbers"),
        (f"{LATTICE} pbc=T T F", "need quotes"),
        (f'{LATTICE} pbc="T T"', "is not three flags"),
        ('pbc="T T T"', "has no Lattice"),
        ("Properties=species:S:1:forces:R:3", "lacks species:S:1 or pos:R:3"),
        ("Properties=species:S:1:pos:R:3:forces:R:3", "line 3 should hold"),
    ],
)
def test_bad_xyz_comment_lines(tmp_path, comment, message):
    assert message in read(tmp_path / "a.xyz", xyz(comment)).errors


@pytest.mark.parametrize(
    "comment, names, types, species",
    [
        (LATTICE, "FE o O", None, "Fe O O"),
        (LATTICE, "CA HO HO", "HO CA", "CA HO HO"),
        (LATTICE, "CA OW OW", None, "CA OW OW"),
        (LATTICE, "8 1 1", "H O", "O H H"),
        (LATTICE, "2 1 1", "H O", "O H H"),
        (f"{LATTICE} Properties=Z:I:1:pos:R:3", "8 1 1", None, "O H H"),
        ("Atoms. Timestep: 0", "1 1 1", "O H", "O O O"),
    ],
)
def test_xyz_species(tmp_path, comment, names, types, species):
    found = read(tmp_path / "a.xyz", xyz(comment, names=names), types, pbc=(False,) * 3)
    assert found.species == species


def test_xyz_species_in_doubt(tmp_path):
    path = tmp_path / "a.xyz"
    assert "type numbers or atomic numbers" in read(path, xyz(names="1 1 1"), "O H").errors
    assert read(path, types="O H", elements="H").species == "H H H"
    assert "--elements" in read(path, xyz(names="1 2 2"), "H He Li O", borrowed=True).errors
    both = xyz(f"{LATTICE} Properties=species:S:1:pos:R:3:Z:I:1", "{name} {x} 8")
    assert "column Z contradicts" in read(path, both).errors


def test_xyz_with_cell_vectors_as_rows(tmp_path):
    found = read(tmp_path / "a.xyz", xyz("") + "VEC1 5 0 0\nVEC2 1 6 0\n")
    assert_frame(found, COORD, [*CELL[:2], [0, 0, 0]], pbc=(True, True, False))


def test_frames_without_atoms(tmp_path):
    empty = dump().replace("\n3\n", "\n0\n").removesuffix(rows("{id} {type} {x}"))
    for name, text in {"a.xyz": f"0\n\n{xyz()}0\n\n", "a.dump": empty + dump() + empty}.items():
        (tmp_path / name).write_text(text)
        summary = stat(tmp_path / name, "--rcut", 2)
        assert (summary["frames"], summary["min_frame"], summary["min_distance"]) == (3, 1, 1)


@pytest.mark.parametrize(
    "columns, form, types, species",
    [
        ("id type element x y z", "{id} 1 {name} {x}", "H O", "O H H"),
        ("x y z typelabel type", "{x} {name}W {type}", None, "OW HW HW"),
        ("type element xu yu zu c_a[1]", "{name}W {name} {x} ?", "HW OW", "OW HW HW"),
        ("type element x y z", "{name}W {name} {x}", "H O", "O H H"),
        ("type element x y z", "{name} C {x}", None, "O H H"),
        ("type element x y z", "{type} C {x}", "O H", "O H H"),
        ("type element x y z", "{type} C {x}", "C", "C C C"),
        ("type element x y z", "1 C {x}", None, "C C C"),
        ("type element mass x y z", "1 C 63.546 {x}", None, "Cu Cu Cu"),
        ("type mass x y z", "{type} {type}.0e0 {x}", "A B", "A B B"),
        ("type mass x y z", "1 63.546 {x}", None, "Cu Cu Cu"),
        ("type mass x y z", "1 63.546 {x}", "Ag", "Ag Ag Ag"),
        ("mass x y z", "63.546 {x}", "Ag Cu", "Cu Cu Cu"),
    ],
)
def test_dump_types(tmp_path, columns, form, types, species):
    found = read(tmp_path / "a.dump", dump(columns, form), types)
    assert_frame(found, COORD, CELL, species)
    assert not found.warnings


MASSES = "Masses\n\n1 15.999\n2 1.008\n"


@pytest.mark.parametrize(
    "name, text, types, borrowed, cause",
    [
        ("a.dump", dump("type element x y z", "{type} C {x}"), None, False, "every atom C"),
        ("a.dump", dump("type element x y z", "{type} C {x}"), "H C O", True, "every atom C"),
        ("a.dump", dump(), "H He O", True, "2 types without names, and the model has 3"),
        ("a.lmp", data(), "H He O", True, "2 types without names"),
        ("POSCAR", poscar("1 2"), "H He O", True, "2 types without names"),
        ("a.lmp", data(before=MASSES), "H O", False, "masses suggest the types 1 = O, 2 = H"),
        ("a.lmp", data(before=MASSES), "H O", True, "masses suggest"),
        ("a.lmp", data(before="Masses\n\n1 40 # Ca\n2 2 # H\n"), "O H", True, "comments suggest"),
    ],
)
def test_elements_in_doubt_stop_until_they_are_named(tmp_path, name, text, types, borrowed, cause):
    found = read(tmp_path / name, text, types, borrowed=borrowed)
    assert cause in found.errors and "--elements" in found.errors and not found.frames
    named = read(tmp_path / name, None, types, borrowed=borrowed, elements="O H")
    assert_frame(named, COORD, CELL, "O H H")


def test_numbered_types_that_fit_a_model(tmp_path):
    found = read(tmp_path / "a.lmp", data(before=MASSES), "O H Na", borrowed=True)
    assert_frame(found, COORD, CELL, "O H H")
    found = read(tmp_path / "a.dump", dump() + dump(form="{id} 1 {x}"), "O H", borrowed=True)
    assert found.numbers == [0, 1] and not found.errors
    assert read(tmp_path / "a.dump", dump(form="{id} {id} {x}"), elements="O H H").labels == "O H"
    assert "--elements names 2" in read(tmp_path / "a.dump", elements="O H").errors


@pytest.mark.parametrize("name, write", [("a.dump", dump), ("a.lmp", data)])
def test_lammps_ids_and_types(tmp_path, name, write):
    lines = write().splitlines(True)
    found = read(tmp_path / name, "".join(lines[:-3] + lines[:-4:-1]))
    assert_frame(found, COORD, CELL, "0 1 1")
    assert "two atoms with the ID 7" in read(tmp_path / name, write(form="7 1 {x}")).errors
    for bad in ("0", "-1", "1.5"):
        assert (
            f"atom type {bad}," in read(tmp_path / name, write(form=f"{{id}} {bad} {{x}}")).errors
        )
    assert "needs 2 types" in read(tmp_path / name, write(), "O").errors


@pytest.mark.parametrize(
    "before, types, species",
    [
        ("Atom Type Labels\n\n2 HW\n1 OW\n\nMasses\n\nOW 1\nHW 16\n", "HW OW", "OW HW HW"),
        (MASSES, None, "O H H"),
        (MASSES, "O H", "O H H"),
        ("Masses\n\n1 40\n2 16\n", None, "0 1 1"),
        ("Masses\n\n1 11.967\n2 4.032\n", None, "0 1 1"),
        ("Masses\n\n1 12\n2 12\n", None, "0 1 1"),
        ("Masses\n\n1 40 # Ca\n2 2 # H\n", None, "Ca H H"),
        ("Masses\n\n1 40 # Ca\n2 2 # H\n", "H Ca", "Ca H H"),
        ("Masses\n\n1 5 # big\n2 2 # small\n\nPair Coeffs\n\n1 1 1\n", "A B", "A B B"),
    ],
)
def test_data_file_types(tmp_path, before, types, species):
    found = read(tmp_path / "a.lmp", data(before=before), types, pbc=(True, True, True))
    assert_frame(found, COORD, CELL, species)
    assert not found.warnings


@pytest.mark.parametrize(
    "comment, form",
    [
        ("# id type x y z", "{id} {name} {x} # an atom"),
        ("# Full/kk", "{id} 9 {type} -0.8 {x}"),
        ("", "{id} {type} {x} 0 0 0"),
        ("", "{id} {type} -0.8 {x}"),
        ("", "{id} 9 {type} {x} 0 0 0"),
        ("# real", "{id} 1 {type} -1 {x}"),
        ("", "{id} {type} 1.5 2 {x}"),
        ("# atomic", "{id} {type} {x} 0.6 0.8 0 5"),
    ],
)
def test_atom_styles(tmp_path, comment, form):
    found = read(tmp_path / "a.lmp", data(comment, form), "O H", pbc=(True, True, True))
    assert_frame(found, COORD, CELL, "O H H")


def test_data_files_in_doubt(tmp_path):
    path = tmp_path / "a.lmp"
    assert "give --atom-style" in read(path, data("", "{id} 1 {type} {x}")).errors
    assert_frame(read(path, atom_style="bond"), COORD, CELL, "0 1 1")
    assert "atom style atomic" in read(path, data(form="{id} {type} 0.5 {x}")).errors
    assert "second Atoms section" in read(path, data() * 2).errors
    assert "header gives 2 types" in read(path, data(form="{id} {id} {x}")).errors
    assert "header line, line 8" in read(path, data().replace(" xz yz", " xz")).errors
    assert "no cell vector along z" in read(path, data().replace("0 7 zlo zhi", "")).errors
    assert read(path, pbc=(True, True, False)).numbers == [0]
    assert "give --atom-style" in read(path, data("", "{id} {type} 1 1 {x}")).errors  # or a sphere


STYLES = (
    "amoeba,angle,atomic,body nparticle 2 6,bond,bpm/sphere,charge,dielectric,dipole,dpd,edpd,"
    "electron,ellipsoid,full,hybrid sphere dipole,mdpd,molecular,peri,rheo,rheo/thermal,smd,sph,"
    "sphere,spin,tdpd 2,template one,tri"
)
OWN_MASSES = "body", "bpm/sphere", "ellipsoid", "peri", "smd", "sphere", "tri"
PRISM = "region box prism -1 4 0 6 1 8 1 -0.5 2\ncreate_box 2 box"
GENERAL = """lattice custom 1 a1 5 1 0 a2 -1 6 1 a3 0.5 2 7 basis 0 0 0 triclinic/general
create_box 2 NULL 0 1 0 1 0 1"""


def lammps_input(style, general=False):
    name = "general" if general else style.split()[0].replace("/", "-")
    dumps = "\n".join(
        f"write_dump all custom {name}-{s}.dump id type typelabel x{s} y{s} z{s} modify "
        f"time yes units yes format float %.15g {'triclinic/general yes' * general}"
        for s in ("u", "su")
    )
    return f"""
clear
units {"lj" if style in ("edpd", "mdpd", "tdpd 2") else "metal"}
atom_modify map array
{"molecule one one.mol" * (name == "template")}
atom_style {style}
{GENERAL if general else PRISM}
create_atoms 1 single 1.25 2.5 3 units box
create_atoms 2 single 2.5 3.5 4.5 units box
labelmap atom 1 O 2 H
set atom 2 image 1 0 -2
{"mass * 1" * (style.split()[0] not in OWN_MASSES)}
write_data {name}.data {"triclinic/general" * general}
{dumps * (style == "atomic")}
"""


def test_files_that_lammps_wrote(tmp_path):
    program = installed_file("lammps", "lammps/lmp")
    (tmp_path / "one.mol").write_text("one\n\n1 atoms\n\nCoords\n\n1 0 0 0\n\nTypes\n\n1 1\n")
    inputs = [*map(lammps_input, STYLES.split(",")), lammps_input("atomic", general=True)]
    (tmp_path / "in").write_text("".join(inputs))
    libraries = f"{program.parent}:{sys.prefix}/lib"
    run(program, "-in", "in", cwd=tmp_path, LD_LIBRARY_PATH=libraries, LAMMPS_PLUGIN_PATH="")
    paths = [*tmp_path.glob("*.data"), *tmp_path.glob("*.dump")]
    assert len(paths) == 32
    for path in paths:
        found = read(path, units=units("metal"))  # some styles need lj
        assert not found.errors and found.species == "O H"
        (cell,), (first, second) = found.frames[0].cell, found.frames[0].coord
        general = path.name.startswith("general")
        right = np.array([[5, 1, 0], [-1, 6, 1], [0.5, 2, 7]]) if general else CELL
        np.testing.assert_allclose(cell, right, atol=1e-12, err_msg=path.name)
        unwrapped = path.stem not in ("hybrid", "tdpd")  # whose last columns could be anything
        # create_atoms takes positions in LAMMPS's own orientation, where the cell is triangular.
        turn = np.linalg.solve(np.linalg.cholesky(right @ right.T), right)
        pair = [1.25, 1, 1.5] @ turn + (right[0] - 2 * right[2]) * unwrapped
        np.testing.assert_allclose(second - first, pair, atol=1e-12, err_msg=path.name)


VELOCITIES = rows("{x}")


@pytest.mark.parametrize(
    "text, species",
    [
        (poscar("O_s/1a2b H\n1 2 ! counts", "Selective dynamics\ncart", title=""), "O H H"),
        (poscar("OW\nHW OW\n1 1\n1"), "OW HW OW"),
        (poscar("1 2", title="O1 H2"), "O H H"),
        (poscar("1 2", title="H2O"), "0 1 1"),
        (poscar(scale="-210"), "O H H"),
        (poscar(after=f" \n{VELOCITIES}\n1\n0.5\n1 0 0 0\n{VELOCITIES * 3}"), "O H H"),
        (poscar(after=f"Lattice velocities\n1\n{VELOCITIES * 2}Cartesian\n{VELOCITIES}"), "O H H"),
    ],
)
def test_poscar_forms(tmp_path, text, species):
    assert_frame(read(tmp_path / "CONTCAR", text), COORD, CELL, species)


def test_poscar_scales_and_potentials(tmp_path):
    path = tmp_path / "POSCAR"
    assert_frame(read(path, poscar(scale="1 2 3")), COORD * [1, 2, 3], CELL * [1, 2, 3])
    assert_frame(read(path, poscar(mode="Direct", scale="2")), COORD @ CELL * 2, CELL * 2)
    (tmp_path / "POTCAR").write_text("TITEL = PAW_PBE Na_pv 19Sep\nTITEL = PAW_PBE Cl 06Sep\n")
    assert_frame(read(path, poscar("1 2")), COORD, CELL, "Na Cl Cl")


@pytest.mark.parametrize(
    "text",
    [
        poscar() * 2,
        poscar("1 2", title="") * 2,
        poscar(mode="Direct configuration= 1", after=f"Direct configuration= 2\n{VELOCITIES}"),
        poscar(mode="", after=f"\n{VELOCITIES}" * 2),
    ],
)
def test_a_poscar_with_further_frames(tmp_path, text):
    found = read(tmp_path / "POSCAR", text)
    assert "further frames" in found.errors and not found.frames


def test_periodicity(tmp_path):
    for name, text in (FILES | {"plain.xyz": xyz("")}).items():
        (tmp_path / name).write_text(text)

    def counts(name, *options):
        summary = stat(tmp_path / name, "--rcut", 5.1, *options)
        return summary["max_neighbors"], " ".join(summary["warnings"])

    periodic, isolated = counts("a.xyz")[0], counts("plain.xyz")[0]
    assert isolated == [1, 2] != periodic and not counts("plain.xyz")[1]
    assert counts("a.lmp")[0] == periodic and "for a periodic box" in counts("a.lmp")[1]
    for name in FILES:
        assert counts(name, "--pbc", "T,T,T") == (periodic, "")
        assert counts(name, "--pbc", "fff")[0] == isolated
        assert counts(name, "--pbc", "0 1 1")[0] == isolated != counts(name, "--pbc", "T F F")[0]
    assert "--pbc overrides" in counts("a.dump", "--pbc", "F")[1]
    assert "no cell vector" in refusal("stat", tmp_path / "plain.xyz", "--rcut", 2, "--pbc", "T")
    walls = dump(bounds=BOUNDS.replace("pp pp pp", "pp fm ss"))
    assert_frame(read(tmp_path / "a.dump", walls), COORD, CELL, pbc=(True, False, False))


@pytest.mark.parametrize(
    "name, text, pbc",
    [
        ("a.lmp", data(), "T,T,T"),
        ("a.dump", dump().replace("pp pp pp", ""), "T,T,T"),
        ("a.xyz", xyz("Atoms. Timestep: 0"), "F,F,F"),
        ("a.xyz", xyz("5.0 6.0 7.0"), "F,F,F"),
    ],
)
def test_periodicity_in_doubt_stops_until_it_is_given(tmp_path, name, text, pbc):
    (tmp_path / name).write_text(text)
    common = tmp_path / name, "--rcut", 3, "--rcut-smth", 1, "--sel", "9,9"
    for command in (("compute", *common, "-o", tmp_path / "out"), ("stat", *common, "--davg")):
        assert f"give --pbc {pbc}" in refusal(*command)
        assert envmat(*command, "--pbc", pbc).status == 0


BOHR, HARTREE, KCAL = 0.52917721, 27.211386, 0.04336410


@pytest.mark.parametrize(
    "style, length, force",
    [
        ("metal", 1, 1),
        ("real", 1, KCAL),
        ("electron", BOHR, HARTREE / BOHR),
        ("si", 1e10, 6.241509e8),
        ("cgs", 1e8, 6.241509e3),
        ("micro", 1e4, 6.241509e-1),
        ("nano", 10, 6.241509e-4),
    ],
)
def test_lammps_units_are_converted(tmp_path, style, length, force):
    frame = dump("id type x y z fx fy fz", "{id} {type} {x} 1 2 3")
    scaled = dump("id type xs ys zs", coord=np.eye(3))
    both = read(tmp_path / "a.dump", f"ITEM: UNITS\n{style}\n{frame}{scaled}", labels={"force": 3})
    given = read(tmp_path / "a.dump", frame, units=units(style), labels={"force": 3})
    (alone,) = read(tmp_path / "a.lmp", data().replace("title", f"units = {style}")).frames
    for found in (*both.frames, *given.frames, alone):
        np.testing.assert_allclose(found.cell[0], CELL * length, 1e-6)
        np.testing.assert_allclose(found.coord, (CELL if found.first else COORD) * length, 1e-6)
    for found in (both, given):
        np.testing.assert_allclose(found.frames[0].labels["force"] / force, [[1, 2, 3]] * 3, 1e-6)


@pytest.mark.parametrize(
    "keys, length, energy, force, stress",
    [
        ("units=metal charge_unit=e hartree_energy=1", 1, 1, 1, 1),
        ('units="Bohr, Hartree"', BOHR, HARTREE, HARTREE / BOHR, HARTREE / BOHR**3),
        (
            "energy_unit=kcal/mol forces_unit=kcal/mol/Ang stress_unit=GPa",
            1,
            KCAL,
            KCAL,
            6.241509e-3,
        ),
        ("Energy_Units=Ha force_unit=Ha/Bohr stress_unit=eV/A^3", 1, HARTREE, HARTREE / BOHR, 1),
        ("length_unit=nm energy_unit=eV", 10, 1, 0.1, 1e-3),
    ],
)
def test_xyz_units_are_converted(tmp_path, keys, length, energy, force, stress):
    columns = "Properties=species:S:1:pos:R:3:forces:R:3"
    text = xyz(f'{LATTICE} {columns} energy=2 stress="1 0 0 0 0 0" {keys}', "{name} {x} 1 1 1")
    (found,) = read(tmp_path / "a.xyz", text, labels={"energy": 1, "force": 3, "virial": 9}).frames
    ours = [found.coord[0, 2], found.cell[0, 0, 0], *(v[0, 0] for v in found.labels.values())]
    right = [length, 5 * length, force, 2 * energy, -210 * length**3 * stress]
    np.testing.assert_allclose(ours, right, 1e-6)


@pytest.mark.parametrize(
    "name, text",
    [
        ("a.dump", f"ITEM: UNITS\nlj\n{dump()}"),
        ("a.lmp", data().replace("title", "units = lj")),
        ("a.xyz", xyz(f"{LATTICE} Traj: positions{{atomic_unit}}")),
        ("a.xyz", xyz(f"{LATTICE} energy=1 in Hartree")),
        ("a.xyz", xyz(f"{LATTICE} energy=1 units=bohr")),
        ("a.xyz", xyz(f"{LATTICE} units=au")),
    ],
)
def test_units_in_doubt_stop_until_they_are_given(tmp_path, name, text):
    found = read(tmp_path / name, text, labels={"energy": 1})
    assert "--units" in found.errors and not found.frames
    assert_frame(read(tmp_path / name, labels={"energy": 1}, units=units("metal")), COORD, CELL)


def test_a_last_line_without_its_end(tmp_path):
    path, typed = tmp_path / "a.xyz", f"3\n{LATTICE}\nO 0 0 0.125\nH 1 0 0.375\nH 2 0 0.625"
    assert read(path, typed).numbers == [0] and not read(path).warnings
    assert "if it is whole, end its last line" in read(path, typed[:-1]).errors
