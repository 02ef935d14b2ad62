"""A calculator for ASE."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import BaseCalculator, PropertyNotImplementedError, all_changes
from ase.outputs import Properties, all_outputs
from ase.stress import full_3x3_to_voigt_6_stress

from ._arrays import Array
from ._elements import Elements
from ._potential import DEVIATIONS, ModelFiles, Potential, as_potential

__all__ = ["Calculator"]

# What is computed only on request, with the outputs that it needs.
_FURTHER = {"energies": ["atom_energy"], "stresses": ["atom_virial"]}
_FURTHER |= dict.fromkeys(DEVIATIONS, [*DEVIATIONS])


class Calculator(BaseCalculator):
    """Runs a model file, a list of them, or a Potential; docs/simulations.md has the details.

    Further keywords go to Potential.
    """

    implemented_properties = ["energy", "free_energy", "forces", "virial", "stress", *_FURTHER]

    def __init__(
        self,
        model: ModelFiles | Potential,
        *,
        names: Mapping[str, str | int] | None = None,
        relative: float | None = None,
        relative_virial: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        self.potential = as_potential(model, options)
        self._elements = Elements(self.potential, names)
        self._levels = relative, relative_virial
        self._state: dict[str, Array] = {}

    def _get_name(self) -> str:
        return "envmat"

    def _inputs(self, atoms: Atoms) -> dict[str, Array]:
        """All that the results depend on."""
        inputs: dict[str, Array] = {"positions": atoms.positions, "numbers": atoms.numbers}
        inputs |= {"cell": atoms.cell.array, "pbc": atoms.pbc}
        if self.potential.nfparam:
            inputs["fparam"] = atoms.info.get("fparam")
        if self.potential.naparam:
            inputs["aparam"] = atoms.arrays.get("aparam", atoms.info.get("aparam"))
        return inputs | {"charge_spin": atoms.info.get("charge_spin")}

    def check_state(self, atoms: Atoms, tol: float = 0) -> list[str]:
        """ASE's own check misses the parameters, and takes as long as a small frame does."""
        if self.atoms is None or not self._state:
            return list(all_changes)
        now = self._inputs(atoms)
        before: dict[str, Array] = dict.fromkeys(now) | self._state  # an old pickle has fewer
        return [name for name, a in now.items() if not np.array_equal(a, before[name])]

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] = ("energy",),
        system_changes: Sequence[str] = all_changes,
    ) -> None:
        atoms = self.atoms if atoms is None else atoms
        if atoms is None:
            raise ValueError("the calculator has seen no atoms yet")
        if self.check_state(atoms):
            self.results = {}
        given: dict[str, Array] = {
            n: a if a is None else np.array(a) for n, a in self._inputs(atoms).items()
        }
        volume = abs(np.linalg.det(given["cell"])) if given["pbc"].any() else 0
        if not volume and {"stress", "stresses"} & set(properties):
            raise PropertyNotImplementedError("stress needs periodicity, and three cell vectors")
        if self.potential.nmembers == 1 and set(DEVIATIONS) & set(properties):
            raise PropertyNotImplementedError("a deviation needs a list of two or more models")
        aparam = given.get("aparam")
        if aparam is not None and self.potential.naparam == 1:
            aparam = np.broadcast_to(aparam.reshape(-1, 1), (len(atoms), 1))
        r = self.potential(
            given["positions"],
            self._elements.types(given["numbers"]),
            given["cell"],
            given["pbc"],
            fparam=given.get("fparam"),
            aparam=aparam,
            charge_spin=given["charge_spin"],
            outputs=[name for wanted in properties for name in _FURTHER.get(wanted, ())],
            relative=self._levels[0],
            relative_virial=self._levels[1],
        )
        found = {"energy": float(r.energy), "free_energy": float(r.energy), "forces": r.force}
        found |= {"virial": r.virial, "energies": r.atom_energy}
        found |= {name: getattr(r, name) for name in DEVIATIONS}
        for name, virial in {"stress": r.virial, "stresses": r.atom_virial}.items():
            if volume and virial is not None:
                found[name] = full_3x3_to_voigt_6_stress(virial) / -volume
        self.results.update({name: value for name, value in found.items() if value is not None})
        self.atoms, self._state = atoms.copy(), given

    def export_properties(self) -> Properties:
        return Properties({name: v for name, v in self.results.items() if name in all_outputs})

    def reset(self) -> None:
        self.atoms, self.results = None, {}
