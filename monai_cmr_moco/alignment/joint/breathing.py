"""What is known about the shifts before any contour is seen.

A subject's breath-holds differ mostly in depth, along one direction that is usually head to foot, and neighbouring
slices may share one. Whether they differ at all, how far, in which direction, and which slices share are all learnt
from the study.
"""

from dataclasses import dataclass
from functools import cached_property
from math import hypot
from typing import Final

import torch
from torch import Tensor

from monai_cmr_moco.alignment.algebra import (
    constant,
    identity_like,
    inverse_and_log_determinant,
    kronecker,
    lengths,
    masked_mean,
    shares,
)
from monai_cmr_moco.alignment.batch import PlaneBatch


@dataclass(frozen=True)
class BreathingModel:
    """How breath-holds differ. The direction and the rotation are from Shechter et al. (2004)."""

    direction: tuple[float, ...] = (0.0, 1.3, -4.9)  # RAS mm by which breathing in moves the heart
    radians_per_mm: tuple[float, ...] = (0.0045, 0.002, 0.002)  # 1.5° in 5 mm, mostly about the left-right axis
    scatter: float = 0.4  # motion in any other direction, as a share of that in the usual one
    direction_weight: float = 6.0  # how many planes' worth of evidence the usual direction counts for
    first_depth_mm: float = 8.0  # generous, so that the first steps follow the contours
    usual_depth_mm: float = 2.5  # what the depth is drawn toward
    depth_weight: float = 1.0  # how many planes' worth of evidence that counts for
    still_depth_mm: float = 0.12  # of a subject who holds the same breath every time
    # Each way to scan a stack: slices per breath-hold, the first slice's place in its hold, and the log of its odds.
    schedules: tuple[tuple[int, int, float], ...] = (
        (1, 0, 0), (2, 0, -1), (2, 1, -1), (3, 0, -2.5), (3, 1, -2.5), (3, 2, -2.5)
    )  # fmt: skip
    correlation_within_hold: float = 0.997
    odd_breath: float = 6.0  # a shift beyond this squared distance under the prior says little about the others
    inflation: float = 0.6  # the prior is learnt from a dozen planes, so what rests on it counts this much again
    drift_mm: float = 110.0  # breath-holds grow shallower: over this length of stack, by their own spread
    unseen_mm: float = 1.5  # the spread of what a stack hides when it looks still


BREATHING: Final = BreathingModel()


@dataclass(frozen=True, eq=False)
class Posterior:
    """The shifts, as a mixture of one Gaussian for each of H hypotheses: the schedules, then a still subject.

    All start with (S, H).

    Attributes:
        weights: (..., 1, 1), each one's probability.
        means: (..., 3 P, 1).
        covariances: (..., 3 P, 3 P).
        prior_precisions: (..., 3 P, 3 P).
    """

    weights: Tensor
    means: Tensor
    covariances: Tensor
    prior_precisions: Tensor

    @cached_property
    def mean(self) -> Tensor:
        """(S, P, 3)."""
        return (self.weights * self.means).sum(1).view(len(self.means), -1, 3)

    @property
    def covariance(self) -> Tensor:
        """(S, 3 P, 3 P)."""
        spread = self.means - self.mean.flatten(1)[:, None, :, None]
        from_prior = self.covariances @ self.prior_precisions @ self.covariances
        return (self.weights * (self.covariances + BREATHING.inflation * from_prior + spread @ spread.mT)).sum(1)


def unseen_motion(batch: PlaneBatch, long_axis: Tensor, anchors: Tensor, posterior: Posterior) -> Tensor:
    """The covariances (S, P, 3, 3) of what a stack alone cannot show, and so may be there even if it looks still."""
    axis, heights = long_axis[:, None, :, None], batch.centres @ long_axis[..., None]
    still = posterior.weights[:, -1:] * BREATHING.unseen_mm**2
    seen = masked_mean(posterior.mean.square(), anchors).sum(-1)[..., None, None]
    drifts = ((heights - masked_mean(heights, anchors)) / BREATHING.drift_mm).square()[..., None] * (seen + still)
    return (drifts * identity_like(axis, 3) + still * axis * axis.mT) * batch.stack_alone.view(-1, 1, 1, 1)


