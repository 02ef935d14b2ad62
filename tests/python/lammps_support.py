"""Runs a real LAMMPS. ENVMAT_LAMMPS names the folder that the plugin was built for."""

import functools
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from deepmd_results import remembered
from support import BUILD, deepmd_environment, deepmd_library, reader_path, run

PLUGINS = BUILD / "integrations" / "lammps"
LAMMPS = Path(os.environ.get("ENVMAT_LAMMPS") or "absent")
# Ranks may outnumber the cores, so one that waits must give way.
YIELDING = {
    f"MPIR_CVAR_CH4_PROGRESS_THROTTLE{end}": n for end, n in [("", 1), ("_NO_PROGRESS_COUNT", 16)]
}
SLEEPING_YIELD = BUILD / "tests" / "libenvmat_sleeping_yield.so"
needs_plugin = pytest.mark.skipif(
    not (PLUGINS / "envmatplugin.so").exists() or not LAMMPS.exists(),
    reason="the plugin is not built; set ENVMAT_LAMMPS",
)


def lammps(
    folder,
    script,
    ranks=1,
    ok=True,
    home=LAMMPS,
    plugin=PLUGINS / "envmatplugin.so",
    switches=(),
    without_envmat=False,
    **environment,
):
    """Without a `plugin`, the script stays as it is. A run `without_envmat` is remembered, so its
    script must give the whole path of whatever it reads outside the folder."""
    if without_envmat:
        pieces = re.split(r'(?<=[\s"])(/[^\s"]+)', script)
        words = [Path(p) if k % 2 and Path(p).exists() else p for k, p in enumerate(pieces)]
        arguments = ranks, ok, home, plugin, switches
        work = functools.partial(lammps, folder, script, *arguments, **environment)
        return remembered(work, folder, ranks, ok, str(home), plugin, switches, *words)
    (folder / "in").write_text(f"plugin load {plugin}\n{script}\n" if plugin else script)
    program = next(path for path in (home / "lmp", home / "bin" / "lmp") if path.exists())
    launcher = (
        [shutil.which("mpiexec", path=f"{home}/bin:{os.environ['PATH']}"), "-n", ranks]
        if ranks > 1
        else []
    )
    mpich = Path(sys.prefix, "lib")
    libraries = [environment.get("LD_LIBRARY_PATH"), mpich, os.environ.get("LD_LIBRARY_PATH")]
    environment["LD_LIBRARY_PATH"] = ":".join(map(str, filter(None, libraries)))
    if ranks > 1 and SLEEPING_YIELD.exists():
        preloaded = environment.get("LD_PRELOAD") or os.environ.get("LD_PRELOAD", "")
        environment["LD_PRELOAD"] = f"{preloaded} {SLEEPING_YIELD}"
    environment = {"OMP_NUM_THREADS": 1, "PATH": reader_path(), **YIELDING, **environment}
    done = run(
        *launcher, program, "-in", "in", "-nonbuf", *switches, cwd=folder, ok=ok, **environment
    )
    # When a rank aborts, mpiexec may drop what the first has printed.
    log = folder / "log.lammps"
    lost = not ok and ranks > 1 and "ERROR" not in done.stdout and log.exists()
    return (log.read_text() if lost else done.stdout) + done.stderr


def variables(**values):
    return "".join(f'variable {name} index "{value}"\n' for name, value in values.items())


def deepmd_plugin():
    """The arguments of `lammps` for DeePMD-kit's own styles."""
    plugin = deepmd_library("libdeepmd_lmpplugin.so")
    return {"plugin": plugin, "without_envmat": True, **deepmd_environment()}


def dumping(columns, every):
    return f"""
dump out all custom {every} dump id type x y z {columns}
dump_modify out sort id format float %.17g
"""


def read_dump(folder):
    """For each frame: types from 0, coordinates, cell, pbc, and the other columns."""
    for text in (folder / "dump").read_text().split("ITEM: BOX BOUNDS")[1:]:
        header, *lines = text.split("ITEM: TIMESTEP")[0].splitlines()
        bounds, table = np.loadtxt(lines[:3]), np.loadtxt(lines[4:])
        xy, xz, yz = bounds[:, 2] if bounds.shape[1] == 3 else (0, 0, 0)
        lengths = bounds[:, 1] - bounds[:, 0] - [np.ptp([0, xy, xz, xy + xz]), abs(yz), 0]
        cell = np.diag(lengths) + [[0, 0, 0], [xy, 0, 0], [xz, yz, 0]]
        pbc = [word == "pp" for word in header.split()[-3:]]
        yield table[:, 1].astype(int) - 1, table[:, 2:5], cell, pbc, table[:, 5:]
