"""From trained networks to a calibrated bundle."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
import torch
from torch import Tensor

from . import export
from .binary import Forewarn
from .damage import damage
from .data import UNKNOWN, Dataset, write_class_folders
from .networks import EffCNet
from .recipe import Calibration, Quantisation
from .weights import Networks


def quantise(networks: Networks, data: Dataset, recipe: Quantisation) -> dict[str, onnx.ModelProto]:
    samples, bounds = _samples(data, recipe), data.normalise.bounds()
    return {
        "task": quantise_effcnet(networks.task, data, recipe),
        "sensornet": export.sensornet(networks.sensornet, samples, bounds, recipe.mean_weight, len(data.labels)),
        "modelnet": quantise_effcnet(networks.modelnet, data, recipe),
    }


def quantise_effcnet(network: EffCNet, data: Dataset, recipe: Quantisation) -> onnx.ModelProto:
    samples, bounds = _samples(data, recipe), data.normalise.bounds()
    return export.effcnet(network, samples, bounds, recipe.mean_weight, recipe.keep_leak)


def make_bundle(
    models: dict[str, onnx.ModelProto], data: Dataset, recipe: Calibration, forewarn: Forewarn, out: Path
) -> str:
    """Returns the calibration's report. A bundle already in `out` stays until the new one is calibrated."""
    with TemporaryDirectory() as name:
        scratch = Path(name)
        files = {role: scratch / f"{role}.onnx" for role in models}
        for role, model in models.items():
            onnx.save(model, files[role])
        forewarn.bundle(scratch / "bundle", files, data.labels, data.normalise)

        torch.manual_seed(0)
        pixels, names = data.validation.pixels, [data.labels[index] for index in data.validation.classes]
        unknown = data.unknown[: recipe.unknown]
        write_class_folders(scratch / "clean", pixels, names)
        write_class_folders(scratch / "damaged", damage(pixels), names)
        write_class_folders(scratch / "damaged", unknown, [UNKNOWN] * len(unknown))
        folders = "--data", scratch / "clean", "--risk-data", scratch / "damaged"
        report = forewarn("calibrate", scratch / "bundle", *folders, "--false-alarms", str(recipe.false_alarms))
        shutil.copytree(scratch / "bundle", out, dirs_exist_ok=True)
    return report


def _samples(data: Dataset, recipe: Quantisation) -> Tensor:
    """Ranges come from damaged pictures too, so that damage does not saturate the networks that must notice it."""
    torch.manual_seed(0)
    clean, others = data.training.pixels[: recipe.pictures].chunk(2)
    return data.normalise(torch.cat([clean, damage(others)]))
