"""The exception for each weir_status."""


class Error(RuntimeError):
    """A failure for which Python has no exception of its own."""

    __module__ = "weir"
    native_code: int = 0
    """The driver's own code, or 0."""


class RaceError(Error):
    """The race checker found accesses that nothing orders."""

    __module__ = "weir"


class DeviceLostError(Error):
    """The device is unusable until the process ends."""

    __module__ = "weir"


class ExchangeRefusedError(BufferError, ValueError, Error):
    """A hand-over needs a copy that is forbidden, or a wait that a capture does not allow.

    The array API standard names both BufferError and ValueError for the first.
    """


_INVALID_ARGUMENT = 1
_OUT_OF_RANGE = 2
_NOT_FOUND = 3
_FAILED_PRECONDITION = 4
_UNSUPPORTED = 5
_UNAVAILABLE = 6
_OUT_OF_MEMORY = 7
_LIMIT_EXCEEDED = 8
_MALFORMED = 9
_IO_ERROR = 10
_TIMED_OUT = 12
_RACE = 14
_DEVICE_LOST = 16

_TYPES: dict[int, type[Exception]] = {
    _INVALID_ARGUMENT: ValueError,
    _OUT_OF_RANGE: IndexError,
    _UNSUPPORTED: NotImplementedError,
    _OUT_OF_MEMORY: MemoryError,
    _LIMIT_EXCEEDED: ValueError,
    _MALFORMED: ValueError,
    _TIMED_OUT: TimeoutError,
    _RACE: RaceError,
    _DEVICE_LOST: DeviceLostError,
}

_REFUSALS = {_OUT_OF_RANGE, _NOT_FOUND, _UNSUPPORTED, _UNAVAILABLE, _LIMIT_EXCEEDED, _MALFORMED}


def from_status(status: int, message: str, native_code: int) -> Exception:
    if status == _IO_ERROR:  # With its errno, it becomes FileNotFoundError and the like.
        return OSError(native_code, message) if native_code else OSError(message)
    error = _TYPES.get(status, Error)(message)
    if isinstance(error, Error):
        error.native_code = native_code
    return error


def from_exchange(status: int, message: str, native_code: int) -> Exception:
    """Gives BufferError where a tensor cannot be handed over, as the array API standard asks."""
    if status == _FAILED_PRECONDITION:
        return ExchangeRefusedError(message)
    if status in _REFUSALS:
        return BufferError(message)
    return from_status(status, message, native_code)


def from_lowering(status: int, message: str, native_code: int) -> Exception:
    """Says `calls` where the library speaks of a binder."""
    message = message.replace("the binder declined it", "`calls` has no function for it")
    return from_status(status, message, native_code)


def name_argument(error: BaseException, name: str) -> None:
    """Begins the message with the name of the argument that was being read."""
    about_arguments = (TypeError, ValueError, IndexError, OverflowError, BufferError)
    if type(error) in about_arguments and len(error.args) == 1:
        error.args = (f"{name}: {error}",)
