"""Planes whose labels are not the ventricle, and must be neither moved nor listened to."""

from dataclasses import dataclass
from typing import Final

import torch
from torch import Tensor

from monai_cmr_moco.alignment.algebra import identity_like, masked_mean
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
    # A label with no cavity fits anywhere near the apex, so it is judged by how far beside its neighbour it lies:
    breaths: float = 3.5  # this many times the root mean square of the slices' shifts,
    beside_mm: float = 12.0  # and further than an apex bends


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
    # A stack alone keeps its motion through the planes, which is about as large as that within them.
    breath = masked_mean((shifts - masked_mean(shifts, used)).square(), used).sum(-1).sqrt()
    limit = MISFIT.distance_mm * scale + breath * batch.stack_alone[:, None]
    far = (distances.abs() > limit[..., None, None, None]) & contours.on_myocardium
    misfits = (2 * far.sum((1, 4)) >= contours.on_myocardium.sum((1, 4))).all(-1) & far.flatten(3).any(3).any(1)
    misfits &= misfits.sum(1, keepdim=True) <= MISFIT.most_planes * used.sum(1, keepdim=True, dtype=scale.dtype)
    return misfits | _stray_caps(batch, contours, used, shifts)


def _stray_caps(batch: PlaneBatch, contours: Contours, used: Tensor, shifts: Tensor) -> Tensor:
    """Which slices (S, P) hold a closed label with no cavity, too far beside the nearest slice's to be the apex."""
    slices, centroids = used & batch.short_axis & batch.has_cavity, contours.centroids.mean(1)
    axis = contours.long_axis[..., None]
    sideways = identity_like(axis, 3) - axis @ axis.mT
    shifts = shifts - masked_mean(shifts, slices)
    heights = centroids @ axis
    nearest = (heights - heights.mT).abs().where(slices[:, None], torch.inf).argmin(-1, keepdim=True)
    beside = ((centroids - (centroids + shifts).take_along_dim(nearest, 1)) @ sideways).norm(dim=-1)
    breath = masked_mean((shifts @ sideways).square(), slices).sum(-1).sqrt()
    far = (beside > MISFIT.breaths * breath) & (beside > MISFIT.beside_mm * batch.scale[:, None])
    return far & used & batch.short_axis & ~slices & contours.closed.all(1) & slices.any(1, keepdim=True)


def _shows_aortic_root(batch: PlaneBatch, contours: Contours) -> Tensor:
    """Which slices (S, P) hold a closed ring at or above the valves that is much narrower than the ventricle.

    The ventricle's own base is either as wide as the rest or cut open.
    """
    axis = contours.long_axis[:, None, :, None]
    heights, valves = (contours.centroids @ axis)[..., 0], contours.on_valve.flatten(2)
    radii = contours.radii
    widest, at = (radii * batch.short_axis[:, None]).max(-1, keepdim=True)
    # Where no view shows the valves, they are at least no lower than the widest slice.
    seen = (masked_mean(contours.points.flatten(2, 4), valves) @ axis)[..., 0]
    lowest = heights.gather(-1, at) + ROOT.below_valves_mm * batch.scale.view(-1, 1, 1)
    above = (heights - seen.where(valves.any(-1, keepdim=True), lowest)) / batch.scale.view(-1, 1, 1)
    narrow = radii < widest * (ROOT.width + ROOT.wider_per_mm * above.clamp(min=0)).clamp(max=ROOT.widest)
    rings = narrow & contours.closed & (above > -ROOT.below_valves_mm)
    return batch.short_axis & (rings | (radii == 0)).all(1) & rings.any(1)
