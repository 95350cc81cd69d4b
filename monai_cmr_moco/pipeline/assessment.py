"""The figures and the verdict of an aligned study."""

import math
from dataclasses import dataclass

from monai_cmr_moco.correction import AlignedStudy
from monai_cmr_moco.errors import StudyError
from monai_cmr_moco.io.dicom import DicomCine
from monai_cmr_moco.io.writers import as_written, stray_label_files
from monai_cmr_moco.metrics.contour_distance import mean_contour_distance
from monai_cmr_moco.metrics.shape_model import Mesh, ShapeModel, fit_shape_model
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.pipeline.summary import Summary, summary_row


@dataclass(frozen=True)
class Assessment:
    """A study's summary, the measured figures among its columns, and the shape model fitted after correction."""

    summary: Summary
    figures: dict[str, float]
    mesh: Mesh | None


def assess(aligned: AlignedStudy, settings: Settings) -> Assessment:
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
    if not settings.tables_only:
        figures["mcd_written_mm"] = mean_contour_distance(as_written(aligned))
        model = ShapeModel.load(settings.shape_model)
        try:
            fit_before, fit = fit_shape_model(before, model), fit_shape_model(after, model)
        except StudyError:
            notes.append("too few short-axis slices show a ventricle to fit the shape model")
        else:
            mesh = fit.mesh
            figures |= {
                "ssm_dice_before": fit_before.dice,
                "ssm_dice_after": fit.dice,
                "ssm_volume_before_ml": fit_before.volume_ml,
                "ssm_volume_ml": fit.volume_ml,
                "ssm_mass_before_g": fit_before.mass_g,
                "ssm_mass_g": fit.mass_g,
            }
    figures = {name: round(value, 3) for name, value in figures.items() if math.isfinite(value)}
    summary = summary_row(
        aligned.study.name,
        "review" if aligned.concerns else "ok",
        "; ".join(notes),
        planes=len(was_aligned),
        planes_aligned=sum(was_aligned),
        method=settings.method,
        **figures,
    )
    return Assessment(summary, figures, mesh)


def _notes(aligned: AlignedStudy, settings: Settings) -> list[str]:
    unexpected = [item for item in aligned.study.left_out if item.notable]
    unexpected += [] if settings.tables_only else stray_label_files(aligned)
    notes = [
        *aligned.concerns,
        *aligned.study.notes,
        *(f"left out {item.source}: {item.reason}" for item in unexpected),
    ]
    if "dicom" in settings.outputs and not any(isinstance(plane.cine, DicomCine) for plane in aligned.study.planes):
        notes.append("no DICOM was written, since the input is not DICOM")
    return notes
