"""The name of deepmd.infer.deep_dos."""

from ._sums import DeepSum

__all__ = ["DeepDOS"]


class DeepDOS(DeepSum):
    _QUANTITIES = ("dos",)

    def get_numb_dos(self) -> int:
        return self.potential.nvalues

    numb_dos = property(get_numb_dos)
