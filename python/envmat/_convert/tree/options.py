"""The options of a node in a tree or in a training script."""

from collections.abc import Mapping
from typing import Any

from ..refusals import Unsupported, other_descriptor

Node = Mapping[str, Any]


# The names that scripts and trees have for a descriptor.
KINDS = {
    **dict.fromkeys(("se_e2_a", "se_a"), "se_e2_a"),
    **dict.fromkeys(("se_e2_r", "se_r"), "se_e2_r"),
    **dict.fromkeys(("se_e3", "se_at", "se_a_3be"), "se_e3"),
    **dict.fromkeys(("dpa1", "se_atten", "se_atten_v2"), "dpa1"),
}
DPA4 = ("dpa4", "dpa4c", "sezm")  # and the kin that share its defaults


def descriptor_members(model: Node) -> list[Node]:
    """The descriptor, or the members of a hybrid."""
    return list(model["descriptor"].get("list") or [model["descriptor"]])


def whole_kind(model: Node) -> str | None:
    """These run only as a model's whole descriptor, so they are not among the KINDS."""
    kind = str(model.get("descriptor", {}).get("type")).lower()
    return kind if kind in ("dpa3", "dpa4c") else None


def is_dpa4c(model: Node) -> bool:
    return whole_kind(model) == "dpa4c"


def gives_energy(model: Node) -> bool:
    return bool(model.get("fitting", {}).get("type", "ener") == "ener")


def refuse_other_descriptors(model: Node) -> None:
    for member in [] if whole_kind(model) else descriptor_members(model):
        if member["type"] not in KINDS:
            raise other_descriptor(member["type"])


class Options:
    """A node of the tree. Each key must be one that is read, that only matters to training
    (`ignored`), or that is switched off (`off`)."""

    def __init__(
        self,
        what: str,
        node: Node,
        version: int,
        read: str,
        ignored: str,
        off: str = "",
    ) -> None:
        if node.get("@version", 1) > version:
            raise Unsupported(f"version {node['@version']} of {what}")
        self._values = {**node, **node.get("@variables", {})}
        known = {"@class", "@version", "@variables", *read.split(), *ignored.split()}
        for key, value in self._values.items():
            if key not in known and (key not in off.split() or value):
                raise Unsupported(f"the option {key!r} of {what}")

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def get(self, key: str, default: Any = None) -> Any:
        return self._values.get(key, default)
