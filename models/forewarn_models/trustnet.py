"""Trains the four networks in turn: the task net, its teacher, SensorNet and ModelNet (Lee et al., IV)."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from . import augment, weights
from .damage import damage, noisy
from .data import Dataset
from .networks import ConcreteDropout, EffCNet, SensorNet
from .recipe import ModelStudent, Recipe, SensorStudent
from .school import School
from .storage import Checkpoint
from .training import Lesson, mean_prediction, train
from .weights import Networks


def train_all(data: Dataset, recipe: Recipe, work: Path, start: Path | None = None) -> Networks:
    """Keeps checkpoints in `work`. The networks start from the weights in `start`, if given."""
    school = School(data, work, weights.read(start) if start else None)
    task, trained = school.task(recipe.task)

    labelled = Lesson(data.training.pixels, data.training.classes, F.cross_entropy, data.normalise)
    network = EffCNet(
        len(data.labels), recipe.task.blocks, partial(ConcreteDropout, recipe.teacher.dropout), task.front
    )
    network.inherit(task.state_dict())
    taught = trained.then("teacher", recipe.teacher)
    train(
        network, replace(labelled, loss=partial(teacher_loss, network, len(labelled.targets))), recipe.teacher, taught
    )
    teacher = _Teacher(network, recipe.teacher.samples, data, taught)

    sensornet = _train_sensornet(teacher, recipe.sensornet)
    if recipe.modelnet.outliers:
        modelnet = school.modelnet(recipe.modelnet, recipe.task, task, trained)
    else:
        modelnet = _distil_modelnet(teacher, recipe.modelnet)
    return Networks(task.cpu(), network.cpu(), sensornet.cpu(), modelnet.cpu())


@dataclass(frozen=True)
class _Teacher:
    network: EffCNet
    samples: int
    data: Dataset
    checkpoint: Checkpoint

    def ask(self, pixels: Tensor, checkpoint: Checkpoint) -> Tensor:
        return mean_prediction(self.network, pixels, self.data.normalise, self.samples, checkpoint)


def _train_sensornet(teacher: _Teacher, recipe: SensorStudent) -> SensorNet:
    torch.manual_seed(0)
    sensornet = SensorNet()
    clean = teacher.data.training[: recipe.pictures].pixels
    pixels = noisy(recipe.noise, clean)
    others = round(recipe.other_damage * len(clean))
    pixels[:others] = damage(clean[:others])
    asked = teacher.checkpoint.then("sensornet-targets", len(pixels), recipe.noise, others)
    plain, crisp = (round(share * len(clean)) for share in (recipe.undamaged, recipe.crisp))
    undamaged = torch.cat([clean[:plain], augment.crisp(clean[len(clean) - crisp :])])
    targets = F.pad(entropy(teacher.ask(pixels, asked)), (0, len(undamaged)))
    lesson = Lesson(torch.cat([pixels, undamaged]), targets[:, None], F.mse_loss, teacher.data.normalise)
    train(sensornet, lesson, recipe, asked.then("sensornet", recipe))
    return sensornet


def _distil_modelnet(teacher: _Teacher, recipe: ModelStudent) -> EffCNet:
    modelnet = EffCNet(len(teacher.data.labels), len(teacher.network.blocks()) // 3, front=teacher.network.front)
    modelnet.inherit(teacher.network.state_dict())
    pixels = teacher.data.training[: recipe.pictures].pixels
    asked = teacher.checkpoint.then("modelnet-targets", len(pixels))
    lesson = Lesson(pixels, teacher.ask(pixels, asked), modelnet_loss, teacher.data.normalise)
    train(modelnet, lesson, recipe, asked.then("modelnet", recipe))
    return modelnet


def entropy(probabilities: Tensor) -> Tensor:
    return torch.special.entr(probabilities).sum(dim=1)


def teacher_loss(teacher: EffCNet, examples: int, logits: Tensor, classes: Tensor) -> Tensor:
    """Cross entropy, less the entropy of the dropout masks, which keeps the rates from sinking to zero.

    Concrete dropout's penalty on weights is left out: every block's output is standardised, so their size is moot.
    """
    masks = sum(
        block.pointwise.out_features * block.dropout.entropy()
        for block in teacher.blocks()
        if isinstance(block.dropout, ConcreteDropout)
    )
    return F.cross_entropy(logits, classes) - masks / examples


def modelnet_loss(logits: Tensor, means: Tensor) -> Tensor:
    """Equations 3 to 5."""
    return F.cross_entropy(logits, means) + (logits.softmax(dim=1) - means).square().sum(dim=1).mean()
