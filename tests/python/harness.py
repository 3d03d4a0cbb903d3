"""Loads the package from the build, and runs a script's tests as TAP."""

import contextlib
import importlib
import inspect
import os
import re
import sys
import time
import traceback
from pathlib import Path
from types import SimpleNamespace

SOURCE = Path(os.environ.get("WEIR_SOURCE_DIR", Path(__file__).parents[2]))
SITE = Path(os.environ.get("WEIR_BUILD_DIR", ".")).resolve() / "bindings/python/site"
REQUIRED = os.environ.get("WEIR_TEST_REQUIRE", "").split(",")
PATIENCE = 60

_tests = []
_kept = []
_busy = SimpleNamespace(seconds=0.2)


class Skip(BaseException):
    pass


class DoneEarlyError(AssertionError):
    pass


def skip_all(reason):
    if "python" in REQUIRED:
        sys.exit(f"Bail out! {reason}")
    print(f"1..0 # SKIP {reason}")
    sys.exit()


def _load():
    extension = SITE / "weir/_weir.abi3.so"
    if not extension.exists():
        skip_all("the Python package is not built; configure says why")
    if sys.hexversion < 0x030B0000:
        skip_all("the package needs Python 3.11 or later")
    if re.search(rb"__[at]san_init", extension.read_bytes()) and "LD_PRELOAD" not in os.environ:
        skip_all("Python cannot load a sanitized extension without LD_PRELOAD")
    sys.path.insert(0, str(SITE))
    os.environ["PYTHONPATH"] = os.pathsep.join([str(SITE), str(Path(__file__).parent)])
    return importlib.import_module("weir")


weir = _load()


def need(module):
    """Imports a module, or skips the test."""
    try:
        return importlib.import_module(module)
    except ImportError:
        if module in REQUIRED:
            raise
        raise Skip(f"{module} is not installed") from None


def need_whole_dlpack():
    """Skips the test where NumPy exchanges no booleans, or loses whether an array is read-only."""
    np = need("numpy")
    if np.lib.NumpyVersion(np.__version__) < "2.2.5":
        raise Skip("NumPy is older than 2.2.5")


def need_for_all(module):
    try:
        return need(module)
    except Skip as reason:
        return skip_all(reason)


def open_device(backend):
    """Opens a backend's first device, or skips the test."""
    chosen = os.environ.get("WEIR_TEST_DEVICES")
    if chosen and backend not in chosen.split(","):
        raise Skip("it is not in WEIR_TEST_DEVICES")
    try:
        return weir.Device(backend)
    except weir.Error as error:
        if backend in REQUIRED:
            raise
        raise Skip(f"there is no {backend}: {error}") from None


def test(function=None, *, over=((),)):
    """Adds a test for each tuple of arguments. A first parameter `device` or `gpu` is each one."""
    if function is None:
        return lambda function: test(function, over=over)
    first = next(iter(inspect.signature(function).parameters), None)
    for backend in {"device": ["host", "cuda", "hip"], "gpu": ["cuda", "hip"]}.get(first, [None]):
        _tests.extend((function, backend, arguments) for arguments in over)
    return function


@contextlib.contextmanager
def raises(kind, text=""):
    try:
        yield
    except kind as error:
        assert text in str(error), f"{text!r} is not in {error!r}"
    else:
        raise AssertionError(f"{kind.__name__} was not raised")


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.001)


def keep(*tensors):
    """Keeps memory to the end, so that no later test is given it with work still queued."""
    _kept.extend(tensors)


def keep_busy(stream, seconds=None):
    """Enqueues work that takes at least this long."""
    size = 1 << 16
    dst, src = (weir.empty(size, "uint8", device=stream.device) for _ in range(2))
    keep(dst, src)
    stream.copy(dst, src, max_bytes_per_second=max(1, int(size / (seconds or _busy.seconds))))


def assert_busy(waitable):
    """Asserts that the host has not waited for the work of keep_busy()."""
    if waitable.query():
        raise DoneEarlyError("the work is done already")


def _run(function, *arguments):
    """A loaded machine can outlast short work, but only a wait outlasts long work too."""
    try:
        function(*arguments)
    except DoneEarlyError:
        usual, _busy.seconds = _busy.seconds, 10
        try:
            function(*arguments)
        finally:
            _busy.seconds = usual


def finish():
    wanted = os.environ.get("WEIR_TEST_FILTER", "")
    tests = [entry for entry in _tests if wanted in entry[0].__name__]
    print(f"1..{len(tests)}", flush=True)
    failures = 0
    for number, (function, backend, arguments) in enumerate(tests, 1):
        words = [str(getattr(word, "__name__", word)) for word in (function, *arguments)]
        title = f"{number} - {' '.join(words)}" + (f" on {backend}" if backend else "")
        try:
            _run(function, *([open_device(backend)] if backend else []), *arguments)
            print(f"ok {title}", flush=True)
        except Skip as reason:
            print(f"ok {title} # SKIP {reason}", flush=True)
        except Exception:
            failures += 1
            print(f"not ok {title}")
            print(re.sub("(?m)^", "# ", traceback.format_exc().rstrip()), flush=True)
    sys.exit(failures > 0)
