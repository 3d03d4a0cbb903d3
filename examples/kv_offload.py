"""Swaps blocks of a PyTorch KV cache to host memory and back, beside the model's own work."""

from collections.abc import Sequence

import torch
import weir


class Offloader:
    """`cache` has a tensor for each layer, of shape (2, blocks, tokens, heads, head size)."""

    def __init__(self, cache: Sequence[torch.Tensor], host_blocks: int) -> None:
        self.stream = weir.Stream(cache[0].device)
        # Imported layers get no waits but those placed below, so swaps overlap the model.
        self.device = weir.Pages([weir.from_dlpack(layer) for layer in cache], page_axis=1)
        self.host = self.device.host_pool(host_blocks)

    def store(self, blocks: Sequence[int], host_blocks: Sequence[int]) -> weir.Event:
        """The blocks are free for reuse once the event is complete."""
        return self._move(self.host, host_blocks, self.device, blocks)

    def load(self, blocks: Sequence[int], host_blocks: Sequence[int]) -> weir.Event:
        """Have the model's stream wait for the event when it needs the blocks."""
        return self._move(self.device, blocks, self.host, host_blocks)

    def _move(
        self, dst: weir.Pages, to: Sequence[int], src: weir.Pages, at: Sequence[int]
    ) -> weir.Event:
        if self.stream.device.backend != "host":  # The model may still be using the blocks.
            self.stream.wait_stream(torch.cuda.current_stream(self.stream.device.index))
        self.stream.copy_pages(dst, src, to, at, unique=True)
        return self.stream.record_event()


if __name__ == "__main__":
    where = "cuda" if torch.cuda.is_available() else "cpu"
    cache = [torch.randn(2, 64, 16, 8, 128, dtype=torch.bfloat16, device=where) for _ in range(4)]
    offloader = Offloader(cache, host_blocks=32)
    offloader.store([5, 40, 17], host_blocks=[0, 9, 3])
    offloader.load([1, 2, 3], host_blocks=[0, 9, 3]).synchronize()
    assert all(torch.equal(layer[:, [1, 2, 3]], layer[:, [5, 40, 17]]) for layer in cache)
    print(f"three blocks of {len(cache)} layers went from {where} to the host and back")
