"""The report on one study: a single HTML file that needs no network."""

from dataclasses import dataclass
from pathlib import Path
from typing import Final
from weakref import proxy

import numpy as np

from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.io.writers.shifts import standard_errors
from monai_cmr_moco.report import charts, measures
from monai_cmr_moco.report.drawing import COLOURS
from monai_cmr_moco.report.panels import SIZE, Panels
from monai_cmr_moco.report.playback import packed_planes
from monai_cmr_moco.report.rendering import render
from monai_cmr_moco.report.scene import scene

_WHY_UNMOVED: Final = {"no_ventricle": "no ventricle was found", "no_crossing": "it crosses no other plane"}
_SHORTEST_SCALE_MM: Final = 5.0


@dataclass(frozen=True)
class _ShiftRow:
    """A line of the table of shifts. ``parts`` are in plane, through plane, right, anterior and superior."""

    name: str
    source: str
    unmoved: str
    length: float
    error: float
    parts: Floats


def write_report(result: Result, path: Path) -> None:
    """Write the report. It plays the heartbeat if the result has ``cines``, and shows the figures that it has."""
    panels, rows, ventricle = Panels.of(result), _shift_rows(result), result.ventricle
    page = render(
        "study.html",
        # Jinja's macros keep these values in a cycle, which would hold every cine until the next full collection.
        result=proxy(result),
        panels=proxy(panels),
        contents=_contents(result),
        figures=measures.known({**result.figures, **(ventricle.measures if ventricle else {})}),
        measures=measures,
        size=SIZE,
        planes=packed_planes(result, panels.framing),
        timeline=_timeline(result),
        curve=ventricle and charts.volume_curve(ventricle),
        bulls_eyes=_bulls_eyes(result),
        thickness_scale=charts.THICKNESS_SCALE,
        scene=scene(result, panels),
        rows=rows,
        percent_per_mm=100 / max(_SHORTEST_SCALE_MM, *(row.length + row.error for row in rows)),
        colours=COLOURS,
        coordinates=lambda points: " ".join(map(str, points.round(1).ravel().tolist())),
    )
    path.write_text(page, encoding="utf-8", errors="replace")


def _contents(result: Result) -> str:
    study = result.study
    views = ", ".join(dict.fromkeys(plane.view for plane in study.planes if plane.view != "sa")) or "no long-axis view"
    frames = ("frame " if len(result.frames) == 1 else "frames ") + ", ".join(map(str, result.frames))
    frames = "all frames" if len(result.frames) == study.frame_count > 1 else frames
    return f"{len(study.of_view('sa'))} short-axis slices and {views}, aligned on {frames}"


def _timeline(result: Result) -> dict[str, object]:
    """The numbers of the frames that can be shown, where among them to start, and the length of a beat."""
    study, ventricle = result.study, result.ventricle
    frames = list(range(study.frame_count) if result.cines else result.frames)
    interval_ms = study.of_view("sa")[0].frame_interval_ms
    return {
        "frames": frames,
        "start": frames.index(result.frames[0]),
        "beat_ms": float(np.clip(interval_ms * study.frame_count, 400, 2000)) if interval_ms else 1000,
        "phases": {"ED": ventricle.end_diastole, "ES": ventricle.end_systole} if ventricle and result.cines else {},
    }


def _bulls_eyes(result: Result) -> dict[str, list[charts.Sector]]:
    if result.ventricle is None:
        return {}
    phases = zip(("End-diastole", "End-systole"), result.ventricle.segment_thickness_mm, strict=True)
    return {phase: charts.bulls_eye(thickness) for phase, thickness in phases if np.isfinite(thickness).any()}


def _shift_rows(result: Result) -> list[_ShiftRow]:
    correction, errors, rows = result.correction, np.nan_to_num(standard_errors(result)), []
    shifts = correction.shifts.cpu().numpy()
    for plane, shift, status, error in zip(result.study.planes, shifts, correction.statuses, errors, strict=True):
        through = shift @ plane.normal
        parts = np.round([np.linalg.norm(shift - through * plane.normal), abs(through), *shift], 1) + 0.0
        unmoved = "" if status == "aligned" else _WHY_UNMOVED.get(status, status.replace("_", " "))
        rows.append(_ShiftRow(plane.name, plane.source, unmoved, float(np.linalg.norm(shift)), error, parts))
    return rows
