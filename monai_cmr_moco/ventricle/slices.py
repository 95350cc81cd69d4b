"""Where short-axis slices lie, and volumes as their sums, by Simpson's rule."""

from collections.abc import Sequence

import numpy as np

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.section import Section


def slice_levels(sections: Sequence[Section], centre: Floats, normal: Floats) -> Floats:
    """(planes,): where each lies along the ``normal`` near the heart's ``centre``, since none is quite parallel."""
    affines = [section.affine.numpy(force=True) for section in sections]
    return np.array([geometry.pixel_to_world(at, geometry.world_to_pixel(at, centre)) @ normal for at in affines])


def usual_gap(levels: Floats) -> float:
    """The median distance between slices, apart from repeats."""
    gaps = np.diff(np.sort(levels))
    return float(np.median(gaps[gaps >= gaps.max() / 10]))


def slice_sums_ml(areas: Floats, levels: Floats) -> Floats:
    """(frames,): the volume of a label with these ``areas`` (frames, slices) in mm², or NaN where there is none.

    Each slice stands for the space halfway to its neighbours, given their ``levels`` along the normal.
    """
    order = np.argsort(levels)
    volumes = areas[:, order] @ np.gradient(levels[order]) / 1000
    return np.where(volumes > 0, volumes, np.nan)


def basal_change_ml(areas: Floats, levels: Floats, gap: float, base: Floats, anchor: int) -> Floats:
    """What to add (frames,) to such sums so that the most basal slice fades in and out, instead of switching.

    The sum holds in the frame ``anchor``, and from there its end moves with the ``base`` (frames,).
    """
    last = np.where(areas > 0, levels, -np.inf).argmax(axis=1)
    rises = base - levels[last]
    return areas[np.arange(len(areas)), last] * np.clip(rises - rises[anchor], -gap, gap) / 1000
