"""Replacing a checkpoint so that, whatever happens, a reader finds the old one or the new.

Readers take `model.safetensors` if it is there, and else the shards that its index lists. New files
are written under hidden names and synced. New shards then get names that no index has listed. One
last rename or removal changes what a reader takes, and only after that are old files removed.
"""

import contextlib
import errno
import fcntl
import os
import re
import secrets
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from weir.checkpoint._open import INDEX, SHARD_NUMBER

_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # Some network file systems have no need of it.
            raise
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync_folder(folder.parent)


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Keeps other processes out. Whoever waited for a file that is now removed starts again."""
    while True:
        with path.open("ab") as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX)
            except OSError as error:
                if error.errno == errno.EDEADLK:  # It is none: another thread has that other lock.
                    time.sleep(0.05)
                    continue
                if error.errno not in _NO_LOCKS:
                    raise
            try:
                if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    continue
            except FileNotFoundError:
                continue
            try:
                yield
            finally:
                path.unlink(missing_ok=True)
            return


class Replacement:
    """The new files of the checkpoint at `path`, while they are written."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.index = path.with_name(path.name + INDEX)
        self._written: dict[Path, Path] = {}
        self._token = secrets.token_hex(4)
        self._remove(self._matching(rf"\.{re.escape(path.name)}\.[0-9a-f]{{8}}\.\d+\.partial"))
        stem, suffix = re.escape(path.stem), re.escape(path.suffix)
        self._old_shards = self._matching(stem + SHARD_NUMBER + suffix)

    def _matching(self, pattern: str) -> list[Path]:
        return [each for each in self._path.parent.iterdir() if re.fullmatch(pattern, each.name)]

    @staticmethod
    def _remove(paths: list[Path]) -> None:
        for path in paths:
            path.unlink(missing_ok=True)

    def shard(self, number: int, count: int) -> Path:
        """The first set of shards has the usual names."""
        tag = f".{self._token}" if self._old_shards or os.path.lexists(self.index) else ""
        return self._path.with_stem(f"{self._path.stem}-{number:05}-of-{count:05}{tag}")

    @contextlib.contextmanager
    def writing(self, final: Path) -> Iterator[BinaryIO]:
        """Gives a new file, with the permissions of the checkpoint that it replaces."""
        hidden = final.with_name(f".{self._path.name}.{self._token}.{len(self._written)}.partial")
        self._written[final] = hidden
        with hidden.open("x+b") as file:
            if old := next((each for each in (self._path, self.index) if each.exists()), None):
                with contextlib.suppress(PermissionError):  # The file system may have none.
                    os.fchmod(file.fileno(), stat.S_IMODE(old.stat().st_mode) | stat.S_IWUSR)
            yield file
            file.flush()
            os.fsync(file.fileno())

    def commit(self) -> None:
        """The file that was written last is the whole checkpoint, or its index."""
        folder = self._path.parent
        *shards, last = self._written
        for shard in shards:
            self._written[shard] = self._written[shard].replace(shard)
        if shards:
            _sync_folder(folder)
        hidden = self._written[last]
        self._written = {last: hidden}  # From here on, an index may list the shards.
        hidden.replace(last)
        _sync_folder(folder)
        outdated = self._path if shards else self.index
        if os.path.lexists(outdated):
            outdated.unlink()
            _sync_folder(folder)
        self._remove(self._old_shards)

    def discard(self) -> None:
        self._remove(list(self._written.values()))


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Replacement]:
    """One thread of a process at a time may be in here for a path."""
    with _locked(path.with_name(f".{path.name}.lock")):
        replacement = Replacement(path)
        try:
            yield replacement
            replacement.commit()
        except BaseException:
            replacement.discard()
            raise
