"""The families of models. Each has a folder, which turns a tree into the library's named arrays.
The modules beside the folders serve all of them."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..arrays import NamedArrays
from ..tree import Tree
from ..tree.options import whole_kind
from .deeppot_se import from_tree as deeppot_se
from .dpa3 import description as dpa3_description
from .dpa3 import from_tree as dpa3
from .dpa4c import description as dpa4c_description
from .dpa4c import from_tree as dpa4c

_DESCRIPTIONS = {dpa3.ARCHITECTURE: dpa3_description, dpa4c.ARCHITECTURE: dpa4c_description}


def tree_arrays(tree: Tree) -> NamedArrays:
    """DeepPot-SE refuses by name what belongs to no family."""
    if dpa4c.is_of_family(tree.model):
        return dpa4c.read_arrays(tree.model)
    if whole_kind(tree.model) == dpa3.ARCHITECTURE:
        return dpa3.read_arrays(tree)
    return deeppot_se.read_model(tree).arrays()


def shares_tables(architecture: str | None) -> bool:
    """Whether no pair of types has a table of its own, so that further types cost a plan little."""
    return architecture in (dpa3.ARCHITECTURE, dpa4c.ARCHITECTURE)


def family_lines(arrays: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Labels and texts that describe a descriptor which is not made of parts."""
    if description := _DESCRIPTIONS.get(arrays.get("architecture", "")):
        yield from description.lines(arrays)
