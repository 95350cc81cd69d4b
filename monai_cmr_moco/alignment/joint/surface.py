"""The one ventricle that all contours lie on: its endocardium, its epicardium and its valve plane.

Each border is a radius in every direction from the centre, a Gaussian process with no mean shape. The prior says only
that it is smooth, so a bent, thick or bulging ventricle is as welcome as a normal one.
"""

from dataclasses import dataclass
from functools import cache
from math import inf, log, pi, sqrt
from typing import Final

import torch
from torch import Tensor
from torch.nn.functional import linear, pad

from monai_cmr_moco.alignment.algebra import block_diagonal, cholesky, constant, lengths, masked_mean, perpendiculars
from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.contours import Contours
from monai_cmr_moco.alignment.joint.samples import Samples

Features = tuple[tuple[float, ...], ...]
# Both borders share the valve plane's height and its slope along each world axis, and a rotation about each.
_VALVE_TERMS, _SHARED_TERMS = 4, 7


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
    """Gaussian bumps at N evenly spread directions.

    Attributes:
        exponents: (N, 4): the binary logarithm of each bump's height, as an affine function of the direction.
        moments: (N, 4): each bump's gradient over its height, then 1.
        precision: (2 N, 2 N), of the prior on both borders' coefficients.
    """

    exponents: Tensor
    moments: Tensor
    precision: Tensor

    def at(self, directions: Tensor) -> Tensor:
        """The bumps' heights (..., N) in unit ``directions`` (..., 3)."""
        exponents = self.exponents.to(directions.dtype)
        return linear(directions, exponents[:, :3], exponents[:, 3]).exp2_()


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
    exponents = pad(nodes, (0, 1), value=-1) * sharpness / log(2)
    return Basis(exponents, pad(sharpness * nodes, (0, 1), value=1), bumps @ torch.linalg.solve(radii, bumps))


@dataclass(frozen=True, eq=False)
class Surface:
    """A ventricle for each study and frame.

    Attributes:
        basis: Of the ``radii``.
        radii: (S, frames, 2, N, 1).
        valve: (S, frames, 1, 4, 1): the valve plane's height, and its slope along each world axis.
    """

    basis: Basis
    radii: Tensor
    valve: Tensor


@dataclass(frozen=True, eq=False)
class Linearised:
    """How far each point lies outside the surface, as a linear function of all that is unknown.

    Attributes:
        basis: Of the surface.
        terms: (S, frames, 2, P, K, N + 11). What counts against that distance: the N bumps of the point's border, the
            valve's terms and the ``rotation``. Then what counts for it: an offset, and the normal, along which a
            further shift moves the point.
        rotation: (S, frames, 2, P, K, 3): each point's move along its normal, for a rotation of one standard deviation
            about each axis. All planes share that rotation.
    """

    basis: Basis
    terms: Tensor
    rotation: Tensor

    def distances(self, surface: Surface, moves: Tensor) -> Tensor:
        """(S, frames, 2, P, K), once the planes have moved further by ``moves`` (S, P, 3)."""
        coefficients = torch.cat([surface.radii, surface.valve.expand(-1, -1, 2, -1, -1)], -2)
        offsets = (self.terms[..., -4:] * pad(moves, (1, 0), value=1)[:, None, None, :, None]).sum(-1)
        return offsets - (self.terms.flatten(3, 4)[..., :-7] @ coefficients).view_as(offsets)


def heart_frame(batch: PlaneBatch, contours: Contours) -> Tensor:
    """(S, frames, 2, 3, 3), which takes each border from the world to a round one of an adult's size, base up.

    A contracted or hypertrophic cavity is a narrow tube, and is widened the more.
    """
    closed = contours.on_myocardium.all(-1).all(-1) & batch.short_axis[:, None]
    inner, outer = masked_mean(lengths(contours.spokes).mean(-1), closed).unbind(-1)
    widening = (SURFACE.cavity_width * outer / inner.clamp(min=1)).clamp(1, SURFACE.most_widening)
    stretch = pad(widening[..., None, None].expand(-1, -1, 1, 2, 1), (0, 0, 0, 1, 0, 1), value=1)
    axes = torch.cat([perpendiculars(contours.long_axis), contours.long_axis[:, None] / SURFACE.elongation], 1)
    return stretch * (axes / batch.scale.view(-1, 1, 1))[:, None, None]


