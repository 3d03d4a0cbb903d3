"""Compiling and running HLO text."""

import gc
import weakref

from harness import SOURCE, finish, need_for_all, need_whole_dlpack, raises, test, weir

np = need_for_all("numpy")

DOUBLE = """HloModule double
ENTRY main {
  x = f32[2,3] parameter(0)
  y = f32[2,3] custom-call(x), custom_call_target="twice"
  minus = f32[2,3] negate(y)
  ROOT z = f32[3,2] transpose(minus), dimensions={1,0}
}"""

UPDATE = """HloModule update, input_output_alias={ {}: (0, {}, may-alias) }
ENTRY main {
  x = s32[2,3] parameter(0)
  row = s32[1,3] parameter(1)
  i = s32[] parameter(2)
  zero = s32[] constant(0)
  ROOT y = s32[2,3] dynamic-update-slice(x, row, i, zero)
}"""

TWICE = """HloModule twice
ENTRY main {
  x = s32[4] parameter(0)
  a = s32[4] copy(x)
  b = s32[4] reverse(x), dimensions={0}
  ROOT both = (s32[4], s32[4]) tuple(a, b)
}"""


def download(tensor):
    return np.from_dlpack(weir.from_dlpack(tensor, device="host"))


def on_the_host(function):
    return lambda stream, x, out: stream.copy(out, function(download(x)))


@test(over=[("dynamic_trip_count",), ("gather_pages",), ("layout_changes",), ("stream_from_host",)])
def results_are_those_of_jax(device, case):
    folder = SOURCE / "tests/data" / case
    inputs, expected = (
        [np.load(p) for p in sorted(folder.glob(f"{k}*.npy"))] for k in ("in", "out")
    )
    program = weir.compile((folder / "optimized.hlo").read_text(), device)
    assert program.inputs == [(array.shape, array.dtype.name) for array in inputs]
    stream = weir.Stream(device)
    results = stream.run(program, *inputs)
    out = [np.zeros_like(array, order="F") for array in expected]
    returned = stream.run(program, *(array.copy(order="F") for array in inputs), out=out)
    for result, given, same, right in zip(results, out, returned, expected, strict=True):
        assert download(result).tobytes() == given.tobytes() == right.tobytes()
        assert same is given


@test
def an_aliased_input_is_updated_in_place(device):
    program = weir.compile(UPDATE.encode(), device, in_order=True)
    x = np.zeros((3, 2), np.int32).T
    stream, others = weir.Stream(device), (np.int32([[1, 2, 3]]), np.array(1, np.int32))
    (y,) = stream.run(program, x, *others)
    assert download(y).tolist() == [[0, 0, 0], [1, 2, 3]] and not x.any()
    imported = weir.from_dlpack(x)
    (y,) = stream.run(program, imported, *others)
    assert y is imported and x.tolist() == [[0, 0, 0], [1, 2, 3]]
    assert (program.outputs, program.device) == ([], device)
    assert program.explain()


@test
def what_computes_calls_python(device):
    calls = {"twice": on_the_host(lambda x: 2 * x), "minus": on_the_host(np.negative)}
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    stream = weir.Stream(device)
    on_device = weir.from_dlpack(x, device=device)
    (z,) = stream.run(weir.compile(DOUBLE, device, calls=calls), on_device)
    assert np.array_equal(download(z), -2 * x.T)
    with raises(ZeroDivisionError):
        stream.run(weir.compile(DOUBLE, device, calls=calls | {"y": lambda *_: 1 / 0}), on_device)


@test
def a_cycle_through_a_function_is_collected():
    class Model:
        def call(self, *_):
            pass

    model = Model()
    model.program = weir.compile(DOUBLE, "host", calls=dict.fromkeys(["y", "minus"], model.call))
    gone = weakref.ref(model)
    del model
    gc.collect()
    assert gone() is None


