"""Opens the files that hold the tree of options and arrays that DeePMD-kit 3 serialises a model to,
or that can be turned into one."""

import enum
from dataclasses import dataclass, field

from ..refusals import Unsupported
from .options import Node, gives_energy


class Form(enum.Enum):
    """The ways in which DeePMD-kit runs a model. One tree gives other numbers in each."""

    TENSORFLOW = enum.auto()
    PYTORCH = enum.auto()
    """`dp --pt`."""
    LISTS = enum.auto()
    """The code that NumPy, JAX and the exportable back end share, with `sel` slots in a row."""
    GRAPH = enum.auto()
    """The same code with all neighbours and no slots, for energies of some descriptors."""


@dataclass(frozen=True)
class Tree:
    model: Node
    form: Form
    """How the file runs."""
    trained: Form
    """How the model ran in training, which differs if the file was converted."""
    script: Node = field(default_factory=dict)
    """The model's section of the training script, where a conversion has kept it."""
    checkpoint: bool = False
    """Whether these are the tensors of training, which DeePMD-kit has never serialised."""
    tables: bool = True
    """Whether the tables of a compressed descriptor run in place of its networks."""


_BACKENDS = {"TensorFlow": Form.TENSORFLOW, "PyTorch": Form.PYTORCH}
_BACKENDS |= dict.fromkeys(("JAX", "TensorFlow2"), Form.LISTS)


def serialised(root: Node, form: Form | None, has_graphs: bool, tables: bool = True) -> Tree:
    """`root` is all that `dp convert-backend` passes on. A .dp or .yaml file has no `form` of its
    own. The exportable back end alone does not sign its files, and it trains in the graph form in
    the releases that have one."""
    script = root.get("model_def_script") or {}
    if any(root.get(key) or script.get(key) for key in ("modifier", "data_modifier")):
        raise Unsupported("models with long-range electrostatics (DPLR)")
    if (backend := root.get("backend")) is None:
        trained = Form.GRAPH if has_graphs and gives_energy(root["model"]) else Form.LISTS
    elif backend in _BACKENDS:
        trained = _BACKENDS[backend]
    else:
        raise Unsupported(f"models of the back end {backend!r}")
    form = form or (Form.PYTORCH if trained is Form.PYTORCH else Form.LISTS)
    return Tree(root["model"], form, trained, script, tables=tables)


def interchanged(root: Node) -> Tree:
    """The tree of a .dp or .yaml file."""
    return serialised(root, None, not str(root.get("version")).startswith(("3.0", "3.1")))
