"""Named kinds of damage, for judging only. Pictures are floats [pictures, 3, height, width] in 0..1."""

import io
import math
from collections.abc import Callable
from functools import partial

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F
from torchvision.transforms.v2.functional import gaussian_blur, to_image, to_pil_image

from ..damage import Damage, between, convolve, gaussian, resample, to_pixels


def rotation(degrees: float, x: Tensor) -> Tensor:
    return resample(x, math.radians(degrees) * between(-1, 1, x).sign())


def _salt_and_pepper(x: Tensor) -> Tensor:
    return torch.where(torch.rand_like(x[:, :1]) < 0.05, torch.rand_like(x[:, :1]).round(), x)


STREAM: dict[str, Damage] = {
    **{f"noise {sigma}": partial(gaussian, sigma) for sigma in (0.05, 0.1, 0.15)},
    **{f"rotation {degrees}°": partial(rotation, degrees) for degrees in (20, 40, 60)},
    "blur": lambda x: gaussian_blur(x, 9, 1.0),
    "darkness": lambda x: gaussian(0.015, 0.2 * x),
    "salt and pepper": _salt_and_pepper,
}
"""Training's families can draw each of these."""


def _rain(x: Tensor) -> Tensor:
    axis = torch.arange(-4, 5)
    line = (1 - (axis - between(-0.5, 0.5, x) * axis[:, None]).abs()).clamp(min=0)
    drops = (torch.rand_like(x[:, :1]) < between(0.02, 0.05, x)).float()
    return torch.lerp(0.85 * x, torch.ones(()), 0.55 * convolve(drops, line).clamp(max=1))


def _frost(x: Tensor) -> Tensor:
    """Bright edges of the cells around random points."""
    axis = torch.linspace(0, 1, x.shape[3])
    distances = torch.hypot(axis - between(0, 1, x, 30), axis[:, None] - between(0, 1, x, 30))
    nearest = distances.topk(2, dim=1, largest=False).values
    return torch.lerp(x, torch.tensor([0.85, 0.92, 1]).view(3, 1, 1), 0.25 + 0.55 * (-60 * nearest.diff(dim=1)).exp())


def _zoom_blur(x: Tensor) -> Tensor:
    return torch.stack([resample(x, zoom=1 + step / 25) for step in range(9)]).mean(dim=0)


def _colour_fringes(x: Tensor) -> Tensor:
    return torch.cat([resample(x[:, [channel]], zoom=zoom) for channel, zoom in enumerate((0.85, 1, 1.18))], dim=1)


def _ghost(x: Tensor) -> Tensor:
    """The mirrored image that a lens's own reflection adds."""
    return 0.7 * x + 0.4 * x.flip(2, 3)


def _torn_rows(x: Tensor) -> Tensor:
    rows = torch.randn(len(x), 1, x.shape[2], 1) * between(0.06, 0.14, x)
    return resample(x, shift=F.pad(rows, (0, 0, 0, 0, 0, 1)))


def _dead_columns(x: Tensor) -> Tensor:
    columns = torch.rand(len(x), 1, 1, x.shape[3])
    return x.masked_fill(columns < 0.1, 0).masked_fill(columns > 0.95, 1)


def _hum_bars(x: Tensor) -> Tensor:
    """The light and dark bands that a ripple in the supply leaves."""
    turns = torch.linspace(0, 1, x.shape[2])[:, None] * between(3, 6, x) + between(0, 1, x)
    return x + between(0.2, 0.35, x) * (2 * math.pi * turns).sin()


def _raw_mosaic(x: Tensor) -> Tensor:
    """Half way to a Bayer pattern that nobody interpolated."""
    tile = F.one_hot(torch.tensor([[0, 1], [1, 2]])).permute(2, 0, 1)
    return x * (0.75 + 0.75 * tile.repeat(1, x.shape[2] // 2, x.shape[3] // 2))


def _jpeg(picture: Image.Image) -> Image.Image:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=12)
    return Image.open(file)


def _dither(picture: Image.Image) -> Image.Image:
    return picture.quantize(palette=picture.quantize(6)).convert("RGB")


def _each(change: Callable[[Image.Image], Image.Image], x: Tensor) -> Tensor:
    return torch.stack([to_image(change(to_pil_image(picture))) for picture in to_pixels(x)]) / 255


UNSEEN: dict[str, Damage] = {
    "rain": _rain,
    "frost": _frost,
    "zoom blur": _zoom_blur,
    "colour fringes": _colour_fringes,
    "ghost image": _ghost,
    "torn rows": _torn_rows,
    "dead columns": _dead_columns,
    "hum bars": _hum_bars,
    "raw mosaic": _raw_mosaic,
    "JPEG": partial(_each, _jpeg),
    "dithering": partial(_each, _dither),
}
"""Neither training nor calibration makes any of these, though the families are wide enough to come near some."""


def _defocus(x: Tensor) -> Tensor:
    small = F.interpolate(x, scale_factor=0.25, mode="area")
    return F.interpolate(gaussian_blur(small, 41, x.shape[2] / 64), x.shape[2:], mode="bilinear")


def _half_covered(x: Tensor) -> Tensor:
    angle, axis = between(0, 2 * math.pi, x), torch.linspace(-1, 1, x.shape[3])
    return torch.lerp(x, torch.tensor(0.06), (20 * (axis * angle.cos() + axis[:, None] * angle.sin())).sigmoid())


def _glare(x: Tensor) -> Tensor:
    axis = torch.linspace(-1, 1, x.shape[3])
    distance = torch.hypot(axis - between(-0.5, 0.5, x), axis[:, None] - between(-0.8, 0, x))
    return 1.3 * x + 1.2 * (-distance.square() / 0.5).exp()


CAMERA: dict[str, Damage] = {
    "blur": _defocus,
    "darkness": lambda x: 0.08 * x,
    "glare": _glare,
    "half-covered lens": _half_covered,
}
"""For square frames of a camera's size."""
