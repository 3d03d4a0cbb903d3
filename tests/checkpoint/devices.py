"""Loading into the tensors of each device, and saving from them."""

import contextlib
import io
import sys
import time
from unittest import mock

from common import (
    checkpoint,
    finish,
    new_file,
    new_folder,
    np,
    on,
    raises,
    random,
    same,
    test,
    values,
    weir,
)
from harness import need_whole_dlpack

ARRAYS = {
    "odd": random(3, dtype="u1"),
    "matrix": random(64, 96),
    "scalar": np.array(7.5),
    "empty": random(0, 4),
    "ids": random(5, 2, dtype="i8"),
    "half": random(700, 1030, dtype="f2"),
}


def zeros_like(device, arrays):
    return {name: on(device, np.zeros_like(array)) for name, array in arrays.items()}


@test
def an_open_checkpoint_is_a_source(device):
    need_whole_dlpack()
    opened = checkpoint.open(new_file(ARRAYS))
    assert list(opened) == list(ARRAYS) and opened.metadata == {}
    part = opened["matrix"][3:50:2, ::-1].T
    assert part.memory == "file" and part.readonly and part.data_ptr() == 0
    del opened
    dst, stream = weir.empty(part.shape, "float32", device=device), weir.Stream(device)
    stream.copy(dst, part)
    stream.synchronize()
    np.testing.assert_array_equal(values(dst), ARRAYS["matrix"][3:50:2, ::-1].T)
    np.testing.assert_array_equal(np.asarray(part), values(dst))
    with raises(ValueError, "read-only"):
        stream.copy(part, dst)
    with raises(BufferError, "it is in a file"):
        np.from_dlpack(part, copy=False)


@test
def tensors_of_any_layout_are_filled(device):
    into = zeros_like(device, ARRAYS)
    whole = on(device, np.zeros((100, 128), "f4"))
    into["matrix"] = whole[2:98, ::2].T
    into["ids"] = np.zeros_like(ARRAYS["ids"])
    assert checkpoint.load(new_file(ARRAYS), into) == ([], [])
    same(into, ARRAYS)
    assert not values(whole)[:, 1::2].any()


@test
def new_tensors_are_made(device):
    tensors = checkpoint.load(new_file(ARRAYS).parent, device=device)
    assert all(each.device is device and each.memory == "device" for each in tensors.values())
    same(tensors, ARRAYS)


@test
def many_tensors_load_in_several_chunks(device):
    data = random(1500, 3500)
    tensors = {str(i): on(device, np.zeros(3500 - i % 7, "f4")) for i in range(1500)}
    rows = {name: data[int(name), : len(tensor)] for name, tensor in tensors.items()}
    path = new_folder() / "many.safetensors"
    checkpoint.save(path, rows)
    checkpoint.load(path, tensors)
    same(tensors, rows)


@test(over=[(0,), (3,)])
def a_rank_takes_its_rows_and_columns(device, rank):
    arrays = {"up": random(64, 32), "down": random(32, 1024), "unused": random(2)}

    def select(name, tensor):
        if name == "unused":
            return None
        part = tensor[16 * rank :][:16] if name == "up" else tensor[:, 256 * rank :][:, :256]
        return f"mlp.{name}", part

    expected = dict(select(name, arrays[name]) for name in ("up", "down"))
    into = zeros_like(device, expected)
    checkpoint.load(new_file(arrays), into, select=select)
    same(into, expected)


@test
def floats_are_converted(device):
    kinds = [(a, b) for a in ("f8", "f4", "f2") for b in ("f8", "f4", "f2")]
    arrays = {a + b: random(33, 50, dtype=a) for a, b in kinds} | {"long": random(5 << 20)}
    expected = {a + b: arrays[a + b].astype(b) for a, b in kinds}
    expected["long"] = arrays["long"].astype("f2")
    into = zeros_like(device, expected)
    into["f2f4"] = on(device, np.zeros((50, 33), "f4")).T
    checkpoint.load(new_file({"odd": ARRAYS["odd"]} | arrays), into, strict=False)
    same(into, expected)


