"""Teaches the classes to the task net and ModelNet, from the labels."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from . import fronts, outliers, recipe
from .damage import noisy
from .data import Dataset
from .networks import EffCNet
from .storage import Checkpoint
from .training import Lesson, train
from .weights import Saved


@dataclass(frozen=True)
class School:
    data: Dataset
    work: Path
    saved: Saved | None = None
    """Weights to start from."""

    def task(self, plan: recipe.Task) -> tuple[EffCNet, Checkpoint]:
        torch.manual_seed(plan.seed)
        dropout = partial(nn.Dropout2d, plan.dropout) if plan.dropout else nn.Identity
        network = EffCNet(len(self.data.labels), plan.blocks, dropout, plan.front)
        if self.saved:
            self.saved.load("task", network, self.data.labels)
        fronts.learn(network, self.data.training.pixels, self.data.normalise, plan.front_step)
        checkpoint = self._checkpoint("task", plan)
        train(network, self._lesson(plan, noise=plan.noise), plan, checkpoint)
        return network, checkpoint

    def modelnet(self, plan: recipe.ModelStudent, like: recipe.Task, task: EffCNet, trained: Checkpoint) -> EffCNet:
        torch.manual_seed(-1)  # unlike the task net, so that their mistakes differ
        network = EffCNet(len(self.data.labels), like.blocks, front=like.front)
        if self.saved:
            self.saved.load("modelnet", network, self.data.labels)
        elif plan.from_task:
            network.inherit(task.state_dict())
        fronts.learn(network, self.data.training.pixels, self.data.normalise, like.front_step)
        origin = trained.path.name if plan.from_task else (like.blocks, like.front, like.front_step)
        train(network, self._lesson(plan, plan.pictures), plan, self._checkpoint("modelnet", plan, origin))
        return network

    def _checkpoint(self, name: str, plan: recipe.Labelled, *ingredients: object) -> Checkpoint:
        return Checkpoint(self.work, name, self.data.digest(), self.saved and self.saved.digest, plan, *ingredients)

    def _lesson(self, plan: recipe.Labelled, pictures: int | None = None, noise: float = 0) -> Lesson:
        def rewrite(pixels: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
            targets = F.one_hot(classes, len(self.data.labels)).float()
            if plan.outliers:
                pixels, targets = outliers.mix_in(plan.outliers, pixels, targets)
            return noisy(noise, pixels) if noise else pixels, targets

        some = self.data.training[:pictures]
        return Lesson(some.pixels, some.classes, F.cross_entropy, self.data.normalise, rewrite)
