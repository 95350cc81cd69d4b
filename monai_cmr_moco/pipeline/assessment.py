"""The figures and the verdict of an aligned study."""

import math
from dataclasses import dataclass
from itertools import compress

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.views import VIEWS
from monai_cmr_moco.evaluation.contour_distance import mean_contour_distance
from monai_cmr_moco.io.dicom import DicomCine
from monai_cmr_moco.io.writers import as_written, stray_label_files
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.pipeline.summary import Summary, summary_row
from monai_cmr_moco.ventricle.coverage import stack_spans_ventricle
from monai_cmr_moco.ventricle.shape_model import Mesh, ShapeModel, fit_shape_model


@dataclass(frozen=True)
class Assessment:
    """A study's summary, the measured figures among its columns, and the shape model fitted after correction."""

    summary: Summary
    figures: dict[str, float]
    mesh: Mesh | None


def assess(aligned: Result, settings: Settings) -> Assessment:
    before, after = aligned.sections, aligned.correction.apply(aligned.sections)
    was_aligned = [status == "aligned" for status in aligned.correction.statuses]
    lengths = aligned.correction.shifts[was_aligned].norm(dim=1)
    figures = {
        "mcd_before_mm": mean_contour_distance(before),
        "mcd_after_mm": mean_contour_distance(after),
        "shift_mean_mm": lengths.mean().item(),
        "shift_max_mm": lengths.max().item(),
    }
    mesh, notes = None, _notes(aligned, settings)
    if not settings.shifts_only:
        figures["mcd_written_mm"] = mean_contour_distance(as_written(aligned))
        fitted, mesh, shortcomings = _fit(aligned, ShapeModel.load(settings.shape_model))
        figures |= fitted
        notes += shortcomings
    figures = {name: round(value, 3) for name, value in figures.items() if math.isfinite(value)}
    summary = summary_row(
        aligned.study.name,
        aligned.status,
        "; ".join(notes),
        planes=len(was_aligned),
        planes_aligned=sum(was_aligned),
        method=settings.method,
        **figures,
    )
    return Assessment(summary, figures, mesh)


def _fit(aligned: Result, model: ShapeModel) -> tuple[dict[str, float], Mesh | None, list[str]]:
    """The shape model's figures and mesh, as far as they hold, and why any do not."""
    shown = [status != "no_ventricle" for status in aligned.correction.statuses]
    before, after = (
        list(compress(each, shown)) for each in (aligned.sections, aligned.correction.apply(aligned.sections))
    )
    try:
        fit_before, fit = fit_shape_model(before, model), fit_shape_model(after, model)
    except StudyError:
        return {}, None, ["too few short-axis slices show a ventricle to fit the shape model"]
    figures = {"ssm_dice_before": fit_before.dice, "ssm_dice_after": fit.dice}
    if not stack_spans_ventricle(after):
        return figures, None, ["the stack covers only part of the ventricle, so there is no volume, mass or mesh"]
    figures |= {"ssm_volume_before_ml": fit_before.volume_ml, "ssm_volume_ml": fit.volume_ml}
    return figures | {"ssm_mass_before_g": fit_before.mass_g, "ssm_mass_g": fit.mass_g}, fit.mesh, []


def _lost_planes(aligned: Result) -> list[str]:
    """The planes that should show a ventricle and do not: whole views, and slices between others that do."""
    statuses, lost = dict(zip(aligned.study.planes, aligned.correction.statuses, strict=True)), []
    for view in VIEWS:
        planes = aligned.study.of_view(view)
        shown = [place for place, plane in enumerate(planes) if statuses[plane] != "no_ventricle"]
        expected = planes[shown[0] : shown[-1]] if shown else planes
        lost += [plane.name for plane in expected if statuses[plane] == "no_ventricle"]
    return lost


def _notes(aligned: Result, settings: Settings) -> list[str]:
    unexpected = [item for item in aligned.study.left_out if item.notable]
    unexpected += [] if settings.shifts_only else stray_label_files(aligned)
    notes = [
        *map(aligned.describe, aligned.notices),
        *(f"left out {item.source}: {item.reason}" for item in unexpected),
    ]
    if lost := _lost_planes(aligned):
        notes.append(f"no ventricle was found in {', '.join(lost)}, which stayed in place")
    if "dicom" in settings.outputs and not any(isinstance(plane.cine, DicomCine) for plane in aligned.study.planes):
        notes.append("no DICOM was written, since the input is not DICOM")
    return notes
