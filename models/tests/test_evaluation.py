import numpy as np
import pytest
import torch
from conftest import LABELS, tinted, write_cifar10
from PIL import Image

from forewarn_models import cli
from forewarn_models.evaluation import camera, kinds, measures
from forewarn_models.evaluation import cli as evaluation


def test_silent_failures_are_the_wrong_labels_in_the_quietest_third():
    right = np.array([0, 1, 0, 1, 1, 0, 1, 0, 0], bool)
    assert measures.silent_failures(np.array([9.0, 1, 2, 3, 4, 5, 6, 7, 8]), right) == pytest.approx(1 / 3)
    assert measures.silent_failures(np.zeros(9), right) == pytest.approx(5 / 9), "ties get no luck from their order"


def test_calibration_error_is_the_weighted_gap():
    risk, right = np.array([0.1] * 30 + [1.0] * 10), np.array([False] * 3 + [True] * 27 + [True, False] * 5)
    assert measures.calibration(risk, right)[2] == pytest.approx(0.5 * 10 / 40)


@pytest.mark.parametrize("kind", [*kinds.STREAM.values(), *kinds.UNSEEN.values(), *kinds.CAMERA.values()])
def test_every_named_kind_changes_each_picture(kind):
    x = torch.nn.functional.interpolate(tinted(4)[0] / 255, 96 if kind in kinds.CAMERA.values() else 32)
    assert ((kind(x) - x).abs().mean(dim=(1, 2, 3)) > 0.003).all()


def test_the_daemon_sees_in_the_video_the_picture_that_was_filmed(forewarn, tmp_path):
    pixels = tinted(2)[0]
    (tmp_path / "clip.y4m").write_bytes(b"".join(camera.video(pixels, 1, None)))
    forewarn("record", "--source", tmp_path / "clip.y4m", "--resized", "--out", tmp_path / "seen")
    seen = np.array([Image.open(path) for path in sorted((tmp_path / "seen").iterdir())], float)
    assert abs(seen - pixels.permute(0, 2, 3, 1).numpy()).mean() < 1.5


def test_the_command_measures_a_trained_bundle(tmp_path, recipe_file, capsys, monkeypatch):
    monkeypatch.setattr(evaluation, "SCENES", 2)
    known = write_cifar10(tmp_path / "known", *tinted(300))
    pixels, classes = tinted(40, seed=1)
    classes[:4] = (classes[:4] + 1) % len(LABELS)
    torch.cat([classes[:, None].byte(), pixels.flatten(1)], dim=1).numpy().tofile(known / "test_batch.bin")
    unknown = tmp_path / "unknown"
    unknown.mkdir()
    (unknown / "fine_label_names.txt").write_text("a\nb\n")
    greys = torch.cat([torch.arange(80)[:, None].expand(80, 2) % 2, torch.randint(100, 140, (80, 3072))], dim=1)
    greys.byte().numpy().tofile(unknown / "test.bin")

    given = [str(known), "--unknown", str(unknown)]
    assert cli.main([*given, "--out", str(tmp_path / "bundle"), "--recipe", str(recipe_file)]) == 0
    bundle = ["--bundle", str(tmp_path / "bundle"), "--weights", str(tmp_path / "bundle.work/weights.pt")]
    capsys.readouterr()
    assert evaluation.main([*given, *bundle, "--out", str(tmp_path / "report")]) == 0
    assert (tmp_path / "report/report.md").read_text("utf-8") == capsys.readouterr().out
    assert "Top-1 is 90.00% on 40 pictures" in (tmp_path / "report/report.md").read_text("utf-8")
    assert {path.name for path in (tmp_path / "report").glob("*.svg")} == {"stream.svg", "figure10.svg"}
