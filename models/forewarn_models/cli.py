"""Trains EffCNet, SensorNet and ModelNet, quantises them, and writes a calibrated forewarn bundle.

If it is stopped, run the same command again: it carries on from its last checkpoint.
"""

import argparse
import ctypes
import platform
import sys
from collections.abc import Sequence
from pathlib import Path

from . import bundling, data, recipe, team, trustnet
from .binary import Forewarn
from .errors import UserError


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="forewarn-train", description=__doc__)
    parser.add_argument("data", type=Path, help="CIFAR's binary version, unpacked, or a folder of class folders")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="the bundle to write")
    parser.add_argument("--work", type=Path, metavar="DIR", help="for checkpoints and weights.pt (default: OUT.work)")
    parser.add_argument("--recipe", type=Path, metavar="FILE", help="TOML with changes to the default, or `paper`")
    parser.add_argument("--start-from", type=Path, metavar="FILE", help="the weights.pt of an earlier run")
    arguments = parser.parse_args(argv)
    work = arguments.work or Path(f"{arguments.out.resolve()}.work")
    try:
        _run(arguments.data, arguments.out, work, arguments.recipe, arguments.start_from)
    except (UserError, OSError) as error:
        _say(f"error: {error}")
        return 1
    except KeyboardInterrupt:
        _say("stopped; the same command carries on from the last checkpoint")
        return 130
    return 0


def _run(source: Path, out: Path, work: Path, changes: Path | None, start: Path | None) -> None:
    # Whatever can be refused is refused before the hours of training.
    plan = recipe.read(changes)
    forewarn = Forewarn.find()
    dataset = data.read(source, forewarn)
    for folder in (out, work):
        folder.mkdir(parents=True, exist_ok=True)

    validation = dataset.validation
    _say(
        f"{len(dataset.labels)} classes, {len(dataset.training.classes)} pictures to train on and "
        f"{len(validation.classes)} to calibrate on; training on the {team.DEVICE.type} with checkpoints in {work}"
    )
    _keep_freed_memory()
    with team.joined():
        networks = trustnet.train_all(dataset, plan, work, start)
    if not team.LEADS:
        return
    networks.save(dataset.labels, work / "weights.pt")
    _say("quantising")
    models = bundling.quantise(networks, dataset, plan.quantisation)
    _say("calibrating")
    print(bundling.make_bundle(models, dataset, forewarn, out), end="")
    answers = forewarn.infer(out / "task.onnx", dataset.normalise(validation.pixels)).flatten(1).argmax(dim=1)
    print(f"{out}: int8 top-1 is {(answers == validation.classes).float().mean():.2%} on the validation pictures")


def _say(line: str) -> None:
    print(line, file=sys.stderr)


def _keep_freed_memory() -> None:
    """glibc hands each large tensor back to the kernel, and every step would fault gigabytes in again."""
    trim_threshold, mmap_max = -1, -4  # M_TRIM_THRESHOLD and M_MMAP_MAX in malloc.h
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(trim_threshold, -1)
        ctypes.CDLL(None).mallopt(mmap_max, 0)
