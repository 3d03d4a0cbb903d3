"""DLPack's Python protocol, from both sides, with no framework."""

import ctypes

from harness import eventually, finish, keep_busy, raises, test, weir
from producers import (
    COPIED,
    READ_ONLY,
    OldProducer,
    Producer,
    TableProducer,
    capsule_name,
    inspect,
)

KINDS = [(Producer,), (OldProducer,), (TableProducer,)]
NEWEST = {"max_version": (1, 99)}


def values(tensor):
    managed = inspect(tensor.__dlpack__(dl_device=(1, 0), copy=True))
    return list((ctypes.c_int32 * tensor.shape[0]).from_address(managed.tensor.data))


@test(over=KINDS)
def an_import_shares_memory_and_gives_it_back_at_once(kind):
    producer = kind()
    tensor = weir.from_dlpack(producer)
    assert (tensor.shape, tensor.strides, tensor.dtype, tensor.nbytes) == ((8,), (1,), "int32", 32)
    assert tensor.data_ptr() == ctypes.addressof(producer.numbers)
    assert producer.requests == ([{"max_version": (1, 3)}] if kind is Producer else [])
    view = tensor[::-2]
    del tensor
    assert producer.deletions == 0
    assert view.strides == (-2,)
    del view
    assert producer.deletions == 1


@test(over=KINDS)
def queued_work_keeps_the_memory(device, kind):
    producer = kind()
    stream = weir.Stream(device)
    result = weir.empty(8, "int32", device=device)
    keep_busy(stream)
    stream.copy(result, weir.from_dlpack(producer)[::-1])
    assert producer.deletions == 0 or stream.query()
    eventually(lambda: producer.deletions == 1)
    assert values(result) == [7, 6, 5, 4, 3, 2, 1, 0]


@test
def a_capsule_is_taken_once():
    for kind, used in (Producer, b"used_dltensor_versioned"), (OldProducer, b"used_dltensor"):
        capsule = kind().__dlpack__()
        assert values(weir.from_dlpack(capsule)) == list(range(8))
        assert capsule_name(capsule) == used
        with raises(BufferError, "unused"):
            weir.from_dlpack(capsule)


@test
def an_immutable_tensor_is_given_back_when_its_download_returns(device):
    """JAX cannot donate an array before that."""

    class Immutable(Producer):
        pass

    weir._owners._known_types[Immutable] = weir._owners.JaxOwner
    stream, memory = weir.Stream(device), weir.empty(8, "int32", device=device)
    stream.fill(memory, 5)
    stream.synchronize()
    for _ in range(200):
        source, result = Immutable(memory), Producer()
        stream.copy(result, source)
        assert (source.deletions, list(result.numbers)) == (1, [5] * 8)


@test
def an_unused_capsule_gives_its_tensor_back():
    for keywords, name in ({}, b"dltensor"), (NEWEST, b"dltensor_versioned"):
        producer = Producer()
        capsule = weir.from_dlpack(producer).__dlpack__(**keywords)
        assert (capsule_name(capsule), producer.deletions) == (name, 0)
        del capsule
        assert producer.deletions == 1


@test
def what_cannot_be_imported_is_a_buffer_error_and_is_given_back():
    faults = {"rank": -1, "code": 3, "lanes": 0, "data": None, "device": (99, 0), "version": (2, 0)}
    for field, value in faults.items():
        producer = Producer()
        setattr(producer.managed if field == "version" else producer.managed.tensor, field, value)
        with raises(BufferError):
            weir.from_dlpack(producer.__dlpack__())
        assert producer.deletions == 1, field
    with raises(AttributeError, "__dlpack_device__"):
        weir.from_dlpack([1, 2])
    with raises(TypeError, "__dlpack__"):
        weir.Stream("host").copy([1, 2], Producer())


