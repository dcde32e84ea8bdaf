"""What happens to a batch of 8-bit pictures on its way into training."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.transforms.v2 import AutoAugment, AutoAugmentPolicy, InterpolationMode

from .damage import between, damage, lots, resample, to_pixels
from .recipe import Schedule

_AUTOAUGMENT = AutoAugment(AutoAugmentPolicy.CIFAR10, InterpolationMode.BILINEAR, fill=128)
_PICTURES_A_POLICY = 6
_MOST_POLICIES = 40


def move(pixels: Tensor, flipped: Tensor, schedule: Schedule) -> Tensor:
    """Mirrors the `flipped` pictures and shifts each at random."""
    if schedule.flip:
        pixels = torch.where(flipped.view(-1, 1, 1, 1), pixels.flip(3), pixels)
    if not schedule.shift:
        return pixels
    height, width = pixels.shape[2:]
    views = F.pad(pixels, [schedule.shift] * 4, mode="reflect").unfold(2, height, 1).unfold(3, width, 1)
    rows, columns = torch.randint(2 * schedule.shift + 1, (2, len(pixels)), device=pixels.device)
    return views[torch.arange(len(pixels), device=pixels.device), :, rows, columns]


def alter(pixels: Tensor, schedule: Schedule) -> Tensor:
    """Damages a share of the pictures, and puts another through AutoAugment's CIFAR-10 policy (Cubuk et al., 2019)."""
    pixels, draw = pixels.clone(), lots(len(pixels))
    order = draw.argsort().to(pixels.device)
    damaged, altered = (
        int((draw < share).sum()) for share in (schedule.damage, schedule.damage + schedule.autoaugment)
    )
    pixels[order[:damaged]] = damage(pixels[order[:damaged]])
    policies = min(math.ceil((altered - damaged) / _PICTURES_A_POLICY), _MOST_POLICIES)
    for few in order[damaged:altered].tensor_split(policies) if policies else ():
        pixels[few] = _AUTOAUGMENT(pixels[few])
    return pixels


def crisp(pixels: Tensor) -> Tensor:
    """With finer detail and stronger colours. Real frames have more of both than CIFAR, and that is no noise."""
    x = pixels / 255
    x = resample(x, zoom=between(0.4, 0.9, x))
    return to_pixels(torch.lerp(x.mean(dim=1, keepdim=True), x, between(1, 1.8, x)))


def shrink(inputs: Tensor, schedule: Schedule, progress: float) -> Tensor:
    """To the side that is due."""
    if not schedule.sides:
        return inputs
    side = schedule.sides[int(progress * len(schedule.sides))]
    return inputs if side == inputs.shape[3] else F.interpolate(inputs, side, mode="bilinear", antialias=True)
