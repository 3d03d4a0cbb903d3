"""Passes Tensor, Pages and Event through multiprocessing, by sharing them.

Plain pickle still refuses them, since an export means nothing once its process has ended.
"""

import contextlib
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

from weir import _weir
from weir._weir import Event, Pages, Tensor

_Recipe = tuple[Callable[..., object], tuple[Any, ...]]


def _devices_like(name: str) -> list[str]:
    """Lists this process's candidates for another's device, which it may number differently."""
    if name.startswith("host"):
        return [name]
    backend = name.partition(":")[0]
    alike = [other for other in _weir.devices() if other.partition(":")[0] == backend]
    return sorted(alike, key=lambda other: other != name) or ["host"]


def _import_tensor(device: str, exported: bytes) -> Tensor:
    *others, last = _devices_like(device)
    for name in others:
        with contextlib.suppress(ValueError):  # The memory is on another card.
            return _weir._import_tensor(name, exported)
    return _weir._import_tensor(last, exported)


def _import_event(device: str, exported: bytes) -> Event:
    return _weir._import_event(_devices_like(device)[0], exported)


def _reduce_tensor(tensor: Tensor) -> _Recipe:
    try:
        exported = _weir._export_tensor(tensor)
    except BufferError as error:
        if tensor.device.backend == "host" or tensor.memory in ("pinned", "pageable"):
            error.add_note("Allocate it with weir.empty(..., shared=True).")
        raise
    device = "host" if tensor.memory == "pageable" else tensor.device.name
    return _import_tensor, (device, exported)


def _reduce_pages(pages: Pages) -> _Recipe:
    return Pages, (pages.layers, pages.page_axis, pages.slot_axis)


def _reduce_event(event: Event) -> _Recipe:
    return _import_event, _weir._export_event(event)


def register() -> None:
    ForkingPickler.register(Tensor, _reduce_tensor)
    ForkingPickler.register(Pages, _reduce_pages)
    ForkingPickler.register(Event, _reduce_event)
