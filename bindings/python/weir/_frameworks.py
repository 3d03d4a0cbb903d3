"""What DLPack does not say about other libraries. None of them is imported here."""

import sys
from typing import Any

IMMUTABLE = -1
"""In place of a current stream: the library never writes to an array that it has handed out."""

_PINNED = {3: "cuda", 11: "hip"}
_ON_HOST = {1, *_PINNED}


def _owner(value: object, name: str, *path: str) -> Any:
    """Gives the library `name` if it is loaded and `value` is of its class at `path`."""
    found = library = sys.modules.get(name)
    for attribute in path:
        found = getattr(found, attribute, None)
    return library if isinstance(found, type) and isinstance(value, found) else None


def _torch_gpu(torch: Any, index: int | None) -> str:
    backend = "hip" if torch.version.hip else "cuda"
    return f"{backend}:{torch.cuda.current_device() if index is None else index}"


def dtype_name(dtype: object) -> str:
    if isinstance(dtype, str):
        return dtype
    return str(getattr(dtype, "__name__", dtype)).removeprefix("torch.").removesuffix("_")


def device_name(device: Any) -> str | None:
    if device is None:
        return None
    if (torch := _owner(device, "torch", "device")) and device.type == "cuda":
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
    if _owner(event, "cupy", "cuda", "Event"):
        return int(event.ptr)
    raise TypeError(f"expected an event of weir, PyTorch or CuPy, not {type(event)}")


def pinning_device(tensor: Any) -> str | None:
    """Names a GPU that knows a tensor in host memory as pinned, if there is one."""
    if torch := _owner(tensor, "torch", "Tensor"):
        return (
            _torch_gpu(torch, None) if torch.cuda.is_initialized() and tensor.is_pinned() else None
        )
    return _PINNED.get(tensor.__dlpack_device__()[0])


def locate(tensor: Any) -> tuple[int, int, int | None]:
    """Gives DLPack's device type and id, and the producer's current stream there if it is known."""
    kind, index = tensor.__dlpack_device__()
    if _owner(tensor, "jax", "Array"):
        return kind, index, IMMUTABLE
    if kind in _ON_HOST:
        return kind, index, None
    if cupy := _owner(tensor, "cupy", "ndarray"):
        with tensor.device:
            return kind, index, cupy.cuda.get_current_stream().ptr
    if (torch := _owner(tensor, "torch", "Tensor")) and tensor.is_cuda:
        return kind, index, torch.cuda.current_stream(index).cuda_stream
    return kind, index, None


def export(tensor: Any, stream: int | None, max_version: tuple[int, int]) -> object:
    """Asks for a capsule. Producers from before DLPack 1.0 take no max_version."""
    ordering = {} if stream is None else {"stream": stream}
    try:
        return tensor.__dlpack__(max_version=max_version, **ordering)
    except TypeError:
        return tensor.__dlpack__(**ordering)


def to_numpy(tensor: Any, dtype: object, copy: bool | None) -> Any:
    """Refuses a GPU's tensor, as PyTorch and CuPy do: a download should not be a surprise."""
    if tensor.__dlpack_device__()[0] not in _ON_HOST:
        raise TypeError(f"NumPy cannot read {tensor}; use weir.from_dlpack(x, device='host') first")
    numpy = sys.modules["numpy"]
    view = numpy.from_dlpack(tensor)
    return numpy.asarray(view, dtype) if copy is None else numpy.array(view, dtype, copy=copy)
