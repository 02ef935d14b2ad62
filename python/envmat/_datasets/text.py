"""What the text formats share: opening a file, tables of numbers, and the signs of a cut."""

import bisect
import bz2
import contextlib
import gzip
import io
import lzma
import re
import warnings
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np

from .frames import Array, InputError
from .reading import Periodicity

COMPRESSIONS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
MOST_ATOMS = 2**31 - 1
is_number = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?").fullmatch
is_count = re.compile(r"\s*[0-9]{1,30}\s*").fullmatch


class Frame(NamedTuple):
    coord: Array
    atype: Array
    cell: Array
    pbc: Periodicity
    labels: Mapping[str, Array] = {}


class BadFrame(Exception):
    """Its message continues "FILE: frame N"."""


# A reader yields a BadFrame in a frame's place, and an InputError for text between frames.
Found = Iterator[Frame | BadFrame | InputError]


class _UpToDamage(io.RawIOBase):
    """Ends where decompression fails, so that the frames before that point are still read."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self.stream = stream
        self.damage: Exception | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return 0 if self.damage else self.stream.readinto1(buffer)
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            self.damage = error
            return 0


@contextlib.contextmanager
def opened(path: Path) -> Iterator[TextIO]:
    with COMPRESSIONS.get(path.suffix.lower(), open)(path, "rb") as stream:
        raw = _UpToDamage(stream)
        buffered = io.BufferedReader(raw, 1 << 16)
        if b"\0" in buffered.peek()[:16]:
            raise InputError(
                f"{path} is not UTF-8 text: it is binary, UTF-16, or compressed without one of "
                f"the endings {', '.join(COMPRESSIONS)}"
            )
        # Titles and comments come in any encoding, and do not matter.
        yield io.TextIOWrapper(buffered, "utf-8-sig", errors="replace")
        if raw.damage:
            raise InputError(f"{path} is truncated or damaged: {raw.damage}")


def quoted(line: str) -> str:
    text = " ".join(line.split())
    return repr(text if len(text) <= 70 else text[:67] + "...")


def looks_like_atom(line: str) -> bool:
    return "=" not in line and sum(bool(is_number(word)) for word in line.split()) >= 3


def check_count(count: int) -> None:
    if count > MOST_ATOMS:
        raise BadFrame(f"claims {count} atoms, but {MOST_ATOMS} is the most")


def table(rows: Sequence[str], line_numbers: Sequence[int], expected: str, **layout: Any) -> Array:
    """One record for each row; `layout` goes to numpy.loadtxt."""

    def parse(count: int) -> Array | None:
        with contextlib.suppress(ValueError), warnings.catch_warnings(action="ignore"):
            records: Array = np.loadtxt(rows[:count], comments=None, ndmin=1, **layout)
            if len(records) == count:  # it passes over blank lines
                return records
        return None

    if (records := parse(len(rows))) is not None:
        return records
    bad = bisect.bisect(range(len(rows)), False, key=lambda row: parse(row + 1) is None)
    raise BadFrame(
        f"is truncated or damaged: line {line_numbers[bad]} should hold {expected}, "
        f"but is {quoted(rows[bad]) if rows[bad].strip() else 'blank'}"
    )


def check_last_number(rows: Sequence[str]) -> None:
    """For rows that end a file without a line end, as those that were typed often do. The sign of
    a cut is a last number with fewer decimals than most of its column."""
    words = [row.split()[-1] for row in rows[-100:]] if len(rows) > 1 else rows[0].split()[-2:]
    *others, last = (word.partition(".")[2] for word in words)
    usual = sorted(map(len, others))[(len(others) - 1) // 2] if others else 0
    # Without an exponent, what follows the tenth decimal is of no account.
    if len(last) < usual and (len(last) < 10 or "e" in "".join(others).lower()):
        raise BadFrame("is truncated within its last number; if it is whole, end its last line")
