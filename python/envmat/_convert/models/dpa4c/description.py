"""What `envmat info` says about this family's descriptor."""

from collections.abc import Iterator, Mapping
from typing import Any


def lines(arrays: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    channels = arrays["type_embedding"].shape[1]
    yield (
        "descriptor",
        f"DPA4C, rcut {arrays['rcut']:g}, {channels} channels, lmax {arrays['lmax']}",
    )
    yield "sel", "none; every neighbour within rcut counts"
    modes = arrays["radial.modes"].shape[1] if "radial.modes" in arrays else "no"
    basis = f"{len(arrays['radial.frequencies'])} {arrays['radial.basis'].title()} functions"
    yield "radial", f"{basis}, {modes} modes"
    if "zbl.numbers" in arrays:
        yield "ZBL", "added for pairs within rcut"
