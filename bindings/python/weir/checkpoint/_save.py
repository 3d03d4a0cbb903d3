"""weir.checkpoint.save: laying tensors out in files, and writing those now or in the background."""

import contextlib
import itertools
import json
import logging
import math
import os
import threading
import traceback
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Literal, NamedTuple, overload

from weir._errors import name_argument
from weir._weir import Device, Tensor, empty, from_file
from weir.checkpoint._format import METADATA, Data, Entry, encode_header, type_of, type_of_packed
from weir.checkpoint._memory import available_bytes
from weir.checkpoint._open import INDEX, SUFFIX, USUAL_NAME, AnyPath
from weir.checkpoint._replace import make_folder, replacing
from weir.checkpoint._tensors import Given, Pair, copy_all, describe, examine, gc_paused

_SPARE = 0.2
"""The share of the available memory that a host copy must leave."""


class _Shard(NamedTuple):
    header: bytes
    size: int
    parts: dict[str, tuple[Entry, Given]]


_Fill = Callable[[int, Tensor], None]
"""Copies the data of the shard with this index to a tensor of bytes."""


class _State:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.latest: dict[Path, threading.Event] = {}  # The end of each path's newest save.
        self.kept: tuple[Tensor, threading.Event] | None = None  # A host copy, and when it is free.


_state = _State()
os.register_at_fork(after_in_child=lambda: _State.__init__(_state))


@overload
def save(
    path: AnyPath,
    tensors: Mapping[str, Any],
    metadata: Mapping[str, str] | None = None,
    *,
    shard_bytes: int | None = None,
    wait: Literal[True] = True,
) -> None: ...


@overload
def save(
    path: AnyPath,
    tensors: Mapping[str, Any],
    metadata: Mapping[str, str] | None = None,
    *,
    shard_bytes: int | None = None,
    wait: Literal[False],
    keep_copy: bool = False,
) -> Future[None]: ...


def save(
    path: AnyPath,
    tensors: Mapping[str, Any],
    metadata: Mapping[str, str] | None = None,
    *,
    shard_bytes: int | None = None,
    wait: bool = True,
    keep_copy: bool = False,
) -> Future[None] | None:
    """Writes tensors of any layout and device as safetensors, whole and durable or not at all.

    `path` is the file, or a folder for `model.safetensors`: one that exists, or a name without a
    suffix. If the tensors have more than `shard_bytes`, they become shards with an index beside it.
    An earlier checkpoint at `path` stays until the new one is complete, and is then removed.

    With `wait=False` the call copies the tensors to the host and returns a Future, whose result()
    waits for the writing and raises its failure. The tensors may change at once. `keep_copy` keeps
    that memory for the next such save, which is then quicker. If the host has no room for a copy,
    the call does the writing itself. Saves to one path take effect in the order of their calls.
    """
    target = _file_for(path)
    with gc_paused():
        shards = _lay_out(tensors, metadata, shard_bytes)
    make_folder(target.parent)
    ended = threading.Event()
    copy = None if wait else _copy_to_host(shards, ended, keep=keep_copy)
    with _state.lock:
        earlier, _state.latest[target] = _state.latest.get(target), ended
    outlines = [(shard.header, shard.size, list(shard.parts)) for shard in shards]

    def write(fill: _Fill) -> None:
        try:
            if earlier:
                earlier.wait()
            _write(target, outlines, fill)
        finally:
            _end_turn(target, earlier, ended)

    if copy is None:
        write(lambda index, data: copy_all(_pairs(shards[index], data), saving=True))
    if wait:
        return None
    future: Future[None] = Future()
    future.set_running_or_notify_cancel()
    if copy is None:
        future.set_result(None)
    else:
        _start(_write_copy, target, write, copy, future)
    return future


def _start(function: Callable[..., None], *arguments: Any) -> None:
    """The interpreter waits for such a thread before it exits, but not if it is exiting already."""
    if threading.main_thread().is_alive():
        thread = threading.Thread(target=function, args=arguments, name="weir-save", daemon=False)
        with contextlib.suppress(RuntimeError):
            thread.start()
            return
    function(*arguments)


def _end_turn(target: Path, earlier: threading.Event | None, ended: threading.Event) -> None:
    """A save that was interrupted while it waited must not let a later one overtake."""

    def end() -> None:
        if earlier:
            earlier.wait()
        with _state.lock:
            if _state.latest.get(target) is ended:
                del _state.latest[target]
        ended.set()

    if earlier and not earlier.is_set():
        _start(end)
    else:
        end()


def _write_copy(
    target: Path, write: Callable[[_Fill], None], copy: list[Tensor], future: Future[None]
) -> None:
    def fill(index: int, data: Tensor) -> None:
        copy_all([(describe(copy[index], copy[index]), data)], saving=True)

    try:
        write(fill)
    except BaseException as error:
        copy.clear()  # The traceback would keep the memory, and the unfinished file's disk space.
        traceback.clear_frames(error.__traceback__)
        # The caller may never ask the future.
        logging.getLogger("weir").error("could not save %s: %s", target, str(error))
        future.set_exception(error)
    else:
        future.set_result(None)


