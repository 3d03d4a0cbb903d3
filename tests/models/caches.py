"""OffloadedCache against DynamicCache: by random calls, and in tiny random models."""

import copy
import pickle
import random
import tempfile

from common import finish, need, need_for_all, raises, same, test, torch

transformers = need_for_all("transformers")
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
DynamicCache = transformers.DynamicCache
OffloadedCache = need("weir.transformers").OffloadedCache
offload = need("weir.torch").offload

TINY = {"vocab_size": 128, "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 6}
TINY |= {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.2}
TINY |= {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": None}
FAMILIES = {
    "llama": {"tie_word_embeddings": True},
    "mistral": {"sliding_window": 6},
    "gemma2": {"sliding_window": 6, "head_dim": 8},
    "mixtral": {"num_local_experts": 4},
    "lfm2": {"layer_types": ["conv", "full_attention"] * 3},
    "falcon_h1": {"mamba_d_ssm": 32, "mamba_n_heads": 4, "mamba_d_state": 8, "mamba_chunk_size": 8}
    | {"head_dim": 8},
    # Keys and values differ in width.
    "deepseek_v3": {"num_key_value_heads": 4, "first_k_dense_replace": 6, "q_lora_rank": 16}
    | {"kv_lora_rank": 16, "qk_rope_head_dim": 4, "qk_nope_head_dim": 8, "v_head_dim": 6},
    # Later layers use the keys and values that earlier ones were given.
    "gemma3n_text": {"num_kv_shared_layers": 2, "sliding_window": 6, "head_dim": 8}
    | {"layer_types": ["sliding_attention", "full_attention"] * 3, "laurel_rank": 4}
    | {"vocab_size_per_layer_input": 128, "hidden_size_per_layer_input": 4}
    | {"activation_sparsity_pattern": [0.0] * 6},
}
WAYS = {
    "greedy": {},
    "sampling": {"do_sample": True, "num_return_sequences": 2},
    "beams": {"num_beams": 3},
}


def configure(family="llama", **changes):
    return transformers.AutoConfig.for_model(family, **TINY | FAMILIES[family] | changes)


def build(device, family="llama", **changes):
    config = configure(family, **changes)
    return transformers.AutoModelForCausalLM.from_config(config).eval().to(device)


def prompts(device, count=2, length=9):
    tokens = torch.randint(2, 128, (count, length), device=device)
    tokens[1:, :3] = 0
    return tokens


def generate(model, tokens, cache, count=22, **options):
    torch.manual_seed(2)
    result = model.generate(
        tokens,
        attention_mask=(tokens != 0).long(),
        past_key_values=cache(model.config) if isinstance(cache, type) else cache,
        max_new_tokens=count,
        return_dict_in_generate=True,
        output_logits=True,
        **options,
    )
    return result.sequences, torch.stack(result.logits)


def dynamic(model):
    return DynamicCache(config=model.config)


@test(over=[(family,) for family in FAMILIES])
def generation_is_unchanged(device, family):
    model, tokens = build(device, family), prompts(device)
    for options in WAYS.values() if family in ("llama", "gemma2") else [WAYS["beams"]]:
        cache = OffloadedCache(model.config)
        expected = generate(model, tokens, dynamic(model), **options)
        same(generate(model, tokens, cache, **options), expected)
        assert cache.bytes_streamed > cache.peak_bytes > 0
    handle = offload(model, device, memory=sum(p.nbytes for p in model.parameters()) // 3)
    same(generate(model, tokens, OffloadedCache, **options), expected)
    assert handle.bytes_streamed > 22 * handle.peak_bytes


@test(over=[("llama", 1), ("llama", 3), ("mistral", 1)])
def each_token_goes_down_once(device, family, beams):
    model = build(device, family)
    cache = OffloadedCache(model.config)
    generate(model, prompts(device, length=5), cache, 60, num_beams=beams)
    token = 2 * beams * 2 * 2 * 8 * 4
    assert cache.bytes_stored == 6 * (5 + 59) * token
    assert cache.peak_bytes <= 2 * (5 + 59 + 17) * token


@test(over=[("llama",), ("gemma2",)])
def assisted_decoding_crops_it(device, family):
    model, tokens = build(device, family), prompts(device, 1).repeat(1, 2)
    assistant = build(device, num_hidden_layers=1)
    for options in ({"assistant_model": assistant}, {"prompt_lookup_num_tokens": 3}):
        expected = generate(model, tokens, dynamic(model), 12, **options)
        same(generate(model, tokens, OffloadedCache, 12, **options), expected)


@test
def it_is_carried_on_copied_and_reset(device):
    model, tokens = build(device, "gemma2"), prompts(device, 1)
    caches = dynamic(model), OffloadedCache(model.config, device)
    expected, first = (generate(model, tokens, cache, 5) for cache in caches)
    longer = torch.cat([first[0], tokens], 1)
    twins = [copy.deepcopy(caches[1]), pickle.loads(pickle.dumps(caches[1]))]
    results = [generate(model, longer, cache, 5) for cache in (*caches, *twins)]
    same(results[1:], results[:1] * 3)
    caches[1].reset()
    same(generate(model, tokens, caches[1], 5), expected)


@test
def an_encoder_and_decoder_take_it(device):
    config = transformers.T5Config(vocab_size=128, d_model=32, d_kv=8, d_ff=64, num_layers=3)
    config.decoder_start_token_id = 0
    model = transformers.T5ForConditionalGeneration(config).eval().to(device)
    tokens = prompts(device)
    expected = generate(model, tokens, None, 6, num_beams=2)
    offload(model, device, memory=60_000)
    cache = transformers.EncoderDecoderCache(OffloadedCache(config), OffloadedCache(config))
    same(generate(model, tokens, cache, 6, num_beams=2), expected)


@test
def an_offloaded_model_is_saved(device):
    config = transformers.GPT2Config(vocab_size=128, n_embd=32, n_layer=4, n_head=2)
    model = transformers.GPT2LMHeadModel(config)
    expected = {name: each.clone() for name, each in model.state_dict().items()}
    offload(model, device, memory=150_000)
    with tempfile.TemporaryDirectory() as folder:
        model.save_pretrained(folder)
        same(transformers.GPT2LMHeadModel.from_pretrained(folder).state_dict(), expected)


def random_call(rng, caches, device, batch):
    """Makes one call on both caches, and returns the new size of the batch."""
    way = rng.choice(["update"] * 8 + ["crop", "reorder", "select", "repeat", "assign"])
    length = min(layer.keys.shape[-2] if layer.is_initialized else 0 for layer in caches[0].layers)
    if way == "update" or length < 2:
        count = rng.choice([1, 1, 1, 2, 5, 30])
        for index in range(len(caches[0])):
            new = [torch.randn(batch, count, 2, d, device=device).transpose(1, 2) for d in (3, 5)]
            same(caches[1].update(*new, index), caches[0].update(*new, index))
        return batch
    picks = rng.choices(range(batch), k=batch if way == "reorder" else rng.randint(1, 3))
    picks, cut = torch.tensor(picks, device=device), rng.randrange(min(length, 4))
    for cache in caches:
        if way == "crop" and cache.layers[0].record_past:
            cache.crop(-cut)
        elif way == "reorder":
            cache.reorder_cache(picks)
        elif way == "select":
            cache.batch_select_indices(picks)
        elif way == "repeat" and batch < 3:
            cache.batch_repeat_interleave(2)
        elif way == "assign":
            layer = cache.layers[1]
            layer.keys, layer.values = layer.keys * 2, layer.values + 1
    return len(caches[0].layers[1].keys)


@test
def random_calls_match_a_dynamic_cache(device):
    config = configure("gemma2", num_hidden_layers=4, sliding_window=12)
    for seed in range(8):
        rng = random.Random(seed)
        caches = (
            DynamicCache(config=config),
            OffloadedCache(config, memory=[None, 1 << 30][seed > 6]),
        )
        batch = 2
        for step in range(70):
            if step == 10 * seed:
                for cache in caches:
                    cache.activate_past_recording()
            batch = random_call(rng, caches, device, batch)
            for index in range(4):
                assert caches[1].get_seq_length(index) == caches[0].get_seq_length(index)
                assert caches[1].get_mask_sizes(1, index) == caches[0].get_mask_sizes(1, index)
        same([each[:2] for each in caches[1]], [each[:2] for each in caches[0]])


def write_keys_and_assign_values(layer):
    layer.keys.mul_(2)
    layer.values = layer.values * 2


def write_and_read_again(layer):
    layer.keys.zero_()
    layer.keys = layer.keys + 1


def write_what_was_assigned(layer):
    layer.keys, layer.values = keys, _ = layer.keys * 2, layer.values * 2
    keys.zero_()


@test(over=[(write_keys_and_assign_values,), (write_and_read_again,), (write_what_was_assigned,)])
def no_assignment_hides_a_lost_write(device, change):
    cache = OffloadedCache(configure())
    new = torch.randn(2, 2, 2, 3, 8, device=device)
    cache.update(*new, 0)
    with raises(RuntimeError, "a write to them was lost"):
        change(cache.layers[0])
        cache.update(*new, 0)


@test
def what_would_be_wrong_raises(device):
    model, tokens = build(device), prompts(device)
    cache = OffloadedCache(model.config)
    model(tokens, past_key_values=cache).logits.sum().backward()
    with raises(RuntimeError, "earlier tokens"):
        model(tokens, past_key_values=cache).logits.sum().backward()
    with torch.inference_mode():
        cache.layers[0].keys *= 2
        model(tokens, past_key_values=cache)
        cache.layers[0].keys[:, :, -1] = 0
        with raises(RuntimeError, "a write to them was lost"):
            model(tokens, past_key_values=cache)
    with raises(ValueError, "too small"):
        model(tokens, past_key_values=OffloadedCache(model.config, memory=100))
    with raises(TypeError, "config"):
        OffloadedCache(model)


finish()
