"""What differs between NumPy, CuPy and PyTorch arrays. Imports neither of the last two."""

import ctypes as c
import functools
import math
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from . import _c

Array = Any
Layout = tuple[tuple[int, ...], str]  # a shape and a dtype
INT32_MIN, INT32_MAX = -(2**31), 2**31 - 1


@dataclass(frozen=True)
class Space:
    """A framework and a device: here NumPy, on the host."""

    module: Any = np
    gpu: int | None = None

    def convert(self, name: str, values: object, dtype: str, *shapes: tuple[int, ...]) -> Array:
        """`values` as a packed array of this space; the same memory if it is one already."""
        array = self.adopt(values)
        if shapes and array.shape not in shapes:
            wanted = " or ".join(map(str, dict.fromkeys(shapes)))
            raise ValueError(f"{name} has shape {tuple(array.shape)}; it must be {wanted}")
        given = self.dtype(array)
        if given != dtype:
            kinds = ("int", "uint", "bool") + (("float", "bfloat") if "float" in dtype else ())
            if not given.startswith(kinds) and 0 not in array.shape:
                raise ValueError(f"{name} holds {given}, which cannot be read as {dtype}")
            # Saturate, so that a value out of range stays out of range.
            if dtype == "int32" and given in ("int64", "uint32", "uint64"):
                wide = array if given == "int64" else self.pack(array, "float64")
                array = wide.clip(INT32_MIN, INT32_MAX)
        return self.pack(array, dtype)

    def member(self, array: Array) -> Any:
        """The envmat_array of a packed array."""
        memory = 0 if self.gpu is None else _c.MEMORY_DEVICE
        return _c.Array(self.address(array), array.nbytes, 0, _c.DTYPES[self.dtype(array)], memory)

    def unplaced(self, shape: tuple[int, ...], dtype: str) -> Any:
        """The envmat_array of such an array, without its address."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        return _c.Array(0, size, 0, _c.DTYPES[dtype], 0 if self.gpu is None else _c.MEMORY_DEVICE)

    def members(self, arrays: Mapping[str, Array]) -> dict[str, Any]:
        return {name: self.member(a) for name, a in arrays.items() if a is not None}

    def precision(self, array: Array) -> str:
        return "float32" if self.dtype(array) == "float32" else "float64"

    def index_type(self, array: Array) -> str:
        return "int64" if self.dtype(array) == "int64" else "int32"

    def adopt(self, values: object) -> Array:
        return self.module.asarray(values)

    def dtype(self, array: Array) -> str:
        return _NAMES.get(array.dtype) or str(array.dtype.name)

    def pack(self, array: Array, dtype: str) -> Array:
        packed = np.asarray(array, dtype, order="C")
        return packed if packed.flags.aligned else packed.copy()

    def empty(self, shape: tuple[int, ...], dtype: str) -> Array:
        return self.module.empty(shape, dtype)

    def maker(self, shape: tuple[int, ...], dtype: str) -> Callable[[], Array]:
        """A quicker `empty`, for many arrays of one layout."""
        return functools.partial(np.empty, shape, np.dtype(dtype))

    def spread(self, array: Array, shape: tuple[int, ...]) -> Array:
        """A packed array, repeated to fill `shape`; itself if it has as many items."""
        if math.prod(array.shape) == math.prod(shape):
            return array
        return self.pack(self.module.broadcast_to(array, shape), self.dtype(array))

    def gather(self, array: Array, rows: Array) -> Array:
        """A new packed array of these rows."""
        return array.take(rows, 0)

    def writable(self, array: Array) -> bool:
        return bool(array.flags.carray and array.dtype.isnative)

    def overwriting(self, arrays: Sequence[Array]) -> None:
        """Tells the framework that the library writes to `arrays`."""

    def address(self, array: Array) -> int:
        try:
            return c.addressof(c.c_char.from_buffer(array))
        except (TypeError, ValueError):  # it is read-only or empty; this way takes thrice as long
            return int(array.ctypes.data)

    def addresser(self) -> Callable[[Array], int]:
        """A quicker `address`, for many arrays."""
        return self.address

    def stream(self) -> int:
        return 0

    def synchronize(self) -> None:
        """Waits for the current stream."""

    def to_host(self, array: Array) -> Array:
        return array

    def detached(self, array: Array) -> Array:
        return array


# NumPy takes microseconds to work out a name.
_NAMES = {np.dtype(name): name for name in _c.DTYPES}


class CupySpace(Space):
    def adopt(self, values: object) -> Array:
        with self.module.cuda.Device(self.gpu):
            return self.module.asarray(values)

    def pack(self, array: Array, dtype: str) -> Array:
        with array.device:
            return self.module.asarray(array, dtype, order="C")

    def empty(self, shape: tuple[int, ...], dtype: str) -> Array:
        with self.module.cuda.Device(self.gpu):
            return self.module.empty(shape, dtype)

    def maker(self, shape: tuple[int, ...], dtype: str) -> Callable[[], Array]:
        current, new = self.module.cuda.runtime.getDevice, self.module.ndarray
        kind = np.dtype(dtype)
        return lambda: new(shape, kind) if current() == self.gpu else self.empty(shape, dtype)

    def gather(self, array: Array, rows: Array) -> Array:
        with array.device:
            return array.take(rows, 0)

    def writable(self, array: Array) -> bool:
        return bool(array.flags.c_contiguous)

    def address(self, array: Array) -> int:
        return int(array.data.ptr)

    def addresser(self) -> Callable[[Array], int]:
        return operator.attrgetter("data.ptr")

    def stream(self) -> int:
        return int(self.module.cuda.get_current_stream(self.gpu).ptr)

    def synchronize(self) -> None:
        self.module.cuda.get_current_stream(self.gpu).synchronize()

    def to_host(self, array: Array) -> Array:
        return array.get()


@functools.cache
def _torch_name(dtype: object) -> str:
    return str(dtype).removeprefix("torch.")


class TorchSpace(Space):
    def adopt(self, values: Any) -> Array:
        if isinstance(values, self.module.Tensor):
            if values.is_cpu if self.gpu is None else values.get_device() == self.gpu:
                return values
        elif space_of(values).gpu is None:
            # PyTorch would round a list to float32, and takes only plain NumPy layouts.
            given = np.asarray(values)
            values = np.array(given, given.dtype.newbyteorder("="), order="C")
        return self.module.as_tensor(values, device="cpu" if self.gpu is None else self.gpu)

    def dtype(self, array: Array) -> str:
        return _torch_name(array.dtype)

    def pack(self, array: Array, dtype: str) -> Array:
        if array.is_contiguous() and self.dtype(array) == dtype and not array.is_neg():
            return array
        return array.detach().resolve_neg().to(getattr(self.module, dtype)).contiguous()

    def empty(self, shape: tuple[int, ...], dtype: str) -> Array:
        device = "cpu" if self.gpu is None else self.gpu
        return self.module.empty(shape, dtype=getattr(self.module, dtype), device=device)

    def maker(self, shape: tuple[int, ...], dtype: str) -> Callable[[], Array]:
        usual, kind = functools.partial(self.empty, shape, dtype), getattr(self.module, dtype)
        strides = tuple(math.prod(max(n, 1) for n in shape[k + 1 :]) for k in range(len(shape)))
        try:  # As compiled PyTorch code does: the public calls take twice as long.
            guards = self.module._C._dynamo.guards
            if self.gpu is None:
                return functools.partial(guards._empty_strided_cpu, shape, strides, kind)
            new, current = guards._empty_strided_cuda, self.module._C._cuda_getDevice
        except AttributeError:  # they are private, and may go
            return usual
        return lambda: new(shape, strides, kind) if current() == self.gpu else usual()

    def gather(self, array: Array, rows: Array) -> Array:
        return array.detach().index_select(0, rows)

    def writable(self, array: Array) -> bool:
        return bool(array.is_contiguous())

    def overwriting(self, arrays: Sequence[Array]) -> None:
        self.module.autograd.graph.increment_version(arrays)

    def address(self, array: Array) -> int:
        return int(array.data_ptr())

    def addresser(self) -> Callable[[Array], int]:
        return cast(Callable[[Array], int], self.module.Tensor.data_ptr)

    def stream(self) -> int:
        if self.gpu is None:
            return 0
        try:  # As Triton does: making a Stream object takes longer than a launch.
            return int(self.module._C._cuda_getCurrentRawStream(self.gpu))
        except (AttributeError, TypeError):  # it is private, and may go or change
            return int(self.module.cuda.current_stream(self.gpu).cuda_stream)

    def synchronize(self) -> None:
        if self.gpu is not None:
            self.module.cuda.current_stream(self.gpu).synchronize()

    def to_host(self, array: Array) -> Array:
        return array.detach().cpu().numpy()

    def detached(self, array: Array) -> Array:
        return array.detach()


HOST = Space()


@functools.cache
def _space(kind: type[Space], module: Any, gpu: int | None) -> Space:
    return kind(module, gpu)


def space_of(array: Array) -> Space:
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and isinstance(array, torch.Tensor):
        if not (array.is_cpu or array.is_cuda):
            raise ValueError(f"envmat runs on the CPU and on CUDA, not on {array.device}")
        return _space(TorchSpace, torch, array.get_device() if array.is_cuda else None)
    if cupy and isinstance(array, cupy.ndarray):
        return _space(CupySpace, cupy, array.device.id)
    return HOST


def on_host(name: str, values: object, dtype: str, *shapes: tuple[int, ...]) -> Array:
    return HOST.convert(name, space_of(values).to_host(values), dtype, *shapes)
