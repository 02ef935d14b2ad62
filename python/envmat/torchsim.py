"""A model for TorchSim, which runs or relaxes many systems together.

Its autobatchers sort, split and drop systems, so a system's own parameters lie in its state.
"""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch_sim as ts
from ase import Atoms
from torch import Tensor
from torch_sim.models.interface import ModelInterface

from ._arrays import Array
from ._elements import Elements
from ._engine import count_gpus
from ._potential import ModelFiles, Potential, as_potential

__all__ = ["Model", "with_parameters"]

# Later releases keep any tensor with its systems or atoms. In 0.3, a state's class has to list it.
_HAS_EXTRAS = hasattr(ts.SimState, "system_extras")
_OF_SYSTEMS, _OF_ATOMS = "_system_attributes", "_atom_attributes"
_SCOPES = {"fparam": _OF_SYSTEMS, "aparam": _OF_ATOMS, "charge_spin": _OF_SYSTEMS}


class Model(ModelInterface):  # type: ignore[misc, unused-ignore]
    """Runs a model file or a Potential; docs/simulations.md has the details.

    `device` and `dtype` are those of TorchSim's state. `fparam` holds for all systems that have
    none of their own. Further keywords go to Potential.
    """

    def __init__(
        self,
        model: ModelFiles | Potential,
        *,
        device: torch.device | str | int | None = None,
        dtype: torch.dtype = torch.float64,
        names: Mapping[str, str] | None = None,
        fparam: Array = None,
        **options: Any,
    ) -> None:
        super().__init__()
        self.potential = as_potential(model, options)
        if device is None:
            device = _default_device() if self.potential.runs_on_gpus else "cpu"
        self._device = torch.device(device)
        self._dtype = dtype
        self._compute_forces = self._compute_stress = True
        self._memory_scales_with = "n_atoms"
        self._elements = Elements(self.potential, names)
        self.fparam = _shared(fparam)
        self._seen: tuple[Tensor, Tensor, Array] | None = None
        self._expected: set[str] = set()  # the parameters that earlier states had

    def state(self, systems: Atoms | Sequence[Atoms]) -> Any:
        """TorchSim's state for ASE's atoms, with their fparam, aparam and charge_spin."""
        systems = [systems] if isinstance(systems, Atoms) else list(systems)
        found = {
            "fparam": [atoms.info.get("fparam") for atoms in systems],
            "aparam": [atoms.arrays.get("aparam") for atoms in systems],
            "charge_spin": [atoms.info.get("charge_spin") for atoms in systems],
        }
        tensors = {}
        for name, width in self._widths().items():
            if not width or all(values is None for values in found[name]):
                continue
            rows = []
            for k, (atoms, values) in enumerate(zip(systems, found[name], strict=True)):
                count = len(atoms) if name == "aparam" else 1
                if values is None or np.size(values) != count * width:
                    raise ValueError(f"system {k} needs {name} too, with {count * width} numbers")
                rows.append(np.reshape(values, (count, width)))
            tensors[name] = torch.tensor(np.vstack(rows), dtype=torch.float64, device=self._device)
        return _holding(ts.io.atoms_to_state(systems, self._device, self._dtype), tensors)

    def _widths(self) -> dict[str, int]:
        """Parameters of no width are dropped. charge_spin is passed on, to be used or refused."""
        return {
            "fparam": self.potential.nfparam,
            "aparam": self.potential.naparam,
            "charge_spin": 2,
        }

    def _systems(self, state: Any) -> tuple[Tensor, Array]:
        """The types and each system's number of atoms, which seldom change from step to step."""
        now = torch.stack([state.atomic_numbers, state.system_idx])
        if not self._seen or self._seen[0].device != now.device or not self._seen[0].equal(now):
            numbers, system = now.cpu().numpy()
            if (np.diff(system) < 0).any():
                raise ValueError("the atoms must be in the order of their system_idx")
            types = torch.as_tensor(self._elements.types(numbers), device=now.device)
            self._seen = now, types, np.bincount(system, minlength=len(state.cell))
        return self._seen[1:]

    def _parameters_of(self, state: Any) -> dict[str, Array]:
        own = _parameters(state)
        if not _HAS_EXTRAS:  # a default must not stand in for what TorchSim has dropped
            self._expected |= own.keys()
            if lost := self._expected - own.keys():
                raise ValueError(
                    f"this state has lost its {min(lost)}; with this release of TorchSim, wrap the "
                    "integrator or optimizer, as in envmat.torchsim.with_parameters(ts.nve)"
                )
        widths = self._widths()
        rows = {name: t.reshape(len(t), -1) for name, t in own.items() if widths[name]}
        return {"fparam": _shared(self.fparam), **rows}

    def forward(self, state: Any, **_: object) -> dict[str, Tensor]:
        """The energy and stress of each system, and the forces on all atoms."""
        types, natoms = self._systems(state)
        cell = state.row_vector_cell.detach()
        r = self.potential(
            state.positions, types, cell, state.pbc, natoms=natoms, **self._parameters_of(state)
        )
        volume = (torch.linalg.cross(cell[:, 0], cell[:, 1]) * cell[:, 2]).sum(1).abs()
        # A system without a cell has no stress.
        stress = (r.virial + r.virial.mT) * torch.where(volume > 0, -0.5 / volume, 0)[:, None, None]
        results = {"energy": r.energy, "forces": r.force, "stress": stress}
        return {name: values.to(self._dtype) for name, values in results.items()}


