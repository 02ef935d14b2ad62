"""Trained Deep Potentials and their environment matrix, on NumPy, PyTorch and CuPy arrays."""

import importlib
from types import ModuleType

from . import _c
from ._engine import Counters, FrameError, Report
from ._model import save_model
from ._operator import EnvMat
from ._potential import Potential
from ._property import Property
from ._results import Evaluation, Forces, Outputs
from .infer import DeepPotential

__all__ = [
    "Counters",
    "DeepPotential",
    "EnvMat",
    "Evaluation",
    "Forces",
    "FrameError",
    "Outputs",
    "Potential",
    "Property",
    "Report",
    "save_model",
]
__version__: str = _c.VERSION


def __getattr__(name: str) -> ModuleType:
    """The adapters load their frameworks, so they are imported when they are first named."""
    if name in ("ase", "calculator", "torchsim"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
