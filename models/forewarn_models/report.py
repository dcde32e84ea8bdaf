"""One page that says how good a bundle trained on class folders is, on the pictures kept out of training."""

import base64
import io
from collections.abc import Sequence
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from sklearn.metrics import confusion_matrix
from torch import Tensor
from torchvision.transforms.v2.functional import to_pil_image

from . import plots
from .binary import Forewarn
from .damage import to_pixels
from .data import Dataset
from .evaluation import kinds
from .evaluation.judge import Judge, Verdicts
from .evaluation.measures import errors_by_coverage, percent

MOST_PICTURES_DAMAGED = 300
MOST_MISTAKES = 16
MOST_NAMED_CLASSES = 20

_HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>forewarn report</title>
<style>
body { font: 15px/1.4 sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
img { max-width: 100% }
th, td { padding: .1rem .8rem; text-align: right }
th:first-child, td:first-child { text-align: left }
figure { display: inline-block; width: 13.5rem; margin: .5rem; vertical-align: top; overflow-wrap: anywhere }
figure img { width: 96px; image-rendering: pixelated }
</style>
"""


def write(bundle: Path, data: Dataset, answers: Tensor, calibration: str, forewarn: Forewarn) -> Path:
    """`answers` are the bundle's classes for the validation pictures, and `calibration` is what `calibrate` printed."""
    judge, known = Judge(forewarn, bundle.absolute(), data.labels), data.validation
    clean = judge.pictures(known.pixels, known.classes)
    torch.manual_seed(0)
    some = known[torch.randperm(len(known.classes))[:MOST_PICTURES_DAMAGED]]
    damaged = {
        name: judge.pictures(to_pixels(kind(some.pixels / 255)), some.classes) for name, kind in kinds.STREAM.items()
    }
    sections = [
        f"<h1>{escape(bundle.resolve().name)}</h1>",
        f"<p>Of {len(answers)} pictures that were kept out of training, <b>{percent(clean.right)}</b> get the right "
        f"label. {percent(clean.reliable)} are called reliable, and <b>{percent(clean.right[clean.reliable]) or 'none'}"
        "</b> of those are right. The thresholds were fitted to the same pictures, so go by the held-out rate of false "
        f"alarms:</p><pre>{escape(calibration)}</pre>",
        _plots(data, answers, clean, damaged),
        "<h2>Classes</h2>",
        _classes(data, clean),
        "<h2>The mistakes that it is surest of</h2><p>As the networks see them. Is each in the right folder?",
        _mistakes(data, answers, clean),
    ]
    path = bundle / "report.html"
    path.write_text(_HEAD + "\n".join(sections) + "\n", "utf-8", "replace")
    return path


def _plots(data: Dataset, answers: Tensor, clean: Verdicts, damaged: dict[str, Verdicts]) -> str:
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "plots.png")
        with plots.panels(path, 3) as (confusion, coverage, bars):
            numbers = range(len(data.labels))
            confusion.imshow(confusion_matrix(data.validation.classes, answers, labels=numbers), cmap="Blues")
            confusion.set(title="which class is taken for which", xlabel="label", ylabel="folder")
            if len(numbers) <= MOST_NAMED_CLASSES:
                names = [label[:14] for label in data.labels]
                confusion.set_xticks(numbers, names, rotation=90)
                confusion.set_yticks(numbers, names)

            believed = np.linspace(0, 100, len(answers) + 1)[1:]
            coverage.plot(believed, 100 * errors_by_coverage(clean.risk, clean.right))
            coverage.set(title="believing the least risky first", ylim=0)
            coverage.set(xlabel="labels believed, %", ylabel="wrong among them, %")

            parts, left = {"clean": clean, **damaged}, np.zeros(1 + len(damaged))
            for label, colour, is_so in (
                ("wrong, reliable", "tab:red", lambda v: v.reliable & ~v.right),
                ("warned of", "lightgrey", lambda v: ~v.reliable),
                ("right, reliable", "tab:blue", lambda v: v.reliable & v.right),
            ):
                widths = np.array([100 * is_so(part).mean() for part in parts.values()])
                bars.barh(list(parts), widths, left=left, color=colour, label=label)
                left += widths
            bars.invert_yaxis()
            bars.set(title="under damage, % of pictures")
            bars.legend(loc="upper right", bbox_to_anchor=(1, -0.08), ncols=3, handlelength=0.7, columnspacing=0.8)
        return _image(path.read_bytes(), "confusion between classes, errors against labels believed, and damage")


def _classes(data: Dataset, clean: Verdicts) -> str:
    def row(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}" for cell in cells)

    rows = [row("th", ["class", "trained on", "tested on", "right", "reliable", "right among the reliable"])]
    for number, label in enumerate(data.labels):
        own, trained = clean[(data.validation.classes == number).numpy()], int((data.training.classes == number).sum())
        shares = map(percent, (own.right, own.reliable, own.right[own.reliable]))
        rows.append(row("td", [label, trained, len(own.right), *shares]))
    return "<table>" + "\n".join(rows) + "</table>"


def _mistakes(data: Dataset, answers: Tensor, clean: Verdicts) -> str:
    figures = []
    for index in [index for index in clean.risk.argsort().tolist() if not clean.right[index]][:MOST_MISTAKES]:
        to_pil_image(data.validation.pixels[index]).save(png := io.BytesIO(), "PNG")
        verdict = f"{'reliable' if clean.reliable[index] else 'warned of'}, risk {clean.risk[index]:.2f}"
        caption = f"{escape(data.validation_names[index])}<br>taken for <b>{escape(data.labels[answers[index]])}</b>"
        figures.append(f"<figure>{_image(png.getvalue(), '')}<figcaption>{caption}<br>{verdict}</figcaption></figure>")
    return "<div>" + ("\n".join(figures) or "There are none.") + "</div>"


def _image(png: bytes, description: str) -> str:
    return f'<img alt="{description}" src="data:image/png;base64,{base64.b64encode(png).decode()}">'
