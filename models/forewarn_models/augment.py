"""What happens to a batch of 8-bit pictures on its way into training."""

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.transforms.v2 import AutoAugment, AutoAugmentPolicy, InterpolationMode

from .damage import damage
from .recipe import Schedule

_AUTOAUGMENT = AutoAugment(AutoAugmentPolicy.CIFAR10, InterpolationMode.BILINEAR, fill=128)
_PICTURES_A_POLICY = 6


def move(pixels: Tensor, flipped: Tensor, schedule: Schedule) -> Tensor:
    """Mirrors the `flipped` pictures and shifts each at random."""
    if schedule.flip:
        pixels = torch.where(flipped.view(-1, 1, 1, 1), pixels.flip(3), pixels)
    if not schedule.shift:
        return pixels
    height, width = pixels.shape[2:]
    views = F.pad(pixels, [schedule.shift] * 4, mode="reflect").unfold(2, height, 1).unfold(3, width, 1)
    rows, columns = torch.randint(2 * schedule.shift + 1, (2, len(pixels)))
    return views[torch.arange(len(pixels)), :, rows, columns]


def alter(pixels: Tensor, schedule: Schedule) -> Tensor:
    """Damages a share of the pictures, and puts another through AutoAugment's CIFAR-10 policy (Cubuk et al., 2019)."""
    pixels, draw = pixels.clone(), torch.rand(len(pixels))
    damaged = draw < schedule.damage
    pixels[damaged] = damage(pixels[damaged])
    augmented = (~damaged & (draw < schedule.damage + schedule.autoaugment)).nonzero().flatten()
    for few in augmented[torch.randperm(len(augmented))].split(_PICTURES_A_POLICY) if len(augmented) else ():
        pixels[few] = _AUTOAUGMENT(pixels[few])
    return pixels


def shrink(inputs: Tensor, schedule: Schedule, progress: float) -> Tensor:
    """To the side that is due."""
    if not schedule.sides:
        return inputs
    side = schedule.sides[int(progress * len(schedule.sides))]
    return inputs if side == inputs.shape[3] else F.interpolate(inputs, side, mode="bilinear", antialias=True)
