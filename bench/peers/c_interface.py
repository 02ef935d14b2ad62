"""Time a step of water through a libdeepmd_c.so, in turns with envmat_evaluate on the same host
arrays. The library may be envmat's stand-in, or DeePMD-kit's own."""

import argparse
import ctypes as c
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from machine import Host
from workloads import Workload, from_recipe

from envmat import _c
from envmat._engine import call, count_gpus
from envmat._model import load_model
from envmat._potential import PotentialPlan
from envmat.infer import DeepPot

BUILD = Path(__file__).resolve().parents[2] / "build" / "release"
Step = Callable[[], Host]  # gives the forces


def address(array: Host | None) -> c.c_void_p:
    return c.c_void_p(None if array is None else array.ctypes.data)


def packed(array: Host | None) -> Any:
    return _c.Array() if array is None else _c.Array(array.ctypes.data, array.nbytes, memory=1)


def list_arrays(w: Workload) -> tuple[Host, Host, Host]:
    assert w.offsets is not None and w.indices is not None
    starts = w.indices.ctypes.data + w.indices.itemsize * w.offsets[:-1]
    return np.arange(w.nloc, dtype=np.int32), np.diff(w.offsets).astype(np.int32), starts


def own_step(plan: PotentialPlan, w: Workload) -> Step:
    workspace = c.c_void_p()
    call("workspace_create", plan.handle, None, c.byref(workspace))
    results = {"energy": np.zeros(1), "force": np.zeros((w.nall, 3)), "virial": np.zeros(9)}
    args = _c.new(_c.ARGS["evaluate"], **{name: packed(a) for name, a in results.items()})
    atoms = {"coord": packed(w.coord), "atype": packed(w.atype), "cell": packed(w.cell)}
    batch = _c.new(_c.Batch, nframes=1, natoms=w.nloc, nghost=w.nall - w.nloc, **atoms)
    if w.cell is None:
        results |= dict(zip(("ilist", "numneigh", "firstneigh"), list_arrays(w), strict=True))
        rows = {name: address(results[name]) for name in ("ilist", "numneigh", "firstneigh")}
        batch.candidates = c.pointer(_c.new(_c.Candidates, inum=w.nloc, **rows))
    call("evaluate", workspace, c.byref(batch), c.byref(args))
    if w.cell is None:
        batch.candidates.contents.unchanged = 1
    arguments, evaluate = (
        (workspace, c.byref(batch), c.byref(args), None),
        _c.library.envmat_evaluate,
    )

    def step() -> Host:
        evaluate(*arguments)
        return results["force"]

    return step


def interface_step(library: c.CDLL, handle: c.c_void_p, w: Workload) -> Step:
    cell = np.eye(3) if w.cell is None else w.cell  # with a list it is unused, but must be there
    held = [np.zeros(1), np.zeros((w.nall, 3)), np.zeros(9), cell]
    before = [handle, w.nall, address(w.coord), address(w.atype), address(cell)]
    after = [*map(address, held[:3]), None, None]
    compute = library.DP_DeepPotCompute
    if w.cell is None:
        held += list_arrays(w)
        compute = library.DP_DeepPotComputeNList
        before += [
            w.nall - w.nloc,
            c.c_void_p(library.DP_NewNlist(w.nloc, *map(address, held[4:]))),
        ]
        compute(*before, 0, *after)
        before.append(1)  # the list is as before
    arguments = *before, *after

    def step() -> Host:
        compute(*arguments)
        return held[1]

    return step


def medians(steps: list[Step], seconds: float) -> Host:
    times: list[list[float]] = []
    end = time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < end:
        times.append([])
        for step in steps:
            start = time.perf_counter()
            step()
            times[-1].append(time.perf_counter() - start)
    return np.asarray(np.median(times, 0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="of water; ENVMAT_PRECISION chooses the mode")
    default = BUILD / "integrations" / "deepmd_c" / "libdeepmd_c.so"
    parser.add_argument("--library", type=Path, default=default)
    parser.add_argument("--tiles", type=int, default=2, help="of 192 atoms, along each axis")
    parser.add_argument("--seconds", type=float, default=2, help="spent on each row")
    options = parser.parse_args()

    library = c.CDLL(str(options.library))
    library.DP_NewDeepPot.restype = library.DP_NewNlist.restype = c.c_void_p
    library.DP_DeepPotCheckOK.restype = c.c_char_p
    handle = c.c_void_p(library.DP_NewDeepPot(bytes(options.model)))
    if error := library.DP_DeepPotCheckOK(handle):
        raise SystemExit(error.decode())
    precision, backend = (
        DeepPot(options.model).potential.precision,
        "cuda" if count_gpus() else "cpu",
    )
    plan = PotentialPlan(
        load_model(options.model), mode=_c.MODES[precision], backend=_c.BACKENDS[backend]
    )

    print(f"{backend}, {precision}; medians in µs")
    print(
        f"{'neighbours':12}{'atoms':>8}{'envmat_evaluate':>18}{'libdeepmd_c':>14}{'ratio':>8}{'difference':>12}"
    )
    for listed in (False, True):
        w = from_recipe(
            BUILD / "support" / "libenvmat_frames.so", "water", 1, options.tiles, listed
        )
        steps = [own_step(plan, w), interface_step(library, handle, w)]
        difference = np.abs(steps[0]() - steps[1]()).max()
        own, through = 1e6 * medians(steps, options.seconds)
        name = "a list" if listed else "the cell"
        print(
            f"{name:12}{w.nloc:8}{own:18.1f}{through:14.1f}{through / own:8.3f}{difference:12.0e}"
        )


if __name__ == "__main__":
    main()
