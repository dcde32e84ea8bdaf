"""Keeps a GPU busy with networks that are far too small for it."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .networks import Block, EffCNet

COMPILED_BATCH = 256
"""Compiling takes minutes, and only the long runs that take batches this large repay it."""
FORM = os.environ.get("FORM", "C")


def served(network: nn.Module, pictures: Tensor) -> EffCNet | None:
    """The network, if it is worth compiling for these pictures."""
    if not (isinstance(network, EffCNet) and network.training and pictures.is_cuda):
        return None
    plain = all(isinstance(block.dropout, nn.Identity) for block in network.blocks())
    return network if plain and len(pictures) >= COMPILED_BATCH else None


def forward(network: EffCNet, pictures: Tensor) -> Tensor:
    """`network(pictures)`, compiled."""
    stem = network.standardise(network.stem(pictures)).bfloat16().contiguous(memory_format=torch.channels_last)
    return network.head.classify(_compiled()(network.body, network.head.activation, stem))


@cache
def _compiled() -> Callable[[nn.Sequential, nn.Module, Tensor], Tensor]:
    return torch.compile(features, dynamic=False, fullgraph=True)


def features(body: nn.Sequential, activation: nn.Module, x: Tensor) -> Tensor:
    for layer in body:
        x = torch.cat([x, _grown(layer, x)], dim=1) if isinstance(layer, Block) else layer(x)
    return activation(x).mean(dim=(2, 3))


def _grown(block: Block, x: Tensor) -> Tensor:
    """The block's two convolutions as one: nine times the products, but on the matrix units, and far less memory."""
    assert block.depthwise.bias is not None
    pointwise, bias = block.permuted_pointwise()
    x = block.activation(x)
    if FORM == "A":
        return block.standardise(F.conv2d(block.depthwise(x), pointwise, bias))
    weight = pointwise * block.depthwise.weight.transpose(0, 1)
    # Standardising cancels the biases, so they have no gradient.
    bias = (bias + (pointwise.flatten(1) * block.depthwise.bias).sum(dim=1)).detach()
    if FORM == "B":
        y = F.conv2d(x, weight, padding=1)
    elif FORM == "C":
        taps = F.linear(x.permute(0, 2, 3, 1), weight.permute(2, 3, 0, 1).flatten(0, 2))
        y = _Gather.apply(taps).permute(0, 3, 1, 2)
    else:
        rows = F.conv2d(x, weight.permute(2, 0, 1, 3).flatten(0, 1)[:, :, None], padding=(0, 1))
        a, b, c = F.pad(rows, (0, 0, 1, 1)).chunk(3, dim=1)
        y = a[:, :, :-2] + b[:, :, 1:-1] + c[:, :, 2:]
    return block.standardise(y + bias.to(y.dtype).view(-1, 1, 1))


class _Gather(torch.autograd.Function):
    """From what each pixel gives to its nine neighbours, [pictures, height, width, 9 x channels], to what each gets."""

    @staticmethod
    def forward(context: Any, taps: Tensor) -> Tensor:
        height, width = taps.shape[1:3]
        padded = F.pad(taps, (0, 0, 1, 1, 1, 1)).chunk(9, dim=3)
        first, *others = (tap[:, n // 3 :, n % 3 :][:, :height, :width] for n, tap in enumerate(padded))
        return sum(others, first)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        windows = F.pad(gradients[0], (0, 0, 1, 1, 1, 1)).unfold(1, 3, 1).unfold(2, 3, 1)
        return windows.permute(0, 1, 2, 4, 5, 3).flip(3, 4).flatten(3)


class Replayed:
    """Calls a function of tensors a few times, then records its kernels and replays them, with no Python between."""

    REHEARSALS = 3

    def __init__(self, function: Callable[..., Tensor]) -> None:
        self._function, self._stream = function, torch.cuda.Stream()
        self._shapes: list[torch.Size] = []

    def __call__(self, *inputs: Tensor) -> Tensor:
        if (shapes := [x.shape for x in inputs]) != self._shapes:
            self._shapes, self._calls, self._graph = shapes, 0, torch.cuda.CUDAGraph()
        self._calls += 1
        if self._calls <= self.REHEARSALS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                output = self._function(*inputs)
            torch.cuda.synchronize()
            return output
        if self._calls == self.REHEARSALS + 1:
            self._inputs = [x.clone() for x in inputs]
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._output = self._function(*self._inputs)
        torch._foreach_copy_(self._inputs, inputs)
        self._graph.replay()
        return self._output
