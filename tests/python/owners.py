"""What PyTorch, NumPy and JAX do to their tensors, and what they have to learn of weir's work."""

import gc
import os
import weakref

from harness import (
    assert_busy,
    eventually,
    finish,
    keep_busy,
    need,
    need_for_all,
    raises,
    test,
    weir,
)

np = need_for_all("numpy")
os.environ["JAX_PLATFORMS"] = "cpu"

SIZE = 1024
IDENTITY = "HloModule m\nENTRY e {\n x = f32[1024] parameter(0)\n ROOT y = f32[1024] copy(x)\n}"
OVERWRITE = """HloModule m, input_output_alias={ {}: (0, {}, may-alias) }
ENTRY e {
  x = f32[1024] parameter(0)
  y = f32[1024] parameter(1)
  zero = s32[] constant(0)
  ROOT z = f32[1024] dynamic-update-slice(x, y, zero)
}"""


def sevens():
    return np.full(SIZE, 7, np.float32)


def pin(x):
    return weir.pin(x, "host")


def view_of_import(x):
    return weir.from_dlpack(x)[None][0]


def layer_of_pages(x):
    return weir.Pages(x).layers[0]


def plain(x):
    return x


IMPORTS = [weir.from_dlpack, view_of_import, pin, layer_of_pages]


def copy(stream, dst):
    stream.copy(dst, sevens())


def copy_pieces(stream, dst):
    stream.copy_batch(dst, sevens(), 0, 0, 4 * SIZE)


def copy_pairs(stream, dst):
    stream.copy_batch([dst], [sevens()])


def copy_pages(stream, dst):
    stream.copy_pages(dst, sevens())


def copy_described_pages(stream, dst):
    stream.copy_pages(weir.Pages(dst), sevens())


def fill(stream, dst):
    stream.fill(dst, 7)


def run_into(stream, dst):
    stream.run(weir.compile(IDENTITY, "host"), sevens(), out=dst)


def run_in_place(stream, dst):
    stream.run(weir.compile(OVERWRITE, "host"), dst, sevens())


def declare(stream, dst):
    stream.record_use(writes=[dst])


WRITES = [copy, copy_pieces, copy_pairs, copy_pages, copy_described_pages, fill, run_into]


def assign_data(_, module):
    module.weight.data = module.weight.data.clone()


def halve(_, module):
    module.half()


def convert(torch, module):
    module.to(torch.float64)


def set_anew(torch, module):
    with torch.no_grad():
        module.weight.set_(torch.zeros(3))


def swap(torch, module):
    torch.utils.swap_tensors(module.weight, torch.nn.Parameter(torch.zeros(3)))


@test(over=[(change,) for change in (assign_data, halve, convert, set_anew, swap)])
def an_import_keeps_its_bytes_after(change):
    torch, stream = need("torch"), weir.Stream("host")
    for take in *IMPORTS, weir.Pages:
        module = torch.nn.LayerNorm(SIZE)
        storage = torch.multiprocessing.reductions.StorageWeakRef(module.weight.untyped_storage())
        taken = take(module.weight)
        change(torch, module)
        gc.collect()
        assert not storage.expired(), take
        others, result = [torch.zeros(SIZE) for _ in range(16)], np.zeros(SIZE, np.float32)
        stream.copy_pages(result, taken)
        stream.copy_pages(taken, sevens())
        assert (result == 1).all() and not any(other.any() for other in others)
        del taken
        eventually(storage.expired)


def free_storage(x):
    x.untyped_storage().resize_(0)


def grow(x):
    x.resize_(SIZE << 10)


def shrink_storage(x):
    x.untyped_storage().resize_(8)


@test(over=[(change,) for change in (free_storage, grow, shrink_storage)])
def each_use_raises_after(change):
    torch, stream = need("torch"), weir.Stream("host")
    for take in IMPORTS:
        x = torch.zeros(SIZE)
        taken, pages = take(x), weir.Pages(x)
        change(x)
        for write in *WRITES, run_in_place, declare:
            with raises(BufferError, "storage"):
                write(stream, taken)
        for use in np.from_dlpack, weir.Tensor.data_ptr, pin, weir.Pages:
            with raises(BufferError, "storage"):
                use(taken)
        for source in taken, pages:
            with raises(BufferError, "storage"):
                stream.copy_pages(sevens(), source)
        with raises(BufferError, "storage"):
            weir.from_dlpack(taken, copy=True)


