"""Other libraries' sides of a hand-over, in ctypes, which count what is done to them."""

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64
from ctypes import c_void_p as pointer

READ_ONLY, COPIED = 1, 2
TABLE_NAME = b"dlpack_exchange_api"  # A capsule only points to its name.
DELETER = ctypes.CFUNCTYPE(None, pointer)
EXPORT = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, POINTER(pointer))
CURRENT_STREAM = ctypes.PYFUNCTYPE(ctypes.c_int, c_int32, c_int32, POINTER(pointer))

new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, pointer, c_char_p, pointer)(
    ("PyCapsule_New", ctypes.pythonapi)
)
capsule_name = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
capsule_pointer = ctypes.PYFUNCTYPE(pointer, ctypes.py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def structure(**fields):
    return type("Structure", (ctypes.Structure,), {"_fields_": list(fields.items())})


Tensor = structure(
    data=pointer,
    device=c_int32 * 2,
    rank=c_int32,
    code=c_uint8,
    bits=c_uint8,
    lanes=c_uint16,
    shape=POINTER(c_int64),
    strides=POINTER(c_int64),
    byte_offset=c_uint64,
)
Legacy = structure(tensor=Tensor, context=pointer, deleter=DELETER)
Versioned = structure(
    version=c_uint32 * 2, context=pointer, deleter=DELETER, flags=c_uint64, tensor=Tensor
)
Table = structure(
    version=c_uint32 * 2,
    previous=pointer,
    allocate=pointer,
    export=EXPORT,
    unused=pointer * 2,
    current_stream=CURRENT_STREAM,
)


def inspect(capsule):
    """Gives the struct in a capsule, which stays unused."""
    name = capsule_name(capsule)
    layout = {b"dltensor": Legacy, b"dltensor_versioned": Versioned}[name]
    managed = layout.from_address(capsule_pointer(capsule, name))
    managed.capsule = capsule
    return managed


class Producer:
    """Lends the int32s 0 to 7 or, given one, the memory of a weir.Tensor of int32."""

    everyone = []  # noqa: RUF012 - a struct must outlive its loans

    def __init__(self, memory=None):
        self.numbers = (c_int32 * 8)(*range(8))
        self.memory = memory
        self.extent = c_int64(memory.shape[0] if memory else 8)
        self.deletions = 0
        self.requests = []
        self.deleter = DELETER(self.delete)
        data = memory.data_ptr() if memory else ctypes.addressof(self.numbers)
        device = memory.__dlpack_device__() if memory else (1, 0)
        tensor = Tensor(data, device, 1, 0, 32, 1, ctypes.pointer(self.extent))
        self.managed = Versioned((1, 3), None, self.deleter, 0, tensor)
        self.everyone.append(self)

    def delete(self, _managed):
        self.deletions += 1

    def __dlpack_device__(self):
        return tuple(self.managed.tensor.device)

    def __dlpack__(self, **keywords):
        self.requests.append(keywords)
        return new_capsule(ctypes.addressof(self.managed), b"dltensor_versioned", None)


class OldProducer(Producer):
    """From before DLPack 1.0."""

    def __dlpack__(self, stream=None):
        self.legacy = Legacy(self.managed.tensor, None, self.deleter)
        return new_capsule(ctypes.addressof(self.legacy), b"dltensor", None)


@EXPORT
def _export(producer, out):
    out[0] = ctypes.addressof(producer.managed)
    return 0


@CURRENT_STREAM
def _current_stream(_type, _id, out):
    out[0] = TableProducer.current_stream.native
    return 0


_table = Table((1, 3), export=_export, current_stream=_current_stream)
_newer_table = Table((2, 0), ctypes.addressof(_table))


class TableProducer(Producer):
    """Offers the C exchange table, behind one of a version that is yet to come."""

    __dlpack_c_exchange_api__ = new_capsule(ctypes.addressof(_newer_table), TABLE_NAME, None)
    current_stream = None
