"""The paper's mean contour distance (MCD)."""

import math
from collections.abc import Sequence

import torch

from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.contours import ENDOCARDIUM, find_contours
from monai_cmr_moco.alignment.crossings import find_crossings
from monai_cmr_moco.core.section import Section


@torch.inference_mode()
def mean_contour_distance(sections: Sequence[Section]) -> float:
    """The mean distance in mm between the short-axis and long-axis endocardium, where their planes cross.

    A slice and a long-axis plane share a line, which each one's endocardium meets twice. The distance is taken along
    that line at both ends, on every frame. An end counts only where both planes show the endocardium there.

    Returns:
        The mean, or NaN if no such contours cross.
    """
    if not sections:
        return math.nan
    batch = PlaneBatch.of([sections])
    crossings = find_crossings(batch, find_contours(batch), torch.zeros_like(batch.origins))
    pairs = batch.short_axis[:, None, :, None, None] & batch.long_axis[:, None, None, :, None]
    return float(crossings.gaps[..., ENDOCARDIUM, :][crossings.matched[..., ENDOCARDIUM, :] & pairs].abs().mean())
