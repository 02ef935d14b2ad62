"""Turns the descriptor in DeePMD-kit's tree into named arrays."""

from typing import Any

import numpy as np

from ...arrays import NamedArrays, Numbers
from ...refusals import Unsupported
from ...tree.options import Node, Options
from ..tree_networks import read_layer

_READ = """type rcut lmax basis_type exclude_types mean stddev type_embedding radial_basis
    radial_embedding radial_mode_head pair_film readout charge_spin_embedding default_chg_spin"""
# What the arrays say again, or only matters to training. The tables of `dp compress` are made from
# the networks, which stay in the file and run wherever DeePMD-kit's fused kernels do not.
_IGNORED = """ntypes channels n_radial radial_modes add_chg_spin_ebd type_map precision trainable
    seed use_amp compress"""
_OF_MODULES = "channels precision trainable"


def read_descriptor(node: Node) -> NamedArrays:
    if node.get("use_spin") is not None:
        raise Unsupported("DPA4C with magnetic moments (use_spin)")
    options = Options("the descriptor", node, 1, _READ, _IGNORED, "spin use_spin spin_channels")
    film = Options(
        "the pair network",
        options["pair_film"],
        1,
        "network",
        f"{_OF_MODULES} radial_modes",
        "spin_channels",
    )
    return {
        "rcut": np.array(options["rcut"], np.float64),
        "lmax": np.array(options["lmax"], np.int64),
        "type_embedding": _table(options["type_embedding"])[:-1],  # the last row only pads
        "mean": options["mean"],
        "stddev": options["stddev"],
        **_radial(options),
        **_gated("pair", film["network"]),
        **_readout(options["readout"]),
        **_state(options),
    }


def _learnt(array: Numbers) -> Numbers:
    if array.dtype not in (np.float64, np.float32):
        raise Unsupported("weights in half precision")
    return array


def _table(node: Node) -> Numbers:
    options = Options("an embedding", node, 1, "adam_type_embedding", "config")
    ignored = "ntypes embed_dim precision trainable padding seed"
    Options("an embedding", options.get("config", {}), 1, "", ignored)
    return _learnt(options["adam_type_embedding"])


def _gated(name: str, node: Node) -> NamedArrays:
    read, ignored = "0.matrix 1.matrix output_scale", "mlp_layers precision trainable"
    options = Options(f"the {name} network", node, 1, read, ignored)
    hidden, output = _learnt(options["0.matrix"]), _learnt(options["1.matrix"])
    if options["output_scale"] != 1:
        output = options["output_scale"] * output.astype(np.float64)
    return {f"{name}.hidden": hidden, f"{name}.output": output}


def _matrix(what: str, node: Node) -> Any:
    """Of a layer that only multiplies, its skip included."""
    layer = read_layer(node)
    if layer.activation != "linear" or layer.bias is not None or layer.timestep is not None:
        raise Unsupported(f"a bias, a timestep or an activation in DPA4C's {what}")
    return layer(np.eye(len(layer.weight)))


def _radial(descriptor: Options) -> NamedArrays:
    options = Options("the radial basis", descriptor["radial_basis"], 1, "adam_freqs", "config")
    basis = str(descriptor["basis_type"]).lower()
    fixed = {"rcut": descriptor["rcut"], "basis_type": basis}
    ignored = "n_radial exponent precision"  # the exponent is that of the envelope, which is off
    config = options.get("config", fixed)
    Options("the radial basis", config, 1, " ".join(fixed), ignored, "apply_envelope")
    for key, value in fixed.items():
        if config[key] != value:
            raise Unsupported(f"a radial basis whose {key} is not the descriptor's")
    arrays = _gated("radial", descriptor["radial_embedding"])
    arrays |= {"radial.basis": basis, "radial.frequencies": _learnt(options["adam_freqs"]).ravel()}
    if head := descriptor["radial_mode_head"]:
        arrays["radial.modes"] = _matrix("radial modes", head)
    return arrays


def _readout(node: Node) -> NamedArrays:
    read = "channel_alignment probe_projections"
    options = Options("the readout", node, 1, read, f"{_OF_MODULES} lmax")
    alignments, probes = options["channel_alignment"], options["probe_projections"]
    if len(alignments) != 2 or any(probes[2:]):
        raise Unsupported(
            "a readout of DPA4C that mixes the channels of other degrees than 1 and 2"
        )
    arrays: NamedArrays = {}
    for degree, alignment, probe in zip((1, 2), alignments, probes[:2], strict=True):
        arrays[f"alignment.{degree}"] = aligned = _matrix("alignment", alignment)
        arrays[f"probes.{degree}"] = _matrix("probes", probe) if probe else np.eye(len(aligned))
    return arrays


def _state(descriptor: Options) -> NamedArrays:
    if not (node := descriptor.get("charge_spin_embedding")):
        return {}
    read, ignored = "charge_embedding spin_embedding network", f"{_OF_MODULES} pair_hidden_width"
    options = Options("the embedding of charge and spin", node, 1, read, ignored)
    arrays = _gated("state", options["network"])
    arrays["state.charge"] = _table(options["charge_embedding"])
    arrays["state.multiplicity"] = _table(options["spin_embedding"])
    if (default := descriptor.get("default_chg_spin")) is not None:
        arrays["charge_spin"] = np.array(default, np.float64).ravel()
    return arrays
