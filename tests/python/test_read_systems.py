"""DeePMD systems in folders and in HDF5 files, sound and damaged."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from cli_support import read, stat
from support import needs

pytestmark = needs("ase", "tqdm")
COORD = np.arange(9.0) + np.arange(6)[:, None] * 10
BOX = np.tile(np.diag([5.0, 6, 7]).ravel(), (6, 1))


def system(folder, sets=1, raw=False, **arrays):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "type.raw").write_text("0\n1\n1\n")
    (folder / "type_map.raw").write_text("O\nH\n")
    for name, array in ({"coord": COORD, "box": BOX} | arrays).items():
        if raw:
            np.savetxt(folder / f"{name}.raw", array)
        for k, part in enumerate([] if raw else np.split(array, sets)):
            (folder / f"set.00{k}").mkdir(exist_ok=True)
            np.save(folder / f"set.00{k}" / name, part)
    return folder


def assert_frames(found, numbers, error=""):
    assert found.numbers == numbers
    assert error in found.errors and bool(error) == bool(found.errors)
    for frame in found.frames:
        assert (frame.coord.ravel() == COORD[frame.first]).all()
        assert (frame.cell.ravel() == BOX[0]).all() and frame.atype.tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    "stored",
    [np.asfortranarray(COORD), COORD.reshape(6, 3, 3), COORD.astype(">f4"), COORD.astype(int)],
)
def test_forms_of_an_array(tmp_path, stored):
    system(tmp_path)
    np.save(tmp_path / "set.000" / "coord", stored)
    assert_frames(read(tmp_path, atoms=12), [*range(6)])
    assert stat(tmp_path, "--rcut", 3)["frames"] == 6


def test_a_single_frame_without_its_axis(tmp_path):
    assert_frames(read(system(tmp_path, coord=COORD[0], box=BOX[0].reshape(3, 3))), [0])


@pytest.mark.parametrize(
    "change, numbers, error",
    [
        (lambda b: b[:-1], [0, 1, 2, 4, 5], "coord.npy is truncated after 1 of 2 frames"),
        (lambda b: b[:40], [0, 1, 2, 3], "coord.npy is truncated or damaged"),
        (lambda b: b + b, [*range(6)], "coord.npy has more than the 2 frames"),
    ],
)
def test_a_damaged_set_spares_the_others(tmp_path, change, numbers, error):
    path = system(tmp_path, sets=3) / "set.001" / "coord.npy"
    path.write_bytes(change(path.read_bytes()))
    found = read(tmp_path)
    assert found.numbers == numbers and error in found.errors
    assert (found.frames[-1].coord.ravel() == COORD[-1]).all()


def test_a_header_that_claims_billions_of_frames(tmp_path):
    with (system(tmp_path) / "set.000" / "coord.npy").open("r+b") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**12, 9)}
        np.lib.format.write_array_header_1_0(file, header)
    assert_frames(read(tmp_path), [*range(6)], "truncated after 6 of 1000000000000 frames")


@pytest.mark.parametrize("atoms", [3, 6, 1000])
def test_torn_lines_in_raw_files(tmp_path, atoms):
    path = system(tmp_path, raw=True) / "coord.raw"
    lines = path.read_text().splitlines(True)

    def check(changed, *expected):
        path.write_text("".join(changed))
        assert_frames(read(tmp_path, atoms=atoms), *expected)

    check(["# frames\n", "\n", *lines, "\n"], [*range(6)])
    check([*lines[:2], lines[2][:60] + "\n", *lines[3:]], [0, 1, 3, 4, 5], "coord.raw: frame 2 is")
    check([*lines[:2], lines[2][:60], *lines[3:]], [0, 1], "the frames after it are left out")
    check([*lines[:5], lines[5][:-6]], [*range(5)], "frame 5 is truncated within its last number")
    check(lines[:4], [*range(4)], "coord.raw has fewer frames")


def test_virtual_atoms_and_mixed_types(tmp_path):
    system(tmp_path / "a", sets=2, real_atom_types=np.tile([1, 0, -1], (6, 1)))
    assert read(tmp_path / "a").frames[5].atype.tolist() == [1, 0, -1]
    (tmp_path / "a" / "set.001" / "real_atom_types.npy").unlink()
    found = read(tmp_path / "a")
    assert found.numbers == [0, 1, 2] and "real_atom_types.npy is missing" in found.errors
    (system(tmp_path / "b") / "type.raw").write_text("0 1 -1")
    assert read(tmp_path / "b").frames[0].atype.tolist() == [0, 1, -1]
    (tmp_path / "b" / "type.raw").write_text("0 1 -2")
    assert "-2 is not a type" in read(tmp_path / "b").errors


@pytest.mark.parametrize(
    "link, target, frames, error",
    [
        ("b", "gone", 6, "b, a link to gone, leads nowhere"),
        ("b", "b", 6, "b, a link to b, leads nowhere"),
        ("a/up", "..", 6, "a/up is a loop of links"),
        ("a/out", "../..", 6, "a/out is a loop of links"),
        ("a/set.001", "gone", 6, "set.001, a link to gone, leads nowhere"),
        ("a/type_map.raw", "gone", 0, "type_map.raw, a link to gone, leads nowhere"),
        ("a/set.000/real_atom_types.npy", "gone", 0, "real_atom_types.npy: No such file"),
    ],
)
def test_bad_links(tmp_path, link, target, frames, error):
    system(tmp_path / "a")
    (tmp_path / link).unlink(missing_ok=True)
    (tmp_path / link).symlink_to(target)
    assert_frames(read(tmp_path), [*range(frames)], error)


def test_links_between_folders(tmp_path):
    system(tmp_path / "far")
    (tmp_path / "in").mkdir()
    for name in "ab":
        (tmp_path / "in" / name).symlink_to("../far")
    found = read(tmp_path / "in")
    assert_frames(found, [*range(6)])
    assert "is read once" in found.warnings
    (tmp_path / "far" / "back").symlink_to("../in")
    assert_frames(read(tmp_path / "in"), [*range(6)], "back is a loop of links")


def test_what_a_folder_holds_besides_systems(tmp_path, monkeypatch):
    for name in ("a", "closed", "untyped"):
        system(tmp_path / name)
    (tmp_path / "untyped" / "type.raw").unlink()
    for name in ("more.xyz", "notes.txt", "b.lmdb/data.mdb"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    listdir = os.listdir

    def deny(path):  # permissions do not stop root
        if Path(path).name == "closed":
            raise PermissionError(13, "Permission denied", str(path))
        return listdir(path)

    monkeypatch.setattr(os, "listdir", deny)
    found = read(tmp_path)
    for error in ("closed: Permission denied", "untyped has frames but no type.raw", "LMDB"):
        assert_frames(found, [*range(6)], error)
    assert "more.xyz: it is left out" in found.warnings and "notes" not in found.warnings


def test_pbc_overrides_a_system(tmp_path):
    found = read(system(tmp_path), pbc=(True, False, True))
    assert found.frames[0].pbc.tolist() == [[True, False, True]] and "overrides" in found.warnings
    (tmp_path / "set.000" / "box.npy").unlink()
    assert len(read(tmp_path, pbc=(False,) * 3).frames) == 6


@needs("h5py")
def test_hdf5(tmp_path):
    import h5py

    path = tmp_path / "data.hdf5"
    with h5py.File(path, "w") as file:
        for name, names in {"a": np.array([b"O", b"H"]), "deep/b": ["H", "O"]}.items():
            file[f"{name}/type.raw"], file[f"{name}/type_map.raw"] = [0, 1, 1], names
            file.create_dataset(f"{name}/set.000/coord.npy", data=COORD, compression="gzip")
        file["a/set.000/box.npy"], file["deep/b/nopbc"] = BOX, True
        file["deep/b/set.000/real_atom_types.npy"] = np.tile([0, 1, -1], (6, 1))
    assert_frames(read(Path(f"{path}#/a"), atoms=12), [*range(6)])
    last = read(path).frames[11]
    assert (last.source, last.atype.tolist()) == (f"{path}#/deep/b", [1, 0, -1])
    assert not last.pbc.any() and "#/c cannot be opened" in read(Path(f"{path}#/c")).errors
    shutil.copy(path, tmp_path / "cut.h5")
    os.truncate(tmp_path / "cut.h5", 3000)
    assert "cut.h5 cannot be read as HDF5" in read(tmp_path / "cut.h5").errors
    with h5py.File(path, "a") as file:
        file["gone"], file["deep/up"] = h5py.SoftLink("/nothing"), file["/"]
        file.create_dataset("huge/type.raw", (10**10,), "i4", chunks=True)
    found = read(path)
    assert len(found.frames) == 12
    for error in ("#/gone cannot be opened", "#/deep/up is a loop", "claims 10000000000 values"):
        assert error in found.errors


@pytest.mark.parametrize(
    "name, frames, counts, distance",
    [
        ("water", 80, [38, 72], 0.8924515),
        ("molecule", 1562, [1, 4, 2], 0.5154567),
        ("mixed_type", 4, [36, 69], 0.9152601),
    ],
)
def test_deepmd_kits_own_systems(name, frames, counts, distance):
    if "ENVMAT_SHARED" not in os.environ:
        pytest.skip("ENVMAT_SHARED does not name the folder with DeePMD-kit's data sets")
    summary = stat(Path(os.environ["ENVMAT_SHARED"], "public", name), "--rcut", 6)
    assert (summary["frames"], summary["max_neighbors"]) == (frames, counts)
    assert summary["min_distance"] == pytest.approx(distance, abs=1e-6)
