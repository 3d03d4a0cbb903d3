#!/usr/bin/env python3
"""Times the layout changes of `weir bench` in PyTorch, CuPy, JAX and NumPy, beside weir's figures.

    weir bench --json layout,small > layout.json
    python3 tools/bench/frameworks.py layout.json

The method is that of `weir bench`: the same arrays on the same device, random data, as many calls
in flight, the wall clock to the end of a synchronise, medians, the frameworks in turns, and the
results checked. On a GPU the small cases are replayed as a graph, which only PyTorch is timed in.
`torch.compile` has a kernel for each shape, which it tunes. A framework that is not installed, or
cannot use the device, is left out.
"""

from __future__ import annotations

import argparse
import importlib
import json
import multiprocessing
import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

ROUNDS = 5
COMPILERS = 10
TYPES = {"u8": "uint8", "f16": "float16", "f32": "float32"}
CASE_NAME = re.compile(r"(?P<group>layout|small)/(?P<type>\w+)-(?P<shape>[\dx]+)-(?P<order>\d+)")

Order = tuple[int, ...]


@dataclass
class Case:
    """One layout change, as `weir bench` measured it."""

    group: str
    name: str
    dtype: str
    shape: tuple[int, ...]
    order: Order
    size: int
    calls: int
    in_graph: bool
    seconds: dict[str, float]


@dataclass
class Job:
    """A layout change that is ready to run in one framework."""

    call: Callable[[], Any]
    wait: Callable[[Any], object]
    to_numpy: Callable[[Any], Any]
    capture: Callable[[int], Callable[[], Any]] | None = None  # Makes a graph of that many calls.


Framework = Callable[[Any, Order], Job]


def open_numpy(backend: str, _ordinal: int) -> Framework:
    if backend != "host":
        raise RuntimeError("it runs only on the host")
    numpy = importlib.import_module("numpy")

    def prepare(array: Any, order: Order) -> Job:
        view = array.transpose(order)
        out = numpy.empty(view.shape, view.dtype)
        return Job(lambda: numpy.copyto(out, view), lambda _: None, lambda _: out)

    return prepare


def torch_job(copy: Callable[[Any, Any], object], view: Any) -> Job:
    torch = importlib.import_module("torch")
    out = torch.empty(view.shape, dtype=view.dtype, device=view.device)

    def capture(calls: int) -> Callable[[], Any]:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(torch.cuda.Stream()):
            graph.capture_begin()
            for _ in range(calls):
                copy(out, view)
            graph.capture_end()
        replay: Callable[[], Any] = graph.replay
        return replay

    return Job(
        lambda: copy(out, view),
        lambda _: out.is_cpu or torch.cuda.synchronize(),
        lambda _: out.cpu().numpy(),
        capture,
    )


def open_torch(backend: str, ordinal: int) -> Framework:
    torch = importlib.import_module("torch")
    if backend != "host":
        torch.cuda.set_device(ordinal)
    device = "cpu" if backend == "host" else "cuda"
    return lambda array, order: torch_job(
        torch.Tensor.copy_, torch.from_numpy(array).to(device).permute(order)
    )


def copy_into(out: Any, view: Any) -> None:
    out.copy_(view)


def open_compiled(backend: str, ordinal: int) -> Framework:
    if backend == "host":
        raise RuntimeError("it is timed only on a GPU")
    # Tuning is not cached, since that of compile_ahead() is done on a busy GPU.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    options = {"max_autotune_pointwise": True, "autotune_local_cache": False}
    torch = importlib.import_module("torch")
    importlib.import_module("triton")
    torch.cuda.set_device(ordinal)

    def prepare(array: Any, order: Order) -> Job:
        torch.compiler.reset()
        compiled = torch.compile(copy_into, dynamic=False, fullgraph=True, options=options)
        return torch_job(compiled, torch.from_numpy(array).cuda().permute(order))

    return prepare


def open_cupy(backend: str, ordinal: int) -> Framework:
    if backend == "host":
        raise RuntimeError("it runs only on a GPU")
    cupy = importlib.import_module("cupy")
    device = cupy.cuda.Device(ordinal)
    device.use()

    def prepare(array: Any, order: Order) -> Job:
        view = cupy.asarray(array).transpose(order)
        out = cupy.empty(view.shape, view.dtype)
        return Job(
            lambda: cupy.copyto(out, view), lambda _: device.synchronize(), lambda _: out.get()
        )

    return prepare


def open_jax(backend: str, ordinal: int) -> Framework:
    # By default JAX takes most of the card, which the others need too.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = importlib.import_module("jax")
    device = jax.devices("cpu" if backend == "host" else "gpu")[ordinal]

    def prepare(array: Any, order: Order) -> Job:
        source = jax.device_put(array, device)
        transpose = jax.jit(lambda x: x.transpose(order))
        return Job(lambda: transpose(source), jax.block_until_ready, jax.device_get)

    return prepare


OPENERS = {
    "torch.compile": open_compiled,
    "PyTorch": open_torch,
    "CuPy": open_cupy,
    "JAX": open_jax,
    "NumPy": open_numpy,
}


