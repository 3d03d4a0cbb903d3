"""weir.compile takes JAX's own objects, and a run takes and gives what the function does."""

import io
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

from common import assert_same, harness, jax, jax_device, jnp, np, on

test, raises, weir = harness.test, harness.raises, harness.weir
ORDER = np.random.default_rng(0).permutation(40)


def lowered(stage):
    return stage


def compiled(stage):
    return stage.compile()


STAGES = [(lowered,), (compiled,)]


def to_host(results):
    def download(leaf):
        if isinstance(leaf, jax.Array):
            return jax.random.key_data(leaf)
        return np.asarray(weir.from_dlpack(leaf, device="host"))

    return jax.tree.map(download, results)


def bits_of_keys(results):
    def bits(leaf):
        return (
            jax.random.key_data(leaf) if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key) else leaf
        )

    return jax.tree.map(bits, results)


def check(device, stage, function, *args, **kwargs):
    """XLA's optimised modules for a GPU may hold its own kernels, so these are for the CPU."""
    jitted = jax.jit(function)
    with on(weir.Device("host")):
        program = weir.compile(stage(jitted.lower(*args, **kwargs)), device)
        expected = bits_of_keys(jitted(*args, **kwargs))
    assert_same(to_host(weir.Stream(device).run(program, *args, **kwargs)), expected)


@test(over=STAGES)
def a_run_takes_and_gives_what_the_function_does(device, stage):
    jax_device(device)  # Keys are arrays of JAX's.

    def function(state, unused, key, position, fill, *, flag, out):
        table = state["table"][ORDER].at[position].set(fill)
        return {
            "table": table,
            "rest": (key, None, [jnp.where(flag, out, 7), state["small"][::-1]]),
        }

    state = {"table": np.arange(40.0), "small": np.arange(5).astype(jnp.bfloat16)}
    for position, key in ((3, jax.random.key(1)), (np.int64(-1), jax.random.key(2, impl="rbg"))):
        check(device, stage, function, state, np.ones(3), key, position, 0.5, flag=True, out=9)
    check(device, stage, lambda x: x[::-1], jnp.arange(6).astype(jnp.float8_e4m3fn))
    check(device, stage, lambda: None)


@test(over=STAGES)
def the_arguments_that_jax_dropped_are_found(stage):
    arrays = [np.arange(4, dtype=np.int32) + 10 * i for i in range(3)]
    for used in range(3):
        check(weir.Device("host"), stage, lambda *x, used=used: x[used][::-1], *arrays)


@test
def only_large_compiled_constants_need_a_private_name():
    with mock.patch.object(jax.stages.Compiled, "runtime_executable", lambda self: object()):
        check(weir.Device("host"), compiled, lambda x: x[::-1], np.arange(40))
        with on(weir.Device("host")), raises(NotImplementedError, "without .compile()"):
            weir.compile(jax.jit(lambda x: x[ORDER]).lower(np.arange(40)).compile(), "host")
        order = np.random.default_rng(1).permutation(100_000)
        check(weir.Device("host"), lowered, lambda x: x[order], np.arange(100_000))


@test
def a_function_that_xla_cannot_compile_runs():
    def function(unused, x):
        return jax.ffi.ffi_call("twice", x)(x)

    x, calls = np.arange(3.0, dtype=np.float32), {"twice": lambda s, x, out: s.copy(out, x[::-1])}
    program = weir.compile(jax.jit(function).lower(1, x), "host", calls=calls)
    assert np.asarray(weir.Stream("host").run(program, 1, x)).tolist() == [2, 1, 0]
    with raises(ValueError, "keep_unused=True"):
        weir.compile(jax.jit(function).lower(x, x), "host", calls=calls)


@test
def elements_narrower_than_a_byte_are_taken():
    x = jnp.array([-8, -1, 3], jnp.int4)
    program = weir.compile(jax.jit(lambda x: x[::-1].astype(jnp.int8)).lower(x), "host")
    assert np.asarray(weir.Stream("host").run(program, x)).tolist() == [3, -1, -8]


