"""deepmd_c_client.py LIBRARY MODELS RESULTS.npz: makes the same calls on any libdeepmd_c.so."""

import ctypes as c
import itertools
import sys
from pathlib import Path

import numpy as np

RESULTS = {"force": 3, "virial": 0, "atom_energy": 1, "atom_virial": 9}  # numbers for each atom
SPECIAL_BIT = 1 << 30


def pointer(array):
    return None if array is None else c.c_void_p(array.ctypes.data)


def texts(words):
    return (c.c_char_p * len(words))(*(w if isinstance(w, bytes) else bytes(w) for w in words))


class Library:
    def __init__(self, path):
        self.library = c.CDLL(str(path))

    def __call__(self, name, *arguments, returns=c.c_void_p):
        function = getattr(self.library, f"DP_{name}")
        function.restype = returns
        value = function(*(pointer(a) if isinstance(a, np.ndarray) else a for a in arguments))
        return c.c_void_p(value) if returns is c.c_void_p else value

    def text(self, name, *arguments):
        found = c.string_at(address := self(name, *arguments)).decode()
        self("DeleteChar", address)
        return found


class Model:
    """A DP_DeepPot, or for a list of paths a DP_DeepPotModelDevi."""

    def __init__(self, dp, paths):
        self.dp, self.members = dp, len(paths) if isinstance(paths, list) else 0
        self.kind = "DeepPotModelDevi" if self.members else "DeepPot"
        given = (texts(paths), self.members) if self.members else (bytes(paths),)
        self.handle = dp(f"New{self.kind}", *given)

    def get(self, name, returns=c.c_int):
        return self.dp(self.kind + name, self.handle, returns=returns)

    def error(self):
        return self.dp.text(f"{self.kind}CheckOK", self.handle)

    def compute(
        self, coord, atype, cell, listed=(), inputs=(), real=np.float64, kind="", wanted=RESULTS
    ):
        """`inputs` are none, or fparam and aparam, or those and charge_spin."""
        nframes, natoms = coord.shape[:2]
        blocks = self.members or nframes
        found = {"energy": np.full(blocks, 7.0)}
        found |= {n: np.full((blocks, RESULTS[n] * natoms or 9), 7, real) for n in wanted}
        reals = [a if a is None else np.array(a, real, order="C") for a in (coord, cell, *inputs)]
        version = str(len(inputs)) if inputs and not kind else ""
        name = (
            f"{self.kind}Compute{kind}{'NList' * bool(listed)}{'f' * (real == np.float32)}{version}"
        )
        sizes = (nframes, natoms) if inputs else (natoms,)
        atoms = reals[0], np.array(atype, np.int32), reals[1]
        results = (found.get(name) for name in ("energy", *RESULTS))
        self.dp(name, self.handle, *sizes, *atoms, *listed, *reals[2:], *results)
        return found

    def close(self):
        self.dp(f"Delete{self.kind}", self.handle)


def frames(nframes, ntypes=3, spacing=2.9):
    random = np.random.default_rng(1)
    sites = np.array(list(np.ndindex(3, 3, 3))) * spacing + spacing / 2
    coord = sites + random.uniform(-0.4, 0.4, (nframes, 27, 3))
    cell = np.tile(np.eye(3) * 3 * spacing, (nframes, 1, 1))
    # Both precisions get the same numbers.
    return coord.astype(np.float32), random.permutation(27) % ntypes, cell.astype(np.float32)


class Ghosts:
    """Frames with their images, and one list for all. Its entries have bits that a mask removes."""

    def __init__(self, dp, coord, atype, cell, order=None, reach=6.5):
        shifts = np.array(sorted(np.ndindex(3, 3, 3), key=lambda s: s != (1, 1, 1))) - 1
        images = (coord[:, None] + (shifts @ cell[0])[:, None]).reshape(len(coord), -1, 3)
        distances = np.linalg.norm(images[0, :27, None] - images[0], axis=2)
        near = distances.min(0) < reach
        self.coord = images[:, near].astype(np.float32)
        self.owner = np.tile(np.arange(27, dtype=np.int32), 27)[near]
        self.atype, self.nghost = atype[self.owner], int(near.sum()) - 27
        self.ilist = np.array(range(27) if order is None else order, np.int32)
        rows = [np.flatnonzero((row > 0) & (row < reach)) for row in distances[self.ilist][:, near]]
        self.rows = [(row | SPECIAL_BIT * (row % 2)).astype(np.int32) for row in rows]
        self.counts = np.array([len(row) for row in rows], np.int32)
        self.starts = np.array([row.ctypes.data for row in self.rows], np.uint64)
        self.list = dp("NewNlist", len(rows), self.ilist, self.counts, self.starts)
        dp("NlistSetMask", self.list, SPECIAL_BIT - 1)
        dp("NlistSetMapping", self.list, self.owner)

    def arguments(self, cell, chosen=slice(1), ago=0):
        return self.coord[chosen], self.atype, cell[chosen], (self.nghost, self.list, ago)


