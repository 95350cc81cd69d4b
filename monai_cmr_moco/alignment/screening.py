"""Slices whose labels are not the ventricle at all, and must be neither moved nor listened to."""

from typing import Final

from torch import Tensor

from monai_cmr_moco.alignment.algebra import masked_mean
from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.contours import Contours

# A ring this close below the valves may be the root, if it is no wider than this share of the widest slice.
NEAR_VALVES_MM: Final = 8.0
NARROW: Final = 0.66
# The further above the valves, the less likely a ventricle, and the wider a ring may be.
WIDER_PER_MM: Final = 0.01
WIDEST: Final = 0.75


def mislabelled_slices(batch: PlaneBatch, contours: Contours) -> Tensor:
    """Which slices (S, P) show only a blob of blood pool with no wall, or the aortic root."""
    return (batch.view_has_wall & ~batch.has_wall) | _shows_aortic_root(batch, contours)


def _shows_aortic_root(batch: PlaneBatch, contours: Contours) -> Tensor:
    """Which slices (S, P) hold a closed ring at or above the valves that is much narrower than the ventricle.

    The ventricle's own base is either as wide as the rest or cut open.
    """
    axis = contours.long_axis[:, None, :, None]
    valves = contours.on_valve.flatten(2)
    heights = ((contours.middles - masked_mean(contours.points.flatten(2, 4), valves)) @ axis)[..., 0]
    radii = contours.radii
    widest = (radii * batch.short_axis[:, None]).amax(-1, keepdim=True)
    narrow = radii < widest * (NARROW + WIDER_PER_MM * heights.clamp(min=0)).clamp(max=WIDEST)
    rings = narrow & contours.closed & (heights > -NEAR_VALVES_MM) & valves.any(-1, keepdim=True)
    return batch.short_axis & (rings | (radii == 0)).all(1) & rings.any(1)
