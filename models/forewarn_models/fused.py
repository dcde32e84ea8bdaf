"""Trains EffCNet through `models/fused`, a Rust library that is several times faster than PyTorch on a CPU.

Its arrays have a row for each *group* of sixteen pictures, and those pictures along their last axis.
"""

import ctypes
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .binary import Forewarn
from .networks import Block, EffCNet

LANES = 16
THREADS = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
"""The results do not depend on it."""


class Shape(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_size_t) for name in ("blocks", "side", "groups", "threads"))


@cache
def library() -> ctypes.CDLL | None:
    """The one that `cargo build` left beside the program, if this CPU can run it."""
    path = Path(Forewarn.find().program).resolve().with_name("libforewarn_fused.so")
    if not path.exists() or not torch.cpu._is_avx512_bf16_supported():
        return None
    found = ctypes.CDLL(str(path))
    found.tape_length.restype = ctypes.c_size_t
    return found


def served(network: nn.Module, pictures: Tensor) -> EffCNet | None:
    """The network, if the library can train it on these pictures."""
    if not (isinstance(network, EffCNet) and network.training and pictures.is_cpu):
        return None
    plain = all(isinstance(block.dropout, nn.Identity) for block in network.blocks())
    return network if plain and len(pictures) % LANES == pictures.shape[3] % 8 == 0 and library() else None


def forward(network: EffCNet, pictures: Tensor) -> Tensor:
    """`network(pictures)`, but each group is standardised by itself."""
    blocks, head = network.blocks(), network.head
    parameters = [*(p for block in blocks for p in _parameters(block)), head.activation.weight, head.activation.bias]
    shape = Shape(len(blocks) // 3, pictures.shape[3], len(pictures) // LANES, THREADS)
    norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]
    statistics = torch.empty(shape.groups, sum(norm.num_features for norm in norms), 2)
    flat = torch.cat([p.flatten() for p in parameters])
    features = _Body.apply(network.stem(pictures), flat, statistics, shape, head.linear.in_features)
    for norm, own in zip(norms, statistics.mean(dim=0).split([norm.num_features for norm in norms]), strict=True):
        assert norm.running_mean is not None and norm.running_var is not None and norm.momentum is not None
        norm.running_mean.lerp_(own[:, 0], norm.momentum)
        norm.running_var.lerp_(own[:, 1], norm.momentum)
    return head.classify(features)


def _parameters(block: Block) -> list[Tensor]:
    return [*block.activation.parameters(), *block.depthwise.parameters(), *block.permuted_pointwise()]


def _call(function: Callable[..., None], shape: Shape, *arrays: Tensor) -> None:
    assert all(a.is_contiguous() and a.dtype == torch.float32 and a.data_ptr() % 64 == 0 for a in arrays)
    function(ctypes.byref(shape), *(ctypes.c_void_p(array.data_ptr()) for array in arrays))


def _grouped(rows: Tensor) -> Tensor:
    return rows.reshape(len(rows) // LANES, LANES, -1).mT


class _Body(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, stem: Tensor, parameters: Tensor, statistics: Tensor, shape: Shape, width: int) -> Tensor:
        context.library, context.shape, context.stem = library(), shape, stem.shape
        tapes = torch.empty(shape.groups, context.library.tape_length(ctypes.byref(shape)), LANES)
        tapes[:, : stem[0].numel()] = _grouped(stem)
        features = torch.empty(shape.groups, width, LANES)
        _call(context.library.forward, shape, parameters, tapes, statistics, features)
        context.save_for_backward(parameters, tapes, statistics)
        return features.mT.flatten(0, 1)

    @staticmethod
    def backward(context: Any, *outputs: Tensor) -> tuple[Tensor | None, ...]:
        parameters, tapes, statistics = context.saved_tensors
        gradients = torch.zeros(len(tapes), len(parameters))
        arrays = parameters, tapes, statistics, _grouped(outputs[0]).contiguous(), gradients
        _call(context.library.backward, context.shape, *arrays)
        stem = tapes[:, : context.stem[1:].numel()].mT.reshape(context.stem)
        return stem, gradients.sum(dim=0), None, None, None
