"""The tables of `dp compress`, which every back end lays out alike."""

import math

import numpy as np

from ..arrays import Numbers
from ..refusals import Unsupported
from .networks import Network, Table, apply

UNCOMPRESSED = "give the file from before `dp compress`"


def stored_table(data: Numbers, info: Numbers, angular: bool) -> Table:
    """`data` is `[rows][channels][6]`. Fine rows run from `lower` to `upper`, and coarse ones on to
    `end`. For se_e3, which is `angular`, there are coarse rows from `-end` to `lower` too."""
    lower, upper, end, fine, coarse = info[:5]
    spans = [(-end, lower, coarse), (lower, upper, fine), (upper, end, coarse)]
    spans = spans if angular else spans[1:]
    rows, starts, first = list[Numbers](), list[Numbers](), 0
    for start, stop, step in spans:
        # In the file's precision, as the operators count. If the step does not divide a span,
        # they use one row for its remainder and again at the start of the next.
        count = (stop - start) / step
        if not 0 <= count < len(data) - first + 2:
            raise Unsupported("a compressed table that is not as long as its range")
        own = np.arange(min(math.ceil(count - 1e-3), len(data) - first))
        rows.append(first + own)
        starts.append(float(start) + float(step) * own)
        first += int(count)
    last = min(float(end), starts[-1][-1] + float(coarse)) if len(starts[-1]) else float(upper)
    table = Table(data[np.concatenate(rows)], np.concatenate([*starts, [last]]))
    if angular:
        for row in np.cumsum([len(own) for own in rows[:-1]]):
            _rejoin(table, row)
    return table


def check_table(table: Table, network: Network) -> None:
    """Each row starts at the network's own value, unless compression has changed the model. Only
    the first rows are sure to lie where they were fitted."""
    starts = table.breaks[:-1][:4, None]
    if not np.allclose(table.table[:4, :, 0], apply(network, starts), rtol=1e-3, atol=1e-3):
        raise Unsupported(
            "a compressed descriptor whose tables are not those of its networks, as with resnet_dt",
            UNCOMPRESSED,
        )


def _rejoin(table: Table, row: int) -> None:
    """DeePMD-kit fits the first row of a span of se_e3 to the step of the span before, so that it
    misses the next row by far. Both its ends are right, to second order, and determine it."""
    if row + 1 >= len(table.table):
        return
    powers = (table.breaks[row + 1] - table.breaks[row]) ** np.arange(6)
    at_end = np.array([[math.comb(p, order) for p in range(6)] for order in range(3)])
    start, end = (table.table[row : row + 2] * powers)[..., :3]
    missing = end - start @ at_end[:, :3].T
    table.table[row, :, 3:] = np.linalg.solve(at_end[:, 3:], missing.T).T / powers[3:]
