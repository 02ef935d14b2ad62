"""envmat's side of the comparison, through the Python package's view of the C interface.

The structs are filled before the timed calls, as the peers' arguments are.
"""

import ctypes as c
from typing import Any

from machine import Array, Machine, address
from workloads import Workload

from envmat import _c
from envmat._descriptor import Descriptor
from envmat._engine import Engine, call


def buffers(arrays: dict[str, Array]) -> dict[str, Any]:
    return {
        name: _c.Array(address(a), a.nbytes, 0, _c.DTYPES[str(a.dtype).removeprefix("torch.")])
        for name, a in arrays.items()
    }


class Envmat:
    """A plan and a workspace for one workload, with all its outputs."""

    def __init__(self, machine: Machine, w: Workload) -> None:
        self.machine, self.workload = machine, w
        # Strict, since without cuts DeePMD-kit's two selection rules agree.
        d = Descriptor(w.rcut, w.rcut_smth, 0.0, tuple(w.sel), len(w.sel), 0, False, False, True)
        backend = "cuda" if machine.gpu else "cpu"
        self.engine = Engine(d, machine.precision, backend, threads=machine.threads)
        names = ("coord", "atype", "cell", "davg", "dstd", "offsets", "indices")
        self.inputs = {n: machine.put(getattr(w, n)) for n in names if getattr(w, n) is not None}
        self.results = {
            "em": machine.zeros(w.rows, w.nnei, 4),
            "em_deriv": machine.zeros(w.rows, w.nnei, 4, 3),
            "rij": machine.zeros(w.rows, w.nnei, 3),
            "sw": machine.zeros(w.rows, w.nnei),
            "nlist": machine.zeros(w.rows, w.nnei, dtype="int32"),
            "force": machine.zeros(w.nframes * w.nall, 3),
            "virial": machine.zeros(w.nframes, 9),
            "atom_virial": machine.zeros(w.nframes * w.nall, 9),
        }

    def time(self, function: str, *structs: c.Structure) -> float:
        pointers = [c.byref(struct) for struct in structs]

        def step() -> None:
            call(function, self.engine.workspace, *pointers)
            call("wait", self.engine.workspace, None, None)

        return self.machine.microseconds(step)

    def chosen(self, names: str) -> dict[str, Any]:
        return buffers({name: self.results[name] for name in names.split()})

    def batch(self, slots: Array = None) -> Any:
        w, given = self.workload, buffers(self.inputs)
        flat = {name: given.pop(name) for name in ("offsets", "indices") if name in given}
        self.candidates = _c.new(_c.Candidates, **flat)
        listed = c.pointer(self.candidates) if flat and slots is None else None
        if slots is not None:
            given |= buffers({"nlist": slots})
        sizes = {"nframes": w.nframes, "natoms": w.nloc, "nghost": w.nall - w.nloc}
        return _c.new(_c.Batch, candidates=listed, **sizes, **given)

    def time_compute(self, wanted: str, slots: Array = None) -> float:
        return self.time("compute", self.batch(slots), _c.new(_c.Outputs, **self.chosen(wanted)))

    def time_forces(self, saved: str, net_deriv: Array) -> float:
        given = self.chosen("force virial atom_virial") | buffers({"net_deriv": net_deriv})
        return self.time(
            "forces",
            self.batch(),
            _c.new(_c.Outputs, **self.chosen(saved)),
            _c.new(_c.ARGS["forces"], **given),
        )
