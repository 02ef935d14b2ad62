"""The stand-in for libdeepmd_c.so: beside DeePMD-kit's, under real clients, and with bad input."""

import ctypes as c
import inspect
import json
import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from deepmd_c_client import Ghosts, Library, Model, frames, texts
from deepmd_results import remembered, run_with_deepmd
from dpa4c_support import made
from made_models import lammps_models, made_file
from pair_support import models as models
from support import BUILD, deepmd_environment, deepmd_library, needs, reader_path, run

import envmat

OURS = BUILD / "integrations" / "deepmd_c" / "libdeepmd_c.so"
CLIENT = Path(__file__).with_name("deepmd_c_client.py")
pytestmark = pytest.mark.skipif(not OURS.exists(), reason="the stand-in is not built")
with_deepmd = needs("deepmd", "tensorflow", "torch")


@pytest.fixture
def dp(monkeypatch):
    monkeypatch.setenv("PATH", reader_path())
    return Library(OURS)


def exported(path):
    return set(re.findall(r" T (\S+)", run("nm", "-D", "--defined-only", path).stdout))


def assert_like(found, right, tolerance=1e-7):
    for name, values in found.items():
        expected = getattr(right, name).reshape(values.shape)
        assert np.abs(values - expected).max() < tolerance * max(1, np.abs(expected).max()), name


def reference(path, coord, atype, cell, **inputs):
    used = [f"E{k}" for k in np.unique(atype)] if path.stem == "many" else None
    atype = np.unique(atype, return_inverse=True)[1].reshape(atype.shape) if used else atype
    potential = envmat.Potential(path, backend="reference", types=used)
    return potential(coord, atype, cell, outputs=["atom_energy", "atom_virial"], **inputs)


@with_deepmd
def test_it_has_every_function_and_no_other():
    theirs = {name for name in exported(deepmd_library("libdeepmd_c.so")) if name.startswith("DP_")}
    assert exported(OURS) == theirs and len(theirs) > 160


@with_deepmd
def test_agreement(tmp_path):
    for path in [*lammps_models().glob("*.pb"), made_file("strip.pth")]:
        (tmp_path / path.name).symlink_to(path)
    theirs = deepmd_library("libdeepmd_c.so")
    run_with_deepmd(tmp_path, sys.executable, CLIENT, theirs, tmp_path, "theirs")
    run(sys.executable, CLIENT, OURS, tmp_path, tmp_path / "ours", PATH=reader_path())
    ours, theirs = np.load(tmp_path / "ours.npz"), np.load(tmp_path / "theirs.npz")
    assert ours.files == theirs.files and len(ours.files) > 150
    errors = {n: np.abs(ours[n] - theirs[n]).max() / max(1, np.abs(theirs[n]).max()) for n in ours}
    assert not {n: e for n, e in errors.items() if not e < (1e-6 if "float32" in n else 1e-7)}


def test_frames_with_their_own_types(dp, models):
    coord, atype, cell = frames(3)
    atype = np.stack([atype, (atype + 1) % 3, np.where(atype == 2, -1, atype)])
    found = Model(dp, models / "a.envmat").compute(
        coord, atype, cell, (), (None, None), kind="MixedType"
    )
    assert_like(found, reference(models / "a.envmat", coord, atype, cell))


def test_a_model_of_many_types_follows_the_calls(dp, models):
    """More sets of types than the tables that are kept, and then the first again."""
    model, (coord, atype, cell) = Model(dp, models / "many.envmat"), frames(1)
    for first in [*range(0, 110, 5), 0]:
        found = model.compute(coord, atype + first, cell)
        assert_like(found, reference(models / "many.envmat", coord, atype + first, cell))


