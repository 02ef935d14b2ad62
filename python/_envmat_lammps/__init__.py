"""Tells LAMMPS's wheel where the plugin is. Each start of `lmp` imports this, so it stands outside
the package, which would load NumPy."""

import os
import sys
from importlib import resources
from pathlib import Path

MISSING = (
    "envmat was installed without its LAMMPS plugin. To get pair_style envmat, install it "
    "again with a C++ compiler at hand, and without --no-build-isolation."
)


def find_plugin() -> Path:
    # After `pip install -e`, the plugin is not in the folder of this file.
    return Path(str(resources.files(__name__) / "envmatplugin.so"))


def append_path(variable: str, folder: Path) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, [os.environ.get(variable), str(folder)]))


def plugin_folder() -> str:
    if not (plugin := find_plugin()).exists():
        print(MISSING, file=sys.stderr)
    return str(plugin.parent)
