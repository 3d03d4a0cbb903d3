"""Damaged and unusual checkpoints: each gets its message, or its right values."""

import io
import json
import os
import pickle
import zipfile
from random import Random

from common import (
    checkpoint,
    file_bytes,
    finish,
    header_and_data,
    new_file,
    new_folder,
    np,
    raises,
    random,
    same,
    test,
)

ARRAYS = {"a": random(3, dtype="u1"), "b": random(2, 3), "c": random(4, dtype="i2")}
HEADER, DATA = header_and_data(ARRAYS)
GOOD = file_bytes(HEADER, DATA)
CASES = max(200, 20 * int(os.environ.get("WEIR_TEST_EFFORT", "100")))


def changed(name, **fields):
    return file_bytes(HEADER | {name: HEADER[name] | fields}, DATA)


def archive():
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as file:
        file.writestr("archive/data.pkl", b"")
    return stream.getvalue()


DAMAGE = {
    "it has only 0 bytes": b"",
    f"it has 20 bytes, but needs {len(GOOD) - len(DATA)} for its header": GOOD[:20],
    f"but needs {len(GOOD)} for its tensors; was it cut short?": GOOD[:-1],
    "it has 2 bytes after its last tensor": GOOD + b"\r\n",
    "above the limit of 100000000": (100_000_001).to_bytes(8, "little") + b"{}",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n",
    "a pickle": pickle.dumps({"weight": [1.0]}),
    "as from torch.save()": archive(),
    "GGUF": b"GGUF\3\0\0\0" + bytes(40),
    "a web page": b"<!DOCTYPE html><title>Forbidden</title>",
    "its header is not valid JSON: Expecting": GOOD.replace(b":", b"=", 1),
    "not valid JSON: 'utf-8'": GOOD.replace(b'"a"', b'"\xff"'),
    "its header is not valid JSON": file_bytes(b"[" * 100000),
    "its header is not a JSON object": file_bytes([]),
    "its __metadata__ is not an object of strings": file_bytes({"__metadata__": {"step": 1}}),
    "'a' needs a dtype, a shape and data_offsets": file_bytes({"a": []}),
    "'b' has the unknown dtype 'F24'": changed("b", dtype="F24"),
    "'b' has the shape [-2, -3]": changed("b", shape=[-2, -3]),
    "'b' has the shape [2.0, 3]": changed("b", shape=[2.0, 3]),
    "which weir cannot hold": changed("b", shape=[1] * 16 + [6]),
    "'b' has the shape [0, 4611686018427387904]": changed("b", shape=[0, 1 << 62]),
    "'b' has 24 bytes, which are not F32 [2, 4]": changed("b", shape=[2, 4]),
    "'a' has 3 bytes, which are not F4 [7]": changed("a", dtype="F4", shape=[7]),
    "'b' has the data_offsets [27, 3], which are no range": changed("b", data_offsets=[27, 3]),
    "the bytes of 'a' and 'b' overlap": changed("b", data_offsets=[2, 26]),
    "973 bytes before 'c' belong to no tensor": changed("c", data_offsets=[1000, 1008]),
}


@test
def a_damaged_file_is_named_with_its_cause():
    path = new_folder() / "model.safetensors"
    for cause, content in DAMAGE.items():
        path.write_bytes(content)
        for text in (cause, f"{path}: "):
            with raises(ValueError, text):
                checkpoint.open(path)


@test
def a_header_may_begin_like_a_pickle():
    path = new_folder() / "model.safetensors"
    path.write_bytes(file_bytes(json.dumps(HEADER).encode().ljust(0x0280), DATA))
    same(checkpoint.open(path), ARRAYS)


def sharded():
    folder = new_folder()
    checkpoint.save(folder, ARRAYS, shard_bytes=1)
    return folder, folder / "model.safetensors.index.json"


@test
def an_index_stays_in_its_folder():
    _, index = sharded()
    outside = new_file(ARRAYS)
    for name in (str(outside), f"../{outside.parent.name}/{outside.name}", "x/../../y", "", "."):
        index.write_text(json.dumps({"weight_map": {"a": name}}))
        with raises(ValueError, f"{index}: it names {name!r}, which is not a file in its folder"):
            checkpoint.open(index)


