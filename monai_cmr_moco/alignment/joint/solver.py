"""Gauss-Newton on the shifts, from a stiff surface and generous noise to a supple one and the study's own."""

from dataclasses import dataclass
from typing import Final

import torch
from torch import Tensor

from monai_cmr_moco.alignment.algebra import block_diagonal, cholesky, identity_like, masked_mean, shares
from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.contours import Contours
from monai_cmr_moco.alignment.crossings import find_crossings
from monai_cmr_moco.alignment.joint.breathing import BreathingPrior, Posterior, unseen_motion
from monai_cmr_moco.alignment.joint.noise import LabelNoise, covariance_inflation, noise_level
from monai_cmr_moco.alignment.joint.off_axis import search_off_axis
from monai_cmr_moco.alignment.joint.surface import Surface, SurfaceFit, basis_of, heart_frame, linearise
from monai_cmr_moco.alignment.screening import at_odds


@dataclass(frozen=True)
class Passes:
    """The solver's steps. Lengths are an adult's, and scale with the ventricle."""

    coarse_levels_mm: tuple[float, ...] = (5.0, 3.0, 1.3, 0.8)  # of noise, assumed; the two fine passes measure it
    coarse_points: int = 16  # on each border
    coarse_nodes: int = 30  # of the surface's basis
    fine_nodes: tuple[int, int] = (60, 110)
    least_covered: float = 0.7  # a slice with myocardium around less than this share of it is cut open by the base
    slack_mm: float = 6.0  # with no view to show its taper, a slice may be as wide as the wall is this far from it
    frame_correlation: float = 0.5  # the frames of a cine share their anatomy, and with it many of their errors


PASSES: Final = Passes()


