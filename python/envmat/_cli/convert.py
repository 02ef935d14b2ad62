"""Turn trained models into envmat's own files, and show how accurately they run."""

import argparse
import contextlib
import sys
import tempfile
from pathlib import Path
from typing import BinaryIO

from .._datasets.frames import InputError, complain
from .._model import Model, load_model
from .description import add_model_options, describe
from .destinations import Destination

SUFFIX = ".envmat"


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, nargs="+", help="a model file of DeePMD-kit or of envmat")
    add(
        "-o",
        "--output",
        metavar="PATH",
        help=f"a file, or a folder; default: beside each model, with the ending {SUFFIX}",
    )
    add_model_options(parser)


def _was_converted(file: BinaryIO) -> bool:
    """Conversion always records the trained precision. A model that a program saved need not, and
    may have no other copy."""
    try:
        return "trained_precision" in Model(Path(file.name)).arrays()
    except ValueError:
        return False


def _targets(models: list[Path], output: str | None) -> list[Path]:
    beside = [path.with_name(path.stem + SUFFIX) for path in models]
    if output is None:
        return beside
    path = Path(output)
    if not path.is_dir() and not output.endswith("/"):
        if len(models) == 1:
            if not path.parent.exists():
                raise InputError(f"-o {output}: cannot create it, as {path.parent} does not exist")
            return [path]
        if path.exists() or path.suffix == SUFFIX or output == "-":
            raise InputError(f"-o {output}: several models need a folder")
    return [path / each.name for each in beside]


def _content(model: Model) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        try:
            model.save(path := Path(folder, "model"))
        except OSError as error:
            cause = str(error).rpartition(": ")[2]
            raise InputError(f"{Path(folder).parent} cannot hold the model: {cause}") from error
        return path.read_bytes()


def _convert(path: Path, target: Destination, options: argparse.Namespace) -> None:
    model = load_model(path, options.type_map, options.head)
    with contextlib.redirect_stdout(sys.stderr if target.is_stdout else sys.stdout):
        if len(options.model) > 1:
            print(f"{'model':<12}{path}")
        try:
            describe(model, options.types)
        except ValueError as error:
            raise InputError(f"{path}: {error}") from error
        target.write(content := _content(model))
        print(f"\nWrote {target.path}, {len(content) / 1000:,.0f} kB")


def run(options: argparse.Namespace) -> int:
    models: list[Path] = options.model
    for path in models:
        path.stat()
    paths, targets = _targets(models, options.output), []
    for k, path in enumerate(paths):
        if path in paths[:k]:
            both = f"{models[paths.index(path)]} and {models[k]}"
            raise InputError(f"{both} would both become {path}; convert them one at a time")
        if path.is_file() and path.samefile(models[k]):
            raise InputError(f"{path} is the model itself; choose another file with -o")
        option = "-o" if str(path) == options.output else ""
        targets.append(Destination(option, path, _was_converted, models + paths[:k], keep=True))
    failed = False
    for k, (path, target) in enumerate(zip(models, targets, strict=True)):
        print(end="\n" * (k > 0))
        try:
            _convert(path, target, options)
        except (InputError, ValueError) as error:
            complain(error)
            failed = True
    return int(failed)
