"""Moves tensors and orders GPU work, for any library that speaks DLPack.

stream = weir.Stream()
stream.copy(dst, src.T)  # PyTorch, CuPy, JAX or NumPy; ordered with their own work
"""

import atexit as _atexit

from weir import _ipc, _weir
from weir._errors import DeviceLostError, Error, RaceError
from weir._weir import (
    Device,
    Event,
    Executable,
    Pages,
    Stream,
    Tensor,
    Trace,
    compile,
    devices,
    empty,
    empty_cache,
    from_dlpack,
    from_file,
    pin,
)

__all__ = [
    "Device",
    "DeviceLostError",
    "Error",
    "Event",
    "Executable",
    "Pages",
    "RaceError",
    "Stream",
    "Tensor",
    "Trace",
    "compile",
    "devices",
    "empty",
    "empty_cache",
    "from_dlpack",
    "from_file",
    "pin",
]

__version__: str = _weir.__version__

_ipc.register()
_atexit.register(_weir._close)