def solve(batch: PlaneBatch, contours: Contours, used: Tensor, in_plane_only: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The shifts (S, P, 3) of the ``used`` (S, P) planes, their covariances (S, P, 3, 3), and which were placed (S, P).

    Shifts and covariances are relative to the mean shift of the planes that show a cavity, so the study as a whole
    stays where it is. A plane that is not used stays too, as does one whose label is at odds with the others. If it
    holds a label, its covariance is that of the breathing itself.
    """
    estimate = _Estimate(batch, contours, used, in_plane_only)
    noise = LabelNoise(batch, contours.thinned(PASSES.coarse_points))
    for number, level_mm in enumerate(PASSES.coarse_levels_mm):
        estimate.step(noise, level_mm * batch.scale.view(-1, 1, 1, 1, 1), PASSES.coarse_nodes)
        estimate.follow_surface(stiff=False)
        if number:
            estimate.breathing.learn(estimate.posterior)

    noise = LabelNoise(batch, contours)
    crossings = find_crossings(batch, contours, estimate.shifts)
    level = noise_level(batch, crossings)
    moves, off_axis_variances = search_off_axis(batch, contours, crossings, estimate.shifts, level)
    estimate.move_along_normals(moves)
    estimate.step(noise, level, PASSES.fine_nodes[0], all_schedules=True)
    estimate.follow_surface(stiff=True)
    misfits = at_odds(batch, contours, used, estimate.distances.transpose(2, 3), estimate.shifts)
    estimate.planes = placed = used & ~misfits
    estimate.breathing.learn(estimate.posterior)
    estimate.step(noise, level, PASSES.fine_nodes[1], all_schedules=True)

    # A cap or a sliver is too uncertain to move all the other planes.
    anchors = placed & batch.has_cavity
    anchors = torch.where(anchors.any(1, keepdim=True), anchors, placed)
    shifts, covariances = estimate.about_the_mean(anchors)
    covariances = covariances * covariance_inflation(batch, crossings, level)[..., None, None]
    covariances += off_axis_variances[..., None, None] * _outer(batch.normals)
    if batch.any_stack_alone:
        covariances += unseen_motion(batch, contours.long_axis, anchors, estimate.posterior)
    return shifts, covariances.masked_fill(~batch.has_ventricle[..., None, None], torch.nan), placed


class _Estimate:
    """What one step hands to the next.

    Attributes:
        planes: (S, P), those that count.
        shifts: (S, P, 3).
        distances: (S, frames, 2, P, K), of the points from the last surface.
    """

    posterior: Posterior
    _fit: SurfaceFit
    _moves: Tensor

    def __init__(self, batch: PlaneBatch, contours: Contours, planes: Tensor, in_plane_only: bool) -> None:
        onto_planes = identity_like(batch.normals, 3) - _outer(batch.normals)
        # In a stack alone, motion through the planes helps to explain the slices' sizes, but is too unsure to apply.
        alone = batch.stack_alone.view(-1, 1, 1, 1)
        self._projectors = torch.where(~alone & in_plane_only, onto_planes, identity_like(alone, 3))
        self._applied = torch.where(alone, onto_planes, self._projectors)
        self._projector = block_diagonal(self._projectors) if in_plane_only else None
        self._slack = None
        if batch.any_stack_alone:
            slack = PASSES.slack_mm * (batch.scale * batch.stack_alone)[:, None, None] * batch.normals
            self._slack = torch.diag_embed(slack.mT).transpose(1, 2).flatten(1, 2)
        self._frame_weight = 1 / (1 + (contours.points.shape[1] - 1) * PASSES.frame_correlation)
        self._normals, self._frame = batch.normals, heart_frame(batch, contours)
        self._centroids, self._to_centre = contours.centroids.mean(1), _centre_weights(batch, contours, planes)
        self._guess: Surface | None = None
        self.planes, self.breathing = planes, BreathingPrior(batch, planes, contours.long_axis)
        self.distances = batch.scale.new_zeros(1, 1, 1, 1, 1)

        # The contours start centred on each other, however far apart, so that no wrong basin is near.
        # The centroid of an open slice is not the ventricle's.
        whole = batch.long_axis | (contours.on_myocardium.any(3).double().mean((1, 3)) > PASSES.least_covered)
        self.shifts = _apply(onto_planes, self._centre(self._centroids) - self._centroids) * whole[..., None]
        self._odd_breaths = torch.zeros_like(self.shifts)  # what the breathing prior need not explain

    def step(self, noise: LabelNoise, level: Tensor, nodes: int, all_schedules: bool = False) -> None:
        """Solve for the shifts, with the problem linearised where they are."""
        start, basis = self.shifts, basis_of(nodes, level.device)
        centred = start - self._centre(self._centroids + start)
        problem = linearise(noise.samples, centred, self.breathing.angles(start), self._frame, basis, self._guess)
        self._fit = SurfaceFit(problem, noise.whitening(self.planes, level, self.distances, problem.rotation, start))

        precision = self._frame_weight * self._fit.precision.sum(1)
        information = torch.baddbmm(self._fit.information.sum(1), precision, _column(start), beta=self._frame_weight)
        if self._projector is not None:
            precision, information = self._projector @ precision @ self._projector, self._projector @ information
        if self._slack is not None:
            precision, information = _with_slack(precision, information, self._slack)
        information = torch.baddbmm(information, precision, _column(self._odd_breaths), alpha=-1)
        self.posterior = self.breathing.posterior(precision, information, all_schedules)
        self.shifts = _apply(self._projectors, self.posterior.mean) + self._odd_breaths
        self._moves = self.shifts - start

    def follow_surface(self, stiff: bool) -> None:
        """Take the next step's faults and normals from the surface that the last one fitted."""
        surface = self._fit.surface(self._moves)
        self.distances = self._fit.problem.distances(surface, self._moves)
        self._guess = self._fit.surface(self._moves, stiff=True) if stiff else surface

    def move_along_normals(self, moves: Tensor) -> None:
        """Move planes by ``moves`` (S, P) mm if they are free to, and take their depth there for an odd breath."""
        self.shifts = self.shifts + _apply(self._projectors, moves[..., None] * self._normals)
        self._odd_breaths = _apply(_outer(self._normals), self.shifts) * (moves != 0)[..., None]

    def about_the_mean(self, anchors: Tensor) -> tuple[Tensor, Tensor]:
        """The shifts and their covariances, less the ``anchors``' common translation, which no contour shows."""
        projectors = self._applied
        mean_projector = masked_mean(projectors.flatten(2), anchors).view(-1, 1, 3, 3)
        inverse = torch.linalg.inv_ex(mean_projector + 1e-3 * identity_like(projectors, 3)).inverse
        common = _apply(inverse, masked_mean(_apply(projectors, self.shifts), anchors))
        shifts = _apply(projectors, self.shifts - common) * self.planes[..., None]

        centring = identity_like(projectors, anchors.shape[1]) - shares(anchors)
        by_plane = self.posterior.covariance.unflatten(1, (-1, 3)).unflatten(3, (-1, 3))
        covariances = ((centring @ by_plane.flatten(2)).view_as(by_plane) * centring[:, :, None, :, None]).sum(3)
        # What was inferred but not applied is a known part of the error.
        withheld = centring @ (self.posterior.mean + self._odd_breaths) - shifts
        return shifts, covariances + _outer(withheld)

    def _centre(self, centroids: Tensor) -> Tensor:
        return torch.bmm(_column(centroids).mT, self._to_centre)


def _with_slack(precision: Tensor, information: Tensor, slack: Tensor) -> tuple[Tensor, Tensor]:
    """What the contours say of the shifts, if they also seem moved by ``slack`` (S, 3 P, P) times unit noise."""
    coupling = precision @ slack
    gain = torch.cholesky_solve(coupling.mT, cholesky(slack.mT @ coupling + identity_like(slack, slack.shape[-1]))).mT
    return precision - gain @ coupling.mT, information - gain @ (slack.mT @ information)


def _centre_weights(batch: PlaneBatch, contours: Contours, planes: Tensor) -> Tensor:
    """(S, 3 P, 3), from the centroids to the ventricle's centre: on the stack's axis, half way from base to apex."""
    along = _outer(contours.long_axis)[:, None]
    of_stack, of_span = (shares(chosen & planes).mT[..., None] for chosen in (batch.short_axis, batch.spanning))
    return (of_stack * (identity_like(along, 3) - along) + of_span * along).flatten(1, 2)


def _column(shifts: Tensor) -> Tensor:
    return shifts.flatten(1).unsqueeze(-1)


def _outer(vectors: Tensor) -> Tensor:
    return vectors.unsqueeze(-1) * vectors.unsqueeze(-2)


def _apply(matrices: Tensor, vectors: Tensor) -> Tensor:
    return (matrices * vectors.unsqueeze(-2)).sum(-1)
