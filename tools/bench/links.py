"""Measures copies between processes on this machine, beside the best ways without weir.

    python links.py [--mib 256] [--rounds 7] [--staging MIB]... [CASE]...

Each figure is the median of rounds in which the ways take turns, after each way's bytes have been
checked. A round lasts until its slowest rank is done. Ranks talk over loopback, unless there is a
card for each. Cases that need a GPU or the package nixl are left out where it is missing.
"""

import argparse
import datetime
import importlib.util
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
import torch.multiprocessing
import weir
import weir.torch
from torch.multiprocessing.spawn import ProcessException

Way = Callable[[], object]
Place = tuple[torch.Tensor, torch.Tensor]
"""A pool of pages, and the table of those that move."""

PATIENCE_SECONDS = 60


class Rank:
    """One process's part in a case."""

    def __init__(self, device: str, options: argparse.Namespace, queue: Any) -> None:
        self.rank, self.queue = dist.get_rank(), queue
        self.size, self.rounds, self.stagings = options.mib << 20, options.rounds, options.staging
        self.device = torch.device(device)
        if self.device.type == "cuda":
            torch.cuda.set_device(self.device)
        self.stream = weir.Stream(self.device)

    def link(self, peer: int, staging_mib: int = 0) -> weir.torch.Link:
        return weir.torch.Link(
            peer, device=self.device, timeout=PATIENCE_SECONDS, staging_bytes=staging_mib << 20
        )

    def place(self, size: int, page_bytes: int) -> Place:
        """Scatters `size` bytes over half of a new pool."""
        pages = size // page_bytes
        pool = torch.zeros(2 * pages, page_bytes // 4, dtype=torch.int32, device=self.device)
        return pool, torch.randperm(2 * pages)[:pages].to(self.device)

    def synchronize(self) -> None:
        self.stream.synchronize()
        if self.device.type == "cuda":
            torch.cuda.synchronize()

    def time(self, way: Way) -> float:
        self.synchronize()
        dist.all_reduce(torch.zeros(1))
        start = time.perf_counter()
        way()
        self.synchronize()
        seconds = torch.tensor(time.perf_counter() - start)
        dist.all_reduce(seconds, dist.ReduceOp.MAX)
        return float(seconds)

    def check(self, ways: dict[str, Way], sends: bool, *places: Place) -> None:
        """Runs each way on pages whose words count up, and compares what arrives."""
        expected = [count_up(pool[table]) for pool, table in places]
        for name, way in ways.items():
            for (pool, table), words in zip(places, expected, strict=True):
                pool[table] = words if sends else 0
            self.time(way)
            for (pool, table), words in zip(places, expected, strict=True):
                if not torch.equal(pool[table], words):
                    raise RuntimeError(f"wrong bytes arrived by {name}")

    def compare(self, title: str, ways: dict[str, Way]) -> None:
        """Prints each way's rate, its share of the first's, and its slowest and fastest rounds."""
        times = [[self.time(way) for way in ways.values()] for _ in range(self.rounds)]
        rates = [[self.size / t / 1e9 for t in way] for way in zip(*times, strict=True)]
        if self.rank != 0:
            return
        print(title)
        for name, each in zip(ways, rates, strict=True):
            rate = statistics.median(each)
            share = rate / statistics.median(rates[0])
            spread = f"({min(each):.2f} to {max(each):.2f})"
            print(f"  {name:<32}{rate:8.2f} GB/s {share:6.0%}  {spread}", flush=True)


def count_up(like: torch.Tensor) -> torch.Tensor:
    return torch.arange(like.numel(), dtype=torch.int32, device=like.device).view(like.shape)


def pages(own: Rank, engine: str) -> None:
    peer, sends = 1 - own.rank, own.rank == 0
    links = {"weir": own.link(peer)}
    links |= {f"weir, {mib} MiB of staging": own.link(peer, mib) for mib in own.stagings}
    transfer = own.stream.send if sends else own.stream.receive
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
        place = own.place(own.size, kib << 10)
        ways: dict[str, Way] = {"gather, send and scatter": partial(by_hand, *place)}
        ways |= {name: partial(transfer, link, *place) for name, link in links.items()}
        own.check(ways, sends, place)
        own.compare(f"Pages of {kib} KiB over {engine}", {"one contiguous send": contiguous} | ways)


def split(own: Rank, engine: str) -> None:
    """Ranks 0 and 1 each serve two of the other four. A token has 256 bytes for each of those."""
    sends = own.rank < 2
    peers = [2 + 2 * own.rank, 3 + 2 * own.rank] if sends else [own.rank // 2 - 1]
    links = [own.link(peer) for peer in peers]
    alike = [own.place(own.size // 4, 4096) for _ in peers]
    halves = alike = [(pool.view(-1, 16, 64), table) for pool, table in alike]
    if sends:
        pool, table = own.place(own.size // 2, 8192)
        halves = [(half, table) for half in pool.view(-1, 16, 2, 64).unbind(2)]

    def move(places: list[Place]) -> None:
        for link, place in zip(links, places, strict=True):
            (own.stream.send if sends else own.stream.receive)(link, *place)

    ways: dict[str, Way] = {}
    for name, places in (("like layouts", alike), ("two ways to four", halves)):
        ways[name] = partial(move, places)
        own.check({name: ways[name]}, sends, *places)
    own.compare(f"A split cache over {engine}", ways)


def nixl(own: Rank) -> None:
    # Beside a GPU, NIXL insists on cuda_copy. Host memory does not use it.
    os.environ.update(UCX_TLS="tcp,cuda_copy", UCX_NET_DEVICES="lo", NIXL_LOG_LEVEL="ERROR")
    api = importlib.import_module("nixl")
    agent = api.nixl_agent(f"rank {own.rank}", api.nixl_agent_config(backends=["UCX"]))
    sends = own.rank == 0
    place = pool, table = own.place(own.size, 4096)
    agent.register_memory(pool)
    pieces = [(pool.data_ptr() + 4096 * page, 4096, 0) for page in table.tolist()]
    both: list[Any] = [None, None]
    dist.all_gather_object(both, (agent.get_agent_metadata(), pieces))
    peer = agent.add_remote_agent(both[1 - own.rank][0])
    lists = [agent.get_xfer_descs(end, "DRAM") for end in (pieces, both[1 - own.rank][1])]
    write = agent.initialize_xfer("WRITE", *lists, peer, b"done") if sends else None

    def send() -> None:
        state = agent.transfer(write)
        while state == "PROC":
            state = agent.check_xfer_state(write)

    def receive() -> None:
        while not agent.get_new_notifs():
            time.sleep(0.0005)  # Its own thread does the work.

    transfer = own.stream.send if sends else own.stream.receive
    ways: dict[str, Way] = {
        "NIXL, with the list prepared": send if sends else receive,
        "weir over Gloo": partial(transfer, own.link(1 - own.rank), *place),
    }
    own.check(ways, sends, place)
    own.compare("Host pages of 4 KiB over TCP", ways)
    if sends:
        agent.release_xfer_handle(write)


def ipc(own: Rank) -> None:
    """Rank 0 does the copies, into a pool of its own or into rank 1's."""
    for kib in (4, 32):
        src, table = own.place(own.size, kib << 10)
        src[table] = count_up(src[table])
        local, dst_table = weir.from_dlpack(torch.zeros_like(src)), table.flip(0)
        own.synchronize()
        if own.rank == 1:
            own.queue.put(local)
        pools = {"in one process": local, "by IPC": own.queue.get() if own.rank == 0 else local}
        ways: dict[str, Way] = {name: lambda: None for name in pools}
        for name, pool in pools.items() if own.rank == 0 else ():
            ways[name] = partial(own.stream.copy_pages, pool, src, dst_table, table)
            ways[name]()
            own.synchronize()
            if not torch.equal(torch.from_dlpack(pool)[dst_table], src[table]):
                raise RuntimeError(f"wrong bytes arrived {name}")
        own.compare(f"GPU pages of {kib} KiB on one card", ways)


class Case(NamedTuple):
    measure: Callable[[Rank], None]
    ranks: int = 2
    cards: int = 0
    """The most that it uses."""


CASES = {
    "gloo": Case(partial(pages, engine="Gloo")),
    "gloo-split": Case(partial(split, engine="Gloo"), ranks=6),
    "nixl": Case(nixl),
    "ipc": Case(ipc, cards=1),
    "nccl": Case(partial(pages, engine="NCCL"), cards=2),
    "nccl-split": Case(partial(split, engine="NCCL"), ranks=6, cards=6),
}


def run_rank(rank: int, case: Case, store: str, options: argparse.Namespace, queue: Any) -> None:
    cards = min(case.cards, options.cards)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    if cards < case.ranks:  # NCCL takes two ranks on a card only from two hosts.
        os.environ.update(NCCL_HOSTID=f"rank-{rank}", NCCL_SOCKET_IFNAME="lo")
    torch.set_num_threads(max(torch.get_num_threads() // case.ranks, 1))
    engines = "cpu:gloo,cuda:nccl" if cards else "gloo"
    patience = datetime.timedelta(seconds=PATIENCE_SECONDS)
    dist.init_process_group(engines, f"file://{store}", patience, case.ranks, rank)
    case.measure(Rank(f"cuda:{rank % cards}" if cards else "cpu", options, queue))
    dist.all_reduce(torch.zeros(1))
    dist.destroy_process_group()


def run_case(name: str, options: argparse.Namespace) -> bool:
    case = CASES[name]
    if case.cards and not options.cards:
        print(f"{name}: left out, since there is no GPU", flush=True)
    elif name == "nixl" and not importlib.util.find_spec("nixl"):
        print(f"{name}: left out, since that package is missing", flush=True)
    else:
        with tempfile.TemporaryDirectory() as folder:
            arguments = (case, f"{folder}/store", options, torch.multiprocessing.SimpleQueue())
            try:
                torch.multiprocessing.start_processes(
                    run_rank, arguments, case.ranks, start_method="fork"
                )
            except ProcessException as error:
                print(f"{name}: failed: {str(error).strip()}", flush=True)
                return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--mib", type=int, default=256, help="what each transfer moves")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument(
        "--staging", type=int, action="append", default=[], help="also try so many MiB of staging"
    )
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}; by default all")
    options = parser.parse_args()
    if not set(options.cases) <= set(CASES):
        parser.error(f"the cases are {', '.join(CASES)}")
    # Ranks are forked, to save importing PyTorch again. So this process leaves the driver alone.
    with torch.multiprocessing.get_context("fork").Pool(1) as child:
        options.cards = child.apply(torch.cuda.device_count)
    passed = [run_case(name, options) for name in options.cases or CASES]
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
