"""Times weir.checkpoint beside the limits and the loaders that are installed. It needs PyTorch.

Each loader runs in a process of its own, into tensors that exist already, and all values are
checked. The checkpoint is written to --folder, which should be on the disk that is to be measured.
To save time, cold loads, loads to the CPU and saves in the background take a quarter of it.

    python tools/bench/checkpoints.py [save] [cold] [warm] [slices] [cpu] [many]
        [--device cuda:0|cpu] [--gigabytes 8] [--folder DIR] [--no-peers] [--example PROGRAM]

--example names the built examples/load_safetensors, whose rate is then shown too.
"""

import argparse
import importlib
import importlib.util
import itertools
import json
import math
import mmap
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch
import weir.checkpoint

PARTS = ("save", "cold", "warm", "slices", "cpu", "many")
PROCESSORS = len(os.sched_getaffinity(0))
RANKS = 4
MANY = 18_000
REPEATS, PATIENCE = 5, 0.6
"""A warm load is repeated so often, or until the repeats have taken so many seconds."""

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
Result = TypeVar("Result")


class Model(NamedTuple):
    """A file, whose data is part of one endless sequence of 8-byte words that never repeats."""

    path: Path
    shapes: dict[str, tuple[int, int]]
    first_word: int = 0

    @property
    def size(self) -> int:
        return sum(2 * math.prod(shape) for shape in self.shapes.values())

    def values(self, device: str) -> Iterator[Tensors]:
        """Gives the tensors, in groups of one shape."""
        first = self.first_word
        for shape, alike in itertools.groupby(self.shapes, self.shapes.get):
            assert shape is not None
            while names := list(itertools.islice(alike, 512)):
                end = first + len(names) * math.prod(shape) // 4
                words = torch.arange(first, end, device=device).mul_(0x2545F4914F6CDD1D)
                yield dict(zip(names, words.view(torch.bfloat16).view(-1, *shape), strict=True))
                first = end

    def tensors(self, device: str) -> Tensors:
        return {name: each for group in self.values(device) for name, each in group.items()}


def llama(path: Path, size: float) -> Model:
    layers = math.ceil(size / Model(path, LAYER).size)
    return Model(path, {f"{i}.{n}": shape for i in range(layers) for n, shape in LAYER.items()})


