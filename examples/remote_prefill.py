"""Prefills a prompt in one process and decodes it in another, over NCCL or else Gloo.

    torchrun --standalone --nproc-per-node 2 remote_prefill.py [MODEL]

The prefill's dense cache lands in scattered pages at the decoder, as an engine would keep it.
"""

import os
import sys
from typing import Any

import torch
import torch.distributed as dist
import transformers
import weir
import weir.torch

PROMPT = "A weir is a low dam across a river. It raises the level of the water upstream, so that"
NEW_TOKENS = 12
PAGES, PAGE_TOKENS = 64, 16


def step(model: Any, tokens: list[int], cache: Any) -> int:
    """Adds tokens to the cache, and returns the likeliest next one."""
    logits = model(torch.tensor([tokens], device=model.device), past_key_values=cache).logits
    return int(logits[0, -1].argmax())


def decode(model: Any, token: int, cache: Any) -> list[int]:
    tokens = [token]
    while len(tokens) < NEW_TOKENS:
        tokens.append(step(model, tokens[-1:], cache))
    return tokens


def prefill(model: Any, prompt: list[int], stream: weir.Stream, link: weir.torch.Link) -> None:
    cache = transformers.DynamicCache()
    token = step(model, prompt, cache)
    # Elements travel in the order of their axes, so tokens come first, as slots do in pages.
    layers = [x[0].transpose(0, 1) for layer in cache.layers for x in (layer.keys, layer.values)]
    stream.send(link, torch.tensor([token, len(layers), *layers[0].shape]))
    stream.send(link, layers)
    stream.send(link, torch.tensor(decode(model, token, cache)))  # Only to be compared.
    stream.synchronize()


def receive_and_decode(model: Any, stream: weir.Stream, link: weir.torch.Link) -> list[int]:
    summary = torch.empty(5, dtype=torch.int64)
    stream.receive(link, summary)
    token, layers, length, heads, width = summary.tolist()
    pool = torch.zeros(
        layers, PAGES, heads, PAGE_TOKENS, width, dtype=model.dtype, device=model.device
    )
    table = torch.randperm(PAGES)[: -(-length // PAGE_TOKENS)].tolist()
    stream.receive(link, weir.Pages(list(pool), page_axis=0, slot_axis=2), table, count=length)
    stream.synchronize()  # It raises if the transfer has failed.

    # The attention of transformers is not paged, so it gets the pages side by side.
    dense = pool[:, table].transpose(1, 2).flatten(2, 3)[:, None, :, :length]
    cache = transformers.DynamicCache()
    for layer in range(layers // 2):
        cache.update(dense[2 * layer], dense[2 * layer + 1], layer)
    tokens = decode(model, token, cache)

    expected = torch.empty(NEW_TOKENS, dtype=torch.int64)
    stream.receive(link, expected)
    if tokens != expected.tolist():
        sys.exit(f"error: this process decoded {tokens}, and the other {expected.tolist()}")
    return tokens


def serve(model: Any, prompt: list[int]) -> list[int]:
    stream = weir.Stream(model.device)
    with torch.no_grad(), weir.torch.Link(1 - dist.get_rank(), timeout=120) as link:
        if dist.get_rank() == 1:
            return receive_and_decode(model, stream, link)
        prefill(model, prompt, stream, link)
        return []


def main() -> None:
    name = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M"
    rank, cards = int(os.environ["LOCAL_RANK"]), torch.cuda.device_count()
    if cards == 1:  # NCCL takes two ranks on one card only if it thinks that they are two hosts.
        os.environ.setdefault("NCCL_HOSTID", f"rank-{rank}")
        os.environ.setdefault("NCCL_SOCKET_IFNAME", "lo")
    if cards > 0:
        torch.cuda.set_device(rank % cards)
    dist.init_process_group("nccl" if cards > 0 else "gloo")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokens = serve(model.to("cuda" if cards > 0 else "cpu"), tokenizer(PROMPT).input_ids)
    if tokens:
        print(f"{PROMPT}{tokenizer.decode(tokens)}\nBoth processes decode the same tokens.")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
