"""Makes JAX programs from seeds. Each is a list of steps on a few arrays and integers."""

import random

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
from jax import lax

DTYPES = (
    np.float32,
    np.float32,
    np.int32,
    np.uint8,
    np.float16,
    np.float64,
    np.bool_,
    ml_dtypes.bfloat16,
)


class State:
    """What a program has so far. All arrays have one shape and type, so any step can follow."""

    def __init__(self, rng, arrays, numbers, table, moves, depth=0):
        self.rng, self.table, self.moves, self.depth = rng, table, moves, depth
        self.arrays, self.numbers = list(arrays), list(numbers)
        self.shape = self.arrays[0].shape

    def array(self):
        return self.rng.choice(self.arrays)

    def axis(self):
        return self.rng.randrange(len(self.shape))

    def number(self):
        rng = self.rng
        a, b = rng.choice(self.numbers), rng.choice(self.numbers)
        k = rng.randint(1, 5)
        forms = [
            lambda: a,
            lambda: a + 1,
            lambda: jnp.int32(k - 2),
            lambda: (a * k + 1) % rng.randint(2, 7),
            lambda: a - b,
            lambda: a // k,
            lambda: jnp.where(a > b, a, k),
            lambda: self.table[a % self.table.size],
            lambda: (self.table > a).sum(dtype=jnp.int32),
        ]
        if self.arrays[0].dtype == np.int32:
            forms.append(lambda: self.array().ravel()[a] % 7)
        return rng.choice(forms)()

    def indices(self, count):
        base = self.rng.choice([jnp.arange(count, dtype=jnp.int32), jnp.resize(self.table, count)])
        return self.rng.choice([base, base + self.number(), jnp.cumsum(base) % 5, base[::-1] * 2])

    def sizes(self):
        return [self.rng.choice([n, self.rng.randint(1, n)]) for n in self.shape]

    def starts(self):
        return [self.rng.choice([self.number(), jnp.int32(0)]) for _ in self.shape]

    def block(self, seed, arrays, numbers, *more):
        """Runs a few steps that depend only on the seed, since JAX may trace them twice."""
        rng = random.Random(seed)
        inner = State(rng, arrays, [*numbers, *more], self.table, self.moves, self.depth + 1)
        inner.run(inner.rng.randint(1, 3))
        return tuple(inner.arrays), tuple(inner.numbers[: len(numbers)])

    def run(self, count):
        for _ in range(count):
            kind = self.rng.random()
            if kind < 0.25 and self.depth < 2:
                state = tuple(self.arrays), tuple(self.numbers)
                self.arrays, self.numbers = map(list, self.rng.choice(CONTROL)(self, state))
            elif kind < 0.4:
                self.numbers[self.rng.randrange(len(self.numbers))] = self.number()
            elif kind < 0.5:
                self.rng.shuffle(self.arrays)
            else:
                at = self.rng.randrange(len(self.arrays))
                x = self.arrays[at] if self.rng.random() < 0.7 else self.array()
                self.arrays[at] = self.rng.choice(self.moves)(self, x)


def roll(s, x):
    rolled = jnp.roll(x, s.rng.choice([s.number(), s.rng.randint(-3, 3)]), s.axis())
    return lax.optimization_barrier(rolled)  # As in splice().


def flip(s, x):
    return jnp.flip(x, s.axis())


def shuffle_axes(s, x):
    return x.transpose(s.rng.sample(range(x.ndim), x.ndim)).reshape(x.shape)


def window(s, x):
    part = lax.dynamic_slice(s.rng.choice(MOVES[:6])(s, s.array()), s.starts(), s.sizes())
    return lax.dynamic_update_slice(x, part, s.starts())


def take(s, x):
    axis = s.axis()
    mode = s.rng.choice(["fill", "clip", "wrap"])
    return jnp.take(x, s.indices(x.shape[axis]), axis, mode=mode, fill_value=1)


def mask(s, x):
    place = lax.broadcasted_iota(jnp.int32, x.shape, s.axis())
    other = s.rng.choice([0, lax.broadcasted_iota(jnp.int32, x.shape, s.axis()), place])
    return jnp.where(s.rng.choice([place - other, s.number()]) < s.number(), x, s.array())


def splice(s, x):
    axis = s.axis()
    joined = jnp.concatenate([x, s.array(), s.array()], axis)
    if s.rng.random() < 0.5:
        # Without the barrier XLA merges this window with the next, and loses a clamp.
        part = lax.dynamic_slice_in_dim(joined, s.number(), x.shape[axis], axis)
        return lax.optimization_barrier(part)
    return lax.slice_in_dim(joined, s.rng.randint(0, 2), None, 3, axis)


