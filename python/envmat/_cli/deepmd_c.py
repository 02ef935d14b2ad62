"""Print the folder of libdeepmd_c.so, on which programs that were built for DeePMD-kit run."""

import argparse
from importlib import resources
from pathlib import Path


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.epilog = 'For example: LD_PRELOAD="$(envmat deepmd-c)/libdeepmd_c.so" dp_ipi water.json'


def run(options: argparse.Namespace) -> int:
    # After `pip install -e`, the library is not in the folder of the modules.
    library = Path(str(resources.files("envmat") / "deepmd_c" / "libdeepmd_c.so"))
    print(library.resolve(strict=True).parent)
    return 0
