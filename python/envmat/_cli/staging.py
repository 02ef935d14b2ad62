"""Results appear whole or not at all."""

import contextlib
import signal
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path


@contextlib.contextmanager
def staged(folder: Path, outdated: Iterable[str] = ()) -> Iterator[Path]:
    """Gives an empty folder. If the block succeeds, its files move to `folder`, where those
    named in `outdated` are removed."""
    nearby = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearby.is_dir():
        raise NotADirectoryError(f"{nearby} is not a folder")
    with tempfile.TemporaryDirectory(prefix=".envmat-", dir=nearby) as name:
        yield Path(name)
        stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        handlers = {number: signal.signal(number, signal.SIG_IGN) for number in stops}
        try:
            folder.mkdir(parents=True, exist_ok=True)
            new = {path.name for path in Path(name).iterdir()}
            for file in new:
                Path(name, file).replace(folder / file)
            for file in set(outdated) - new:
                (folder / file).unlink(missing_ok=True)
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
