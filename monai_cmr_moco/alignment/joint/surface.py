"""The one ventricle that all contours lie on: its endocardium, its epicardium and its valve plane.

Each border is a radius in every direction from the centre, a Gaussian process with no mean shape. The prior says only
that it is smooth, so a bent, thick or bulging ventricle is as welcome as a normal one.
"""

from dataclasses import dataclass
from functools import cache
from math import inf, pi, sqrt
from typing import Final

import torch
from torch import Tensor

from monai_cmr_moco.alignment.algebra import block_diagonal, cholesky, identity_like, masked_mean, perpendiculars
from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.contours import Contours

Features = tuple[tuple[float, ...], ...]
VALVE_TERMS: Final = 4


@dataclass(frozen=True)
class SurfacePrior:
    """How smooth a ventricle is.

    A feature is a standard deviation in mm, an angular scale in radians, and optionally another from base to apex.
    """

    elongation: float = 1.5  # the long axis is shortened by this much, so that directions spread evenly over the wall
    cavity_width: float = 0.6  # as a share of the epicardium's, in diastole
    most_widening: float = 2.5  # of a narrower one
    mid_wall: Features = ((40, inf), (5, inf, 0.6), (3, 1), (1.6, 0.5), (2.4, 0.35), (0.5, 0.15))
    thickness: Features = ((10, inf), (2, 0.8), (1.5, 0.3), (1.5, 0.15))
    valve_height_mm: float = 100.0  # free, in effect
    valve_tilt: float = 0.3  # as a slope
    normal_stiffness: float = 5.0  # normals come from a stiffer fit, or planes slide to match wrinkles that are noise


SURFACE: Final = SurfacePrior()


@dataclass(frozen=True, eq=False)
class Basis:
    """Gaussian bumps at N evenly spread directions, and the prior on a ventricle's 2 N + VALVE_TERMS coefficients."""

    nodes: Tensor
    sharpness: float
    precision: Tensor

    def at(self, directions: Tensor) -> Tensor:
        """The bumps' heights (..., N) in unit ``directions`` (..., 3)."""
        return (directions @ (self.sharpness * self.nodes.T).to(directions.dtype)).sub_(self.sharpness).exp_()


@cache
def basis_of(count: int, device: torch.device, prior: SurfacePrior = SURFACE) -> Basis:
    """The basis with ``count`` bumps for each border. Its third axis points to the base."""
    index = torch.arange(count, dtype=torch.float64, device=device)
    height, azimuth = 1 - (2 * index + 1) / count, index * pi * (3 - sqrt(5))
    ring = (1 - height.square()).sqrt()
    nodes = torch.stack([ring * azimuth.cos(), ring * azimuth.sin(), height], -1)
    apart, sharpness = nodes @ nodes.T - 1, count / (4 * pi)
    along = (height.acos()[:, None] - height.acos()).square() / -2

    def kernel(size: float, scale: float, polar_scale: float = inf) -> Tensor:
        return size**2 * (apart / scale**2 + along / polar_scale**2).exp()

    def covariance(features: Features, signs: list[float]) -> Tensor:
        kernels = [kernel(*feature) for feature in features]
        return torch.kron(torch.outer(*[apart.new_tensor(signs)] * 2), torch.stack(kernels).sum(0))

    radii = covariance(prior.mid_wall, [1, 1]) + covariance(prior.thickness, [-0.5, 0.5])
    bumps = torch.block_diag(*[(sharpness * apart).exp()] * 2)
    precision = torch.block_diag(bumps @ torch.linalg.solve(radii, bumps), identity_like(bumps, VALVE_TERMS))
    return Basis(nodes, sharpness, precision)


@dataclass(frozen=True, eq=False)
class Surface:
    """A ventricle for each study and frame: its ``coefficients`` (S, frames, 2 N + VALVE_TERMS) in a ``basis``."""

    basis: Basis
    coefficients: Tensor

    @property
    def radii(self) -> Tensor:
        """(S, frames, 1, 2, N), which broadcasts over the planes."""
        return self.coefficients[..., None, :-VALVE_TERMS].unflatten(-1, (2, -1))

    @property
    def valve(self) -> Tensor:
        """(S, frames, 1, 1, VALVE_TERMS): the valve plane's height, and its slope along each world axis."""
        return self.coefficients[..., None, None, -VALVE_TERMS:]


@dataclass(frozen=True, eq=False)
class Linearised:
    """Each point's distance outside the surface, as ``offsets + normals · shift - terms · coefficients``.

    All start with (S, frames, P, 2, K). ``terms`` ends in the N bumps of the point's border, then the valve's terms.
    """

    basis: Basis
    terms: Tensor
    normals: Tensor
    offsets: Tensor

    def distances(self, surface: Surface, shifts: Tensor) -> Tensor:
        coefficients = torch.cat([surface.radii, surface.valve.expand(-1, -1, -1, 2, -1)], -1)
        moved = self.normals @ shifts[:, None, :, None, :, None]
        return self.offsets + (moved - self.terms @ coefficients[..., None])[..., 0]


def heart_frame(batch: PlaneBatch, contours: Contours) -> Tensor:
    """(S, frames, 1, 2, 3, 3), which takes each border from the world to a round one of an adult's size, base up.

    A contracted or hypertrophic cavity is a narrow tube, and is widened the more.
    """
    closed = contours.on_myocardium.all(-1).all(-1) & batch.short_axis[:, None]
    inner, outer = masked_mean(contours.spokes.norm(dim=-1).mean(-1), closed).unbind(-1)
    widening = (SURFACE.cavity_width * outer / inner.clamp(min=1)).clamp(1, SURFACE.most_widening)
    across = torch.stack([widening, torch.ones_like(widening)], -1)[..., None, None]
    axes = torch.cat([perpendiculars(contours.long_axis), contours.long_axis[:, None] / SURFACE.elongation], 1)
    stretch = torch.cat([across, across, torch.ones_like(across)], -2)
    return stretch * (axes / batch.scale[:, None, None])[:, None, None, None]


