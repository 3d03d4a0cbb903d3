"""Views, and strided, batched and paged copies, against NumPy."""

import mmap
import tempfile

from harness import (
    Skip,
    eventually,
    finish,
    keep_busy,
    need_for_all,
    need_whole_dlpack,
    raises,
    test,
    weir,
)

np = need_for_all("numpy")
random = np.random.default_rng(1)


def numbers(*shape):
    return random.integers(1, 1 << 30, shape, dtype=np.int32)


def upload(array, device):
    return weir.from_dlpack(array, device=device, copy=True)


def same(tensor, expected):
    actual = np.from_dlpack(weir.from_dlpack(tensor, device="host"))
    return actual.dtype == expected.dtype and np.array_equal(actual, expected)


@test
def views_are_numpys(device):
    array = numbers(4, 5, 6)
    tensor = upload(array, device)
    s = np.s_
    for key in s[1], s[-1, 2, 3, ...], s[..., ::-2], s[None, :, 3:0:-1], s[9:], s[:: 1 << 62], ():
        assert same(tensor[key], array[key]), key
    assert same(tensor.permute(2, 0, -2), array.transpose(2, 0, 1))
    assert same(tensor.T, array.T) and same(tensor.transpose(-1, 1), array.swapaxes(2, 1))
    assert (len(tensor), len(tensor[:0]), bool(tensor[0, 0, 0])) == (4, 0, True)
    with raises(TypeError, "len()"):
        len(tensor[0, 0, 0])
    assert same(tensor.reshape((-1, 3)), array.reshape(-1, 3))
    assert same(tensor[::2].view(np.uint8), array[::2].view(np.uint8))
    assert same(tensor.view("int64"), array.view(np.int64))
    for key in s[4], s[0, 0, 0, 0], s[..., ...]:
        with raises(IndexError):
            tensor[key]
    for key in True, [0], 1.0:
        with raises(TypeError):
            tensor[key]
    for wrong in (
        lambda: tensor.permute(0, 0, 1),
        lambda: tensor.permute(0, 1),
        lambda: tensor.reshape(-1, 7),
        lambda: tensor.permute(1, 0, 2).reshape(-1),
        lambda: tensor[..., ::2].view("uint8"),
        lambda: tensor[..., :5].view("int64"),
        lambda: weir.empty((-1,), "int8", device=device),
        lambda: weir.empty(1 << 62, "int64", device=device),
        lambda: weir.empty((1,) * 17, "int8", device=device),
    ):
        with raises(ValueError):
            wrong()


@test
def a_copy_takes_any_strides(device):
    stream = weir.Stream(device)
    source, result = numbers(7, 9), np.zeros((9, 14), np.int32)
    middle = weir.empty((9, 7), np.int32, device=device)
    stream.copy(middle[::-1], source.T)
    stream.copy(result[:, ::2], middle, kernels=False)
    assert np.array_equal(result[::-1, ::2], source.T)
    assert not result[:, 1::2].any()
    with raises(ValueError, "shape"):
        stream.copy(middle, source)
    with raises(TypeError, "convert"):
        stream.copy(middle, source.T.view(np.float32))


@test
def a_batch_copies_in_order(device):
    stream = weir.Stream(device)
    source, expected = numbers(64).view(np.uint8), np.zeros(300, np.uint8)
    whole = upload(expected, device)
    to, at, sizes = (random.integers(0, top, 50) for top in (200, 200, 50))
    for dst, src, size in zip(to, at, sizes, strict=True):
        expected[10 + dst : 10 + dst + size] = source[src : src + size]
    expected[[10, 12]] = source[5]
    stream.copy_batch(whole[10:260], source, to, list(at), sizes.astype(np.uint16))
    stream.copy_batch(
        whole[10:260], source, upload(np.int32([0, 2]), device), 5, np.int64(1), unique=True
    )
    assert same(whole, expected)
    for offset in -1, 247:
        with raises(IndexError, "piece 1"):
            stream.copy_batch(whole[10:260], source, [0, offset], 0, 4)
    with raises(ValueError, "entries"):
        stream.copy_batch(whole, source, [0, 1], [0], 4)
    with raises(ValueError, "contiguous"):
        stream.copy_batch(whole[::2], source, 0, 0, 4)
    with raises(TypeError, "integers"):
        stream.copy_batch(whole, source, np.zeros(2), 0, 4)
    assert same(whole, expected)


@test
def a_long_batch_of_equal_pieces_is_like_any_other(device):
    stream = weir.Stream(device)
    for size, shift in (1, 0), (24, 0), (64, 0), (24, 8), (64, 1):
        source, expected = numbers(100 * size).view(np.uint8), np.zeros(300 * size + 9, np.uint8)
        whole = upload(expected, device)
        to, at = random.integers(0, 299, 500) * size, random.integers(0, 400, 500) * size
        to[-1] += shift
        for dst, src in zip(to, at, strict=True):
            expected[4 + dst : 4 + dst + size] = source[src : src + size]
        stream.copy_batch(whole[4:-5], source, to, at.astype(np.int32), size)
        for offset in -size, 300 * size, -(1 << 63):
            to[400] = offset
            with raises(IndexError, "piece 400"):
                stream.copy_batch(whole[4:-5], source, to, at, size)
        assert same(whole, expected), (size, shift)
    chain = upload(np.arange(1, 502, dtype=np.int32), device)
    stream.copy_batch(chain, chain, np.arange(1, 501) * 4, np.arange(500) * 4, 4)
    assert same(chain, np.ones(501, np.int32))


