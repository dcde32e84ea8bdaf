"""Data sets and recipes, as users bring them."""

import tomllib
from pathlib import Path

import pytest
import torch
from conftest import LABELS, tinted, write_cifar10

from forewarn_models import data, recipe
from forewarn_models.errors import UserError


def test_cifar10_keeps_its_last_pictures_out_of_training(tmp_path):
    pixels, classes = tinted(250)
    folder = write_cifar10(tmp_path / "cifar", pixels, classes)
    (folder / "batches.meta.txt").write_bytes(b"\xef\xbb\xbfblue\r\n\r\ngreen \r\nred")
    dataset = data.read(folder, forewarn=None)
    assert dataset.labels == LABELS
    assert torch.equal(dataset.training.pixels, pixels[:150])
    assert torch.equal(dataset.validation.pixels, pixels[150:])
    assert torch.equal(dataset.validation.classes, classes[150:])
    deviation, mean = torch.std_mean(dataset.normalise(dataset.training.pixels), dim=(0, 2, 3))
    torch.testing.assert_close((mean, deviation), (torch.zeros(3), torch.ones(3)), atol=0.01, rtol=0)


def test_cifar100_uses_the_fine_labels_and_validates_on_2000(tmp_path):
    records = torch.zeros(21_000, 3074, dtype=torch.uint8)
    records[:, 1] = torch.arange(21_000) % 100
    records.numpy().tofile(tmp_path / "train.bin")
    (tmp_path / "fine_label_names.txt").write_text("\n".join(f"class {number}" for number in range(100)))
    assert data.read(tmp_path, forewarn=None).validation.classes.tolist() == list(range(100)) * 20


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("data_batch_2.bin", b"", "data_batch_2.bin: not a whole number"),
        ("data_batch_2.bin", bytes(5000), "data_batch_2.bin: not a whole number"),
        ("data_batch_2.bin", bytes(3073), "only 161 labelled pictures"),
        ("batches.meta.txt", b"blue\ngreen\n", "classes beyond the 2"),
        ("batches.meta.txt", "blue".encode("utf-16"), "not UTF-8"),
    ],
    ids=["empty", "truncated", "too few", "too few names", "utf-16"],
)
def test_damaged_cifar_is_refused(tmp_path, name, content, message):
    folder = write_cifar10(tmp_path / "cifar", *tinted(200))
    (folder / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        data.read(folder, forewarn=None)


def test_each_class_folder_gives_its_last_pictures_to_validation_and_unknowns_are_set_apart(tmp_path, forewarn):
    pixels, classes = tinted(240)
    data.write_class_folders(tmp_path, pixels[:230], [LABELS[index] for index in classes[:230]])
    data.write_class_folders(tmp_path, pixels[230:], ["Unknown"] * 10)
    (tmp_path / "red/broken.JPG").touch()
    (tmp_path / "red/Thumbs.db").touch()
    (tmp_path / "green").rename(tmp_path / "green ")
    dataset = data.read(tmp_path, forewarn)
    assert dataset.labels == LABELS
    assert sorted(name.split("/")[1] for name in dataset.validation_names) == [f"{n:06}.png" for n in range(130, 230)]
    assert (len(dataset.training.pixels), len(dataset.validation.pixels), len(dataset.unknown)) == (130, 100, 10)
    truth = {picture.numpy().tobytes(): int(index) for picture, index in zip(pixels[:230], classes, strict=False)}
    for split in (dataset.training, dataset.validation):
        assert set(split.classes.tolist()) == {0, 1, 2}
        assert [truth.pop(picture.numpy().tobytes()) for picture in split.pixels] == split.classes.tolist()


def test_pictures_without_classes_are_refused(tmp_path, forewarn):
    data.write_class_folders(tmp_path, tinted(3)[0], ["cat"] * 3)
    for folder in (tmp_path, tmp_path / "cat"):
        with pytest.raises(UserError, match="folder named for its class"):
            data.read(folder, forewarn)


def test_a_recipe_changes_only_its_keys(tmp_path):
    (tmp_path / "recipe.toml").write_bytes(b"\xef\xbb\xbf[task]\r\n\r\nepochs = 200\r\n")
    expected = recipe.read().model_dump()
    expected["task"]["epochs"] = 200
    assert recipe.read(tmp_path / "recipe.toml").model_dump() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[task]\nepoch = 3", "'task.epoch'"),
        (b"[Task]\nepochs = 3", "'Task'"),
        (b"task = 3", "'task'"),
        (b"task.epochs = nan", "'task.epochs'"),
        (b"task.sides = [64]", "'task.sides.0'"),
        (b"[task", "must be TOML"),
        ("[task]".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_recipe_is_refused_by_key(tmp_path, content, message):
    (tmp_path / "recipe.toml").write_bytes(content)
    with pytest.raises(UserError, match=message):
        recipe.read(tmp_path / "recipe.toml")


@pytest.mark.parametrize("base", [None, "folders"])
@pytest.mark.parametrize("name", recipe.NAMED)
def test_a_named_recipe_applies_all_its_keys(name, base):
    plan = recipe.read(Path(name), base).model_dump()
    for table, keys in tomllib.loads(recipe.NAMED[name].read_text()).items():
        assert keys.items() <= plan[table].items()


def test_a_recipe_for_folders_is_changed_in_the_same_way(tmp_path):
    (tmp_path / "recipe.toml").write_text("task.epochs = 200")
    expected = recipe.read(recipe.NAMED["folders"]).model_dump()
    expected["task"]["epochs"] = 200
    assert recipe.read(tmp_path / "recipe.toml", "folders").model_dump() == expected
    assert expected["task"]["batch"] != recipe.read().task.batch


def test_a_key_that_a_modelnet_without_outliers_would_ignore_is_refused(tmp_path):
    (tmp_path / "recipe.toml").write_text("[modelnet]\noutliers = 0\nfrom_task = false")
    with pytest.raises(UserError, match=r"'modelnet'.*copies the teacher"):
        recipe.read(tmp_path / "recipe.toml")
