"""EffCNet's first layer: its paper's own, SAFE-DNN's (Lee et al., II), or a control that only blurs.

Each makes `CHANNELS` channels of a normalised picture's size.
"""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from . import spiking

Front = Literal["plain", "spiking", "blur"]

CHANNELS = 16
FROZEN = 8
"""The channels that no gradient reaches."""

_AUXILIARY_STEP = 1.5
_BLUR = 1.0


class Counter(NamedTuple):
    """A convolution whose outputs are rounded to whole numbers, the 256 from `lowest` up."""

    weight: Tensor
    bias: float
    lowest: int

    def __call__(self, x: Tensor) -> Tensor:
        """The gradient passes through the rounding."""
        exact = F.conv2d(x, self.weight, padding=spiking.WINDOW // 2) + self.bias
        return exact.detach().round().clamp(self.lowest, self.lowest + 255) + (exact - exact.detach())


class Hybrid(nn.Module):
    """Frozen filters that count spikes, and beside them a small convolution that learns by gradient.

    Left free, the auxiliary convolution would hand on the faint detail that noise drowns first, and the network would
    lean on it. So it too counts in coarse steps, and its filters' length is fixed: they can turn but not grow finer.
    """

    def __init__(self, front: Front, filters: Tensor) -> None:
        super().__init__()
        self._front = front
        self.register_buffer(front, filters)
        smooth = torch.randn(CHANNELS - FROZEN, 3, 1, 1) * spiking.bell(1)
        self.auxiliary = nn.Parameter(_unit(smooth + 0.2 * torch.randn_like(smooth)))

    @property
    def filters(self) -> Tensor:
        return self.get_buffer(self._front)

    def counters(self) -> list[Counter]:
        # Less a half, rounding gives the whole part.
        bias = -spiking.LOST_CURRENT / spiking.CURRENT_PER_SPIKE - 0.5
        return [
            Counter(self.filters / spiking.CURRENT_PER_SPIKE, bias, 0),
            Counter(_unit(self.auxiliary) / _AUXILIARY_STEP, 0, -128),
        ]

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([counter(x) for counter in self.counters()], dim=1)


def build(front: Front) -> nn.Conv2d | Hybrid:
    if front == "plain":
        return nn.Conv2d(3, CHANNELS, 3, padding=1, bias=False)
    if front == "spiking":
        return Hybrid(front, torch.zeros(FROZEN, 3, spiking.WINDOW, spiking.WINDOW))
    # Red, green, blue and grey. A count has no sign, so each takes one channel for light and one for dark.
    colours = torch.cat([torch.eye(3), torch.ones(1, 3)])
    return Hybrid(front, _unit(torch.cat([colours, -colours])[:, :, None, None] * spiking.bell(_BLUR)))


def of(weights: Mapping[str, Tensor]) -> Front:
    """The front of the EffCNet that has these weights."""
    return "spiking" if "stem.spiking" in weights else "blur" if "stem.blur" in weights else "plain"


def learn(network: nn.Module, pixels: Tensor, normalise: Callable[[Tensor], Tensor]) -> None:
    """SAFE-DNN's first stage, on 8-bit pictures. Other fronts have none, and filters once learned are kept."""
    if isinstance(stem := network.stem, Hybrid) and not stem.filters.any():
        stem.filters.copy_(spiking.learn(pixels, normalise, FROZEN))


def _unit(filters: Tensor) -> Tensor:
    """Of length 1, so that white noise comes out as strong as it went in."""
    return filters / torch.linalg.vector_norm(filters, dim=(1, 2, 3), keepdim=True)
