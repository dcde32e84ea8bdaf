"""Things of no class, made from the training pictures, on which ModelNet learns to have no opinion."""

import math

import torch
from torch import Tensor

from .damage import Damage, between, chance, deal, field, lots, resample, to_pixels


def _turned(x: Tensor) -> Tensor:
    """On its side or upside down, with every pixel kept, so that softness gives nothing away."""
    return torch.where(chance(0.5, x), x.flip(2), torch.where(chance(0.5, x), x.rot90(1, (2, 3)), x.rot90(3, (2, 3))))


def _recoloured(x: Tensor) -> Tensor:
    return _turned(torch.where(chance(0.3, x), 1 - x, x).roll(int(torch.randint(1, 3, ())), dims=1))


def _melted(x: Tensor) -> Tensor:
    return resample(x, between(0, 2 * math.pi, x), shift=field(x, 3.0, channels=2) * between(0.25, 0.5, x))


def _collage(x: Tensor) -> Tensor:
    return torch.lerp(_turned(x), _turned(x.roll(1, dims=0)), (4 * field(x, 3.0)).sigmoid())


def _lump(x: Tensor) -> Tensor:
    """A tinted scrap of one picture, before another or a plain ground."""
    axis = torch.linspace(-1, 1, x.shape[3])
    radius = torch.hypot(axis, axis[:, None]) + field(x, 2.5) * between(0.02, 0.25, x)
    scrap = (_turned(x) - 0.5) * between(0.5, 1.2, x) + between(0.15, 0.85, x, 3)
    ground = torch.where(chance(0.6, x), _turned(x.roll(1, dims=0)), between(0, 1.4, x).clamp(max=1))
    return torch.lerp(ground, scrap, (20 * (between(0.5, 0.9, x) - radius)).sigmoid())


KINDS: list[Damage] = [_turned, _turned, _turned, _turned, _recoloured, _melted, _collage, _lump, _lump]


def mix_in(share: float, pixels: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Makes a `share` of the pictures into outliers. Their targets, which are probabilities, become even."""
    with pixels.device:
        choices = (lots(len(pixels)) / share * len(KINDS)).long()
        pixels = to_pixels(deal(pixels / 255, KINDS, choices))
    return pixels, torch.where(choices[:, None] < len(KINDS), 1 / targets.shape[1], targets)
