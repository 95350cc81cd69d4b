"""CSV tables that are safe to open in a spreadsheet."""

import csv
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from monai_cmr_moco.core.staging import staged_file

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write ``rows`` as UTF-8 CSV, whole or not at all.

    A missing, None or NaN value leaves its cell empty, and floats get up to six decimals. Text that a spreadsheet
    would run as a formula gets a leading apostrophe.
    """
    with staged_file(path) as partial, partial.open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow(columns)
        writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, float):
        # Adding zero turns -0.0 into 0.0.
        return None if math.isnan(value) else round(float(value), 6) + 0.0
    if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value
