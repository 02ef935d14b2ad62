"""DeePMD systems: type.raw, and frames in set.*/*.npy or in *.raw."""

import contextlib
from collections.abc import Iterator

import numpy as np

from .frames import OF_ATOMS, Array, Frames, InputError
from .reading import Reading
from .stores import Store, Table

MIXED = "real_atom_types"


def _whole(values: Array, name: str) -> Array:
    """Types count from 0, and -1 pads a frame that has fewer atoms than the others."""
    if (bad := values[~((values >= -1) & (values < 2**31)) | (values != np.round(values))]).size:
        raise InputError(f"{name}: {bad[0]:g} is not a type")
    return values.astype(np.int64)


class System:
    def __init__(self, store: Store, reading: Reading) -> None:
        self.store, self.reading, self.entries = store, reading, store.entries()
        self.type_file = f"{store.name}/type.raw"
        try:
            self.atype = _whole(np.array(store.words("type.raw"), float), self.type_file)
        except ValueError as error:
            raise InputError(f"{self.type_file}: {error}") from error
        if not len(self.atype):
            raise InputError(f"{self.type_file} is empty")
        self.names = store.words("type_map.raw") if "type_map.raw" in self.entries else None
        # Any cell stands in for the box, whose absence has a message of its own.
        stated = ("nopbc" not in self.entries,) * 3
        self.pbc = reading.periodic(store.name, stated, np.eye(3))
        self.done = 0

    def _common(self, local: Array, name: str) -> Array:
        if self.names is None:
            return self.reading.types.by_number(self.store.name, local)
        if local.max() >= len(self.names):
            have = len(self.names)
            raise InputError(f"{name} has type {local.max()}, but type_map.raw has {have} names")
        return self.reading.types.by_name(self.store.name, self.names, local)

    def read(self, atoms: int) -> Iterator[Frames | InputError]:
        """A fault in one set does not keep the others from being read."""
        sets, named = [], [name for name in self.entries if name.startswith("set.")]
        for name in named:
            try:
                if store := self.store.child(name):
                    sets.append((store, store.entries(), ".npy"))
            except (InputError, OSError) as error:
                yield InputError.of(error)
        if not sets and (not named or "coord.raw" in self.entries):
            sets = [(self.store, self.entries, ".raw")]
        mixed = any(MIXED + suffix in entries for _, entries, suffix in sets)
        atype = None if mixed else self._common(self.atype, self.type_file)
        for store, entries, suffix in sets:
            claimed = 0
            try:
                tables = dict(self._tables(store, entries, suffix, atype))
                claimed = tables["coord"].claimed
                yield from self._read_set(tables, atype, max(atoms // len(self.atype), 1))
            except (InputError, OSError) as error:
                yield InputError.of(error, store.name)
            self.done += claimed

    def _arrays(self, mixed: bool) -> dict[str, tuple[int, str]]:
        """The arrays that are read, with the numbers that a frame takes in each, and why."""
        n = len(self.atype)
        listed = f"{self.type_file} has {n} atoms"
        arrays = {"coord": (3 * n, f"{listed}, which take {3 * n}")}
        if any(self.pbc):
            arrays["box"] = 9, "a cell takes 9"
        if mixed:
            arrays[MIXED] = n, listed
        for name, width in self.reading.labels.items():
            arrays[name] = width, f"{name} takes {width}"
            if name in OF_ATOMS:
                arrays[name] = width * n, f"{listed}, which take {width * n}"
        return arrays

    def _tables(
        self, store: Store, entries: list[str], suffix: str, atype: Array | None
    ) -> Iterator[tuple[str, Table]]:
        for name, layout in self._arrays(atype is None).items():
            files = [spelt + suffix for spelt in self.reading.spellings(name)]
            file = next((file for file in files if file in entries), None)
            if file and name == "atom_value" and atype is not None:
                count = int(np.isin(atype, self.reading.selected).sum())
                with contextlib.suppress(InputError):
                    yield name, store.table(file, self.reading.labels[name] * max(count, 1), "")
                    continue
            if file or name not in self.reading.labels:
                yield name, self._table(store, entries, file or files[0], *layout)

    def _table(self, store: Store, entries: list[str], name: str, width: int, why: str) -> Table:
        if name not in entries:
            hints = {
                "box": "; a system without cells needs an empty file `nopbc`, or --pbc F,F,F",
                MIXED: "; the other sets have one",
            }
            raise InputError(f"{store.name}/{name} is missing{hints.get(name[:-4], '')}")
        return store.table(name, width, why)

    def _read_set(
        self, tables: dict[str, Table], atype: Array | None, count: int
    ) -> Iterator[Frames | InputError]:
        shortest = min(tables.values(), key=lambda table: table.length)
        longest = max(tables.values(), key=lambda table: table.claimed)
        even = shortest.length == longest.claimed
        if not longest.claimed:
            self.reading.warnings.add(tables["coord"].name, "it holds no frames")
        streams = zip(*(table.rows(count) for table in tables.values()), strict=False)
        for first, chunks in zip(range(0, shortest.length, count), streams, strict=False):
            end = min(first + count, shortest.length)
            faults = {k: t for t in tables.values() for k in t.faults if first <= k < end}
            start = first
            for stop in [*sorted(faults), end]:
                if start < stop:
                    rows = (chunk[start - first : stop - first] for chunk in chunks)
                    yield self._frames(dict(zip(tables, rows, strict=True)), start, atype, tables)
                if faulty := faults.get(stop):
                    # With a line lost or joined to another, the files may be out of step from here.
                    rest = "" if even else "; the frames after it are left out"
                    yield InputError(f"{faulty.name}: frame {stop} {faulty.faults[stop]}{rest}")
                    if not even:
                        return
                start = stop + 1
        for table in tables.values():
            if table.surplus:
                yield InputError(f"{table.name} has more than the {table.claimed} frames it claims")
        if shortest.length < shortest.claimed:
            raise InputError(
                f"{shortest.name} is truncated after {shortest.length} of {shortest.claimed} frames"
            )
        if not even:
            raise InputError(
                f"{shortest.name} has fewer frames than {longest.name}: "
                f"{shortest.length} against {longest.claimed}"
            )

    def _frames(
        self, rows: dict[str, Array], first: int, atype: Array | None, tables: dict[str, Table]
    ) -> Frames:
        size = len(rows["coord"])
        if atype is None:
            name = tables[MIXED].name
            atype = self._common(_whole(rows[MIXED], name).ravel(), name)
        else:
            atype = np.tile(atype, size)
        labels = {
            name: rows[name].astype(float).reshape(-1, width)
            for name, width in self.reading.labels.items()
            if name in rows
        }
        if len(values := labels.get("atom_value", atype)) < len(atype):
            labels["atom_value"] = np.zeros((len(atype), values.shape[1]))
            labels["atom_value"][np.isin(atype, self.reading.selected)] = values
        return Frames(
            self.store.name,
            self.done + first,
            np.full(size, len(self.atype)),
            rows["coord"].reshape(-1, 3),
            atype,
            rows["box"].reshape(size, 3, 3) if "box" in rows else np.zeros((size, 3, 3)),
            np.tile(self.pbc, (size, 1)),
            labels,
        )
