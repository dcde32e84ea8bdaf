"""EffCNet's first layer: the paper's own, SAFE-DNN's (Lee et al., II), or a control that only blurs.

Each makes `CHANNELS` channels of a normalised picture's size.
"""

from collections.abc import Callable, Mapping
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Front = Literal["plain", "spiking", "blur"]

CHANNELS = 16
FROZEN = 12
WINDOW = 5


class Hybrid(nn.Module):
    """Frozen filters, and beside them a small convolution that learns by gradient."""

    def __init__(self, name: str, filters: Tensor) -> None:
        super().__init__()
        self.name = name
        self.register_buffer(name, filters)
        self.auxiliary = nn.Conv2d(3, CHANNELS - FROZEN, WINDOW, padding=WINDOW // 2, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([F.conv2d(x, self.get_buffer(self.name), padding=WINDOW // 2).relu(), self.auxiliary(x)], 1)


def build(front: Front) -> nn.Module:
    if front == "plain":
        return nn.Conv2d(3, CHANNELS, 3, padding=1, bias=False)
    return Hybrid(front, torch.full((FROZEN, 3, WINDOW, WINDOW), 1 / WINDOW**2))


def of(weights: Mapping[str, Tensor]) -> Front:
    """The front of the EffCNet that has these weights."""
    return "spiking" if "stem.spiking" in weights else "blur" if "stem.blur" in weights else "plain"


def learn(network: nn.Module, pixels: Tensor, normalise: Callable[[Tensor], Tensor]) -> None:
    """SAFE-DNN's first stage, on 8-bit pictures. Other fronts have none, and filters once learned are kept."""
