import copy

import pytest
import torch
from torch.nn import functional as F

from forewarn_models import fused
from forewarn_models.networks import Activation, EffCNet

pytestmark = pytest.mark.skipif(not torch.cpu._is_avx512_bf16_supported(), reason="this CPU has no AVX-512 BF16")


def varied_network():
    torch.manual_seed(0)
    network = EffCNet(5, blocks=3)
    for layer in network.modules():
        if isinstance(layer, Activation):
            layer.weight.data.uniform_(1, 2).mul_(torch.randn_like(layer.weight).sign())
            layer.bias.data = torch.randn_like(layer.bias).sign()
    return network


def distance(a, b):
    return float((a - b).norm() / b.norm())


@pytest.mark.parametrize("side", [8, 16, 24, 32])
def test_outputs_gradients_and_statistics_are_pytorchs(side):
    """Rounding that carries a value across zero changes its slope, so PyTorch's own bfloat16 is no closer."""
    ours = varied_network()
    theirs = copy.deepcopy(ours)
    pictures, classes = torch.randn(32, 3, side, side), torch.randint(5, (32,))
    assert fused.served(ours, pictures)
    for network in (ours, theirs):
        for layer in network.modules():
            # Each leaves the mean of the groups' statistics.
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1.0 if network is ours else None

    expected = torch.cat([theirs(group) for group in pictures.split(fused.LANES)])
    outputs = fused.forward(ours, pictures)
    assert distance(outputs.detach(), expected.detach()) < 0.01
    for logits in (outputs, expected):
        F.cross_entropy(logits, classes).backward()
    for (name, a), b in zip(ours.named_parameters(), theirs.parameters(), strict=True):
        if name.endswith("wise.bias"):
            assert not a.grad.any() and b.grad.abs().max() < 1e-3, name
        else:
            assert distance(a.grad, b.grad) < 0.2, name
    for (name, a), b in zip(ours.named_buffers(), theirs.buffers(), strict=True):
        if "running" in name:
            torch.testing.assert_close(a, b, rtol=0.03, atol=0.005)


def test_threads_do_not_change_the_result(monkeypatch):
    gradients = []
    for threads in (1, 2, 5):
        monkeypatch.setattr(fused, "THREADS", threads)
        network = varied_network()
        fused.forward(network, torch.randn(48, 3, 16, 16)).square().sum().backward()
        gradients.append(torch.cat([p.grad.flatten() for p in network.parameters()]))
    assert torch.equal(gradients[0], gradients[1]) and torch.equal(gradients[0], gradients[2])
