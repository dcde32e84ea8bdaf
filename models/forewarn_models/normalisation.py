"""From 8-bit pixels to a network's inputs, as the daemon computes them."""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor


@dataclass(frozen=True)
class Normalisation:
    mean: tuple[float, ...]
    """Of red, green and blue, on the scale 0..1."""
    deviation: tuple[float, ...]
    channels: str = "rgb"
    """The order in which the network takes them: `rgb` or `bgr`."""

    def __call__(self, pixels: Tensor) -> Tensor:
        """`pixels` are RGB, channels first, on any device."""
        inputs = (pixels / 255).sub_(_constant(self.mean, pixels.device)).div_(_constant(self.deviation, pixels.device))
        return inputs.flip(1) if self.channels == "bgr" else inputs

    def bounds(self) -> tuple[float, float]:
        """They hold every input there can be."""
        extremes = self(torch.tensor([0, 255]).repeat(1, 3, 1, 1))
        return float(extremes.min()), float(extremes.max())


@cache
def _constant(values: tuple[float, ...], device: torch.device) -> Tensor:
    """Kept, since each copy to a GPU waits for all the work queued there."""
    return torch.tensor(values, device=device).view(3, 1, 1)
