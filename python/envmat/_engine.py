"""A plan with its workspace, and the library's errors as exceptions."""

import ctypes as c
import os
import threading
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from . import _c
from ._arrays import HOST, Array, Space
from ._descriptor import Descriptor


class FrameError(ValueError):
    """A fault of one frame, the lowest of its batch. An atom that does not apply is -1."""

    status: int
    frame: int
    atom: int
    other_atom: int
    outputs: Any = None
    """What the call would have returned, or None. The frames without a fault are valid."""


@dataclass(frozen=True)
class Report:
    """What the search saw within rcut. Without any pair, min_distance is inf and the rest -1."""

    max_neighbors_by_type: tuple[int, ...]
    max_neighbors: int
    cut_rows: int
    min_distance: float
    min_frame: int
    min_atom: int
    min_other_atom: int
    crowded_rows: int = 0
    list_builds: int = 0


@dataclass(frozen=True)
class Counters:
    """Bytes held now, and totals so far, as in envmat_counters."""

    int_temp_bytes: int
    uint64_temp_bytes: int
    list_bytes: int
    staging_bytes: int
    pinned_bytes: int
    total_bytes: int
    allocations: int
    kernel_launches: int
    copies_to_device: int
    bytes_to_device: int
    copies_to_host: int
    bytes_to_host: int


def _exception(error: Any, unsupported: type[Exception] = RuntimeError) -> Exception:
    message = error.message.decode(errors="replace")  # a long path may be cut mid-character
    if error.status >= _c.FIRST_FRAME_FAULT:
        fault = FrameError(message)
        fault.status, fault.frame = error.status, error.frame
        fault.atom, fault.other_atom = error.atom, error.other_atom
        return fault
    if error.status in _c.OUT_OF_MEMORY:
        return MemoryError(message)
    if error.status == _c.UNSUPPORTED:
        return unsupported(message)
    if error.status == _c.BAD_FILE:
        return OSError(message)
    return ValueError(message) if error.status in _c.BAD_INPUT else RuntimeError(message)


def call(function: str, *arguments: object, unsupported: type[Exception] = RuntimeError) -> None:
    error = _c.Error()
    if getattr(_c.library, "envmat_" + function)(*arguments, c.byref(error)):
        # In a variable here, it would make a cycle with its traceback and keep the arrays alive.
        raise _exception(error, unsupported)


def count_gpus() -> int:
    """0 on a machine without any. One that is there but cannot be used is a RuntimeError."""
    count = c.c_int32()
    call("count_gpus", c.byref(count))
    return count.value


def require_gpu(device: int = 0) -> None:
    """Raises unless there is that GPU, without waking it."""
    if device >= count_gpus():  # a plan for it fails with the library's own words
        params = _c.new(_c.Params, rcut=1, sel=(c.c_int32 * 1)(1), ntypes=1, device=device)
        params.backend = _c.BACKENDS["cuda"]
        Plan("plan_create", params, 1)


def _destroy(function: str, handle: c.c_void_p, process: int) -> None:
    # A forked child must leave alone what another thread was using, and what lives on a GPU.
    if os.getpid() == process:
        getattr(_c.library, "envmat_" + function)(handle)


def owned_handle(owner: object, destroy: str) -> c.c_void_p:
    """An empty handle, which the library's function `destroy` gets when `owner` is gone."""
    handle = c.c_void_p()
    weakref.finalize(owner, _destroy, destroy, handle, os.getpid()).atexit = False
    return handle


class Plan:
    """What the library's `function` makes of `params`. Threads may share it."""

    def __init__(self, function: str, params: Any, ntypes: int) -> None:
        self.ntypes, self.handle = ntypes, owned_handle(self, "plan_destroy")
        call(function, c.byref(params), c.byref(self.handle))


def descriptor_plan(
    d: Descriptor,
    precision: str = "float64",
    backend: str = "cpu",
    device: int = 0,
    threads: int = 0,
) -> Plan:
    params = _c.new(
        _c.Params,
        rcut=d.rcut,
        rcut_smth=d.rcut_smth,
        protection=d.protection,
        sel=(c.c_int32 * len(d.sel))(*d.sel),
        ntypes=d.ntypes,
        selection=d.selection,
        switch_function=d.exponential,
        radial_only=d.radial_only,
        strict=d.strict,
        precision=_c.DTYPES[precision],
        backend=_c.BACKENDS[backend],
        device=device,
        threads=threads,
    )
    return Plan("plan_create", params, d.ntypes)


class Request:
    """The structs of a call. `held` is whatever owns the memory that `batch` points to."""

    def __init__(
        self,
        function: str,
        space: Space,
        batch: Mapping[str, object],
        outputs: Mapping[str, Array] | None,
        args: Mapping[str, Array] | None = None,
        held: object = None,
        **flags: float,
    ) -> None:
        self.symbol, self.space = "envmat_" + function, space
        self.arrays: object = held, outputs, args
        self.structs = [_c.new(_c.Batch, **batch)]
        if outputs is not None:
            self.structs.append(_c.new(_c.Outputs, **space.members(outputs)))
        if args is not None:
            self.structs.append(_c.new(_c.ARGS[function], **space.members(args), **flags))
        self.pointers = [*map(c.byref, self.structs)]


