"""Batches for a model of many types.

Tables take time and memory for each pair of a plan's types. Frames that each have a few types, but
many together, therefore run in groups, and each group has a plan for its own types. A model whose
pairs share their tables needs no such groups. Frames of different charge_spin always do.
"""

import ctypes as c
import math
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from . import _c
from ._arrays import Array, Layout, Space
from ._batch import Batch
from ._engine import Engine, FrameError, Report, Request
from ._repeat import Named
from ._states import Tables, Types

# One call is quicker than several, which is worth this many times the tables, up to so many types.
SPARE_TABLES, MOST_JOINED = 2, 8
# What an array has a row for; the others have one for each frame.
OF_ATOMS = ("coord", "atype", "mapping", "force", "atom_virial", "member_force")
OF_CENTRES = ("aparam", "atom_energy", "descriptor", "atom_deviation", "atom_value")


def frame_sizes(batch: Batch) -> Array:
    """Each frame's centres, and its ghosts."""
    if "natoms" not in batch.members:
        return batch.counts
    return np.full((batch.nframes, 2), [batch.members["natoms"], batch.members["nghost"]]).T


def choose(batch: Batch, atype: Array, count: int, made: Collection[Types]) -> dict[Types, Array]:
    """The types of each plan that the batch needs, with the numbers of its frames. `atype` is on
    the host, from -1 to `count`. The plans that are `made` serve where they can."""

    def smallest(wanted: frozenset[int], plans: Collection[Types]) -> Types | None:
        return min(filter(wanted.issubset, plans), key=len, default=None)

    union = frozenset(np.unique(atype).tolist()) - {-1, count} or frozenset({0})
    if (plan := smallest(union, made)) or batch.members["shared_atype"] or len(union) == 1:
        return {plan or tuple(sorted(union)): np.arange(batch.nframes)}
    present = np.zeros((batch.nframes, count + 2), bool)
    present[np.repeat(np.arange(batch.nframes), frame_sizes(batch).sum(0)), atype.ravel()] = True
    rows, kinds = np.unique(present[:, :count], axis=0, return_inverse=True)
    sets = [frozenset(np.flatnonzero(row).tolist()) for row in rows]
    new: list[Types] = []
    for wanted in sorted(sets, key=len, reverse=True):
        if not (smallest(wanted, made) or smallest(wanted, new)):
            new.append(tuple(sorted(wanted)))
    pairs = sum(len(types) ** 2 for types in new)
    if len(union) <= MOST_JOINED and len(union) ** 2 <= SPARE_TABLES * pairs:
        return {tuple(sorted(union)): np.arange(batch.nframes)}
    plans: dict[Types, int] = {}
    # New plans come first, so that a frame of fewer types adds no call.
    chosen = [smallest(wanted, new) or smallest(wanted, made) or () for wanted in sets]
    places = np.array([plans.setdefault(types, len(plans)) for types in chosen])[kinds.ravel()]
    return {types: np.flatnonzero(places == place) for types, place in plans.items()}


def gather(atype: Array, count: int, made: Collection[Types]) -> Types:
    """The types of one plan for the whole batch, if they share their tables. A new plan takes in
    the types of those that were `made`, so that fewer and fewer calls need one."""
    wanted = set(np.unique(atype).tolist()) - {-1, count} or {0}
    if plan := min(filter(wanted.issubset, made), key=len, default=None):
        return plan
    return tuple(sorted(wanted.union(*made)))


def renumbered(atype: Array, types: Types, count: int) -> Array:
    """Counts in `types`. Virtual atoms stay virtual, and a type out of range stays out of range."""
    numbers = np.full(count + 2, count, np.int32)
    numbers[[*types, -1]] = [*range(len(types)), -1]
    return numbers[atype]


def _ranges(starts: Array, lengths: Array) -> Array:
    """The numbers of all these ranges, one after another."""
    return np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())


def _axis(name: str) -> str:
    return "atoms" if name in OF_ATOMS else "centres" if name in OF_CENTRES else "frames"


def joined(reports: list[Report]) -> Report:
    closest = min(reports, key=lambda report: (report.min_distance, report.min_frame))
    by_type = np.max([report.max_neighbors_by_type for report in reports], axis=0)
    return replace(
        closest,
        max_neighbors_by_type=tuple(by_type.tolist()),
        max_neighbors=max(report.max_neighbors for report in reports),
        cut_rows=sum(report.cut_rows for report in reports),
        crowded_rows=sum(report.crowded_rows for report in reports),
        list_builds=sum(report.list_builds for report in reports),
    )


@dataclass
class _Group:
    engine: Engine
    sizes: Array
    rows: dict[str, Array]
    """Its frames, atoms and centres, by their numbers in the caller's batch."""
    first: dict[str, int]
    """Where those start in the sorted batch."""


