"""envmat test and envmat deviation, on data whose errors are known."""

import json

import ase.io
import h5py
import numpy as np
import pytest
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from ase.data import chemical_symbols
from cli_support import envmat, refusal
from toy_models import lattice, toy_model

from envmat import Potential
from envmat._cli import models, plot

ATYPE, (COORD, CELL) = np.arange(27) % 2, lattice(6)
SYMBOLS, VOLUME = np.array(["O", "H"])[ATYPE], np.linalg.det(CELL)
OFFSET = np.array([1, -3, 2, 6, -5, 4]) / 100  # of each frame's labels


@pytest.fixture(autouse=True)
def labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(models, "BATCH_ATOMS", 100)
    for k, name in enumerate("abc"):
        toy_model(tmp_path / name, ["O", "H"], seed=k)
    r = Potential("a")(COORD, ATYPE, CELL)
    offset = OFFSET[:, None, None]
    return {"energy": r.energy + OFFSET, "force": r.force + offset, "virial": r.virial + offset}


def write_system(folder, arrays, raw=False):
    (folder / "set.000" if not raw else folder).mkdir(parents=True)
    np.savetxt(folder / "type.raw", ATYPE, "%d")
    for name, array in ({"coord": COORD, "box": CELL} | arrays).items():
        rows = array.reshape(len(array), -1)
        np.savetxt(folder / f"{name}.raw", rows) if raw else np.save(
            folder / "set.000" / name, rows
        )


def write_xyz(path, labels, prefix=""):
    """ASE's own way stores a stress."""
    frames = [Atoms(SYMBOLS, x, cell=c, pbc=True) for x, c in zip(COORD, CELL, strict=True)]
    for k, atoms in enumerate(frames):
        energy, forces, virial = (values[k] for values in labels.values())
        if prefix:
            atoms.info |= {
                f"{prefix}energy": energy,
                f"{prefix}virial": virial.ravel(),
                "energy": 0,
            }
            atoms.arrays[f"{prefix}forces"] = forces
        else:
            found = {"energy": energy, "forces": forces, "stress": -virial / VOLUME[k]}
            atoms.calc = SinglePointCalculator(atoms, **found)
    ase.io.write(path, frames)


def errors(*arguments, status=0):
    done = envmat("test", *arguments, "--json")
    assert done.status == status, done.err
    return json.loads(done.out)


def assert_errors(found, frames=slice(None), keys=("e", "ea", "f", "v", "va", "s")):
    divisors = {"e": 1, "ea": 27, "f": 1, "v": 1, "va": 27, "s": VOLUME}
    for key, divisor in divisors.items():
        error = np.abs(OFFSET / divisor)[frames]
        right = pytest.approx([error.mean(), np.sqrt(np.square(error).mean())], rel=1e-4)
        assert [found[f"mae_{key}"], found[f"rmse_{key}"]] == (right if key in keys else [None] * 2)


def test_each_format_with_labels(labels, tmp_path):
    write_system(tmp_path / "npy", labels)
    write_system(tmp_path / "raw", labels, raw=True)
    write_xyz("a.xyz", labels)
    write_xyz("b.xyz.gz", labels, "REF_")
    with h5py.File("a.h5", "w") as file:
        file["w/type.raw"] = ATYPE
        for name, array in ({"coord": COORD, "box": CELL} | labels).items():
            file[f"w/set.000/{name}.npy"] = array
    for data in (["npy"], ["raw"], ["a.xyz"], ["a.h5"], ["b.xyz.gz", "--prefix", "REF_"]):
        found = errors("a", *data, "--worst", 3)
        assert_errors(found)
        assert [w["frame"] for w in found["worst"]] == [3, 4, 5] and not found["warnings"]
        assert found["worst"][0]["rmse_f"] == pytest.approx(0.06, 1e-5)
        assert found["worst"][0]["error_ea"] == pytest.approx(-0.06 / 27, 1e-4)


def test_a_stress_in_voigts_order(labels, tmp_path):
    stress = (-labels["virial"][0] / VOLUME[0]).flat[[0, 4, 8, 5, 2, 1]]
    header = 'Lattice="{}" Stress="{}"'.format(
        *(" ".join(map(str, a.flat)) for a in (CELL[0], stress))
    )
    rows = [f"{s} {x} {y} {z}" for s, (x, y, z) in zip(SYMBOLS, COORD[0], strict=True)]
    (tmp_path / "a.xyz").write_text("\r\n".join(["27", header, *rows, ""]))
    assert_errors(errors("a", "a.xyz"), [0], ["v", "va", "s"])


