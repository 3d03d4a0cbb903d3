"""What the tests of weir.checkpoint share: files made and read by hand, and tensors on a device."""

import itertools
import json
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "python"))

from harness import PATIENCE, Skip, eventually, finish, need, need_for_all, raises, test, weir

__all__ = [
    "PATIENCE",
    "Skip",
    "eventually",
    "finish",
    "need",
    "need_for_all",
    "raises",
    "test",
    "weir",
]

np = need_for_all("numpy")
checkpoint = need("weir.checkpoint")

_scratch = tempfile.TemporaryDirectory(prefix="weir-test-")
_numbers = itertools.count()
_CODES = {"f": "F", "i": "I", "u": "U"}


def new_folder():
    folder = Path(_scratch.name) / str(next(_numbers))
    folder.mkdir()
    return folder


def file_bytes(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def header_and_data(arrays):
    """Nothing is aligned, since the format does not ask for that."""
    header, data = {}, b""
    for name, array in arrays.items():
        code = f"{_CODES[array.dtype.kind]}{8 * array.itemsize}"
        offsets = [len(data), len(data) + array.nbytes]
        header[name] = {"dtype": code, "shape": list(array.shape), "data_offsets": offsets}
        data += array.tobytes()
    return header, data


def new_file(arrays):
    path = new_folder() / "model.safetensors"
    path.write_bytes(file_bytes(*header_and_data(arrays)))
    return path


def random(*shape, dtype="f4", seed=0):
    return (np.random.default_rng([seed, *shape]).random(shape) * 100).astype(dtype)


def on(device, array):
    return weir.from_dlpack(array, device=device, copy=True)


def values(tensor):
    return np.asarray(weir.from_dlpack(tensor, device="host", copy=True))


def same(tensors, arrays):
    assert tensors.keys() == arrays.keys(), (list(tensors), list(arrays))
    for name, array in arrays.items():
        np.testing.assert_array_equal(values(tensors[name]), array, name, strict=True)
