"""Libraries that only search, against envmat's call for nlist alone. They neither sort nor select.

Each is timed on its way for repeated calls, with every algorithm that suits, and its best counts.
"""

from collections.abc import Iterator

import numpy as np
from agreement import Comparison, same_neighbors, sampled_rows
from machine import Array, UnavailableError, host
from ours import Envmat

LARGEST_ALL_PAIRS_FRAME = 20_000


def require_cells(ours: Envmat) -> None:
    if ours.workload.cell is None:
        raise UnavailableError("takes no candidate list")


def compare_vesin(ours: Envmat) -> Iterator[Comparison]:
    from vesin import NeighborList

    require_cells(ours)
    m, w = ours.machine, ours.workload
    own = ours.time_compute("nlist")
    # It takes one frame at a time, in float64.
    coord, cell = (m.tensor(a) if m.gpu else np.asarray(a) for a in (w.coord, w.cell))
    frames = list(zip(coord, cell, strict=True))

    def time_with(algorithm: str) -> float:
        finder = NeighborList(
            cutoff=w.rcut, full_list=True, algorithm=algorithm, n_threads=m.threads
        )

        def pairs(frame: int) -> Array:
            return finder.compute(*frames[frame], periodic=True, quantities="P", copy=False)[0]

        def step() -> None:
            for frame in range(w.nframes):
                pairs(frame)
            m.synchronize()

        microseconds = m.microseconds(step)
        rows = sampled_rows(ours)
        for frame in {row // w.nloc for row in rows}:
            found = host(pairs(frame)).astype(np.int64)
            for row in (row for row in rows if row // w.nloc == frame):
                same_neighbors(ours, row, found[found[:, 0] == row % w.nloc, 1])
        return microseconds

    algorithms = ["cell_list"]
    if m.gpu and w.nloc <= LARGEST_ALL_PAIRS_FRAME:
        algorithms.append("brute_force")
    best, algorithm = min((time_with(algorithm), algorithm) for algorithm in algorithms)
    yield Comparison(f"search ({algorithm})", best, own, 0)


def compare_nvalchemi(ours: Envmat) -> Iterator[Comparison]:
    import torch
    from nvalchemiops.torch.neighbors import neighbor_list, prepare_neighbor_list

    require_cells(ours)
    m, w = ours.machine, ours.workload
    own = ours.time_compute("nlist")
    coord, cell = m.tensor(ours.inputs["coord"]).view(-1, 3), m.tensor(ours.inputs["cell"])
    options = {"cell": cell, "pbc": m.tensor(np.ones((w.nframes, 3), bool))}
    if w.nframes > 1:
        options["batch_ptr"] = m.tensor(np.arange(w.nframes + 1) * w.nloc).to(torch.int32)
        options["batch_idx"] = m.tensor(np.arange(w.rows) // w.nloc).to(torch.int32)

    def time_with(method: str) -> float:
        state = prepare_neighbor_list(
            coord, w.rcut, method=method, max_neighbors=w.nnei, fixed_cell=True, **options
        )

        def step() -> Array:
            found = neighbor_list(coord, cell=cell, state=state)
            m.synchronize()
            return found

        microseconds = m.microseconds(step)
        matrix, counts = step()[:2]
        for row in sampled_rows(ours):
            same_neighbors(ours, row, host(matrix[row, : counts[row]]) % w.nloc)
        return microseconds

    methods = ["cell_list"]
    if w.nloc <= LARGEST_ALL_PAIRS_FRAME:
        methods.append("naive")
    if m.gpu and m.precision == "float32":
        methods.append("cluster_tile")
    best, method = min((time_with(method), method) for method in methods)
    yield Comparison(f"search ({method})", best, own, 0)
