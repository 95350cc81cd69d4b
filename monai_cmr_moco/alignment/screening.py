"""Planes whose labels are not the ventricle, and must be neither moved nor listened to."""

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


@dataclass(frozen=True)
class Misfit:
    """A label that is at odds with the others. Lengths are an adult's, and scale with the ventricle."""

    distance_mm: float = 3.5  # half of each of its borders lies this far from the fitted surface
    most_planes: float = 0.25  # if a larger share of the planes does, there is no telling which are wrong
    # A label with no cavity fits anywhere near the apex, so it is judged by how far it would have to move:
    breaths: float = 3.0  # this many times the root mean square of the other planes' shifts,
    shift_mm: float = 8.0  # and at least this far


ROOT: Final = AorticRoot()
MISFIT: Final = Misfit()


def mislabelled_slices(batch: PlaneBatch, contours: Contours) -> Tensor:
    """Which slices (S, P) show only a blob of blood pool with no myocardium, or the aortic root."""
    return ~(batch.pool_only.all(1) | batch.has_myocardium) | _shows_aortic_root(batch, contours)


def at_odds(batch: PlaneBatch, contours: Contours, used: Tensor, distances: Tensor, shifts: Tensor) -> Tensor:
    """Which of the ``used`` planes (S, P) hold a label that the fitted surface does not explain.

    Args:
        batch: The planes.
        contours: Their points.
        used: Those that were fitted.
        distances: (S, frames, P, 2, K), of the points from the surface.
        shifts: (S, P, 3), with which they were measured.
    """
    scale = batch.scale[:, None]
    far = (distances.abs() > MISFIT.distance_mm * scale[..., None, None, None]) & contours.on_myocardium
    misfits = (2 * far.sum((1, 4)) >= contours.on_myocardium.sum((1, 4))).all(-1) & far.flatten(3).any(3).any(1)
    misfits &= misfits.sum(1, keepdim=True) <= MISFIT.most_planes * used.sum(1, keepdim=True, dtype=scale.dtype)
    anchors = used & batch.has_cavity
    squares = (shifts - masked_mean(shifts, anchors)).square().sum(-1)
    limit = (MISFIT.breaths**2 * masked_mean(squares[..., None], anchors)[..., 0]).maximum(
        (MISFIT.shift_mm * scale) ** 2
    )
    return misfits | (used & ~anchors & (squares > limit) & anchors.any(1, keepdim=True))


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
