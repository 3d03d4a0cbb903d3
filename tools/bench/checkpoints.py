"""Times weir.checkpoint beside the limits and the loaders that are installed. It needs PyTorch.

Each loader runs in a process of its own, into tensors that exist already, and all values are
checked. The checkpoint is written to --folder, which should be on the disk that is to be measured.

    python tools/bench/checkpoints.py [warm] [many] [cold] [slices] [save]
        [--device cuda|cpu] [--gigabytes 8] [--folder DIR] [--no-peers]
"""

import argparse
import importlib
import importlib.util
import json
import math
import mmap
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
import weir.checkpoint

PARTS = ("warm", "many", "cold", "slices", "save")
REPEATS = 5
RANKS = 4
MANY = 18_000
DEPTH, REQUEST = 32, 4 << 20
"""The threads and the bytes of each request, for the limits of the disk."""

LAYER = {
    "q": (4096, 4096),
    "k": (1024, 4096),
    "v": (1024, 4096),
    "o": (4096, 4096),
    "gate": (14336, 4096),
    "up": (14336, 4096),
    "down": (4096, 14336),
}
"""Of Llama-3-8B, in bfloat16. Ranks share "o" and "down" by columns, and the others by rows."""

Tensors = dict[str, torch.Tensor]
Shapes = dict[str, tuple[int, int]]


def shapes_for(size: float, *, many: bool) -> Shapes:
    if many:
        return {f"{i}.up": (max(1, round(size / MANY / 1024)), 512) for i in range(MANY)}
    layers = math.ceil(size / sum(2 * math.prod(shape) for shape in LAYER.values()))
    return {f"{i}.{name}": shape for i in range(layers) for name, shape in LAYER.items()}


def values(index: int, shape: tuple[int, int], device: str) -> torch.Tensor:
    rows, columns = (torch.arange(n, device=device).to(torch.int16) for n in shape)
    return (rows[:, None] * 251 + (columns + index % 9973)).view(torch.bfloat16)