@test
def plain_arrays_are_copied_in_the_order_of_the_stream(device):
    stream = weir.Stream(device)
    for count in 1, 1000, 100_000, 3_000_000:
        source, back = numbers(count + 2), np.zeros(count + 2, np.int32)
        tensor = upload(back, device)
        stream.copy(tensor[1:-1], source[2:])
        stream.copy(back[:-2], tensor[1:-1])
        assert np.array_equal(back[:-2], source[2:]) and not back[-2:].any()
    array, tensor = np.zeros(8, np.int32), upload(np.arange(8, dtype=np.int32), device)
    result = upload(array, device)
    keep_busy(stream, 0.05)
    stream.copy(weir.from_dlpack(array), tensor)
    stream.copy(result, array)
    assert same(result, np.arange(8, dtype=np.int32))


@test
def a_batch_takes_lists_of_tensors(device):
    stream = weir.Stream(device)
    sources = [numbers(3, 2), numbers(0), numbers(5).view(np.uint8), numbers(4, 6)[::-1].T]
    targets = [weir.empty(array.shape, array.dtype, device=device) for array in sources]
    stream.copy_batch(targets, sources)
    assert all(map(same, targets, sources))
    with raises(ValueError, "4 destinations for 2"):
        stream.copy_batch(targets, sources[:2])
    with raises(ValueError, "is 1 destination for 2"):
        stream.copy_batch(targets[:1], sources[:2])
    with raises(ValueError, "pair 1: cannot broadcast"):
        stream.copy_batch(targets[:2], [sources[0], numbers(2)])
    with raises(TypeError, "pair 1: src: expected a tensor"):
        stream.copy_batch(targets[:2], [sources[0], 1])


@test
def pages_follow_tables_of_any_kind(device):
    stream = weir.Stream(device)
    source = numbers(3, 2, 8, 5)
    src = weir.Pages([upload(layer, device) for layer in source], page_axis=1)
    for make in list, np.int32, lambda table: upload(np.int64(table), device):
        expected = np.zeros((3, 6, 2, 5), np.int32)
        result = upload(expected, device)
        dst = weir.Pages([result[0], result[1], result[2]])
        stream.copy_pages(dst, src, make([4, 0, 1]), make([7, 2, -1]), layers=slice(1, None))
        stream.copy_pages(dst, src, src_pages=make([3]), layers=-3)
        stream.copy_pages(dst, src, count=6, layers=slice(0, 0))
        expected[1:, [4, 0]] = source[1:, :, [7, 2]].swapaxes(1, 2)
        expected[0, 0] = source[0, :, 3]
        assert same(result, expected)


@test
def slots_move_between_pages_of_two_sizes(device):
    stream = weir.Stream(device)
    source, result = numbers(6, 4, 3), np.zeros((5, 2, 3), np.int32)
    src = weir.Pages(upload(source, device), slot_axis=1)
    dst = weir.Pages(result, slot_axis=1)
    assert (src.page_count, src.slots_per_page, len(src.layers)) == (6, 4, 1)
    stream.copy_pages(dst, src, [3, 0], [5], count=3)
    stream.copy_pages(dst, src, dst_slots=[9], src_slots=[6])
    stream.synchronize()
    expected = np.zeros((10, 3), np.int32)
    expected[[6, 7, 0, 9]] = source.reshape(24, 3)[[20, 21, 22, 6]]
    assert np.array_equal(result.reshape(10, 3), expected)
    with raises(TypeError, "__dlpack__"):
        weir.Pages([1])
    with raises(IndexError, "cannot move 5"):
        stream.copy_pages(dst, src, [0, 1, 2], [5], count=5)
    with raises(ValueError, "without a count"):
        stream.copy_pages(dst, src, [0], [5])
    with raises(IndexError):
        stream.copy_pages(dst, src, [0, 1], [6])


@test
def pages_may_be_plain_arrays(device):
    source, result = numbers(6, 4), np.zeros((2, 4), np.int32)
    weir.Stream(device).copy_pages(result, source, src_pages=[5, 1])
    assert np.array_equal(result, source[[5, 1]])


@test
def memory_is_pinned_where_it_is(device):
    array = numbers(300, 20)
    pinned = weir.pin(array[::-1], device)
    assert (pinned.memory, pinned.data_ptr()) == ("pinned", array[::-1].ctypes.data)
    assert weir.pin(pinned, device) is pinned
    assert same(upload(pinned, device), array[::-1])


