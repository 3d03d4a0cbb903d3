"""Weights that stay in a checkpoint's files, from where the prefetcher reads them.

Such a tensor has no memory. Its views are worked out on the meta device, an operator that reads it
is given the prefetcher's copy, and whatever needs its address or would change it is refused.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

import weir
from weir.checkpoint import _load
from weir.checkpoint._memory import available_bytes
from weir.checkpoint._open import AnyPath, Checkpoint
from weir.checkpoint._tensors import Pair, copy_all, examine
from weir.torch import _tensor
from weir.torch._device import Arena, Target
from weir.torch._spans import Span, become
from weir.torch._tensor import OffloadedTensor, Weight

_META = torch.device("meta")


def _pair(dst: torch.Tensor, source: weir.Tensor) -> Pair:
    return examine("a weight", dst), source


def _refusal() -> RuntimeError:
    return RuntimeError(
        "a weight that stays in its checkpoint has no memory, and cannot be changed; use a clone()"
    )


class StoredWeight(Weight):
    """Its bytes have the file's type, which an operator's copy is converted from if need be."""

    def __init__(self, target: Target, source: weir.Tensor, dtype: torch.dtype) -> None:
        super().__init__(target, source.reshape(-1))
        self._dtype = dtype
        self._stored_dtype: torch.dtype = getattr(torch, source.dtype)

    def _read(self, device: torch.device) -> torch.Tensor:
        data = torch.empty(self.contents.shape, dtype=self._dtype, device=device)
        copy_all([_pair(data, self.contents)])
        return data.view(torch.uint8)

    @property
    def host(self) -> torch.Tensor:
        return self._read(torch.device("cpu"))

    def on_device(self) -> torch.Tensor:
        return self._read(self.target.torch)

    def move_out(self, device: torch.device) -> torch.Tensor:
        """It goes back to the meta device. Views that outlive this go on reading the file."""
        self.is_out = True
        return torch.empty(len(self.contents), dtype=self._dtype, device=device).view(torch.uint8)

    def in_arena(self, tensor: OffloadedTensor, arena: Arena, offset: int) -> torch.Tensor:
        if self._dtype == self._stored_dtype:
            return super().in_arena(tensor, arena, offset)
        stored = arena.view(self._stored_dtype, self.contents.shape, (1,), offset)
        return tensor.within(stored.to(self._dtype).view(torch.uint8))

    def note_change(self) -> None:
        raise _refusal()

    def alias(self) -> torch.Tensor:
        raise _refusal()


class StoredTensor(OffloadedTensor):
    """A stored weight, or a view of one. Its `_plain` is on the meta device."""

    @staticmethod
    def wrap(weight: Weight, plain: torch.Tensor) -> "StoredTensor":
        with torch.inference_mode(False):  # A view shares its base's count of versions.
            tensor: StoredTensor = torch.Tensor._make_wrapper_subclass(
                StoredTensor,
                plain.shape,
                plain.stride(),
                plain.storage_offset(),
                dtype=plain.dtype,
                device=weight.target.torch,
            )
        torch._C._set_conj(tensor, plain.is_conj())
        torch._C._set_neg(tensor, plain.is_neg())
        tensor._weight, tensor._plain = weight, plain
        return tensor

    def in_place(self) -> torch.Tensor:
        return self.within(self._weight.on_device())

    @classmethod
    @torch.compiler.disable
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        handler = _tensor.handler_for(func)
        if args and isinstance(args[0], StoredTensor):
            handler = _INSTEAD.get(handler, handler)
        return handler(func, args, kwargs or {})


def _run_without_values(func: Any, args: Any, kwargs: Any) -> Any:
    """For a view, or for a new tensor that is like this one."""
    tensor, *rest = args
    if not func.is_view:
        return func(
            tensor._plain, *rest, **kwargs | {"device": kwargs.get("device") or tensor.device}
        )
    views = func(tensor._plain, *rest, **kwargs)
    return _tensor.replace(
        views, torch.Tensor, lambda view: StoredTensor.wrap(tensor._weight, view)
    )


_INSTEAD: dict[Any, Any] = {
    _tensor.run_in_place: _run_without_values,
    _tensor.look_up: _tensor.run_on_device,
}


@dataclass(eq=False)
class StoredSpan(Span):
    """One tensor on the meta device, and its values in a file."""

    source: weir.Tensor

    def can_stay(self) -> bool:
        """The prefetcher moves contiguous bytes."""
        return self.source.is_contiguous()

    def stay(self, target: Target) -> Weight:
        (tensor,) = self.tensors
        weight = StoredWeight(target, self.source, tensor.dtype)
        blank = torch.empty(tensor.shape, dtype=tensor.dtype, device=_META)
        become(tensor, StoredTensor.wrap(weight, blank))
        return weight

    def move(
        self,
        data: torch.Tensor,
        seen_as: torch.Tensor | None = None,
        wrap: Callable[[torch.Tensor], torch.Tensor] = lambda view: view,
    ) -> None:
        (tensor,) = self.tensors

        def typed(memory: torch.Tensor) -> torch.Tensor:
            return memory[: tensor.nbytes].view(tensor.dtype).view(tensor.shape)

        copy_all([_pair(typed(data), self.source)])
        become(tensor, wrap(typed(data if seen_as is None else seen_as)))


class Sources:
    """Where a checkpoint has the values of a model's tensors. It raises if some are not there."""

    def __init__(self, model: torch.nn.Module, path: AnyPath, select: _load.Select | None) -> None:
        checkpoint = Checkpoint(path)
        if sum(each.nbytes for each in checkpoint.values()) < available_bytes():
            checkpoint = Checkpoint(path, cached=True)  # Every pass reads it again.
        sources = _load.select_from(checkpoint, select)
        prefix = getattr(model, "base_model_prefix", "") + "."  # As in transformers.
        state = model.state_dict(keep_vars=True)
        named = {name: each for name, each in state.items() if isinstance(each, torch.Tensor)}
        self._found: dict[int, tuple[torch.Tensor, weir.Tensor]] = {}
        problems = []
        for name, tensor in named.items():
            spellings = (name, name.removeprefix(prefix), prefix + name)
            source = next((sources[each] for each in spellings if each in sources), None)
            if source is not None:
                self._found[id(tensor)] = tensor, source
                problem = _load.misfit(source, tuple(tensor.shape), _name_of(tensor.dtype))
                problems += [f"{name}: {problem}"] if problem else []
        missing = [name for name, tensor in named.items() if id(tensor) not in self._found]
        _load.refuse_any(checkpoint, problems, _load.Unmatched(missing, []))

    def spans(self) -> list[Span]:
        return [
            StoredSpan([tensor], _META, 0, max(tensor.nbytes, source.nbytes), source)
            for tensor, source in self._found.values()
            if tensor.is_meta and type(tensor) in (torch.Tensor, torch.nn.Parameter)
        ]

    def fill_others(self) -> None:
        """Loads the tensors that have memory already."""
        copy_all([_pair(dst, source) for dst, source in self._found.values() if not dst.is_meta])


def _name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def make_unsaved_values(model: torch.nn.Module, owner: Any = None) -> None:
    """Takes off the meta device what no checkpoint has: empty tensors, and the buffers that a model
    of transformers computes in its _init_weights(), such as rotary frequencies."""
    owner = model if hasattr(model, "_init_weights") else owner
    for tensor in (*model.parameters(recurse=False), *model.buffers(recurse=False)):
        if tensor.is_meta and tensor.numel() == 0:
            become(tensor, torch.empty_like(tensor, device="cpu"))
    unsaved = {
        name: buffer
        for name, buffer in model.named_buffers(recurse=False)
        if buffer.is_meta and name in model._non_persistent_buffers_set
    }
    if unsaved and owner is not None:
        blanks = {name: torch.empty_like(each, device="cpu") for name, each in unsaved.items()}
        model._buffers.update(blanks)
        try:
            owner._init_weights(model)
            for name, blank in blanks.items():
                if (made := model._buffers[name]) is not blank or blank._version > 0:
                    become(unsaved[name], made)
        finally:
            model._buffers.update(unsaved)
    for child in model.children():
        make_unsaved_values(child, owner)