def share(name: str, tensor: Any, shape: Iterable[int]) -> Any:
    """Gives the part of rank 1."""
    rows, columns = (slice(n // RANKS, 2 * n // RANKS) for n in shape)
    return tensor[:, columns] if name.endswith((".o", ".down")) else tensor[rows]


def timed(function: Callable[[], object]) -> float:
    synchronize = torch.cuda.synchronize if torch.cuda.is_initialized() else lambda: None
    synchronize()
    start = time.perf_counter()
    function()
    synchronize()
    return time.perf_counter() - start


def median_time(function: Callable[[], object]) -> float:
    return statistics.median(timed(function) for _ in range(REPEATS))


def evict(path: Path) -> None:
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def bring_into_cache(path: Path) -> None:
    with path.open("rb", buffering=0) as file:
        while file.read(REQUEST):
            pass


# Loaders


def by_weir(module: Any, path: Path, into: Tensors, device: str) -> None:
    weir.checkpoint.load(path, into, progress=False)


def slices_by_weir(module: Any, path: Path, into: Tensors, device: str) -> None:
    weir.checkpoint.load(path, into, select=lambda n, t: (n, share(n, t, t.shape)), progress=False)


def by_safetensors(module: Any, path: Path, into: Tensors, device: str) -> None:
    with module.safe_open(path, "pt") as file:
        for name, tensor in into.items():
            tensor.copy_(file.get_tensor(name))


def slices_by_safetensors(module: Any, path: Path, into: Tensors, device: str) -> None:
    with module.safe_open(path, "pt") as file:
        for name, tensor in into.items():
            whole = file.get_slice(name)
            tensor.copy_(share(name, whole, whole.get_shape()))


def by_fastsafetensors(module: Any, path: Path, into: Tensors, device: str) -> None:
    with module.fastsafe_open([str(path)], nogds=True, device=device) as file:
        for name, tensor in into.items():
            tensor.copy_(file.get_tensor(name))


def by_instanttensor(module: Any, path: Path, into: Tensors, device: str) -> None:
    with module.safe_open(str(path), "pt", device, copy=False) as file:
        for name, tensor in file.tensors():
            into[name].copy_(tensor)


def by_runai(module: Any, path: Path, into: Tensors, device: str) -> None:
    with module.SafetensorsStreamer() as streamer:
        streamer.stream_file(str(path))
        for name, tensor in streamer.get_tensors():
            into[name].copy_(tensor)


LOADERS = {
    "weir": ("weir", by_weir, {}),
    "safetensors": ("safetensors", by_safetensors, {}),
    "fastsafetensors": ("fastsafetensors", by_fastsafetensors, {}),
    "fastsafetensors, cached": (
        "fastsafetensors",
        by_fastsafetensors,
        {"FASTSAFETENSORS_ODIRECT": "0"},
    ),
    "InstantTensor": ("instanttensor", by_instanttensor, {}),
    "InstantTensor, mapped": ("instanttensor", by_instanttensor, {"INSTANTTENSOR_BACKEND": "MMAP"}),
    "Run:ai": ("runai_model_streamer", by_runai, {}),
    "Run:ai, cached": (
        "runai_model_streamer",
        by_runai,
        {"RUNAI_STREAMER_FS_STRATEGY": "sync_buffered"},
    ),
    "weir, slices": ("weir", slices_by_weir, {}),
    "safetensors, slices": ("safetensors", slices_by_safetensors, {}),
}
"""The module of each, its function, and its environment."""


def gpu_bytes_in_use(device: str) -> int:
    free, total = (0, 0) if device == "cpu" else torch.cuda.mem_get_info()
    return int(total - free)


def peak_host_bytes() -> int:
    """getrusage() would give the parent's peak. Without a peak, this is the present use."""
    sizes = re.findall(r"Vm(?:HWM|RSS):\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * max(map(int, sizes), default=0)


def run_loader(loader: str, path: Path, shapes: Shapes, device: str, part: str) -> list[float]:
    """In a new process. Gives the first time, the median of the later ones, and the extra bytes."""
    module_name, function, _ = LOADERS[loader]
    module = importlib.import_module(module_name)
    cut: Any = share if part == "slices" else lambda name, tensor, shape: tensor
    into = {
        name: torch.zeros(
            cut(name, torch.empty(shape, device="meta"), shape).shape,
            dtype=torch.bfloat16,
            device=device,
        )
        for name, shape in shapes.items()
    }
    before, times = (gpu_bytes_in_use(device), peak_host_bytes()), []
    for _ in range(2 if part == "cold" else 1 + REPEATS):
        if part == "cold":
            evict(path)
        times.append(timed(lambda: function(module, path, into, device)))
    extra = gpu_bytes_in_use(device) - before[0], peak_host_bytes() - before[1]
    for index, (name, shape) in enumerate(shapes.items()):
        expected = cut(name, values(index, shape, device), shape)
        if not into[name].view(torch.int16).equal(expected.view(torch.int16)):
            sys.exit(f"{name} has wrong values")
    return [times[0], statistics.median(times[1:]), *extra]


# Limits


def direct_time(path: Path, size: int, *, writes: bool) -> float:
    """Of deep direct reads, or of direct writes to reserved space and an fsync()."""
    descriptor = os.open(path, os.O_DIRECT | (os.O_RDWR | os.O_CREAT if writes else os.O_RDONLY))
    blocks = [mmap.mmap(-1, REQUEST) for _ in range(DEPTH)]
    for block in blocks:
        block.write(os.urandom(4096) * (REQUEST // 4096))

    def take_turns(thread: int) -> None:
        for offset in range(thread * REQUEST, size, DEPTH * REQUEST):
            (os.pwritev if writes else os.preadv)(descriptor, [blocks[thread]], offset)

    def move_all() -> None:
        if writes:
            os.posix_fallocate(descriptor, 0, size + -size % REQUEST)
        with ThreadPoolExecutor(DEPTH) as pool:
            list(pool.map(take_turns, range(DEPTH)))
        if writes:
            os.fsync(descriptor)

    try:
        return timed(move_all)
    finally:
        os.close(descriptor)


def copy_time(size: int, device: str, *, up: bool) -> float:
    """Of one plain copy of so many bytes, from or to pinned memory if there is a GPU."""
    host = torch.ones(min(size, 1 << 30), dtype=torch.uint8, pin_memory=device != "cpu")
    other = torch.ones_like(host, device=device)
    dst, src = (other, host) if up else (host, other)
    return median_time(lambda: dst.copy_(src, non_blocking=True)) * size / len(host)


# The table


class Bench:
    def __init__(self, arguments: argparse.Namespace, folder: Path, *, many: bool) -> None:
        self.device: str = arguments.device
        self.peers = not arguments.no_peers
        self.path = folder / "model.safetensors"
        self.shapes = shapes_for(arguments.gigabytes * 1e9, many=many)
        self.size = sum(2 * math.prod(shape) for shape in self.shapes.values())
        weir.checkpoint.save(self.path, self.tensors())

    def tensors(self) -> Tensors:
        return {
            n: values(i, shape, self.device) for i, (n, shape) in enumerate(self.shapes.items())
        }

    def measure(self, loader: str, part: str) -> list[float] | str:
        """Gives what run_loader() does, or why it could not."""
        if part != "cold":
            bring_into_cache(self.path)
        job = json.dumps([loader, str(self.path), self.shapes, self.device, part])
        command, settings = [sys.executable, __file__, "--child"], os.environ | LOADERS[loader][2]
        child = subprocess.run(
            command, input=job, capture_output=True, text=True, env=settings, check=False
        )
        if child.returncode != 0:
            return (child.stderr.strip() or f"exit status {child.returncode}").splitlines()[-1]
        figures: list[float] = json.loads(child.stdout.splitlines()[-1])
        return figures

    def compare(self, part: str, title: str, limit: float) -> None:
        """`limit` is the time that the later loads are set against."""
        print(f"\n{title}: {self.size / 1e9:.1f} GB in {len(self.shapes)} tensors, {limit:.3f} s")
        print(" " * 26 + "  first s  later s    GB/s  x time  GPU MiB host MiB")
        size = self.size / (RANKS if part == "slices" else 1)
        for loader, (module, _, _) in LOADERS.items():
            wanted = loader.endswith("slices") == (part == "slices") and (
                self.peers or module == "weir"
            )
            if not wanted or not importlib.util.find_spec(module):
                continue
            figures = self.measure(loader, part)
            if isinstance(figures, str):
                print(f"{loader:26}failed: {figures}")
                continue
            first, later, gpu, host = figures
            rates = f"{size / later / 1e9:8.2f}{later / limit:8.2f}"
            print(
                f"{loader:26}{first:9.3f}{later:9.3f}{rates}{gpu / 2**20:9.0f}{host / 2**20:9.0f}",
                flush=True,
            )

    def warm(self) -> None:
        limit = copy_time(self.size, self.device, up=True)
        self.compare("warm", "From the page cache, against one plain copy", limit)

    def cold(self) -> None:
        limit = min(direct_time(self.path, self.size, writes=False) for _ in range(2))
        self.compare("cold", "From the disk, against deep direct reads", limit)

    def slices(self) -> None:
        whole = self.measure("weir", "warm")
        if isinstance(whole, str):
            sys.exit(whole)
        self.compare("slices", f"One rank of {RANKS}, against weir's whole load", whole[1])

    def save(self) -> None:
        tensors, path = self.tensors(), self.path.with_name("saved.safetensors")
        limits, saves, pauses = [], [], []
        for _ in range(3):
            limits.append(direct_time(path, self.size, writes=True))
            path.unlink()
            saves.append(timed(lambda: weir.checkpoint.save(path, tensors)))
            path.unlink()
        for _ in range(3):
            start = time.perf_counter()
            future = weir.checkpoint.save(path, tensors, wait=False, keep_copy=True)
            pauses.append(time.perf_counter() - start)
            future.result()
        for name, saved in weir.checkpoint.open(path).items():
            back = torch.from_dlpack(weir.from_dlpack(saved, device=self.device))
            if not back.view(torch.int16).equal(tensors[name].view(torch.int16)):
                sys.exit(f"{name} was saved with wrong values")
        limit, save = statistics.median(limits), statistics.median(saves)
        copy, pause = copy_time(self.size, self.device, up=False), max(pauses[1:])
        print(f"\nSaving {self.size / 1e9:.1f} GB")
        print(f"save()      {save:7.3f} s, {save / limit:.2f} x direct writes ({limit:.3f} s)")
        print(f"wait=False  {pause:7.3f} s, {pause / copy:.2f} x one plain copy ({copy:.3f} s)")
        print(f"The first   {pauses[0]:7.3f} s, which allocates the copy that is kept")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--device", default="cuda:0" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--gigabytes", type=float, default=8)
    parser.add_argument("--folder", default=".")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.child:
        loader, path, shapes, device, part = json.load(sys.stdin)
        print(json.dumps(run_loader(loader, Path(path), shapes, device, part)))
        return
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"{min(unknown)} is not one of {', '.join(PARTS)}")
    parts = arguments.parts or PARTS
    print(f"{weir.Device(arguments.device).product}, {len(os.sched_getaffinity(0))} processors")
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        if "many" in parts:
            Bench(arguments, Path(folder), many=True).warm()
        if others := [part for part in parts if part != "many"]:
            bench = Bench(arguments, Path(folder), many=False)
            for part in others:
                getattr(bench, part)()


if __name__ == "__main__":
    main()
