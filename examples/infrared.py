"""Plot a trajectory's infrared spectrum, from the values that `envmat predict` wrote for it."""

import argparse
from pathlib import Path

import ase.io
import numpy as np
from ase import units
from matplotlib.figure import Figure
from numpy.typing import NDArray

Array = NDArray[np.float64]


def charge(text: str) -> tuple[str, float]:
    element, _, value = text.partition("=")
    return element, float(value)


def ionic_changes(trajectory: str, charges: dict[str, float]) -> tuple[Array, float]:
    """Of the charges' dipole from frame to frame, and the mean volume. Atoms may be wrapped."""
    changes, volumes, before = [], [], None
    for atoms in ase.io.iread(trajectory):
        now = atoms.get_scaled_positions(wrap=False)
        if before is not None:
            moves = now - before
            own = np.array([charges.get(element, 0) for element in atoms.get_chemical_symbols()])
            changes.append(own @ (moves - moves.round()) @ atoms.cell.array)
        volumes.append(atoms.get_volume())
        before = now
    return np.array(changes), float(np.mean(volumes))


def spectrum(
    changes: Array, step: float, volume: float, kelvin: float, length: int
) -> tuple[Array, Array]:
    """Wavenumbers, and the absorption coefficient times the refractive index, both in 1/cm.

    It is the power spectrum of the dipole's rate of change, averaged over windows of `length`
    frames. The arguments are in e Å, fs and Å³."""
    seconds = step * 1e-15
    current = changes * units._e * 1e-10 / seconds
    window = np.hanning(length)
    pieces = np.lib.stride_tricks.sliding_window_view(current, length, 0)[:: length // 4]
    power = (np.abs(np.fft.rfft(pieces * window)) ** 2).sum(1).mean(0) * seconds / (window @ window)
    frequency = np.fft.rfftfreq(length, seconds).astype(np.float64)
    power /= np.sinc(frequency * seconds) ** 2  # which the differences have taken
    absorption = power / (6 * units._eps0 * units._c * volume * 1e-30 * units._k * kelvin)
    return frequency / units._c / 100, absorption / 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("trajectory", help="a file that ASE reads, such as a dump with an element column")
    add("values", help="a .npy file with the sum of the model's values in each frame")
    add("--step", type=float, required=True, help="from frame to frame, in fs")
    add("--kelvin", type=float, required=True, help="the temperature")
    add("--factor", type=float, default=1, help="turns the values into e Å; default: 1")
    add("--charges", type=charge, nargs="+", default=(), metavar="H=1", help="add their dipole")
    add("--window", type=int, default=512, help="in frames; default: 512")
    add("-o", "--output", default="infrared.svg", help="a new file; default: infrared.svg")
    options = parser.parse_args()
    if Path(options.output).exists():
        parser.error(f"{options.output} exists; remove it, or choose another name with -o")
    changes, volume = ionic_changes(options.trajectory, dict(options.charges))
    values = np.load(options.values)
    if values.shape != (len(changes) + 1, 3) or np.isnan(values).any():
        parser.error(f"{options.values} does not hold one dipole for each frame")
    if len(changes) < options.window:
        parser.error(f"--window is {options.window}, so it needs more frames than that")
    changes += options.factor * np.diff(values, axis=0)
    curve = spectrum(changes, options.step, volume, options.kelvin, options.window)
    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.subplots()
    axes.plot(*curve)
    axes.set(xlim=(0, 4500), ylim=(0, None), xlabel="wavenumber, 1/cm", ylabel="n α, 1/cm")
    figure.savefig(options.output)


if __name__ == "__main__":
    main()
