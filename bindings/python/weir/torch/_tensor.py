"""Tensors whose bytes are in pinned host memory, and come to the device for each operator.

Such a tensor belongs to the device, and its storage is the host memory as kernels address it. So
whatever bypasses PyTorch's dispatcher, such as a Triton kernel, reads the right values, slowly.
An operator that reads it is given the prefetcher's copy instead. A view of it is such a tensor too,
so nothing that a model keeps ever points into memory that the prefetcher reuses.
"""

import abc
import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef

import weir
from weir._weir import Prefetcher
from weir.torch._device import Arena, Target

aten = torch.ops.aten


class Pipeline:
    """What the weights of one model share."""

    def __init__(self, target: Target, size: int) -> None:
        self.target = target
        self.arena = Arena(target, size)
        self.prefetcher = Prefetcher(self.arena.lent)
        self.bytes_read_in_place = 0


class Weight(abc.ABC):
    """The bytes of one tensor, or of several that overlap: one item of the prefetcher."""

    def __init__(self, target: Target, contents: weir.Tensor) -> None:
        self.target = target
        self.contents = contents
        self.size = contents.nbytes
        self.pipeline: Pipeline | None = None
        self.item = 0
        self.is_out = False  # The offloading has been undone.
        self.tensors: list[weakref.ref[torch.Tensor]] = []
        self._changed = False
        self._versions = 0
        self._aliases: list[StorageWeakRef] = []

    @property
    @abc.abstractmethod
    def host(self) -> torch.Tensor:
        """The bytes, for the host to read."""

    @abc.abstractmethod
    def on_device(self) -> torch.Tensor:
        """Gives the bytes for the device to read, without the prefetcher."""

    @abc.abstractmethod
    def alias(self) -> torch.Tensor:
        """Gives the bytes to a tensor whose writes cannot be seen. As long as that lives, each use
        of the weight uploads it again."""

    @abc.abstractmethod
    def move_out(self, device: torch.device) -> torch.Tensor:
        """Ends the offloading, and gives the bytes on `device`."""

    def holds(self, tensor: torch.Tensor) -> bool:
        """Whether an ordinary tensor lies in the weight's own memory."""
        return False

    def note_change(self) -> None:
        self._changed = True

    def in_arena(self, tensor: "OffloadedTensor", arena: Arena, offset: int) -> torch.Tensor:
        """Gives a view of the weight, of the copy that is at `offset` of the arena."""
        offset += tensor.storage_offset() * tensor.element_size()
        return _with_flags_of(
            tensor, arena.view(tensor.dtype, tensor.shape, tensor.stride(), offset)
        )

    def _live_aliases(self) -> list[StorageWeakRef]:
        return [alias for alias in self._aliases if not alias.expired()]

    def join(self, pipeline: Pipeline) -> None:
        self.item = pipeline.prefetcher.add(self.contents)
        self.pipeline = pipeline
        self._versions = self._count_versions()

    def _count_versions(self) -> int:
        """A write that bypasses the dispatcher, as weir's own copies do, still raises a version."""
        return sum(tensor._version for ref in self.tensors if (tensor := ref()) is not None)

    def acquire(self, pipeline: Pipeline, stream: weir.Stream | None) -> int | None:
        """Returns the offset in the arena, or None if the weight is to be read where it is."""
        versions = self._count_versions()
        if self._changed or self._aliases or versions != self._versions:
            aliases = self._live_aliases()
            self.target.synchronize()
            try:
                pipeline.prefetcher.invalidate(self.item)
            except weir.Error:  # Another thread's operator has the old copy.
                pipeline.bytes_read_in_place += self.size
                return None
            self._changed, self._aliases, self._versions = False, aliases, versions
        try:
            return pipeline.prefetcher.acquire(self.item, stream)
        except MemoryError:  # The operator's other weights fill the arena.
            pipeline.bytes_read_in_place += self.size
            return None


