"""Checks that the x86-64 binary and the aarch64 one give the same events, times aside, on generated frames."""

import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image

FRAMES = 24
TIMES = {"latency_ms", "captured_monotonic_us", "captured_unix_us", "monotonic_us", "unix_us"}


def scene(index: int, width: int, height: int) -> Image.Image:
    """Coloured blotches, noisier with each frame."""
    random = np.random.default_rng(index)
    blotches = Image.fromarray(random.integers(0, 256, (5, 6, 3), np.uint8)).resize((width, height))
    noisy = np.asarray(blotches) + random.normal(0, 3 * index, (height, width, 3))
    return Image.fromarray(noisy.clip(0, 255).astype(np.uint8))


def sources(folder: Path) -> list[list[str | Path]]:
    """Writes pictures, a stream and raw frames, and gives the arguments that read each."""
    pictures, stream, raw = folder / "pictures", folder / "stream.y4m", folder / "frames.yuyv"
    pictures.mkdir()
    with stream.open("wb") as planar, raw.open("wb") as packed:
        planar.write(b"YUV4MPEG2 W150 H90 F30:1 C420jpeg\n")
        for index in range(FRAMES):
            scene(index, 20 + 6 * index, 32).save(pictures / f"{index:02}.{['png', 'jpg', 'webp'][index % 3]}")
            y, u, v = np.asarray(scene(index, 150, 90).convert("YCbCr")).transpose(2, 0, 1)
            planar.write(b"FRAME\n" + y.tobytes() + u[::2, ::2].tobytes() + v[::2, ::2].tobytes())
            packed.write(np.stack([y[:, ::2], u[:, ::2], y[:, 1::2], v[:, ::2]], axis=-1).tobytes())
    return [[pictures], [stream], [raw, "--size", "150x90", "--format", "yuyv"]]


def events(command: list[str], source: list[str | Path]) -> list[dict[str, Any]]:
    """Kind by kind, since how `early` events interleave with other frames' verdicts is a matter of time too."""
    output = subprocess.check_output([*command, "run", "--json", "--source", *source])
    timeless = [{key: event[key] for key in event.keys() - TIMES} for event in map(json.loads, output.splitlines())]
    return sorted(timeless, key=lambda event: (event["event"], event["frame"] if event["event"] == "early" else 0))


def check_replay(board: list[str], desk: list[str], source: list[str | Path], folder: Path) -> None:
    """A flight recording made on one architecture gives the other its verdicts, to the last digit."""
    flown = events(board, [*source, "--flight-recorder", folder])
    [recording] = folder.iterdir()
    flown, replayed = (
        [event | {"camera": None, "valid_for_ms": None} for event in run if event["event"] == "verdict"]
        for run in (flown, events(desk, [recording]))
    )
    if flown != replayed:
        sys.exit(f"The replay differs.\non the board: {flown}\nat the desk: {replayed}")
    print(f"a flight recording: the same {len(flown)} verdicts")


def main(native: str, aarch64: str) -> None:
    emulated = ["qemu-aarch64", "-cpu", "cortex-a53", aarch64]
    with TemporaryDirectory() as folder:
        for source in sources(Path(folder)):
            here, there = events([native], source), events(emulated, source)
            confidences = [event["confidence"] for event in here if event["event"] == "verdict"]
            if len(confidences) != FRAMES or len(set(confidences)) < FRAMES // 2:
                sys.exit(f"{source[0]}: expected {FRAMES} varied verdicts, and got the confidences {confidences}")
            for ours, theirs in zip(here, there, strict=True):
                if ours != theirs:
                    sys.exit(f"The architectures differ.\nx86-64:  {ours}\naarch64: {theirs}")
            print(f"{Path(source[0]).name}: the same {len(here)} events")
        check_replay(emulated, [native], source, Path(folder, "flight"))


if __name__ == "__main__":
    main(*sys.argv[1:])
