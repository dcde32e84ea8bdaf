"""Files that a kill or a power cut leaves either whole or as they were."""

import hashlib
import os
import time
from pathlib import Path
from typing import Any

import torch

from . import team
from .errors import UserError

CHECKPOINT_SECONDS = 30.0


class Checkpoint:
    """The progress of one stage. Its file is named for all that the stage depends on, so it is never stale."""

    def __init__(self, folder: Path, name: str, *ingredients: object) -> None:
        self.name = name
        self.path = folder / f"{name}-{hashlib.sha256(repr(ingredients).encode()).hexdigest()[:12]}.pt"
        self._saved_at = time.monotonic()

    def then(self, name: str, *ingredients: object) -> "Checkpoint":
        """The checkpoint of a stage that builds on this one."""
        return Checkpoint(self.path.parent, name, self.path.name, *ingredients)

    def load(self) -> Any:
        """The whole team reads it before the leader writes it again."""
        value = load(self.path) if self.path.exists() else None
        team.wait()
        return value

    def is_due(self, final: bool) -> bool:
        return team.LEADS and (final or time.monotonic() - self._saved_at >= CHECKPOINT_SECONDS)

    def save(self, value: object) -> None:
        save(value, self.path)
        self._saved_at = time.monotonic()


def save(value: object, path: Path) -> None:
    partial = path.with_suffix(".partial")
    with partial.open("wb") as file:
        torch.save(value, file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def load(path: Path) -> Any:
    """Reads tensors and plain values only, so a file cannot run code."""
    with path.open("rb") as file:
        try:
            return torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # PyTorch has no one type for a file it cannot read
            raise UserError(f"{path}: damaged, or not written by forewarn-train; delete or replace it") from error
