"""Loads the plugin that was built into JAX, and runs tests as TAP."""

import importlib.util
import os
import sys
import traceback
from pathlib import Path
from platform import libc_ver

LIBRARIES = Path(os.environ.get("WEIR_BUILD_DIR", ".")).resolve() / ".libs"
PLUGIN = LIBRARIES / "pjrt_plugin_weir.so"


def skip_all(reason):
    print(f"1..0 # SKIP {reason}")
    sys.exit()


def need(*modules):
    """Skips unless the plugin can be loaded and the modules are installed."""
    if not PLUGIN.exists():
        skip_all("the plugin is not built without shared libraries")
    if any(name in PLUGIN.read_bytes() for name in (b"__asan_init", b"__tsan_init")):
        skip_all("Python cannot load a sanitized plugin")
    if (b"GLIBC_" in PLUGIN.read_bytes()) != (libc_ver()[0] == "glibc"):
        skip_all("the plugin has another C library than Python")
    for name in modules:
        if not importlib.util.find_spec(name):
            skip_all(f"{name} is not installed")


def start_jax(backend, platform):
    """Returns the plugin's first device, by the manual's recipe."""
    import jax
    from jax._src import xla_bridge

    xla_bridge.discover_pjrt_plugins = lambda: None
    options = {"backend": backend, "platform_name": platform}
    xla_bridge.register_plugin(platform, library_path=str(PLUGIN), options=options, priority=-1)
    jax.config.update("jax_platforms", f"cpu,{platform}")
    jax.config.update("jax_enable_x64", True)
    return jax.devices(platform)[0]


def failure_of(function, *arguments):
    """Returns the message of the exception that the call must raise."""
    try:
        function(*arguments)
    except Exception as error:
        return str(error)
    raise AssertionError(f"{function} raised nothing")


def run(*tests):
    print(f"1..{len(tests)}")
    for number, test in enumerate(tests, 1):
        try:
            test()
            print(f"ok {number} - {test.__name__}", flush=True)
        except Exception:
            print(f"not ok {number} - {test.__name__}")
            print("# " + traceback.format_exc().rstrip().replace("\n", "\n# "), flush=True)
