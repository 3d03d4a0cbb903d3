"""A save is whole and durable or not at all, whatever stops it."""

import errno
import fcntl
import itertools
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random
from unittest import TestCase, mock

from common import (
    PATIENCE,
    checkpoint,
    eventually,
    finish,
    new_folder,
    np,
    raises,
    same,
    test,
    values,
)

SHARD_BYTES = [None, 300_000, 500_000]
KILLS = max(6, int(os.environ.get("WEIR_TEST_EFFORT", "100")) * 3 // 10)


def version(number):
    return {name: np.full(60_000, number * 10 + i, "i4") for i, name in enumerate("abcd")}


def save_version(folder, number, **options):
    return checkpoint.save(folder, version(number), {"version": str(number)}, **options)


def version_in(folder):
    opened = checkpoint.open(folder)
    number = int(opened.metadata["version"])
    same(opened, version(number))
    return number


def names_in(folder):
    return sorted(each.name for each in folder.iterdir())


# It forks before it has opened a device. Each child saves version after version, until it is killed
# from outside or, if `steps` is not negative, kills itself before that call of the system.
SAVER = """
import os, random, signal, sys
import numpy as np, weir.checkpoint

def count_down(event, arguments):
    global steps
    if event in ("open", "os.rename", "os.remove", "os.chmod"):
        steps -= 1
        if steps == -1:
            os.kill(os.getpid(), signal.SIGKILL)

for line in sys.stdin:
    number, steps = map(int, line.split())
    if os.fork():
        assert os.WIFSIGNALED(os.wait()[1])
        print("ended", flush=True)
        continue
    print(os.getpid(), flush=True)
    sys.addaudithook(count_down)
    choose = random.Random(line)
    while True:
        number += 1
        tensors = {name: np.full(60_000, number * 10 + i, "i4") for i, name in enumerate("abcd")}
        options = {"shard_bytes": choose.choice([None, 300_000, 500_000]), "wait": number % 3 > 0}
        future = weir.checkpoint.save(sys.argv[1], tensors, {"version": str(number)}, **options)
        future and future.result()
        os.write(1, b"%d\\n" % number)
"""


@test
def a_killed_save_leaves_the_old_checkpoint_or_the_new():
    folder, choose, number, interrupted = new_folder(), Random(1), 0, 0
    save_version(folder, number)
    command = [sys.executable, "-c", SAVER, folder]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, **pipes) as saver:
        for kill in range(KILLS):
            print(number, choose.randrange(40) if kill % 3 else -1, file=saver.stdin, flush=True)
            child = int(saver.stdout.readline())
            if kill % 3 == 0:
                number = int(saver.stdout.readline())
                time.sleep(choose.random() / 50)
                os.kill(child, signal.SIGKILL)
            number = max([number, *map(int, iter(saver.stdout.readline, "ended\n"))])
            interrupted += any(name.endswith(".partial") for name in names_in(folder))
            found = version_in(folder)
            assert found in (number, number + 1), (kill, found, number)
            number = found
    assert interrupted > 0
    save_version(folder, 0)
    assert names_in(folder) == ["model.safetensors"]


class Stopped(BaseException):
    pass


@test(over=[(old, new) for old in SHARD_BYTES[:2] for new in SHARD_BYTES[::2]])
def a_save_that_fails_at_any_step_loses_nothing(old, new):
    """It also follows the syncs: nothing has a reader's name before its bytes are on the disk."""
    real = {name: getattr(os, name) for name in ("fsync", "replace", "unlink")}
    for failing in range(99):
        folder, calls, synced = new_folder(), [], set()
        save_version(folder, 1, shard_bytes=old)

        def step(name, calls=calls, synced=synced, failing=failing):
            def call(first, *rest):
                calls.append(name)
                if len(calls) == failing + 1:
                    raise Stopped
                if name == "fsync":
                    synced.add(os.fstat(first).st_ino)
                assert name != "replace" or os.stat(first).st_ino in synced
                return real[name](first, *rest)

            return call

        try:
            with mock.patch.multiple(os, **{name: step(name) for name in real}):
                save_version(folder, 2, shard_bytes=new)
        except Stopped:
            assert version_in(folder) in ((1, 2) if "replace" in calls else (1,))
        else:
            break
    last_rename = len(calls) - calls[::-1].index("replace")
    assert version_in(folder) == 2 and calls[last_rename] == calls[last_rename - 2] == "fsync"
    assert len(names_in(folder)) == (3 if new else 1)


@test(over=[(True,), (False,)])
def without_room_on_the_disk_the_old_one_stays(wait):
    folder = new_folder()
    save_version(folder, 1, shard_bytes=SHARD_BYTES[1])
    before, limits = names_in(folder), resource.getrlimit(resource.RLIMIT_FSIZE)
    assert before[0] == "model-00001-of-00004.safetensors"
    resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, limits[1]))
    try:
        with raises(OSError, "File too large"):
            save_version(folder, 2, wait=wait).result(PATIENCE)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert version_in(folder) == 1 and names_in(folder) == before


