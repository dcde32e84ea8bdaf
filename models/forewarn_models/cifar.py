"""CIFAR's test splits: CIFAR-10's to publish figures on, and CIFAR-100's as objects of no known class."""

from pathlib import Path

from torch import Tensor

from .data import Pictures, read_cifar


def test_pictures(folder: Path) -> Pictures:
    return read_cifar(folder / "batches.meta.txt", [folder / "test_batch.bin"], 1)[1]


def unknown_objects(folder: Path, for_test: bool) -> Tensor:
    """Every fifth class is for calibration and choices, and the others are for the published figures."""
    _, pictures = read_cifar(folder / "fine_label_names.txt", [folder / "test.bin"], 2)
    return pictures.pixels[(pictures.classes % 5 != 0) == for_test]
