"""JAX's conventions for compile() and Stream.run(). JAX is loaded already if its objects come."""

import itertools
import sys
from collections.abc import Sequence
from typing import Any

from weir import _frameworks, _weir

_Type = tuple[tuple[int, ...], str]


def _lowered_or_compiled(program: Any) -> Any:
    stages = getattr(sys.modules.get("jax"), "stages", None)
    if stages and isinstance(program, stages.Lowered | stages.Compiled):
        return stages
    raise TypeError(
        "compile() takes HLO text, the bytes of a saved plan, or jax.jit(f).lower(...), compiled "
        f"or not; {type(program).__name__} is none of them"
    )


def _text_with_constants(compiled: Any) -> str:
    """JAX has no public way to print the large constants of what it has compiled."""
    try:
        (module,) = compiled.runtime_executable().hlo_modules()
        options = sys.modules[type(module).__module__].HloPrintOptions()
        options.print_large_constants = True
        return str(module.to_string(options))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise NotImplementedError(
            f"weir cannot get the constants of a function that JAX {sys.modules['jax'].__version__}"
            " has compiled; give it jax.jit(f).lower(...), without .compile()"
        ) from error


def text_of(program: Any) -> str:
    """Gives the HLO, with all its constants."""
    if isinstance(program, _lowered_or_compiled(program).Lowered):
        return str(program.as_text(dialect="hlo"))
    if any(len(s.device_set) > 1 for s in sys.modules["jax"].tree.leaves(program.output_shardings)):
        raise NotImplementedError("it is compiled for several devices, and weir runs on one")
    text = program.as_text()
    return text if text and "{...}" not in text else _text_with_constants(program)


def _is_key(dtype: Any) -> bool:
    dtypes = sys.modules["jax"].dtypes
    return bool(dtypes.issubdtype(dtype, dtypes.prng_key))


def _is_key_array(value: object) -> bool:
    array: Any = value
    return isinstance(value, sys.modules["jax"].Array) and _is_key(array.dtype)


def _type_in_hlo(like: Any) -> _Type:
    jax = sys.modules["jax"]
    if _is_key(like.dtype):
        like = jax.eval_shape(jax.random.key_data, jax.ShapeDtypeStruct(like.shape, like.dtype))
    return tuple(like.shape), "bool" if like.dtype == jax.dtypes.float0 else like.dtype.name


def _earliest_match(types: Sequence[_Type], inputs: Sequence[_Type]) -> list[bool]:
    remaining = [*reversed(inputs)]
    kept = []
    for given in types:
        kept.append(remaining[-1:] == [given])
        if kept[-1]:
            remaining.pop()
    if remaining:
        raise NotImplementedError("the module has parameters that are not the function's arguments")
    return kept


def _find_kept(program: Any, arguments: Sequence[Any], inputs: Sequence[_Type]) -> list[bool]:
    """Which arguments are parameters of the module. JAX drops those that are unused, and tells only
    once it has compiled. That takes time, and the types alone usually say."""
    types = [*map(_type_in_hlo, arguments)]
    kept = _earliest_match(types, inputs)
    if kept == _earliest_match(types[::-1], inputs[::-1])[::-1]:
        return kept
    try:
        compiled = program.compile() if hasattr(program, "compile") else program
    except RuntimeError as error:
        raise ValueError(
            "JAX has dropped unused arguments, and cannot compile the function to say which; "
            "give jax.jit keep_unused=True"
        ) from error
    return [found is not None for found in program.in_tree.flatten_up_to(compiled.input_shardings)]