class GroupedBatch:
    """Sorts a batch by its groups, runs each, and puts the results back in the caller's order.
    It serves every batch with the same `key`, which must cover the frames' sizes, types and
    states."""

    def __init__(
        self,
        key: Hashable,
        batch: Batch,
        atype: Array,
        count: int,
        groups: Mapping[Tables, Array],
        engines: Mapping[Tables, Engine],
    ) -> None:
        self.key, self.engines, self._groups = key, engines, []
        sizes = frame_sizes(batch)
        lengths = {"frames": np.ones_like(sizes[0]), "centres": sizes[0], "atoms": sizes.sum(0)}
        starts = {axis: np.cumsum(each) - each for axis, each in lengths.items()}
        first, local = dict.fromkeys(lengths, 0), []
        atype = np.broadcast_to(atype, batch.atoms).ravel()
        for tables, frames in groups.items():
            rows = {axis: _ranges(starts[axis][frames], lengths[axis][frames]) for axis in lengths}
            own_sizes = np.ascontiguousarray(sizes[:, frames])
            self._groups.append(_Group(engines[tables], own_sizes, rows, first))
            first = {axis: first[axis] + len(rows[axis]) for axis in first}
            local.append(renumbered(atype[rows["atoms"]], tables[0], count))
        order = {axis: np.concatenate([g.rows[axis] for g in self._groups]) for axis in lengths}
        self._order = {axis: batch.space.adopt(rows) for axis, rows in order.items()}
        self._back = {axis: batch.space.adopt(np.argsort(rows)) for axis, rows in order.items()}
        self._atype = batch.space.adopt(np.concatenate(local))

    def run(
        self,
        batch: Batch,
        parameters: Named,
        layouts: Mapping[str, Layout],
        flags: Mapping[str, float],
        widened: Callable[[Engine, Report], Report],
    ) -> tuple[Named, Report | FrameError]:
        """The results, with the report or the fault of the lowest frame. It waits for the GPU."""
        space = batch.space
        frames = {name: batch.arrays.get(name) for name in ("coord", "cell", "pbc")}
        frames = self._sorted(space, frames, self._order) | {"atype": self._atype}
        results = {name: space.empty(*layout) for name, layout in layouts.items()}
        arguments = self._sorted(space, parameters, self._order) | results
        lists = [batch.arrays[name] for name in ("offsets", "indices") if name in batch.arrays]
        lists = [*map(space.to_host, lists)]
        whole = [space.members(frames), space.members(arguments)]
        requests = [self._request(space, group, whole, lists, flags) for group in self._groups]
        faults, started, reports = [], [], []
        for group, request in zip(self._groups, requests, strict=True):
            try:
                group.engine.start(request)
                started.append(group)
            except FrameError as fault:
                faults.append(_in_callers_batch(fault, group))
        for group in started:
            try:
                report = group.engine.conclude(True)
            except FrameError as fault:
                faults.append(_in_callers_batch(fault, group))
            else:
                assert report
                frame = int(group.rows["frames"][report.min_frame]) if report.min_frame >= 0 else -1
                reports.append(replace(widened(group.engine, report), min_frame=frame))
        outcome = min(faults, key=lambda fault: fault.frame) if faults else joined(reports)
        return self._sorted(space, results, self._back), outcome

    @staticmethod
    def _sorted(space: Space, arrays: Named, order: Named) -> Named:
        found = {}
        for name, array in arrays.items():
            if array is not None:
                rows = order[_axis(name)]
                table = array.reshape(len(rows), math.prod(array.shape) // max(len(rows), 1))
                found[name] = space.gather(table, rows).reshape(array.shape)
        return found

    def _request(
        self,
        space: Space,
        group: _Group,
        whole: list[dict[str, Any]],
        lists: list[Array],
        flags: Mapping[str, float],
    ) -> Request:
        def share(name: str, array: Any) -> Any:
            axis = _axis(name)
            row = array.bytes // max(len(self._order[axis]), 1)
            start, size = (array.data or 0) + row * group.first[axis], row * len(group.rows[axis])
            return _c.Array(start, size, 0, array.dtype, array.memory)

        members, arguments = ({n: share(n, a) for n, a in each.items()} for each in whole)
        members["nframes"] = len(group.rows["frames"])
        members["frame_natoms"], members["frame_nghost"] = (r.ctypes.data for r in group.sizes)
        held = None
        if lists:
            held = {n: space.adopt(a) for n, a in _candidates(group, *lists).items()}
            members["candidates"] = c.pointer(_c.new(_c.Candidates, **space.members(held)))
        return Request("evaluate", space, members, None, {}, held, **arguments, **flags)


def _candidates(group: _Group, offsets: Array, indices: Array) -> Named:
    if offsets[0] < 0 or offsets[-1] > len(indices) or (np.diff(offsets) < 0).any():
        raise ValueError("the candidates' offsets must rise, and stay within their indices")
    starts, lengths = (a[group.rows["centres"]] for a in (offsets, np.diff(offsets)))
    return {"offsets": np.r_[0, np.cumsum(lengths)], "indices": indices[_ranges(starts, lengths)]}


def _in_callers_batch(fault: FrameError, group: _Group) -> FrameError:
    detail = str(fault).removeprefix(f"frame {fault.frame}")
    fault.frame = int(group.rows["frames"][fault.frame])
    fault.args = (f"frame {fault.frame}{detail}",)
    return fault.with_traceback(None)
