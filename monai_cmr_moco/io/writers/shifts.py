"""``shifts.csv``: each plane's shift, with enough of its geometry to find the plane again in another file."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Final

import numpy as np

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.plane import ArrayCine, Plane
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.views import VIEWS, View
from monai_cmr_moco.io.table import read_table, write_table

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


@dataclass(frozen=True, eq=False, kw_only=True)
class PlaneShift(Plane):
    """A plane where it was acquired, with the ``shift`` (3,) to add to its position, in RAS mm."""

    shift: Floats

    @classmethod
    def of(cls, plane: Plane, shift: Floats) -> "PlaneShift":
        return cls(**{field.name: getattr(plane, field.name) for field in fields(Plane)}, shift=shift)


def plane_shifts(result: Result) -> list[PlaneShift]:
    """The study's planes with their shifts."""
    return list(map(PlaneShift.of, result.study.planes, result.correction.shifts.cpu().numpy()))


def standard_errors(result: Result) -> Floats:
    """Each plane's standard error in mm along its least certain direction. NaN where the method gives none."""
    return np.array(
        [np.linalg.norm(cov, ord=2) ** 0.5 if np.isfinite(cov).all() else np.nan for cov in covariances(result)]
    )


def covariances(result: Result) -> Floats:
    """The shifts' covariances (planes, 3, 3) in mm². NaN where the method gives none."""
    given = result.correction.covariances
    return np.full((len(result.sections), 3, 3), np.nan) if given is None else given.double().cpu().numpy()


def write_shifts(result: Result, path: Path) -> None:
    """Write a row for every plane of the study."""
    study, correction = result.study, result.correction
    rows = []
    for plane, shift, status, error, covariance in zip(
        study.planes,
        correction.shifts,
        correction.statuses,
        standard_errors(result),
        covariances(result),
        strict=True,
    ):
        frames = " ".join(map(str, study.frames_of(plane, result.frames)))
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
    table = read_table(path, _SHIFT[0], MAX_TABLE_BYTES)
    shifts: dict[tuple[View, int], PlaneShift] = {}
    for line, cells in table.rows:
        try:
            plane = _parse(dict(zip(table.keys, cells, strict=False)))
            if shifts.setdefault((plane.view, plane.index), plane) is not plane:
                raise ValueError(f"{plane.view} slice {plane.index} is listed twice")
        except ValueError as error:
            raise MocoError(f"{path}, line {line}: {error}.") from None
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
    if min(x, y, frame_count) < 1:
        raise ValueError(f"{', '.join(_SIZE)} must be at least 1")
    frames = ArrayCine(np.empty((frame_count, 0, 0)))  # the table has their number, and no pixels
    return PlaneShift(view, index, affine, (x, y), row.get("source", ""), frames, shift=shift)


def _numbers(row: Mapping[str, str], columns: Sequence[str]) -> Floats:
    numbers = []
    for column in columns:
        if column not in row:
            raise ValueError(f"the column {column} is missing; keep all columns when saving the table")
        try:
            number = float(row[column].replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            number = math.nan
        if not abs(number) < 1e6:
            raise ValueError(f"{column} is {row[column][:20]!r}, where a plain number belongs")
        numbers.append(number)
    return np.array(numbers)
