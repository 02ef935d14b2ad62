"""What a model makes of its fitting network's outputs, if those are no energy."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..arrays import NamedArrays, Numbers
from .networks import Layer, Network

QUANTITIES = ("dipole", "polar", "dos", "property")


@dataclass
class Head:
    """An atom of type t has the values `scale[t] * raw + shift[t]`."""

    quantity: str
    scale: Numbers
    shift: Numbers
    diagonal: bool = False
    intensive: bool = False
    name: str | None = None

    def arrays(self) -> NamedArrays:
        arrays: dict[str, Numbers | str] = {"head.scale": self.scale, "head.shift": self.shift}
        arrays |= {
            f"head.{flag}": np.array(1) for flag in ("diagonal", "intensive") if vars(self)[flag]
        }
        if self.name:
            arrays["head.name"] = self.name
        return arrays | {"quantity": self.quantity}


def as_triangle(network: Network) -> list[Layer]:
    """For outputs that form a square matrix F, of which only F + F^T counts."""
    *hidden, last = network
    side = math.isqrt(last.weight.shape[1])
    rows, columns = np.tril_indices(side)

    def folded(values: Numbers) -> Any:
        square = values.reshape(*values.shape[:-1], side, side).astype(np.float64)
        return square[..., rows, columns] + square[..., columns, rows] * (rows != columns)

    bias = None if last.bias is None else folded(last.bias)
    return [*hidden, dataclasses.replace(last, weight=folded(last.weight), bias=bias)]
