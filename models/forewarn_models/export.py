"""Walks a trained network into a quantised ONNX graph.

`samples` are normalised pictures to take ranges from, and `bounds` hold every input there can be.
"""

import math

import onnx
import torch
from torch import Tensor, nn

from .fronts import Hybrid
from .networks import LEAK, Activation, Block, EffCNet, SensorNet, Transition
from .qdq import Bounds, Graph, Value


@torch.no_grad()
def effcnet(network: EffCNet, samples: Tensor, bounds: Bounds, mean_weight: float, keep_leak: bool) -> onnx.ModelProto:
    graph = Graph(mean_weight)

    def standardised(x: Value, weight: Tensor, bias: Tensor | float, standardise: nn.BatchNorm2d) -> Value:
        gain, shift = _affine(standardise)
        return graph.convolution(x, weight * gain.view(-1, 1, 1, 1), bias * gain + shift)

    def activated(layer: Activation, keep_leak: bool) -> Value:
        x = graph.concatenate(pieces)
        gain, shift = torch.ones_like(layer.bias), torch.zeros_like(layer.bias)
        gain[: len(owed_gain)], shift[: len(owed_shift)] = owed_gain, owed_shift
        return graph.activation(x, layer.weight * gain, layer.weight * shift + layer.bias, LEAK, keep_leak)

    # Counts and pools have no weights to fold their standardising into, so their channels' readers apply it.
    picture, stem = graph.input(samples, bounds), network.stem
    if isinstance(stem, Hybrid):
        pieces = [graph.counts(picture, *counter) for counter in stem.counters()]
        owed_gain, owed_shift = _affine(network.standardise)
    else:
        pieces = [standardised(picture, stem.weight, 0, network.standardise)]
        owed_gain, owed_shift = torch.ones(0), torch.zeros(0)
    for layer in network.body:
        if isinstance(layer, Block):
            x = graph.depthwise(activated(layer.activation, keep_leak), layer.depthwise.weight, _bias(layer.depthwise))
            pieces.append(standardised(x, *layer.permuted_pointwise(), layer.standardise))
        elif isinstance(layer, Transition):
            pieces = [graph.average_pool(graph.concatenate(pieces))]
            gain, shift = _affine(layer.standardise)
            shift[: len(owed_shift)] += gain[: len(owed_gain)] * owed_shift
            gain[: len(owed_gain)] *= owed_gain
            owed_gain, owed_shift = gain, shift
    x = graph.global_average(activated(network.head.activation, keep_leak=True))
    return graph.output(x, network.head.pruned_weight(), network.head.linear.bias, "logits", None)


@torch.no_grad()
def sensornet(network: SensorNet, samples: Tensor, bounds: Bounds, mean_weight: float, classes: int) -> onnx.ModelProto:
    """The output saturates at the ends of an entropy's range."""
    graph = Graph(mean_weight)

    def convolve(x: Value, layer: nn.Conv2d) -> Value:
        return graph.convolution(x, layer.weight, _bias(layer), relu=True, stride=layer.stride[0])

    x = graph.max_pool(convolve(graph.input(samples, bounds), network.first))
    x = graph.global_average(convolve(convolve(x, network.second), network.third))
    return graph.output(x, network.linear.weight, network.linear.bias, "entropy", (0, math.log(classes)))


def _affine(standardise: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    assert standardise.running_mean is not None and standardise.running_var is not None
    gain = (standardise.running_var + standardise.eps).rsqrt()
    return gain, -standardise.running_mean * gain


def _bias(layer: nn.Conv2d) -> Tensor:
    assert layer.bias is not None
    return layer.bias
