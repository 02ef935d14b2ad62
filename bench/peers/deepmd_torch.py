"""DeePMD-kit's PyTorch back end. It has no em_deriv, so envmat leaves that out too."""

import os
from collections.abc import Iterator

from agreement import Comparison, descriptor_difference
from machine import Array
from ours import Envmat

# Its search holds several arrays of all pairs between centres and 27 copies of the frame.
BYTES_PER_PAIR = 27 * 7


def compare(ours: Envmat) -> Iterator[Comparison]:
    import torch
    from deepmd.pt.model.descriptor.env_mat import TRITON_AVAILABLE, prod_env_mat
    from deepmd.pt.utils.nlist import extend_input_and_build_neighbor_list

    m, w = ours.machine, ours.workload
    torch.set_num_threads(m.threads)
    given = {name: m.tensor(array) for name, array in ours.inputs.items()}
    atype = given["atype"][:, : w.nloc].long()
    results: dict[str, Array] = {}
    if w.cell is None:  # it takes no candidates, so both start from finished slots
        ours.time_compute("nlist")
        slots = m.tensor(ours.results["nlist"]).long().view(1, w.nloc, w.nnei)
        task, own = "em, rij, sw from slots", ours.time_compute("em rij sw", slots)
    else:
        m.require_memory(w.rows * w.nloc * BYTES_PER_PAIR * given["coord"].element_size())
        task, own = "em, rij, sw, nlist", ours.time_compute("em rij sw nlist")

    def step() -> None:
        if w.cell is None:
            coord, nlist = given["coord"], slots
        else:
            coord, _, results["mapping"], nlist = extend_input_and_build_neighbor_list(
                given["coord"], atype, w.rcut, w.sel, box=given["cell"]
            )
        results["em"], results["rij"], results["sw"] = prod_env_mat(
            coord, nlist, atype, given["davg"], given["dstd"], w.rcut, w.rcut_smth
        )
        results["nlist"] = nlist
        m.synchronize()

    for level, mode in enumerate(["eager", "Triton"] if m.gpu and TRITON_AVAILABLE else ["eager"]):
        os.environ["DP_TRITON_INFER"] = str(level)
        with torch.no_grad():
            theirs = m.microseconds(step)
        if "mapping" in results:
            nlist = results["nlist"].flatten(1)
            results["nlist"] = (
                results.pop("mapping").gather(1, nlist.clamp(0)).where(nlist >= 0, -1)
            )
        shaped = {name: a.reshape(ours.results[name].shape) for name, a in results.items()}
        yield Comparison(f"{task} ({mode})", theirs, own, descriptor_difference(ours, shaped))
