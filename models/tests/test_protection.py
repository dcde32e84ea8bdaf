"""Weight protection: its mathematics against a Hessian written out in full, and the whole command."""

import pytest
import torch
from conftest import LABELS, tinted, write_cifar10
from torch import nn
from torch.nn import functional as F

from forewarn_models import data, storage
from forewarn_models.folding import fold
from forewarn_models.networks import EffCNet
from forewarn_models.robustness import hessian, variation
from forewarn_models.robustness.cli import main
from forewarn_models.robustness.memory import Memory
from forewarn_models.team import DEVICE


@pytest.fixture(scope="module")
def tiny():
    """A network of 72 weights, ten pictures, and its Hessian from a second writing of the network, in doubles."""
    torch.manual_seed(0)
    layers = [nn.Conv2d(3, 4, 1), nn.LeakyReLU(0.1), nn.Conv2d(4, 4, 3, groups=4, bias=False), nn.LeakyReLU(0.1)]
    network = nn.Sequential(*layers, nn.Flatten(), nn.Linear(4, 4))
    inputs, classes = 3 * torch.randn(10, 3, 3, 3), torch.randint(4, (10,))

    def loss(weights):
        mix, bias, filters, matrix, last = weights.split([12, 4, 36, 16, 4])
        x = F.leaky_relu(mix.view(4, 3) @ inputs.double().flatten(2) + bias[:, None], 0.1)
        x = F.leaky_relu((x * filters.view(4, 9)).sum(dim=2), 0.1)
        return F.cross_entropy(x @ matrix.view(4, 4).T + last, classes)

    memory = Memory(network)
    return memory, inputs, classes, torch.autograd.functional.hessian(loss, memory.weights.cpu().double()).float()


def test_eigenpairs_and_sensitivity_are_those_of_the_exact_hessian(tiny):
    memory, inputs, classes, exact = tiny
    values, columns = torch.linalg.eigh(exact)
    leading = values.abs().argsort(descending=True)[:8]
    assert values[leading].min() < 0 < values[leading].max()

    found, vectors = hessian.eigenpairs(memory, inputs, classes, 8, tolerance=1e-5)
    torch.testing.assert_close(found.cpu(), values[leading], rtol=2e-3, atol=0)
    assert (vectors.cpu() @ columns[:, leading]).diagonal().abs().min() > 0.999
    expected = sum(values[i].abs() * columns[:, i] ** 2 for i in leading) * memory.weights.cpu() ** 2
    torch.testing.assert_close(
        hessian.sensitivity(memory.weights, found, vectors).cpu(), expected, rtol=0.02, atol=1e-5
    )


def test_the_diagonal_tends_to_the_exact_one(tiny):
    memory, inputs, _, exact = tiny
    estimate = hessian.diagonal(memory, inputs.repeat(600, 1, 1, 1))
    torch.testing.assert_close(estimate.cpu(), exact.diagonal(), rtol=0.25, atol=1e-6)


@pytest.mark.parametrize(("front", "stem"), [("plain", 16 * (27 + 1)), ("blur", 6 * 75 + 3 * 6 + 8 * 75 + 8 * 147)])
def test_folding_keeps_the_answers_and_leaves_no_weight_out_of_memory(front, stem):
    torch.manual_seed(0)
    network, inputs = EffCNet(3, 2, front=front).eval(), torch.randn(2, 3, 8, 8)
    for name, values in network.state_dict().items():
        if "activation" in name or "running" in name:
            values.uniform_(0.5, 1.5)
    network.head.prune(1)
    memory = Memory(fold(network))
    torch.testing.assert_close(memory.logits(memory.weights, inputs).cpu(), network(inputs), rtol=1e-3, atol=1e-3)
    assert sum(values.numel() for name, values in memory.by_name(memory.weights).items() if "stem" in name) == stem
    pruned = memory.by_name(memory.weights)["head.linear.weight"] == 0
    assert pruned.float().mean() == 0.5
    product = memory.by_name(hessian.product(memory, inputs, torch.arange(2), memory.weights))
    assert all(values.any() for values in product.values()) and not product["head.linear.weight"][pruned].any()


def test_variation_is_in_proportion_and_spares_exactly_the_protected(monkeypatch):
    torch.manual_seed(0)
    layer = nn.Linear(100, 100, bias=False)
    layer.weight.data[:, :50] = 0
    devices, seen = variation.Devices(Memory(layer), torch.ones(0), torch.ones(0), 2), []
    monkeypatch.setattr(devices, "top1_of", seen.append)
    weights = devices.memory.weights
    devices.top1(0.3, variation.foremost(weights, torch.arange(10_000, device=DEVICE), 0.02))

    assert len(seen) == 2 and not seen[0].equal(seen[1])
    for varied in seen:
        ratios = (varied / weights)[weights != 0]
        assert (ratios[-100:] == 1).all() and (ratios[:-100] != 1).all()
        assert [float(it) for it in torch.std_mean(ratios[:-100])] == pytest.approx([0.3, 1], abs=0.02)


@pytest.fixture
def command(tmp_path, networks, monkeypatch):
    monkeypatch.setattr(variation, "LEVELS", (0.05, 2.0))
    monkeypatch.setattr(variation, "SHARES", (1.0,))
    networks.save(LABELS, tmp_path / "weights.pt")
    options = f"--weights {tmp_path}/weights.pt --out {tmp_path}/out --eigenpairs 2 --hessian-pictures 4 --pictures 30"
    return lambda source, *more: main(["protect", str(source), *options.split(), "--draws", "3", *more])


def test_class_folders_give_the_figure_and_sensitivities_that_are_kept(tmp_path, command, monkeypatch, capsys):
    pixels, classes = tinted(201)
    data.write_class_folders(tmp_path / "pictures", pixels, [LABELS[index] for index in classes])
    assert command(tmp_path / "pictures") == 0
    text = capsys.readouterr().out
    assert text == (tmp_path / "out/protection.md").read_text() and "30 validation pictures" in text
    exact = float(text.split("Without variation it is ")[1].split(". ")[0])
    rows = [line.strip("| ").split(" | ") for line in text.splitlines() if "±" in line]
    assert rows[4][0] == "unprotected" and float(rows[4][2].split()[0]) < 60 < 80 < exact
    assert [row[-1] for row in rows[5:]] == [f"{exact} ± 0.0"] * 4
    assert "magnitude" in (tmp_path / "out/figure6.svg").read_text()
    assert storage.load(tmp_path / "out/sensitivity.pt")["sensitivity"]["stem.weight"].shape == (16, 3, 3, 3)

    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(hessian, "eigenpairs", stop)
    assert command(tmp_path / "pictures") == 0 and capsys.readouterr().out == text
    assert command(tmp_path / "pictures", "--exact-biases") == 130


@pytest.mark.parametrize("options", ["", "--percent nan", "--eigenpairs 0", "--draws 1", "--pictures 0"])
def test_other_labels_and_senseless_numbers_are_refused_in_one_line(tmp_path, command, capsys, options):
    folder = write_cifar10(tmp_path / "cifar", *tinted(200))
    (folder / "batches.meta.txt").write_text("a\nb\nc\n")
    assert command(folder, *options.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert (options.split()[0] if options else "other labels") in line
    assert not (tmp_path / "out").exists()
