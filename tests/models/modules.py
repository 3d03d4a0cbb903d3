"""weir.torch.offload on small modules that do what real models do, against their plain copies."""

import copy
import gc
import io
import re
import subprocess
import sys
import threading
import warnings
import weakref

from common import Skip, finish, need, raises, same, test, torch, weir

offload = need("weir.torch").offload
nn, functional = torch.nn, torch.nn.functional
WIDTH = 64
LAYER = WIDTH * WIDTH * 4


def linears(count=12, **options):
    return nn.Sequential(*(nn.Linear(WIDTH, WIDTH, **options) for _ in range(count)))


def matrix():
    return torch.randn(WIDTH, WIDTH) / 8


class Base(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = linears()

    def forward(self, x):
        return self.layers(x)


class Tied(Base):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(WIDTH, WIDTH)
        self.layers[11].weight = self.layers[3].weight = self.table.weight

    def forward(self, x):
        return self.layers(self.table(x.argmax(-1)))


class Buffers(Base):
    def __init__(self):
        super().__init__()
        self.register_buffer("mask", matrix() > 0)
        self.register_buffer("mix", matrix(), persistent=False)
        self.register_buffer("calls", torch.zeros(()))
        self.register_buffer("total", matrix())
        self.register_buffer("latest", matrix())
        self.register_buffer("empty", torch.empty(0))
        self.register_buffer("absent", None)

    def forward(self, x):
        self.calls += 1
        self.total[int(self.calls)].add_(x.detach()[0, 0])
        self.latest = self.latest.flip(0)
        mix = torch.where(self.mask, self.mix, self.total) @ self.latest
        return self.layers(x) @ mix * self.calls


class ReadsChildren(Base):
    def __init__(self):
        super().__init__()
        self.root = nn.Parameter(matrix())
        self.listed = nn.ParameterList([matrix(), matrix()])
        self.aside = [self.layers[0].weight]

    def forward(self, x):
        for layer in reversed(self.layers):
            x = functional.linear(x.to(layer.weight.dtype), layer.weight, layer.bias)
        x = torch.einsum("bti,ij->btj", x, self.root) @ self.aside[0]
        return x @ torch.cat(list(self.listed))[::2] + self.root[: x.shape[1]]


class KeepsViews(Base):
    kept = None

    def forward(self, x):
        if self.kept is None:
            a, b, c, d, e, f = (layer.weight for layer in self.layers[:6])
            self.kept = [a.T, b.data, c.reshape(-1).view(WIDTH, -1), d.contiguous().float()]
            self.kept += [e.unsafe_chunk(1)[0], functional.dropout(f, training=False)]
        x = self.layers(x)
        for view in self.kept:
            x = x @ view
        return x


class BuildsSparse(Base):
    """The sparse matrices share the memory of the weights that they are made of."""

    def forward(self, x):
        places = torch.ones(WIDTH, WIDTH, device=x.device).nonzero().T.contiguous()
        rows = torch.arange(WIDTH + 1, device=x.device) * WIDTH
        values = [layer.weight.detach().flatten() for layer in self.layers]
        with warnings.catch_warnings(action="ignore"):
            built = [torch.sparse_coo_tensor(places, each) for each in values[:6]]
            built += [torch.sparse_csr_tensor(rows, places[1], each) for each in values[6:]]
        return x @ sum(each.to_dense() for each in built)


class Experts(Base):
    def __init__(self):
        super().__init__()
        self.stacked = nn.Parameter(torch.randn(4, WIDTH, WIDTH // 4))

    def forward(self, x):
        for _ in range(6):
            choice = int(x[0, 0].argmax())
            x = self.layers[0](self.layers[choice % 12](x)) + x
            x = (x @ self.stacked[choice % 4]).repeat(1, 1, 4).tanh()
        return x


class Layouts(Base):
    def __init__(self):
        super().__init__()
        flat = torch.randn(3 * WIDTH * WIDTH + 1) / 8
        both = torch.randn(WIDTH, WIDTH) / 8
        self.layers[0].weight = nn.Parameter(matrix().T)
        self.layers[1].weight = nn.Parameter(matrix()[0].expand(WIDTH, WIDTH))
        for index, part in enumerate(flat[1:].view(3, WIDTH, WIDTH), 2):
            self.layers[index].weight = nn.Parameter(part)
        self.even, self.odd = nn.Parameter(both[:, ::2]), nn.Parameter(both[:, 1::2])
        self.register_buffer("bits", both.view(torch.uint8)[0, 3:9])
        self.phase = nn.Parameter(torch.randn(WIDTH, WIDTH // 2, dtype=torch.complex64).conj())
        self.register_buffer("sparse", torch.eye(WIDTH).to_sparse())

    def forward(self, x):
        x = self.layers(x).clone() * self.bits.sum()
        x = torch.cat([x @ self.even, x @ self.odd], -1) @ self.sparse.to_dense()
        return (x @ self.phase.imag.clone()) * (x.to(torch.complex64) @ self.phase.conj()).imag


class Attention(nn.Module):
    """In inference, one operator takes all of a layer's weights."""

    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(WIDTH, 4, batch_first=True)
        layer = nn.TransformerEncoderLayer(WIDTH, 4, WIDTH, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 3)

    def forward(self, x):
        return self.encoder(self.attention(x, x, x, need_weights=False)[0])


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(WIDTH, WIDTH // 4, 8, batch_first=True)

    def forward(self, x):
        return self.lstm(x)[0]


class Convolutions(nn.Module):
    def __init__(self):
        super().__init__()
        blocks = [(nn.Conv2d(16, 16, 3, padding=1), nn.BatchNorm2d(16)) for _ in range(9)]
        self.blocks = nn.Sequential(*(module for block in blocks for module in block))
        self.to(memory_format=torch.channels_last)

    def forward(self, x):
        return self.blocks(x.view(2, 16, 4, -1))


class Parametrized(Base):
    def __init__(self):
        super().__init__()
        nn.utils.parametrizations.weight_norm(self.layers[0])
        nn.utils.parametrizations.spectral_norm(self.layers[1])


class LastToken(Base):
    def forward(self, x):
        return functional.linear(self.layers(x)[:, ::2], self.layers[0].weight)


KINDS = [Base, Tied, Buffers, ReadsChildren, KeepsViews, Experts, Layouts, Attention, Recurrent]
KINDS += [Convolutions, Parametrized, LastToken, BuildsSparse]


def least_memory(model, device):
    try:
        offload(model, device, memory=0)
    except ValueError as error:
        return int(re.search(r"at least (\d+)", str(error))[1])
    raise AssertionError("no memory was enough")


def pair(device, kind=Base, memory=4 * LAYER):
    """Gives a plain model, its offloaded twin, and the handle."""
    models = []
    for _ in range(2):
        torch.manual_seed(1)
        models.append(kind().eval())
    memory = memory or least_memory(models[1], device)
    if kind is Layouts and device.type == "cuda":
        offload(models[0], device)  # It fits. Unlike to(), this keeps strides, and so kernels.
    return models[0].to(device), models[1], offload(models[1], device, memory=memory)


def inputs(device):
    return torch.randn(2, 5, WIDTH, device=device)


def stall(device):
    """Has a GPU run a few milliseconds behind the host."""
    if device.type == "cuda":
        torch.cuda._sleep(5_000_000)


def agree(plain, model, device, times=3):
    for _ in range(times):
        x = inputs(device)
        same(model(x), plain(x))


@test(over=[(kind, memory) for kind in KINDS for memory in (None, 4 * LAYER)])
def it_gives_the_plain_results(device, kind, memory):
    for mode in (torch.no_grad, torch.inference_mode, torch.enable_grad):
        plain, model, handle = pair(device, kind, memory)
        with mode():
            agree(plain, model, device)
        assert handle.bytes_streamed > handle.peak_bytes > 0
        assert handle.peak_bytes <= (memory or least_memory(kind(), device))
        handle.undo()
        assert all(type(each) is nn.Parameter for each in model.parameters())
        same(model.state_dict(), plain.cpu().state_dict())


@test
def what_fits_stays_in_the_order_that_really_runs(device):
    class Backwards(Base):
        def forward(self, x):
            for index in range(11, 3, -1):
                x = self.layers[index](x)
            return x

    plain, model, handle = pair(device, Backwards, 6 * LAYER + 4096)
    with torch.no_grad():
        agree(plain, model, device, 4)
        before = handle.bytes_streamed
        agree(plain, model, device, 5)
    assert handle.bytes_streamed - before == 5 * (8 - 4) * LAYER


@test
def a_model_that_fits_is_only_moved(device):
    plain, model, handle = pair(device, Tied, 1 << 30)
    assert all(type(p) is nn.Parameter and p.device == device for p in model.parameters())
    assert handle.peak_bytes == sum(p.nbytes for p in plain.parameters())
    agree(plain, model, device)
    handle.undo()
    assert offload(model, device).peak_bytes == handle.peak_bytes
    assert offload(nn.ReLU(), device, memory=0).peak_bytes == 0


@test
def only_the_rows_of_an_embedding_cross_the_bus(device):
    model = nn.Sequential(nn.Embedding(4 * WIDTH, WIDTH), linears(bias=False))
    plain = copy.deepcopy(model).to(device)
    handle = offload(model, device, memory=6 * LAYER)
    tokens = torch.tensor([3, 255, 0], device=device)
    same(model(tokens), plain(tokens))
    before = handle.bytes_streamed
    same(model(tokens), plain(tokens))
    assert handle.bytes_streamed - before == (12 - 4) * LAYER + 3 * WIDTH * 4


@test
def parameters_keep_their_identity_and_lose_their_old_memory(device):
    model = Tied().to(device)
    model(inputs(device)).sum().backward()
    model.layers[0].weight.note = "mine"
    parameters, gradient = list(model.parameters()), model.layers[0].weight.grad
    storage = weakref.ref(model.layers[0].weight.untyped_storage())
    handle = offload(model, device, memory=3 * LAYER)
    assert storage() is None
    for _ in range(2):
        assert all(a is b for a, b in zip(model.parameters(), parameters, strict=True))
        assert all(isinstance(p, nn.Parameter) and p.requires_grad for p in parameters)
        assert all(p.device == device for p in parameters)
        assert model.layers[0].weight.note == "mine"
        assert model.layers[0].weight.grad is gradient
        handle.undo()


@test
def a_model_with_a_live_graph_or_from_inference_mode_is_taken(device):
    model, x = Base().to(device), inputs(device)
    expected = model(x)
    offload(model, device, memory=2 * LAYER)
    same(model(x), expected)
    with torch.inference_mode():
        plain, model, handle = pair(device)
        agree(plain, model, device)
        handle.undo()
        agree(plain, model.to(device), device)


@test
def a_dropped_model_frees_its_memory_at_once(device):
    gc.disable()
    try:
        _, model, handle = pair(device, KeepsViews)
        model(inputs(device))
        pipeline = weakref.ref(handle._pipeline)
        del model, handle
        assert pipeline() is None
    finally:
        gc.enable()


@test
def the_state_is_saved_loaded_and_copied(device):
    plain, model, handle = pair(device, Tied)
    state = model.state_dict()
    same(state, plain.state_dict())
    for saved in (state, copy.deepcopy(model).state_dict()):
        file = io.BytesIO()
        torch.save(saved, file)
        file.seek(0)
        loaded = torch.load(file, map_location=device)
        same(loaded, plain.state_dict())
        assert loaded["table.weight"].data_ptr() == loaded["layers.3.weight"].data_ptr()
    assert state["table.weight"].tolist() == plain.table.weight.tolist()
    assert (state["table.weight"].cpu().numpy() == plain.table.weight.numpy(force=True)).all()
    assert "0." in repr(model.table.weight)
    other = Tied().to(device)
    other.load_state_dict(state)
    agree(other, model, device)
    for source in (Tied(), Tied().to(device)):
        model.load_state_dict(source.state_dict())
        agree(source.to(device), model, device)
    handle.undo()
    same({name: each.clone().cpu() for name, each in state.items()}, source.cpu().state_dict())


CHANGES = {
    "in place": lambda layer: layer.weight.mul_(2),
    "through data": lambda layer: layer.weight.data.add_(1),
    "by +=": lambda layer: setattr(layer.weight, "data", layer.weight.data.sub_(0.1)),
    "through the state": lambda layer: layer.state_dict()["weight"][3:9].zero_(),
    "by index": lambda layer: layer.weight.__setitem__((torch.tensor([1, 5]), 2), 7.0),
    "as out": lambda layer: torch.neg(layer.weight, out=layer.weight.detach()),
    "in a list": lambda layer: torch._foreach_mul_([layer.weight, layer.bias], 3),
    "by weir": lambda layer: weir.torch.copy_(layer.weight, layer.weight * 2),
    "by a stream": lambda layer: weir.Stream(layer.weight.device).copy(
        layer.weight.data, layer.weight * 2
    ),
    "through its storage": lambda layer: layer.weight.untyped_storage().fill_(60),
    "by a new one": lambda layer: setattr(layer, "weight", nn.Parameter(layer.weight * 2)),
}


@test(over=[(name,) for name in CHANGES])
def a_change_to_a_weight_is_seen(device, name):
    plain, model, handle = pair(device, memory=7 * LAYER)
    with torch.no_grad():
        agree(plain, model, device)
        for layer in (*plain.layers, *model.layers):
            stall(device)
            CHANGES[name](layer)
        agree(plain, model, device)
    handle.undo()
    same(model.state_dict(), plain.cpu().state_dict())


def sparse_values(weight):
    indices = torch.arange(WIDTH, device=weight.device)[None]
    return torch.sparse_coo_tensor(indices, weight[0], (WIDTH,), check_invariants=False)._values()


ALIASES = {
    "set_": lambda weight: torch.empty(0, device=weight.device).set_(weight),
    "dlpack": torch.from_dlpack,
    "copy": copy.copy,
    "sparse": sparse_values,
}


@test(over=[(name,) for name in ALIASES])
def a_later_write_through_an_alias_is_seen(device, name):
    if device.type != "cpu":
        raise Skip("PyTorch's ways to share memory are tried on the host")
    plain, model, _ = pair(device, memory=7 * LAYER)
    aliases = [ALIASES[name](layer.weight.detach()) for layer in (*plain.layers, *model.layers)]
    agree(plain, model, device)
    torch._foreach_mul_(aliases, 2)
    del aliases
    agree(plain, model, device)
    assert not any(layer.weight._weight._aliases for layer in model.layers)


@test
def what_only_a_cpu_tensor_can_do_is_right_or_raises(device):
    if device.type != "cpu":
        raise Skip("it is about tensors on the CPU")
    plain, model, handle = pair(device, memory=7 * LAYER)
    with raises(RuntimeError, "call undo() first"):
        model.layers[0].weight.share_memory_()
    # This is what sending it to another process does.
    model.layers[0].weight.detach().on_host().share_memory_()
    agree(plain, model, device)
    for layer in (*plain.layers, *model.layers):
        layer.weight.data[0].apply_(lambda value: value + 1)
    agree(plain, model, device)
    handle.undo()
    same(model.state_dict(), plain.state_dict())


@test
def a_changed_weight_that_another_thread_has_is_read_in_place(device):
    plain, model, _ = pair(device)
    weight = model.layers[0].weight._weight
    stream = weight.target.current_stream()
    weight.acquire(weight.pipeline, stream)
    for each in (plain, model):
        each.layers[0].weight.data.mul_(2)
    same(model.layers[0].weight + 1, plain.layers[0].weight + 1)
    weight.pipeline.prefetcher.release(weight.item, stream)
    agree(plain, model, device)


@test
def the_host_waits_for_a_change_that_is_still_queued(device):
    plain, model, handle = pair(device)
    expected = (plain.layers[0].weight * 2).tolist()
    with torch.no_grad():
        stall(device)
        assert model.layers[0].weight.mul_(2).tolist() == expected
        stall(device)
        model.layers[0].weight.zero_()
    handle.undo()
    assert not model.layers[0].weight.any()


@test
def a_parameter_made_of_a_weight_is_restored_too(device):
    _, model, handle = pair(device)
    model.layers[1].weight = nn.Parameter(model.layers[0].weight.T)
    handle.undo()
    assert type(model.layers[1].weight) is nn.Parameter
    assert model.layers[1].weight.data_ptr() == model.layers[0].weight.data_ptr()


@test
def a_scripted_module_is_taken(device):
    with warnings.catch_warnings(action="ignore"):  # TorchScript is deprecated.
        plain, model, handle = pair(device, lambda: torch.jit.script(Base()))
    with torch.no_grad():
        agree(plain, model, device)
    assert handle.bytes_streamed > 3 * 8 * LAYER
    handle.undo()
    assert all(type(each) in (nn.Parameter, torch.Tensor) for each in model.parameters())
    agree(plain, model.to(device), device)


@test
def a_change_that_cannot_be_followed_raises(device):
    plain, model, _ = pair(device)
    weight = model.layers[0].weight
    with raises(RuntimeError, "call undo() first"):
        weight.data = torch.zeros_like(weight)
    with raises(RuntimeError, "call undo() first"):
        model.half()
    with raises(RuntimeError, "call undo() first"), torch.no_grad():
        weight.t_()
    with raises(ValueError, "read-only"):
        weight.numpy(force=True)[0] = 1
    agree(plain, model.to(device).float(), device)


@test(over=[(Tied,), (Convolutions,)])
def training_is_right(device, kind):
    plain, model, _ = pair(device, kind, None)
    optimisers = [torch.optim.SGD(m.train().parameters(), 0.1, 0.9) for m in (plain, model)]
    with torch.backends.cudnn.flags(enabled=True, deterministic=True):
        for x in [inputs(device) for _ in range(3)]:
            for each, optimiser in zip((plain, model), optimisers, strict=True):
                optimiser.zero_grad()
                each(x).square().mean().backward()
                optimiser.step()
    torch.testing.assert_close(model.state_dict(), plain.state_dict())


@test
def an_exception_midway_leaves_it_usable(device):
    plain, model, handle = pair(device, memory=LAYER)
    for layer in model.layers:
        with raises(RuntimeError, "shapes"):
            layer(torch.zeros(3, 3, device=device))
    agree(plain, model, device)
    assert handle._pipeline.bytes_read_in_place < LAYER  # No weight was left acquired.


@test
def autocast_keeps_no_copy_of_the_model(device):
    plain, model, handle = pair(device)
    with torch.autocast(device.type, torch.bfloat16):
        agree(plain, model, device)
        before = handle.bytes_streamed
        agree(plain, model, device, 1)
        assert handle.bytes_streamed - before >= 7 * LAYER
    assert torch.is_autocast_cache_enabled()


@test
def any_stream_and_any_thread_may_run_it(device):
    plain, model, _ = pair(device, memory=8 * LAYER)
    cases = [(x, plain(x)) for x in (inputs(device) for _ in range(3))]
    results = {}

    def run(index):
        stream = torch.cuda.Stream() if device.type == "cuda" else None
        with torch.cuda.stream(stream):
            results[index] = [model(cases[index][0]) for _ in range(10)]

    torch.get_device_module(device).synchronize()
    threads = [threading.Thread(target=run, args=(index,)) for index in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    torch.get_device_module(device).synchronize()
    same(results, {index: [expected] * 10 for index, (_, expected) in enumerate(cases)})


@test
def it_runs_under_torch_compile(device):
    plain, model, _ = pair(device)
    with torch.no_grad():
        agree(plain, torch.compile(model, backend="aot_eager"), device)


@test
def a_triton_kernel_reads_and_writes_a_weight(device):
    if device.type != "cuda":
        raise Skip("it needs a GPU")
    triton = need("triton")

    @triton.jit
    def double(values):
        at = values + triton.language.arange(0, 4096)
        triton.language.store(at, 2 * triton.language.load(at))

    plain, model, _ = pair(device, memory=7 * LAYER)
    agree(plain, model, device)
    for layer in (*plain.layers, *model.layers):
        double[(1,)](layer.weight)
    agree(plain, model, device)


@test
def a_graph_capture_raises(device):
    if device.type != "cuda":
        raise Skip("the host has no graphs")
    plain, model, _ = pair(device)
    x = inputs(device)
    with torch.no_grad():
        model(x)
        with raises(weir.Error, "a graph captures"), torch.cuda.graph(torch.cuda.CUDAGraph()):
            model(x + 1)
        with raises(RuntimeError, "by a graph"), torch.cuda.graph(torch.cuda.CUDAGraph()):
            model.layers[0].weight.mul_(x.sum())
        agree(plain, model, device)


@test
def wrong_calls_leave_the_model_alone(device):
    model = Base()
    with raises(ValueError, f"at least {LAYER} bytes, for layers.0.weight"):
        offload(model, device, memory=LAYER - 1)
    with raises(TypeError, "Module"):
        offload(model.state_dict(), device)
    with raises(ValueError, "has no values"):
        offload(nn.Sequential(model, nn.Linear(2, 2, device="meta")), device)
    with raises(ValueError, "has no values"):
        offload(nn.LazyLinear(2), device)
    assert all(type(p) is nn.Parameter and p.is_cpu for p in model.parameters())
    handle = offload(model, device, memory=LAYER)
    with raises(ValueError, "offloaded already"):
        offload(model, device, memory=LAYER)
    handle.undo()
    again = offload(model, device, memory=2 * LAYER)
    handle.undo()  # It has nothing left to undo.
    model(inputs(device))
    assert again.bytes_streamed >= 12 * LAYER


@test
def importing_weir_imports_no_framework(device):
    script = "import sys, weir; assert not {'torch', 'transformers'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


finish()
