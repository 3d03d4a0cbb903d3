"""Runs the loops of slices and updates in a JAX function as weir's plans, inside XLA's program.

step = weir.jax.fuse(step, donate_argnums=0)
cache = step(cache, keys, positions)
print(*step.explain(cache, keys, positions), sep="\\n")
"""

import dataclasses
import functools
import types
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar

import jax
import numpy as np
from jax.extend import core

from weir.jax._costs import Policy
from weir.jax._marking import Loop, Marker

__all__ = ["Fused", "Loop", "fuse"]

_P = ParamSpec("_P")
_R = TypeVar("_R")

# What tracing raises when a function needs the value of an argument.
_NEEDS_A_VALUE = (TypeError, ValueError, IndexError)

# Which leaves of the arguments are traced. The first choice, None, is jax.jit's own: all of them.
_ARRAYS = (jax.Array, jax.core.Tracer, np.ndarray, np.generic, jax.ShapeDtypeStruct, jax.Ref)
_NUMBERS = (*_ARRAYS, int, float, complex)
_CHOICES = (None, _NUMBERS, _ARRAYS)

with jax.core.eval_context():
    _UNTRANSFORMED = core.get_opaque_trace_state()


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Static:
    """Takes a value through jax.jit as it is. The text tells 1 from True, and 0.0 from -0.0."""

    value: object
    text: str


def _is_value(leaf: object) -> bool:
    """Whether it can be the key of a compilation. An object that may change cannot."""
    is_code = isinstance(leaf, type | types.FunctionType)
    return is_code or type(leaf).__hash__ not in (None, object.__hash__)


def _hide(arguments: Any, traced: tuple[type, ...] | None) -> Any:
    if traced is None:
        return arguments

    def hide(leaf: object) -> object:
        if isinstance(leaf, traced) or not _is_value(leaf):
            return leaf
        return _Static(leaf, repr(leaf) if isinstance(leaf, _NUMBERS) else "")

    return jax.tree.map(hide, arguments)


def _reveal(arguments: Any) -> Any:
    return jax.tree.map(
        lambda leaf: leaf.value if isinstance(leaf, _Static) else leaf,
        arguments,
        is_leaf=lambda leaf: isinstance(leaf, _Static),
    )


class Fused(Generic[_P, _R]):
    """What fuse() returns. Call it as you would the function."""

    def __init__(self, function: Callable[_P, _R], policy: Policy, options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._policy = policy
        self._options = options
        self._jitted = self._jit(lambda loops: None)
        self._choice = 0  # The first of _CHOICES that has not failed.

    def _jit(self, report: Callable[[list[Loop]], None]) -> Any:
        @functools.wraps(self._function, updated=())
        def marked(*args: Any, **kwargs: Any) -> Any:
            args, kwargs = _reveal((args, kwargs))
            marker = Marker(self._policy)
            results = marker.call(lambda: self._function(*args, **kwargs))
            report(marker.loops)
            return results

        return jax.jit(marked, **self._options)

    def _apply(self, jitted: Any, args: Any, kwargs: Any) -> Any:
        """Traces as many of the arguments as the function allows."""
        choice = self._choice
        while True:
            try:
                hidden_args, hidden_kwargs = _hide((args, kwargs), _CHOICES[choice])
                results = jitted(*hidden_args, **hidden_kwargs)
            except _NEEDS_A_VALUE:
                choice += 1
                if choice == len(_CHOICES):
                    raise
            else:
                self._choice = choice
                return results

    def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        results: _R
        if core.get_opaque_trace_state() == _UNTRANSFORMED:
            results = self._apply(self._jitted, args, kwargs)
            return results
        # The transformation around this call has chosen what is traced, so nothing more is.
        try:
            hidden_args, hidden_kwargs = _hide((args, kwargs), _ARRAYS)
            results = self._jitted(*hidden_args, **hidden_kwargs)
            return results
        except _NEEDS_A_VALUE:
            pass
        return Marker(self._policy).call(lambda: self._function(*args, **kwargs))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def explain(self, /, *args: _P.args, **kwargs: _P.kwargs) -> list[Loop]:
        """List the loops that a call with these arguments has, and say who runs each, and why.

        Nothing is run or donated. A jax.ShapeDtypeStruct can stand for an array.
        """
        reports: list[list[Loop]] = []
        self._apply(self._jit(reports.append).lower, args, kwargs)
        return reports[-1]


def fuse(
    function: Callable[_P, _R], /, *, exact: bool = True, force: bool = False, **options: Any
) -> Fused[_P, _R]:
    """As jax.jit(function, **options), but weir runs the loops that it can run faster.

    Those are the scans, fori_loops and while_loops that only move data, and the scans whose
    arithmetic can be done ahead for all iterations at once. XLA runs the rest. The result can be
    called directly, or under jax.jit, jax.grad and jax.vmap.

    With `exact` the results have jax.jit's bits. Without it, arithmetic is also done ahead where
    XLA may then round differently: sums, matrix products and, except on CUDA, a * b + c. With
    `force`, weir takes every loop that it can run, faster or not.
    """
    if not callable(function):
        raise TypeError(f"fuse() takes a function, not {function!r}")
    return Fused(function, Policy(force, exact), options)
