"""The one training loop. Killed at any moment, it resumes to the weights it would have reached."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor, nn
from tqdm import tqdm

from . import augment, fused, team
from .errors import UserError
from .muon import Muon
from .networks import Head
from .recipe import Schedule
from .storage import Checkpoint
from .team import DEVICE

Loss = Callable[[Tensor, Tensor], Tensor]
"""From a batch's outputs and targets to a number."""

GPU_LOAD = 48 << 20
"""A GPU prepares the batches of this many bytes of pixels at once."""
_STEPS_A_LOOK = 32
"""Looking at the loss waits for the GPU."""


@dataclass(frozen=True)
class Lesson:
    pixels: Tensor
    """8-bit pictures."""
    targets: Tensor
    loss: Loss
    normalise: Callable[[Tensor], Tensor]
    """From 8-bit pictures to the network's inputs."""
    rewrite: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]] = lambda pixels, targets: (pixels, targets)
    """Changes a batch's pictures and targets together."""


def forward(network: nn.Module, inputs: Tensor) -> Tensor:
    """Runs in bfloat16 where the hardware has it: training is bound by memory traffic."""
    inputs = inputs.to(DEVICE).contiguous(memory_format=torch.channels_last)
    if effcnet := fused.served(network, inputs):
        return fused.forward(effcnet, inputs)
    native = torch.cuda.is_bf16_supported(False) if DEVICE.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
    with torch.autocast(DEVICE.type, torch.bfloat16, enabled=native):
        return network(inputs).float()


def train(network: nn.Module, lesson: Lesson, schedule: Schedule, checkpoint: Checkpoint) -> None:
    """Trains `network` in place and leaves it in evaluation mode."""
    network.to(DEVICE).train()
    optimisers = _optimisers(network, schedule)
    stateful: list[nn.Module | torch.optim.Optimizer] = [network, *optimisers]
    heads = [module for module in network.modules() if isinstance(module, Head)]
    done = 0
    if saved := checkpoint.load():
        done, states = saved
        for part, state in zip(stateful, states, strict=True):
            part.load_state_dict(state)
    steps = math.ceil(schedule.epochs * _steps_per_epoch(lesson, schedule))
    with _progress(checkpoint.name, done, steps) as bar:
        for step, (inputs, targets) in zip(bar, _batches(lesson, schedule, done), strict=False):
            progress = (step + 0.5) / steps
            torch.manual_seed(-1 - step * team.SIZE - team.RANK)
            error = lesson.loss(forward(network, augment.shrink(inputs, schedule, progress)), targets)
            network.zero_grad()
            error.backward()
            team.average([error.detach(), *(p.grad for p in network.parameters() if p.grad is not None)])
            for optimiser in optimisers:
                for group in optimiser.param_groups:
                    group["lr"] = optimiser.defaults["lr"] * _rate_factor(progress)
                optimiser.step()
            for head in heads:
                head.prune(progress)

            is_due = checkpoint.is_due(final=step + 1 == steps)
            if is_due or step % _STEPS_A_LOOK == 0:
                if not error.isfinite():
                    raise UserError(f"{checkpoint.name}: training diverged by step {step}; lower the recipe's rates")
                bar.set_postfix(loss=f"{error.item():.3f}", refresh=False)
            if is_due:
                checkpoint.save((step + 1, [part.state_dict() for part in stateful]))
    network.eval()


@torch.no_grad()
def sample(teacher: nn.Module, inputs: Tensor, samples: int) -> Tensor:
    """Class probabilities, averaged over `samples` passes."""
    return torch.stack([forward(teacher.to(DEVICE), inputs).softmax(dim=1) for _ in range(samples)]).mean(dim=0).cpu()


def mean_prediction(
    teacher: nn.Module, pixels: Tensor, normalise: Callable[[Tensor], Tensor], samples: int, checkpoint: Checkpoint
) -> Tensor:
    """`sample` for many pictures."""
    batches = pixels.split(16 if DEVICE.type == "cpu" else 1024)
    means: list[Tensor] = checkpoint.load() or []
    for step in _progress(checkpoint.name, len(means), len(batches)):
        torch.manual_seed(step)
        means.append(sample(teacher, normalise(batches[step]), samples))
        if checkpoint.is_due(final=step + 1 == len(batches)):
            checkpoint.save(means)
    return torch.cat(means)


def _steps_per_epoch(lesson: Lesson, schedule: Schedule) -> int:
    return max(len(lesson.targets) // schedule.batch, 1)


def _batches(lesson: Lesson, schedule: Schedule, first: int) -> Iterator[tuple[Tensor, Tensor]]:
    """This process's share of each, from step `first`.

    All chance is drawn from the steps' numbers, so a checkpoint needs no generator's state.
    """
    count = max(GPU_LOAD // (schedule.batch * lesson.pixels[0].numel()), 1) if DEVICE.type == "cuda" else 1
    all_pixels, all_targets = lesson.pixels.to(DEVICE), lesson.targets.to(DEVICE)

    @lru_cache(1)
    def order(epoch: int) -> Tensor:
        return torch.randperm(len(all_targets), generator=torch.Generator().manual_seed(epoch)).to(DEVICE)

    for start in itertools.count(first - first % count, count):
        places = [divmod(step, _steps_per_epoch(lesson, schedule)) for step in range(start, start + count)]
        shares = [order(epoch)[at * schedule.batch :][: schedule.batch][team.RANK :: team.SIZE] for epoch, at in places]
        flipped = torch.cat([(share + epoch) % 2 == 1 for share, (epoch, _) in zip(shares, places, strict=True)])
        chosen = torch.cat(shares)
        torch.manual_seed(start * team.SIZE + team.RANK)
        pixels, targets = lesson.rewrite(augment.move(all_pixels[chosen], flipped, schedule), all_targets[chosen])
        inputs = lesson.normalise(augment.alter(pixels, schedule))
        batches = zip(inputs.chunk(count), targets.chunk(count), strict=True)
        yield from itertools.islice(batches, max(first - start, 0), None)


def _progress(name: str, done: int, steps: int) -> "tqdm[int]":
    return tqdm(range(done, steps), name, total=steps, initial=done, mininterval=2, unit="step", disable=not team.LEADS)


def _optimisers(network: nn.Module, schedule: Schedule) -> list[torch.optim.Optimizer]:
    """Muon for matrices and wide filters, and AdamW for the rest. Gains, biases and dropout rates do not decay."""
    matrices, filters, others = (list[Tensor]() for _ in range(3))
    for p in network.parameters():
        (others if p.ndim < 2 else matrices if p.ndim == 2 or p.shape[1] >= 32 else filters).append(p)
    groups = [{"params": filters, "weight_decay": schedule.weight_decay}, {"params": others, "weight_decay": 0}]
    return [
        Muon(matrices, schedule.muon_rate, schedule.weight_decay),
        torch.optim.AdamW(groups, schedule.adam_rate, betas=(0.9, 0.99), fused=True),
    ]


def _rate_factor(progress: float) -> float:
    """A short warm-up, a plateau, and a straight fall to zero."""
    return min(progress / 0.02, 1, (1 - progress) / 0.7)
