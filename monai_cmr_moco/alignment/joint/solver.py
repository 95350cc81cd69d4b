"""Gauss-Newton on the shifts, from a stiff surface and generous noise to a supple one and the study's own."""

from dataclasses import dataclass
from typing import Final

import torch
from torch import Tensor

from monai_cmr_moco.alignment.algebra import block_diagonal, identity_like, masked_mean
from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.contours import Contours
from monai_cmr_moco.alignment.crossings import find_crossings
from monai_cmr_moco.alignment.joint.breathing import BreathingPrior, unseen_motion
from monai_cmr_moco.alignment.joint.noise import LabelNoise, covariance_inflation, noise_level
from monai_cmr_moco.alignment.joint.off_axis import search_off_axis
from monai_cmr_moco.alignment.joint.surface import SurfaceFit, basis_of, heart_frame, linearise
from monai_cmr_moco.alignment.screening import at_odds


@dataclass(frozen=True)
class Passes:
    """The solver's steps. Lengths are an adult's, and scale with the ventricle."""

    coarse_levels_mm: tuple[float, ...] = (5.0, 3.0, 1.3, 0.8)  # of noise, assumed; the fine passes measure it
    coarse_nodes: int = 30
    fine: int = 2
    fine_nodes: int = 110
    least_covered: float = 0.7  # a slice with myocardium around less than this share of it is cut open by the base
    frame_correlation: float = 0.5  # the frames of a cine share their anatomy, and with it many of their errors


PASSES: Final = Passes()


