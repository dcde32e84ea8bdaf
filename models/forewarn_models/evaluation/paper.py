"""Figure 10 and Table III of Lee et al."""

import json
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from .. import plots
from ..damage import gaussian, to_pixels
from ..data import Pictures
from ..networks import counts
from ..weights import Networks
from . import kinds
from .judge import Judge
from .measures import Scores, table

SWEEPS: dict[str, tuple[Callable[[float, Tensor], Tensor], list[float]]] = {
    "noise, deviation": (gaussian, [0, 0.025, 0.05, 0.075, 0.1, 0.125, 0.15]),
    "rotation, degrees": (kinds.rotation, [0, 10, 20, 30, 40, 50, 60]),
}
SAMPLES = 5


def figure(judge: Judge, known: Pictures, teacher: Callable[[Tensor], Scores], out: Path) -> str:
    """Draws accuracy and the uncertainties against each damage, and returns their correlation with the teacher's."""
    torch.manual_seed(0)
    rows = []
    with plots.panels(out / "figure10.svg", 3, 2) as axes:
        for (name, (kind, levels)), (top1, means, agreement) in zip(SWEEPS.items(), (axes[:3], axes[3:]), strict=True):
            pixels = torch.cat([to_pixels(kind(level, known.pixels / 255)) for level in levels])
            verdicts, taught = judge.pictures(pixels, known.classes.repeat(len(levels))), teacher(pixels)

            def by_level(values: np.ndarray, count: int = len(levels)) -> Scores:
                return values.reshape(count, -1).mean(axis=1)

            top1.plot(levels, 100 * by_level(verdicts.right), ".-", color="black")
            top1.set(xlabel=name, ylabel="top-1, %", ylim=(0, 100))
            means.plot(levels, by_level(taught), ".-", color="grey", label="teacher")
            for student, values in (
                ("SensorNet", verdicts.sensor_uncertainty),
                ("ModelNet", verdicts.model_uncertainty),
            ):
                means.plot(levels, by_level(values), ".-", label=student)
                agreement.plot(by_level(taught), by_level(values), ".-")
                pairs = ((by_level(values), by_level(taught)), (values, taught))
                rows.append([name.split(",")[0], student, *(f"{np.corrcoef(*pair)[0, 1]:.2f}" for pair in pairs)])
            means.set(xlabel=name, ylabel="mean uncertainty, nats", ylim=0)
            means.legend()
            agreement.set(xlabel="the teacher's, nats", ylabel="the student's, nats", xlim=0, ylim=0)
    return table(["damage", "network", "correlation with the teacher, by level", "by picture"], rows)


def costs(judge: Judge, networks: Networks) -> str:
    """The teacher never runs in the engine, so its time is the task net's, multiplied."""
    columns = {}
    for role in ("sensornet", "modelnet", "task"):
        timing = json.loads(judge.forewarn("bench", judge.bundle / f"{role}.onnx", "--threads", "1", "--json"))
        columns[role] = (*counts(getattr(networks, role)), timing["timings"][0]["p50_ms"])
    parameters, products, time = columns["task"]
    columns[f"{SAMPLES} Monte Carlo passes, multiplied"] = (parameters, SAMPLES * products, SAMPLES * time)
    rows = [[name, f"{p:,}", f"{macs / 1e6:.2f}", f"{ms:.3f}"] for name, (p, macs, ms) in columns.items()]
    return table(["network", "parameters", "M multiply-accumulates", "median ms, one thread"], rows)
