"""JAX and PyTorch exchange a GPU's memory through the plugin, behind a slow writer."""

import weakref

import harness

harness.need("jax", "torch")

import torch  # noqa: E402

if not torch.cuda.is_available():
    harness.skip_all("PyTorch sees no GPU")

import jax  # noqa: E402
import numpy as np  # noqa: E402

BACKEND, PLATFORM = ("hip", "rocm") if torch.version.hip else ("cuda", "cuda")
try:
    DEVICE = harness.start_jax(BACKEND, PLATFORM)
except RuntimeError as error:
    if "UNAVAILABLE" not in str(error):
        raise
    harness.skip_all(f"weir has no {BACKEND} device")

SIZE = 1 << 20
SLOW_CYCLES = 500_000_000
WRITER, READER = torch.cuda.Stream(), torch.cuda.Stream()


class Unordered:
    """Lends an array without ordering the consumer's stream, to show what that would read."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **_):
        return self.array.__dlpack__(stream=-1)


def write_slowly_and_import(lend):
    """Returns a JAX array over zeros that are about to become sevens."""
    WRITER.synchronize()
    tensor = torch.zeros(SIZE, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(WRITER):
        torch.cuda._sleep(SLOW_CYCLES)
        array = jax.dlpack.from_dlpack(lend(tensor.fill_(7)))
    assert array.unsafe_buffer_pointer() == tensor.data_ptr()
    return array


def read_in_torch(lend):
    WRITER.synchronize()
    result = torch.full((SIZE,), -1.0, device="cuda")
    array = write_slowly_and_import(lambda tensor: tensor)
    with torch.cuda.stream(READER):
        tensor = torch.from_dlpack(lend(array))
        result.copy_(tensor)
    assert not WRITER.query(), "the host waited"
    torch.cuda.synchronize()
    return result


def arrays_from_the_host_reach_pytorch():
    expected = np.arange(SIZE, dtype=np.float32).reshape(1024, -1)[::-1].T
    array = jax.device_put(expected, DEVICE)
    tensor = torch.from_dlpack(array)
    assert tensor.is_cuda and tensor.data_ptr() == array.unsafe_buffer_pointer()
    array.delete()
    assert (tensor.cpu().numpy() == expected).all()


def pytorch_types_go_through_jax_and_back():
    raw = torch.randint(0, 2, (6, 32), dtype=torch.uint8, device="cuda")
    for dtype in torch.bool, torch.int64, torch.bfloat16, torch.complex64, torch.float8_e4m3fn:
        back = torch.from_dlpack(jax.dlpack.from_dlpack(raw.view(dtype)))
        assert back.dtype == dtype and torch.equal(back.view(torch.uint8), raw)
    assert "row-major" in harness.failure_of(jax.dlpack.from_dlpack, raw.T)


def jax_waits_for_pytorchs_writer():
    array = write_slowly_and_import(lambda tensor: tensor)
    assert not array.is_ready() and not WRITER.query(), "the host waited"
    assert (np.asarray(array) == 7).all()
    assert (np.asarray(write_slowly_and_import(Unordered)) == 0).all()


def pytorch_waits_for_jaxs_array():
    assert (read_in_torch(lambda array: array) == 7).all()
    assert (read_in_torch(Unordered) == 0).all()


def an_idle_view_goes_back_before_the_interpreter_can_exit():
    tensor = torch.ones(SIZE, device="cuda")
    alive = weakref.ref(tensor)
    array = jax.dlpack.from_dlpack(tensor)
    assert (np.asarray(array) == 1).all()
    del tensor
    assert alive() is not None
    array.delete()
    assert alive() is None


# The first use of a kernel loads it, which can wait for the whole device.
torch.cuda._sleep(1)
torch.zeros(SIZE, device="cuda").fill_(7)

harness.run(
    arrays_from_the_host_reach_pytorch,
    pytorch_types_go_through_jax_and_back,
    jax_waits_for_pytorchs_writer,
    pytorch_waits_for_jaxs_array,
    an_idle_view_goes_back_before_the_interpreter_can_exit,
)
