"""Real models from Hugging Face, offloaded, against their plain selves. It downloads them."""

from pathlib import Path

from common import finish, need, need_for_all, same, test, torch

transformers = need_for_all("transformers")
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
OffloadedCache = need("weir.transformers").OffloadedCache
offload = need("weir.torch").offload

PROMPTS = ["The capital of France is", "Once upon a time, in a land far away, there"]
TOKENS = 8


@test(over=[("openai-community/gpt2",), ("HuggingFaceTB/SmolLM2-135M",)])
def a_model_gives_its_own_tokens(device, name):
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).to(device)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, padding_side="left")
    tokenizer.pad_token = tokenizer.eos_token
    inputs = tokenizer(PROMPTS, return_tensors="pt", padding=True).to(device)
    expected = model.generate(**inputs, max_new_tokens=TOKENS, do_sample=False)
    size = sum(parameter.nbytes for parameter in model.parameters())

    memory = size * 2 // 5  # GPT-2's table of embeddings is nearly a third of it.
    handle = offload(model, "host" if device.type == "cpu" else device, memory=memory)
    cache = OffloadedCache(model.config)
    assert model.device == device
    tokens = model.generate(**inputs, max_new_tokens=TOKENS, do_sample=False, past_key_values=cache)
    same(tokens, expected)
    assert handle.peak_bytes <= memory
    assert size - memory < (handle.bytes_streamed - memory) / TOKENS < size - memory * 3 / 4
    assert cache.bytes_streamed > 2 * cache.bytes_stored > cache.peak_bytes


def as_in_gpt2(name, tensor):
    """Its file is that of the model without a head, and has masks that are no longer kept."""
    return None if name.endswith(".attn.bias") else (f"transformer.{name}", tensor)


@test(over=[("openai-community/gpt2", as_in_gpt2), ("HuggingFaceTB/SmolLM2-135M", None)])
def a_checkpoint_gives_the_logits_of_from_pretrained(device, name, select):
    """SmolLM2's file is in bfloat16, so it is converted."""
    classes, tokens = transformers.AutoModelForCausalLM, torch.arange(3, 99, 9, device=device)[None]
    model = classes.from_pretrained(name, dtype=torch.float32).to(device).requires_grad_(False)
    folder = Path(transformers.utils.cached_file(name, "model.safetensors")).parent
    expected = model(tokens).logits
    for parameter in model.parameters():
        parameter.data = torch.full_like(parameter, torch.nan)
    need("weir.checkpoint").load(folder, model.state_dict(), select=select)
    same(model(tokens).logits, expected)

    with torch.device("meta"):
        model = classes.from_config(model.config, dtype=torch.float32).eval()
    offload(model.requires_grad_(False), device, 200e6, checkpoint=folder)
    same(model(tokens).logits, expected)


@test
def the_guides_example_runs(device):
    page = (Path(__file__).parents[2] / "docs/offloading.md").read_text()
    names = {"print": lambda *_: None}
    exec(page.split("```python\n")[1].split("```")[0], names)
    assert names["tokens"].shape[1] == names["inputs"].input_ids.shape[1] + 4
    assert names["handle"].bytes_streamed > names["handle"].peak_bytes == 200e6


@test
def a_diffusion_transformer_gives_its_own_sample(device):
    """Its weights are random, since the smallest real one has gigabytes."""
    options = {"num_layers": 2, "num_single_layers": 3, "num_attention_heads": 1}
    model = need("diffusers").FluxTransformer2DModel(joint_attention_dim=32, **options).to(device)
    shapes = [(1, 16, 64), (1, 4, 32), (1, 768), (1,), (16, 3), (4, 3)]
    inputs = [torch.rand(shape, device=device) for shape in shapes]
    expected = model(*inputs).sample
    offload(model, device, memory=sum(each.nbytes for each in model.parameters()) // 4)
    same(model(*inputs).sample, expected)


finish()
