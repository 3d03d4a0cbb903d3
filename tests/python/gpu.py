"""PyTorch, CuPy and JAX on a GPU, behind slow writers on other streams.

Each hand-over runs twice: as it is, when the values must be right and the host must not have
waited, and with its ordering taken out, when the values must be wrong.
"""

import contextlib
import functools
import os
import subprocess
import sys
import warnings

from harness import (
    REQUIRED,
    Skip,
    eventually,
    finish,
    keep,
    keep_busy,
    need,
    need_for_all,
    raises,
    skip_all,
    test,
    weir,
)

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
np = need_for_all("numpy")
if weir.Device().backend == "host":
    skip_all("there is no GPU")

SIZE = 1 << 16
CYCLES = 400_000_000
GIB = 1 << 30
ALLOCATORS = ["backend:native", "expandable_segments:True", "backend:cudaMallocAsync"]


class Unordered:
    """Passes a tensor on with no stream named, as a careless library would."""

    def __init__(self, tensor):
        self.tensor = tensor
        self.__dlpack_device__ = tensor.__dlpack_device__

    def __dlpack__(self, **_):
        return self.tensor.__dlpack__(stream=-1)


def need_torch():
    torch = need("torch")
    if not torch.cuda.is_available():
        raise Skip("PyTorch is built for no GPU")
    return torch


class Torch:
    def __init__(self):
        self.torch = need_torch()
        self.stream = self.torch.cuda.Stream()
        self.take = self.torch.from_dlpack

    def current(self):
        return self.torch.cuda.stream(self.stream)

    def full(self, value, slowly=False):
        x = self.torch.zeros(SIZE, dtype=self.torch.int32, device="cuda")
        self.stream.synchronize()
        self.torch.cuda._sleep(CYCLES if slowly else 0)
        return x.fill_(value)

    def unordered(self, x):
        return x.__dlpack__(stream=-1)

    def is_busy(self, _):
        return not self.stream.query()

    def fetch(self, x):
        return x.cpu().numpy()


class CuPy:
    SPIN = """extern "C" __global__ void spin(long long cycles) {
        for (long long start = clock64(); clock64() - start < cycles;) {}
    }"""

    def __init__(self):
        self.cupy = need("cupy")
        self.stream = self.cupy.cuda.Stream(non_blocking=True)
        self.spin = self.cupy.RawKernel(self.SPIN, "spin")
        self.take = self.cupy.from_dlpack

    def current(self):
        return self.stream

    def full(self, value, slowly=False):
        x = self.cupy.zeros(SIZE, np.int32)
        self.stream.synchronize()
        self.spin((1,), (1,), (np.int64(CYCLES if slowly else 0),))
        x.fill(value)
        return x

    def unordered(self, x):
        return x.__dlpack__(stream=-1)

    def is_busy(self, _):
        return not self.stream.done

    def fetch(self, x):
        return x.get()


class Jax:
    def __init__(self):
        self.jax, jnp = need("jax"), need("jax.numpy")
        if self.jax.default_backend() != "gpu":
            raise Skip("JAX is built for no GPU")
        self.take = jnp.from_dlpack
        self.matrix = jnp.zeros((16384, 16384), np.float32)

        def slow(x, value, matrix):
            for _ in range(4):
                matrix = matrix @ matrix
            return x + value + matrix.max().astype(np.int32)

        self.slow = self.jax.jit(slow, donate_argnums=0)

    def current(self):
        return contextlib.nullcontext()

    def full(self, value, slowly=False):
        x = self.jax.device_put(np.full(SIZE, 0 if slowly else value, np.int32)).block_until_ready()
        return self.slow(x, value, self.matrix) if slowly else x

    def unordered(self, x):
        """JAX takes -1 for a handle, so it is told of a stream that nobody uses."""
        self.idle = weir.Stream()
        return x.__dlpack__(stream=self.idle.native)

    def is_busy(self, x):
        return not x.is_ready()

    def fetch(self, x):
        return np.asarray(x + 0)