def pad(s, x):
    config = []
    for n in x.shape:
        interior = s.rng.choice([0, 0, 1, 2])
        low = s.rng.randint(-n, 2)
        config.append((low, -low - (n - 1) * interior, interior))
    return lax.pad(x, s.array().ravel()[0], config)


def scatter(s, x):
    axis = s.axis()
    count = s.rng.randint(1, x.shape[axis])
    updates = lax.slice_in_dim(s.rng.choice(MOVES[:6])(s, s.array()), 0, count, 1, axis)
    at = (slice(None),) * axis + (s.indices(count),)
    return x.at[at].set(updates, mode=s.rng.choice(["drop", "clip"]))


def swap(s, x):
    i, j = s.number(), s.number()
    return x.at[i].set(x[j]).at[j].set(x[i])


def vmapped_update(s, x):
    axis = s.axis()
    update = jax.vmap(
        lambda r, u, i: lax.dynamic_update_slice_in_dim(r, u[:1], i, 0), (axis, axis, 0), axis
    )
    return update(x, s.array(), s.indices(x.shape[axis]))


MOVES = (
    roll,
    flip,
    shuffle_axes,
    take,
    mask,
    splice,
    pad,
    window,
    window,
    scatter,
    swap,
    vmapped_update,
)


def arithmetic(s, x):
    """What needs the binder. On small whole numbers it is exact."""
    return s.rng.choice([jnp.subtract, jnp.maximum])(x, s.rng.choice(MOVES)(s, s.array()))


def counted_loop(s, state):
    seed = s.rng.random()
    low, high = s.rng.choice([(0, s.rng.randint(0, 5)), (s.number() % 3, s.number() % 6)])
    return lax.fori_loop(low, high, lambda i, c: s.block(seed, *c, jnp.int32(i)), state)


def open_loop(s, state):
    seed, step = s.rng.random(), s.rng.randint(1, 3)
    test = s.rng.choice([lambda i, c: i < 5, lambda i, c: (i < 6) & (c[1][0] != 2)])
    start = s.rng.choice([jnp.int32(0), s.number() % 4])
    return lax.while_loop(
        lambda c: test(*c), lambda c: (c[0] + step, s.block(seed, *c[1], c[0])), (start, state)
    )[1]


def scan(s, state):
    seed, which = s.rng.random(), s.rng.randrange(len(s.arrays))

    def body(carry, r):
        arrays, numbers = s.block(seed, (carry[0][0].at[0].set(r), *carry[0][1:]), carry[1])
        return (arrays, numbers), carry[0][which][-1]

    (arrays, numbers), rows = lax.scan(body, state, s.array(), reverse=s.rng.random() < 0.5)
    return (*arrays[:-1], rows), numbers


def switch(s, state):
    seeds = [
        s.rng.choice([None, s.rng.random(), s.rng.random()]) for _ in range(s.rng.randint(2, 3))
    ]
    branches = [lambda c, seed=seed: s.block(seed, *c) if seed else c for seed in seeds]
    return lax.switch(s.number() % 3, branches, state)


CONTROL = counted_loop, counted_loop, open_loop, scan, switch, switch


def make(seed):
    """Returns a name, a function, its arguments, and the numbers of those to donate."""
    rng, values = random.Random(seed), np.random.default_rng(seed)
    shape = [rng.randint(1, 6) for _ in range(rng.randint(2, 3))]
    shape[-1] *= rng.choice([1, 1, 1, 13])
    dtype, count = rng.choice(DTYPES), rng.randint(1, 3)
    arrays = [
        values.integers(0, 2 if dtype == np.bool_ else 250, shape).astype(dtype)
        for _ in range(count)
    ]
    numbers = [np.int32(rng.randint(-2, 7)) for _ in range(2)]

    bound = dtype == np.float32 and rng.random() < 0.5
    moves = MOVES + (arithmetic,) * 6 * bound

    def function(table, k, n, *arrays):
        state = State(random.Random(seed), arrays, [k, n, jnp.int32(1)], table, moves)
        state.run(state.rng.randint(2, 7))
        return *state.arrays, state.array(), *state.numbers

    donated = tuple(3 + i for i in range(count) if rng.random() < 0.5)
    arguments = values.integers(-2, 8, 5, np.int32), *numbers, *arrays
    return f"{'bound' if bound else 'seed'}_{seed}", function, arguments, donated
