"""Times weir's offloaders end to end, beside the model on the GPU, the bus and today's offloaders.

The models have random weights and are made on the GPU, so nothing is downloaded. It needs PyTorch,
transformers, accelerate and diffusers, 60 GB on the GPU and 80 GB on the host.

    python tools/bench/models.py [cache] [weights] [diffusion] [--layers N] [--no-peers]
                                 [--json FILE]
"""

import argparse
import copy
import dataclasses
import gc
import itertools
import json
import statistics
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
import weir.torch
import weir.transformers

LLAMA_3_8B = {
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 1 << 17,
}
WARM_UP = 3
"""Tokens that are not timed."""


def now() -> float:
    torch.cuda.synchronize()
    return time.perf_counter()


def median_seconds(work: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
    """Runs `work` back to back, and waits for each result as a caller would."""
    result = work()
    ends = [now()]
    for _ in range(repeats):
        result = work()
        torch.cuda.current_stream().synchronize()
        ends.append(time.perf_counter())
    return statistics.median(b - a for a, b in itertools.pairwise(ends)), result


def bus_rate() -> float:
    """The mean rate of plain copies of 1 GiB. On a shared machine it drifts by a few percent, so
    it is taken again beside each figure that is compared with it."""
    host = torch.empty(1 << 30, dtype=torch.uint8, pin_memory=True)
    device, count = host.cuda(), 40
    start = now()
    for _ in range(count):
        device.copy_(host, non_blocking=True)
    return count * len(host) / (now() - start)


class Clock(transformers.StoppingCriteria):
    """Notes when each token is known to the host."""

    def __init__(self) -> None:
        self.readings: list[float] = []

    def __call__(self, tokens: torch.Tensor, scores: Any, **_: Any) -> torch.Tensor:
        torch.cuda.current_stream().synchronize()
        self.readings.append(time.perf_counter())
        return torch.zeros(len(tokens), dtype=torch.bool, device=tokens.device)


class Decoding:
    """The mean time of a token in generate()."""

    def __init__(self, model: Any, prompt: Any, count: int, **options: Any) -> None:
        clock = Clock()
        self.tokens = model.generate(
            prompt,
            attention_mask=torch.ones_like(prompt),
            max_new_tokens=WARM_UP + count,
            do_sample=False,
            stopping_criteria=[clock],
            **options,
        )
        self.seconds = (clock.readings[-1] - clock.readings[WARM_UP - 1]) / count

    def check(self, plain: "Decoding") -> "Decoding":
        require(torch.equal(self.tokens, plain.tokens[:, : self.tokens.shape[1]]), "tokens")
        return self


def require(same: bool, what: str) -> None:
    if not same:
        raise SystemExit(f"the {what} differ from those of the model on the GPU")


def show(way: str, seconds: float, remark: str = "") -> None:
    print(f"  {way:<44}{seconds * 1e3:9.1f} ms  {remark}", flush=True)


@dataclasses.dataclass
class Result:
    """The seconds that one piece of work takes."""

    work: str
    limit: float
    weir: float
    peers: dict[str, float] = dataclasses.field(default_factory=dict)

    def add_peer(self, name: str, seconds: float) -> None:
        show(name, seconds, f"{seconds / self.weir:.2f} times weir's")
        self.peers[name] = seconds


def beside_limit(work: str, size: int, rate_before: float, ours: float) -> Result:
    rate = (rate_before + bus_rate()) / 2
    show("the bus's limit", size / rate, f"{size / 1e9:.2f} GB at {rate / 1e9:.1f} GB/s")
    show("weir", ours, f"{size / rate / ours:.1%} of the limit")
    return Result(work, size / rate, ours)


def build(create: Callable[[], Any]) -> Any:
    torch.manual_seed(0)
    torch.set_default_dtype(torch.bfloat16)
    with torch.device("cuda"):
        model = create().eval()
    torch.set_default_dtype(torch.float32)
    return model


def size_of(model: Any) -> int:
    return sum(parameter.nbytes for parameter in model.parameters())


def random_tokens(count: int) -> torch.Tensor:
    return torch.randint(LLAMA_3_8B["vocab_size"], (1, count), device="cuda")


def time_cache(model: Any, peers: bool) -> Result:
    prompt, count = random_tokens(32768), 24
    print("A token at 32k, with the cache on the host")
    plain = Decoding(model, prompt, count)
    show("all on the GPU", plain.seconds)
    cache = weir.transformers.OffloadedCache(model.config)
    rate = bus_rate()
    ours = Decoding(model, prompt, count, past_key_values=cache).check(plain)
    work = "Llama-3-8B, a token with 32k of context on the host"
    result = beside_limit(work, cache.bytes_stored, rate, ours.seconds)
    print(f"  weir held {cache.peak_bytes / 1e9:.2f} GB of {cache.bytes_stored / 1e9:.2f}")
    if peers:
        peer = transformers.DynamicCache(config=model.config, offloading=True)
        theirs = Decoding(model, prompt, 8, past_key_values=peer)
        result.add_peer("transformers' offloaded cache", theirs.seconds)
    return result


def time_accelerate(model: Any, memory: int, prompt: torch.Tensor) -> Decoding:
    import accelerate

    layers = [type(model.model.layers[0]).__name__]
    places = accelerate.infer_auto_device_map(
        model, {0: memory, "cpu": 1 << 40}, no_split_module_classes=layers
    )
    return Decoding(accelerate.dispatch_model(model.cpu(), places, main_device=0), prompt, 3)


def time_weights(model: Any, peers: bool) -> Result:
    prompt, long_prompt, count = random_tokens(32), random_tokens(16384), 16

    def prefill() -> Any:
        return model(long_prompt, logits_to_keep=1).logits

    plain = Decoding(model, prompt, count)
    plain_prefill, logits = median_seconds(prefill)
    size = size_of(model)
    memory = size // 4
    start = now()
    handle = weir.torch.offload(model, "cuda", memory=memory)
    print(f"A token, with {memory / 1e9:.2f} GB of {size / 1e9:.2f} on the GPU")
    show("all on the GPU", plain.seconds)
    show("offload() itself, once", now() - start)
    rate = bus_rate()
    ours = Decoding(model, prompt, count).check(plain)
    # A token needs one row of the embeddings, so no offloader has to move or keep the others.
    moved = size - model.get_input_embeddings().weight.nbytes - memory
    work = "Llama-3-8B, a token with a quarter of the weights on the GPU"
    result = beside_limit(work, moved, rate, ours.seconds)
    our_prefill, our_logits = median_seconds(prefill)
    require(torch.equal(our_logits, logits), "logits")
    handle.undo()
    if peers:
        theirs = time_accelerate(model, memory, prompt)
        result.add_peer("accelerate", theirs.seconds)
    print("A prefill of 16k tokens, the same")
    show("all on the GPU", plain_prefill)
    show("weir", our_prefill, f"{our_prefill / plain_prefill:.3f} times that")
    return result


def time_diffusion(layers: int, peers: bool) -> Result:
    import diffusers

    blocks = max(19 * layers // 32, 1)
    model = build(
        lambda: diffusers.FluxTransformer2DModel(num_layers=blocks, num_single_layers=2 * blocks)
    )
    shapes: dict[str, tuple[int, ...]]
    shapes = {"hidden_states": (1, 4096, 64), "encoder_hidden_states": (1, 512, 4096)}
    shapes |= {"img_ids": (4096, 3), "txt_ids": (512, 3)}
    shapes |= {"pooled_projections": (1, 768), "timestep": (1,)}
    inputs = {
        name: torch.rand(shape, dtype=torch.bfloat16, device="cuda")
        for name, shape in shapes.items()
    }

    def time_steps(stepped: Any) -> tuple[float, Any]:
        stepped(**inputs)
        return median_seconds(lambda: stepped(**inputs).sample, 5)

    size = size_of(model)
    print(f"FLUX.1's shape with {3 * blocks} of its 57 blocks, in bfloat16")
    print(f"A step at 1024 x 1024, with {size / 4e9:.2f} GB of {size / 1e9:.2f} on the GPU")
    plain, expected = time_steps(model)
    show("all on the GPU", plain)
    handle = weir.torch.offload(model, "cuda", memory=size // 4)
    rate = bus_rate()
    ours, sample = time_steps(model)
    require(torch.equal(sample, expected), "samples")
    work = "FLUX.1, a step with a quarter of the weights on the GPU"
    result = beside_limit(work, size - size // 4, rate, ours)
    handle.undo()
    for level, blocks_per_group in [("leaf_level", None), ("block_level", 1)] if peers else []:
        twin = copy.deepcopy(model)
        twin.enable_group_offload(
            torch.device("cuda"),
            offload_type=level,
            num_blocks_per_group=blocks_per_group,
            non_blocking=True,
            use_stream=True,
            record_stream=True,
        )
        result.add_peer(f"diffusers' group offloading, {level}", time_steps(twin)[0])
        del twin
        gc.collect()
    return result


def main() -> None:
    parts = ["cache", "weights", "diffusion"]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default all")
    parser.add_argument("--layers", type=int, default=32, help="Llama's; FLUX is cut in proportion")
    parser.add_argument("--no-peers", dest="peers", action="store_false")
    parser.add_argument("--json", type=Path, help="a file for the figures, which chart.py draws")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    parts = options.parts or parts
    warnings.simplefilter("ignore", FutureWarning)
    transformers.logging.set_verbosity_error()
    torch.backends.cuda.enable_cudnn_sdp(False)  # It plans anew for every length.
    torch.set_grad_enabled(False)

    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    results = []
    if "cache" in parts or "weights" in parts:
        config = transformers.LlamaConfig(
            **LLAMA_3_8B, num_hidden_layers=options.layers, eos_token_id=None
        )
        model = build(lambda: transformers.LlamaForCausalLM(config))
        print(f"Llama-3-8B's shape with {options.layers} of its 32 layers, in bfloat16")
        if "cache" in parts:
            results.append(time_cache(model, options.peers))
        if "weights" in parts:
            results.append(time_weights(model, options.peers))
        del model
        gc.collect()
    if "diffusion" in parts:
        results.append(time_diffusion(options.layers, options.peers))
    if options.json:
        works = [dataclasses.asdict(result) for result in results]
        report = {"product": torch.cuda.get_device_name(), "works": works}
        options.json.write_text(json.dumps(report, indent=1))


if __name__ == "__main__":
    main()
