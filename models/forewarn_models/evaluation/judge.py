"""Shows a bundle pictures or video, and collects its verdicts."""

import json
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..binary import Forewarn
from ..data import write_class_folders
from ..errors import UserError

NO_CLASS = -1
"""The truth of an unknown object, for which every label is wrong."""


@dataclass(frozen=True)
class Verdicts:
    """A column for each field of the events."""

    right: NDArray[np.bool_]
    reliable: NDArray[np.bool_]
    confidence: NDArray[np.float64]
    risk: NDArray[np.float64]
    sensor_uncertainty: NDArray[np.float64]
    model_uncertainty: NDArray[np.float64]
    reasons: NDArray[np.object_]

    def because(self, reason: str) -> NDArray[np.bool_]:
        return np.array([reason in reasons for reasons in self.reasons], bool)

    def __getitem__(self, index: Any) -> "Verdicts":
        return Verdicts(*(getattr(self, column.name)[index] for column in fields(self)))

    def __add__(self, other: "Verdicts") -> "Verdicts":
        return Verdicts(*(np.concatenate([getattr(part, c.name) for part in (self, other)]) for c in fields(self)))


@dataclass(frozen=True)
class Judge:
    forewarn: Forewarn
    bundle: Path
    labels: list[str]

    def pictures(self, pixels: Tensor, classes: Tensor) -> Verdicts:
        with TemporaryDirectory() as scratch:
            write_class_folders(Path(scratch), pixels, ["."] * len(pixels))
            return self._collect(self.forewarn("run", "--bundle", self.bundle, "--source", scratch, "--json"), classes)

    def video(self, chunks: Iterable[bytes], classes: Tensor) -> Verdicts:
        """`chunks` make a YUV4MPEG2 stream, with a frame for each of the `classes`."""
        line = [self.forewarn.program, "run", "--bundle", str(self.bundle), "--source", "-", "--json"]
        with TemporaryFile("w+") as events:
            with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=events) as process:
                assert process.stdin
                process.stdin.writelines(chunks)
            events.seek(0)
            return self._collect(events.read(), classes)

    def _collect(self, events: str, classes: Tensor) -> Verdicts:
        verdicts = [event for event in map(json.loads, events.splitlines()) if event["event"] == "verdict"]
        numbers = ("confidence", "risk", "sensor_uncertainty", "model_uncertainty")
        if len(verdicts) != len(classes) or any(verdict[name] is None for verdict in verdicts for name in numbers):
            raise UserError(f"{self.bundle}: must have all three networks, and be calibrated with labels")
        answers = torch.tensor([self.labels.index(verdict["label"]) for verdict in verdicts])
        return Verdicts(
            right=(answers == classes).numpy(),
            reasons=np.array([set(verdict["reasons"]) for verdict in verdicts]),
            **{name: np.array([verdict[name] for verdict in verdicts]) for name in ("reliable", *numbers)},
        )
