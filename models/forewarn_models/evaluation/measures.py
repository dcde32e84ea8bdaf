"""Numbers that say how well a score warns. A higher score is a louder warning."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

Flags = NDArray[np.bool_]
Scores = NDArray[np.floating[Any]]


def errors_by_coverage(score: Scores, right: Flags) -> Scores:
    """The share of wrong labels among the quietest one, two, and so on. Equal scores count alike, in any order."""
    _, group, sizes = np.unique(score, return_inverse=True, return_counts=True)
    wrong = np.repeat(np.bincount(group, ~right) / sizes, sizes)
    return wrong.cumsum() / np.arange(1, len(score) + 1)


def silent_failures(score: Scores, right: Flags) -> float:
    """The share of wrong labels among the quietest third."""
    return float(errors_by_coverage(score, right)[len(score) // 3 - 1])


def auroc(score: Scores, should_warn: Flags) -> float:
    return float(roc_auc_score(should_warn, score))


def calibration(risk: Scores, right: Flags, bins: int = 15) -> tuple[Scores, Scores, float]:
    """For each even span of risk that holds any: the mean risk and the share of wrong labels. Then the mean gap."""
    _, group, sizes = np.unique(np.minimum(risk * bins, bins - 1).astype(int), return_inverse=True, return_counts=True)
    said, found = (np.bincount(group, values) / sizes for values in (risk, ~right))
    return said, found, float(np.average(abs(said - found), weights=sizes))


def percent(share: Any) -> str:
    """Of a number, or of the true among flags."""
    return f"{np.mean(share):.1%}" if np.size(share) else ""


def table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])
