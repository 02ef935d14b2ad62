"""What the calls return. An array that was not asked for is None."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ._arrays import Array
from ._batch import Batch
from ._descriptor import Descriptor
from ._engine import Report


def hashable(names: Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def chosen(names: Iterable[str], known: Sequence[str]) -> tuple[str, ...]:
    wanted = hashable(names)
    for name in wanted:
        if name not in known:
            raise ValueError(f"there is no output {name!r}; choose from {', '.join(known)}")
    return wanted


@dataclass(eq=False, kw_only=True)
class Outputs:
    em: Array = None
    em_deriv: Array = None
    rij: Array = None
    nlist: Array = None
    shift: Array = None
    sw: Array = None
    ntype: Array = None
    frame_status: Array = None
    statistics: Array = None
    report: Report | None = None
    """None after a call with wait=False."""
    _source: tuple[Descriptor, Batch] | None = field(default=None, repr=False)


@dataclass(eq=False, kw_only=True)
class Forces:
    force: Array = None
    virial: Array = None
    atom_virial: Array = None


@dataclass(eq=False, kw_only=True)
class Evaluation:
    energy: Array = None
    force: Array = None
    virial: Array = None
    atom_energy: Array = None
    atom_virial: Array = None
    descriptor: Array = None
    deviation: Array = None
    """DeePMD-kit's columns: largest, smallest and mean of virial and of force, then the energy."""
    atom_deviation: Array = None
    member_energy: Array = None
    member_force: Array = None
    member_virial: Array = None
    value: Array = None
    atom_value: Array = None
    frame_status: Array = None
    report: Report | None = None
    """None after a call with wait=False."""
    _inputs: object = field(default=None, repr=False)
    """Keeps alive what a GPU may still be reading."""

    def __getstate__(self) -> dict[str, object]:
        return {**self.__dict__, "_inputs": None}
