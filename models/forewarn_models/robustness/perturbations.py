"""Table I's columns. A noise takes its level and pictures in 0..1, and draws for each colour of each pixel apart."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ..damage import gaussian, to_pixels
from ..data import Pictures
from ..training import forward

Noise = Callable[[float, Tensor], Tensor]


def wald(deviation: float, x: Tensor) -> Tensor:
    """The inverse Gaussian of mean 1 and shape 1, less its mean: mostly a little darker, at times much lighter."""
    draws = np.random.default_rng(int(torch.randint(1 << 31, ()))).wald(1, 1, x.shape)
    return x + deviation * (torch.from_numpy(draws).float() - 1)


def poisson(deviation: float, x: Tensor) -> Tensor:
    """Counts photons. The deviation is that of white."""
    return torch.poisson(x / deviation**2) * deviation**2


def salt_and_pepper(share: float, x: Tensor) -> Tensor:
    return torch.where(torch.rand_like(x) < share, torch.rand_like(x).round(), x)


NOISES: dict[str, Noise] = {"Gaussian": gaussian, "Wald": wald, "Poisson": poisson, "salt and pepper": salt_and_pepper}


def with_noise(noise: Noise, level: float, pictures: Pictures) -> Pictures:
    """The same draws every time."""
    torch.manual_seed(0)
    return Pictures(to_pixels(noise(level, pictures.pixels / 255)), pictures.classes)


def level_for(top1: float, noise: Noise, pictures: Pictures, measure: Callable[[Pictures], float]) -> float:
    """The level, to a thousandth and at most about a half, at which `measure` falls to `top1`."""
    low, high = 0, 512
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if measure(with_noise(noise, middle / 1000, pictures)) > top1 else (low, middle)
    return high / 1000


def uphill(surrogate: nn.Module, pictures: Pictures, normalise: Callable[[Tensor], Tensor]) -> Tensor:
    """The sign of the loss's gradient at each pixel, along which FGSM steps (Goodfellow et al., 2014)."""
    signs = []
    for pixels, classes in zip(pictures.pixels.split(25), pictures.classes.split(25), strict=True):
        pixels = pixels.float().requires_grad_()
        logits = forward(surrogate, normalise(pixels)).cpu()
        # The loss's own gradient rounds to nothing where the network is sure. That of its log-odds has the same signs.
        own = F.one_hot(classes, logits.shape[1]).bool()
        odds = logits.masked_fill(own, -torch.inf).logsumexp(dim=1) - logits[own]
        signs.append(torch.autograd.grad(odds.sum(), pixels)[0].sign().to(torch.int16))
    return torch.cat(signs)


def attacked(pictures: Pictures, signs: Tensor, epsilon: int) -> Pictures:
    """`epsilon` is in steps of an 8-bit pixel."""
    return Pictures((pictures.pixels + epsilon * signs).clamp(0, 255).to(torch.uint8), pictures.classes)
