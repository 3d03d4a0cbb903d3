"""Times weir.jax.fuse against jax.jit on JAX's default device, and checks that the bits agree.

python3 tools/bench/jax_loops.py [FILTER]       # JAX_PLATFORMS=cpu chooses the CPU

Each time is the median of calls that are waited for one by one. The functions take turns, and are
given their first argument to update in place. A loop that is left is also timed with exact=False,
or else with force=True. Every function must take at most 1.1 times jax.jit's time plus 20 us.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import weir.jax
from jax import lax

# A name, a function, and its arguments. The function returns the next value of the first.
Case = tuple[str, Callable[..., Any], tuple[Any, ...]]

RANDOM = np.random.default_rng(0)


def reals(*shape: int, dtype: Any = np.float32) -> Any:
    return RANDOM.standard_normal(shape, np.float32).astype(dtype)


def rows(count: int, below: int) -> Any:
    return RANDOM.permutation(below)[:count].astype(np.int32)


def scatter(table: Any, updates: Any, where: Any, count: Any = None) -> Any:
    def update(i: Any, table: Any) -> Any:
        return lax.dynamic_update_slice(table, updates[i][None], (where[i], 0))

    return lax.fori_loop(0, len(where) if count is None else count, update, table)


def append(
    cache: Any, keys: Any, values: Any, start: Any, rotate: bool = False, scale: float = 1
) -> Any:
    def step(state: Any, token: Any) -> Any:
        (k, v), position = state
        key, value = token
        if scale != 1:
            key, value = key * scale, value / jnp.max(jnp.abs(value), -1, keepdims=True)
        if rotate:
            angle = position * 10000.0 ** (-jnp.arange(64) / 64)
            a, b = jnp.split(key.astype(jnp.float32), 2, -1)
            cos, sin = jnp.cos(angle), jnp.sin(angle)
            key = jnp.concatenate([a * cos - b * sin, a * sin + b * cos], -1).astype(k.dtype)
        k = lax.dynamic_update_index_in_dim(k, key, position, 1)
        v = lax.dynamic_update_index_in_dim(v, value, position, 1)
        return ((k, v), position + 1), None

    return lax.scan(step, (cache, start), (keys, values))[0][0]


def push(state: Any, items: Any, prepare: Callable[[Any], Any] = lambda item: item) -> Any:
    def step(state: Any, item: Any) -> Any:
        ring, head = state
        return (ring.at[head].set(prepare(item)), (head + 1) % len(ring)), None

    return lax.scan(step, state, items)[0]


def project(state: Any, items: Any, weights: Any) -> Any:
    return push(state, items, lambda item: item @ weights)


def recur(state: Any, items: Any) -> Any:
    def step(state: Any, item: Any) -> Any:
        ring, head, hidden = state
        hidden = jnp.tanh(hidden + item)
        return (ring.at[head].set(hidden), (head + 1) % len(ring), hidden), None

    return lax.scan(step, (*state, items[0]), items)[0][:2]


def record(state: Any, transitions: Any) -> Any:
    def step(state: Any, transition: Any) -> Any:
        rows, head, size = state
        rows = jax.tree.map(lambda column, new: column.at[head].set(new), rows, transition)
        return (rows, (head + 1) % 4096, jnp.minimum(size + 1, 4096)), None

    return lax.scan(step, state, transitions)[0]


def append_active(state: Any, keys: Any, masks: Any) -> Any:
    def step(state: Any, token: Any) -> Any:
        (cache, lengths), (key, mask) = state, token
        positions = jnp.where(mask, lengths, cache.shape[1])
        return (cache.at[jnp.arange(len(key)), positions].set(key), (lengths + mask)), None

    return lax.scan(step, state, (keys, masks))[0][0], state[1]


def decode(cache: Any, query: Any) -> Any:
    def step(position: Any, state: Any) -> Any:
        cache, query = state
        cache = cache.at[position].set(query)
        return cache, jax.nn.softmax(cache @ query) @ cache

    return lax.fori_loop(0, 64, step, (cache, query))[0]


def add_rows(table: Any, updates: Any, where: Any) -> Any:
    return lax.fori_loop(0, len(where), lambda i, t: t.at[where[i]].add(updates[i]), table)


def train(layers: Any, x: Any) -> Any:
    def loss(layers: Any) -> Any:
        return jnp.sum(lax.scan(lambda x, layer: (jnp.tanh(x @ layer), None), x, layers)[0])

    return layers - 0.01 * jax.grad(loss)(layers)


def chase(table: Any, sources: Any, targets: Any) -> Any:
    return lax.fori_loop(0, len(sources), lambda i, t: t.at[targets[i]].set(t[sources[i]]), table)


def columns(table: Any, updates: Any, where: Any) -> Any:
    return lax.fori_loop(0, len(where), lambda i, t: t.at[:, where[i]].set(updates[i]), table)


def masked(table: Any, updates: Any, masks: Any) -> Any:
    def update(i: Any, table: Any) -> Any:
        return table.at[i].set(jnp.where(masks[i], updates[i], table[i]))

    return lax.fori_loop(0, len(updates), update, table)


def cases() -> Iterator[Case]:
    for name, width in (("256 B", 64), ("4 KiB", 1024), ("32 KiB", 8192)):
        arguments = (reals(2048, width), reals(1024, width), rows(1024, 2048))
        yield f"1,024 scattered updates of {name}", scatter, arguments
    arguments = (reals(2048, 1024), reals(1024, 1024), rows(1024, 2048))
    yield "the same of 4 KiB, the count on the device", scatter, (*arguments, np.int32(1024))
    for count in (0, 1, 8):
        yield f"the same, with a count of {count}", scatter, (*arguments, np.int32(count))

    # On the CPU, XLA would convert all of a bfloat16 cache in each iteration.
    dtype = np.float32 if jax.default_backend() == "cpu" else jnp.bfloat16
    cache = (reals(4, 1024, 8, 128, dtype=dtype),) * 2
    tokens = (reals(256, 4, 8, 128, dtype=dtype),) * 2
    yield "KV cache, 256 tokens", append, (cache, *tokens, np.int32(100))
    yield "KV cache, scaled", partial(append, scale=0.3), (cache, *tokens, np.int32(100))
    yield "KV cache, with RoPE", partial(append, rotate=True), (cache, *tokens, np.int32(100))
    active = ((cache[0], rows(4, 500)), tokens[0], reals(256, 4) > 0)
    yield "KV cache, active sequences only", append_active, active
    yield "KV cache, with attention over it", decode, (reals(256, 128), reals(128))
    ring = ((reals(256, 1024), np.int32(7)), reals(1024, 1024))
    yield "ring buffer, 1,024 items", push, ring
    yield "ring buffer, with tanh", partial(push, prepare=jnp.tanh), ring
    yield "ring buffer, with a matrix product", project, (*ring, reals(1024, 1024))
    yield "ring buffer, with a recurrence", recur, ring
    replay = ((reals(4096, 64), reals(4096, 8), reals(4096)), np.int32(4000), np.int32(4000))
    yield "replay buffer", record, (replay, (reals(512, 64), reals(512, 8), reals(512)))

    table = reals(2048, 1024)
    yield "1,024 dependent copies", chase, (table, rows(1024, 2048), rows(1024, 2048))
    integers = (table.view(np.int32), reals(1024, 1024).view(np.int32), rows(1024, 1024) % 64)
    yield "1,024 additions of rows of integers", add_rows, integers
    yield "256 columns", columns, (table, reals(256, 2048), rows(256, 1024))
    yield "256 masked rows", masked, (table, reals(256, 1024), reals(256, 1024) > 0)
    for count in (2, 8):
        yield f"{count} scattered updates", scatter, (table, reals(count, 1024), rows(count, 2048))
    yield "32 updates of 1 MiB", scatter, (reals(32, 1 << 18), reals(32, 1 << 18), rows(32, 32))
    big = (reals(16, 1 << 15), rows(256, 256) % 16, rows(256, 256) % 16)
    yield "256 dependent copies of 128 KiB", chase, big
    items = reals(1 << 13, 1024)
    yield "small ring buffer, 8,192 items", push, ((reals(16, 1024), np.int32(7)), items)
    yield "a step of training", train, (reals(8, 128, 128) / 16, reals(32, 128))
    yield "no loop", jnp.tanh, (reals(16),)
    yield "no loop, 64 arrays", lambda arrays: arrays[::-1], ([reals(16)] * 64,)


class Runner:
    """Calls a function again and again on its own result."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.function = function
        self.state, *self.rest = jax.tree.map(jnp.array, arguments)
        self.times: list[float] = []
        self.state = function(self.state, *self.rest)
        self.bits = [np.array(leaf).tobytes() for leaf in jax.tree.leaves(self.state)]

    def time(self) -> None:
        start = time.perf_counter()
        self.state = self.function(self.state, *self.rest)
        jax.tree.leaves(self.state)[0].block_until_ready()
        self.times.append((time.perf_counter() - start) * 1e6)