@test
def results_can_be_given_back(device):
    jax_device(device)  # Keys are arrays of JAX's.
    step = jax.jit(
        lambda c, i, key: ({"c": c["c"].at[i].set(i), "i": i + 1}, key), donate_argnums=0
    )
    start, key = {"c": np.zeros(4, np.int32)}, jax.random.key(0)
    stream, program = weir.Stream(device), weir.compile(step.lower(start, 0, key), device)
    first = stream.run(program, start, 1, key)
    second, _ = stream.run(program, {"c": first[0]["c"]}, first[0]["i"], first[1])
    assert second["c"] is first[0]["c"] and not start["c"].any()
    assert to_host(second)["c"].tolist() == [0, 1, 2, 0]
    third, _ = stream.run(program, start, 3, key, out=first)
    assert third["c"] is first[0]["c"] and third["i"] is first[0]["i"]
    assert_same(to_host(third), {"c": np.int32([0, 0, 0, 3]), "i": np.int32(4)})


@test
def mistakes_are_named():
    stream, x = weir.Stream("host"), np.zeros(4, np.int32)
    jitted = jax.jit(lambda x, i, n: x[:n].at[i].set(1), static_argnums=2)
    program = weir.compile(jitted.lower(x, 0, 2), "host")
    assert np.asarray(stream.run(program, x, 1)).tolist() == [0, 1]
    with raises(TypeError, "leave static arguments out"):
        stream.run(program, x, 1, 2)
    with raises(TypeError, "1.5 cannot stand for an argument of int32"):
        stream.run(program, x, 1.5)
    with raises(ValueError, "input 0: 'x"):
        stream.run(program, x[1:], 1)
    with raises(TypeError, "`out` must be"):
        stream.run(program, x, 1, out=[x])
    with raises(TypeError, "jax.jit(f).lower(...)"):
        weir.compile(jitted, "host")


@test
def numpys_bfloat16_goes_both_ways():
    x = np.arange(6).astype(jnp.bfloat16).reshape(2, 3)
    y = np.zeros((3, 2), jnp.bfloat16)
    weir.Stream("host").copy(y, x.T)
    tensor = weir.from_dlpack(y)
    assert tensor.dtype == "bfloat16"
    for_jax = jnp.asarray(tensor)
    assert_same([y, np.asarray(tensor), for_jax], [x.T] * 3)
    y[...] = 0
    assert_same(for_jax, x.T)
    with raises(BufferError):
        weir.from_dlpack(np.zeros(2, "datetime64[s]"))


def line_to_paste(program):
    try:
        weir.compile(program, "host")
    except (ValueError, NotImplementedError) as error:
        return str(error).splitlines()[-1]
    raise AssertionError("it was compiled")


def assert_permutes(text):
    (y,) = weir.Stream("host").run(weir.compile(text, "host"), np.arange(40, dtype=np.int32))
    assert np.array_equal(y, ORDER)


def lower_permutation():
    with on(weir.Device("host")):
        return jax.jit(lambda x: x[ORDER]).lower(np.arange(40))


@test
def the_line_for_elided_constants_works():
    names = {"compiled": lower_permutation().compile()}
    exec(line_to_paste(names["compiled"].as_text()), names)
    assert_permutes(names["text"])


@test
def the_line_for_stablehlo_works():
    bytecode = io.BytesIO()
    lower_permutation().compiler_ir().operation.write_bytecode(bytecode)
    for module in (lower_permutation().as_text().encode(), bytecode.getvalue()):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "f.mlir").write_bytes(module)
            line = line_to_paste(module).replace("python3", sys.executable, 1)
            subprocess.run(line, shell=True, check=True, cwd=folder)
            assert_permutes(Path(folder, "f.hlo").read_text())


harness.finish()