class Engine:
    """A workspace, for one thread at a time: of a given plan, or of a new one for a descriptor."""

    def __init__(
        self,
        source: Plan | Descriptor,
        precision: str = "float64",
        backend: str = "cpu",
        device: int = 0,
        threads: int = 0,
    ) -> None:
        if isinstance(source, Descriptor):
            source = descriptor_plan(source, precision, backend, device, threads)
        self.owner: Any = source
        self.plan, self.space = source.handle, HOST
        self.key: tuple[object, ...] = ()  # among a thread's engines
        self._by_type = (c.c_int32 * source.ntypes)()
        self._found = _c.new(_c.Report, max_neighbors_by_type=self._by_type)
        self._error, self._stream = _c.Error(), c.c_void_p()
        self._to_error, self._to_found = c.byref(self._error), c.byref(self._found)
        self.unread = False  # calls that were not waited for are in the report
        self._interrupted = False  # so is a call that never returned to its caller
        self.kept: dict[object, tuple[Request, list[Any]]] = {}  # by the PyTorch operators
        self.workspace = owned_handle(self, "workspace_destroy")
        call("workspace_create", self.plan, None, c.byref(self.workspace))

    def start(self, request: Request) -> None:
        """Makes the call, which counts as interrupted until `conclude` follows."""
        if self._interrupted:
            self._forget_interrupted()
        self.space = request.space
        request.structs[0].stream = self._stream.value = self.space.stream()
        self._interrupted = True  # set beforehand, since Ctrl-C can also strike in a handler
        try:
            if getattr(_c.library, request.symbol)(
                self.workspace, *request.pointers, self._to_error
            ):
                raise _exception(self._error)
        except FrameError:
            self._finish()  # or the next report would include this call
            raise
        except Exception:
            # A refusal leaves nothing to forget, but this may come from a signal's handler.
            self._interrupted = not self.unread
            raise

    def conclude(self, wait: bool) -> Report | None:
        """With `wait`, this waits for the call, raises its faults and reports on it."""
        if wait:
            self._finish(self._to_found)
            return self._report()
        self.unread, self._interrupted = True, False
        return None

    def send(self, request: Request, wait: bool = False) -> None:
        """The same two steps, without a report."""
        self.start(request)
        if wait:
            self._finish()
        else:
            self.conclude(wait)

    def wait(self) -> Report:
        if self._interrupted:
            self._forget_interrupted()
        self._stream.value = self.space.stream()
        self._finish(self._to_found)
        return self._report()

    def _finish(self, report: object = None) -> None:
        try:
            failed = _c.library.envmat_wait(self.workspace, self._stream, report, self._to_error)
        finally:
            self.unread = False
        if not failed or failed >= _c.FIRST_FRAME_FAULT:
            self._interrupted = False
        if failed:
            raise _exception(self._error)

    def _forget_interrupted(self) -> None:
        may_be_an_earlier_calls = self.unread
        self._stream.value = self.space.stream()
        try:
            self._finish()
        except FrameError:
            if may_be_an_earlier_calls:
                raise

    def _report(self) -> Report:
        r, report = self._found, object.__new__(Report)  # its __init__ takes twice as long
        report.__dict__.update(
            max_neighbors_by_type=tuple(self._by_type[:]),
            max_neighbors=r.max_neighbors,
            cut_rows=r.cut_rows,
            crowded_rows=r.crowded_rows,
            list_builds=r.list_builds,
            min_distance=r.min_distance,
            min_frame=r.min_frame,
            min_atom=r.min_atom,
            min_other_atom=r.min_other_atom,
        )
        return report

    def counters(self) -> list[int]:
        counters = _c.new(_c.Counters)
        call("get_counters", self.workspace, c.byref(counters))
        return [getattr(counters, field.name) for field in fields(Counters)]

    def info(self) -> tuple[str, int]:
        """The name of the GPU or the instruction set, and the number of threads."""
        info = _c.new(_c.PlanInfo)
        call("plan_get_info", self.plan, c.byref(info))
        return info.name.decode(), info.threads


class Engines(threading.local):
    """Each thread's own engines, made on first use. A copy or a pickle starts with none."""

    MOST = 32

    def __init__(self) -> None:
        self.made: dict[tuple[object, ...], Engine] = {}  # the one used latest comes last
        self.latest: Engine | None = None

    def __reduce__(self) -> tuple[type["Engines"], tuple[()]]:
        return type(self), ()

    def get(
        self, d: Descriptor, precision: str, gpu: int | None, backend: str = "", threads: int = 0
    ) -> Engine:
        key = (d, precision, gpu, backend, threads)
        backend = backend or ("cpu" if gpu is None else "cuda")
        return self.use(key, lambda: Engine(d, precision, backend, gpu or 0, threads))

    def use(self, key: tuple[object, ...], make: Callable[[], Engine]) -> Engine:
        engine = self.made.pop(key, None) or make()
        self.made[key] = self.latest = engine
        engine.key = key
        if len(self.made) > self.MOST:
            # One that was not waited for may still have a fault to tell.
            idle = (k for k, e in self.made.items() if e is not engine and not e.unread)
            self.made.pop(next(idle, ()), None)
        return engine
