"""Tensor, Pages and Event through multiprocessing."""

import ctypes
import gc
import multiprocessing
import os
import pickle
import subprocess
import sys
from multiprocessing.reduction import ForkingPickler
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "python"))

from harness import PATIENCE, Skip, eventually, finish, keep_busy, need, raises, test, weir

context = multiprocessing.get_context("spawn")


def run(function, *arguments):
    child = context.Process(target=function, args=arguments, daemon=True)
    child.start()
    return child


def join(child):
    child.join(PATIENCE)
    assert child.exitcode == 0, child.exitcode


def values(tensor):
    flat = weir.empty(tensor.shape, tensor.dtype, device="host")
    stream = weir.Stream(tensor.device)
    stream.wait_tensor(tensor)
    stream.copy(flat, tensor)
    stream.synchronize()
    data = memoryview(ctypes.string_at(flat.data_ptr(), flat.nbytes))
    return data.cast({"int16": "h", "int32": "i"}[flat.dtype], flat.shape).tolist()


def swap(pages, ready, done, pipe):
    stream = weir.Stream(pages.layers[0].device)
    assert (pages.page_axis, pages.slot_axis, pages.page_count) == (1, 0, 3)
    pipe.send("started")
    pipe.recv()
    stream.wait_event(ready)
    stream.copy_pages(pages, pages, [2], [0])
    done.record(stream)
    pipe.send("recorded")
    pipe.recv()


@test(over=[(False,), (True,)])
def pages_and_events_are_shared(device, pinned):
    stream = weir.Stream(device)
    on_host = pinned or device.backend == "host"
    pool = weir.empty((3, 2, 2), "int32", device=device, pinned=pinned, shared=on_host)
    stream.fill(pool, 0)
    ready, done = stream.record_event(), stream.record_event()
    ours, theirs = context.Pipe()
    child = run(swap, weir.Pages([pool[:, 0].T, pool[:, 1].T], 1, 0), ready, done, theirs)
    assert ours.poll(PATIENCE) and ours.recv()
    keep_busy(stream, 1)
    stream.fill(pool[0], 7)
    ready.record(stream)
    ours.send("recorded")
    assert ours.poll(PATIENCE) and ours.recv()
    done.synchronize(PATIENCE)
    assert values(pool) == [[[7, 7]] * 2, [[0, 0]] * 2, [[7, 7]] * 2]
    ours.send("seen")
    join(child)


def check_later(pipe):
    pipe.recv()
    assert values(pipe.recv()) == [5] * 1000


@test
def a_tensor_outlives_its_senders_reference(device):
    stream = weir.Stream(device)
    ours, theirs = context.Pipe()
    child = run(check_later, theirs)
    for value in (5, 6, 7):
        tensor = weir.empty(1000, "int16", device=device, shared=device.backend == "host")
        stream.fill(tensor, value)
        if value == 5:
            exported = ForkingPickler.dumps(tensor)
        del tensor
        stream.synchronize()
    ours.send("go")
    ours.send_bytes(exported)
    join(child)


def memfds():
    links = (os.path.realpath(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd"))
    return {link for link in links if "memfd:weir" in link}


def hold(tensor, pipe):
    pipe.send(tensor.shape)
    pipe.recv()


@test
def a_killed_importer_leaves_nothing():
    ForkingPickler.loads(ForkingPickler.dumps(weir.empty(0, "uint8", shared=True)))
    before, files = memfds(), set(os.listdir("/dev/shm"))
    ours, theirs = context.Pipe()
    child = run(hold, weir.empty((2, 3), "bfloat16", shared=True), theirs)
    assert ours.recv() == (2, 3)
    child.kill()
    child.join()
    eventually(lambda: gc.collect() >= 0 and memfds() <= before)
    assert not [name for name in set(os.listdir("/dev/shm")) - files if "weir" in name]


@test
def what_cannot_be_shared_says_why():
    with raises(BufferError, "not allocated as shared"):
        ForkingPickler.dumps(weir.empty(4, "uint8", device="host"))
    with raises(TypeError):
        pickle.dumps(weir.empty(4, "uint8", shared=True))
    exported = ForkingPickler.dumps(weir.empty(4, "uint8", shared=True))
    ForkingPickler.loads(exported)
    with raises(weir.Error, "one import"):
        ForkingPickler.loads(exported)


def add_one(tensor):
    torch = need("torch")
    torch.from_dlpack(tensor).add_(1)
    torch.cuda.synchronize()


EXPANDABLE = """
import torch, weir
from multiprocessing.reduction import ForkingPickler
try:
    ForkingPickler.dumps(weir.from_dlpack(torch.zeros(1 << 22, device="cuda")))
except BufferError as error:
    print(error)
"""


@test
def pytorchs_tensors_work_or_say_why(gpu):
    torch = need("torch")
    if not torch.cuda.is_available():
        raise Skip("this PyTorch has no GPU")
    tensors = [torch.arange(100.0, device="cuda") for _ in range(2)]
    join(run(add_one, weir.from_dlpack(tensors[1][10:])))
    assert (tensors[1] - tensors[0]).tolist() == [0] * 10 + [1] * 90
    told = subprocess.run(
        [sys.executable, "-c", EXPANDABLE],
        env=os.environ | {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"},
        stdout=subprocess.PIPE,
        text=True,
        timeout=PATIENCE,
        check=True,
    )
    assert "expandable_segments" in told.stdout, told.stdout


if __name__ == "__main__":
    finish()
