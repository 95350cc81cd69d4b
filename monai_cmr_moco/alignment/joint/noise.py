"""How far a labelled border lies from the true one.

Errors run along a contour: a network that over-segments one point also does so beside it, and often all the way
round. Where a stretch of contour is far from the surface, it is taken for a fault and given a variance to match.
"""

from dataclasses import dataclass
from typing import Final

import torch
from torch import Tensor

from monai_cmr_moco.alignment.algebra import cholesky, masked_mean, nan_median
from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.contours import ENDOCARDIUM, Contours
from monai_cmr_moco.alignment.crossings import Crossings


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
        self.contours = contours
        spokes = contours.spokes
        self._used = (contours.on_myocardium | contours.on_valve).double()
        alike = contours.on_valve[..., None] == contours.on_valve[..., None, :]
        self._together = self._used[..., None] * self._used[..., None, :] * alike
        squares = spokes.square().sum(-1, keepdim=True)
        apart = (squares + squares.mT - 2 * spokes @ spokes.mT) / batch.scale.view(-1, 1, 1, 1, 1, 1).square()
        self._nearby = (apart / (-2 * NOISE.correlation_mm**2)).clamp(min=-40).exp() * (1 - NOISE.common_share)
        stretches = (apart / (-2 * NOISE.stretch_mm**2)).exp() * self._together
        self._stretches = stretches / stretches.sum(-1, keepdim=True).clamp(min=1e-9)
        self._rounding = (
            NOISE.rounding_pixels * batch.spacings.mean(-1).clamp(min=NOISE.finest_pixel_mm)[:, None, :, None, None]
        ).square() + 0.01
        self._heights = (contours.points * contours.long_axis[:, None, None, None, None]).sum(-1)
        self._rims = self._heights[..., ENDOCARDIUM, :].amax(-1, keepdim=True)
        self._on_valve_mm = NOISE.base_mm * contours.on_valve.double()
        self._both_borders = contours.on_myocardium.all(-2, keepdim=True)
        self._is_open = contours.is_open.view(-1, 1, 1, 1, 1)
        self._views = batch.long_axis & contours.on_myocardium[:, :, :, ENDOCARDIUM].any(-1).any(1)

    def whitening(self, planes: Tensor, level: Tensor, distances: Tensor, rotation: Tensor, shifts: Tensor) -> Tensor:
        """(S, frames, P, 2, K, K), which makes the errors independent with unit variance, and drops unused points.

        Args:
            planes: (S, P), those that count.
            level: From ``noise_level``.
            distances: (S, frames, P, 2, K or a divisor of it), from the last fit.
            rotation: (S, frames, P, 2, K, 3), as for ``SurfaceFit``.
            shifts: (S, P, 3).
        """
        variance = (level.square() - NOISE.rounding_mm**2).clamp(min=NOISE.least_mm**2)
        squares = distances.square().repeat_interleave(self._used.shape[-1] // distances.shape[-1], -1)
        expected = (level + self._on_valve_mm).square()
        own = self._rounding + NOISE.own_share * variance + _excess(squares, NOISE.point_fault**2 * expected)
        stretch = (self._stretches @ squares[..., None])[..., 0]
        stretch = torch.where(self._both_borders, stretch.mean(-2, keepdim=True), stretch)
        faults = _excess(stretch, NOISE.stretch_fault**2 * expected).sqrt()

        sizes = torch.stack([variance.sqrt().expand_as(faults), NOISE.base_mm * self._at_base(shifts), faults], -1)
        common = (NOISE.common_share * variance).sqrt().expand_as(self._used)[..., None]
        whole = torch.cat([NOISE.own_rotation * rotation, common], -1)
        covariance = (whole @ whole.mT).addcmul_(sizes @ sizes.mT, self._nearby).mul_(self._together)
        covariance.diagonal(dim1=-2, dim2=-1).add_(own)
        selection = torch.diag_embed(self._used * planes[:, None, :, None, None])
        return torch.linalg.solve_triangular(cholesky(covariance), selection, upper=False)

    def _at_base(self, shifts: Tensor) -> Tensor:
        """From 0 to 1, (S, frames, P, 2, K): 1 on the valves and beyond where the long-axis views' walls end."""
        rises = (shifts @ self.contours.long_axis[..., None])[:, None]
        base = masked_mean(self._rims + rises, self._views[:, None])
        nearness = torch.sigmoid(1 + (self._heights + (rises - base)[..., None]) / NOISE.base_depth_mm)
        return torch.maximum(nearness * self._is_open, self.contours.on_valve)


def _excess(squares: Tensor, limit: Tensor) -> Tensor:
    """A variance that starts at the ``limit`` and outgrows the squared distance, so gross faults have no effect."""
    return squares * (squares / limit - 1).clamp(min=0)
