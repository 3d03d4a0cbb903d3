"""How PyTorch's GPU tensors go back to its allocator, on a PyTorch that needs no GPU itself."""

import contextlib
import ctypes
import functools
import weakref
from types import SimpleNamespace
from unittest import mock

from harness import assert_busy, eventually, finish, keep_busy, need, test, weir
from producers import Producer, TableProducer

CURRENT = "PyTorch's current stream"


class Storage:
    def __init__(self, memory, from_allocator):
        address, size = memory.data_ptr(), memory.nbytes
        self.data_ptr, self.nbytes = lambda: address, lambda: size
        self.resizable = lambda: from_allocator


@functools.cache
def tensor_class():
    class OnGpu(need("torch").Tensor):
        __dlpack_c_exchange_api__ = TableProducer.__dlpack_c_exchange_api__
        is_cpu = False

        def detach(self):
            return self

    need("weir._pytorch").allocator_stream = lambda *_: CURRENT
    return OnGpu


def as_torch(memory, from_allocator=True, count=8, stride=1):
    """Gives a torch.Tensor that exports `memory`, and what becomes of its storage."""
    tensor, storage = (
        need("torch").zeros(1).as_subclass(tensor_class()),
        Storage(memory, from_allocator),
    )
    producer = Producer(memory)
    producer.extent.value = count
    tensor.managed = producer.managed
    tensor.managed.tensor.strides = ctypes.pointer(ctypes.c_int64(stride))
    fate = SimpleNamespace(recorded=[], storage=weakref.ref(storage))
    tensor.untyped_storage, tensor.record_stream = lambda: storage, fate.recorded.append
    return tensor, fate


def scene(gpu):
    TableProducer.current_stream = weir.Stream(gpu)
    numbers = weir.from_dlpack(Producer(), device=gpu)
    numbers.synchronize()
    return weir.Stream(gpu), numbers, weir.empty(8, "int32", device=gpu)


def values(tensor):
    copy = weir.from_dlpack(tensor, device="host")
    copy.synchronize()
    return list((ctypes.c_int32 * len(copy)).from_address(copy.data_ptr()))


@test
def a_plain_tensor_goes_back_before_the_work_is_done(gpu):
    stream, numbers, result = scene(gpu)
    tensor, fate = as_torch(numbers)
    keep_busy(stream)
    stream.copy(result, tensor)
    del tensor
    assert (fate.storage(), fate.recorded) == (None, [CURRENT])
    assert_busy(TableProducer.current_stream)
    assert values(result) == list(range(8))


@test
def a_storage_from_elsewhere_is_held_until_the_work_is_done(gpu):
    stream, numbers, result = scene(gpu)
    tensor, fate = as_torch(numbers, from_allocator=False)
    keep_busy(stream)
    stream.copy(result, tensor)
    del tensor
    is_held = fate.storage() is not None
    assert_busy(stream)
    assert is_held and fate.recorded == []
    eventually(lambda: fate.storage() is None)


class ExternalStream:
    def __init__(self, native, device):
        self.native, self.awaited = native, []
        self.wait_stream = self.awaited.append


@test
def the_allocator_learns_of_each_use_of_an_import(gpu):
    _, numbers, result = scene(gpu)
    tensor, fate = as_torch(numbers)
    imported, streams = weir.from_dlpack(tensor), [weir.Stream(gpu) for _ in range(40)]
    with mock.patch.multiple(
        need("torch").cuda,
        ExternalStream=ExternalStream,
        get_allocator_backend=lambda: "native",
        is_current_stream_capturing=lambda: False,
        stream=contextlib.nullcontext,
    ):
        for stream in streams + streams:
            fate.recorded.clear()
            stream.copy(result[:4], imported[4:])
            stream.synchronize()
            (recorded,) = fate.recorded
            assert (
                recorded.awaited.pop() if recorded.awaited else recorded
            ).native == stream.native
            if recorded.native == stream.native:
                assert weir._pytorch._kept_streams[stream.native] is stream
    assert len(weir._pytorch._kept_streams) < len(streams)


@test
def tensors_at_one_address_keep_their_own_layouts(gpu):
    stream, numbers, result = scene(gpu)
    for count, stride in (4, 1), (4, 1), (4, 2), (3, 2), (4, 1):
        stream.copy(result[:count], as_torch(numbers, count=count, stride=stride)[0])
        assert values(result[:count]) == list(range(0, count * stride, stride))
    tensor, _ = as_torch(numbers, count=4)
    tensor.managed.tensor.bits = 16
    stream.copy(result[:2].view("int16"), tensor)
    assert values(result[:2]) == [0, 1]


finish()