class Signature:
    """Translates between a function's arguments and results, and an executable's."""

    def __init__(self, program: Any, executable: _weir.Executable) -> None:
        self.jax = sys.modules["jax"]
        self.numpy = sys.modules["numpy"]
        self.device = executable.device
        self.is_on_host = self.device == _weir.Device("host")
        self.in_tree = program.in_tree
        self.out_tree = program.out_tree
        self.has_own_out = "out" in program.args_info[1]
        arguments = self.jax.tree.leaves(program.args_info)
        self.kept = _find_kept(program, arguments, executable.inputs)
        self.converters = [*map(self._converter, itertools.compress(arguments, self.kept))]
        results = self.jax.tree.leaves(program.out_info)
        self.keys = {i: like.dtype for i, like in enumerate(results) if _is_key(like.dtype)}
        buffers = _weir._describe(executable)["results"]
        self.are_outputs = [buffer >= len(self.converters) for buffer in buffers]

    def _converter(self, wanted: Any) -> Any:
        dtype = wanted.dtype
        if _is_key(dtype):
            return lambda x: self._reachable(self.jax.random.key_data(x) if _is_key_array(x) else x)
        if dtype.kind == "V" and dtype.itemsize == 1 and self.jax.dtypes.itemsize_bits(dtype) < 8:
            return lambda x: x if isinstance(x, _weir.Tensor) else self._narrow(x, dtype)
        return lambda x: self._canonical(x, dtype)

    def _reachable(self, value: Any) -> Any:
        """JAX puts new arrays on a GPU if it has one, and the host cannot read them there."""
        if self.is_on_host and isinstance(value, self.jax.Array):
            is_near = all(device.platform == "cpu" for device in value.devices())
            return value if is_near else self.numpy.asarray(value)
        return value

    def _canonical(self, value: Any, dtype: Any) -> Any:
        """As jax.jit, takes numbers, and NumPy's 64-bit types for their 32-bit ones."""
        numpy = self.numpy
        if isinstance(value, numpy.ndarray | numpy.generic):
            if value.dtype != dtype and self.jax.dtypes.canonicalize_dtype(value.dtype) == dtype:
                value = value.astype(dtype)
            if value.ndim > 0:
                return value
        elif not isinstance(value, int | float | complex):
            return self._reachable(value)
        elif self.jax.dtypes.result_type(value, dtype) == dtype:
            value = numpy.array(value, dtype)
        else:
            raise TypeError(f"{value!r} cannot stand for an argument of {dtype}")
        # On the device, a kernel can read an index without the host.
        return _weir.from_dlpack(numpy.array(value), device=self.device)

    def _narrow(self, value: Any, dtype: Any) -> Any:
        """Neither JAX nor NumPy exports elements that are narrower than a byte."""
        array = self.numpy.asarray(value)
        if array.dtype != dtype:
            raise TypeError(f"an array of {array.dtype} cannot stand for an argument of {dtype}")
        bits = array.view("u1") & (1 << self.jax.dtypes.itemsize_bits(dtype)) - 1
        return _weir.from_dlpack(self.numpy.asarray(bits)).view(dtype.name)

    def flatten(self, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> tuple[Any, ...]:
        """Of the arguments of run(), gives the executable with its inputs; the tensors for its
        outputs; and those for all results. Without `out`, the last two are None."""
        kwargs = dict(kwargs or {})
        out = None if self.has_own_out else kwargs.pop("out", None)
        leaves, tree = self.jax.tree.flatten((args[1:], kwargs))
        if tree != self.in_tree:
            raise TypeError(
                f"the function was lowered for (args, kwargs) of {self.in_tree}, not {tree}; "
                "leave static arguments out, and pass the others as they were passed then"
            )
        kept = itertools.compress(leaves, self.kept)
        inputs = (args[0], *(f(x) for f, x in zip(self.converters, kept, strict=True)))
        if out is None:
            return inputs, None, None
        out, tree = self.jax.tree.flatten(out)
        if tree != self.out_tree:
            raise TypeError(f"`out` must be a {self.out_tree}, as the results are, not {tree}")
        out = [None if i in self.keys else tensor for i, tensor in enumerate(out)]
        return inputs, tuple(itertools.compress(out, self.are_outputs)), out

    def unflatten(self, stream: _weir.Stream, results: Sequence[Any], out: Any) -> Any:
        leaves = [*results]
        for i, tensor in enumerate(out or ()):
            if tensor is not None and tensor is not leaves[i]:  # It is in a donated argument.
                stream.copy(tensor, leaves[i])
                leaves[i] = tensor
        for i, dtype in self.keys.items():
            leaves[i] = self.jax.random.wrap_key_data(_frameworks.to_jax(leaves[i]), dtype=dtype)
        return self.out_tree.unflatten(leaves)
