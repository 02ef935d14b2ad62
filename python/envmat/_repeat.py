"""Calls that repeat an earlier one with other values.

Checking arrays and filling structs takes Python longer than a GPU takes for a small frame. So a
checked call is kept under a key of all that the checks saw, and a call with the same key only puts
new addresses into its structs.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from ._arrays import Array, Layout, Space, space_of
from ._engine import Engine, Engines, Request

Named = dict[str, Array]
MOST_KEPT = 16
_UNKNOWN = object()  # stands for what only the checks can judge, such as a list


def _numpy(a: Array) -> Hashable:
    return a.shape, a.dtype, a.flags.num


def _torch(a: Array) -> Hashable:
    return a.shape, a.dtype, a.device, a.is_contiguous(), a.is_neg()


def _cupy(a: Array) -> Hashable:
    return a.shape, a.dtype, a.strides, a.data.device_id


class _Readers(dict[type, Callable[[Array], Hashable]]):
    def __missing__(self, kind: type) -> Callable[[Array], Hashable]:
        known = {"numpy.ndarray": _numpy, "torch.Tensor": _torch, "cupy.ndarray": _cupy}
        names = (f"{base.__module__}.{base.__name__}" for base in kind.__mro__)
        found = next((known[name] for name in names if name in known), lambda _: _UNKNOWN)
        return self.setdefault(kind, found)


_READERS = _Readers()


def layouts(arrays: Iterable[Array]) -> list[Hashable]:
    """For a key: all about each array but its address and its values."""
    return [None if a is None else _READERS[type(a)](a) for a in arrays]


def content(values: Any) -> Hashable:
    """For a key: the values themselves, which are fetched to the host."""
    if values is None or type(values) is int:
        return values
    a = np.asarray(space_of(values).to_host(values))
    return a.shape, a.dtype, a.tobytes()


def _conversion(space: Space, name: str, like: Array) -> Callable[[Array], Array]:
    shape, dtype = tuple(like.shape), space.dtype(like)
    return lambda values: space.spread(space.convert(name, values, dtype), shape)


def _member(request: Request, name: str) -> Any:
    structs = request.structs
    if structs[0].candidates:
        structs = [*structs, structs[0].candidates.contents]
    return next(m for s in structs if (m := getattr(s, name, None)) and m.dtype)


class Call:
    """A checked request, which holds none of the caller's arrays.

    `used` has the inputs that `request` points to, and `given` what the caller passed for them.
    Those that were not given stay the same in every call. `results` go into the last struct.
    """

    def __init__(
        self,
        engine: Engine,
        request: Request,
        given: Named,
        used: Named,
        results: Mapping[str, Layout],
        batch: Any = None,
    ) -> None:
        self.engine, self.request, self.batch = engine, request, batch
        space, request.arrays = request.space, None
        used = {name: array for name, array in used.items() if array is not None}
        self._constants = {name: a for name, a in used.items() if given.get(name) is None}
        self._conversions = [
            (name, _conversion(space, name, array))
            for name, array in used.items()
            if name not in self._constants and array is not given[name]
        ]
        self._inputs = [(name, _member(request, name)) for name in used]
        self._address, self._results = space.addresser(), []
        for name, layout in results.items():
            setattr(request.structs[-1], name, space.unplaced(*layout))
            self._results.append((name, getattr(request.structs[-1], name), space.maker(*layout)))

    def take(self, arrays: Named) -> Named:
        """Points the request at these inputs. Changes them to those that must outlive the call."""
        arrays.update(self._constants)
        for name, convert in self._conversions:
            arrays[name] = convert(arrays[name])
        # Constants too: PyTorch moves a tensor that is sent to another process.
        address = self._address
        for name, member in self._inputs:
            member.data = address(arrays[name])
        return arrays

    def renew(self) -> Named:
        """Points the request at new arrays for its results."""
        arrays, address = {}, self._address
        for name, member, make in self._results:
            arrays[name] = array = make()
            member.data = address(array)
        return arrays

    def reuse(self, held: Named) -> Named:
        """Points the request at the arrays in `held`, and at new ones where that has None."""
        arrays, address = {}, self._address
        for name, member, make in self._results:
            arrays[name] = array = make() if held[name] is None else held[name]
            member.data = address(array)
        self.request.space.overwriting([*arrays.values()])
        return arrays


class Calls(Engines):
    """A thread's engines, and the calls that it made with them."""

    def __init__(self) -> None:
        super().__init__()
        self._kept: dict[Hashable, Call] = {}

    def find(self, key: tuple[Hashable, ...]) -> Call | None:
        call = self._kept.get(key)
        if call and call.engine is not self.latest:
            # An engine that was dropped would not be waited for.
            if call.engine not in self.made.values():
                return None
            self.use(call.engine.key, lambda: call.engine)
        return call

    def keep(self, key: tuple[Hashable, ...], call: Call) -> Call:
        if _UNKNOWN not in key:
            self._kept[key] = call
            if len(self._kept) > MOST_KEPT:
                del self._kept[next(iter(self._kept))]
        return call
