"""Potential: a trained model, or an ensemble of them, that can be called on batches of frames."""

import ctypes as c
import math
import os
import warnings
import weakref
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from . import _c
from ._arrays import Array, Layout
from ._batch import Batch, Counts, frame_arguments
from ._descriptor import one_of, whole_number
from ._engine import Engine, FrameError, Plan, Report, Request, call, require_gpu
from ._migrations import pickled, unpickled
from ._model import Loaded, Model, require_quantity
from ._repeat import Call, Calls, Named, content, layouts
from ._results import Evaluation, chosen, hashable
from ._states import NEUTRAL_SINGLET, State, Tables, Types, by_state, one_state
from ._type_groups import GroupedBatch, choose, gather, joined, renumbered

ALWAYS = ("energy", "force", "virial")
OF_MEMBERS = ("member_energy", "member_force", "member_virial")
DEVIATIONS = ("deviation", "atom_deviation")
OUTPUTS = (*ALWAYS, "atom_energy", "atom_virial", "descriptor", "frame_status")
OUTPUTS_OF_ENSEMBLES = (*DEVIATIONS, *OF_MEMBERS)
# Tables take time for each pair of types. Past this many, they are made for the types of a call.
FEW_TYPES = 3
# Plans that no workspace uses are kept up to this number, and beyond it while they fit these bytes.
FEW_PLANS, PLAN_BYTES = 16, 2 << 30
FITTING_BYTES = 4096  # of a usual fitting network, for each number of the descriptor

ModelFiles = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Place = tuple[str, int]  # a back end and a device


class PotentialPlan(Plan):
    """A model with its tables for some `types`, or for all, ready for one back end and device."""

    key: tuple[Place, Tables]  # among a Potential's plans

    def __init__(
        self,
        model: Model,
        types: Sequence[int] | None = None,
        others: Sequence[Model] = (),
        state: State = None,
        **members: float,
    ) -> None:
        params = _c.new(_c.PotentialParams, model=model.handle, nothers=len(others), **members)
        if types is not None:
            params.types, params.ntypes = (c.c_int32 * len(types))(*types), len(types)
        if others:
            params.others = (c.c_void_p * len(others))(*(other.handle for other in others))
        if state is not None:
            params.charge_spin = (c.c_double * 2)(*state)
        super().__init__("potential_create", params, 0)
        self.info = _c.new(_c.PotentialInfo)
        call("potential_get_info", self.handle, c.byref(self.info))
        self.ntypes = self.info.ntypes
        self.types = tuple(range(self.ntypes) if types is None else types)
        networks = self.ntypes * self.info.nmembers * self.info.ndescriptor * FITTING_BYTES
        self.bytes: int = self.info.table_bytes + networks  # roughly


class _Thread(Calls):
    """What a Potential keeps for each thread."""

    def __init__(self) -> None:
        super().__init__()
        self.grouped: GroupedBatch | None = None  # the latest batch that needed several plans
        self.unreported: Report | None = None  # of such batches with wait=False


