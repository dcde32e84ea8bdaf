"""EffCNet's first layer: its paper's own, SAFE-DNN's (Lee et al., II), or a control that only blurs.

Each makes `CHANNELS` channels of a normalised picture's size.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from . import spiking

Front = Literal["plain", "spiking", "blur"]
T = TypeVar("T")

CHANNELS = 16
FROZEN = 8
"""The channels that no gradient reaches."""

# In the units of a normalised picture.
_GREATEST_CONTRAST = 0.6
_PIXEL_STEP = 1 / 32
_AUXILIARY_STEP = 3.0

# In pixels.
_AUXILIARY_WINDOW, _AUXILIARY_SPREAD = 7, 1.8
_BLUR = 1.0


@dataclass(frozen=True)
class Counter:
    """A convolution whose outputs are rounded to whole numbers, the 256 from `lowest` up."""

    weight: Tensor
    bias: float
    lowest: int

    def __call__(self, x: Tensor) -> Tensor:
        """The gradient passes through the rounding."""
        exact = F.conv2d(x, self.weight, padding=self.weight.shape[2] // 2) + self.bias
        return exact.detach().round().clamp(self.lowest, self.lowest + 255) + (exact - exact.detach())


class Hybrid(nn.Module):
    """Frozen filters that count spikes, and beside them a small convolution that learns by gradient.

    Left free, the auxiliary convolution would hand on the faint detail that noise drowns first, and the network would
    lean on it. So it too counts in coarse steps, and its filters' length is fixed: they can turn but not grow finer.
    Both look through a limiter, since one dead or hot pixel would excite them as much as an edge does.
    """

    step: Tensor
    """The auxiliary convolution's. A finer one gains accuracy on clean pictures, and loses it in noise."""
    _split: Tensor
    _join: Tensor

    def __init__(self, front: Front, filters: Tensor) -> None:
        super().__init__()
        self._front = front
        self.register_buffer(front, filters)
        self.register_buffer("step", torch.tensor(_AUXILIARY_STEP))
        for name, weight in zip(("_split", "_join"), _limiter(), strict=True):
            self.register_buffer(name, weight, persistent=False)
        smooth = torch.randn(CHANNELS - FROZEN, 3, 1, 1) * spiking.bell(_AUXILIARY_SPREAD, _AUXILIARY_WINDOW)
        self.auxiliary = nn.Parameter(_unit(smooth + 0.2 * torch.randn_like(smooth)))

    @property
    def filters(self) -> Tensor:
        return self.get_buffer(self._front)

    def counters(self) -> list[Counter]:
        """The limiter's two, the frozen one and the auxiliary one."""
        bias = -spiking.LOST_CURRENT / spiking.CURRENT_PER_SPIKE - 0.5  # less a half, rounding gives the whole part
        return [
            Counter(self._split, 0, -128),
            Counter(self._join, 0, -128),
            Counter(self.filters * (_PIXEL_STEP / spiking.CURRENT_PER_SPIKE), bias, 0),
            Counter(_unit(self.auxiliary) * (_PIXEL_STEP / self.step), 0, -128),
        ]

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat(wire(self.counters(), x), dim=1)


def wire(counters: Sequence[Callable[[T], T]], picture: T) -> list[T]:
    """The frozen channels and the auxiliary ones."""
    split, join, frozen, auxiliary = counters
    limited = join(split(picture))
    return [frozen(limited), auxiliary(limited)]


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


def learn(network: nn.Module, pixels: Tensor, normalise: Callable[[Tensor], Tensor], step: float | None = None) -> None:
    """SAFE-DNN's first stage, on 8-bit pictures. Filters once learned are kept, and so is the step unless given."""
    if isinstance(stem := network.stem, Hybrid):
        if step:
            stem.step.fill_(step)
        if not stem.filters.any():
            stem.filters.copy_(spiking.learn(pixels, normalise, FROZEN))


def _unit(filters: Tensor) -> Tensor:
    """Of length 1, so that white noise comes out as strong as it went in."""
    return filters / torch.linalg.vector_norm(filters, dim=(1, 2, 3), keepdim=True)


def _limiter() -> tuple[Tensor, Tensor]:
    """Two counters' weights. One splits a pixel into its surround and a contrast that saturates, and one adds them."""
    surround = spiking.bell(spiking.SPREAD) / spiking.bell(spiking.SPREAD).sum()
    centre = F.pad(torch.ones(1, 1), [spiking.WINDOW // 2] * 4)
    colours, step = torch.eye(3)[:, :, None, None], _GREATEST_CONTRAST / 128
    split = torch.cat([colours * surround / _PIXEL_STEP, colours * (centre - surround) / step])
    return split, torch.cat([colours, colours * step / _PIXEL_STEP], dim=1)
