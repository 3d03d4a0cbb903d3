"""Random programs that mix arithmetic and movement give jax.jit's bits through fuse.

Each is a few loops with arithmetic between them. The generator knows which ones weir can take.
WEIR_TEST_SEED is the first seed.
"""

import os

from common import assert_same, fuse, harness, jax, jnp, lax, np, on

ROWS = 24
WIDTH = 16
STEPS = 40


# A move takes the two tables, a row, an index that may be out of range, and the iteration.
def put(a, b, row, index, i):
    return a.at[index].set(row), b


def put_clamped(a, b, row, index, i):
    return a, lax.dynamic_update_slice(b, row[None, 2:], (index, i % 3))


def push(a, b, row, index, i):
    return a.at[(i + 5) % ROWS].set(row), b


def chase(a, b, row, index, i):
    return a.at[i % ROWS].set(a[index]).at[0].set(row), b


def exchange(a, b, row, index, i):
    return a.at[index].set(b[i % ROWS]), b.at[i % ROWS].set(a[index]).at[-1].set(row)


def shift(a, b, row, index, i):
    window = lax.dynamic_slice_in_dim(b, index, 3).at[1].set(row[::-1])
    return a, lax.dynamic_update_slice_in_dim(b, window, i // 2, 0)


def put_column(a, b, row, index, i):
    return a.at[:WIDTH, i % WIDTH].set(row), b


def put_if(a, b, row, index, i):
    return lax.cond(index % 2 == 0, lambda: a.at[index].set(row), lambda: a), b


def put_either(a, b, row, index, i):
    return a, b.at[index].set(jnp.where(i % 3 == 0, row, jnp.roll(a[1], 3)))


MOVES = [put, put_clamped, push, chase, exchange, shift, put_column, put_if, put_either]

# What is done to each row first, and whether weir can then take a scan, and a while. It cannot if
# doing that ahead might round differently, or if it needs earlier iterations. A product that feeds
# an addition rounds the same only on CUDA.
ARITHMETIC = [
    *[(lambda row, i, a, b: row, True, True)] * 5,
    (lambda row, i, a, b: jnp.tanh(row + 1) * 3, True, False),
    (lambda row, i, a, b: (row * 2 + i) / jnp.max(jnp.abs(row)), True, False),
    (lambda row, i, a, b: jnp.round(row / 0.3) - row[::-1], True, False),
    (lambda row, i, a, b: jax.nn.silu(row) * jnp.cos(i / 3), True, False),
    (lambda row, i, a, b: row - row[::-1] * row, "cuda", False),
    (lambda row, i, a, b: row * jnp.cos(i / 7) + jnp.roll(row, 8) * jnp.sin(i / 7), "cuda", False),
    (lambda row, i, a, b: row / jnp.sum(row * row), False, False),
    (lambda row, i, a, b: row * 0.5 + a[3] - b[3], False, False),
]


# A form runs `step(i, tables, row, index)` in a loop, and gives the tables and what it read.
def static_fori(step, tables, rows, indices, count):
    return lax.fori_loop(0, STEPS, lambda i, t: step(i, t, rows[i], indices[i]), tables), ()


def dynamic_fori(step, tables, rows, indices, count):
    return lax.fori_loop(2, count, lambda i, t: step(i, t, rows[i], indices[i]), tables), ()


def plain_while(step, tables, rows, indices, count):
    def body(state):
        i, tables = state
        return i + 2, step(i, tables, rows[i], indices[i])

    return lax.while_loop(lambda state: state[0] < STEPS, body, (1, tables))[1], ()


def scan(step, tables, rows, indices, count, reverse=False):
    def body(state, x):
        i, tables = state
        tables = step(i, tables, *x)
        return (i + 1, tables), tables[0][x[1]]

    (_, tables), seen = lax.scan(body, (count % 5, tables), (rows, indices), reverse=reverse)
    return tables, seen


def reverse_scan(*arguments):
    return scan(*arguments, reverse=True)


def nested(step, tables, rows, indices, count):
    def outer(j, tables):
        def inner(k, tables):
            i = j * 8 + k
            return step(i, tables, rows[i], indices[i])

        return lax.fori_loop(0, 8, inner, tables)

    return lax.fori_loop(0, STEPS // 8, outer, tables), ()


FORMS = [static_fori, dynamic_fori, plain_while, scan, reverse_scan, nested]


def in_cond(loop):
    def wrapped(*arguments):
        shapes = jax.eval_shape(loop, *arguments)
        nothing = jax.tree.map(lambda like: jnp.ones(like.shape, like.dtype), shapes)
        return lax.cond(arguments[-1] > 3, lambda: loop(*arguments), lambda: nothing)

    return wrapped


WRAPPERS = [lambda loop: loop, lambda loop: loop, jax.jit, jax.checkpoint, in_cond]
BETWEEN = [jnp.negative, lambda x: x * x, lambda x: x + x[::-1], lambda x: x - jnp.max(x, 0)]


def choose(random, options):
    return options[random.integers(len(options))]


def make_stage(random, is_real):
    """Gives a function of (tables, rows, indices, count), and whether weir takes its loops."""
    compute, as_scan, as_while = choose(random, ARITHMETIC) if is_real else ARITHMETIC[0]
    moves = [choose(random, MOVES) for _ in range(choose(random, [1, 1, 2, 3]))]
    form, wrapper, between = (choose(random, options) for options in (FORMS, WRAPPERS, BETWEEN))

    def step(i, tables, row, index):
        row = compute(row, i, *tables).astype(row.dtype)
        for move in moves:
            tables = move(*tables, row, index, i)
        return tables

    def stage(tables, rows, *rest):
        tables, seen = wrapper(lambda *x: form(step, *x))(tables, between(rows), *rest)
        return tuple(map(between, tables)), seen

    if form is nested:
        return stage, [as_while, as_scan]
    return stage, [as_while if form in (dynamic_fori, plain_while) else as_scan]


def make_program(seed):
    random = np.random.default_rng(seed)
    dtype = choose(random, [np.float32, np.float32, jnp.bfloat16, np.float16, np.int8, np.int32])
    is_real = not np.issubdtype(dtype, np.integer)
    stages = [make_stage(random, is_real) for _ in range(random.integers(1, 3))]

    def program(tables, rows, indices, count):
        results = []
        for stage, _ in stages:
            tables, seen = stage(tables, rows, indices, count)
            results.append(seen)
        return tables, results

    def values(count):
        return (random.standard_normal((count, WIDTH)) * (1 if is_real else 30)).astype(dtype)

    indices = random.integers(-ROWS - 4, ROWS + 4, STEPS, dtype=np.int32)
    count = np.int32(random.integers(0, STEPS + 5))
    arguments = ((values(ROWS), values(ROWS)), values(STEPS), indices, count)
    return program, arguments, [taken for _, verdicts in stages for taken in verdicts]


FIRST = int(os.environ.get("WEIR_TEST_SEED", "0"))
COUNT = max(1, 20 * int(os.environ.get("WEIR_TEST_EFFORT", "100")) // 100)


@harness.test(over=[(seed,) for seed in range(FIRST, FIRST + COUNT)])
def a_random_program_gives_the_bits_of_jit(device, seed):
    program, arguments, can_be_taken = make_program(seed)
    can_be_taken = [taken in (True, device.name.split(":")[0]) for taken in can_be_taken]
    with on(device):
        expected = jax.jit(program)(*arguments)
        forced = fuse(program, force=True)
        loops = forced.explain(*arguments)
        assert [loop.taken for loop in loops] == can_be_taken, "\n".join(map(str, loops))
        assert_same((jax.jit(forced) if seed % 2 else forced)(*arguments), expected)
        if device.name != "host":
            assert_same(fuse(program)(*arguments), expected)


harness.finish()
