import dataclasses
import itertools
import math
from pathlib import Path

import pytest
import torch
from conftest import LABELS

from forewarn_models import recipe, storage, training, trustnet, weights
from forewarn_models.errors import UserError


class Killed(BaseException):
    pass


def changed(plan, table, **keys):
    return plan.model_copy(update={table: getattr(plan, table).model_copy(update=keys)})


@pytest.fixture
def brief(plan):
    return changed(plan, "task", epochs=1.5)


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    """A GPU's sums are not repeatable to the bit."""
    monkeypatch.setattr(training, "DEVICE", torch.device("cpu"))


def test_the_networks_learn(networks, dataset):
    inputs = dataset.normalise(dataset.validation.pixels)
    for network in (networks.task, networks.modelnet):
        assert (network(inputs).argmax(dim=1) == dataset.validation.classes).float().mean() > 0.95
        assert network.head.kept.mean() == 0.5


def test_a_run_killed_again_and_again_while_saving_ends_the_same(dataset, brief, tmp_path, monkeypatch):
    (tmp_path / "calm").mkdir()
    expected = trustnet.train_all(dataset, brief, tmp_path / "calm")
    saves, real_save, interrupted = itertools.count(1), torch.save, set()

    def save_or_die(value, file):
        if next(saves) % 3 == 0:
            interrupted.add(file.name)
            file.write(b"torn")
            raise Killed
        real_save(value, file)

    monkeypatch.setattr(storage, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(torch, "save", save_or_die)
    for _ in range(100):
        try:
            resumed = trustnet.train_all(dataset, brief, tmp_path)
            break
        except Killed:
            torch.seed()
    assert len(interrupted) == 5, "every stage is interrupted"
    for role, network in vars(expected).items():
        torch.testing.assert_close(getattr(resumed, role).state_dict(), network.state_dict(), rtol=0, atol=0)


def test_a_change_repeats_just_the_stages_that_depend_on_it(dataset, brief, tmp_path):
    def new_stages(data, plan):
        before = set(tmp_path.iterdir())
        trustnet.train_all(data, plan, tmp_path)
        return {path.name.rpartition("-")[0] for path in set(tmp_path.iterdir()) - before}

    everything = new_stages(dataset, brief)
    assert new_stages(dataset, brief) == set()
    assert new_stages(dataset, changed(brief, "sensornet", noise=0.2)) == {"sensornet-targets", "sensornet"}
    assert new_stages(dataset, changed(brief, "teacher", samples=1)) == everything - {"task", "modelnet"}
    assert new_stages(dataclasses.replace(dataset, training=dataset.training[1:]), brief) == everything


@pytest.mark.parametrize("labels", [LABELS, ["a", "b", "c", "d"]])
def test_a_run_starts_from_saved_weights_and_keeps_their_head_for_the_same_labels(
    networks, dataset, plan, tmp_path, labels
):
    networks.save(LABELS, tmp_path / "weights.pt")
    still = changed(plan, "task", epochs=0.1, muon_rate=0, adam_rate=0)
    task = trustnet.train_all(
        dataclasses.replace(dataset, labels=labels), still, tmp_path, tmp_path / "weights.pt"
    ).task
    assert torch.equal(task.stem.weight, networks.task.stem.weight.half().float())
    assert torch.equal(task.head.linear.weight, networks.task.head.linear.weight.half().float()) == (labels == LABELS)


def test_unusable_starting_weights_are_named(networks, dataset, plan, tmp_path):
    path = tmp_path / "weights.pt"
    networks.save(LABELS, path)
    with pytest.raises(UserError, match=r"weights\.pt: .*task\.blocks"):
        trustnet.train_all(dataset, changed(plan, "task", blocks=2), tmp_path, path)
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(UserError, match=r"weights\.pt: damaged"):
        trustnet.train_all(dataset, plan, tmp_path, path)
    storage.save([1, 2], path)
    with pytest.raises(UserError, match=r"weights\.pt: holds no task net"):
        trustnet.train_all(dataset, plan, tmp_path, path)


def test_the_papers_modelnet_follows_its_teacher(dataset, plan, tmp_path):
    paper = recipe.read(Path("paper")).modelnet.model_copy(update={"batch": 16})
    networks = trustnet.train_all(dataset, plan.model_copy(update={"modelnet": paper}), tmp_path)
    inputs = dataset.normalise(dataset.validation.pixels)
    gap = networks.modelnet(inputs).softmax(dim=1) - training.sample(networks.teacher, inputs, 20)
    assert gap.abs().mean() < 0.05
    assert list(tmp_path.glob("modelnet-targets-*"))


def test_saved_networks_come_back(networks, tmp_path):
    networks.save(LABELS, tmp_path / "weights.pt")
    for role, network in vars(weights.read(tmp_path / "weights.pt").networks()).items():
        for ours, theirs in zip(network.parameters(), getattr(networks, role).parameters(), strict=True):
            assert torch.equal(ours, theirs.half().float())


def test_divergence_stops_the_run(dataset, plan, tmp_path):
    with pytest.raises(UserError, match="task: training diverged"):
        trustnet.train_all(dataset, changed(plan, "task", adam_rate=1e30), tmp_path)


def test_modelnets_loss_is_the_papers():
    loss = trustnet.modelnet_loss(torch.tensor([[0.8, 0.2]]).log(), torch.tensor([[0.5, 0.5]]))
    assert float(loss) == pytest.approx(-0.5 * math.log(0.8) - 0.5 * math.log(0.2) + 2 * 0.3**2)