def cut_into_experts(model: Model) -> Model:
    """Gives the file a longer header, for many tensors. The data stays on the disk, and cached."""
    shape = ((model.size - (4 << 20)) // MANY // 1024, 512)
    size = 2 * math.prod(shape)
    names = [f"model.layers.{i // 375}.mlp.experts.{i % 375}.up_proj.weight" for i in range(MANY)]
    fields = {
        name: {"dtype": "BF16", "shape": shape, "data_offsets": (i * size, (i + 1) * size)}
        for i, name in enumerate(names)
    }
    text = json.dumps(fields, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with model.path.open("r+b") as file:
        first_word = (len(text) - int.from_bytes(file.read(8), "little")) // 8
        file.truncate(8 + len(text) + MANY * size)
        file.seek(0)
        file.write(len(text).to_bytes(8, "little") + text)
        file.flush()
        os.fsync(file.fileno())
    return Model(model.path, dict.fromkeys(names, shape), first_word)


def share(name: str, tensor: Any, shape: Iterable[int]) -> Any:
    """Gives the part of rank 1."""
    rows, columns = (slice(n // RANKS, 2 * n // RANKS) for n in shape)
    return tensor[:, columns] if name.endswith((".o", ".down")) else tensor[rows]


def require_values(model: Model, tensors: Tensors, device: str, *, slices: bool = False) -> None:
    for group in model.values(device):
        expected = [share(n, each, each.shape) if slices else each for n, each in group.items()]
        pair = ([tensors[name] for name in group], expected)
        if not torch.equal(*(torch.cat(each).view(torch.int64) for each in pair)):
            raise ValueError(f"{next(iter(group))}, or a tensor after it, has wrong values")


def apart(function: Callable[..., Result], *arguments: Any) -> Result:
    """Calls a function in a new process. This one never uses the GPU, so it can be forked."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def timed(function: Callable[[], object]) -> float:
    synchronize = torch.cuda.synchronize if torch.cuda.is_initialized() else lambda: None
    synchronize()
    start = time.perf_counter()
    function()
    synchronize()
    return time.perf_counter() - start


def median_time(function: Callable[[], object]) -> float:
    times: list[float] = []
    while len(times) < REPEATS and sum(times) < PATIENCE:
        times.append(timed(function))
    return statistics.median(times)


def evict(path: Path) -> None:
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def bring_into_cache(path: Path) -> None:
    """It reads twice, since the kernel reorders its lists of pages for their second reader."""
    size, threads = path.stat().st_size, 8

    def read_part(index: int) -> None:
        block = bytearray(REQUEST)
        with path.open("rb", buffering=0) as file:
            file.seek(size * index // threads)
            while file.tell() < size * (index + 1) // threads:
                file.readinto(block)

    with ThreadPoolExecutor(threads) as pool:
        for _ in range(2):
            list(pool.map(read_part, range(threads)))


# Loaders


def by_weir(module: Any, path: Path, into: Tensors, device: str) -> None:
    weir.checkpoint.load(path, into, progress=False)


def slices_by_weir(module: Any, path: Path, into: Tensors, device: str) -> None:
    weir.checkpoint.load(path, into, select=lambda n, t: (n, share(n, t, t.shape)), progress=False)


def by_safetensors(module: Any, path: Path, into: Tensors, device: str) -> None:
    with module.safe_open(path, "pt") as file:
        if device != "cpu" and hasattr(file, "prefetch"):  # Since version 0.9.
            with file.prefetch(device=device, threads=PROCESSORS) as loader:
                for name, tensor in loader:
                    into[name].copy_(tensor)
        else:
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
    warnings.filterwarnings("ignore", "copy=False")  # Each tensor is used at once, as it asks.
    with module.safe_open(str(path), "pt", device, copy=False) as file:
        for name, tensor in file.tensors():
            into[name].copy_(tensor)


def by_runai(module: Any, path: Path, into: Tensors, device: str) -> None:
    with module.SafetensorsStreamer() as streamer:
        streamer.stream_file(str(path), device=device, owned=False)
        for name, tensor in streamer.get_tensors():
            into[name].copy_(tensor)


class Loader(NamedTuple):
    name: str
    module: str
    function: Callable[[Any, Path, Tensors, str], None]
    parts: str
    when_cached: tuple[str, str] | None = None
    """The variable that makes it use the page cache, which by default it bypasses."""


LOADERS = (
    Loader("weir", "weir", by_weir, "cold warm many cpu"),
    Loader("weir", "weir", slices_by_weir, "slices"),
    Loader("safetensors", "safetensors", by_safetensors, "cold warm many cpu"),
    Loader("safetensors", "safetensors", slices_by_safetensors, "slices"),
    Loader(
        "fastsafetensors",
        "fastsafetensors",
        by_fastsafetensors,
        "cold warm many",
        ("FASTSAFETENSORS_ODIRECT", "0"),
    ),
    Loader(
        "InstantTensor",
        "instanttensor",
        by_instanttensor,
        "cold warm many",
        ("INSTANTTENSOR_BACKEND", "MMAP"),
    ),
    Loader(
        "Run:ai",
        "runai_model_streamer",
        by_runai,
        "cold warm many",
        ("RUNAI_STREAMER_FS_STRATEGY", "sync_buffered"),
    ),
)


class Figures(NamedTuple):
    first: float
    later: float | None
    gpu_bytes: int
    host_bytes: int


def bytes_in_use(device: str) -> tuple[int, int]:
    """Of the GPU and of the host. Mapped pages of a file are the page cache's, and do not count."""
    free, total = (0, 0) if device == "cpu" else torch.cuda.mem_get_info()
    sizes = re.findall(r"Rss(?:Anon|Shmem):\s*(\d+)", Path("/proc/self/status").read_text())
    return total - free, 1024 * sum(map(int, sizes))


def peak_bytes(function: Callable[[], object], device: str) -> tuple[int, int]:
    samples = []
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(function)
        while not running.done():
            samples.append(bytes_in_use(device))
            time.sleep(0.01)
        running.result()
    gpu, host = zip(*samples, bytes_in_use(device), strict=True)
    return max(gpu), max(host)


def run_loader(loader: Loader, model: Model, device: str, part: str) -> Figures:
    if loader.when_cached and part != "cold":
        os.environ.update([loader.when_cached])
    module = importlib.import_module(loader.module)
    into = {}
    for name, shape in model.shapes.items():
        own = share(name, torch.empty(shape, device="meta"), shape) if part == "slices" else None
        size = shape if own is None else own.shape
        into[name] = torch.zeros(size, dtype=torch.bfloat16, device=device)

    def load() -> None:
        loader.function(module, model.path, into, device)

    if part == "cold":
        evict(model.path)
    before = bytes_in_use(device)
    first = timed(load)
    later = None if part == "cold" else median_time(load)
    gpu, host = peak_bytes(load, device) if part == "warm" else before
    require_values(model, into, device, slices=part == "slices")
    return Figures(first, later, gpu - before[0], host - before[1])


# Limits


def direct_time(path: Path, size: int, *, writes: bool) -> float:
    """Of deep direct reads, or of direct writes to reserved space and an fsync()."""
    descriptor = os.open(path, os.O_DIRECT | (os.O_RDWR | os.O_CREAT if writes else os.O_RDONLY))
    memory = mmap.mmap(-1, DEPTH * REQUEST, mmap.MAP_PRIVATE)
    memory.madvise(mmap.MADV_HUGEPAGE)  # A disk takes only so many separate pages in a request.
    memory.write(os.urandom(REQUEST) * DEPTH)

    def take_turns(thread: int) -> None:
        block = memoryview(memory)[thread * REQUEST : (thread + 1) * REQUEST]
        for offset in range(thread * REQUEST, size, DEPTH * REQUEST):
            (os.pwritev if writes else os.preadv)(descriptor, [block], offset)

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


def copy_rate(device: str, *, up: bool) -> float:
    """Of one plain copy, from or to pinned memory if there is a GPU."""
    host = torch.ones(1 << 30, dtype=torch.uint8, pin_memory=device != "cpu")
    other = torch.ones_like(host, device=device)
    dst, src = (other, host) if up else (host, other)
    return len(host) / median_time(lambda: dst.copy_(src, non_blocking=True))


# The tables


def time_saves(model: Model, quarter: Model, device: str) -> None:
    """It leaves both files."""
    tensors, other = model.tensors(device), quarter.path
    save = timed(lambda: weir.checkpoint.save(model.path, tensors))
    limit = direct_time(other, model.size, writes=True)
    other.unlink()
    print(f"\nSaving {model.size / 1e9:.1f} GB")
    print(f"Direct writes, fsync {limit:7.3f} s {model.size / limit / 1e9:6.2f} GB/s")
    print(f"save()               {save:7.3f} s {model.size / save / 1e9:6.2f} GB/s", end="")
    print(f", {limit / save:.0%} of that")

    tensors, pauses = {name: tensors[name] for name in quarter.shapes}, []
    for _ in range(2):
        start = time.perf_counter()
        future = weir.checkpoint.save(other, tensors, wait=False, keep_copy=True)
        pauses.append(time.perf_counter() - start)
        future.result()
    copy = quarter.size / copy_rate(device, up=False)
    print(f"\nThe wait for a save of {quarter.size / 1e9:.1f} GB with wait=False")
    print(f"One plain copy       {copy:7.3f} s")
    print(f"The first, which pins{pauses[0]:7.3f} s")
    print(f"With the kept copy   {pauses[1]:7.3f} s, {pauses[1] / copy:.2f} times one plain copy")


def write_models(models: list[Model], device: str) -> None:
    for model in models:
        weir.checkpoint.save(model.path, model.tensors(device))


def measure_device(device: str) -> float:
    print(f"\n{weir.Device(device).product}, {PROCESSORS} processors")
    return copy_rate(device, up=True)


def measure_cpu() -> float:
    return copy_rate("cpu", up=True)


class Bench:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.device: str = arguments.device
        self.peers = not arguments.no_peers
        self.example: str | None = arguments.example
        self.model = llama(folder / "model.safetensors", arguments.gigabytes * 1e9)
        self.quarter = llama(folder / "quarter.safetensors", self.model.size / 4)
        self.rate = apart(measure_device, self.device)
        self.whole: float | None = None  # The seconds of weir's warm load.

    def compare(self, part: str, model: Model, title: str, limit: float) -> None:
        """`limit` is the time that the loads are set against: the later ones, if there are any."""
        size = model.size / (RANKS if part == "slices" else 1)
        print(f"\n{title}: {size / 1e9:.1f} GB in {len(model.shapes)} tensors, {limit:.3f} s")
        memory = "  GPU MiB host MiB" if part == "warm" else ""
        print(f"{'':16}  first s    GB/s  later s    GB/s  x time{memory}")
        if part != "cold":
            bring_into_cache(model.path)
        for loader in LOADERS:
            wanted = part in loader.parts.split() and (self.peers or loader.module == "weir")
            if wanted and importlib.util.find_spec(loader.module):
                print(f"{loader.name:16}{self.measure(loader, model, part, size, limit)}")

    def measure(self, loader: Loader, model: Model, part: str, size: float, limit: float) -> str:
        device = "cpu" if part == "cpu" else self.device
        try:
            first, later, gpu, host = apart(run_loader, loader, model, device, part)
        except Exception as error:
            if loader.module == "weir":
                raise
            return f"failed: {error!r:.200}"
        if (loader.module, part) == ("weir", "warm"):
            self.whole = later
        times = (f"{t:9.3f}{size / t / 1e9:8.2f}" if t else " " * 17 for t in (first, later))
        memory = f"{gpu / 2**20:9.0f}{host / 2**20:9.0f}" if part == "warm" else ""
        return f"{''.join(times)}{(later or first) / limit:8.2f}{memory}"

    def save(self) -> None:
        apart(time_saves, self.model, self.quarter, self.device)

    def cold(self) -> None:
        limit = direct_time(self.quarter.path, self.quarter.size, writes=False)
        self.compare("cold", self.quarter, "From the disk, against deep direct reads", limit)

    def warm(self) -> None:
        title = "From the page cache, against one plain copy"
        self.compare("warm", self.model, title, self.model.size / self.rate)
        if self.example:
            device = "host" if self.device == "cpu" else self.device
            print("The C example:", end=" ", flush=True)
            subprocess.run([self.example, self.model.path, device], check=True)

    def slices(self) -> None:
        if self.whole is None:
            self.warm()
        assert self.whole is not None
        title = f"One rank of {RANKS}, against weir's whole load"
        self.compare("slices", self.model, title, self.whole)

    def cpu(self) -> None:
        title = "From the page cache to the CPU, against one plain copy"
        self.compare("cpu", self.quarter, title, self.quarter.size / apart(measure_cpu))

    def many(self) -> None:
        title, model = "From the page cache, against one plain copy", cut_into_experts(self.model)
        self.compare("many", model, title, model.size / self.rate)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--device", default="cuda:0" if torch.cuda.device_count() else "cpu")
    parser.add_argument("--gigabytes", type=float, default=8)
    parser.add_argument("--folder", default=".")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--example")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"{min(unknown)} is not one of {', '.join(PARTS)}")
    parts = [part for part in PARTS if part in (arguments.parts or PARTS)]
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        bench = Bench(arguments, Path(folder))
        if "save" not in parts:
            apart(write_models, [bench.model, bench.quarter], bench.device)
        for part in parts:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
