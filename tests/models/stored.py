"""offload(checkpoint=): models that were built on the meta device, and run from their files."""

import copy
import tempfile
from pathlib import Path

from common import finish, need, raises, same, test, torch

offload = need("weir.torch").offload
checkpoint = need("weir.checkpoint")
nn = torch.nn
WIDTH = 64
LAYER = WIDTH * WIDTH * 4
scratch = tempfile.TemporaryDirectory(prefix="weir-test-")
PATH = Path(scratch.name)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(WIDTH, WIDTH)
        self.layers = nn.Sequential(*(nn.Linear(WIDTH, WIDTH) for _ in range(8)))
        self.norm = nn.BatchNorm1d(WIDTH)
        self.layers[7].weight = self.table.weight
        self.register_buffer("nothing", torch.empty(0))

    def forward(self, tokens):
        top, bottom = self.layers[0].weight.T.chunk(2)
        x = self.norm(self.layers(self.table(tokens)))
        return x[:, :32] @ top + x[:, 32:] @ bottom + top.new_ones(1) + bottom[3]


def on_meta(build=Model):
    with torch.device("meta"):
        return build().eval()


def saved(device, dtype=torch.float32):
    model = Model().eval()
    model.norm.running_mean.normal_()
    model.to(device, dtype)
    state = {name: each for name, each in model.state_dict().items() if name != "layers.7.weight"}
    checkpoint.save(PATH, state, shard_bytes=3 * LAYER)
    return model.float(), torch.arange(5, device=device)


@test(
    over=[
        (n, dtype) for n in (2, 5, 99) for dtype in (torch.float32, torch.bfloat16, torch.float64)
    ]
)
def a_model_runs_from_its_files(device, layers, dtype):
    (expected, tokens), model = saved(device, dtype), on_meta()
    handle = offload(model, device, layers * LAYER, checkpoint=PATH)
    for mode in (torch.no_grad, torch.inference_mode, torch.enable_grad):
        with mode():
            same(model(tokens), expected(tokens))
    assert model.table.weight.device == device and handle.peak_bytes <= layers * LAYER
    for each in (model, expected):
        each(tokens).sum().backward()
    same(model.layers[2].weight.grad, expected.layers[2].weight.grad)
    same(copy.deepcopy(model).state_dict(), expected.state_dict())
    assert model.layers[1].weight[2].tolist() == expected.layers[1].weight[2].tolist()
    handle.undo()
    assert all(type(each) is nn.Parameter and each.is_meta for each in model.parameters())


@test
def weights_in_files_take_no_host_memory_and_no_writes(device):
    saved(device)
    model = on_meta()
    offload(model, device, 3 * LAYER, checkpoint=PATH)
    weight = model.layers[1].weight
    assert weight._weight.contents.memory == "file"
    for change in (weight.data_ptr, weight.detach().zero_, weight.data[0].neg_, weight.__dlpack__):
        with raises(RuntimeError, "stays in its checkpoint"):
            change()


@test
def select_may_rename_and_rearrange(device):
    expected, tokens = saved(device)
    checkpoint.save(PATH, {"old." + n: each.t() for n, each in expected.state_dict().items()})
    model = on_meta()
    with raises(ValueError, "missing from the checkpoint: nothing, table.weight"):
        offload(model, device, 3 * LAYER, checkpoint=PATH)
    assert model.table.weight.is_meta
    offload(model, device, 3 * LAYER, checkpoint=PATH, select=lambda n, each: (n[4:], each.T))
    same(model(tokens), expected(tokens))


@test
def tensors_that_have_memory_are_loaded_too(device):
    (expected, tokens), model = saved(device), on_meta()
    model.norm.to_empty(device="cpu")
    model.layers[3].to_empty(device="cpu")
    offload(model, device, 3 * LAYER, checkpoint=PATH)
    same(model(tokens), expected(tokens))


@test
def a_buffer_that_nothing_has_is_named(device):
    saved(device)
    model = on_meta()
    model.register_buffer("mask", torch.empty(3, device="meta"), persistent=False)
    with raises(ValueError, "mask has no values yet"):
        offload(model, device, checkpoint=PATH)


@test
def transformers_reads_a_save_and_runs_from_it(device):
    transformers = need("transformers")
    transformers.logging.disable_progress_bar()
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4}
    config = transformers.LlamaConfig(vocab_size=99, num_hidden_layers=3, **sizes)
    folder, tokens = PATH / "llama", torch.arange(9, device=device)[None]
    config.save_pretrained(folder)
    for shard_bytes in (None, 100_000, 60_000):
        original = transformers.LlamaForCausalLM(config).to(device).eval()
        checkpoint.save(folder, original.state_dict(), shard_bytes=shard_bytes)
        loaded = transformers.LlamaForCausalLM.from_pretrained(folder).to(device)
        same(loaded.state_dict(), original.state_dict())
    model = on_meta(lambda: transformers.LlamaForCausalLM(config))
    offload(model, device, 100_000, checkpoint=folder)
    same(model(tokens).logits, original(tokens).logits)


finish()