@test
def mistakes_are_named():
    stream, program = weir.Stream("host"), weir.compile(UPDATE, "host")
    x, row, i = np.zeros((2, 3), np.int32), np.zeros((1, 3), np.int32), np.array(1, np.int32)
    with raises(ValueError):
        weir.compile(b"HloModule \xff {", "host")
    for text in "minus", "`calls` has no function for it":
        with raises(NotImplementedError, text):
            weir.compile(DOUBLE, "host", calls={"twice": print})
    with raises(TypeError, "calls['minus'] is 3"):
        weir.compile(DOUBLE, "host", calls={"twice": print, "minus": 3})
    with raises(TypeError, "calls maps names"):
        weir.compile(DOUBLE, "host", calls=[print])
    with raises(TypeError, "3 inputs, not 2"):
        stream.run(program, x, row)
    with raises(TypeError, "0 outputs, not 1: a result that is an alias of an input, as of 'x'"):
        stream.run(program, x, row, i, out=x)
    with raises(ValueError, "input 1: 'row' must be int32(1, 3)"):
        stream.run(program, x, x, i)
    for parameters in [1], np.array([1], np.int32), np.array([1], np.int64):
        with raises(ValueError, "parameter"):
            stream.run(program, x, row, i, parameters=parameters)
    with raises(TypeError, "Executable"):
        stream.run(UPDATE)
    with raises(TypeError, "input 2: expected a tensor"):
        stream.run(program, x, row, 1)
    with raises(TypeError, "takes 1 input, not 0"):
        stream.run(weir.compile(TWICE, "host"))
    with raises(ValueError, "not a file's name"):
        weir.compile("f.hlo", "host")


@test
def all_that_calls_lacks_or_has_in_vain_is_listed():
    both = "2 functions in all:\n  y: custom-call of twice, line 4\n  minus: negate, line 5"
    with raises(NotImplementedError, both):
        weir.compile(DOUBLE, "host")
    with raises(NotImplementedError, "line 5\nAnd these keys of `calls` are neither"):
        weir.compile(DOUBLE, "host", calls={"twice": print, "negate": print})
    with raises(ValueError, "an instruction that computes: ['z', 3]"):
        weir.compile(DOUBLE, "host", calls=dict.fromkeys(["y", "twice", "minus", "z", 3], print))

    converts = """HloModule converts
    ENTRY main {
      p = pred[4] parameter(0)
      mask = f32[4] convert(p)
      ROOT e = f32[4] exponential(mask)
    }"""
    with raises(NotImplementedError, "1 function in all:\n  e: exponential"):
        weir.compile(converts, "host")
    with raises(NotImplementedError, "in all:\n  mask: convert, line 4\n  e: exponential"):
        weir.compile(converts.replace("pred", "f64"), "host")


@test
def a_function_cannot_write_its_operands_or_return_its_result():
    need_whole_dlpack()
    stream, x = weir.Stream("host"), np.ones((2, 3), np.float32)

    def run(function):
        calls = {"twice": function, "minus": on_the_host(np.negative)}
        return stream.run(weir.compile(DOUBLE, "host", calls=calls), x)[0]

    for take in np.asarray, np.from_dlpack:
        with raises(ValueError, "read-only"):
            run(lambda _, x, _out, take=take: take(x).fill(0))
    with raises(ValueError, "read-only"):
        run(lambda stream, x, out: stream.copy(x, out))
    for lost in np.negative, np.sum, lambda x: x, lambda x: (np.asarray(x) + 1,):
        with raises(TypeError, "returned"):
            run(lambda _, x, _out, lost=lost: lost(np.asarray(x)))
    z = run(lambda _, x, out: np.add(x, x, out=np.asarray(out)))
    assert (np.asarray(z) == -2).all() and (x == 1).all()


@test
def outputs_that_overlap_through_views_are_refused(device):
    stream, program = weir.Stream(device), weir.compile(TWICE, device)
    x, y = np.arange(4, dtype=np.int32), np.zeros(8, np.int32)
    for out in (y[:4], y[3::-1]), (y[::2], y[6::-2]):
        with raises(ValueError, "overlap"):
            stream.run(program, x, out=out)
    assert not y.any()
    stream.run(program, x, out=(y[::2], y[1::2]))
    assert y.tolist() == [0, 3, 1, 2, 2, 1, 3, 0]


finish()
