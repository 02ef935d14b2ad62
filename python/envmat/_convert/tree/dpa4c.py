"""Brings DPA4C from a checkpoint or a package into the form that it has in a .dp file."""

import re
from typing import Any

Node = dict[str, Any]

_PAIR_OUTPUT_SCALE = 0.1
# What follows from the widths, and the tables of `dp compress`, which follow from the networks.
_DERIVED = re.compile(
    r"angular_(channel|harmonic)_index|compress_\w+"
    r"|readout\.(gram_(index|scale)|probe_(index|scale)|bispectrum_coupling)"
)
_TABLES = b',"compress":{"@variables":{"data":{'


def dpa4c_descriptor(options: Node, tensors: Node) -> Node:
    """Tensors that have no place in the tree stay under their own names, and are refused there."""
    left = {name: a for name, a in tensors.items() if not _DERIVED.fullmatch(name)}

    def table(name: str) -> Node:
        return {"adam_type_embedding": left.pop(f"{name}.adam_type_embedding")}

    def gated(name: str, scale: float = 1) -> Node:
        matrices = {f"{k}.matrix": left.pop(f"{name}.layers.{k}.w") for k in range(2)}
        return matrices | {"output_scale": scale}

    def linear(name: str, skip: bool = False) -> Node | None:
        if (weight := left.pop(f"{name}.w", None)) is None:
            return None
        return {"w": weight, "b": None, "idt": None, "activation_function": None, "resnet": skip}

    node = {"lmax": 2, "basis_type": "bessel"} | options
    node |= {
        "mean": left.pop("davg"),
        "stddev": left.pop("dstd"),
        "type_embedding": table("type_embedding"),
        "radial_basis": {"adam_freqs": left.pop("radial_basis.adam_freqs")},
        "radial_embedding": gated("radial_embedding"),
        "radial_mode_head": linear("radial_mode_head"),
        "pair_film": {"network": gated("pair_film.network", _PAIR_OUTPUT_SCALE)},
        "readout": {
            "channel_alignment": [linear(f"readout.channel_alignment.{k}", True) for k in range(2)],
            "probe_projections": [linear(f"readout.probe_projections.{k}") for k in range(2)],
        },
    }
    if options.get("add_chg_spin_ebd"):
        node["charge_spin_embedding"] = {
            "charge_embedding": table("charge_spin_embedding.charge_embedding"),
            "spin_embedding": table("charge_spin_embedding.spin_embedding"),
            "network": gated("charge_spin_embedding.network"),
        }
    return node | left


def without_dpa4c_tables(text: bytes) -> bytes:
    """The JSON of a package. With 118 types, the tables of `dp compress` are nine tenths of it and
    take seconds to parse. They are an object of arrays in an object, so three braces end them."""
    if (start := text.find(_TABLES)) < 0 or (end := text.find(b"}}}", start)) < 0:
        return text
    return text[:start] + text[end + 3 :]
