"""Quantises a bundle's classifier and trains a SensorNet for it, from unlabelled frames."""

import argparse
import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from tqdm import tqdm

from . import damage, export
from .binary import Forewarn
from .classifier import BATCH, Classifier
from .command import exit_status, say
from .errors import UserError
from .networks import SensorNet
from .recipe import Schedule
from .storage import Checkpoint
from .training import Lesson, train
from .trustnet import entropy

FEWEST_FRAMES = 100
MOST_FRAMES = 1000
RANGE_FRAMES = 64
SCHEDULE = Schedule(epochs=8, batch=16, muon_rate=0.003, adam_rate=0.01, flip=True)
MEAN_WEIGHT = 24
QUIET_SHARE = 0.98
"""Of the clean frames, in the report. `forewarn calibrate` sets the real threshold."""
LEAST_AGREEMENT = 0.95

Trouble = Callable[[float | Tensor, Tensor], Tensor]
"""From a strength, for all pictures or for each, and pictures in 0..1."""


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="forewarn-guard", description=__doc__)
    parser.add_argument("bundle", type=Path, help="what `forewarn bundle` made of the classifier")
    parser.add_argument("--frames", type=Path, required=True, metavar="PATH", help="good pictures or .y4m recordings")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the bundle to write")
    parser.add_argument("--examples", type=int, default=3000, metavar="N", help="for SensorNet; 0 only quantises")
    arguments = parser.parse_args(argv)
    if arguments.examples and not BATCH <= arguments.examples <= 100_000:
        parser.error(f"--examples must be 0, or from {BATCH} to 100000")

    def work() -> None:
        with TemporaryDirectory() as scratch:
            _run(arguments.bundle, arguments.frames, arguments.out, arguments.examples, Path(scratch))

    return exit_status(work)


