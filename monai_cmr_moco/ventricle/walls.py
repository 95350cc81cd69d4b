"""The endocardium and the epicardium of every frame, fitted to all the contours at once.

Each is a radius in every direction from the centre, in the aligner's basis and with a smoothness prior like its own.
Here the radii are relative to an ellipsoid of the wall's own size in that frame. The ellipsoid carries most of the
heartbeat, so what is left changes little between frames and can be shared by them.
"""

from dataclasses import dataclass
from math import inf
from typing import Final

import numpy as np
import torch

from monai_cmr_moco.alignment.contours import ENDOCARDIUM, EPICARDIUM
from monai_cmr_moco.alignment.joint.surface import Basis, SurfacePrior, basis_of
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.ventricle.borders import Borders
from monai_cmr_moco.ventricle.ellipsoids import Ellipsoids
from monai_cmr_moco.ventricle.smoothing import Beat
from monai_cmr_moco.ventricle.valve import Valve


@dataclass(frozen=True)
class WallFit:
    """The errors of contours, in mm for an adult's heart."""

    nodes: int = 110  # bumps on each wall: about 12 mm apart
    levels_mm: tuple[float, ...] = (1.6, 1.0)  # the noise in each pass, from a stiff fit to a supple one
    correlation_mm: float = 15.0  # a stretch of contour this long counts as one measurement
    offset_mm: float = 0.4  # by which a whole contour is drawn too wide or too narrow
    rotation: float = 0.025  # of the heart between breath-holds, in radians, which shifts do not correct
    fault_levels: float = 2.5  # a stretch this many noise levels off the surface counts half
    beyond_valve_mm: float = 2.0  # points further beyond the valve plane are of the atrium or the aorta
    valve_depth_mm: float = 6.0  # how far the leaflets reach into the cavity


WALLS: Final = WallFit()
_FRAMES_AT_ONCE: Final = 5  # so that the large arrays stay in the cache
# A ventricle's outline changes faster from base to apex than around the axis.
_DEVIATIONS: Final = SurfacePrior(
    mid_wall=((5, inf), (4, 0.8), (1, 0.4), (0.3, 0.1), (2, inf, 0.3), (2.5, 0.6, 0.25), (0.7, 0.6, 0.1)),
    thickness=((5, inf), (2, 0.8), (1.2, 0.3), (0.3, 0.1), (1.5, 0.6, 0.2)),
)


@dataclass(frozen=True, eq=False)
class Walls:
    """Both walls in T frames.

    Attributes:
        ellipsoids: What the radii are relative to.
        coefficients: (T, 2, N) in the basis.
        distances: (T, P, 2, K): how far each contour point lies outside its wall in mm, or NaN if it is not on it.
    """

    ellipsoids: Ellipsoids
    coefficients: Floats
    distances: Floats

    def at(self, directions: Floats) -> Floats:
        """The points (T, 2, n, 3) of both walls in the ellipsoids' unit ``directions`` (n, 3)."""
        return self.ellipsoids.points(directions, self.coefficients @ _bumps(directions).T)


