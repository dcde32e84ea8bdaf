import pytest
import torch
from torch.nn import functional as F

from forewarn_models import fronts, spiking


def change(input_at, neuron_at, sign=1):
    plasticity = spiking.Plasticity(1, 1, 1)
    for step in range(12):
        plasticity.step(torch.tensor([[sign * float(step == input_at)]]), torch.tensor([[float(step == neuron_at)]]))
    return float(plasticity.change)


def test_plasticity_follows_the_order_of_the_spikes():
    before, after = [change(5 - gap, 5) for gap in (1, 2, 4)], [change(5 + gap, 5) for gap in (1, 2, 4)]
    assert before[0] > before[1] > before[2] > 0
    assert after[0] < after[1] < after[2] < 0
    assert change(4, 5, sign=-1) == -before[0]
    assert change(None, 5) == change(5, None) == 0


def test_inputs_spike_at_a_rate_that_codes_their_contrast():
    contrasts = torch.tensor([-1.5, 0, 0.4, 5])
    rates = spiking.encode(contrasts.expand(20_000, 4), torch.Generator().manual_seed(0)).mean(dim=0)
    assert rates.tolist() == pytest.approx([-0.75, 0, 0.2, 1], abs=0.01)


def spikes(currents):
    neurons = spiking.Neurons(len(currents), torch.full(currents.shape[1:], spiking.THRESHOLD))
    return sum(neurons.step(currents) for _ in range(spiking.DURATION))


def test_a_neuron_leaks_and_inhibits_the_other_channels():
    weak, alone, beside_a_stronger = spikes(torch.tensor([[0.95, 0], [2, 0], [2, 4]]))
    assert not weak.any()
    assert alone[0] >= 2
    assert beside_a_stronger[0] == 0 < beside_a_stronger[1]


def test_the_frozen_layer_counts_the_spikes_that_a_neuron_would_fire():
    front = fronts.build("blur")
    pictures = (torch.arange(-16, 80) / 32).view(-1, 1, 1, 1).expand(-1, 3, 9, 9)
    currents, counts = F.conv2d(pictures, front.filters)[:, :1, 2, 2], front(pictures)[:, :1, 4, 4]
    assert counts.max() > 12
    assert (counts - spikes(currents)).abs().max() <= 1
    assert not counts[currents < spiking.THRESHOLD].any()


@pytest.mark.parametrize("upright", [True, False])
def test_neurons_learn_the_stripes_that_they_are_shown(upright):
    torch.manual_seed(0)
    stripes = (255 * torch.rand(50, 1, 1, 32)).to(torch.uint8).expand(-1, 3, 32, -1)
    inputs = {True: (stripes - 128.0) / 64, False: (stripes.mT - 128.0) / 64}
    filters = spiking.learn(stripes if upright else stripes.mT, lambda pixels: (pixels - 128.0) / 64, 4)
    seen, unseen = (F.conv2d(inputs[way], filters).std(dim=(0, 2, 3)) for way in (upright, not upright))
    assert (seen > 4 * unseen).all()
