"""Volumes as sums of short-axis slices, by Simpson's rule."""

import numpy as np

from monai_cmr_moco.core.geometry import Floats


def slice_sums_ml(areas: Floats, levels: Floats) -> Floats:
    """(frames,): the volume of a label with these ``areas`` (frames, slices) in mm², or NaN where there is none.

    Each slice stands for the space halfway to its neighbours, given their ``levels`` along the normal.
    """
    order = np.argsort(levels)
    volumes = areas[:, order] @ np.gradient(levels[order]) / 1000
    return np.where(volumes > 0, volumes, np.nan)


def basal_change_ml(areas: Floats, levels: Floats, gap: float, base: Floats) -> Floats:
    """What to add (frames,) to such sums so that the most basal slice fades in and out, instead of switching.

    That slice ends where the ``base`` (frames,) puts it, though on average half a gap beyond its level as before.
    """
    last = np.where(areas > 0, levels, -np.inf).argmax(axis=1)
    rises = base - levels[last]
    return areas[np.arange(len(areas)), last] * np.clip(rises - rises.mean(), -gap / 2, gap / 2) / 1000
