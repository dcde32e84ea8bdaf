"""`forewarn-guard`, through the real binary, on a classifier as another toolchain writes it."""

import json
import math
import re

import onnx
import pytest
import torch
from conftest import LABELS, tinted
from onnx import helper, numpy_helper

from forewarn_models import data, guard
from forewarn_models.classifier import Classifier
from forewarn_models.damage import to_pixels


def write_classifier(path):
    """Channels last, blue first, an old opset and a last softmax. Its label is the strongest colour."""
    shares = torch.eye(3).repeat(4, 1)
    weights = {"filters": shares.view(12, 3, 1, 1).repeat(1, 1, 3, 3) / 9, "matrix": 2 * shares}
    nodes = [
        helper.make_node("Transpose", ["image"], ["planes"], perm=[0, 3, 1, 2]),
        helper.make_node("Conv", ["planes", "filters"], ["smooth"]),
        helper.make_node("Relu", ["smooth"], ["active"]),
        helper.make_node("GlobalAveragePool", ["active"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["features"]),
        helper.make_node("MatMul", ["features", "matrix"], ["logits"]),
        helper.make_node("Softmax", ["logits"], ["scores"]),
    ]
    ports = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
        for name, shape in (("image", ["batch", 24, 24, 3]), ("scores", ["batch", 3]))
    ]
    graph = helper.make_graph(
        nodes, "tint", *ports, [numpy_helper.from_array(w.numpy(), n) for n, w in weights.items()]
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=6), path)


@pytest.fixture
def desk(tmp_path, forewarn, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_classifier("model.onnx")
    (tmp_path / "labels.txt").write_text("\n".join(LABELS))
    options = "--labels labels.txt --mean 0.1,0.2,0.3 --std 0.5,0.4,0.3 --channels bgr --crop 0.75 --out float"
    forewarn("bundle", "model.onnx", *options.split())
    for name, count, seed in (("frames", 150, 0), ("others", 150, 1), ("few", 99, 2)):
        data.write_class_folders(tmp_path, tinted(count, seed)[0], [name] * count)
    return tmp_path


def test_a_float_classifier_comes_out_in_int8_with_a_sensornet_that_warns(desk, forewarn, capsys):
    assert guard.main(["float", "--frames", "frames", "--out", "int8", "--examples", "600"]) == 0
    assert float(re.search(r"float label on ([\d.]+)%", capsys.readouterr().out)[1]) > 95
    assert forewarn("inspect", "int8").count("Every layer is on the int8 path.") == 2
    forewarn("calibrate", "int8", "--data", "others")

    def events(bundle, folder, kind):
        lines = forewarn("run", "--bundle", bundle, "--source", folder, "--json").splitlines()
        return [event for event in map(json.loads, lines) if event["event"] == kind]

    for exact, rounded in zip(events("float", "few", "verdict"), events("int8", "few", "verdict"), strict=True):
        assert rounded["confidence"] == pytest.approx(exact["confidence"], abs=0.05)
    data.write_class_folders(desk, to_pixels(tinted(30, 3)[0] / 255 * 0.1), ["dark"] * 30)
    assert all("input_degraded" in early["reasons"] for early in events("int8", "dark", "early"))
    assert sum(early["warning"] for early in events("int8", "few", "early")) < 10


def test_training_normalises_as_the_daemon_does(desk, forewarn):
    pixels, _ = forewarn.preprocess(desk / "few", "--bundle", "float", "--pixels")
    inputs, _ = forewarn.preprocess(desk / "few", "--bundle", "float")
    normalise = Classifier.of(desk / "float").normalise
    torch.testing.assert_close(normalise(pixels), inputs)
    assert normalise.bounds() == pytest.approx((-0.3 / 0.3, 0.7 / 0.3))
    assert normalise(pixels.to("meta")).is_meta


@pytest.mark.parametrize(("frames", "out", "cause"), [("few", "int8", "only 99"), ("frames", "float/", "be lost")])
def test_too_few_frames_and_overwriting_the_original_are_refused(desk, capsys, frames, out, cause):
    assert guard.main(["float", "--frames", frames, "--out", out]) == 1
    assert cause in capsys.readouterr().err
    assert not (desk / "int8").exists()


def test_added_entropy_runs_from_the_same_answer_to_another():
    clean, damaged = torch.tensor([[[0.3, 0.7], [1, 0]], [[0.3, 0.7], [0, 1]]])
    assert guard.added_entropy(clean, damaged).flatten().tolist() == pytest.approx([0, math.log(2)], abs=1e-6)
