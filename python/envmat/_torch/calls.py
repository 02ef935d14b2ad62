"""From the operators' tensors to calls of the library.

Checking tensors and filling structs takes Python longer than a GPU takes for the work. So a call
that converted nothing is kept, and one like it only puts new addresses into its structs. For the
same reason, eager calls bypass PyTorch's dispatcher.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .._arrays import Space, space_of
from .._batch import Batch
from .._descriptor import Descriptor
from .._engine import Engine, Engines, FrameError, Request

Named = dict[str, Any]  # tensors or None, by their members' names in one struct
MOST_KEPT = 64

_engines = Engines()
# Those whose calls are in a CUDA graph, each with its GPU. Nothing tells when a graph is gone, so
# they last as long as the process.
_captured: dict[Engine, int] = {}


class OutOfMemoryError(torch.OutOfMemoryError, MemoryError):
    """PyTorch's too, which is what code that shrinks its batches looks for."""


def _layout(t: Tensor | None) -> object:
    return None if t is None else (t.shape, t.dtype, t.device, t.is_contiguous(), t.is_neg())


def _send(
    d: Descriptor,
    lead: Tensor,
    groups: tuple[Named, ...],
    settings: tuple[object, ...],
    make: Callable[[Space], Request],
    wait: bool = False,
) -> None:
    """Sends `make`'s request, which may depend on `settings` and the layouts of the tensors."""
    space = space_of(lead)
    try:
        engine = _engine_for(d, space.precision(lead), space.gpu)
        engine.send(
            _request(engine, space, groups, settings, make), wait and engine not in _captured
        )
    except MemoryError as error:
        raise OutOfMemoryError(f"envmat: {error}") from None


def _engine_for(d: Descriptor, precision: str, gpu: int | None) -> Engine:
    """A capture takes over the workspace that the calls before it have grown. Later calls get a new
    one, so that they share neither scratch nor faults with the graph's replays."""
    key = d, precision, gpu, "", torch.get_num_threads()
    if gpu is not None and torch.cuda.is_current_stream_capturing():
        if key not in _engines.made:
            raise RuntimeError("envmat: run the step once before you capture it in a CUDA graph")
        _captured[_engines.made[key]] = gpu
    elif _engines.made.get(key) in _captured:
        del _engines.made[key]
    return _engines.get(*key)


def wait() -> None:
    """Waits for the GPUs on which operators were captured in a CUDA graph, and raises the first
    fault that a replay has met since the last call of this."""
    faults = []
    for engine, gpu in list(_captured.items()):
        torch.cuda.synchronize(gpu)
        try:
            engine.wait()
        except FrameError as fault:
            faults.append(fault)
    if faults:
        raise faults[0]


def _request(
    engine: Engine,
    space: Space,
    groups: tuple[Named, ...],
    settings: tuple[object, ...],
    make: Callable[[Space], Request],
) -> Request:
    tensors = [t for group in groups for t in group.values()]
    key = (*settings, *map(_layout, tensors))
    addresses = [t.data_ptr() for t in tensors if t is not None]
    if kept := engine.kept.get(key):
        request, members = kept
        for member, address in zip(members, addresses, strict=True):
            member.data = address
    else:
        request = make(space)
        members = [
            getattr(struct, name)
            for struct, group in zip(request.structs, groups, strict=True)
            for name, t in group.items()
            if t is not None
        ]
        if [member.data or 0 for member in members] == addresses:
            if len(engine.kept) == MOST_KEPT:
                engine.kept.clear()
            request.arrays = None
            engine.kept[key] = request, members
    return request


def compute(d: Descriptor, nghost: int, inputs: Named, outputs: Named) -> None:
    def make(space: Space) -> Request:
        batch = Batch(inputs["coord"], inputs["atype"], inputs["cell"], inputs["pbc"], None, nghost)
        batch.add_norms(d, inputs.get("davg"), inputs.get("dstd"))
        batch.add_slots(d, inputs.get("nlist"), inputs.get("shift"))
        wanted = {name: tensor for name, tensor in outputs.items() if tensor.numel()}
        return Request("compute", space, batch.members, wanted, held=batch)

    _send(d, inputs["coord"], (inputs, outputs), ("compute", nghost), make, wait=True)


def derive(
    function: str,
    d: Descriptor,
    nghost: int,
    saved: tuple[Tensor, Tensor, Tensor, Tensor | None],
    args: Named,
    **flags: bool,
) -> None:
    """Only enqueues: the forward pass has checked all that could be at fault."""
    rij, nlist, atype, dstd = saved

    def make(space: Space) -> Request:
        precision = space.precision(rij)
        inputs = {"atype": space.convert("atype", atype, space.index_type(atype))}
        if dstd is not None:
            inputs["dstd"] = space.convert("dstd", dstd, precision)
        sizes = {"nframes": rij.shape[0], "natoms": rij.shape[1], "nghost": nghost}
        batch = {"shared_atype": atype.ndim == 1, **sizes, **space.members(inputs)}
        outputs = {"rij": rij.contiguous(), "nlist": nlist.contiguous()}
        packed = {n: space.convert(n, t, precision) for n, t in args.items() if t is not None}
        return Request(function, space, batch, outputs, packed, held=inputs, **flags)

    groups = {"atype": atype, "dstd": dstd}, {"rij": rij, "nlist": nlist}, args
    _send(d, rij, groups, (function, nghost, *flags.values()), make)
