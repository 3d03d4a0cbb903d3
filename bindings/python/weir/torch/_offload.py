"""weir.torch.offload: which of a model's tensors go where, and how they come back."""

import functools
import operator
import weakref
from collections.abc import Iterator
from typing import Any

import torch

from weir._weir import Prefetcher
from weir.checkpoint._load import Select
from weir.checkpoint._open import AnyPath
from weir.torch._device import Target, align
from weir.torch._spans import Span, become, find_spans, is_ordinary
from weir.torch._stored import Sources, StoredSpan, make_unsaved_values
from weir.torch._tensor import OffloadedTensor, PinnedWeight, Pipeline, Weight

_MARGIN = 0.2
"""The share of the free memory that is left for activations and caches by default."""

_SMALL = 1 << 20
"""A tensor of up to this many bytes costs more to manage than to keep on the device."""

_SLAB = 256 << 20
"""Weights are pinned in blocks of about this size, so no more is ever in memory twice."""

_Attribute = tuple[torch.nn.Module, str]
"""Where a model keeps a tensor: a module, and a name in it."""

_Found = list[tuple[str, _Attribute, torch.Tensor]]


def _tensors_of(model: torch.nn.Module) -> Iterator[tuple[str, _Attribute, torch.Tensor]]:
    for prefix, module in model.named_modules():
        for name, tensor in (*module._parameters.items(), *module._buffers.items()):
            if tensor is not None:
                yield f"{prefix}.{name}".lstrip("."), (module, name), tensor


def _check(name: str, tensor: torch.Tensor, *, may_be_meta: bool) -> None:
    if isinstance(tensor, OffloadedTensor):
        raise ValueError(f"{name} is offloaded already; call undo() on its handle first")
    if torch.nn.parameter.is_lazy(tensor) or (tensor.is_meta and not may_be_meta):
        raise ValueError(
            f"{name} has no values yet; load or initialise it first, "
            "or pass a checkpoint= that has it"
        )


def _find_sources(
    model: torch.nn.Module, found: _Found, path: AnyPath | None, select: Select | None
) -> Sources | None:
    if path is None:
        if select:
            raise TypeError("select= chooses from a checkpoint, so it needs checkpoint=")
        return None
    for name, _, tensor in found:
        _check(name, tensor, may_be_meta=True)
    sources = Sources(model, path, select)
    with torch.inference_mode(False), torch.no_grad():
        make_unsaved_values(model)
    return sources


def _find_spans(found: _Found, sources: Sources | None) -> list[Span]:
    stored = sources.spans() if sources else []
    in_file = {id(span.tensors[0]) for span in stored}
    for name, _, tensor in found:
        _check(name, tensor, may_be_meta=id(tensor) in in_file)
    ordinary = {id(each): each for _, _, each in found if is_ordinary(each) and not each.is_meta}
    return find_spans(ordinary.values()) + stored


def _bytes_of(tensor: torch.Tensor) -> int:
    if tensor.layout == torch.strided:
        return int(tensor.numel() * tensor.element_size())
    coordinates = tensor.detach().to_sparse_coo().coalesce()
    return int(coordinates.indices().nbytes + coordinates.values().nbytes)