def held_syncs():
    gate, fsync = threading.Event(), os.fsync
    return gate, mock.patch.object(os, "fsync", lambda fd: gate.wait(PATIENCE) and fsync(fd))


@test
def saves_in_the_background_keep_their_values_and_their_order():
    folder, tensors = new_folder(), version(1)
    gate, patch = held_syncs()
    with patch:
        futures = []
        for number in range(1, 4):
            futures.append(checkpoint.save(folder, tensors, {"version": str(number)}, wait=False))
            for array in tensors.values():
                array[:] += 10
        assert not any(future.done() or future.cancel() for future in futures)
        gate.set()
        futures[-1].result(PATIENCE)
    assert version_in(folder) == 3


@test
def a_kept_copy_is_used_again_once_it_is_free():
    first, second, module = new_folder(), new_folder(), sys.modules["weir.checkpoint._save"]
    gate, patch = held_syncs()
    with patch, mock.patch.object(module, "empty", wraps=module.empty) as allocate:
        save_version(first, 1, shard_bytes=SHARD_BYTES[1], wait=False, keep_copy=True)
        threading.Timer(0.1, gate.set).start()
        save_version(second, 2, wait=False).result(PATIENCE)
        assert allocate.call_count == 1 and (version_in(first), version_in(second)) == (1, 2)
        save_version(second, 3, wait=False).result(PATIENCE)
        assert allocate.call_count == 2


@test
def without_room_for_a_copy_the_call_waits():
    folder, module = new_folder(), sys.modules["weir.checkpoint._save"]
    assert module.available_bytes() > 1 << 20
    with mock.patch.object(module, "available_bytes", lambda: 1 << 20):
        assert save_version(folder, 1, wait=False).done()
    assert version_in(folder) == 1


@test
def a_program_that_ends_finishes_its_save_after_another_process():
    folder = new_folder()
    code = "import sys, numpy, weir.checkpoint as c\n"
    code += "c.save(sys.argv[1], {'a': numpy.ones(9)}, wait=False); print(flush=True)"
    with (folder / ".model.safetensors.lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        child = subprocess.Popen([sys.executable, "-c", code, folder], stdout=subprocess.PIPE)
        child.stdout.readline()
        with raises(subprocess.TimeoutExpired):
            child.wait(0.2)
    child.communicate(timeout=PATIENCE)
    assert child.returncode == 0 and values(checkpoint.open(folder)["a"]).sum() == 9


@test
def shards_replace_a_file_that_is_touched_meanwhile():
    folder, sync = new_folder(), os.fsync
    save_version(folder, 1)

    def touch_and_sync(descriptor):
        for path in folder.glob("model.safetensors"):
            os.utime(path, (0, 0))
        sync(descriptor)

    with mock.patch.object(os, "fsync", touch_and_sync):
        save_version(folder, 2, shard_bytes=500_000)
    assert version_in(folder) == 2


def no_locks():
    return mock.patch.object(fcntl, "lockf", side_effect=OSError(errno.ENOSYS, "no locks"))


def cross_saves(folder, ours, theirs, our_stop, their_stop):
    """Theirs begins after one of our renames. After one of its own, it waits for ours to end."""
    rename, counts = os.replace, {True: itertools.count(), False: itertools.count()}
    stopped, resume, futures = threading.Event(), threading.Event(), []

    def replace(old, new):
        rename(old, new)
        is_ours = threading.current_thread() is threading.main_thread()
        count = next(counts[is_ours])
        if is_ours and count == our_stop:
            sys.modules["weir.checkpoint._save"]._state.latest.clear()  # As in another process.
            futures.append(pool.submit(save_version, folder, 3, shard_bytes=theirs))
            futures[0].add_done_callback(lambda _: stopped.set())
            stopped.wait(PATIENCE)
        elif not is_ours and count == their_stop:
            stopped.set()
            resume.wait(PATIENCE)

    with ThreadPoolExecutor(1) as pool, mock.patch.object(os, "replace", replace), no_locks():
        try:
            save_version(folder, 2, shard_bytes=ours)
            assert version_in(folder) in (2, 3)
        finally:
            resume.set()
        futures[0].result(PATIENCE)


@test(over=list(itertools.product([0, *SHARD_BYTES[::2]], SHARD_BYTES[::2], SHARD_BYTES[::2])))
def without_locks_saves_that_cross_leave_one_whole(old, ours, theirs):
    for stops in itertools.product(range(3 if ours else 1), range(4 if theirs else 2)):
        folder = new_folder()
        if old != 0:
            save_version(folder, 1, shard_bytes=old)
        cross_saves(folder, ours, theirs, *stops)
        assert version_in(folder) in (2, 3), stops


@test
def without_locks_the_old_file_may_go_at_any_moment():
    folder, exists = new_folder(), Path.exists
    save_version(folder, 1)

    def remove_once_seen(path):
        found = exists(path)
        if path.name == "model.safetensors" and any(folder.glob(".*.partial")):
            path.unlink(missing_ok=True)
        return found

    with no_locks(), mock.patch.object(Path, "exists", remove_once_seen):
        save_version(folder, 2)
    assert version_in(folder) == 2


@test
def without_locks_old_files_are_still_removed():
    folder = new_folder()
    recent, abandoned = (folder / f".model.safetensors.0000000{i}.0.partial" for i in (1, 2))
    recent.touch()
    abandoned.touch()
    os.utime(abandoned, (0, 0))
    with no_locks():
        for number, shard_bytes in enumerate([500_000, 300_000, None]):
            save_version(folder, number, shard_bytes=shard_bytes)
            assert len(names_in(folder)) == (4, 6, 2)[number]
    assert names_in(folder) == [recent.name, "model.safetensors"]


@test
def more_shards_than_descriptors_are_saved_and_loaded():
    folder, tensors = new_folder(), {str(i): np.full(2, i) for i in range(150)}
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (128, limits[1]))
    try:
        with mock.patch.object(os, "fsync"):
            checkpoint.save(folder, tensors, shard_bytes=1)
        same(checkpoint.load(folder, device="host"), tensors)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@test
