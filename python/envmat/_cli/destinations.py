"""Where the commands write single files.

A pipe, a terminal or an open descriptor is written into, and a link is followed. A plain file
appears whole or not at all, and takes the place only of an empty one or of an earlier result.
"""

import contextlib
import filecmp
import itertools
import os
import shutil
import signal
import stat
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from .._datasets.frames import InputError, complain


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    stops = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in stops}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def errors_named(shown: Path, *hidden: Path) -> Iterator[None]:
    """The system's errors name the user's path in place of a `hidden` one or of none. Without
    `hidden`, they all do."""
    try:
        yield
    except OSError as error:
        name = error.filename
        ours = not hidden or not name or any(Path(name).is_relative_to(path) for path in hidden)
        if isinstance(error, BrokenPipeError) or not ours:
            raise
        raise InputError(f"{shown}: {error.strerror or error}") from error


def _descriptor(path: Path) -> int | None:
    """The number behind a name such as /dev/stdout. Opening that name anew would empty the file
    that the shell has redirected it to."""
    for _ in range(40):  # the system's own limit
        if path.name.isdigit() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _same_file(first: Path, second: Path) -> bool:
    try:
        return first.samefile(second)
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)


class Destination:
    """It is checked when it is made, which should be before the work starts.

    `is_result` tells whether an open file is one that this option wrote. With `keep`, an earlier
    result that differs stays under a numbered name.
    """

    def __init__(
        self,
        option: str,
        path: Path,
        is_result: Callable[[BinaryIO], bool],
        used: Iterable[Path],
        keep: bool = False,
    ) -> None:
        self.path, self._named = path, f"{option} {path}".lstrip()
        self._is_result, self._keep = is_result, keep
        with errors_named(path):
            self._descriptor = 1 if str(path) == "-" else _descriptor(path)
            status = self._status()
            kind = stat.S_IFMT(status.st_mode) if status else stat.S_IFREG
            self.is_stream = self._descriptor is not None or kind in (stat.S_IFIFO, stat.S_IFCHR)
            self.is_stdout = self._descriptor == 1
            with contextlib.suppress(OSError):
                self.is_stdout |= bool(status and os.path.samestat(status, os.fstat(1)))
            if kind == stat.S_IFDIR:
                raise InputError(f"{self._named}: that is a folder")
            if kind != stat.S_IFREG and not self.is_stream:
                raise InputError(f"{self._named}: that is a disk or a socket, not a file")
            if kind == stat.S_IFREG and any(_same_file(path, other) for other in used):
                raise InputError(f"{self._named} would replace a file that this command uses")
            if not self.is_stream:
                self._check_free()
                self.nearest_folder()

    def _status(self) -> os.stat_result | None:
        with contextlib.suppress(FileNotFoundError):
            return os.stat(self.path if self._descriptor is None else self._descriptor)
        return None

    def _check_free(self) -> None:
        if (status := self._status()) is None:
            return
        advice = "remove it, or choose another name"
        free = stat.S_ISREG(status.st_mode)
        if free and status.st_size:
            with self.path.open("rb") as file:
                free = self._is_result(file)
        if not free:
            raise InputError(f"{self._named} exists, and this command did not write it; {advice}")
        if not status.st_mode & 0o222 or not os.access(self.path, os.W_OK):
            raise InputError(f"{self._named} is protected against writing; {advice}")

    def nearest_folder(self) -> Path:
        folder = next(p for p in Path(os.path.realpath(self.path)).parents if p.exists())
        if not os.access(folder, os.W_OK):
            raise InputError(f"{self._named}: there is no permission to write in {folder}")
        return folder

    @contextlib.contextmanager
    def writing(self) -> Iterator[Callable[[bytes], None]]:
        """Gives a function that writes. A plain file appears only if the block succeeds."""
        with contextlib.ExitStack() as stack:
            with errors_named(self.path):
                if self._descriptor is not None:
                    sys.stdout.flush()
                    target: int | Path = os.dup(self._descriptor)
                elif self.is_stream:
                    target = self.path
                else:
                    folder = tempfile.TemporaryDirectory("", ".envmat-", self.nearest_folder())
                    target = staged = Path(stack.enter_context(folder), "result")
                file = stack.enter_context(open(target, "wb", buffering=0))

            def write(content: bytes) -> None:
                with errors_named(self.path):
                    rest = memoryview(content)
                    while rest:
                        rest = rest[os.write(file.fileno(), rest) :]

            yield write
            with errors_named(self.path):
                file.close()
                if not self.is_stream:
                    with uninterrupted():
                        self._publish(staged)

    def write(self, content: bytes) -> None:
        with self.writing() as write:
            write(content)

    def _publish(self, staged: Path) -> None:
        self._check_free()
        target = Path(os.path.realpath(self.path))
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists():
            shutil.copymode(target, staged)
            if self._keep and target.stat().st_size and not filecmp.cmp(target, staged, False):
                names = (Path(f"{target}.~{k}~") for k in itertools.count(1))
                kept = next(name for name in names if not os.path.lexists(name))
                shutil.copy2(target, kept)
                complain(f"the earlier {self.path} was different, and is kept as {kept}")
        staged.replace(target)
