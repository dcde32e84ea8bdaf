"""Pictures as a camera would send them: enlarged, shaking a little, with sensor noise, as YUV 4:2:0 video."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from ..damage import Damage
from ..data import Pictures
from . import kinds
from .judge import Judge, Verdicts
from .measures import percent, table

LINES = 480
RATE = 30
SHAKE = 8
"""The furthest that the view wanders, in pixels."""
SENSOR_NOISE = 3
"""In levels of 255."""
ONSET = RATE
"""A damaged scene has so many good frames, and then as many damaged ones."""
STEADY = 3 * RATE
"""The frames of a good scene that count."""
LEAD_IN = RATE // 2
"""Those before them, which the last scene's warnings may still hold back."""
HOLD = "unsettled"
"""The reason that a stream's earlier frames give."""

# BT.601, limited range.
_TO_YUV = torch.tensor([[65.481, 128.553, 24.966], [-37.797, -74.203, 112.0], [112.0, -93.786, -18.214]])
_BLACK = torch.tensor([16.0, 128, 128]).view(3, 1, 1)


def report(judge: Judge, known: Pictures, scenes: int) -> str:
    """Each picture as one frame; then `scenes` good scenes, and half as many with each damage."""
    direct, filmed = judge.pictures(known.pixels, known.classes), _film(judge, known, 1)
    alarmed = np.array([bool(reasons - {HOLD}) for reasons in filmed.reasons])
    paths = [
        ["as files", percent(direct.right), percent(~direct.reliable[direct.right])],
        ["as video", percent(filmed.right), percent(alarmed[filmed.right])],
    ]

    good = known[torch.from_numpy(direct.right)][:scenes]
    steady = _film(judge, good, LEAD_IN + STEADY).reliable.reshape(-1, LEAD_IN + STEADY)[:, LEAD_IN:]
    episodes = (steady[:, :-1] & ~steady[:, 1:]).sum()
    feel = [
        ["share of the time `reliable`", percent(steady)],
        ["scenes that are never `reliable`", percent(~steady.any(axis=1))],
        ["false episodes an hour, within scenes", f"{episodes * 3600 * RATE / steady.size:.0f} ({episodes} seen)"],
    ]

    onsets = [[name, *_onset(_film(judge, good[: scenes // 2], ONSET, kind))] for name, kind in kinds.CAMERA.items()]
    return "\n".join(
        [
            table(["clean pictures", "top-1", "false alarms"], paths),
            table([f"{len(good.classes)} good scenes of {STEADY // RATE} s", "value"], feel),
            table(
                ["damage", "top-1", "scenes warned of", "frames to the warning, median / most", "wrong and `reliable`"],
                onsets,
            ),
        ]
    )


def _onset(verdicts: Verdicts) -> list[str]:
    """Delays count the scenes that were reliable until the damage; 1 is its first frame."""
    right, reliable = (flags.reshape(-1, 2 * ONSET) for flags in (verdicts.right, verdicts.reliable))
    warnings = ~reliable[reliable[:, ONSET - 1], ONSET:]
    delays = warnings.argmax(axis=1)[warnings.any(axis=1)] + 1
    spread = f"{np.median(delays):.0f} / {delays.max()}" if len(delays) else ""
    return [
        percent(right[:, ONSET:]),
        f"{len(delays)} of {len(warnings)}",
        spread,
        percent((reliable & ~right)[:, ONSET:]),
    ]


def _film(judge: Judge, pictures: Pictures, frames: int, damage: Damage | None = None) -> Verdicts:
    """A scene of so many `frames` for each picture, and with `damage` as many again."""
    torch.manual_seed(0)
    classes = pictures.classes.repeat_interleave(frames * (2 if damage else 1))
    return judge.video(video(pictures.pixels, frames, damage), classes)


def video(pixels: Tensor, frames: int, damage: Damage | None) -> Iterator[bytes]:
    random, size = np.random.default_rng(0), LINES * LINES * 3 // 2
    grain = random.normal(0, SENSOR_NOISE, 4 * size).round().astype(np.int16)
    yield f"YUV4MPEG2 W{LINES} H{LINES} F{RATE}:1 C420jpeg\n".encode()
    for picture in pixels.split(1):
        scene = F.pad(F.interpolate(picture / 255, LINES, mode="bicubic"), [SHAKE] * 4, mode="reflect").clamp(0, 1)
        corner = np.full(2, SHAKE // 2)
        for view in [scene, damage(scene)] if damage else [scene]:
            luma, chroma = _planes(view[0])
            for _ in range(frames):
                (y, x), half = corner, LINES // 2
                planes = luma[2 * y : 2 * y + LINES, 2 * x : 2 * x + LINES], chroma[:, y : y + half, x : x + half]
                frame = np.concatenate(planes, axis=None) + grain[random.integers(3 * size) :][:size]
                yield b"FRAME\n" + frame.clip(0, 255).astype(np.uint8).tobytes()
                corner = (corner + random.integers(-1, 2, 2)).clip(0, SHAKE)


def _planes(rgb: Tensor) -> tuple[NDArray[np.int16], NDArray[np.int16]]:
    yuv = torch.einsum("oi,ihw->ohw", _TO_YUV, rgb.clamp(0, 1)) + _BLACK
    return yuv[0].round().short().numpy(), F.avg_pool2d(yuv[1:], 2).round().short().numpy()
