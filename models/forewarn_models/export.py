"""Walks a trained network into a quantised ONNX graph.

`samples` are normalised pictures to take ranges from, and `bounds` hold every input there can be.
"""

import math
from functools import partial

import onnx
import torch
from torch import Tensor, nn

from .folding import FoldedBlock, FoldedHead, FoldedHybrid, fold
from .fronts import wire
from .networks import EffCNet, SensorNet
from .qdq import Bounds, Graph, Value


@torch.no_grad()
def effcnet(network: EffCNet, samples: Tensor, bounds: Bounds, mean_weight: float, keep_leak: bool) -> onnx.ModelProto:
    graph = Graph(mean_weight)
    stem, *body, head = fold(network)
    picture = graph.input(samples, bounds)
    if isinstance(stem, FoldedHybrid):
        pieces = wire([partial(graph.counts, **vars(counter)) for counter in stem.counters()], picture)
    else:
        assert isinstance(stem, nn.Conv2d)
        pieces = [graph.convolution(picture, stem.weight, _bias(stem))]
    for layer in body:
        if isinstance(layer, FoldedBlock):
            x = graph.activation(graph.concatenate(pieces), layer.activation.weight, layer.activation.bias, keep_leak)
            x = graph.depthwise(x, layer.depthwise.weight, _bias(layer.depthwise))
            pieces.append(graph.convolution(x, layer.pointwise.weight, _bias(layer.pointwise)))
        else:
            pieces = [graph.average_pool(graph.concatenate(pieces))]
    assert isinstance(head, FoldedHead)
    # `risk` reads the length of the last features, so they keep their proportions and the pruned ones are zero.
    gain, bias = (parameter * head.kept for parameter in (head.activation.weight, head.activation.bias))
    x = graph.global_average(graph.activation(graph.concatenate(pieces), gain, bias, keep_leak=True, stretch=False))
    return graph.output(x, head.linear.weight, head.linear.bias, "logits", None)


@torch.no_grad()
def sensornet(network: SensorNet, samples: Tensor, bounds: Bounds, mean_weight: float, classes: int) -> onnx.ModelProto:
    """The output saturates at the ends of an entropy's range."""
    graph = Graph(mean_weight)

    def convolve(x: Value, layer: nn.Conv2d) -> Value:
        return graph.convolution(x, layer.weight, _bias(layer), relu=True, stride=layer.stride[0])

    x = graph.max_pool(convolve(graph.input(samples, bounds), network.first))
    x = graph.global_average(convolve(convolve(x, network.second), network.third))
    return graph.output(x, network.linear.weight, network.linear.bias, "entropy", (0, math.log(classes)))


def _bias(layer: nn.Conv2d) -> Tensor:
    assert layer.bias is not None
    return layer.bias
