"""Checks the shapes of a call's inputs, and turns them into an envmat_batch."""

import ctypes as c
import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from . import _c
from ._arrays import HOST, Array, Layout, Space, on_host, space_of
from ._descriptor import Descriptor, whole_number
from ._repeat import Named, content

Counts = int | Sequence[int] | Array


def frame_arguments(
    coord: Array,
    atype: Array,
    cell: Array,
    pbc: Array,
    natoms: Counts,
    nghost: Counts,
    candidates: tuple[Array, Array] | None,
) -> tuple[Named, Hashable]:
    """The arrays that may have other values in a repeated call, and the values that may not."""
    given = {"coord": coord, "atype": atype, "cell": cell, "pbc": None}
    if pbc is not None and cell is not None and space_of(pbc) is not HOST:
        given["pbc"], pbc = pbc, None
    if candidates is not None:
        given["offsets"], given["indices"] = candidates
    if pbc is None and natoms is None and type(nghost) is int:
        return given, nghost
    return given, (content(pbc), content(natoms), content(nghost))


class Batch:
    """Holds every array that `members` points to. `centres`, `atoms` and `frames` are the leading
    axes of results with a row for each of those."""

    def __init__(
        self,
        coord: Array,
        atype: Array,
        cell: Array = None,
        pbc: Array = None,
        natoms: Counts = None,
        nghost: Counts = 0,
        precision: str | None = None,
    ) -> None:
        self.space: Space = space_of(coord)
        coord, atype = self.space.adopt(coord), self.space.adopt(atype)
        self.precision = precision or self.space.precision(coord)
        self.arrays: dict[str, Array] = {}
        self.members: dict[str, Any] = {}
        if coord.ndim not in (2, 3) or coord.shape[-1] != 3:
            raise ValueError(
                f"coord has shape {tuple(coord.shape)}; it must be (nframes, natoms, 3), "
                "or (atoms, 3) for one frame or with natoms="
            )
        self.atoms: tuple[int, ...] = tuple(coord.shape[:-1])
        if natoms is None:
            self._equal_frames(nghost)
        else:
            self._unequal_frames(natoms, nghost)
        self.nframes = self.members["nframes"] = math.prod(self.frames)
        counts = None if natoms is None else self.counts.tobytes()
        self.sizes: Hashable = self.atoms, self.centres, counts, self.precision
        self.add("coord", coord, self.precision)
        self.add("atype", atype, self.space.index_type(atype), self.atoms, self.atoms[-1:])
        self.members["shared_atype"] = self.arrays["atype"].ndim < len(self.atoms)
        self._per_frame("cell", cell, self.precision, (3, 3))
        if pbc is not None and cell is None:
            if on_host("pbc", pbc, "int32").any():
                raise ValueError("pbc asks for periodicity, but there is no cell")
        elif pbc is not None:
            if space_of(pbc) is HOST:  # a repeated call keeps it, so it must be a copy
                pbc = np.array([pbc] * 3 if isinstance(pbc, bool | np.bool_) else pbc)
            self._per_frame("pbc", pbc, "int32", (3,))

    def _equal_frames(self, nghost: Any) -> None:
        nghost = whole_number("nghost, without natoms=,", nghost)
        if nghost > self.atoms[-1]:
            raise ValueError(f"nghost is {nghost}, but a frame has {self.atoms[-1]} atoms")
        self.frames: tuple[int, ...] = self.atoms[:-1]
        self.centres: tuple[int, ...] = (*self.frames, self.atoms[-1] - nghost)
        self.members.update(natoms=self.centres[-1], nghost=nghost)

    def _unequal_frames(self, natoms: Counts, nghost: Counts) -> None:
        centres = on_host("natoms", natoms, "int64")
        if centres.ndim != 1 or len(self.atoms) != 1:
            raise ValueError("natoms takes a count for each frame, and coord then is (atoms, 3)")
        ghosts = np.broadcast_to(
            on_host("nghost", nghost, "int64", (), centres.shape), len(centres)
        )
        self.counts = np.array([centres, ghosts])
        if self.counts.sum() != self.atoms[0] or (self.counts < 0).any():
            raise ValueError(f"natoms and nghost must add up to coord's {self.atoms[0]} atoms")
        self.frames, self.centres = centres.shape, (int(centres.sum()),)
        self._point_to_counts()

    def _point_to_counts(self) -> None:
        self.members["frame_natoms"] = self.counts[0].ctypes.data
        self.members["frame_nghost"] = self.counts[1].ctypes.data

    def holding(self, arrays: Named) -> "Batch":
        """An emptied batch with the arrays of one call."""
        batch = object.__new__(Batch)
        batch.__dict__.update(self.__dict__)
        batch.arrays = arrays
        return batch

    def emptied(self) -> "Batch":
        """Without arrays, and with only the sizes among its members."""
        batch = self.holding({})
        batch.members = {name: v for name, v in self.members.items() if isinstance(v, int)}
        return batch

    def __getstate__(self) -> dict[str, Any]:
        arrays = {name: self.space.detached(a) for name, a in self.arrays.items() if a is not None}
        return self.emptied().__dict__ | {"space": None, "arrays": arrays}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, space=space_of(state["arrays"]["coord"]))
        if "frame_natoms" in self.members:
            self.members = dict(self.members)
            self._point_to_counts()

    def _per_frame(self, name: str, values: Array, dtype: str, shape: tuple[int, ...]) -> None:
        if values is not None:
            each = (self.nframes, *shape)
            array = self.space.convert(name, values, dtype, each, shape)
            self._hold(name, self.space.spread(array, each))

    def add(self, name: str, values: Array, dtype: str, *shapes: tuple[int, ...]) -> None:
        if values is not None:
            self._hold(name, self.space.convert(name, values, dtype, *shapes))

    def _hold(self, name: str, array: Array) -> None:
        self.arrays[name], self.members[name] = array, self.space.member(array)

    def add_norms(self, d: Descriptor, davg: Array, dstd: Array) -> None:
        shapes = (d.ntypes, d.nnei, d.ncol), (d.ntypes, d.nnei * d.ncol)
        self.add("davg", davg, self.precision, *shapes)
        self.add("dstd", dstd, self.precision, *shapes)

    def add_slots(self, d: Descriptor, nlist: Array, shift: Array) -> None:
        if nlist is not None:
            nlist = self.space.adopt(nlist)
            self.add("nlist", nlist, self.space.index_type(nlist), (*self.centres, d.nnei))
        self.add("shift", shift, "int32", (*self.centres, d.nnei, 3))

    def add_candidates(self, offsets: Array, indices: Array) -> None:
        offsets, indices = self.space.adopt(offsets), self.space.adopt(indices)
        rows = (math.prod(self.centres) + 1,)
        lists = {
            "offsets": self.space.convert("offsets", offsets, self.space.index_type(offsets), rows),
            "indices": self.space.convert("indices", indices, "int32", (math.prod(indices.shape),)),
        }
        self.arrays.update(lists)
        self.members["candidates"] = c.pointer(_c.new(_c.Candidates, **self.space.members(lists)))

    def layout(self, d: Descriptor, name: str) -> Layout:
        """The shape and type of the result or gradient called `name`."""
        slots, real = (*self.centres, d.nnei), self.precision
        match name:
            case "em":
                return (*slots, d.ncol), real
            case "em_deriv":
                return (*slots, d.ncol, 3), real
            case "rij" | "shift":
                return (*slots, 3), real if name == "rij" else "int32"
            case "sw" | "nlist" | "ntype":
                return slots, real if name == "sw" else "int32"
            case "force":
                return (*self.atoms, 3), real
            case "atom_virial":
                return (*self.atoms, 3, 3), real
            case "virial":
                return (*self.frames, 3, 3), real
            case "frame_status":
                return self.frames, "int32"
            case "statistics":
                return (d.ntypes, _c.STATISTICS_WIDTH), "float64"
        raise KeyError(name)
