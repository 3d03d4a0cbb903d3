"""Sorts a jaxpr's equations by what they do, and evaluates parts of one."""

import enum
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax.extend import core

Atom: TypeAlias = Any  # A variable or a literal.
Equation: TypeAlias = Any
Jaxpr: TypeAlias = Any

LOOPS = {"scan", "while"}

# Once nothing more is differentiated, these only call their jaxpr.
CALLS = {"jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2"}

_MOVES = {
    *("bitcast_convert_type", "broadcast_in_dim", "concatenate", "copy", "dynamic_slice"),
    *("dynamic_update_slice", "empty", "empty2", "gather", "iota", "name", "pad", "reshape", "rev"),
    *("scatter", "select_n", "slice", "split", "squeeze", "stack", "stop_gradient", "tile"),
    *("optimization_barrier", "pvary", "transpose", "unstack"),
}

# Each element of the result is the same, however many others are computed with it.
_ELEMENTWISE = {
    *("abs", "add", "add_any", "and", "argmax", "argmin", "ceil", "clamp", "clz", "cos", "div"),
    *("convert_element_type", "eq", "erf", "exp", "exp2", "expm1", "floor", "ge", "gt"),
    *("integer_pow", "is_finite", "le", "log", "log1p", "logistic", "lt", "max", "min", "mul"),
    *("ne", "neg", "not", "or", "population_count", "pow", "reduce_and", "reduce_max"),
    *("reduce_min", "reduce_or", "reduce_precision", "rem", "round", "rsqrt", "shift_left"),
    *("shift_right_arithmetic", "shift_right_logical", "sign", "sin", "sqrt", "square", "sub"),
    *("tanh", "xor", "complex", "conj", "imag", "real"),
}

# Of integers, these give the same result in any order.
_ACCUMULATIONS = {"scatter-add", "scatter-max", "scatter-min", "scatter-mul", "scatter-sub"}

# On reals, these round by the order of their terms, which XLA chooses by the shapes.
_SUMS = {"cumsum", "dot_general", "reduce_sum"}

_OF_INTEGERS = _ELEMENTWISE | _SUMS | _ACCUMULATIONS


class Kind(enum.IntEnum):
    """What an equation does, from the easiest for weir to the hardest."""

    MOVE = enum.auto()
    INTEGERS = enum.auto()  # Arithmetic that weir can do.
    CONVERSION = enum.auto()  # To or from reals. weir can do some, such as those of constants.
    ELEMENTWISE = enum.auto()  # Arithmetic on reals that XLA can do for all iterations at once.
    SUM = enum.auto()  # Likewise, but it may then round differently.
    OTHER = enum.auto()


def variables(atoms: Iterable[Atom]) -> list[Atom]:
    return [atom for atom in atoms if not isinstance(atom, core.Literal)]


def size_of(atom: Atom) -> int:
    return int(atom.aval.size * atom.aval.dtype.itemsize)


def _is_integer(atom: Atom) -> bool:
    return not jnp.issubdtype(atom.aval.dtype, jnp.inexact)


def _is_plain(atom: Atom) -> bool:
    """Whether it is an array of known shape, whose elements are whole bytes on the device."""
    aval = atom.aval
    return (
        isinstance(aval, jax.core.ShapedArray)
        and all(isinstance(size, int) for size in aval.shape)
        and aval.memory_space == jax.memory.Space.Device
        and (
            aval.dtype == bool
            or (
                jnp.issubdtype(aval.dtype, jnp.number) and jax.dtypes.itemsize_bits(aval.dtype) >= 8
            )
        )
    )


def _kind_of(equation: Equation) -> Kind:
    """The kind of an equation on plain arrays that holds no jaxpr to run."""
    name = equation.primitive.name
    atoms = [*equation.invars, *equation.outvars]
    if name in _MOVES:
        return Kind.MOVE if equation.params.get("update_jaxpr") is None else Kind.OTHER
    if name == "convert_element_type" and atoms[0].aval.dtype == atoms[1].aval.dtype:
        return Kind.MOVE
    if all(map(_is_integer, atoms)) and name in _OF_INTEGERS:
        return Kind.INTEGERS
    if name == "convert_element_type":
        return Kind.CONVERSION
    if name in _ELEMENTWISE:
        return Kind.ELEMENTWISE
    return Kind.SUM if name in _SUMS else Kind.OTHER


def unmarked(equation: Equation) -> Equation:
    """The loop that an equation stands for, if it is a marked one; see _marking."""
    if equation.primitive.name != "weir_loop":
        return equation
    loop = equation.params["mark"].equation
    return equation.replace(primitive=loop.primitive, params=loop.params)


def is_control(equation: Equation) -> bool:
    return unmarked(equation).primitive.name in {*LOOPS, *CALLS, "cond"}


def walk(equation: Equation) -> Iterator[Equation]:
    """Yields an equation, and all those in its loops, branches and calls."""
    equation = unmarked(equation)
    yield equation
    if is_control(equation):
        for jaxpr in core.jaxprs_in_params(equation.params):
            for inner in jaxpr.eqns:
                yield from walk(inner)