def fit_walls(borders: Borders, valve: Valve, beat: Beat) -> Walls:
    """Iteratively reweighted least squares, in which a stretch of contour that the others contradict fades out."""
    ellipsoids = Ellipsoids.around(borders, valve, beat)
    scale = ellipsoids.scale
    # Without myocardium, a long-axis view's outline runs along the valves too.
    pool_only = ~borders.shown[..., EPICARDIUM] & ~borders.short_axis
    limits = np.where(pool_only, -WALLS.valve_depth_mm, WALLS.beyond_valve_mm)[..., None, None] * scale
    used = borders.on_wall & (valve.above(borders.points) < limits)
    points = np.concatenate([borders.points, np.broadcast_to(ellipsoids.tips, borders.points[:, :1].shape)], axis=1)
    spacings = np.linalg.norm(points - np.roll(points, 1, axis=3), axis=-1)
    shares = (spacings / (WALLS.correlation_mm * scale)).clip(max=1)
    shares[:, :-1] *= used
    # A stack does not show the apex, so its extrapolated tip stands in as one rough measurement.
    shares[:, -1] = (not borders.has_views) * 12 / borders.gap**2 / points.shape[3]

    directions, deviations, normals, slopes = ellipsoids.measure(points)
    chunks = [slice(start, start + _FRAMES_AT_ONCE) for start in range(0, len(points), _FRAMES_AT_ONCE)]
    designs = [_bumps(directions[frames].swapaxes(1, 2)) for frames in chunks]
    for frames, design in zip(chunks, designs, strict=True):
        design *= slopes[frames].swapaxes(1, 2)[..., None].astype(np.float32)
    targets = deviations * slopes
    nuisance = _nuisance(points - points.mean(axis=(2, 3), keepdims=True), normals, scale)
    prior = _basis().precision.numpy()

    coefficients, distances = None, targets.copy()
    precision, information = np.empty((len(points), *prior.shape), np.float32), np.empty((len(points), len(prior)))
    for number, level in enumerate(np.multiply(WALLS.levels_mm, scale)):
        fault = WALLS.fault_levels * level * (1 if number else 1.5)
        weights = shares / level**2 / (1 + (_stretch_squares(distances, shares > 0) / fault**2) ** 2)
        for frames, design in zip(chunks, designs, strict=True):
            equations = _normal_equations(design, targets[frames], weights[frames], nuisance[frames])
            precision[frames], information[frames] = equations
        coefficients = beat.solve(precision, information, prior, coefficients)
        by_wall = coefficients.reshape(len(coefficients), 2, 1, -1, 1).astype(np.float32)
        for frames, design in zip(chunks, designs, strict=True):
            distances[frames] = targets[frames] - (design @ by_wall[frames])[..., 0].swapaxes(1, 2)
    return Walls(ellipsoids, by_wall[:, :, 0, :, 0], np.where(used, distances[:, :-1], np.nan))


def _basis() -> Basis:
    return basis_of(WALLS.nodes, torch.device("cpu"), _DEVIATIONS)


@torch.autocast("cpu", enabled=False)
def _bumps(directions: Floats) -> Floats:
    """(..., N) in single precision."""
    return _basis().at(torch.from_numpy(directions.astype(np.float32, order="C"))).numpy()


def _stretch_squares(distances: Floats, used: np.ndarray) -> Floats:
    """The mean squared distance around each point of a contour, or the point's own if that is much larger."""
    index = np.arange(distances.shape[-1])
    nearby = np.exp(8 * (np.cos((index[:, None] - index) * 2 * np.pi / len(index)) - 1))
    return np.maximum((distances**2 * used) @ nearby / (used @ nearby + 1e-9), distances**2 / 2)


def _nuisance(spokes: Floats, normals: Floats, scale: float) -> Floats:
    """(T, P, 2, K, 5): how a plane's points move off the walls for one standard deviation of each of its own errors."""
    offsets = np.zeros((*normals.shape[:-1], 2))
    offsets[:, :, ENDOCARDIUM, :, 0] = offsets[:, :, EPICARDIUM, :, 1] = WALLS.offset_mm * scale
    moves = [offsets, WALLS.rotation * np.cross(spokes, normals)]
    return np.concatenate(moves, axis=-1)


def _normal_equations(design: Floats, targets: Floats, weights: Floats, nuisance: Floats) -> tuple[Floats, Floats]:
    """Each frame's precision (T, 2 N, 2 N) and information (T, 2 N), with each plane's own errors integrated out."""
    frames, _, planes, _, nodes = design.shape
    roots = np.sqrt(weights)[..., None]
    whitened = design * roots.swapaxes(1, 2).astype(np.float32)
    others = np.concatenate([nuisance, targets[..., None]], axis=-1) * roots
    mixed = others.transpose(0, 2, 1, 4, 3).astype(np.float32) @ whitened
    mixed = mixed.transpose(0, 2, 3, 1, 4).reshape(frames, planes, -1, 2 * nodes)
    others = others.reshape(frames, planes, -1, others.shape[-1])
    own = others.swapaxes(2, 3) @ others
    halves = np.linalg.inv(np.linalg.cholesky(own[..., :-1, :-1] + np.eye(nuisance.shape[-1])))
    explained = (halves.astype(np.float32) @ mixed[:, :, :-1]).reshape(frames, -1, 2 * nodes)

    precision = -(explained.swapaxes(1, 2) @ explained)
    for wall, rows in enumerate(whitened.reshape(frames, 2, -1, nodes).swapaxes(0, 1)):
        block = slice(wall * nodes, (wall + 1) * nodes)
        precision[:, block, block] += rows.swapaxes(1, 2) @ rows
    unexplained = (halves @ own[..., :-1, -1:]).reshape(frames, 1, -1) @ explained
    return precision, mixed[:, :, -1].sum(axis=1) - unexplained[:, 0]
