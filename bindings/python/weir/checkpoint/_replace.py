"""Replacing a checkpoint so that, whatever happens, a reader finds the old one or the new.

Readers take `model.safetensors` if it is there, and else the shards that its index lists. New files
are written under hidden names and synced. New shards then get names that no index has listed. One
last rename or removal changes what a reader takes, and only after that are old files removed.

Saves take turns by a lock. Where the file system has none, each removes only what cannot be part of
another save that is going on.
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

from weir.checkpoint._open import INDEX, SHARD_NUMBER, identity_of, read_index

_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL)

_ABANDONED = 24 * 3600
"""Without a lock, the seconds after which a file is taken to be left from a killed save."""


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
def _locked(path: Path) -> Iterator[bool]:
    """Keeps other processes out, and tells whether it could."""
    while True:  # Whoever waited for a file that is now removed starts again.
        with path.open("ab") as file:
            alone = True
            try:
                fcntl.lockf(file, fcntl.LOCK_EX)
            except OSError as error:
                if error.errno == errno.EDEADLK:  # It is none: another thread has that other lock.
                    time.sleep(0.05)
                    continue
                if error.errno not in _NO_LOCKS:
                    raise
                alone = False
            try:
                if not os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    continue
            except FileNotFoundError:
                continue
            try:
                yield alone
            finally:
                path.unlink(missing_ok=True)
            return


def _is_abandoned(path: Path) -> bool:
    try:
        return time.time() - path.lstat().st_mtime > _ABANDONED
    except FileNotFoundError:
        return False


class Replacement:
    """The new files of the checkpoint at `path`, while they are written."""

    def __init__(self, path: Path, *, alone: bool) -> None:
        self._path = path
        self._alone = alone
        self.index = path.with_name(path.name + INDEX)
        self._written: dict[Path, Path] = {}
        self._token = secrets.token_hex(4)
        self._remove(self._left_over(rf"\.{re.escape(path.name)}\.[0-9a-f]{{8}}\.\d+\.partial"))
        self._shards = re.escape(path.stem) + SHARD_NUMBER + re.escape(path.suffix)
        self._old_shards = self._left_over(self._shards)
        self._old = {each: identity_of(each) for each in (path, self.index)}

    def _left_over(self, pattern: str) -> list[Path]:
        found = [each for each in self._path.parent.iterdir() if re.fullmatch(pattern, each.name)]
        return found if self._alone else list(filter(_is_abandoned, found))

    def _listed_shards(self) -> list[Path]:
        """Those of the present index that a save to this path may have written."""
        try:
            names = read_index(self.index)
        except (OSError, ValueError):
            return []
        return [self._path.with_name(each) for each in names if re.fullmatch(self._shards, each)]

    @staticmethod
    def _remove(paths: list[Path]) -> None:
        for path in paths:
            path.unlink(missing_ok=True)

    def shard(self, number: int, count: int) -> Path:
        """The first set of shards has the usual names."""
        is_first = self._alone and not self._old_shards and not os.path.lexists(self.index)
        tag = "" if is_first else f".{self._token}"
        return self._path.with_stem(f"{self._path.stem}-{number:05}-of-{count:05}{tag}")

    @contextlib.contextmanager
    def writing(self, final: Path) -> Iterator[BinaryIO]:
        """Gives a new file, with the permissions of the checkpoint that it replaces."""
        hidden = final.with_name(f".{self._path.name}.{self._token}.{len(self._written)}.partial")
        self._written[final] = hidden
        with hidden.open("x+b") as file:
            if old := next((each for each in (self._path, self.index) if each.exists()), None):
                # The file system may have none, and without a lock another save may remove it.
                with contextlib.suppress(PermissionError, FileNotFoundError):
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
        listed = [] if self._alone else self._listed_shards()
        hidden.replace(last)
        _sync_folder(folder)
        outdated = self._path if shards else self.index
        is_old = self._alone or identity_of(outdated) == self._old[outdated]
        if is_old and os.path.lexists(outdated):
            outdated.unlink(missing_ok=True)
            _sync_folder(folder)
        if shards or not os.path.lexists(self.index):
            self._remove(self._old_shards + listed)

    def discard(self) -> None:
        self._remove(list(self._written.values()))


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Replacement]:
    """One thread of a process at a time may be in here for a path."""
    with _locked(path.with_name(f".{path.name}.lock")) as alone:
        replacement = Replacement(path, alone=alone)
        try:
            yield replacement
            replacement.commit()
        except BaseException:
            replacement.discard()
            raise
