"""Write the environment matrices of a data set, a .npy file for each output."""

import argparse
import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .. import EnvMat, Outputs
from . import inputs
from .frames import Array, Frames, InputError, TypeMap, complain
from .staging import staged

OUTPUTS = ("em", "em_deriv", "rij", "nlist", "shift", "sw", "ntype")
TOLERANCES = {"float64": 1e-12, "float32": 1e-5}
BATCH_SLOTS = 1 << 19
RECORD, RECORD_VERSION = "envmat.json", 1


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", type=Path, help="a file, a DeePMD system, or a folder of systems")
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="where the files go")
    add(
        "--outputs",
        type=inputs.names,
        default=OUTPUTS[:4],
        metavar="NAME,NAME",
        help=f"of {', '.join(OUTPUTS)}; default: the first four",
    )
    add("--precision", choices=TOLERANCES, default="float64", help="default: float64")
    add("--check", action="store_true", help="compare with the reference, which is quadratic")
    inputs.add_options(parser)


class GrowingFile:
    """A .npy file whose shape is known only at the end."""

    HEADER = 128  # NumPy pads a header to a multiple of 64 bytes, and ours take 65 to 128

    def __init__(self, path: Path) -> None:
        self.path = path
        path.write_bytes(bytes(self.HEADER))

    def append(self, rows: Array) -> None:
        self.dtype, self.row = rows.dtype, rows.shape[1:]
        with self.path.open("ab") as file:
            file.write(rows.data)

    def finish(self, leading: tuple[int, ...]) -> None:
        header = {"descr": self.dtype.str, "fortran_order": False, "shape": (*leading, *self.row)}
        with self.path.open("r+b") as file:
            np.lib.format.write_array_header_1_0(file, header)
            assert file.tell() == self.HEADER


class Comparison:
    """Each output's largest error and largest value, over all batches."""

    def __init__(self, names: list[str]) -> None:
        self.extremes = {name: np.zeros(2) for name in names}

    def add(self, ours: Outputs, reference: Outputs) -> None:
        for name, extremes in self.extremes.items():
            right = getattr(reference, name)
            seen = [np.abs(a).max(initial=0) for a in (getattr(ours, name) - right, right)]
            np.maximum(extremes, seen, out=extremes)

    def judge(self, tolerance: float) -> None:
        worst = 0.0
        for name, (error, largest) in self.extremes.items():
            relative = error / largest if largest else error
            if not relative <= (0 if name in ("nlist", "shift", "ntype") else tolerance):
                raise InputError(
                    f"--check failed: {name} differs from the reference by {relative:.1e}"
                )
            worst = max(worst, relative)
        print(f"check passed: the largest relative difference from the reference is {worst:.1e}")


def _batches(
    options: argparse.Namespace, settings: dict[str, Any], types: TypeMap
) -> Iterator[Frames]:
    atoms = BATCH_SLOTS // max(sum(settings["sel"]), 4)
    with inputs.progress() as progress:
        for source in inputs.sources(options.input):
            for frames in inputs.read(source, options.format, types, atoms):
                yield frames
                progress.update(len(frames))


def _earlier_files(folder: Path) -> list[str]:
    record = folder / RECORD
    try:
        listed = json.loads(record.read_bytes())["outputs"] if record.exists() else []
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{record} was not written by envmat; choose another folder") from error
    return [f"{name}.npy" for name in OUTPUTS if name in listed]


def _write(
    options: argparse.Namespace, settings: dict[str, Any], types: TypeMap, folder: Path
) -> dict[str, Any]:
    names = list(dict.fromkeys(options.outputs))
    files = {name: GrowingFile(folder / f"{name}.npy") for name in names}
    natoms, comparison = GrowingFile(folder / "natoms.npy"), Comparison(names)
    nframes = atoms = cut_rows = ntypes = 0
    sizes: set[int] = set()
    sources: dict[str, int] = {}
    for_reference: dict[str, Any] = settings | {"backend": "reference"}
    for frames in _batches(options, settings, types):
        if ntypes != (needed := inputs.count_types(settings, types)):
            if ntypes and "ntype" in names:
                raise InputError("ntype needs the number of types from the start; give --type-map")
            ntypes = needed
            op = EnvMat(**settings, ntypes=ntypes)
            reference = EnvMat(**for_reference, ntypes=ntypes)
        out = frames.compute(op, names, options.precision)
        if options.check:
            comparison.add(out, frames.compute(reference, names, options.precision))
        for name, file in files.items():
            file.append(getattr(out, name))
        natoms.append(frames.natoms)
        assert out.report
        cut_rows += out.report.cut_rows
        nframes, atoms = nframes + len(frames), atoms + len(frames.atype)
        sizes.update(frames.natoms.tolist())
        sources[str(frames.source)] = frames.first + len(frames)
    if options.check:
        comparison.judge(TOLERANCES[options.precision])
    leading = (nframes, *sizes) if len(sizes) == 1 else (atoms,)
    assert math.prod(leading) == atoms
    for file in files.values():
        file.finish(leading)
    natoms.finish((nframes,))
    return {"outputs": names, "frames": nframes, "inputs": sources, "cut_rows": cut_rows}


def run(options: argparse.Namespace) -> int:
    settings, types = inputs.read_settings(options, "rcut", "rcut_smth", "sel")
    if not options.outputs or set(options.outputs) - set(OUTPUTS):
        raise InputError(f"--outputs takes some of {', '.join(OUTPUTS)}")
    with staged(options.output, _earlier_files(options.output)) as folder:
        record = {"version": RECORD_VERSION, **_write(options, settings, types, folder)}
        record["type_map"] = types.names or None
        record["descriptor"] = {k: v for k, v in settings.items() if k in inputs.SETTINGS}
        (folder / RECORD).write_text(json.dumps(record, indent=1) + "\n")
    if record["cut_rows"]:
        complain(f"warning: --sel is too small for {record['cut_rows']} atoms; see `envmat stat`")
    print(f"wrote {record['frames']} frames to {options.output}; types: {' '.join(types.labels())}")
    return 0