def with_parameters(method: Callable[..., Any]) -> Callable[..., Any]:
    """An integrator or optimizer of TorchSim 0.3 whose states keep their parameters.
    Releases that have extras need no help, and get `method` back."""
    if _HAS_EXTRAS:
        return method

    def keeping(*arguments: Any, **options: Any) -> tuple[Any, Any]:
        start, step = method(*arguments, **options)
        return lambda state, *a, **k: _holding(start(state, *a, **k), _parameters(state)), step

    return keeping


def _default_device() -> str:
    """A GPU that is there but unusable must not become a slow run on the CPU."""
    try:
        if not count_gpus():
            return "cpu"
        if not torch.cuda.is_available():
            raise RuntimeError(f"there is a GPU, but PyTorch {torch.__version__} cannot use it")
    except RuntimeError as error:
        raise RuntimeError(f"{error}; to run on the CPU, give device='cpu'") from error
    return "cuda"


def _shared(fparam: Array) -> Array:
    if fparam is not None and len(shape := np.shape(fparam)) > 1 and shape[0] > 1:
        raise ValueError(
            "fparam has a row for each system, but TorchSim may reorder the systems; put each row "
            "into atoms.info['fparam'], and give TorchSim model.state(list_of_atoms)"
        )
    if fparam is None:
        return None
    return fparam.reshape(-1) if hasattr(fparam, "reshape") else np.ravel(fparam)


def _parameters(state: Any) -> dict[str, Tensor]:
    return {name: t for name in _SCOPES if (t := getattr(state, name, None)) is not None}


def _holding(state: Any, tensors: Mapping[str, Tensor]) -> Any:
    if _HAS_EXTRAS:
        for name, tensor in tensors.items():
            (state.atom_extras if name == "aparam" else state.system_extras)[name] = tensor
    elif tensors and not _parameters(state):
        base: Any = type(state)
        return _listing(base, tuple(tensors))(**vars(state), **tensors)
    return state


@functools.cache
def _listing(base: type, names: tuple[str, ...]) -> type:
    """A subclass of a state, with fields that go with its systems and its atoms."""
    scopes = {
        scope: getattr(base, scope) | {name for name in names if _SCOPES[name] == scope}
        for scope in (_OF_SYSTEMS, _OF_ATOMS)
    }
    fields = [(name, Tensor, dataclasses.field(kw_only=True)) for name in names]
    return dataclasses.make_dataclass(base.__name__, fields, bases=(base,), namespace=scopes)
