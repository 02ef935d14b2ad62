"""Time a dipole or polarisability model on the frames of a DeePMD system, in DeePMD-kit and in
envmat. Both run through DeepEval.eval, for each atom's values.

The energy step is envmat's, with forces and virial, on the same descriptor, selected types and
hidden layers. Both programs take a GPU if there is one. For one core, start this with
`CUDA_VISIBLE_DEVICES=-1 taskset -c 0`."""

import argparse
import functools
import statistics
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np
from deepmd.infer import DeepEval

import envmat
from envmat._model import load_model
from envmat.infer import DeepPot
from envmat.infer.deep_tensor import DeepTensor

ACCURACY = {"float64": 1e-7, "mixed": 1e-4}


def write_energy_twin(model: Path, path: Path) -> None:
    """The last layers keep their first output."""
    arrays = load_model(model).arrays()
    last = max(int(name.split(".")[2]) for name in arrays if name.startswith("fitting.0."))
    kept = {n: a for n, a in arrays.items() if n != "quantity" and not n.startswith("head.")}
    for name in kept:
        if name.startswith("fitting.") and name.endswith((f".{last}.weight", f".{last}.bias")):
            kept[name] = kept[name][..., :1]
    envmat.save_model(path, kept)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("system", type=Path, help="with set.000, and the model's order of types")
    parser.add_argument("--frames", type=int, default=200, help="default: 200")
    options = parser.parse_args()
    coord, cell = (
        np.load(options.system / f"set.000/{name}.npy")[: options.frames]
        for name in ("coord", "box")
    )
    atype = np.loadtxt(options.system / "type.raw", int).ravel()

    def show(title: str, call: Callable[..., object]) -> float:
        call(coord, cell, atype)
        times = timeit.repeat(functools.partial(call, coord, cell, atype), number=1, repeat=5)
        each = statistics.median(times) / len(coord)
        print(f"{title:32}{1e6 * each:10.1f} µs a frame", flush=True)
        return each

    theirs = DeepEval(str(options.model))
    expected, peer = theirs.eval(coord, cell, atype), show("DeePMD-kit", theirs.eval)
    with tempfile.TemporaryDirectory() as folder:
        write_energy_twin(options.model, twin := Path(folder, "twin.envmat"))
        for precision, bound in ACCURACY.items():
            run = DeepTensor(options.model, precision=precision).eval
            error = np.abs(run(coord, cell, atype) - expected).max() / np.abs(expected).max()
            if not error <= bound:
                raise SystemExit(f"the values differ by {error:.1e} of the largest")
            own = show(f"envmat, {precision}", run)
            show("  an energy step", DeepPot(twin, precision=precision).eval)
            print(f"  {peer / own:.1f} times as fast as DeePMD-kit, within {error:.0e}")


if __name__ == "__main__":
    main()
