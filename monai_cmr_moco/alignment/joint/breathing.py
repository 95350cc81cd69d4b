"""What is known about the shifts before any contour is seen.

A subject's breath-holds differ mostly in depth, along one direction that is usually head to foot, and neighbouring
slices may share one. How far they differ, in which direction, and which slices share are all learnt from the study.
"""

from dataclasses import dataclass
from typing import Final

import torch
from torch import Tensor
from torch.nn.functional import normalize

from monai_cmr_moco.alignment.algebra import (
    identity_like,
    inverse_and_log_determinant,
    kronecker,
    masked_mean,
    principal_axis,
)
from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.contours import Contours


@dataclass(frozen=True)
class BreathingModel:
    """How breath-holds differ. The direction and the rotation are from Shechter et al. (2004)."""

    direction: tuple[float, ...] = (0.0, 1.3, -4.9)  # RAS mm by which breathing in moves the heart
    radians_per_mm: float = 0.003  # about each of three axes: 1.5° in 5 mm
    scatter: float = 0.4  # motion in any other direction, as a share of that in the usual one
    direction_weight: float = 6.0  # how many planes' worth of evidence the usual direction counts for
    first_depth_mm: float = 8.0  # generous, so that the first steps follow the contours
    usual_depth_mm: float = 2.5  # what the depth is drawn toward
    depth_weight: float = 2.0  # how many planes' worth of evidence that counts for
    still_depth_mm: float = 0.12  # of a subject who holds the same breath every time
    still_log_odds: float = 0.0
    # Each way to scan a stack: slices per breath-hold, the first slice's place in its hold, and the log of its odds.
    schedules: tuple[tuple[int, int, float], ...] = (
        (1, 0, 0), (2, 0, -1), (2, 1, -1), (3, 0, -2.5), (3, 1, -2.5), (3, 2, -2.5)
    )  # fmt: skip
    correlation_within_hold: float = 0.997
    odd_breath: float = 6.0  # a shift beyond this squared distance under the prior says little about the others
    inflation: float = 0.85  # the prior is learnt from a dozen planes, so what rests on it counts this much again
    drift_per_mm: float = 0.015  # of a stack from base to apex, as the breath-holds grow shallower
    through_plane_mm: float = 0.7  # the least motion through its planes that is allowed for


BREATHING: Final = BreathingModel()


@dataclass(frozen=True, eq=False)
class Posterior:
    """The shifts, as a mixture of one Gaussian for each of H schedules. All start with (S, H).

    Attributes:
        weights: (..., 1, 1), each schedule's probability.
        means: (..., 3 P, 1).
        covariances: (..., 3 P, 3 P).
        prior_precisions: (..., 3 P, 3 P).
    """

    weights: Tensor
    means: Tensor
    covariances: Tensor
    prior_precisions: Tensor

    @property
    def mean(self) -> Tensor:
        """(S, P, 3)."""
        return (self.weights * self.means).sum(1).view(len(self.means), -1, 3)

    @property
    def covariance(self) -> Tensor:
        """(S, 3 P, 3 P)."""
        spread = self.means - self.mean.flatten(1)[:, None, :, None]
        from_prior = self.covariances @ self.prior_precisions @ self.covariances
        return (self.weights * (self.covariances + BREATHING.inflation * from_prior + spread @ spread.mT)).sum(1)


def unseen_motion(batch: PlaneBatch, contours: Contours, anchors: Tensor) -> Tensor:
    """The covariances (S, P, 3, 3) of what a stack alone cannot show, however still it looks."""
    axis = contours.long_axis[:, None, :, None]
    heights = batch.centres @ contours.long_axis[..., None]
    drift = BREATHING.drift_per_mm * (heights - masked_mean(heights, anchors))[..., None]
    covariances = drift.square() * identity_like(axis, 3) + BREATHING.through_plane_mm**2 * axis * axis.mT
    return covariances * batch.stack_alone.view(-1, 1, 1, 1)


