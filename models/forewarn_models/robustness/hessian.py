"""The Hessian of a network's mean cross entropy in its weights, which is far too large to write down."""

import warnings
from functools import partial

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, eigsh
from torch import Tensor
from torch.func import grad, jvp
from torch.nn import functional as F
from tqdm import tqdm

from ..team import DEVICE
from .memory import Memory

BATCH = 128 if DEVICE.type == "cuda" else 4
"""Derivatives take about 100 MB a picture, and a CPU is fastest while they stay in its cache."""
PROBE_BATCH = 16 if DEVICE.type == "cuda" else 4


def product(memory: Memory, inputs: Tensor, classes: Tensor, vector: Tensor) -> Tensor:
    """Forward mode over the gradient: differentiating backwards twice takes a depthwise filter at a time."""

    def loss(batch: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        return F.cross_entropy(memory.logits(weights, batch), targets, reduction="sum")

    total = torch.zeros_like(vector)
    with warnings.catch_warnings(action="ignore"):  # forward mode starts by calling PyTorch's own deprecated JIT
        for batch, targets in zip(inputs.split(BATCH), classes.to(DEVICE).split(BATCH), strict=True):
            total += jvp(grad(partial(loss, batch, targets)), (memory.weights,), (vector,))[1]
    return total / len(inputs)


def eigenpairs(
    memory: Memory, inputs: Tensor, classes: Tensor, count: int, tolerance: float = 0.02
) -> tuple[Tensor, Tensor]:
    """The eigenvalues of greatest magnitude, in that order, and a row for each one's unit vector, by Lanczos."""
    size = len(memory.weights)
    with tqdm(desc="eigenpairs", unit=" products", mininterval=2) as bar:

        def multiply(vector: np.ndarray) -> np.ndarray:
            bar.update()
            return product(memory, inputs, classes, torch.tensor(vector, device=DEVICE)).cpu().numpy()

        hessian = LinearOperator((size, size), multiply, dtype=np.float32)
        start = np.random.default_rng(0).standard_normal(size, np.float32)
        values, columns = (torch.tensor(it, device=DEVICE) for it in eigsh(hessian, count, v0=start, tol=tolerance))
    order = values.abs().argsort(descending=True)
    return values[order], columns.T[order]


def sensitivity(weights: Tensor, values: Tensor, vectors: Tensor) -> Tensor:
    """Section III of Lee et al."""
    return values.abs() @ vectors.square() * weights.square()


def diagonal(memory: Memory, inputs: Tensor) -> Tensor:
    """An unbiased estimate of the whole diagonal, which the leading eigenpairs only approximate.

    The logits are piecewise linear in any one weight, so the diagonal is that of J'(diag(p) - pp')J. That is the mean
    square of J'v, for random v with the bracket as their covariance.
    """
    weights, total = memory.weights.clone().requires_grad_(), torch.zeros_like(memory.weights)
    generator = torch.Generator().manual_seed(0)
    for batch in tqdm(inputs.split(PROBE_BATCH), "diagonal", mininterval=2, unit="batch"):
        logits = memory.logits(weights, batch)
        p = logits.detach().softmax(dim=1)
        v = p.sqrt() * torch.randn(p.shape, generator=generator).to(DEVICE)
        total += torch.autograd.grad(logits, weights, v - p * v.sum(dim=1, keepdim=True))[0].square()
    return total / len(inputs)
