"""What the commands that run models share: their options, and a pass over the data."""

import argparse
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .. import _c
from .._datasets.frames import Array, Frames, InputError, complain
from .._engine import FrameError
from .._potential import Potential
from .._property import Property
from .._results import Evaluation
from . import inputs

BATCH_ATOMS = 1 << 16
DATA_HELP = "a file, a DeePMD system, or a folder of systems"


def numbers(text: str) -> list[float]:
    return [float(word) for word in inputs.names(text)]


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--precision", choices=_c.MODES, help="default: mixed for a model trained in float32")
    add("--fparam", type=numbers, metavar="X,Y", help="frame parameters, for data that have none")
    add("--charge-spin", type=numbers, metavar="Q,M", help="likewise, charge and spin multiplicity")
    inputs.add_reading_options(parser, "the model's")
    inputs.add_engine_options(parser)


def settings(options: argparse.Namespace) -> dict[str, Any]:
    """For a Potential or a Property."""
    return {
        name: vars(options)[name] for name in ("precision", "backend", "threads", "charge_spin")
    }


class Run:
    """Models on data. `labels` names what else to read, with its numbers for a frame or an atom."""

    def __init__(
        self, options: argparse.Namespace, pot: Potential, labels: Mapping[str, int]
    ) -> None:
        self.potential = pot
        self.paths, self.fparam = options.data, options.fparam
        if self.fparam is not None and len(self.fparam) != pot.nfparam:
            raise InputError(f"--fparam has {len(self.fparam)}, but the model takes {pot.nfparam}")
        parameters = {"fparam": pot.nfparam, "aparam": pot.naparam}
        parameters["charge_spin"] = 2 * pot.takes_charge_spin
        wanted = {name: width for name, width in {**labels, **parameters}.items() if width}
        reading = inputs.read_reading(options, list(pot.type_map))
        self.reading = replace(reading, labels=wanted, prefix=getattr(options, "prefix", ""))
        self.types = np.array([*_model_types(pot, reading.types.names), -1], np.int32)
        if isinstance(pot, Property):
            selected = tuple(np.flatnonzero(np.isin(self.types, pot.selected)).tolist())
            self.reading = replace(self.reading, value_name=pot.name, selected=selected)
        self.errors: dict[str, None] = {}

    def results(self, **arguments: Any) -> Iterator[tuple[Frames, Evaluation]]:
        """Of the sound frames. The others are named on the way."""
        for found in inputs.batches(self.paths, self.reading, BATCH_ATOMS):
            if isinstance(found, InputError):
                self._fail(found)
            else:
                yield from self._sound(found, arguments)

    def _fail(self, error: object) -> None:
        if str(error) not in self.errors:
            self.errors[str(error)] = None
            complain(error)

    def _sound(
        self, frames: Frames, arguments: dict[str, Any]
    ) -> Iterator[tuple[Frames, Evaluation]]:
        try:
            result = self._evaluate(frames, arguments)
        except (InputError, ValueError) as error:
            if len(frames) == 1:
                # One that names no frame, such as that of a missing fparam, is told once.
                named = isinstance(error, InputError)
                return self._fail(error if named else f"{frames.source}: {error}")
        else:
            yield frames, result
            return
        for frame in frames.each():
            yield from self._sound(frame, arguments)

    def _evaluate(self, frames: Frames, arguments: dict[str, Any]) -> Evaluation:
        for name, values in frames.labels.items():
            if not np.isfinite(values).all():
                raise InputError(f"{frames.source}: frame {frames.first}: its {name} is not finite")
        atype: Array = self.types[frames.atype]
        given: dict[str, Any] = {
            "fparam": frames.labels.get("fparam", self.fparam),
            "natoms": frames.natoms,
        }
        given |= {name: frames.labels.get(name) for name in ("aparam", "charge_spin")}
        with warnings.catch_warnings(record=True, action="always") as caught:
            try:
                result = self.potential(
                    frames.coord, atype, frames.cell, frames.pbc, **given, **arguments
                )
            except FrameError as fault:
                raise frames.named(fault) from fault
        for warning in caught or ():
            text = str(warning.message).partition(" The report")[0]
            self.reading.warnings.add(frames.source, text)
        return result


def _model_types(pot: Potential, names: list[str]) -> list[int]:
    """The model's type for each of the data's."""
    if not pot.type_map:
        if len(names) != len(pot.sel):
            raise InputError(
                f"the model has {len(pot.sel)} types without names; give them all in --type-map, "
                "in the order of its training"
            )
        return list(range(len(names)))
    if missing := [name for name in names if name not in pot.type_map]:
        raise InputError(
            f"--type-map has {missing[0]}, but the model's types are {' '.join(pot.type_map)}"
        )
    return [pot.type_map.index(name) for name in names]
