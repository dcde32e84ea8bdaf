import pytest
import torch

from forewarn_models import data, recipe, trustnet
from forewarn_models.binary import Forewarn

LABELS = ["blue", "green", "red"]

TINY_RECIPE = """
task = { blocks = 1, epochs = 8, batch = 10, sides = [8, 16, 32], dropout = 0.05 }
teacher = { epochs = 0.5, batch = 10, samples = 2 }
sensornet = { pictures = 64, crisp = 0.25, epochs = 2, batch = 16 }
modelnet = { pictures = 96, epochs = 3, batch = 16, muon_rate = 0.003 }
quantisation = { pictures = 64 }
"""


def tinted(count, seed=0):
    """Blotchy pictures whose class is their strongest colour."""
    torch.manual_seed(seed)
    classes = torch.arange(count) % 3
    pixels = torch.nn.functional.interpolate(torch.rand(count, 3, 8, 8), 32, mode="bilinear") * 160
    pixels[torch.arange(count), 2 - classes] += 80
    return pixels.to(torch.uint8), classes


def write_cifar10(folder, pixels, classes):
    folder.mkdir()
    records = torch.cat([classes[:, None].to(torch.uint8), pixels.flatten(1)], dim=1)
    for number, batch in enumerate(records.tensor_split(5), 1):
        batch.numpy().tofile(folder / f"data_batch_{number}.bin")
    (folder / "batches.meta.txt").write_text("\n".join(LABELS) + "\n\n")
    return folder


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """Tiny networks gain nothing from more, and on a busy machine threads wait for each other."""
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def forewarn():
    return Forewarn.find()


@pytest.fixture(scope="session")
def dataset():
    pictures = data.Pictures(*tinted(300))
    return data.Dataset(LABELS, pictures[:200], pictures[200:], pictures.pixels[:0])


@pytest.fixture(scope="session")
def recipe_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("recipe") / "tiny.toml"
    path.write_text(TINY_RECIPE)
    return path


@pytest.fixture(scope="session")
def plan(recipe_file):
    return recipe.read(recipe_file)


@pytest.fixture(scope="session")
def networks(dataset, plan, tmp_path_factory):
    return trustnet.train_all(dataset, plan, tmp_path_factory.mktemp("work"))