def test_charge_and_spin(dp):
    model, (coord, atype, cell) = Model(dp, path := made("charged.pt")), frames(4, 5)
    states = np.array([[1.0, 2], [1, 2], [0, 1], [-1, 2]])
    assert model.get("GetDimChgSpin") == 2 and model.get("HasDefaultFParam", c.c_bool)
    found = model.compute(coord, atype, cell, (), (None, None, states))
    assert_like(found, reference(path, coord, atype, cell, charge_spin=states), 1e-4)
    dp("DeepPotSetChargeSpin", model.handle, states[3], 2)
    found = model.compute(coord[:1], atype, cell[:1])
    assert_like(found, reference(path, coord[:1], atype, cell[:1], charge_spin=states[3]), 1e-4)
    assert not model.error()
    dp("DeepPotSetChargeSpin", model.handle, states[3], 1)
    assert "has 1 values, but the model takes 2" in model.error()


@pytest.mark.parametrize("name", ["a.envmat", "charged.pt"])
def test_a_files_content_comes_before_its_path(dp, models, name):
    path = models / name if name == "a.envmat" else made(name)
    address = dp("ReadFileToChar2", bytes(path), c.byref(size := c.c_int()))
    content = c.string_at(address, size.value)
    assert content == path.read_bytes()
    whole = dp("NewDeepPotWithParam2", b"absent.pb", 3, content, len(content))
    assert dp.text("DeepPotGetTypeMap", whole).startswith("O H Na")
    sizes = np.array([len(content), len(content) // 2], np.int32)
    cut = dp(
        "NewDeepPotModelDeviWithParam", texts([b"x", b"y"]), 2, 0, texts([content] * 2), 2, sizes
    )
    assert re.match("envmat: y: .*(cut|damaged)", dp.text("DeepPotModelDeviCheckOK", cut))
    assert "absent: No such file" in dp.text("ReadFileToChar2", b"absent", c.byref(size))
    assert size.value < 0


def test_threads_share_a_model(dp, models):
    model, (coord, atype, cell) = Model(dp, models / "a.envmat"), frames(16)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda x: model.compute(x[None], atype, cell[:1])["force"], coord))
    assert_like({"force": np.array(found)}, reference(models / "a.envmat", coord, atype, cell))


def test_an_error_gives_nan_and_stays_until_it_is_read(dp, models, capfd):
    model, (coord, atype, cell) = Model(dp, models / "a.envmat"), frames(1)
    found = model.compute(coord, atype + 1, cell)
    assert all(np.isnan(values).all() for values in found.values())
    assert np.isfinite(model.compute(coord, atype, cell)["energy"])
    assert "has type 3, but the model has 3 types" in capfd.readouterr().err
    assert "has type 3" in model.error() and "has type 3" in model.error()
    model.compute(coord, atype, cell)
    assert not model.error()
    model.close()
    assert not capfd.readouterr().err


def test_bad_calls(dp, models):
    model, (coord, atype, cell) = Model(dp, models / "a.envmat"), frames(2)

    def error(*arguments, on=model):
        on.compute(*arguments)
        return on.error()

    for order, message in [(range(26), "lacks the local atom 26"), ([0] * 27, "listed twice")]:
        ghosts = Ghosts(dp, coord, atype, cell, order)
        assert message in error(*ghosts.arguments(cell))
    ghosts = Ghosts(dp, coord, atype, cell)
    ghosts.coord[1, 5] = np.nan
    assert "frame 1, atom " in error(*ghosts.arguments(cell, slice(2)), (None, None))
    assert "nghost is 28" in error(coord[:1], atype, None, (28, ghosts.list, 0))
    assert "is null" in error(coord[:1], atype, None, (0, None, 0))
    assert "cell" in error(coord[:1], atype, 0 * cell[:1])
    assert "fparam" in error(coord[:1], atype, cell[:1], on=Model(dp, models / "scalars.envmat"))
    ensemble = Model(dp, [models / "a.envmat"] * 2)
    assert "exactly one frame" in error(coord, atype, cell, (), (None, None), on=ensemble)
    unlike = Model(dp, [models / "a.envmat", models / "reordered.envmat"])
    assert "reordered.envmat has other types" in unlike.error()
    absent = Model(dp, models / "absent.pb")
    assert "No such file" in absent.error() and "No such file" in error(
        coord[:1], atype, None, on=absent
    )


