"""Muon (Jordan et al., 2024): momentum, made nearly orthogonal.

PyTorch's own takes the matrices one by one, which for EffCNet is a thousand tiny kernels a step.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

MOMENTUM = 0.9
_QUINTIC = 3.4445, -4.7750, 2.0315
_ITERATIONS = 5


class Muon(torch.optim.Optimizer):
    """A filter bank counts as a matrix with a row for each output channel."""

    def __init__(self, parameters: Iterable[Tensor], rate: float, weight_decay: float) -> None:
        by_rows = defaultdict(list)
        for parameter in parameters:
            by_rows[len(parameter)].append(parameter)
        super().__init__([{"params": group} for group in by_rows.values()], {"lr": rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            parameters, state = group["params"], self.state[group["params"][0]]
            # Zeros pad the narrower matrices, and change nothing.
            gradients = pad_sequence([p.grad.flatten(1).T for p in parameters], batch_first=True).mT
            momenta = state.setdefault("momenta", torch.zeros_like(gradients)).lerp_(gradients, 1 - MOMENTUM)
            updates = _orthogonal(gradients.lerp(momenta, MOMENTUM)).float() * group["lr"]
            torch._foreach_mul_(parameters, 1 - group["lr"] * group["weight_decay"])
            for parameter, update in zip(parameters, updates, strict=True):
                rows, columns = parameter.flatten(1).shape
                parameter.sub_(update[:, :columns].view_as(parameter), alpha=max(rows / columns, 1) ** 0.5)


def _orthogonal(matrices: Tensor) -> Tensor:
    """By Newton-Schulz iteration, which leaves every singular value near 1."""
    x = torch.nn.functional.normalize(matrices, dim=(1, 2), eps=1e-7).bfloat16()
    linear, cubic, quintic = _QUINTIC
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x
