"""Finding a checkpoint's files, and presenting their tensors."""

import builtins
import contextlib
import errno
import os
import re
import resource
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from weir._weir import Tensor, from_file
from weir.checkpoint import _format
from weir.checkpoint._format import Data, Entry

SUFFIX = ".safetensors"
USUAL_NAME = "model" + SUFFIX
INDEX = ".index.json"

SHARD_NUMBER = r"-\d{5,}-of-\d{5,}(\.[0-9a-f]{8})?"
"""What a shard's name has before its suffix."""

_ATTEMPTS = 100

AnyPath = str | os.PathLike[str]


class Checkpoint(Mapping[str, Tensor]):
    """What open() returns. Its names are in the order of their bytes in the files.

    The files stay open for as long as this, or any of its tensors, is alive.
    """

    path: Path
    """The file or the index that was opened."""

    metadata: dict[str, str]
    """That of the header; for shards, that of all of them."""

    def __init__(self, path: AnyPath, *, cached: bool = False, blocking: bool = False) -> None:
        self._options = {"cached": cached, "blocking": blocking}
        for _ in range(_ATTEMPTS):  # A save may replace the files while they are being opened.
            version = _version(Path(path))
            self.path = version[0]
            try:
                self._add_all()
            except (FileNotFoundError, ValueError):
                if _version(Path(path)) == version:
                    raise
            else:
                if self.path.suffix != ".json" or _version(Path(path)) == version:
                    return
        raise OSError(errno.EBUSY, "saves keep replacing the checkpoint", os.fspath(path))

    def _add_all(self) -> None:
        self.metadata = {}
        self._tensors: dict[str, tuple[Data, Entry]] = {}
        if self.path.suffix != ".json":
            self._add(self.path, None)
            return
        shards = read_index(self.path)
        _allow_open_files(len(shards))
        for shard, names in sorted(shards.items()):
            try:
                self._add(self.path.parent / shard, names)
            except FileNotFoundError as error:
                message = f"a shard that {self.path} lists is missing"
                raise FileNotFoundError(errno.ENOENT, message, error.filename) from None

    def _add(self, path: Path, names: set[str] | None) -> None:
        with _reading(path) as (file, size):
            entries, metadata, offset, data_size = _format.read_header(file, size)
            if absent := names and names - entries.keys():
                raise ValueError(
                    f"it lacks {min(absent)!r:.200}, which {self.path.name} puts there"
                )
            data = Data(from_file(file, data_size, offset=offset, **self._options))
        data.bytes.set_name(str(path).encode(errors="replace").decode())
        self.metadata |= metadata
        self._tensors |= {n: (data, e) for n, e in entries.items() if names is None or n in names}

    def __getitem__(self, name: str) -> Tensor:
        data, entry = self._tensors[name]
        return data.view(entry)

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

    def __repr__(self) -> str:
        return f"<weir.checkpoint.Checkpoint of {len(self)} tensors in {self.path}>"


def open(path: AnyPath) -> Checkpoint:
    """Returns a read-only mapping from names to the tensors in a checkpoint, with `.metadata`.

    `path` is a safetensors file, an index of shards, or a model's folder. Only headers are read.
    Slicing or permuting a tensor reads nothing, and the result is a source for Stream.copy().

    Raises ValueError, with the file and the cause, if the checkpoint is damaged.
    """
    return Checkpoint(path)


def _locate(path: Path) -> Path:
    """A single file comes before an index, as in transformers. Saving relies on that order."""
    if path.is_dir():
        path /= _name_in(path)
    index = Path(f"{path}{INDEX}")
    return index if not os.path.lexists(path) and os.path.lexists(index) else path


def identity_of(path: Path) -> tuple[int, int] | None:
    """Gives what tells a file from others that have had its name."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns


def _version(path: Path) -> tuple[Path, tuple[int, int] | None]:
    found = _locate(path)
    return found, identity_of(found)


def _allow_open_files(shards: int) -> None:
    """Each shard keeps two descriptors. Together they are to take at most half of the limit."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < min(4 * shards, hard):
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(4 * shards, hard), hard))


def _name_in(folder: Path) -> str:
    files = sorted(each.name for each in folder.iterdir() if not each.name.startswith("."))
    names = {name.removesuffix(INDEX) for name in files if name.endswith((SUFFIX, SUFFIX + INDEX))}
    whole = sorted(name for name in names if not re.search(SHARD_NUMBER + r"\.\w+$", name))
    if USUAL_NAME in whole:
        return USUAL_NAME
    if len(whole) == 1:
        return whole[0]
    if whole:
        raise ValueError(f"{folder} has several checkpoints; name one of {', '.join(whole)}")
    cause = "the folder has no safetensors file"
    if names:
        cause = "the folder has shards, but no index of them"
    elif pickles := [name for name in files if name.endswith((".bin", ".pt", ".pth", ".ckpt"))]:
        cause += f", and weir does not read a pickle such as {pickles[0]}"
    raise FileNotFoundError(errno.ENOENT, cause, str(folder))


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[tuple[BinaryIO, int]]:
    """Gives a file and its size, and names it in a ValueError. It does not wait for a pipe."""
    try:
        with builtins.open(
            path, "rb", opener=lambda p, how: os.open(p, how | os.O_NONBLOCK)
        ) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise ValueError("it is not a regular file")
            os.set_blocking(file.fileno(), True)
            yield file, status.st_size
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def read_index(path: Path) -> dict[str, set[str]]:
    """Gives the names in each shard. A shard may be a link that leads elsewhere, as in a cache."""
    with _reading(path) as (file, size):
        if size > _format.HEADER_LIMIT:
            raise ValueError(f"it has {size} bytes, above the limit of {_format.HEADER_LIMIT}")
        text = file.read()
        _format.refuse_other_formats(text[:32])
        places = _format.parse_object(text, "it").get("weight_map")
        if not isinstance(places, dict) or not all(type(each) is str for each in places.values()):
            raise ValueError("it is no index: it needs a weight_map from tensors' names to files")
        shards: dict[str, set[str]] = {}
        for name, shard in places.items():
            shards.setdefault(shard, set()).add(name)
        for shard in shards:
            relative = PurePosixPath(shard)
            if relative.is_absolute() or ".." in relative.parts or not relative.parts:
                raise ValueError(f"it names {shard!r:.200}, which is not a file in its folder")
        return shards
