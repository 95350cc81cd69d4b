"""Long-axis views that an odd breath has moved far along their normal.

A cut through the ventricle narrows only with the square of its distance from the axis, so a linearised fit cannot
tell how far off it may be. Here every distance is tried, by the width that each slice has there. A view that
is as wide on either side of the axis keeps both places in its posterior, and so in its variance.
"""

from dataclasses import dataclass
from typing import Final

import torch
from torch import Tensor
from torch.nn.functional import normalize

from monai_cmr_moco.alignment.algebra import cholesky, identity_like, masked_mean
from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.contours import Contours
from monai_cmr_moco.alignment.crossings import Crossings


@dataclass(frozen=True)
class OffAxisSearch:
    """Lengths are an adult's, and scale with the ventricle."""

    odds: float = 0.4  # that a view was taken in an odd breath
    likely: float = 0.5  # a view moves if an odd breath is this probable; if not, only its uncertainty grows
    odd_breath_mm: float = 9.0  # the standard deviation of such a breath
    planning_mm: float = 2.2  # how far from the axis views are planned
    far_mm: float = 4.5  # a view nearer to the axis is not moved, since its widths hardly change there
    most_planned: float = 300.0  # the most that this multiplies the odds, since some are planned badly
    reach_mm: float = 18.0  # further off, a view misses the cavity
    steps: int = 19
    width_bias_mm: float = 0.55  # by which a whole view's border is drawn wider or narrower than the slices'
    slide_mm: float = 2.0  # how far along the axis a misplaced view may have slid, to where its widths fit
    steepest_sine: float = 0.3  # a wall that meets a slice at a smaller angle tapers no faster for that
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
    if not batch.bounds.most_views:
        return torch.zeros_like(shifts[..., 0]), torch.zeros_like(shifts[..., 0])
    scale = batch.scale.view(-1, 1, 1)
    moves = torch.linspace(-SEARCH.reach_mm, SEARCH.reach_mm, SEARCH.steps, dtype=scale.dtype, device=scale.device)
    # Points on evenly spread rays have their mean half way from where the rays start to the border's own centre.
    centres = (contours.centroids + 2 * contours.spokes.mean((-3, -2))).mean(1) + shifts
    on_axis = masked_mean(centres, batch.short_axis & batch.has_cavity)
    off_axis = (batch.normals * (batch.origins + shifts - on_axis)).sum(-1, keepdim=True) / scale

    views = batch.long_axis.byte().argsort(dim=1, descending=True, stable=True)[:, : batch.bounds.most_views, None]
    of_views = _width_evidence(batch, crossings, views, _half_chords(batch, contours, shifts, views, moves), level)
    evidence = moves.new_zeros(*shifts.shape[:2], SEARCH.steps).scatter(1, views.expand_as(of_views), of_views)
    posterior = evidence - evidence[..., SEARCH.steps // 2, None] + _log_prior(batch, shifts, off_axis, moves)
    odd, shares = posterior.logsumexp(-1, keepdim=True).sigmoid() * batch.long_axis[..., None], posterior.softmax(-1)
    mean, mean_square = (odd * (shares * moves**power).sum(-1, keepdim=True) for power in (1, 2))
    # A narrow label may lie to either side of the axis, or be faulty, so no view is moved away from the axis.
    inward = off_axis.abs() > (off_axis + mean).abs().clamp(min=SEARCH.far_mm)
    # A move shorter than its own standard deviation is a compromise between places, which the variance states better.
    is_clear = mean.square() > mean_square - mean.square()
    move = mean * ((odd > SEARCH.likely) & inward & is_clear)
    return (move * scale)[..., 0], ((mean_square - move * (2 * mean - move)) * scale.square())[..., 0]


def _half_chords(batch: PlaneBatch, contours: Contours, shifts: Tensor, views: Tensor, moves: Tensor) -> Tensor:
    """Half the width (S, frames, V, P, 2, M) of each border where the ``views`` (S, V, 1) cut it after each move."""
    normals, origins = (vectors.take_along_dim(views, 1) for vectors in (batch.normals, batch.origins + shifts))
    lines = normalize(torch.linalg.cross(normals[:, :, None], batch.normals[:, None]), dim=-1)
    points = (contours.points + shifts[:, None, :, None, None])[:, :, None] - origins[:, None, :, None, None, None]
    points = points / batch.scale.view(-1, 1, 1, 1, 1, 1, 1)
    heights, places = points @ normals[:, None, :, None, None, :, None], points @ lines[:, None, :, :, None, :, None]

    # A closed contour passes the view going up at one end of the chord, and going down at the other.
    slopes = ((places.roll(-1, -2) - places) / (heights.roll(-1, -2) - heights)).nan_to_num_(0).clamp_(-1e6, 1e6)
    edges = torch.cat([places - slopes * heights, slopes], -1)
    at_zero, per_mm = ((edges - edges.roll(1, -2)).mT @ (moves - heights).sign_()).unbind(-2)
    return at_zero.addcmul(per_mm, moves).abs_() / 4


def _width_evidence(batch: PlaneBatch, crossings: Crossings, views: Tensor, expected: Tensor, level: Tensor) -> Tensor:
    """The log-likelihood (S, V, M) of each move of the ``views``, given the half chords that are ``expected`` there."""

    def of_views(values: Tensor) -> Tensor:
        """From (S, frames, P, P, 2) to (S, frames, V, P, 2, 1)."""
        return values.take_along_dim(views[:, None, ..., None], 2)[..., None]

    scale = batch.scale.view(-1, 1, 1, 1, 1)
    pairs = batch.long_axis[:, None, :, None, None] & batch.short_axis[:, None, None, :, None]
    chords = of_views(crossings.half_chords / scale)
    weights = of_views((crossings.matched.all(-1) & pairs) * (scale / level).square())
    weights = (weights * chords.square() / (chords.square() + SEARCH.narrow_mm**2)).flatten(3, 4)
    misses = (expected - chords).clamp(-SEARCH.fault_mm, SEARCH.fault_mm).flatten(3, 4)

    # Two things change a view's widths wherever it lies, and are integrated out: how wide each border is drawn, and a
    # slide along the tapering ventricle. The fit has used that slide to suit the place where the view now is.
    tapers = of_views((crossings.sines.clamp(min=SEARCH.steepest_sine) ** -2 - 1).clamp(min=0).sqrt().mean(-1))
    biases = identity_like(tapers, 2).expand(*tapers.shape[:-1], 2)
    causes = torch.cat([SEARCH.width_bias_mm * biases, SEARCH.slide_mm * tapers], -1).flatten(3, 4)
    weighted = weights * misses
    factor = cholesky(causes.mT @ (weights * causes) + identity_like(causes, 3))
    explained = torch.linalg.solve_triangular(factor, causes.mT @ weighted, upper=False)
    misfit = (weighted * misses).sum(3) - explained.square().sum(3)
    # The view's own noise is unknown too, so a faulty label, which fits badly wherever it lies, says little.
    counts = (weights > 0).sum(3, dtype=weights.dtype)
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