@functools.cache
def start(kind):
    """Opens a framework, and has it load its kernels, which would wait for the device."""
    library = kind()
    with library.current():
        library.fetch(library.take(weir.from_dlpack(library.full(1, slowly=True))))
    return library


def filled(value):
    tensor = weir.from_dlpack(np.full(SIZE, value, np.int32), device=weir.Device())
    tensor.synchronize()
    keep(tensor)
    return tensor


def download(tensor):
    return np.from_dlpack(weir.from_dlpack(tensor, device="host"))


def import_once(library, stream, ordered):
    result = filled(0)
    x = library.full(7, slowly=True)
    stream.copy(result, weir.from_dlpack(x if ordered else library.unordered(x)))
    return library.is_busy(x), download(result)


def pass_directly(library, stream, ordered):
    result = filled(0)
    x = library.full(7, slowly=True)
    stream.copy(result, x if ordered else weir.from_dlpack(library.unordered(x)))
    return library.is_busy(x), download(result)


def take_back(library, stream, ordered):
    result, sevens = filled(0), filled(7)
    keep_busy(stream)
    stream.copy(result, sevens)
    x = library.take(result if ordered else Unordered(result))
    return not result.query(), library.fetch(x)


def write_directly(library, stream, ordered):
    x, sevens = library.full(0), filled(7)
    library.fetch(x)
    keep_busy(stream)
    stream.copy(x if ordered else weir.from_dlpack(x), sevens)
    return not stream.query(), library.fetch(x)


def write_pages(library, stream, ordered):
    x, sevens = library.full(0), filled(7)
    library.fetch(x)
    pages = weir.Pages(x if ordered else weir.from_dlpack(x))
    keep_busy(stream)
    stream.copy_pages(pages, sevens, unique=True)
    return not stream.query(), library.fetch(x)


def overwrite_after_reading(library, stream, ordered):
    x, result = library.full(7), filled(0)
    keep_busy(stream)
    stream.copy(result, x if ordered else weir.from_dlpack(x))
    x[:] = 1
    return not stream.query(), download(result)


CASES = [(k, way) for k in (Torch, CuPy, Jax) for way in (import_once, pass_directly, take_back)]
CASES += [
    (k, way)
    for k in (Torch, CuPy)
    for way in (write_directly, write_pages, overwrite_after_reading)
]


@test(over=CASES)
def only_the_ordering_makes_it_right(kind, way):
    library, stream = start(kind), weir.Stream()
    with library.current():
        way(library, stream, ordered=True)  # A first use may compile, and so wait.
        still_busy, values = way(library, stream, ordered=True)
        assert (values == 7).all(), "the values are wrong"
        assert still_busy, "the host waited"
        _, values = way(library, stream, ordered=False)
        assert (values != 7).any(), "the values are right without the ordering too"
    stream.synchronize()


@test(over=[(Torch,), (CuPy,)])
def their_streams_and_events_are_taken(kind):
    library, ours, result = start(kind), weir.Stream(), filled(0)
    theirs = library.stream
    record = theirs.record_event if kind is Torch else theirs.record
    with library.current():
        for value, order in enumerate(
            [lambda: ours.wait_stream(theirs), lambda: ours.wait_event(record()), None], 1
        ):
            x = weir.from_dlpack(library.unordered(library.full(value, slowly=True)))
            if order:
                order()
            (ours if order else weir.Stream.wrap(theirs)).copy(result, x)
            assert (download(result) == value).all()


@test
def torch_waits_for_our_streams():
    torch, stream, sevens = need_torch(), weir.Stream(), filled(7)
    x = torch.zeros(SIZE, dtype=torch.int32, device="cuda")
    keep_busy(stream)
    stream.copy(weir.from_dlpack(x), sevens)
    torch.cuda.current_stream().wait_stream(stream)
    assert (x == 7).all()


@test
def torch_reuses_no_memory_early():
    library, stream, result = start(Torch), weir.Stream(), filled(0)
    with library.current():
        keep_busy(stream)
        stream.copy(result, weir.from_dlpack(library.full(7)))
        others = [library.full(1) for _ in range(8)]
        assert (download(result) == 7).all(), others


