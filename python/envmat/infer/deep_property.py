"""The name of deepmd.infer.deep_property."""

from ._sums import DeepSum

__all__ = ["DeepProperty"]


class DeepProperty(DeepSum):
    _QUANTITIES = ("property",)

    def get_task_dim(self) -> int:
        return self.potential.nvalues

    task_dim = property(get_task_dim)

    def get_intensive(self) -> bool:
        return self.potential.intensive

    def get_var_name(self) -> str:
        return self.potential.name
