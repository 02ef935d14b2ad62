"""The names of deepmd.infer; docs/switching.md lists them."""

from .deep_dipole import DeepDipole
from .deep_dos import DeepDOS
from .deep_eval import DeepEval
from .deep_polar import DeepPolar
from .deep_pot import DeepPot
from .deep_property import DeepProperty
from .model_devi import calc_model_devi

DeepPotential = DeepEval

__all__ = [
    "DeepDOS",
    "DeepDipole",
    "DeepEval",
    "DeepPolar",
    "DeepPot",
    "DeepPotential",
    "DeepProperty",
    "calc_model_devi",
]