class PinnedWeight(Weight):
    def __init__(self, target: Target, pinned: weir.Tensor, address: int) -> None:
        super().__init__(target, pinned)
        self._host = torch.from_dlpack(pinned)
        self._mapped = target.map_pinned(pinned, address)

    @property
    def host(self) -> torch.Tensor:
        """Pickling for another process moves a storage to shared memory, away from the weight."""
        if not self.is_out and self._host.is_shared():
            self._host = torch.from_dlpack(self.contents)
        return self._host

    def on_device(self) -> torch.Tensor:
        return self._mapped

    def alias(self) -> torch.Tensor:
        if self.is_out:
            return self._mapped
        data = self.target.map_pinned(self.contents, self._mapped.data_ptr())
        self._aliases = [*self._live_aliases(), StorageWeakRef(data.untyped_storage())]
        return data

    def move_out(self, device: torch.device) -> torch.Tensor:
        """Views that outlive the offloading follow the weight to its new bytes."""
        self._host = self._mapped = self.host.to(device, copy=True)
        self.is_out = True
        del self.contents
        return self._mapped

    def holds(self, tensor: torch.Tensor) -> bool:
        return _lies_in(tensor, self._mapped.data_ptr(), self.size)


def view_like(tensor: torch.Tensor, data: torch.Tensor, offset: int) -> torch.Tensor:
    """Gives a view with the type, shape and strides of `tensor`, `offset` bytes into `data`."""
    size = tensor.element_size()
    typed = data[: len(data) // size * size].view(tensor.dtype)
    offset = typed.storage_offset() + offset // size
    return _with_flags_of(tensor, typed.as_strided(tensor.shape, tensor.stride(), offset))


def _with_flags_of(tensor: torch.Tensor, view: torch.Tensor) -> torch.Tensor:
    if tensor.is_conj():
        view = view.conj()
    return torch._neg_view(view) if tensor.is_neg() else view


class OffloadedTensor(torch.Tensor):
    """A weight, or a view of one."""

    _weight: Weight
    _plain: torch.Tensor  # The same memory, without this class.

    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def wrap(weight: Weight, plain: torch.Tensor) -> "OffloadedTensor":
        tensor: OffloadedTensor = torch.Tensor._make_subclass(OffloadedTensor, plain)
        tensor._weight, tensor._plain = weight, plain
        return tensor

    @classmethod
    @torch.compiler.disable
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return handler_for(func)(func, args, kwargs or {})

    def within(self, data: torch.Tensor) -> torch.Tensor:
        """Gives this view of other bytes of the weight."""
        return view_like(self, data, self.storage_offset() * self.element_size())

    def in_place(self) -> torch.Tensor:
        return self.within(self._weight.on_device()) if self._weight.is_out else self._plain

    def as_alias(self) -> torch.Tensor:
        return self.within(self._weight.alias())

    def on_host(self) -> torch.Tensor:
        self._weight.target.synchronize()
        return self.within(self._weight.host)

    # PyTorch does the following without the dispatcher.

    @property
    def data(self) -> torch.Tensor:
        return self.detach()

    @data.setter
    def data(self, other: torch.Tensor) -> None:
        if not isinstance(other, OffloadedTensor) or _identity(other) != _identity(self):
            raise _refusal("given other memory, only other values as by copy_()")

    def data_ptr(self) -> int:
        self._weight.note_change()  # Whoever asks may write there.
        return int(super().data_ptr())

    def untyped_storage(self) -> torch.UntypedStorage:
        self._weight.note_change()
        return super().untyped_storage()

    def __dlpack__(self, **options: Any) -> Any:
        return self.as_alias().requires_grad_(self.requires_grad).__dlpack__(**options)

    def apply_(self, function: Any) -> Any:
        self._weight.note_change()
        return super().apply_(function)

    def map_(self, other: torch.Tensor, function: Any) -> Any:
        self._weight.note_change()
        return super().map_(other, function)

    def share_memory_(self) -> Any:
        if self.is_cuda:
            return self  # As any tensor on a GPU does.
        raise _refusal("moved to shared memory")

    def numpy(self, *, force: bool = False) -> Any:
        if not force and (self.is_cuda or self.requires_grad):
            return self._plain.detach().requires_grad_(self.requires_grad).numpy()  # It raises.
        array = self.on_host().numpy(force=force)
        array.flags.writeable = False  # A write would not reach the copy on the device.
        return array

    def tolist(self) -> Any:
        return self.on_host().tolist()

    def _as_plain(self, data: torch.Tensor) -> torch.Tensor:
        if isinstance(self, torch.nn.Parameter):
            return torch.nn.Parameter(data, self.requires_grad)
        return data.requires_grad_(self.requires_grad)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._as_plain(self.on_host()).__reduce_ex__(protocol)

    def __copy__(self) -> torch.Tensor:
        return self._as_plain(self.detach())

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        if id(self._weight) not in memo:
            memo[id(self._weight)] = self._weight.on_device().clone()
        return self._as_plain(self.within(memo[id(self._weight)]).detach())


def _identity(tensor: OffloadedTensor) -> tuple[Any, ...]:
    layout = (tensor.shape, tensor.stride(), tensor.storage_offset())
    return tensor._weight, tensor.dtype, layout, tensor.is_conj(), tensor.is_neg()


def _refusal(what: str) -> RuntimeError:
    return RuntimeError(f"an offloaded weight cannot be {what}; call undo() first")


# Operators

_Handler = Callable[[Any, Sequence[Any], dict[str, Any]], Any]


def _tensors_in(values: Any) -> Iterator[torch.Tensor]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, (list, tuple)):
            yield from _tensors_in(value)