def test_a_new_list_at_the_same_address(dp, models):
    """A GPU keeps a list until `ago` is 0, also if that call has failed."""
    model, (coord, atype, cell) = Model(dp, models / "a.envmat"), frames(1)
    ghosts = Ghosts(dp, coord, atype, cell)
    whole = model.compute(*ghosts.arguments(cell))["energy"]
    assert model.compute(*ghosts.arguments(cell, ago=1))["energy"] == pytest.approx(whole, abs=1e-9)
    assert whole == pytest.approx(
        reference(models / "a.envmat", coord, atype, cell).energy, abs=1e-4
    )
    ghosts.counts[:], ghosts.ilist[0] = 0, -1
    model.compute(*ghosts.arguments(cell))
    assert "ilist[0] is -1" in model.error()
    ghosts.ilist[0] = 0
    alone = reference(models / "a.envmat", 100 * coord, atype, None).energy
    assert model.compute(*ghosts.arguments(cell, ago=1))["energy"] == pytest.approx(alone, abs=1e-6)


def test_a_rank_without_atoms(dp, models):
    model, (coord, atype, _) = Model(dp, models / "a.envmat"), frames(1)
    found = model.compute(coord, atype, None, (27, dp("NewNlist", 0, None, None, None), 0))
    assert not model.error() and not any(values.any() for values in found.values())


def test_a_cut_row_warns_once(dp, models, capfd):
    model, (coord, atype, cell) = Model(dp, models / "narrow.envmat"), frames(1, spacing=1.8)
    model.compute(coord, atype, cell), model.compute(coord, atype, cell)
    assert capfd.readouterr().err.count("than the model's sel allows") == 1


def test_the_precision_comes_from_the_environment(dp, models, monkeypatch):
    forces = {}
    for word in ("float64", "mixed"):
        monkeypatch.setenv("ENVMAT_PRECISION", word)
        forces[word] = Model(dp, models / "a.envmat").compute(*frames(1))["force"]
    assert 1e-10 < np.abs(forces["mixed"] - forces["float64"]).max() < 1e-4
    monkeypatch.setenv("ENVMAT_PRECISION", "single")
    assert "ENVMAT_PRECISION must be" in Model(dp, models / "a.envmat").error()


def test_every_other_function_names_itself(dp):
    kinds = "DeepSpinModelDevi|DeepSpin|DipoleChargeModifier"
    refused = [n[3:] for n in exported(OURS) if re.search(f"{kinds}|GPU", n)]
    assert len(refused) > 50
    for name in [n for n in refused if not re.search("Delete|CheckOK", n)]:
        kind = re.search(f"{kinds}|DeepPot", name)[0]
        handle = dp(name if name.startswith("New") else f"New{kind}", b"model.pb", 0, None)
        if not name.startswith("New"):
            dp(name, handle)
        assert f"DP_{name} is not supported: " in dp.text(f"{kind}CheckOK", handle)
        dp(f"Delete{kind}", handle)
    code = f"import ctypes; ctypes.CDLL('{OURS}').DP_ConvertPbtxtToPb(b'a', b'b')"
    assert (
        "DP_ConvertPbtxtToPb is not supported" in run(sys.executable, "-c", code, ok=False).stderr
    )


