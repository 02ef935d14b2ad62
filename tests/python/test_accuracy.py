"""Published models keep the bounds of docs/potentials.md far outside their training data."""

import functools

import numpy as np
import pytest
from ase.build import bulk
from potential_support import TOLERANCE, both_modes, potential, shared_model

pytestmark = [
    both_modes,
    pytest.mark.parametrize("backend", ["cpu", "cuda"]),
    pytest.mark.filterwarnings("ignore:.*sel:RuntimeWarning"),
]
OUTPUTS = ("atom_energy", "atom_virial")


def hard_frames(ntypes):
    """Perfect and shaken fcc, from its usual size to a third of it, and pairs down to 0.02 Å."""
    random = np.random.default_rng(0)
    crystals = [bulk("Cu", "fcc", a=a, cubic=True) for a in (4, 3.4, 3, 2.6, 2, 1.4)]
    frames = [
        (atoms.positions + random.normal(0, shake, (4, 3)), atoms.cell.array)
        for atoms in crystals
        for shake in (0, 0.02)
    ]
    for distance in (1, 0.7, 0.5, 0.35, 0.2, 0.1, 0.02):
        coord, way = crystals[0].positions.copy(), random.normal(size=3)
        coord[1] = coord[0] + distance * way / np.linalg.norm(way)
        frames.append((coord, crystals[0].cell.array))
    coord, cell = map(np.array, zip(*frames, strict=True))
    return coord, random.integers(ntypes, size=(len(frames), 4)), cell


@functools.cache
def exact(name):
    model = potential(shared_model(name), "reference")
    frames = hard_frames(len(model.sel))
    return frames, model(*frames, outputs=OUTPUTS)


def assert_within_bounds(result, expected, precision, frames=slice(None)):
    largest = np.abs(expected.force).max((1, 2)).clip(min=1)
    for output, scale in {"atom_energy": 1, "force": largest, "atom_virial": 10 * largest}.items():
        error = np.abs(getattr(result, output) - getattr(expected, output))
        worst = error.reshape(len(largest), -1).max(1) / scale
        assert worst[frames if output == "atom_energy" else ...].max() <= TOLERANCE[precision], (
            output
        )


def assert_real_frame_is_not_crowded(model, name):
    real = np.load(shared_model(name).with_name("expected.npz"))
    assert model(real["coord"], real["atype"], real.get("cell")).report.crowded_rows == 0


@pytest.mark.parametrize(
    "name",
    [
        "copper",
        "molybdenum_angular",
        "pbtio3",
        "water_radial",
        "methane_compressed",
        "water_attention",
        "alloy_attention",
    ],
)
def test_hard_frames_keep_the_bounds_and_real_ones_the_tables(name, precision, backend):
    model = potential(shared_model(name), backend, precision=precision)
    frames, expected = exact(name)
    result = model(*frames, outputs=OUTPUTS)
    assert result.report.crowded_rows > 0
    assert_within_bounds(result, expected, precision)
    assert_real_frame_is_not_crowded(model, name)


def test_dpa4c_keeps_the_bounds_on_hard_frames(precision, backend):
    """Its table serves any distance, so rows are crowded only for float32's sake. Where an atom has
    over 1e5 eV, float64 itself rounds by more than the bound, so only the derivatives are held."""
    model = potential(shared_model("dpa4c_air"), backend, precision=precision)
    frames, expected = exact("dpa4c_air")
    result = model(*frames, outputs=OUTPUTS)
    assert result.report.crowded_rows > 0 or precision == "float64"
    resolved = np.abs(expected.atom_energy).max(1) < 1e5
    assert resolved.sum() > len(resolved) / 2
    assert_within_bounds(result, expected, precision, resolved)
    assert_real_frame_is_not_crowded(model, "dpa4c_air")


def test_dpa4c_keeps_the_bounds_on_lone_atoms_and_dimers(precision, backend):
    """Each element is alone, and in dimers that run from 0.5 Å to beyond the cutoff."""
    atype = np.random.default_rng(0).permuted(np.tile(np.arange(118), (3, 1)), axis=1).T.copy()
    coord = np.multiply.outer(np.linspace(0.5, 6.2, 118), [[0, 0, 0], [0.6, 0, 0.8], [0, 40, 0]])
    result, expected = (
        potential(shared_model("dpa4c_air"), each, precision=precision)(
            coord, atype, outputs=OUTPUTS
        )
        for each in (backend, "reference")
    )
    assert_within_bounds(result, expected, precision)
