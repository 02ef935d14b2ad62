"""Describe a model, or without one list the back ends, the instruction set and the GPUs."""

import argparse
from pathlib import Path

from .._c import VERSION
from .._descriptor import Descriptor
from .._engine import Engine, count_gpus
from .._model import load_model
from .description import add_model_options, describe

_ANY = Descriptor(1.0, 0.0, 0.0, (1,), 1, 0, False, False, False)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, nargs="?", help="a file of DeePMD-kit or of envmat")
    add_model_options(parser)


def run(options: argparse.Namespace) -> int:
    if options.model:
        describe(load_model(options.model, options.type_map, options.head), options.types)
    elif options.type_map or options.types or options.head:
        raise ValueError("--type-map, --types and --head need a model file")
    else:
        _list_backends()
    return 0


def _list_backends() -> None:
    print(f"envmat     {VERSION}")
    print("cpu        {}, {} threads".format(*Engine(_ANY, "float64", "cpu").info()))
    print("reference  scalar, 1 thread")
    try:
        count = count_gpus()
    except RuntimeError as error:
        print(f"cuda       unusable: {error}")
        return
    for device in range(count):
        print(f"cuda:{device:<6}{Engine(_ANY, 'float64', 'cuda', device).info()[0]}")
    if not count:
        print("cuda       there is no GPU")
