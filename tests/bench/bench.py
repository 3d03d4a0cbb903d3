"""`weir bench`, shrunk: what its reports hold, and that it catches wrong bytes, never a time."""

import functools
import json
import math
import os
import subprocess
import sys
import tempfile
import traceback

BUILD = os.environ["WEIR_BUILD_DIR"]
WEIR = f"{BUILD}/tools/weir"
FAULTY_WEIR = f"{BUILD}/tests/bench/faulty_weir"
FRAMEWORKS = f"{os.environ['WEIR_SOURCE_DIR']}/tools/bench/frameworks.py"
COUNTS = {
    "loop": 7,
    "enqueue": 4,
    "batch": 10,
    "swap": 8,
    "decode": 16,
    "gemm": 24,
    "layout": 9,
    "small": 13,
    "permute": 204,
    "convert": 14,
    "pageable": 2,
    "prepare": 1,
    "read": 6,
}


class SkipError(Exception):
    pass


def run(*command, status=0):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == status, f"{command}: {done.returncode}\n{done.stdout}{done.stderr}"
    return done


def bench(*arguments, program=WEIR, shrink=1024, status=0):
    return run(program, "bench", "--device=host", f"--shrink={shrink}", *arguments, status=status)


def cases_of(done):
    return {case["name"]: case for case in json.loads(done.stdout)["cases"]}


@functools.cache
def everything():
    return bench("--json")


def test_every_group_runs_and_is_in_the_help():
    groups = [case["name"].split("/")[0] for case in json.loads(everything().stdout)["cases"]]
    assert {group: groups.count(group) for group in groups} == COUNTS, groups
    help_lines = run(WEIR, "bench", "--help").stdout.splitlines()
    assert set(COUNTS) <= {line.split()[0] for line in help_lines if line.strip()}


def test_whatever_moves_bytes_has_them_checked():
    moving = [case for case in cases_of(everything()).values() if case.get("bytes")]
    assert len(moving) > 200
    for case in moving:
        assert case["checked_bytes"] >= case["bytes"], case


def test_ratios_follow_from_the_times():
    case = cases_of(bench("--json", "loop/hlo", shrink=64))["loop/hlo"]
    seconds, ratios = case["seconds"], case["ratios"]
    assert case["bytes"] == 1024 * 4096
    assert list(seconds) == ["weir", "one copy", "call per piece"]
    for name, over, under in (
        ("time over one copy", "weir", "one copy"),
        ("speed over a call per piece", "call per piece", "weir"),
    ):
        assert math.isclose(ratios[name]["value"], seconds[over] / seconds[under], rel_tol=1e-3)


def test_summaries_follow_from_their_cases():
    cases = cases_of(everything())

    def shares(prefix):
        found = [case for name, case in cases.items() if name.startswith(prefix)]
        return [case["ratios"]["share of one copy"]["value"] for case in found]

    *each, mean = shares("layout/")
    assert math.isclose(math.prod(each) ** (1 / 8), mean, rel_tol=1e-3)
    *each, median = shares("permute/u8-")
    assert math.isclose(sum(sorted(each)[24:26]) / 2, median, rel_tol=1e-3)


def test_a_skipped_case_says_why():
    case = cases_of(everything())["gemm/compute-bound/4KiB/up/layer-major"]
    assert case["outcome"] == "skipped"
    assert "CUDA" in case["reason"]


def test_a_filter_selects_by_beginnings():
    names = list(cases_of(bench("--json", "pageable/d,enqueue/copy")))
    assert names == ["enqueue/copy", "pageable/down"]
    done = bench("--json", "copy", status=2)
    assert done.stdout == ""
    assert "'copy'" in done.stderr


def test_the_table_shows_ratios():
    lines = bench("prepare").stdout.splitlines()
    assert lines[2].startswith("prepare/affine")
    assert lines[3].split()[:-1] == ["time", "over", "a", "thousand"]
    assert float(lines[3].split()[-1]) > 0


def test_wrong_bytes_fail_their_case_and_the_command():
    spoilt = "loop/256B,batch/up/4KiB,swap/whole/down/block,layout/u8,pageable/up,prepare"
    spoilt += ",convert/transposed/f32,convert/swap/down"
    done = bench("--json", f"{spoilt},pageable/down", program=FAULTY_WEIR, shrink=128, status=1)
    cases = cases_of(done)
    assert cases.pop("pageable/down")["outcome"] == "measured"
    assert len(cases) == 9
    for case in cases.values():
        assert case["outcome"] == "failed", case
        assert case["reason"].startswith(("weir: wrong bytes", "as fp8: wrong bytes")), case
    assert cases["loop/256B"]["reason"].endswith(f"offset {1024 * 256 - 1}")
    assert "9 of 10 cases failed" in done.stderr


def peers_on_stand_in(backend, library):
    folder = f"{BUILD}/tests/drivers/stand_in"
    if not os.path.exists(f"{folder}/{library}"):
        raise SkipError(f"the {backend} backend is not built")
    names = "loop/256B,enqueue/copy,enqueue/event,batch/up/4KiB,swap/whole/down/layer,pageable"
    options = (f"--device={backend}:0", "--shrink=1024", "--json", names)
    cases = cases_of(run("env", f"LD_LIBRARY_PATH={folder}", WEIR, "bench", *options))
    assert [case["outcome"] for case in cases.values()] == ["measured"] * 7
    assert cases["loop/256B"]["ratios"]["speed over the graph"]["value"] > 0
    return {peer for case in cases.values() for peer in case["seconds"]}


def test_peers_call_cuda():
    assert {"graph", "raw call", "driver batch"} <= peers_on_stand_in("cuda", "libcuda.so.1")


def test_peers_call_hip():
    assert {"graph", "raw call"} <= peers_on_stand_in("hip", "libamdhip64.so.7")


def test_numpy_is_timed_beside_weir():
    # Importing the other frameworks takes long, so they are made to look absent.
    with tempfile.TemporaryDirectory() as folder:
        for name in ("torch", "jax"):
            with open(f"{folder}/{name}.py", "w") as file:
                file.write("raise ImportError('absent')")
        with open(f"{folder}/report.json", "w") as file:
            file.write(everything().stdout)
        command = ("env", f"PYTHONPATH={folder}", sys.executable)
        if subprocess.run(
            (*command, "-c", "import numpy"), capture_output=True, check=False
        ).returncode:
            raise SkipError("NumPy is not installed")
        done = run(*command, FRAMEWORKS, f"{folder}/report.json")
    lines = done.stdout.splitlines()
    assert lines[0].split()[-2:] == ["weir", "NumPy"]
    assert len(lines) == (1 + 8 + 3) + (1 + 12 + 3)
    assert "JAX is left out: absent" in done.stderr


tests = [test for name, test in list(globals().items()) if name.startswith("test_")]
print(f"1..{len(tests)}")
for number, test in enumerate(tests, 1):
    try:
        test()
        print(f"ok {number} - {test.__name__}")
    except SkipError as reason:
        print(f"ok {number} - {test.__name__} # SKIP {reason}")
    except Exception:
        print(f"not ok {number} - {test.__name__}")
        print("".join(f"# {line}\n" for line in traceback.format_exc().splitlines()), end="")
