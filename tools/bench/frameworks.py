#!/usr/bin/env python3
"""Times the layout changes of `weir bench` in PyTorch, CuPy, JAX and NumPy, beside weir's figures.

    weir bench --json layout > layout.json
    python3 tools/bench/frameworks.py layout.json

The method is that of `weir bench`: the same arrays on the same device, random data, as many calls
in flight, the wall clock to the end of a synchronise, medians, the frameworks in turns, and the
results checked. A framework that is not installed, or cannot use the device, is left out.
"""

from __future__ import annotations

import argparse
import importlib
import json
import os
import re
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

ROUNDS = 5
TYPES = {"u8": "uint8", "f16": "float16", "f32": "float32"}
CASE_NAME = re.compile(r"layout/(?P<type>\w+)-(?P<shape>[\dx]+)-(?P<order>\d+)")

Order = tuple[int, ...]


@dataclass
class Case:
    """One layout change, as `weir bench` measured it."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    order: Order
    size: int
    calls: int
    seconds: dict[str, float]


@dataclass
class Job:
    """A layout change that is ready to run in one framework."""

    call: Callable[[], Any]
    wait: Callable[[Any], object]
    to_numpy: Callable[[Any], Any]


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


def open_torch(backend: str, ordinal: int) -> Framework:
    torch = importlib.import_module("torch")
    on_host = backend == "host"
    if not on_host:
        torch.cuda.set_device(ordinal)

    def prepare(array: Any, order: Order) -> Job:
        view = torch.from_numpy(array).to("cpu" if on_host else "cuda").permute(order)
        out = torch.empty(view.shape, dtype=view.dtype, device=view.device)
        return Job(
            lambda: out.copy_(view),
            lambda _: on_host or torch.cuda.synchronize(),
            lambda result: result.cpu().numpy(),
        )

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


OPENERS = {"PyTorch": open_torch, "CuPy": open_cupy, "JAX": open_jax, "NumPy": open_numpy}


def open_frameworks(device: str) -> dict[str, Framework]:
    backend, _, ordinal = device.partition(":")
    frameworks = {}
    for name, opener in OPENERS.items():
        try:
            frameworks[name] = opener(backend, int(ordinal or 0))
        except Exception as error:  # Each has its own for a missing driver or device.
            print(f"{name} is left out: {error}", file=sys.stderr)
    return frameworks


def read_cases(report: dict[str, Any]) -> list[Case]:
    cases = []
    for case in report["cases"]:
        match = CASE_NAME.fullmatch(case["name"])
        if match and case["outcome"] == "measured":
            cases.append(
                Case(
                    name=case["name"].removeprefix("layout/"),
                    dtype=TYPES[match["type"]],
                    shape=tuple(map(int, match["shape"].split("x"))),
                    order=tuple(map(int, match["order"])),
                    size=case["bytes"],
                    calls=case["calls"],
                    seconds=case["seconds"],
                )
            )
    return cases


def random_array(case: Case) -> Any:
    numpy = importlib.import_module("numpy")
    words = numpy.random.default_rng(0).bit_generator.random_raw(case.size // 8 + 1)
    # No exponent is all ones, since a framework may change the bits of a NaN.
    words &= numpy.uint64(0xBFFF_BFFF_BFFF_BFFF)
    return words.view("uint8")[: case.size].view(case.dtype).reshape(case.shape)


def time_turn(job: Job, calls: int) -> float:
    start = time.perf_counter()
    for _ in range(calls - 1):
        job.call()
    job.wait(job.call())
    return (time.perf_counter() - start) / calls


def time_case(case: Case, frameworks: dict[str, Framework]) -> dict[str, float]:
    array = random_array(case)
    expected = array.transpose(case.order).tobytes()
    jobs = {name: prepare(array, case.order) for name, prepare in frameworks.items()}
    for name, job in jobs.items():
        if job.to_numpy(job.call()).tobytes() != expected:
            sys.exit(f"{name} gives wrong bytes for {case.name}")
    rounds = [{name: time_turn(jobs[name], case.calls) for name in jobs} for _ in range(ROUNDS)]
    return {name: statistics.median(times[name] for times in rounds) for name in jobs}


def print_table(cases: list[Case], frameworks: list[str]) -> None:
    columns = ["one copy", "weir", *frameworks]

    def print_row(label: str, cells: list[str]) -> None:
        print(f"{label:36}" + "".join(f"{cell:>10}" for cell in cells))

    def mean_ratio(over: str, under: str) -> float:
        return statistics.geometric_mean(c.seconds[over] / c.seconds[under] for c in cases)

    def wins(name: str) -> int:
        return sum(c.seconds["weir"] < c.seconds[name] for c in cases)

    print_row("GB/s, read plus written", columns)
    for case in cases:
        print_row(case.name, [f"{2e-9 * case.size / case.seconds[name]:.1f}" for name in columns])
    print_row("geometric mean, of one copy", [f"{mean_ratio('one copy', c):.0%}" for c in columns])
    print_row("weir's speed over it", [f"{mean_ratio(name, 'weir'):.2f}" for name in columns])
    print_row("weir is ahead in", ["", "", *(f"{wins(f)} of {len(cases)}" for f in frameworks)])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("report", help="the output of `weir bench --json layout`")
    path = parser.parse_args().report
    try:
        with open(path, encoding="utf-8") as file:
            report = json.load(file)
        cases, device = read_cases(report), report["device"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        sys.exit(f"{path}: cannot read a report of `weir bench --json`: {error!r}")
    if not cases:
        sys.exit(f"{path}: no layout case was measured")
    frameworks = open_frameworks(device)
    if not frameworks:
        sys.exit(f"no framework can use {device}")
    for case in cases:
        case.seconds.update(time_case(case, frameworks))
    print_table(cases, list(frameworks))


if __name__ == "__main__":
    main()
