#!/usr/bin/env python3
"""Times the Python package beside PyTorch and CuPy: hand-overs, allocation and swaps of a cache.

Figures are medians of the wall clock, with the rivals in turns; a swap's run to the end of a wait,
and its results are checked. Without a GPU it runs on the host, where the figures mean little.
"""

import argparse
import functools
import importlib
import importlib.util
import random
import runpy
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import weir

Jobs = dict[str, Callable[[], object]]

ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if ON_GPU else "cpu"
BLOCK = (16, 8, 128)
Offloader = runpy.run_path(str(Path(__file__).parents[2] / "examples/kv_offload.py"))["Offloader"]


def wait() -> None:
    if ON_GPU:
        torch.cuda.synchronize()


def measure(jobs: Jobs, rounds: int, calls: int = 1) -> dict[str, float]:
    """Gives the seconds of one call of each job. The first round warms up."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds + 1):
        for name, job in jobs.items():
            wait()
            start = time.perf_counter()
            for _ in range(calls):
                job()
            wait()
            seconds[name].append((time.perf_counter() - start) / calls)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def time_hand_overs(rounds: int, calls: int) -> None:
    x, y = torch.ones(1024, device=DEVICE), torch.zeros(1024, device=DEVICE)
    ours, target, stream = weir.from_dlpack(x), weir.from_dlpack(y), weir.Stream(DEVICE)
    jobs: Jobs = {
        "weir.from_dlpack(torch)": lambda: weir.from_dlpack(x),
        "torch.from_dlpack(weir)": lambda: torch.from_dlpack(ours),
        "stream.copy(weir, weir)": lambda: stream.copy(target, ours),
        "stream.copy(torch, torch)": lambda: stream.copy(y, x),
        "torch.Tensor.copy_": lambda: y.copy_(x),
    }
    if ON_GPU:
        current = weir.Stream.wrap(torch.cuda.current_stream())
        jobs["wrapped_stream.copy(torch, torch)"] = lambda: current.copy(y, x)
    if ON_GPU and importlib.util.find_spec("cupy"):
        cupy = importlib.import_module("cupy")
        theirs = cupy.ones(1024, "float32")
        jobs["cupy.from_dlpack(torch)"] = lambda: cupy.from_dlpack(x)
        jobs["torch.from_dlpack(cupy)"] = lambda: torch.from_dlpack(theirs)
        jobs["weir.from_dlpack(cupy)"] = lambda: weir.from_dlpack(theirs)
    print("A tensor of 4 KiB, in microseconds")
    for name, seconds in measure(jobs, rounds, calls).items():
        print(f"  {name:40}{seconds * 1e6:8.2f}")
    stream.synchronize()


def time_allocation(side: int, rounds: int, turns: int) -> None:
    """Each turn uploads 16 MiB, or less in a quick run, beside a product of two matrices."""
    a = torch.randn(side, side, dtype=torch.bfloat16, device=DEVICE)
    product, stream = torch.empty_like(a), weir.Stream(DEVICE)
    source = weir.empty(side * side // 4, "uint8", device=DEVICE, pinned=True)
    once = weir.empty(source.shape, "uint8", device=DEVICE)
    stream.fill(source, 7)

    def loop(take: Callable[[], weir.Tensor], export: bool = False) -> None:
        for _ in range(turns):
            torch.mm(a, a, out=product)
            tensor = take()
            stream.copy(tensor, source)
            if export:
                last = torch.from_dlpack(tensor).min()
        stream.synchronize()
        if export and last != 7:
            sys.exit("an upload gives wrong values")

    def allocate() -> weir.Tensor:
        return weir.empty(source.shape, "uint8", device=DEVICE)

    print(f"{turns} uploads beside a GEMM, in milliseconds")
    for export in False, True:
        note = ", read by PyTorch" if export else ""
        jobs: Jobs = {
            f"allocated once{note}": functools.partial(loop, lambda: once, export),
            f"empty() each turn{note}": functools.partial(loop, allocate, export),
        }
        times = measure(jobs, rounds)
        for name, seconds in times.items():
            print(f"  {name:40}{seconds * 1e3:8.2f}{seconds / times[f'allocated once{note}']:8.2f}")


class Swap:
    """Moves scattered blocks of every layer to scattered blocks on the host, or back."""

    def __init__(self, layers: int, count: int) -> None:
        self.cache = [
            torch.randn(2, 2 * count, *BLOCK, dtype=torch.bfloat16, device=DEVICE)
            for _ in range(layers)
        ]
        self.offloader = Offloader(self.cache, 2 * count)
        self.blocks, self.host_blocks = (random.sample(range(2 * count), count) for _ in range(2))
        shape = (count, layers, 2, *BLOCK)
        self.staging = torch.empty(shape, dtype=torch.bfloat16, device=DEVICE)
        self.pool = torch.empty((2 * count, *shape[1:]), dtype=torch.bfloat16, pin_memory=ON_GPU)
        self.flat = self.pool[:count]

    def index(self) -> Any:
        return torch.tensor(self.blocks).to(DEVICE, non_blocking=True)

    def store_through_staging(self) -> None:
        index = self.index()
        for number, layer in enumerate(self.cache):
            torch.index_select(layer.swapaxes(0, 1), 0, index, out=self.staging[:, number])
        for block, host_block in zip(self.staging, self.host_blocks, strict=True):
            self.pool[host_block].copy_(block, non_blocking=True)

    def load_through_staging(self) -> None:
        index = self.index()
        for block, host_block in zip(self.staging, self.host_blocks, strict=True):
            block.copy_(self.pool[host_block], non_blocking=True)
        for number, layer in enumerate(self.cache):
            layer.index_copy_(1, index, self.staging[:, number].swapaxes(0, 1))

    def jobs(self) -> tuple[Jobs, Jobs]:
        stores: Jobs = {
            "one plain copy": lambda: self.flat.copy_(self.staging, non_blocking=True),
            "weir": lambda: self.offloader.store(self.blocks, self.host_blocks).synchronize(),
            "PyTorch: gather, then a copy a block": self.store_through_staging,
        }
        loads: Jobs = {
            "one plain copy": lambda: self.staging.copy_(self.flat, non_blocking=True),
            "weir": lambda: self.offloader.load(self.blocks, self.host_blocks).synchronize(),
            "PyTorch: a copy a block, then scatter": self.load_through_staging,
        }
        return stores, loads

    def check(self) -> None:
        original = [layer.clone() for layer in self.cache]
        stores, loads = self.jobs()
        for store, load in list(zip(stores.values(), loads.values(), strict=True))[1:]:
            store()
            for layer in self.cache:
                layer[:, self.blocks] = 0
            self.staging.zero_()
            load()
            if not all(map(torch.equal, self.cache, original)):
                sys.exit("a swap gives wrong values")


def time_swaps(layers: int, count: int, rounds: int) -> None:
    swap = Swap(layers, count)
    swap.check()
    size = swap.staging.nbytes
    for title, jobs in zip(("To the host", "From the host"), swap.jobs(), strict=True):
        print(f"{title}: {count} blocks of {layers} layers, {size / 2**20:g} MiB, in GB/s")
        times = measure(jobs, rounds)
        for name, seconds in times.items():
            print(f"  {name:40}{size / seconds / 1e9:8.1f}{times['one plain copy'] / seconds:8.0%}")


class SmallSwap:
    """Moves blocks of 32 KiB a layer, by tables that are new in each call."""

    def __init__(self, layers: int, count: int, block_major: bool) -> None:
        shape = (layers, 2, 2 * count, 8, *BLOCK[1:])
        self.cache = [
            torch.randn(shape[1:], dtype=torch.bfloat16, device=DEVICE) for _ in range(layers)
        ]
        self.stream, self.count = weir.Stream(DEVICE), count
        self.device = weir.Pages([weir.from_dlpack(layer) for layer in self.cache], page_axis=1)
        if block_major:
            self.host = self.device.host_pool(2 * count)
        else:
            pool = torch.empty(shape, dtype=torch.bfloat16, pin_memory=ON_GPU)
            self.host = weir.Pages([weir.from_dlpack(layer) for layer in pool], page_axis=1)

    def tables(self) -> list[list[int]]:
        return [random.sample(range(2 * self.count), self.count) for _ in range(2)]

    def job(self, up: bool, calls: int) -> Callable[[], object]:
        dst, src = (self.device, self.host) if up else (self.host, self.device)
        tables = [self.tables() for _ in range(calls)]
        return lambda: self.stream.copy_pages(dst, src, *tables.pop())

    def check(self) -> None:
        (old, host), (new, _) = self.tables(), self.tables()
        self.stream.synchronize()  # Timed swaps may still be queued.
        for layer in self.cache:  # They brought in the pool's undefined values, NaNs too.
            layer.normal_()
        expected = [layer[:, old] for layer in self.cache]
        wait()
        self.stream.copy_pages(self.host, self.device, host, old)
        self.stream.copy_pages(self.device, self.host, new, host)
        self.stream.synchronize()
        if not all(map(torch.equal, (layer[:, new] for layer in self.cache), expected)):
            sys.exit("a small swap gives wrong values")


def time_small_swaps(layers: int, count: int, rounds: int) -> None:
    size = layers * count * 32768
    near = torch.ones(size, dtype=torch.uint8, device=DEVICE)
    far = torch.empty(size, dtype=torch.uint8, pin_memory=ON_GPU)
    swaps = {
        f"{kind}-major": SmallSwap(layers, count, kind == "block") for kind in ("layer", "block")
    }
    for title, dst, src in ("To the host", far, near), ("From the host", near, far):
        jobs: Jobs = {"one plain copy": functools.partial(dst.copy_, src, non_blocking=True)}
        jobs |= {name: swap.job(dst is near, rounds + 1) for name, swap in swaps.items()}
        print(f"{title}: {size / 2**20:g} MiB by fresh tables, in microseconds")
        times = measure(jobs, rounds)
        for name, seconds in times.items():
            print(f"  {name:40}{seconds * 1e6:8.1f}{times['one plain copy'] / seconds:8.1%}")
    for swap in swaps.values():
        swap.check()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only show that it works")
    quick = parser.parse_args().quick
    random.seed(0)
    print(f"{weir.Device(DEVICE).product}, PyTorch {torch.__version__}")
    time_hand_overs(*((1, 10) if quick else (15, 1000)))
    time_allocation(*((64, 1, 2) if quick else (8192, 7, 20)))
    for layers, count in [(2, 2)] if quick else [(32, 2), (32, 8), (32, 32)]:
        time_small_swaps(layers, count, rounds=1 if quick else 101)
    for layers, count in [(2, 4)] if quick else [(32, 256), (4, 1024)]:
        time_swaps(layers, count, rounds=1 if quick else 15)


if __name__ == "__main__":
    main()