def solve(batch: PlaneBatch, contours: Contours, used: Tensor, in_plane_only: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The shifts (S, P, 3) of the ``used`` (S, P) planes, their covariances (S, P, 3, 3), and which were placed (S, P).

    Shifts and covariances are relative to the mean shift of the planes that show a cavity, so the study as a whole
    stays where it is. A plane that is not used stays too, as does one whose label is at odds with the others. If it
    holds a label, its covariance is that of the breathing itself.
    """
    noise, breathing = LabelNoise(batch, contours), BreathingPrior(batch, used, contours.long_axis)
    normals, identity = batch.normals, identity_like(batch.normals, 3)
    onto_planes = identity - _outer(normals)
    # In a stack alone, motion through the planes cannot be told from the ventricle's shape.
    projectors = torch.where(batch.stack_alone[:, None, None, None] | in_plane_only, onto_planes, identity)
    projector = block_diagonal(projectors)
    frame_weight = 1 / (1 + (contours.points.shape[1] - 1) * PASSES.frame_correlation)
    frame = heart_frame(batch, contours)

    centroids, spokes = contours.centroids.mean(1), contours.spokes
    shifts = _apply(onto_planes, _centring_shifts(batch, contours, used))
    # What the breathing prior leaves out: the odd breaths of views that lie far off the axis.
    offsets, off_axis_variances = torch.zeros_like(shifts), torch.zeros_like(shifts[..., 0])
    placed, guess, distances = used, None, None
    first_fine = len(PASSES.coarse_levels_mm)
    last = first_fine + PASSES.fine - 1
    for number in range(last + 1):
        fine = number >= first_fine
        if fine:
            crossings = find_crossings(batch, contours.of_planes(placed), shifts)
            level = noise_level(batch, crossings)
        else:
            level = PASSES.coarse_levels_mm[number] * batch.scale.view(-1, 1, 1, 1, 1)
        if number == first_fine and not in_plane_only:
            moves, off_axis_variances = search_off_axis(batch, crossings, contours.centroids, shifts, level)
            shifts = shifts + moves[..., None] * normals
            offsets = _apply(_outer(normals), shifts) * (moves != 0)[..., None]
        centre = _centre(batch, placed, contours.long_axis, centroids + shifts)
        basis = basis_of(PASSES.fine_nodes if fine else PASSES.coarse_nodes, shifts.device)
        problem = linearise(contours, shifts, centre, frame, basis, guess)
        rotation = torch.linalg.cross(spokes, problem.normals) * breathing.angles(shifts)[:, None, :, None, None]
        fit = SurfaceFit(problem, noise.whitening(placed, level, distances, rotation, shifts), rotation)

        precision = projector @ fit.precision.sum(1) @ projector * frame_weight
        information = projector @ fit.information.sum(1) * frame_weight - precision @ offsets.flatten(1)[..., None]
        if fine:
            breathing.learn(breathing.posterior(precision, information, all_schedules=True))
        posterior = breathing.posterior(precision, information, all_schedules=fine)
        shifts = _apply(projectors, posterior.mean) + offsets
        if number < last:
            surface = fit.surface(shifts)
            distances, guess = problem.distances(surface, shifts), fit.surface(shifts, stiff=True) if fine else surface
        if number == last - 1:
            placed = used & ~at_odds(batch, contours, used, distances, shifts)
        if 0 < number < last:
            breathing.learn(posterior)

    # A cap or a sliver is too uncertain to move all the other planes.
    anchors = placed & batch.has_cavity
    anchors = torch.where(anchors.any(1, keepdim=True), anchors, placed)
    shifts, covariances = _about_the_mean(posterior.mean + offsets, posterior.covariance, projectors, anchors, placed)
    covariances = covariances * covariance_inflation(batch, crossings, level)[..., None, None]
    covariances += off_axis_variances[..., None, None] * _outer(normals) + unseen_motion(batch, contours, anchors)
    return shifts, covariances.masked_fill(~batch.has_ventricle[..., None, None], torch.nan), placed


def _centring_shifts(batch: PlaneBatch, contours: Contours, used: Tensor) -> Tensor:
    """Shifts (S, P, 3) that centre the contours on each other, however far apart, so that no wrong basin is near."""
    centroids = contours.centroids.mean(1)
    # The centroid of an open slice is not the ventricle's.
    whole = batch.long_axis | (contours.on_myocardium.any(3).float().mean((1, 3)) > PASSES.least_covered)
    return (_centre(batch, used, contours.long_axis, centroids) - centroids) * whole[..., None]


def _centre(batch: PlaneBatch, used: Tensor, long_axis: Tensor, centroids: Tensor) -> Tensor:
    """The ventricle's centre (S, 1, 3): on the stack's axis, level with the long-axis views' centroids (S, P, 3)."""
    of_stack, of_views = masked_mean(centroids, batch.short_axis & used), masked_mean(centroids, batch.spanning & used)
    return of_stack + (of_views - of_stack) @ long_axis[..., None] * long_axis[:, None]


def _about_the_mean(
    means: Tensor, covariance: Tensor, projectors: Tensor, anchors: Tensor, used: Tensor
) -> tuple[Tensor, Tensor]:
    """Take out the common translation, which no contour shows, as far as the ``projectors`` (S, P, 3, 3) allow."""
    mean_projector = masked_mean(projectors.flatten(2), anchors).view(-1, 1, 3, 3) + 1e-3 * identity_like(projectors, 3)
    free = _apply(projectors, means)
    common = _apply(torch.linalg.inv_ex(mean_projector).inverse, masked_mean(free, anchors))
    shifts = (free - _apply(projectors, common)) * used[..., None]

    shares = anchors.double() / anchors.sum(1, keepdim=True).clamp(min=1)
    centring = identity_like(projectors, used.shape[1]) - shares[:, None]
    by_plane = covariance.unflatten(1, (-1, 3)).unflatten(3, (-1, 3))
    covariances = torch.einsum("spq,sqirj,spr->spij", centring, by_plane, centring)
    # What was inferred but not applied is a known part of the error.
    withheld = centring @ means - shifts
    return shifts, covariances + _outer(withheld)


def _outer(vectors: Tensor) -> Tensor:
    return vectors[..., None] * vectors[..., None, :]


def _apply(matrices: Tensor, vectors: Tensor) -> Tensor:
    return (matrices @ vectors[..., None])[..., 0]