@test
def integers_are_converted_only_on_request(device):
    path = new_file({"w": random(9, dtype="i1")})
    into = {"w": on(device, np.zeros(9, "f4"))}
    with raises(ValueError, "w: int8 in the checkpoint becomes float32 only with convert=True"):
        checkpoint.load(path, into)
    checkpoint.load(path, into, convert=True)
    same(into, {"w": random(9, dtype="i1").astype("f4")})
    with raises(ValueError, "cannot be converted to int32"):
        checkpoint.load(path, {"w": np.zeros(9, "i4")}, convert=True)


@test
def all_that_does_not_fit_is_reported_first(device):
    path = new_file(ARRAYS)
    zeros = {"odd": np.zeros(3, "u1"), "matrix": np.zeros((96, 64), "f4"), "new": np.zeros(1)}
    into = zeros_like(device, zeros)
    shape = "matrix: the shape is (64, 96) in the checkpoint, but (96, 64) here"
    for text in (
        shape,
        "missing from the checkpoint: new",
        "only in the checkpoint: scalar, empty",
    ):
        with raises(ValueError, text):
            checkpoint.load(path, into)
    with raises(ValueError, shape):
        checkpoint.load(path, into, strict=False)
    with raises(ValueError, "ids: it is read-only"):
        checkpoint.load(
            path, {"odd": into["odd"], "ids": checkpoint.open(path)["ids"]}, strict=False
        )
    same(into, zeros)
    del into["matrix"]
    unmatched = checkpoint.load(path, into, strict=False)
    assert unmatched.missing == ["new"] and unmatched.unexpected == list(ARRAYS)[1:]
    same(into, {"odd": ARRAYS["odd"], "new": zeros["new"]})


@test
def tied_weights_load_once(device):
    table = on(device, np.zeros((8, 4), "f4"))
    counts = []
    checkpoint.load(new_file({"table": random(8, 4)}), {"table": table, "head": table.T})
    same({"": table}, {"": random(8, 4)})
    path = new_file({"head": random(8, 4, seed=1), "table": random(8, 4, seed=2)})
    checkpoint.load(path, {"table": table, "head": table[:]}, progress=lambda *c: counts.append(c))
    same({"": table}, {"": random(8, 4, seed=1)})
    assert counts == [(128, 128)]


@test(over=[(None, True), (20000, True), (None, False), (20000, False)])
def strided_tensors_are_saved(device, shard_bytes, wait):
    tensors = {name: on(device, array) for name, array in ARRAYS.items()}
    expected = ARRAYS | {"view": ARRAYS["half"][::-3, 5:].T, "host": random(4, 4).T}
    tensors |= {"view": tensors["half"][::-3, 5:].T, "host": random(4, 4).T}
    folder = new_folder()
    future = checkpoint.save(folder, tensors, {"é": "1"}, shard_bytes=shard_bytes, wait=wait)
    stream = weir.Stream(device)
    stream.fill(tensors["half"], 0)
    stream.synchronize()
    assert future is None if wait else future.result() is None
    assert (folder / "model.safetensors.index.json").exists() == bool(shard_bytes)
    opened = checkpoint.open(folder)
    assert opened.metadata == {"é": "1"}
    same(opened, expected)


@test
def a_file_is_a_tier_of_pages(device):
    cache, back = on(device, random(2, 6, 500)), on(device, np.zeros((2, 6, 500), "f4"))
    with (new_folder() / "pages").open("w+b") as file:
        disk = weir.from_file(file, 2 * 9 * 2000).view("float32").reshape(2, 9, 500)
    stream = weir.Stream(device)
    stream.copy_pages([disk[0], disk[1]], [cache[0], cache[1]], [8, 2], [1, 4])
    stream.copy_pages([back[0], back[1]], [disk[0], disk[1]], [0, 5], [2, 8])
    stream.synchronize()
    np.testing.assert_array_equal(values(back)[:, [0, 5]], random(2, 6, 500)[:, [4, 1]])


