#!/usr/bin/env python3
"""Times awkward copies beside the PyTorch that does the same: many tiny pieces, long tables,
narrow columns and small pageable arrays.

Both get the same tensors and tables, and the same promise of unique indices. Figures are medians
of the wall clock to the end of a wait, and the results are compared.
"""

import argparse
import functools
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
import weir
from package import DEVICE, ON_GPU, measure, wait


@dataclass
class Case:
    name: str
    results: list[torch.Tensor]
    ours: Callable[[], object]
    theirs: Callable[[], object]
    calls: int = 1


def array(place: str, *shape: int, dtype: torch.dtype = torch.uint8) -> torch.Tensor:
    values = torch.randint(1, 100, shape, dtype=dtype, device=DEVICE)
    if place == "device":
        return values
    return torch.empty(shape, dtype=dtype, pin_memory=ON_GPU and place == "pinned").copy_(values)


def scatter(dst: torch.Tensor, to: torch.Tensor, src: torch.Tensor) -> None:
    dst.index_copy_(0, to.to(dst.device), src.to(dst.device))


def gather(dst: torch.Tensor, src: torch.Tensor, at: torch.Tensor) -> None:
    dst.copy_(src.index_select(0, at.to(src.device)))


def pieces(stream: weir.Stream, count: int, size: int) -> Case:
    dst, src = array("device", count, size), array("device", count, size)
    to, at = torch.randperm(count), torch.randperm(count)
    offsets = to * size, at * size
    return Case(
        f"copy_batch, {count:,} x {size} B",
        [dst],
        lambda: stream.copy_batch(dst, src, *offsets, size, unique=True),
        lambda: scatter(dst, to, src.index_select(0, at.to(DEVICE))),
    )


def tensors(stream: weir.Stream, title: str, lengths: list[int], *dtypes: torch.dtype) -> Case:
    """`dtypes` are those of the destinations and the sources."""
    dsts, srcs = ([array("device", n, dtype=dtype) for n in lengths] for dtype in dtypes)
    return Case(
        f"copy_batch, {len(lengths):,} tensors {title}",
        dsts,
        lambda: stream.copy_batch(dsts, srcs, convert=True),
        lambda: torch._foreach_copy_(dsts, srcs),
    )


def rows(stream: weir.Stream, kind: str, count: int, size: int, *places: str) -> Case:
    """`places` are those of the source, the destination and the table."""
    src, dst = array(places[0], count, size), array(places[1], count, size)
    table = torch.randperm(count, device=DEVICE if places[2] == "device" else "cpu")
    name = f"{kind} {count:,} x {size} B, {places[0]} to {places[1]}, {places[2]} table"
    if kind == "gather":
        ours = functools.partial(stream.copy_pages, dst, src, None, table)
        return Case(name, [dst], ours, lambda: gather(dst, src, table))
    ours = functools.partial(stream.copy_pages, dst, src, table, None, unique=True)
    return Case(name, [dst], ours, lambda: scatter(dst, table, src))


def views(stream: weir.Stream, name: str, dst: Any, src: Any, calls: int = 1) -> Case:
    return Case(name, [dst], lambda: stream.copy(dst, src), lambda: dst.copy_(src), calls)


def programs(stream: weir.Stream, side: int) -> Iterator[Case]:
    x, y, out = (array("device", side, side, dtype=torch.int32) for _ in range(3))
    mask, columns = x < 50, torch.randperm(side, dtype=torch.int32, device=DEVICE)
    matrix = f"s32[{side},{side}]"

    def compiled(body: str, *inputs: torch.Tensor) -> Callable[[], object]:
        program = weir.compile(
            f"HloModule m\nENTRY e {{ x = {matrix} parameter(0)\n{body} }}", DEVICE
        )
        return lambda: stream.run(program, x, *inputs, out=out)

    select = f"""y = {matrix} parameter(1)
        mask = pred[{side},{side}] parameter(2)
        ROOT out = {matrix} select(mask, x, y)"""
    yield Case(
        f"HLO select, {matrix}",
        [out],
        compiled(select, y, mask),
        lambda: torch.where(mask, x, y, out=out),
    )
    take = f"""i = s32[{side}] parameter(1)
        ROOT out = {matrix} gather(x, i), offset_dims={{0}}, collapsed_slice_dims={{1}},
            start_index_map={{1}}, index_vector_dim=1, slice_sizes={{{side},1}}"""
    yield Case(
        f"HLO x[:, i], {matrix}",
        [out],
        compiled(take, columns),
        lambda: torch.index_select(x, 1, columns, out=out),
    )


