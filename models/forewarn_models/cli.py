"""Trains EffCNet, SensorNet and ModelNet, quantises them, and writes a calibrated forewarn bundle.

If it is stopped, run the same command again: it carries on from its last checkpoint.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from . import bundling, cifar, data, recipe, report, team, trustnet
from .binary import Forewarn
from .command import exit_status, say
from .errors import UserError

SHIPPED_WEIGHTS = {"plain": "weights/cifar10.pt", "spiking": "weights/cifar10-safe.pt"}
"""By front, from `models/`."""


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="forewarn-train", description=__doc__)
    parser.add_argument("data", type=Path, help="CIFAR's binary version, unpacked, or a folder of class folders")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the bundle to write")
    parser.add_argument("--work", type=Path, metavar="DIR", help="for checkpoints and weights.pt (default: OUT.work)")
    parser.add_argument("--recipe", type=Path, metavar="FILE", help="TOML with changes, `long`, `paper` or `safe`")
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--start-from", type=Path, metavar="FILE", help="the weights.pt of an earlier run")
    start.add_argument("--from-scratch", action="store_true", help="train class folders as CIFAR is trained")
    parser.add_argument("--unknown", type=Path, metavar="DIR", help="CIFAR-100, as unknown objects to calibrate on")
    arguments = parser.parse_args(argv)
    return exit_status(lambda: _run(arguments), keeps_checkpoints=True)


def _run(arguments: argparse.Namespace) -> None:
    # Whatever can be refused is refused before the hours of training.
    out, work = arguments.out, arguments.work or Path(f"{arguments.out.resolve()}.work")
    is_cifar = bool(data.cifar_layout(arguments.data))
    fine_tunes = not (is_cifar or arguments.from_scratch)
    plan = recipe.read(arguments.recipe, "folders" if fine_tunes else None)
    forewarn = Forewarn.find()
    dataset = data.read(arguments.data, forewarn)
    if arguments.unknown:
        dataset = replace(dataset, unknown=cifar.unknown_objects(arguments.unknown, for_test=False))
    start = arguments.start_from or (_shipped_weights(plan) if fine_tunes else None)
    for folder in (out, work):
        folder.mkdir(parents=True, exist_ok=True)

    validation = dataset.validation
    say(
        f"{len(dataset.labels)} classes, {len(dataset.training.classes)} pictures to train on and "
        f"{len(validation.classes)} to calibrate on; training on the {team.DEVICE.type} with checkpoints in {work}"
    )
    with team.joined():
        networks = trustnet.train_all(dataset, plan, work, start)
    if not team.LEADS:
        return
    networks.save(dataset.labels, work / "weights.pt")
    say("quantising")
    models = bundling.quantise(networks, dataset, plan.quantisation)
    say("calibrating")
    calibration = bundling.make_bundle(models, dataset, plan.calibration, forewarn, out)
    print(calibration, end="")
    answers = forewarn.infer(out / "task.onnx", dataset.normalise(validation.pixels)).flatten(1).argmax(dim=1)
    print(f"{out}: int8 top-1 is {(answers == validation.classes).float().mean():.2%} on the validation pictures")
    if not is_cifar:
        print(f"{report.write(out, dataset, answers, calibration, forewarn)}: the report")


def _shipped_weights(plan: recipe.Recipe) -> Path | None:
    """None for networks of another shape."""
    name = SHIPPED_WEIGHTS.get(plan.task.front)
    if not name or plan.task.blocks != recipe.read().task.blocks:
        say("no shipped weights have this task.blocks and task.front, so training starts from scratch")
        return None
    if not (path := Path(__file__).parents[1] / name).exists():
        raise UserError(f"{path}: not found; give --start-from the source's models/{name}")
    return path
