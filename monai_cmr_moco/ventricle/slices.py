"""Volumes as sums of short-axis slices, by Simpson's rule."""

from collections.abc import Sequence

import numpy as np

from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.ventricle.phases import label_areas


def slice_sums_ml(stack: Sequence[Section], levels: Floats, value: int) -> Floats:
    """(frames,): the volume of one label, or NaN where there is none.

    Each slice stands for the space halfway to its neighbours, given their ``levels`` along the normal.
    """
    order = np.argsort(levels)
    volumes = label_areas(stack, value)[:, order] @ np.gradient(levels[order]) / 1000
    return np.where(volumes > 0, volumes, np.nan)
