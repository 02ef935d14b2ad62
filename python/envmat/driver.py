"""A driver for dpdata, which imports this module through an entry point."""

import importlib.util
import os
from typing import Any

import numpy as np
from dpdata.driver import Driver

from .infer import DeepPot

__all__ = ["DPDriver"]


class DPDriver(Driver):  # type: ignore[misc, unused-ignore]
    """Labels a system's frames with energies, forces and virials. Keywords go to DeepPot."""

    def __init__(self, dp: str | os.PathLike[str] | DeepPot, **options: Any) -> None:
        self.dp = dp if isinstance(dp, DeepPot) else DeepPot(dp, **options)

    def label(self, data: dict[str, Any]) -> dict[str, Any]:
        names, known = np.array(data["atom_names"])[data["atom_types"]], self.dp.get_type_map()
        if missing := sorted(set(names) - set(known)):
            advice = (
                f"its types are {' '.join(known)}" if known else "give type_map, as it has none"
            )
            raise ValueError(f"the model has no {', '.join(missing)}; {advice}")
        cells = None if data.get("nopbc") else data["cells"]
        types = [known.index(name) for name in names]
        fparam = data.get("fparam") if self.dp.get_dim_fparam() else None
        aparam = data.get("aparam") if self.dp.get_dim_aparam() else None
        energies, forces, virials = self.dp.eval(
            data["coords"], cells, types, False, fparam, aparam
        )
        return data | {
            "energies": energies.ravel(),
            "forces": forces,
            "virials": virials.reshape(-1, 3, 3),
        }


# dpdata's default driver is "dp", which without DeePMD-kit could only fail.
for _name in (
    ["envmat"] if importlib.util.find_spec("deepmd") else ["envmat", "dp", "deepmd", "deepmd-kit"]
):
    Driver.register(_name)(DPDriver)
