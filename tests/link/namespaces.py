"""Kills a link's peer, or cuts its cable, at seeded random times. It needs root, and Python 3.12.

Each case makes two network namespaces that can reach only each other.
"""

import contextlib
import datetime
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "python"))

from harness import PATIENCE, finish, need_for_all, raises, test, weir

torch = need_for_all("torch")
dist = need_for_all("torch.distributed")
Link = need_for_all("weir.torch").Link

TIMEOUT = 1.5
MOST_TRANSFERS = 100_000
PAGES, WORDS = 512, 1024
SEEDS = range(max(1, 3 * int(os.environ.get("WEIR_TEST_EFFORT", "100")) // 100))
context = multiprocessing.get_context("fork")  # So that PyTorch is imported once.


def ip(*words):
    subprocess.run(["ip", *words], check=True, timeout=PATIENCE)


@contextlib.contextmanager
def two_machines():
    names = [f"weir-test-{os.getpid()}-{rank}" for rank in range(2)]
    with contextlib.ExitStack() as stack:
        for name in names:
            ip("netns", "add", name)
            stack.callback(ip, "netns", "delete", name)
        far_end = ("peer", "name", "cable", "netns", names[1])
        ip("-n", names[0], "link", "add", "cable", "type", "veth", *far_end)
        for rank, name in enumerate(names):
            ip("-n", name, "address", "add", f"192.0.2.{rank + 1}/30", "dev", "cable")
            ip("-n", name, "link", "set", "cable", "up")
        yield names


def transfer_until_failure(rank, namespace, store, arrived, pipe):
    """Rank 0 sends pages that hold the number of the transfer. It reports how many were done."""
    with open(f"/run/netns/{namespace}") as handle:
        os.setns(handle, os.CLONE_NEWNET)
    os.environ["GLOO_SOCKET_IFNAME"] = "cable"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", datetime.timedelta(0, PATIENCE), 2, rank)
    stream, pool = weir.Stream("host"), torch.zeros(PAGES, WORDS, dtype=torch.int32)
    table = torch.randperm(PAGES)
    dist.barrier()
    link = Link(1 - rank, timeout=TIMEOUT, staging_bytes=1 << 20)
    pipe.send("ready")
    with raises(RuntimeError):
        for done in range(MOST_TRANSFERS):
            if rank == 0:
                stream.send(link, pool.fill_(done + 1), table)
            else:
                stream.receive(link, pool, table)
                assert pool.eq(done + 1).all(), "a transfer that was done has wrong bytes"
                arrived.value = done + 1
    if rank == 1 and pool.eq(done + 1).all():
        arrived.value = done + 1  # Only the trailer was lost.
    with raises(OSError, "the link is broken"):
        stream.send(link, pool)
    stream.fill(pool, -1)
    assert pool.eq(-1).all()
    pipe.send(done)


def receive(pipe, seconds):
    assert pipe.poll(seconds), "a process hangs"
    return pipe.recv()


@test(over=[(harm, seed) for harm in ("kill_sender", "kill_receiver", "cut") for seed in SEEDS])
def a_survivor_learns_of_it(harm, seed):
    chance, arrived = random.Random(f"{harm} {seed}"), context.RawValue("q")
    with two_machines() as names, tempfile.TemporaryDirectory() as folder:
        ends = []
        try:
            for rank, name in enumerate(names):
                ours, theirs = context.Pipe()
                arguments = (rank, name, f"{folder}/store", arrived, theirs)
                ends.append((context.Process(target=transfer_until_failure, args=arguments), ours))
                ends[-1][0].start()
                theirs.close()
            assert all(receive(pipe, PATIENCE) == "ready" for _, pipe in ends)
            time.sleep(chance.uniform(0, 0.1))
            victim = {"kill_sender": 0, "kill_receiver": 1}.get(harm)
            if victim is None:
                ip("-n", chance.choice(names), "link", "set", "cable", "down")
            else:
                ends[victim][0].kill()
            done = {
                r: receive(pipe, 10 * TIMEOUT) for r, (_, pipe) in enumerate(ends) if r != victim
            }
            # A receiver that is killed may not have counted the last that it confirmed.
            assert done.get(0, 0) <= arrived.value + (victim == 1)
        finally:
            for process, _ in ends:
                process.kill()
                process.join()


finish()
