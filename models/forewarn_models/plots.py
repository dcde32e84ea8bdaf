"""The look that all plots share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_STYLE: dict[Any, Any] = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "forewarn",
    "text.parse_math": False,
}


@contextmanager
def panels(path: Path, columns: int, rows: int = 1) -> Iterator[list[Axes]]:
    """Draw on them, row by row; they are saved in the format that `path` names."""
    with matplotlib.rc_context(_STYLE):
        figure = Figure((3.6 * columns, 2.8 * rows), layout="constrained")
        yield list(figure.subplots(rows, columns, squeeze=False).flat)
        figure.savefig(path, dpi=120, metadata={"Date": None})