def _choose_kept(spans: list[Span], memory: int) -> set[Span]:
    """Chooses those that stay on the device as ordinary tensors: all, or else the smallest."""
    if sum(span.size for span in spans) <= memory:
        return set(spans)
    largest = align(max(span.size for span in spans))
    spare = memory - (2 * largest if memory >= 2 * largest else largest)
    room = min(spare // 2, memory // 16)
    kept = set()
    for span in sorted(spans, key=lambda span: span.size):
        room -= span.size
        if room < 0 or span.size > _SMALL:
            break
        kept.add(span)
    return kept


def _slabs(spans: list[Span]) -> Iterator[list[Span]]:
    slab: list[Span] = []
    size = 0
    for span in spans:
        if slab and size + span.size > _SLAB:
            yield slab
            slab, size = [], 0
        slab.append(span)
        size += span.size
    if slab:
        yield slab


def _move_ordinary(spans: list[Span], device: torch.device, *, compact: bool = False) -> None:
    """With `compact`, a span that is part of a larger storage is copied out, to free the rest."""
    for span in spans:
        if span.device != device or (compact and not span.is_whole_storage()):
            span.move(torch.empty(span.size, dtype=torch.uint8, device=device))


def _move_unusual(attributes: list[tuple[_Attribute, torch.Tensor]], device: torch.device) -> None:
    """Moves sparse and quantised tensors and subclasses as Module.to() does, which they rely on."""
    moved = {id(tensor) for _, tensor in attributes if tensor.device != device}
    for module in {module for (module, _), tensor in attributes if id(tensor) in moved}:
        module._apply(lambda each: each.to(device) if id(each) in moved else each, recurse=False)


def _update_scripts(found: _Found) -> None:
    """A scripted module holds each tensor's C++ object, which become() has replaced."""
    for _, (module, name), tensor in found:
        if isinstance(module, torch.jit.ScriptModule):
            setattr(module, name, tensor)


class Offload:
    """What offload() returns. The model stays offloaded if this is dropped."""

    def __init__(self, model: torch.nn.Module, target: Target) -> None:
        self._model = model
        self._target = target
        self._origins = {attribute: tensor.device for _, attribute, tensor in _tensors_of(model)}
        self._weights: dict[Weight, torch.device] = {}
        self._pipeline: Pipeline | None = None
        self._peak_bytes = 0
        self._bytes_streamed = 0

    @property
    def peak_bytes(self) -> int:
        """The most device memory that the weights have taken since offload() returned."""
        return self._peak_bytes

    @property
    def bytes_streamed(self) -> int:
        """The bytes that have gone from the host to the device, prefetches included."""
        if not self._pipeline:
            return self._bytes_streamed
        uploaded = self._pipeline.prefetcher.describe()["bytes_uploaded"]
        return self._bytes_streamed + uploaded + self._pipeline.bytes_read_in_place

    def undo(self) -> None:
        """Puts each tensor back on the device that it came from, with its present values."""
        self._target.synchronize()
        self._bytes_streamed, self._pipeline = self.bytes_streamed, None
        for weight in self._weights:
            weight.pipeline = None
        found = list(_tensors_of(self._model))
        with torch.inference_mode(False), torch.no_grad():
            for weight, origin in list(self._weights.items()):
                self._restore(weight, origin)
            self._restore_others([(attribute, tensor) for _, attribute, tensor in found])
        _update_scripts(found)
        self._origins = {}

    def __repr__(self) -> str:
        counters = f"peak_bytes={self.peak_bytes}, bytes_streamed={self.bytes_streamed}"
        return f"<weir.torch.Offload to {self._target.weir.name}: {counters}>"

    def _restore(self, weight: Weight, origin: torch.device) -> None:
        data = weight.move_out(origin)
        for reference in weight.tensors:
            if isinstance(tensor := reference(), OffloadedTensor):
                become(tensor, tensor.within(data))
        del self._weights[weight]

    def _restore_others(self, found: list[tuple[_Attribute, torch.Tensor]]) -> None:
        for _, tensor in found:
            if isinstance(tensor, OffloadedTensor) and tensor._weight.is_out:
                become(tensor, tensor.in_place())  # The model has taken a view of a weight.
        for origin in set(self._origins.values()):
            attributes = [
                (attribute, tensor)
                for attribute, tensor in found
                if self._origins.get(attribute) == origin
            ]
            away = (each for _, each in attributes if is_ordinary(each) and not each.is_meta)
            _move_ordinary(find_spans(away), origin)
            _move_unusual(
                [attribute for attribute in attributes if not is_ordinary(attribute[1])], origin
            )

    def _pin(self, slab: list[Span]) -> None:
        size = sum(align(span.size) for span in slab)
        pinned, address = Prefetcher.allocate_pinned(size, self._target.weir)
        offset = 0
        for span in slab:
            part = pinned[offset : offset + span.size]
            weight = PinnedWeight(self._target, part, address + offset)
            wrap = functools.partial(OffloadedTensor.wrap, weight)
            span.move(weight.host, weight.on_device(), wrap)
            self._add(weight, span)
            offset += align(span.size)

    def _add(self, weight: Weight, span: Span) -> None:
        weight.tensors = [weakref.ref(tensor) for tensor in span.tensors]
        self._weights[weight] = span.device

    def _take(self, streamed: list[Span]) -> None:
        pinned = []
        for span in streamed:
            if isinstance(span, StoredSpan) and span.can_stay():
                self._add(span.stay(self._target), span)
            else:
                pinned.append(span)
        for slab in _slabs(pinned):
            self._pin(slab)

    def _start(self, size: int) -> None:
        """The model is expected to use its tensors in the order in which it declares them, and to
        only look up rows of its embeddings, until the prefetcher learns better."""
        self._pipeline = Pipeline(self._target, size)
        for weight in self._weights:
            weight.join(self._pipeline)
        self._pipeline.prefetcher.expect(
            tensor._weight.item
            for _, (module, _), tensor in _tensors_of(self._model)
            if isinstance(tensor, OffloadedTensor) and not isinstance(module, torch.nn.Embedding)
        )


def offload(
    model: torch.nn.Module,
    device: Any,
    memory: float | None = None,
    *,
    checkpoint: AnyPath | None = None,
    select: Select | None = None,
) -> Offload:
    """Makes `model` run on `device` with at most `memory` bytes of its weights there.

    It takes the place of `model.to(device)`, and changes the model in place. Parameters and buffers
    that do not fit move to pinned host memory, and are uploaded ahead of their use. `device` is a
    GPU, or "host" to try it without one. `memory` is by default four fifths of what is free.

    With `checkpoint`, the values come from there; it and `select` are as in weir.checkpoint.load().
    Tensors on the meta device that do not fit then stay in the files, and take no host memory.

    Raises ValueError, and leaves the model alone, if `memory` is less than the largest tensor.
    """
    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"expected a torch.nn.Module, not {type(model)}")
    target = Target(device)
    found = list(_tensors_of(model))
    sources = _find_sources(model, found, checkpoint, select)
    spans = _find_spans(found, sources)
    unusual = [(attribute, tensor) for _, attribute, tensor in found if not is_ordinary(tensor)]
    fixed = sum({id(tensor): _bytes_of(tensor) for _, tensor in unusual}.values())
    if memory is None:
        held = sum(span.size for span in spans if span.device == target.torch)
        memory = int((target.free_memory() + held) * (1 - _MARGIN))
    memory = int(memory) if isinstance(memory, float) else operator.index(memory)
    _check_budget(memory, fixed, spans, {id(tensor): name for name, _, tensor in found})

    kept = _choose_kept(spans, memory - fixed)
    fixed += sum(span.size for span in kept)
    streamed = [span for span in spans if span not in kept]
    handle = Offload(model, target)
    handle._peak_bytes = memory if streamed else fixed
    handle._bytes_streamed = sum(span.size for span in kept if span.device != target.torch)
    try:
        with torch.inference_mode(False), torch.no_grad():
            if sources:
                sources.fill_others()
            handle._take(streamed)
            _move_ordinary(list(kept), target.torch, compact=bool(streamed))
            _move_unusual(unusual, target.torch)
            _update_scripts(found)
            if streamed:
                handle._start(memory - fixed)
    except BaseException:
        _update_scripts(found)
        handle.undo()
        raise
    return handle


def _check_budget(memory: int, fixed: int, spans: list[Span], names: dict[int, str]) -> None:
    largest = max(spans, key=lambda span: span.size, default=None)
    least = fixed + (largest.size if largest else 0)
    if memory >= least:
        return
    message = f"memory={memory} is too small: the model needs at least {least} bytes"
    if largest:
        ample = min(fixed + 2 * align(largest.size), fixed + sum(span.size for span in spans))
        name = names[id(largest.tensors[0])]
        message += f", for {name}; from {ample} on, uploads always overlap its work"
    raise ValueError(message)
