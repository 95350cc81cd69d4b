"""The cohort page, in full and in a form that holds aggregates only."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final
from urllib.parse import quote

import numpy as np

from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.evaluation.statistics import SIGNIFICANCE, Significance, paired_test
from monai_cmr_moco.report.rendering import render

SMALLEST_GROUP: Final = 5
"""The aggregate form shows no count, bar or statistic of fewer studies than this."""

_BINS: Final = 20
_WORTH_A_LOOK: Final = 25
_LISTED: Final = ("study", "status", "mcd_before_mm", "mcd_after_mm", "ssm_dice_after", "shift_max_mm", "message")

Row = Mapping[str, Any]


@dataclass(frozen=True)
class _Series:
    """One column of the summary, over the studies that have it."""

    name: str
    count: int
    mean: float
    deviation: float
    median: float
    histogram: list[int]


@dataclass(frozen=True)
class _Measure:
    """Columns that share a chart. Its range is fixed, so that it gives no extreme value away."""

    title: str
    low: float
    high: float
    series: list[_Series]
    change: Significance | None


def cohort_pages(rows: Sequence[Row], link: Callable[[str], str | None]) -> tuple[str, str]:
    """The full page and the aggregate one.

    Args:
        rows: The rows of ``summary.csv``.
        link: Gives the path, relative to the page, of the best file to look at for a study.
    """
    measures = [
        _measure(rows, "Mean contour distance (mm)", 0, 5, before="mcd_before_mm", after="mcd_after_mm"),
        _measure(rows, "Shape-model Dice", 0.6, 1, before="ssm_dice_before", after="ssm_dice_after"),
        _measure(rows, "A study's shifts (mm)", 0, 20, mean="shift_mean_mm", largest="shift_max_mm"),
    ]
    aggregates = {
        "total": len(rows),
        "statuses": Counter(row["status"] for row in rows),
        "measures": [measure for measure in measures if measure],
        "causes": Counter(row["cause"] for row in rows if row["status"] == "failed").most_common(),
        "significance": SIGNIFICANCE,
    }
    listed = [[*(row[column] for column in _LISTED), _address(row, link)] for row in sorted(rows, key=_urgency)]
    worth_a_look = [row for row in listed if row[1] != "failed"][:_WORTH_A_LOOK]
    return (
        render("cohort.html", **aggregates, smallest=1, studies=listed, worth_a_look=worth_a_look),
        render("cohort_aggregate.html", **aggregates, smallest=SMALLEST_GROUP),
    )


def _measure(rows: Sequence[Row], title: str, low: float, high: float, **columns: str) -> _Measure | None:
    values = np.array([[row[column] for column in columns.values()] for row in rows], dtype=float)
    values = values.reshape(len(rows), len(columns))
    values = values[np.isfinite(values).all(1)].T
    if not values.size:
        return None
    series = [_series(name, column, low, high) for name, column in zip(columns, values, strict=True)]
    return _Measure(title, low, high, series, paired_test(*values) if "before" in columns else None)


def _series(name: str, values: Floats, low: float, high: float) -> _Series:
    histogram = np.histogram(values.clip(low, high), _BINS, (low, high))[0].tolist()
    deviation = values.std(ddof=1) if len(values) > 1 else 0
    return _Series(name, len(values), float(values.mean()), float(deviation), float(np.median(values)), histogram)


def _urgency(row: Row) -> tuple[int, float]:
    """Studies under review first, then failed ones, and within each the largest remaining distance."""
    remaining = math.inf if row["mcd_after_mm"] is None else row["mcd_after_mm"]
    return ("review", "failed", "ok").index(row["status"]), -remaining


def _address(row: Row, link: Callable[[str], str | None]) -> str | None:
    path = None if row["status"] == "failed" else link(row["study"])
    return path and f"./{quote(path, errors='surrogateescape')}"
