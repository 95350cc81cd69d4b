"""How far a labelled border lies from the true one.

Errors run along a contour: a network that over-segments one point also does so beside it, and often all the way
round. Where a stretch of contour is far from the surface, it is taken for a fault and given a variance to match.
"""

from typing import Final

import torch
from torch import Tensor

from monai_cmr_moco.alignment.algebra import cholesky, masked_mean
from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.contours import ENDOCARDIUM, Contours
from monai_cmr_moco.alignment.crossings import Crossings

CORRELATION_MM: Final = 4.0
# The shares of the error's variance that a whole contour has in common, and that each point has to itself.
COMMON_SHARE: Final = 0.2
OWN_SHARE: Final = 0.25
# The error from rounding to pixels. Finer labels have usually been resampled, and keep their first pixels' steps.
ROUNDING_PIXELS: Final = 0.15
FINEST_PIXEL_MM: Final = 1.6
# The level that rounding alone gives, and the least that is allowed for beyond it.
ROUNDING_GAP_MM: Final = 0.35
LEAST_NOISE_MM: Final = 0.15
# The level for each mm of mean gap, and the level assumed where there are too few gaps to tell.
NOISE_PER_GAP: Final = 1.08
USUAL_NOISE_MM: Final = 1.0
FEW_GAPS: Final = 7
# Gaps count up to this many times their median, so that faults do not raise the level.
SOUND_MEDIANS: Final = 2.5
# The mean gap of a sound study's worst view, as a multiple of the level.
USUAL_WORST_VIEW: Final = 1.1
# The base is where labellers and networks disagree most.
BASE_NOISE_MM: Final = 0.8
BASE_DEPTH_MM: Final = 3.0
# No two breaths turn the heart quite alike: each one's own turn, as a multiple of the turn that they share.
OWN_TURN: Final = 1.0
# How many standard deviations make a fault of one point, and of a stretch of this length.
POINT_FAULT: Final = 3.0
STRETCH_FAULT: Final = 1.5
STRETCH_MM: Final = 15.0


def noise_level(batch: PlaneBatch, crossings: Crossings) -> Tensor:
    """The borders' standard deviation (S, frames, 1, 1, 1) in mm, from the gaps that remain where planes cross.

    Distances to the fitted surface would understate it, since the surface follows the errors between the crossings.
    """
    from_slices = (batch.short_axis[..., None] & batch.long_axis[:, None])[:, None, ..., None, None]
    gaps = crossings.gaps.double().masked_fill(~(crossings.matched & from_slices), torch.nan)
    gaps = gaps.mT.flatten(0, 1).flatten(1, 3)
    # Real labels draw a wall a little wider in one kind of view than in the other. That moves no plane.
    gaps = (gaps - gaps.nanquantile(0.5, 1, keepdim=True)).abs().flatten(1)
    typical = torch.minimum(gaps, SOUND_MEDIANS * gaps.nanquantile(0.5, 1, keepdim=True)).nanmean(1)
    # The fewer the gaps, the more of them the shifts have closed.
    count = gaps.isfinite().sum(1)
    level = (NOISE_PER_GAP * typical * (1 + FEW_GAPS / count)).clamp(min=ROUNDING_GAP_MM)
    return torch.where(count > FEW_GAPS, level, USUAL_NOISE_MM).view(len(batch.labels), -1, 1, 1, 1)


def doubt(batch: PlaneBatch, crossings: Crossings, level: Tensor) -> Tensor:
    """A factor (S, P) on the covariances, where one long-axis view fits worse than the noise explains.

    A view whose label is plainly wrong in one place is likely to be wrong in others, in ways that pass for motion.
    The views bear most of that, and the slices some.
    """
    worst = (crossings.mean_gaps.nan_to_num(0) * batch.long_axis).amax(1, keepdim=True)
    excess = (worst / (USUAL_WORST_VIEW * level.flatten(1).mean(1, keepdim=True))).clamp(min=1)
    return torch.where(batch.long_axis, excess.square(), excess)