@test
def pinned_tensors_of_torch_are_pinned_and_ordered():
    library, stream, result = start(Torch), weir.Stream(), filled(0)
    pinned = library.torch.zeros(SIZE, dtype=library.torch.int32, pin_memory=True)
    with library.current():
        pinned.copy_(library.full(7, slowly=True), non_blocking=True)
        tensor = weir.from_dlpack(pinned)
        stream.copy(result, tensor)
        assert tensor.memory == "pinned" and library.is_busy(None)
    assert (download(result) == 7).all()
    assert library.take(tensor).data_ptr() == pinned.data_ptr()
    assert library.take(weir.empty(SIZE, "int32", pinned=True)).is_pinned()


@test
def torch_captures_copies_and_exports():
    torch, side = need_torch(), weir.Stream()
    x = torch.zeros(64, 32, device="cuda")
    turned, outside = torch.empty(32, 64, device="cuda"), weir.from_dlpack(x)
    middle, graph = weir.empty((64, 32), torch.float32), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        side.copy(turned, (x + 1).T)
        current = weir.Stream.wrap(torch.cuda.current_stream())
        inside = weir.from_dlpack(turned * 2)
        side.wait_stream(current)
        side.copy(middle, inside.permute(1, 0))
        with raises(weir.Error, "capture"):
            side.synchronize()
        y = torch.from_dlpack(middle) + torch.from_dlpack(outside)
    for _ in range(2):
        x.uniform_()
        graph.replay()
        assert torch.equal(y, (x + 1) * 2 + x)
    side.copy(turned, inside)
    assert torch.equal(torch.from_dlpack(middle), turned.T)


@test
def an_export_for_the_default_stream_leaves_a_capture_valid():
    torch, ours = need_torch(), weir.empty(SIZE, "int32")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        weir.Stream.wrap(torch.cuda.current_stream()).fill(ours, 7)
        with raises(BufferError, "capture"):
            ours.__dlpack__()
    graph.replay()
    assert (torch.from_dlpack(ours) == 7).all()


@test
def pinned_tensors_of_torch_are_captured():
    torch, stream, graph = need_torch(), weir.Stream(), need_torch().cuda.CUDAGraph()
    source, result = (torch.zeros(SIZE, pin_memory=True) for _ in range(2))
    x = torch.zeros(SIZE, device="cuda")
    with torch.cuda.graph(graph):
        stream.copy(x, source)
        stream.copy(result, x + 1)
        with raises(weir.Error, "the host has to wait"):
            stream.copy(x, torch.zeros(SIZE))
    source.fill_(6)
    graph.replay()
    torch.cuda.synchronize()
    assert (result == 7).all()


@test
def cupy_views_may_be_reversed():
    cupy, stream = need("cupy"), weir.Stream()
    for dtype in "u1", "i2", "i4", "f8", "c16":
        x = cupy.arange(12).astype(dtype).reshape(3, 4)
        y = cupy.empty_like(x)
        stream.copy(y, x[::-1, ::-1])
        assert y.ravel().tolist() == list(range(11, -1, -1))


@test
def temporaries_of_cupy_do_not_pile_up():
    cupy, stream = need("cupy"), weir.Stream()
    pool, y = cupy.get_default_memory_pool(), cupy.zeros(GIB, np.uint8)
    for _ in range(100):
        stream.copy(y, y + 1)
        assert pool.total_bytes() < 7 * GIB
    assert (y == 100).all()
    del y
    stream.synchronize()
    pool.free_all_blocks()


@test
def jax_donates_after_a_read_on_the_gpu():
    library, stream, result = start(Jax), weir.Stream(), filled(0)
    increment = library.jax.jit(lambda x: x + 1, donate_argnums=0)
    for _ in range(20):
        x = increment(library.full(6))
        keep_busy(stream, 0.001)
        stream.copy(result, x)
        stream.synchronize()
        assert (library.fetch(increment(x)) == 8).all() and x.is_deleted()


