"""DP: the ASE calculator with the arguments of deepmd.calculator.DP."""

import os
from collections.abc import Mapping
from typing import Any

from ase.calculators import calculator
from ase.data import atomic_numbers

from .ase import Calculator
from .infer import DeepPot

__all__ = ["DP"]


class DP(Calculator, calculator.Calculator):  # type: ignore[misc, unused-ignore]
    """`type_dict` gives the number of the model's type for each element. Further keywords are those
    of every ASE calculator."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        label: str = "DP",
        type_dict: Mapping[str, int] | None = None,
        neighbor_list: object = None,
        head: str | None = None,
        nlist_backend: str = "auto",
        **options: Any,
    ) -> None:
        self.dp = DeepPot(model, head=head)
        self.type_dict = type_dict or {name: k for k, name in enumerate(self.dp.get_type_map())}
        elements = {name: k for name, k in self.type_dict.items() if name in atomic_numbers}
        Calculator.__init__(self, self.dp.potential, names=elements)
        calculator.Calculator.__init__(self, label=label, **options)

    def _get_name(self) -> str:
        return "DP"
