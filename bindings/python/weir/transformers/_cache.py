"""OffloadedCache, and its layers.

Which tokens a layer shows and keeps is transformers' business, and changes from one release to the
next. So its own methods decide that here too: they run on small stand-ins for the keys and values,
and what they do to those is then done to the store.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from transformers import cache_utils

from weir.torch._device import Target
from weir.transformers._store import Pool, States, Store


class _Pools:
    """A pool for each device that the model's layers are on."""

    def __init__(self, device: torch.device | None, memory: int | None, layer_count: int) -> None:
        self.settings = (device, memory, layer_count)
        self.by_device: dict[torch.device, Pool] = {}

    def create_store(self, device: torch.device) -> Store:
        wanted, memory, layer_count = self.settings
        if wanted not in (None, device):
            raise ValueError(f"the cache is for {wanted}, but the model's keys are on {device}")
        if device not in self.by_device:
            self.by_device[device] = Pool(device, memory, layer_count)
        return Store(self.by_device[device])

    def __reduce__(self) -> Any:
        return _Pools, self.settings


def _blank(tokens: int) -> torch.Tensor:
    return torch.empty(1, 1, tokens, 1, dtype=torch.uint8, device="cpu")


class _Watch:
    """Notices a write to a tensor, without keeping its memory."""

    def __init__(self, states: torch.Tensor) -> None:
        with torch.inference_mode(False):
            self._alias = states.detach()  # It shares the count of writes.
            self._alias.data = self._alias.new_empty(0)
        self._version = states._version

    def check(self) -> None:
        if self._alias._version != self._version:
            raise RuntimeError(
                "the keys and values of an OffloadedCache are copies, so a write to them was lost; "
                "assign them back to the layer"
            )


def _states_property(index: int) -> property:
    def get(layer: "_Offloaded") -> torch.Tensor | None:
        if index in layer._shown:
            return layer._shown[index]
        if layer._store is None or not layer.is_initialized:
            return None
        for watch in layer._watches[index]:
            watch.check()
        with torch.inference_mode(False):
            states = layer._store.read()[index]
        layer._watches[index].append(_Watch(states))
        return states

    def set_(layer: "_Offloaded", states: torch.Tensor | None) -> None:
        layer._shown[index] = states
        layer._watches[index].clear()
        if not layer._rehearsing and len(layer._shown) == 2:
            assigned = layer._shown
            layer._settle()
            for which, each in assigned.items():
                if each is not None and not each.is_inference():
                    layer._watches[which].append(_Watch(each))

    return property(get, set_)


