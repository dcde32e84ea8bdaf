"""The whole command, through the real binary."""

import json
import tomllib

import pytest
from conftest import LABELS, tinted, write_cifar10

from forewarn_models import data, guard, recipe, trustnet, weights
from forewarn_models.binary import Forewarn
from forewarn_models.cli import main
from forewarn_models.evaluation import cli as evaluate
from forewarn_models.networks import EffCNet


def test_class_folders_become_a_calibrated_bundle_that_the_daemon_runs(tmp_path, recipe_file, forewarn, capsys):
    pixels, classes = tinted(330)
    names = [LABELS[index] for index in classes]
    data.write_class_folders(tmp_path / "pictures", pixels[:300], names[:300])
    data.write_class_folders(tmp_path / "pictures", pixels[:20].flip(1) // 2, [data.UNKNOWN] * 20)
    data.write_class_folders(tmp_path, pixels[300:], ["fresh"] * 30)
    changes = tmp_path / "recipe.toml"
    changes.write_text(f"{recipe_file.read_text()}\n[calibration]\nfalse_alarms = 0.1\nunknown = 15")

    assert main([str(tmp_path / "pictures"), "--out", str(tmp_path / "bundle"), "--recipe", str(changes)]) == 0
    calibration = tomllib.loads((tmp_path / "bundle/bundle.toml").read_text())["calibration"]
    assert (calibration["false_alarms"], calibration["mix"][1]["unknown"]) == (pytest.approx(0.1), 15)
    assert "int8 top-1" in capsys.readouterr().out
    report = (tmp_path / "bundle/report.html").read_text()
    assert "Of 100 pictures" in report and "data:image/png" in report
    assert all(f"<tr><td>{label}<td>" in report for label in LABELS)
    assert (tmp_path / "bundle.work/weights.pt").exists()

    events = forewarn("run", "--bundle", tmp_path / "bundle", "--source", tmp_path / "fresh", "--json")
    verdicts = [event for event in map(json.loads, events.splitlines()) if event["event"] == "verdict"]
    assert [verdict["label"] for verdict in verdicts] == names[300:]
    assert sum(verdict["reliable"] for verdict in verdicts) > 15
    assert all(0 <= verdict["risk"] <= 1 for verdict in verdicts)


@pytest.mark.parametrize(
    ("changes", "name"),
    [
        ("", "cifar10.pt"),
        (recipe.NAMED["safe"].read_text(), "cifar10-safe.pt"),
        ('task.front = "blur"', None),
        ("task.blocks = 3", None),
    ],
)
def test_class_folders_start_from_the_shipped_weights_that_fit(tmp_path, monkeypatch, forewarn, changes, name):
    def train_all(dataset, plan, work, start):
        assert (start and start.name) == name
        if start:
            weights.read(start).load("task", EffCNet(3, plan.task.blocks, front=plan.task.front), dataset.labels)
        raise KeyboardInterrupt

    pixels, classes = tinted(200)
    data.write_class_folders(tmp_path / "pictures", pixels, [LABELS[index] for index in classes])
    (tmp_path / "recipe.toml").write_text(changes)
    monkeypatch.setattr(trustnet, "train_all", train_all)
    options = ["--out", str(tmp_path / "bundle"), "--recipe", str(tmp_path / "recipe.toml")]
    assert main([str(tmp_path / "pictures"), *options]) == 130


@pytest.mark.parametrize("missing", ["data", "recipe", "program", "batch"])
def test_what_is_missing_is_named_in_one_line_before_training(tmp_path, recipe_file, monkeypatch, capsys, missing):
    folder = write_cifar10(tmp_path / "cifar", *tinted(200))
    absent = folder / "data_batch_3.bin"
    absent.unlink()
    if missing != "batch":
        absent = tmp_path / "absent"
    monkeypatch.setenv("FOREWARN", str(absent) if missing == "program" else "true")
    source, changes = absent if missing == "data" else folder, absent if missing == "recipe" else recipe_file

    assert main([str(source), "--recipe", str(changes), "--out", str(tmp_path / "bundle")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert str(absent) in line
    assert not (tmp_path / "bundle").exists()


@pytest.mark.parametrize(
    ("command", "options", "resumes"),
    [(main, "", True), (guard.main, "--frames f", False), (evaluate.main, "--unknown u --bundle b --weights w", False)],
)
def test_ctrl_c_speaks_of_checkpoints_only_where_they_are_kept(monkeypatch, capsys, command, options, resumes):
    def interrupt():
        raise KeyboardInterrupt

    monkeypatch.setattr(Forewarn, "find", interrupt)
    assert command(["data", "--out", "out", *options.split()]) == 130
    assert ("checkpoint" in capsys.readouterr().err) == resumes
