"""A network several times as large as EffCNet, which learns better and teaches it. It never runs on a board."""

from torch import Tensor, nn


def _layer(inputs: int, outputs: int, *pool: nn.Module) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), *pool, nn.BatchNorm2d(outputs), nn.SiLU()
    )


class _Stage(nn.Module):
    """Halves the picture and doubles the channels, then adds a residual pair of convolutions."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.entry = _layer(inputs, 2 * inputs, nn.MaxPool2d(2))
        self.pair = nn.Sequential(_layer(2 * inputs, 2 * inputs), _layer(2 * inputs, 2 * inputs))

    def forward(self, x: Tensor) -> Tensor:
        x = self.entry(x)
        return x + self.pair(x)


class Mentor(nn.Sequential):
    def __init__(self, classes: int, width: int) -> None:
        stages = [_Stage(width << doublings) for doublings in range(3)]
        super().__init__(
            _layer(3, width), *stages, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(8 * width, classes)
        )