def test_a_client_by_library_path(installed, tmp_path):
    """From a wheel whose programs are not in PATH, with the calls of CP2K."""
    (tmp_path / "client.c").write_text(r"""
#include <stdio.h>
void *DP_NewDeepPot(const char *);
void DP_DeepPotCompute(void *, int, double *, int *, double *, double *, double *, double *,
                       double *, double *);
const char *DP_DeepPotCheckOK(void *);
int main(int count, char **words) {
    double coord[] = {0, 0, 0, 1, 0, 0}, energy, force[6];
    void *model = DP_NewDeepPot(words[count - 1]);
    DP_DeepPotCompute(model, 2, coord, (int[]){0, 1}, 0, &energy, force, 0, 0, 0);
    printf("%.12f %s", energy, DP_DeepPotCheckOK(model));
}
""")
    folder = run(installed / "bin" / "envmat", "deepmd-c", PYTHONPATH=installed).stdout.strip()
    assert os.listdir(folder) == ["libdeepmd_c.so"]
    run("cc", "client.c", f"-L{folder}", "-ldeepmd_c", "-o", "client", cwd=tmp_path)
    environment = {"LD_LIBRARY_PATH": folder, "PYTHONPATH": installed, "PATH": "/absent"}
    printed = run(tmp_path / "client", path := made("plain.pt"), **environment).stdout
    right = envmat.Potential(path, backend="reference")([[0, 0, 0], [1, 0, 0]], [0, 1]).energy
    assert float(printed) == pytest.approx(right, abs=1e-4)


I_PI = """<simulation verbosity="low" sockets_prefix="/tmp/ipi_">
<output prefix="out"><properties stride="1" filename="table">
[step, potential{{electronvolt}}, kinetic_md{{electronvolt}}, pressure_md{{bar}}]
</properties></output>
<total_steps>5</total_steps><prng><seed>1</seed></prng>
<ffsocket name="dp" mode="unix" pbc="true"><address>{address}</address></ffsocket>
<system>
<initialize nbeads="2"><file mode="xyz" units="angstrom">start.xyz</file>
<velocities mode="thermal" units="kelvin">300</velocities></initialize>
<forces><force forcefield="dp"/></forces>
<ensemble><temperature units="kelvin">300</temperature></ensemble>
<motion mode="dynamics"><dynamics mode="nve">
<timestep units="femtosecond">0.5</timestep></dynamics></motion>
</system></simulation>
"""


def path_integral(folder, **environment):
    """i-PI's table, with dp_ipi as its client."""
    folder.mkdir()
    (coord,), atype, (cell,) = frames(1)
    names, side = ["O", "H", "Na"], cell[0, 0]
    lines = [f"{names[t]} {x} {y} {z}" for t, (x, y, z) in zip(atype, coord, strict=True)]
    header = f"27\n# CELL(abcABC): {side} {side} {side} 90 90 90 cell{{angstrom}}\n"
    (folder / "start.xyz").write_text(header + "\n".join(lines) + "\n")
    address = f"envmat_test_{os.getpid()}_{folder.name}"
    (folder / "input.xml").write_text(I_PI.format(address=address))
    settings = {"verbose": False, "use_unix": True, "port": 0, "host": address}
    settings |= {"graph_file": str(lammps_models() / "a.pb"), "coord_file": "start.xyz"}
    settings["atom_type"] = {name: k for k, name in enumerate(names)}
    (folder / "client.json").write_text(json.dumps(settings))
    server = subprocess.Popen(
        [shutil.which("i-pi"), "input.xml"], cwd=folder, stdout=subprocess.DEVNULL
    )
    socket = Path(f"/tmp/ipi_{address}")
    try:
        while not socket.exists() and server.poll() is None:
            time.sleep(0.05)
        # dp_ipi takes the server's last word for an error.
        run(deepmd_library("dp_ipi"), "client.json", ok=False, cwd=folder, **environment)
        server.wait(30)
    finally:
        server.kill()
        socket.unlink(missing_ok=True)
    return np.loadtxt(folder / "out.table")


@with_deepmd
@needs("ipi")
def test_dp_ipi_under_i_pi(tmp_path):
    def with_theirs():
        return path_integral(tmp_path / "theirs", **deepmd_environment()).tolist()

    inputs = inspect.getsource(path_integral), I_PI, CLIENT, lammps_models() / "a.pb"
    theirs = np.array(remembered(with_theirs, tmp_path, *inputs))
    ours = path_integral(tmp_path / "ours", LD_PRELOAD=OURS, PATH=reader_path())
    assert len(theirs) == 6 and np.ptp(theirs[:, 1]) > 1e-4
    assert ours == pytest.approx(theirs, rel=1e-6)
