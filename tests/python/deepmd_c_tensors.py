"""deepmd_c_tensors.py LIBRARY RESULTS.npz MODEL...: makes the same calls of DP_DeepTensor on any
libdeepmd_c.so."""

import ctypes as c
import itertools
import sys
from pathlib import Path

import numpy as np
from deepmd_c_client import Ghosts, Library, frames


class Tensor:
    def __init__(self, dp, path):
        self.dp, self.handle = dp, dp("NewDeepTensor", bytes(path))

    def get(self, name, returns=c.c_int):
        return self.dp(f"DeepTensor{name}", self.handle, returns=returns)

    def error(self):
        return self.dp.text("DeepTensorCheckOK", self.handle)

    def compute(self, coord, atype, cell, listed=(), real=np.float64, full=True):
        natoms, width = len(atype), self.get("GetOutputDim")
        sizes = {"total": 1, "force": 3 * natoms, "virial": 9, "atom_virial": 9 * natoms}
        found = {name: np.full((width, size), 7, real) for name, size in sizes.items() if full}
        values, size = c.POINTER(np.ctypeslib.as_ctypes_type(real))(), c.c_int()
        results = [*found.values()]
        results.insert(3, c.byref(values))
        name = f"Compute{'Tensor' * (not full)}{'NList' * bool(listed)}{'f' * (real == np.float32)}"
        atoms = natoms, coord.astype(real), atype.astype(np.int32), cell.astype(real)
        self.dp(f"DeepTensor{name}", self.handle, *atoms, *listed[:2], *results, c.byref(size))
        found["atoms"] = np.array(values[: size.value])
        c.CDLL(None).free(values)
        return found


def calls(dp, path):
    coord, atype, cell = frames(1, spacing=3.5)
    model, ghosts = Tensor(dp, path), Ghosts(dp, coord, atype, cell)
    ways = {"cell": (coord, atype, cell), "list": ghosts.arguments(cell)}
    for way, real, full in itertools.product(ways, (np.float64, np.float32), (False, True)):
        yield f"{way} {real.__name__} {full}", model.compute(*ways[way], real=real, full=full)
    facts = [model.get(f"Get{name}") for name in ("NumbTypes", "OutputDim", "NumbSelTypes")]
    facts += model.get("GetSelTypes", c.POINTER(c.c_int))[: facts[-1]]
    facts += [
        model.get("GetCutoff", c.c_double),
        *dp.text("DeepTensorGetTypeMap", model.handle).encode(),
    ]
    yield "float64", {"facts": np.array(facts, float)}
    assert not model.error(), model.error()
    dp("DeleteDeepTensor", model.handle)


if __name__ == "__main__":
    library, paths = Library(sys.argv[1]), [Path(word) for word in sys.argv[3:]]
    found = {f"{p.name} {n}": arrays for p in paths for n, arrays in calls(library, p)}
    np.savez(sys.argv[2], **{f"{n}/{k}": a for n in found for k, a in found[n].items()})
