"""weir.jax.fuse: which loops it takes, and that a fused function is used as the function is."""

import contextlib
import functools
import inspect
import io
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

from common import assert_same, fuse, harness, jax, jax_device, jnp, lax, np, on

test, raises = harness.test, harness.raises
RANDOM = np.random.default_rng(1)


def reals(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def scatter(table, updates, where):
    updates, where = jnp.asarray(updates), jnp.asarray(where)
    return lax.fori_loop(0, len(where), lambda i, t: t.at[where[i]].set(updates[i]), table)


def push(ring, items, prepare=lambda item: item):
    def step(state, item):
        ring, head = state
        return (ring.at[head].set(prepare(item)), (head + 1) % len(ring)), None

    return lax.scan(step, (ring, 0), items)[0][0]


def arguments_of_scatter(count=12):
    return reals(16, 8), reals(count, 8), RANDOM.integers(16, size=count, dtype=np.int32)


ARGUMENTS = arguments_of_scatter()
forced = functools.partial(fuse, force=True)


def count_calls(function, *arguments):
    return jax.jit(function).lower(*arguments).as_text().count("@weir_run")


def check(function, arguments, taken, reason="", fuse=forced):
    fused = fuse(function)
    loops = fused.explain(*arguments)
    listed = "\n".join(map(str, loops))
    assert [loop.taken for loop in loops] == taken, listed
    assert reason in listed, listed
    assert (count_calls(fused, *arguments) > 0) == any(taken)
    assert_same(fused(*arguments), jax.jit(function)(*arguments))


@test
def importing_weir_imports_no_framework():
    script = "import sys, weir; assert not {'jax', 'numpy', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@test
def a_loop_is_taken_where_weir_gains(device):
    is_gpu = device.name != "host"
    with on(device):
        check(scatter, arguments_of_scatter(1024), [is_gpu], fuse=fuse)
        check(scatter, arguments_of_scatter(2), [False], "no faster than 2 iterations", fuse)
        check(push, (reals(4, 1024), reals(4096, 1024)), [True], "of 4 items", fuse)
        check(lambda *x: push(*x, jnp.tanh), (reals(64, 8), reals(512, 8)), [is_gpu], fuse=fuse)

        def counted(table, updates, where, count):
            return lax.fori_loop(0, count, lambda i, t: t.at[where[i]].set(updates[i]), table)

        check(counted, (*arguments_of_scatter(1024), 700), [is_gpu], fuse=fuse)

        def search(table, links):
            def follow(state):
                return state[0].at[state[1]].set(table[0]), links[state[1]]

            return lax.while_loop(lambda state: state[1] >= 0, follow, (table, links[0]))

        links = np.array([3, -1, 1, 2], np.int32)
        check(search, (reals(4, 8), links), [False], "data decides when it ends", fuse)
        check(search, (reals(4, 8), links), [True])


@test
def each_loop_that_is_left_has_its_reason():
    ring, items = reals(4, 8), reals(6, 8)
    weights = reals(8, 8)
    check(lambda *x: push(*x, lambda v: v @ weights), (ring, items), [False], "dot_general of")
    check(lambda *x: push(*x, lambda v: v / v.sum()), (ring, items), [False], "exact=False allows")
    check(lambda *x: push(*x, jnp.sort), (ring, items), [False], "it computes sort of float32[8]")
    check(lambda x: lax.scan(lambda c, v: (c + v, c), x[0], x), (items,), [False], "earlier iter")
    check(lambda *x: (scatter(*x), 1)[1], ARGUMENTS, [False], "nothing uses its results")
    narrow = [jnp.ones((4, 8), jnp.int4), jnp.zeros((3, 8), jnp.int4)]
    check(push, narrow, [False], "int4")

    seen = []

    def report(item):
        jax.debug.callback(seen.append, item)
        return item

    check(lambda *x: push(*x, report), (ring, items), [False], "side effects")
    jax.effects_barrier()
    assert len(seen) == 2 * len(items)
    (loop,) = forced(scatter).explain(*ARGUMENTS)
    assert loop.primitive == "scan" and "fuse.py" in loop.source and "scatter" in loop.source


@test
def a_loop_is_found_within_others(device):
    @jax.custom_jvp
    def custom(*arguments):
        return scatter(*arguments)

    custom.defjvp(lambda primals, tangents: (scatter(*primals), tangents[0]))

    def layers(table, *rest):
        return lax.fori_loop(0, 3, lambda _, t: custom(t - jnp.sum(t, 0), *rest), table)

    with on(device):
        check(layers, ARGUMENTS, [False, True], "earlier iterations")
        check(forced(scatter), ARGUMENTS, [True])


@test
def arithmetic_is_done_ahead(device):
    scales = reals(8) + 4

    def quantize(cache, sizes, keys, start, gain):
        offset = gain * gain

        def step(state, key):
            cache, sizes, position = state
            key = (key + offset) / scales * jnp.cos(position * 0.1)
            size = jnp.max(jnp.abs(key)) / 127
            cache = cache.at[position].set(jnp.round(key / size).astype(jnp.int8))
            return (cache, sizes.at[position].set(size), position + 1), key

        return lax.scan(step, (cache, sizes, start), keys)

    def doubled(table, log, where):
        def step(state, index):
            table, log = state
            return (table.at[index].set(table[0]), log.at[index].set(table[index + 1] * 2)), None

        return lax.scan(step, (table, log), where)[0]

    cache = np.zeros((40, 8), np.int8)
    with on(device):
        check(quantize, (cache, reals(40), reals(30, 8), 5, reals(8)), [True], "all iterations")
        check(doubled, (reals(16, 8), reals(16, 8), ARGUMENTS[2]), [True], "all iterations")


def rotate_halves(key, angle):
    a, b = jnp.split(key, 2, -1)
    cos, sin = (jnp.tile(f(angle), 2).astype(key.dtype) for f in (jnp.cos, jnp.sin))
    return key * cos + jnp.concatenate([-b, a], -1) * sin


def rotate_pairs(key, angle):
    pairs = key.astype(np.float32)
    turned = lax.complex(pairs[..., ::2], pairs[..., 1::2]) * jnp.exp(1j * angle)
    return jnp.stack([turned.real, turned.imag], -1).reshape(key.shape).astype(key.dtype)


@test(over=[(rotate_halves, np.float32), (rotate_halves, jnp.bfloat16), (rotate_pairs, np.float32)])
def rope_is_done_ahead_where_xla_never_contracts(device, rotate, dtype):
    def append(cache, keys, start):
        def step(state, key):
            cache, position = state
            key = rotate(key, position * 10000.0 ** (-jnp.arange(32) / 32))
            return (cache.at[:, position].set(key), position + 1), None

        return lax.scan(step, (cache, start), keys)[0]

    arguments = reals(4, 100, 64).astype(dtype), reals(80, 4, 64).astype(dtype), 9
    is_cuda = device.name.startswith("cuda")
    with on(device):
        check(append, arguments, [is_cuda], "at once" if is_cuda else "exact=False allows", fuse)


def prices_of_a_gpu():
    return mock.patch("weir.jax._costs.CPU", sys.modules["weir.jax._costs"].GPU)


@test(over=[(False,), (True,)])
def a_position_that_data_advances_is_no_chain(device, reverse):
    def append(cache, positions, count, keys, masks):
        def step(state, token):
            cache, positions, count = state
            key, mask = token
            cache = cache.at[jnp.arange(4), jnp.where(mask, positions, 999)].set(key, mode="drop")
            return (cache, positions + mask, jnp.where(mask[0], count - 3, count)), count

        return lax.scan(step, (cache, positions, count), (keys, masks), reverse=reverse)

    start = np.int32([5, 0, 2**31 - 9, 90]), np.uint8(7)
    arguments = reals(4, 128, 8), *start, reals(200, 4, 8), reals(200, 4) > 0
    with on(device), prices_of_a_gpu():
        check(append, arguments, [True], "all iterations at once", fuse)


@test
def a_replay_buffer_counts_up_to_its_size(device):
    def record(rows, head, size, items):
        def step(state, item):
            rows, head, size = state
            return (rows.at[head].set(item), (head + 1) % 50, jnp.minimum(size + 3, 500)), size

        return lax.scan(step, (rows, head, size), items)

    with on(device), prices_of_a_gpu():
        for size in (0, 490, 777, -(2**31), 2**31 - 2):
            check(record, (reals(50, 4), 48, size, reals(200, 4)), [True], fuse=fuse)


@test
def a_loop_that_turns_out_short_is_left_to_xla(device):
    def counted(table, updates, where, end):
        def step(state):
            i, table, unused = state
            return i + 1, table.at[where[i]].set(updates[i]), unused.at[i].set(i)

        return lax.while_loop(lambda state: end > state[0], step, (3, table, where))[:2]

    def simple(table, updates, where, count):
        return lax.fori_loop(0, count, lambda i, t: t.at[where[i]].set(updates[i]), table)

    arguments = arguments_of_scatter(300)
    with on(device), prices_of_a_gpu():
        for function in (simple, counted):
            check(function, (*arguments, 300), [True], "if it has more than", fuse)
            fused, jitted = fuse(function), jax.jit(function)
            for end in range(-1, 32):
                assert_same(fused(*arguments, end), jitted(*arguments, end))


@test
def integers_are_accumulated(device):
    def add_rows(table, rows, where):
        return lax.scan(lambda t, x: (t.at[x[1]].add(x[0]), None), table, (rows, where))[0]

    table, rows, where = arguments_of_scatter(300)
    with on(device), prices_of_a_gpu():
        integers = table.view(np.int32), rows.view(np.int32), where
        check(add_rows, integers, [True], "1 launch", fuse)
        check(add_rows, (table, rows, where), [False], "scatter-add of float32", fuse)


@test
def sums_are_done_ahead_only_if_rounding_may_change(device):
    weights = reals(8, 8)

    def project(ring, items):
        return push(ring, items, lambda v: jnp.dot(v, weights, precision="highest") * 3 + v.sum())

    arguments = reals(8, 8), reals(20, 8)
    with on(device):
        loose = forced(project, exact=False)
        assert [loop.taken for loop in loose.explain(*arguments)] == [True]
        np.testing.assert_allclose(loose(*arguments), jax.jit(project)(*arguments), atol=1e-4)


@test
def an_array_may_be_several_operands(device):
    def reverse(table):
        return lax.fori_loop(0, 16, lambda i, t: t.at[i].set(table[15 - i]), table)

    def fill_both(items):
        def step(i, pair):
            return pair[0].at[i].set(items[i]), pair[1].at[i + 1].set(items[0])

        return lax.fori_loop(0, 12, step, (jnp.zeros((16, 8)),) * 2)

    with on(device):
        check(lambda table: reverse(table + 1), ARGUMENTS[:1], [True])
        check(fill_both, ARGUMENTS[1:2], [True])


@test
def unusual_types_and_sizes_are_moved(device):
    table, updates, where = ARGUMENTS
    with on(device):
        for dtype in (bool, np.complex64, jnp.float8_e4m3fn, np.uint16):
            check(scatter, (abs(table).astype(dtype), abs(updates).astype(dtype), where), [True])
        check(lambda x: lax.scan(lambda c, v: (v, c), x[0], x), (reals(5, 0),), [True])
        with jax.enable_x64():
            wide = (
                table.astype(np.float64) / 3,
                updates.astype(np.float64),
                where.astype(np.int64),
            )
            check(scatter, wide, [True])


@test
def a_donated_array_is_updated_in_place(device):
    with on(device):
        expected = jax.jit(scatter)(*ARGUMENTS)
        for fused in (
            forced(scatter, donate_argnums=0),
            jax.jit(forced(scatter), donate_argnums=0),
        ):
            table = jnp.array(ARGUMENTS[0])
            address = table.unsafe_buffer_pointer()
            result = fused(table, *ARGUMENTS[1:])
            assert table.is_deleted() and result.unsafe_buffer_pointer() == address
            assert_same(result, expected)
        table = jnp.array(ARGUMENTS[0])
        assert_same(forced(scatter)(table, *ARGUMENTS[1:]), expected)
        assert_same(table, ARGUMENTS[0])


@test
def a_loop_around_a_taken_one_copies_nothing(device):
    def decode(table, updates, where):
        def step(_, state):
            table, updates = state
            table = scatter(table, updates, where)
            return table, jnp.tanh(updates + table[0])

        return lax.fori_loop(0, 5, step, (table, updates))[0]

    with on(device):
        check(decode, ARGUMENTS, [False, True])
        text = jax.jit(forced(decode), donate_argnums=0).lower(*ARGUMENTS).compile().as_text()
    assert not re.search(r"f32\[16,8\]\S* copy\(", text)


@test
def derivatives_are_those_of_the_function(device):
    table, updates, where = ARGUMENTS

    def loss(table, updates):
        constant = scatter(np.ones_like(ARGUMENTS[0]), ARGUMENTS[1], where)
        return jnp.sum(scatter(push(table, updates, jnp.sin), updates, where) ** 2 * constant)

    def tangent(function):
        return lambda *x: jax.jvp(function, x, x)

    with on(device):
        for derive in (lambda f: jax.grad(f, (0, 1)), tangent, lambda f: jax.jacfwd(jax.grad(f))):
            expected = jax.jit(derive(loss))(table, updates)
            for derived in (derive(forced(loss)), jax.jit(derive(forced(loss)))):
                jax.tree.map(
                    functools.partial(np.testing.assert_allclose, rtol=1e-5, atol=1e-5),
                    derived(table, updates),
                    expected,
                )
        assert count_calls(jax.grad(forced(loss)), table, updates) == 1

        def stack(x):
            return lax.scan(lambda c, v: (v, c), x[0], x)[1]

        transposed = [jax.linear_transpose(f, updates)(updates) for f in (forced(stack), stack)]
        assert_same(*transposed)
        check(jax.grad(lambda x: jnp.sum(stack(x) ** 2)), (updates,), [True, True])


@test
def a_batched_loop_is_taken_too(device):
    with on(device):
        for axes in ((0, 0, 0), (None, 1, None), (2, None, 0)):
            arguments = [
                x if axis is None else np.stack([x, x[::-1], np.roll(x, 1)], axis)
                for x, axis in zip(ARGUMENTS, axes, strict=True)
            ]
            batched = jax.vmap(forced(scatter), axes)
            assert_same(batched(*arguments), jax.vmap(scatter, axes)(*arguments))
            assert count_calls(batched, *arguments) == 1


@test
def several_devices_are_left_to_xla():
    devices = jax.devices("cpu")[:2]
    if len(devices) < 2:
        raise harness.Skip("JAX has one CPU device")
    mesh = jax.sharding.Mesh(devices, "x")
    columns = jax.P(None, "x")
    table, updates, where = ARGUMENTS
    sharded = [jax.device_put(x, jax.NamedSharding(mesh, columns)) for x in (table, updates)]
    check(scatter, (*sharded, where), [False], "several devices")
    assert forced(scatter)(*sharded, where).sharding == jax.jit(scatter)(*sharded, where).sharding
    mapped = functools.partial(
        jax.shard_map, mesh=mesh, in_specs=(columns, columns, jax.P()), out_specs=columns
    )
    check(mapped(scatter), ARGUMENTS, [False], "several devices")
    assert_same(mapped(forced(scatter))(*ARGUMENTS), scatter(jnp.array(table), *sharded[1:], where))
    second = jax.device_put(ARGUMENTS, devices[1])
    check(scatter, second, [True])
    assert forced(scatter)(*second).devices() == {devices[1]}


@test
def arguments_are_taken_as_the_function_takes_them():
    def function(state, count, mode="front", *, key=None):
        """Its own text."""
        items = state["items"][:count] if mode == "front" else state["items"][-count:]
        noise = 0 if key is None else jax.random.normal(key)
        return {"ring": push(state["ring"], items) + noise, "nothing": None}

    state = {"ring": reals(4, 8), "items": reals(9, 8)}
    key = jax.random.key(1)
    reference = jax.jit(function, static_argnums=(1, 2))
    for fused in (
        forced(function),
        forced(function, static_argnames=("count", "mode")),
        jax.jit(forced(function), static_argnames=("count", "mode")),
        forced(reference),
    ):
        assert_same(fused(state, 3), reference(state, 3))
        assert_same(fused(state, 6, "back", key=key), reference(state, 6, "back", key=key))
    fused = forced(function)
    assert inspect.signature(fused) == inspect.signature(function)
    assert (fused.__name__, fused.__doc__) == ("function", "Its own text.")
    assert [loop.taken for loop in fused.explain(state, 5, mode="back")] == [True]
    with raises(TypeError, "count"):
        fused(state)
    with raises(TypeError, "takes a function"):
        fuse(3)

    class Model:
        @functools.partial(forced, static_argnums=0)
        def step(self, ring, items):
            return push(ring, items)

    with raises(TypeError, "Model"):
        forced(lambda model: 1)(Model())
    assert_same(Model().step(*state.values()), jax.jit(push)(*state.values()))


@test
def under_jit_anything_passes_in_and_out():
    def function(ring, items, options, order):
        return push(ring, items[: int(order[0])]), "done", len(options)

    def outer(ring, items):
        ring, word, count = forced(function)(ring, items, {1, 2}, np.array([5]))
        assert (word, count) == ("done", 2)
        return ring

    ring, items = reals(4, 8), reals(9, 8)
    assert_same(jax.jit(outer)(ring, items), jax.jit(push)(ring, items[:5]))
    assert count_calls(outer, ring, items) == 1
    with jax.disable_jit():
        assert_same(forced(push)(jnp.array(ring), items), push(jnp.array(ring), items))


@test
def a_number_is_traced_once():
    traces = []
    fused = fuse(lambda x, position, name: traces.append(name) or x.at[position].set(0))
    for position in range(3):
        assert fused(np.ones(3), position, "a")[position] == 0
    assert traces == ["a"]


@test
def references_are_updated():
    def function(reference, *rest):
        reference[...] = scatter(reference[...], *rest)

    reference = jax.new_ref(jnp.array(ARGUMENTS[0]))
    forced(function)(reference, *ARGUMENTS[1:])
    assert_same(reference[...], jax.jit(scatter)(*ARGUMENTS))


@test
def an_exported_function_needs_no_weir():
    exported = jax.export.export(jax.jit(forced(scatter)))(*ARGUMENTS)
    assert "weir_run" not in exported.mlir_module()
    assert_same(exported.call(*ARGUMENTS), jax.jit(scatter)(*ARGUMENTS))


@test
def calls_may_be_queued_from_many_threads(device):
    fused = forced(lambda table, *rest: scatter(table * 2, *rest) + 1)
    reference = jax.jit(lambda table, *rest: scatter(table * 2, *rest) + 1)

    def repeat(function, arguments):
        table, *rest = arguments
        for _ in range(50):
            table = function(table, *rest)
        return table

    batches = [jax.device_put(arguments_of_scatter(), jax_device(device)) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(functools.partial(repeat, fused), batches))
    assert_same(results, [repeat(reference, arguments) for arguments in batches])


@test
def the_examples_in_the_guide_run():
    names = {}
    for block in re.findall(
        r"(?s)```python\n(.*?)```", (harness.SOURCE / "docs/jax.md").read_text()
    ):
        with contextlib.redirect_stdout(io.StringIO()):
            exec(block, names)
    assert names["head"] == 7 and names["ring"].all() and names["cache"].all()


CACHED = """
import sys, jax, numpy as np, weir.jax
jax.config.update("jax_compilation_cache_dir", sys.argv[1])
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
hits = []
jax.monitoring.register_event_listener(lambda name, **_: hits.append(name.endswith("cache_hits")))
for step in map(int, sys.argv[2:]):
    f = lambda x: jax.lax.fori_loop(0, 4, lambda i, y: y.at[i].set(x[i + step]), x)
    assert weir.jax.fuse(f, force=True)(np.arange(8)).tolist()[:4] == [*range(step, step + 4)]
print(sum(hits))
"""


@test
def another_process_can_use_the_compilation_cache():
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", CACHED, str(Path(folder))]
        hits = [int(subprocess.check_output([*command, *steps])) for steps in ("12", "321")]
    assert hits == [0, 2]


harness.finish()