def open_frameworks(backend: str, ordinal: int) -> dict[str, Framework]:
    frameworks = {}
    for name, opener in OPENERS.items():
        try:
            frameworks[name] = opener(backend, ordinal)
        except Exception as error:  # Each has its own for a missing driver or device.
            print(f"{name} is left out: {error}", file=sys.stderr)
    return frameworks


def compile_ahead(backend: str, ordinal: int, case: Case) -> None:
    """Leaves a case's kernels in torch.compile's cache on disk."""
    array = importlib.import_module("numpy").zeros(case.shape, case.dtype)
    open_compiled(backend, ordinal)(array, case.order).call()


def read_cases(report: dict[str, Any]) -> list[Case]:
    cases = []
    for case in report["cases"]:
        match = CASE_NAME.fullmatch(case["name"])
        if match and case["outcome"] == "measured":
            cases.append(
                Case(
                    group=match["group"],
                    name=case["name"].partition("/")[2],
                    dtype=TYPES[match["type"]],
                    shape=tuple(map(int, match["shape"].split("x"))),
                    order=tuple(map(int, match["order"])),
                    size=case["bytes"],
                    calls=case["calls"],
                    in_graph=match["group"] == "small" and report["device"] != "host",
                    seconds=case["seconds"],
                )
            )
    return cases


def make_arrays(case: Case) -> tuple[Any, Any]:
    """A random source, and what must become of it."""
    numpy = importlib.import_module("numpy")
    words = numpy.random.default_rng(0).bit_generator.random_raw(case.size // 8 + 1)
    # No exponent is all ones, since a framework may change the bits of a NaN.
    words &= numpy.uint64(0xBFFF_BFFF_BFFF_BFFF)
    array = words.view("uint8")[: case.size].view(case.dtype).reshape(case.shape)
    return array, array.transpose(case.order).copy()


def time_turn(job: Job, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls - 1):
        job.call()
    job.wait(job.call())
    return time.perf_counter() - start


def time_case(case: Case, array: Any, expected: Any, frameworks: dict[str, Framework]) -> None:
    jobs = {}
    for name, prepare in frameworks.items():
        job = prepare(array, case.order)
        if case.in_graph and not job.capture:
            continue
        if (job.to_numpy(job.call()).ravel().view("uint8") != expected.ravel().view("uint8")).any():
            sys.exit(f"{name} gives wrong bytes for {case.name}")
        if case.in_graph and job.capture:
            job.call = job.capture(case.calls)
        jobs[name] = job
    calls = 1 if case.in_graph else case.calls
    rounds = [{name: time_turn(jobs[name], calls) for name in jobs} for _ in range(ROUNDS)]
    for name in jobs:
        case.seconds[name] = statistics.median(times[name] for times in rounds) / case.calls


def print_table(cases: list[Case]) -> None:
    timed = {name for case in cases for name in case.seconds}
    peers = [name for name in ("cuTENSOR", *OPENERS) if name in timed]
    columns = ["one copy", "weir", *peers]

    def print_row(label: str, cells: list[str]) -> None:
        print(f"{label:36}" + "".join(f"{cell:>14}" for cell in cells))

    def rate(case: Case, name: str) -> str:
        return f"{2e-9 * case.size / case.seconds[name]:.1f}" if name in case.seconds else "-"

    def ratios(over: str, under: str) -> list[float]:
        both = [c.seconds for c in cases if over in c.seconds and under in c.seconds]
        return [seconds[over] / seconds[under] for seconds in both]

    mean = statistics.geometric_mean
    print_row(f"{cases[0].group}: GB/s, read plus written", columns)
    for case in cases:
        print_row(case.name, [rate(case, name) for name in columns])
    print_row(
        "geometric mean, of one copy", [f"{mean(ratios('one copy', c)):.0%}" for c in columns]
    )
    print_row("weir's speed over it", [f"{mean(ratios(name, 'weir')):.2f}" for name in columns])
    print_row("the lowest of that", [f"{min(ratios(name, 'weir')):.2f}" for name in columns])


def time_cases(cases: list[Case], device: str) -> None:
    backend, _, number = device.partition(":")
    ordinal = int(number or 0)
    spawn = multiprocessing.get_context("spawn")
    # All that is slow to prepare goes on side by side, and is over before anything is timed. What
    # fails to compile there is tried again here, and then says why.
    with ProcessPoolExecutor(COMPILERS, spawn) as compilers, ThreadPoolExecutor() as threads:
        for case in cases if backend != "host" else []:
            compilers.submit(compile_ahead, backend, ordinal, case)
        frameworks = open_frameworks(backend, ordinal)
        if not frameworks:
            sys.exit(f"no framework can use {device}")
        arrays = list(threads.map(make_arrays, cases))
    for case, (array, expected) in zip(cases, arrays):
        time_case(case, array, expected, frameworks)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("report", help="the output of `weir bench --json layout,small`")
    path = parser.parse_args().report
    try:
        with open(path, encoding="utf-8") as file:
            report = json.load(file)
        cases, device = read_cases(report), report["device"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"{path}: cannot read a report of `weir bench --json`: {error!r}")
    if not cases:
        sys.exit(f"{path}: no layout case was measured")
    time_cases(cases, device)
    for group in dict.fromkeys(case.group for case in cases):
        print_table([case for case in cases if case.group == group])


if __name__ == "__main__":
    main()
