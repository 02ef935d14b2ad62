"""Reads a frozen TensorFlow graph (.pb) of any version of DeePMD-kit."""

import json
from collections.abc import Sequence

import numpy as np
from google.protobuf.message import DecodeError

from ..models.atom_ener import without_vacuum
from ..models.deeppot_se.conversions import check_graph
from ..models.deeppot_se.model import Constant, Descriptor, Model
from ..refusals import Unsupported
from .checks import check_kind, check_path, check_results, energy_of_atoms, values_of_atoms
from .descriptor_parts import descriptor
from .energy_path import EnergyPath
from .graph_def import Nodes, decode
from .match_fitting import Centre
from .match_head import HeadCentre, joined_head
from .tables import pair_table
from .tracing import constant, stated


def read_graph(content: bytes) -> Model:
    try:
        nodes = decode(content)
    except DecodeError:
        nodes = {}
    if not nodes:
        raise ValueError("it is not a model file of a known kind, or it is cut short or damaged")
    kind = check_kind(nodes)
    result = energy_of_atoms(nodes) if kind == "ener" else values_of_atoms(nodes, kind)
    check_path(nodes, result)
    path = EnergyPath(nodes, result)
    if kind == "ener":
        check_results(nodes, len(path.env_mats), path.pair_nodes is not None)
        model = _assemble(nodes, path, [Centre(path, t) for t in range(path.ntypes)])
    else:
        types = range(path.ntypes)
        selected = types if kind == "dos" else constant(nodes, "model_attr/sel_type")
        centres = [HeadCentre(path, t, kind, t in selected) for t in types]
        model = _assemble(nodes, path, centres)
        model.head = joined_head(centres)
    _check_conversion(nodes, model)
    return model


def _check_conversion(nodes: Nodes, model: Model) -> None:
    """Training stores its whole script, and `dp convert-backend` only the model's section."""
    text = stated(nodes, "train_attr/training_script", "{}")
    script = json.loads(text).get("model")
    if text == json.dumps({"model": script}, separators=(",", ":")):
        scales = [nodes[name].constant for name in nodes if name.endswith("/t_out_std")]
        check_graph(script, model, scaled=any((scale != 1).any() for scale in scales))


def _assemble(nodes: Nodes, path: EnergyPath, centres: Sequence[Centre]) -> Model:
    parameters = [centre.parameters for centre in centres if centre.fitting]
    listed = [{kind: [*p.mean, *p.scale] for kind, p in own.items()} for own in parameters]
    if any(own != listed[0] for own in listed):
        raise Unsupported("types that differ in fparam or aparam")
    model = Model(
        type_map=stated(nodes, "model_attr/tmap", "").split(),
        parts=_parts(path, centres),
        fittings=[centre.fitting for centre in centres],
        energy_bias=np.array([centre.bias for centre in centres]),
        parameters=parameters[0],
    )
    if path.pair_nodes:
        bias = np.array([centre.pair_bias for centre in centres])
        model.pair_table = pair_table(nodes, *path.pair_nodes, bias)
    return without_vacuum(model, [centre.vacuum for centre in centres])


def _parts(path: EnergyPath, centres: Sequence[Centre]) -> list[Descriptor | Constant]:
    """The fitting network's inputs, in their order. What lies between descriptors is constant."""
    spans = {(*span, env_mat) for centre in centres for env_mat, span in centre.spans.items()}
    widths = {len(centre.constants) for centre in centres if centre.fitting}
    if len(widths) != 1 or len(spans) != len(path.env_mats):
        raise Unsupported("a descriptor that no type uses, or that differs between types")
    width, done = widths.pop(), 0
    constants = np.array([c.constants if c.fitting else np.zeros(width) for c in centres])
    parts: list[Descriptor | Constant] = []
    for start, stop, env_mat in sorted(spans, key=lambda span: span[0]):
        if start < done or constants[:, start:stop].any():
            raise Unsupported("a descriptor that differs between types")
        if start > done:
            parts.append(Constant(constants[:, done:start]))
        parts.append(descriptor(env_mat, [centre.formulas.get(env_mat) for centre in centres]))
        done = stop
    return [*parts, Constant(constants[:, done:])] if done < width else parts
