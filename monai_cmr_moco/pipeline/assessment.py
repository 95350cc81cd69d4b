"""A result's figures for ``summary.csv``, and the notices that follow from them."""

import math
from dataclasses import replace
from itertools import compress
from typing import Final

import torch

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.labels import is_left_ventricle
from monai_cmr_moco.core.notice import Notice
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.evaluation.contour_distance import mean_contour_distance, mean_contour_distances
from monai_cmr_moco.io import writers
from monai_cmr_moco.pipeline.settings import Settings

# Moving labels by a part of a pixel alone changes their contour distance a little, so not every rise counts.
_CLEARLY_WORSE_MM: Final = 0.4


def assess(result: Result, settings: Settings) -> Result:
    """The result with the figures that the chosen outputs allow."""
    was_aligned = [status == "aligned" for status in result.correction.statuses]
    shifts = result.correction.shifts
    lengths = shifts[was_aligned].norm(dim=1)
    before, after = mean_contour_distances(result.sections, torch.stack([torch.zeros_like(shifts), shifts]))
    result = _with_figures(
        result,
        mcd_before_mm=before,
        mcd_after_mm=after,
        shift_mean_mm=lengths.mean().item(),
        shift_max_mm=lengths.max().item(),
        **(result.ventricle.measures if result.ventricle else {}),
    )
    return result if settings.shifts_only else _fit_shape_model(_assess_files(result, settings), settings)


def _assess_files(result: Result, settings: Settings) -> Result:
    written = mean_contour_distance(writers.as_written(result))
    if written > result.figures.get("mcd_before_mm", math.inf) + _CLEARLY_WORSE_MM:
        reason = "the planes agree worse in the corrected files than in the input; --outputs planes keeps whole shifts"
        result = result.with_notices(Notice("review", "files_worse", reason))
    unwritten = writers.unwritten_files(result, dicom="dicom" in settings.outputs)
    return _with_figures(result, mcd_written_mm=written).with_notices(*unwritten)


def _fit_shape_model(result: Result, settings: Settings) -> Result:
    from monai_cmr_moco.ventricle.coverage import stack_spans_ventricle  # a run for shifts does without these
    from monai_cmr_moco.ventricle.shape_model import ShapeModel, fit_shape_model

    model, sections = ShapeModel.load(settings.shape_model), result.diastolic_sections
    # The aligner has rejected labels where it says that there is no ventricle and yet the plane has some.
    statuses = zip(result.correction.statuses, result.sections, strict=True)
    shown = [status != "no_ventricle" or not is_left_ventricle(section.labels).any() for status, section in statuses]
    before, after = (list(compress(each, shown)) for each in (sections, result.correction.apply(sections)))
    try:
        fit_before, fit = fit_shape_model(before, model), fit_shape_model(after, model)
    except StudyError:
        reason = "too few short-axis slices show a ventricle to fit the shape model"
        return result.with_notices(Notice("note", "no_shape_model", reason))
    result = _with_figures(result, ssm_dice_before=fit_before.dice, ssm_dice_after=fit.dice)
    if not stack_spans_ventricle(after):
        reason = "the stack covers only part of the ventricle, so the shape model gives no volume, mass or mesh"
        return result.with_notices(Notice("note", "no_shape_model", reason))
    return _with_figures(
        replace(result, shape_model_mesh=fit.mesh),
        ssm_volume_before_ml=fit_before.volume_ml,
        ssm_volume_ml=fit.volume_ml,
        ssm_mass_before_g=fit_before.mass_g,
        ssm_mass_g=fit.mass_g,
    )


def _with_figures(result: Result, **figures: float) -> Result:
    known = {name: round(value, 3) for name, value in figures.items() if math.isfinite(value)}
    return replace(result, figures={**result.figures, **known})
