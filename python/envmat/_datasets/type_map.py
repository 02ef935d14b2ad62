"""Gives the atoms of all inputs their types, numbered alike."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from .frames import Array, InputError

MOST_TYPES = 1024
MASS_TOLERANCE = (
    0.02  # in dalton: 12 is carbon, but 11.967 is an oxygen that gave mass to hydrogens
)


def distinct(words: Array) -> tuple[list[str], Array]:
    """The different words in the order of their first use, and each word's place among them."""
    listed = words.tolist()
    places = {word: place for place, word in enumerate(dict.fromkeys(listed))}
    return list(places), np.fromiter(map(places.__getitem__, listed), np.intp, len(listed))


def elements() -> list[str]:
    """The symbols by atomic number, with ASE's X for 0."""
    from ase.data import chemical_symbols

    return chemical_symbols


def elements_by_mass(masses: Mapping[int, float]) -> dict[int, str]:
    """Leaves out each mass that fits no element, or several."""
    from ase.data import atomic_masses

    fits = {
        key: np.flatnonzero(np.abs(atomic_masses[1:] - mass) < MASS_TOLERANCE) + 1
        for key, mass in masses.items()
    }
    return {key: elements()[found[0]] for key, found in fits.items() if len(found) == 1}


class TypeMap:
    """The names given, or else those met so far. Inputs without names count their types from 0.

    `borrowed` names come from a model or a training input, so nobody has said that a file numbers
    its types alike. `numbered` names the types 1, 2 and so on of text files, whatever those say.
    """

    def __init__(
        self, names: Sequence[str] | None, borrowed: bool = False, numbered: Sequence[str] = ()
    ) -> None:
        self.names, self.fixed, self.count = list(names or ()), bool(names), len(names or ())
        self.borrowed, self.numbered = borrowed, numbered
        self._matching: set[str] = set()  # the inputs that have shown as many types as there are
        if len(set(self.names)) < len(self.names):
            raise InputError(f"the type map repeats a name: {' '.join(self.names)}")

    def lists(self, names: Iterable[str]) -> bool:
        """Whether a type map was given, and has all of these."""
        return self.fixed and set(names) <= set(self.names)

    def spelled(self, species: list[str]) -> list[str]:
        """FE and fe mean Fe, unless the type map or a name such as OW shows that they do not."""
        usual = [name.capitalize() for name in species]
        if usual == species or self.lists(species):
            return species
        return usual if self.lists(usual) or set(usual) <= set(elements()) else species

    def by_name(self, source: str, names: Sequence[str], local: Array) -> Array:
        """The common types for `local`, which index `names` or are -1 for padding."""
        if self.count > len(self.names):
            raise InputError(
                f"{source} names its types and an earlier input does not; give --type-map"
            )
        if not self.fixed:
            merged = list(dict.fromkeys([*self.names, *names]))
            if len(merged) > MOST_TYPES:
                raise InputError(f"{source} needs {len(merged)} types; {MOST_TYPES} is the most")
            self.names, self.count = merged, len(merged)
        places = {name: place for place, name in enumerate(self.names)}
        known = [places.get(name, MOST_TYPES) for name in names]
        common: Array = np.array([*known, -1], np.int32)[local]
        if (missing := local[common == MOST_TYPES]).size:
            have = " ".join(self.names)
            raise InputError(f"{source} has {names[missing[0]]}, but the type map is {have}")
        return common

    def by_number(self, source: str, local: Array) -> Array:
        """The common types for `local`, which count from 0 or are -1 for padding."""
        needed = int(local.max(initial=0)) + 1
        if self.names and not self.fixed:
            raise InputError(
                f"{source} does not name its types and an earlier input does; give --type-map"
            )
        if needed > (self.count if self.fixed else MOST_TYPES):
            limit = f"the type map has {self.count}" if self.fixed else f"{MOST_TYPES} is the most"
            raise InputError(f"{source} needs {needed} types, but {limit}")
        self.count = max(self.count, needed)
        return local.astype(np.int32)

    def by_hints(
        self,
        source: str,
        numbers: Array,
        remarks: Mapping[int, str] | None = None,
        masses: Mapping[int, float] | None = None,
        declared: int | None = None,
    ) -> Array:
        """The common types for `numbers`, which count from 1 up to `declared`. The file has no
        names for them, but may have some in its comments, or show them by its masses."""
        used, local = np.unique(numbers, return_inverse=True)
        highest = int(used.max(initial=0))
        if self.numbered:
            if highest > (given := len(self.numbered)):
                raise InputError(f"{source} has the type {highest}, but --elements names {given}")
            return self.by_name(source, self.numbered, numbers - 1)
        names = [(remarks or {}).get(number, "") for number in used.tolist()]
        if all(names) and self.lists(names):
            return self.by_name(source, names, local)
        origin = "comments"
        if not (all(names) and set(names) <= set(elements())):
            fitting = elements_by_mass(masses) if masses else {}
            names, origin = [fitting.get(number, "") for number in used.tolist()], "masses"
        if self.fixed:
            hints = dict(zip(used.tolist(), names, strict=True))
            self._check_order(source, hints, origin, declared or highest)
        elif all(names) and len(set(names)) == len(names) and self.count == len(self.names):
            return self.by_name(source, names, local)
        return self.by_number(source, numbers - 1)

    def _check_order(self, source: str, hints: dict[int, str], origin: str, count: int) -> None:
        """Stops unless the file's types may be taken in the order of the names."""
        due = dict(enumerate(self.names, 1))
        others = {n: name for n, name in hints.items() if name and name != due.get(n)}
        if others:  # a name such as OW contradicts no element
            others = {n: name for n, name in others.items() if due.get(n, "X") in elements()}
        listed = " ".join(self.names[:8]) + " ..." * (self.count > 8)
        # Masses may be those of isotopes, or shifted, so the user's word counts for more.
        if others and (self.borrowed or self.lists(others.values())):
            pairs = ", ".join(f"{number} = {name}" for number, name in hints.items() if name)
            raise InputError(
                f"{source}: its {origin} suggest the types {pairs}, but the type map is {listed}; "
                "name its types in their order with --elements or --type-map"
            )
        if count == self.count:
            self._matching.add(source)
        confirmed = all(name == due.get(number) for number, name in hints.items())
        if self.borrowed and not confirmed and source not in self._matching:
            raise InputError(
                f"{source} has {count} types without names, and the model has {self.count} "
                f"({listed}); name its types in their order with --elements or --type-map"
            )

    def labels(self) -> list[str]:
        return self.names or [str(k) for k in range(self.count)]
