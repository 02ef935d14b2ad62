"""The named arrays that the library takes for a model."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[Any]
NamedArrays = dict[str, Numbers | str]
MOST_ELEMENTS = 1 << 27


def checked_size(shape: Any) -> int:
    size = math.prod(int(length) for length in shape)
    if not 0 <= size <= MOST_ELEMENTS:
        raise ValueError(f"it has an array of {size} numbers")
    return size


def members(owner: object, dtype: Any, names: str) -> NamedArrays:
    given = {name: getattr(owner, name) for name in names.split()}
    return {name: np.asarray(value, dtype) for name, value in given.items() if value is not None}
