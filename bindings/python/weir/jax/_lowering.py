"""Turns a loop into custom calls, whose handler is in bindings/xla."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import mlir, partial_eval

import weir
from weir import _weir
from weir.jax import _costs, _jaxprs
from weir.jax._costs import Counts, DeclinedError, Policy
from weir.jax._guard import Guard
from weir.jax._jaxprs import Atom, Equation, Jaxpr, Kind
from weir.jax._splitting import Split

Function: TypeAlias = Callable[..., Sequence[Any]]

_TARGET = "weir_run"
_BACKENDS = {"cpu": "host", "cuda": "cuda", "rocm": "hip"}
_UPDATES = {"dynamic_update_slice": 1, "scatter": 2}  # Which operand is the update.

for _platform in ("cpu", "CUDA", "ROCM"):
    jax.ffi.register_ffi_target(_TARGET, _weir._xla_handler, platform=_platform)


@dataclasses.dataclass(frozen=True)
class _Target:
    platform: str
    device: weir.Device


def _find_target(context: Any) -> _Target:
    module = context.module_context
    platforms = context.platforms or module.platforms
    if module.lowering_parameters.for_export or len(platforms) != 1:
        raise DeclinedError("the function is being exported, and should run without weir")
    axes = module.axis_context
    if (axes.num_devices if isinstance(axes, mlir.ShardingContext) else axes.mesh.size) != 1:
        raise DeclinedError("the computation is on several devices")
    if any(not aval.sharding.mesh.empty for aval in [*context.avals_in, *context.avals_out]):
        raise DeclinedError("its arrays have a mesh")
    (platform,) = platforms
    if platform not in _BACKENDS:
        raise DeclinedError(f"weir has no backend for {platform}")
    try:
        ordinal = (
            0 if platform == "cpu" else jax.local_devices(backend=platform)[0].local_hardware_id
        )
        device = weir.Device(f"{_BACKENDS[platform]}:{ordinal}")
    except RuntimeError as error:
        raise DeclinedError(f"weir cannot open the device: {error}") from None
    return _Target(platform, device)


def _with_literals(loop: Equation, values: Iterable[Any]) -> list[Any]:
    """Gives a loop's operands from the values of those that are variables. weir must see the others
    as constants, since the trip count and the indices follow from them."""
    values = iter(values)
    return [a.val if isinstance(a, core.Literal) else next(values) for a in loop.invars]


def _without_literals(loop: Equation, operands: Sequence[Any]) -> list[Any]:
    pairs = zip(loop.invars, operands, strict=True)
    return [operand for atom, operand in pairs if not isinstance(atom, core.Literal)]


def _trace(loop: Equation, function: Function, used: Sequence[bool]) -> Jaxpr:
    """Gives a jaxpr of the loop's operands that has only the results in use, and what they need."""
    closed = jax.make_jaxpr(lambda *x: function(*_with_literals(loop, _without_literals(loop, x))))(
        *_jaxprs.placeholders(loop.invars)
    )
    pruned, _ = partial_eval.dce_jaxpr(closed.jaxpr, list(used), instantiate=True)
    return core.ClosedJaxpr(pruned, closed.consts)


def _with_all_results(atoms: Sequence[Atom], used: Sequence[bool], values: Any) -> list[Any]:
    """Fills in for the results that nothing uses. XLA drops those."""
    values = iter(values)
    return [
        next(values) if is_used else jnp.zeros_like(like)
        for like, is_used in zip(_jaxprs.placeholders(atoms), used, strict=True)
    ]


class _Call:
    """A loop that only moves data, as a program for weir."""

    def __init__(self, loop: Equation, used: Sequence[bool], target: _Target) -> None:
        self.loop = loop
        self.used = used
        self.device = target.device
        self.backend = _BACKENDS[target.platform]
        self.text = self._write(target.platform)
        try:
            self.counts: Counts = self.count(in_order=False)
        except (NotImplementedError, ValueError, IndexError, MemoryError, weir.Error) as error:
            raise DeclinedError(f"weir cannot run it: {error}") from None

    def _write(self, platform: str) -> str:
        loop = self.loop
        if loop.primitive.name == "scan":
            loop = loop.replace(params={**loop.params, "unroll": 1})
            first, count = _jaxprs.scan_parts(loop)
        else:
            first, count = len(loop.invars) - len(loop.outvars), len(loop.outvars)
        is_updated = [False] * len(loop.invars)
        is_updated[first : first + count] = self.used[:count]
        donated = itertools.compress(itertools.count(), _without_literals(loop, is_updated))

        def weir_loop(*values: Any) -> list[Any]:
            return [
                *itertools.compress(_jaxprs.bind(loop, _with_literals(loop, values)), self.used)
            ]

        jitted = jax.jit(weir_loop, donate_argnums=[*donated], keep_unused=True)
        traced = jitted.trace(*_jaxprs.placeholders(_jaxprs.variables(loop.invars)))
        return str(traced.lower(lowering_platforms=(platform,)).as_text(dialect="hlo"))

    def count(self, *, in_order: bool) -> Counts:
        return _weir._describe(weir.compile(self.text, self.device, in_order=in_order))

    def __call__(self, operands: Sequence[Any]) -> list[Any]:
        operands = _without_literals(self.loop, operands)
        results = _jaxprs.placeholders(itertools.compress(self.loop.outvars, self.used))
        buffers = self.counts["results"]
        aliases = {buffer: i for i, buffer in enumerate(buffers) if buffer < len(operands)}
        values = jax.ffi.ffi_call(_TARGET, results, input_output_aliases=aliases)(
            *operands, backend=self.backend, program=self.text
        )
        return _with_all_results(self.loop.outvars, self.used, values)


