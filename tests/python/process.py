"""Threads, signals, fork and exit. Each test is a process of its own, which must end cleanly."""

import subprocess
import sys
import textwrap

from harness import PATIENCE, finish, need, test

PROLOGUE = """
import os, signal, sys, threading, time
from harness import eventually, keep_busy, raises, weir
from producers import Producer
stream = weir.Stream(sys.argv[1])
tensor = weir.empty(8, "int32", device=stream.device)
"""


def succeeds(device, script):
    command = [sys.executable, "-Wignore", "-c", PROLOGUE + textwrap.dedent(script), str(device)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", ""), done


@test
def exit_does_not_wait_for_queued_work(device):
    succeeds(
        device,
        """
        keep_busy(stream, 1000)
        stream.copy(tensor, weir.from_dlpack(Producer()))
        stream.on_completion(print)
        capsule = weir.from_dlpack(Producer()).__dlpack__()
        threading.Thread(target=stream.synchronize, daemon=True).start()
        """,
    )


@test
def exit_is_clean_amid_callbacks_and_deleters(device):
    for _ in range(3):
        succeeds(
            device,
            """
            def again(_error):
                stream.copy(tensor, weir.from_dlpack(Producer()))
                stream.on_completion(again)
            for _ in range(4):
                stream.on_completion(again)
            eventually(lambda: len(Producer.everyone) > 20)
            """,
        )


@test
def exit_is_clean_as_tensors_of_torch_come_due(device):
    need("torch")
    succeeds(
        device,
        """
        import torch
        on_a_card = stream.device.backend != "host" and "stand-in" not in stream.device.product
        where = "cuda" if on_a_card and torch.cuda.is_available() else "cpu"
        for _ in range(50):
            keep_busy(stream, 0.004)
            stream.copy(tensor, weir.from_dlpack(torch.ones(8, dtype=torch.int32, device=where)))
        """,
    )


@test
def ctrl_c_ends_every_wait(device):
    succeeds(
        device,
        """
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        keep_busy(stream, 1000)
        stream.copy(tensor[:4], tensor[4:])
        for wait in (
            stream.synchronize,
            stream.clear_failure,
            stream.record_event().synchronize,
            tensor.synchronize,
            lambda: tensor.__dlpack__(dl_device=(1, 0)),
            lambda: stream.copy(Producer(), tensor),
        ):
            with raises(KeyboardInterrupt):
                # The timer needs the GIL, so this also shows that the wait lets go of it.
                threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
                wait()
        """,
    )


@test
def a_child_refuses_what_it_inherits_and_starts_afresh(device):
    succeeds(
        device,
        """
        keep_busy(stream, 1000)
        stream.copy(tensor, weir.from_dlpack(Producer()))
        if os.fork() == 0:
            for call in stream.synchronize, tensor.query, lambda: stream.copy(tensor, tensor):
                with raises(weir.Error, "fork"):
                    call()
            del stream, tensor, call
            stream, source, target = weir.Stream("host"), Producer(), Producer()
            keep_busy(stream, 0.05)
            stream.copy(weir.from_dlpack(target), weir.from_dlpack(source)[::-1])
            eventually(lambda: source.deletions and target.deletions)
            sys.exit(target.numbers[0] != 7)
        assert os.wait()[1] == 0
        """,
    )


@test
def threads_share_a_stream(device):
    succeeds(
        device,
        """
        seen = []
        def work():
            for _ in range(100):
                stream.copy(tensor, weir.from_dlpack(Producer()))
                stream.on_completion(seen.append)
            stream.synchronize()
        threads = [threading.Thread(target=work) for _ in range(4)]
        for step in threading.Thread.start, threading.Thread.join:
            for thread in threads:
                step(thread)
        assert seen == [None] * 400
        eventually(lambda: all(producer.deletions == 1 for producer in Producer.everyone))
        """,
    )


finish()
