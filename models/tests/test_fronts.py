from dataclasses import replace

import onnx
import pytest
import torch
from test_export import run

from forewarn_models import bundling, fronts, weights
from forewarn_models.errors import UserError
from forewarn_models.networks import EffCNet
from forewarn_models.school import School


@pytest.fixture(scope="module", params=["spiking", "blur"])
def hybrid(request, dataset, plan, tmp_path_factory):
    task = plan.task.model_copy(update={"front": request.param, "epochs": 3, "sides": [32]})
    return School(dataset, tmp_path_factory.mktemp("work")).task(task)[0].cpu()


def test_training_moves_the_auxiliary_filters_and_not_the_frozen_ones(hybrid, dataset, plan):
    torch.manual_seed(plan.task.seed)
    fresh = EffCNet(3, 1, front=hybrid.front)
    state = torch.get_rng_state()
    fronts.learn(fresh, dataset.training.pixels, dataset.normalise)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(fresh.stem.filters, hybrid.stem.filters)
    assert (fresh.stem.auxiliary - hybrid.stem.auxiliary).abs().max() > 0.01

    fronts.learn(fresh, 255 - dataset.validation.pixels, dataset.normalise)
    assert torch.equal(fresh.stem.filters, hybrid.stem.filters)


def test_faint_noise_and_a_hot_pixel_make_no_spikes_but_an_edge_does(dataset):
    network = EffCNet(3, 1, front="spiking")
    fronts.learn(network, dataset.training.pixels, dataset.normalise)
    noisy, hot, edge = pictures = torch.zeros(3, 3, 32, 32)
    noisy.normal_(std=0.15)
    hot[:, 16, 16] = 2
    edge[:, :, 16:] = 2
    assert network.stem(pictures)[:, : fronts.FROZEN, 4:-4, 4:-4].flatten(1).any(dim=1).tolist() == [False, False, True]


def test_the_engine_runs_a_hybrid_in_int8_as_it_was_trained(hybrid, dataset, plan, forewarn, tmp_path):
    model, path = bundling.quantise_effcnet(hybrid, dataset, plan.quantisation), tmp_path / "task.onnx"
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, path)
    assert "Every layer is on the int8 path." in forewarn("inspect", path)
    inputs = dataset.normalise(dataset.validation.pixels)
    expected = hybrid(inputs).detach()
    for logits in (run(model, inputs), forewarn.infer(path, inputs).flatten(1)):
        assert (logits - expected).square().mean().sqrt() < 0.1 * expected.std()


def test_saved_weights_tell_each_networks_front(hybrid, networks, dataset, tmp_path):
    replace(networks, task=hybrid).save(dataset.labels, tmp_path / "weights.pt")
    saved = weights.read(tmp_path / "weights.pt")
    again, inputs = saved.networks(), dataset.normalise(dataset.validation.pixels)
    assert (again.task.front, again.modelnet.front) == (hybrid.front, "plain")
    torch.testing.assert_close(again.task(inputs), hybrid(inputs), atol=0.05, rtol=0)
    with pytest.raises(UserError, match=f'set task.front to "{hybrid.front}"'):
        saved.load("task", EffCNet(3, 1), dataset.labels)


@pytest.mark.parametrize(("asked", "expected"), [(None, 1.25), (2.0, 2)])
def test_starting_weights_keep_their_step_unless_the_recipe_gives_one(dataset, plan, tmp_path, asked, expected):
    earlier = EffCNet(3, 1, front="spiking")
    fronts.learn(earlier, dataset.training.pixels, dataset.normalise, 1.25)
    saved = weights.Saved(tmp_path, "", dataset.labels, {"task": earlier.state_dict()})
    task = plan.task.model_copy(update={"front": "spiking", "front_step": asked, "epochs": 0.1})
    assert School(dataset, tmp_path, saved).task(task)[0].stem.step == expected