@test(over=[(change,) for change in (free_storage, grow, shrink_storage)])
def queued_work_keeps_its_bytes_after(change):
    torch, stream, source = need("torch"), weir.Stream("host"), weir.from_dlpack(sevens())
    for take in IMPORTS:
        x, result = torch.ones(SIZE), weir.empty(SIZE, "float32", device="host")
        taken = take(x)
        keep_busy(stream)
        stream.copy(result, taken)
        stream.copy(taken, source)
        del taken
        change(x)
        others = [torch.zeros(SIZE) for _ in range(64)]
        assert_busy(stream)
        stream.synchronize()
        assert (np.asarray(result) == 1).all() and not any(other.any() for other in others)


@test
def an_import_keeps_bytes_that_move_to_shared_memory():
    array = sevens()
    x, is_alive = need("torch").from_numpy(array), weakref.ref(array)
    imported = weir.from_dlpack(x)
    del array
    x.share_memory_()
    assert is_alive() is not None
    with raises(BufferError, "storage"):
        copy(weir.Stream("host"), imported)
    del imported
    gc.collect()
    eventually(lambda: is_alive() is None)


def is_mapped(address):
    with open("/proc/self/maps") as maps:
        ranges = [line.split()[0].split("-") for line in maps]
    return any(int(start, 16) <= address < int(end, 16) for start, end in ranges)


@test
def a_freed_storage_goes_with_its_last_import():
    x = need("torch").empty(1 << 28, dtype=need("torch").uint8)
    address, imports = x.data_ptr() + (1 << 20), [weir.from_dlpack(x) for _ in range(2)]
    free_storage(x)
    while imports:
        assert is_mapped(address)
        imports.pop()
    eventually(lambda: not is_mapped(address))


@test
def numpy_cannot_resize_an_array_that_is_in_use():
    stream = weir.Stream("host")
    for take in IMPORTS:
        array = np.zeros(2 * SIZE, np.float32)
        keep_busy(stream)
        stream.fill(take(np.lib.stride_tricks.as_strided(array[SIZE:])), 7)
        with raises(ValueError, "cannot resize"):
            try:
                array.resize(8, refcheck=False)
            finally:
                assert_busy(stream)
        stream.synchronize()
        eventually(lambda array=array: weakref.getweakrefcount(array) == 0)
        array.resize(SIZE + 1, refcheck=False)
        assert array[-2:].tolist() == [0, 7]


@test
def tensors_without_storage_are_refused():
    torch = need("torch")

    class Wrapper(torch.Tensor):
        __torch_function__ = torch._C._disabled_torch_function_impl

        @classmethod
        def __torch_dispatch__(cls, *_):
            return NotImplemented

    wrapper = torch.Tensor._make_wrapper_subclass(Wrapper, (SIZE,), (1,), storage_offset=1 << 20)
    freed, shrunk = torch.zeros(2 * SIZE)[SIZE:], torch.zeros(2 * SIZE)[SIZE:]
    free_storage(freed)
    shrink_storage(shrunk)
    for tensor in wrapper, freed, shrunk, torch.empty(SIZE, device="meta"):
        for use in weir.from_dlpack, lambda x: weir.Stream("host").copy(sevens(), x):
            with raises(BufferError, "storage"):
                use(tensor)
    with raises(BufferError, "Wrapper has no storage"):
        weir.from_dlpack(wrapper)
    with raises(BufferError, "no storage"):
        weir.from_dlpack(freed.__dlpack__())


@test(over=[(write,) for write in (*WRITES, run_in_place, declare)])
def autograd_sees_a(write):
    torch, stream = need("torch"), weir.Stream("host")
    for take in plain, *IMPORTS:
        weight, saved = torch.ones(SIZE, requires_grad=True), torch.full((SIZE,), 2.0)
        taken = take(saved[:])
        loss = (weight * saved).sum()
        stream.copy(sevens(), taken)
        loss.backward(retain_graph=True)
        write(stream, taken)
        with raises(RuntimeError, "modified by an inplace operation"):
            loss.backward()


@test
def autograd_sees_a_call_that_failed_in_weir():
    x = need("torch").zeros(4, 2)
    version = x._version
    with raises(IndexError, "entry 1 is 4"):
        weir.Stream("host").copy_pages(x, x.clone(), [0, 4], [0, 1])
    assert x._version > version