def a_link_is_replaced_and_permissions_stay():
    blobs, folder = new_folder(), new_folder() / "new" / "folder"
    save_version(blobs, 1)
    (blobs / "model.safetensors").chmod(0o640)
    save_version(folder, 0)
    path = folder / "model.safetensors"
    path.unlink()
    path.symlink_to(blobs / "model.safetensors")
    opened = checkpoint.open(path)
    checkpoint.save(path, {name: tensor[::2] for name, tensor in opened.items()})
    same(checkpoint.open(path), {name: array[::2] for name, array in version(1).items()})
    assert version_in(blobs) == 1 and path.lstat().st_mode & 0o777 == 0o640


@test(over=[(None, [1]), (1, [1]), (1, [None]), (1, [None, 1])])
def a_reader_that_saves_overtake_gets_one_whole_checkpoint(old, news):
    """After a single file, shards have their usual names again, so a reader could mix two sets."""
    module = sys.modules["weir.checkpoint._open"]
    reading = module._reading
    for overtaken in range(5 if old else 1):
        folder, opened = new_folder(), []
        save_version(folder, 0, shard_bytes=old)

        def overtake(path, folder=folder, opened=opened, overtaken=overtaken):
            for number, new in enumerate(news if len(opened) == overtaken else [], 1):
                save_version(folder, number, shard_bytes=new)
            opened.append(path)
            return reading(path)

        with mock.patch.object(module, "_reading", overtake):
            assert version_in(folder) == len(news)


@test
def a_save_from_an_exit_handler_is_finished():
    folder = new_folder()
    code = "import atexit, os, sys, time, numpy, weir.checkpoint as c\n"
    code += "os.fsync = lambda fd: time.sleep(0.1)\n"
    code += "atexit.register(c.save, sys.argv[1], {'a': numpy.ones(9)}, wait=False)"
    subprocess.run([sys.executable, "-c", code, folder], check=True, timeout=PATIENCE)
    assert values(checkpoint.open(folder)["a"]).sum() == 9


@test
def processes_that_wait_for_each_others_saves_both_go_on():
    """To the system, which does not tell a process's threads apart, that looks like a deadlock."""
    ours, theirs = new_folder(), new_folder()
    code = "import fcntl, sys\nfirst, second = (open(name, 'a') for name in sys.argv[1:])\n"
    code += "fcntl.lockf(first, fcntl.LOCK_EX); print(flush=True)\n"
    code += "fcntl.lockf(second, fcntl.LOCK_EX)"
    locks = [folder / ".model.safetensors.lock" for folder in (theirs, ours)]
    gate, patch = held_syncs()
    with patch:
        first = save_version(ours, 1, wait=False)
        eventually(lambda: len(names_in(ours)) == 2)
        with subprocess.Popen(
            [sys.executable, "-c", code, *locks], stdout=subprocess.PIPE
        ) as child:
            child.stdout.readline()
            time.sleep(0.1)
            second = save_version(theirs, 2, wait=False)
            time.sleep(0.1)
            gate.set()
        first.result(PATIENCE)
        second.result(PATIENCE)
    assert (version_in(ours), version_in(theirs)) == (1, 2)


@test
def a_failure_in_the_background_is_told_and_keeps_no_file():
    folder, module = new_folder(), sys.modules["weir.checkpoint._tensors"]
    copy_batch = module._copy_batch

    def fail(*arguments, **options):
        if threading.current_thread() is not threading.main_thread():
            raise OSError("the disk is full")
        copy_batch(*arguments, **options)

    def open_files():
        return [
            each for each in Path("/proc/self/fd").iterdir() if folder in each.resolve().parents
        ]

    with mock.patch.object(module, "_copy_batch", fail), TestCase().assertLogs("weir") as logged:
        future = save_version(folder, 1, wait=False)
        assert isinstance(future.exception(PATIENCE), OSError)
    assert f"{folder}/model.safetensors: the disk is full" in logged.output[0]
    eventually(lambda: not open_files())


finish()
