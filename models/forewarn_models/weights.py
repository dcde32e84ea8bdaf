"""The file of float weights that a run leaves, and that another can start from."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from . import storage
from .errors import UserError
from .networks import EffCNet, SensorNet


@dataclass(frozen=True)
class Networks:
    """On the CPU. All but the teacher go into a bundle."""

    task: EffCNet
    teacher: EffCNet
    sensornet: SensorNet
    modelnet: EffCNet

    def save(self, labels: list[str], path: Path) -> None:
        """In half precision."""
        weights = {
            name: {key: value.half() for key, value in network.state_dict().items() if value.is_floating_point()}
            for name, network in vars(self).items()
        }
        storage.save({"labels": labels, **weights}, path)


@dataclass(frozen=True)
class Saved:
    path: Path
    digest: str
    labels: list[str]
    networks: dict[str, dict[str, Tensor]]

    def load(self, role: str, network: EffCNet, labels: list[str]) -> None:
        """With other labels, the network keeps its own linear layer."""
        if role not in self.networks:
            raise UserError(f"{self.path}: holds no {role} net; give the weights.pt of an earlier run")
        weights, dropped = self.networks[role], () if labels == self.labels else ("head.linear", "head.kept")
        filters = ([key for key in names if "depthwise" in key] for names in (weights, network.state_dict()))
        if next(filters) != next(filters):
            raise UserError(f"{self.path}: its {role} net has another shape; set task.blocks as that run did")
        network.inherit({key: value for key, value in weights.items() if not key.startswith(dropped)})


def read(path: Path) -> Saved:
    saved = storage.load(path)
    if not isinstance(saved, dict) or "labels" not in saved:
        raise UserError(f"{path}: holds no task net; give the weights.pt of an earlier run")
    return Saved(path, hashlib.sha256(path.read_bytes()).hexdigest(), saved.pop("labels"), saved)
