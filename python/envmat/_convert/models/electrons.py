"""The elements' electron configurations, which a type embedding with use_econf_tebd starts from."""

from collections.abc import Sequence

import numpy as np

from ..arrays import Numbers

_SHELLS = "1s 2s 2p 3s 3p 3d 4s 4p 4d 4f 5s 5p 5d 5f 6s 6p 6d 7s 7p"
# Against Madelung's rule, an electron moves from one shell to another; twice if named twice.
_MOVES = {
    ("4s", "3d"): "Cr Cu",
    ("5s", "4d"): "Nb Mo Ru Rh Pd Pd Ag",
    ("4f", "5d"): "La Ce Gd",
    ("6s", "5d"): "Pt Au",
    ("5f", "6d"): "Ac Th Th Pa U Np Cm",
    ("7s", "6d"): "Ds Rg",
}


def configurations(elements: Sequence[str]) -> Numbers:
    """A unit vector for each element. Each orbital and spin has an entry, positive if taken."""
    from ase.data import atomic_numbers  # it is slow to load, and few models need it

    if unknown := [name for name in elements if not atomic_numbers.get(name)]:
        raise ValueError(f"it has use_econf_tebd, but {unknown[0]!r} is not an element")
    taken = np.array([_taken(name, atomic_numbers[name]) for name in elements])
    return np.where(taken, 1.0, -1.0) / float(np.sqrt(taken.shape[1]))


def _taken(element: str, electrons: int) -> list[bool]:
    momentum = {shell: "spdf".index(shell[1]) for shell in _SHELLS.split()}
    left, counts = electrons, {}
    for shell in sorted(momentum, key=lambda shell: (int(shell[0]) + momentum[shell], shell)):
        counts[shell] = min(left, 4 * momentum[shell] + 2)
        left -= counts[shell]
    for (source, target), names in _MOVES.items():
        counts[source] -= names.split().count(element)
        counts[target] += names.split().count(element)
    # By Hund's rule each orbital gets one electron, in its second entry, before any gets two.
    return [
        orbital + earlier < counts[shell]
        for shell, k in momentum.items()
        for orbital in range(2 * k + 1)
        for earlier in (2 * k + 1, 0)
    ]