def _offloaded_in(*values: Any) -> list[OffloadedTensor]:
    return [tensor for tensor in _tensors_in(values) if isinstance(tensor, OffloadedTensor)]


def replace(value: Any, kind: type, function: Callable[[Any], Any]) -> Any:
    if isinstance(value, kind):
        return function(value)
    if type(value) in (list, tuple):
        return type(value)([replace(each, kind, function) for each in value])
    return value


def _bind(func: Any, args: Any, kwargs: Any, unwrap: Callable[[OffloadedTensor], Any]) -> Any:
    named = {name: replace(value, OffloadedTensor, unwrap) for name, value in kwargs.items()}
    return functools.partial(func, *replace(args, OffloadedTensor, unwrap), **named)


def _lies_in(tensor: torch.Tensor, address: int, size: int) -> bool:
    is_plain = type(tensor) is torch.Tensor and tensor.layout == torch.strided
    return is_plain and 0 <= tensor.data_ptr() - address < size


def _parts_of(tensor: torch.Tensor) -> list[torch.Tensor]:
    """A sparse tensor shares the memory of those that it was made from."""
    if tensor.layout == torch.sparse_coo:
        return [tensor._indices(), tensor._values()]
    if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        return [tensor.crow_indices(), tensor.col_indices(), tensor.values()]
    if tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
        return [tensor.ccol_indices(), tensor.row_indices(), tensor.values()]
    return [tensor]


def run_in_place(func: Any, args: Any, kwargs: Any) -> Any:
    """For an operator that reads few bytes or none, as a view does."""
    weights = [tensor._weight for tensor in _offloaded_in(*args, *kwargs.values())]

    def wrap(result: torch.Tensor) -> torch.Tensor:
        for weight in weights:
            if weight.holds(result):
                return OffloadedTensor.wrap(weight, result)
        return result

    return replace(_bind(func, args, kwargs, lambda each: each.in_place())(), torch.Tensor, wrap)


def run_on_device(func: Any, args: Any, kwargs: Any) -> Any:
    """Runs an operator on the prefetcher's copies of its weights."""
    weights = dict.fromkeys(tensor._weight for tensor in _offloaded_in(*args, *kwargs.values()))
    acquired: dict[Weight, tuple[Pipeline, weir.Stream | None, int]] = {}
    inferring = torch.is_inference_mode_enabled()

    def unwrap(tensor: OffloadedTensor) -> torch.Tensor:
        if tensor._weight not in acquired:
            return tensor.in_place()
        pipeline, _, offset = acquired[tensor._weight]
        view = tensor._weight.in_arena(tensor, pipeline.arena, offset)
        return view.requires_grad_() if inferring and tensor.requires_grad else view

    try:
        for weight in sorted(weights, key=lambda weight: -weight.size):
            if pipeline := weight.pipeline:
                stream = weight.target.current_stream()
                if (offset := weight.acquire(pipeline, stream)) is not None:
                    acquired[weight] = (pipeline, stream, offset)
        call = _bind(func, args, kwargs, unwrap)
        with _tracking_views() if inferring else contextlib.nullcontext():
            result = call()
    finally:
        for weight, (pipeline, stream, _) in acquired.items():
            pipeline.prefetcher.release(weight.item, stream)
    # Some operators return views without declaring it.
    arenas = {pipeline.arena for pipeline, _, _ in acquired.values()}
    parts = [part for tensor in _tensors_in([result]) for part in _parts_of(tensor)]
    if any(_lies_in(part, arena.address, arena.size) for part in parts for arena in arenas):
        is_sparse = any(each.layout != torch.strided for each in _tensors_in([result]))
        return (_run_on_aliases if is_sparse else run_in_place)(func, args, kwargs)
    return result


