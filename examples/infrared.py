"""Plot the infrared spectrum of a trajectory, from the dipoles that `envmat predict` wrote."""

import argparse

import numpy as np
from ase import units
from matplotlib.figure import Figure
from numpy.typing import NDArray

Array = NDArray[np.float64]


def spectrum(
    dipoles: Array, step: float, volume: float, kelvin: float, length: int
) -> tuple[Array, Array]:
    """Wavenumbers, and the absorption coefficient times the refractive index, both in 1/cm.

    It is the power spectrum of the dipole's rate of change, averaged over windows of `length`
    frames. The arguments are in e Å, fs and Å³."""
    seconds = step * 1e-15
    current = np.diff(dipoles, axis=0) * units._e * 1e-10 / seconds
    window = np.hanning(length)
    pieces = np.lib.stride_tricks.sliding_window_view(current, length, 0)[:: length // 4]
    power = (np.abs(np.fft.rfft(pieces * window)) ** 2).sum(1).mean(0) * seconds / (window @ window)
    frequency = np.fft.rfftfreq(length, seconds).astype(np.float64)
    power /= np.sinc(frequency * seconds) ** 2  # which the differences have taken
    absorption = power / (6 * units._eps0 * units._c * volume * 1e-30 * units._k * kelvin)
    return frequency / units._c / 100, absorption / 100


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dipoles", help="a .npy file with each frame's total dipole, in e Å")
    parser.add_argument("--step", type=float, required=True, help="from frame to frame, in fs")
    parser.add_argument("--volume", type=float, required=True, help="of the cell, in Å³")
    parser.add_argument("--kelvin", type=float, required=True, help="the temperature")
    parser.add_argument("--window", type=int, default=512, help="in frames; default: 512")
    parser.add_argument("-o", "--output", default="infrared.svg", help="default: infrared.svg")
    options = parser.parse_args()
    dipoles = np.load(options.dipoles)
    if dipoles.shape[1:] != (3,) or len(dipoles) <= options.window or np.isnan(dipoles).any():
        parser.error(f"it needs one dipole for each of over {options.window} frames, with no gap")
    curve = spectrum(dipoles, options.step, options.volume, options.kelvin, options.window)
    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.subplots()
    axes.plot(*curve)
    axes.set(xlim=(0, 4500), ylim=(0, None), xlabel="wavenumber, 1/cm", ylabel="n α, 1/cm")
    with open(options.output, "xb") as file:
        figure.savefig(file, format=options.output.rpartition(".")[2])


if __name__ == "__main__":
    main()