@test
def an_array_that_is_pinned_twice_stays_pinned():
    array = np.arange(1 << 20, dtype=np.int32).reshape(1024, 1024)
    pinned = weir.pin(array)
    pinned = weir.pin(array)
    weir.empty_cache()
    result = weir.empty((512, 1024), "int32")
    weir.Stream().copy(result, pinned[:, ::2].T)
    assert np.array_equal(download(result), array[:, ::2].T)


def require_the_card():
    if "whole-card" not in REQUIRED:
        raise Skip("it needs the card to itself: WEIR_TEST_REQUIRE=whole-card")
    weir.empty_cache()
    need_torch().cuda.empty_cache()
    return need_torch(), weir.Stream()


@test
def scratch_does_not_pile_up():
    torch, stream = require_the_card()
    before, generator = stream.device.free_memory, torch.Generator().manual_seed(0)
    x = torch.zeros(1 << 15, 1 << 16, dtype=torch.uint8, device="cuda")
    for n in range(1024, 32769, 1024):
        stream.copy(x[1:n, :-16], x[: n - 1, :-16])
        a, b = (torch.randperm(1 << 15, generator=generator)[:n].cuda() for _ in range(2))
        stream.copy_pages(x, x, a, b)
    square = x.view(torch.int16)
    stream.copy(square, square.T)
    del x, a, b, square
    stream.synchronize()
    torch.cuda.empty_cache()
    eventually(lambda: stream.device.free_memory > before - GIB // 2)
    weir.empty_cache()
    assert stream.device.free_memory > before - GIB // 8


@test
def a_full_gpu_can_be_offloaded():
    torch, stream = require_the_card()
    x = torch.randint(1 << 30, (4096, 2048), dtype=torch.int32, device="cuda")
    expected, whole, pages = x.cpu(), torch.zeros(x.shape, dtype=x.dtype), list(range(2100))
    pinned = torch.zeros(x.shape, dtype=x.dtype, pin_memory=True)
    ballast = []
    for size in GIB, GIB // 32, 2 << 20:
        with contextlib.suppress(torch.OutOfMemoryError):
            while True:
                ballast.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
    with contextlib.suppress(torch.OutOfMemoryError):
        while True:  # PyTorch asks for 20 MiB at a time, unless the tensor is small.
            ballast.append(torch.empty(1 << 20, dtype=torch.uint8, device="cuda"))
    try:
        assert stream.device.free_memory < 8 << 20
        stream.copy(whole, x)
        stream.copy_pages(pinned, x, pages, pages[::-1])
    finally:
        ballast.clear()
        torch.cuda.empty_cache()
    assert torch.equal(whole, expected) and torch.equal(pinned[:2100], expected[:2100].flip(0))


def any_tensor_is_copied(torch):
    pinned = torch.zeros(4, pin_memory=True)
    assert weir.from_dlpack(pinned).memory == "pinned", "as the first thing that weir sees"
    stream, kept = weir.Stream(), []
    for megabytes in 1, 3, 50, 7, 300:
        x = torch.randn(megabytes << 8, 1024, device="cuda")
        turned, back = torch.empty(x.T.shape, device="cuda"), torch.empty_like(x)
        stream.copy(turned, x.T)
        stream.copy(back, turned.T)
        kept.append(torch.empty_like(x))
        stream.copy(kept[-1], back)
        assert torch.equal(turned, x.T) and torch.equal(kept[-1], x)
    x, y = torch.arange(32, dtype=torch.uint8, device="cuda"), torch.zeros(16, dtype=torch.uint8)
    stream.copy_batch(y, x, torch.tensor([0, 8]), torch.tensor([16, 24], device="cuda"), 8)
    assert y.tolist() == list(range(16, 32))


def temporaries_have_the_peak_of_torch(torch):
    y = torch.zeros(GIB, dtype=torch.uint8, device="cuda")
    for stream in weir.Stream(), weir.Stream.wrap(torch.cuda.current_stream()):
        y.zero_()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        for _ in range(300):
            stream.copy(y, y + 1)
        assert (y[:: 1 << 10] == 300 % 256).all()
        assert torch.cuda.max_memory_allocated() < before + 1.1 * GIB


def a_tensor_of_another_stream_is_not_reused_early(torch):
    stream, allocating, current = weir.Stream(), torch.cuda.Stream(), torch.cuda.Stream()
    for used_on in current, torch.cuda.ExternalStream(stream.native):
        result = filled(0)
        with torch.cuda.stream(allocating):
            x = torch.full((SIZE,), 7, dtype=torch.int32, device="cuda")
        allocating.synchronize()
        keep_busy(stream)
        with torch.cuda.stream(used_on):
            stream.copy(result, x)
        del x
        with torch.cuda.stream(allocating):
            others = [torch.ones(SIZE, dtype=torch.int32, device="cuda") for _ in range(8)]
        assert (download(result) == 7).all(), others


def temporaries_are_captured(torch):
    stream, graph = weir.Stream(), torch.cuda.CUDAGraph()
    x, y = (torch.zeros(4096, 4096, device="cuda") for _ in range(2))
    stream.copy(y, (x + 1).T)
    before = torch.cuda.memory_allocated()
    with torch.cuda.graph(graph):
        stream.copy(y, (x + 1).T)
        for _ in range(20):
            stream.copy(y, y + 1)
    assert torch.cuda.memory_allocated() <= before + 2 * x.nbytes
    for _ in range(2):
        x.random_(100)
        graph.replay()
        assert torch.equal(y, x.T + 21)


def an_import_keeps_its_bytes(torch):
    stream, sevens = weir.Stream(), filled(7)
    p = torch.zeros(SIZE, dtype=torch.int32, device="cuda")
    imported = weir.from_dlpack(p)
    p.data = p.data + 1
    others = [torch.zeros_like(p) for _ in range(8)]
    stream.copy(imported, sevens)
    assert (download(imported) == 7).all() and not any(other.any() for other in others)
    imported = weir.from_dlpack(p)
    p.untyped_storage().resize_(0)
    with raises(BufferError, "storage"):
        stream.copy(imported, sevens)


def a_storage_is_freed_under_queued_work(torch):
    """It takes more streams than weir keeps for good, and one of PyTorch's."""
    sevens = weir.from_dlpack(filled(7))
    for turn in range(20):
        stream = weir.Stream() if turn else weir.Stream.wrap(torch.cuda.Stream())
        x = torch.zeros(SIZE, dtype=torch.int32, device="cuda")
        imported = weir.from_dlpack(x)
        keep_busy(stream, 0.03)
        stream.copy(imported, sevens)
        end = stream.record_event()
        del stream
        x.resize_(2 * SIZE) if turn % 2 else x.untyped_storage().resize_(0)
        others = [torch.zeros(SIZE, dtype=torch.int32, device="cuda") for _ in range(8)]
        end.synchronize()
        assert not any(other.any() for other in others)


def a_pinned_storage_in_use_is_not_resized(torch):
    x = torch.zeros(SIZE, dtype=torch.int32, pin_memory=True)
    imported = weir.from_dlpack(x)
    weir.Stream().copy(imported, filled(7))
    with raises(RuntimeError, "not resizable"):
        x.untyped_storage().resize_(0)
    imported.synchronize()
    assert (x == 7).all()


def check_allocator():
    warnings.simplefilter("error")
    for check in (
        any_tensor_is_copied,
        temporaries_have_the_peak_of_torch,
        a_tensor_of_another_stream_is_not_reused_early,
        temporaries_are_captured,
        an_import_keeps_its_bytes,
        a_storage_is_freed_under_queued_work,
        a_pinned_storage_in_use_is_not_resized,
    ):
        check(need_torch())


@test(over=[(setting,) for setting in ALLOCATORS])
def torch_allocates_with(setting):
    need_torch()
    settings = os.environ | {"PYTORCH_CUDA_ALLOC_CONF": setting}
    subprocess.run([sys.executable, __file__, "allocator"], env=settings, check=True)


if sys.argv[1:] == ["allocator"]:
    check_allocator()
else:
    finish()
