"""The families of models. Each has a folder, which turns a tree into the library's named arrays.
The modules beside the folders serve all of them."""

from collections.abc import Iterator, Mapping
from typing import Any

from ..arrays import NamedArrays
from ..tree import Tree
from .deeppot_se import from_tree as deeppot_se
from .dpa4c import description
from .dpa4c import from_tree as dpa4c


def tree_arrays(tree: Tree) -> NamedArrays:
    """DeepPot-SE refuses by name what belongs to no family."""
    if dpa4c.is_of_family(tree.model):
        return dpa4c.read_arrays(tree.model)
    return deeppot_se.read_model(tree).arrays()


def shares_tables(architecture: str | None) -> bool:
    """Whether all pairs of types have one table, so that further types cost a plan little."""
    return architecture == dpa4c.ARCHITECTURE


def family_lines(arrays: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Labels and texts that describe a descriptor which is not made of parts."""
    if arrays.get("architecture") == dpa4c.ARCHITECTURE:
        yield from description.lines(arrays)
