"""Reads CIFAR's binary version or a folder of class folders, and sets the validation pictures aside."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from .binary import Forewarn, Record
from .errors import UserError
from .networks import SIDE
from .normalisation import Normalisation

UNKNOWN = "unknown"
"""The class folder of things that have no label. They are never trained on, and count towards `risk`."""

FEWEST_VALIDATION = 100  # what `forewarn calibrate` asks for
MOST_VALIDATION = 2000

# The file of class names, the training files, and the label bytes before each picture. The last label byte counts.
CIFAR_LAYOUTS = [
    ("batches.meta.txt", [f"data_batch_{number}.bin" for number in range(1, 6)], 1),
    ("fine_label_names.txt", ["train.bin"], 2),
]


@dataclass(frozen=True)
class Pictures:
    pixels: Tensor
    """8-bit RGB, [pictures, 3, SIDE, SIDE]."""
    classes: Tensor

    def __getitem__(self, index: slice | Tensor) -> "Pictures":
        return Pictures(self.pixels[index], self.classes[index])


@dataclass(frozen=True)
class Dataset:
    labels: list[str]
    training: Pictures
    validation: Pictures
    unknown: Tensor
    validation_names: list[str] = field(default_factory=list)
    """The validation pictures' files, if they have any."""

    @cached_property
    def normalise(self) -> Normalisation:
        """By the training pixels' mean and deviation in each channel."""
        levels, means, deviations = torch.arange(256) / 255, [], []
        for channel in self.training.pixels.unbind(dim=1):
            shares = channel.flatten().bincount(minlength=256) / channel.numel()
            mean = float(shares @ levels)
            means.append(round(mean, 3))
            deviations.append(max(round(float(shares @ (levels - mean) ** 2) ** 0.5, 3), 0.01))
        return Normalisation(tuple(means), tuple(deviations))

    def digest(self) -> str:
        """Names what training depends on."""
        digest = hashlib.sha256(repr(self.labels).encode())
        for array in (self.training.pixels, self.training.classes):
            digest.update(array.contiguous().numpy().data)
        return digest.hexdigest()


def read(folder: Path, forewarn: Forewarn) -> Dataset:
    """The validation pictures are the last tenth, within the limits above: of CIFAR's, or of each class folder."""
    if not folder.is_dir():
        raise UserError(
            f"{folder}: no such folder; give CIFAR's binary version, unpacked, or a folder of class folders"
        )
    if not (layout := cifar_layout(folder)):
        return _read_class_folders(folder, forewarn)
    names, batches, label_bytes = layout
    labels, pictures = read_cifar(folder / names, [folder / batch for batch in batches], label_bytes)
    held = _validation_count(folder, len(pictures.classes))
    return Dataset(labels, pictures[:-held], pictures[-held:], pictures.pixels[:0])


def cifar_layout(folder: Path) -> tuple[str, list[str], int] | None:
    """None for class folders."""
    return next((it for it in CIFAR_LAYOUTS if (folder / it[0]).exists() or (folder / it[1][0]).exists()), None)


def write_class_folders(folder: Path, pixels: Tensor, names: list[str]) -> None:
    for number, (picture, name) in enumerate(zip(pixels, names, strict=True)):
        (folder / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture.permute(1, 2, 0).numpy()).save(folder / name / f"{number:06}.png")


def read_cifar(names: Path, batches: list[Path], label_bytes: int) -> tuple[list[str], Pictures]:
    try:
        labels = [line.strip() for line in names.read_text("utf-8-sig").splitlines() if line.strip()]
    except UnicodeDecodeError as error:
        raise UserError(f"{names}: not UTF-8 text; unpack the data set again") from error
    size, tables = label_bytes + 3 * SIDE * SIDE, []
    for batch in batches:
        content = np.fromfile(batch, np.uint8)
        if not len(content) or len(content) % size:
            raise UserError(f"{batch}: not a whole number of {size}-byte records; unpack the data set again")
        if content[label_bytes - 1 :: size].max() >= len(labels):
            raise UserError(f"{batch}: has classes beyond the {len(labels)} in {names.name}; unpack the data set again")
        tables.append(torch.from_numpy(content).view(-1, size))
    records = torch.cat(tables)
    return labels, Pictures(records[:, label_bytes:].reshape(-1, 3, SIDE, SIDE), records[:, label_bytes - 1].long())


def _read_class_folders(folder: Path, forewarn: Forewarn) -> Dataset:
    """Neighbours by name or in a recording are often near copies, so each class is cut in one place only."""
    pixels, rows = forewarn.preprocess(folder, "--size", f"{SIDE}x{SIDE}")
    # A bundle's labels have no spaces around them.
    names = [row["class"] and row["class"].strip() for row in rows]
    labels = sorted({name for name in names if name and name.lower() != UNKNOWN})
    if None in names or len(labels) < 2:
        raise UserError(f"{folder}: put every picture in a folder named for its class, and give two classes or more")
    index = {label: number for number, label in enumerate(labels)}
    pictures = Pictures(pixels, torch.tensor([index.get(name, -1) for name in names]))

    members = [(pictures.classes == number).nonzero().flatten() for number in range(len(labels))]
    places = torch.cat([torch.arange(len(group)) / len(group) for group in members])
    order = torch.cat(members)[places.argsort(stable=True)]
    held = _validation_count(folder, len(order))
    training = order[:-held][torch.randperm(len(order) - held, generator=torch.Generator().manual_seed(0))]
    validation = order[-held:].sort().values
    files = [_name(rows[row]) for row in validation.tolist()]
    return Dataset(labels, pictures[training], pictures[validation], pixels[pictures.classes < 0], files)


def _validation_count(folder: Path, count: int) -> int:
    if count < 2 * FEWEST_VALIDATION:
        raise UserError(f"{folder}: only {count} labelled pictures; at least {2 * FEWEST_VALIDATION} are needed")
    return min(max(count // 10, FEWEST_VALIDATION), MOST_VALIDATION)


def _name(row: Record) -> str:
    return f"{row['class']}/{Path(row['file']).name}" + (f", frame {row['frame']}" if "frame" in row else "")
