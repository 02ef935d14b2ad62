import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from deepmd_support import model
from support import SOURCE, WATER, needs, run, water

from envmat import EnvMat

pytestmark = needs("ase", "tqdm", "matplotlib", "yaml")
ENVMAT = sys.executable, "-m", "envmat"
DESCRIPTOR = "--rcut", 6, "--rcut-smth", 0.5, "--sel", "46,92"
SYSTEM = SOURCE / "data" / "water"


def stat(*arguments, ok=True):
    return json.loads(run(*ENVMAT, "stat", *arguments, "--rcut", 6, "--json", ok=ok).stdout)


def compute(source, folder, *options):
    run(*ENVMAT, "compute", source, *(options or DESCRIPTOR), "-o", folder)
    return {path.stem: np.load(path) for path in folder.glob("*.npy")}


def write_system(folder, coord, atype, cell, names="O H", raw=False):
    (folder / ("" if raw else "set.000")).mkdir(parents=True)
    arrays = {"coord": coord, "box": cell, "real_atom_types": atype if atype.ndim == 2 else None}
    for name, array in arrays.items():
        if array is not None and raw:
            np.savetxt(folder / f"{name}.raw", array.reshape(len(coord), -1), newline="\r\n")
        elif array is not None:
            np.save(folder / "set.000" / name, array.reshape(len(coord), -1))
    np.savetxt(folder / "type.raw", atype if atype.ndim == 1 else 0 * atype[0], "%d")
    if names:
        (folder / "type_map.raw").write_text(names)
    if cell is None:
        (folder / "nopbc").touch()
    return folder


def numbers(row):
    return " ".join(repr(float(value)) for value in np.ravel(row))


def xyz(coord, atype, cell, more=""):
    atoms = "".join(f"{'OH'[t]} {numbers(x)}\n" for t, x in zip(atype, coord, strict=True))
    return f'{len(coord)}\nLattice="{numbers(cell)}" {more}\n{atoms}'


def lammps_rows(coord, atype):
    return "".join(f"{k + 1} {atype[k] + 1} {numbers(x)}\n" for k, x in enumerate(coord))


def dump(coord, atype, cell):
    bounds = "".join(f"0 {numbers(length)}\n" for length in np.diag(cell))
    return (
        f"ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n{len(coord)}\nITEM: BOX BOUNDS pp pp pp\n"
        f"{bounds}ITEM: ATOMS id type x y z\n{lammps_rows(coord, atype)}"
    )


def data(coord, atype, cell):
    bounds = "".join(f"0 {numbers(cell[k, k])} {a}lo {a}hi\n" for k, a in enumerate("xyz"))
    return (
        f"title\n\n{len(coord)} atoms\n2 atom types\n{bounds}\nMasses\n\n1 15.999\n2 1.008\n\n"
        f"Atoms # atomic\n\n{lammps_rows(coord, atype)}"
    )


def poscar(coord, atype, cell):
    rows = "".join(numbers(x) + "\n" for x in coord[np.argsort(atype, kind="stable")])
    return "t\n1\n{}\n{}\n{}\nO H\n64 128\nCartesian\n".format(*map(numbers, cell)) + rows


def check_summary(summary, *frames):
    r = EnvMat(**WATER, backend="reference")(*frames, outputs=[]).report
    assert summary["frames"] == len(frames[0]) and not summary["errors"]
    assert summary["max_neighbors"] == list(r.max_neighbors_by_type)
    assert summary["min_distance"] == pytest.approx(r.min_distance, rel=1e-12)
    assert summary["min_frame"] == r.min_frame
    return r


def test_stat_of_the_bundled_water(tmp_path):
    summary = stat(SYSTEM, *DESCRIPTOR, "--davg", "--plot", tmp_path / "plot.svg")
    frames = water(128)
    r = check_summary(summary, *frames)
    assert summary["min_pair"] == [r.min_atom, r.min_other_atom]
    for count, sel in zip(summary["max_neighbors"], summary["sel"], strict=True):
        assert sel % 4 == 0 and 0 <= sel - int(1.1 * count) < 4
    s = EnvMat(**WATER)(*frames, outputs=["em"]).em[:, frames[1] == 0, :, 0]
    assert (summary["davg"][0][0], summary["dstd"][0][0]) == pytest.approx((s.mean(), s.std()))
    assert "<svg" in (tmp_path / "plot.svg").read_text() and len([*tmp_path.iterdir()]) == 1
    table = run(*ENVMAT, "stat", SYSTEM, "--rcut", 6).stdout
    assert f"{r.min_distance:.7f}" in table and table.split()[:5] == [
        "frames",
        "128",
        "type",
        "O",
        "H",
    ]


def test_deepmd_kits_own_water():
    if "ENVMAT_DEEPMD_WATER" not in os.environ:
        pytest.skip("ENVMAT_DEEPMD_WATER does not name DeePMD-kit's example system")
    summary = stat(Path(os.environ["ENVMAT_DEEPMD_WATER"]))
    assert (summary["frames"], summary["max_neighbors"], summary["sel"]) == (80, [38, 72], [44, 80])
    assert summary["min_distance"] == pytest.approx(0.8924515, abs=1e-6)


