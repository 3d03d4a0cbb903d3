"""One device as both PyTorch and weir know it, and the prefetcher's memory on it."""

from types import SimpleNamespace
from typing import Any

import torch

import weir

ALIGNMENT = 256
"""Of an item on the device."""


def align(size: int, alignment: int = ALIGNMENT) -> int:
    return -(-size // alignment) * alignment


class Target:
    """A GPU, or the host, where PyTorch computes on the calling thread."""

    def __init__(self, device: Any) -> None:
        if isinstance(device, int) or (isinstance(device, str) and device.startswith("cuda")):
            device = torch.device(device)
        self.weir = weir.Device(device)
        self.is_host = self.weir.backend == "host"
        self.torch = torch.device("cpu") if self.is_host else torch.device("cuda", self.weir.index)
        self._streams: dict[int, weir.Stream] = {}

    def current_stream(self) -> weir.Stream | None:
        if self.is_host:
            return None
        current = torch.cuda.current_stream(self.torch)
        if current.cuda_stream not in self._streams:
            self._streams[current.cuda_stream] = weir.Stream.wrap(current)
        return self._streams[current.cuda_stream]

    def synchronize(self) -> None:
        if not self.is_host:
            torch.cuda.synchronize(self.torch)

    def free_memory(self) -> int:
        """Counts what PyTorch has cached as free."""
        if self.is_host:
            return self.weir.free_memory
        cached = torch.cuda.memory_reserved(self.torch) - torch.cuda.memory_allocated(self.torch)
        return self.weir.free_memory + int(cached)

    def map_pinned(self, pinned: weir.Tensor, address: int) -> torch.Tensor:
        """Gives pinned bytes as a tensor of this device, whose kernels then use them in place."""
        if self.is_host:
            return torch.from_dlpack(pinned)
        data = (address, False)
        interface = {"shape": pinned.shape, "typestr": "|u1", "data": data, "version": 2}
        described = SimpleNamespace(__cuda_array_interface__=interface, owner=pinned)
        with torch.cuda.device(self.torch):
            return torch.as_tensor(described, device=self.torch)


class Arena:
    """A prefetcher's device memory. PyTorch allocates it, so that PyTorch's statistics count it."""

    def __init__(self, target: Target, size: int) -> None:
        with torch.inference_mode(False):
            memory = torch.empty(align(size, 16), dtype=torch.uint8, device=target.torch)
        target.synchronize()  # The block may have just been another tensor's.
        self.size = size
        self.address: int = memory.data_ptr()
        self.lent = weir.from_dlpack(memory)[:size]
        self._typed = {torch.uint8: memory}

    def view(self, dtype: torch.dtype, shape: Any, strides: Any, offset: int) -> torch.Tensor:
        """`offset` is in bytes, and `strides` in elements."""
        if dtype not in self._typed:
            with torch.inference_mode(False):
                self._typed[dtype] = self._typed[torch.uint8].view(dtype)
        return self._typed[dtype].as_strided(shape, strides, offset // dtype.itemsize)