def _file_for(path: AnyPath) -> Path:
    given = Path(path)
    if given.is_dir() or os.fspath(path).endswith("/") or not (given.suffix or given.exists()):
        given /= USUAL_NAME
    elif given.name.endswith(SUFFIX + INDEX):
        given = given.with_name(given.name.removesuffix(INDEX))
    if given.suffix == ".json" or (given.exists() and not given.is_file()):
        raise ValueError(f"{given} cannot be replaced by a safetensors file")
    return given.parent.resolve() / given.name


def _lay_out(
    tensors: Mapping[str, Any], metadata: Mapping[str, str] | None, shard_bytes: int | None
) -> list[_Shard]:
    if not isinstance(tensors, Mapping):
        raise TypeError(f"expected a mapping such as model.state_dict(), not {type(tensors)}")
    if not all(isinstance(text, str) for item in (metadata or {}).items() for text in item):
        raise TypeError("the keys and values of the metadata must be strings")
    if shard_bytes is not None and not shard_bytes > 0:
        raise ValueError(f"shard_bytes must be positive, not {shard_bytes}")
    groups: list[list[tuple[str, Entry, Given]]] = [[]]
    size = 0
    for name, value in tensors.items():
        entry, given = _describe(name, value)
        if groups[-1] and size + entry.end > (shard_bytes or math.inf):
            groups.append([])
            size = 0
        groups[-1].append((name, entry, given))
        size += entry.end
    return [_shard_of(group, metadata) for group in groups]


def _describe(name: str, value: Any) -> tuple[Entry, Given]:
    if not isinstance(name, str) or name == METADATA:
        raise ValueError(f"{name!r} cannot be the name of a tensor")
    given = examine(name, value)
    try:
        kind, shape = (
            type_of_packed(given.packed) if given.packed else type_of(given.dtype, given.shape)
        )
    except (TypeError, ValueError) as error:
        name_argument(error, name)
        raise
    return Entry(0, given.nbytes, kind, shape), given


def _shard_of(group: list[tuple[str, Entry, Given]], metadata: Mapping[str, str] | None) -> _Shard:
    """The types that need the most alignment come first, so that every tensor is aligned."""
    parts = {}
    size = 0
    for name, entry, given in sorted(group, key=lambda g: -(g[1].type.size & -g[1].type.size)):
        parts[name] = entry._replace(start=size, end=size + entry.end), given
        size += entry.end
    return _Shard(
        encode_header({n: entry for n, (entry, _) in parts.items()}, metadata), size, parts
    )


def _pairs(shard: _Shard, data: Tensor) -> list[Pair]:
    view = Data(data).view
    return [(given, view(entry)) for entry, given in shard.parts.values()]


def _take_memory(size: int, device: Device) -> Tensor | None:
    """Waits for the save that has the kept copy, since there may be no room for two."""
    with _state.lock:
        kept, _state.kept = _state.kept, None
    if kept:
        kept[1].wait()
        if kept[0].nbytes >= size and kept[0].device is device:
            return kept[0]
        del kept
    if size <= available_bytes() * (1 - _SPARE):
        with contextlib.suppress(MemoryError):
            return empty(size, "uint8", device=device, pinned=True)
    return None


def _copy_to_host(
    shards: list[_Shard], ended: threading.Event, *, keep: bool
) -> list[Tensor] | None:
    """Gives each shard's data as it is to be in its file, or None if there is no room."""
    devices = (given.device for shard in shards for _, given in shard.parts.values())
    device = next((each for each in devices if each.backend != "host"), Device("host"))
    rooms = [shard.size + -shard.size % 256 for shard in shards]
    memory = _take_memory(sum(rooms), device)
    if memory is None:
        return None
    starts = itertools.accumulate(rooms, initial=0)
    copy = [memory[at : at + shard.size] for at, shard in zip(starts, shards, strict=False)]
    places = zip(shards, copy, strict=True)
    copy_all([pair for shard, data in places for pair in _pairs(shard, data)], saving=True)
    if keep:
        with _state.lock:
            _state.kept = memory, ended
    return copy


def _write(path: Path, outlines: list[tuple[bytes, int, list[str]]], fill: _Fill) -> None:
    with replacing(path) as new:
        count = len(outlines)
        files = [new.shard(i + 1, count) for i in range(count)] if count > 1 else [path]
        places: dict[str, str] = {}
        for index, (header, size, names) in enumerate(outlines):
            with new.writing(files[index]) as file:
                file.write(header)
                file.flush()
                fill(index, from_file(file, size, offset=len(header), blocking=True))
            places |= dict.fromkeys(names, files[index].name)
        if count > 1:
            total = sum(size for _, size, _ in outlines)
            fields = {"metadata": {"total_size": total}, "weight_map": places}
            with new.writing(new.index) as file:
                file.write(json.dumps(fields, indent=2, sort_keys=True).encode() + b"\n")