@pytest.mark.parametrize("ends", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "name, write, nframes",
    [("a.xyz", xyz, 2), ("dump.a", dump, 2), ("a.lmp", data, 1), ("POSCAR", poscar, 1)],
)
def test_formats(tmp_path, name, write, nframes, ends):
    coord, atype, cell = water(nframes)
    text = "".join(write(x, atype, box) for x, box in zip(coord, cell, strict=True))
    (tmp_path / name).write_text(text, "utf-8-sig" if "\r" in ends else "ascii", newline=ends)
    check_summary(stat(tmp_path / name), coord, atype, cell)


def test_types_sizes_and_pbc_that_change(tmp_path):
    coord, atype, cell = water(3)
    frames = [
        (coord[0, ::3], atype[::3], cell[0], True),
        (coord[1], atype[::-1], cell[1], (True, False, True)),
        (coord[2], atype, cell[2], True),
    ]
    pbc = "", 'Properties=species:S:1:pos:R:3 pbc="T F T"', ""
    (tmp_path / "a.xyz").write_text(
        "".join(xyz(*f[:3], p) for f, p in zip(frames, pbc, strict=True))
    )
    files = compute(tmp_path / "a.xyz", tmp_path / "out")
    assert files["natoms"].tolist() == [64, 192, 192]
    assert (files["em"] == np.concatenate([EnvMat(**WATER)(*frame).em for frame in frames])).all()
    assert stat(tmp_path / "a.xyz")["type_map"] == ["O", "H"]


def test_a_folder_of_systems(tmp_path):
    coord, atype, cell = water(4)
    padded = np.where(np.arange(192) < [[192], [150]], atype, -1)
    write_system(tmp_path / "in" / "a", coord[:1], atype, cell[:1])
    write_system(tmp_path / "in" / "b" / "swapped", coord[1:2], 1 - atype, cell[1:2], "H\nO", True)
    write_system(tmp_path / "in" / "c", coord[2:], padded, None)
    em = compute(tmp_path / "in", tmp_path / "out")["em"]
    op = EnvMat(**WATER)
    assert (em[:2] == op(coord[:2], atype, cell[:2]).em).all()
    assert (em[2:] == op(coord[2:], padded).em).all()
    forward, backward = (stat(tmp_path / "in", "--type-map", names) for names in ("O,H", "H,O"))
    assert forward["frames"] == 4 and forward["max_neighbors"] == backward["max_neighbors"][::-1]
    assert "has H, but" in stat(tmp_path / "in", "--type-map", "O,C", ok=False)["errors"][0]
    write_system(tmp_path / "in" / "d", coord, atype, cell, None)
    assert "give --type-map" in stat(tmp_path / "in", ok=False)["errors"][0]


def test_every_bad_frame_is_named(tmp_path):
    coord, atype, cell = water(6)
    coord[1, 4], coord[3, 8, 0], cell[4] = coord[1, 2], np.nan, 0
    system = write_system(tmp_path / "system", coord, atype, cell)
    summary = stat(system, tmp_path / "absent.xyz", ok=False)
    assert "absent.xyz" in summary["errors"].pop(0)
    starts = "frame 1, atom 2: it is within", "frame 3, atom 8: a coord", "frame 4: the cell"
    for error, start in zip(summary["errors"], starts, strict=True):
        assert error.startswith(f"{system}: {start}")
    assert summary["frames"] == 3 and summary["min_distance"] > 0.9


@pytest.mark.parametrize("lost", ["lines", "bytes"])
@pytest.mark.parametrize("name, write", [("a.xyz", xyz), ("a.lammpstrj", dump)])
def test_a_truncated_last_frame(tmp_path, name, write, lost):
    coord, atype, cell = water(2)
    lines = "".join(write(x, atype, box) for x, box in zip(coord, cell, strict=True)).splitlines(
        True
    )
    (tmp_path / name).write_text("".join(lines[:-5]) + lines[-5][:12] * (lost == "bytes"))
    summary = stat(tmp_path / name, ok=False)
    assert summary["frames"] == 1
    assert summary["errors"][0].startswith(f"{tmp_path / name}: frame 1 is truncated")


def test_a_blank_line_hides_no_frames(tmp_path):
    (coord,), atype, (cell,) = water(1)
    (tmp_path / "a.xyz").write_text("\n".join([xyz(coord, atype, cell)] * 2))
    assert stat(tmp_path / "a.xyz")["frames"] == 2


