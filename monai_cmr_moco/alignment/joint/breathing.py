"""What is known about the shifts before any contour is seen.

A subject's breath-holds differ mostly in depth, along one direction that is usually head to foot, and neighbouring
slices may share one. How far they differ, in which direction, and which slices share are all learnt from the study.
"""

from dataclasses import dataclass
from typing import Final

import torch
from torch import Tensor
from torch.nn.functional import normalize

from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.joint.algebra import inverse_and_log_determinant, kronecker

# Breathing in moves the heart 4.9 mm caudally and 1.3 mm anteriorly (Shechter et al. 2004).
USUAL_DIRECTION: Final = (0.0, 1.3, -4.9)
# Motion in any other direction, as a share of that.
SCATTER: Final = 0.4
# How many planes' worth of evidence the usual direction counts for, and the least depth is worth.
DIRECTION_WEIGHT: Final = 6.0
DEPTH_WEIGHT: Final = 2.0
FIRST_DEPTH_MM: Final = 8.0
LEAST_DEPTH_MM: Final = 0.3
# Each way to scan a stack: slices per breath-hold, the first slice's place in its hold, and the log of its odds.
SCHEDULES: Final = ((1, 0, 0.0), (2, 0, -1.0), (2, 1, -1.0), (3, 0, -2.5), (3, 1, -2.5), (3, 2, -2.5))
# A shift beyond this squared distance under the prior is an odd breath, which says little about the others.
ODD_BREATH: Final = 6.0
# The prior is learnt from a dozen planes, so the uncertainty that rests on it counts this much again.
PRIOR_DOUBT: Final = 1.5
CORRELATION_WITHIN_HOLD: Final = 0.997


@dataclass(frozen=True, eq=False)
class Posterior:
    """The shifts' ``mean`` (S, P, 3) and ``covariance`` (S, 3 P, 3 P)."""

    mean: Tensor
    covariance: Tensor


class BreathingPrior:
    """A Gaussian prior on the shifts of the ``used`` (S, P) planes, under each of the H schedules."""

    def __init__(self, batch: PlaneBatch, used: Tensor, long_axis: Tensor) -> None:
        sizes, places, self._log_odds = long_axis.new_tensor(SCHEDULES).T
        levels = batch.origins @ long_axis[..., None]
        ranks = ((levels > levels.mT) & batch.short_axis[:, None]).sum(-1)
        holds = ((ranks[:, None] + places[:, None]) / sizes[:, None]).floor()
        slices = (batch.short_axis & used)[:, None]
        shared = (holds[..., None] == holds[..., None, :]) & slices[..., None] & slices[..., None, :]
        correlations = shared.double() * CORRELATION_WITHIN_HOLD
        correlations.diagonal(dim1=-2, dim2=-1).fill_(1)
        self._unmixing, self._log_determinants = inverse_and_log_determinant(correlations)
        self._used = used.double()[:, None, :, None]

        direction = normalize(long_axis.new_tensor(USUAL_DIRECTION), dim=0)
        self._usual_shape = torch.outer(direction, direction) + SCATTER**2 * torch.eye(3).to(direction)
        self._shape = self._usual_shape.expand(len(used), 1, 3, 3)
        self._sizes = torch.ones_like(self._used)
        self._variance = long_axis.new_full((len(used), 1, 1, 1), FIRST_DEPTH_MM**2)

    def posterior(self, precision: Tensor, pull: Tensor, *, learn: bool, all_schedules: bool) -> Posterior:
        """Combine the contours' ``precision`` (S, 3 P, 3 P) and ``pull`` (S, 3 P, 1) with the prior.

        Args:
            learn: Afterwards, move the prior's depth and direction toward those that explain the contours best.
            all_schedules: Average over the schedules by their evidence. Otherwise every slice has its own hold.
        """
        schedules = slice(None if all_schedules else 1)
        unmixing = self._unmixing[:, schedules] / (self._sizes * self._sizes.mT)
        precision, pull = precision[:, None], pull[:, None]
        planes = unmixing.shape[-1]
        per_hold, log_volume = inverse_and_log_determinant(self._variance * self._shape)
        prior = kronecker(unmixing, per_hold)
        covariance, log_sharpness = inverse_and_log_determinant(prior + precision)
        mean = covariance @ pull
        moments = covariance + mean @ mean.mT

        complexity = log_sharpness + 3 * self._log_determinants[:, schedules] + planes * log_volume
        evidence = ((mean * pull).sum((2, 3)) - complexity) / 2 + self._log_odds[schedules]
        weights = evidence.softmax(1)[..., None, None]
        if learn:
            self._learn_direction(moments, unmixing)
            # MacKay's update: unlike expectation-maximisation, it reaches a still study's small depth in a few steps.
            determined = (covariance * precision).sum((2, 3), keepdim=True)
            seen = self._variance * (mean.mT @ prior @ mean)
            self._variance = (seen + DEPTH_WEIGHT * LEAST_DEPTH_MM**2) / (determined + DEPTH_WEIGHT)
            by_plane = mean.view(*mean.shape[:2], planes, 3)
            surprise = (weights * (by_plane @ per_hold * by_plane).sum(-1, keepdim=True)).sum(1, keepdim=True)
            self._sizes = (surprise / ODD_BREATH).clamp(min=1).sqrt()
        mean = (weights * mean).sum(1)
        moments = moments + PRIOR_DOUBT * covariance @ prior @ covariance
        return Posterior(mean.view(-1, planes, 3), (weights * moments).sum(1) - mean @ mean.mT)

    def _learn_direction(self, moments: Tensor, unmixing: Tensor) -> None:
        """One step of expectation-maximisation on the shape, drawn toward the usual one and kept at its trace."""
        by_plane = moments.unflatten(2, (-1, 3)).unflatten(4, (-1, 3))
        scatter = (by_plane * (unmixing * self._used)[..., :, None, :, None]).sum((2, 4))
        size = (scatter * torch.linalg.inv_ex(self._usual_shape).inverse).sum((2, 3), keepdim=True) / 3
        shape = scatter / size * self._used.sum(2, keepdim=True) + DIRECTION_WEIGHT * self._usual_shape
        self._shape = shape * self._usual_shape.trace() / shape.diagonal(dim1=2, dim2=3).sum(-1)[..., None, None]