def _unrolling(loop: Equation) -> int:
    """The most iterations that XLA may do as one."""
    scans = [inner.params for inner in _jaxprs.walk(loop) if inner.primitive.name == "scan"]
    factor = 1
    for params in scans:
        factor *= max(params["unroll"] or params["length"], 1)
    return factor


def _updated(loop: Equation) -> int:
    """The arrays that an iteration writes. XLA launches a kernel for each, and one to count."""
    is_scan = loop.primitive.name == "scan"
    body = loop.params["jaxpr" if is_scan else "body_jaxpr"].jaxpr
    results = {*_jaxprs.variables(body.outvars)}
    updates = [e for e in body.eqns if e.primitive.name in _UPDATES]
    return sum(e.outvars[0] in results for e in updates)


def _written(loop: Equation) -> int:
    """The bytes of the updates that a scan surely makes."""
    if loop.primitive.name != "scan":
        return 0
    updates = [e for e in loop.params["jaxpr"].eqns if e.primitive.name in _UPDATES]
    size = sum(_jaxprs.size_of(e.invars[_UPDATES[e.primitive.name]]) for e in updates)
    return int(size * loop.params["length"])


def _require_gain(loop: Equation, calls: Sequence[_Call], stacked: int, target: _Target) -> int:
    """Gives the iterations up to which XLA is faster after all, or 0."""
    prices = _costs.CPU if target.platform == "cpu" else _costs.GPU
    counts = [call.counts for call in calls]
    if (scratch := max(c["scratch_size"] for c in counts)) > _costs.MAX_SCRATCH:
        raise DeclinedError(f"weir would need {scratch >> 20} MiB outside XLA's pool of memory")
    # Without fusion weir goes through the iterations that XLA would.
    unfused = calls[-1].count(in_order=True)
    if not unfused["counts_are_max"]:
        iterations = unfused["iterations"]
    elif loop.primitive.name == "scan":
        iterations = loop.params["length"]
    else:
        return _costs.find_break_even(prices, counts[0], unfused["iterations"])
    theirs = _costs.XlaWork(iterations // _unrolling(loop), _updated(loop), _written(loop))
    _costs.require_gain(prices, counts, theirs, stacked)
    return 0


def _make_calls(jaxpr: Jaxpr, target: _Target) -> dict[Equation, _Call]:
    loops = [equation for equation in jaxpr.eqns if equation.primitive.name in _jaxprs.LOOPS]
    if not loops:
        raise DeclinedError("without its arithmetic, nothing is left of it")
    read = {*_jaxprs.variables([*jaxpr.outvars, *(a for e in jaxpr.eqns for a in e.invars)])}
    return {loop: _Call(loop, [atom in read for atom in loop.outvars], target) for loop in loops}


def _function_of(
    loop: Equation, used: Sequence[bool], jaxpr: Jaxpr, calls: dict[Equation, _Call]
) -> Function:
    def bind(equation: Equation, operands: Sequence[Any]) -> Sequence[Any]:
        return calls[equation](operands) if equation in calls else _jaxprs.bind(equation, operands)

    return lambda *x: _with_all_results(loop.outvars, used, _jaxprs.call(jaxpr, x, bind))


def _try_splitting(loop: Equation) -> Split | None:
    try:
        split = Split(loop) if loop.primitive.name == "scan" else None
    except DeclinedError:
        return None
    return split if split and split.has_arithmetic else None


def take(
    context: Any, loop: Equation, used: Sequence[bool], policy: Policy
) -> tuple[Function, str]:
    """Gives the loop as calls of weir, and says what they enqueue; or raises DeclinedError."""
    target = _find_target(context)
    loop = _jaxprs.without_marks(loop)

    def attempt(function: Function, stacked: int) -> tuple[Function, str]:
        jaxpr = _trace(loop, function, used)
        calls = _make_calls(jaxpr, target)
        few = 0 if policy.force else _require_gain(loop, [*calls.values()], stacked, target)
        summary = _costs.summarize([call.counts for call in calls.values()])
        function = _function_of(loop, used, jaxpr, calls)
        if few:
            return Guard(loop, few, function), f"{summary}, if it has more than {few} iterations"
        return function, summary

    def attempt_split(split: Split) -> tuple[Function, str]:
        if policy.exact:
            split.require_same_rounding(target.platform)
        function, summary = attempt(split, split.stacked_size)
        return function, f"{summary}, after XLA has done the arithmetic of all iterations at once"

    if _jaxprs.hardest(loop)[0] > Kind.CONVERSION:
        return attempt_split(Split(loop))
    try:
        return attempt(lambda *operands: _jaxprs.bind(loop, operands), 0)
    except DeclinedError:
        if (split := _try_splitting(loop)) is None:
            raise
    return attempt_split(split)