class Rewriter:
    """Replaces equations in the jaxprs that an equation holds. What does not change is not copied,
    and a function that is called many times stays one function."""

    def __init__(self, replace: Callable[[Equation], Equation]) -> None:
        self._replace = replace
        self._done: dict[Jaxpr, Jaxpr] = {}

    def within(self, equation: Equation) -> Equation:
        params = {name: self.apply(value) for name, value in equation.params.items()}
        is_same = _are_same(params.values(), equation.params.values())
        return equation if is_same else equation.replace(params=params)

    def apply(self, value: Any) -> Any:
        """Rewrites a jaxpr, or a tuple of them, and returns anything else as it is."""
        if type(value) is tuple:
            items = tuple(map(self.apply, value))
            return value if _are_same(items, value) else items
        if not isinstance(value, core.Jaxpr | core.ClosedJaxpr):
            return value
        if value not in self._done:
            self._done[value] = self._rewrite(value)
        return self._done[value]

    def _rewrite(self, jaxpr: Jaxpr) -> Jaxpr:
        equations = [*map(self._replace, jaxpr.eqns)]
        if _are_same(equations, jaxpr.eqns):
            return jaxpr
        if isinstance(jaxpr, core.Jaxpr):
            return jaxpr.replace(eqns=equations)
        return jaxpr.replace(jaxpr=jaxpr.jaxpr.replace(eqns=equations))


def _are_same(these: Iterable[object], those: Iterable[object]) -> bool:
    return all(a is b for a, b in zip(these, those, strict=True))


def without_marks(equation: Equation) -> Equation:
    """As unmarked(), also for the loops within."""
    rewriter: Rewriter = Rewriter(lambda inner: rewriter.within(unmarked(inner)))
    return rewriter.within(unmarked(equation))


def hardest(equation: Equation) -> tuple[Kind, Equation]:
    """The hardest kind within an equation, and the first equation of that kind."""
    kinds = ((Kind.MOVE if is_control(e) else _kind_of(e), e) for e in walk(equation))
    return max(kinds, key=lambda pair: pair[0])


def describe(equation: Equation) -> str:
    """Such as "dot_general of float32[8,64]"."""
    first = [*equation.invars, *equation.outvars][:1]
    return " of ".join([equation.primitive.name, *(atom.aval.str_short() for atom in first)])


def find_unusual_array(loop: Equation) -> Atom | None:
    atoms = (atom for inner in walk(loop) for atom in [*inner.invars, *inner.outvars])
    return next((atom for atom in atoms if not _is_plain(atom)), None)


def needed(equations: Sequence[Equation], wanted: Iterable[Atom], given: Any) -> list[Equation]:
    """The equations that lead from the variables in `given` to `wanted`, in order."""
    missing = {atom for atom in variables(wanted) if atom not in given}
    found = []
    for equation in reversed(equations):
        if not missing.isdisjoint(equation.outvars):
            found.append(equation)
            missing.update(atom for atom in variables(equation.invars) if atom not in given)
    return found[::-1]


def bind(equation: Equation, operands: Sequence[Any]) -> Sequence[Any]:
    primitive = equation.primitive
    with equation.ctx.manager:
        results = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
    return list(results) if primitive.multiple_results else [results]


Binder: TypeAlias = Callable[[Equation, Sequence[Any]], Sequence[Any]]


def evaluate(
    equations: Sequence[Equation],
    given: Mapping[Atom, Any],
    wanted: Sequence[Atom],
    binder: Binder = bind,
) -> list[Any]:
    """Gives the values of `wanted`, and evaluates only what they need."""
    values = dict(given)

    def read(atoms: Sequence[Atom]) -> list[Any]:
        return [atom.val if isinstance(atom, core.Literal) else values[atom] for atom in atoms]

    for equation in needed(equations, wanted, given):
        results = binder(equation, read(equation.invars))
        values.update(zip(equation.outvars, results, strict=True))
    return read(wanted)


def call(jaxpr: Jaxpr, operands: Sequence[Any], binder: Binder = bind) -> list[Any]:
    """Evaluates a jaxpr that has no effects, closed or not."""
    consts = getattr(jaxpr, "consts", ())
    jaxpr = getattr(jaxpr, "jaxpr", jaxpr)
    given = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*consts, *operands], strict=True))
    return evaluate(jaxpr.eqns, given, jaxpr.outvars, binder)


def bind_inlined(equation: Equation, operands: Sequence[Any]) -> Sequence[Any]:
    """As bind(), but writes calls out."""
    if equation.primitive.name in CALLS:
        params = equation.params
        return call(params.get("jaxpr") or params["call_jaxpr"], operands, bind_inlined)
    return bind(equation, operands)


def placeholders(atoms: Iterable[Atom]) -> list[Any]:
    """Arguments with which to trace a function of these variables."""
    avals = [atom.aval for atom in atoms]
    return [jax.ShapeDtypeStruct(a.shape, a.dtype, weak_type=a.weak_type) for a in avals]


def scan_parts(scan: Equation) -> tuple[int, int]:
    """The numbers of a scan's constants and carries. Its parameters say so differently in each
    release of JAX, but only the other operands and results have an axis more than in the body."""
    body = scan.params["jaxpr"]

    def count_whole(atoms: Sequence[Atom], avals: Sequence[Any]) -> int:
        return sum(atom.aval.ndim == aval.ndim for atom, aval in zip(atoms, avals, strict=True))

    carries = count_whole(scan.outvars, body.out_avals)
    return count_whole(scan.invars, body.in_avals) - carries, carries
