"""What the calls return. An array that was not asked for is None."""

from dataclasses import dataclass, field

from ._arrays import Array
from ._batch import Batch
from ._descriptor import Descriptor
from ._engine import Report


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
