"""How `envmat test` sets a model's results against labels, for an energy and for other values."""

from typing import Any

import numpy as np

from .._datasets.frames import Array, Frames
from .._property import Property
from .._results import Evaluation

Pairs = dict[str, tuple[Array, Array]]  # for each quantity, the labels and the model's values


class Energies:
    def __init__(self) -> None:
        self.labels = {"energy": 1, "force": 3, "virial": 9}
        self.outputs: tuple[str, ...] = ()
        # Names and units, by DeePMD-kit's abbreviations.
        self.quantities = {
            "e": ("energy", "eV"),
            "ea": ("energy/atom", "eV"),
            "f": ("force", "eV/Å"),
            "v": ("virial", "eV"),
            "va": ("virial/atom", "eV"),
            "s": ("stress", "eV/Å³"),
        }
        self.plotted: tuple[str, ...] = ("ea", "f", "va")
        self.columns = {"rmse_f": "force RMSE", "error_ea": "energy/atom"}
        self.lacking = "energy, force or virial; for names such as REF_energy"

    def pairs(self, frames: Frames, result: Evaluation) -> Pairs:
        """Virtual atoms count nowhere, and only a periodic frame has a virial."""
        labels, real, pairs = frames.labels, frames.atype >= 0, {}
        atoms = frames.sums(real).clip(min=1)[:, None]
        if "energy" in labels:
            pairs["e"] = labels["energy"], result.energy[:, None]
            pairs["ea"] = pairs["e"][0] / atoms, pairs["e"][1] / atoms
        if "force" in labels:
            pairs["f"] = labels["force"][real], result.force[real]
        if "virial" in labels:
            label, value = labels["virial"], result.virial.reshape(-1, 9)
            volume = np.abs(np.linalg.det(frames.cell.astype(float)))[:, None]
            for key, divisor in {"v": np.ones_like(volume), "va": atoms, "s": -volume}.items():
                rows = frames.pbc.any(1) & (divisor[:, 0] != 0)
                pairs[key] = label[rows] / divisor[rows], value[rows] / divisor[rows]
        return pairs

    def by_frame(self, frames: Frames, result: Evaluation) -> dict[str, Any]:
        """Those of the `columns` that have labels."""
        labels, real, found = frames.labels, frames.atype >= 0, {}
        if "force" in labels:
            found["rmse_f"] = _root_mean(frames, result.force - labels["force"], real)
        if "energy" in labels:
            found["error_ea"] = (result.energy - labels["energy"][:, 0]) / frames.sums(real).clip(
                min=1
            )
        return found


class Values:
    """Only the selected atoms count."""

    def __init__(self, model: Property) -> None:
        name, self._model = model.name, model
        self.labels = dict.fromkeys(("value", "atom_value"), model.nvalues)
        self.outputs: tuple[str, ...] = ("atom_value",)
        self.quantities = {"t": (name, ""), "ta": (f"{name}/atom", ""), "a": (f"atom_{name}", "")}
        self.plotted: tuple[str, ...] = ("t", "a")
        self.columns = {"rmse_a": "atoms' RMSE", "rmse_t": "total's RMSE"}
        self.lacking = f"{name} or atomic_{name}; for names such as REF_{name}"
        self.selected: tuple[int, ...] = ()
        """Among the data's types."""

    def pairs(self, frames: Frames, result: Evaluation) -> Pairs:
        labels, chosen, pairs = frames.labels, np.isin(frames.atype, self.selected), {}
        if "value" in labels:
            pairs["t"] = labels["value"], result.value
        if "value" in labels and not self._model.intensive:
            atoms = frames.sums(chosen).clip(min=1)[:, None]
            pairs["ta"] = labels["value"] / atoms, result.value / atoms
        if "atom_value" in labels:
            pairs["a"] = labels["atom_value"][chosen], result.atom_value[chosen]
        return pairs

    def by_frame(self, frames: Frames, result: Evaluation) -> dict[str, Any]:
        labels, chosen, found = frames.labels, np.isin(frames.atype, self.selected), {}
        if "atom_value" in labels:
            found["rmse_a"] = _root_mean(frames, result.atom_value - labels["atom_value"], chosen)
        if "value" in labels:
            found["rmse_t"] = np.sqrt(np.square(result.value - labels["value"]).mean(1))
        return found


def _root_mean(frames: Frames, errors: Array, counted: Array) -> Any:
    squares = np.square(errors).mean(1) * counted
    return np.sqrt(frames.sums(squares) / frames.sums(counted).clip(min=1))