def linearise(
    samples: Samples, shifts: Tensor, angles: Tensor, frame: Tensor, basis: Basis, guess: Surface | None
) -> Linearised:
    """Linearise with the normals of a ``guess``, or else those of an ellipsoid.

    Args:
        samples: The points.
        shifts: (S, P, 3), which put them where they now lie relative to the ventricle's centre.
        angles: (S, P, 3): one standard deviation of each plane's rotation.
        frame: From ``heart_frame``.
        basis: Of the surface to be fitted.
        guess: The last surface.
    """
    by_plane = (len(shifts), 1, 1, -1, 1, 3)
    axis, on_valve = samples.long_axis.view(-1, 1, 1, 1, 3), samples.on_valve.flatten(3).unsqueeze(-1)
    points = (samples.points + shifts.view(by_plane)).flatten(3, 4)
    spokes = points @ frame.mT
    radii = lengths(spokes, keepdim=True).clamp(min=1e-3)
    directions = spokes / radii
    bumps = basis.at(directions)
    gradients, valve_normals = directions, axis
    if guess is not None:
        guessed = bumps if guess.basis is basis else guess.basis.at(directions)
        moments = ((guess.radii * guess.basis.moments).mT @ guessed.mT).mT
        slopes = moments[..., :3] / moments[..., 3:].clamp(min=5.0)
        gradients = torch.addcmul(directions - slopes, directions, _dot(slopes, directions))
        valve_normals = axis.sub(guess.valve.mT[..., 1:], alpha=SURFACE.valve_tilt)
    gradients = gradients @ frame
    per_mm = (1.0 - on_valve) / lengths(gradients, keepdim=True).clamp(min=1e-3)

    valve_points = points * on_valve
    normals = (gradients * per_mm).addcmul_(valve_normals, on_valve)
    offsets = _dot(valve_points, axis).addcmul_(radii, per_mm)
    rotation = torch.linalg.cross(samples.spokes, normals.view_as(samples.spokes)) * angles.view(by_plane)
    valve = (SURFACE.valve_height_mm * on_valve, SURFACE.valve_tilt * valve_points)
    terms = torch.cat([bumps.mul_(per_mm), *valve, rotation.flatten(3, 4), offsets, normals], -1)
    return Linearised(basis, terms.view(*rotation.shape[:-1], -1), rotation)


class SurfaceFit:
    """The least-squares fit of surface and moves together, with the surface and the heart's rotation integrated out.

    Args:
        problem: The points.
        whitening: (S, frames, 2, P, K, K), which makes each contour's errors independent and of unit variance.

    Attributes:
        precision: (S, frames, 3 P, 3 P): how much each frame's contours say about the planes' further moves.
        information: (S, frames, 3 P, 1): that precision times the moves that they favour.
    """

    def __init__(self, problem: Linearised, whitening: Tensor) -> None:
        self.problem = problem
        count = len(problem.basis.moments)
        terms = whitening @ problem.terms
        by_border = terms.flatten(3, 4)
        products = by_border.mT[..., :-3, :] @ by_border
        # A row of the normal equations for each shared term, the offsets, and each plane's move along each axis.
        rows = torch.cat([products[..., count:, :], (terms[..., -3:].mT @ terms).flatten(3, 4)], -2)
        of_bumps, (of_shared, of_offsets, of_normals) = rows[..., :count], rows[..., count:].sum(2).split([7, 1, 3], -1)
        coupling = torch.cat([*of_bumps.unbind(2), of_shared], -1)
        shared, self._coupling = coupling[..., :_SHARED_TERMS, :], coupling[..., _SHARED_TERMS:, :].mT

        self._normal_matrix = pad(problem.basis.precision.expand(*terms.shape[:2], -1, -1), (0, _SHARED_TERMS) * 2)
        self._normal_matrix[..., -_SHARED_TERMS:, :], self._normal_matrix[..., -_SHARED_TERMS:] = shared, shared.mT
        self._normal_matrix.diagonal(dim1=2, dim2=3)[..., -_SHARED_TERMS:].add_(1.0)
        self._by_border(self._normal_matrix).add_(products[..., :count, :count].movedim(2, -1))
        self._factor = cholesky(self._normal_matrix)

        self._explained = torch.linalg.solve_triangular(self._factor, self._coupling, upper=False)
        explained = self._explained.mT[..., 1:, :] @ self._explained
        self.precision = block_diagonal(of_normals[..., 8:, :].unflatten(2, (-1, 3))) - explained[..., 1:]
        self.information = explained[..., :1] - of_offsets[..., 8:, :]

    def surface(self, moves: Tensor, stiff: bool = False) -> Surface:
        """The likeliest surface once the planes have moved further by ``moves`` (S, P, 3)."""
        weights = pad(moves.view(len(moves), 1, -1, 1), (0, 0, 1, 0), value=1)
        if stiff:
            shared = constant((1,) * _VALVE_TERMS + (0,) * (_SHARED_TERMS - _VALVE_TERMS), moves.device).diag()
            stiffening = SURFACE.normal_stiffness * torch.block_diag(self.problem.basis.precision, shared)
            found = torch.cholesky_solve(self._coupling @ weights, cholesky(self._normal_matrix + stiffening))
        else:
            found = torch.linalg.solve_triangular(self._factor.mT, self._explained @ weights, upper=True)
        radii, valve, _ = found.tensor_split([-_SHARED_TERMS, _VALVE_TERMS - _SHARED_TERMS], 2)
        return Surface(self.problem.basis, radii.unflatten(2, (2, -1)), valve.unsqueeze(2))

    @staticmethod
    def _by_border(matrix: Tensor) -> Tensor:
        """A view (S, frames, N, N, 2) of each border's own block."""
        walls = matrix[..., :-_SHARED_TERMS, :-_SHARED_TERMS]
        return walls.view(*walls.shape[:2], 2, walls.shape[2] // 2, 2, -1).diagonal(dim1=2, dim2=4)


def _dot(first: Tensor, second: Tensor) -> Tensor:
    # Summing a last axis of three is several times slower than this product.
    return (first * second) @ constant(((1,), (1,), (1,)), first.device)
