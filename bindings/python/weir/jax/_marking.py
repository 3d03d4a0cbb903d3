"""Marks the loops that weir might take, by replacing each with a primitive that holds it.

Who runs a loop is decided when that primitive is lowered, since only then are the platform, the
number of devices and the results in use known. Until then it behaves as the loop does.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.extend import core, source_info_util
from jax.interpreters import ad, batching, mlir, partial_eval

from weir.jax import _jaxprs, _lowering
from weir.jax._costs import DeclinedError, Policy
from weir.jax._jaxprs import Equation, Kind

_R = TypeVar("_R")

# The primitives whose jaxprs become XLA's code, unlike the kernel of a pallas_call.
_ENTERED = {*_jaxprs.LOOPS, *_jaxprs.CALLS, "cond", "shard_map"}


@dataclasses.dataclass
class Loop:
    """One loop of a function, as Fused.explain() lists it."""

    primitive: str
    """"scan" or "while". A fori_loop is a scan if its bounds are static."""
    source: str
    """Its file, line and function."""
    taken: bool = False
    """Whether weir runs it."""
    reason: str = "nothing uses its results"
    """Why, or why not."""

    def __str__(self) -> str:
        runner = "weir" if self.taken else "XLA"
        return f"{self.primitive} at {self.source}: {runner} runs it: {self.reason}"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class _Mark:
    equation: Equation  # The loop. Those within it may be marked too.
    policy: Policy
    loop: Loop
    inner_loops: list[Loop]

    def __repr__(self) -> str:
        return f"{self.loop.primitive} at {self.loop.source}"


def _find_obstacle(loop: Equation) -> str | None:
    """Says why weir cannot take a loop on any device."""
    if loop.effects:
        return "it has side effects, or communicates"
    if (unusual := _jaxprs.find_unusual_array(loop)) is not None:
        return (
            f"it holds {unusual.aval.str_short()}, and weir takes only plain arrays on the device"
        )
    kind, culprit = _jaxprs.hardest(loop)
    if kind == Kind.OTHER:
        return f"it computes {_jaxprs.describe(culprit)}"
    if kind >= Kind.ELEMENTWISE and loop.primitive.name == "while":
        return f"it computes {_jaxprs.describe(culprit)}, and has no fixed number of iterations"
    if loop.ctx.compute_type is not None:
        return "compute_on() has placed it"
    return None


class Marker:
    """Marks the loops of one trace, and lists them in `loops`, each before those within it."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.loops: list[Loop] = []
        self._rewriter = _jaxprs.Rewriter(self._mark)

    def call(self, function: Callable[[], _R]) -> _R:
        """Traces a function, and evaluates it with marks. Results that are not traced stay as they
        are, and arguments that are traced already become constants of the jaxpr."""
        results: list[Any] = []

        def trace() -> list[Any]:
            results.extend(jax.tree.flatten(function()))
            return [leaf for leaf in results[0] if isinstance(leaf, jax.core.Tracer)]

        values = iter(core.jaxpr_as_fun(self._rewriter.apply(jax.make_jaxpr(trace)()))())
        leaves, tree = results
        leaves = [next(values) if isinstance(leaf, jax.core.Tracer) else leaf for leaf in leaves]
        returned: _R = jax.tree.unflatten(tree, leaves)
        return returned

    def _mark(self, equation: Equation) -> Equation:
        equation = _jaxprs.unmarked(equation)
        name = equation.primitive.name
        if name not in _jaxprs.LOOPS:
            return self._rewriter.within(equation) if name in _ENTERED else equation
        loop = Loop(name, source_info_util.summarize(equation.source_info))
        self.loops.append(loop)
        first_inner = len(self.loops)
        equation = self._rewriter.within(equation)
        if obstacle := _find_obstacle(equation):
            loop.reason = obstacle
            return equation
        mark = _Mark(equation, self.policy, loop, self.loops[first_inner:])
        return _marked(mark, [not isinstance(result, core.DropVar) for result in equation.outvars])


def _marked(mark: _Mark, used: Sequence[bool]) -> Equation:
    return mark.equation.replace(primitive=_loop_p, params={"mark": mark, "used": tuple(used)})


def _run(*operands: Any, mark: _Mark, used: Sequence[bool]) -> Sequence[Any]:
    return _jaxprs.bind(mark.equation, operands)


def _infer(*avals: Any, mark: _Mark, used: Sequence[bool]) -> Any:
    return mark.equation.primitive.abstract_eval(*avals, **mark.equation.params)


def _differentiate(primals: Any, tangents: Any, *, mark: _Mark, used: Sequence[bool]) -> Any:
    return ad.primitive_jvps[mark.equation.primitive](primals, tangents, **mark.equation.params)


def _transpose(cotangents: Any, *operands: Any, mark: _Mark, used: Sequence[bool]) -> list[Any]:
    """Only jax.linear_transpose and the like get here, since a derivative has no mark."""
    linear = {i: x.aval for i, x in enumerate(operands) if ad.is_undefined_primal(x)}
    reals = [i for i, x in enumerate(cotangents) if not isinstance(x, ad.Zero)]

    def run(given: dict[int, Any]) -> list[Any]:
        results = _jaxprs.bind(mark.equation, [given.get(i, x) for i, x in enumerate(operands)])
        return [results[i] for i in reals]

    zeros = {i: jnp.zeros(aval.shape, aval.dtype) for i, aval in linear.items()}
    (found,) = jax.vjp(run, zeros)[1]([cotangents[i] for i in reals])
    return [found.get(i) for i in range(len(operands))]


def _batch(axis: Any, operands: Any, axes: Any, *, mark: _Mark, used: Sequence[bool]) -> Any:
    rule = batching.fancy_primitive_batchers[mark.equation.primitive]
    return Marker(mark.policy).call(lambda: rule(axis, operands, axes, **mark.equation.params))


def _prune(used: Sequence[bool], equation: Equation) -> tuple[list[bool], Equation | None]:
    """Drops dead code as the loop itself would, and notes which of its results are still unused."""
    loop = _jaxprs.unmarked(equation)
    read, pruned = [any(used)] * len(loop.invars), loop if any(used) else None
    if pruned and loop.primitive in partial_eval.dce_rules:
        read, pruned = partial_eval.dce_rules[loop.primitive](used, loop)
    if pruned is None:
        return read, None
    live = set(itertools.compress(loop.outvars, used))
    mark = dataclasses.replace(equation.params["mark"], equation=pruned)
    return read, _marked(mark, [result in live for result in pruned.outvars])


def _lower(context: Any, *operands: Any, mark: _Mark, used: Sequence[bool]) -> Any:
    loop = mark.loop
    try:
        function, loop.reason = _lowering.take(context, mark.equation, used, mark.policy)
        loop.taken = True
        for inner in mark.inner_loops:
            inner.taken, inner.reason = True, "as part of the loop around it"
    except DeclinedError as reason:
        function, loop.reason = functools.partial(_run, mark=mark, used=used), str(reason)
    return mlir.lower_fun(function)(context, *operands)


_loop_p = core.Primitive("weir_loop")
_loop_p.multiple_results = True
_loop_p.def_impl(_run)
_loop_p.def_effectful_abstract_eval(_infer)
ad.primitive_jvps[_loop_p] = _differentiate
ad.primitive_transposes[_loop_p] = _transpose
batching.fancy_primitive_batchers[_loop_p] = _batch
partial_eval.dce_rules[_loop_p] = _prune
mlir.register_lowering(_loop_p, _lower)
