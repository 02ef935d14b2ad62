"""Potential: a trained model, or an ensemble of them, that can be called on batches of frames."""

import ctypes as c
import math
import os
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from . import _c
from ._arrays import Array, Layout
from ._batch import Batch, Counts, frame_arguments
from ._descriptor import one_of, whole_number
from ._engine import Engine, FrameError, Plan, Report, Request, call, require_gpu
from ._model import Model, load_model
from ._repeat import Call, Calls, Named, content, layouts
from ._results import Evaluation, chosen, hashable

ALWAYS = ("energy", "force", "virial")
OF_MEMBERS = ("member_energy", "member_force", "member_virial")
DEVIATIONS = ("deviation", "atom_deviation")
OUTPUTS = (*ALWAYS, "atom_energy", "atom_virial", "descriptor", "frame_status")
OUTPUTS_OF_ENSEMBLES = (*DEVIATIONS, *OF_MEMBERS)
# The tables are held to their accuracy from 0.5 on. A pair placed there may round to a little less.
CLOSEST_ACCURATE = 0.499
# Tables take time for each pair of types. Past this many, they are made for the types of a call.
FEW_TYPES = 3
MOST_PLANS = 16

ModelFiles = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Place = tuple[str, int]  # a back end and a device


class PotentialPlan(Plan):
    """A model with its tables for some `types`, or for all, ready for one back end and device."""

    def __init__(
        self,
        model: Model,
        types: Sequence[int] | None = None,
        others: Sequence[Model] = (),
        **members: int,
    ) -> None:
        params = _c.new(_c.PotentialParams, model=model.handle, nothers=len(others), **members)
        if types is not None:
            params.types, params.ntypes = (c.c_int32 * len(types))(*types), len(types)
        if others:
            params.others = (c.c_void_p * len(others))(*(other.handle for other in others))
        super().__init__("potential_create", params, 0)
        self.info = _c.new(_c.PotentialInfo)
        call("potential_get_info", self.handle, c.byref(self.info))
        self.ntypes = self.info.ntypes
        self.types = tuple(range(self.ntypes) if types is None else types)


