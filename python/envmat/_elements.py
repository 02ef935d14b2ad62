"""From atomic numbers to a model's types, for the programs that know atoms by element."""

from collections.abc import Mapping

import numpy as np
from ase.data import atomic_numbers, chemical_symbols

from ._arrays import Array
from ._descriptor import one_of, whole_number
from ._potential import Potential


class Elements:
    """`names` gives the model's type, by name or number, for each element that it does not call by
    its symbol."""

    def __init__(self, potential: Potential, names: Mapping[str, str | int] | None) -> None:
        self._known = known = potential.type_map
        if not known and (not names or any(isinstance(name, str) for name in names.values())):
            raise ValueError(
                "the model does not name its types; give type_map, such as ['O', 'H'], "
                "or to DP a type_dict"
            )
        self._types = np.full(len(chemical_symbols), -1, np.int32)
        chosen: dict[str, str | int] = {n: n for n in known if n in atomic_numbers}
        for symbol, name in (chosen | {**(names or {})}).items():
            if symbol not in atomic_numbers:
                raise ValueError(f"names has the key {symbol!r}, which is no element")
            if isinstance(name, str):
                kind = known.index(one_of(f"the name of {symbol}", name, known))
            elif (kind := whole_number(f"the type of {symbol}", name)) not in range(
                len(potential.sel)
            ):
                raise ValueError(
                    f"{symbol} has type {kind}, but the model has {len(potential.sel)}"
                )
            self._types[atomic_numbers[symbol]] = kind

    def types(self, numbers: Array) -> Array:
        if (bad := numbers[(numbers < 0) | (numbers >= len(self._types))]).size:
            raise ValueError(f"{bad[0]} is not an atomic number")
        types = self._types[numbers]
        if (missing := numbers[types < 0]).size:
            symbol = chemical_symbols[missing[0]]
            raise ValueError(
                f"the model has no {symbol}; its types are {' '.join(self._known) or 'unnamed'}. "
                f"If one of those stands for it, give names={{'{symbol}': ...}}, "
                "or to DP a type_dict"
            )
        return types
