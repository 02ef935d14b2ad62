"""DeePMD-kit's C++ operators, from the binaries in its wheel.

Whatever is in doubt favours them: scratch is kept between calls and is as small as they accept, and
the cells' tables are worked out and uploaded once.
"""

import ctypes as c
import functools
from collections.abc import Iterator
from importlib import metadata

import numpy as np
from agreement import Comparison, descriptor_difference, difference
from machine import Array, Machine, UnavailableError, address, host
from ours import Envmat

VERSION = "3.2.0"
CELL_INFO, LOCAL_CELLS, ALL_CELLS = 23, 21, 22
POINTERS = """sections host_cell_info regions wrapped coord davg dstd cell_info local_types types
mapping ilist numneigh firstneigh int_scratch search_scratch key_scratch em em_deriv rij nlist
net_deriv force virial atom_virial"""
SIZES = "gpu single nframes nloc nall ntypes nnei row_capacity longest_row"


class Call(c.Structure):
    """deepmd_calls.cpp"""

    _fields_ = (
        *((name, c.c_int) for name in SIZES.split()),
        ("rcut", c.c_float),
        ("rcut_smth", c.c_float),
        *((name, c.c_void_p) for name in POINTERS.split()),
    )


@functools.cache
def load(machine: Machine) -> c.CDLL:
    wheel = metadata.distribution("deepmd-kit")
    if wheel.version != VERSION:
        raise UnavailableError(f"the declarations are those of {VERSION}, not {wheel.version}")
    if machine.gpu:
        runtime = metadata.distribution("nvidia-cuda-runtime-cu12")
        c.CDLL(str(runtime.locate_file("nvidia/cuda_runtime/lib/libcudart.so.12")))
        c.CDLL(str(wheel.locate_file("deepmd/lib/libdeepmd_op_cuda.so")), c.RTLD_GLOBAL)
    library = c.CDLL(str(wheel.locate_file("deepmd/lib/libdeepmd.so")), c.RTLD_GLOBAL)
    library.omp_set_num_threads(machine.threads)  # it has its own OpenMP runtime
    return c.CDLL(str(machine.build / "bench" / "libdeepmd_calls.so"))


