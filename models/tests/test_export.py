import copy
import math
import tomllib
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import numpy_helper

from forewarn_models import bundling, damage, weights

ROLES = ["task", "sensornet", "modelnet"]
MODELS = Path(__file__).parents[1]
SHIPPED = ["cifar10", "cifar10-safe"]


def run(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # Its fused kernels saturate on x86-64 without VNNI; unfused, it computes what the standard says.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return torch.from_numpy(np.concatenate([session.run(None, {"picture": x[None].numpy()})[0] for x in inputs]))


@pytest.fixture(scope="module")
def networks(networks, dataset):
    """The teacher is sure of these pictures, so SensorNet is stretched to give outputs worth comparing."""
    networks = copy.deepcopy(networks)
    with torch.no_grad():
        deviation, mean = torch.std_mean(networks.sensornet(dataset.normalise(dataset.validation.pixels)))
        networks.sensornet.linear.weight.mul_(0.15 / deviation)
        networks.sensornet.linear.bias.sub_(mean).mul_(0.15 / deviation).add_(0.55)
    return networks


@pytest.fixture(scope="module")
def models(networks, dataset, plan):
    return bundling.quantise(networks, dataset, plan.quantisation)


@pytest.mark.parametrize("keep_leak", [True, False])
def test_onnx_runtime_agrees_with_the_float_networks(networks, dataset, plan, keep_leak):
    models = bundling.quantise(networks, dataset, plan.quantisation.model_copy(update={"keep_leak": keep_leak}))
    inputs = dataset.normalise(dataset.validation.pixels)
    for role in ROLES:
        expected = getattr(networks, role)(inputs).detach()
        error = (run(models[role], inputs) - expected).square().mean().sqrt()
        assert error < 0.1 * expected.std(), role


def test_the_last_features_keep_their_length_without_the_pruned_ones(networks, models, dataset):
    model, task = copy.deepcopy(models["task"]), copy.deepcopy(networks.task)
    (linear,) = (node for node in model.graph.node if node.op_type == "Gemm")
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info(linear.input[0], onnx.TensorProto.FLOAT, None))
    task.head.classify = lambda features: features * task.head.kept
    inputs = dataset.normalise(dataset.validation.pixels)
    found, expected = run(model, inputs), task(inputs).detach()
    assert not task.head.kept.all() and not found[:, task.head.kept == 0].any()
    assert (found - expected).norm() < 0.1 * expected.norm()


def test_sensornet_gives_an_entropy_for_any_picture(models, dataset):
    torch.manual_seed(0)
    flat = torch.tensor([0, 255]).view(2, 1, 1, 1).expand(2, 3, 32, 32)
    pixels = torch.cat([flat, damage.to_pixels(1000 * torch.randn(8, 3, 32, 32))])
    entropies = run(models["sensornet"], dataset.normalise(pixels))
    assert entropies.min() >= 0
    assert entropies.max() <= math.log(3) + 1e-6


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_bundle_was_made_from_its_shipped_weights(forewarn, name, role):
    network, bundle = getattr(weights.read(MODELS / f"weights/{name}.pt").networks(), role), MODELS / "bundles" / name
    preprocessing = tomllib.loads((bundle / "bundle.toml").read_text())["preprocessing"]
    mean, deviation = torch.tensor([preprocessing["mean"], preprocessing["std"]]).view(2, 3, 1, 1)
    torch.manual_seed(0)
    photos, _ = forewarn.preprocess(MODELS.parent / "runtime/cli/photos", "--size", "32x32")
    inputs = (torch.cat([photos, photos.flip(3), damage.damage(photos.repeat(6, 1, 1, 1))]) / 255 - mean) / deviation
    with torch.no_grad():
        expected = network(inputs)
    found = run(onnx.load(bundle / f"{role}.onnx"), inputs)
    assert np.corrcoef(found.flatten(), expected.flatten())[0, 1] > 0.97
    # Int8 shrinks and clips the very large logits that these two give the photograph of a cat.
    bound = {("cifar10", "task"): 0.25, ("cifar10", "modelnet"): 0.55}.get((name, role), 0.2)
    assert (found - expected).square().mean().sqrt() < bound * expected.std()


@pytest.mark.parametrize("role", ROLES)
@pytest.mark.parametrize("shipped", [None, *SHIPPED])
def test_graphs_keep_to_what_the_engine_runs_fastest(models, role, shipped):
    model = onnx.load(MODELS / f"bundles/{shipped}/{role}.onnx") if shipped else models[role]
    onnx.checker.check_model(model, full_check=True)
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    makers = {node.output[0]: node for node in model.graph.node}
    for node in model.graph.node:
        if node.op_type == "QuantizeLinear":
            assert constants[node.input[1]].shape == ()
            assert node.input[0] == "picture" or makers[node.input[0]].op_type != "Concat"
        if node.op_type in ("Conv", "Gemm"):
            weight, _, zeros = (constants[name] for name in makers[node.input[1]].input)
            assert weight.dtype == np.int8
            assert weight.min() >= -127
            assert not zeros.any()
            if weight.shape[1:] == (1, 3, 3):
                assert np.abs(weight.astype(int)).sum(axis=(1, 2, 3)).max() <= 255
