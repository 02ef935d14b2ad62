"""What `envmat info` and `envmat convert` tell about a model."""

import argparse
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .. import _c
from .._convert import family_lines
from .._model import WORDS, Model
from .._potential import PotentialPlan
from .._states import NEUTRAL_SINGLET

Arrays = Mapping[str, Any]

_RULES = {
    "by_type": "the nearest of each type, as in DeePMD-kit's TensorFlow back end",
    "pooled": "the nearest of all types, as in DeePMD-kit's PyTorch back end",
    "mixed": "the nearest",
}
# Tables take time for each pair of types, so a larger model is measured on its first few.
_MOST_MEASURED, _FEW = 4, 3


def add_model_options(parser: argparse.ArgumentParser) -> None:
    def names(text: str) -> list[str]:
        return text.replace(",", " ").split()

    for flag, purpose in {
        "--type-map": "the types in order, for a model that does not name them",
        "--types": "the types to measure the error on; by default all, or the first three of many",
    }.items():
        parser.add_argument(flag, type=names, metavar="O,H", help=purpose)
    parser.add_argument("--head", metavar="NAME", help="the task of a multi-task checkpoint")


def describe(model: Model, measured: Sequence[str] | None) -> None:
    """Prints the model's parts and the errors of its tables. Raises if it cannot run."""
    arrays = model.arrays()
    names, ntypes = arrays.get("type_map", "").split(), len(arrays["fitting.network"])
    if unknown := [name for name in measured or () if name not in names]:
        raise ValueError(f"--types names {unknown[0]}, which is not a type of the model")
    types = sorted({names.index(name) for name in measured or ()})
    types = types or list(range(ntypes if ntypes <= _MOST_MEASURED else _FEW))
    for label, text in _lines(arrays):
        print(textwrap.fill(f"{label:<12}{text}", 110, subsequent_indent=" " * 12))
    if model.passes_messages:
        print("\nIts atoms pass messages. It has no tables.")
        return
    relative = ", over the usual size of the values" * ("quantity" in arrays)
    print(f"\nThe tables' largest errors against the networks{relative}:")
    _measure(model, None if len(types) == ntypes else types)
    if len(types) < ntypes:
        listed = " ".join(names[t] if names else str(t) for t in types)
        print(f"These are for the types {listed} alone, of {ntypes}; --types chooses others.")


def _measure(model: Model, types: Sequence[int] | None) -> None:
    value, slope = ("energy", "force") if model.quantity == "energy" else ("value", "slope")
    print(f"{'precision':<12}{value:<10}{slope:<10}{'channels':<12}tables")
    closest, state = 0.0, NEUTRAL_SINGLET if model.lacks_state else None
    for precision, mode in _c.MODES.items():
        info = PotentialPlan(model, types, state=state, mode=mode).info
        errors = f"{info.energy_error:<10.1e}{info.force_error:<10.1e}"
        channels = f"{info.channels} of {info.model_channels}"
        print(f"{precision:<12}{errors}{channels:<12}{info.table_bytes / 1000:,.0f} kB")
        closest = info.table_distance
    if closest:
        print(f"The file's tables end at a distance of {closest:.2g}, and go on as in DeePMD-kit.")


def _below(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}


def _lines(arrays: Arrays) -> Iterator[tuple[str, str]]:
    unnamed = f"{len(arrays['fitting.network'])}, without names; --type-map gives them"
    if "quantity" in arrays:
        yield "gives", _head(arrays)
    yield "types", arrays.get("type_map") or unnamed
    for k in range(sum(bool(re.fullmatch(r"descriptor\.\d+\.kind", name)) for name in arrays)):
        yield from _part(_below(arrays, f"descriptor.{k}."))
    yield from family_lines(arrays)
    yield "fitting", _network(_below(arrays, "fitting.0."))
    for kind in ("fparam", "aparam"):
        if f"{kind}.mean" in arrays:
            default = arrays.get(f"{kind}.default")
            given = "no default" if default is None else f"default {default.tolist()}"
            yield kind, f"{len(arrays[f'{kind}.mean'])}, {given}"
    if "state.charge" in arrays:
        default = arrays.get("charge_spin")
        yield (
            "charge_spin",
            "no default" if default is None else "default {:g} {:g}".format(*default),
        )
    if table := _below(arrays, "pair_table."):
        switch = f"from {table['inner']:g} to {table['outer']:g}, smin_alpha {table['alpha']:g}"
        yield "pair table", f"gives way to the networks {switch}"
    yield "trained in", arrays.get("trained_precision", "float64")


def _head(arrays: Arrays) -> str:
    numbers, names = arrays["fitting.network"], arrays.get("type_map", "").split()
    selected = [names[t] if names else str(t) for t in range(len(numbers)) if numbers[t] >= 0]
    notes = [" ".join(filter(None, (WORDS[arrays["quantity"]], arrays.get("head.name"))))]
    notes.append(f"{arrays['head.shift'].shape[1]} values")
    notes += [f"for the types {' '.join(selected)}"] if len(selected) < len(numbers) else []
    notes += ["intensive"] if arrays.get("head.intensive") else []
    return "; ".join(notes)


def _part(part: Arrays) -> Iterator[tuple[str, str]]:
    if part["kind"] == "constant":
        yield "descriptor", f"the centre's type embedding, {part['values'].shape[1]} numbers"
        return
    selection = part["selection"]
    mixed = selection in ("mixed", "all")
    layers = sum(name.endswith(".epsilon") for name in part)
    kind = "DPA-1" if layers else "DPA-1 without attention" if mixed else part["kind"]
    yield "descriptor", f"{kind}, rcut {part['rcut']:g}, rcut_smth {part['rcut_smth']:g}"
    if selection == "all":
        yield "sel", "none; every neighbour within rcut counts"
    else:
        sel = f"{part['sel'].sum()} for all types" if mixed else " ".join(map(str, part["sel"]))
        yield "sel", f"{sel}; a cut row keeps {_RULES[selection]}"
    notes = [_network(_below(part, "embedding.0."))]
    if "axis_neuron" in part:
        notes.append(f"axis_neuron {part['axis_neuron']}")
    if "neighbor_inputs" in part or "centre_inputs" in part:
        notes.append("type embedding as input")
    if "gate" in part:
        notes.append("stripped type embedding")
    yield "embedding", "; ".join(notes)
    if layers:
        notes = [f"{layers} x {len(part['attention.0.output'])}"]
        notes.append("smooth" if part.get("smooth_gate") else "not smooth")
        notes += ["attn_dotr"] if part.get("attention.cosine", 1) else []
        notes += ["attn_mask"] if part.get("attention.masked") else []
        yield "attention", "; ".join(notes)


def _network(arrays: Arrays) -> str:
    if "table" in arrays:
        return f"compressed, {arrays['table'].shape[1]} channels"
    weights = [arrays[f"{k}.weight"] for k in range(sum(n.endswith(".weight") for n in arrays))]
    if not weights:
        return "none"
    widths = [len(weights[0]), *(weight.shape[1] for weight in weights)]
    return f"{' > '.join(map(str, widths))}, {arrays.get('0.activation', 'linear')}"