def _run(bundle: Path, source: Path, out: Path, examples: int, scratch: Path) -> None:
    if out.resolve() == bundle.resolve():
        raise UserError(f"{out}: holds the original classifier, which would be lost; choose another --out")
    forewarn = Forewarn.find()
    frames, _ = forewarn.preprocess(source, "--bundle", bundle.absolute(), "--pixels", "--at-most", str(MOST_FRAMES))
    if len(frames) < FEWEST_FRAMES:
        raise UserError(f"{source}: only {len(frames)} frames; give at least {FEWEST_FRAMES}, of varied scenes")
    out.mkdir(parents=True, exist_ok=True)
    # Neighbouring frames are near copies, so what is held out is one stretch.
    seen, held = frames.tensor_split([len(frames) * 4 // 5])
    print(f"{len(seen)} frames to learn from, and the last {len(held)} to test on")
    torch.manual_seed(0)
    clean, others = seen[torch.randperm(len(seen))[:RANGE_FRAMES]].chunk(2)
    samples = torch.cat([clean, _damaged(others)])

    classifier = original = Classifier.of(bundle)
    kept = {role: bundle / f"{role}.onnx" for role in original.guards}
    if original.is_quantised:
        print("the classifier is quantised already")
    else:
        classifier = original.quantised(samples, scratch / "task.onnx", keep_softmax="modelnet" in kept)
        _report_agreement(original.probabilities(held, forewarn), classifier.probabilities(held, forewarn))
    if examples:
        kept["sensornet"] = scratch / "sensornet.onnx"
        network = _train_sensornet(classifier, seen, examples, forewarn, scratch)
        inputs, bounds = classifier.normalise(samples), classifier.normalise.bounds()
        # Two opinions differ by at most the entropy of two classes.
        onnx.save(export.sensornet(network, inputs, bounds, MEAN_WEIGHT, 2), kept["sensornet"])
        _report_warnings(classifier, kept["sensornet"], held, forewarn)
    classifier.bundle(out, kept, forewarn)
    print(f"wrote {out}; now run `forewarn calibrate {out} --data PATH` on other frames")


def added_entropy(clean: Tensor, damaged: Tensor) -> Tensor:
    """How far damage moves the classifier's probabilities, in nats from 0 to ln 2: their Jensen-Shannon divergence."""
    return (entropy((clean + damaged) / 2) - (entropy(clean) + entropy(damaged)) / 2)[:, None]


def _blur(sigma: float | Tensor, x: Tensor) -> Tensor:
    reach = min(math.ceil(3 * float(torch.as_tensor(sigma).max())), min(x.shape[2:]) - 1)
    axis = torch.arange(-reach, reach + 1)
    kernels = (-(axis**2 + axis[:, None] ** 2) / (2 * sigma**2)).exp().expand(len(x), 1, -1, -1)
    return damage.convolve(x, kernels / kernels.sum(dim=(2, 3), keepdim=True))


def _darkness(gain: float | Tensor, x: Tensor) -> Tensor:
    return damage.gaussian(damage.between(-0.01, 0.02, x).clamp(min=0), gain * x)


def _damaged(pixels: Tensor) -> Tensor:
    """Half gets a camera's commonest troubles, from harmless to ruinous, and half the wide families."""

    def drawn(trouble: Trouble, low: float, high: float) -> damage.Damage:
        return lambda x: trouble(damage.between(math.log(low), math.log(high), x).exp(), x)

    common = [
        drawn(damage.gaussian, 0.01, 0.25),
        drawn(_blur, 0.5, max(min(pixels.shape[2:]) / 28, 2)),
        drawn(_darkness, 0.02, 0.7),
    ]
    kinds = [*damage.FAMILIES, *common * (len(damage.FAMILIES) // len(common))]
    return damage.to_pixels(damage.deal(pixels / 255, kinds, torch.randint(len(kinds), (len(pixels),))))


@torch.no_grad()
def _start_with_edges(layer: nn.Conv2d, inputs: Tensor) -> None:
    """Fine detail is faint beside brightness, and random filters would take most of the training to isolate it."""
    flat, slope, bend = torch.tensor([[1.0, 2, 1], [-1, 0, 1], [-1, 2, -1]])
    pairs = [(flat, flat), (flat, slope), (slope, flat), (flat, bend), (bend, flat), (slope, slope), (bend, bend)]
    filters = torch.stack([torch.outer(down, across).expand(3, 3, 3) for down, across in pairs])
    filters /= F.conv2d(inputs, filters).std(dim=(0, 2, 3)).clamp(min=0.1).view(-1, 1, 1, 1)
    layer.weight[: 2 * len(filters)] = torch.cat([filters, -filters])


def _train_sensornet(classifier: Classifier, frames: Tensor, count: int, forewarn: Forewarn, work: Path) -> SensorNet:
    """A quarter of the examples are clean. The classifier's own answer to a clean frame stands in for its label."""
    origins = torch.randperm(count) % len(frames)
    pixels = frames[origins]
    for batch in tqdm(pixels[count // 4 :].split(BATCH), "damage", mininterval=2, unit="batch"):
        batch.copy_(_damaged(batch))
    clean = classifier.probabilities(frames, forewarn)[origins]
    targets = added_entropy(clean, classifier.probabilities(pixels, forewarn))
    network = SensorNet(stride=1 if min(frames.shape[2:]) < 96 else 2)
    _start_with_edges(network.first, classifier.normalise(pixels[: count // 4][:BATCH]))
    train(network, Lesson(pixels, targets, F.mse_loss, classifier.normalise), SCHEDULE, Checkpoint(work, "sensornet"))
    return network.cpu()


def _report_agreement(exact: Tensor, rounded: Tensor) -> None:
    confidence, labels = exact.max(dim=1)
    same, sure = (labels == rounded.argmax(dim=1)).float(), confidence > 0.5
    print(f"int8 gives the float label on {same.mean():.1%} of them", end="")
    print(f", and on {same[sure].mean():.1%} of the {sure.sum()} with a confidence over 0.5" if sure.any() else "")
    if (same[sure] if sure.any() else same).mean() < LEAST_AGREEMENT:
        say("warning: this classifier quantises badly; consider quantisation-aware training")


def _trials(side: int) -> dict[str, damage.Damage]:
    blurs = [round(max(side * share, least), 1) for share, least in ((0.005, 0.5), (0.012, 0.8), (0.024, 1.2))]
    return {
        **{f"noise {sigma}": partial(damage.gaussian, sigma) for sigma in (0.03, 0.08, 0.15)},
        **{f"blur {sigma} px": partial(_blur, sigma) for sigma in blurs},
        **{f"light {gain:.0%}": partial(_darkness, gain) for gain in (0.5, 0.2, 0.05)},
    }


def _report_warnings(classifier: Classifier, sensornet: Path, frames: Tensor, forewarn: Forewarn) -> None:
    def sense(pixels: Tensor) -> Tensor:
        return forewarn.infer(sensornet, classifier.normalise(pixels)).flatten()

    labels = classifier.probabilities(frames, forewarn).argmax(dim=1)
    limit = sense(frames).quantile(QUIET_SHARE)
    print(f"SensorNet, set to warn on {1 - QUIET_SHARE:.0%} of them when they are clean:")
    print(f"{'damage':14}{'label changes':>14}{'warns':>8}{'warns of the changes':>22}")
    for name, trial in _trials(min(frames.shape[2:])).items():
        pixels = torch.cat([damage.to_pixels(trial(batch / 255)) for batch in frames.split(BATCH)])
        changed, warned = classifier.probabilities(pixels, forewarn).argmax(dim=1) != labels, sense(pixels) > limit
        caught = f"{warned[changed].float().mean():.0%}" if changed.any() else ""
        print(f"{name:14}{changed.float().mean():14.0%}{warned.float().mean():8.0%}{caught:>22}")