def test_forces_in_a_dump_and_types_in_another_order(labels, tmp_path):
    box = [f"{x} {y} {z} 0" for x, y, z in CELL[0]]
    head = ["ITEM: NUMBER OF ATOMS", "27", "ITEM: BOX BOUNDS abc origin pp pp pp", *box]
    table = np.c_[COORD[0], labels["force"][0]]
    rows = [f"{k + 1} {2 - ATYPE[k]} {' '.join(map(str, table[k]))}" for k in range(27)][::-1]
    lines = [*head, "ITEM: ATOMS id type x y z fx fy fz", *rows, ""]
    (tmp_path / "a.dump").write_text("\n".join(lines))
    assert_errors(errors("a", "a.dump", "--type-map", "H,O"), [0], ["f"])
    assert "model's types are O H" in refusal("test", "a", "a.dump", "--type-map", "H,C")


def test_bad_frames_are_named_and_left_out(labels, tmp_path):
    coord = COORD.copy()
    coord[1, 5], labels["force"][4, 2, 1] = coord[1, 3], np.nan
    write_system(tmp_path / "bad", labels | {"coord": coord})
    write_system(tmp_path / "short", {"energy": labels["energy"][:2]})
    write_system(tmp_path / "bare", {})
    found = errors("a", "bad", "bare", "short", status=1)
    assert_errors(found["inputs"]["bad"], [0, 2, 3, 5])
    assert_errors(found["inputs"]["short"], [0, 1], ["e", "ea"])
    words = ["frame 1, atom 3", "frame 4: its force is not finite", "energy.npy has fewer frames"]
    assert all(w in e for w, e in zip(words, found["errors"], strict=True))
    assert found["warnings"] == ["bare: its frames without labels are left out"]
    assert "no energy, force or virial" in refusal("test", "a", "bare")


def test_frames_of_one_file_with_different_labels(labels, tmp_path):
    write_xyz("a.xyz", labels)
    lines = (tmp_path / "a.xyz").read_text().splitlines(True)
    lines[30] = lines[30].replace("energy=", "other=")
    lines[59] = lines[59].replace("energy=", "energy=x")
    (tmp_path / "a.xyz").write_text("".join(lines))
    found = errors("a", "a.xyz", status=1)
    assert "frame 2 has a bad comment line: energy=x" in found["errors"][0]
    assert found["mae_e"] == pytest.approx(np.abs(OFFSET[[0, 3, 4, 5]]).mean(), 1e-5)
    assert found["mae_f"] == pytest.approx(np.abs(OFFSET[[0, 1, 3, 4, 5]]).mean(), 1e-5)


def test_virtual_atoms_count_nowhere(labels, tmp_path):
    padded = {"coord": COORD, "force": labels["force"]}
    padded = {
        name: np.pad(a, [(0, 0), (0, 3), (0, 0)], constant_values=9) for name, a in padded.items()
    }
    types = np.tile(np.r_[ATYPE, -1, -1, -1], (6, 1))
    write_system(tmp_path / "w", labels | padded | {"real_atom_types": types})
    np.savetxt("w/type.raw", np.zeros(30), "%d")
    assert_errors(errors("a", "w"))


def test_the_table_and_the_plot(labels, tmp_path):
    write_system(tmp_path / "w", labels)
    lines = envmat("test", "a", "w", "--plot", "p.svg").out.splitlines()
    assert lines[4].split() == ["force", "3.500000e-02", "3.894440e-02", "eV/Å"]
    assert lines[10].split() == ["3", "6.000000e-02", "-2.222222e-03", "w"]
    assert envmat("test", "a", "w", "--plot", "p.svg").status == 0
    assert (tmp_path / "p.svg").read_text().count('<g id="axes_') == 3
    parity, many = plot.Parity(tmp_path / "p.png", []), np.arange(30_000.0)
    parity.add("t", many, many + (many == 7))
    parity.add("t", many, many)
    x, y, _ = parity.points["t"]
    assert len(x) <= 20_500 and x[y != x].tolist() == [7]


