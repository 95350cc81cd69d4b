"""Slices whose labels are not the ventricle at all, and must be neither moved nor listened to."""

from dataclasses import dataclass
from typing import Final

from torch import Tensor

from monai_cmr_moco.alignment.algebra import masked_mean
from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.contours import Contours


@dataclass(frozen=True)
class AorticRoot:
    """A ring that may be the aortic root. Widths are shares of the widest slice's."""

    below_valves_mm: float = 8.0  # it lies no lower than this
    width: float = 0.66  # and is no wider than this there
    wider_per_mm: float = 0.01  # the further above the valves, the less likely a ventricle
    widest: float = 0.75


ROOT: Final = AorticRoot()


def mislabelled_slices(batch: PlaneBatch, contours: Contours) -> Tensor:
    """Which slices (S, P) show only a blob of blood pool with no myocardium, or the aortic root."""
    return (batch.view_has_myocardium & ~batch.has_myocardium) | _shows_aortic_root(batch, contours)


def _shows_aortic_root(batch: PlaneBatch, contours: Contours) -> Tensor:
    """Which slices (S, P) hold a closed ring at or above the valves that is much narrower than the ventricle.

    The ventricle's own base is either as wide as the rest or cut open.
    """
    axis = contours.long_axis[:, None, :, None]
    valves = contours.on_valve.flatten(2)
    heights = ((contours.centroids - masked_mean(contours.points.flatten(2, 4), valves)) @ axis)[..., 0]
    radii = contours.radii
    widest = (radii * batch.short_axis[:, None]).amax(-1, keepdim=True)
    narrow = radii < widest * (ROOT.width + ROOT.wider_per_mm * heights.clamp(min=0)).clamp(max=ROOT.widest)
    rings = narrow & contours.closed & (heights > -ROOT.below_valves_mm) & valves.any(-1, keepdim=True)
    return batch.short_axis & (rings | (radii == 0)).all(1) & rings.any(1)
