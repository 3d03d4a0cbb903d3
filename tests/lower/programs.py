"""JAX programs that only move data and work out indices, each with its arguments."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
from jax import lax

PROGRAMS = {}
_rng = np.random.default_rng(0)


def data(*shape, dtype=np.float32):
    """Finite numbers, as different from each other as the type allows."""
    numbers = _rng.permutation(int(np.prod(shape))).reshape(shape) + 1
    if dtype == np.bool_:
        return numbers % 3 == 0
    if np.issubdtype(dtype, np.complexfloating):
        return (numbers - 1j * numbers[..., ::-1]).astype(dtype)
    if not jnp.issubdtype(dtype, jnp.integer) and np.dtype(dtype).itemsize == 1:
        numbers = numbers % 7
    return np.asarray(numbers.astype(dtype))


def ints(*values, dtype=np.int32):
    return np.array(values[0] if len(values) == 1 else values, dtype)


def add(name, function, *arguments, donate=(), keep=False):
    """With `keep`, the program is also one of the cases in jax.cases."""
    assert name not in PROGRAMS, name
    PROGRAMS[name] = (function, arguments, donate, keep)


def program(*arguments, **options):
    return lambda function: add(function.__name__, function, *arguments, **options)


def row(x, i):
    return lax.dynamic_index_in_dim(x, i, keepdims=False)


def put(x, i, value):
    return lax.dynamic_update_index_in_dim(x, value, i, 0)


def crowded_scalar(x):
    """Needs all of the terms twice, and so more registers than the evaluator has."""
    terms = [x[k] * x[k - 1] for k in range(len(x))]
    return sum(terms) ^ sum(a * b for a, b in zip(terms, terms[::-1]))


V, M, N, T = data(9), data(6, 4), -data(6, 4), data(3, 4, 5)
WILD = ints(4, -1, 9, 0, 4, -8)
ORDER = ints(3, 0, 5, 1, 4, 2)

# Views and layouts.
add("identity_twice", lambda x: (x, x), M)
add("strided_slice", lambda x: x[::-2, 1:, 4:0:-3], T, keep=True)
add("transpose_reshape", lambda x: x.transpose(2, 0, 1).reshape(10, 6)[3:, ::2], T, keep=True)
add("reshape_transpose", lambda x: x.reshape(5, 2, 6).swapaxes(0, 2).ravel(), T)
add("fortran_reshape", lambda x: x.reshape((4, 6), order="F"), M)
add("rot90", lambda x: jnp.rot90(x, 3), M)
add("tile", lambda x: jnp.tile(x, (2, 3)), M)
add("repeat", lambda x: jnp.repeat(x, 3, axis=1), M)
add("broadcast_middle", lambda x: jnp.broadcast_to(x[:, None], (6, 3, 4)), M)
add("split", lambda x: jnp.split(x, [1, 4]), M)
add("unstack_stack", lambda x: jnp.stack(jnp.unstack(x)[::-1], 2), T)
add("block", lambda x, y: jnp.block([[x, y], [y[::-1], x]]), M, N)
add("slice_of_concatenation", lambda x, y: jnp.concatenate([x, y, x])[15:2:-4], M, N, keep=True)
add("interleave", lambda x, y: jnp.stack([x, y], 1).reshape(12, 4), M, N)
add("space_to_depth", lambda x: x.reshape(3, 2, 2, 2).transpose(0, 2, 1, 3).reshape(6, 4), M)
add("diagonal", lambda x: jnp.diagonal(x, 1), M)
add("diag", lambda x: jnp.diag(x, -1), data(4))
add("meshgrid", jnp.meshgrid, V, data(3))
add("resize", lambda x: jnp.resize(x, (4, 7)), V)
add("delete_insert", lambda x: jnp.insert(jnp.delete(x, 2, 0), 1, 7.0, 1), M)
add("barrier", lambda x, y: lax.optimization_barrier((x.T, y[::-1])), M, N)
add("remat", jax.checkpoint(lambda x: jnp.roll(x, 1, 0)), M)
add("empty_parts", lambda x, e: (jnp.concatenate([e, x, e]), e.T, x[3:3]), M, data(0, 4), keep=True)
add("empty_padded", lambda e: jnp.pad(e, 1, constant_values=3), data(0, 2))
add("empty_take", lambda x, i: (x[i], x.at[i].set(1.0)), M, np.zeros(0, np.int32))

# Padding.
for mode in ("constant", "edge", "reflect", "symmetric", "wrap"):
    add(f"pad_{mode}", lambda x, mode=mode: jnp.pad(x, ((2, 7), (3, 1)), mode), M)
add(
    "pad_interior", lambda x, v: lax.pad(x, v, ((1, 2, 1), (0, 1, 2))), M, np.float32(-1), keep=True
)
add("pad_negative", lambda x: lax.pad(x, 9.0, ((-3, -2, 2), (-1, 2, 0))), M, keep=True)
add("pad_all_cut", lambda x: lax.pad(x, 9.0, ((-7, 3, 0), (1, -5, 1))), M)
add("slice_gradient", jax.vjp(lambda x: x[1::2, ::3], M)[1], data(3, 2))

# Types.
for dtype in (
    *(np.bool_, np.int8, np.uint16, np.int64, np.float16, np.float64, np.complex64, np.complex128),
    *(ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.int4),
):

    def mixed(x, i, k):
        y = put(jnp.roll(x, k, 0), k, x[0]).at[i].set(x[::-1], mode="drop")
        y = lax.fori_loop(0, 3, lambda j, y: put(y, j, row(x, j + k)), y)
        return jnp.pad(jnp.tril(y), 1), jnp.take(x, i, 0, mode="fill", fill_value=0).T

    name = np.dtype(dtype).name
    x = data(6, 4, dtype=dtype)
    add(f"mixed_{name}", mixed, x, ints(4, -1, 9, 0, 3, -8), ints(2), keep=name == "bfloat16")
add("bytes_of_floats", lambda x: lax.bitcast_convert_type(x.T, jnp.uint8)[:, ::2], M, keep=True)
add("words_of_bytes", lambda x: x.T.view(jnp.uint32), data(8, 3, dtype=np.uint8), keep=True)
add("float_of_index", lambda i: lax.bitcast_convert_type(i * 3 + 1, jnp.float32), ORDER)
add(
    "nibbles_of_bytes",
    lambda x: lax.bitcast_convert_type(x.T, jnp.int4),
    data(3, 2, dtype=np.uint8) * 37,
    keep=True,
)
add(
    "words_of_nibbles",
    lambda x: lax.bitcast_convert_type(x, jnp.uint16),
    data(3, 4, dtype=ml_dtypes.int4),
    keep=True,
)
add(
    "real_of_nibble",
    lambda i: lax.bitcast_convert_type(i.astype(jnp.int4), jnp.float4_e2m1fn),
    WILD,
    keep=True,
)
add(
    "filled_with_only_nan",
    lambda x, i: jnp.take(x, i, 0),
    data(6, 2, dtype=ml_dtypes.float8_e5m2fnuz),
    WILD,
    keep=True,
)
add("complex_parts", lambda z: lax.complex(z.imag, z.real.T), data(3, 3, dtype=np.complex64))
add("nibble_arithmetic", lambda x: (x - x[::-1], x.astype(jnp.int8)), data(7, dtype=ml_dtypes.int4))

# Constants.
add("literal", lambda i: jnp.array([[1.5, -0.0], [np.inf, 1e-30]])[i], ints(1))
add("real_ranges", lambda: (jnp.arange(5.0), jnp.arange(300, dtype=jnp.bfloat16)), keep=True)
add("eye", lambda: jnp.eye(3, 4, 1))
add("one_hot", lambda i: jax.nn.one_hot(i, 5), WILD, keep=True)
add("converted", lambda: jnp.array([1.7, -2.9, 3e10]).astype(jnp.int32).astype(jnp.float16))
add("scaled_ones", lambda: -jnp.ones((2, 3)) * 3 / 7)
add("resize_nearest", lambda x: jax.image.resize(x, (9, 3), "nearest"), M, keep=True)


@program(keep=True)
def exact_reals():
    x = jnp.arange(-3.0, 4.0) * 0.75
    roundings = jnp.floor, jnp.ceil, jnp.round, lax.round, jnp.sign, lambda x: jnp.sqrt(abs(x))
    results = [f(x) for f in roundings] + [lax.rem(x, 2.0), lax.clamp(-1.0, x, 2.0)]
    return jnp.stack(results), jnp.isfinite(1 / x)


add("causal_bias", lambda: jnp.where(jnp.tri(4, dtype=bool), 0.0, -jnp.inf).astype(jnp.bfloat16))

# Windows.
for k in (-20, -1, 2, 50):
    add(f"window_{k}", lambda x, k: lax.dynamic_slice(x, (k, 1, k), (2, 2, 3)), T, ints(k))
    add(f"update_{k}", lambda x, k: lax.dynamic_update_slice(x, x[:2, :3], (k, k)), M, ints(k))
    add(f"roll_{k}", lambda x, k: jnp.roll(x, (k, k // 2), (0, 1)), M, ints(k), keep=k == -1)
add("unsigned_start", row, M, ints(2**32 - 1, dtype=np.uint32))
add("narrow_start", lambda x, k: row(x, k + k), data(200), ints(100, dtype=np.int8))
add("window_of_window", lambda x, k: row(lax.dynamic_slice_in_dim(x, k, 3), k), M, ints(4))
add(
    "swap",
    lambda x, i, j: x.at[i].set(x[j]).at[j].set(x[i]),
    M,
    ints(1),
    ints(4),
    donate=0,
    keep=True,
)
add("old_and_new", lambda x, i: (put(x, i, x[0]), x), M, ints(3), donate=0, keep=True)
add("index_in_own_array", lambda x: (x.at[x[0]].set(x[x[1]]), x[x[0]]), ORDER, donate=0, keep=True)
add("donated_crosswise", lambda x, y: (y[::-1], x), M, N, donate=(0, 1), keep=True)
add("donated_transpose", lambda x: x.T, data(5, 5), donate=0)
add("donated_other_shape", lambda x: x.T, M, donate=0)
add("donated_roll", lambda x: jnp.roll(x, 2, 0), M, donate=0)
add("donated_mask", lambda x, k: jnp.where(jnp.arange(4) < k, x, 0), M, ints(2), donate=0)

# Gathers and scatters.
for mode in ("fill", "clip", "wrap"):
    add(
        f"take_{mode}", lambda x, i, m=mode: jnp.take(x, i, 1, mode=m), T, WILD, keep=mode == "fill"
    )
for mode in ("drop", "clip"):
    add(f"set_{mode}", lambda x, i, u, m=mode: x.at[i].set(u, mode=m), M, WILD, N, keep=True)
    add(f"set_scalar_{mode}", lambda x, i, m=mode: x.at[:, i].set(7, mode=m), M, WILD)
add("get_fill", lambda x, i: x.at[i, i[::-1]].get(mode="fill", fill_value=-1), M, WILD)
add("outer_indexing", lambda x, i: x[jnp.ix_(i, i % 4)], M, ORDER)
add("separated_indices", lambda x, i: x[i % 3, 1:, i % 5], T, WILD, keep=True)
add(
    "take_along_axis",
    lambda x, i: jnp.take_along_axis(x, i, 1),
    M,
    ORDER.reshape(6, 1) - 1,
    keep=True,
)
add("put_along_axis", lambda x, i: jnp.put_along_axis(x, i, 0, 1, inplace=False), M, ORDER[:, None])
add("gather_of_gather", lambda x, i: x[i][i][:, i[:2] % 4].T, M, ORDER, keep=True)
add("pointer_chase", lambda i: i[i[i[i]]], ORDER)
add("inverse_permutation", lambda i: jnp.zeros_like(i).at[i].set(jnp.arange(6)), ORDER)
add("permute_in_place", lambda x, i: x.at[i].set(x), M, ORDER, donate=0, keep=True)
add("same_index_each_time", lambda x, u: x.at[jnp.zeros(6, int)].set(u), M, N, keep=True)
add("set_strided", lambda x, u: x.at[::2, 1::2].set(u), M, data(3, 2))
add("set_diagonal", lambda x: jnp.fill_diagonal(x, 0, inplace=False), M)
add(
    "sliding_windows",
    lambda x: jax.vmap(lambda i: lax.dynamic_slice(x, (i,), (4,)))(jnp.arange(8)),
    V,
)
add("vmapped_row", jax.vmap(row), T, WILD[:3])
add("vmapped_put", jax.vmap(put), T, WILD[:3], data(3, 5), keep=True)
add("vmapped_roll", jax.vmap(jnp.roll), M, WILD)
add(
    "vmapped_set",
    jax.vmap(lambda x, i: x.at[i].set(0), (2, 0), 1),
    T,
    data(5, 2, dtype=np.int32) - 6,
)
add("vmapped_twice", jax.vmap(jax.vmap(row)), T, data(3, 4, dtype=np.int32) - 4)
add("choose", lambda i, x, y: jnp.choose(i[:4], [x[0], y[0], x[1]], mode="clip"), ORDER, M, N)
add("triangle_indices", lambda x: x[jnp.triu_indices(4)], M)


@program(data(5, 2, 3), data(4, 3), ints([[3, 1], [0, 4]]), ints(0, 3, 2, 1), donate=0, keep=True)
def paged_append(pool, tokens, table, position):
    sequence = jnp.arange(4) % 2
    pool = pool.at[table[sequence, position // 2], position % 2].set(tokens)
    return pool, pool[table].reshape(2, 4, 3)


@program(V, ints([[7], [2], [-1], [3]]), data(4, 3), keep=True)
def overlapping_windows(x, starts, windows):
    numbers = lax.ScatterDimensionNumbers((1,), (), (0,))
    return lax.scatter(x, starts, windows, numbers, mode="drop")


# Masks and the arithmetic of indices.
add("triu", lambda x: jnp.triu(x, 1), T, keep=True)
add("where_mask", jnp.where, data(6, 4, dtype=np.bool_), M, N)
add("where_rows", lambda k, x, y: jnp.where((k > 0)[:, None], x, y[::-1]), WILD, M, N)
add("where_scalar", lambda k, x, y: jnp.where(k % 2 == 1, jnp.roll(x, 1), y), ints(3), M, N)
add(
    "select_n", lambda k, x, y: lax.select_n(k % 3, x, y, x[::-1]), data(6, 4, dtype=np.int32), M, N
)
add(
    "many_wheres",
    lambda k, x: jnp.select([k == n for n in range(6)], list(x.T), -1),
    WILD,
    data(6, 6),
)
add(
    "reductions",
    lambda i: (i.sum(0), i.max(1), i.min(), i.prod(1)),
    data(5, 7, dtype=np.int32) - 9,
    keep=True,
)
add("any_all", lambda i: ((i > 30).any(1), (i > 2).all(0)), data(5, 7, dtype=np.int32))
add("long_sum", lambda i: (i.sum(), i.argmax()), data(3000, dtype=np.int32))
add("first_true", lambda x, i: x[jnp.argmax(i > 4)], M, WILD, keep=True)
add("offsets", lambda x, n: x[jnp.cumsum(n) - n], V, ints(2, 0, 3, 1, 2), keep=True)
add(
    "long_cumsum", lambda i: (jnp.cumsum(i), lax.cummax(i, reverse=True)), data(700, dtype=np.int32)
)
add(
    "pooled",
    lambda i: lax.reduce_window(i, 0, lax.add, (2, 3), (2, 1), ((1, 1), (2, 0)), (1, 2), (2, 1)),
    data(5, 7, dtype=np.int32),
)
add(
    "compaction",
    lambda x, m: x.at[jnp.where(m, jnp.cumsum(m) - 1, 99)].set(x),
    V,
    data(9, dtype=np.bool_),
)
add("crowded_cumsum", lambda i: jnp.cumsum(jnp.cumsum(i) * 3), data(31, dtype=np.int32), keep=True)
add("crowded_scalar", crowded_scalar, data(90, dtype=np.int32))
add("bincount", lambda i: jnp.bincount(i, length=5), WILD, keep=True)
add("bump", lambda n, i: n.at[i].add(1).at[i + 1].max(4), ORDER, ints(2), donate=0)
add("nonzero", lambda m: jnp.nonzero(m, size=5, fill_value=-1), data(3, 4, dtype=np.bool_))
add(
    "ragged_repeat",
    lambda x, n: jnp.repeat(x, n, 0, total_repeat_length=9),
    M,
    ints(2, 0, 3, 1, 0, 2),
)
add("argsort", lambda x, i: (x[jnp.argsort(i)], jnp.sort(i, descending=True)), M, WILD, keep=True)
add(
    "sort_by_keys",
    lambda i, x: lax.sort((i % 3, -i, x), 0, num_keys=2),
    data(6, 4, dtype=np.int32),
    M,
)
add("long_sort", lambda i: jnp.argsort(i % 50), data(300, dtype=np.int32))
add("top_k", lambda i: lax.top_k(i % 4, 3), data(2, 7, dtype=np.int32), keep=True)
add("long_nonzero", lambda m: jnp.nonzero(m, size=3000), data(20000, dtype=np.bool_))
add("unique", lambda i: jnp.unique(i, size=5, return_inverse=True), WILD)
add(
    "dot_with_strides",
    lambda x, i: x.ravel()[i.reshape(3, 2) @ jnp.array([4, 1])],
    M,
    ORDER,
    keep=True,
)
add("batched_dot", lambda i: jnp.einsum("abc,cbd->bda", i, i.T), data(3, 4, 5, dtype=np.int8))
add("searchsorted", jnp.searchsorted, ints(0, 2, 2, 5, 8), WILD)
add("unravel", lambda x, i: x[jnp.unravel_index(i * 7, x.shape)], T, WILD)
add("packbits", lambda m: jnp.unpackbits(jnp.packbits(m))[::-1], data(19, dtype=np.bool_))
add(
    "random_rows",
    lambda x, key: x[jax.random.randint(key, (4,), 0, 6)],
    M,
    ints(1, 2, dtype=np.uint32),
)
for dtype in (np.int8, np.uint8, np.int32, np.uint32, np.int64, np.uint64):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    edges = np.array([low, high, 0, 1, 7, 64, high if low == 0 else -1], dtype)

    def operators(x):
        x, y = jnp.meshgrid(x, x)
        shifts = lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic
        binary = lax.add, lax.sub, lax.mul, lax.div, lax.rem, lax.max, lax.bitwise_xor, *shifts
        unary = lax.neg, lax.sign, jnp.abs, lax.bitwise_not, lax.population_count, lax.clz
        results = [f(x, y) for f in binary] + [f(x) for f in unary] + [x // y, x % y, x**3]
        return jnp.stack(results), x <= y, lax.clamp(y, x, y.T), x.astype(jnp.int16)

    add(f"operators_{np.dtype(dtype).name}", operators, edges, keep=dtype == np.int8)


# Loops.
def copies(low, high, source=lambda i: i):
    return lambda x, *n: lax.fori_loop(
        low(*n), high(*n), lambda i, y: put(y, i, row(x, source(i))), jnp.zeros_like(x)
    )


def counting(start, test, step):
    """A loop that writes a row in each iteration, and returns how far it came."""

    def function(x, *n):
        def body(state):
            i, count, y = state
            return step(i), count + 1, put(y, count % 6, row(x, i % 5))

        return lax.while_loop(lambda s: test(s[0], *n), body, (start, 0, jnp.zeros_like(x)))

    return function


add("no_trips", copies(lambda: 3, lambda: 3), M)
for n in (-2, 0, 4, 9):
    add(f"device_bound_{n}", copies(lambda n: 0, lambda n: n, lambda i: 5 - i), M, ints(n))
add("device_range", copies(lambda n: n[1], lambda n: n[2]), M, ORDER, keep=True)
add("downwards", counting(np.int32(9), lambda i: i >= 0, lambda i: i - 2), M)
add("by_threes", counting(np.int32(1), lambda i, n: i < n, lambda i: i + 3), M, ints(11), keep=True)
add("by_twos", counting(np.int32(1), lambda i, n: n >= i, lambda i: i + 2), M, ints(11))
add(
    "until_equal",
    counting(np.uint8(250), lambda i, n: i != n, lambda i: i + 1),
    M,
    np.uint8(3),
    keep=True,
)
add("wraps_to_end", counting(np.int8(100), lambda i: i > 0, lambda i: i + 9), M, keep=True)
add("wraps_on_device", counting(np.int8(100), lambda i, n: i < n, lambda i: i + 7), M, np.int8(126))
add("unsigned_down", counting(np.uint32(5), lambda i, n: i > n, lambda i: i - 1), M, np.uint32(1))
add(
    "wide_bound",
    counting(np.int64(-3), lambda i, n: i <= n, lambda i: i + 1),
    M,
    np.int64(4),
    keep=True,
)
add(
    "huge_unsigned",
    counting(np.uint64(2**63 - 2), lambda i, n: i < n, lambda i: i + 1),
    M,
    np.uint64(2**63 + 2),
)
add(
    "two_bounds", counting(np.int32(0), lambda i, n: (i < n) & (i < 4), lambda i: i + 1), M, ints(7)
)
add(
    "until_done",
    counting(np.int32(0), lambda i, n: ~((n - 2 * i <= 0) | (i == 9)), lambda i: i + 1),
    M,
    ints(7),
)
add(
    "scaled_counter",
    counting(np.uint8(1), lambda i, n: ~(n - 2 * i <= 9), lambda i: i + 1),
    M,
    np.uint8(20),
    keep=True,
)
add("doubling", counting(np.int32(1), lambda i: i < 100, lambda i: i * 2 + 1), M, keep=True)
add(
    "collatz",
    counting(np.int32(6), lambda i: i != 1, lambda i: jnp.where(i % 2, 3 * i + 1, i // 2)),
    M,
)
add(
    "until_sentinel",
    counting(np.int32(0), lambda i, t: t[i] != 1, lambda i: i + 1),
    M,
    ORDER,
    keep=True,
)
add("scan_both_ways", lambda x: lax.scan(lambda c, r: (r, (c, r[::-1])), x[0], x, reverse=True), M)
add("scan_unrolled", lambda x: lax.scan(lambda c, r: (r, c), x[1], x, unroll=4), M)
add(
    "scan_of_integers",
    lambda x, i: lax.scan(lambda c, k: (c + k, x[c % 6]), np.int32(0), i),
    M,
    ORDER,
    keep=True,
)
add("map_batched", lambda x: lax.map(lambda r: jnp.roll(r, 1), x, batch_size=4), M)
add("associative_scan", lambda i: lax.associative_scan(jnp.maximum, i), data(11, dtype=np.int32))
add(
    "rotating_carries",
    lambda *c: lax.fori_loop(0, 4, lambda i, c: (c[1], c[2], c[0][::-1]), c),
    M,
    N,
    M + 50,
    keep=True,
)
add(
    "one_array_twice",
    lambda x: lax.fori_loop(0, 3, lambda i, c: (put(c[0], i, c[1][5]), c[0]), (x, x)),
    M,
    keep=True,
)
add("transposing", lambda x: lax.fori_loop(0, 3, lambda i, y: put(y.T, i, y[0]), x), data(4, 4))
add(
    "shift_register",
    lambda x: lax.scan(lambda c, r: (jnp.concatenate([c[1:], r[None]]), c[0]), x[:3], x),
    M,
    keep=True,
)
add(
    "reverse_by_swaps",
    lambda x: lax.fori_loop(0, 3, lambda i, y: put(put(y, i, y[5 - i]), 5 - i, y[i]), x),
    M,
    donate=0,
)
add(
    "counter_as_value",
    lambda x: lax.fori_loop(0, 6, lambda i, y: y.at[i, 1].set(i.astype(y.dtype)), x),
    M,
)
add(
    "masked_writes",
    lambda x, u, m: lax.fori_loop(0, 6, lambda i, y: put(y, i, jnp.where(m[i] > 2, u[i], y[i])), x),
    M,
    N,
    ORDER,
    keep=True,
)
add("vmapped_loop", jax.vmap(copies(lambda n: 0, lambda n: n)), T, ints(1, 4, 0), keep=True)


@program(M, ints(20), keep=True)
def ring_position(x, n):
    def body(i, state):
        at, ring = state
        return (at + 1) % 4, put(ring, at, row(x, i % 6))

    return lax.fori_loop(0, n, body, (0, x[:4]))


@program(M, ints(-9), keep=True)
def ring_from_any_start(x, head):
    def body(state, r):
        at, ring = state
        return ((at + 3) % 5, put(ring, at, r)), at

    return lax.scan(body, (head, x[:5]), x)


@program(data(4, 4, dtype=np.int32), donate=0, keep=True)
def transpose_by_swaps(x):
    def inner(i, y):
        return lax.fori_loop(0, i, lambda j, y: y.at[j, i].set(y[i, j]).at[i, j].set(y[j, i]), y)

    return lax.fori_loop(0, 4, inner, x)


@program(data(40), keep=True)
def fibonacci(x):
    return lax.scan(lambda c, _: ((c[1], c[0] + c[1]), x[c[0]]), (0, 1), length=9)


@program(M, ORDER, keep=True)
def linked_list(x, links):
    return lax.scan(lambda at, _: (links[at], x[at]), links[1], length=5)


@program(data(5, 5), keep=True)
def packed_triangle(x):
    def inner(i, state):
        return lax.fori_loop(0, i + 1, lambda j, s: (s[0] + 1, put(s[1], s[0], x[i, j])), state)

    return lax.fori_loop(0, 5, inner, (0, jnp.zeros(15, x.dtype)))


@program(M, ints(2, 0, 4, 1, 3, 0))
def ragged_rows(x, lengths):
    def inner(i, y):
        return lax.fori_loop(0, lengths[i], lambda j, y: y.at[i, 3 - j].set(x[i, j]), y)

    return lax.fori_loop(0, 6, inner, jnp.zeros_like(x))


@program(ORDER, donate=0, keep=True)
def bound_that_is_overwritten(x):
    return lax.fori_loop(0, x[0] + 1, lambda i, y: y.at[i].set(9 - i), x), x[2]


@program(data(7, dtype=np.int32))
def bubble_sort(x):
    def step(j, y):
        a, b = y[j], y[j + 1]
        return y.at[j].set(jnp.minimum(a, b)).at[j + 1].set(jnp.maximum(a, b))

    return lax.fori_loop(0, 6, lambda i, y: lax.fori_loop(0, 6 - i, step, y), x)


# Branches.
for k in (-1, 0, 1, 2, 5):
    branches = (lambda x, y: (x, y)), (lambda x, y: (y, x)), (lambda x, y: (put(x, 1, y[0]), x))
    add(
        f"switch_{k}",
        lambda k, x, y, b=branches: lax.switch(k, b, x, y),
        ints(k),
        M,
        N,
        donate=1,
        keep=k in (1, 5),
    )
add("known_branch", lambda x: lax.cond(jnp.int32(3) > 2, jnp.flipud, jnp.fliplr, x), M)
add("scalar_branches", lambda k, x: x[lax.cond(k > 2, lambda: k - 1, lambda: k * k)], ints(2), M)
add("vmapped_branches", jax.vmap(lambda k, x: lax.cond(k > 0, jnp.flip, lambda x: x, x)), WILD, M)
add(
    "loop_in_branch",
    lambda k, x: lax.cond(k > 0, copies(lambda n: 1, lambda n: n), lambda x, k: x, x, k),
    ints(4),
    M,
)


@program(M, WILD, keep=True)
def filter_rows(x, keys):
    def body(i, state):
        return lax.cond(keys[i] > 0, lambda n, y: (n + 1, put(y, n, x[i])), lambda *s: s, *state)

    return lax.fori_loop(0, 6, body, (0, jnp.zeros_like(x)))


@program(M, N, keep=True)
def branches_by_counter(x, y):
    def body(i, state):
        def odd(a, b):
            return lax.cond(i > 2, lambda: (b, a), lambda: (a, put(b, i, a[0])))

        return lax.cond(i % 2, odd, lambda a, b: (put(a, i, b[i]), b), *state)

    return lax.fori_loop(0, 6, body, (x, y))


@program(M)
def through_the_host(x):
    def body(_, r):
        return None, jax.device_put(r[::-1], jax.memory.Space.Host)

    return jax.device_put(lax.scan(body, None, x)[1], jax.memory.Space.Device)[::-1]


# Arrays of more than a few hundred elements, which are lowered as data and not as indices.
WIDE = data(37, 41)
COUNTS = data(37, 41, dtype=np.int32) % 23 - 4


def carried_positions(advance):
    def body(state, step):
        cache, at = state
        return (cache.at[jnp.arange(3), at].set(step[0]), advance(at, step[1])), at

    return lambda cache, at, *steps: lax.scan(body, (cache, at), steps)


def swap_rows(x, others):
    def body(i, y):
        return y.at[i].set(y[others[i]]).at[others[i]].set(y[i])

    return lax.fori_loop(0, len(others), body, x)


for dtype in (ml_dtypes.float8_e4m3fn, ml_dtypes.bfloat16, np.float32, np.complex64):
    add(
        f"large_mask_{np.dtype(dtype).name}",
        lambda x, m: (jnp.where(m > 5, x, x[::-1]), jnp.where(m[0] > 5, x, 0), jnp.tril(x, 2)),
        data(37, 41, dtype=dtype),
        COUNTS,
    )
add("large_take_along", lambda x, i: jnp.take_along_axis(x, i * 3, -1), WIDE, COUNTS)
add("large_windows", lambda x: x.ravel()[jnp.arange(60)[:, None] * 19 + jnp.arange(33)], WIDE)
add(
    "large_totals",
    lambda i: (i.cumsum(0), i.cumsum(1), i.ravel().cumprod(), lax.cummin(i, 1, reverse=True)),
    COUNTS,
)
add("large_totals_of_bytes", lambda i: lax.cumsum(i.ravel()), COUNTS.astype(np.uint8))
add("large_pool", lambda i: lax.reduce_window(i, 0, lax.add, (9, 27), (1, 2), "SAME"), COUNTS)
add("large_nonzero", lambda i: jnp.nonzero(i > 9, size=700), COUNTS)
add("large_segment_sums", lambda i: [i[:, :n].at[i[:, 0]].add(i[:, :n]) for n in (3, 41)], COUNTS)
add("large_argsort", lambda i: (jnp.argsort(i.ravel()[:300]), jnp.sort(i, 0)), COUNTS)
add("large_swaps", swap_rows, data(70, 64), ints(5, 1, 69, 0, -1, 5))
add(
    "carries_of_three_types",
    lambda i: lax.scan(
        lambda c, v: ((c[0] + v * c[2], c[1] + c[0].astype(np.uint8), c[1] > 99), c),
        (0, np.uint8(1), True),
        i.ravel(),
    ),
    COUNTS,
)
for name, advance in {
    "even": lambda at, n: at + 2,
    "falling": lambda at, n: at - ints(1, 0, 2),
    "ring": lambda at, n: (at + 1) % 5,
    "uneven": lambda at, n: at + n,
}.items():
    add(
        f"positions_{name}",
        carried_positions(advance),
        data(3, 12, 2),
        ints(4, 0, 7),
        -data(9, 3, 2),
        COUNTS[:9, :3] % 3,
    )
