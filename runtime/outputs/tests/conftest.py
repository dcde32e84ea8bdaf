"""The daemon on a live FIFO, with three tiny networks whose answers are known. `scripts/test outputs` runs these."""

import os
import random
import shutil
import subprocess
import sys

import pytest
from broker import Broker
from support import FOREWARN, LABELS, ROOT, Daemon, picture

sys.path.append(str(ROOT / "clients/python"))


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    folder, networks = tmp_path_factory.mktemp("bundle"), ROOT / "runtime/pipeline/tests/format1"
    (folder / "labels.txt").write_text("\n".join(LABELS))
    (folder / "good").mkdir()
    draw = random.Random(0).randrange
    for index in range(300):
        pixels = picture(noise=draw(100), colour=index % 3, strength=draw(120, 220))
        (folder / f"good/{index}.ppm").write_bytes(b"P6 4 4 255\n" + pixels)
    guards = [f"--{name}={networks / name}.onnx" for name in ("sensornet", "modelnet")]
    for command in (
        ["bundle", networks / "task.onnx", *guards, "--labels=labels.txt", "--preset=unit", "--out=bundle"],
        ["calibrate", "bundle", "--data=good"],
    ):
        subprocess.run([FOREWARN, *command], cwd=folder, check=True)
    return folder / "bundle"


@pytest.fixture
def spawn():
    """Popen, for a process that must not outlive the test."""
    processes = []

    def start(command, **options):
        program = shutil.which(command[0], path=f"{os.environ['PATH']}:/usr/sbin")
        assert program, f"{command[0]} is missing; scripts/test outputs installs it"
        processes.append(subprocess.Popen([program, *command[1:]], **options))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


@pytest.fixture
def daemon(bundle, tmp_path, spawn):
    return Daemon(bundle, tmp_path, spawn)


@pytest.fixture
def broker(tmp_path, spawn):
    return Broker(tmp_path, spawn)
