"""How far a labelled border lies from the true one.

Errors run along a contour: a network that over-segments one point also does so beside it, and often all the way
round. Where a stretch of contour is far from the surface, it is taken for a fault and given a variance to match.
"""

from dataclasses import dataclass
from math import log
from typing import Final

import torch
from torch import Tensor

from monai_cmr_moco.alignment.algebra import cholesky, identity_like, nan_median, shares
from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.contours import ENDOCARDIUM, Contours
from monai_cmr_moco.alignment.crossings import Crossings
from monai_cmr_moco.alignment.joint.samples import Samples


@dataclass(frozen=True)
class NoiseModel:
    """The errors of a labelled border. Its level is their standard deviation in mm."""

    correlation_mm: float = 4.0  # along the contour
    common_share: float = 0.2  # of the variance, common to a whole contour
    own_share: float = 0.25  # of the variance, each point's own
    rounding_pixels: float = 0.2  # the error from rounding to pixels
    finest_pixel_mm: float = 1.6  # finer labels have usually been resampled, and keep their first pixels' steps
    rounding_mm: float = 0.35  # the level that rounding alone gives
    least_mm: float = 0.15  # allowed for beyond that
    per_gap: float = 1.08  # the level for each mm of mean gap
    usual_mm: float = 1.3  # the level where there are only a few gaps to tell
    few_gaps: int = 7
    sound_medians: float = 2.5  # gaps count up to this many times their median, so that faults do not raise the level
    usual_worst_view: float = 1.1  # the mean gap of a sound study's worst view, as a multiple of the level
    base_mm: float = 0.8  # added at the base, where labellers and networks disagree most
    base_depth_mm: float = 3.0  # over which that fades
    own_rotation: float = 0.7  # each breath's own, as a multiple of the rotation that all share
    point_fault: float = 3.0  # standard deviations that make a fault of one point
    stretch_fault: float = 1.5  # and of a stretch
    stretch_mm: float = 15.0


NOISE: Final = NoiseModel()


def noise_level(batch: PlaneBatch, crossings: Crossings) -> Tensor:
    """The borders' standard deviation (S, frames, 1, 1, 1) in mm, from the gaps that remain where planes cross.

    Distances to the fitted surface would understate it, since the surface follows the errors between the crossings.
    """
    from_slices = (batch.short_axis[..., None] & batch.long_axis[:, None])[:, None, ..., None, None]
    gaps = crossings.gaps.masked_fill(~(crossings.matched & from_slices), torch.nan)
    gaps = gaps.mT.flatten(0, 1).flatten(1, 3)
    # Real labels draw a wall a little wider in one kind of view than in the other. That moves no plane.
    gaps = (gaps - nan_median(gaps, 1, keepdim=True)).abs().flatten(1)
    typical = torch.minimum(gaps, NOISE.sound_medians * nan_median(gaps, 1, keepdim=True)).nanmean(1).nan_to_num(0)
    # The fewer the gaps, the more of them the shifts have closed.
    count = gaps.isfinite().sum(1, dtype=gaps.dtype)
    level = (NOISE.per_gap * typical * (1 + NOISE.few_gaps / count.clamp(min=1))).clamp(min=NOISE.rounding_mm)
    usual = NOISE.usual_mm * batch.scale.repeat_interleave(crossings.gaps.shape[1])
    return torch.where(count > NOISE.few_gaps, level, usual).view(len(batch.labels), -1, 1, 1, 1)


def covariance_inflation(batch: PlaneBatch, crossings: Crossings, level: Tensor) -> Tensor:
    """A factor (S, P) on the covariances, where one long-axis view fits worse than the noise explains.

    A view whose label is plainly wrong in one place is likely to be wrong in others, in ways that pass for motion.
    The views bear most of that, and the slices some.
    """
    worst = (crossings.mean_gaps.nan_to_num(0) * batch.long_axis).amax(1, keepdim=True)
    excess = (worst / (NOISE.usual_worst_view * level.flatten(1).mean(1, keepdim=True))).clamp(min=1)
    return torch.where(batch.long_axis, excess.square(), excess)


