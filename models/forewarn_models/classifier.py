"""Someone else's ONNX classifier, as a bundle wraps it, and its quantisation by ONNX Runtime."""

import logging
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import onnx
import torch
from onnxruntime import quantization
from torch import Tensor

from .binary import Forewarn
from .errors import UserError
from .normalisation import Normalisation

BATCH = 64
PER_CHANNEL_OPSET = 13


@dataclass(frozen=True)
class Classifier:
    path: Path
    labels: list[str]
    gives_probabilities: bool
    normalise: Normalisation
    fit: str | dict[str, float]
    channels_last: bool
    is_quantised: bool
    guards: list[str]
    """The roles of the bundle's other networks."""

    @classmethod
    def of(cls, bundle: Path) -> Self:
        """The bundle must be one that `forewarn` has opened."""
        manifest = tomllib.loads((bundle / "bundle.toml").read_text("utf-8-sig"))
        steps, graph = manifest["preprocessing"], onnx.load(bundle / "task.onnx").graph
        return cls(
            bundle / "task.onnx",
            manifest["labels"],
            manifest["scores"] == "probabilities",
            Normalisation(tuple(steps["mean"]), tuple(steps["std"]), steps.get("channels", "rgb")),
            steps["fit"],
            channels_last=_input(graph).type.tensor_type.shape.dim[1].dim_value != 3,
            is_quantised=any(node.op_type == "QuantizeLinear" for node in graph.node),
            guards=[role for role in manifest["networks"] if role != "task"],
        )

    def inputs(self, pixels: Tensor) -> Tensor:
        return self.normalise(pixels).permute(0, 2, 3, 1) if self.channels_last else self.normalise(pixels)

    def probabilities(self, pixels: Tensor, forewarn: Forewarn) -> Tensor:
        """As the daemon's engine computes them."""
        scores = torch.cat([forewarn.infer(self.path, self.inputs(part)) for part in pixels.split(4 * BATCH)])
        if not scores.isfinite().all():
            raise UserError(f"{self.path}: its scores are not finite; check the model, its mean and its deviation")
        return scores.flatten(1) if self.gives_probabilities else scores.flatten(1).softmax(dim=1)

    def bundle(self, out: Path, guards: Mapping[str, Path], forewarn: Forewarn) -> None:
        fit = ("--fit", self.fit) if isinstance(self.fit, str) else ("--crop", str(self.fit["centre"]))
        scores = "probabilities" if self.gives_probabilities else "logits"
        forewarn.bundle(out, {"task": self.path, **guards}, self.labels, self.normalise, *fit, "--scores", scores)

    def quantised(self, samples: Tensor, path: Path, keep_softmax: bool) -> Self:
        """An int8 copy at `path`, with ranges from the 8-bit `samples`.

        A last softmax is left to the daemon: in the model it would run in float, and round small probabilities away.
        """
        model = onnx.load(self.path)
        sheds_softmax = self.gives_probabilities and not keep_softmax and _shed_softmax(model.graph)
        feeds = _Feeds(_input(model.graph).name, self.inputs(samples))
        logging.disable(logging.WARNING)  # its advice is about ONNX Runtime's own speed
        try:
            if any(it.domain in ("", "ai.onnx") and it.version < PER_CHANNEL_OPSET for it in model.opset_import):
                model = onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
            onnx.save(model, path)
            quantization.quant_pre_process(path, path, skip_symbolic_shape=True)
            quantization.quantize_static(path, path, feeds, per_channel=True)
        except Exception as error:  # ONNX Runtime has no one type for a model it cannot take
            cause = " ".join(str(error).split())
            raise UserError(f"{self.path}: ONNX Runtime cannot quantise it ({cause}); export it again") from error
        finally:
            logging.disable(logging.NOTSET)
        gives_probabilities = self.gives_probabilities and not sheds_softmax
        return replace(self, path=path, gives_probabilities=gives_probabilities, is_quantised=True)


class _Feeds(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, name: str, inputs: Tensor) -> None:
        self._feeds = ({name: picture.contiguous().numpy()} for picture in inputs.split(1))

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


def _input(graph: onnx.GraphProto) -> onnx.ValueInfoProto:
    """Old exporters list the weights among the inputs."""
    weights = {tensor.name for tensor in graph.initializer}
    return next(port for port in graph.input if port.name not in weights)


def _shed_softmax(graph: onnx.GraphProto) -> bool:
    last = graph.node[-1]
    if last.op_type != "Softmax" or last.output[0] != graph.output[0].name:
        return False
    graph.output[0].name = last.input[0]
    del graph.node[-1]
    return True
