"""The workloads of frames_sweep, made by its own C code."""

import ctypes as c
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from machine import Host

DATA = Path(__file__).resolve().parents[2] / "data"
LIST_SKIN = 2.0

# name: system, frames, tiles along an axis, with ghosts and a candidate list
RECIPES = {
    "water192 x 1": ("water", 1, 1, False),
    "water192 x 64": ("water", 64, 1, False),
    "water192 x 512": ("water", 512, 1, False),
    "water12k": ("water", 1, 4, False),
    "water12k-list": ("water", 1, 4, True),
    "water98k": ("water", 1, 8, False),
    "water98k-list": ("water", 1, 8, True),
    "copper32k": ("copper", 1, 5, False),
}
DESCRIPTORS = {"water": (6.0, 0.5, [46, 92]), "copper": (8.0, 2.0, [200])}


class Frames(c.Structure):
    """frames/frames.h"""

    _fields_ = (
        ("nframes", c.c_int64),
        ("natoms", c.c_int64),
        ("nghost", c.c_int64),
        ("sizes", c.POINTER(c.c_int64)),
        ("coord", c.POINTER(c.c_double)),
        ("cell", c.POINTER(c.c_double)),
        ("atype", c.POINTER(c.c_int32)),
        ("ntypes", c.c_int32),
        ("offsets", c.POINTER(c.c_int64)),
        ("indices", c.POINTER(c.c_int32)),
    )


@dataclass
class Workload:
    rcut: float
    rcut_smth: float
    sel: list[int]
    nloc: int
    coord: Host  # [nframes, nall, 3]
    atype: Host
    davg: Host
    dstd: Host
    cell: Host | None = None  # [nframes, 3, 3]; or else the next two
    offsets: Host | None = None
    indices: Host | None = None

    @property
    def nframes(self) -> int:
        return len(self.coord)

    @property
    def nall(self) -> int:
        return int(self.coord.shape[1])

    @property
    def rows(self) -> int:
        return self.nframes * self.nloc

    @property
    def nnei(self) -> int:
        return sum(self.sel)


def copied(pointer: Any, *shape: int) -> Host:
    return np.ctypeslib.as_array(pointer, shape).copy()


def make_workload(name: str, native: Path) -> Workload:
    return from_recipe(native, *RECIPES[name])


def from_recipe(native: Path, system: str, nframes: int, tiles: int, listed: bool) -> Workload:
    rcut, rcut_smth, sel = DESCRIPTORS[system]
    library = c.CDLL(str(native))

    def made_by(function: str, *arguments: object) -> Frames:
        maker = getattr(library, function)
        maker.restype = Frames
        stages.append(maker(*arguments))
        return stages[-1]

    stages: list[Frames] = []
    f = made_by("read_system", bytes(DATA / system))
    f = made_by("repeat_frames", c.byref(f), c.c_int64(nframes))
    if tiles > 1:
        f = made_by("tile_frame", c.byref(f), tiles)
    if listed:
        f = made_by("with_ghosts", c.byref(f), c.c_double(rcut + LIST_SKIN))

    nall, nloc = f.natoms // nframes, f.sizes[0]
    norm = np.random.default_rng(1).uniform(0, 0.1, (2, len(sel), sum(sel), 4))
    coord, atype = copied(f.coord, nframes, nall, 3), copied(f.atype, nframes, nall)
    w = Workload(rcut, rcut_smth, sel, nloc, coord, atype, norm[0] - 0.05, norm[1] + 0.07)
    if listed:
        w.offsets = copied(f.offsets, nloc + 1)
        w.indices = copied(f.indices, f.offsets[nloc])
    else:
        w.cell = copied(f.cell, nframes, 3, 3)
    for stage in stages:
        library.free_frames(c.byref(stage))
    return w
