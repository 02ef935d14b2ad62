"""A model of this family as a reader finds it, and the named arrays that the library takes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...arrays import NamedArrays, Numbers, members
from ...refusals import Unsupported
from ..attention import Attention
from ..fitting import Fitted
from ..neighbors import Neighbors, PairTable
from ..networks import Embedding, numbered


@dataclass(kw_only=True)
class Descriptor(Neighbors):
    """A part that has neighbours. `embeddings[t][u]` serves section u of a centre of type t, or
    for se_e3 the sections t and u; None adds nothing."""

    kind: str = "se_e2_a"
    rcut_smth: float
    switch_width: float
    protection: float = 0.0
    axis_neuron: int | None = None
    davg: Numbers
    dstd: Numbers
    embeddings: Sequence[Sequence[Embedding | None]]
    neighbor_inputs: Numbers | None = None
    centre_inputs: Numbers | None = None
    gate: Numbers | None = None
    smooth_gate: int = 0
    attention: Attention | None = None

    @property
    def counts_unused_slots(self) -> bool:
        return bool(self.davg.any() or (self.attention and self.smooth_gate))

    def arrays(self) -> NamedArrays:
        ntypes = len(self.sel)
        numbers, arrays = numbered("embedding", [n for row in self.embeddings for n in row])
        arrays |= super().arrays() | {"kind": self.kind, "network": numbers.reshape(ntypes, -1)}
        arrays |= members(self, np.float64, "rcut_smth switch_width protection")
        arrays |= members(self, np.int64, "axis_neuron")
        arrays |= members(self, None, "neighbor_inputs centre_inputs gate")
        if self.smooth_gate:
            arrays["smooth_gate"] = np.array(self.smooth_gate, np.int32)
        if self.attention:
            arrays |= {f"attention.{name}": a for name, a in self.attention.arrays().items()}
        for name in ("davg", "dstd"):
            by_slot = getattr(self, name).reshape(ntypes, -1, 1 if self.kind == "se_e2_r" else 4)
            if not np.array_equal(by_slot[:, 1:], by_slot[:, :-1], equal_nan=True):
                raise Unsupported(f"a {name} that differs between the slots of a row")
            arrays[name] = by_slot[:, 0]
        return arrays


@dataclass
class Constant:
    """The part that is `values[t]` for a centre of type t."""

    values: Numbers

    def arrays(self) -> NamedArrays:
        return {"kind": "constant", "values": self.values}


@dataclass(kw_only=True)
class Model(Fitted):
    parts: Sequence[Descriptor | Constant]
    pair_table: PairTable | None = None
    single: bool = False  # trained in float32, even if no weight shows it

    def arrays(self) -> NamedArrays:
        arrays = super().arrays()
        for k, part in enumerate(self.parts):
            arrays |= {f"descriptor.{k}.{name}": a for name, a in part.arrays().items()}
        if self.pair_table:
            arrays |= {f"pair_table.{name}": a for name, a in self.pair_table.arrays().items()}
        learnt = [
            np.asarray(a) for name, a in arrays.items() if name.endswith((".weight", ".table"))
        ]
        single = self.single or any(array.dtype == np.float32 for array in learnt)
        arrays["architecture"] = "deeppot_se"
        arrays["trained_precision"] = "float32" if single else "float64"
        return arrays
