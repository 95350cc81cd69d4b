"""``shifts.csv``: each plane's shift, with enough of its geometry to find the plane again in another file."""

import csv
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final

import numpy as np

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.views import VIEWS, View
from monai_cmr_moco.io.writers.table import write_table

FORMAT_VERSION: Final = 1
MAX_TABLE_BYTES: Final = 10_000_000
MAX_SHIFT_MM: Final = 200

_SHIFT = ("shift_r_mm", "shift_a_mm", "shift_s_mm")
_COVARIANCE = ("cov_rr", "cov_ra", "cov_rs", "cov_aa", "cov_as", "cov_ss")
_POSITION = ("position_r_mm", "position_a_mm", "position_s_mm")
_NORMAL = ("normal_r", "normal_a", "normal_s")
_STEP_X = ("step_x_r_mm", "step_x_a_mm", "step_x_s_mm")
_STEP_Y = ("step_y_r_mm", "step_y_a_mm", "step_y_s_mm")
_SIZE = ("size_x", "size_y", "frame_count")
_GRID = (*_POSITION, *_NORMAL, *_STEP_X, *_STEP_Y, *_SIZE)
COLUMNS: Final = (
    *("view", "slice", *_SHIFT, "status", "standard_error_mm", *_COVARIANCE),
    *("source", "frame", *_GRID, "format_version"),
)


@dataclass(frozen=True, eq=False)
class PlaneShift:
    """A plane where it was acquired, and how far it moves.

    Attributes:
        view: Which view the plane shows.
        index: Its slice number within the view.
        affine: (4, 4), from the centre of pixel ``(i, j, 0)`` to RAS+ mm, before the shift.
        shape: (X, Y) in pixels.
        frame_count: The number of frames in its cine.
        shift: (3,), the translation to add to its position, in RAS mm.
    """

    view: View
    index: int
    affine: Floats
    shape: tuple[int, int]
    frame_count: int
    shift: Floats


def plane_shifts(aligned: Result) -> list[PlaneShift]:
    """What ``read_shifts`` would return for this study's table."""
    shifts = aligned.correction.shifts.cpu().numpy()
    return [
        PlaneShift(plane.view, plane.index, plane.affine, plane.shape, plane.frame_count, shift)
        for plane, shift in zip(aligned.study.planes, shifts, strict=True)
    ]


def standard_errors(aligned: Result) -> Floats:
    """Each plane's standard error in mm along its least certain direction. NaN where the method gives none."""
    return np.array(
        [np.linalg.norm(cov, ord=2) ** 0.5 if np.isfinite(cov).all() else np.nan for cov in covariances(aligned)]
    )


def covariances(aligned: Result) -> Floats:
    """The shifts' covariances (planes, 3, 3) in mm². NaN where the method gives none."""
    given = aligned.correction.covariances
    return np.full((len(aligned.sections), 3, 3), np.nan) if given is None else given.double().cpu().numpy()


def write_shifts(aligned: Result, path: Path) -> None:
    """Write a row for every plane of the study."""
    study, correction = aligned.study, aligned.correction
    rows = []
    for plane, shift, status, error, covariance in zip(
        study.planes,
        correction.shifts,
        correction.statuses,
        standard_errors(aligned),
        covariances(aligned),
        strict=True,
    ):
        frames = " ".join(map(str, study.frames_of(plane, aligned.frames)))
        grid = np.concatenate([plane.affine[:3, 3], plane.normal, plane.affine[:3, 0], plane.affine[:3, 1]])
        cells = [
            *(plane.view, plane.index, *shift.tolist(), status, round(error, 2), *covariance[np.triu_indices(3)]),
            *(plane.source, frames, *grid.tolist(), *plane.shape, plane.frame_count, FORMAT_VERSION),
        ]
        rows.append(dict(zip(COLUMNS, cells, strict=True)))
    write_table(path, COLUMNS, rows)


def read_shifts(path: Path) -> list[PlaneShift]:
    """Read a table that ``write_shifts`` wrote, and that a spreadsheet may have saved since.

    Rows and columns may come in any order. Cells may be separated by commas, semicolons or tabs, and numbers may have
    a decimal comma.
    """
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise MocoError(f"{path} is over {MAX_TABLE_BYTES // 10**6} MB, so it is no table of shifts.")
    # The cells that are read are ASCII, whichever code page a spreadsheet chose for the others.
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines(keepends=True)
    start = next((number for number, line in enumerate(lines) if _SHIFT[0] in line.lower()), None)
    if start is None:
        raise MocoError(f"{path} has no column {_SHIFT[0]}; give a shifts.csv from cmr-moco, saved as CSV (UTF-8).")
    reader = csv.reader(lines[start:], delimiter=max(",;\t", key=lines[start].count), skipinitialspace=True)
    shifts: dict[tuple[View, int], PlaneShift] = {}
    try:
        header = [name.strip().lower() for name in next(reader)]
        for cells in reader:
            if any(cell.strip() for cell in cells):
                plane = _parse(dict(zip(header, cells, strict=False)))
                if shifts.setdefault((plane.view, plane.index), plane) is not plane:
                    raise ValueError(f"{plane.view} slice {plane.index} is listed twice")
    except (ValueError, csv.Error) as error:
        raise MocoError(f"{path}, line {start + reader.line_num}: {error}.") from None
    if not shifts:
        raise MocoError(f"{path} lists no plane.")
    return sorted(shifts.values(), key=lambda plane: (VIEWS.index(plane.view), plane.index))


def _parse(row: Mapping[str, str]) -> PlaneShift:
    (version,) = _numbers(row, ["format_version"])
    if version != FORMAT_VERSION:
        raise ValueError(f"format_version is {version:g}, but this cmr-moco reads {FORMAT_VERSION}")
    view = row.get("view", "").strip().lower()
    if view not in VIEWS:
        raise ValueError(f"view is {view[:20]!r}, not one of {', '.join(VIEWS)}")
    affine = np.eye(4)
    affine[:3] = np.column_stack([_numbers(row, columns) for columns in (_STEP_X, _STEP_Y, _NORMAL, _POSITION)])
    if (
        not np.cross(affine[:3, 0], affine[:3, 1]).any()
        or abs(geometry.plane_normal(affine) @ affine[:3, 2] - 1) > 0.02
    ):
        raise ValueError("the normal does not fit the pixel steps; keep every number as it was written")
    shift = _numbers(row, _SHIFT)
    if np.linalg.norm(shift) > MAX_SHIFT_MM:
        raise ValueError(f"the shift is over {MAX_SHIFT_MM} mm; check the decimal marks")
    index, x, y, frame_count = (round(number) for number in _numbers(row, ["slice", *_SIZE]))
    return PlaneShift(view, index, affine, (x, y), frame_count, shift)


def _numbers(row: Mapping[str, str], columns: Sequence[str]) -> Floats:
    numbers = []
    for column in columns:
        if column not in row:
            raise ValueError(f"the column {column} is missing; keep all columns when saving the table")
        try:
            number = float(row[column].replace(",", "."))
        except ValueError:
            number = math.nan
        if not abs(number) < 1e6:
            raise ValueError(f"{column} is {row[column][:20]!r}, where a plain number belongs")
        numbers.append(number)
    return np.array(numbers)
