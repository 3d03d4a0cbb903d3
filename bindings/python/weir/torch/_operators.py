"""weir's copies as the operators torch.ops.weir.*, which run on PyTorch's current stream."""

import bisect
import functools
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import torch

import weir
from weir.torch._device import Target
from weir.torch._spans import reach

Tensors: TypeAlias = torch.Tensor | Sequence[torch.Tensor]
Integers: TypeAlias = torch.Tensor | Sequence[int]

_target = functools.cache(Target)
_host_stream = functools.cache(functools.partial(weir.Stream, "host"))


def _stream_for(*tensors: torch.Tensor) -> weir.Stream:
    """Gives the current stream of the first tensor that is on a GPU."""
    device = next((tensor.device for tensor in tensors if tensor.is_cuda), "host")
    return _target(device).current_stream() or _host_stream()


@torch.library.custom_op("weir::copy_", mutates_args=["dst"])
def _copy(dst: torch.Tensor, src: torch.Tensor) -> None:
    _stream_for(dst, src).copy(dst, src)


@torch.library.custom_op("weir::copy_batch_", mutates_args=["dst"])
def _copy_batch(dst: list[torch.Tensor], src: list[torch.Tensor], unique: bool) -> None:
    _stream_for(*dst, *src).copy_batch(dst, src, unique=unique)


@torch.library.custom_op("weir::copy_pieces_", mutates_args=["dst"])
def _copy_pieces(
    dst: torch.Tensor,
    src: torch.Tensor,
    dst_offsets: list[int],
    src_offsets: list[int],
    sizes: list[int],
    unique: bool,
) -> None:
    _stream_for(dst, src).copy_batch(dst, src, dst_offsets, src_offsets, sizes, unique=unique)


_Range: TypeAlias = tuple[tuple[int, int], tuple[int, int]]
"""Where some bytes begin and end, each as a storage and an offset."""


def _range_of(tensor: torch.Tensor, offset: int = 0, size: int | None = None) -> _Range:
    if size is None:
        size = reach(tensor) if tensor.numel() else 0
    storage = tensor.untyped_storage()._cdata
    start = int(tensor.storage_offset() * tensor.element_size() + offset)
    return (storage, start), (storage, start + int(size))


def _share_storage(dst: list[torch.Tensor], src: list[torch.Tensor]) -> bool:
    written = {tensor.untyped_storage()._cdata for tensor in dst}
    return any(tensor.untyped_storage()._cdata in written for tensor in src)


def _refuse_chains(copies: Iterable[tuple[_Range, _Range]]) -> None:
    """The compiler may give the operator a clone of `dst`, so no copy would see an earlier one."""
    edges: list[tuple[int, int]] = []  # Where written bytes begin and end, in turn.
    for index, (written, read) in enumerate(copies):
        after = bisect.bisect_right(edges, read[0])
        if read[0] < read[1] and (after % 2 or after < bisect.bisect_left(edges, read[1])):
            raise ValueError(
                f"copy {index} of the batch reads bytes that an earlier one may write; "
                "in compiled code, put it in a second call"
            )
        if written[0] < written[1]:
            low, high = bisect.bisect_left(edges, written[0]), bisect.bisect(edges, written[1])
            edges[low:high] = written[low % 2 : 2 - high % 2]


@_copy_batch.register_fake
def _trace_batch(dst: list[torch.Tensor], src: list[torch.Tensor], unique: bool) -> None:
    if _share_storage(dst, src):
        _refuse_chains(zip(map(_range_of, dst), map(_range_of, src), strict=True))


@_copy_pieces.register_fake
def _trace_pieces(
    dst: torch.Tensor,
    src: torch.Tensor,
    dst_offsets: list[int],
    src_offsets: list[int],
    sizes: list[int],
    unique: bool,
) -> None:
    if _share_storage([dst], [src]):
        pieces = zip(dst_offsets, src_offsets, sizes, strict=True)
        _refuse_chains((_range_of(dst, to, n), _range_of(src, at, n)) for to, at, n in pieces)


@torch.library.custom_op("weir::copy_pages_", mutates_args=["dst"])
def _copy_pages(
    dst: list[torch.Tensor],
    src: list[torch.Tensor],
    dst_pages: torch.Tensor | None,
    src_pages: torch.Tensor | None,
    dst_slots: torch.Tensor | None,
    src_slots: torch.Tensor | None,
    page_axis: int,
    slot_axis: int | None,
    unique: bool,
) -> None:
    _stream_for(*dst, *src).copy_pages(
        weir.Pages(dst, page_axis, slot_axis),
        weir.Pages(src, page_axis, slot_axis),
        dst_pages,
        src_pages,
        dst_slots=dst_slots,
        src_slots=src_slots,
        unique=unique,
    )


def _listed(tensors: Tensors) -> list[torch.Tensor]:
    """Refuses a tensor whose gradient would be wrong, since the operators have none."""
    listed = [tensors] if isinstance(tensors, torch.Tensor) else list(tensors)
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in listed):
        raise RuntimeError("weir's copies have no gradient; use torch.no_grad() or detach()")
    return listed


def _table(entries: Integers | None) -> Any:
    if entries is None or isinstance(entries, torch.Tensor):
        return entries
    if any(isinstance(entry, (bool, float)) for entry in entries):
        raise TypeError("a table of pages or slots has integers, not a mask or fractions")
    return torch.tensor(entries, dtype=torch.int64, device="cpu")


def copy_(dst: torch.Tensor, src: torch.Tensor) -> torch.Tensor:
    """Does dst[...] = src for one shape and type, and any strides and devices. Returns `dst`."""
    _copy(*_listed([dst, src]))
    return dst


def copy_batch_(
    dst: Tensors,
    src: Tensors,
    dst_offsets: Sequence[int] | None = None,
    src_offsets: Sequence[int] | None = None,
    sizes: Sequence[int] | int | None = None,
    *,
    unique: bool = False,
) -> None:
    """Makes many copies, with the result of making them in order, as Stream.copy_batch() does.

    `dst` and `src` are two lists of tensors, which are copied pair by pair. Or they are two
    contiguous tensors, and the other three give each piece in bytes.
    """
    if dst_offsets is None and src_offsets is None and sizes is None:
        _copy_batch(_listed(dst), _listed(src), unique)
    elif dst_offsets is None or src_offsets is None or sizes is None:
        raise TypeError("dst_offsets, src_offsets and sizes go together")
    else:
        each = [sizes] * len(dst_offsets) if isinstance(sizes, int) else list(sizes)
        _copy_pieces(*_listed([dst, src]), list(dst_offsets), list(src_offsets), each, unique)


def copy_pages_(
    dst: Tensors,
    src: Tensors,
    dst_pages: Integers | None = None,
    src_pages: Integers | None = None,
    *,
    dst_slots: Integers | None = None,
    src_slots: Integers | None = None,
    page_axis: int = 0,
    slot_axis: int | None = None,
    unique: bool = False,
) -> None:
    """Does dst[dst_pages] = src[src_pages] in each layer, as Stream.copy_pages() does.

    A side is one tensor, or a list with one for each layer. A table on the GPU is read in the order
    of the stream, so each replay of a CUDA graph sees its entries of that time.
    """
    tables = [_table(each) for each in (dst_pages, src_pages, dst_slots, src_slots)]
    _copy_pages(_listed(dst), _listed(src), *tables, page_axis, slot_axis, unique)
