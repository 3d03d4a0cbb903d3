"""Loads JAX and the harness of the Python tests, and compares results bit for bit."""

import importlib
import os
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "python"))
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "2")

harness = importlib.import_module("harness")
np = harness.need_for_all("numpy")
jnp = harness.need_for_all("jax.numpy")
jax = importlib.import_module("jax")
fuse = importlib.import_module("weir.jax").fuse
lax = jax.lax


def jax_device(device):
    """JAX's device for one of weir's, or a skip."""
    platform = {"host": "cpu", "cuda": "cuda", "hip": "rocm"}[device.name.split(":")[0]]
    try:
        return jax.devices(platform)[0]
    except RuntimeError:
        raise harness.Skip(f"JAX has no backend for {platform}") from None


def on(device):
    return jax.default_device(jax_device(device))


def assert_same(actual, expected):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for pair in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        ours, theirs = map(np.asarray, pair)
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert ours.tobytes() == theirs.tobytes(), f"{np.sum(ours != theirs)} elements differ"
