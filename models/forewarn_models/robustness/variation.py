"""Accuracy under device variation, with some of the weights protected from it."""

from dataclasses import dataclass
from statistics import fmean

import torch
from torch import Tensor
from tqdm import tqdm

from ..team import DEVICE
from ..training import forward
from .memory import Memory

LEVELS = (0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6, 0.8, 1.0)
"""The variation's deviation, as a share of each weight."""
SHARES = (0.05, 0.1, 0.2, 0.4)
COLLAPSED = 0.1
"""A network has collapsed when no more than this is left of its lead over chance."""
BATCH = 1024 if DEVICE.type == "cuda" else 16


class Devices:
    """Simulated copies of a memory. Each has its own Gaussian error for each weight, the same in every trial."""

    def __init__(self, memory: Memory, inputs: Tensor, classes: Tensor, count: int) -> None:
        self.memory, self._inputs, self._classes = memory, inputs.to(DEVICE), classes.to(DEVICE)
        self._errors = torch.randn(count, len(memory.weights), generator=torch.Generator().manual_seed(0)).to(DEVICE)

    def top1(self, level: float, protected: Tensor | None = None) -> list[float]:
        """Of each device, in percent. The weights at the indices `protected` stay exact."""
        errors = level * self._errors
        if protected is not None:
            errors[:, protected] = 0
        return [self.top1_of(self.memory.weights * (1 + own)) for own in errors]

    @torch.no_grad()
    def top1_of(self, weights: Tensor) -> float:
        network = self.memory.holding(weights)
        labels = torch.cat([forward(network, batch).argmax(dim=1) for batch in self._inputs.split(BATCH)])
        return 100 * int((labels == self._classes).sum()) / len(labels)


def foremost(weights: Tensor, scores: Tensor, share: float) -> Tensor:
    """The indices of the weights that score highest. Pruned weights neither count nor are chosen."""
    present = weights.nonzero().flatten()
    return present[scores[present].topk(int(share * len(present))).indices]


Curves = dict[str, dict[float, list[float]]]
"""By name and then by abscissa, each device's top-1."""


@dataclass(frozen=True)
class Results:
    exact: float
    """Top-1 without variation."""
    by_level: Curves
    """Up to the level at which the unprotected network collapses, if it does."""
    by_share: Curves
    """At the last level."""
    collapsed: bool


def compare(devices: Devices, scores: dict[str, Tensor], share: float, classes: int) -> Results:
    """Protects `share` of the weights by each of the `scores`, by magnitude and at random. Then it protects more."""
    weights = devices.memory.weights
    lots = torch.rand(len(weights), generator=torch.Generator().manual_seed(1)).to(DEVICE)
    scores = {**scores, "magnitude": weights.abs(), "random": lots}
    exact, chance = devices.top1_of(weights), 100 / classes

    unprotected = {}
    for last in tqdm(LEVELS, "unprotected", mininterval=2, unit="level"):
        unprotected[last] = devices.top1(last)
        if collapsed := fmean(unprotected[last]) - chance <= COLLAPSED * (exact - chance):
            break
    by_level, by_share = {}, {}
    for name, score in tqdm(scores.items(), "protected", mininterval=2, unit="curve"):
        by_level[name] = {level: devices.top1(level, foremost(weights, score, share)) for level in unprotected}
        wider = {more: devices.top1(last, foremost(weights, score, more)) for more in SHARES if more > share}
        by_share[name] = {share: by_level[name][last], **wider}
    return Results(exact, {**by_level, "unprotected": unprotected}, by_share, collapsed)
