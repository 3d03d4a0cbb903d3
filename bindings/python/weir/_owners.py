"""What DLPack does not cover of each library's tensors. None of the libraries is imported here.

Most of this for PyTorch is in pytorch.c and _pytorch.py.
"""

import sys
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


class JaxOwner(Owner):
    __slots__ = ()
    flags = IMMUTABLE | NOT_DONATED


class NumPyOwner(Owner):
    """`resize(refcheck=False)` frees the bytes of an array, unless that has a weak reference."""

    __slots__ = ("guard",)
    flags = KEEPS_BYTES | NOT_DONATED

    def __init__(self, tensor: Any) -> None:
        self.tensor = base = tensor
        while (inner := _base_of(base)) is not None:
            base = inner
        self.guard = weakref.ref(base) if isinstance(base, sys.modules["numpy"].ndarray) else None


def _base_of(view: object) -> object:
    return view.obj if isinstance(view, memoryview) else getattr(view, "base", None)


class TorchOwner(Owner):
    """Is needed only where PyTorch has no exchange table, or that refuses the tensor."""

    __slots__ = ()

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor.detach()  # __dlpack__ refuses a tensor that requires a gradient.

    def current_stream(self) -> int | None:
        if not self.tensor.is_cuda:
            return None
        return int(sys.modules["torch"].cuda.current_stream(self.tensor.device).cuda_stream)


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
