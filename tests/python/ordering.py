"""Streams, events and callbacks, and what orders work. The race checker is the judge."""

import json
import sys
import tempfile
import threading
import time
from pathlib import Path

from harness import PATIENCE, assert_busy, eventually, finish, keep_busy, raises, test, weir
from producers import Producer, TableProducer


def scene(device):
    """Gives two streams and three tensors of a device that is checked."""
    weir.Device(device, check_races=True).take_races()
    streams = [weir.Stream(device, name=name) for name in ("first", "second")]
    return *streams, *(weir.empty(8, "int32", device=device) for _ in range(3))


def fail(stream):
    """Has queued work fail, by a page table that is read in the order of the stream."""
    table = weir.from_dlpack(Producer(), device=stream.device, copy=True)
    dst, src = (weir.empty((count, 4), "uint8", device=stream.device) for count in (8, 2))
    stream.copy_pages(dst, src, src_pages=table)


@test
def devices_have_one_object_each(device):
    assert weir.Device(device.name) is device
    assert device.name in weir.devices()
    assert (device.index, repr(device)) == (0, f"weir.Device('{device}')")
    assert 0 < device.free_memory <= device.total_memory
    assert weir.Device("cpu").backend == "host"
    with raises(ValueError, "does not name a device"):
        weir.Device("cuda:x")


@test
def tensors_add_no_waits(device):
    first, second, a, b, c = scene(device)
    b.set_name("the middle")
    first.copy(b, a)
    second.copy(c, b)
    with raises(weir.RaceError, "the middle"):
        second.synchronize()
    first.record_use(writes=[a], name="my kernel")
    second.copy(c, a)
    assert ["my kernel" in report for report in device.take_races()][-1]


@test(
    over=[
        ("wait_stream",),
        ("wait_event",),
        ("wait_tensor",),
    ]
)
def waits_order_streams(device, way):
    first, second, a, b, c = scene(device)
    first.copy(b[2:], a[2:])
    awaited = {"wait_stream": first, "wait_event": first.record_event(), "wait_tensor": b[:4]}
    getattr(second, way)(awaited[way])
    second.copy(c, b)
    assert device.take_races() == []


@test
def an_object_is_ordered_with_its_stream_both_ways(gpu):
    theirs, ours, a, b, c = scene(gpu)
    TableProducer.current_stream = theirs
    keep_busy(theirs)
    theirs.copy(b, a)
    ours.copy(c, TableProducer(b))
    theirs.copy(b, c)
    assert_busy(theirs)
    assert gpu.take_races() == []


@test
def an_import_is_waited_for_and_later_work_is_not(gpu):
    theirs, ours, a, b, c = scene(gpu)
    TableProducer.current_stream = theirs
    keep_busy(theirs)
    theirs.copy(b, a)
    imported = weir.from_dlpack(TableProducer(b))
    theirs.copy(c, a)
    ours.copy(weir.empty(4, "int32", device=gpu), imported[:4])
    assert_busy(imported)
    assert gpu.take_races() == []
    ours.copy(c, imported)
    assert len(gpu.take_races()) == 1


@test
def a_consumer_waits_for_work_on_any_view(gpu):
    ours, theirs, a, b, c = scene(gpu)
    keep_busy(ours)
    ours.copy(b[4:], a[4:])
    b.__dlpack__(stream=theirs.native)
    weir.Stream.wrap(theirs.native, gpu).copy(c, b)
    assert_busy(theirs)
    assert gpu.take_races() == []


@test
def the_host_waits_where_no_stream_can(device):
    stream, _, a, *_ = scene(device)
    producer = Producer(weir.empty(8, "int32", device=device))
    keep_busy(stream)
    event = stream.record_event()
    stream.copy(producer, a)
    assert event.query()
    assert producer.requests[0].get("stream") == (
        None if device.backend == "host" else stream.native
    )


@test
def events_are_polled_and_timed(device):
    stream = weir.Stream(device)
    start, end = weir.Event(enable_timing=True), weir.Event(enable_timing=True)
    assert end.query()
    stream.wait_event(end)
    start.record(stream)
    keep_busy(stream)
    assert stream.record_event(end) is end
    assert_busy(end)
    for awaited in end, stream:
        with raises(TimeoutError):
            awaited.synchronize(timeout=0.001)
    end.synchronize()
    assert start.elapsed_time(end) > 100
    with raises(ValueError, "enable_timing"):
        start.elapsed_time(stream.record_event())
    with raises(ValueError, "timeout"):
        end.synchronize(float("nan"))


@test
def callbacks_run_in_order_and_may_call_weir(device):
    stream = weir.Stream(device)
    seen = []
    sys.unraisablehook = lambda report: seen.append(report.exc_type)
    keep_busy(stream)
    stream.on_completion(lambda error: seen.append((error, threading.get_ident())))
    stream.on_completion(lambda _: 1 / 0)
    stream.on_completion(lambda _: seen.append(stream.synchronize(PATIENCE)))
    stream.synchronize()
    sys.unraisablehook = sys.__unraisablehook__
    assert seen[0][0] is None and seen[0][1] != threading.get_ident()
    assert seen[1:] == [ZeroDivisionError, None]


