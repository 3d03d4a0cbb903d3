"""What DLPack does not cover of each library's tensors. None of the libraries is imported here.

Most of this for PyTorch is in pytorch.c.
"""

import functools
import sys
import warnings
import weakref
from typing import Any, ClassVar

KEEPS_BYTES = 1
"""The Owner keeps the memory alive, so the producer's DLPack struct is deleted at once."""
IMMUTABLE = 2
"""The library never writes to the tensor, and nobody else may."""
NOT_DONATED = 4
"""jax.jit leaves such an argument alone even if it is donated, and so does a run."""


class Owner:
    """Stands for the library that a tensor comes from. This base is for one that is unknown."""

    __slots__ = ("tensor",)
    flags = 0

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor

    def locate(self) -> tuple[int, int]:
        """Gives DLPack's device type and id."""
        kind, index = self.tensor.__dlpack_device__()
        return kind, index

    def export(self, stream: int | None, max_version: tuple[int, int]) -> object:
        """Asks for a capsule. Producers from before DLPack 1.0 take no max_version."""
        ordering = {} if stream is None else {"stream": stream}
        try:
            return self.tensor.__dlpack__(max_version=max_version, **ordering)
        except TypeError:
            return self.tensor.__dlpack__(**ordering)

    def current_stream(self) -> int | None:
        """Gives the handle of the library's current stream on the tensor's GPU, if it is known."""
        return None

    def note_work(self) -> None:
        """Is told that weir will hold the tensor for work that the current stream waits for."""

    def keep(self) -> None:
        """Is told that weir will use the tensor in later calls too."""

    def check(self, address: int, size: int) -> None:
        """Raises BufferError if these bytes are not the tensor's any more."""


class JaxOwner(Owner):
    __slots__ = ()
    flags = IMMUTABLE | NOT_DONATED


class NumPyOwner(Owner):
    """`resize(refcheck=False)` moves the bytes of an array, whoever holds it."""

    __slots__ = ("base",)
    flags = NOT_DONATED

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor
        self.base: Any = None

    def keep(self) -> None:
        base = self.tensor
        while isinstance(base.base, sys.modules["numpy"].ndarray):
            base = base.base
        self.base = base if base.flags.owndata else None

    def check(self, address: int, size: int) -> None:
        if self.base is not None:
            start = self.base.__array_interface__["data"][0]
            if not start <= address <= start + self.base.nbytes - size:
                raise BufferError("the NumPy array has been resized since it was imported")


class TorchOwner(Owner):
    """Is needed only where PyTorch has no exchange table, or that refuses the tensor."""

    __slots__ = ()

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor.detach()  # __dlpack__ refuses a tensor that requires a gradient.

    def current_stream(self) -> int | None:
        if not self.tensor.is_cuda:
            return None
        return int(sys.modules["torch"].cuda.current_stream(self.tensor.device).cuda_stream)


def find_torch() -> tuple[type, object, object] | None:
    """Gives the class and the functions that pytorch.c uses, unless PyTorch is half imported."""
    torch = sys.modules["torch"]
    try:
        return torch.Tensor, torch.autograd.graph.increment_version, torch.cuda.is_initialized
    except AttributeError:
        return None


@functools.cache
def allocator_stream(index: int, _handle: int) -> Any:
    """Gives PyTorch's current stream, which has this handle, if record_stream() is safe with it."""
    torch = sys.modules["torch"]
    stream = torch.cuda.current_stream(index)
    backend = torch.cuda.get_allocator_backend()
    # The id of an ExternalStream is its address. It may be destroyed before the tensor is freed.
    is_external = stream.stream_id != 0 and stream.stream_id % 2 == 0
    if is_external or backend not in ("native", "cudaMallocAsync"):
        return None
    if backend == "cudaMallocAsync":  # It warns, once, of a record_stream() that was not needed.
        with warnings.catch_warnings(action="ignore"):
            torch.empty(1, device=stream.device).record_stream(stream)
    return stream


class _Allocation:
    """The one reference to a CuPy allocation that all queued work on it shares."""

    __slots__ = ("__weakref__", "memory")
    OWN_REFERENCES = 2  # The attribute, and the argument of getrefcount().

    def __init__(self, memory: Any) -> None:
        self.memory = memory

    def dropped_bytes(self) -> int:
        has_arrays = sys.getrefcount(self.memory) > _Allocation.OWN_REFERENCES
        return 0 if has_arrays else int(self.memory.size)


class CuPyOwner(Owner):
    """CuPy has no record_stream(), so its memory is held until the work is done.

    A loop over temporaries could then fill the GPU. So once the program has dropped BACKLOG bytes
    that only queued work holds, the next call waits for the current stream.
    """

    __slots__ = ("device", "memory")
    flags = KEEPS_BYTES
    BACKLOG = 1 << 30
    held: ClassVar[weakref.WeakValueDictionary[int, _Allocation]] = weakref.WeakValueDictionary()
    uncounted_bytes = 0

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor
        self.device = tensor.device
        self.memory = tensor.data.mem

    def export(self, stream: int | None, max_version: tuple[int, int]) -> object:
        capsule = super().export(stream, max_version)
        self.tensor = None
        return capsule

    def _stream(self) -> Any:
        with self.device:
            return sys.modules["cupy"].cuda.get_current_stream()

    def current_stream(self) -> int | None:
        return int(self._stream().ptr)

    def note_work(self) -> None:
        CuPyOwner.uncounted_bytes += self.memory.size
        self.memory = self.held.setdefault(id(self.memory), _Allocation(self.memory))
        if CuPyOwner.uncounted_bytes >= self.BACKLOG:
            CuPyOwner.uncounted_bytes = 0
            held = filter(None, (reference() for reference in self.held.valuerefs()))
            if sum(map(_Allocation.dropped_bytes, held)) >= self.BACKLOG:
                self._catch_up()

    def _catch_up(self) -> None:
        stream = self._stream()
        if not stream.is_capturing():
            stream.synchronize()


_OWNERS = [
    ("torch", "Tensor", TorchOwner),
    ("numpy", "ndarray", NumPyOwner),
    ("cupy", "ndarray", CuPyOwner),
    ("jax", "Array", JaxOwner),
]
_known_types: dict[type, type[Owner]] = {}
_MOST_KNOWN_TYPES = 256


def _owner_class(tensor: object) -> type[Owner]:
    for library, name, owner in _OWNERS:
        if isinstance(tensor, getattr(sys.modules.get(library), name, ())):
            return owner
    return Owner


def owner_of(tensor: object) -> Owner:
    owner = _known_types.get(type(tensor))
    if owner is None:
        owner = _owner_class(tensor)
        if len(_known_types) < _MOST_KNOWN_TYPES:
            _known_types[type(tensor)] = owner
    return owner(tensor)
