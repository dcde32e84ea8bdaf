"""Trains plain, noise-trained, SAFE and blurring networks alike, and measures them in int8 under noise and FGSM."""

import argparse
import tomllib
from dataclasses import dataclass
from pathlib import Path

import onnx
from torch import Tensor
from torch.nn import functional as F
from torchvision.utils import save_image

from .. import bundling, cifar, data, recipe
from ..binary import Forewarn
from ..command import say
from ..data import Dataset, Pictures
from ..errors import UserError
from ..evaluation.measures import table
from ..networks import SIDE, EffCNet
from ..normalisation import Normalisation
from ..school import School
from . import perturbations
from .perturbations import NOISES

_PLAIN = recipe.Task(
    blocks=14,
    dropout=0,
    epochs=12,
    batch=512,
    muon_rate=0.025,
    adam_rate=0.008,
    weight_decay=0.06,
    sides=[SIDE],
    flip=True,
    shift=2,
)
PLANS = {
    "plain": _PLAIN,
    "noise-trained": _PLAIN.model_copy(update={"noise": 0.1}),
    "SAFE": _PLAIN.model_copy(update={"front": "spiking"}),
    "blur": _PLAIN.model_copy(update={"front": "blur"}),
    "surrogate": _PLAIN.model_copy(update={"seed": 1, "blocks": 6}),
}
"""FGSM sees only the surrogate, a shallower network that has no row."""

EPSILONS = (3, 16)
PAPER = {
    "plain": (91.30, 66.25, 48.41, 37.70, 32.37, 83.50, 47.93),
    "noise-trained": (90.54, 86.36, 71.80, 74.51, 63.84),
    "SAFE": (91.33, 90.68, 88.50, 82.58, 80.83, 87.14, 59.18),
}
"""Table I of Lee et al., for MobileNetV2: top-1 on clean pictures, under `NOISES`, and at `EPSILONS`."""


@dataclass(frozen=True)
class Row:
    forewarn: Forewarn
    model: Path
    normalise: Normalisation

    def top1(self, pictures: Pictures) -> float:
        """In percent."""
        answers = self.forewarn.infer(self.model, self.normalise(pictures.pixels)).flatten(1).argmax(dim=1)
        return 100 * float((answers == pictures.classes).double().mean())


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="CIFAR-10's binary version, unpacked")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for noise.md and filters.png")
    parser.add_argument("--work", type=Path, metavar="DIR", help="for checkpoints and ONNX files (default: OUT.work)")
    parser.add_argument("--bundle", type=Path, action="append", default=[], metavar="DIR", help="a row; repeatable")
    parser.add_argument("--validation", action="store_true", help="leave the test pictures alone: for making choices")


def run(arguments: argparse.Namespace) -> None:
    forewarn, out = Forewarn.find(), arguments.out
    work = arguments.work or Path(f"{out.resolve()}.work")
    dataset = data.read(arguments.data, forewarn)
    clean = dataset.validation if arguments.validation else cifar.test_pictures(arguments.data)
    bundles = {f"`{bundle}`": _bundled(forewarn, bundle, dataset.labels) for bundle in arguments.bundle}
    for folder in (out, work):
        folder.mkdir(parents=True, exist_ok=True)

    networks = {}
    for name, plan in PLANS.items():
        say(f"the {name} network")
        networks[name], _ = School(dataset, work).task(plan)
    surrogate = networks.pop("surrogate")
    _draw(networks["SAFE"].stem.get_buffer("spiking").cpu(), out / "filters.png")
    say("quantising")
    rows = {name: _quantised(forewarn, network, dataset, work / f"{name}.onnx") for name, network in networks.items()}

    say("choosing the levels and attacking the surrogate")
    columns = {"clean": clean} | _noisy(clean, rows["plain"], dataset.validation)
    signs = perturbations.uphill(surrogate, clean, dataset.normalise)
    columns |= {f"FGSM, ε {epsilon}": perturbations.attacked(clean, signs, epsilon) for epsilon in EPSILONS}
    lines = []
    for name, row in (rows | bundles).items():
        say(f"measuring {name}")
        lines.append([name, *_cells([row.top1(pictures) for pictures in columns.values()], PAPER.get(name, ()))])
    report = (
        f"Top-1 on {len(clean.classes):,} clean pictures, then the points lost. In brackets, the paper's.\n\n"
        + table(["network", *columns], lines)
    )
    (out / "noise.md").write_text(report, "utf-8")
    print(report, end="")


def _bundled(forewarn: Forewarn, bundle: Path, labels: list[str]) -> Row:
    forewarn("bench", bundle.absolute(), "--runs", "1")  # refuses a bundle that is not whole
    manifest = tomllib.loads((bundle / "bundle.toml").read_text("utf-8-sig"))
    steps = manifest["preprocessing"]
    if manifest["labels"] != labels or (steps["width"], steps["height"]) != (SIDE, SIDE):
        raise UserError(f"{bundle}: must take {SIDE}x{SIDE} pictures and have the data set's labels, in their order")
    normalise = Normalisation(tuple(steps["mean"]), tuple(steps["std"]), steps.get("channels", "rgb"))
    return Row(forewarn, bundle / "task.onnx", normalise)


def _quantised(forewarn: Forewarn, network: EffCNet, dataset: Dataset, path: Path) -> Row:
    onnx.save(bundling.quantise_effcnet(network.cpu(), dataset, recipe.read().quantisation), path)
    return Row(forewarn, path, dataset.normalise)


def _noisy(clean: Pictures, plain: Row, validation: Pictures) -> dict[str, Pictures]:
    """The paper gives no levels. These cost the plain network, on `validation`, what they cost the paper's."""
    columns, unharmed, (papers, *under_noise) = {}, plain.top1(validation), PAPER["plain"]
    for (name, noise), left in zip(NOISES.items(), under_noise, strict=False):
        level = perturbations.level_for(unharmed - (papers - left), noise, validation, plain.top1)
        columns[f"{name} {level}"] = perturbations.with_noise(noise, level, clean)
    return columns


def _cells(ours: list[float], papers: tuple[float, ...]) -> list[str]:
    def figures(top1: list[float]) -> list[str]:
        return [f"{top1[0] - value:z.1f}" if column else f"{value:.1f}%" for column, value in enumerate(top1)]

    brackets = [f" ({figure})" for figure in figures(list(papers))] + [""] * (len(ours) - len(papers))
    return [figure + bracket for figure, bracket in zip(figures(ours), brackets, strict=True)]


def _draw(filters: Tensor, path: Path) -> None:
    """Mid-grey is a weight of zero."""
    pictures = F.interpolate(filters / filters.abs().max() / 2 + 0.5, scale_factor=16)
    save_image(pictures, path, padding=8, pad_value=1)
