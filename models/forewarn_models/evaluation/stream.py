"""The mixed stream: a third clean pictures, a third the same ones damaged, and a third unknown objects."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from .. import plots
from ..damage import Damage, deal, to_pixels
from ..data import Pictures
from . import kinds
from .judge import NO_CLASS, Judge, Verdicts
from .measures import Scores, auroc, calibration, errors_by_coverage, percent, silent_failures, table


def report(judge: Judge, known: Pictures, unknown: Tensor, teacher: tuple[Scores, Tensor], out: Path) -> str:
    """`teacher` holds the Monte Carlo teacher's entropy and label for each known picture."""
    clean = judge.pictures(known.pixels, known.classes)
    strangers = judge.pictures(unknown, torch.full([len(unknown)], NO_CLASS))
    seen, unseen = (_damaged(judge, known, group) for group in (kinds.STREAM, kinds.UNSEEN))
    noisy = _damaged(judge, known, {"noise": kinds.STREAM["noise 0.15"]})["noise"]
    stream, other = (sum(parts.values(), clean + strangers) for parts in (seen, unseen))
    pair, is_stranger = clean + strangers, np.arange(len(clean.right) + len(unknown)) >= len(clean.right)
    _plot({"the stream": stream, "with unseen damage": other}, out / "stream.svg")

    def silent(part: Verdicts) -> list[str]:
        return [percent(silent_failures(score, part.right)) for score in (part.risk, -part.confidence)]

    def ranks(part: Verdicts, should_warn: np.ndarray) -> list[str]:
        return [f"{auroc(score, should_warn):.3f}" for score in (part.risk, -part.confidence)]

    entropy, labels = teacher
    rows = [
        ["silent failures", *silent(stream)],
        ["silent failures with unseen damage", *silent(other)],
        ["unknown objects against clean pictures, AUROC", *ranks(pair, is_stranger)],
        ["wrong against right labels on clean pictures, AUROC", *ranks(clean, ~clean.right)],
        [
            "expected calibration error",
            *(f"{calibration(s, stream.right)[2]:.3f}" for s in (stream.risk, 1 - stream.confidence)),
        ],
    ]
    flags = [
        [
            "the teacher's entropy against the task net's wrong clean labels, AUROC",
            f"{auroc(entropy, ~clean.right):.3f}",
        ],
        ["and against its own", f"{auroc(entropy, (labels != known.classes).numpy()):.3f}"],
        ["SensorNet warns of clean pictures", percent(clean.because("input_degraded"))],
        ["SensorNet warns of noise of deviation 0.15", percent(noisy.because("input_degraded"))],
        ["right clean labels that are not `reliable`", percent(~clean.reliable[clean.right])],
        ["the stream's wrong labels that are `reliable`", percent(stream.reliable[~stream.right])],
        ["the same with unseen damage", percent(other.reliable[~other.right])],
    ]
    parts = {"clean": clean, "unknown objects": strangers, **seen, **{f"{k} (unseen)": v for k, v in unseen.items()}}
    by_kind = [
        [name, *map(percent, (v.right, v.because("input_degraded"), v.reliable, v.right[v.reliable]))]
        for name, v in parts.items()
    ]
    return "\n".join(
        [
            table(["measure", "by `risk`", "by `confidence`"], rows),
            table(["measure", "value"], flags),
            table(["pictures", "top-1", "SensorNet warns", "`reliable`", "top-1 of the reliable"], by_kind),
        ]
    )


def _damaged(judge: Judge, known: Pictures, group: dict[str, Damage]) -> dict[str, Verdicts]:
    """The pictures take the kinds in turn."""
    torch.manual_seed(0)
    turns = torch.arange(len(known.classes)) % len(group)
    verdicts = judge.pictures(to_pixels(deal(known.pixels / 255, list(group.values()), turns)), known.classes)
    return {name: verdicts[turn :: len(group)] for turn, name in enumerate(group)}


def _plot(streams: dict[str, Verdicts], path: Path) -> None:
    with plots.panels(path, len(streams) + 1) as (*curves, diagonal):
        diagonal.plot([0, 1], [0, 1], color="lightgrey")
        for axes, (name, part) in zip(curves, streams.items(), strict=True):
            kept = np.arange(0, len(part.right), max(len(part.right) // 100, 1))[5:]
            for label, score in (("by risk", part.risk), ("by confidence", -part.confidence)):
                axes.plot(100 * kept / len(score), 100 * errors_by_coverage(score, part.right)[kept], label=label)
            axes.axvline(100 / 3, color="lightgrey", zorder=0)
            axes.set(title=name, xlabel="labels believed, %", ylabel="wrong among them, %", ylim=0)
            axes.legend()
            diagonal.plot(*calibration(part.risk, part.right)[:2], ".-", label=name, color=f"C{2 + curves.index(axes)}")
        diagonal.set(title="risk as a probability", xlabel="risk", ylabel="share of wrong labels")
        diagonal.legend()
