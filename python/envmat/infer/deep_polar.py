"""The name of deepmd.infer.deep_polar."""

from .deep_tensor import DeepTensor

__all__ = ["DeepPolar"]


class DeepPolar(DeepTensor):
    _QUANTITIES = ("polar",)
