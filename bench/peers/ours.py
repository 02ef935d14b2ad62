"""envmat's side of the comparison, through ctypes."""

import ctypes as c
from collections.abc import Callable
from typing import Any

import numpy as np
from machine import Array, Machine, address
from workloads import Workload


class Buffer(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("bytes", c.c_size_t),
        ("pitch", c.c_size_t),
        ("dtype", c.c_int32),
        ("memory", c.c_int32),
    )


def versioned(*groups: tuple[Any, str]) -> Callable[..., c.Structure]:
    """A maker of one of envmat.h's structs, given the members that follow struct_size."""
    fields = [(name, kind) for kind, names in groups for name in names.split()]
    struct = type("Struct", (c.Structure,), {"_fields_": [("struct_size", c.c_size_t), *fields]})
    return lambda **members: struct(c.sizeof(struct), **members)


params = versioned(
    (c.c_double, "rcut rcut_smth protection"),
    (c.c_void_p, "sel"),
    (c.c_int32, "ntypes selection switch radial strict precision backend device threads isa"),
)
candidates = versioned(
    (Buffer, "offsets indices"),
    (c.c_int64, "inum"),
    (c.c_void_p, "ilist numneigh firstneigh"),
    (c.c_int32, "mask unchanged"),
)
batch = versioned(
    (c.c_int64, "nframes natoms nghost"),
    (c.c_void_p, "frame_natoms frame_nghost"),
    (Buffer, "coord atype cell pbc"),
    (c.c_int64, "shared_atype"),
    (c.c_void_p, "frames"),
    (Buffer, "davg dstd"),
    (c.c_void_p, "candidates"),
    (Buffer, "nlist shift"),
    (c.c_void_p, "stream"),
)
outputs = versioned((Buffer, "em em_deriv rij nlist shift sw ntype frame_status statistics"))
forces_args = versioned(
    (Buffer, "net_deriv force virial atom_virial frame_status"),
    (c.c_int32, "accumulate deterministic"),
)

DTYPES = {"float64": 1, "float32": 2, "int32": 3, "int64": 4}
MESSAGE_OFFSET, ERROR_BYTES = 28, 320


def buffers(arrays: dict[str, Array]) -> dict[str, Buffer]:
    return {
        name: Buffer(address(a), a.nbytes, 0, DTYPES[str(a.dtype).removeprefix("torch.")])
        for name, a in arrays.items()
    }


class Envmat:
    """A plan and a workspace for one workload, with all its outputs."""

    def __init__(self, machine: Machine, w: Workload) -> None:
        self.machine, self.workload = machine, w
        self.library = c.CDLL(str(machine.build / "src" / "libenvmat.so"))
        self.error = c.create_string_buffer(ERROR_BYTES)
        self.plan, self.workspace = c.c_void_p(), c.c_void_p()
        sel = np.array(w.sel, np.int32)
        chosen = params(
            rcut=w.rcut,
            rcut_smth=w.rcut_smth,
            sel=address(sel),
            ntypes=len(sel),
            strict=1,  # without cuts, DeePMD-kit's two selection rules agree
            precision=DTYPES[machine.precision],
            backend=machine.gpu,
            threads=machine.threads,
        )
        self.call("plan_create", c.byref(chosen), c.byref(self.plan))
        self.call("workspace_create", self.plan, None, c.byref(self.workspace))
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

    def close(self) -> None:
        self.library.envmat_workspace_destroy(self.workspace)
        self.library.envmat_plan_destroy(self.plan)

    def call(self, function: str, *arguments: object) -> None:
        if getattr(self.library, "envmat_" + function)(*arguments, self.error):
            raise RuntimeError(c.string_at(c.addressof(self.error) + MESSAGE_OFFSET).decode())

    def time(self, function: str, *structs: c.Structure) -> float:
        pointers = [c.byref(struct) for struct in structs]

        def step() -> None:
            self.call(function, self.workspace, *pointers)
            self.call("wait", self.workspace, None, None)

        return self.machine.microseconds(step)

    def chosen(self, names: str) -> dict[str, Buffer]:
        return buffers({name: self.results[name] for name in names.split()})

    def batch(self, slots: Array = None) -> c.Structure:
        w, given = self.workload, buffers(self.inputs)
        flat = {name: given.pop(name) for name in ("offsets", "indices") if name in given}
        self.candidates = candidates(**flat)
        listed = c.addressof(self.candidates) if flat and slots is None else None
        if slots is not None:
            given |= buffers({"nlist": slots})
        sizes = {"nframes": w.nframes, "natoms": w.nloc, "nghost": w.nall - w.nloc}
        return batch(candidates=listed, **sizes, **given)

    def time_compute(self, wanted: str, slots: Array = None) -> float:
        return self.time("compute", self.batch(slots), outputs(**self.chosen(wanted)))

    def time_forces(self, saved: str, net_deriv: Array) -> float:
        given = self.chosen("force virial atom_virial") | buffers({"net_deriv": net_deriv})
        return self.time(
            "forces", self.batch(), outputs(**self.chosen(saved)), forces_args(**given)
        )
