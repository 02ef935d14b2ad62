"""The cutoffs and the type map in a training input of DeePMD-kit.

se_e2_a, se_e2_r, se_e3 and DPA-1 give a whole environment matrix, and set_davg_zero is obeyed.
Hybrid, linear and multi-task models, DPA-2 and DPA-3 give counts for each cutoff; a matrix needs
identical parts, or --rcut and its fellow options. DPA-4, NVNMD, pairtab and exclude_types give
counts only; excluded neighbours take slots, so they count. frozen, pairwise_dprc, se_a_mask,
loc_frame, pair_exclude_types and any spin but native are refused.
"""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .._convert.tree.options import DPA4
from .._datasets.frames import InputError

AUTO_RATIO = 1.1
MIXED = {"selection": "mixed"}
# The descriptors that have one environment matrix, with what sets each apart.
ONE_MATRIX: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("se_e2_a", "se_a", "se_e3", "se_t", "se_at", "se_a_3be"), {}),
    **dict.fromkeys(("se_a_tpe", "se_a_ebd", "se_a_tpe_v2", "se_a_ebd_v2"), {}),
    **dict.fromkeys(("se_e2_r", "se_r"), {"radial_only": True}),
    **dict.fromkeys(("se_atten", "se_atten_v2", "dpa1", "se_e3_tebd"), MIXED),
}
ZERO_DAVG_BY_DEFAULT = ("se_atten", "dpa1", "se_e3_tebd")
REFUSED_MODELS = {
    "frozen": "has its cutoff in its model file, not in this input",
    "pairwise_dprc": "splits each frame into fragments, which envmat does not",
}


@dataclass
class Cutoff:
    """One neighbour list of a model."""

    name: str = field(compare=False)
    settings: dict[str, Any]
    """EnvMat's arguments, as far as they are known."""
    ratio: float | None = None
    """If sel is "auto", its ratio to the largest counts."""
    zero_davg: bool = False
    excludes_types: bool = False
    has_matrix: bool = True
    """Whether the settings define the model's environment matrix, or only its neighbours."""


class _Part:
    """An object of the input, which names its place in messages."""

    def __init__(self, path: Path, place: str, values: Any) -> None:
        self.path, self.place, self.values = path, place, values
        if not isinstance(values, dict):
            raise InputError(f"{path}: {place or 'it'} is not an object with keys")

    def fail(self, message: str) -> InputError:
        return InputError(f"{self.path}: {message} (in {self.place})")

    def wrong(self, key: str, expected: str) -> InputError:
        if key not in self.values:
            return self.fail(f"{key} is missing")
        return self.fail(f"{key} is {json.dumps(self.values[key], default=str)}, not {expected}")

    def part(self, key: str) -> "_Part":
        if key not in self.values:
            raise self.wrong(key, "")
        return _Part(self.path, f"{self.place}.{key}", self.values[key])

    def parts(self, key: str) -> list["_Part"]:
        if not (isinstance(items := self.values.get(key), list) and items):
            raise self.wrong(key, "a list")
        return [_Part(self.path, f"{self.place}.{key}[{k}]", v) for k, v in enumerate(items)]

    def number(self, key: str, default: float | None = None) -> float:
        value: Any = self.values.get(key, default)
        try:
            number = float(value)  # YAML takes 1e-3 for text
        except (ValueError, TypeError, OverflowError):
            number = math.nan
        if isinstance(value, bool) or not math.isfinite(number):
            raise self.wrong(key, "a number")
        return number

    def flag(self, key: str, default: bool = False) -> bool:
        if not isinstance(value := self.values.get(key, default), bool):
            raise self.wrong(key, "true or false")
        return value

    def cutoff(self, settings: dict[str, Any], key: str, default: Any, **traits: bool) -> Cutoff:
        """With the sel under `key`."""
        sel, ratio = self.values.get(key, default), None
        counts = sel if isinstance(sel, list) else [sel]
        if isinstance(sel, str) and (auto := re.fullmatch(r"auto(:\s*(\d+\.?\d*|\.\d+))?", sel)):
            ratio = float(auto[2] or AUTO_RATIO)
        elif counts and all(type(count) is int and count >= 0 for count in counts):
            settings = settings | {"sel": counts}
        elif sel is not None:
            raise self.wrong(key, 'whole numbers, "auto" or "auto:RATIO"')
        name = self.place + (f".{key}" if key != "sel" else "")
        return Cutoff(name.removeprefix("model."), settings, ratio, **traits)

    def neighbors(self, rcut: str, sel: str, *defaults: Any) -> Cutoff:
        """A list of all types together, whose environment matrix envmat does not claim to know."""
        default_rcut, default_sel, *_ = *defaults, None, None
        settings = {"rcut": self.number(rcut, default_rcut), **MIXED}
        return self.cutoff(settings, sel, default_sel, has_matrix=False)