class Potential:
    """Energies, forces and virials of a trained model; docs/potentials.md shows its use.

    model: a path, or a list of them for an ensemble. The first then gives the results, and all
        together give the deviation.
    precision: "float64" or "mixed"; by default mixed for a model that was trained in float32.
    head: the task to take from a multi-task checkpoint.
    type_map: names, for a model that has none.
    types: the names of the types that will occur; `atype` then counts in that list. Without it, a
        model of more than three types makes tables for the combinations that calls bring, and
        keeps the latest: 16, or as many as fit about 2 GiB. Finding those waits for the GPU.
        A batch whose frames have different elements may run in groups; results keep your order.
    backend, device: a call runs where `coord` lies, but "cuda" or a GPU's number sends host arrays
        there. "reference" is slow, and is for checks.
    threads: the most that a call uses on the CPU; 0 for OpenMP's default.
    strict: an atom with more neighbours than slots raises FrameError, and not a RuntimeWarning.
    charge_spin: (total charge, spin multiplicity), in place of the model's default.
    skin: in Å. A GPU then keeps lists of neighbours from call to call, which makes the steps of a
        simulation a little faster.

    Results are float64, with the array type, device and leading axes of `coord`. PyTorch records no
    gradients through a call. Threads may share a Potential: they use the same tables, and each gets
    workspaces of its own. A pickle holds the model.
    """

    _QUANTITIES: tuple[str, ...] = ("energy",)
    _OUTER_CALLS = 0  # that a subclass puts between the user and __call__

    def __init__(
        self,
        model: ModelFiles,
        *,
        precision: Literal["float64", "mixed"] | None = None,
        head: str | None = None,
        type_map: Sequence[str] | None = None,
        types: Sequence[str] | None = None,
        backend: Literal["cpu", "cuda", "reference"] | None = None,
        device: int | None = None,
        threads: int = 0,
        strict: bool = False,
        charge_spin: Array = None,
        skin: float = 0,
    ) -> None:
        self._skin = float(skin)
        if not 0 <= self._skin < math.inf:
            raise ValueError(f"skin is {skin}, but must be 0 or more, and finite")
        self._mode = _c.MODES["float64"] if backend == "reference" else _c.MODE_AS_TRAINED
        if precision is not None:
            self._mode = _c.MODES[one_of("precision", precision, _c.MODES)]
        self._state = one_state(charge_spin)
        self._device = None if device is None else whole_number("device", device)
        self._backend = None if backend is None else one_of("backend", backend, _c.BACKENDS)
        if device is not None and backend not in (None, "cuda"):
            raise ValueError(f"device is the number of a GPU, but backend is {backend!r}")
        self._threads, self._strict = whole_number("threads", threads), bool(strict)
        paths = [model] if isinstance(model, str | os.PathLike) else list(model)
        if not paths:
            raise ValueError("the list of models is empty")
        self._models = [Loaded.of(path, type_map, head).model for path in paths]
        for path, member in zip(paths, self._models, strict=True):
            require_quantity(os.fspath(path), member, *self._QUANTITIES)
        self._describe(types)
        self._by_call = types is None and len(self._types) > FEW_TYPES and backend != "reference"
        self._start_caches()
        if backend == "cuda" and device is None:
            require_gpu()  # the first call's arrays say which
        elif self._waits_for_call and device is not None:
            require_gpu(device)
        elif not self._waits_for_call and (backend is not None or device is not None):
            self._plan(self._place(None), (self._types, self._state))

    @property
    def _waits_for_call(self) -> bool:
        """Whether only a call can tell what a plan is to be made for."""
        return self._by_call or (self._lacks_state and self._state is None)

    def _describe(self, names: Sequence[str] | None) -> None:
        """The reference back end makes no tables, so it answers at once."""
        (first, *others), reference = self._models, _c.BACKENDS["reference"]
        self._lacks_state = any(model.lacks_state for model in self._models)
        self._shares_tables = all(model.shares_tables for model in self._models)
        types, state = None, NEUTRAL_SINGLET if first.lacks_state else None
        if names is not None:
            whole = PotentialPlan(first, state=state, backend=reference)
            types = _numbers(names, whole.info.type_map.decode().split())
        plan = PotentialPlan(first, types, state=state, mode=self._mode, backend=reference)
        self._sel = tuple(plan.info.sel[: plan.ntypes])
        self._precision = {mode: name for name, mode in _c.MODES.items()}[plan.info.mode]
        if others or self._state:
            state = self._state or (NEUTRAL_SINGLET if self._lacks_state else None)
            plan = PotentialPlan(first, types, others, state, backend=reference)
        self._takes_state = bool(plan.info.takes_charge_spin)
        self._types, self._type_map = plan.types, tuple(plan.info.type_map.decode().split())
        self._rcut = float(plan.info.rcut)
        self._nfparam, self._naparam = int(plan.info.nfparam), int(plan.info.naparam)

    def _start_caches(self) -> None:
        self._plans = weakref.WeakValueDictionary[tuple[Place, Tables], PotentialPlan]()
        self._recent: dict[PotentialPlan, None] = {}  # keeps them alive; the latest comes last
        self._engines = _Thread()

    def __getstate__(self) -> dict[str, object]:
        return pickled(self.__dict__, "_plans", "_recent", "_engines")

    def __setstate__(self, state: dict[str, object]) -> None:
        self.__dict__.update(unpickled(state))
        self._start_caches()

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
        mapping: Array = None,
        fparam: Array = None,
        aparam: Array = None,
        charge_spin: Array = None,
        outputs: Iterable[str] = (),
        relative: float | None = None,
        relative_virial: float | None = None,
        deterministic: bool = False,
        wait: bool = True,
    ) -> Evaluation:
        """Computes energy, force and virial, and whatever else `outputs` names.

        coord: (nframes, natoms, 3) or (natoms, 3).
        atype: (nframes, natoms) or (natoms,): places in `type_map`, or negative for a virtual atom.
        cell, pbc: (3, 3) and (3,), or one for each frame. A cell is periodic by default.
        natoms, nghost, candidates, wait: as in a call of EnvMat. Ghosts get forces too, which you
            add to their owners.
        mapping: for each atom, the centre of its frame that it copies. A model whose atoms pass
            messages needs it with `nghost`.
        fparam, aparam: (nframes, nfparam) and (nframes, natoms, naparam). Leave out leading axes
            to share them.
        charge_spin: (2,) or (nframes, 2). Each distinct pair gets its own tables. A model that
            takes none refuses it.
        outputs: any of atom_energy, atom_virial, frame_status and descriptor (as from DeePMD-kit's
            eval_descriptor). An ensemble also has these, with their shapes for one frame:
                deviation (7,) and atom_deviation (natoms,), for frames without ghosts;
                member_energy (nmembers,), member_force (natoms, nmembers, 3) and
                member_virial (nmembers, 3, 3).
        relative, relative_virial: the deviation of a force, or of the virial, is divided by this
            level plus the length of the members' mean.
        deterministic: the same bits on every run, in twice the time.
        """
        given, counts = frame_arguments(coord, atype, cell, pbc, natoms, nghost, candidates)
        given["fparam"], given["aparam"], given["mapping"] = fparam, aparam, mapping
        types = content(given.pop("atype")) if self._by_call else None
        options = hashable(outputs), relative, relative_virial, bool(deterministic)
        frames = counts, types, content(charge_spin)
        key = (frames, options, *layouts(given.values()))
        if kept := self._engines.find(key):
            used = kept.take(given)
        else:
            batch = Batch(coord, atype, cell, pbc, natoms, nghost, precision="float64")
            if candidates is not None:
                batch.add_candidates(*candidates)
            names, inputs, flags = self._check(batch, given, *options)
            tables = self._narrow(batch, charge_spin, frames, options[-1])
            if isinstance(tables, GroupedBatch):
                return self._call_groups(tables, batch, names, inputs, flags, wait)
            kept, used = self._prepare(tables, batch, given, names, inputs, flags)
            self._engines.keep(key, kept)
        results = kept.renew()
        try:
            try:
                kept.engine.start(kept.request)
            finally:  # while a GPU works
                out = Evaluation(**results)
            if report := kept.engine.conclude(wait):
                out.report = self._checked(self._widened(kept.engine, report))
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
    ) -> tuple[list[str], Named, dict[str, float]]:
        """The names of the results, the inputs beside the batch, and the library's flags."""
        names, inputs = self._wanted(batch, outputs)
        flags = {
            "relative": _level("relative", relative),
            "relative_virial": _level("relative_virial", relative_virial),
            "deterministic": deterministic,
        }
        inputs |= {
            "fparam": _parameters("fparam", given["fparam"], batch, batch.frames, self._nfparam),
            "aparam": _parameters("aparam", given["aparam"], batch, batch.centres, self._naparam),
        }
        if given["mapping"] is not None:
            shapes = batch.atoms, batch.atoms[-1:]
            owners = batch.space.convert("mapping", given["mapping"], "int32", *shapes)
            inputs["mapping"] = batch.space.spread(owners, batch.atoms)
        return names, inputs, flags

    def _wanted(self, batch: Batch, outputs: Iterable[str]) -> tuple[list[str], Named]:
        """The names of all results, and any inputs that they need."""
        names = chosen(outputs, OUTPUTS + OUTPUTS_OF_ENSEMBLES)
        if len(self._models) == 1 and set(names) & set(DEVIATIONS):
            raise ValueError("a deviation needs an ensemble; give a list of two or more models")
        return [*ALWAYS, *names], {}

    def _prepare(
        self,
        tables: Tables,
        batch: Batch,
        given: Named,
        names: list[str],
        inputs: Named,
        flags: dict[str, float],
    ) -> tuple[Call, Named]:
        """A call for arguments like these, and the inputs that it points to."""
        place = self._place(batch.space.gpu)
        engine = self._engines.use((place, tables), lambda: Engine(self._plan(place, tables)))
        results = {name: _layout(name, batch, engine.owner.info) for name in names}
        request = Request("evaluate", batch.space, batch.members, None, inputs, **flags)
        used = batch.arrays | inputs
        return Call(engine, request, given, used, results, batch.emptied()), used

    def _narrow(
        self, batch: Batch, charge_spin: Array, frames: Hashable, exactly: bool
    ) -> Tables | GroupedBatch:
        """Chooses a plan's types and state for the batch, and makes its atype count in those types;
        or else divides it among several plans. `frames` tells their sizes and states, and their
        types if those choose the plan."""
        if charge_spin is None and not self._by_call:
            return self._types, self._state
        if charge_spin is not None and not self._takes_state:
            raise ValueError("charge_spin is given, but the model takes none")
        place, count = self._place(batch.space.gpu), len(self._types)
        if not self._by_call:
            frames = frames, content(batch.arrays["atype"])
        key, last = (frames, batch.sizes, batch.space, exactly), self._engines.grouped
        if last and last.key == key:
            return last
        atype = batch.space.to_host(batch.arrays["atype"]).clip(-1, count)
        by_types = self._group_types(batch, atype, place, exactly)
        if charge_spin is None:
            groups = {(types, self._state): numbers for types, numbers in by_types.items()}
        else:
            groups = by_state(by_types, charge_spin, batch.nframes)
        if len(groups) == 1:
            (tables,) = groups
            if self._by_call:
                batch.add("atype", renumbered(atype, tables[0], count), "int32")
            return tables
        spare = {engine.owner: engine for engine in last.engines.values()} if last else {}
        wanted = {tables: self._plan(place, tables) for tables in groups}
        engines = {tables: spare.get(plan) or Engine(plan) for tables, plan in wanted.items()}
        self._engines.grouped = grouped = GroupedBatch(key, batch, atype, count, groups, engines)
        return grouped

    def _group_types(
        self, batch: Batch, atype: Array, place: Place, exactly: bool
    ) -> dict[Types, Array]:
        if not self._by_call:
            return {self._types: np.arange(batch.nframes)}
        # The tables differ a little with their types, so the same bits need the same types.
        plans = {} if exactly else self._alive()
        made = dict.fromkeys(types for at, (types, _) in plans if at == place)
        if self._shares_tables:
            return {gather(atype, len(self._types), made): np.arange(batch.nframes)}
        return choose(batch, atype, len(self._types), made)

    def _call_groups(
        self,
        grouped: GroupedBatch,
        batch: Batch,
        names: list[str],
        inputs: Named,
        flags: dict[str, float],
        wait: bool,
    ) -> Evaluation:
        info = next(iter(grouped.engines.values())).owner.info
        wanted = {name: _layout(name, batch, info) for name in names}
        results, outcome = grouped.run(batch, inputs, wanted, flags, self._widened)
        out, thread = Evaluation(**results), self._engines
        if isinstance(outcome, FrameError):
            outcome.outputs = out
            self._reword(outcome)
            try:
                raise outcome
            finally:
                del outcome  # a cycle with its traceback would keep the arrays alive
        if wait:
            out.report = self._checked(outcome, depth=4)
        else:
            earlier = [thread.unreported] if thread.unreported else []
            thread.unreported, thread.latest = joined([outcome, *earlier]), None
        return out

    def wait(self) -> Report:
        """Waits for this thread's calls with wait=False, raises their first fault, and reports on
        those that had the device and the tables of the latest."""
        report, thread = Report((0,) * len(self._types), 0, 0, math.inf, -1, -1, -1), self._engines
        try:
            for engine in list(thread.made.values()):
                report = self._checked(self._widened(engine, engine.wait()))
        except FrameError as fault:
            self._reword(fault)
            raise
        if grouped := thread.unreported:
            thread.unreported = None
            self._checked(grouped)
        return grouped if grouped and not thread.latest else report

    @property
    def type_map(self) -> tuple[str, ...]:
        """The name of each type; empty if the model has none."""
        return self._type_map

    @property
    def rcut(self) -> float:
        """The largest cutoff of any part or member."""
        return self._rcut

    @property
    def sel(self) -> tuple[float, ...]:
        """For each type, the most neighbours that count in the first model: whole numbers, or inf
        for a model in which every neighbour counts."""
        return self._sel if any(self._sel) else (math.inf,) * len(self._sel)

    @property
    def precision(self) -> str:
        """The mode in which the first model runs."""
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
    def runs_on_gpus(self) -> bool:
        """Whether its back end takes arrays that lie on a GPU."""
        return self._backend in (None, "cuda")

    @property
    def takes_charge_spin(self) -> bool:
        return self._takes_state

    def has_default(self, name: Literal["fparam", "aparam", "charge_spin"]) -> bool:
        """Whether every member takes that input, and has a value for a call without it."""
        array = name if name == "charge_spin" else f"{name}.default"
        return all(array in model for model in self._models)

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
        if not self._plans and not self._waits_for_call:
            place = "reference" if self._backend == "reference" else "cpu", 0
            self._plan(place, (self._types, self._state))
        errors = [float(getattr(plan.info, error)) for plan in self._alive().values()]
        return max(errors, default=math.nan)

    def _place(self, gpu: int | None) -> Place:
        """For arrays that lie on `gpu`, or on the host."""
        if None not in (gpu, self._device) and gpu != self._device:
            raise ValueError(f"coord lies on GPU {gpu}, but device is {self._device}")
        device = self._device if gpu is None else gpu
        return self._backend or ("cpu" if device is None else "cuda"), device or 0

    def _alive(self) -> dict[tuple[Place, Tables], PotentialPlan]:
        """A copy, since other threads may add plans meanwhile."""
        return {plan.key: plan for ref in self._plans.valuerefs() if (plan := ref())}

    def _plan(self, place: Place, tables: Tables) -> PotentialPlan:
        # Threads that race here keep the same plan. A lock could be held for ever after a fork.
        if not (plan := self._plans.get((place, tables))):
            plan = PotentialPlan(
                self._models[0],
                tables[0],
                self._models[1:],
                tables[1],
                mode=self._mode,
                strict=self._strict,
                backend=_c.BACKENDS[place[0]],
                device=place[1],
                threads=self._threads,
                skin=self._skin,
            )
            plan.key = place, tables
            plan = self._plans.setdefault(plan.key, plan)
        self._recent.pop(plan, None)
        self._recent[plan] = None
        recent = list(self._recent)
        excess = sum(each.bytes for each in recent) - PLAN_BYTES
        for oldest in recent[:-FEW_PLANS]:
            if excess > 0:
                excess -= oldest.bytes
                self._recent.pop(oldest, None)
        return plan

    def _reword(self, fault: FrameError) -> None:
        """The library counts only the types of its plan."""
        if self._by_call and fault.status == _c.BAD_TYPE:
            fault.args = (f"{str(fault).rpartition(' ')[0]} {len(self._types)}",)

    def _checked(self, report: Report, depth: int = 3) -> Report:
        """`depth` counts the calls from here up to the user's."""
        if report.cut_rows:
            # The text has no counts, so that Python shows it once and not at every step.
            plain = not self._by_call and len(self._models) == 1 and any(self._sel)
            sel = f" {list(self._sel)}" if plain else ""
            if any(model.passes_messages for model in self._models):
                sel = " (e_sel or a_sel)"
            warnings.warn(
                f"atoms have more neighbours within rcut than the model's sel{sel} allows. The "
                "farthest are left out, as in DeePMD-kit, so the energy is not smooth. "
                "The report has the counts.",
                RuntimeWarning,
                stacklevel=depth + self._OUTER_CALLS,
            )
        return report

    def _widened(self, engine: Engine, report: Report) -> Report:
        """With a count for each of the model's types, and not only for those of the plan."""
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
    require_quantity("the model", model._models[0], "energy")
    return model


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
        "value": (*batch.frames, info.nvalues),
        "atom_value": (*batch.centres, info.nvalues),
        "frame_status": batch.frames,
        "deviation": (*batch.frames, _c.DEVIATION_WIDTH),
        "atom_deviation": batch.centres,
        "member_energy": (*batch.frames, info.nmembers),
        "member_force": (*batch.atoms, info.nmembers, 3),
        "member_virial": (*batch.frames, info.nmembers, 3, 3),
    }
    return shapes[name], "int32" if name == "frame_status" else "float64"
