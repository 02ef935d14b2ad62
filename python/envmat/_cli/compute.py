"""Write the environment matrices of a data set, a .npy file for each output."""

import argparse
import math
from pathlib import Path
from typing import Any

import numpy as np

from .._datasets.frames import Array, InputError, complain
from .._operator import EnvMat
from .._results import Outputs
from . import inputs, results
from .results import OUTPUTS
from .survey import choose_sel

TOLERANCES = {"float64": 1e-12, "float32": 1e-5}
BATCH_SLOTS = 1 << 19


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


def _write(options: argparse.Namespace, job: inputs.Job, folder: Path) -> dict[str, Any]:
    settings, types = job.cutoffs[0].settings | job.engine, job.reading.types
    names = list(dict.fromkeys(options.outputs))
    files = {name: GrowingFile(folder / f"{name}.npy") for name in names}
    natoms, comparison = GrowingFile(folder / "natoms.npy"), Comparison(names)
    nframes = atoms = cut_rows = ntypes = 0
    sizes: set[int] = set()
    sources: dict[str, int] = {}
    for_reference: dict[str, Any] = settings | {"backend": "reference"}
    for frames in job.batches(BATCH_SLOTS // max(sum(settings["sel"]), 4)):
        if isinstance(frames, InputError):
            raise frames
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
        sources[frames.source] = frames.first + len(frames)
    if options.check:
        comparison.judge(TOLERANCES[options.precision])
    leading = (nframes, *sizes) if len(sizes) == 1 else (atoms,)
    assert math.prod(leading) == atoms
    for file in files.values():
        file.finish(leading)
    natoms.finish((nframes,))
    return {"outputs": names, "frames": nframes, "inputs": sources, "cut_rows": cut_rows}


def run(options: argparse.Namespace) -> int:
    job = inputs.read_job(options, [options.input], matrix=True)
    if not options.outputs or set(options.outputs) - set(OUTPUTS):
        raise InputError(f"--outputs takes some of {', '.join(OUTPUTS)}")
    types = job.reading.types
    with results.replacing(options.output, options.outputs) as folder:
        choose_sel(job)
        record = _write(options, job, folder)
        record |= {"type_map": types.names or None, "descriptor": job.cutoffs[0].settings}
        results.write_record(folder, record)
    if record["cut_rows"]:
        complain(f"warning: --sel is too small for {record['cut_rows']} atoms; see `envmat stat`")
    print(f"wrote {record['frames']} frames to {options.output}; types: {' '.join(types.labels())}")
    return 0
