"""Finds the weights that a network is most sensitive to, and measures what it gains when they alone are exact in a
memory with device variation (Lee et al., III and Figure 6).
"""

import argparse
from pathlib import Path
from statistics import fmean, stdev

import torch
from matplotlib.axes import Axes
from torch import Tensor

from .. import cifar, data, plots, storage, weights
from ..binary import Forewarn
from ..errors import UserError
from ..evaluation.measures import table
from ..folding import fold
from . import hessian, variation
from .memory import Memory
from .variation import Curves, Results

DIAGONAL_PICTURES = 1024
MOST_EIGENPAIRS = 200
MOST_DRAWS = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, help="what the network was trained on: CIFAR's binary version, or class folders")
    add("--weights", type=Path, required=True, metavar="FILE", help="a weights.pt from forewarn-train")
    add("--out", type=Path, required=True, metavar="DIR", help="for sensitivity.pt, figure6.svg and protection.md")
    add("--percent", type=float, default=2, metavar="P", help="of the weights, to protect (default: %(default)s)")
    add("--exact-biases", action="store_true", help="vary only filters and matrices, and no bias or gain")
    for option, default, meaning in (
        ("--eigenpairs", 12, "of the Hessian"),
        ("--hessian-pictures", 128, "training pictures behind them"),
        ("--draws", 5, "simulated devices"),
        ("--pictures", 1000, "to measure each on"),
    ):
        add(option, type=int, default=default, metavar="N", help=f"{meaning} (default: {default})")
    add("--validation", action="store_true", help="leave CIFAR-10's test pictures alone: for making choices")


def run(arguments: argparse.Namespace) -> None:
    _check(arguments)
    saved, dataset = weights.read(arguments.weights), data.read(arguments.data, Forewarn.find())
    if saved.labels != dataset.labels:
        raise UserError(f"{arguments.weights}: has other labels than {arguments.data}; give the data it was trained on")
    memory = Memory(fold(saved.networks().task), arguments.exact_biases)
    tests = not arguments.validation and (arguments.data / "test_batch.bin").exists()
    shown = _some(cifar.test_pictures(arguments.data) if tests else dataset.validation, arguments.pictures)
    arguments.out.mkdir(parents=True, exist_ok=True)

    path, sizes = arguments.out / "sensitivity.pt", (arguments.eigenpairs, arguments.hessian_pictures)
    origin = (saved.digest, dataset.digest(), arguments.exact_biases, *sizes)
    kept = storage.load(path) if path.exists() else None
    if not (isinstance(kept, dict) and kept.get("origin") == origin):
        found = {"weights": memory.weights, **scores(memory, dataset, *sizes)}
        kept = {"origin": origin, **{name: memory.by_name(vector.cpu()) for name, vector in found.items()}}
        storage.save(kept, path)

    devices = variation.Devices(memory, dataset.normalise(shown.pixels), shown.classes, arguments.draws)
    ranked = {name: memory.joined(kept[name]) for name in ("sensitivity", "diagonal")}
    results = variation.compare(devices, ranked, arguments.percent / 100, len(dataset.labels))
    text = (
        f"{int(memory.weights.count_nonzero()):,} weights vary, unless protected. Top-1 is in percent of "
        f"{len(shown.classes):,} {'test' if tests else 'validation'} pictures, as the mean and deviation of "
        f"{arguments.draws} devices.\n{report(results, arguments.out / 'figure6.svg')}"
    )
    (arguments.out / "protection.md").write_text(text, "utf-8")
    print(text, end="")


def scores(memory: Memory, dataset: data.Dataset, eigenpairs: int, pictures: int) -> dict[str, Tensor]:
    """The paper's sensitivity, and the same with the Hessian's whole diagonal in place of its eigenpairs' part."""
    few, many = dataset.training[:pictures], dataset.training[: max(pictures, DIAGONAL_PICTURES)]
    pairs = hessian.eigenpairs(memory, dataset.normalise(few.pixels), few.classes, eigenpairs)
    return {
        "sensitivity": hessian.sensitivity(memory.weights, *pairs),
        "diagonal": hessian.diagonal(memory, dataset.normalise(many.pixels)) * memory.weights.square(),
    }


def report(results: Results, figure: Path) -> str:
    """Draws the figure, and returns its numbers in Markdown."""
    last, share = max(results.by_level["unprotected"]), min(results.by_share["sensitivity"])
    with plots.panels(figure, 2) as (left, right):
        for axes, curves in ((left, results.by_level), (right, results.by_share)):
            _draw(axes, curves)
            axes.axhline(results.exact, color="black", linestyle=":", linewidth=0.8, label="no variation")
        left.set(title=f"{_percent(share)} protected", xlabel="variation, % of each weight")
        left.legend(loc="lower left")
        right.set(title=f"{_percent(last)} variation", xlabel="weights protected, %")
    lost = results.exact - fmean(results.by_level["sensitivity"][last])
    return (
        f"Without variation it is {results.exact:.1f}. At {_percent(last)} variation the unprotected network has "
        f"{'' if results.collapsed else 'not '}collapsed, and with {_percent(share)} protected by sensitivity it "
        f"loses {lost:.1f} points.\n\n"
        f"{_table(f'variation, with {_percent(share)} protected', results.by_level)}\n"
        f"{_table(f'protected, at {_percent(last)} variation', results.by_share)}"
    )


def _check(arguments: argparse.Namespace) -> None:
    for option, valid, expected in (
        ("--percent", 0 < arguments.percent <= 100, "above 0 and at most 100"),
        ("--eigenpairs", 1 <= arguments.eigenpairs <= MOST_EIGENPAIRS, f"from 1 to {MOST_EIGENPAIRS}"),
        ("--draws", 2 <= arguments.draws <= MOST_DRAWS, f"from 2 to {MOST_DRAWS}"),
        ("--hessian-pictures", arguments.hessian_pictures > 0, "at least 1"),
        ("--pictures", arguments.pictures > 0, "at least 1"),
    ):
        if not valid:
            raise UserError(f"{option} must be {expected}")


def _some(pictures: data.Pictures, count: int) -> data.Pictures:
    """At random, since the validation pictures of class folders lie class by class."""
    return pictures[torch.randperm(len(pictures.classes), generator=torch.Generator().manual_seed(0))[:count]]


def _draw(axes: Axes, curves: Curves) -> None:
    """The mean, in a band from the worst device to the best."""
    for name, points in curves.items():
        across, draws = [100 * x for x in points], points.values()
        (line,) = axes.plot(across, [*map(fmean, draws)], ".-", label=name)
        axes.fill_between(across, [*map(min, draws)], [*map(max, draws)], color=line.get_color(), alpha=0.15, lw=0)
    axes.set(ylabel="top-1, %", xlim=0, ylim=(0, 101))


def _table(corner: str, curves: Curves) -> str:
    rows = [[name, *(f"{fmean(it):.1f} ± {stdev(it):.1f}" for it in curve.values())] for name, curve in curves.items()]
    return table([corner, *map(_percent, curves["sensitivity"])], rows)


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
