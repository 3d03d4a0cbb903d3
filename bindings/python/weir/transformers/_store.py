"""Keys and values in pinned host memory: each layer's are one item of a prefetcher.

An item is a row of records, one for each token, so that new tokens are one range of bytes. A record
holds the token's keys for the whole batch, then its values. A sliding window goes round the row.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import torch

import weir
from weir._weir import Prefetcher
from weir.torch._device import ALIGNMENT, Arena, Target, align

States = tuple[torch.Tensor, ...]
"""Keys and values, each of the shape (batch, ..., tokens, channels)."""


class Pool:
    """The device memory that the layers on one device take turns in."""

    def __init__(self, device: torch.device, memory: int | None, layer_count: int) -> None:
        self.target = Target(device)
        self.memory = memory
        self.arena = Arena(self.target, ALIGNMENT)
        self.prefetcher = Prefetcher(self.arena.lent)
        self.layer_count = layer_count

    def grow(self, item: int, size: int, by: int) -> None:
        """Gives an item of `size` bytes more room. Device memory for two layers lets one be
        uploaded while the other is in use."""
        layer = align(size + by)
        wanted = min(self.layer_count * layer, self.memory or 2 * layer)
        if wanted < layer:
            raise ValueError(
                f"memory={self.memory} is too small: a layer of the cache now needs {layer} bytes, "
                f"and from {2 * layer} on, uploads overlap the model's work"
            )
        if wanted > self.arena.size:
            arena = Arena(self.target, wanted)
            self.prefetcher.set_memory(arena.lent)
            self.arena = arena
        self.prefetcher.extend(item, Prefetcher.allocate_pinned(by, self.target.weir)[0])


class _Field:
    """Where the keys, or the values, lie in a record."""

    def __init__(self, states: torch.Tensor, offset: int) -> None:
        self.dtype = states.dtype
        self.outer, self.channels = tuple(states.shape[:-2]), states.shape[-1]
        shape = (*self.outer, self.channels)
        self.strides = [math.prod(shape[axis + 1 :]) for axis in range(len(self.outer))]
        self.offset = offset
        self.end = align(offset + math.prod(shape) * self.dtype.itemsize, 16)

    def takes(self, states: torch.Tensor) -> bool:
        found = (states.dtype, states.shape[:-2], states.shape[-1])
        return bool(found == (self.dtype, self.outer, self.channels))


class _WithoutGradient(torch.autograd.Function):
    """Refuses a backward pass through stored tokens, which are no longer in the autograd graph."""

    @staticmethod
    def forward(context: Any, states: torch.Tensor) -> torch.Tensor:
        return states.view_as(states)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> None:
        raise RuntimeError("a backward pass cannot reach the earlier tokens of an OffloadedCache")


class Store:
    """One layer's tokens."""

    def __init__(self, pool: Pool) -> None:
        self.length = 0
        self._pool = pool
        self._item = pool.prefetcher.add(None)
        self._bytes = 0
        self._fields: list[_Field] = []
        self._record = 1
        self._start = 0
        self._had_gradient = False
        # After a beam search has reordered the batch: for each sequence and token, which entry of
        # the token's record holds it. So nothing moves on the host.
        self._entries: torch.Tensor | None = None

    @property
    def batch_size(self) -> int:
        return int(self._fields[0].outer[0])

    @property
    def _capacity(self) -> int:
        return self._bytes // self._record

    def keep(self, first: int, count: int) -> None:
        """Drops all tokens but `count`, which begin at `first`."""
        self._start = (self._start + first) % self._capacity if count else 0
        self.length = count
        if self._entries is not None:
            self._entries = self._entries[:, first : first + count] if count else None
        self._had_gradient &= count > 0
        self._pool.prefetcher.truncate(self._item, (self._start + count) * self._record)

    def select(self, sequences: torch.Tensor) -> None:
        """Makes the batch consist of these of its sequences."""
        if len(sequences) != self.batch_size:
            self.assign(tuple(states[sequences] for states in self.read()))
        else:
            entries = self._own_entries(self.length) if self._entries is None else self._entries
            self._entries = entries[sequences]

    def read(self) -> States:
        """Gives all tokens, as new tensors on the device."""
        with self._acquired() as (_, offset):
            return tuple(self._join(field, offset, self.length) for field in self._fields)

    def assign(self, states: States) -> None:
        self.keep(0, 0)
        self._fields = []
        for each in states:
            self._fields.append(_Field(each, self._fields[-1].end if self._fields else 0))
        self._record = max(self._fields[-1].end, 16)
        count = states[0].shape[-2]
        self._reserve(count)
        with self._acquired() as (stream, offset):
            self._write(states, stream, offset, count)

    def append(self, new: States, visible: int, kept: int) -> States:
        """Adds tokens, returns the last `visible` as new tensors, and keeps the last `kept`."""
        count = new[0].shape[-2]
        if self.length == 0 or not self._has_room_for(new, kept):
            past = self.read() if self.length else [each[..., :0, :] for each in new]
            whole = [torch.cat(pair, dim=-2) for pair in zip(past, new, strict=True)]
            self.assign(_last(whole, kept))
            return _last(whole, visible)
        if kept > self._capacity:
            self._reserve(self._start + self.length + count)
        with self._acquired() as (stream, offset):
            pairs = zip(self._fields, new, strict=True)
            whole = [self._join(field, offset, visible - count, each) for field, each in pairs]
            staying = max(kept - count, 0)
            self.keep(self.length - staying, staying)
            self._write(_last(new, kept - staying), stream, offset, kept - staying)
        return tuple(whole)

    def _has_room_for(self, new: States, kept: int) -> bool:
        """A row can grow at its end, but not while the tokens go round it."""
        alike = all(field.takes(each) for field, each in zip(self._fields, new, strict=True))
        return alike and min(kept, self._start + self.length) <= self._capacity

    def _reserve(self, count: int) -> None:
        if count > self._capacity:
            size = (count + max(count // 8, 16)) * self._record
            self._pool.grow(self._item, self._bytes, size - self._bytes)
            self._bytes = size

    @contextlib.contextmanager
    def _acquired(self) -> Iterator[tuple[weir.Stream | None, int]]:
        stream = self._pool.target.current_stream()
        offset = self._pool.prefetcher.acquire(self._item, stream)
        try:
            yield stream, offset
        finally:
            self._pool.prefetcher.release(self._item, stream)

    def _extents(self, first: int, count: int) -> Iterator[tuple[int, int, int]]:
        """Gives tokens as (first token, first record, count), twice where they go round."""
        while count > 0:
            record = (self._start + first) % self._capacity
            taken = min(count, self._capacity - record)
            yield first, record, taken
            first, count = first + taken, count - taken

    def _view(self, field: _Field, offset: int, record: int, count: int) -> torch.Tensor:
        shape = (*field.outer, count, field.channels)
        strides = (*field.strides, self._record // field.dtype.itemsize, 1)
        offset += record * self._record + field.offset
        return self._pool.arena.view(field.dtype, shape, strides, offset)

    def _join(self, field: _Field, offset: int, count: int, *new: torch.Tensor) -> torch.Tensor:
        """Copies the last `count` tokens and `new` out, so that a model may keep what it gets."""
        pieces = []
        for first, record, taken in self._extents(self.length - count, count):
            piece = self._view(field, offset, record, taken)
            if self._entries is not None:
                entries = self._entries[:, first : first + taken]
                entries = entries.reshape(len(piece), *[1] * (piece.ndim - 3), taken, 1)
                piece = piece.gather(0, entries.expand_as(piece))
            if self._had_gradient and torch.is_grad_enabled():
                piece = _WithoutGradient.apply(piece.clone().requires_grad_())
            pieces.append(piece)
        return torch.cat([*pieces, *new] or [self._view(field, offset, 0, 0)], dim=-2).contiguous()

    def _write(self, new: States, stream: weir.Stream | None, offset: int, count: int) -> None:
        for first, record, taken in self._extents(self.length, count):
            for field, states in zip(self._fields, new, strict=True):
                piece = states.detach().narrow(-2, first - self.length, taken)
                self._view(field, offset, record, taken).copy_(piece)
            where = (record * self._record, taken * self._record)
            self._pool.prefetcher.write_back(self._item, stream, *where)
        self.length += count
        self._had_gradient |= any(states.requires_grad for states in new)
        if self._entries is not None:
            self._entries = torch.cat([self._entries, self._own_entries(count)], dim=1)

    def _own_entries(self, count: int) -> torch.Tensor:
        own = torch.arange(self.batch_size, device=self._pool.target.torch)
        return own[:, None].expand(-1, count)


def _last(states: Any, count: int) -> States:
    return tuple(each.narrow(-2, each.shape[-2] - count, count) for each in states)
