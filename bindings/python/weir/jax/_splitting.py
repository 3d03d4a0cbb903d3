"""Takes the arithmetic out of a scan, so that what is left only moves data.

That is sound if no arithmetic needs a result of an earlier iteration's arithmetic. The scan becomes

1. a scan that only moves, and collects what the arithmetic reads of the carries;
2. the arithmetic, for all iterations at once, by XLA;
3. the scan without its arithmetic, which reads those results.

Before those, XLA works out the integer carries that are running totals, such as a position that
advances by a mask. They are then inputs like any other.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core

from weir.jax import _jaxprs
from weir.jax._costs import MAX_SCRATCH, DeclinedError
from weir.jax._jaxprs import Atom, Equation, Kind, evaluate, needed, size_of, variables

# Integer arithmetic on more elements than this is on data, not on indices, and XLA's job.
_MAX_INDICES = 64

# For these XLA rounds each product and each sum by itself: its PTX has mul.rn and add.rn, which
# ptxas must not contract to a fused multiply-add.
_NEVER_CONTRACT = {"cuda"}

# Elsewhere a compiler may merge one of these with a product before it, and round once. Whether it
# does depends on the shapes. It looks through moves, negations and conversions.
_ADDITIONS = {"add", "add_any", "sub", "log1p"}
_TRANSPARENT = {"neg", "convert_element_type"}
_NO_PRODUCTS = {"add", "add_any", "sub", "abs", "ceil", "floor", "round", "max", "min", "clamp"}
_NO_PRODUCTS |= {"reduce_max", "reduce_min", "sign", *_TRANSPARENT}


# What keeps a value a carry (c) plus something independent (i), by its operands.
_SHIFTS = {("add", "ci"), ("add", "ic"), ("sub", "ci"), ("select_n", "icc")}
_SHIFTS |= {("convert_element_type", "c")}


def _computes(equation: Equation) -> bool:
    kind, _ = _jaxprs.hardest(equation)
    if kind == Kind.INTEGERS and not _jaxprs.is_control(equation):
        return bool(max(a.aval.size for a in equation.invars) > _MAX_INDICES)
    return kind > Kind.INTEGERS


def _is_power_of_two(atom: Atom) -> bool:
    is_real = isinstance(atom, core.Literal) and atom.aval.ndim == 0 and atom.aval.dtype.kind != "c"
    return is_real and abs(math.frexp(atom.val)[0]) == 1 / 2


def _is_rounded_product(equation: Equation) -> bool:
    """Whether its code may end in a multiplication that rounds."""
    name = equation.primitive.name
    factors = {"mul": equation.invars, "div": equation.invars[1:]}.get(name, ())
    if any(map(_is_power_of_two, factors)):
        return False
    return _jaxprs.hardest(equation)[0] == Kind.ELEMENTWISE and name not in _NO_PRODUCTS


def _zip(atoms: Sequence[Atom], values: Iterable[Any]) -> dict[Atom, Any]:
    return dict(zip(atoms, values, strict=True))


class Split:
    """A function of a scan's operands that gives its results, in those three stages."""

    def __init__(self, scan: Equation) -> None:
        self.length = scan.params["length"]
        self.reverse = scan.params["reverse"]
        closed = scan.params["jaxpr"]
        body = jax.make_jaxpr(lambda *x: _jaxprs.call(closed, x, _jaxprs.bind_inlined))(
            *_jaxprs.placeholders(closed.jaxpr.invars)
        )
        const_count, carry_count = _jaxprs.scan_parts(scan)
        self.inputs = body.jaxpr.invars
        self.outputs = body.jaxpr.outvars
        self.consts = _zip(body.jaxpr.constvars, body.consts)
        carries = self.inputs[const_count : const_count + carry_count]
        self.xs = self.inputs[const_count + carry_count :]
        self.next = _zip(carries, self.outputs[:carry_count])
        self.ys = self.outputs[carry_count:]
        self.equations = needed(body.jaxpr.eqns, self.outputs, ())
        self.totals = [*filter(self._is_total, carries)]
        self.carries = [carry for carry in carries if carry not in self.totals]
        self.outputs = [*map(self.next.get, self.carries), *self.ys]
        self._choose_stages()

    def _following(self, sources: Iterable[Atom]) -> set[Atom]:
        """The variables that depend on `sources` within one iteration, and those."""
        found = set(sources)
        for equation in self.equations:
            if not found.isdisjoint(variables(equation.invars)):
                found.update(equation.outvars)
        return found

    def _is_total(self, carry: Atom) -> bool:
        """Whether each iteration adds an integer to it that follows from its inputs alone."""
        wanted = variables([self.next[carry]])
        if carry.aval.dtype.kind not in "iu" or self._following(self.xs).isdisjoint(wanted):
            return False
        dependent = self._following(self.next)
        shifted = {carry}  # Each is the carry plus something independent.
        for equation in needed(self.equations, wanted, ()):
            if _jaxprs.hardest(equation)[0] > Kind.INTEGERS or _jaxprs.is_control(equation):
                return False
            roles = "".join(
                "i" if not variables([a]) or a not in dependent else "c" if a in shifted else "?"
                for a in equation.invars
            )
            if (equation.primitive.name, roles) in _SHIFTS and (
                equation.outvars[0].aval.dtype == carry.aval.dtype
                and equation.outvars[0].aval.shape == carry.aval.shape
            ):
                shifted.update(equation.outvars)
        return wanted[0] in shifted

    def _carries_following(self, sources: set[Atom]) -> set[Atom]:
        """The carries that depend on `sources` in any later iteration."""
        found: set[Atom] = set()
        while True:
            reached = self._following(sources | found)
            more = {c for c in self.carries if not reached.isdisjoint(variables([self.next[c]]))}
            if more == found:
                return found
            found = more

    def _frontier(self, wanted: Sequence[Atom], stops: set[Atom]) -> list[Atom]:
        """The first of `stops` on each way back from `wanted`."""
        read = [a for e in needed(self.equations, wanted, stops) for a in e.invars]
        return [atom for atom in dict.fromkeys(variables([*read, *wanted])) if atom in stops]

    def _choose_stages(self) -> None:
        self.arithmetic = arithmetic = [
            *filter(_computes, needed(self.equations, self.outputs, ()))
        ]
        self.has_arithmetic = bool(arithmetic or self.totals)
        self.results = results = {result for equation in arithmetic for result in equation.outvars}
        self.late_carries = self._carries_following(results)
        late = self._following(self.late_carries)
        for equation in arithmetic:
            if _jaxprs.is_control(equation):
                raise DeclinedError(f"it computes within an inner {equation.primitive.name}")
            if not late.isdisjoint(variables(equation.invars)):
                what = _jaxprs.describe(equation)
                raise DeclinedError(f"it computes {what} from what earlier iterations computed")
        varying = self._following([*self.next, *self.xs])
        computed = self._frontier(self.outputs, results)
        self.invariant = [atom for atom in computed if atom not in varying]
        self.computed = [atom for atom in computed if atom in varying]

        # Of a carried array only the part that is read is collected, and of a scalar the whole.
        arrays = [carry for carry in self.carries if carry.aval.ndim > 0]
        stops = (self._following(arrays) - self._following(results)) | set(self.carries)
        self.collected = self._frontier(self.computed, stops)
        batched = needed(self.equations, self.computed, stops)
        for equation in filter(_jaxprs.is_control, batched):
            raise DeclinedError(f"its arithmetic needs an inner {equation.primitive.name}")
        stacked = [*self.totals, *self.collected, *self.computed]
        self.stacked_size = self.length * sum(map(size_of, stacked))
        batched += needed(self.equations, [self.next[total] for total in self.totals], ())
        between = [size_of(a) for e in batched for a in e.outvars if a in varying]
        if max(self.stacked_size, self.length * max(between, default=0)) > 4 * MAX_SCRATCH:
            raise DeclinedError("the arithmetic of all iterations would take too much memory")

    def require_same_rounding(self, platform: str) -> None:
        opaque = [e for e in self.arithmetic if e.primitive.name not in _TRANSPARENT]
        stops = {result for equation in opaque for result in equation.outvars}
        products = {e.outvars[0] for e in opaque if _is_rounded_product(e)}
        for equation in opaque:
            may_merge = equation.primitive.name in _ADDITIONS and not products.isdisjoint(
                self._frontier(equation.invars, stops)
            )
            is_complex = equation.outvars[0].aval.dtype.kind == "c"  # Its products hold sums.
            contracts = (may_merge or is_complex) and platform not in _NEVER_CONTRACT
            if contracts or _jaxprs.hardest(equation)[0] == Kind.SUM:
                raise DeclinedError(
                    f"its {_jaxprs.describe(equation)} might round differently if it were done "
                    "ahead; exact=False allows that"
                )

    def _scan(
        self,
        outside: dict[Atom, Any],
        carries: dict[Atom, Any],
        xs: dict[Atom, Any],
        ys: Sequence[Atom],
    ) -> list[Any]:
        def step(now: list[Any], x: list[Any]) -> tuple[list[Any], list[Any]]:
            given = outside | _zip([*carries, *xs], [*now, *x])
            values = evaluate(self.equations, given, [*map(self.next.get, carries), *ys])
            return values[: len(now)], values[len(now) :]

        last, stacks = lax.scan(
            step, [*carries.values()], [*xs.values()], self.length, self.reverse
        )
        return [*last, *stacks]

    def _compute(self, outside: dict[Atom, Any], xs: dict[Atom, Any]) -> dict[Atom, Any]:
        """A loop keeps XLA from merging the arithmetic in it with that around it, which would round
        differently, and here barriers do that. But XLA moves a constant divisor into a loop, and
        then multiplies by its reciprocal, so divisors stay in sight."""
        wanted = [*self.computed, *self.invariant]
        read = self._frontier(wanted, {*outside, *xs})
        divisors = [e.invars[1] for e in self.equations if e.primitive.name in ("div", "pow")]
        in_sight = {*self._frontier(divisors, {*outside, *self.results})}
        hidden = [atom for atom in read if atom in xs or atom not in in_sight]
        given = outside | xs
        given |= _zip(hidden, lax.optimization_barrier([given[atom] for atom in hidden]))
        mapped = [atom for atom in read if atom in xs]
        values = jax.vmap(
            lambda x: evaluate(self.equations, given | _zip(mapped, x), wanted),
            out_axes=[0] * len(self.computed) + [None] * len(self.invariant),
            axis_size=self.length,
        )([given[atom] for atom in mapped])
        return _zip(wanted, lax.optimization_barrier(values))

    def _gains(self, total: Atom, outside: dict[Atom, Any], xs: dict[Atom, Any]) -> Any:
        """What each iteration adds to a total."""
        given = outside | {total: jnp.zeros(total.aval.shape, total.aval.dtype)}
        return jax.vmap(
            lambda x: evaluate(self.equations, given | _zip(self.xs, x), [self.next[total]])[0]
        )([xs[x] for x in self.xs])

    def __call__(self, *operands: Any) -> list[Any]:
        outside = self.consts | _zip(self.inputs, operands)
        carries = {carry: outside.pop(carry) for carry in self.carries}
        xs = {x: outside.pop(x) for x in self.xs}
        last = {}
        for total in self.totals:
            start, gains = outside.pop(total), self._gains(total, outside, xs)
            xs[total] = start + lax.cumsum(gains, reverse=self.reverse) - gains
            last[total] = start + gains.sum(0, gains.dtype)
        collected = {}
        if self.collected:
            early = {c: value for c, value in carries.items() if c not in self.late_carries}
            stacks = self._scan(outside, early, xs, self.collected)[len(early) :]
            collected = _zip(self.collected, stacks)
        values = self._compute(outside, xs | collected)
        xs |= {atom: values[atom] for atom in self.computed}
        outside |= {atom: values[atom] for atom in self.invariant}
        results = self._scan(outside, carries, xs, self.ys)
        last |= _zip(self.carries, results[: len(carries)])
        return [*map(last.get, self.next), *results[len(carries) :]]
