"""The families of models. Each has a folder, which turns a tree into the library's named arrays.
The modules beside the folders serve all of them."""

from ..arrays import NamedArrays
from ..tree import Tree
from .deeppot_se.from_tree import read_model


def tree_arrays(tree: Tree) -> NamedArrays:
    """The place to choose a family by `tree.model`. DeepPot-SE refuses the others by name."""
    return read_model(tree).arrays()