REVERSAL = """HloModule reversal
ENTRY main {
  rows = f32[64,96] parameter(0)
  ROOT reversed = f32[64,96] reverse(rows), dimensions={0}
}
"""


@test
def a_program_takes_a_file_as_its_input_and_output(device):
    with (new_folder() / "result").open("w+b") as file:
        result = weir.from_file(file, 64 * 96 * 4).view("float32").reshape(64, 96)
    stream, rows = weir.Stream(device), checkpoint.open(new_file(ARRAYS))["matrix"]
    stream.run(weir.compile(REVERSAL, device), rows, out=result)
    np.testing.assert_array_equal(np.asarray(result), ARRAYS["matrix"][::-1])


@test
def a_file_that_is_cut_during_a_load_is_named(device):
    path = new_file(ARRAYS)

    def cut(name, tensor):
        with path.open("r+b") as file:
            file.truncate(9000)
        return name, tensor

    into = zeros_like(device, ARRAYS)
    with raises(OSError, f'cannot read "{path}" at offset'):
        checkpoint.load(path, into, select=cut)
    checkpoint.load(new_file(ARRAYS), into)
    checkpoint.save(path, into)
    same(checkpoint.open(path), ARRAYS)


@test
def a_tensor_whose_writer_failed_is_not_saved(device):
    good, cut = new_file(ARRAYS), new_file({"w": np.ones(9000, "u1")})
    source = checkpoint.open(cut)["w"]
    with open(cut, "r+b") as file:
        file.truncate(100)
    stream, broken = weir.Stream(device), weir.empty(9000, "uint8", device=device)
    stream.copy(broken, source)
    with raises(OSError, f'cannot read "{cut}" at offset'):
        checkpoint.save(good, {"w": broken})
    same(checkpoint.open(good), ARRAYS)
    stream.clear_failure()
    stream.fill(broken, 7)
    checkpoint.save(good, {"w": broken})
    same(checkpoint.open(good), {"w": np.full(9000, 7, "u1")})


@test
def wrong_arguments_are_refused():
    path = new_file(ARRAYS)
    with raises(TypeError, "either tensors to fill or a device"):
        checkpoint.load(path)
    with raises(TypeError, "expected a mapping"):
        checkpoint.load(path, [np.zeros(1)])
    with raises(TypeError, "odd: expected a tensor"):
        checkpoint.load(path, {"odd": 3})
    with raises(TypeError, "not (name, view) or None"):
        checkpoint.load(path, device="host", select=lambda name, tensor: tensor)
    with raises(ValueError, "gave the name 'w' twice"):
        checkpoint.load(path, device="host", select=lambda name, tensor: ("w", tensor))
    with raises(TypeError, "z: the safetensors format has no type for complex128"):
        checkpoint.save(path, {"z": np.zeros(1, "c16")})
    with raises(TypeError, "must be strings"):
        checkpoint.save(path, {}, {"step": 3})
    with raises(ValueError, "cannot be the name"):
        checkpoint.save(path, {"__metadata__": np.zeros(1)})
    same(checkpoint.open(path), ARRAYS)


@test(over=[(True, None, True), (True, False, False), (False, None, False)])
def a_long_load_shows_progress_on_a_terminal(is_terminal, progress, shown):
    path, screen = new_file(ARRAYS), io.StringIO()
    screen.isatty = lambda: is_terminal
    clock = mock.patch.object(time, "monotonic", iter(range(99)).__next__)
    with contextlib.redirect_stderr(screen), clock:
        checkpoint.load(path, device="host", progress=progress)
    assert ("model.safetensors: 0.0 of 0.0 GB" in screen.getvalue()) == shown


@test
def no_framework_is_imported():
    assert not {"torch", "jax", "safetensors"} & sys.modules.keys()


finish()
