"""The devices, streams, events and indices of other libraries. None of them is imported here."""

import operator
import sys
from typing import Any

_PINNED = {3: "cuda", 11: "hip"}
_ON_HOST = {1, *_PINNED}


def _library_of(value: object, name: str, *path: str) -> Any:
    """Gives the library `name` if it is loaded and `value` is of its class at `path`."""
    found = library = sys.modules.get(name)
    for attribute in path:
        found = getattr(found, attribute, None)
    return library if isinstance(found, type) and isinstance(value, found) else None


def _torch_gpu(torch: Any, index: int | None) -> str:
    backend = "hip" if torch.version.hip else "cuda"
    return f"{backend}:{torch.cuda.current_device() if index is None else index}"


def device_name(device: Any) -> str | None:
    if device is None:
        return None
    if (torch := _library_of(device, "torch", "device")) and device.type == "cuda":
        return _torch_gpu(torch, device.index)
    name = str(device)
    return "host" if name in ("cpu", "cpu:0") else name


def native_stream(stream: Any, device: object) -> tuple[int, object]:
    """Gives a stream's handle and its device, which is `device` unless the stream knows better."""
    if isinstance(stream, int):
        return stream, device
    if hasattr(stream, "cuda_stream"):
        return stream.cuda_stream, getattr(stream, "device", device)
    if hasattr(stream, "device_id") and (cupy := sys.modules.get("cupy")):
        index = stream.device_id if stream.device_id >= 0 else cupy.cuda.runtime.getDevice()
        backend = "hip" if cupy.cuda.runtime.is_hip else "cuda"
        return stream.ptr, f"{backend}:{index}"
    if hasattr(stream, "__cuda_stream__"):
        return stream.__cuda_stream__()[1], device
    raise TypeError(f"expected a stream of weir, PyTorch or CuPy, not {type(stream)}")


def native_event(event: Any) -> int:
    """Gives an event's handle, or 0 if it has none since it was never recorded."""
    if hasattr(event, "cuda_event"):
        return int(event.cuda_event or 0)
    if _library_of(event, "cupy", "cuda", "Event"):
        return int(event.ptr)
    raise TypeError(f"expected an event of weir, PyTorch or CuPy, not {type(event)}")


def pinning_device(tensor: Any) -> str | None:
    """Names a GPU that knows a tensor in host memory as pinned, if there is one."""
    if torch := _library_of(tensor, "torch", "Tensor"):
        return _torch_gpu(torch, None) if tensor.is_pinned() else None
    return _PINNED.get(tensor.__dlpack_device__()[0])


def to_index(value: Any) -> int:
    """As operator.index(), but for masks and lists of one entry, which mean something else."""
    if isinstance(value, bool) or str(getattr(value, "dtype", "")).endswith("bool"):
        raise TypeError("expected an integer, not a boolean")
    if getattr(value, "ndim", 0) != 0:
        raise TypeError(f"expected an integer, not an array of shape {tuple(value.shape)}")
    return operator.index(value)


def is_one_integer(value: object) -> bool:
    return hasattr(value, "__index__") and getattr(value, "ndim", 0) == 0


def list_integers(values: Any) -> tuple[Any, ...]:
    is_raw = isinstance(values, memoryview) and values.itemsize == 1
    if is_raw or isinstance(values, bytes | bytearray | str | set | frozenset):
        raise TypeError(f"expected a list or an array of integers, not {type(values).__name__}")
    try:
        items = iter(values)
    except TypeError:
        raise TypeError(f"expected a list or an array of integers, not {values!r}") from None
    return tuple(items)


def returned_arrays(result: object) -> list[object]:
    """Lists the arrays and real numbers in what a function has returned."""
    if isinstance(result, dict):
        result = list(result.values())
    if isinstance(result, list | tuple):
        return [array for item in result for array in returned_arrays(item)]
    is_array = hasattr(result, "__dlpack__") or hasattr(result, "__array__")
    return [result] if is_array or isinstance(result, float | complex) else []


def _added_type(name: str) -> Any:
    """The type that ml_dtypes adds to NumPy under that name, if it fills whole bytes."""
    is_whole = name == "bfloat16" or name.startswith("float8_")
    return getattr(sys.modules.get("ml_dtypes"), name, None) if is_whole else None


def numpy_bits(array: Any) -> tuple[Any, str] | None:
    """Gives a NumPy array of such a type as integers, and the type's name."""
    if not (_library_of(array, "numpy", "ndarray") and _added_type(array.dtype.name)):
        return None
    return array.view(f"u{array.itemsize}"), array.dtype.name


class _Uncopied:
    """Has NumPy, which heeds the read-only flag, take even the operand of a call as it is."""

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor
        self.__dlpack_device__ = tensor.__dlpack_device__

    def __dlpack__(self, **keywords: Any) -> object:
        if keywords.get("max_version"):
            keywords["copy"] = False
        return self.tensor.__dlpack__(**keywords)


def to_numpy(tensor: Any, dtype: object, copy: bool | None) -> Any:
    """Refuses a GPU's tensor, as PyTorch and CuPy do: a download should not be a surprise."""
    if tensor.__dlpack_device__()[0] not in _ON_HOST:
        raise TypeError(f"NumPy cannot read {tensor}; use weir.from_dlpack(x, device='host') first")
    numpy = sys.modules["numpy"]
    if added := _added_type(tensor.dtype):
        tensor = tensor.view(f"u{numpy.dtype(added).itemsize}")
    is_read = tensor.memory == "file" and copy is not False
    view = numpy.from_dlpack(tensor if is_read else _Uncopied(tensor))
    if added:
        view = view.view(added)
    return numpy.asarray(view, dtype) if copy is None else numpy.array(view, dtype, copy=copy)


def to_jax(tensor: Any) -> Any:
    """Copies, since JAX's arrays never change and a Tensor may. JAX itself would copy later."""
    jax = sys.modules["jax"]
    device = "host" if jax.default_backend() == "cpu" else None
    return jax.numpy.from_dlpack(sys.modules["weir"].from_dlpack(tensor, device=device, copy=True))
