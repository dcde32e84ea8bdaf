"""The damage that training sees: wide random families, since a list of kinds would teach only that list.

Pictures are floats [pictures, 3, height, width] in 0..1, of any size. Each draws its own form and strength.
"""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

Damage = Callable[[Tensor], Tensor]


def between(low: float, high: float, x: Tensor, channels: int = 1) -> Tensor:
    return torch.empty(len(x), channels, 1, 1).uniform_(low, high)


def chance(probability: float, x: Tensor) -> Tensor:
    return between(0, 1, x) < probability


def lots(count: int) -> Tensor:
    """Uniform in 0..1, but evenly spaced: any span gets its share to within one, so a GPU meets few sizes of batch."""
    return (torch.randperm(count) + torch.rand(())) / count


def to_pixels(x: Tensor) -> Tensor:
    return (x.clamp(0, 1) * 255).round().to(torch.uint8)


def field(x: Tensor, smoothness: Tensor | float, channels: int = 1) -> Tensor:
    """Noise of deviation 1 whose amplitude falls as frequency to the power `smoothness`. Some of it has a grain."""
    height, width = x.shape[2:]
    along, across = _turned(torch.fft.rfftfreq(width), torch.fft.fftfreq(height)[:, None], between(0, math.pi, x))
    grain = torch.where(chance(0.3, x), between(1, 12, x), 1)
    amplitude = torch.hypot(along * grain, across).clamp(min=1 / max(height, width)) ** -smoothness
    amplitude[..., 0, 0] = 0
    noise = torch.fft.irfft2(torch.fft.rfft2(torch.randn(len(x), channels, height, width)) * amplitude, (height, width))
    return noise / noise.std(dim=(1, 2, 3), keepdim=True)


