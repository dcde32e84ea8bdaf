from pathlib import Path

import pytest
import torch
from conftest import tinted, write_cifar10
from torch import nn
from torch.nn import functional as F

from forewarn_models import bundling
from forewarn_models.data import Pictures
from forewarn_models.robustness import cli, noise, perturbations
from forewarn_models.team import DEVICE


@pytest.mark.parametrize(
    ("name", "deviation", "skew"),
    [("Gaussian", 0.1, 0), ("Wald", 0.1, 3), ("Poisson", 0.1 * 0.5**0.5, 50**-0.5), ("salt and pepper", 0.025**0.5, 0)],
)
def test_each_noise_has_the_moments_of_its_distribution(name, deviation, skew):
    torch.manual_seed(0)
    errors = perturbations.NOISES[name](0.1, torch.full((100, 3, 32, 32), 0.5)) - 0.5
    assert float(errors.mean()) == pytest.approx(0, abs=0.002)
    assert float(errors.std()) == pytest.approx(deviation, rel=0.02)
    assert float((errors / deviation).pow(3).mean()) == pytest.approx(skew, rel=0.05, abs=0.03)


def test_the_level_is_where_the_measure_falls_to_the_mark():
    grey = Pictures(torch.full((100, 3, 32, 32), 128, dtype=torch.uint8), torch.zeros(100))
    level = perturbations.level_for(
        0.8, perturbations.salt_and_pepper, grey, lambda pictures: float((pictures.pixels == 128).float().mean())
    )
    assert level == pytest.approx(0.2, abs=0.003)


def test_fgsm_steps_along_the_sign_of_the_losss_gradient(dataset):
    torch.manual_seed(0)
    network, pictures = nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 32, 3)), dataset.validation
    pixels = pictures.pixels.float().requires_grad_()
    F.cross_entropy(network(dataset.normalise(pixels)), pictures.classes).backward()
    expected = (pixels + 16 * pixels.grad.sign()).clamp(0, 255)
    signs = perturbations.uphill(network.to(DEVICE), pictures, dataset.normalise)
    attacked = perturbations.attacked(pictures, signs, 16)
    assert (attacked.pixels == expected).float().mean() > 0.99  # the rest is bfloat16's rounding


def test_the_command_fills_the_table(networks, dataset, plan, forewarn, tmp_path, monkeypatch, capsys):
    for name, task in noise.PLANS.items():
        monkeypatch.setitem(noise.PLANS, name, task.model_copy(update={"blocks": 1, "epochs": 8, "batch": 16}))
    folder, bundle, out = write_cifar10(tmp_path / "data", *tinted(200)), tmp_path / "bundle", tmp_path / "out"
    models = bundling.quantise(networks, dataset, plan.quantisation)
    bundling.make_bundle(models, dataset, plan.calibration, forewarn, bundle)
    command = ["noise", str(folder), "--out", str(out), "--validation", "--bundle"]

    assert cli.main([*command, str(bundle)]) == 0
    rows = [line.strip("| ").split(" | ") for line in (out / "noise.md").read_text().splitlines()[4:]]
    assert [row[0] for row in rows] == ["plain", "noise-trained", "SAFE", "blur", f"`{bundle}`"]
    assert all(len(row) == 8 and float(row[1].split("%")[0]) > 80 for row in rows)
    assert rows[2][5].endswith("(10.5)")
    assert (out / "filters.png").stat().st_size

    assert cli.main([*command, str(Path(__file__).parents[1] / "bundles/cifar10")]) == 1
    assert "the data set's labels" in capsys.readouterr().err