@test
def read_only_is_kept_or_copied():
    producer = Producer()
    producer.managed.flags = READ_ONLY
    tensor = weir.from_dlpack(producer)
    assert tensor.readonly
    assert inspect(tensor[1:].__dlpack__(**NEWEST)).flags == READ_ONLY
    assert inspect(tensor.__dlpack__(**NEWEST, copy=True)).flags == COPIED
    assert inspect(tensor.__dlpack__()).tensor.data != tensor.data_ptr()
    with raises(BufferError, "read-only"):
        tensor.__dlpack__(copy=False)
    with raises(ValueError, "read-only"):
        weir.Stream("host").copy(tensor, Producer())


@test
def packed_elements_pass_through():
    producer = Producer()
    producer.managed.tensor.code, producer.managed.tensor.bits = 17, 4
    tensor = weir.from_dlpack(producer)
    assert (tensor.dtype, tensor.nbytes, tensor.view("uint8").shape) == ("float4_e2m1fn", 4, (4,))
    assert inspect(tensor.__dlpack__(**NEWEST)).tensor.bits == 4
    with raises(TypeError, "share bytes"):
        tensor[1:]
    stream, copy = weir.Stream("host"), weir.empty(8, tensor.dtype, device="host", packed=True)
    stream.fill(tensor, 1.5)
    stream.copy(copy, weir.pin(tensor, "host"))
    assert copy.packed and values(copy.view("int32")) == [0x33333333]


@test
def imports_copy_as_they_are_told(device):
    producer = Producer()
    moved = weir.from_dlpack(producer, device=device, copy=True)
    producer.numbers[0] = 99
    assert (moved.device, values(moved)) == (device, list(range(8)))
    assert weir.from_dlpack(moved, device=device, copy=False) is moved
    assert weir.from_dlpack(moved, copy=True).data_ptr() != moved.data_ptr()
    assert values(weir.from_dlpack(moved[::-1], device="cpu"))[0] == 7
    if device.backend != "host":
        for kind in BufferError, ValueError:
            with raises(kind, "copy"):
                weir.from_dlpack(producer, device=device, copy=False)
        with raises(BufferError, "copy"):
            moved.__dlpack__(dl_device=(1, 0), copy=False)


@test
def exports_check_their_arguments(device):
    tensor = weir.empty(8, "int32", device=device)
    allowed, forbidden = {
        "host": ([None], [-1, 0, 1]),
        "cuda": ([None, -1, 1, 2], [-2, 0]),
        "hip": ([None, -1, 0], [-2, 1, 2]),
    }[device.backend]
    for stream in allowed:
        assert inspect(tensor.__dlpack__(stream=stream)).tensor.data == tensor.data_ptr()
    for stream in forbidden:
        with raises(ValueError, "stream"):
            tensor.__dlpack__(stream=stream)
    for unknown in (0, 0), (99, 0):
        with raises(BufferError):
            tensor.__dlpack__(dl_device=unknown)
    for wrong in {"stream": "0"}, {"max_version": 1}, {"dl_device": (1,)}, {"copy": 1}, {"x": 1}:
        with raises(TypeError):
            tensor.__dlpack__(**wrong)
    with raises(OverflowError, "32 bits"):
        tensor.__dlpack__(dl_device=(2**32 + 1, 0))


@test
def numpy_is_refused_what_is_on_a_gpu(gpu):
    with raises(TypeError, "device='host'"):
        weir.empty(8, "int32", device=gpu).__array__()


@test
def pinned_memory_is_known_under_the_label_of_the_cpu(gpu):
    pinned = weir.empty(8, "int32", device=gpu, pinned=True)
    TableProducer.current_stream = weir.Stream(gpu)
    for kind in Producer, TableProducer:
        tensor = weir.from_dlpack(kind(pinned))
        assert (tensor.memory, tensor.__dlpack_device__()) == ("pinned", (1, 0))
        # Under the HIP shim, two devices are one card and know the same memory.
        shimmed = gpu.backend == "hip" and gpu.product.startswith("NVIDIA")
        assert tensor.device == gpu or (shimmed and tensor.device.product == gpu.product)
        assert tuple(inspect(tensor[1:].__dlpack__()).tensor.device) == (1, 0)


finish()
