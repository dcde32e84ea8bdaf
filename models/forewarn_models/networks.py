"""EffCNet (Kalgaonkar and El-Sharkawy), and TrustNet's teacher and SensorNet (Lee et al.)."""

import math
from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils.flop_counter import FlopCounterMode

from . import fronts
from .fronts import Front

SIDE = 32
LEAK = 0.01


def standardise(channels: int) -> nn.BatchNorm2d:
    """The statistics half of a batch norm.

    Every later block of a dense net would measure the same statistics for a channel. So a channel is standardised
    once, where it is made, and each reader applies only the other half, an `Activation`.
    """
    return nn.BatchNorm2d(channels, affine=False, momentum=0.02)


class Activation(nn.Module):
    """The affine half of a batch norm, then LeakyReLU."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))

    def forward(self, x: Tensor) -> Tensor:
        # A frozen batch norm is PyTorch's only per-channel affine that takes one pass over memory each way.
        mean, variance = torch.zeros_like(self.bias), torch.ones_like(self.bias)
        return F.leaky_relu_(F.batch_norm(x, mean, variance, self.weight, self.bias, eps=1e-12), LEAK)


class ConcreteDropout(nn.Module):
    """Channel dropout that learns its rate (Gal, Hron and Kendall, 2017). It samples in evaluation too."""

    TEMPERATURE = 0.1

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.logit = nn.Parameter(torch.tensor(math.log(rate / (1 - rate))))

    def forward(self, x: Tensor) -> Tensor:
        noise = torch.rand(*x.shape[:2], 1, 1, device=x.device).logit(eps=1e-7)
        kept = torch.sigmoid(-(self.logit + noise) / self.TEMPERATURE)
        return x * (kept / torch.sigmoid(-self.logit)).to(x.dtype)

    def entropy(self) -> Tensor:
        return F.binary_cross_entropy_with_logits(self.logit, self.logit.sigmoid())


class Block(nn.Module):
    """Activation, depthwise 3x3, pointwise, permute and dropout; the result joins the input."""

    PERMUTE_GROUPS = 4

    def __init__(self, channels: int, growth: int, dropout: nn.Module) -> None:
        super().__init__()
        self.activation = Activation(channels)
        self.depthwise = nn.Conv2d(channels, channels, 3, padding=1, groups=channels)
        self.pointwise = nn.Linear(channels, growth)
        self.standardise = standardise(growth)
        self.dropout = dropout

    def permuted_pointwise(self) -> tuple[Tensor, Tensor]:
        """The 1x1 convolution's weight and bias. Permuting its rows permutes its output, at no cost."""
        weight, bias = (
            rows.unflatten(0, (self.PERMUTE_GROUPS, -1)).transpose(0, 1).flatten(0, 1)
            for rows in (self.pointwise.weight, self.pointwise.bias)
        )
        return weight.view(*weight.shape, 1, 1), bias

    def forward(self, x: Tensor) -> Tensor:
        grown = F.conv2d(self.depthwise(self.activation(x)), *self.permuted_pointwise())
        return torch.cat([x, self.dropout(self.standardise(grown))], dim=1)


class Transition(nn.Module):
    """Halves the picture between two stages."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.standardise = standardise(channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.standardise(F.avg_pool2d(x, 2))


class Head(nn.Module):
    """Activation, global average, and a linear layer that loses half of its inputs in training, as in CondenseNet."""

    kept: Tensor

    def __init__(self, channels: int, classes: int) -> None:
        super().__init__()
        self.activation = Activation(channels)
        self.linear = nn.Linear(channels, classes)
        self.register_buffer("kept", torch.ones(channels))

    def pruned_weight(self) -> Tensor:
        return self.linear.weight * self.kept

    def prune(self, progress: float) -> None:
        """Drops the weakest inputs for good: none until a fifth of training has passed, half by its middle."""
        share = min(max((progress - 0.2) / 0.3, 0), 1) / 2
        strength = self.pruned_weight().detach().abs().sum(dim=0)
        self.kept.index_fill_(0, strength.argsort()[: round(share * len(strength))], 0)

    def classify(self, features: Tensor) -> Tensor:
        return F.linear(features, self.pruned_weight(), self.linear.bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.classify(self.activation(x).mean(dim=(2, 3)))


class EffCNet(nn.Module):
    """Three stages of dense blocks. It is the task net, ModelNet and, with Concrete dropout, the teacher."""

    def __init__(
        self, classes: int, blocks: int = 14, dropout: Callable[[], nn.Module] = nn.Identity, front: Front = "plain"
    ) -> None:
        super().__init__()
        channels = fronts.CHANNELS
        self.front = front
        self.stem = fronts.build(front)
        self.standardise = standardise(channels)
        self.body = nn.Sequential()
        for growth in (8, 16, 32):
            if self.body:
                self.body.append(Transition(channels))
            for _ in range(blocks):
                self.body.append(Block(channels, growth, dropout()))
                channels += growth
        self.head = Head(channels, classes)

    def inherit(self, weights: Mapping[str, Tensor]) -> None:
        """Takes the weights of a network that may differ in its dropout. A front of another kind stays as it is."""
        self.load_state_dict(weights, strict=False)

    def blocks(self) -> list[Block]:
        return [layer for layer in self.body if isinstance(layer, Block)]

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.body(self.standardise(self.stem(x))))


class SensorNet(nn.Module):
    """Estimates the teacher's entropy, in nats, for 3% of EffCNet's arithmetic."""

    def __init__(self, stride: int = 1) -> None:
        super().__init__()
        convolution = partial(nn.Conv2d, kernel_size=3, padding=1)
        self.first, self.second = convolution(3, 16, stride=stride), convolution(16, 20, stride=stride)
        self.third = convolution(20, 12)
        self.linear = nn.Linear(12, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = F.max_pool2d(self.first(x).relu(), 2)
        return self.linear(self.third(self.second(x).relu()).relu().mean(dim=(2, 3)))


@torch.no_grad()
def counts(network: nn.Module) -> tuple[int, int]:
    """Parameters and multiply-accumulates for one picture, without the pruned weights."""
    with FlopCounterMode(display=False) as counter:
        network.eval()(torch.zeros(1, 3, SIDE, SIDE))
    pruned = sum(int((m.kept == 0).sum()) * m.linear.out_features for m in network.modules() if isinstance(m, Head))
    return sum(p.numel() for p in network.parameters()) - pruned, counter.get_total_flops() // 2 - pruned
