"""weir.torch.Link over Gloo and NCCL. The cases share their processes, which are slow to start."""

import os
import signal
import sys
import time

import ranks
from harness import SOURCE, Skip, finish, need, need_for_all, raises, test, weir

torch = need_for_all("torch")
dist = need_for_all("torch.distributed")
Link = need_for_all("weir.torch").Link

LAYERS, TOKENS, HEADS, WIDTH = 3, 100, 4, 16


def cache(device):
    """The same at each rank: [layers, tokens, heads, width]."""
    generator = torch.Generator().manual_seed(1)
    return torch.randn(LAYERS, TOKENS, HEADS, WIDTH, generator=generator).bfloat16().to(device)


def paged(values, slots, seed):
    """Gives pools of [pages, slots, heads, width] that hold `values`, and their table."""
    table = torch.randperm(40, generator=torch.Generator().manual_seed(seed))[: -(-TOKENS // slots)]
    pools = values.new_zeros(LAYERS, 40, slots, *values.shape[2:])
    token = torch.arange(TOKENS)
    pools[:, table[token // slots], token % slots] = values
    return pools, table


def pages_change_size_and_layout(rank, device, link, stream):
    pools, table = paged(cache(device), 16 if rank == 0 else 6, rank)
    if rank == 0:
        stream.send(link, weir.Pages(list(pools), 0, 1), table.tolist(), count=TOKENS)
        return
    by_head = torch.zeros_like(pools.transpose(2, 3), memory_format=torch.contiguous_format)
    stream.receive(link, weir.Pages(list(by_head), 0, 2), table.to(device), count=TOKENS)
    assert torch.equal(by_head.transpose(2, 3), pools)


def pages_reach_a_list_of_views(rank, device, link, stream):
    values = cache(device)
    pools, table = paged(values, 16, 0)
    if rank == 1:
        stream.send(link, weir.Pages(list(pools), 0, 1), table, count=TOKENS, layers=slice(1, 3))
        return
    found = [values.new_zeros(WIDTH, HEADS, TOKENS).permute(2, 1, 0) for _ in range(2)]
    stream.receive(link, found)
    assert torch.equal(torch.stack(found), values[1:])


def weights_keep_their_types(rank, device, link, stream):
    values = cache(device)
    sent = [values > 0, values.float().mT, values[0, 0, 0, 0]]
    found = sent if rank == 0 else [torch.zeros_like(tensor) for tensor in sent]
    (stream.send if rank == 0 else stream.receive)(link, found)
    assert all(map(torch.equal, found, sent))


def either_end_converts(rank, device, link, stream):
    values = cache(device).float() / 3
    if rank == 0:
        stream.send(link, values, convert=torch.float16)
        return
    expected, table = paged(values.half().bfloat16(), 16, 2)
    pools = torch.zeros_like(expected)
    stream.receive(link, weir.Pages(list(pools), 0, 1), table, count=TOKENS, convert="float16")
    assert torch.equal(pools, expected)


def wrong_arguments_are_no_transfer(rank, device, link, stream):
    values = cache(device)
    if rank == 0:
        with raises(IndexError, "there are 3 pages"):
            stream.send(link, values, [3])
        with raises(TypeError, "names the type"):
            stream.send(link, values, convert=True)
        with raises((ValueError, NotImplementedError), "s32"):
            stream.send(link, values, convert="int32")
        packed = weir.empty(8, "int4", device="host", packed=True)
        assert packed.view("uint8").shape == (4,)
        with raises(TypeError, "view it as uint8"):
            stream.send(link, packed)
        with raises(ValueError, "not two members"):
            Link(0)
    (stream.send if rank == 0 else stream.receive)(link, [])


def a_mismatch_writes_nothing(rank, device, link, stream):
    found = torch.ones(1000 + rank, device=device)
    with raises(ValueError, "the sender has 1000 elements of f32, and the receiver 1001"):
        (stream.send if rank == 0 else stream.receive)(link, found * 2 if rank == 0 else found)
        stream.synchronize(30)
    stream.clear_failure()
    assert found.eq(1).all()


class FailedResult:
    """A tensor whose producer has failed, as an asynchronous computation can."""

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, **options):
        raise RuntimeError("the kernel has faulted")


def a_failed_producer_fails_both_ends(rank, device, stream):
    found = torch.full((100,), rank, device=device)
    with Link(1 - rank, timeout=30) as link:
        with raises((RuntimeError, OSError), "the kernel has faulted"):
            if rank == 0:
                stream.send(link, FailedResult())
            stream.receive(link, found)
            stream.synchronize(30)
        stream.clear_failure()
        assert found.eq(rank).all()
        if dist.get_backend() == "gloo":
            (stream.send if rank == 0 else stream.receive)(link, found)
            assert found.eq(0).all()


def transfers(rank, device):
    stream = weir.Stream(device)
    with Link(1 - rank, timeout=30, staging_bytes=20000) as link:
        for case in (
            pages_change_size_and_layout,
            pages_reach_a_list_of_views,
            weights_keep_their_types,
            either_end_converts,
            wrong_arguments_are_no_transfer,
            a_mismatch_writes_nothing,
        ):
            case(rank, device, link, stream)
            stream.synchronize(30)
    with raises(ValueError, "closed"):
        stream.send(link, [])
    a_failed_producer_fails_both_ends(rank, device, stream)

    found = torch.zeros(1 << 20, device=device)
    with Link(1 - rank, timeout=10) as link:
        (stream.send if rank == 1 else stream.receive)(link, found + 1 if rank == 1 else found)
        stream.synchronize(30)
        if rank == 1:
            time.sleep(0.5)
            os.kill(os.getpid(), signal.SIGKILL)
        with raises((RuntimeError, OSError)):
            stream.receive(link, found.clone())
            stream.synchronize()
        stream.clear_failure()
        with raises((RuntimeError, OSError), "the link is broken"):
            stream.receive(link, found)
    copied = torch.zeros_like(found)
    stream.copy(copied, found)
    assert copied.eq(1).all()


def two_ways_to_four(rank, device):
    """Ranks 0 and 1 have two heads each, and ranks 2 to 5 one."""
    stream, values = weir.Stream(device), cache(device)
    if rank < 2:
        pools, table = paged(values[:, :, 2 * rank : 2 * rank + 2], 16, rank)
        for head in range(2):
            share = weir.Pages(list(pools[:, :, :, head]), 0, 1)
            with Link(2 + 2 * rank + head, timeout=60) as link:
                stream.send(link, share, table, count=TOKENS)
    else:
        expected, table = paged(values[:, :, rank - 2], 8, rank)
        pools = torch.zeros_like(expected)
        with Link(rank // 2 - 1, timeout=60) as link:
            stream.receive(link, weir.Pages(list(pools), 0, 1), table, count=TOKENS)
        assert torch.equal(pools, expected)
    dist.barrier()


def require(backend):
    if backend != "gloo" and not (torch.cuda.is_available() and dist.is_nccl_available()):
        raise Skip("this PyTorch has no GPU")


@test(over=[("gloo",), ("gloo+gpu",), ("nccl",)])
def transfers_and_a_death(backend):
    require(backend)
    ranks.launch(transfers, backend, killed=[1])


@test
def a_cache_split_two_ways_reaches_one_split_four():
    ranks.launch(two_ways_to_four, "gloo", ranks=6)


def example(rank, device):
    """The example's own steps, with a small model of random weights."""
    sys.path.insert(0, str(SOURCE / "examples"))
    transformers, steps = need("transformers"), need("remote_prefill")
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=300,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.5,
    )
    steps.serve(transformers.LlamaForCausalLM(config).eval().to(device), list(range(3, 40)))


@test(over=[("nccl",)])
def the_example_decodes_the_same_tokens(backend):
    """CI runs the example itself over Gloo."""
    require(backend)
    need("transformers")
    ranks.launch(example, backend)


if __name__ == "__main__":
    finish()
