"""Every type of the format, both ways, against the safetensors package; and PyTorch's tensors."""

from common import (
    Skip,
    checkpoint,
    file_bytes,
    finish,
    need_for_all,
    new_folder,
    np,
    raises,
    test,
    values,
    weir,
)

safetensors = need_for_all("safetensors")
torch = need_for_all("torch")
theirs = need_for_all("safetensors.torch")

DTYPES = """bool uint8 int8 uint16 int16 uint32 int32 uint64 int64 float16 bfloat16 float32 float64
    complex64 float8_e4m3fn float8_e5m2 float8_e8m0fnu float8_e4m3fnuz float8_e5m2fnuz
    float4_e2m1fn_x2""".split()  # noqa: SIM905
KNOWS_ALL = tuple(map(int, safetensors.__version__.split(".")[:2])) >= (0, 8)


def torch_device(device):
    if device.backend != "host" and not torch.cuda.is_available():
        raise Skip("this PyTorch has no GPU")
    return "cpu" if device.backend == "host" else "cuda:0"


def raw(tensor):
    return tensor.view(torch.uint8).cpu()


@test
def every_type_goes_both_ways(device):
    place, folder = torch_device(device), new_folder()
    torch.manual_seed(0)
    names = DTYPES if KNOWS_ALL else DTYPES[:13]
    bits = {n: torch.randint(2 if n == "bool" else 256, (3, 16), dtype=torch.uint8) for n in names}
    tensors = {name: each.view(getattr(torch, name)) for name, each in bits.items()}
    theirs.save_file(tensors, folder / "theirs.safetensors", {"format": "pt"})
    into = {
        n: torch.zeros_like(bits[n], device=place).view(each.dtype) for n, each in tensors.items()
    }
    checkpoint.load(folder / "theirs.safetensors", into)
    assert checkpoint.open(folder / "theirs.safetensors").metadata == {"format": "pt"}
    assert torch.from_dlpack(checkpoint.open(folder)["int32"]).equal(tensors["int32"])
    checkpoint.save(folder / "ours.safetensors", into, {"format": "pt"})
    with safetensors.safe_open(folder / "ours.safetensors", "pt") as file:
        assert file.metadata() == {"format": "pt"} and set(file.keys()) == set(names)
        for name, tensor in tensors.items():
            back = file.get_tensor(name)
            assert (back.dtype, back.shape) == (tensor.dtype, tensor.shape), name
            assert raw(into[name]).equal(bits[name]) and raw(back).equal(bits[name]), name


@test(over=[("F6_E2M3", [2, 8]), ("F6_E3M2", [2, 8]), ("F6_E3M2", [8, 2]), ("F4", [8, 3])])
def packed_numbers_go_both_ways(device, code, shape):
    """The package reads these, but its frameworks cannot make them."""
    if not KNOWS_ALL:
        raise Skip("this safetensors is older than 0.8")
    path, data = new_folder() / "model.safetensors", bytes(range(7, 19))
    path.write_bytes(
        file_bytes({"w": {"dtype": code, "shape": shape, "data_offsets": [0, 12]}}, data)
    )
    expected = safetensors.deserialize(path.read_bytes())
    elements = checkpoint.open(path)["w"]
    packed = weir.empty(shape, elements.dtype.rsplit("_x")[0], device=device, packed=True)
    checkpoint.load(path, {"w": packed})
    assert values(packed.view("uint8")).tobytes() == data
    for tensor in (packed, elements)[: 2 if shape == [2, 8] else 1]:
        checkpoint.save(path, {"w": tensor})
        assert safetensors.deserialize(path.read_bytes()) == expected


@test
def a_module_loads_as_by_load_state_dict(device):
    place, path = torch_device(device), new_folder() / "model.safetensors"

    def build(dtype):
        layers = torch.nn.Linear(40, 30), torch.nn.BatchNorm1d(30), torch.nn.Conv2d(3, 4, 2)
        model = torch.nn.Sequential(*layers).to(place, dtype, memory_format=torch.channels_last)
        return model.requires_grad_()

    for stored, wanted in ((torch.bfloat16, torch.float32), (torch.float32, torch.bfloat16)):
        saved, ours, expected = build(stored), build(wanted), build(wanted)
        checkpoint.save(path, saved.state_dict(keep_vars=True))
        expected.load_state_dict(theirs.load_file(path))
        result = ours[0](torch.ones(40, device=place, dtype=wanted, requires_grad=True)).sum()
        checkpoint.load(path, ours.state_dict(keep_vars=True))
        torch.testing.assert_close(ours.state_dict(), expected.state_dict(), rtol=0, atol=0)
        with raises(RuntimeError, "modified by an inplace operation"):
            result.backward()
    with raises(Exception, "0.weight: it is on the meta device"):
        checkpoint.load(path, ours.to("meta").state_dict())


@test
def fp8_is_converted_only_on_request(device):
    place, path = torch_device(device), new_folder() / "model.safetensors"
    stored = torch.linspace(-400, 400, 99).to(torch.float8_e4m3fn)
    theirs.save_file({"w": stored}, path)
    into = {"w": torch.zeros(99, dtype=torch.bfloat16, device=place)}
    with raises(ValueError, "only with convert=True"):
        checkpoint.load(path, into)
    checkpoint.load(path, into, convert=True)
    assert into["w"].cpu().equal(stored.to(torch.bfloat16))


@test
def a_save_sees_queued_work_and_not_later_work(device):
    place, path = torch_device(device), new_folder() / "model.safetensors"
    weight = torch.zeros(1 << 20, device=place)
    for step in (1, 2):
        for _ in range(50):
            weight += 1
        future = checkpoint.save(path, {"w": weight}, wait=False, keep_copy=step == 1)
        weight += 1000
        future.result()
        assert np.all(theirs.load_file(path)["w"].numpy() == 1050 * step - 1000)


finish()
