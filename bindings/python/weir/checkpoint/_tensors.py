"""A caller's tensors, and copies between many of them and a checkpoint's."""

import collections
import contextlib
import functools
import gc
import itertools
import sys
import time
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from weir._errors import name_argument
from weir._weir import Device, Stream, Tensor, from_dlpack
from weir.checkpoint._format import as_elements

_LONGEST_BATCH = 1024
"""In tensors. What a call makes for each then stays in the processor's cache."""

_FIRST_BATCH = 256 << 20
_BATCH_SECONDS, _MOST_GROWTH = 1, 32
"""Later batches grow to take that long. Each ends with an idle bus, but shows progress."""


class Given(NamedTuple):
    """Copies take the caller's own object, so that weir orders them with its library's work."""

    operand: Any
    shape: tuple[int, ...]
    dtype: str
    device: Device
    nbytes: int
    address: Hashable  # Of the first element, if it has one.
    strides: tuple[int, ...]
    readonly: bool = False
    packed: Tensor | None = None  # The tensor as it came, if the rest is a view of it in elements.


Pair = tuple[Given, Tensor]
"""A caller's tensor, and its place in a file or in a copy of one."""


@contextlib.contextmanager
def gc_paused() -> Iterator[None]:
    """Planning makes several objects for each tensor. With a framework loaded, the collections that
    those set off would take a third of its time."""
    was_enabled = gc.isenabled()
    if was_enabled:  # Else another thread's pause may just have ended, and none would undo this.
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def describe(operand: Any, tensor: Tensor, packed: Tensor | None = None) -> Given:
    where = tensor.device, tensor.nbytes, tensor.data_ptr() or object(), tensor.strides
    return Given(operand, tensor.shape, tensor.dtype, *where, tensor.readonly, packed)


def _on_meta() -> ValueError:
    return ValueError("it is on the meta device, so it has no memory; see Module.to_empty()")


@functools.cache
def _torch_names(dtype: Any, device: Any) -> tuple[str, Device]:
    if device.type == "meta":
        raise _on_meta()
    return str(dtype).removeprefix("torch."), Device(device)


def _examine_torch(value: Any) -> Given:
    """An import takes five times as long."""
    dtype, device = _torch_names(value.dtype, value.device)
    operand = value.detach() if value.requires_grad else value
    address = value.data_ptr() or object()
    return Given(operand, tuple(value.shape), dtype, device, value.nbytes, address, value.stride())


def _examine_any(value: Any) -> Given:
    if not hasattr(value, "__dlpack__"):
        raise TypeError(f"expected a tensor, not {type(value)}")
    if getattr(value, "is_meta", False):
        raise _on_meta()
    if getattr(value, "requires_grad", False):
        value = value.detach()
    if isinstance(value, Tensor):
        value.synchronize()  # Nothing else orders weir's own tensors.
    tensor = value if isinstance(value, Tensor) else from_dlpack(value)
    if tensor.packed:
        elements = as_elements(tensor)
        return describe(elements, elements, tensor)
    return describe(value, tensor)


def examine(name: str, value: Any) -> Given:
    torch = sys.modules.get("torch")
    try:
        if (
            torch
            and (type(value) is torch.Tensor or type(value) is torch.nn.Parameter)
            and value.layout is torch.strided
        ):
            return _examine_torch(value)
        return _examine_any(value)
    except Exception as error:
        name_argument(error, name)
        raise


def _batches(pairs: Iterable[Pair]) -> Iterator[tuple[list[Pair], int]]:
    rest, limit = iter(pairs), _FIRST_BATCH
    for first in rest:
        batch, size = [], 0
        for pair in itertools.chain([first], itertools.islice(rest, _LONGEST_BATCH - 1)):
            batch.append(pair)
            size += pair[1].nbytes
            if size >= limit:
                break
        start = time.monotonic()
        yield batch, size
        seconds = max(time.monotonic() - start, _BATCH_SECONDS / _MOST_GROWTH)
        limit = max(_FIRST_BATCH, int(size * _BATCH_SECONDS / seconds))


def _copy_batch(batch: list[Pair], streams: dict[Device, Stream], *, saving: bool) -> None:
    groups: dict[Device, tuple[list[Any], list[Any]]] = collections.defaultdict(lambda: ([], []))
    for given, stored in batch:
        theirs, ours = groups[given.device]
        theirs.append(given.operand)
        ours.append(stored)
    for device, (theirs, ours) in groups.items():
        if device not in streams:
            streams[device] = Stream(device, name="checkpoint")
        dsts, srcs = (ours, theirs) if saving else (theirs, ours)
        streams[device].copy_batch(dsts, srcs, convert=True)
    for stream in streams.values():
        stream.synchronize()


def copy_all(
    pairs: list[Pair], *, saving: bool = False, report: Callable[[int], object] = lambda done: None
) -> None:
    """Makes the copies, and reports the bytes done. Even if it raises, none is still going on."""
    streams: dict[Device, Stream] = {}
    done = 0
    try:
        for batch, size in _batches(pairs):
            _copy_batch(batch, streams, saving=saving)
            done += size
            report(done)
    except BaseException:
        for stream in streams.values():
            with contextlib.suppress(Exception):
                stream.clear_failure()  # It is raised here, and the tensors can be used again.
        raise