@pytest.mark.parametrize(
    "file, change, message",
    [
        ("type.raw", lambda b: b[:-2], "type.raw has 191 atoms"),
        ("type.raw", lambda b: b[: len(b) // 2], "type.raw has 96 atoms"),
        ("type.raw", lambda b: b"O" + b[1:], "type.raw: could not convert"),
        ("type.raw", lambda b: b"2" + b[1:], "type.raw has type 2, but type_map.raw has 2 names"),
        ("set.000/coord.npy", lambda b: b[:-100], "coord.npy is truncated"),
        ("set.000/box.npy", lambda b: b.replace(b"(128,", b"(127,"), "box.npy has fewer frames"),
        ("set.000/box.npy", None, "box.npy is missing; a system without cells needs"),
    ],
)
def test_a_damaged_system(tmp_path, file, change, message):
    path = shutil.copytree(SYSTEM, tmp_path / "water") / file
    path.write_bytes(change(path.read_bytes())) if change else path.unlink()
    assert message in run(*ENVMAT, "stat", tmp_path, "--rcut", 6, ok=False).stderr


@pytest.mark.parametrize("kind", ["se_e2_a", "se_e2_r", "dpa1"])
def test_compute_from_a_deepmd_input(tmp_path, kind):
    coord, atype, cell = water(30)
    system = write_system(tmp_path / "system", coord, 1 - atype, cell, "H O")
    (tmp_path / "input.json").write_text(json.dumps({"model": model(kind)}), "utf-8-sig")
    files = compute(system, tmp_path / "out", "--params", tmp_path / "input.json", "--check")
    special = {"se_e2_r": {"radial_only": True}, "dpa1": {"sel": 120, "ntypes": 2}}.get(kind, {})
    right = EnvMat(**WATER | special)(coord, atype, cell)
    assert files.keys() == {"em", "em_deriv", "rij", "nlist", "natoms"}
    assert all(np.array_equal(files[n], getattr(right, n)) for n in files.keys() - {"natoms"})


@pytest.mark.parametrize("value", ["n/a", None])
@pytest.mark.parametrize("key", ["rcut", "rcut_smth", "env_protection", "type_map"])
def test_a_bad_value_in_a_deepmd_input_is_named(tmp_path, key, value):
    given = {"descriptor": {"type": "se_e2_a"}}
    (given if key == "type_map" else given["descriptor"])[key] = value
    path = tmp_path / "input.json"
    path.write_text(json.dumps({"model": given}))
    assert f"{path}: {key} " in run(*ENVMAT, "stat", tmp_path, "--params", path, ok=False).stderr


def test_slots_follow_their_types_into_another_order(tmp_path):
    (tmp_path / "input.json").write_text(json.dumps({"model": model("se_e2_a")}))
    summary = stat(SYSTEM, "--params", tmp_path / "input.json", "--type-map", "H,O")
    assert summary["max_neighbors"] == [71, 38] and not summary["warnings"]


def test_check_can_fail():
    from envmat._cli.compute import Comparison
    from envmat._datasets.frames import InputError

    ours, right = (EnvMat(**WATER)(*water(1)) for _ in range(2))
    for error in (1e-9, np.nan):
        ours.em[0, 5, 0, 0] += error
        comparison = Comparison(["nlist", "em"])
        comparison.add(ours, right)
        comparison.add(right, right)
        with pytest.raises(InputError, match="em differs"):
            comparison.judge(1e-12)


def test_only_success_replaces_earlier_results(tmp_path):
    coord, atype, cell = water(128)
    out, small = tmp_path / "out", write_system(tmp_path / "small", coord[:2], atype, cell[:2])
    compute(small, out)
    (out / "notes").write_text("mine")

    def contents():
        return {path.name: path.read_bytes() for path in out.iterdir()}

    before = contents()
    coord[-1, 0] = np.inf
    bad = write_system(tmp_path / "bad", coord, atype, cell)
    command = *ENVMAT, "compute", bad, *DESCRIPTOR, "--outputs", "em"
    for folder in (out, tmp_path / "new"):
        assert "frame 127, atom 0" in run(*command, "-o", folder, ok=False).stderr
    assert contents() == before and len([*tmp_path.iterdir()]) == 3

    with subprocess.Popen([*map(str, command), "--check", "-o", out]) as process:
        while process.poll() is None and not [*out.glob(".envmat-*/em.npy")]:
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 130 and contents() == before

    assert compute(small, out, *DESCRIPTOR, "--outputs", "sw").keys() == {"sw", "natoms"}
    assert contents()["notes"] == b"mine"


@pytest.mark.parametrize("form", ["npy", "dump"])
def test_memory_does_not_grow_with_the_data(tmp_path, form):
    """Importing ASE and a few batches set the level; four times the frames must not raise it."""
    coord, atype, cell = water(128)
    text = dump(coord[0], atype, cell[0])
    measure = "from envmat._cli import main; main(); print(open('/proc/self/status').read())"
    peaks = []
    for copies in (16, 64):
        path = tmp_path / f"{copies}.{form}"
        if form == "npy":
            write_system(path, np.tile(coord, (copies, 1, 1)), atype, np.tile(cell, (copies, 1, 1)))
        else:
            path.write_text(text * 128 * copies)
        printed = run(sys.executable, "-c", measure, "stat", path, "--rcut", 2).stdout.split()
        assert printed[1] == str(128 * copies)
        peaks.append(int(printed[printed.index("VmHWM:") + 1]))
    assert peaks[1] - peaks[0] < 8000  # kB; the added coordinates take 28,000


def test_info():
    printed = run(*ENVMAT, "info").stdout
    assert [line[:4] for line in printed.splitlines()[:4]] == ["envm", "cpu ", "refe", "cuda"]
