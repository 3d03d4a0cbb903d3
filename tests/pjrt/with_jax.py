"""Real JAX on the plugin. The host poses as ROCm, since JAX exchanges no streams for a CPU."""

import ctypes
import gc
import os
import subprocess
import sys
from contextlib import contextmanager
from ctypes import byref, c_size_t, c_uint8, c_uint64, c_void_p

import harness

harness.need("jax")

import jax  # noqa: E402
import ml_dtypes  # noqa: E402
import numpy as np  # noqa: E402

DEVICE = harness.start_jax("host", "rocm")
RANDOM = np.random.default_rng(1)
WEIR = ctypes.CDLL(str(harness.LIBRARIES / "libweir.so"))
WEIR.weir_stream_native.restype = c_void_p
LIBC = ctypes.CDLL(None)
WEIR_TIMED_OUT = 12

WHOLE_TYPES = [
    *("bool", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *(name for name in dir(jax.numpy) if name.startswith("float8_")),
]
NARROW_TYPES = {"int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "float4_e2m1fn": 4}


def random_array(name, shape=(4, 3, 5)):
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    bits = 1 if name == "bool" else NARROW_TYPES.get(name, 8)
    raw = RANDOM.integers(0, 1 << bits, (*shape, dtype.itemsize), dtype=np.uint8)
    return raw.view(dtype)[..., 0]


def check_same(actual, expected):
    actual = np.asarray(actual)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes(), f"{expected.dtype} {expected.strides}"


def make(function, *arguments):
    """Calls a function of weir's that gives a handle."""
    handle = c_void_p()
    assert getattr(WEIR, function)(*arguments, byref(handle)) == 0
    return handle


HOST = make("weir_device_open", b"host", None)


def wrap(address, size):
    return make("weir_buffer_wrap", HOST, c_void_p(address), c_size_t(size), None)


@contextmanager
def held(stream):
    """Holds the work that follows on the stream until the block ends."""
    semaphore = (c_uint64 * 8)()
    LIBC.sem_init(semaphore, 0, 0)
    assert WEIR.weir_stream_add_callback(stream, LIBC.sem_wait, semaphore, None) == 0
    try:
        yield
    finally:
        LIBC.sem_post(semaphore)
        WEIR.weir_stream_synchronize(stream)


class Producer:
    """Lends an array's memory, which is being written on a stream of weir's."""

    def __init__(self, array, writer):
        self.array, self.writer = array, writer

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream):
        consumer = make("weir_stream_wrap", HOST, c_void_p(stream))
        assert WEIR.weir_stream_wait_stream(consumer, self.writer) == 0
        WEIR.weir_stream_release(consumer)
        return self.array.__dlpack__(stream=-1)


def every_type_and_view_goes_there_and_back():
    for name in [*WHOLE_TYPES, *NARROW_TYPES]:
        whole = random_array(name)
        repeated = np.broadcast_to(whole[0], whole.shape)
        for view in whole, whole.T, whole[::-1, 1:, ::-2], repeated, whole[1, 1, 1, ...], whole[:0]:
            check_same(jax.device_put(view, DEVICE), view)


def arrays_move_between_memories_and_platforms():
    pinned = jax.sharding.SingleDeviceSharding(DEVICE, memory_kind="pinned_host")
    cpu = jax.devices("cpu")[0]
    expected = random_array("float32", (300, 500))
    array = jax.device_put(jax.device_put(jax.device_put(expected, cpu), DEVICE), pinned)
    assert array.sharding.memory_kind == "pinned_host"
    check_same(array, expected)
    array = jax.device_put(array, jax.sharding.SingleDeviceSharding(DEVICE, memory_kind="device"))
    check_same(jax.device_put(array, cpu), expected)


def dlpack_shares_memory_that_outlives_its_deletion():
    for name in [*WHOLE_TYPES, "float4_e2m1fn"]:
        expected = random_array(name)
        original = jax.device_put(expected, DEVICE)
        view = jax.dlpack.from_dlpack(original)
        assert view.unsafe_buffer_pointer() == original.unsafe_buffer_pointer()
        original.delete()
        del original
        gc.collect()
        check_same(view, expected)


def both_extension_calls_order_work_behind_a_slow_writer():
    size = c_size_t(4096)
    array = jax.device_put(np.zeros(size.value, np.uint8), DEVICE).block_until_ready()
    result = np.zeros(size.value, np.uint8)
    shared = wrap(array.unsafe_buffer_pointer(), size.value)
    target = wrap(result.ctypes.data, size.value)
    writer, reader = (make("weir_stream_create", HOST, None) for _ in range(2))
    start = c_size_t(0)
    with held(writer):
        assert WEIR.weir_stream_fill8(writer, shared, start, size, c_uint8(7)) == 0
        view = jax.dlpack.from_dlpack(Producer(array, writer))
        capsule = view.__dlpack__(stream=WEIR.weir_stream_native(reader))
        assert WEIR.weir_stream_copy(reader, target, start, shared, start, size) == 0
        assert WEIR.weir_stream_synchronize_for(reader, c_uint64(50_000_000)) == WEIR_TIMED_OUT
        assert not view.is_ready()
    assert WEIR.weir_stream_synchronize(reader) == 0
    assert (result == 7).all()
    check_same(view, result)
    del capsule


def what_the_plugin_cannot_do_raises():
    array = jax.device_put(np.arange(3), DEVICE)
    assert "does not compile" in harness.failure_of(lambda: array + 1)
    assert "has no stream 1" in harness.failure_of(lambda: array.__dlpack__(stream=1))


def the_environment_alone_loads_it_and_exit_is_clean():
    script = """if True:
        import jax, numpy as np
        device = jax.devices("weir")[0]
        array = jax.device_put(jax.numpy.arange(3), device)
        print(device, np.from_dlpack(array), jax.device_put(array, jax.devices("cpu")[0]) + 1)
        queued = [jax.device_put(np.ones((1000, 1000)).T, device) for _ in range(8)]
    """
    environment = os.environ | {
        "PJRT_NAMES_AND_LIBRARY_PATHS": f"weir:{harness.PLUGIN}",
        "JAX_PLATFORMS": "cpu,weir",
        "WEIR_PJRT_BACKEND": "host",
    }
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output == "WeirDevice(host) [0 1 2] [1 2 3]\n", output


harness.run(
    every_type_and_view_goes_there_and_back,
    arrays_move_between_memories_and_platforms,
    dlpack_shares_memory_that_outlives_its_deletion,
    both_extension_calls_order_work_behind_a_slow_writer,
    what_the_plugin_cannot_do_raises,
    the_environment_alone_loads_it_and_exit_is_clean,
)
