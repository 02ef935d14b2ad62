"""The options that the commands share, and the frames and descriptor that they name."""

import argparse
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tqdm import tqdm

from . import read_ase
from .frames import Frames, InputError, TypeMap
from .read_deepmd import System

# DeePMD-kit's descriptors that have one environment matrix, with what sets each apart.
DESCRIPTORS: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("se_e2_a", "se_a", "se_e3", "se_t", "se_at", "se_a_3be"), {}),
    **dict.fromkeys(("se_e2_r", "se_r"), {"radial_only": True}),
    **dict.fromkeys(("se_atten", "se_atten_v2", "dpa1", "se_e3_tebd"), {"selection": "mixed"}),
}
SETTINGS = ("rcut", "rcut_smth", "sel", "selection", "protection", "exponential", "radial_only")


def names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def counts(text: str) -> list[int]:
    return [int(word) for word in names(text)]


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("descriptor").add_argument
    add("--params", type=Path, metavar="INPUT.JSON", help="DeePMD-kit's input; options override it")
    add("--rcut", type=float, help="the cutoff")
    add("--rcut-smth", type=float, help="where the switch starts to fall")
    add("--sel", type=counts, metavar="N,N", help="slots for each type, or in all if mixed")
    add("--selection", choices=("by_type", "pooled", "mixed"), help="default: by_type")
    add("--protection", type=float, help="added to r in denominators")
    add("--exponential", action="store_true", default=None, help="use the exponential switch")
    add("--radial-only", action="store_true", default=None, help="one column instead of four")
    add = parser.add_argument
    add(
        "--type-map", type=names, metavar="O,H", help="the types in order; default: as they are met"
    )
    add("--format", choices=read_ase.FORMATS, help="of input files; default: by their names")
    add("--backend", choices=("cpu", "cuda", "reference"), default="cpu", help="default: cpu")
    add("--threads", type=int, default=0, help="default: all")


def _from_deepmd_input(path: Path) -> dict[str, Any]:
    try:
        model = json.loads(path.read_bytes())["model"]
        given = model["descriptor"]
        kind = given["type"]
    except (ValueError, TypeError) as error:
        raise InputError(f"{path} is not DeePMD-kit's JSON input: {error}") from error
    except KeyError as error:
        raise InputError(f"{path} has no model.descriptor.type") from error
    if kind not in DESCRIPTORS:
        raise InputError(f"{path}: descriptor {kind} is none of {', '.join(DESCRIPTORS)}")
    if given.get("exclude_types"):
        raise InputError(f"{path}: exclude_types is not supported")
    if not isinstance(model.get("type_map", []), list):
        raise InputError(f"{path}: type_map must be a list of names")

    def number(key: str, default: float) -> float:
        try:
            return float(given.get(key, default))
        except (ValueError, TypeError) as error:
            raise InputError(f"{path}: {key} is {json.dumps(given[key])}, not a number") from error

    sel = given.get("sel", "auto")
    return {
        "rcut": number("rcut", 6.0),  # the defaults are DeePMD-kit's
        "rcut_smth": number("rcut_smth", 0.5),
        "sel": None if isinstance(sel, str) else sel if isinstance(sel, list) else [sel],
        "protection": number("env_protection", 0.0),
        "type_map": model.get("type_map"),
        **DESCRIPTORS[kind],
    }


def read_settings(options: argparse.Namespace, *required: str) -> tuple[dict[str, Any], TypeMap]:
    """EnvMat's arguments, as far as they were given, and the type map."""
    stored = _from_deepmd_input(options.params) if options.params else {}
    typed = {name: getattr(options, name) for name in (*SETTINGS, "type_map")}
    settings = {k: v for given in (stored, typed) for k, v in given.items() if v is not None}
    for name in required:
        if name not in settings:
            raise InputError(f"give --{name.replace('_', '-')}")
    types = TypeMap(settings.pop("type_map", None))
    return settings | {"backend": options.backend, "threads": options.threads}, types


def count_types(settings: dict[str, Any], types: TypeMap) -> int:
    """The ntypes that goes with the settings and the types met so far."""
    if settings.get("selection") == "mixed":
        return types.count
    slots = len(settings["sel"])
    if types.count > slots or (types.fixed and types.count < slots):
        raise InputError(
            f"--sel has {slots} entries, but the types are {' '.join(types.labels())}; "
            "give one for each, or --selection mixed"
        )
    return slots


def sources(path: Path) -> list[Path]:
    """A file, or the systems in a folder."""
    if not path.is_dir():
        path.stat()
        return [path]
    walk = os.walk(path, followlinks=True)
    found = {
        Path(folder).resolve(): Path(folder) for folder, _, files in walk if "type.raw" in files
    }
    if not found:
        raise InputError(f"{path} holds no DeePMD system: there is no type.raw in or below it")
    return sorted(found.values())


def read(source: Path, kind: str | None, types: TypeMap, atoms: int) -> Iterator[Frames]:
    """Batches of about that many atoms."""
    empty = True
    if source.is_dir():
        batches = System(source, types).read(atoms)
    else:
        batches = read_ase.read(source, kind or read_ase.format_of(source), types, atoms)
    for frames in batches:
        empty = False
        yield frames
    if empty:
        raise InputError(f"{source} holds no frames")


def progress() -> Any:
    """Shown after a second, on a terminal only."""
    return tqdm(unit=" frames", delay=1, disable=None, leave=False)
