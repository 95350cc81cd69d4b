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
    level_weight: float = 4.0  # how many chords' worth of evidence the study's level of noise counts for
    narrow_mm: float = 12.0  # a chord counts for half at this half-length, since the apex is ill-defined
    fault_mm: float = 4.0  # no one slice counts for more


SEARCH: Final = OffAxisSearch()


def search_off_axis(
    batch: PlaneBatch, crossings: Crossings, centroids: Tensor, shifts: Tensor, level: Tensor
) -> tuple[Tensor, Tensor]:
    """How much further (S, P) each plane should move along its normal, and the variance (S, P) that remains there.

    Args:
        batch: The planes.
        crossings: Once the planes have moved by ``shifts``.
        centroids: (S, frames, P, 3), of the contours.
        shifts: (S, P, 3).
        level: (S, frames, 1, 1, 1), of the borders' noise.
    """
    scale = batch.scale.view(-1, 1, 1, 1, 1)
    moves = torch.linspace(-SEARCH.reach_mm, SEARCH.reach_mm, SEARCH.steps, dtype=scale.dtype, device=scale.device)
    # From here on the axes are the study, the frame, the view, the slice, the border and the move.
    pairs = batch.long_axis[:, None, :, None, None] & batch.short_axis[:, None, None, :, None]
    in_view = crossings.half_chords / scale
    weights = (crossings.matched.all(-1) & pairs) * in_view.square() / (in_view.square() + SEARCH.narrow_mm**2)
    weights = weights * (scale / level).square()
    levels = (batch.normals * (batch.origins + shifts)).sum(-1)[:, None, :, None]
    off_centre = (levels - batch.normals[:, None] @ (centroids + shifts[:, None]).mT)[..., None] / scale

    # Each slice is taken for a circle. Where the view would miss it, its chord goes on below zero.
    squares = in_view.transpose(2, 3).square()[..., None] - moves * (2 * off_centre[..., None] + moves)
    misses = (squares.abs().sqrt().copysign(squares) - in_view[..., None]).clamp(-SEARCH.fault_mm, SEARCH.fault_mm)
    weighted = weights[..., None] * misses
    bias = weighted.sum(3).square() / (weights.sum(3)[..., None] + SEARCH.width_bias_mm**-2)
    # The view's own noise is unknown too, so a faulty label, which fits badly wherever it lies, says little.
    counts = (weights > 0).sum((3, 4), dtype=weights.dtype)[..., None] + SEARCH.level_weight
    evidence = (((weighted * misses).sum(3) - bias).sum(3).add(SEARCH.level_weight).log() * counts).mean(1) / -2

    along_normal = (shifts * batch.normals).sum(-1, keepdim=True) / scale[..., 0, 0]
    prior = ((along_normal + moves) / SEARCH.odd_breath_mm).square().div(-2).log_softmax(-1)
    # A view is planned through the axis. If the patient moved afterwards, and not before, that is still where it cuts.
    to_axis = masked_mean(off_centre[..., 0].mean(1).mT, batch.short_axis & batch.has_cavity).mT
    planned = ((to_axis.square() - (to_axis + moves).square()) / (2 * SEARCH.planning_mm**2)).exp()
    has_parallels = (batch.long_axis[:, None] & ~batch.oblique).sum(-1, keepdim=True) > 1
    prior += planned.clamp(max=SEARCH.most_planned).masked_fill(has_parallels, 1).add(1).div(2).log()
    posterior = prior + evidence - evidence[..., SEARCH.steps // 2, None]
    odds = SEARCH.odds * posterior.logsumexp(-1).clamp(max=30).exp() * batch.long_axis
    shares, moves = posterior.softmax(-1), moves * scale[..., 0, 0]
    odd = odds / (1 + odds)
    mean, mean_square = odd * (shares * moves).sum(-1), odd * (shares * moves.square()).sum(-1)
    # A narrow label may lie to either side of the axis, or be faulty, so no view is moved away from the axis.
    move = mean * (
        (odd > SEARCH.likely) & ((to_axis[..., 0] + mean / scale[..., 0, 0, 0]).abs() < to_axis[..., 0].abs())
    )
    return move, mean_square - move * (2 * mean - move)
