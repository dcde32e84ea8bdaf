"""A trained EffCNet with its batch norms folded into their neighbours: the numbers that a board holds."""

from copy import deepcopy
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .fronts import Counter, Hybrid, wire
from .networks import LEAK, Activation, Block, EffCNet, Head, Transition


class FoldedHybrid(nn.Module):
    """Its filters, as they are applied. The neurons' offset is a constant of their design, and no weight."""

    def __init__(self, front: Hybrid) -> None:
        super().__init__()
        self._counters = front.counters()
        self.filters = nn.ParameterList(counter.weight for counter in self._counters)

    def counters(self) -> list[Counter]:
        return [replace(counter, weight=own) for counter, own in zip(self._counters, self.filters, strict=True)]

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat(wire(self.counters(), x), dim=1)


class FoldedActivation(nn.Module):
    """In plain arithmetic, since PyTorch is slow to take second derivatives of a batch norm."""

    def __init__(self, layer: Activation, owed_gain: Tensor, owed_shift: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(layer.weight * owed_gain)
        self.bias = nn.Parameter(layer.weight * owed_shift + layer.bias)

    def forward(self, x: Tensor) -> Tensor:
        weight, bias = (values.to(x.dtype).view(-1, 1, 1) for values in (self.weight, self.bias))
        return F.leaky_relu(torch.addcmul(bias, x, weight), LEAK)


class FoldedBlock(nn.Module):
    def __init__(self, block: Block, owed_gain: Tensor, owed_shift: Tensor) -> None:
        super().__init__()
        self.activation = FoldedActivation(block.activation, owed_gain, owed_shift)
        self.depthwise = deepcopy(block.depthwise)
        self.pointwise = _convolution(*block.permuted_pointwise(), block.standardise)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, self.pointwise(self.depthwise(self.activation(x)))], dim=1)


class FoldedHead(nn.Module):
    """Pruned weights are zeros, and have no derivatives."""

    kept: Tensor

    def __init__(self, head: Head, owed_gain: Tensor, owed_shift: Tensor) -> None:
        super().__init__()
        self.activation = FoldedActivation(head.activation, owed_gain, owed_shift)
        self.linear = deepcopy(head.linear)
        self.linear.weight.copy_(head.pruned_weight())
        self.register_buffer("kept", head.kept.clone(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(self.activation(x).mean(dim=(2, 3)), self.linear.weight * self.kept, self.linear.bias)


@torch.no_grad()
def fold(network: EffCNet) -> nn.Sequential:
    """A copy that computes what `network` does in evaluation. Its state is its weights and nothing else."""
    # Where no convolution comes just before a standardising, the channels' readers owe it.
    gain, shift = _affine(network.standardise)
    folded = nn.Sequential()
    if isinstance(network.stem, nn.Conv2d):
        folded.add_module("stem", _convolution(network.stem.weight, 0, network.standardise))
        gain, shift = torch.ones_like(gain), torch.zeros_like(shift)
    else:
        folded.add_module("stem", FoldedHybrid(network.stem))
    for name, layer in network.body.named_children():
        if isinstance(layer, Block):
            folded.add_module(name, FoldedBlock(layer, gain, shift))
            grown = (0, layer.pointwise.out_features)
            gain, shift = F.pad(gain, grown, value=1), F.pad(shift, grown)
        elif isinstance(layer, Transition):
            folded.add_module(name, nn.AvgPool2d(2))
            own_gain, own_shift = _affine(layer.standardise)
            gain, shift = own_gain * gain, own_gain * shift + own_shift
    folded.add_module("head", FoldedHead(network.head, gain, shift))
    return folded.eval()


def _convolution(weight: Tensor, bias: Tensor | float, standardise: nn.BatchNorm2d) -> nn.Conv2d:
    outputs, inputs, side, _ = weight.shape
    gain, shift = _affine(standardise)
    layer = nn.Conv2d(inputs, outputs, side, padding=side // 2, device="meta")
    layer.weight, layer.bias = nn.Parameter(weight * gain.view(-1, 1, 1, 1)), nn.Parameter(bias * gain + shift)
    return layer


def _affine(standardise: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    assert standardise.running_mean is not None and standardise.running_var is not None
    gain = (standardise.running_var + standardise.eps).rsqrt()
    return gain, -standardise.running_mean * gain
