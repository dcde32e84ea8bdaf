"""Measures a CIFAR-10 bundle from the events of `forewarn run`: accuracy, the mixed stream, TrustNet's figure and
table, and the camera path. Prints tables, and leaves them with the plots in a folder.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from torch import Tensor

from .. import cifar, command, data, weights
from ..binary import Forewarn
from ..training import sample
from ..trustnet import entropy
from . import camera, paper, stream
from .judge import Judge

PARTS = ("top-1", "stream", "paper", "camera")
SCENES = 100


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="forewarn-evaluate", description=__doc__)
    parser.add_argument("data", type=Path, help="CIFAR-10's binary version, unpacked")
    parser.add_argument("--unknown", type=Path, required=True, metavar="DIR", help="CIFAR-100's binary version")
    parser.add_argument("--bundle", type=Path, required=True, metavar="DIR")
    parser.add_argument("--weights", type=Path, required=True, metavar="FILE", help="the bundle's weights.pt")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for report.md and the plots")
    parser.add_argument("--validation", action="store_true", help="leave the test pictures alone: for making choices")
    parser.add_argument("--only", choices=PARTS, action="append", help="repeatable")
    arguments = parser.parse_args(argv)

    def run() -> None:
        report = ""
        for section in _sections(arguments):
            print(section)
            report += f"{section}\n"
        (arguments.out / "report.md").write_text(report, "utf-8")

    return command.exit_status(run)


def _sections(arguments: argparse.Namespace) -> Iterator[str]:
    forewarn, out, parts = Forewarn.find(), arguments.out, arguments.only or PARTS
    dataset = data.read(arguments.data, forewarn)
    everything = dataset.validation if arguments.validation else cifar.test_pictures(arguments.data)
    known = everything[:3000]
    unknown = cifar.unknown_objects(arguments.unknown, for_test=not arguments.validation)[: len(known.classes)]
    networks = weights.read(arguments.weights).networks()
    judge = Judge(forewarn, arguments.bundle, dataset.labels)
    out.mkdir(parents=True, exist_ok=True)

    def teacher(pixels: Tensor) -> Tensor:
        torch.manual_seed(0)
        return torch.cat([sample(networks.teacher, dataset.normalise(few), paper.SAMPLES) for few in pixels.split(16)])

    if "top-1" in parts:
        right = judge.pictures(everything.pixels, everything.classes).right
        yield f"Top-1 is {right.mean():.2%} on {len(right):,} pictures.\n"
    if "stream" in parts:
        opinions = teacher(known.pixels)
        yield stream.report(judge, known, unknown, (entropy(opinions).numpy(), opinions.argmax(dim=1)), out)
    if "paper" in parts:
        yield paper.figure(judge, known[:300], lambda pixels: entropy(teacher(pixels)).numpy(), out)
        yield paper.costs(judge, networks)
    if "camera" in parts:
        yield camera.report(judge, known, SCENES)
