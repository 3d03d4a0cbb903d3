"""Copies that convert, scale and broadcast, against NumPy and PyTorch."""

from harness import finish, need, need_for_all, raises, test, weir

np = need_for_all("numpy")
random = np.random.default_rng(1)

REALS = ["float64", "float32", "float16", "bfloat16"]
REALS += [f"float8_{name}" for name in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz")]
OTHERS = ["float8_e8m0fnu", "bool", "int8", "uint8", "int16", "uint16", "int32", "int64"]


def upload(array, device):
    return weir.from_dlpack(array, device=device, copy=True)


def download(tensor):
    return np.from_dlpack(weir.from_dlpack(tensor, device="host"))


def reals(*shape):
    return random.standard_normal(shape, dtype=np.float32)


def inputs_of(torch, dtype):
    """All of a narrow type. Wide ones get values that float32 holds, since PyTorch rounds twice."""
    if dtype == torch.bool:
        return torch.tensor([False, True])
    if dtype.itemsize <= 2:
        bits = np.arange(1 << 8 * dtype.itemsize, dtype=f"u{dtype.itemsize}")
        return torch.from_numpy(bits.view(np.uint8)).view(dtype)
    if not dtype.is_floating_point:
        return torch.from_numpy(random.integers(-(1 << 24), 1 << 24, 1 << 14)).to(dtype)
    exponents = random.integers(-30, 20, 1 << 16, dtype=np.int32)
    return torch.from_numpy(np.ldexp(reals(1 << 16), exponents)).to(dtype)


@test(over=[(name,) for name in REALS + OTHERS])
def values_are_pytorchs(device, name):
    torch = need("torch")
    stream = weir.Stream(device)
    source = inputs_of(torch, getattr(torch, name))
    there = upload(source, device)
    for dtype in (getattr(torch, target) for target in REALS):
        for scale in (None, 0.3):
            result = weir.empty(source.shape, dtype, device=device)
            stream.copy(result, there, convert=True, scale=scale)
            wide = source.double() if scale is None else source.float() * scale
            if "fn" in str(dtype):  # PyTorch gives NaN where these have no room.
                wide = wide.clamp(torch.finfo(dtype).min, torch.finfo(dtype).max)
            expected = wide.to(dtype).double()
            actual = torch.from_dlpack(weir.from_dlpack(result, device="host")).double()
            assert torch.equal(actual.isnan(), expected.isnan()), (dtype, scale)
            bits = [
                each.nan_to_num(0, np.inf, -np.inf).view(torch.int64) for each in (actual, expected)
            ]
            assert torch.equal(*bits), (dtype, scale)


@test
def a_source_broadcasts(device):
    stream = weir.Stream(device)
    result = weir.empty((3, 4, 5), np.float32, device=device)
    for shape in ((), (5,), (4, 1), (3, 1, 5), (1, 1, 1, 4, 5)):
        source, expected = reals(*shape), np.empty((3, 4, 5), np.float32)
        expected[...] = source
        stream.copy(result, np.asarray(source))
        assert np.array_equal(download(result), expected)
        stream.copy_batch([result], [np.asarray(source, np.float64) * np.ones(1)], convert=True)
        assert np.array_equal(download(result), expected)
    for shape in ((4,), (2, 3, 4, 5), (0, 5)):
        with raises(ValueError, "cannot broadcast"):
            stream.copy(result, reals(*shape))


@test
def a_scale_is_for_a_tensor_a_channel_or_a_block(device):
    stream = weir.Stream(device)
    source = random.integers(-128, 128, (64, 96), dtype=np.int8)
    result = weir.empty((96, 64), np.float16, device=device).T
    for scale in (0.25, np.float32(3), reals(96), reals(64, 1)):
        given = upload(scale, device) if np.ndim(scale) == 1 else scale
        stream.copy(result, source, convert=True, scale=given)
        assert np.array_equal(download(result), (source * np.float32(scale)).astype(np.float16))
    scale, blocks = reals(2, 1, 3, 1), (2, 32, 3, 32)
    stream.copy(result.reshape(blocks), source.reshape(blocks), convert=True, scale=scale)
    expected = (source.reshape(blocks) * scale).astype(np.float16)
    assert np.array_equal(download(result), expected.reshape(64, 96))


@test
def saturation_is_asked_for(device):
    stream = weir.Stream(device)
    source, result = np.array([7e4, -np.inf, np.nan], np.float32), np.zeros(3, np.float16)
    stream.copy(result, source, convert=True)
    assert np.array_equal(result, [np.inf, -np.inf, np.nan], equal_nan=True)
    stream.copy(result, source, convert=True, saturate=True)
    assert np.array_equal(result, [65504, -65504, np.nan], equal_nan=True)


@test
def a_batch_converts_each_pair_or_piece(device):
    stream = weir.Stream(device)
    sources = [reals(9), reals(9), np.arange(5), np.arange(4), reals(2, 3).astype(np.float16)]
    dtypes = [np.float16, np.float16, np.float32, np.int64, np.float64]
    results = [weir.empty(s.shape, t, device=device) for s, t in zip(sources, dtypes, strict=True)]
    stream.copy_batch(results, sources, convert=True)
    for result, source, dtype in zip(results, sources, dtypes, strict=True):
        assert np.array_equal(download(result), source.astype(dtype))

    source, result = np.arange(8, dtype=np.uint8), np.zeros(8, np.float32)
    stream.copy_batch(result, source, [0, 20], [5, 0], 12, convert=True, scale=2)
    assert result.tolist() == [10, 12, 14, 0, 0, 0, 2, 4]
    with raises(IndexError, "3 bytes at offset 6"):
        stream.copy_batch(result, source, 0, 6, 12, convert=True)
    with raises(NotImplementedError, "not to u8"):
        stream.copy_batch([result, source], [reals(8), reals(8)], convert=True)
    assert result[0] == 10


@test
def a_cache_swaps_through_a_narrower_pool(device):
    stream = weir.Stream(device)
    values = reals(3, 2, 6, 4, 5, 8)  # Layer, K or V, page, slot, head, channel.
    cache = weir.Pages([upload(layer, device) for layer in values], page_axis=1, slot_axis=2)
    pool = cache.host_pool(4, np.float16)
    assert (pool.page_count, pool.slots_per_page, pool.page_axis, pool.slot_axis) == (4, 4, 1, 2)
    assert [(layer.shape, layer.dtype) for layer in pool.layers] == [
        ((2, 4, 4, 5, 8), "float16")
    ] * 3
    assert cache.host_pool(1).layers[2].dtype == "float32"

    scale = 1 + np.abs(reals(3, 1, 5, 1))  # For each layer and head.
    stream.copy_pages(pool, cache, [3, 0], [1, 5], convert=True, scale=scale)
    stream.copy_pages(cache, pool, [0, 2], [3, 0], convert=True, scale=1 / scale)
    factors = scale[:, :, None, None]
    stored = (values[:, :, [1, 5]] * factors).astype(np.float16)
    values[:, :, [0, 2]] = stored * (1 / factors)
    for layer in range(3):
        assert np.array_equal(download(pool.layers[layer])[:, [3, 0]], stored[layer])
        assert np.array_equal(download(cache.layers[layer]), values[layer])
    with raises(TypeError, "convert=True"):
        stream.copy_pages(pool, cache, [0], [0])
    with raises(TypeError, "a call of its own"):
        stream.copy_pages([reals(2), reals(2)], [reals(2), np.ones(2)], convert=True)


@test
def mistakes_name_their_keyword(device):
    stream = weir.Stream(device)
    result, source = np.zeros((2, 3), np.float16), reals(2, 3)
    for keywords in ({}, {"scale": 2}, {"saturate": True}):
        with raises(TypeError, "pass convert=True"):
            stream.copy(result, source, **keywords)
    with raises(TypeError, "scale"):
        stream.copy(result, source, convert=True, scale="2")
    with raises(TypeError, "float32 tensor"):
        stream.copy(result, source, convert=True, scale=np.ones(3))
    with raises(ValueError, "does not broadcast"):
        stream.copy(result, source, convert=True, scale=reals(2))
    assert not result.any()


finish()