class BreathingPrior:
    """A Gaussian prior on the shifts of the ``used`` (S, P) planes, under each of the H schedules."""

    def __init__(self, batch: PlaneBatch, used: Tensor, long_axis: Tensor) -> None:
        sizes, places, self._log_odds = long_axis.new_tensor([*BREATHING.schedules, (1, 0, BREATHING.still_log_odds)]).T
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

        direction = normalize(long_axis.new_tensor(BREATHING.direction), dim=0)
        # A heart lies oblique in the chest, so a stack along a world axis is in its own axes, and up is unknown.
        unoriented = long_axis.abs().amax(1).view(-1, 1, 1, 1) > 1 - 1e-9
        identity = identity_like(direction, 3)
        self._usual_shape = (
            torch.where(unoriented, identity / 3, direction.outer(direction)) + BREATHING.scatter**2 * identity
        )
        self._shape = self._usual_shape
        self._sizes = torch.ones_like(self._used)
        self._variance = long_axis.new_full((len(used), 1, 1, 1), BREATHING.first_depth_mm**2)

    def posterior(self, precision: Tensor, information: Tensor, all_schedules: bool) -> Posterior:
        """Combine the contours' ``precision`` (S, 3 P, 3 P) and ``information`` (S, 3 P, 1) with the prior.

        Without ``all_schedules``, every slice is taken to have a breath-hold of its own.
        """
        count = len(self._still) if all_schedules else 1
        self._variance = torch.where(self._still[:count], BREATHING.still_depth_mm**2, self._variance)
        per_hold, log_volume = inverse_and_log_determinant(self._variance * self._shape)
        priors = kronecker(self._between_planes(count), per_hold)
        covariances, log_sharpness = inverse_and_log_determinant(priors + precision[:, None])
        means = covariances @ information[:, None]
        complexity = log_sharpness + 3 * self._log_determinants[:, :count] + self._used.shape[2] * log_volume
        evidence = ((means * information[:, None]).sum((2, 3)) - complexity) / 2 + self._log_odds[:count]
        return Posterior(evidence.softmax(1)[..., None, None], means, covariances, priors)

    def learn(self, posterior: Posterior) -> None:
        """Move the depth, the direction and the odd breaths toward those that best explain a ``posterior``."""
        means, priors = posterior.means, posterior.prior_precisions
        by_plane = means.view(*means.shape[:2], -1, 3)
        per_hold = torch.linalg.inv_ex(self._variance * self._shape).inverse
        surprise = (posterior.weights * (by_plane @ per_hold * by_plane)).sum((1, 3), keepdim=True)

        # MacKay's update: unlike expectation-maximisation, it reaches a still study's small depth in a few steps.
        determined = means.shape[2] - (posterior.covariances * priors).sum((2, 3), keepdim=True)
        seen = self._variance * (means.mT @ priors @ means)
        self._variance = (seen + BREATHING.depth_weight * BREATHING.usual_depth_mm**2) / (
            determined + BREATHING.depth_weight
        )
        self._shape = self._likelier_shape(posterior)
        self._sizes = (surprise / BREATHING.odd_breath).clamp(min=1).sqrt()

    def angles(self, shifts: Tensor) -> Tensor:
        """How far (S, P, 1) each breath may have rotated the heart, signed: the angle grows with the breath's depth."""
        direction = principal_axis(self._shape[:, 0])[..., None]
        return BREATHING.radians_per_mm * (shifts - masked_mean(shifts, self._used[:, 0, :, 0])) @ direction

    def _between_planes(self, schedules: int) -> Tensor:
        """The precision (S, schedules, P, P) of the planes' shifts along any one axis, for a unit variance."""
        return self._unmixing[:, :schedules] / (self._sizes * self._sizes.mT)

    def _likelier_shape(self, posterior: Posterior) -> Tensor:
        """One step of expectation-maximisation, drawn toward the usual shape and kept at its trace."""
        moments = posterior.covariances + posterior.means @ posterior.means.mT
        shares = self._between_planes(moments.shape[1]) * self._used
        scatter = (moments.unflatten(2, (-1, 3)).unflatten(4, (-1, 3)) * shares[..., :, None, :, None]).sum((2, 4))
        size = (scatter * torch.linalg.inv_ex(self._usual_shape).inverse).sum((2, 3), keepdim=True) / 3
        shape = (
            scatter / size.clamp(min=1e-12) * self._used.sum(2, keepdim=True)
            + BREATHING.direction_weight * self._usual_shape
        )
        return shape * (1 + 3 * BREATHING.scatter**2) / shape.diagonal(dim1=2, dim2=3).sum(-1)[..., None, None]