class Operators:
    def __init__(self, ours: Envmat) -> None:
        self.machine, self.workload, self.inputs = ours.machine, ours.workload, ours.inputs
        m, w = self.machine, self.workload
        self.library = load(m)
        self.arrays: dict[str, Array] = {}
        self.call = Call(m.gpu, m.precision == "float32", w.nframes, w.nloc, w.nall, len(w.sel))
        self.call.nnei, self.call.rcut, self.call.rcut_smth = w.nnei, w.rcut, w.rcut_smth
        longest = w.nnei if w.offsets is None else int(np.diff(w.offsets).max())
        self.call.longest_row = max(256, 1 << (longest - 1).bit_length())
        self.sort_ints = (w.rows + 1) * (len(w.sel) + 2)
        self.keep(
            sections=np.cumsum([0, *w.sel], dtype=np.int32),
            davg=self.inputs["davg"],
            dstd=self.inputs["dstd"],
            ilist=m.put(np.tile(np.arange(w.nloc, dtype=np.int32), w.nframes)),
            int_scratch=m.zeros(self.sort_ints, dtype="int32"),
            key_scratch=m.zeros(2 * w.rows * self.call.longest_row * m.gpu, dtype="int64"),
        )
        if w.offsets is None:
            self.prepare_cells()
            self.prepare_search()
        else:
            self.keep(
                coord=self.inputs["coord"],
                types=self.inputs["atype"],
                numneigh=m.put(np.diff(w.offsets).astype(np.int32)),
                firstneigh=m.put(address(self.inputs["indices"]) + 4 * w.offsets[:-1]),
            )
        for name, like in ours.results.items():
            if name != "sw":
                self.keep(**{name: m.zeros(*like.shape, dtype="int32" if name == "nlist" else "")})

    def keep(self, **arrays: Array) -> None:
        self.arrays |= arrays
        for name, array in arrays.items():
            setattr(self.call, name, address(array))

    def prepare_cells(self) -> None:
        m, w = self.machine, self.workload
        regions = np.tile(host(self.inputs["cell"]).reshape(-1, 9), 2)
        info = np.zeros((w.nframes, CELL_INFO), np.int32)
        for region, cells in zip(regions, info, strict=True):
            self.library.peer_describe_cell(
                self.call.single, region.ctypes, c.c_float(w.rcut), cells.ctypes
            )
        binning = (
            4 * w.nloc + 2 * int(info[:, LOCAL_CELLS].max()) + 7 * int(info[:, ALL_CELLS].max()) + 2
        )
        self.keep(
            regions=m.put(regions),
            host_cell_info=info,
            cell_info=m.put(info),
            wrapped=m.put(w.coord),
            local_types=self.inputs["atype"],
            int_scratch=m.zeros(max(binning, self.sort_ints), dtype="int32"),
        )

    def prepare_search(self) -> None:
        m, w = self.machine, self.workload
        for first_guess in (True, False):
            m.synchronize()
            nall = 27 * w.nloc if first_guess else self.library.peer_add_ghosts(c.byref(self.call))
            self.call.nall = nall
            self.keep(
                coord=m.zeros(w.nframes, nall, 3),
                types=m.put(np.full((w.nframes, nall), -1, np.int32)),
                mapping=m.zeros(w.nframes, nall, dtype="int32"),
            )
        if not m.gpu and w.rows * nall > 1e9:
            raise UnavailableError(f"its search would try {w.rows * nall:.0e} pairs on one thread")
        capacity = self.call.row_capacity = nall if m.gpu else self.call.longest_row
        m.require_memory(4 * w.rows * capacity * (3 if m.gpu else 1))
        self.rows = m.zeros(w.rows, capacity, dtype="int32")
        self.keep(
            search_scratch=m.zeros(2 * w.rows * capacity * m.gpu, dtype="int32"),
            numneigh=m.zeros(w.rows, dtype="int32"),
            firstneigh=m.put(address(self.rows) + 4 * capacity * np.arange(w.rows)),
        )

    # On the GPU, each operator ends by waiting for the device.

    def descriptor(self) -> None:
        if "wrapped" in self.arrays:
            self.arrays["wrapped"][...] = self.inputs["coord"]
        if self.library.peer_descriptor(c.byref(self.call)):
            raise RuntimeError("DeePMD-kit's scratch is too small")

    def forces(self) -> None:
        self.library.peer_forces(c.byref(self.call))


def compare(ours: Envmat) -> Iterator[Comparison]:
    m, w = ours.machine, ours.workload
    peer = Operators(ours)
    outputs = "em em_deriv rij nlist"
    theirs, own = m.microseconds(peer.descriptor), ours.time_compute(outputs)
    worst = descriptor_difference(ours, {name: peer.arrays[name] for name in outputs.split()})
    yield Comparison("descriptor", theirs, own, worst)
    if w.offsets is None:
        return

    # Both get the same slots, since net_deriv belongs to slots.
    net_deriv = m.put(np.random.default_rng(3).uniform(-0.5, 0.5, (w.rows, w.nnei, 4)))
    peer.keep(net_deriv=net_deriv, **{n: ours.results[n] for n in ("em_deriv", "rij", "nlist")})
    theirs = m.microseconds(peer.forces)
    for task, saved in (("forces", "em_deriv rij nlist"), ("forces, ours from rij", "rij nlist")):
        own = ours.time_forces(saved, net_deriv)
        worst = max(
            difference(m.precision, name, host(peer.arrays[name]), host(ours.results[name]))
            for name in ("force", "virial", "atom_virial")
        )
        yield Comparison(task, theirs, own, worst)
