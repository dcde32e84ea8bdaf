"""Teaches the classes: to the mentor from the labels, and to the task net and ModelNet from the labels or from it."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from . import augment, fronts, outliers, recipe
from .damage import noisy
from .data import Dataset
from .mentor import Mentor
from .networks import EffCNet
from .storage import Checkpoint
from .training import Lesson, forward, train
from .weights import Saved

TEMPERATURE = 3
"""Softens both sides, so that a pupil learns how sure the mentor is and not only of what."""


@dataclass(frozen=True)
class School:
    data: Dataset
    mentoring: recipe.Mentor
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

    @cached_property
    def mentor(self) -> Mentor:
        torch.manual_seed(0)
        network = Mentor(len(self.data.labels), self.mentoring.width)
        checkpoint = Checkpoint(self.work, "mentor", self.data.digest(), self.mentoring)
        train(network, self._lesson(self.mentoring), self.mentoring, checkpoint)
        return network

    def _checkpoint(self, name: str, plan: recipe.Pupil, *ingredients: object) -> Checkpoint:
        start, mentoring = self.saved and self.saved.digest, plan.mentored and self.mentoring
        return Checkpoint(self.work, name, self.data.digest(), start, mentoring, plan, *ingredients)

    def _lesson(self, plan: recipe.Labelled, pictures: int | None = None, noise: float = 0) -> Lesson:
        def rewrite(pixels: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
            pixels, targets = augment.mix(plan.mixing, pixels, F.one_hot(classes, len(self.data.labels)).float())
            if plan.outliers:
                pixels, targets = outliers.mix_in(plan.outliers, pixels, targets)
            return noisy(noise, pixels) if noise else pixels, targets

        some = self.data.training[:pictures]
        lesson = Lesson(some.pixels, some.classes, F.cross_entropy, self.data.normalise, rewrite)
        if isinstance(plan, recipe.Pupil) and plan.mentored:
            return replace(lesson, loss=distillation_loss, relabel=partial(_ask, self.mentor))
        return lesson


@torch.no_grad()
def _ask(mentor: Mentor, inputs: Tensor, targets: Tensor) -> Tensor:
    """Its logits. Outliers keep even ones."""
    logits = torch.cat([forward(mentor, few) for few in inputs.split(512)])
    return logits * (targets.amax(dim=1, keepdim=True) > targets.amin(dim=1, keepdim=True))


def distillation_loss(logits: Tensor, mentors: Tensor) -> Tensor:
    """Hinton, Vinyals and Dean, 2015."""
    ours, theirs = ((side / TEMPERATURE).log_softmax(dim=1) for side in (logits, mentors))
    return TEMPERATURE**2 * F.kl_div(ours, theirs, reduction="batchmean", log_target=True)