def linearise(
    contours: Contours, shifts: Tensor, centre: Tensor, frame: Tensor, basis: Basis, guess: Surface | None
) -> Linearised:
    """Linearise about ``shifts`` (S, P, 3), with the normals of a ``guess``, or else those of an ellipsoid."""
    axis = contours.long_axis[:, None, None, None, None]
    points = contours.points + (shifts - centre)[:, None, :, None, None]
    spokes = points @ frame.mT
    radii = _dot(spokes, spokes).clamp(min=1e-6).sqrt()
    directions = spokes / radii
    bumps = basis.at(directions)
    gradients, valve_normals = directions, axis
    if guess is not None:
        heights = guess.radii[..., None]
        weights = torch.cat([heights * guess.basis.sharpness * guess.basis.nodes, heights], -1)
        moments = (bumps if guess.basis is basis else guess.basis.at(directions)) @ weights
        slopes = moments[..., :3] / moments[..., 3:].clamp(min=5)
        gradients = directions - slopes + directions * _dot(slopes, directions)
        valve_normals = axis - SURFACE.valve_tilt * guess.valve[..., None, 1:]
    gradients = gradients @ frame
    per_mm = _dot(gradients, gradients).clamp(min=1e-6).rsqrt()

    on_valve = contours.on_valve[..., None]
    normals = torch.where(on_valve, valve_normals, gradients * per_mm)
    places = torch.where(on_valve, _dot(points, axis), radii * per_mm)
    valve_terms = torch.cat([torch.full_like(radii, SURFACE.valve_height_mm), SURFACE.valve_tilt * points], -1)
    terms = torch.cat([bumps.mul_(per_mm * ~on_valve), valve_terms * on_valve], -1)
    return Linearised(basis, terms, normals, (places - _dot(normals, shifts[:, None, :, None, None]))[..., 0])


class SurfaceFit:
    """The least-squares fit of surface and shifts together, with the surface and the heart's rotation integrated out.

    Args:
        problem: The points.
        whitening: (S, frames, P, 2, K, K), which makes each contour's errors independent and of unit variance.
        rotation: (S, frames, P, 2, K, 3): each point's move along its normal, for a rotation of one standard deviation
            about each axis. All planes share that rotation.

    Attributes:
        precision: (S, frames, 3 P, 3 P): how much each frame's contours say about the shifts.
        information: (S, frames, 3 P, 1): that precision times the shifts that they favour.
    """

    def __init__(self, problem: Linearised, whitening: Tensor, rotation: Tensor) -> None:
        self.problem = problem
        count = len(problem.basis.nodes)
        terms = whitening @ problem.terms
        motion = whitening @ torch.cat([-problem.normals, rotation, problem.offsets[..., None]], -1)

        # Valve points are stored with the epicardium, so its bumps and the valve's terms make one block.
        by_border = terms.transpose(2, 3).flatten(3, 4)
        products = by_border.mT @ by_border
        self._normal_matrix = problem.basis.precision.repeat(*terms.shape[:2], 1, 1)
        self._normal_matrix[..., :count, :count] += products[:, :, 0, :count, :count]
        self._normal_matrix[..., count:, count:] += products[:, :, 1]
        mixed = motion.mT @ terms
        mixed = torch.cat([mixed[:, :, :, 0, :, :count], mixed[:, :, :, 1]], -1)
        self._coupling = torch.cat([mixed[..., :3, :].flatten(2, 3), mixed[..., 3:, :].sum(2)], 2).mT
        self._factor = cholesky(self._normal_matrix)

        # Normal equations in each plane's shift, then the rotation, then the offsets; first less the surface's share.
        own = (motion.mT @ motion).sum(3)
        side = own[..., :3, 3:].flatten(2, 3)
        upper = torch.cat([block_diagonal(own[..., :3, :3]), side], -1)
        explained = torch.linalg.solve_triangular(self._factor, self._coupling, upper=False)
        joint = torch.cat([upper, torch.cat([side.mT, own[..., 3:, 3:].sum(2)], -1)], -2) - explained.mT @ explained
        of_rotation = joint[..., -4:-1, :]
        self._rotation = torch.cholesky_solve(of_rotation, cholesky(of_rotation[..., -4:-1] + identity_like(joint, 3)))
        joint = joint - of_rotation.mT @ self._rotation
        self.precision, self.information = joint[..., :-4, :-4], joint[..., :-4, -1:]

    def surface(self, shifts: Tensor, stiff: bool = False) -> Surface:
        """The likeliest surface once the planes have moved by ``shifts`` (S, P, 3)."""
        moves = shifts.flatten(1)[:, None, :, None]
        angles = self._rotation[..., -1:] - self._rotation[..., :-4] @ moves
        target = self._coupling[..., -1:] - self._coupling[..., :-4] @ moves - self._coupling[..., -4:-1] @ angles
        factor = self._factor
        if stiff:
            factor = cholesky(self._normal_matrix + SURFACE.normal_stiffness * self.problem.basis.precision)
        return Surface(self.problem.basis, torch.cholesky_solve(target, factor)[..., 0])


def _dot(first: Tensor, second: Tensor) -> Tensor:
    # Summing a last axis of three is several times slower than this product.
    return (first * second) @ first.new_ones(3, 1)