def _run_on_aliases(func: Any, args: Any, kwargs: Any) -> Any:
    """For an operator that makes an ordinary tensor share a weight's memory, as set_() does."""
    return _bind(func, args, kwargs, OffloadedTensor.as_alias)()


def _tracking_views() -> Any:
    """In inference mode, linear() arrives whole. It chooses its kernel, and so its rounding, by
    whether the transposed weight requires a gradient, which a view inherits only under this."""
    return torch._C._SetExcludeDispatchKeyGuard(torch._C.DispatchKey.ADInplaceOrView, False)


def _run_writing(func: Any, args: Any, kwargs: Any) -> Any:
    """Writes go straight to the one copy on the host."""
    given = dict(zip((each.name for each in func._schema.arguments), args, strict=False)) | kwargs
    written = _offloaded_in(*(given.get(name) for name in _written_by(func, given)))
    if not written:
        run = _run_on_aliases if torch.Tag.inplace_view in func.tags else run_on_device
        return run(func, args, kwargs)
    if torch.Tag.inplace_view in func.tags:
        raise _refusal(f"reshaped in place by {func}")
    if written[0].is_cuda and torch.cuda.is_current_stream_capturing():
        raise _refusal("written by a graph, whose replays would go unseen")
    for tensor in written:
        tensor._weight.note_change()
    return run_in_place(func, args, kwargs)


def _written_by(func: Any, given: dict[str, Any]) -> list[str]:
    arguments = func._schema.arguments
    names = [each.name for each in arguments if each.alias_info and each.alias_info.is_write]
    # The normalisations update their statistics without declaring it.
    is_backward = "backward" in func._schema.name
    if not is_backward and given.get("training", given.get("use_input_stats", True)):
        names += [each.name for each in arguments if each.name in ("running_mean", "running_var")]
    return names


def look_up(func: Any, args: Any, kwargs: Any) -> Any:
    """A few rows of a table are read where they are, which spares its upload."""
    table, indices = args[:2]
    if not isinstance(table, OffloadedTensor) or indices.numel() >= len(table):
        return run_on_device(func, args, kwargs)
    rows = run_in_place(func, args, kwargs)
    if pipeline := table._weight.pipeline:
        pipeline.bytes_read_in_place += rows.nbytes
    return rows


def _convert(func: Any, args: Any, kwargs: Any) -> Any:
    """Turns off autocast's cache, which would keep every converted weight on the device. Autocast
    restores the setting when its block ends."""
    depth = torch.autocast_increment_nesting() - 1
    torch.autocast_decrement_nesting()
    if depth > 0:
        torch.set_autocast_cache_enabled(False)
    return run_on_device(func, args, kwargs)


def _decompose(func: Any, args: Any, kwargs: Any) -> Any:
    """For operators such as to() and reshape(), whose arguments decide on a view or a copy."""
    return func.decompose(*args, **kwargs)


def _refuse_collective(func: Any, args: Any, kwargs: Any) -> Any:
    raise _refusal(f"passed to {func}, whose work goes on after it returns")


@functools.cache
def handler_for(func: Any) -> _Handler:
    name = func.overloadpacket.__name__
    composite = torch._C.DispatchKey.CompositeImplicitAutograd
    if func.namespace == "c10d":
        return _refuse_collective
    if _written_by(func, {}):
        return _run_writing
    if func.is_view:
        return _decompose if func.has_kernel_for_dispatch_key(composite) else run_in_place
    if func.namespace == "aten" and (name.startswith("new_") or name.endswith("_like")):
        return run_in_place
    special = {aten.embedding.default: look_up, aten._to_copy.default: _convert}
    return special.get(func, run_on_device)
