"""envmat-lmp: becomes LAMMPS, with envmat's styles and suffix.

The wheel's own `lmp` first imports every package that has a plugin, and DeePMD-kit then imports
TensorFlow and PyTorch."""

import importlib.util
import os
import shutil
import signal
import sys
from importlib import metadata
from pathlib import Path

from . import MISSING, append_path, find_plugin

_SUFFIX = "envmat"


def _program() -> str | None:
    """That of the LAMMPS wheel, or else of conda or of a module in PATH."""
    package = importlib.util.find_spec("lammps")
    if package and package.origin and (own := Path(package.origin).with_name("lmp")).exists():
        for mpich in metadata.distributions(name="mpich"):
            for file in mpich.files or ():
                if file.match("libmpi.so.??"):
                    append_path("LD_LIBRARY_PATH", Path(file.locate()).parent.resolve())
        return str(own)
    return shutil.which("lmp", path=Path(sys.executable).parent) or shutil.which("lmp")


def with_suffix(arguments: list[str]) -> list[str]:
    """LAMMPS heeds only its last -suffix, which may name two."""
    given = [k for k, word in enumerate(arguments[:-1]) if word in ("-sf", "-suffix")]
    if not given:
        return ["-suffix", _SUFFIX, *arguments]
    first = given[-1] + 1
    if arguments[first] == "hybrid" and _SUFFIX not in arguments[first + 1 : first + 3]:
        sys.exit("envmat-lmp: LAMMPS takes two suffixes at most, and envmat needs one of them")
    if arguments[first] in ("hybrid", _SUFFIX):
        return arguments
    return [*arguments[:first], "hybrid", _SUFFIX, *arguments[first:]]


def main() -> None:
    if not (plugin := find_plugin()).exists():
        sys.exit(MISSING)
    if not (program := _program()):
        sys.exit("envmat-lmp: there is no LAMMPS. Install envmat with its extra [lammps]")
    append_path("LAMMPS_PLUGIN_PATH", plugin.parent)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(program, [program, *with_suffix(sys.argv[1:])])
