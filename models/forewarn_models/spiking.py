"""A convolution of leaky integrate-and-fire neurons that learns by spike-timing-dependent plasticity (STDP).

All places of a convolution share their weights, so the layer is simulated one patch at a time, many patches abreast.
Currents and potentials are in the units of a normalised picture, and time is in steps.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor

WINDOW = 5
"""The side of a neuron's receptive field."""
SPREAD = 1.5
"""The deviation, in pixels, of the bell by which its synapses weaken towards the rim."""

THRESHOLD = 1.0
TIME_CONSTANT = 16
DURATION = 32
"""How long a patch is shown."""
FULL_CONTRAST = 2.0
"""The contrast at which an input spikes in every step."""

# Under a steady current I a neuron fires DURATION / -(TIME_CONSTANT ln(1 - THRESHOLD / I)) times. That soon meets
# the line (I - LOST_CURRENT) / CURRENT_PER_SPIKE, whose whole part is the frozen layer's activation.
LOST_CURRENT = THRESHOLD / 2
CURRENT_PER_SPIKE = THRESHOLD * TIME_CONSTANT / DURATION

_ROUNDS, _PATCHES = 300, 256
_LEARNING_RATE = 0.15
_HOMEOSTASIS = 0.03


def bell(spread: float, side: int = WINDOW) -> Tensor:
    """A Gaussian that is 1 at its centre."""
    line = torch.exp(-((torch.arange(side) - side // 2) ** 2) / (2 * spread**2))
    return torch.outer(line, line)


def contrast(patches: Tensor) -> Tensor:
    """What the inputs carry: each colour less its local mean, under the bell. As a matrix this is symmetric."""
    weights = bell(SPREAD)
    return weights * (patches - (patches * weights).sum(dim=(2, 3), keepdim=True) / weights.sum())


def encode(contrasts: Tensor, generator: torch.Generator) -> Tensor:
    """One step of a rate code: +1 where an input's ON cell spikes, and -1 where its OFF cell does."""
    return contrasts.sign() * (torch.rand(contrasts.shape, generator=generator) < contrasts.abs() / FULL_CONTRAST)


class Neurons:
    """One neuron of each channel for each patch. The furthest over its threshold fires, and inhibits the others."""

    def __init__(self, patches: int, thresholds: Tensor) -> None:
        self._thresholds = thresholds
        self._potentials = torch.zeros(patches, len(thresholds))

    def step(self, currents: Tensor) -> Tensor:
        """Returns the spikes."""
        potentials = self._potentials.lerp(currents, 1 - math.exp(-1 / TIME_CONSTANT))
        excess, winner = (potentials - self._thresholds).max(dim=1, keepdim=True)
        spikes = torch.zeros_like(potentials).scatter_(1, winner, (excess > 0).float())
        self._potentials = torch.where(excess > 0, spikes * excess, potentials)
        return spikes


class Plasticity:
    """A synapse grows when its input spikes before its neuron, and shrinks when after: the more, the closer the two."""

    DECAY = 0.7
    DEPRESSION = 0.5

    def __init__(self, patches: int, inputs: int, neurons: int) -> None:
        self._input_traces, self._neuron_traces = torch.zeros(patches, inputs), torch.zeros(patches, neurons)
        self.change = torch.zeros(neurons, inputs)
        """Summed over the patches and the steps so far."""

    def step(self, inputs: Tensor, spikes: Tensor) -> None:
        """`spikes` are the answer to `inputs`, and so come after them."""
        self._input_traces = self.DECAY * self._input_traces + inputs
        self.change += spikes.T @ self._input_traces - self.DEPRESSION * self._neuron_traces.T @ inputs
        self._neuron_traces = self.DECAY * (self._neuron_traces + spikes)


def learn(pixels: Tensor, normalise: Callable[[Tensor], Tensor], channels: int) -> Tensor:
    """Filters of length 1, as a convolution's weight, that give the neurons' mean currents from a picture."""
    generator = torch.Generator().manual_seed(0)
    weights = _scaled(torch.randn(channels, 3, WINDOW, WINDOW, generator=generator))
    thresholds = torch.full((channels,), THRESHOLD)
    for done in range(_ROUNDS):
        contrasts = contrast(normalise(_some_patches(pixels, generator))).flatten(1)
        neurons, plasticity = Neurons(_PATCHES, thresholds), Plasticity(_PATCHES, contrasts.shape[1], channels)
        counts = torch.zeros(channels)
        for _ in range(DURATION):
            inputs = encode(contrasts, generator)
            spikes = neurons.step(FULL_CONTRAST * inputs @ weights.flatten(1).T)
            plasticity.step(inputs, spikes)
            counts += spikes.sum(dim=0)
        usual = counts.mean().clamp(min=1)
        weights = _scaled(weights + _LEARNING_RATE * (1 - done / _ROUNDS) * plasticity.change.view_as(weights) / usual)
        # A channel that fires more than its share grows harder to excite, so that none is left without a pattern.
        thresholds += _HOMEOSTASIS * (counts - counts.mean()) / usual
    return contrast(weights)


def _scaled(weights: Tensor) -> Tensor:
    """Synaptic scaling: one synapse's gain is the others' loss."""
    return weights / torch.linalg.vector_norm(contrast(weights), dim=(1, 2, 3), keepdim=True)


def _some_patches(pixels: Tensor, generator: torch.Generator) -> Tensor:
    patches = pixels.unfold(2, WINDOW, 1).unfold(3, WINDOW, 1).movedim(1, 3)
    return patches[tuple(torch.randint(size, (_PATCHES,), generator=generator) for size in patches.shape[:3])]