def _of_descriptor(given: _Part, default: str | None = None) -> Iterator[Cutoff]:
    kind = str(given.values.get("type", default)).lower()
    if kind in ONE_MATRIX:
        settings = {  # the defaults are DeePMD-kit's
            "rcut": given.number("rcut", 6.0),
            "rcut_smth": given.number("rcut_smth", 0.5),
            "protection": given.number("env_protection", 0.0),
        }
        yield given.cutoff(
            settings | ONE_MATRIX[kind],
            "sel",
            "auto",
            zero_davg=given.flag("set_davg_zero", kind in ZERO_DAVG_BY_DEFAULT),
            excludes_types=bool(given.values.get("exclude_types")),
        )
    elif kind == "hybrid":
        for part in given.parts("list"):
            yield from _of_descriptor(part)
    elif kind == "dpa2":
        yield (repinit := given.part("repinit")).neighbors("rcut", "nsel")
        yield given.part("repformer").neighbors("rcut", "nsel")
        if repinit.flag("use_three_body"):
            yield repinit.neighbors("three_body_rcut", "three_body_sel", 4.0, 40)
    elif kind == "dpa3":
        yield given.part("repflow").neighbors("e_rcut", "e_sel")
        yield given.part("repflow").neighbors("a_rcut", "a_sel")
    elif kind in DPA4:
        yield given.neighbors("rcut", "sel", 6.0)
    elif kind == "se_a_mask":
        raise given.fail("se_a_mask has no cutoff: every atom is a neighbour")
    else:
        raise given.wrong("type", f"one of {', '.join([*ONE_MATRIX, 'hybrid, dpa2, dpa3, dpa4'])}")


def _models(model: _Part, shared: dict[str, Any]) -> Iterator[_Part]:
    """A model and those within it, with the names of shared parts replaced by those parts."""
    for key in ("descriptor", "type_map"):
        if isinstance(name := model.values.get(key), str) and name.split(":")[0] in shared:
            model.values[key] = shared[name.split(":")[0]]
    descriptor = model.values.get("descriptor")
    if isinstance(descriptor, dict) and isinstance(items := descriptor.get("list"), list):
        items[:] = [shared.get(v.split(":")[0], v) if isinstance(v, str) else v for v in items]
    yield model
    if "shared_dict" in model.values:
        shared = shared | model.part("shared_dict").values
    if "model_dict" in model.values:
        branches = model.part("model_dict")
        for name in branches.values:
            if not str(name).startswith("_"):  # a comment
                yield from _models(branches.part(name), shared)
    elif "models" in model.values:
        for part in model.parts("models"):
            yield from _models(part, shared)


def _of_model(model: _Part) -> Iterator[Cutoff]:
    kind = str(model.values.get("type", "standard")).lower()
    if kind in REFUSED_MODELS:
        raise model.fail(f"a {kind} model {REFUSED_MODELS[kind]}")
    if model.values.get("pair_exclude_types"):
        raise model.fail("pair_exclude_types is not supported: envmat takes pairs of all types")
    if model.values.get("spin") and model.part("spin").values.get("scheme") != "native":
        raise model.fail("spin is not supported: it adds virtual atoms, which envmat does not")
    if kind == "pairtab":
        yield model.neighbors("rcut", "sel")
    elif not model.values.keys() & {"model_dict", "models"}:
        yield from _of_descriptor(model.part("descriptor"), kind if kind in DPA4 else None)


def _type_map(models: list[_Part]) -> list[str] | None:
    found = None
    for model in (model for model in models if "type_map" in model.values):
        names = model.values["type_map"]
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise model.wrong("type_map", "a list of names (in YAML, put them in quotes)")
        if found and names != found:
            raise model.fail("type_map differs from that of an earlier model")
        found = names
    return found


def _load(path: Path) -> Any:
    import yaml

    is_yaml = path.suffix.lower() in (".yaml", ".yml")
    try:
        return yaml.safe_load(path.read_bytes()) if is_yaml else json.loads(path.read_bytes())
    except (ValueError, yaml.YAMLError) as error:
        raise InputError(f"{path} is not {'YAML' if is_yaml else 'JSON'}: {error}") from error


def read(path: Path) -> tuple[list[Cutoff], list[str] | None]:
    """The different cutoffs, the longest first, and the type map."""
    top = _Part(path, "", _load(path)).values
    if "nvnmd" in top and "model" not in top:
        models = [_Part(path, "nvnmd", top["nvnmd"])]
        by_type = {} if top["nvnmd"].get("version", 0) == 0 else MIXED
        settings = {"rcut": models[0].number("rcut", 6.0), **by_type}
        cutoffs = [models[0].cutoff(settings, "sel", None, has_matrix=False)]
    elif "model" in top:
        models = list(_models(_Part(path, "model", top["model"]), {}))
        cutoffs = [cutoff for model in models for cutoff in _of_model(model)]
    else:
        cutoffs = []
    if not cutoffs:
        raise InputError(f"{path} is no training input of DeePMD-kit: it has no model")
    different = [cutoff for k, cutoff in enumerate(cutoffs) if cutoff not in cutoffs[:k]]
    return sorted(different, key=lambda cutoff: -cutoff.settings["rcut"]), _type_map(models)