def calls(dp, folder):
    coord, atype, cell = frames(3)
    random = np.random.default_rng(2)
    fparam, aparam = random.normal(size=(3, 2)).round(1), random.normal(size=(3, 27, 3)).round(1)
    ghosts = Ghosts(dp, coord, atype, cell)
    one, every, none = (coord[:1], atype, cell[:1]), slice(None), (None, None)
    plain, parameters = Model(dp, folder / "a.pb"), Model(dp, folder / "params.pb")
    ensemble = Model(dp, [folder / "a.pb", folder / "b.pb"])
    both = Model(dp, [folder / "params.pb"] * 2)
    scripted = Model(dp, folder / "strip.pth")
    for real, model in itertools.product((np.float64, np.float32), (plain, ensemble)):
        name = f"{model.kind} {real.__name__}"
        yield f"{name} cell", model.compute(*one, real=real)
        yield f"{name} cluster", model.compute(coord[:1], atype, None, real=real)
        yield f"{name} forces alone", model.compute(*one, real=real, wanted=["force"])
        yield f"{name} list", model.compute(*ghosts.arguments(cell), real=real)
        yield f"{name} old list", model.compute(*ghosts.arguments(cell, slice(1, 2), 1), real=real)
        yield f"{name} 3", model.compute(*one, inputs=(*none, None), real=real)
    for real in (np.float64, np.float32):
        name, first = real.__name__, (fparam[:1], aparam[:1])
        yield f"{name} frames", parameters.compute(coord, atype, cell, (), (fparam, aparam), real)
        listed = ghosts.arguments(cell, every)
        yield f"{name} listed frames", parameters.compute(*listed, (fparam, aparam), real)
        yield f"{name} members", both.compute(*one, (), first, real)
        yield f"{name} listed members", both.compute(*ghosts.arguments(cell), (*first, None), real)
    sparse = frames(1, spacing=3.5)  # on more, DeePMD-kit crashes with this back end
    yield "float64 pth", scripted.compute(*sparse, (), none)
    shuffled = Ghosts(dp, coord, atype, cell, random.permutation(27))
    yield "float64 shuffled", plain.compute(*shuffled.arguments(cell))
    virtual = Ghosts(dp, coord, np.where(np.arange(27) % 5, atype, [-1, 3, 3] * 9), cell)
    yield "float64 virtual", plain.compute(*virtual.arguments(cell))
    for k, model in enumerate((plain, parameters, ensemble, both, scripted)):
        assert not model.error(), model.error()
        names = "NumbTypes", "NumbTypesSpin", "DimFParam", "DimAParam", "DimChgSpin"
        facts = [model.get(f"Get{name}") for name in names] + [model.get("GetCutoff", c.c_double)]
        facts += [model.get(name, c.c_bool) for name in ("IsAParamNAll", "HasDefaultFParam")]
        facts += [] if model.members else dp.text("DeepPotGetTypeMap", model.handle).encode()
        yield f"float64 facts {k}", {"facts": np.array(facts, float)}
        model.close()
    new, old, counts = np.zeros(27, np.int32), np.zeros(27, np.int32), np.zeros(2, np.int32)
    types, chosen = atype.astype(np.int32), np.array([2, 0], np.int32)
    dp("SelectByType", 27, types, 7, 2, chosen, new, counts[:1], old, counts[1:])
    rows, kept = np.arange(54, dtype=np.int32), np.zeros(36, np.int32)
    dp("SelectMapInt", rows, new, 2, 27, 18, kept)
    yield "float64 selection", {"facts": np.concatenate([new, old, counts, kept])}


if __name__ == "__main__":
    found = calls(Library(sys.argv[1]), Path(sys.argv[2]))
    np.savez(sys.argv[3], **{f"{n}/{k}": a for n, arrays in found for k, a in arrays.items()})
