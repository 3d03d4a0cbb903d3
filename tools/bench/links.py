"""Measures copies between processes on this machine, beside the best ways without weir.

    python links.py [--engine gloo|nccl] [--mib 256] [--rounds 7] [pages] [split] [ipc] [nixl]

Each figure is the median of rounds in which the ways take turns, in GB/s, after each way's bytes
have been checked. `nixl` needs that package, and `ipc` a GPU. Ranks talk over loopback, unless
there is a card for each.
"""

import argparse
import importlib.util
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
import torch.multiprocessing
import weir
import weir.torch

Ways = dict[str, Callable[[], object]]


class Rank:
    def __init__(self, rank: int, options: argparse.Namespace) -> None:
        self.rank, self.size, self.rounds = rank, options.mib << 20, options.rounds
        on_gpu = options.engine == "nccl"
        self.device = torch.device(f"cuda:{rank % torch.cuda.device_count()}" if on_gpu else "cpu")
        if on_gpu:
            torch.cuda.set_device(self.device)
        self.stream = weir.Stream(self.device)

    def pool(self, size: int, page_bytes: int) -> tuple[torch.Tensor, torch.Tensor]:
        """Gives pages, and a table that scatters `size` bytes over half of them."""
        pages = size // page_bytes
        pool = torch.zeros(2 * pages, page_bytes // 4, dtype=torch.int32, device=self.device)
        return pool, torch.randperm(2 * pages)[:pages].to(self.device)

    def time(self, way: Callable[[], object]) -> float:
        self.settle()
        start = time.perf_counter()
        way()
        self.settle()
        return time.perf_counter() - start

    def settle(self) -> None:
        self.stream.synchronize()
        if self.device.type == "cuda":
            torch.cuda.synchronize()
        dist.all_reduce(torch.zeros(1))

    def compare(self, title: str, ways: Ways) -> None:
        """Prints each way's rate, and its share of the first's."""
        times = [[self.time(way) for way in ways.values()] for _ in range(self.rounds)]
        rates = [self.size / statistics.median(way) / 1e9 for way in zip(*times, strict=True)]
        if self.rank == 0:
            print(title)
            for name, rate in zip(ways, rates, strict=True):
                print(f"  {name:<32}{rate:8.2f} GB/s {rate / rates[0]:6.0%}", flush=True)

    def check(self, way: Callable[[], object], sends: bool, *places: tuple[Any, Any]) -> None:
        """Runs a way once, on pages whose words count up, and compares what arrives."""
        for pool, table in places:
            pool[table] = count_up(pool[table]) * sends
        self.time(way)
        if not all(torch.equal(pool[table], count_up(pool[table])) for pool, table in places):
            raise SystemExit("wrong bytes arrived")


def count_up(like: torch.Tensor) -> torch.Tensor:
    return torch.arange(like.numel(), dtype=torch.int32, device=like.device).view(like.shape)


def pages(own: Rank) -> None:
    peer, sends = 1 - own.rank, own.rank == 0
    link = weir.torch.Link(peer, device=own.device)
    dense = torch.zeros(own.size // 4, dtype=torch.int32, device=own.device)

    def contiguous() -> None:
        (dist.send if sends else dist.recv)(dense, peer)

    def by_hand(pool: torch.Tensor, table: torch.Tensor) -> None:
        if sends:
            torch.index_select(pool, 0, table, out=dense.view(len(table), -1))
        contiguous()
        if not sends:
            pool.index_copy_(0, table, dense.view(len(table), -1))

    for kib in (4, 32):
        place = own.pool(own.size, kib << 10)
        ways: Ways = {
            "gather, send and scatter": partial(by_hand, *place),
            "weir": partial(own.stream.send if sends else own.stream.receive, link, *place),
        }
        for way in ways.values():
            own.check(way, sends, place)
        own.compare(f"Pages of {kib} KiB", {"one contiguous send": contiguous} | ways)


def split(own: Rank) -> None:
    """Ranks 0 and 1 each serve two of the other four. A token has 256 bytes for each of those."""
    sends = own.rank < 2
    peers = [2 + 2 * own.rank, 3 + 2 * own.rank] if sends else [own.rank // 2 - 1]
    links = [weir.torch.Link(peer, device=own.device) for peer in peers]
    alike = [own.pool(own.size // 4, 4096) for _ in peers]
    alike = [(pool.view(-1, 16, 64), table) for pool, table in alike]
    halves = alike
    if sends:
        pool, table = own.pool(own.size // 2, 8192)
        halves = [(half, table) for half in pool.view(-1, 16, 2, 64).unbind(2)]

    def move(places: list[tuple[torch.Tensor, torch.Tensor]]) -> None:
        for link, place in zip(links, places, strict=True):
            (own.stream.send if sends else own.stream.receive)(link, *place)

    own.check(partial(move, alike), sends, *alike)
    own.check(partial(move, halves), sends, *halves)
    ways: Ways = {"like layouts": partial(move, alike), "two ways to four": partial(move, halves)}
    own.compare("A split cache", ways)


def nixl(own: Rank) -> None:
    os.environ.update(UCX_TLS="tcp", UCX_NET_DEVICES="lo")
    api = importlib.import_module("nixl")
    agent = api.nixl_agent(f"rank {own.rank}", api.nixl_agent_config(backends=["UCX"]))
    sends = own.rank == 0
    place = pool, table = own.pool(own.size, 4096)
    agent.register_memory(pool)
    pieces = [(pool.data_ptr() + 4096 * page, 4096, 0) for page in table.tolist()]
    both: list[Any] = [None, None]
    dist.all_gather_object(both, (agent.get_agent_metadata(), pieces))
    peer = agent.add_remote_agent(both[1 - own.rank][0])
    lists = [agent.get_xfer_descs(end, "DRAM") for end in (pieces, both[1 - own.rank][1])]
    write = agent.initialize_xfer("WRITE", *lists, peer, b"done") if sends else None

    def by_nixl() -> None:
        state = agent.transfer(write) if sends else "PROC"
        while state == "PROC":
            if sends:
                state = agent.check_xfer_state(write)
            elif agent.get_new_notifs():
                return
            else:
                time.sleep(0.0005)  # Its own thread does the work.

    link = weir.torch.Link(1 - own.rank, device="cpu")
    ways: Ways = {
        "NIXL, with the list prepared": by_nixl,
        "weir over Gloo": partial(own.stream.send if sends else own.stream.receive, link, *place),
    }
    for way in ways.values():
        own.check(way, sends, place)
    own.compare("Host pages of 4 KiB over TCP", ways)
    if sends:
        agent.release_xfer_handle(write)


def ipc(own: Rank, queue: Any) -> None:
    """Rank 0 does the copies, into a pool of its own or into rank 1's."""
    for kib in (4, 32):
        src, table = own.pool(own.size, kib << 10)
        local = weir.from_dlpack(torch.zeros_like(src))
        torch.cuda.synchronize()
        if own.rank == 1:
            queue.put(local)
        targets = {"in one process": local, "by IPC": queue.get() if own.rank == 0 else local}
        ways: Ways = {name: lambda: None for name in targets}
        if own.rank == 0:
            for name, target in targets.items():
                ways[name] = partial(own.stream.copy_pages, target, src, table.flip(0), table)
                src[table] = count_up(src[table])
                ways[name]()
                if not torch.equal(torch.from_dlpack(target)[table.flip(0)], src[table]):
                    raise SystemExit("wrong bytes arrived")
        own.compare(f"GPU pages of {kib} KiB on one card", ways)


def run(rank: int, ranks: int, case: str, store: str, options: Any, queue: Any) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    if torch.cuda.device_count() < ranks:  # NCCL takes two ranks on a card only from two hosts.
        os.environ.update(NCCL_HOSTID=f"rank-{rank}", NCCL_SOCKET_IFNAME="lo")
    options.engine = {"nixl": "gloo", "ipc": "nccl"}.get(case, options.engine)
    own = Rank(0 if case == "ipc" else rank, options)
    own.rank = rank
    engines = "gloo" if options.engine == "gloo" else "cpu:gloo,cuda:nccl"
    dist.init_process_group(engines, f"file://{store}", world_size=ranks, rank=rank)
    if case == "ipc":
        ipc(own, queue)
    else:
        {"pages": pages, "split": split, "nixl": nixl}[case](own)
    own.settle()
    dist.destroy_process_group()


def main() -> None:
    has_gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=["gloo", "nccl"], default="nccl" if has_gpu else "gloo")
    parser.add_argument("--mib", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("cases", nargs="*")
    options = parser.parse_args()
    usable = ["pages", "split"] + ["ipc"] * has_gpu
    usable += ["nixl"] * bool(importlib.util.find_spec("nixl"))
    if not set(options.cases) <= set(usable):
        parser.error(f"the cases that can run here are {', '.join(usable)}")
    queue = torch.multiprocessing.get_context("spawn").SimpleQueue()
    for case in options.cases or usable:
        ranks = 6 if case == "split" else 2
        with tempfile.TemporaryDirectory() as folder:
            arguments = (ranks, case, f"{folder}/store", options, queue)
            torch.multiprocessing.spawn(run, arguments, ranks)


if __name__ == "__main__":
    main()
