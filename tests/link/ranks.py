"""Runs a test's function as each rank of a torch.distributed group, over loopback."""

import datetime
import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "python"))

import harness

PATIENCE = 100


def launch(function, backend, ranks=2, killed=()):
    """Starts this script again for each rank. Those in `killed` must die, and the rest succeed."""
    with tempfile.TemporaryDirectory() as folder:
        processes = [
            subprocess.Popen(
                [sys.executable, sys.argv[0], function.__name__, backend, str(ranks), str(rank)],
                env=os.environ | environment(rank) | {"WEIR_TEST_STORE": f"{folder}/store"},
                stdout=sys.stderr,
            )
            for rank in range(ranks)
        ]
        try:
            for rank, process in enumerate(processes):
                code = process.wait(PATIENCE)
                assert code == (-9 if rank in killed else 0), f"rank {rank} ended with {code}"
        finally:
            for process in processes:
                process.kill()
                process.wait()


def environment(rank):
    """NCCL takes two ranks on one card only from two hosts."""
    return {
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "lo",
        "NCCL_IB_DISABLE": "1",
        "NCCL_HOSTID": f"weir-test-{rank}",
        "OMP_NUM_THREADS": "1",
    }


def finish(functions):
    """Runs the tests or, in a process that launch() started, one function(rank, device)."""
    if len(sys.argv) == 1:
        harness.finish()
    import torch
    import torch.distributed as dist

    name, backend, ranks, rank = sys.argv[1:]
    dist.init_process_group(
        backend.partition("+")[0],
        f"file://{os.environ['WEIR_TEST_STORE']}",
        datetime.timedelta(seconds=PATIENCE),
        int(ranks),
        int(rank),
    )
    functions[name](int(rank), torch.device("cpu" if backend == "gloo" else "cuda:0"))
    sys.stdout.flush()
    os._exit(0)  # Ending the group would wait for a rank that was killed.