class Comparison:
    def __init__(self, case: Case) -> None:
        self.name, function, arguments = case
        fuse = partial(weir.jax.fuse, function, donate_argnums=0)
        functions: list[Any] = [jax.jit(function, donate_argnums=0), fuse()]
        self.loops = functions[1].explain(*arguments)
        self.option = ""
        for option, other in (("exact=False", fuse(exact=False)), ("force=True", fuse(force=True))):
            if sum(x.taken for x in other.explain(*arguments)) > sum(x.taken for x in self.loops):
                functions.append(other)
                self.option = option
                break
        self.runners = [Runner(f, arguments) for f in functions]

    def medians(self, seconds: float) -> list[float]:
        deadline = time.monotonic() + seconds
        while len(self.runners[0].times) < 3 or time.monotonic() < deadline:
            for runner in RANDOM.permutation(np.array(self.runners)):
                runner.time()
        return [statistics.median(runner.times) for runner in self.runners]

    def measure(self) -> bool:
        """Prints a row of the table, and returns whether the bits agree."""
        theirs, ours, *other = self.medians(0.2)
        exact = self.runners[:2] if self.option == "exact=False" else self.runners
        agree = all(runner.bits == exact[0].bits for runner in exact)
        cells = [
            self.name,
            f"{theirs:.0f}",
            f"{ours:.0f}",
            f"{theirs / ours:.2f}" if agree else "WRONG BITS",
            "yes" if ours <= 1.1 * theirs + 20 else "NO",
            f"{other[0]:.0f} with {self.option}" if other else "",
            "; ".join(f"{'weir' if loop.taken else 'XLA'}: {loop.reason}" for loop in self.loops),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
        return agree


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("filter", nargs="?", default="", help="a part of the cases' names")
    wanted = parser.parse_args().filter
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}\n")
    headings = "Case|jax.jit, us|fuse, us|Times faster|Within the bound|Otherwise, us|Loops"
    print(f"| {headings.replace('|', ' | ')} |\n{'|---' * 7}|")
    with ThreadPoolExecutor() as pool:  # Compiling takes longer than all the timing.
        comparisons = [*pool.map(Comparison, (case for case in cases() if wanted in case[0]))]
    results = [comparison.measure() for comparison in comparisons]
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
