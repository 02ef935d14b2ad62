"""envmat-read: writes a model file of DeePMD-kit to standard output as a .envmat file.

The LAMMPS plugin and libdeepmd_c.so start this program. It stands outside the package, so that a
model which is in the cache needs no NumPy."""

import argparse
import hashlib
import importlib.util
import sys
import tempfile
from pathlib import Path

from . import cache

MOST_CACHED_BYTES = 1 << 30  # of a source, which takes a second to hash


def _key(path: Path) -> str | None:
    """Covers the readers' code too, so that an upgrade never meets an old conversion."""
    package = importlib.util.find_spec("envmat")
    if not (package and package.origin and path.is_file()):
        return None
    if path.stat().st_size > MOST_CACHED_BYTES:
        return None
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    folder = Path(package.origin).parent
    for source in [folder / "_model.py", *sorted(folder.glob("_convert/**/*.py"))]:
        digest.update(source.read_bytes())
    return digest.hexdigest()


def _convert(path: Path) -> bytes:
    from envmat._model import load_model

    model = load_model(path)
    with tempfile.TemporaryDirectory() as folder:
        model.save(saved := Path(folder, "model"))
        return saved.read_bytes()


def _read(path: Path) -> bytes:
    key = _key(path)
    if key and (content := cache.find(key)):
        return content
    content = _convert(path)
    if key and key == _key(path):  # a training run may have replaced the file meanwhile
        cache.keep(key, content)
    return content


def main() -> int:
    parser = argparse.ArgumentParser(prog="envmat-read", description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("name", nargs="?", help="what messages call it")
    options = parser.parse_args()
    try:
        sys.stdout.buffer.write(_read(options.model))
    except (OSError, ValueError, MemoryError) as error:
        message = str(error) or f"{options.model}: there is not enough memory to read it"
        print(
            message.replace(str(options.model), options.name or str(options.model)), file=sys.stderr
        )
        return 1
    return 0
