"""PyTorch operators: differentiable in coordinates and cell, and fit for torch.compile and for
CUDA graphs.

The first two derivatives in reverse mode run in the kernels. Higher ones, forward mode and
torch.func use slower formulas in PyTorch, and vmap makes one call for each member. torch.compile
takes the forward pass and the first derivative, as torch.ops.envmat.*.

The forward pass waits for the GPU to raise faults, except in a CUDA graph. Running out of memory
raises torch.OutOfMemoryError. The operators obey PyTorch's threads and deterministic mode. Autocast
and TF32 lower only the precision of your own products.
"""

from ._torch.calls import wait
from ._torch.functions import EnvMatrix, Slots, env_mat, search

__all__ = ["EnvMatrix", "Slots", "env_mat", "patch_deepmd", "search", "wait"]

# Pickles and checkpoints store this name, so it has to be the public one.
EnvMatrix.__module__ = Slots.__module__ = __name__


def patch_deepmd(enable: bool = True) -> None:
    """Makes DeePMD-kit's PyTorch back end use these operators, or its own again."""
    from ._deepmd.patch import patch

    patch(enable)
