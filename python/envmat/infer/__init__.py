"""The names of deepmd.infer; docs/switching.md lists them."""

from .deep_pot import DeepPot
from .model_devi import calc_model_devi

DeepEval = DeepPotential = DeepPot  # every model that envmat runs gives an energy

__all__ = ["DeepEval", "DeepPot", "DeepPotential", "calc_model_devi"]
