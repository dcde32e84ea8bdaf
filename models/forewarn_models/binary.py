"""The `forewarn` program, which alone knows how to preprocess, bundle, calibrate and run."""

import json
import os
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from .command import say
from .errors import UserError
from .normalisation import Normalisation

CHECKOUT_BUILD = Path(__file__).parents[2] / "target/release/forewarn"

Record = dict[str, Any]
"""One line of JSON."""


@dataclass(frozen=True)
class Forewarn:
    program: str

    @classmethod
    def find(cls) -> Self:
        """The program that $FOREWARN names, or else this checkout's, or else the one on the PATH."""
        wanted = os.environ.get("FOREWARN") or (str(CHECKOUT_BUILD) if CHECKOUT_BUILD.exists() else "forewarn")
        program = shutil.which(wanted)
        if program is None:
            raise UserError(f"{wanted}: no such program; run `cargo build --release`, or set FOREWARN to its path")
        return cls(program)

    def __call__(self, command: str, *arguments: str | Path, partial: bool = False) -> str:
        """Returns the command's output. Its warnings and errors go straight to standard error.

        With `partial`, a command that fails after some output, as for one unreadable picture of many, has succeeded.
        """
        environment = {"RUST_LOG": "error,forewarn=warn", **os.environ}
        line = [self.program, command, *map(str, arguments)]
        result = subprocess.run(line, stdout=subprocess.PIPE, encoding="utf-8", env=environment)
        if result.returncode and not (partial and result.returncode == 1 and result.stdout):
            raise UserError(f"`forewarn {command}` failed; correct what it reports above and run this again")
        if result.returncode:
            say("going on without what could not be read")
        return result.stdout

    def preprocess(self, path: Path, *options: str | Path) -> tuple[Tensor, list[Record]]:
        """The 8-bit pixels that the daemon would see, [pictures, 3, height, width], and each picture's row.

        `options` give their size. Unreadable pictures are named on standard error, and left out.
        """
        with TemporaryDirectory() as scratch:
            output = Path(scratch, "pixels.npy")
            rows = self("preprocess", path.absolute(), *options, "--output", output, partial=True)
            pixels = torch.from_numpy(np.load(output)).permute(0, 3, 1, 2).contiguous()
        return pixels, [json.loads(row) for row in rows.split("\n") if row]

    def bundle(
        self, out: Path, networks: Mapping[str, Path], labels: list[str], normalise: Normalisation, *options: str
    ) -> None:
        """`networks` has an ONNX file for `task`, and perhaps for `sensornet` and `modelnet`."""
        guards = [f"--{role}={path.absolute()}" for role, path in networks.items() if role != "task"]
        mean, deviation = (",".join(map(str, values)) for values in (normalise.mean, normalise.deviation))
        with TemporaryDirectory() as scratch:
            names = Path(scratch, "labels.txt")
            names.write_text("\n".join(labels) + "\n", "utf-8")
            steps = ("--mean", mean, "--std", deviation, "--channels", normalise.channels)
            task = networks["task"].absolute()
            self("bundle", task, *guards, "--labels", names, *steps, *options, "--out", out.absolute())

    def infer(self, model: Path, inputs: Tensor) -> Tensor:
        with TemporaryDirectory() as scratch:
            source, output = Path(scratch, "inputs.npy"), Path(scratch, "outputs.npy")
            np.save(source, inputs.contiguous().numpy())
            self("infer", model.absolute(), source, "--output", output)
            return torch.from_numpy(np.load(output))
