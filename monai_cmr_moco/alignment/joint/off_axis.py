"""Long-axis views that an odd breath has moved far along their normal.

A cut through the ventricle narrows only with the square of its distance from the axis, so a linearised fit cannot
tell how far off it may be. Here every distance is tried, by the width that each slice would have there.
"""

from dataclasses import dataclass
from typing import Final

import torch
from torch import Tensor

from monai_cmr_moco.alignment.algebra import masked_mean
from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.contours import Contours
from monai_cmr_moco.alignment.crossings import Crossings


@dataclass(frozen=True)
class OffAxisSearch:
    """Lengths are an adult's, and scale with the ventricle."""

    odds: float = 0.15  # that a view was taken in an odd breath
    likely: float = 0.3  # a view moves if an odd breath is this probable; if not, only its uncertainty grows
    odd_breath_mm: float = 9.0  # the standard deviation of such a breath
    planning_mm: float = 2.2  # how far from the axis views are planned
    most_planned: float = 300.0  # the most that this multiplies the odds, since some are planned badly
    reach_mm: float = 18.0  # further off, a view misses the cavity
    steps: int = 19
    width_bias_mm: float = 0.55  # by which a whole view's border is drawn wider or narrower than the slices'
    level_weight: float = 10.0  # how many chords' worth of evidence the study's level of noise counts for
    narrow_mm: float = 12.0  # a chord counts for half at this half-length, since the apex is ill-defined
    fault_mm: float = 4.0  # no one slice counts for more


SEARCH: Final = OffAxisSearch()


def search_off_axis(
    batch: PlaneBatch, contours: Contours, crossings: Crossings, shifts: Tensor, level: Tensor
) -> tuple[Tensor, Tensor]:
    """How much further (S, P) each plane should move along its normal, and the variance (S, P) that remains there.

    Args:
        batch: The planes.
        contours: Their points.
        crossings: Once the planes have moved by ``shifts``.
        shifts: (S, P, 3).
        level: (S, frames, 1, 1, 1), of the borders' noise.
    """
    scale = batch.scale.view(-1, 1, 1)
    moves = torch.linspace(-SEARCH.reach_mm, SEARCH.reach_mm, SEARCH.steps, dtype=scale.dtype, device=scale.device)
    # Points on evenly spread rays have their mean half way from where the rays start to the border's own centre.
    centres = (contours.centroids + shifts[:, None])[..., None, :] + 2 * contours.spokes.mean(-2)
    positions = (batch.normals * (batch.origins + shifts)).sum(-1)[:, None, :, None]
    off_centre = (positions - batch.normals[:, None] @ centres.flatten(2, 3).mT) / scale[..., None]
    off_centre = off_centre.unflatten(-1, (-1, 2))
    off_axis = masked_mean(off_centre.mean((1, 4)).mT, batch.short_axis & batch.has_cavity).mT

    evidence = _width_evidence(batch, crossings, off_centre, moves, level)
    posterior = evidence - evidence[..., SEARCH.steps // 2, None] + _log_prior(batch, shifts, off_axis, moves)
    odd, shares = posterior.logsumexp(-1, keepdim=True).sigmoid() * batch.long_axis[..., None], posterior.softmax(-1)
    mean, mean_square = (odd * (shares * moves**power).sum(-1, keepdim=True) for power in (1, 2))
    # A narrow label may lie to either side of the axis, or be faulty, so no view is moved away from the axis.
    move = mean * ((odd > SEARCH.likely) & ((off_axis + mean).abs() < off_axis.abs()))
    return (move * scale)[..., 0], ((mean_square - move * (2 * mean - move)) * scale.square())[..., 0]


def _width_evidence(
    batch: PlaneBatch, crossings: Crossings, off_centre: Tensor, moves: Tensor, level: Tensor
) -> Tensor:
    """The log-likelihood (S, P, M) of the ``moves`` of views that cut slices ``off_centre`` (S, frames, P, P, 2)."""
    # The axes are the study, the frame, the view, the slice, the border and the move.
    scale = batch.scale.view(-1, 1, 1, 1, 1)
    pairs = batch.long_axis[:, None, :, None, None] & batch.short_axis[:, None, None, :, None]
    chords = (crossings.half_chords / scale)[..., None]
    weights = ((crossings.matched.all(-1) & pairs) * (scale / level).square())[..., None]
    weights = weights * chords.square() / (chords.square() + SEARCH.narrow_mm**2)

    # Each slice is taken for a circle. Where the view would miss it, its chord goes on below zero.
    squares = chords.transpose(2, 3).square() - moves * (2 * off_centre[..., None] + moves)
    misses = (squares.abs().sqrt().copysign(squares) - chords).clamp(-SEARCH.fault_mm, SEARCH.fault_mm)
    weighted = weights * misses
    of_bias = weighted.sum(3).square() / (weights.sum(3) + SEARCH.width_bias_mm**-2)
    misfit = ((weighted * misses).sum(3) - of_bias).sum(3)
    # The view's own noise is unknown too, so a faulty label, which fits badly wherever it lies, says little.
    counts = (weights > 0).sum((3, 4), dtype=weights.dtype)
    return ((counts + SEARCH.level_weight) * (misfit + SEARCH.level_weight).log()).mean(1) / -2


def _log_prior(batch: PlaneBatch, shifts: Tensor, off_axis: Tensor, moves: Tensor) -> Tensor:
    """The log-odds (S, P, M) of each of the ``moves`` against none, for views that lie ``off_axis`` (S, P, 1)."""
    moved = (shifts * batch.normals).sum(-1, keepdim=True) / batch.scale.view(-1, 1, 1) + moves
    breaths = (moved / SEARCH.odd_breath_mm).square().div(-2).softmax(-1)
    # A view is planned through the axis. If the patient moved after it was taken, that is where it cuts.
    planned = ((off_axis.square() - (off_axis + moves).square()) / (2 * SEARCH.planning_mm**2)).exp()
    has_parallels = (batch.long_axis[:, None] & ~batch.oblique).sum(-1, keepdim=True) > 1
    planned = planned.clamp(max=SEARCH.most_planned).masked_fill(has_parallels, 1)
    return (SEARCH.odds * breaths * (1 + planned) / 2).log()
