"""The name of deepmd.infer.deep_dipole."""

from .deep_tensor import DeepTensor

__all__ = ["DeepDipole"]


class DeepDipole(DeepTensor):
    _QUANTITIES = ("dipole",)