def with_the_host(stream: weir.Stream, host: str, count: int) -> Iterator[Case]:
    for src, dst in (("device", host), (host, "device")):
        way = f"{src} to {dst}"
        wide = array(src, 4 * count, 32)
        yield views(stream, f"y = x[:, 5], u8, {way}", array(dst, 4 * count), wide[:, 5])
        wide = array(dst, count, 32, dtype=torch.int32)
        column = array(src, count, dtype=torch.int32)
        yield views(stream, f"y[:, 5] = x, s32, {way}", wide[:, 5], column)
        yield views(
            stream, f"y[::2] = x, u8, {way}", array(dst, 8 * count)[::2], array(src, 4 * count)
        )
        for size in 4096, 65536, 1 << 20:
            yield views(stream, f"{size:,} B, {way}", array(dst, size), array(src, size), 20)
        for kind in "gather", "scatter":
            yield rows(stream, kind, count, 1, src, dst, "device")
            yield rows(stream, kind, count, 4, src, dst, "host")
            yield rows(stream, kind, count // 10, 128, src, dst, "host")
            yield rows(stream, kind, count // 10, 128, src, dst, "device")


def cases(stream: weir.Stream, count: int) -> Iterator[Case]:
    yield pieces(stream, count, 64)
    yield pieces(stream, count // 100, 1024)
    yield tensors(stream, "of 4,096 B", [4096] * 300, torch.uint8, torch.uint8)
    lengths = list(range(1000, 19000, 6))
    yield tensors(stream, "of all lengths, to bf16", lengths, torch.bfloat16, torch.float32)
    for kind in "gather", "scatter":
        for table in "host", "device":
            yield rows(stream, kind, count // 10, 128, "device", "device", table)
            yield rows(stream, kind, count, 4, "device", "device", table)
    yield from programs(stream, 4097 if count > 4097 else 33)
    for size in 4096, 1 << 20:
        pair = array("device", size), array("device", size)
        yield views(stream, f"{size:,} B within the device", *pair, 20)
    for host in "pinned", "pageable":
        yield from with_the_host(stream, host, count)


def check(case: Case) -> None:
    found = []
    for job in case.theirs, case.ours:
        for result in case.results:
            result.zero_()
        job()
        wait()
        found.append([result.to(DEVICE, copy=True) for result in case.results])
    if not all(map(torch.equal, *found)):
        sys.exit(f"{case.name}: the values are wrong")


def time_alone(job: Callable[[], object], calls: int, quick: bool) -> float:
    """The rivals do not take turns, since the threads of each spin for a while after its work."""
    time.sleep(0 if quick else 0.02)
    return measure({"": job}, 1 if quick else 9, calls)[""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only show that it works")
    parser.add_argument("filter", nargs="?", default="", help="a part of the names to run")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    stream = weir.Stream(DEVICE)

    def finished(job: Callable[[], object]) -> None:
        job()
        if not ON_GPU:
            stream.synchronize()

    print(f"{'In microseconds':64}{'weir':>9}{'PyTorch':>9}{'ratio':>7}")
    for case in cases(stream, 1000 if arguments.quick else 1_000_000):
        if arguments.filter not in case.name:
            continue
        case.ours = functools.partial(finished, case.ours)
        check(case)
        ours, theirs = (
            time_alone(job, case.calls, arguments.quick) for job in (case.ours, case.theirs)
        )
        print(f"  {case.name:62}{ours * 1e6:9.1f}{theirs * 1e6:9.1f}{ours / theirs:7.2f}")


if __name__ == "__main__":
    main()
