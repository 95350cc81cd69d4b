"""The paper's mean contour distance (MCD)."""

import math
from collections.abc import Sequence
from typing import Final

import torch

from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.contours import ENDOCARDIUM, find_contours
from monai_cmr_moco.alignment.crossings import find_crossings
from monai_cmr_moco.alignment.evidence import clear_crossings
from monai_cmr_moco.core.section import Section

_COARSE_POINTS: Final = 32


@torch.inference_mode()
def mean_contour_distance(sections: Sequence[Section]) -> float:
    """The mean distance in mm between the short-axis and long-axis endocardium, where their planes cross.

    A slice and a long-axis plane share a line, which each one's endocardium meets twice. The distance is taken along
    that line at both ends, on every frame. An end counts only where both planes show the endocardium there,
    and where neither only grazes the line.

    Returns:
        The mean, or NaN if no such contours cross.
    """
    if not sections:
        return math.nan
    batch = PlaneBatch.of([sections])
    contours, unmoved = find_contours(batch), torch.zeros_like(batch.origins)
    # The angle comes from a coarser contour, on which the pixels' steps do not graze and a notch does all over.
    fine, coarse = (find_crossings(batch, each, unmoved) for each in (contours, contours.thinned(_COARSE_POINTS)))
    pairs = (batch.short_axis[..., None] & batch.long_axis[:, None])[:, None, ..., None, None]
    gaps = fine.gaps.where(fine.matched & clear_crossings(coarse) & pairs, torch.nan)
    return float(gaps[..., ENDOCARDIUM, :].abs().nanmean())
