"""What the models of every family have after their descriptor, and its named arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..arrays import NamedArrays, Numbers
from .head import Head
from .networks import Network, numbered


@dataclass
class Parameters:
    """fparam or aparam. The network gets (value - mean) * scale."""

    mean: Numbers
    scale: Numbers
    default: Numbers | None = None


@dataclass(kw_only=True)
class Fitted:
    """`fittings[t]` is None where type t has only its energy bias, or values of zero."""

    type_map: Sequence[str]
    fittings: Sequence[Network | None]
    energy_bias: Numbers
    parameters: dict[str, Parameters] = field(default_factory=dict)
    head: Head | None = None

    def arrays(self) -> NamedArrays:
        numbers, arrays = numbered("fitting", self.fittings)
        arrays["fitting.network"] = numbers
        arrays |= self.head.arrays() if self.head else {"energy_bias": self.energy_bias}
        for kind, values in self.parameters.items():
            arrays |= {f"{kind}.{name}": a for name, a in vars(values).items() if a is not None}
        if self.type_map:
            arrays["type_map"] = " ".join(self.type_map[: len(self.fittings)])
        return arrays