class LabelNoise:
    """The covariance of the errors along each contour."""

    def __init__(self, batch: PlaneBatch, contours: Contours) -> None:
        self.samples = samples = Samples(contours)
        self._used = torch.maximum(samples.on_myocardium, samples.on_valve)
        kinds = torch.stack([self._used - samples.on_valve, samples.on_valve], -1)
        self._together = kinds @ kinds.mT
        spokes = samples.spokes / batch.scale.view(-1, 1, 1, 1, 1, 1)
        products = spokes @ spokes.mT
        halves = products.diagonal(dim1=-2, dim2=-1).unsqueeze(-1) / 2
        exponents = products.sub(halves).sub_(halves.mT).mul_(1 / log(2))
        self._nearby = (exponents / NOISE.correlation_mm**2).clamp_(min=-60).exp2_().mul_(1 - NOISE.common_share)
        self._stretches = exponents.div_(NOISE.stretch_mm**2).exp2_().mul_(self._together)
        self._stretches /= self._stretches.sum(-1, keepdim=True).clamp(min=1e-9)
        pixels = batch.spacings.mean(-1).clamp(min=NOISE.finest_pixel_mm).view(len(spokes), 1, 1, -1, 1)
        self._rounding = (NOISE.rounding_pixels * pixels).square() + 0.01
        self._on_valve_mm = NOISE.base_mm * samples.on_valve
        self._both_borders = samples.on_myocardium.prod(2, keepdim=True)

        # The base is where the long-axis views' walls end. Heights above it are in units of its depth.
        self._up = contours.long_axis.unsqueeze(-1) / NOISE.base_depth_mm
        views = shares(batch.long_axis & contours.on_myocardium[:, :, :, ENDOCARDIUM].any((1, 3)))
        self._from_views = identity_like(views, views.shape[-1]) - views
        heights = (samples.points.flatten(1, -2) @ self._up).view_as(self._used)
        base = heights[:, :, ENDOCARDIUM].amax(-1) @ views.mT
        heights = (heights + (1.0 - base[..., None, None])).where(contours.is_open.view(-1, 1, 1, 1, 1), -torch.inf)
        self._heights = heights.masked_fill(samples.on_valve.bool(), torch.inf)

    def whitening(self, planes: Tensor, level: Tensor, distances: Tensor, rotation: Tensor, shifts: Tensor) -> Tensor:
        """(S, frames, 2, P, K, K), which makes the errors independent with unit variance, and drops unused points.

        Args:
            planes: (S, P), those that count.
            level: From ``noise_level``.
            distances: (S, frames, 2, P, K or a divisor of it), from the last fit.
            rotation: (S, frames, 2, P, K, 3), as in ``Linearised``.
            shifts: (S, P, 3).
        """
        by_plane = (len(planes), 1, 1, -1, 1)
        variance = (level.square() - NOISE.rounding_mm**2).clamp(min=NOISE.least_mm**2)
        squares = distances.square().repeat_interleave(self._used.shape[-1] // distances.shape[-1], -1)
        expected = (level + self._on_valve_mm).square()
        own = _excess(squares, expected, NOISE.point_fault).add_(self._rounding).add_(variance, alpha=NOISE.own_share)
        stretch = (self._stretches * squares.unsqueeze(-2)).sum(-1)
        stretch = stretch.lerp(stretch.mean(2, keepdim=True), self._both_borders)
        faults = _excess(stretch, expected, NOISE.stretch_fault).sqrt_()

        at_base = (self._heights + (self._from_views @ shifts @ self._up).view(by_plane)).sigmoid_()
        spread = variance.sqrt().expand_as(faults)
        sizes = torch.stack([spread, NOISE.base_mm * at_base, faults], -1)
        whole = torch.cat([NOISE.own_rotation * rotation, NOISE.common_share**0.5 * spread.unsqueeze(-1)], -1)
        covariance = (whole @ whole.mT).addcmul_(sizes @ sizes.mT, self._nearby).mul_(self._together)
        covariance.diagonal(dim1=-2, dim2=-1).add_(own)
        selection = torch.diag_embed(self._used * planes.view(by_plane))
        return torch.linalg.solve_triangular(cholesky(covariance), selection, upper=False)


def _excess(squares: Tensor, expected: Tensor, deviations: float) -> Tensor:
    """A variance that starts at so many ``deviations``, and outgrows the ``squares`` so gross faults have no effect."""
    return (squares / expected).div_(deviations**2).sub_(1.0).relu_().mul_(squares)
