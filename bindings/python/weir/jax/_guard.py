"""Leaves a while_loop to XLA in the calls where it turns out to be short.

weir launches as many items as the loop could have, since only the device knows the count. XLA pays
for each test of the condition, and so wins if the loop ends at once.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax

from weir.jax import _jaxprs
from weir.jax._costs import DeclinedError
from weir.jax._jaxprs import Atom, Equation, evaluate, needed, variables


class Guard:
    """A function of a while_loop's operands, which calls `long` if it has over `few` iterations."""

    def __init__(self, loop: Equation, few: int, long: Callable[..., Sequence[Any]]) -> None:
        self.loop, self.few, self.long = loop, few, long
        self.test, self.body = loop.params["cond_jaxpr"].jaxpr, loop.params["body_jaxpr"].jaxpr
        self.count = len(loop.outvars)
        self.counters = self._carries_read(self.test, self.test.outvars)
        while more := self._carries_read(self.body, self._next()) - self.counters:
            self.counters |= more
        if any(atom.aval.ndim for atom in [*self.test.outvars, *self._next()]):
            raise DeclinedError("data decides when it ends, and weir would lose if that is soon")

    def _next(self) -> list[Atom]:
        return [self.body.outvars[i] for i in sorted(self.counters)]

    def _carries_read(self, jaxpr: _jaxprs.Jaxpr, wanted: Sequence[Atom]) -> set[int]:
        operands = [atom for equation in needed(jaxpr.eqns, wanted, ()) for atom in equation.invars]
        read = {*variables([*operands, *wanted])}
        return {i for i, carry in enumerate(jaxpr.invars[-self.count :]) if carry in read}

    def _tests(self, operands: Sequence[Any]) -> list[Any]:
        """The condition before each of the first iterations, from the counters alone."""
        split = self.loop.params["cond_nconsts"]
        carries = [*operands[-self.count :]]
        tests = []
        for _ in range(self.few + 1):
            tests += _jaxprs.call(self.loop.params["cond_jaxpr"], [*operands[:split], *carries])
            given = zip(self.body.invars, [*operands[split : -self.count], *carries], strict=True)
            values = evaluate(self.body.eqns, dict(given), self._next())
            for i, value in zip(sorted(self.counters), values, strict=True):
                carries[i] = value
        return tests

    def __call__(self, *operands: Any) -> Sequence[Any]:
        tests = jnp.stack(self._tests(operands))
        branches = [
            lambda: [*operands[-self.count :]],
            lambda: _jaxprs.bind(self.loop, operands),
            lambda: [*self.long(*operands)],
        ]
        results: Sequence[Any] = lax.switch(tests[0].astype(jnp.int32) + tests.all(), branches)
        return results
