"""Write a .envmat model of each grade of DPA4C, with random weights of a trained model's size."""

import argparse
import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import envmat

WATER = Path(__file__).resolve().parents[2] / "data" / "water"
TYPE_MAP = "O H C N Li B F Na Mg Al Si P S Cl K Ca Ti Fe Ni Cu"
RCUT, BASIS_FUNCTIONS = 6.0, 16
CALIBRATION_FRAMES = 2
LARGEST_FORCE = 4.0  # on water, in eV/Å

Arrays = dict[str, Any]


@dataclass(frozen=True)
class Grade:
    channels: int
    lmax: int
    modes: int
    fitting_width: int

    @property
    def widths(self) -> list[int]:
        """The channels that have moments, from degree 1 on."""
        vectors = 4 if self.channels <= 16 else 8 if self.channels <= 64 else 16
        return [vectors, 4 if self.channels <= 64 else 8, 1, 1][: self.lmax]

    @property
    def ranks(self) -> list[int]:
        """The probes that are made of those."""
        return [self.widths[1], 2, 1, 1][: self.lmax]

    @property
    def descriptor_width(self) -> int:
        probes = [(degree, k) for degree, rank in enumerate(self.ranks, 1) for k in range(rank)]
        triples = itertools.combinations_with_replacement(probes, 3)
        bispectrum = sum(c <= a + b and (a + b + c) % 2 == 0 for (a, _), (b, _), (c, _) in triples)
        grams = sum(width * (width + 1) // 2 for width in self.widths)
        return 2 * self.channels + grams + bispectrum + self.ranks[0] * self.ranks[1] + 2


GRADES = {
    "nano": Grade(8, 2, 0, 96),
    "mini": Grade(32, 2, 0, 192),
    "neo": Grade(64, 2, 0, 256),
    "air": Grade(64, 3, 4, 256),
    "plus": Grade(128, 3, 4, 384),
}


def gated_width(inputs: int) -> int:
    return 8 * -(-inputs // 3)


def random_arrays(grade: Grade, seed: int) -> Arrays:
    """Each array spreads as it does in the published Air."""
    rng = np.random.default_rng(seed)

    def normal(spread: float, *shape: int) -> Any:
        return rng.normal(0, spread, shape).astype(np.float32)

    channels, ntypes = grade.channels, len(TYPE_MAP.split())
    radial, pair = gated_width(channels), gated_width(2 * channels)
    arrays: Arrays = {
        "architecture": "dpa4c",
        "trained_precision": "float32",
        "type_map": TYPE_MAP,
        "rcut": RCUT,
        "lmax": grade.lmax,
        "type_embedding": normal(0.16, ntypes, channels),
        "radial.basis": "bessel",
        "radial.frequencies": np.arange(1, BASIS_FUNCTIONS + 1) * np.pi / RCUT,
        "radial.hidden": normal(1.49, BASIS_FUNCTIONS, 2 * radial),
        "radial.output": normal(0.51, radial, channels),
        "pair.hidden": normal(0.40, 2 * channels, 2 * pair),
        "pair.output": normal(0.068, pair, channels * (2 + grade.modes)),
        "mean": np.zeros(grade.descriptor_width),
        "stddev": np.ones(grade.descriptor_width),
        "fitting.network": np.zeros(ntypes, np.int32),
    }
    if grade.modes:
        arrays["radial.modes"] = normal(0.32, radial, grade.modes)
    for degree in (1, 2):
        width, rank = grade.widths[degree - 1], grade.ranks[degree - 1]
        arrays[f"alignment.{degree}"] = np.eye(width) + normal(0.3, width, width)
        arrays[f"probes.{degree}"] = normal(0.4, width, rank) if rank < width else np.eye(width)
    sizes = [grade.descriptor_width, *[grade.fitting_width] * 3]
    for k, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
        arrays[f"fitting.0.{k}.weight"] = normal(0.5, inputs, outputs)
        arrays[f"fitting.0.{k}.bias"] = normal(1, outputs)
        arrays[f"fitting.0.{k}.activation"] = "silu"
        arrays[f"fitting.0.{k}.skip"] = int(inputs == outputs)
    return arrays | {"fitting.0.3.weight": normal(0.08, grade.fitting_width, 1)}


def on_water(arrays: Arrays, path: Path) -> envmat.Evaluation:
    envmat.save_model(path, arrays)
    atype = np.loadtxt(WATER / "type.raw", dtype=np.int32)
    coord = np.load(WATER / "set.000" / "coord.npy").reshape(-1, len(atype), 3)
    cell = np.load(WATER / "set.000" / "box.npy").reshape(-1, 3, 3)
    potential = envmat.Potential(path, backend="reference", types=["O", "H"])
    frames = slice(CALIBRATION_FRAMES)
    return potential(coord[frames], atype, cell[frames], outputs=["descriptor"])


def write_model(grade: Grade, path: Path, seed: int) -> Arrays:
    """As in DeePMD-kit, each invariant gets the rms of the type embedding, and only the two
    divisors, which come last among them, are centred."""
    arrays = random_arrays(grade, seed)
    raw = on_water(arrays, path).descriptor[..., : -grade.channels]
    raw = raw.reshape(-1, count := raw.shape[-1])
    arrays["mean"][count - 2 : count] = raw[:, -2:].mean(0)
    spreads = np.sqrt(np.mean((raw - arrays["mean"][:count]) ** 2, 0))
    arrays["stddev"][:count] = spreads / np.sqrt(np.mean(arrays["type_embedding"] ** 2))
    arrays["fitting.0.3.weight"] *= LARGEST_FORCE / np.abs(on_water(arrays, path).force).max()
    envmat.save_model(path, arrays)
    return arrays


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets nano.envmat and so on")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name, grade in GRADES.items():
        write_model(grade, path := options.folder / f"{name}.envmat", options.seed)
        print(path)


if __name__ == "__main__":
    main()