class BreathingPrior:
    """A Gaussian prior on the shifts of the ``used`` (S, P) planes, under each of the H hypotheses."""

    def __init__(self, batch: PlaneBatch, used: Tensor, long_axis: Tensor) -> None:
        sizes, places, self._log_odds = constant((*BREATHING.schedules, (1, 0, 0)), used.device).T
        self._still = torch.arange(len(sizes), device=sizes.device).view(-1, 1, 1) == len(BREATHING.schedules)
        levels = batch.origins @ long_axis[..., None]
        ranks = ((levels > levels.mT) & batch.short_axis[:, None]).sum(-1)
        holds = ((ranks[:, None] + places[:, None]) / sizes[:, None]).floor()
        slices = (batch.short_axis & used)[:, None]
        shared = (holds[..., None] == holds[..., None, :]) & slices[..., None] & slices[..., None, :]
        correlations = shared.double() * BREATHING.correlation_within_hold
        correlations.diagonal(dim1=-2, dim2=-1).fill_(1)
        self._unmixing, self._log_determinants = inverse_and_log_determinant(correlations)
        self._used = used.double()[:, None, :, None]

        direction = constant(BREATHING.direction, used.device) / hypot(*BREATHING.direction)
        # A heart lies oblique in the chest, so a stack along a world axis is in its own axes, and up is unknown.
        unoriented = long_axis.abs().amax(1).view(-1, 1, 1, 1) > 1 - 1e-9
        identity = identity_like(direction, 3)
        self._usual_shape = (
            torch.where(unoriented, identity / 3, direction.outer(direction)) + BREATHING.scatter**2 * identity
        )
        self._shape, self._direction = self._usual_shape, direction.expand(len(used), 3)[..., None]
        self._usual_precision = torch.linalg.inv_ex(self._usual_shape).inverse
        self._radians_per_mm = constant(BREATHING.radians_per_mm, used.device)
        self._centring = identity_like(used, used.shape[1]) - shares(used)
        self._sizes = torch.ones_like(self._used)
        self._variance = long_axis.new_full((len(used), 1, 1, 1), BREATHING.first_depth_mm**2)

    def posterior(self, precision: Tensor, information: Tensor, all_schedules: bool) -> Posterior:
        """Combine the contours' ``precision`` (S, 3 P, 3 P) and ``information`` (S, 3 P, 1) with the prior.

        Without ``all_schedules``, every slice is taken to have a breath-hold of its own.
        """
        count = len(self._still) if all_schedules else 1
        if all_schedules:
            self._variance = self._variance.masked_fill(self._still, BREATHING.still_depth_mm**2)
        self._per_hold, log_volume = inverse_and_log_determinant(self._variance * self._shape)
        self._between_planes = self._unmixing[:, :count] / (self._sizes * self._sizes.mT)
        priors, information = kronecker(self._between_planes, self._per_hold), information.unsqueeze(1)
        covariances, log_sharpness = inverse_and_log_determinant(priors + precision.unsqueeze(1))
        means = covariances @ information
        if not all_schedules:
            return Posterior(torch.ones_like(self._variance), means, covariances, priors)
        complexity = log_sharpness.add(self._log_determinants, alpha=3).add_(log_volume, alpha=self._used.shape[2])
        evidence = ((means * information).sum((2, 3)) - complexity) / 2 + self._log_odds
        return Posterior(evidence.softmax(1)[..., None, None], means, covariances, priors)

    def learn(self, posterior: Posterior) -> None:
        """Move the depth, the direction and the odd breaths toward those that best explain a ``posterior``."""
        means, priors = posterior.means, posterior.prior_precisions
        by_plane = means.view(*means.shape[:2], -1, 3)
        surprise = (posterior.weights * (by_plane @ self._per_hold * by_plane)).sum((1, 3), keepdim=True)

        # MacKay's update: unlike expectation-maximisation, it reaches a small depth in a few steps.
        determined = means.shape[2] - (posterior.covariances * priors).sum((2, 3), keepdim=True)
        seen = self._variance * (means.mT @ priors @ means)
        weight = BREATHING.depth_weight
        self._variance = (seen + weight * BREATHING.usual_depth_mm**2) / (determined + weight)
        self._shape = self._likelier_shape(posterior)
        direction = self._shape[:, 0].bmm(self._direction)  # one step of the power method
        self._direction = direction / lengths(direction.mT, keepdim=True)
        self._sizes = (surprise / BREATHING.odd_breath).clamp(min=1).sqrt()

    def angles(self, shifts: Tensor) -> Tensor:
        """How far (S, P, 3) each breath may have rotated the heart about each axis, in step with its signed depth."""
        return self._centring.bmm(shifts).bmm(self._direction) * self._radians_per_mm

    def _likelier_shape(self, posterior: Posterior) -> Tensor:
        """One step of expectation-maximisation, drawn toward the usual shape and kept at its trace."""
        moments = posterior.covariances.addcmul(posterior.means, posterior.means.mT)
        blocks = moments.unflatten(2, (-1, 3)).unflatten(4, (-1, 3)).transpose(3, 4).reshape(*moments.shape[:2], -1, 9)
        scatter = ((self._between_planes * self._used).flatten(2).unsqueeze(2) @ blocks).view(*blocks.shape[:2], 3, 3)
        size = (scatter * self._usual_precision).sum((2, 3), keepdim=True) / 3
        shape = (
            scatter / size.clamp(min=1e-12) * self._used.sum(2, keepdim=True)
            + BREATHING.direction_weight * self._usual_shape
        )
        return shape * (1 + 3 * BREATHING.scatter**2) / shape.diagonal(dim1=2, dim2=3).sum(-1)[..., None, None]
