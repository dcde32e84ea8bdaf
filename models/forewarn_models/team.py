"""The processes that `torchrun` starts, one for each GPU. Without it the team is this process alone."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, distributed

RANK, SIZE = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
LEADS = RANK == 0
"""Whether this process writes the files."""
DEVICE = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu")


@contextmanager
def joined() -> Iterator[None]:
    if SIZE > 1:
        distributed.init_process_group(device_id=DEVICE if DEVICE.type == "cuda" else None)
    yield
    if SIZE > 1:
        distributed.destroy_process_group()


def wait() -> None:
    if SIZE > 1:
        distributed.barrier()


def average(tensors: Iterable[Tensor]) -> None:
    """Replaces each with its mean over the team."""
    if SIZE > 1:
        tensors = list(tensors)
        flat = torch.cat([tensor.flatten() for tensor in tensors]) / SIZE
        distributed.all_reduce(flat)
        for tensor, mean in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
            tensor.copy_(mean.view_as(tensor))
