"""Keeps a GPU busy with networks that are far too small for it."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .networks import Block, EffCNet

LARGE_BATCH = 512
"""Compiling takes minutes, and only the long runs that take batches this large repay it."""


def served(network: nn.Module, pictures: Tensor) -> EffCNet | None:
    """The network, if it is worth compiling for these pictures."""
    if not (isinstance(network, EffCNet) and network.training and pictures.is_cuda):
        return None
    plain = all(isinstance(block.dropout, nn.Identity) for block in network.blocks())
    return network if plain and len(pictures) >= LARGE_BATCH else None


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
    weight = pointwise * block.depthwise.weight.transpose(0, 1)
    # Standardising cancels the biases, so they have no gradient.
    bias = (bias + (pointwise.flatten(1) * block.depthwise.bias).sum(dim=1)).detach()
    y = F.conv2d(block.activation(x), weight, padding=1)
    return block.standardise(y + bias.to(y.dtype).view(-1, 1, 1))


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
