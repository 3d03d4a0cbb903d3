"""weir's copies as PyTorch operators: eager, checked, compiled and captured."""

from common import Skip, finish, need, raises, same, test, torch

ops = need("weir.torch")


def tensors(device, *shapes):
    return [torch.randn(shape, device=device) for shape in shapes]


def transpose(device):
    return (
        tensors(device, (8, 6), (6, 16)),
        lambda dst, src: ops.copy_(dst, (src + 1)[:, ::2].T),
        lambda dst, src: dst.copy_((src + 1)[:, ::2].T),
    )


def batch(device):
    return (
        tensors(device, (2, 4, 4), (4, 4), (4,)),
        lambda dst, a, b: ops.copy_batch_([dst[0], dst[1, :, 2]], [a.T, b * 2]),
        lambda dst, a, b: (dst[0].copy_(a.T), dst[1, :, 2].copy_(b * 2)),
    )


def pieces(device):
    return (
        tensors(device, (16,), (16,)),
        lambda dst, src: ops.copy_batch_(dst, src, [0, 32], [48, 4], 8),
        lambda dst, src: (dst[:2].copy_(src[12:14]), dst[8:10].copy_(src[1:3])),
    )


def pages(device):
    def plain(dst, src, table):
        dst[:, table] = src[:, table.flip(0)]

    return (
        [*tensors(device, (2, 6, 4, 8), (2, 6, 4, 8)), torch.tensor([4, 0, 3], device=device)],
        lambda dst, src, table: ops.copy_pages_(dst.unbind(), src.unbind(), table, table.flip(0)),
        plain,
    )


def slots(device):
    def plain(dst, src, table):
        dst.view(-1, 8)[table] = src[0]

    return (
        [*tensors(device, (6, 4, 8), (1, 4, 8)), torch.tensor([21, 0, 3, 9], device=device)],
        lambda dst, src, table: ops.copy_pages_(dst, src, dst_slots=table, slot_axis=1),
        plain,
    )


CASES = [(transpose,), (batch,), (pieces,), (pages,), (slots,)]


def check(run, plain, arguments):
    expected = [each.clone() for each in arguments]
    plain(*expected)
    run(*arguments)
    same(arguments, expected)


@test(over=CASES)
def eager_calls_copy(device, case):
    arguments, run, plain = case(device)
    version = arguments[0]._version
    check(run, plain, arguments)
    assert arguments[0]._version > version


@test(over=CASES)
def compiled_code_has_no_break(device, case):
    arguments, run, plain = case(device)
    backend = "inductor" if device.type == "cuda" or case is transpose else "aot_eager"
    check(torch.compile(run, fullgraph=True, backend=backend), plain, arguments)


@test(over=CASES)
def a_graph_replays_with_new_values(device, case):
    if device.type != "cuda":
        raise Skip("the host has no graphs")
    arguments, run, plain = case(device)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run(*arguments)
    for _ in range(2):
        for each in arguments:
            each.copy_(torch.randn_like(each) if each.is_floating_point() else each.roll(1))
        check(lambda *_: graph.replay(), plain, arguments)


@test
def a_graph_swaps_pages_with_the_host(device):
    if device.type != "cuda":
        raise Skip("the host has no graphs")
    host = torch.zeros(8, 256, pin_memory=True)
    back, whole = torch.zeros(3, 256, device=device), torch.zeros(8, 256, device=device)
    (new,), table = tensors(device, (3, 256)), torch.tensor([5, 1, 2], device=device)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        ops.copy_pages_(host, new, table)
        ops.copy_pages_(back, host, None, table)
        ops.copy_(whole, host)
    new.normal_()
    graph.replay()
    same([back, whole[table], whole.cpu()], [new, new, host])


@test
def they_follow_the_current_stream(device):
    if device.type != "cuda":
        raise Skip("the host has one stream")
    src, dst = torch.zeros(1 << 16, device=device), torch.zeros(1 << 16, device=device)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        assert ops.copy_(dst, src.fill_(1)).sum() == 1 << 16


@test
def they_pass_opcheck(device):
    a, b, c, d = tensors(device, *[(4, 4)] * 4)
    table = torch.tensor([2, 0], device=device)
    for operator, arguments in [
        (torch.ops.weir.copy_, (a, b.T)),
        (torch.ops.weir.copy_batch_, ([a, c], [b.T, d], False)),
        (torch.ops.weir.copy_pieces_, (a, b, [0, 16], [32, 4], [8, 4], False)),
        (torch.ops.weir.copy_pages_, ([a, c], [b, d], table, table, None, None, 0, None, False)),
    ]:
        torch.library.opcheck(operator.default, arguments)


def rows_as_views(rows, dst, src):
    ops.copy_batch_([rows[i] for i in dst], [rows[i] for i in src])


def rows_as_pieces(rows, dst, src):
    ops.copy_batch_(rows, rows, [16 * i for i in dst], [16 * i for i in src], 16)


@test(over=[(rows_as_views,), (rows_as_pieces,)])
def a_compiled_batch_in_one_tensor_is_right_or_raises(device, run):
    def plain(rows, dst, src):
        for to, at in zip(dst, src, strict=True):
            rows[to] = rows[at]

    def compiled(rows, dst, src):
        torch.compiler.reset()
        torch.compile(run, fullgraph=True, backend="aot_eager")(rows, dst, src)

    (rows,) = tensors(device, (6, 4))
    expected = rows.clone()
    plain(expected, [1, 3, 2, 4], [0, 2, 4, 5])
    compiled(rows, [1, 3, 2, 4], [0, 2, 4, 5])
    same(rows, expected)
    with raises(Exception, "copy 3 of the batch reads bytes"):
        compiled(rows, [1, 3, 2, 4], [0, 0, 0, 3])


@test
def wrong_calls_raise(device):
    a, b = tensors(device, (4, 4), (4, 4))
    with raises(RuntimeError, "no gradient"):
        ops.copy_(a, b.clone().requires_grad_())
    with raises(TypeError, "convert"):
        ops.copy_(a, b.half())
    with raises(ValueError):
        ops.copy_(a, b[:2])
    with raises(TypeError, "go together"):
        ops.copy_batch_(a, b, [0], [0])
    for table in ([True, False], [1.5, 0]):
        with raises(TypeError, "has integers"):
            ops.copy_pages_(a, b, table, [0, 1])


finish()
