"""`envmat predict`, and `envmat test` with models that give values."""

import json
import runpy
import sys

import numpy as np
import pytest
from ase import units
from cli_support import envmat, refusal
from deepmd_c_client import frames
from head_support import assert_within
from head_support import backend as backend
from head_support import models as models
from support import SOURCE, run

from envmat import Property

COORD, ATYPE, CELL = (a.astype(float) if a.ndim > 1 else a for a in frames(5))
NAMES = np.array(["O", "H", "Na"])


def right(models, name="dipole", **more):
    model = Property(models / f"{name}.envmat", backend="reference")
    return model(COORD, ATYPE, CELL, outputs=["atom_value"], **more)


def write_dump(path, coord=COORD):
    """Its atoms come in another order in each frame."""
    with path.open("w") as file:
        for k, x in enumerate(coord):
            file.write(f"ITEM: TIMESTEP\n{10 * k}\nITEM: NUMBER OF ATOMS\n{len(x)}\n")
            file.write("ITEM: BOX BOUNDS pp pp pp\n" + f"0 {CELL[0, 0, 0].item()!r}\n" * 3)
            file.write("ITEM: ATOMS id element x y z\n")
            for i in np.roll(np.arange(len(x)), k):
                file.write(f"{i + 1} {NAMES[ATYPE[i]]} {' '.join(map(repr, x[i].tolist()))}\n")
    return path


def write_system(folder, **labels):
    (folder / "set.000").mkdir(parents=True)
    np.savetxt(folder / "type.raw", 2 - ATYPE, "%d")
    (folder / "type_map.raw").write_text("Na\nH\nO\n")
    for name, values in ({"coord": COORD, "box": CELL} | labels).items():
        np.save(folder / "set.000" / f"{name}.npy", values.reshape(5, -1))
    return folder


def succeeds(*arguments):
    done = envmat(*arguments)
    assert done.status == 0, done.err
    return done.out


def test_a_table_and_an_array(models, backend, tmp_path, capfd):
    command, expected = (
        (
            "predict",
            models / "dipole.envmat",
            write_dump(tmp_path / "a.dump"),
            "--backend",
            backend,
        ),
        right(models),
    )
    succeeds(*command, "--atomic")
    table = np.loadtxt(capfd.readouterr().out.splitlines())
    assert table[:, 0].tolist() == [0, 1, 2, 3, 4]
    assert_within(table[:, 1:4], expected.value, 1e-7)
    assert_within(table[:, 4:], expected.atom_value.reshape(5, -1), 1e-7)
    for flags, values in {(): expected.value, ("--atomic",): expected.atom_value}.items():
        succeeds(*command, *flags, "-o", tmp_path / "out.npy")
        assert_within(np.load(tmp_path / "out.npy"), values, 1e-7)


def test_frames_come_in_batches(models, tmp_path, monkeypatch):
    monkeypatch.setattr("envmat._cli.models.BATCH_ATOMS", 50)
    dump, out = write_dump(tmp_path / "a.dump"), tmp_path / "out.npy"
    succeeds("predict", models / "dos.envmat", dump, dump, "--fparam", 300, "-o", out)
    assert_within(np.load(out), np.tile(right(models, "dos", fparam=300).value, (2, 1)), 1e-7)


def test_a_frame_at_fault_leaves_the_others_their_times(models, tmp_path):
    coord = COORD.copy()
    coord[2, 1] = coord[2, 0]
    dump, out = write_dump(tmp_path / "a.dump", coord), tmp_path / "out.npy"
    assert "frame 2" in refusal("predict", models / "dipole.envmat", dump, "-o", out)
    assert np.isnan(np.load(out)[2]).all()
    assert_within(np.load(out)[3:], right(models).value[3:], 1e-7)


def test_what_fits_no_array_and_what_is_not_ours_are_refused(models, tmp_path):
    dump = write_dump(tmp_path / "a.dump", [COORD[0], COORD[1, :20]])
    command = "predict", models / "dipole.envmat", dump, "-o", tmp_path / "out.npy"
    assert "frame 1 has 20 atoms" in refusal(*command, "--atomic")
    assert not command[-1].exists()
    np.save(command[-1], np.ones((2, 3)))
    assert "did not write it" in refusal(*command)
    assert np.load(command[-1]).all()