@test
def an_index_must_agree_with_its_shards():
    folder, index = sharded()
    fields = json.loads(index.read_text())
    fields["weight_map"]["d"] = first = fields["weight_map"]["a"]
    index.write_text(json.dumps(fields))
    with raises(ValueError, f"{folder / first}: it lacks 'd', which {index.name} puts there"):
        checkpoint.open(folder)
    (folder / first).unlink()
    with raises(FileNotFoundError, f"a shard that {index} lists is missing: '{folder / first}'"):
        checkpoint.open(folder)
    index.write_text('{"weight_map": ["a"]}')
    with raises(ValueError, "it needs a weight_map"):
        checkpoint.open(folder)
    index.unlink()
    with raises(FileNotFoundError, "has shards, but no index"):
        checkpoint.open(folder)


@test(over=[("utf-8-sig",), ("utf-16",)])
def an_index_may_have_been_through_an_editor(encoding):
    folder, index = sharded()
    index.write_text(index.read_text(), encoding, newline="\r\n")
    same(checkpoint.open(folder), ARRAYS)


@test
def links_lead_anywhere_as_in_a_cache():
    blobs, _ = sharded()
    snapshot = new_folder()
    for number, file in enumerate(list(blobs.iterdir())):
        (snapshot / file.name).symlink_to(f"../{blobs.name}/{number}")
        file.rename(blobs / str(number))
    same(checkpoint.open(snapshot), ARRAYS)
    same(checkpoint.open(snapshot / "model.safetensors"), ARRAYS)


@test
def a_folder_has_one_checkpoint_or_says_what_it_has():
    folder = new_folder()
    (folder / "pytorch_model.bin").touch()
    with raises(FileNotFoundError, "does not read a pickle such as pytorch_model.bin"):
        checkpoint.open(folder)
    checkpoint.save(folder / "unet.safetensors", ARRAYS, shard_bytes=1)
    same(checkpoint.open(folder), ARRAYS)
    checkpoint.save(folder / "vae.safetensors", {})
    with raises(ValueError, "name one of unet.safetensors, vae.safetensors"):
        checkpoint.open(folder)
    os.mkfifo(folder / "model.safetensors")
    with raises(ValueError, "not a regular file"):
        checkpoint.open(folder)


ODD = [
    None,
    True,
    -1,
    0,
    1,
    3,
    1.5,
    1 << 63,
    10**30,
    "",
    "F4",
    "F6_E2M3",
    "U8",
    "\0",
    "\ud800",
    [],
    {},
]


def mutate_value(value, choose):
    if not value or not isinstance(value, (dict, list)) or choose.random() < 0.15:
        return choose.choice([*ODD, [value], choose.sample(ODD, 2)])
    value = value.copy()
    key = choose.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if choose.random() < 0.1:
        del value[key]
    else:
        value[key] = mutate_value(value[key], choose)
    return value


def mutate_bytes(content, choose):
    at, length = choose.randrange(len(content)), choose.choice([0, 1, 1, 1, 4])
    new = bytes(
        choose.choices(b'0123456789{}[]",:-e\\\0\xff', k=choose.choice([length, length, 1]))
    )
    return content[:at] + new + content[at + length :]


@test
def a_mutated_header_is_refused_or_describes_the_file():
    path, accepted = new_folder() / "model.safetensors", 0
    header = HEADER | {"__metadata__": {"format": "np"}}
    for seed in range(CASES):
        choose = Random(seed)
        content = (
            file_bytes(mutate_value(header, choose), DATA)
            if seed % 2
            else mutate_bytes(GOOD, choose)
        )
        path.write_bytes(content)
        try:
            tensors = checkpoint.load(path, device="host")
        except ValueError as error:
            assert str(error).startswith(f"{path}: "), (seed, error)
            continue
        accepted += 1
        loaded = [np.asarray(each.reshape(-1).view("uint8")).tobytes() for each in tensors.values()]
        assert b"".join(loaded) == content[8 + int.from_bytes(content[:8], "little") :], seed
    assert CASES / 50 < accepted < CASES / 2


@test
def a_mutated_index_is_refused_or_gives_right_values():
    folder, index = sharded()
    text = index.read_bytes()
    for seed in range(CASES // 4):
        choose = Random(seed)
        mutated = json.dumps(mutate_value(json.loads(text), choose)).encode()
        index.write_bytes(mutated if seed % 2 else mutate_bytes(text, choose))
        try:
            opened = checkpoint.open(folder)
        except (ValueError, FileNotFoundError) as error:
            assert str(folder) in str(error), (seed, error)
        else:
            same(opened, {name: ARRAYS[name] for name in opened})


finish()