class Potential:
    """Energies, forces and virials of a trained model; docs/potentials.md explains each argument.

    Given several models, it is an ensemble: the first gives the results, and all together give the
    deviation. Results are float64, with the array type and device of `coord`. Threads may share a
    Potential: they use the same tables, and each gets workspaces of its own.
    """

    def __init__(
        self,
        model: ModelFiles,
        *,
        precision: Literal["float64", "mixed"] = "float64",
        type_map: Sequence[str] | None = None,
        types: Sequence[str] | None = None,
        backend: Literal["cpu", "cuda", "reference"] | None = None,
        device: int | None = None,
        threads: int = 0,
        strict: bool = False,
    ) -> None:
        self._precision = one_of("precision", precision, _c.MODES)
        self._device = None if device is None else whole_number("device", device)
        self._backend = None if backend is None else one_of("backend", backend, _c.BACKENDS)
        if device is not None and backend not in (None, "cuda"):
            raise ValueError(f"device is the number of a GPU, but backend is {backend!r}")
        self._threads, self._strict = whole_number("threads", threads), bool(strict)
        paths = [model] if isinstance(model, str | os.PathLike) else list(model)
        if not paths:
            raise ValueError("the list of models is empty")
        self._models = [load_model(Path(path), type_map) for path in paths]
        self._describe(types)
        self._by_call = types is None and len(self._types) > FEW_TYPES and backend != "reference"
        self._plans: dict[tuple[Place, tuple[int, ...]], PotentialPlan] = {}
        self._engines = Calls()
        if backend == "cuda" and device is None:
            require_gpu()  # the first call's arrays say which
        elif self._by_call and device is not None:
            require_gpu(device)
        elif not self._by_call and (backend is not None or device is not None):
            self._plan(self._place(None), self._types)

    def _describe(self, names: Sequence[str] | None) -> None:
        """The reference back end makes no tables, so it answers at once."""
        (first, *others), reference = self._models, _c.BACKENDS["reference"]
        types = None
        if names is not None:
            whole = PotentialPlan(first, backend=reference)
            types = _numbers(names, whole.info.type_map.decode().split())
        plan = PotentialPlan(first, types, backend=reference)
        self._sel = tuple(plan.info.sel[: plan.ntypes])
        if others:
            plan = PotentialPlan(first, types, others, backend=reference)
        self._types, self._type_map = plan.types, tuple(plan.info.type_map.decode().split())
        self._rcut = float(plan.info.rcut)
        self._nfparam, self._naparam = int(plan.info.nfparam), int(plan.info.naparam)

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_plans": {}}

    def __call__(
        self,
        coord: Array,
        atype: Array,
        cell: Array = None,
        pbc: Array = None,
        *,
        natoms: Counts = None,
        nghost: Counts = 0,
        candidates: tuple[Array, Array] | None = None,
        fparam: Array = None,
        aparam: Array = None,
        outputs: Iterable[str] = (),
        relative: float | None = None,
        relative_virial: float | None = None,
        deterministic: bool = False,
        wait: bool = True,
    ) -> Evaluation:
        """Computes energy, force and virial, and whatever else `outputs` names."""
        given, counts = frame_arguments(coord, atype, cell, pbc, natoms, nghost, candidates)
        given["fparam"], given["aparam"] = fparam, aparam
        types = content(given.pop("atype")) if self._by_call else None
        options = hashable(outputs), relative, relative_virial, bool(deterministic)
        key = (counts, types, options, *layouts(given.values()))
        if kept := self._engines.find(key):
            used = kept.take(given)
        else:
            batch = Batch(coord, atype, cell, pbc, natoms, nghost, precision="float64")
            if candidates is not None:
                batch.add_candidates(*candidates)
            kept, used = self._check(batch, given, *options)
            self._engines.keep(key, kept)
        results = kept.renew()
        try:
            try:
                kept.engine.start(kept.request)
            finally:  # while a GPU works
                out = Evaluation(**results)
            if report := kept.engine.conclude(wait):
                out.report = self._checked(kept.engine, report)
            else:
                out._inputs = used
        except FrameError as fault:
            fault.outputs = out
            self._reword(fault)
            raise
        return out

    def _check(
        self,
        batch: Batch,
        given: Named,
        outputs: Iterable[str],
        relative: float | None,
        relative_virial: float | None,
        deterministic: bool,
    ) -> tuple[Call, Named]:
        """A call for arguments like these, and the inputs that it points to."""
        names = chosen(outputs, OUTPUTS + OUTPUTS_OF_ENSEMBLES)
        if len(self._models) == 1 and set(names) & set(DEVIATIONS):
            raise ValueError("a deviation needs an ensemble; give a list of two or more models")
        flags = {
            "relative": _level("relative", relative),
            "relative_virial": _level("relative_virial", relative_virial),
            "deterministic": deterministic,
        }
        inputs = {
            "fparam": _parameters("fparam", given["fparam"], batch, batch.frames, self._nfparam),
            "aparam": _parameters("aparam", given["aparam"], batch, batch.centres, self._naparam),
        }
        place = self._place(batch.space.gpu)
        types = self._narrow(batch, place, deterministic) if self._by_call else self._types
        engine = self._engines.use((place, types), lambda: Engine(self._plan(place, types)))
        results = {name: _layout(name, batch, engine.owner.info) for name in [*ALWAYS, *names]}
        request = Request("evaluate", batch.space, batch.members, None, inputs, **flags)
        used = batch.arrays | inputs
        return Call(engine, request, given, used, results, batch.emptied()), used

    def _narrow(self, batch: Batch, place: Place, exactly: bool) -> tuple[int, ...]:
        """Chooses a plan's types for the batch, and makes its atype count in those."""
        count = len(self._types)
        atype = batch.space.to_host(batch.arrays["atype"]).clip(-1, count)
        present = {*np.unique(atype).tolist()} - {-1, count} or {0}
        # The tables differ a little with their types, so the same bits need the same types.
        made = [] if exactly else [t for p, t in list(self._plans) if p == place]
        types = min(filter(present.issubset, made), key=len, default=tuple(sorted(present)))
        numbers = np.full(count + 2, count, np.int32)
        numbers[[*types, -1]] = [*range(len(types)), -1]
        batch.add("atype", numbers[atype], "int32")
        return types

    def wait(self) -> Report:
        """Waits for this thread's calls with wait=False, raises their first fault, and reports on
        those that had the device and the tables of the latest."""
        report = Report((0,) * len(self._types), 0, 0, math.inf, -1, -1, -1)
        try:
            for engine in list(self._engines.made.values()):
                report = self._checked(engine, engine.wait())
        except FrameError as fault:
            self._reword(fault)
            raise
        return report

    @property
    def type_map(self) -> tuple[str, ...]:
        """The name of each type; empty if the model has none."""
        return self._type_map

    @property
    def rcut(self) -> float:
        """The largest cutoff of any part or member."""
        return self._rcut

    @property
    def sel(self) -> tuple[int, ...]:
        """For each type, the most neighbours that count in the first model."""
        return self._sel

    @property
    def precision(self) -> str:
        return self._precision

    @property
    def nmembers(self) -> int:
        return len(self._models)

    @property
    def nfparam(self) -> int:
        return self._nfparam

    @property
    def naparam(self) -> int:
        return self._naparam

    @property
    def energy_error(self) -> float:
        """The largest error of an atom's energy that the tables showed against the networks."""
        return self._largest("energy_error")

    @property
    def force_error(self) -> float:
        """Likewise for a force, over the larger of 1 and the largest force."""
        return self._largest("force_error")

    def _largest(self, error: str) -> float:
        """The CPU and the GPUs get the same tables, so no GPU is woken just to describe them."""
        if not self._plans and not self._by_call:
            self._plan(("reference" if self._backend == "reference" else "cpu", 0), self._types)
        errors = [float(getattr(plan.info, error)) for plan in list(self._plans.values())]
        return max(errors, default=math.nan)

    def _place(self, gpu: int | None) -> Place:
        """For arrays that lie on `gpu`, or on the host."""
        if None not in (gpu, self._device) and gpu != self._device:
            raise ValueError(f"coord lies on GPU {gpu}, but device is {self._device}")
        device = self._device if gpu is None else gpu
        return self._backend or ("cpu" if device is None else "cuda"), device or 0

    def _plan(self, place: Place, types: tuple[int, ...]) -> PotentialPlan:
        # Threads that race here keep the same plan. A lock could be held for ever after a fork.
        plan = self._plans.get((place, types)) or self._plans.setdefault(
            (place, types),
            PotentialPlan(
                self._models[0],
                types,
                self._models[1:],
                mode=_c.MODES[self._precision],
                strict=self._strict,
                backend=_c.BACKENDS[place[0]],
                device=place[1],
                threads=self._threads,
            ),
        )
        for oldest in list(self._plans)[:-MOST_PLANS]:
            self._plans.pop(oldest, None)
        return plan

    def _reword(self, fault: FrameError) -> None:
        """The library counts only the types of its plan."""
        if self._by_call and fault.status == _c.BAD_TYPE:
            fault.args = (f"{str(fault).rpartition(' ')[0]} {len(self._types)}",)

    def _checked(self, engine: Engine, report: Report) -> Report:
        # The texts have no counts, so that Python shows each once and not at every step.
        if report.cut_rows:
            sel = "" if self._by_call or len(self._models) > 1 else f" {list(self._sel)}"
            _warn(
                f"atoms have more neighbours within rcut than the model's sel{sel} allows. The "
                "farthest are left out, as in DeePMD-kit, so the energy is not smooth. "
                "The report has the counts."
            )
        if report.min_distance < CLOSEST_ACCURATE and self._backend != "reference":
            _warn(
                "two atoms are closer than 0.5, where the model's tables lose their accuracy. "
                "The report names them."
            )
        if report.min_distance < (limit := engine.owner.info.table_distance):
            _warn(
                f"two atoms are closer than {limit:.3g}, and so may lie beyond the tables of this "
                "compressed model, which then go on in a straight line. The report names them."
            )
        if not self._by_call:
            return report
        counts = [0] * len(self._types)
        for kind, count in zip(engine.owner.types, report.max_neighbors_by_type, strict=True):
            counts[kind] = count
        return replace(report, max_neighbors_by_type=tuple(counts))