@test
def a_failure_reaches_waiters_until_it_is_cleared(device):
    stream, _, a, b, _ = scene(device)
    errors = []
    fail(stream)
    stream.on_completion(errors.append)
    with raises(IndexError):
        stream.synchronize()
    assert isinstance(errors[0], IndexError)
    if device.backend != "host":  # It catches the failure, and its owner cannot clear that.
        TableProducer.current_stream = weir.Stream.wrap(0, device)
    with raises(IndexError):
        stream.copy(TableProducer(a), b)
    stream.clear_failure()
    stream.copy(TableProducer(a), b)
    stream.synchronize()


@test
def a_stream_stays_known_by_its_native_handle(gpu):
    ours, failing, *_ = scene(gpu)
    native = ours.native
    fail(failing)
    failing.clear_failure()
    assert weir.Stream.wrap(native, gpu).name == ours.name
    text = 'HloModule m\nENTRY e {\n ROOT y = f32[] custom-call(), custom_call_target="f"\n}'
    ours.run(weir.compile(text, gpu, calls={"f": lambda stream, _: stream.native}))
    assert weir.Stream.wrap(native, gpu).name == ours.name


@test
def a_wait_ends_though_the_stream_never_empties():
    stream = weir.Stream("host")
    done = threading.Event()

    def feed(_error=None):
        if not done.is_set():
            keep_busy(stream, 0.1)
            stream.on_completion(feed)

    for _ in range(3):
        feed()
    stream.synchronize(PATIENCE)
    assert not stream.query()
    done.set()
    eventually(stream.query)


@test
def a_wrapper_keeps_the_owner_until_its_work_is_done(gpu):
    theirs, _, a, b, _ = scene(gpu)
    ended = []

    class Owner:
        def __cuda_stream__(self):
            return theirs.__cuda_stream__()

        def __del__(self):
            ended.append(theirs.query())

    keep_busy(theirs)
    weir.Stream.wrap(Owner(), gpu).copy(a, b)
    eventually(lambda: ended)
    assert ended == [True]
    with raises(TypeError, "expected a stream"):
        weir.Stream.wrap("stream")


@test
def a_trace_names_the_stream(device):
    stream, _, a, b, _ = scene(device)
    trace = weir.Trace(device)
    stream.copy(a, b)
    with tempfile.TemporaryDirectory() as folder:
        with raises(FileNotFoundError, "missing"):
            trace.save(Path(folder, "missing", "trace"))
        trace.save(Path(folder, "trace"))
        assert "first" in str(json.loads(Path(folder, "trace").read_text()))


@test
def pages_are_ordered_with_the_stream_that_is_current_at_each_call(gpu):
    theirs, ours, a, b, c = scene(gpu)
    TableProducer.current_stream = ours
    pages = weir.Pages(TableProducer(b))
    TableProducer.current_stream = theirs
    keep_busy(theirs)
    theirs.copy(b, a)
    ours.copy_pages(c, pages)
    theirs.copy(b, c)
    assert_busy(theirs)
    assert gpu.take_races() == []
    theirs.synchronize()
    producer = Producer(b)
    pages = weir.Pages(producer)
    ours.copy_pages(pages, a)
    assert producer.requests[-1]["stream"] == ours.native and ours.query()


@test
def every_wait_returns_a_race(device):
    first, second, a, b, c = scene(device)
    idle = weir.empty(8, "int32", device=device)
    for wait in (
        c.synchronize,
        idle.synchronize,
        lambda: c.__dlpack__(dl_device=(1, 0)),
        lambda: second.copy(Producer(), c),
    ):
        b = weir.empty(8, "int32", device=device)
        b.set_name(str(id(wait)))
        first.copy(b, a)
        second.copy(c, b)
        with raises(weir.RaceError, str(id(wait))):
            wait()
        first.synchronize()


@test
def the_host_declares_its_accesses(device):
    stream, _, a, *_ = scene(device)
    producer = Producer(weir.empty(8, "int32", device=device, pinned=True))
    stream.copy(a, producer.memory)
    device.record_host_use(reads=producer)
    with raises(weir.RaceError, "refill"):
        device.record_host_use(writes=[producer], name="refill")
    stream.synchronize()
    device.record_host_use(writes=[producer])
    stream.fill(producer.memory, 0)
    with raises(weir.RaceError, "reading a list"):
        stream.copy_pages(a, a, producer)
    stream.fill(producer.memory, 0)
    with raises(weir.RaceError, "export to the host"):
        weir.from_dlpack(producer).__dlpack__()


@test
def a_use_of_any_tensor_can_be_declared(device):
    first, second, a, b, _ = scene(device)
    first.record_use(reads=[Producer(a)], name="my model")
    time.sleep(0.02)  # An import that nothing keeps would be gone by now.
    second.copy(a, b)
    assert ["my model" in report for report in device.take_races()] == [True]


@test
def copying_imports_share_a_few_streams_and_survive_a_failure():
    def threads():
        return len(list(Path("/proc/self/task").iterdir()))

    busy, _, a, b, _ = scene(weir.Device("host"))
    keep_busy(busy)
    busy.copy(a, b)
    before = threads()
    copies = [weir.from_dlpack(a, copy=True) for _ in range(40)]
    assert threads() <= before + 8
    copies[-1].synchronize()
    fail(busy)
    with raises(IndexError):
        busy.synchronize()
    with raises(IndexError):
        busy.copy(a, b)
    for _ in range(5):
        with raises(IndexError):
            weir.from_dlpack(a, copy=True).synchronize()
    for _ in range(5):
        weir.from_dlpack(Producer(), copy=True).synchronize()


finish()
