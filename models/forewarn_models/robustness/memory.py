"""The weights that a network keeps in an inexact memory."""

from collections.abc import Mapping
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.func import functional_call

from ..team import DEVICE


class Memory:
    """They are one vector, `weights`. It holds all of the state, or with `exact_biases` only filters and matrices."""

    def __init__(self, network: nn.Module, exact_biases: bool = False) -> None:
        self._network = deepcopy(network).to(DEVICE).eval().requires_grad_(False)
        self._held = {name: p for name, p in self._network.state_dict().items() if p.ndim > 1 or not exact_biases}
        self.weights = self.joined(self._held)

    def by_name(self, vector: Tensor) -> dict[str, Tensor]:
        """Cuts a vector like `weights` into the network's tensors."""
        pieces = vector.split([p.numel() for p in self._held.values()])
        return {name: piece.view(p.shape) for (name, p), piece in zip(self._held.items(), pieces, strict=True)}

    def joined(self, parameters: Mapping[str, Tensor]) -> Tensor:
        """Undoes `by_name`."""
        return torch.cat([parameters[name].flatten() for name in self._held]).to(DEVICE)

    def logits(self, weights: Tensor, inputs: Tensor) -> Tensor:
        """In full precision, and differentiable in `weights`."""
        inputs = inputs.to(DEVICE, memory_format=torch.channels_last)
        return functional_call(self._network, self.by_name(weights), inputs)

    def holding(self, weights: Tensor) -> nn.Module:
        """The network with these weights, until the next call."""
        for name, values in self.by_name(weights).items():
            self._held[name].copy_(values)
        return self._network
