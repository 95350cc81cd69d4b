"""The tables of ventricular function."""

from pathlib import Path
from typing import Final

from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.ventricle import SEGMENT_NAMES
from monai_cmr_moco.io.table import write_table

FUNCTION_COLUMNS: Final = ("frame", "time_ms", "lv_volume_ml", "lv_mass_g", "rv_volume_ml")
SEGMENT_COLUMNS: Final = ("segment", "name", "ed_thickness_mm", "es_thickness_mm")


def write_function(result: Result, folder: Path) -> None:
    """Write ``function.csv`` with a row for each frame, and ``segments.csv`` with one for each AHA segment."""
    if (ventricle := result.ventricle) is None:
        return
    curves = (ventricle.times_ms, ventricle.lv_volume_ml, ventricle.lv_mass_g, ventricle.rv_volume_ml)
    frames = zip(range(len(ventricle.times_ms)), *(curve.round(3) for curve in curves), strict=True)
    segments = zip(range(1, 18), SEGMENT_NAMES, *ventricle.segment_thickness_mm.round(3), strict=True)
    for name, columns, rows in (("function", FUNCTION_COLUMNS, frames), ("segments", SEGMENT_COLUMNS, segments)):
        write_table(folder / f"{name}.csv", columns, (dict(zip(columns, row, strict=True)) for row in rows))
