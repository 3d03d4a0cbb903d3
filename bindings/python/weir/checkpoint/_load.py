"""weir.checkpoint.load: which tensor of the file goes where."""

import collections
import sys
import time
from collections.abc import Callable, Hashable, Mapping
from typing import Any, Literal, NamedTuple, overload

from weir._weir import Device, Tensor, empty
from weir.checkpoint._open import AnyPath, Checkpoint
from weir.checkpoint._tensors import Given, Pair, copy_all, examine, gc_paused

Select = Callable[[str, Tensor], tuple[str, Tensor] | None]
Progress = Callable[[int, int], object] | Literal[False] | None

_FLOATS = {"float64", "float32", "float16", "bfloat16"}
_FP8 = {"float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"}
_INTEGERS = {"bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))}


class Unmatched(NamedTuple):
    """The names that load() found on one side only."""

    missing: list[str]
    """Tensors of the caller's that got no values."""

    unexpected: list[str]
    """Tensors of the checkpoint that went nowhere."""


@overload
def load(
    path: AnyPath,
    into: Mapping[str, Any],
    *,
    strict: bool = True,
    select: Select | None = None,
    progress: Progress = None,
    convert: bool = False,
) -> Unmatched: ...


@overload
def load(
    path: AnyPath, *, device: Any, select: Select | None = None, progress: Progress = None
) -> dict[str, Tensor]: ...


def load(
    path: AnyPath,
    into: Mapping[str, Any] | None = None,
    *,
    device: Any = None,
    strict: bool = True,
    select: Select | None = None,
    progress: Progress = None,
    convert: bool = False,
) -> Unmatched | dict[str, Tensor]:
    """Fills the tensors of `into`, such as `model.state_dict()`, and returns when they are filled.

    With `device` in place of `into`, it returns a dictionary of new Tensors there.

    `select(name, tensor)` is called for each tensor of the checkpoint. It returns a name and a view
    of the tensor, or None to leave it out. Types are converted among float64, float32, float16 and
    bfloat16; from or to fp8, and from integers, only with `convert`. Of tensors that are the same
    memory, as tied weights are, the checkpoint needs only one.

    Before any byte changes, a ValueError lists every shape and type that does not fit and, if
    `strict`, every name that only one side has. Otherwise those names are returned.

    `progress(done, total)` is called with counts of bytes. By default, a long load shows its
    progress if standard error is a terminal; False turns that off.
    """
    if (into is None) == (device is None):
        raise TypeError("load() takes either tensors to fill or a device, as device=")
    if into is not None and not isinstance(into, Mapping):
        raise TypeError(f"expected a mapping such as model.state_dict(), not {type(into)}")
    with gc_paused():
        checkpoint = Checkpoint(path, blocking=True)
        sources = select_from(checkpoint, select)
        tensors = _allocate(sources, Device(device)) if into is None else {}
        targets = {name: examine(name, value) for name, value in (into or tensors).items()}
        pairs, unmatched = _match(sources, targets)
        problems = [
            f"{name}: {problem}"
            for name, target in targets.items()
            if name in sources and (problem := _problem(sources[name], target, convert=convert))
        ]
    refuse_any(checkpoint, problems, unmatched if strict else Unmatched([], []))
    _copy_with_progress(pairs, progress, checkpoint)
    return tensors if into is None else unmatched


def _allocate(sources: dict[str, Tensor], device: Device) -> dict[str, Tensor]:
    return {name: empty(each.shape, each.dtype, device=device) for name, each in sources.items()}


def select_from(checkpoint: Checkpoint, select: Select | None) -> dict[str, Tensor]:
    if select is None:
        return dict(checkpoint.items())
    chosen: dict[str, Tensor] = {}
    for name, tensor in checkpoint.items():
        match choice := select(name, tensor):
            case None:
                pass
            case (str(new_name), Tensor() as view) if new_name not in chosen:
                chosen[new_name] = view
            case (str(new_name), Tensor()):
                raise ValueError(f"select() gave the name {new_name!r} twice, last for {name!r}")
            case _:
                raise TypeError(f"select() gave {choice!r} for {name!r}, not (name, view) or None")
    return chosen


def _ties(targets: dict[str, Given]) -> dict[str, Hashable]:
    """Gives one key to all tensors that are the same memory, even if one is another's transpose."""
    counts = collections.Counter([target.address for target in targets.values()])
    if len(counts) == len(targets):
        return {}
    return {
        name: (
            each.address,
            each.device,
            each.dtype,
            *sorted(zip(each.strides, each.shape, strict=True)),
        )
        for name, each in targets.items()
        if counts[each.address] > 1
    }


def _match(sources: dict[str, Tensor], targets: dict[str, Given]) -> tuple[list[Pair], Unmatched]:
    """Among tied tensors the last wins, as it would in load_state_dict()."""
    ties = _ties(targets)
    winners = {key: name for name, key in ties.items() if name in sources}
    covered = {name for name, key in ties.items() if winners.get(key, name) != name}
    pairs = [(targets[n], each) for n, each in sources.items() if n in targets and n not in covered]
    missing = [name for name in targets if name not in sources and name not in covered]
    return pairs, Unmatched(missing, [name for name in sources if name not in targets])


def misfit(
    source: Tensor, shape: tuple[int, ...], dtype: str, *, convert: bool = False
) -> str | None:
    """Says why a tensor of this shape and type cannot take the source's values."""
    stored = source.dtype
    if source.shape != shape:
        return f"the shape is {source.shape} in the checkpoint, but {shape} here"
    if stored == dtype or (stored in _FLOATS and dtype in _FLOATS):
        return None
    if dtype not in _FLOATS | _FP8 or stored not in _FLOATS | _FP8 | _INTEGERS:
        return f"{stored} in the checkpoint cannot be converted to {dtype}"
    if not convert:
        return f"{stored} in the checkpoint becomes {dtype} only with convert=True, unscaled"
    return None


def _repeats(target: Given) -> bool:
    return any(step == 0 and n > 1 for step, n in zip(target.strides, target.shape, strict=True))


def _problem(source: Tensor, target: Given, *, convert: bool) -> str | None:
    if target.readonly:
        return "it is read-only"
    if 0 in target.strides and target.nbytes > 0 and _repeats(target):
        return "it is broadcast, so its elements cannot differ"
    return misfit(source, target.shape, target.dtype, convert=convert)


def refuse_any(checkpoint: Checkpoint, problems: list[str], unmatched: Unmatched) -> None:
    lines = problems.copy()
    if unmatched.missing:
        lines.append(f"missing from the checkpoint: {', '.join(map(str, unmatched.missing))}")
    if unmatched.unexpected:
        lines.append(f"only in the checkpoint: {', '.join(unmatched.unexpected)}")
    if unmatched.missing and unmatched.unexpected:
        lines.append("select= can rename the checkpoint's tensors")
    if lines:
        raise ValueError("\n  ".join([f"{checkpoint.path} does not fit the tensors:", *lines]))


def _copy_with_progress(pairs: list[Pair], progress: Progress, checkpoint: Checkpoint) -> None:
    total = sum(source.nbytes for _, source in pairs)
    if callable(progress):
        copy_all(pairs, report=lambda done: progress(done, total))
    elif progress is False or not (sys.stderr and sys.stderr.isatty()):
        copy_all(pairs)
    else:
        meter = _Meter(checkpoint.path.name, total)
        try:
            copy_all(pairs, report=meter.show)
        finally:
            meter.end()


class _Meter:
    """One line on a terminal, which appears once a load has taken a second."""

    def __init__(self, name: str, total: int) -> None:
        self._name = name
        self._total = total
        self._start = time.monotonic()
        self._shown = False

    def show(self, done: int) -> None:
        seconds = time.monotonic() - self._start
        if seconds >= 1:
            amounts = f"{done / 1e9:.1f} of {self._total / 1e9:.1f} GB"
            sys.stderr.write(f"\r{self._name}: {amounts}, {done / 1e9 / seconds:.1f} GB/s\x1b[K")
            sys.stderr.flush()
            self._shown = True

    def end(self) -> None:
        if self._shown:
            sys.stderr.write("\n")
