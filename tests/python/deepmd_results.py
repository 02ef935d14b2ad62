"""What the real DeePMD-kit computes is kept beside the made models, for later runs. It is computed
again when any input or any installed package changes. Nothing that runs envmat belongs here."""

import functools
import hashlib
import json
import platform
import shutil
import tempfile
import time
from pathlib import Path

from support import MADE, deepmd_environment, installed_file, run

RESULTS = MADE / "results"
UNUSED_SECONDS = 30 * 86400  # after which a result goes


@functools.cache
def installation():
    packages = installed_file("deepmd-kit", "").glob("*.dist-info")
    return [platform.machine(), platform.python_version(), *sorted(path.name for path in packages)]


def digest_of(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def contents(folders):
    """Each file's digest, by its folder's number and its name there."""
    return {
        f"{number}/{path.relative_to(folder)}": digest_of(path)
        for number, folder in enumerate(folders)
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    }


def placeless(word, folders):
    for number, folder in enumerate(folders):
        if isinstance(word, Path) and word.is_relative_to(folder):
            return f"{number}/{word.relative_to(folder)}"
    return digest_of(word) if isinstance(word, Path) else str(word)


def keep(value, folders, before, entry):
    """The entry appears whole or not at all."""
    RESULTS.mkdir(parents=True, exist_ok=True)
    for old in RESULTS.glob("[0-9a-f]*"):
        if old.stat().st_mtime < time.time() - UNUSED_SECONDS:
            shutil.rmtree(old, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=RESULTS) as temporary:
        new = Path(temporary, "entry")
        for number in range(len(folders)):
            (new / str(number)).mkdir(parents=True)
        for name, _ in contents(folders).items() - before.items():
            number, within = name.split("/", 1)
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(folders[int(number)] / within, new / name)
        (new / "value.json").write_text(json.dumps(value))
        if not entry.exists():
            new.rename(entry)


def remembered(work, folder, *words):
    """Calls `work`, or gives back the files that it wrote and its value, which must suit JSON.

    It may read and write in `folder`. The words say all else that it depends on. A Path among them
    stands for the file's content, or for one more such folder."""
    folders = [folder, *(word for word in words if isinstance(word, Path) and word.is_dir())]
    folders = list(dict.fromkeys(folders))
    before = contents(folders)
    key = json.dumps([installation(), before, [placeless(word, folders) for word in words]])
    entry = RESULTS / hashlib.sha256(key.encode()).hexdigest()
    if not entry.exists():
        keep(value := work(), folders, before, entry)
        return value
    entry.touch()
    for number, own in enumerate(folders):
        shutil.copytree(entry / str(number), own, dirs_exist_ok=True)
    return json.loads((entry / "value.json").read_text())


def run_with_deepmd(folder, *command):
    """A program that uses DeePMD-kit alone, and reads only `folder` and the Paths that it gets."""
    remembered(lambda: run(*command, cwd=folder, **deepmd_environment()).stdout, folder, *command)