class _Offloaded(cache_utils.CacheLayerMixin):
    """Goes before one of transformers' dynamic layers, and moves its keys and values to a store."""

    keys = _states_property(0)
    values = _states_property(1)

    def _adopt(self, pools: _Pools) -> None:
        del vars(self)["keys"], vars(self)["values"]
        self._pools = pools
        self._store: Store | None = None
        self._shown: dict[int, Any] = {}  # Stand-ins, or what was assigned and is not stored yet.
        self._rehearsing = False
        self._watches: tuple[list[_Watch], ...] = ([], [])  # Of copies of the keys, and of values.

    @property
    def _length(self) -> int:
        return self._store.length if self._store else 0

    def _store_on(self, device: torch.device) -> Store:
        self._store = self._store or self._pools.create_store(device)
        return self._store

    def _settle(self) -> None:
        """Takes in what was done to `keys` and `values` since the last call."""
        watches, self._watches = self._watches, ([], [])
        for watch in (*watches[0], *watches[1]):
            watch.check()
        if not self._shown:
            return
        states = (self.keys, self.values)
        if all(each is not None and each.ndim > 2 for each in states):
            self._store_on(states[0].device).assign(states)
        elif self._store:
            self._store.keep(0, 0)
        self._shown, self._watches = {}, ([], [])

    @contextlib.contextmanager
    def _rehearsal(self, stand_in: torch.Tensor) -> Iterator[None]:
        self._shown, self._rehearsing = {0: stand_in, 1: stand_in}, True
        try:
            yield
        finally:
            self._shown, self._rehearsing = {}, False

    @torch.compiler.disable
    def update(self, keys: torch.Tensor, values: torch.Tensor, *args: Any, **kwargs: Any) -> States:
        self._settle()
        if not self.is_initialized:
            self.lazy_initialization(keys, values)
        store = self._store_on(keys.device)
        with self._rehearsal(_blank(store.length)):
            new = _blank(keys.shape[-2])
            visible = super().update(new, new, *args, **kwargs)[0].shape[-2]
            kept = self.keys.shape[-2]
        return store.append((keys, values), visible, kept)

    def get_seq_length(self) -> int:
        if self.is_sliding or self._shown:
            return int(super().get_seq_length())
        return self._length

    def crop(self, *args: Any, **kwargs: Any) -> None:
        self._settle()
        with self._rehearsal(torch.arange(self._length, device="cpu").view(1, 1, -1, 1)):
            super().crop(*args, **kwargs)
            kept = self.keys.flatten()
        if self._store:
            self._store.keep(int(kept[0]) if len(kept) else 0, len(kept))

    def reset(self) -> None:
        with self._rehearsal(_blank(0)):
            super().reset()
        if self._store:
            self._store.keep(0, 0)

    def _select(self, method: Any, argument: Any) -> None:
        self._settle()
        count = self._store.batch_size if self._store and self._length else 0
        device = self.device if count else "cpu"
        with self._rehearsal(torch.arange(count, device=device).view(count, 1, 1, 1)):
            method(argument)
            if self._store and count:
                self._store.select(self.keys.flatten())

    def reorder_cache(self, beam_idx: torch.Tensor) -> None:
        self._select(super().reorder_cache, beam_idx)

    def batch_repeat_interleave(self, repeats: int) -> None:
        self._select(super().batch_repeat_interleave, repeats)

    def batch_select_indices(self, indices: torch.Tensor) -> None:
        self._select(super().batch_select_indices, indices)

    def __getstate__(self) -> dict[str, Any]:
        """A copy gets a store of its own, which is filled from the host one layer at a time."""
        self._settle()
        stored = [each.cpu() for each in self._store.read()] if self._store else []
        return vars(self) | {
            "_store": None,
            "_watches": ([], []),
            "_shown": dict(enumerate(stored)),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = dict(state)
        self._shown = {index: each.to(self.device) for index, each in self._shown.items()}
        self._settle()


class OffloadedLayer(_Offloaded, cache_utils.DynamicLayer):
    pass


class OffloadedSlidingWindowLayer(_Offloaded, cache_utils.DynamicSlidingWindowLayer):
    pass


class OffloadedHybridLayer(_Offloaded, cache_utils.LinearAttentionAndFullAttentionLayer):
    pass


class OffloadedSlidingHybridLayer(
    _Offloaded, cache_utils.LinearAttentionAndSlidingWindowAttentionLayer
):
    pass


_OFFLOADED = {kind.__bases__[1]: kind for kind in _Offloaded.__subclasses__()}


class OffloadedCache(cache_utils.DynamicCache):
    """A DynamicCache whose keys and values are in pinned host memory.

    Each token goes to the host once, and a layer is uploaded while the one before it computes.
    `memory` is the device memory to use, in which as many layers stay as fit; by default it is that
    of two layers. The device is that of the model's keys, which `device` can insist on.
    """

    def __init__(self, config: Any, device: Any = None, memory: float | None = None) -> None:
        if not hasattr(config, "get_text_config"):
            raise TypeError(f"expected a model's config, not {type(config)}")
        if memory is not None and memory < 1:
            raise ValueError(f"memory must be a positive number of bytes, not {memory}")
        super().__init__(config=config)
        layers = [layer for layer in self.layers if type(layer) in _OFFLOADED]
        wanted = None if device is None else Target(device).torch
        self._pools = _Pools(wanted, None if memory is None else int(memory), len(layers))
        for layer in layers:
            layer.__class__ = _OFFLOADED[type(layer)]
            layer._adopt(self._pools)

    def _total(self, counter: str) -> int:
        pools = self._pools.by_device.values()
        return sum(pool.prefetcher.describe()[counter] for pool in pools)

    @property
    def peak_bytes(self) -> int:
        """The most device memory that the cache has held, without the layer that attention has."""
        return sum(pool.arena.size for pool in self._pools.by_device.values())

    @property
    def bytes_streamed(self) -> int:
        """The bytes that have gone from the host to the device, prefetches included."""
        return self._total("bytes_uploaded")

    @property
    def bytes_stored(self) -> int:
        """The bytes that have gone from the device to the host."""
        return self._total("bytes_written_back")
