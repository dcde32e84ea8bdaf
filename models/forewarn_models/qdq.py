"""Builds a QDQ ONNX graph one layer at a time, quantising each layer as it is added.

Sample pictures flow through the float network and the quantised one side by side. Each layer takes its range from them,
rounds its weights to suit them, and shifts its bias by the mean error that has built up.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor
from torch.nn import functional as F

from . import rounding
from .networks import LEAK

OPSET = 17
IR_VERSION = 8

Bounds = tuple[float, float]


@dataclass(frozen=True)
class Value:
    """A tensor of the graph, and what it is for the sample pictures: [pictures, channels, height, width]."""

    name: str
    exact: Tensor
    """In the float network."""
    rounded: Tensor
    """In the quantised network, on the float network's scale."""
    unit: Tensor
    """The graph holds `rounded / unit`, channel by channel, so that each channel fills the tensor's one range."""


class Graph:
    """Methods take a layer's float parameters and return its output. Convolutions pad by half their window."""

    def __init__(self, mean_weight: float) -> None:
        self._mean_weight = mean_weight
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []

    def input(self, samples: Tensor, bounds: Bounds) -> Value:
        self._inputs.append(helper.make_tensor_value_info("picture", onnx.TensorProto.FLOAT, [1, *samples.shape[1:]]))
        samples = samples.contiguous(memory_format=torch.channels_last)
        return self._quantise(Value("picture", samples, samples, torch.ones(samples.shape[1])), bounds)

    def convolution(self, x: Value, weight: Tensor, bias: Tensor, relu: bool = False, stride: int = 1) -> Value:
        side = weight.shape[2]
        patches = x.rounded.unfold(2, side, stride).unfold(3, side, stride).permute(0, 2, 3, 1, 4, 5)
        units = x.unit.repeat_interleave(side * side)
        covariance = (patches.reshape(-1, len(units)) / units).T.cov()
        integers, scale = rounding.compensated(weight.flatten(1) * units, covariance, self._mean_weight)
        return self._convolve(x, weight, bias, integers, scale, units, relu, stride)

    def counts(self, x: Value, weight: Tensor, bias: float, lowest: int) -> Value:
        """A convolution rounded to the 256 whole numbers from `lowest` up, which is all that quantising it does."""
        side = weight.shape[2]
        integers, scale = rounding.nearest(weight.flatten(1) * x.unit.repeat_interleave(side * side))
        integers, biases = integers.reshape(weight.shape), torch.full_like(scale, bias)
        convolve = partial(F.conv2d, bias=biases, padding=side // 2)
        exact = convolve(x.exact, weight).round().clamp(lowest, lowest + 255)
        rounded = convolve(x.rounded / _channels(x.unit), integers * scale.view(-1, 1, 1, 1))
        inputs: list[str | Tensor] = [x.name, self._weight(integers, scale), biases]
        name = self._node("Conv", inputs, kernel_shape=[side] * 2, pads=[side // 2] * 4)
        return self._quantise(Value(name, exact, rounded, torch.ones_like(scale)), (lowest, lowest + 255))

    def depthwise(self, x: Value, weight: Tensor, bias: Tensor) -> Value:
        units = x.unit[:, None]
        return self._convolve(x, weight, bias, *rounding.single_run(weight.flatten(1) * units), units, relu=False)

    def activation(self, x: Value, gain: Tensor, bias: Tensor, keep_leak: bool, stretch: bool = True) -> Value:
        """A per-channel affine and LeakyReLU. Without `keep_leak` the range starts at zero.

        Without `stretch` the channels keep their proportions, and the small ones use only part of the range.
        """
        exact, rounded = (
            F.leaky_relu_(torch.addcmul(_channels(bias), side, _channels(gain)), LEAK) for side in (x.exact, x.rounded)
        )
        unit = _unit(exact) if stretch else torch.ones_like(gain)
        parameters = [gain * x.unit / unit, bias / unit, torch.zeros_like(bias), torch.ones_like(bias)]
        name = self._node("BatchNormalization", [x.name, *parameters], epsilon=0.0)
        y = Value(self._node("LeakyRelu", [name], alpha=LEAK), exact, rounded, unit)
        return self._quantise(y, None if keep_leak else (0, 1))

    def concatenate(self, pieces: Sequence[Value]) -> Value:
        """Each piece keeps its own scale."""
        if len(pieces) == 1:
            return pieces[0]
        return Value(
            self._node("Concat", [piece.name for piece in pieces], axis=1),
            torch.cat([piece.exact for piece in pieces], dim=1),
            torch.cat([piece.rounded for piece in pieces], dim=1),
            torch.cat([piece.unit for piece in pieces]),
        )

    def average_pool(self, x: Value) -> Value:
        return self._pool(x, partial(F.avg_pool2d, kernel_size=2), "AveragePool", kernel_shape=[2, 2], strides=[2, 2])

    def max_pool(self, x: Value) -> Value:
        return self._pool(x, partial(F.max_pool2d, kernel_size=2), "MaxPool", kernel_shape=[2, 2], strides=[2, 2])

    def global_average(self, x: Value) -> Value:
        return self._pool(x, partial(F.adaptive_avg_pool2d, output_size=1), "GlobalAveragePool")

    def output(self, x: Value, weight: Tensor, bias: Tensor, name: str, bounds: Bounds | None) -> onnx.ModelProto:
        """Ends the graph with a linear layer. Without `bounds`, its range is a little wider than the samples need."""
        integers, scale = rounding.nearest(weight * x.unit)
        exact = F.linear(x.exact.flatten(1), weight, bias)
        bias = (exact - F.linear(x.rounded.flatten(1) / x.unit, integers * scale[:, None])).mean(dim=0)
        inputs: list[str | Tensor] = [self._node("Flatten", [x.name]), self._weight(integers, scale), bias]
        bounds = bounds or (1.1 * float(exact.min()), 1.1 * float(exact.max()))
        self._round_trip(self._node("Gemm", inputs, transB=1), *_grid(bounds))
        self._nodes[-1].output[0] = name
        outputs = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, len(weight)])]
        return helper.make_model(
            helper.make_graph(self._nodes, "forewarn", self._inputs, outputs, self._constants),
            producer_name="forewarn",
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
        )

    def _convolve(
        self,
        x: Value,
        weight: Tensor,
        bias: Tensor,
        integers: Tensor,
        scale: Tensor,
        units: Tensor,
        relu: bool,
        stride: int = 1,
    ) -> Value:
        """`integers * scale` stands for `weight * units`, both with one row for each output channel."""
        side, groups = weight.shape[2], len(x.unit) // weight.shape[1]
        convolve = partial(F.conv2d, stride=stride, padding=side // 2, groups=groups)
        exact = convolve(x.exact, weight, bias)
        rounded = convolve(x.rounded, (integers * scale[:, None] / units).reshape(weight.shape))
        bias = exact.mean(dim=(0, 2, 3)) - rounded.mean(dim=(0, 2, 3))
        rounded += _channels(bias)
        if relu:
            exact, rounded = exact.relu(), rounded.relu()
        unit = _unit(exact)
        inputs: list[str | Tensor] = [x.name, self._weight(integers.reshape(weight.shape), scale / unit), bias / unit]
        name = self._node(
            "Conv", inputs, kernel_shape=[side] * 2, strides=[stride] * 2, pads=[side // 2] * 4, group=groups
        )
        return self._quantise(Value(self._node("Relu", [name]) if relu else name, exact, rounded, unit))

    def _pool(self, x: Value, pool: Callable[[Tensor], Tensor], operator: str, **attributes: Any) -> Value:
        return self._quantise(
            Value(self._node(operator, [x.name], **attributes), pool(x.exact), pool(x.rounded), x.unit)
        )

    def _quantise(self, x: Value, bounds: Bounds | None = None) -> Value:
        if bounds is None:
            low, high = _range(x.exact)
            bounds = float((low / x.unit).min()), float((high / x.unit).max())
        scale, zero = _grid(bounds)
        step = _channels(x.unit * scale)
        rounded = (x.rounded / step).round_().clamp_(-128 - zero, 127 - zero).mul_(step)
        return replace(x, name=self._round_trip(x.name, scale, zero), rounded=rounded)

    def _round_trip(self, name: str, scale: float, zero: int) -> str:
        grid = [self._constant(torch.tensor(scale)), self._constant(torch.tensor(zero, dtype=torch.int8))]
        return self._node("DequantizeLinear", [self._node("QuantizeLinear", [name, *grid]), *grid])

    def _weight(self, integers: Tensor, scale: Tensor) -> str:
        zeros = torch.zeros(len(scale), dtype=torch.int8)
        return self._node("DequantizeLinear", [integers.to(torch.int8), scale, zeros], axis=0)

    def _node(self, operator: str, inputs: Sequence[str | Tensor], **attributes: Any) -> str:
        names = [source if isinstance(source, str) else self._constant(source) for source in inputs]
        output = f"v{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, value: Tensor) -> str:
        self._constants.append(numpy_helper.from_array(value.numpy(), f"c{len(self._constants)}"))
        return self._constants[-1].name


def _channels(values: Tensor) -> Tensor:
    return values.view(-1, 1, 1)


def _range(samples: Tensor) -> tuple[Tensor, Tensor]:
    """Each channel's low and high end. An outlier widens only its own channel, so clipping would lose more."""
    return samples.amin(dim=(0, 2, 3)), samples.amax(dim=(0, 2, 3))


def _unit(samples: Tensor) -> Tensor:
    """Each channel's peak, with a floor: a channel that is silent on the samples may not be silent in the field."""
    low, high = _range(samples)
    peak = torch.maximum(-low, high)
    return peak.clamp(min=float(peak.mean()) / 8 + 1e-6)


def _grid(bounds: Bounds) -> tuple[float, int]:
    """The int8 scale and zero point that cover `bounds` and zero."""
    low, high = min(bounds[0], 0), max(bounds[1], 1e-6)
    scale = (high - low) / 255
    return scale, round(-128 - low / scale)
