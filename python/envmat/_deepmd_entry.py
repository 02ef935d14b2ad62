"""DeePMD-kit's PyTorch back end imports this module when it starts, as an entry point."""

import os

if os.environ.get("ENVMAT_DEEPMD", "0") not in ("", "0"):
    from .torch import patch_deepmd

    patch_deepmd()
