"""The file of float weights that a run leaves, and that another can start from."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from torch import Tensor, nn

from . import fronts, storage
from .errors import UserError
from .networks import ConcreteDropout, EffCNet, SensorNet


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
    by_role: dict[str, dict[str, Tensor]]

    def load(self, role: str, network: EffCNet, labels: list[str]) -> None:
        """With other labels, the network keeps its own linear layer."""
        weights, dropped = self._weights(role), () if labels == self.labels else ("head.linear", "head.kept")
        if _blocks(weights) != _blocks(network.state_dict()):
            raise UserError(f"{self.path}: its {role} net has another shape; set task.blocks as that run did")
        if (front := fronts.of(weights)) != network.front:
            raise UserError(f'{self.path}: its {role} net has another front; set task.front to "{front}"')
        network.inherit({key: value for key, value in weights.items() if not key.startswith(dropped)})

    def networks(self) -> Networks:
        """In evaluation mode."""

        def effcnet(role: str, dropout: Callable[[], nn.Module] = nn.Identity) -> EffCNet:
            weights = self._weights(role)
            network = EffCNet(len(weights["head.linear.bias"]), _blocks(weights), dropout, fronts.of(weights))
            network.inherit(weights)
            return network.eval()

        sensornet = SensorNet().eval()
        sensornet.load_state_dict(self._weights("sensornet"))
        return Networks(
            effcnet("task"), effcnet("teacher", partial(ConcreteDropout, 0.5)), sensornet, effcnet("modelnet")
        )

    def _weights(self, role: str) -> dict[str, Tensor]:
        if role not in self.by_role:
            raise UserError(f"{self.path}: holds no {role} net; give a weights.pt that this version has written")
        return self.by_role[role]


def _blocks(weights: dict[str, Tensor]) -> int:
    """In each stage."""
    return sum(key.endswith("depthwise.weight") for key in weights) // 3


def read(path: Path) -> Saved:
    saved = storage.load(path)
    if not isinstance(saved, dict) or "labels" not in saved:
        raise UserError(f"{path}: holds no task net; give the weights.pt of an earlier run")
    return Saved(path, hashlib.sha256(path.read_bytes()).hexdigest(), saved.pop("labels"), saved)