def as_potential(model: ModelFiles | Potential, options: dict[str, Any]) -> Potential:
    if not isinstance(model, Potential):
        return Potential(model, **options)
    if options:
        raise ValueError(f"give {', '.join(options)} when you make the Potential")
    return model


def _warn(text: str) -> None:
    warnings.warn(text, RuntimeWarning, stacklevel=4)


def _numbers(names: Sequence[str], type_map: Sequence[str]) -> list[int]:
    if isinstance(names, str) or not 0 < len(set(names)) == len(names):
        raise ValueError(f"types must be a list of different names, not {names!r}")
    if not type_map:
        raise ValueError("types needs names, but the model has none; give type_map too")
    return [type_map.index(one_of("a type", name, type_map)) for name in names]


def _level(name: str, value: float | None) -> float:
    if value is not None and not 0 < value < math.inf:
        raise ValueError(f"{name} is {value}; it must be above 0")
    return value or 0


def _parameters(name: str, values: Array, batch: Batch, rows: tuple[int, ...], count: int) -> Array:
    """fparam or aparam for each of `rows`, from values that may be shared along leading axes."""
    if values is None:
        return None
    if not count:
        raise ValueError(f"{name} is given, but the model takes none")
    shape = (*rows, count)
    shared = [shape[first:] for first in range(len(shape) + (count == 1))]
    return batch.space.spread(batch.space.convert(name, values, "float64", *shared), shape)


def _layout(name: str, batch: Batch, info: Any) -> Layout:
    shapes = {
        "energy": batch.frames,
        "force": (*batch.atoms, 3),
        "virial": (*batch.frames, 3, 3),
        "atom_energy": batch.centres,
        "atom_virial": (*batch.atoms, 3, 3),
        "descriptor": (*batch.centres, info.ndescriptor),
        "frame_status": batch.frames,
        "deviation": (*batch.frames, _c.DEVIATION_WIDTH),
        "atom_deviation": batch.centres,
        "member_energy": (*batch.frames, info.nmembers),
        "member_force": (*batch.atoms, info.nmembers, 3),
        "member_virial": (*batch.frames, info.nmembers, 3, 3),
    }
    return shapes[name], "int32" if name == "frame_status" else "float64"