@test
def a_tensor_without_the_exchange_table_is_as_safe():
    torch, stream = need("torch"), weir.Stream("host")

    class Older(torch.Tensor):
        __dlpack_c_exchange_api__ = None
        __torch_function__ = torch._C._disabled_torch_function_impl

    x = torch.zeros(SIZE, requires_grad=True).as_subclass(Older)
    imported, version = weir.from_dlpack(x), x._version
    copy(stream, x)
    assert x._version > version and (np.asarray(imported) == 7).all()
    free_storage(x)
    with raises(BufferError, "storage"):
        copy(stream, imported)


@test
def inference_tensors_are_written():
    torch = need("torch")
    with torch.inference_mode():
        x = torch.zeros(SIZE)
    for take in plain, *IMPORTS:
        copy(weir.Stream("host"), take(x))
    assert (x == 7).all()


@test(over=[(write,) for write in (*WRITES, declare)])
def a_jax_array_refuses_a(write):
    x = need("jax.numpy").zeros(SIZE, np.float32)
    for take in plain, *IMPORTS:
        with raises(ValueError, "JAX arrays are immutable"):
            write(weir.Stream("host"), take(x))
    assert weir.from_dlpack(x).readonly and not np.asarray(weir.from_dlpack(x)).flags.writeable
    assert not x.any()


@test
def a_run_leaves_donated_arrays_alone():
    stream, program = weir.Stream("host"), weir.compile(OVERWRITE, "host")
    for library in "numpy", "jax.numpy":
        x = need(library).zeros(SIZE, np.float32)
        (result,) = stream.run(program, x, sevens())
        assert (np.asarray(result) == 7).all() and not x.any()


@test(over=[(plain,), (view_of_import,), (weir.Pages,)])
def jax_donates_an_array_once_it_has_been_read_as(take):
    jax, stream = need("jax"), weir.Stream("host")
    increment = jax.jit(lambda x: x + 1, donate_argnums=0)
    result, skipped = weir.empty(SIZE, "float32", device="host"), 0
    for wait in [stream.synchronize, result.synchronize] * 20:
        x = increment(jax.numpy.zeros(SIZE, np.float32)).block_until_ready()
        keep_busy(stream, 0.001)
        stream.copy_pages(result, take(x))
        wait()
        increment(x)
        skipped += not x.is_deleted()
    assert skipped <= (0 if take is plain else 2)  # A loaded machine can starve weir's threads.


@test
def pages_keep_the_waits_of_plain_tensors(device):
    stream = weir.Stream(device)
    dst, src = np.zeros(SIZE, np.float32), sevens()
    for plain_side in 0, 1:
        sides = [weir.from_dlpack(dst), weir.from_dlpack(src)]
        sides[plain_side] = (dst, src)[plain_side]
        pages = [weir.Pages(side) for side in sides]
        keep_busy(stream)
        earlier = stream.record_event()
        stream.copy_pages(*pages)
        assert earlier.query() and (dst == 7).all()
    keep_busy(stream)
    stream.copy_pages(*(weir.Pages(each.layers) for each in pages))
    assert_busy(stream)


@test
def integers_of_torch_are_lists_only_if_they_have_an_axis():
    torch, stream = need("torch"), weir.Stream("host")
    x, y = torch.arange(32, dtype=torch.uint8), torch.zeros(32, dtype=torch.uint8)
    stream.copy_batch(y, x, torch.tensor([0, 8]), torch.tensor([16, 24]), torch.tensor(8))
    assert y.tolist() == [*range(16, 32), *[0] * 16]
    tensor = weir.from_dlpack(x.reshape(4, 8))
    assert tensor[torch.tensor(1)].shape == (8,)
    for key in torch.tensor([0]), torch.tensor(True):
        with raises(TypeError, "expected an integer"):
            tensor[key]
    mask = list(torch.tensor([False, True]))
    with raises(TypeError, "dst_pages: entry 0: expected an integer, not a boolean"):
        stream.copy_pages(y, x, mask, mask)


@test
def an_operand_is_safe_from_torch():
    torch, stream = need("torch"), weir.Stream("host")
    text = """HloModule m
    ENTRY e {
      x = f32[2] parameter(0)
      c = f32[2] constant({5, 1})
      ROOT y = f32[2] custom-call(x, c), custom_call_target="f"
    }"""

    def add(_, x, c, out):
        x, c = torch.from_dlpack(x).add_(1), torch.from_dlpack(c[:]).add_(1)
        return torch.add(x, c, out=torch.from_dlpack(out))

    program, x = weir.compile(text, "host", calls={"f": add}), np.float32([1, 2])
    for _ in range(2):
        assert np.asarray(stream.run(program, x)[0]).tolist() == [8, 5]
    assert x.tolist() == [1, 2]


finish()
