"""Element types: their other names, and the bits of a number in each."""

import math
import operator
import re
from typing import Any, Literal, NamedTuple

_BUILT_IN = {float: "float64", int: "int64", complex: "complex128"}
_NUMPY_KINDS = {"f": "float", "i": "int", "u": "uint", "c": "complex"}


def parse(dtype: object) -> tuple[str, int]:
    """Gives weir's name for the type of a number, and how many of them one element holds."""
    if isinstance(dtype, type) and dtype in _BUILT_IN:
        return _BUILT_IN[dtype], 1
    name = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.").removesuffix("_")
    if code := re.fullmatch(r"[<=|]?([fiuc])(\d{1,2})", name):  # As in NumPy's "f4".
        return f"{_NUMPY_KINDS[code[1]]}{8 * int(code[2])}", 1
    vector = re.fullmatch(r"(.+)_x([1-9]\d{0,3})", name)
    return (vector[1], int(vector[2])) if vector else (name, 1)


class _Format(NamedTuple):
    exponent_bits: int
    mantissa_bits: int
    bias: int
    # IEEE's infinities and NaNs; or a NaN of all ones; or one in place of -0; or none.
    specials: Literal["ieee", "fn", "fnuz", "none"]


_FORMATS = {
    "float64": _Format(11, 52, 1023, "ieee"),
    "float32": _Format(8, 23, 127, "ieee"),
    "float16": _Format(5, 10, 15, "ieee"),
    "bfloat16": _Format(8, 7, 127, "ieee"),
    "float8_e5m2": _Format(5, 2, 15, "ieee"),
    "float8_e4m3": _Format(4, 3, 7, "ieee"),
    "float8_e3m4": _Format(3, 4, 3, "ieee"),
    "float8_e4m3fn": _Format(4, 3, 7, "fn"),
    "float8_e4m3fnuz": _Format(4, 3, 8, "fnuz"),
    "float8_e4m3b11fnuz": _Format(4, 3, 11, "fnuz"),
    "float8_e5m2fnuz": _Format(5, 2, 16, "fnuz"),
    "float6_e2m3fn": _Format(2, 3, 1, "none"),
    "float6_e3m2fn": _Format(3, 2, 3, "none"),
    "float4_e2m1fn": _Format(2, 1, 1, "none"),
}


def _encode_real(form: _Format, value: float) -> int | None:
    """Rounds to the nearest, ties to even. Gives None if the format has no such number."""
    mantissa_bits = form.mantissa_bits
    sign_bit = 1 << (form.exponent_bits + mantissa_bits)
    sign = sign_bit if math.copysign(1, value) < 0 else 0
    infinity = sign_bit - (1 << mantissa_bits)
    if math.isnan(value):
        nans = {"ieee": infinity | 1 << (mantissa_bits - 1), "fn": sign_bit - 1, "fnuz": sign_bit}
        return nans.get(form.specials)
    if math.isinf(value):
        return sign | infinity if form.specials == "ieee" else None
    exponent = max(math.frexp(value)[1] - 1, 1 - form.bias) if value else 1 - form.bias
    significand = round(math.ldexp(abs(value), mantissa_bits - exponent))
    magnitude = ((exponent + form.bias - 1) << mantissa_bits) + significand
    if magnitude >= {"ieee": infinity, "fn": sign_bit - 1}.get(form.specials, sign_bit):
        return None
    return magnitude if magnitude == 0 and form.specials == "fnuz" else sign | magnitude


def _encode_scale(value: float) -> int | None:
    """float8_e8m0fnu has NaN and the powers of two."""
    if math.isnan(value):
        return 0xFF
    fraction, exponent = math.frexp(value)
    return exponent + 126 if 2 * fraction == 1 and 0 <= exponent + 126 < 0xFF else None


def _encode_integer(value: Any, bits: int, *, signed: bool) -> int | None:
    try:
        number = operator.index(value)
    except TypeError:
        if not float(value).is_integer():
            return None
        number = int(value)
    lowest = -(1 << (bits - 1)) if signed else 0
    return number % (1 << bits) if lowest <= number < lowest + (1 << bits) else None


def _encode(name: str, bits: int, value: Any) -> int | None:
    if name == "bool":
        return int(bool(value))
    if name.startswith("complex"):
        form, number = _FORMATS[f"float{bits // 2}"], complex(value)
        real, imaginary = _encode_real(form, number.real), _encode_real(form, number.imag)
        return None if real is None or imaginary is None else real | imaginary << (bits // 2)
    if name == "float8_e8m0fnu":
        return _encode_scale(float(value))
    if name in _FORMATS:
        return _encode_real(_FORMATS[name], float(value))
    return _encode_integer(value, bits, signed=name.startswith("int"))


def element_bytes(name: str, bits: int, count: int, size: int, value: object) -> bytes:
    """Gives `size` bytes that hold `count` times a number of `bits` bits, low bits first."""
    if not any(hasattr(value, method) for method in ("__index__", "__float__", "__complex__")):
        raise TypeError(f"the value must be a number, not {type(value).__name__}")
    code = _encode(name, bits, value)
    if code is None:
        raise ValueError(f"{name} cannot hold {value}")
    if code and count == 0:
        raise ValueError(f"packed elements of {name} can be filled only with 0")
    return sum(code << (bits * index) for index in range(count)).to_bytes(size, "little")
