"""Google's protobuf reads what weir writes, and weir reads what it writes."""

import os
import random
import shutil
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

try:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
except ImportError:
    print("1..0 # SKIP Python's protobuf is not installed")
    sys.exit()
if not shutil.which("protoc"):
    print("1..0 # SKIP protoc is not installed")
    sys.exit()

SOURCE = Path(os.environ.get("WEIR_SOURCE_DIR", "."))
RESAVE = Path(os.environ.get("WEIR_BUILD_DIR", ".")).resolve() / "tests/wire/resave"
# A varint, 64 bits, bytes, a group and 32 bits, in fields that weir.proto does not have.
UNKNOWN = bytes.fromhex("a01f05 a91f0102030405060708 b21f026869 bb1f0801bc1f c51f01020304")


def load_schema(*, packed):
    with tempfile.TemporaryDirectory() as folder:
        compiled = Path(folder, "schema")
        include = SOURCE / "hal/plan/wire"
        subprocess.run(["protoc", f"-I{include}", f"-o{compiled}", "weir.proto"], check=True)
        file = descriptor_pb2.FileDescriptorSet.FromString(compiled.read_bytes()).file[0]
    messages = list(file.message_type)
    for message in messages:
        messages.extend(message.nested_type)
        for field in message.field:
            if field.label == field.LABEL_REPEATED and field.type != field.TYPE_MESSAGE:
                field.options.packed = packed
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return [
        message_factory.GetMessageClass(pool.FindMessageTypeByName(f"weir.{name}"))
        for name in ("SavedPlan", "Plan")
    ]


def resave(data):
    with tempfile.TemporaryDirectory() as folder:
        given, saved = Path(folder, "given"), Path(folder, "saved")
        given.write_bytes(data)
        subprocess.run([RESAVE, given, saved], check=True)
        return saved.read_bytes()


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def scramble(message, rng):
    """Google's bytes for each field, shuffled, with unknown fields, and messages in two parts."""
    pieces = [UNKNOWN]
    for field, value in message.ListFields():
        if field.message_type is None:
            pieces.append(type(message)(**{field.name: value}).SerializeToString())
            continue
        single = hasattr(value, "ListFields")
        parts = [scramble(each, rng) for each in ([value] if single else value)]
        parts += [b""] * single
        tag = varint(field.number << 3 | 2)
        pieces.append(b"".join(tag + varint(len(part)) + part for part in parts))
    rng.shuffle(pieces)
    return b"".join(pieces)


SavedPlan, Plan = load_schema(packed=True)
OURS = resave((SOURCE / "tests/wire/version1.weir").read_bytes())
PAYLOAD = SavedPlan.FromString(OURS).plan


def envelope(payload):
    return SavedPlan(magic="weir plan", version=1, checksum=zlib.crc32(payload), plan=payload)


def google_knows_every_field_and_writes_the_same_bytes():
    plan = Plan.FromString(PAYLOAD)
    plan.DiscardUnknownFields()
    assert envelope(plan.SerializeToString()).SerializeToString() == OURS


def google_finds_xlas_messages():
    zero, fill, loop, branches = Plan.FromString(PAYLOAD).thunks.thunks[:4]
    assert zero.memzero_thunk.dest_buffer.shape.dimensions == [6, 8, 4]
    assert fill.memset32bit_value_thunk.value == 2**32 - 2
    assert loop.thunk_info.profile_annotation == b"shuffle"
    assert loop.while_thunk.trip_count == 8
    offsets = loop.while_thunk.body_thunk_sequence.thunks[0].dynamic_memcpy_thunk.offsets
    assert offsets.depends_on_loop
    assert offsets.src_offsets == [80, 0, 112, 32, 32, 96, 16, 48]
    kinds = [each.thunks[0].WhichOneof("impl") for each in branches.conditional_thunk.branch_thunks]
    assert kinds == ["device_to_device_copy_thunk", "host_to_device_copy_thunk"]


def weir_reads_unpacked_numbers():
    unpacked = load_schema(packed=False)[1].FromString(PAYLOAD).SerializeToString()
    assert unpacked != PAYLOAD
    assert resave(envelope(unpacked).SerializeToString()) == OURS


def weir_reads_any_order_and_unknown_fields():
    for seed in range(10):
        rng = random.Random(seed)
        payload = scramble(Plan.FromString(PAYLOAD), rng)
        known = Plan.FromString(payload)
        known.DiscardUnknownFields()
        assert known == Plan.FromString(PAYLOAD)
        assert resave(scramble(envelope(payload), rng)) == OURS


TESTS = [
    google_knows_every_field_and_writes_the_same_bytes,
    google_finds_xlas_messages,
    weir_reads_unpacked_numbers,
    weir_reads_any_order_and_unknown_fields,
]
print(f"1..{len(TESTS)}")
for number, test in enumerate(TESTS, 1):
    test()
    print(f"ok {number} - {test.__name__}")