def test_a_model_of_the_wrong_kind_is_named(models, tmp_path):
    dump, dipole = write_dump(tmp_path / "a.dump"), models / "dipole.envmat"
    assert "gives an energy" in refusal("predict", models / "energy.envmat", dump)
    assert "gives a dipole" in refusal("deviation", dipole, dipole, "--data", dump)
    assert "no dipole or atomic_dipole" in refusal("test", dipole, dump)
    assert "a dipole; 3 values; for the types O Na" in succeeds("info", dipole)


@pytest.mark.parametrize("file", ["atomic_polarizability", "atom_polarizability"])
@pytest.mark.parametrize("atoms", [ATYPE != 1, ATYPE >= 0], ids=["selected", "all"])
def test_errors_against_labels(models, backend, tmp_path, file, atoms):
    expected = right(models, "polar")
    offsets = np.array([0, 0, 0, 0.5, 0])[:, None, None]
    labels = {"polarizability": expected.value + 1.8, file: expected.atom_value[:, atoms] + offsets}
    command = "test", models / "polar.envmat", write_system(tmp_path / "data", **labels)
    command += "--backend", backend
    found = json.loads(succeeds(*command, "--json", "--plot", tmp_path / "parity.png"))
    errors = [found[key] for key in ("rmse_t", "rmse_ta", "mae_a", "rmse_a")]
    assert errors == pytest.approx([1.8, 0.1, 0.1, 0.05**0.5], abs=1e-6)
    assert found["worst"][0]["frame"] == 3
    assert "atom_polarizability" in succeeds(*command)


def test_labels_in_extended_xyz(models, tmp_path):
    expected = right(models, "gap")
    rows = np.hstack([COORD[0], expected.atom_value[0] + 0.25]).tolist()
    comment = 'Lattice="{}" REF_gap="{}"'.format(
        *(" ".join(map(str, a.ravel().tolist())) for a in (CELL[0], expected.value[0] - 1))
    )
    lines = [
        f"{name} {' '.join(map(str, row))}" for name, row in zip(NAMES[ATYPE], rows, strict=True)
    ]
    header = f"27\n{comment} Properties=species:S:1:pos:R:3:REF_atom_gap:R:2\n"
    (tmp_path / "a.xyz").write_text(header + "\n".join(lines) + "\n")
    command = "test", models / "gap.envmat", tmp_path / "a.xyz", "--prefix", "REF_", "--json"
    found = json.loads(succeeds(*command))
    assert [found["mae_t"], found["mae_a"]] == pytest.approx([1, 0.25], abs=1e-6)
    assert found["mae_ta"] is None


def test_the_infrared_example_keeps_the_sum_rule(tmp_path):
    """A charge that swings at 1,000 per cm across the cell's face, with 0.1 Å of amplitude."""
    example = runpy.run_path(SOURCE / "examples" / "infrared.py")
    turns = 2 * np.pi * 1e5 * units._c  # in 1/s
    coord = np.zeros((1200, 1, 3))
    coord[:, 0, 0] = 0.1 * np.sin(turns * 2e-15 * np.arange(1200)) % CELL[0, 0, 0]
    dump = write_dump(tmp_path / "a.dump", coord)
    changes, volume = example["ionic_changes"](str(dump), {NAMES[ATYPE[0]]: 2})
    wavenumbers, absorption = example["spectrum"](changes, 2, volume, 300, 512)
    assert wavenumbers[absorption.argmax()] == pytest.approx(1000, abs=20)
    squares = (2 * units._e * 0.1e-10 * turns) ** 2 / 2
    area = squares / (12 * units._eps0 * units._c**2 * volume * 1e-30 * units._k * 300) / 1e4
    assert absorption.sum() * wavenumbers[1] == pytest.approx(area, rel=1e-3)
    np.save(tmp_path / "sums.npy", np.zeros((1200, 3)))
    options = "--step", 2, "--kelvin", 300, "--charges", "O=2", "H=2", "Na=2"
    run(
        sys.executable,
        SOURCE / "examples" / "infrared.py",
        dump,
        "sums.npy",
        *options,
        cwd=tmp_path,
    )
    assert (tmp_path / "infrared.svg").stat().st_size
