"""Round trips with real NumPy, JAX and PyTorch on the CPU, over every type and kind of view."""

import gc
import os
import weakref

from harness import eventually, finish, need, need_for_all, need_whole_dlpack, raises, test, weir

np = need_for_all("numpy")
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_ENABLE_X64"] = "1"

COMMON = ["bool", "float16", "float32", "float64", "complex64", "complex128"]
COMMON += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NARROW = ["bfloat16"]
NARROW += [f"float8_{kind}" for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")]

VIEWS = {
    "whole": lambda x: x,
    "transposed": lambda x: x.swapaxes(0, 2),
    "offset": lambda x: x[1:],
    "gaps": lambda x: x[:, ::2, 1:4],
    "one row": lambda x: x[1:2, 2:3],
    "scalar": lambda x: x[1, 2, 3, ...],
    "empty": lambda x: x[:, :0],
}


def noise(dtype, size):
    """Gives the bytes of a 3 x 4 x 5 array."""
    top = 2 if dtype == "bool" else 256
    return np.random.default_rng(2).integers(0, top, (3, 4, 5 * size), dtype=np.uint8)


def bytes_of(tensor):
    """Gives the elements in row-major order, as weir's copy engine finds them."""
    dense = weir.from_dlpack(tensor, copy=True)
    return np.from_dlpack(dense.reshape(-1).view("uint8")).tobytes()


def reference(raw, view):
    return view(raw.view(f"V{raw.shape[-1] // 5}")).tobytes()


@test(over=[(dtype,) for dtype in COMMON])
def numpy_round_trips(dtype):
    need_whole_dlpack()
    raw = noise(dtype, np.dtype(dtype).itemsize)
    views = VIEWS | {
        "reversed": lambda x: x[::-1, :, ::-2],
        "broadcast": lambda x: np.broadcast_to(x[:, :1], (3, 7, 5)),
    }
    for name, view in views.items():
        array = view(raw.view(dtype))
        tensor = weir.from_dlpack(array)
        back = np.from_dlpack(tensor)
        assert (tensor.dtype, tensor.shape) == (dtype, array.shape), name
        assert bytes_of(tensor) == back.tobytes() == reference(raw, view), name
        assert back.dtype == array.dtype and back.flags.writeable == array.flags.writeable, name
        assert array.size == 0 or back.ctypes.data == array.ctypes.data, name
    assert weir.empty(1, getattr(np, dtype), device="host").dtype == dtype


@test
def asarray_waits_and_gives_a_view():
    source = np.arange(6).reshape(2, 3)
    tensor = weir.empty((3, 2), "int64", device="host")
    weir.Stream("host").copy(tensor, source.T)
    view = np.asarray(tensor)
    assert view.tolist() == source.T.tolist() and view.ctypes.data == tensor.data_ptr()
    assert np.array(tensor).ctypes.data != tensor.data_ptr()
    assert np.asarray(tensor, np.float32).tolist() == source.T.tolist()


@test(over=[(dtype,) for dtype in (*COMMON, *NARROW, "float4_e2m1fn_x2")])
def torch_round_trips(dtype):
    torch = need("torch")
    raw = noise(dtype, getattr(torch, dtype).itemsize)
    views = VIEWS | {"broadcast": lambda x: x[:, :1].expand(3, 7, 5)}
    for name, view in views.items():
        original = view(torch.from_numpy(raw).view(getattr(torch, dtype)))
        if name == "broadcast":
            right = reference(raw, lambda x: x[:, [0] * 7])
        else:
            right = reference(raw, view)
        for source in original, original.__dlpack__():
            tensor = weir.from_dlpack(source)
            back = torch.from_dlpack(tensor)
            assert (tensor.dtype, bytes_of(tensor)) == (dtype, right), name
            assert (back.dtype, back.shape) == (original.dtype, original.shape), name
            assert bytes_of(back) == right, name
            assert not back.numel() or back.data_ptr() == original.data_ptr(), name
    original = torch.from_numpy(raw).view(getattr(torch, dtype))
    pinned = weir.empty(original.shape, original.dtype, device="host", pinned=True)
    weir.Stream("host").copy(pinned, weir.pin(original, "host"))
    assert torch.from_dlpack(pinned).dtype == original.dtype
    assert bytes_of(pinned.view("uint8").view(original.dtype)) == raw.tobytes()


@test(
    over=[
        (dtype,) for dtype in (*COMMON, *NARROW, "float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz")
    ]
)
def jax_round_trips(dtype):
    jnp = need("jax.numpy")
    scalar_type = getattr(jnp, dtype)
    raw = noise(dtype, np.dtype(scalar_type).itemsize)
    for name, view in VIEWS.items():
        tensor = weir.from_dlpack(jnp.asarray(view(raw.view(scalar_type))))
        back = jnp.from_dlpack(tensor)
        assert (tensor.dtype, back.dtype, back.shape) == (dtype, scalar_type, tensor.shape), name
        assert bytes_of(tensor) == np.asarray(back).tobytes() == reference(raw, view), name
    # JAX takes no view but a transposed one.
    turned = jnp.from_dlpack(weir.from_dlpack(jnp.asarray(raw.view(scalar_type))).permute(2, 1, 0))
    assert np.asarray(turned).tobytes() == reference(raw, VIEWS["transposed"])
    assert weir.empty(1, scalar_type, device="host").dtype == dtype


@test
def one_call_mixes_frameworks():
    torch, jnp = need("torch"), need("jax.numpy")
    stream = weir.Stream(torch.device("cpu"))
    weights = torch.nn.Parameter(torch.zeros(3, 2, dtype=torch.bfloat16))
    stream.copy(weights.T, jnp.arange(6, dtype=jnp.bfloat16).reshape(2, 3))
    assert weights.tolist() == [[0, 3], [1, 4], [2, 5]]
    rows = weir.empty((2, 2), torch.bfloat16, device="cpu", pinned=True)
    stream.copy_pages(rows, weights, np.int32([1, 0]), torch.tensor([2, 0]))
    assert torch.from_dlpack(rows).tolist() == [[0, 3], [2, 5]]


@test
def torch_tensors_that_dlpack_cannot_describe_are_refused():
    torch = need("torch")
    lazy = torch.ones(2, dtype=torch.complex64).conj()
    for tensor in lazy, lazy.imag, torch.eye(2).to_sparse():
        with raises(BufferError):
            weir.from_dlpack(tensor)


@test
def the_producers_memory_lives_as_long_as_a_consumers():
    torch = need("torch")
    array = np.arange(4.0)
    gone = weakref.ref(array)
    last = torch.from_dlpack(weir.from_dlpack(array)[1:])
    del array
    gc.collect()
    assert gone() is not None and last.tolist() == [1, 2, 3]
    del last
    eventually(lambda: gone() is None)


SMALL_REALS = ["float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz", "float6_e2m3fn", "float6_e3m2fn"]


@test(over=[(dtype,) for dtype in (*NARROW, *SMALL_REALS, "float4_e2m1fn", "float16", "float32")])
def a_fill_rounds_as_ml_dtypes_does(dtype):
    kind = np.dtype(getattr(need("ml_dtypes"), dtype, dtype))
    stream, tensor = weir.Stream("host"), weir.empty(1, dtype, device="host")
    codes = np.random.default_rng(3).integers(0, 256, (1500, kind.itemsize), np.uint8)
    with np.errstate(all="ignore"):
        values = np.unique(codes.view(kind).astype(np.float32))
        if dtype != "float8_e8m0fnu":  # It takes only the numbers that it has.
            values = np.concatenate([values, values[1:] / 2 + values[:-1] / 2, values * 0.97])
        expected = values.astype(kind)
    for value, right in zip(values, expected, strict=True):
        stream.fill(tensor, value)
        found = np.asarray(tensor.view("uint8")).view(kind)[0]
        assert found.tobytes() == right.tobytes() or (np.isnan(found) and np.isnan(value)), value


finish()
