"""A link to another rank of a torch.distributed group."""

import collections
import datetime
import functools
import weakref
from typing import Any, Self

import torch
import torch.distributed as dist

from weir import _weir

_FIRST_TAG = 0x77650000
"""Far from the tags that programs use. Each link between two ranks has its own."""

_ID_SIZE = 128
_links_made: weakref.WeakKeyDictionary[Any, collections.Counter[int]] = weakref.WeakKeyDictionary()


def _exchange(
    group: Any,
    peer: int,
    tag: int,
    timeout: datetime.timedelta,
    send: memoryview | None,
    receive: memoryview | None,
) -> None:
    works: list[Any] = []
    try:
        for post, message in ((dist.irecv, receive), (dist.isend, send)):
            if message is not None:
                works.append(post(torch.frombuffer(message, dtype=torch.uint8), peer, group, tag))
        while works:
            works.pop().wait(timeout)
    finally:
        works.clear()  # Gloo then leaves the memory alone, even if a traceback keeps this frame.


def _share_id(group: Any, peer: int, device: torch.device, carrier: torch.device) -> bytes:
    if dist.get_rank() < peer:
        made = _weir.Link._create_nccl_id(device)
        dist.send(torch.tensor(list(made), dtype=torch.uint8, device=carrier), peer, group)
        return made
    received = torch.empty(_ID_SIZE, dtype=torch.uint8, device=carrier)
    dist.recv(received, peer, group)
    return bytes(received.tolist())


class Link(_weir.Link):
    """A connection to one other process, for Stream.send() and Stream.receive().

    `rank` is the peer's global rank, as for torch.distributed.send(). Both ends create their link
    at the same point, and the call returns when both have.

    If the group has NCCL, the link makes a communicator of its own on `device`, by default the
    current GPU, and transfers are only enqueued. With Gloo, or with `device="cpu"`, they go through
    the group and block. `timeout` is the seconds to wait for the peer. `staging_bytes` bounds the
    link's own memory.
    """

    __module__ = "weir.torch"

    def __init__(
        self,
        rank: int,
        group: Any = None,
        *,
        device: Any = None,
        timeout: float = 600,
        staging_bytes: int = 0,
    ) -> None:
        group = dist.group.WORLD if group is None else group
        own = dist.get_rank()
        if rank == own or not {rank, own} <= set(dist.get_process_group_ranks(group)):
            raise ValueError(f"ranks {own} and {rank} are not two members of the group")
        if not timeout >= 0.001:  # To Gloo, 0 milliseconds means the group's own time-out.
            raise ValueError(f"{timeout!r} is not a timeout in seconds")
        engines = dict(entry.split(":") for entry in dist.get_backend_config(group).split(","))
        has_nccl, has_gloo = engines.get("cuda") == "nccl", engines.get("cpu") == "gloo"
        chosen = torch.device("cuda" if device is None else device)
        if has_nccl and chosen.type == "cuda":
            if chosen.index is None:
                chosen = torch.device("cuda", torch.cuda.current_device())
            shared = _share_id(group, rank, chosen, torch.device("cpu") if has_gloo else chosen)
            super().__init__(
                chosen, shared, rank=int(own > rank), staging_bytes=staging_bytes, timeout=timeout
            )
        elif has_gloo:
            made = _links_made.setdefault(group, collections.Counter())
            made[rank] += 1
            limit = datetime.timedelta(seconds=timeout)
            transport = functools.partial(_exchange, group, rank, _FIRST_TAG + made[rank], limit)
            super().__init__("host", transport, staging_bytes=staging_bytes)
        else:
            raise ValueError(f"a link needs Gloo, or NCCL and a GPU, and the group has {engines}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