def convolve(x: Tensor, kernels: Tensor) -> Tensor:
    """Each picture with its own square kernel, [pictures, 1, side, side]."""
    padded = F.pad(x, [kernels.shape[3] // 2] * 4, mode="reflect")
    size = padded.shape[2:]
    spectrum = torch.fft.rfft2(padded) * torch.fft.rfft2(kernels, size).conj()
    return torch.fft.irfft2(spectrum, size)[..., : x.shape[2], : x.shape[3]]


def resample(x: Tensor, angle: Tensor | float = 0, zoom: Tensor | float = 1, shift: Tensor | None = None) -> Tensor:
    """Turns and zooms about the centre. `shift` is [pictures, 2, height, width], in halves of the picture."""
    height, width = x.shape[2:]
    columns, rows = ((torch.arange(count) + 0.5) * 2 / count - 1 for count in (width, height))
    grid = torch.cat(_turned(columns, rows[:, None], torch.zeros(len(x), 1, 1, 1) + angle), dim=1) / zoom
    grid = grid if shift is None else grid + shift
    return F.grid_sample(x, grid.permute(0, 2, 3, 1), padding_mode="reflection", align_corners=False)


def _turned(columns: Tensor, rows: Tensor, angle: Tensor) -> tuple[Tensor, Tensor]:
    return columns * angle.cos() - rows * angle.sin(), columns * angle.sin() + rows * angle.cos()


def _sometimes_grey(colours: Tensor, probability: float) -> Tensor:
    return torch.where(chance(probability, colours), colours[:, :1], colours)


def gaussian(deviation: Tensor | float, x: Tensor) -> Tensor:
    return x + deviation * torch.randn_like(x)


def noise(x: Tensor) -> Tensor:
    """White or smooth, grey or coloured, even or growing with the light."""
    grains = _sometimes_grey(field(x, between(-1.5, 1.2, x).clamp(min=0), channels=3), 0.25)
    return x + grains * between(0.01, 0.2, x) * (2 * x + 0.01) ** between(-1, 0.6, x).clamp(min=0)


def specks(x: Tensor) -> Tensor:
    """From single pixels to streaks and drops."""
    hit = _sometimes_grey(field(x, between(-1, 1.3, x).clamp(min=0), channels=3), 0.75) > between(1.1, 2.5, x)
    extremes = _sometimes_grey(torch.rand_like(x).round(), 0.6)
    return torch.where(hit, torch.where(chance(0.6, x), extremes, _sometimes_grey(between(0, 1, x, 3), 0.6)), x)


def filters(x: Tensor) -> Tensor:
    """Blur, round or along a line; its opposite; and kernels drawn at random."""
    pixel = max(x.shape[2] / 32, 1)
    axis = torch.arange(-round(4 * pixel), round(4 * pixel) + 1) / pixel
    along, across = _turned(axis, axis[:, None], between(0, math.pi, x))
    length = between(0.4, 1.5, x)
    streak = chance(0.4, x)
    distance = torch.hypot(along / torch.where(streak, 2 * length, length), across / torch.where(streak, 0.4, length))
    kernels = (-(distance ** between(2, 4, x)) / 2).exp()
    kernels = kernels / kernels.sum(dim=(2, 3), keepdim=True)
    ripples = torch.randn_like(kernels) * kernels.sqrt() * between(-0.8, 0.5, x).clamp(min=0) / pixel
    kernels = kernels + ripples - kernels * ripples.sum(dim=(2, 3), keepdim=True)
    return torch.lerp(x, convolve(x, kernels), torch.where(chance(0.15, x), between(-3, -0.5, x), 1))


def tones(x: Tensor) -> Tensor:
    """Wavy curves, and mixed channels."""
    strength = between(0.03, 0.2, x)
    for wave in range(1, 4):
        x = x + strength / wave * _sometimes_grey(torch.randn(len(x), 3, 1, 1), 0.5) * (math.pi * wave * x).sin()
    grey = x.mean(dim=1, keepdim=True)
    mixing = torch.eye(3) * between(0, 2, x)[:, 0] + torch.randn(len(x), 3, 3) * 0.3
    return grey + torch.einsum("poi,pihw->pohw", mixing, x - grey)


def exposure(x: Tensor) -> Tensor:
    """Darkness with the noise that it brings, glare, and lost contrast."""
    gain = between(-2, 1.1, x).exp()
    lift = (1 - gain).clamp(min=0.2) * between(-1, 1, x).clamp(min=0)
    return gaussian(between(-0.01, 0.025, x).clamp(min=0), x * gain + lift)


def warps(x: Tensor) -> Tensor:
    bends = field(x, between(0, 3, x), channels=2) * between(-0.04, 0.07, x).clamp(min=0)
    return resample(x, between(-1.1, 1.1, x) * chance(0.7, x), between(0.9, 1.15, x), bends)


def covers(x: Tensor) -> Tensor:
    """Blots with hard or soft edges, flat or patterned."""
    opacity = ((field(x, between(1.5, 3, x)) - between(0.2, 1.3, x)) * between(2, 20, x)).sigmoid()
    pattern = field(x, between(0.5, 2, x), channels=3) * between(-0.2, 0.25, x).clamp(min=0)
    return torch.lerp(x, _sometimes_grey(between(0, 1, x, 3), 0.5) + pattern, opacity)


def veils(x: Tensor) -> Tensor:
    """A texture laid over the picture, or lighting it."""
    texture = _sometimes_grey(field(x, between(0.8, 2.5, x), channels=3), 0.7)
    veiled = torch.lerp(x, between(0.3, 1, x) + texture * between(0.03, 0.25, x), between(0.2, 0.65, x))
    return torch.where(chance(0.7, x), veiled, x * (texture * between(0.1, 0.6, x)).exp())


def coarseness(x: Tensor) -> Tensor:
    """Fewer pixels, fewer levels, or both."""
    mode = ("nearest-exact", "bilinear", "bicubic")[int(torch.randint(3, ()))]
    small = F.interpolate(x, scale_factor=float(torch.empty(()).uniform_(0.35, 0.9)), mode="area")
    levels = between(1, 4.5, x).exp()
    return (torch.where(chance(0.7, x), F.interpolate(small, x.shape[2:], mode=mode), x) * levels).round() / levels


FAMILIES: list[Damage] = [
    noise,
    noise,
    specks,
    filters,
    filters,
    tones,
    exposure,
    warps,
    warps,
    covers,
    veils,
    coarseness,
]
"""The commonest troubles count twice."""


def deal(x: Tensor, kinds: Sequence[Damage], choices: Tensor) -> Tensor:
    """Gives each picture the kind at its choice, or none for a choice beyond them."""
    x = x.clone()
    for kind in dict.fromkeys(kinds):
        chosen = torch.isin(choices, torch.tensor([index for index, other in enumerate(kinds) if other is kind]))
        if len(places := chosen.nonzero().flatten()):
            x[places] = kind(x[places]).clamp(0, 1)
    return x


def damage(pixels: Tensor) -> Tensor:
    """Gives 8-bit pictures one family's damage each, and a quarter of them a second."""
    x = pixels / 255
    with x.device:
        for odds in (1, 4):
            x = deal(x, FAMILIES, (lots(len(x)) * odds * len(FAMILIES)).long())
    return to_pixels(x)


def noisy(greatest: float, pixels: Tensor) -> Tensor:
    """Gives 8-bit pictures Gaussian noise, each of its own deviation up to `greatest`."""
    with pixels.device:
        return to_pixels(gaussian(between(0, greatest, pixels), pixels / 255))
