"""Estimates whether weir would run a loop faster than XLA. It errs in XLA's favour."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

# The fields of weir_executable_info.
Counts: TypeAlias = Mapping[str, Any]

# weir's scratch is outside XLA's pool, which by default leaves a quarter of a GPU's memory.
MAX_SCRATCH = 128 << 20

# Of a loop's condition, to learn whether the loop is short; see _guard.
_MOST_TESTS_AHEAD = 32


class DeclinedError(Exception):
    """XLA keeps a loop, for this reason."""


@dataclasses.dataclass(frozen=True)
class Policy:
    """The arguments of fuse() that decide which loops are taken."""

    force: bool
    exact: bool


@dataclasses.dataclass(frozen=True)
class XlaWork:
    """The least that XLA does for a loop."""

    iterations: int
    updates: int  # In each iteration.
    written: int  # Bytes, in all of them.


@dataclasses.dataclass(frozen=True)
class Prices:
    """Times in nanoseconds. XLA's are low estimates, and the others, weir's, high ones."""

    xla_kernel: float
    xla_byte: float
    xla_test: float  # Of a condition that depends on data.
    call: float
    launch: float
    read_back: float
    item: float
    index_operation: float
    byte: float
    serial_item: float
    serial_byte: float


# From tools/bench/jax_loops.py on an H200.
GPU = Prices(
    xla_kernel=2000,
    xla_byte=0.0002,
    xla_test=15_000,
    call=10_000,
    launch=10_000,
    read_back=20_000,
    item=2,
    index_operation=0.02,
    byte=0.001,
    serial_item=7000,
    serial_byte=0.05,
)

# XLA compiles a small loop whole, and a call of weir wakes a thread and waits for it.
CPU = Prices(
    xla_kernel=0.5,
    xla_byte=0.02,
    xla_test=0,
    call=100_000,
    launch=5000,
    read_back=100_000,
    item=20,
    index_operation=1,
    byte=0.3,
    serial_item=50,
    serial_byte=0,
)


def _time(prices: Prices, counts: Counts) -> float:
    return float(
        prices.call
        + prices.launch * counts["launches"]
        + prices.read_back * counts["read_backs"]
        + prices.item * counts["items"]
        + prices.index_operation * counts["index_operations"]
        + prices.byte * counts["bytes"]
        + prices.serial_item * counts["serial_items"]
        + prices.serial_byte * counts["serial_bytes"]
    )


def _plural(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def summarize(calls: Sequence[Counts]) -> str:
    """Such as "1 launch of 1,024 items and 262,144 bytes"."""
    launches, items, size = (sum(c[name] for c in calls) for name in ("launches", "items", "bytes"))
    if launches >= 1 << 63:
        return "launches in each iteration"
    bound = "at most " if any(counts["counts_are_max"] for counts in calls) else ""
    serial = sum(counts["serial_items"] for counts in calls)
    in_turn = f", {serial:,} of them one after another," if serial else ""
    return (
        f"{bound}{_plural(launches, 'launch', 'launches')} of {_plural(items, 'item', 'items')}"
        f"{in_turn} and {_plural(size, 'byte', 'bytes')}"
    )


def require_gain(prices: Prices, calls: Sequence[Counts], theirs: XlaWork, stacked: int) -> None:
    """`stacked` is the bytes that XLA computes ahead for weir."""
    if any(counts["read_backs"] for counts in calls):
        raise DeclinedError("weir would make the host wait for a value that is on the device")
    ours = sum(_time(prices, counts) for counts in calls)
    if stacked:
        ours += 2 * prices.launch + prices.byte * stacked
    iteration = prices.xla_kernel * (1 + max(theirs.updates, 1))
    if ours >= iteration * theirs.iterations + prices.xla_byte * theirs.written:
        raise DeclinedError(
            f"{summarize(calls)} would be no faster than "
            f"{_plural(theirs.iterations, 'iteration', 'iterations')} in XLA"
        )


def find_break_even(prices: Prices, counts: Counts, most_iterations: int) -> int:
    """For a loop whose trip count is data: the iterations beyond which weir surely gains."""
    idle = {**counts, "bytes": 0, "serial_bytes": 0}
    if counts["read_backs"]:  # Then no item is launched only to do nothing.
        idle |= {"items": 0, "index_operations": 0, "serial_items": 0}
    if counts["iterations"] or counts["read_backs"] > 1:
        raise DeclinedError("data decides when it ends, and weir too would go step by step")
    # A launch of which the last item wins is up to three kernels.
    least = 3 * _time(prices, idle)
    if least > prices.xla_test * _MOST_TESTS_AHEAD:
        raise DeclinedError("data decides when it ends, and weir would lose if that is soon")
    few = math.ceil(least / prices.xla_test)
    if most_iterations <= few or _time(prices, counts) >= prices.xla_test * most_iterations:
        raise DeclinedError("its iterations are too few or too large for weir to gain")
    return few
