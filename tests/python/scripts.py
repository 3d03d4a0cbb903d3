"""The example, the benchmark and the manual's programs run, and check their own results."""

import contextlib
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import SOURCE, finish, need, test, weir


def block(page, number):
    return re.findall(r"(?s)```python\n(.*?)```", (SOURCE / page).read_text())[number]


def run(*arguments):
    need("torch")
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)


@test
def the_offloader_brings_blocks_back():
    run(SOURCE / "examples/kv_offload.py")


@test
def the_benchmark_measures():
    run(SOURCE / "tools/bench/package.py", "--quick")
    run(SOURCE / "tools/bench/calls.py", "--quick")


@test(over=[("README.md",), ("docs/python.md",)])
def the_first_program_runs_in(page):
    run("-c", block(page, 0))


@test
def the_manual_takes_a_scan_from_jax():
    names = {"jax": need("jax"), "numpy": (np := need("numpy"))}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        exec(block("docs/hlo.md", 0), names)
        assert Path("f.hlo").read_text() == names["text"]
        (y,) = weir.Stream("host").run(weir.compile(names["text"], "host"), np.load("x.npy"))
    assert np.array_equal(np.from_dlpack(y), names["x"])


@test
def the_manual_has_torch_compute_for_jax():
    jax, np, torch = need("jax"), need("numpy"), need("torch")
    x = np.ones(3, np.float32)
    names = {"jax": jax, "torch": torch, "weir": weir, "stream": weir.Stream("host"), "x": x}
    names["jnp"] = jax.numpy
    exec(block("docs/python.md", 2), names)
    assert np.allclose(np.from_dlpack(names["y"]), np.tanh(x))


finish()
