"""What the extension needs of PyTorch's allocators and autograd. PyTorch is not imported here."""

import contextlib
import ctypes
import functools
import sys
import warnings
from typing import Any

from weir._weir import Stream


def find_torch() -> tuple[type, object, object] | None:
    """Gives the class and the functions that pytorch.c uses, unless PyTorch is half imported."""
    torch = sys.modules["torch"]
    try:
        found = torch.Tensor, torch.autograd.graph.increment_version, torch.cuda.is_initialized
    except AttributeError:
        return None
    with contextlib.suppress(AttributeError, TypeError, RuntimeError):
        torch._C._increment_version(())  # The same without a Python frame, if it takes tuples.
        return found[0], torch._C._increment_version, found[2]
    return found[0], lambda tensors: list(map(found[1], tensors)), found[2]


# Resizing a storage frees its bytes, whoever holds the storage. In pageable memory, weir keeps a
# second storage of the same bytes. That would hide pinned or GPU memory from its allocator. So a
# pinned storage is made one that cannot be resized, and a GPU's allocator is told of weir's stream.


class _Storage(ctypes.Structure):
    """c10::Storage is one pointer. The padding has C return it in memory, as C++ does."""

    _fields_ = (("pointer", ctypes.c_void_p), ("padding", ctypes.c_void_p * 3))


@functools.cache
def _find_sharing() -> Any:
    """Finds c10::newStorageImplFromRefcountedDataPtr(), which has no binding in Python."""
    library = ctypes.PyDLL(sys.modules["torch"]._C.__file__)
    name = "_ZN3c1035newStorageImplFromRefcountedDataPtrERKNS_7StorageE"
    function = getattr(library, name, None)
    if function:
        function.restype = _Storage
    return function


class _SharedBytes:
    __slots__ = ("delete", "pointer", "storage")

    def __init__(self, storage: Any) -> None:
        self.storage = storage
        self.delete = storage._free_weak_ref  # Its strong references together hold one weak one.
        self.pointer = _find_sharing()(ctypes.byref(_Storage(storage._cdata))).pointer

    def __del__(self) -> None:
        self.delete(self.pointer)


def hold_bytes(tensor: Any, storage: Any) -> object:
    """Gives an object that keeps the storage's bytes even if it is resized or moved, or None."""
    if tensor.is_cpu and not (tensor.is_pinned() or storage.is_shared()) and _find_sharing():
        return _SharedBytes(storage)
    return None if storage.resizable() else storage


def forbid_resizing(storage: Any) -> None:
    """Makes a storage in host memory like those from pin_memory(). Only numpy() does that."""
    torch = sys.modules["torch"]
    with contextlib.suppress(RuntimeError):  # NumPy is not installed.
        torch.empty(0, dtype=torch.uint8, device="cpu").set_(storage).numpy()


def _records_streams() -> bool:
    return sys.modules["torch"].cuda.get_allocator_backend() in ("native", "cudaMallocAsync")


def _is_permanent(stream: Any) -> bool:
    """The id of an ExternalStream is its address. It may be destroyed before a tensor is freed."""
    return bool(stream.stream_id == 0 or stream.stream_id % 2 == 1)


@functools.cache
def allocator_stream(index: int, _handle: int) -> Any:
    """Gives PyTorch's current stream, which has this handle, if record_stream() is safe with it."""
    torch = sys.modules["torch"]
    stream = torch.cuda.current_stream(index)
    if not (_is_permanent(stream) and _records_streams()):
        return None
    if torch.cuda.get_allocator_backend() == "cudaMallocAsync":
        with warnings.catch_warnings(action="ignore"):  # It warns once, of a needless record.
            torch.empty(1, device=stream.device).record_stream(stream)
    return stream


_MOST_KEPT_STREAMS = 16
_kept_streams: dict[int, Stream] = {}


def _external(stream: Stream) -> Any:
    index = int(str(stream.device).partition(":")[2])
    cuda = sys.modules["torch"].cuda
    if stream.native in (0, 1):  # PyTorch would take an odd handle for the id of one of its own.
        return cuda.default_stream(index)
    return cuda.ExternalStream(stream.native, device=index)


@functools.cache
def _follower(device: str) -> tuple[Stream, Any]:
    stream = Stream(device, name="follower")
    return stream, _external(stream)


def stream_to_record(stream: Stream, owner: object, is_ours: bool) -> tuple[Any, bool]:
    """Gives PyTorch a stream that follows the work now on `stream`, and whether it always will.

    The allocator may use that stream at any later time, so it must never be destroyed. The first
    few of weir's own are kept for good. For the rest, one stream on each GPU waits for the work.
    `owner` is what `stream` wraps, if that is known.
    """
    torch = sys.modules["torch"]
    if not _records_streams():
        return None, True
    if isinstance(owner, torch.cuda.Stream) and _is_permanent(owner):
        return owner, True
    theirs = _external(stream)
    if is_ours and (stream.native in _kept_streams or len(_kept_streams) < _MOST_KEPT_STREAMS):
        _kept_streams.setdefault(stream.native, stream)
        return theirs, True
    with torch.cuda.stream(theirs):
        if torch.cuda.is_current_stream_capturing():
            return None, False
    _, follower = _follower(str(stream.device))
    follower.wait_stream(theirs)
    return follower, False
