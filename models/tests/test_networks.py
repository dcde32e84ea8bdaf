import pytest
import torch
from torch.nn import functional as F

from forewarn_models.networks import Block, ConcreteDropout, EffCNet, Head, SensorNet, counts


@pytest.mark.parametrize(("classes", "parameters", "macs"), [(10, 461_770, 58_378_144), (100, 497_860, 58_414_144)])
def test_effcnet_has_the_papers_counts(classes, parameters, macs):
    torch.manual_seed(0)
    network = EffCNet(classes)
    network.head.prune(progress=1)
    assert counts(network) == (parameters, macs)


def test_sensornet_has_the_papers_counts():
    assert counts(SensorNet()) == (5_533, 1_732_620)


def test_standardising_once_is_a_batch_norm_in_every_block():
    torch.manual_seed(0)
    network = EffCNet(4, blocks=2).train()
    for parameter in network.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    pictures = torch.randn(8, 3, 16, 16)

    def activate(x, layer):
        return F.leaky_relu(F.batch_norm(x, None, None, layer.weight, layer.bias, training=True), 0.01)

    # The paper's form.
    x = network.stem(pictures)
    for layer in network.body:
        if isinstance(layer, Block):
            spread = layer.depthwise(activate(x, layer.activation))
            grown = layer.pointwise(spread.movedim(1, 3)).movedim(3, 1)
            x = torch.cat([x, F.channel_shuffle(grown, 4)], dim=1)
        else:
            x = F.avg_pool2d(x, 2)
    expected = network.head.linear(activate(x, network.head.activation).mean(dim=(2, 3)))
    torch.testing.assert_close(network(pictures), expected, atol=1e-3, rtol=1e-3)


def test_pruning_takes_the_weakest_half_for_good():
    head = Head(8, 2)
    head.linear.weight.data[:] = torch.tensor([5.0, -1, 6, 2, -7, 3, 8, 4])
    head.prune(progress=0.1)
    assert head.kept.all()
    head.prune(progress=0.5)
    head.linear.weight.data[:, 1] = 100
    head.prune(progress=0.9)
    assert head.kept.tolist() == [1, 0] * 4


def test_concrete_dropout_drops_at_its_rate_and_keeps_the_mean():
    torch.manual_seed(0)
    kept = ConcreteDropout(0.3).eval()(torch.ones(200, 200, 1, 1)).detach()
    assert float((kept < 0.5 / 0.7).float().mean()) == pytest.approx(0.3, abs=0.01)
    assert float(kept.mean()) == pytest.approx(1, abs=0.02)
