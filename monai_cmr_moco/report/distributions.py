"""The cohort's figures as statistics and histograms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Final

import numpy as np

from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.evaluation.statistics import Significance, paired_test
from monai_cmr_moco.report.charts import Axis
from monai_cmr_moco.report.disclosure import SMALLEST_GROUP, groups, rounded
from monai_cmr_moco.report.measures import LEFT_VENTRICLE

Row = Mapping[str, Any]

_BINS: Final = 20


@dataclass(frozen=True)
class Quantity:
    """Columns of the summary, by their names on the page, that share an axis. Its range gives no extreme away."""

    x: Axis
    decimals: int
    columns: Mapping[str, str]


def _function(column: str, low: float, high: float) -> Quantity:
    measure = LEFT_VENTRICLE[column.removeprefix("rv_")]
    title = f"{'RV' if column.startswith('rv_') else 'LV'} {measure.title.lower()} ({measure.unit})"
    return Quantity(Axis(title, low, high), 1, {"": column})


_QUANTITIES: Final = (
    Quantity(
        Axis("Mean contour distance (mm)", 0, 5),
        2,
        {"before": "mcd_before_mm", "fully corrected": "mcd_after_mm", "in the files": "mcd_written_mm"},
    ),
    Quantity(Axis("Shape-model Dice", 0.6, 1), 3, {"before": "ssm_dice_before", "after": "ssm_dice_after"}),
    Quantity(Axis("Shift (mm)", 0, 20), 2, {"mean of a study": "shift_mean_mm", "largest of a study": "shift_max_mm"}),
    _function("edv_ml", 0, 400),
    _function("esv_ml", 0, 200),
    _function("sv_ml", 0, 200),
    _function("ef_percent", 0, 100),
    _function("mass_g", 0, 400),
    _function("gls_percent", -40, 0),
    _function("gcs_percent", -50, 0),
    _function("rv_edv_ml", 0, 400),
    _function("rv_esv_ml", 0, 200),
    _function("rv_ef_percent", 0, 100),
)


@dataclass(frozen=True)
class Bar:
    """``count`` studies between two values. Its ``height`` is their number per bin, since it may span several."""

    low: float
    high: float
    count: int
    height: float


@dataclass(frozen=True)
class Series:
    """One column, over the studies that have it."""

    name: str
    count: int
    mean: float
    deviation: float
    median: float
    bars: list[Bar]


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    decimals: int
    series: list[Series]
    change: Significance | None


class Distributions:
    """The values of all charted columns, and the paired tests of those measured before and after."""

    def __init__(self, rows: Sequence[Row]) -> None:
        columns = [column for quantity in _QUANTITIES for column in quantity.columns.values()]
        self._values = {column: np.array([row.get(column) for row in rows], dtype=float) for column in columns}
        self._changes = {}
        for before, values in self._values.items():
            after = self._values[before.replace("before", "after")]
            # Fewer pairs show nothing, and a run of one study is spared the import of the tests.
            if "before" in before and np.isfinite(values - after).sum() >= SMALLEST_GROUP:
                self._changes[before] = paired_test(values, after)

    def charts(self, smallest: int) -> list[Chart]:
        """The charts of the quantities that at least ``smallest`` studies have, with counts in multiples of it."""
        charts = []
        for quantity in _QUANTITIES:
            columns = {name: self._values[column] for name, column in quantity.columns.items()}
            known = {name: values[np.isfinite(values)] for name, values in columns.items()}
            series = [_series(name, one, quantity.x, smallest) for name, one in known.items() if len(one) >= smallest]
            if series:
                width = (quantity.x.high - quantity.x.low) / _BINS
                y = Axis.from_zero(f"Studies per {width:g}", max(bar.height for one in series for bar in one.bars))
                change = self._changes.get(quantity.columns.get("before", ""))
                charts.append(Chart(quantity.x, y, quantity.decimals, series, change))
        return charts


def _series(name: str, values: Floats, x: Axis, smallest: int) -> Series:
    counts, edges = np.histogram(values.clip(x.low, x.high), _BINS, (x.low, x.high))
    merged, bars = groups(counts.tolist(), smallest), []
    for group in merged:
        low, high = edges[group.start], edges[group.stop]
        # An outer bar that ended at a few studies would tell where the extreme ones lie, so it runs on to a tick.
        if group is merged[0] and counts[group.start] < smallest:
            low = max(tick for tick in x.ticks if tick < edges[group.start + 1] - 1e-9)
        if group is merged[-1] and counts[group.stop - 1] < smallest:
            high = min(tick for tick in x.ticks if tick > edges[group.stop - 1] + 1e-9)
        bars.append(Bar(low, high, group.count, group.count / round((high - low) / (edges[1] - edges[0]))))
    deviation = float(values.std(ddof=1)) if len(values) > 1 else 0
    return Series(name, rounded(len(values), smallest), float(values.mean()), deviation, float(np.median(values)), bars)
