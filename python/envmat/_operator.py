"""EnvMat: a descriptor that can be called on batches of frames."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from typing import Literal

import numpy as np

from . import _c
from ._arrays import HOST, Array, Layout, on_host, space_of
from ._batch import Batch, Counts, frame_arguments
from ._descriptor import Descriptor, Selection, one_of, read_sel, whole_number
from ._engine import (
    Counters,
    Engine,
    FrameError,
    Report,
    Request,
    call,
    descriptor_plan,
    require_gpu,
)
from ._migrations import pickled, unpickled
from ._repeat import Call, Calls, Named, layouts
from ._results import Forces, Outputs, chosen, hashable

OUTPUTS = ("em", "em_deriv", "rij", "nlist", "shift", "sw", "ntype", "frame_status", "statistics")
USUAL_OUTPUTS, NO_OUTPUTS = OUTPUTS[:4], dict.fromkeys(OUTPUTS)
FORCES = ("force", "virial", "atom_virial")
# The result that each gradient is shaped like.
LIKE = {"net_deriv": "em", "grad_force": "force", "grad_virial": "virial", "grad_net_deriv": "em"}


class EnvMat:
    """The environment matrix, which docs/definitions.md defines.

    rcut, rcut_smth: where the switch ends, and where it starts to fall.
    sel: the slots for each type. One number means mixed selection, and needs `ntypes`.
    davg, dstd: (ntypes, nnei, ncol) or (ntypes, nnei * ncol); by default 0 and 1.
    selection: "by_type", "pooled" or "mixed".
    exponential: the exponential switch in place of the quintic.
    protection: is added to the distance in denominators.
    radial_only: one column in place of four.
    strict: a row with more neighbours than slots raises FrameError.
    backend, device: a call runs where `coord` lies, but "cuda" or a GPU's number sends host arrays
        there. "reference" is slow, and is for checks.
    threads: the most that a call uses on the CPU; 0 for OpenMP's default.

    Results have the array type, precision and device of `coord`. NumPy, PyTorch and CuPy arrays are
    used in place if they are C-contiguous, with `coord`'s precision or int32 (`atype`, `nlist` and
    offsets also int64). Others are converted. GPU work goes to the current stream.

    Calls release the GIL. Threads may share an EnvMat: each gets workspaces of its own. A forked
    process may use one on the CPU. It can be pickled, as can its errors and results; a result holds
    its inputs. Ctrl-C takes effect when the library returns, and discards the pending report.
    """

    def __init__(
        self,
        rcut: float,
        rcut_smth: float,
        sel: int | Sequence[int],
        *,
        ntypes: int | None = None,
        davg: Array = None,
        dstd: Array = None,
        selection: Selection | None = None,
        exponential: bool = False,
        protection: float = 0.0,
        radial_only: bool = False,
        strict: bool = False,
        backend: Literal["cpu", "cuda", "reference"] | None = None,
        threads: int = 0,
        device: int | None = None,
    ) -> None:
        if backend is not None:
            one_of("backend", backend, _c.BACKENDS)
        self._device = None if device is None else whole_number("device", device)
        if device is not None:
            if backend not in (None, "cuda"):
                raise ValueError(f"device is a GPU's number, but backend is {backend!r}")
            backend = "cuda"
        lengths = float(rcut), float(rcut_smth), float(protection)
        flags = bool(exponential), bool(radial_only), bool(strict)
        d = self._descriptor = Descriptor(*lengths, *read_sel(sel, ntypes, selection), *flags)
        self._backend, self._threads = backend or "", whole_number("threads", threads)
        self._engines = Calls()
        # Bad parameters and a missing GPU are refused now.
        if backend == "cuda" and device is None:  # the arrays may name a GPU other than 0
            descriptor_plan(d)
            require_gpu()
        else:
            self._engine("float64", None)
        shapes = (d.ntypes, d.nnei, d.ncol), (d.ntypes, d.nnei * d.ncol)
        self._norms = [
            None if values is None else on_host(name, values, "float64", *shapes).copy()
            for name, values in (("davg", davg), ("dstd", dstd))
        ]
        self._placed_norms: dict[object, list[Array]] = {}

    def __getstate__(self) -> dict[str, object]:
        return pickled(self.__dict__, "_engines", "_placed_norms")

    def __setstate__(self, state: dict[str, object]) -> None:
        self.__dict__.update(unpickled(state), _engines=Calls(), _placed_norms={})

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
        nlist: Array = None,
        shift: Array = None,
        outputs: Iterable[str] | None = None,
        out: Outputs | None = None,
        wait: bool = True,
    ) -> Outputs:
        """Finds neighbours and computes `outputs`: by default em, em_deriv, rij and nlist, or what
        `out` holds, whose arrays are then written again.

        coord: (nframes, natoms, 3) or (natoms, 3). float32 stays, and all else becomes float64.
        atype: (nframes, natoms) or (natoms,); negative for a virtual atom.
        cell, pbc: (3, 3) and (3,), or one for each frame. A cell is periodic by default.
        natoms: the sizes of unequal frames; `coord` is then (atoms, 3).
        nghost: the ghosts that end each frame, which `natoms` does not count.
        candidates: (offsets, indices), in place of a search. Centre i has
            indices[offsets[i]:offsets[i + 1]], counted within its frame.
        nlist, shift: a finished list, in place of a search.
        outputs: any of em, em_deriv, rij, nlist, shift, sw, ntype, frame_status and statistics.
        out: an earlier result.
        wait: with False, GPU work is only queued; wait() later gives the report and raises faults.

        The result's `report` has the largest neighbour counts, the closest pair, and `cut_rows`.
        """
        d = self._descriptor
        given, counts = frame_arguments(coord, atype, cell, pbc, natoms, nghost, candidates)
        given["nlist"], given["shift"] = nlist, shift
        names, buffers = _wanted(outputs, out, OUTPUTS, USUAL_OUTPUTS)
        key = (counts, names, len(given), *layouts((*given.values(), *buffers)))
        if kept := self._engines.find(key):
            used = kept.take(given)
        else:
            batch = Batch(coord, atype, cell, pbc, natoms, nghost)
            batch.add_norms(d, *self._norms_for(batch))
            batch.add_slots(d, nlist, shift)
            if candidates is not None:
                batch.add_candidates(*candidates)
            wanted = self._layouts(batch, chosen(names, OUTPUTS), out)
            engine = self._engine(batch.precision, batch.space.gpu)
            request = Request("compute", batch.space, batch.members, {})
            kept = Call(engine, request, given, batch.arrays, wanted, batch.emptied())
            self._engines.keep(key, kept)
            used = batch.arrays
        results = kept.renew() if out is None else kept.reuse(out.__dict__)
        if "statistics" in results:
            results["statistics"][...] = 0
        try:
            try:
                kept.engine.start(kept.request)
            finally:  # while a GPU works
                out = Outputs() if out is None else out
                source = d, kept.batch.holding(used)
                out.__dict__.update(NO_OUTPUTS, **results, report=None, _source=source)
            out.report = kept.engine.conclude(wait)
        except FrameError as fault:
            fault.outputs = out
            raise
        return out

    def forces(
        self,
        outputs: Outputs,
        net_deriv: Array,
        *,
        results: Iterable[str] | None = None,
        deterministic: bool = False,
        out: Forces | None = None,
        wait: bool = True,
    ) -> Forces:
        """Force, virial and atom_virial, or those named in `results`, from dE/d em. `outputs`
        needs nlist and rij. `deterministic` gives the same bits for any number of threads."""
        names, buffers = _wanted(results, out, FORCES, FORCES)
        given, flags = {"net_deriv": net_deriv}, {"deterministic": bool(deterministic)}
        names = chosen(names, FORCES)
        arrays = self._derive("forces", outputs, given, names, wait, flags, out, buffers)
        if out is None:
            return Forces(**arrays)
        vars(out).update(dict.fromkeys(FORCES), **arrays)
        return out

    def forces_grad(
        self,
        outputs: Outputs,
        grad_force: Array = None,
        grad_virial: Array = None,
        *,
        wait: bool = True,
    ) -> Array:
        """The transpose of `forces`: a loss's gradient with respect to net_deriv."""
        given, name = {"grad_force": grad_force, "grad_virial": grad_virial}, "grad_net_deriv"
        return self._derive("forces_grad", outputs, given, (name,), wait, {})[name]

    def finish_statistics(self, statistics: Array) -> tuple[Array, Array]:
        """davg and dstd in float64, from the sum of the `statistics` outputs of some calls."""
        d = self._descriptor
        sums = on_host("statistics", statistics, "float64", (d.ntypes, _c.STATISTICS_WIDTH))
        davg, dstd = np.empty((2, d.ntypes, d.nnei, d.ncol))
        arrays = HOST.members({"sums": sums, "davg": davg, "dstd": dstd})
        plan = descriptor_plan(d)
        call("finish_statistics", plan.handle, *arrays.values())
        space = space_of(statistics)
        return space.adopt(davg), space.adopt(dstd)

    def wait(self) -> Report:
        """Waits for this thread's calls with wait=False, raises their first fault, and reports on
        those that had the precision and device of the latest."""
        engines = list(self._engines.made.values()) or [Engine(self._descriptor)]
        return [engine.wait() for engine in engines][-1]

    @property
    def counters(self) -> Counters:
        """Of this thread's workspaces together."""
        each = [engine.counters() for engine in self._engines.made.values()]
        return Counters(*(sum(row[k] for row in each) for k in range(len(fields(Counters)))))

    def _engine(self, precision: str, gpu: int | None) -> Engine:
        if self._device is not None:
            if gpu not in (None, self._device):
                raise ValueError(f"coord is on GPU {gpu}, but device is {self._device}")
            gpu = self._device
        return self._engines.get(self._descriptor, precision, gpu, self._backend, self._threads)

    def _norms_for(self, batch: Batch) -> list[Array]:
        key = batch.space, batch.precision
        if key not in self._placed_norms:
            self._placed_norms[key] = [
                None if a is None else batch.space.convert("davg", a, batch.precision)
                for a in self._norms
            ]
            batch.space.synchronize()  # other streams may read them next
        return self._placed_norms[key]

    def _layouts(self, batch: Batch, names: Iterable[str], out: object) -> dict[str, Layout]:
        """Of the results. Checks that the arrays of `out` have them."""
        space = batch.space
        wanted = {name: batch.layout(self._descriptor, LIKE.get(name, name)) for name in names}
        for name, (shape, dtype) in wanted.items():
            if (array := getattr(out, name, None)) is None:
                continue
            fits = space_of(array) == space and getattr(array, "shape", None) == shape
            if not (fits and space.dtype(array) == dtype and space.writable(array)):
                raise ValueError(
                    f"out.{name} must be a packed, writable {dtype} array of shape {shape}, "
                    "with the array type and device of coord"
                )
        return wanted

    def _shaped(self, batch: Batch, name: str, values: Array) -> Array:
        shape, dtype = batch.layout(self._descriptor, LIKE.get(name, name))
        label = name if name in LIKE else f"outputs.{name}"
        return None if values is None else batch.space.convert(label, values, dtype, shape)

    def _derive(
        self,
        function: str,
        outputs: Outputs,
        args: Named,
        names: tuple[str, ...],
        wait: bool,
        flags: dict[str, bool],
        out: Forces | None = None,
        buffers: Sequence[Array] = (),
    ) -> Named:
        """Calls the library's `function` on what an earlier call left, and gives its results."""
        if outputs._source is None or outputs._source[0] != self._descriptor:
            raise ValueError("these outputs do not come from a call of this EnvMat")
        batch = outputs._source[1]
        inputs = {"atype": batch.arrays["atype"], "dstd": batch.arrays.get("dstd")}
        saved = {"em_deriv": outputs.em_deriv, "rij": outputs.rij, "nlist": outputs.nlist}
        given = inputs | saved | args
        settings = function, batch.sizes, names, *flags.values()
        key = (settings, *layouts((*given.values(), *buffers)))
        if kept := self._engines.find(key):
            used = kept.take(given)
        else:
            saved = {name: self._shaped(batch, name, array) for name, array in saved.items()}
            args = {name: self._shaped(batch, name, array) for name, array in args.items()}
            used, wanted = inputs | saved | args, self._layouts(batch, names, out)
            engine = self._engine(batch.precision, batch.space.gpu)
            members = batch.members | batch.space.members(inputs)
            request = Request(function, batch.space, members, saved, args, **flags)
            kept = Call(engine, request, given, used, wanted, batch.emptied())
            self._engines.keep(key, kept)
        results = kept.renew() if out is None else kept.reuse(out.__dict__)
        kept.engine.send(kept.request, wait)
        return results


def _wanted(
    names: Iterable[str] | None, out: object, known: tuple[str, ...], default: tuple[str, ...]
) -> tuple[tuple[str, ...], list[Array]]:
    """The names of a call's results, and what `out` holds for them."""
    if out is None:
        return default if names is None else hashable(names), []
    held = vars(out)
    names = tuple([n for n in known if held[n] is not None]) if names is None else hashable(names)
    return names, [*map(held.get, names)]
