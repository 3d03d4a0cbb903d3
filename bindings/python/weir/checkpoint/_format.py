"""The safetensors format: 8 bytes that give the header's length, a header in JSON, and the data."""

import functools
import json
import math
from collections.abc import Mapping
from typing import Any, BinaryIO, NamedTuple

from weir._weir import Tensor

HEADER_LIMIT = 100_000_000
"""In bytes, as in the safetensors package. It holds for an index too."""

METADATA = "__metadata__"

_MAX_RANK = 16


class Type(NamedTuple):
    """Numbers that are narrower than a byte come in elements of `lanes`, which are whole bytes."""

    code: str
    number: str
    size: int
    lanes: int = 1

    @property
    def dtype(self) -> str:
        return self.number if self.lanes == 1 else f"{self.number}_x{self.lanes}"

    def shape_of_elements(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        if self.lanes == 1:
            return shape
        if shape and shape[-1] % self.lanes == 0:
            return (*shape[:-1], shape[-1] // self.lanes)
        return (math.prod(shape) // self.lanes,)


_TYPES = (
    Type("BOOL", "bool", 1),
    Type("F4", "float4_e2m1fn", 1, 2),
    Type("F6_E2M3", "float6_e2m3fn", 3, 4),
    Type("F6_E3M2", "float6_e3m2fn", 3, 4),
    Type("F8_E4M3", "float8_e4m3fn", 1),
    Type("F8_E4M3FNUZ", "float8_e4m3fnuz", 1),
    Type("F8_E5M2", "float8_e5m2", 1),
    Type("F8_E5M2FNUZ", "float8_e5m2fnuz", 1),
    Type("F8_E8M0", "float8_e8m0fnu", 1),
    Type("BF16", "bfloat16", 2),
    Type("C64", "complex64", 8),
    *(Type(f"F{bits}", f"float{bits}", bits // 8) for bits in (16, 32, 64)),
    *(Type(f"I{bits}", f"int{bits}", bits // 8) for bits in (8, 16, 32, 64)),
    *(Type(f"U{bits}", f"uint{bits}", bits // 8) for bits in (8, 16, 32, 64)),
)
_BY_CODE = {each.code: each for each in _TYPES}
_BY_NAME = {name: each for each in _TYPES for name in (each.number, each.dtype)}


class Entry(NamedTuple):
    """A tensor's bytes, counted from the start of the data, and its shape in numbers."""

    start: int
    end: int
    type: Type
    shape: tuple[int, ...]


class Header(NamedTuple):
    entries: dict[str, Entry]  # In the order of their bytes.
    metadata: dict[str, str]
    data_offset: int
    data_size: int


class Data:
    """The data of one file, or a copy of it in memory."""

    def __init__(self, data: Tensor) -> None:
        self.bytes = data
        self._typed: dict[tuple[str, int], Tensor] = {}

    def view(self, entry: Entry) -> Tensor:
        start, end, kind, shape = entry
        code, _, size, lanes = kind
        first, skew = divmod(start, size)
        typed = self._typed.get((code, skew))
        if typed is None:
            usable = (len(self.bytes) - skew) // size * size
            typed = self._typed[code, skew] = self.bytes[skew : skew + usable].view(kind.dtype)
        elements = typed[first : first + (end - start) // size]
        return elements.reshape(shape if lanes == 1 else kind.shape_of_elements(shape))


def _type_named(dtype: str) -> Type:
    if dtype not in _BY_NAME:
        raise TypeError(f"the safetensors format has no type for {dtype}")
    return _BY_NAME[dtype]


def type_of(dtype: str, shape: tuple[int, ...]) -> tuple[Type, tuple[int, ...]]:
    """Gives a tensor's type and shape as a header has them."""
    kind = _type_named(dtype)
    if dtype != kind.dtype:
        raise TypeError(f"the safetensors format has {dtype} only packed, or as {kind.dtype}")
    return kind, shape if kind.lanes == 1 else (*shape[:-1], math.prod(shape[-1:]) * kind.lanes)


def type_of_packed(tensor: Tensor) -> tuple[Type, tuple[int, ...]]:
    kind = _type_named(tensor.dtype)
    if math.prod(tensor.shape) % kind.lanes or not tensor.is_contiguous():
        raise ValueError("packed numbers must be contiguous, and end at the end of a byte")
    return kind, tensor.shape


def as_elements(tensor: Tensor) -> Tensor:
    """Gives a packed tensor as Data.view() gives one of its type and shape."""
    kind, shape = type_of_packed(tensor)
    return tensor.view("uint8").reshape(-1).view(kind.dtype).reshape(kind.shape_of_elements(shape))


def encode_header(entries: Mapping[str, Entry], metadata: Mapping[str, str] | None) -> bytes:
    """Gives all that comes before the data, padded so that the data is aligned."""
    fields: dict[str, Any] = {} if metadata is None else {METADATA: dict(metadata)}
    for name, (start, end, kind, shape) in entries.items():
        fields[name] = {"dtype": kind.code, "shape": shape, "data_offsets": (start, end)}
    text = json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > HEADER_LIMIT:
        raise ValueError(f"the header would have {len(text)} bytes; the limit is {HEADER_LIMIT}")
    return len(text).to_bytes(8, "little") + text


def parse_object(text: bytes, what: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{what} is not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise ValueError(f"{what} is not a JSON object")
    return value


def refuse_other_formats(start: bytes) -> None:
    if start.startswith(b"version https://git-lfs"):
        raise ValueError("it is a Git LFS pointer, not the file itself; run `git lfs pull`")
    if start.startswith((b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")):
        raise ValueError("it is a pickle or a zip archive, as from torch.save(), not safetensors")
    if start.startswith(b"GGUF"):
        raise ValueError("it is a GGUF file, not safetensors")
    if start.lstrip().lower().startswith((b"<!doctype", b"<html", b"<?xml")):
        raise ValueError("it is a web page, as a download that failed leaves")


def read_header(file: BinaryIO, size: int) -> Header:
    """Reads and checks the header of a file of `size` bytes. ValueError gives the cause."""
    start = file.read(32)
    length = int.from_bytes(start[:8], "little")
    if start[8:9] != b"{" or length > HEADER_LIMIT:
        refuse_other_formats(start)
    if len(start) < 8:
        raise ValueError(f"it has only {size} bytes; was its download cut short?")
    if length > HEADER_LIMIT:
        raise ValueError(
            f"its header would have {length} bytes, above the limit of {HEADER_LIMIT}; "
            "it is damaged, or not a safetensors file"
        )
    _require_size(size, 8 + length, "its header")
    file.seek(8)
    fields = parse_object(file.read(length), "its header")
    metadata = fields.pop(METADATA, None)
    metadata = {} if metadata is None else metadata
    if not isinstance(metadata, dict) or not all(type(v) is str for v in metadata.values()):
        raise ValueError(f"its {METADATA} is not an object of strings")
    entries = {name: _entry(name, each) for name, each in fields.items()}
    try:
        data_size = _require_tiling(entries)
    except ValueError:  # Most headers list their tensors in the order of the bytes, but not all.
        entries = dict(sorted(entries.items(), key=lambda named: named[1][:2]))
        data_size = _require_tiling(entries)
    _require_size(size, 8 + length + data_size, "its tensors")
    if extra := size - (8 + length + data_size):
        raise ValueError(f"it has {extra} bytes after its last tensor")
    return Header(entries, metadata, 8 + length, data_size)


def _require_size(size: int, needed: int, what: str) -> None:
    if size < needed:
        raise ValueError(f"it has {size} bytes, but needs {needed} for {what}; was it cut short?")


@functools.lru_cache(maxsize=256, typed=True)
def _layout(code: object, *shape: Any) -> tuple[Type, tuple[int, ...], int | None]:
    """Gives a type, a shape and their bytes, if whole. A long header repeats the same few."""
    kind = _BY_CODE.get(code) if type(code) is str else None
    if kind is None:
        raise ValueError(f"has the unknown dtype {code!r:.50}")
    are_sizes = len(shape) <= _MAX_RANK and all(type(each) is int and each >= 0 for each in shape)
    if not are_sizes or math.prod(filter(None, shape)) >> 56:
        raise ValueError(f"has the shape {list(shape)!r:.200}, which weir cannot hold")
    elements, rest = divmod(math.prod(shape), kind.lanes)
    return kind, shape, None if rest else elements * kind.size


def _entry(name: str, fields: Any) -> Entry:
    try:
        shape, offsets = fields["shape"], fields["data_offsets"]
        if type(shape) is not list or type(offsets) is not list:
            raise TypeError
        kind, extents, size = _layout(fields["dtype"], *shape[: _MAX_RANK + 1])
    except (KeyError, TypeError):
        raise ValueError(f"{name!r:.200} needs a dtype, a shape and data_offsets") from None
    except ValueError as error:
        raise ValueError(f"{name!r:.200} {error}") from None
    start, end = offsets if len(offsets) == 2 else (None, None)
    if type(start) is not int or type(end) is not int or not 0 <= start <= end < 1 << 63:
        raise ValueError(f"{name!r:.200} has the data_offsets {offsets!r:.200}, which are no range")
    if size != end - start:
        raise ValueError(
            f"{name!r:.200} has {end - start} bytes, which are not {kind.code} {shape}"
        )
    return Entry(start, end, kind, extents)


def _require_tiling(entries: dict[str, Entry]) -> int:
    """Gives the size of the data, in which the format allows neither an overlap nor a hole."""
    end, previous = 0, ""
    for name, (start, next_end, _, _) in entries.items():
        if start < end:
            raise ValueError(f"the bytes of {previous!r:.200} and {name!r:.200} overlap")
        if start > end:
            raise ValueError(f"{start - end} bytes before {name!r:.200} belong to no tensor")
        end, previous = next_end, name
    return end