class LabelNoise:
    """The covariance of the errors along each contour."""

    def __init__(self, batch: PlaneBatch, contours: Contours) -> None:
        self._contours = contours
        arms = contours.arms
        self._used = (contours.on_wall | contours.on_valve).double()
        self._selection = torch.diag_embed(self._used)
        alike = contours.on_valve[..., None] == contours.on_valve[..., None, :]
        self._together = self._used[..., None] * self._used[..., None, :] * alike
        squares = arms.square().sum(-1, keepdim=True)
        apart = squares + squares.mT - 2 * arms @ arms.mT
        self._nearby = (apart / (-2 * CORRELATION_MM**2)).clamp(min=-40).exp() * (1 - COMMON_SHARE)
        stretches = (apart / (-2 * STRETCH_MM**2)).exp() * self._together
        self._stretches = stretches / stretches.sum(-1, keepdim=True).clamp(min=1e-9)
        self._rounding = (
            ROUNDING_PIXELS * batch.spacings.mean(-1).clamp(min=FINEST_PIXEL_MM)[:, None, :, None, None]
        ).square() + 0.01
        self._heights = (contours.points * contours.long_axis[:, None, None, None, None]).sum(-1)
        self._rims = self._heights[..., ENDOCARDIUM, :].amax(-1, keepdim=True)
        self._is_open = contours.is_open.view(-1, 1, 1, 1, 1)
        self._views = batch.long_axis & contours.on_wall[:, :, :, ENDOCARDIUM].any(-1).any(1)

    def whitening(self, level: Tensor, distances: Tensor | None, turning: Tensor, shifts: Tensor) -> Tensor:
        """(S, frames, P, 2, K, K), which makes the errors independent with unit variance, and drops unused points.

        Args:
            level: From ``noise_level``.
            distances: (S, frames, P, 2, K), from the last fit, if there was one.
            turning: (S, frames, P, 2, K, 3), as for ``SurfaceFit``.
            shifts: (S, P, 3).
        """
        variance = (level.square() - ROUNDING_GAP_MM**2).clamp(min=LEAST_NOISE_MM**2)
        own = self._rounding + OWN_SHARE * variance
        local = [BASE_NOISE_MM * self._at_base(shifts)]
        if distances is not None:
            squares, expected = distances.square(), (level + BASE_NOISE_MM * self._contours.on_valve).square()
            own = own + _excess(squares, POINT_FAULT**2 * expected)
            stretch = (self._stretches @ squares[..., None])[..., 0]
            both_walls = self._contours.on_wall.all(-2, keepdim=True)
            stretch = torch.where(both_walls, stretch.mean(-2, keepdim=True), stretch)
            local.append(_excess(stretch, STRETCH_FAULT**2 * expected).sqrt())

        sizes = torch.stack([variance.sqrt().expand_as(self._used), *local], -1)
        common = (COMMON_SHARE * variance).sqrt().expand_as(self._used)[..., None]
        whole = torch.cat([OWN_TURN * turning, common], -1)
        covariance = (whole @ whole.mT).addcmul_(sizes @ sizes.mT, self._nearby).mul_(self._together)
        covariance.diagonal(dim1=-2, dim2=-1).add_(own)
        return torch.linalg.solve_triangular(cholesky(covariance), self._selection, upper=False)

    def _at_base(self, shifts: Tensor) -> Tensor:
        """From 0 to 1, (S, frames, P, 2, K): 1 on the valves and beyond where the long-axis views' walls end."""
        rises = (shifts @ self._contours.long_axis[..., None])[:, None]
        base = masked_mean(self._rims + rises, self._views[:, None])
        nearness = torch.sigmoid(1 + (self._heights + (rises - base)[..., None]) / BASE_DEPTH_MM)
        return torch.maximum(nearness * self._is_open, self._contours.on_valve)


def _excess(squares: Tensor, limit: Tensor) -> Tensor:
    """A variance that starts at the ``limit`` and outgrows the squared distance, so that gross faults pull nothing."""
    return squares * (squares / limit - 1).clamp(min=0)
