"""A model's tensors, grouped by the bytes that they share, and moved without losing identity."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch

from weir.torch._tensor import OffloadedTensor, view_like


def is_ordinary(tensor: torch.Tensor) -> bool:
    """Whether it is no more than strided bytes, unlike a sparse or a quantised tensor."""
    return (
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.layout == torch.strided
        and not (tensor.is_quantized or tensor.is_nested)
        and tensor.numel() > 0
    )


@dataclass(eq=False)
class Span:
    """The addresses from `start` to `end`, and the tensors that lie in them."""

    tensors: list[torch.Tensor]
    device: torch.device
    start: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.start

    def is_whole_storage(self) -> bool:
        return all(tensor.untyped_storage().nbytes() <= self.size for tensor in self.tensors)

    def move(
        self,
        data: torch.Tensor,
        seen_as: torch.Tensor | None = None,
        wrap: Callable[[torch.Tensor], torch.Tensor] = lambda view: view,
    ) -> None:
        """Copies the bytes to `data`. Each tensor becomes a view of that, or of `seen_as`."""
        offsets = [tensor.data_ptr() - self.start for tensor in self.tensors]
        done = 0
        for tensor, offset in zip(self.tensors, offsets, strict=True):
            first, done = max(offset, done), max(offset + reach(tensor), done)
            storage = tensor.untyped_storage()
            source = torch.empty(0, dtype=torch.uint8, device=self.device).set_(storage)
            data[first:done] = source[self.start + first - storage.data_ptr() :][: done - first]
        for tensor, offset in zip(self.tensors, offsets, strict=True):
            become(tensor, wrap(view_like(tensor, data if seen_as is None else seen_as, offset)))


def reach(tensor: torch.Tensor) -> int:
    """The bytes from the first element of a tensor that is not empty to the end of its last."""
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    return int((1 + sum((extent - 1) * stride for extent, stride in steps)) * tensor.element_size())


def find_spans(tensors: Iterable[torch.Tensor]) -> list[Span]:
    """Groups ordinary tensors that overlap, in the order in which each group first appears."""
    rank = {id(tensor): (index, tensor) for index, tensor in enumerate(tensors)}
    spans: list[Span] = []
    for _, tensor in sorted(rank.values(), key=lambda r: (str(r[1].device), r[1].data_ptr())):
        start = tensor.data_ptr()
        if not spans or spans[-1].device != tensor.device or spans[-1].end <= start:
            spans.append(Span([], tensor.device, start, start))
        span = spans[-1]
        span.tensors.append(tensor)
        span.start -= (span.start - start) % tensor.element_size()  # Keeps each one aligned.
        span.end = max(span.end, start + reach(tensor))
    return sorted(spans, key=lambda span: min(rank[id(each)][0] for each in span.tensors))


def become(tensor: torch.Tensor, other: torch.Tensor) -> None:
    """Gives `tensor` the class and memory of `other`. It stays the same Python object, so tied
    weights stay tied, and lists and optimisers that hold it follow. torch.utils.swap_tensors() does
    the same, but refuses a tensor that an earlier result still refers to."""
    is_parameter = isinstance(tensor, torch.nn.Parameter)
    attributes = {k: v for k, v in vars(tensor).items() if k not in _OURS}
    if isinstance(other, OffloadedTensor):
        attributes["_is_param"] = is_parameter
        other.requires_grad = tensor.requires_grad
    elif is_parameter:
        other = torch.nn.Parameter(other, tensor.requires_grad)
    else:
        other = other.detach().requires_grad_(tensor.requires_grad)
    if tensor.is_leaf and tensor.grad is not None:
        other.grad = tensor.grad.to(other.device)
    hooks = {name: getattr(tensor, name) for name in _HOOKS if getattr(tensor, name)}
    vars(other).update(attributes)
    tensor.__class__, other.__class__ = other.__class__, tensor.__class__
    tensor.__dict__, other.__dict__ = other.__dict__, tensor.__dict__
    torch._C._swap_tensor_impl(tensor, other)
    for name, value in hooks.items():
        setattr(tensor, name, value)


_OURS = ("_weight", "_plain", "_is_param")
_HOOKS = ("_backward_hooks", "_post_accumulate_grad_hooks")
