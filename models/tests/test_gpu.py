"""What trains EffCNet on a GPU. All but the replay can be checked without one."""

import copy

import pytest
import torch

from forewarn_models import gpu
from forewarn_models.muon import MOMENTUM, Muon
from forewarn_models.networks import EffCNet


def test_merged_convolutions_give_the_networks_features_gradients_and_statistics():
    torch.manual_seed(0)
    ours = EffCNet(3, blocks=2).double()
    theirs, x = copy.deepcopy(ours), torch.randn(4, 16, 8, 12).double()
    features = gpu.features(ours.body, ours.head.activation, x)
    expected = theirs.head.activation(theirs.body(x)).mean(dim=(2, 3))
    for result in (features, expected):
        result.square().sum().backward()

    def gradients(network):
        return [torch.zeros_like(p) if p.grad is None else p.grad for p in network.parameters()]

    torch.testing.assert_close(features, expected)
    torch.testing.assert_close(gradients(ours), gradients(theirs))
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_muon_moves_matrices_and_filters_as_pytorchs_moves_matrices():
    torch.manual_seed(0)
    starts = [torch.randn(shape) for shape in [(8, 16), (8, 40), (8, 4), (16, 4, 3, 3)]]
    ours, theirs = [p.clone() for p in starts], [p.flatten(1).clone() for p in starts]
    optimisers = Muon(ours, 0.1, weight_decay=0.2), torch.optim.Muon(theirs, 0.1, 0.2, momentum=MOMENTUM)
    for _ in range(4):
        for mine, reference in zip(ours, theirs, strict=True):
            mine.grad = torch.randn_like(mine)
            reference.grad = mine.grad.flatten(1).clone()
        for optimiser in optimisers:
            optimiser.step()
    for start, mine, reference in zip(starts, ours, theirs, strict=True):
        assert (mine.flatten(1) - reference).norm() < 0.04 * (start.flatten(1) - reference).norm()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_replay_has_the_effects_of_a_call_on_inputs_of_changing_shape():
    total = torch.zeros((), device="cuda")
    add = gpu.Replayed(lambda x: total.add_(x.sum()) * 2)
    inputs = [torch.full([size], float(value), device="cuda") for size in (2, 3, 2) for value in range(7)]
    assert [float(add(x)) for x in inputs] == (2 * torch.stack([x.sum() for x in inputs]).cumsum(0)).tolist()