@test
def a_mapped_file_stays_mapped_while_it_is_pinned(device):
    def closes(mapping):
        try:
            mapping.close()
        except BufferError:
            return False
        return True

    array = numbers(1024)
    with tempfile.TemporaryFile() as file:
        array.tofile(file)
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    pinned = weir.pin(mapping, device).view("int32")
    assert same(upload(pinned, device), array)
    assert not closes(mapping)
    del pinned
    eventually(lambda: closes(mapping))


@test
def the_two_sides_have_their_own_layers_and_strided_tables(device):
    stream = weir.Stream(device)
    source, expected = numbers(2, 4, 3), np.zeros((5, 6, 3), np.int32)
    result, pairs = upload(expected, device), upload(np.int32([[5, 0], [1, 3], [2, 2]]), device)
    dst = weir.Pages([result[layer] for layer in range(5)])
    stream.copy_pages(dst, list(source), pairs[:, 0], pairs[::-1, 1], dst_layers=slice(2, 4))
    stream.copy_pages(dst, list(source), [0], [1], dst_layers=0, src_layers=-1)
    expected[2:4, [5, 1, 2]] = source[:, [2, 3, 0]]
    expected[0, 0] = source[1, 1]
    stream.copy_pages([result[4]] * 2, list(source), [3], [0])
    expected[4, 3] = source[1, 0]
    assert same(result, expected)
    with raises(ValueError, "use dst_layers"):
        stream.copy_pages(dst, list(source), [0], [0], layers=0)
    with raises(ValueError, "2 layers cannot go to 5"):
        stream.copy_pages(dst, list(source), [0], [0])


@test
def mistakes_name_their_argument():
    need_whole_dlpack()
    stream, x, y = weir.Stream("host"), numbers(4, 2), np.zeros((4, 2), np.int32)
    for table in [False, True], [np.False_], bytes(8), bytearray(8), memoryview(bytes(8)), 1:
        with raises(TypeError, "dst_pages: "):
            stream.copy_pages(y, x, table, [0, 1])
    with raises(TypeError, "sizes: expected an integer, not a boolean"):
        stream.copy_batch(y, x, 0, 0, True)
    with raises(OverflowError, f"src_pages: entry 1: {2**70} does not fit"):
        stream.copy_pages(y, x, [0, 1], [0, 2**70])
    with raises(IndexError, f"src_slots: entry 0 is {2**64 - 2}"):
        stream.copy_pages(y, x, [0], src_slots=np.uint64([2**64 - 2]))
    with raises(TypeError, "layers: expected an index or a slice"):
        stream.copy_pages(y, x, layers=[0])
    with raises(ValueError, "count: -1 must not"):
        stream.copy_pages(y, x, count=-1)
    with raises(TypeError, "max_bytes_per_second: "):
        stream.copy(y, x, max_bytes_per_second=1e9)
    with raises(ValueError, "max_multiprocessors: -1 must not"):
        stream.copy(y, x, max_multiprocessors=-1)
    with raises(ValueError, "dst: <weir.Tensor int32(4, 2) on host> is read-only"):
        stream.copy(np.broadcast_to(y, y.shape), x)
    assert not y.any()
    names = [weir.empty(1, dtype, device="host").dtype for dtype in (float, int, "f4", "<u2")]
    assert names == ["float64", "int64", "float32", "uint16"]


@test
def a_fill_takes_any_strides(device):
    need_whole_dlpack()
    stream = weir.Stream(device)
    for dtype, value in ("int32", -5), ("uint8", 255.0), ("bool", 2), ("complex128", 1 - 2j):
        expected = np.zeros((5, 7), dtype)
        tensor = upload(expected, device)
        stream.fill(tensor[::-2, 1:6].T, value)
        expected[::-2, 1:6] = value
        assert same(tensor, expected)
    for dtype, value in ("uint8", 256), ("int8", 0.5), ("float16", 1e5), ("float8_e4m3fn", np.inf):
        with raises(ValueError, f"{dtype} cannot hold"):
            stream.fill(weir.empty(1, dtype, device=device), value)
    with raises(TypeError, "must be a number"):
        stream.fill(tensor, "1")


@test
def memory_goes_back_to_the_cache_and_from_there_to_the_driver(gpu):
    if "stand-in" not in gpu.product:
        raise Skip("other processes change a card's free memory")
    weir.empty_cache()
    before = gpu.free_memory
    size = gpu.total_memory - before + (8 << 20)  # It fits in no allocation that is still in use.
    weir.empty(size, "uint8", device=gpu)
    assert gpu.free_memory < before
    weir.empty_cache(gpu)
    assert gpu.free_memory >= before


@test
def a_second_pin_keeps_the_first(device):
    array = numbers(300, 20)
    pinned = weir.pin(array, device)
    pinned = weir.pin(array, device)
    weir.empty_cache()
    assert weir.from_dlpack(array).memory == ("device" if device.backend == "host" else "pinned")
    assert same(upload(pinned.T, device), array.T)


finish()
