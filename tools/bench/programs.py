#!/usr/bin/env python3
"""Times JAX programs that work on each element, by weir.compile on the host and by jax.jit.

A figure is the processor time of a run, over all threads, in the best of several rounds. Both get
arrays that are already in their memory, and the results are compared bit for bit.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import weir
from jax import lax

Program = tuple[str, Callable[..., Any], list[Any]]

EXPERTS = 8


def causal_and_segment_mask(segments: Any) -> Any:
    causal = jnp.tril(jnp.ones((segments.shape[1],) * 2, bool))
    return causal & (segments[:, :, None] == segments[:, None, :])


def dispatch_by_argsort(tokens: Any, experts: Any) -> Any:
    return tokens[jnp.argsort(experts.reshape(-1)) // experts.shape[1]]


def dispatch_by_capacity(tokens: Any, experts: Any) -> Any:
    chosen = jax.nn.one_hot(experts, EXPERTS, dtype=jnp.int32)
    places = (jnp.cumsum(chosen, axis=0) * chosen).sum(axis=1) - 1
    bins = jnp.zeros((EXPERTS, 2 * len(tokens) // EXPERTS, tokens.shape[1]), tokens.dtype)
    return bins.at[experts, places].set(tokens, mode="drop")


def frames(samples: Any) -> Any:
    return samples[jnp.arange((len(samples) - 240) // 160)[:, None] * 160 + jnp.arange(400)]


def replay_sample(key: Any, replay: Any) -> Any:
    return replay[jax.random.randint(key, (256,), 0, len(replay))]


def paged_gather(pool: Any, table: Any, lengths: Any) -> Any:
    tokens = pool[table].reshape(len(table), -1, pool.shape[-1])
    return jnp.where((jnp.arange(tokens.shape[1]) < lengths[:, None])[..., None], tokens, 0)


def count_in_loop(indices: Any) -> Any:
    bins = jnp.zeros(256, jnp.int32)
    return lax.fori_loop(0, len(indices), lambda i, h: h.at[indices[i]].add(1), bins)


def programs(scale: float, real: str) -> Iterator[Program]:
    random = np.random.default_rng(0)

    def n(count: int) -> int:
        return max(round(count * scale), 1)

    def reals(*shape: int) -> Any:
        return random.standard_normal(shape, np.float32).astype(real)

    def below(limit: int, *shape: int, dtype: str = "int32") -> Any:
        return random.integers(0, limit, shape).astype(dtype)

    matrix, mask = reals(n(1024), 1024), below(2, n(1024), 1024, dtype="bool")
    routed = min(n(512), 512)  # A longer sort is not lowered.
    yield "cumsum", jnp.cumsum, [below(100, n(32768))]
    yield "causal and segment mask", causal_and_segment_mask, [np.sort(below(8, n(4), 1024))]
    yield "w & 15", lambda w: w & 15, [below(256, n(1024), 1024, dtype="uint8")]
    yield "where", lambda m, x: jnp.where(m, x, 0), [mask, matrix]
    yield "argsort", jnp.argsort, [below(1000, 2 * routed)]
    yield (
        "nonzero",
        lambda x, m: x[jnp.nonzero(m, size=len(m) // 2)[0]],
        [reals(n(8192), 64), below(2, n(8192), dtype="bool")],
    )
    yield "MoE by argsort", dispatch_by_argsort, [reals(routed, 256), below(EXPERTS, routed, 2)]
    yield "MoE by capacity", dispatch_by_capacity, [reals(n(4096), 256), below(EXPERTS, n(4096))]
    yield "bincount", lambda x: jnp.bincount(x, length=256), [below(256, n(8192))]
    yield (
        "take_along_axis",
        lambda x, i: jnp.take_along_axis(x, i, axis=-1),
        [matrix, below(1024, n(1024), 1024)],
    )
    yield "tril", jnp.tril, [matrix]
    yield "audio frames", frames, [reals(n(1000) * 160)]
    yield "replay sample", replay_sample, [jax.random.PRNGKey(0), reals(n(65536), 64)]
    yield "x[:, i]", lambda x, i: x[:, i], [matrix, below(1024, 256)]
    yield "embedding", lambda x, i: jnp.take(x, i, axis=0), [reals(8192, 256), below(8192, n(2048))]
    yield (
        "paged gather",
        paged_gather,
        [reals(512, 16, 128), below(512, n(8), 32), below(512, n(8))],
    )
    yield (
        "scan with a scalar carry",
        lambda x: lax.scan(lambda c, v: (c + v, c), 0, x),
        [below(100, n(20000))],
    )
    yield (
        "segment_sum",
        lambda x, i: jax.ops.segment_sum(x, i, 512),
        [below(100, n(1024), 256), below(512, n(1024))],
    )
    yield "h[idx[i]] += 1 in a loop", count_in_loop, [below(256, n(8192))]
    yield (
        "segment_sum of short rows",
        lambda x, i: jax.ops.segment_sum(x, i, 512),
        [below(100, n(8192), 32), below(512, n(8192))],
    )
    yield (
        "short rows by length",
        lambda x, lengths: jnp.where(jnp.arange(64) < lengths[:, None], x, 0),
        [reals(n(4096), 64), below(64, n(4096))],
    )
    yield "mask of columns", lambda m, x: jnp.where(m, x, 0), [mask[0], reals(n(4096), 1024)]
    image = below(256, n(512), 512, 3, dtype="uint8")
    yield "repeat", lambda x: jnp.repeat(x, 2, axis=1), [image.reshape(len(image), -1)]
    yield "RGB to BGR", lambda x: x[..., ::-1], [image]
    yield (
        "padding mask",
        lambda m: m[:, None, :] & m[:, :, None],
        [below(2, n(16), 256, dtype="bool")],
    )
    yield "max of each row", lambda x: x.max(axis=1), [below(256, n(4096), 1024, dtype="uint8")]


def processor_time(job: Callable[[], object]) -> float:
    """The mean of enough runs that the clocks of other threads, which lag, do not matter."""
    start, runs = time.process_time(), 0
    while runs == 0 or time.process_time() - start < 0.02:
        job()
        runs += 1
    return (time.process_time() - start) / runs


def compare(program: Program, stream: weir.Stream, options: argparse.Namespace) -> None:
    name, function, arrays = program
    jitted, theirs = jax.jit(function), jax.device_put(arrays)
    lowered = jitted.lower(*theirs)
    executable = weir.compile(lowered.compile() if options.optimised else lowered, stream.device)
    if options.explain:
        print(executable.explain())
    ours = [weir.from_dlpack(array) for array in theirs]

    def by_weir() -> Any:
        results = stream.run(executable, *ours)
        stream.synchronize()
        return results

    def by_jax() -> Any:
        return jax.block_until_ready(jitted(*theirs))

    for got, wanted in zip(*map(jax.tree.leaves, (by_weir(), by_jax())), strict=True):
        if np.from_dlpack(got).tobytes() != np.asarray(wanted).tobytes():
            sys.exit(f"{name}: the results differ")
    times = [(processor_time(by_weir), processor_time(by_jax)) for _ in range(options.rounds)]
    own, rival = (min(column) * 1e3 for column in zip(*times, strict=True))
    print(f"{name:<26}{own:10.3f}{rival:10.3f}{own / rival:8.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--match", default="", help="only programs whose name has this")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the inputs' lengths")
    parser.add_argument("--real", default="float32", choices=["float16", "float32"])
    parser.add_argument("--optimised", action="store_true", help="give weir XLA's optimised HLO")
    parser.add_argument("--explain", action="store_true", help="print each plan")
    parser.add_argument("--rounds", type=int, default=4)
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    stream = weir.Stream("host")
    print(f"{'milliseconds':<26}{'weir':>10}{'jax.jit':>10}{'ratio':>8}")
    for program in programs(options.scale, options.real):
        if options.match in program[0]:
            compare(program, stream, options)


if __name__ == "__main__":
    main()
