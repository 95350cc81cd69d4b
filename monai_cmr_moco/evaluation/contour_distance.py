"""The paper's mean contour distance (MCD)."""

import math
from collections.abc import Sequence
from typing import Final

import torch
from torch import Tensor

from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.contours import ENDOCARDIUM, find_contours
from monai_cmr_moco.alignment.crossings import find_crossings
from monai_cmr_moco.alignment.evidence import clear_crossings
from monai_cmr_moco.core.section import Section

_COARSE_POINTS: Final = 32


def mean_contour_distance(sections: Sequence[Section]) -> float:
    """The mean distance in mm between the short-axis and long-axis endocardium, where their planes cross.

    A slice and a long-axis plane share a line, which each one's endocardium meets twice. The distance is taken along
    that line at both ends, on every frame. An end counts only where both planes show the endocardium there,
    and where neither only grazes the line.

    Returns:
        The mean, or NaN if no such contours cross.
    """
    return mean_contour_distances(sections, torch.zeros(1, len(sections), 3))[0]


@torch.inference_mode()
def mean_contour_distances(sections: Sequence[Section], shifts: Tensor) -> list[float]:
    """``mean_contour_distance`` after each of several sets of ``shifts`` (sets, planes, 3) in RAS mm."""
    if not sections:
        return [math.nan] * len(shifts)
    batch = PlaneBatch.of([sections])
    contours = find_contours(batch).of_border(ENDOCARDIUM)
    # The angle comes from a coarser contour, on which the pixels' steps do not graze and a notch does all over.
    thinned = contours.thinned(_COARSE_POINTS)
    pairs = (batch.short_axis[..., None] & batch.long_axis[:, None])[:, None, ..., None, None]
    distances = []
    for moves in shifts.to(batch.origins).split(1):
        fine, coarse = find_crossings(batch, contours, moves), find_crossings(batch, thinned, moves)
        distances.append(fine.gaps.where(fine.matched & clear_crossings(coarse) & pairs, torch.nan).abs().nanmean())
    return torch.stack(distances).tolist()
