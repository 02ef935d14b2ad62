"""Arrays and timing: NumPy on the CPU, PyTorch on the GPU."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = Any  # of NumPy or PyTorch
Host = NDArray[Any]


class UnavailableError(Exception):
    """A peer cannot take this workload; the message says why."""


@dataclass(frozen=True)
class Machine:
    gpu: bool
    precision: str
    threads: int
    seconds: float
    build: Path

    def put(self, values: Host) -> Array:
        """A copy on this machine, with floats at its precision."""
        copy = values.astype(self.precision if values.dtype.kind == "f" else values.dtype)
        return self.tensor(copy) if self.gpu else copy

    def tensor(self, values: Array) -> Array:
        import torch

        return torch.as_tensor(values, device="cuda" if self.gpu else "cpu")

    def zeros(self, *shape: int, dtype: str = "") -> Array:
        if not self.gpu:
            return np.zeros(shape, dtype or self.precision)
        import torch

        return torch.zeros(shape, dtype=getattr(torch, dtype or self.precision), device="cuda")

    def require_memory(self, size: float) -> None:
        if self.gpu:
            import torch

            torch.cuda.empty_cache()
            if size > torch.cuda.mem_get_info()[0]:
                raise UnavailableError(f"needs {size / 1e9:.0f} GB")
        elif size > 8e9:
            raise UnavailableError(f"needs {size / 1e9:.0f} GB")

    def synchronize(self) -> None:
        if self.gpu:
            import torch

            torch.cuda.synchronize()

    def microseconds(self, step: Callable[[], object]) -> float:
        """The median of three or more calls after a first. Each must wait for its own results."""
        self.synchronize()
        step()
        times: list[float] = []
        deadline = time.perf_counter() + self.seconds
        while len(times) < 3 or time.perf_counter() < deadline:
            start = time.perf_counter()
            step()
            times.append(time.perf_counter() - start)
        return 1e6 * statistics.median(times)


def address(array: Array) -> int:
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.data_ptr())


def host(array: Array) -> Host:
    return array if isinstance(array, np.ndarray) else np.asarray(array.cpu())
