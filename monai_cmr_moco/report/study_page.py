"""The report on one study: a single HTML file that needs no network."""

import math
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.io.writers.shifts import standard_errors
from monai_cmr_moco.report.panels import LONG_AXIS_COLOUR, SHORT_AXIS_COLOUR, SIZE, panel_pairs
from monai_cmr_moco.report.rendering import render
from monai_cmr_moco.report.scene import scene

_WHY_UNMOVED = {"aligned": "", "no_ventricle": "no ventricle was found", "no_crossing": "it crosses no other plane"}
_SHORTEST_SCALE_MM = 5.0


@dataclass(frozen=True)
class _Card:
    title: str
    value: str
    note: str = ""


@dataclass(frozen=True)
class _Row:
    name: str
    source: str
    unmoved: str
    flagged: bool
    length: float
    error: float
    parts: Floats


def write_report(result: Result, path: Path) -> None:
    """Write the report."""
    rows = _rows(result)
    page = render(
        "study.html",
        name=result.study.name,
        contents=_contents(result),
        concerns=[result.describe(notice) for notice in result.notices if notice.needs_review],
        notes=[result.describe(notice) for notice in result.notices if not notice.needs_review],
        cards=_cards(result.figures, rows),
        pairs=panel_pairs(result),
        scene=scene(result),
        rows=rows,
        uncertain=any(row.error for row in rows),
        percent_per_mm=100 / max(_SHORTEST_SCALE_MM, *(row.length + row.error for row in rows)),
        left_out=result.study.left_out,
        size=SIZE,
        colours={"shortAxis": SHORT_AXIS_COLOUR, "longAxis": LONG_AXIS_COLOUR},
        jpeg_url=_jpeg_url,
        coordinates=_coordinates,
    )
    path.write_text(page, encoding="utf-8", errors="replace")


def _contents(result: Result) -> str:
    study = result.study
    views = ", ".join(dict.fromkeys(plane.view for plane in study.planes if plane.view != "sa"))
    frames = ("frame " if len(result.frames) == 1 else "frames ") + ", ".join(map(str, result.frames))
    return f"{len(study.of_view('sa'))} short-axis slices with {views}, aligned on {frames}"


def _rows(result: Result) -> list[_Row]:
    correction, errors = result.correction, np.nan_to_num(standard_errors(result))
    flagged = {position for concern in correction.concerns for position in concern.planes}
    rows = []
    for position, (plane, shift) in enumerate(zip(result.study.planes, correction.shifts.cpu().numpy(), strict=True)):
        through = shift @ plane.normal
        parts = np.round([np.linalg.norm(shift - through * plane.normal), abs(through), *shift], 1) + 0.0
        unmoved, length = _WHY_UNMOVED[correction.statuses[position]], float(np.linalg.norm(shift))
        rows.append(_Row(plane.name, plane.source, unmoved, position in flagged, length, errors[position], parts))
    return rows


def _cards(figures: Mapping[str, float], rows: Sequence[_Row]) -> list[_Card]:
    known = {name for name, value in figures.items() if isinstance(value, float) and math.isfinite(value)}

    def text(pattern: str, *names: str) -> str:
        return pattern.format(*(figures[name] for name in names)) if known.issuperset(names) else ""

    largest, moved = max(rows, key=lambda row: row.length), sum(not row.unmoved for row in rows)
    cards = [
        _Card(
            "Mean contour distance",
            text("{:.2f} → {:.2f} mm", "mcd_before_mm", "mcd_after_mm"),
            text("{:.2f} mm in the files as written", "mcd_written_mm"),
        ),
        _Card("Largest shift", f"{largest.length:.1f} mm", f"{largest.name}; {moved} of {len(rows)} planes aligned"),
        _Card(
            "Shape model Dice", text("{:.3f} → {:.3f}", "ssm_dice_before", "ssm_dice_after"), "short-axis myocardium"
        ),
        _Card(
            "Volume and mass", text("{:.0f} ml, {:.0f} g", "ssm_volume_ml", "ssm_mass_g"), "of the fitted shape model"
        ),
    ]
    return [card for card in cards if card.value]


def _jpeg_url(image: Image.Image) -> str:
    jpeg = BytesIO()
    image.save(jpeg, "JPEG", quality=85)
    return f"data:image/jpeg;base64,{b64encode(jpeg.getvalue()).decode()}"


def _coordinates(points: Floats) -> str:
    return " ".join(map(str, points.round(1).ravel().tolist()))