def test_models_without_names_with_parameters_or_of_many_elements(labels, tmp_path):
    write_xyz("a.xyz", labels)
    toy_model(tmp_path / "unnamed", 2)
    assert "2 types without names" in refusal("test", "unnamed", "a.xyz")
    assert_errors(errors("unnamed", "a.xyz", "--type-map", "O,H"))
    hot = Potential(toy_model(tmp_path / "hot", ["O", "H"], nfparam=1))
    write_system(tmp_path / "w", {"energy": hot(COORD, ATYPE, CELL, fparam=0.7).energy + OFFSET})
    assert refusal("test", "hot", "w").count("fparam is missing") == 1
    assert_errors(errors("hot", "w", "--fparam", 0.7), keys=["e", "ea"])
    large = Potential(toy_model(tmp_path / "large", chemical_symbols[1:]), backend="reference")
    pairs = [Atoms([z, z + 1], [[0, 0, 0], [2, 0, 0]]) for z in range(1, 41, 2)]
    for atoms in pairs:
        atoms.info["energy"] = float(large(atoms.positions, atoms.numbers - 1).energy) + 0.5
    ase.io.write("pairs.xyz", pairs)
    assert errors("large", "pairs.xyz")["rmse_e"] == pytest.approx(0.5)


def test_candidates_keep_their_parameters(tmp_path):
    for k, name in enumerate("ab"):
        toy_model(tmp_path / name, ["O", "H"], seed=k, nfparam=1, naparam=2)
    random = np.random.default_rng(0)
    write_system(tmp_path / "w", {"fparam": OFFSET, "aparam": random.normal(size=(6, 27, 2))})
    first = envmat("deviation", *"ab", "--data", "w", "--trust", 0, 1e9, "--select", "s.xyz")
    again = envmat("deviation", *"ab", "--data", "s.xyz")
    assert first.out.splitlines()[1:] == again.out.splitlines()[1:] and first.out.count("\n") == 8


def test_a_model_stops_at_what_the_data_leave_open(tmp_path):
    (tmp_path / "a.xyz").write_text("2\n\nO 0 0 0\nH 1 0 0\n")
    assert "give --pbc F,F,F" in refusal("deviation", *"ab", "--data", "a.xyz")
    box = "ITEM: BOX BOUNDS pp pp pp\n" + "0 9\n" * 3
    dump = f"ITEM: NUMBER OF ATOMS\n2\n{box}ITEM: ATOMS type x y z\n1 0 0 0\n1 1 0 0\n"
    (tmp_path / "a.dump").write_text(dump)
    assert "--type-map" in refusal("deviation", *"ab", "--data", "a.dump")
    options = "--type-map", "--elements"
    named = [envmat("deviation", *"ab", "--data", "a.dump", o, "H") for o in options]
    assert named[0] == named[1] and named[0].status == 0


def test_candidates_between_two_trust_levels(tmp_path):
    write_system(tmp_path / "w", {})
    right = Potential([*"abc"])(COORD, ATYPE, CELL, outputs="deviation", relative_virial=0.5)
    order, middle = right.deviation[:, 3].argsort(), np.sort(right.deviation[:, 3])
    levels = ["--trust", middle[:2].mean(), middle[3:5].mean(), "--relative-v", 0.5]
    done = envmat("deviation", *"abc", "--data", "w", *levels, "--select", "s.xyz", "-o", "d/t.out")
    assert done.out == "6 frames: 1 accurate (16.7%), 3 candidates (50.0%), 2 failed (33.3%)\n"
    np.testing.assert_allclose(np.loadtxt("d/t.out"), np.c_[range(6), right.deviation], 1e-6)
    for atoms, k in zip(ase.io.read("s.xyz", ":"), sorted(order[1:4]), strict=True):
        assert (atoms.info["source"], atoms.info["frame"]) == ("w", k) and atoms.pbc.all()
        assert (atoms.positions == COORD[k]).all() and (atoms.cell.array == CELL[k]).all()
        assert (atoms.symbols == SYMBOLS).all()
    again = envmat("deviation", *"abc", "--data", "s.xyz").out.splitlines()
    np.testing.assert_allclose(np.sort(np.loadtxt(again)[:, 4]), middle[1:4], 1e-6)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("a --data a.xyz -o old", "two or more"),
        ("a b --data a.xyz -o b", "would replace"),
        ("a b --data a.xyz --trust 0 1 --select a.xyz", "would replace"),
        ("a b --data a.xyz --trust 0 1 --select s.xyz -o s.xyz", "would replace"),
        ("a b --data a.xyz --select s.xyz", "needs --trust"),
        ("a b --data a.xyz --trust 1 0", "lower level"),
        ("a b --data a.xyz -o .", "is a folder"),
        ("a b --data missing.xyz -o new", "No such file"),
        ("a b --data a.xyz -o old", "did not write it"),
        ("a old --data a.xyz", "old: "),
    ],
)
def test_a_refused_deviation_loses_nothing(labels, tmp_path, arguments, words):
    write_xyz("a.xyz", labels)
    (tmp_path / "old").write_text("earlier")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert words in refusal("deviation", *arguments.split())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
