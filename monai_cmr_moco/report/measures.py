"""What the pages call the columns of ``summary.csv``, and how they write them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Final


@dataclass(frozen=True)
class Measure:
    title: str
    unit: str
    decimals: int = 0

    def text(self, value: float) -> str:
        return f"{value:.{self.decimals}f} {self.unit}".replace(" %", "%").replace("-", "−").strip()


LEFT_VENTRICLE: Final = {
    "edv_ml": Measure("End-diastolic volume", "ml"),
    "esv_ml": Measure("End-systolic volume", "ml"),
    "sv_ml": Measure("Stroke volume", "ml"),
    "ef_percent": Measure("Ejection fraction", "%"),
    "mass_g": Measure("Mass", "g"),
    "gls_percent": Measure("Longitudinal strain", "%", 1),
    "gcs_percent": Measure("Circumferential strain", "%", 1),
}
CHECKS: Final = {
    "surface_distance_mm": Measure("Distance of the surfaces from the contours", "mm", 2),
    "mass_sd_percent": Measure("SD of the mass over the beat", "%", 1),
}


def known(figures: Mapping[str, float | None]) -> dict[str, float]:
    """The figures that have a value."""
    return {name: value for name, value in figures.items() if value is not None and math.isfinite(value)}
