"""Two processes under torchrun, on the CPU."""

import subprocess
import sys

import torch

LEARNER = """
import sys, torch
from pathlib import Path
from forewarn_models import recipe, storage, team, training

torch.manual_seed(0)
network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(48, 2))
pixels, targets = torch.randint(256, (64, 3, 4, 4), dtype=torch.uint8), torch.randn(64, 2)
lesson = training.Lesson(pixels, targets, torch.nn.functional.mse_loss, lambda x: x / 255)
schedule = recipe.Schedule(epochs=3, batch=16, muon_rate=0, adam_rate=0.05)
training.forward = lambda network, inputs: network(inputs.to(team.DEVICE))
with team.joined():
    training.train(network, lesson, schedule, storage.Checkpoint(Path(sys.argv[1]), f"of{team.SIZE}"))
torch.save(network[1].bias.detach().cpu(), f"{sys.argv[1]}/{team.RANK}-of-{team.SIZE}")
"""


def test_two_processes_learn_what_one_does(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    (tmp_path / "learn.py").write_text(LEARNER)
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    for launcher in ([], [*torchrun, "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]):
        subprocess.run([sys.executable, *launcher, tmp_path / "learn.py", tmp_path], check=True, timeout=600)
    alone, first, second = (torch.load(tmp_path / name) for name in ("0-of-1", "0-of-2", "1-of-2"))
    assert torch.equal(first, second)
    torch.testing.assert_close(first, alone, atol=1e-5, rtol=0)
