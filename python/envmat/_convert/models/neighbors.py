"""Which neighbours a part of a model sees, and the pair table that any model may have."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import NamedArrays, Numbers, members

PAIR_NORMAL, PAIR_MASKED, PAIR_IGNORED, PAIR_SLOTLESS = range(4)


@dataclass(kw_only=True)
class Neighbors:
    """Which neighbours get slots. `sel` has an entry for each type, even if they share slots."""

    rcut: float
    sel: Sequence[int]
    selection: str
    pool: int | None = None
    reach: float | None = None
    pair_rule: Numbers | None = None

    @property
    def mixes_types(self) -> bool:
        return self.selection in ("mixed", "all")

    def arrays(self) -> NamedArrays:
        arrays = members(self, np.float64, "rcut reach") | members(self, np.int64, "sel pool")
        if self.pair_rule is not None and self.pair_rule.any():
            arrays["pair_rule"] = self.pair_rule.astype(np.int32)
        return arrays | {"selection": self.selection}


@dataclass(kw_only=True)
class PairTable(Neighbors):
    start: float
    step: float
    coefficients: Numbers
    alpha: float
    inner: float
    outer: float
    bias: Numbers | None = None
    least_sum: float | None = None
    shared_virial: bool = False

    def arrays(self) -> NamedArrays:
        reals = "start step coefficients alpha inner outer bias least_sum"
        arrays = super().arrays() | members(self, np.float64, reals)
        return arrays | {"shared_virial": np.array(self.shared_virial, np.int32)}


def pair_rule(ntypes: int, pairs: Any, rule: int) -> Numbers:
    rules = np.zeros((ntypes, ntypes), np.int32)
    for t, u in pairs or ():
        rules[t, u] = rules[u, t] = rule
    return rules
