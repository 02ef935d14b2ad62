"""From a path to batches of frames. Faults are yielded among them, so that reading can go on."""

from collections.abc import Callable, Hashable, Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import TextIO

import numpy as np

from . import lammps_data, lammps_dump, poscar, text, xyz
from .deepmd import System
from .frames import Frames, InputError
from .reading import Reading
from .stores import Folder, Group, Store, check_link

Batches = Iterator[Frames | InputError]
TEXT_READERS: dict[str, Callable[[str, TextIO, Reading], text.Found]] = {
    "extxyz": xyz.read,
    "lammps-dump-text": lammps_dump.read,
    "lammps-data": lammps_data.read,
    "vasp": poscar.read,
}
FORMATS = (*TEXT_READERS, "hdf5")
# The first pattern that fits a file's name gives its format.
PATTERNS = {
    **dict.fromkeys(("*.xyz", "*.extxyz"), "extxyz"),
    **dict.fromkeys(("*.lammpstrj", "*.dump"), "lammps-dump-text"),
    **dict.fromkeys(("*.data", "*.lmp"), "lammps-data"),
    **dict.fromkeys(("*.hdf5", "*.h5"), "hdf5"),
    **dict.fromkeys(("*.vasp", "*poscar*", "*contcar*", "*xdatcar*"), "vasp"),
    **dict.fromkeys(("dump", "dump.*"), "lammps-dump-text"),
    **dict.fromkeys(("data", "data.*"), "lammps-data"),
}
MOST_FAULTS_IN_A_ROW = 100


def format_of(path: Path) -> str | None:
    name = (path.stem if path.suffix.lower() in text.COMPRESSIONS else path.name).lower()
    return next((kind for pattern, kind in PATTERNS.items() if fnmatch(name, pattern)), None)


def _batch(source: str, first: int, frames: list[text.Frame]) -> Iterator[Frames]:
    if frames:
        coord, atype, cell, pbc, labels = zip(*frames, strict=True)
        natoms = np.array([len(each) for each in atype])
        arrays = np.concatenate(coord), np.concatenate(atype), np.array(cell), np.array(pbc)
        joined = {name: np.concatenate([each[name] for each in labels]) for name in labels[0]}
        yield Frames(source, first, natoms, *arrays, joined)


def _found_in(path: Path, kind: str, reading: Reading) -> text.Found:
    sound = False
    try:
        with text.opened(path) as file:
            try:
                for found in TEXT_READERS[kind](str(path), file, reading):
                    sound |= isinstance(found, text.Frame)
                    yield found
            except text.BadFrame as fault:
                yield fault
            except InputError as error:
                yield InputError(f"{error}{' (the rest of the file is left out)' * sound}")
    except InputError as error:
        yield error


def _read_text(path: Path, kind: str, reading: Reading, atoms: int) -> Batches:
    frames: list[text.Frame] = []
    first = held = faults = 0
    for found in _found_in(path, kind, reading):
        if isinstance(found, text.Frame):
            if frames and found.labels.keys() != frames[0].labels.keys():
                yield from _batch(str(path), first, frames)
                first, held, frames = first + len(frames), 0, []
            frames.append(found)
            held, faults = held + len(found.atype) + 1, 0
            if held < atoms:
                continue
        yield from _batch(str(path), first, frames)
        first, held, frames = first + len(frames), 0, []
        if isinstance(found, text.BadFrame):
            found, first = InputError(f"{path}: frame {first} {found}"), first + 1
        if isinstance(found, InputError):
            yield found
            if (faults := faults + 1) == MOST_FAULTS_IN_A_ROW:
                raise InputError(f"{path}: after {faults} faults in a row, the rest is left out")
    yield from _batch(str(path), first, frames)


def _systems(
    store: Store, reading: Reading, outer: tuple[Hashable, ...], seen: dict[Hashable, str]
) -> Iterator[Store | InputError]:
    """The systems in and below a store, in the order of their names."""
    identity = store.identity()
    if identity in outer:
        raise InputError(f"{store.name} is a loop of links: it leads back to {seen[identity]}")
    if seen.setdefault(identity, store.name) != store.name:
        reading.warnings.add(store.name, f"it is the same as {seen[identity]}, and is read once")
        return
    entries = store.entries()
    sets = {name for name in entries if fnmatch(name, "set.[0-9]*")}
    if is_system := "type.raw" in entries:
        yield store
    elif sets or "coord.raw" in entries:
        yield InputError(f"{store.name} has frames but no type.raw")
    elif "data.mdb" in entries:
        yield InputError(f"{store.name} is an LMDB data set, which envmat does not read")
        return
    for name in sorted(set(entries) - sets):
        try:
            if child := store.child(name):
                yield from _systems(child, reading, (*outer, identity), seen)
            elif not is_system and format_of(Path(name)):
                advice = "it is left out: a folder is searched for DeePMD systems only"
                reading.warnings.add(f"{store.name}/{name}", advice)
        except (InputError, OSError) as error:
            yield InputError.of(error)


def _read_systems(store: Store, reading: Reading, atoms: int) -> Batches:
    # A fault of the tree is reported before any time goes into frames.
    found = [*_systems(store, reading, (), {})]
    if not found:
        raise InputError(
            f"{store.name} holds no DeePMD system: there is no type.raw in or below it"
        )
    yield from (each for each in found if isinstance(each, InputError))
    for system in (each for each in found if not isinstance(each, InputError)):
        try:
            yield from _never_empty(system.name, System(system, reading).read(atoms))
        except (InputError, OSError) as error:
            yield InputError.of(error, system.name)


def _read_hdf5(path: Path, inner: str, reading: Reading, atoms: int) -> Batches:
    import h5py

    try:
        with h5py.File(path, "r") as file:
            store: Store | None = Group(str(path), file)
            for name in filter(None, inner.split("/")):
                store = store and store.child(name)
            if store is None:
                raise InputError(f"{path}#{inner} is not a group")
            yield from _read_systems(store, reading, atoms)
    except (OSError, RuntimeError) as error:
        raise InputError(f"{path} cannot be read as HDF5: {error}") from error


def _never_empty(source: str, batches: Batches) -> Batches:
    if (first := next(batches, None)) is None:
        raise InputError(f"{source} holds no frames")
    yield first
    yield from batches


def _read(path: Path, group: str | None, reading: Reading, atoms: int) -> Batches:
    kind = "hdf5" if group is not None else reading.format or format_of(path)
    if path.is_dir():
        yield from _read_systems(Folder(path), reading, atoms)
    elif kind is None:
        raise InputError(f"{path}: its name does not tell its format; give --format")
    elif kind == "hdf5":
        yield from _read_hdf5(path, group or "", reading, atoms)
    else:
        yield from _never_empty(str(path), _read_text(path, kind, reading, atoms))


def files(paths: list[Path]) -> list[Path]:
    """The inputs without the groups that they may name within HDF5 files."""
    return [*paths, *(Path(str(path).rpartition("#")[0]) for path in paths if "#" in str(path))]


def read(paths: list[Path], reading: Reading, atoms: int) -> Batches:
    """Batches of about that many atoms. Inputs that do not exist are named first."""
    found = []
    for path in paths:
        try:
            file, _, group = str(path).rpartition("#")
            if not path.exists() and Path(file).is_file():
                found.append((Path(file), _read(Path(file), group, reading, atoms)))
            else:
                check_link(path)
                path.stat()
                found.append((path, _read(path, None, reading, atoms)))
        except (InputError, OSError) as error:
            yield InputError.of(error)
    for path, batches in found:
        try:
            yield from batches
        except (InputError, OSError) as error:
            yield InputError.of(error, str(path))
