"""The name of deepmd.infer.deep_eval."""

from .deep_pot import DeepPot as DeepEval

__all__ = ["DeepEval"]
