"""The example, the benchmark and the manuals' first programs run, and check their own results."""

import re
import subprocess
import sys

from harness import SOURCE, finish, need, test


def run(*arguments):
    need("torch")
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)


@test
def the_offloader_brings_blocks_back():
    run(SOURCE / "examples/kv_offload.py")


@test
def the_benchmark_measures():
    run(SOURCE / "tools/bench/package.py", "--quick")


@test(over=[("README.md",), ("docs/python.md",)])
def the_first_program_runs_in(page):
    run("-c", re.findall(r"(?s)```python\n(.*?)```", (SOURCE / page).read_text())[0])


finish()
