"""Things of no class, made from the training pictures, for ModelNet to tell from the real ones."""

import torch
from torch import Tensor

from .damage import chance, deal, to_pixels


def _sideways(x: Tensor) -> Tensor:
    return torch.where(chance(0.5, x), x.rot90(1, (2, 3)), x.rot90(3, (2, 3)))


def _upside_down(x: Tensor) -> Tensor:
    return x.flip(2)


KINDS = [_sideways, _upside_down]


def outputs(classes: int) -> int:
    """How many ModelNet needs: the classes, then each kind of each class."""
    return classes * (1 + len(KINDS))


def mix_in(share: float, classes: int, pixels: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    made = torch.rand(len(pixels)) < share
    kinds = torch.randint(len(KINDS), (len(pixels),))
    return to_pixels(deal(pixels / 255, KINDS, kinds.where(made, -1))), targets + made * (1 + kinds) * classes
