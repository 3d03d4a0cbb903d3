"""Runs a test's function as each rank of a torch.distributed group, over loopback."""

import datetime
import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "python"))

from harness import need

PATIENCE = 100


def run(function, backend, store, ranks, rank):
    torch, dist = need("torch"), need("torch.distributed")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1")
    os.environ["NCCL_HOSTID"] = f"weir-test-{rank}"  # NCCL then takes two ranks on one card.
    torch.set_num_threads(1)
    timeout = datetime.timedelta(seconds=PATIENCE)
    dist.init_process_group(backend.partition("+")[0], f"file://{store}", timeout, ranks, rank)
    function(rank, torch.device("cpu" if backend == "gloo" else "cuda:0"))
    os._exit(0)  # Ending the group would wait for a rank that was killed.


def launch(function, backend, ranks=2, killed=()):
    """Calls function(rank, device) in each rank. Those in `killed` must die, and the rest pass."""
    # Forking saves importing PyTorch again, but a GPU's driver does not survive it.
    context = multiprocessing.get_context("spawn" if need("torch").cuda.is_available() else "fork")
    with tempfile.TemporaryDirectory() as folder:
        processes = [
            context.Process(target=run, args=(function, backend, f"{folder}/store", ranks, rank))
            for rank in range(ranks)
        ]
        for process in processes:
            process.start()
        try:
            for rank, process in enumerate(processes):
                process.join(PATIENCE)
                code = process.exitcode
                assert code == (-9 if rank in killed else 0), f"rank {rank} ended with {code}"
        finally:
            for process in processes:
                process.kill()
                process.join()
