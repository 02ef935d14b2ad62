"""What `envmat info` says about this family's descriptor."""

from collections.abc import Iterator, Mapping
from typing import Any


def lines(arrays: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    layers = sum(name.endswith(".node_mix") for name in arrays)
    nodes = f"{arrays['type_embedding'].shape[1]} features an atom"
    yield "descriptor", f"DPA-3, {layers} x {arrays['layer.activation']}, {nodes}"
    for item, name in (("edge", "edges"), ("angle", "arms")):
        if f"{name}.rcut" in arrays:
            features = f"{len(arrays[f'{item}_embedding.bias'])} features"
            cutoffs = ", ".join(f"{k} {arrays[f'{name}.{k}']:g}" for k in ("rcut", "rcut_smth"))
            yield f"{item}s", f"{features}, {cutoffs}, the nearest {arrays[f'{name}.sel'].sum()}"
