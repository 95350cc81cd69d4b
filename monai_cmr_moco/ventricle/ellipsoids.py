"""A rough shape for each wall in each frame, which the fitted surfaces deviate from."""

from dataclasses import dataclass
from typing import Final

import numpy as np

from monai_cmr_moco.alignment.contours import ENDOCARDIUM, EPICARDIUM
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.ventricle.borders import Borders
from monai_cmr_moco.ventricle.smoothing import Beat
from monai_cmr_moco.ventricle.valve import Valve


@dataclass(frozen=True)
class UsualShape:
    """The proportions of a left ventricle."""

    centre_depth: float = 0.45  # of the way from the valve plane to the apex
    basal_stretch: float = 1.6  # the basal half is this much longer, since the valves cut it off while it is still wide
    adult_radius_mm: float = 32.0  # of the epicardium, for which lengths in the priors are stated
    wall_share: float = 0.3  # of the cavity's radius: the wall that is assumed where the labels have none
    lean: float = 0.1  # the usual slope between the ventricle's axis and the stack's normal
    centroid_error_mm: float = 2.0  # of a slice's centroid from that axis


USUAL: Final = UsualShape()


@dataclass(frozen=True, eq=False)
class Ellipsoids:
    """Two egg shapes about one axis in each of T frames. Their cross-sections are circles parallel to the slices.

    Attributes:
        centres: (T, 2, 3).
        semi_axes: (T, 2, 3): the radius twice, and the distance from the centre to the apex.
        lean: (3,): the axis's step to the side for each mm toward the base, and 0.
    """

    centres: Floats
    semi_axes: Floats
    lean: Floats

    @classmethod
    def around(cls, borders: Borders, valve: Valve, beat: Beat) -> "Ellipsoids":
        radii = borders.radii[:, borders.short_axis]
        radius = (radii**3).sum(axis=1) / (radii**2).sum(axis=1).clip(min=1e-9)
        apex, unseen = _apex_heights(borders), radius[:, EPICARDIUM] == 0
        wall = np.where(unseen, USUAL.wall_share * radius[:, ENDOCARDIUM], np.diff(radius)[:, 0])
        radius[:, EPICARDIUM] = radius[:, ENDOCARDIUM] + wall
        # A stack seldom shows the apical cap, which is about half as thick as the wall.
        apex[:, EPICARDIUM] = np.minimum(apex[:, EPICARDIUM], apex[:, ENDOCARDIUM] - wall / 2)
        radius, apex = beat.smooth(radius).clip(min=2), beat.smooth(apex)

        reach = np.maximum((1 - USUAL.centre_depth) * (valve.heights[:, None] - apex), radius / 2)
        origins, lean = _axis(borders)
        centres = beat.smooth(origins)[:, None] + (apex + reach)[..., None] * np.add(lean, [0, 0, 1])
        return cls(centres, np.dstack([radius, radius, reach]), lean)

    @property
    def scale(self) -> float:
        """The heart's size over an adult's."""
        return float(self.semi_axes[:, EPICARDIUM, 0].max()) / USUAL.adult_radius_mm

    @property
    def tips(self) -> Floats:
        """(T, 1, 2, 1, 3): the apex of each."""
        return self.points(np.array([[0.0, 0, -1]]), np.zeros(1))[:, None]

    def points(self, directions: Floats, deviations: Floats) -> Floats:
        """The points (T, 2, n, 3) in unit ``directions`` (n, 3), at ``deviations`` (T, 2, n) from the ellipsoids."""
        lengths = np.exp(deviations / self._units[..., None]) * _egg(directions)
        # With the coordinates first, the inner loops are long.
        points = self._matrices.swapaxes(2, 3) @ directions.T * lengths[:, :, None] + self.centres[..., None]
        return points.swapaxes(2, 3)

    def measure(self, points: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The inverse of ``points``, for (T, P, 2, K, 3).

        Returns:
            Their directions and deviations, the ellipsoids' normals there, and mm along those per unit of deviation.
        """
        inverses = np.linalg.inv(self._matrices)[:, None]
        spokes = (points - self.centres[:, None, :, None]) @ inverses
        lengths = np.linalg.norm(spokes, axis=-1).clip(min=1e-6)
        directions, units = spokes / lengths[..., None], self._units[:, None, :, None]
        gradients = directions.copy()
        gradients[..., 2] /= np.where(directions[..., 2] > 0, USUAL.basal_stretch**2, 1)
        gradients = gradients @ inverses.swapaxes(-1, -2)
        steepness, egg = np.linalg.norm(gradients, axis=-1).clip(min=1e-9), _egg(directions)
        slopes = np.sqrt(lengths * egg) / egg**2 / steepness / units
        return directions, units * np.log(lengths / egg), gradients / steepness[..., None], slopes

    @property
    def _matrices(self) -> Floats:
        """(T, 2, 3, 3), from the unit sphere, for row vectors."""
        return self.semi_axes[..., None] * (np.eye(3) + np.outer([0, 0, 1], self.lean))

    @property
    def _units(self) -> Floats:
        """(T, 2). A deviation is the logarithm of a ratio of radii times this, which makes it about an adult's mm."""
        return (self.semi_axes[..., 0] / self.scale).clip(min=USUAL.adult_radius_mm / 3)


def _egg(directions: Floats) -> Floats:
    """The radius of a unit sphere whose basal half is stretched."""
    return (1 - directions[..., 2].clip(min=0) ** 2 * (1 - USUAL.basal_stretch**-2)) ** -0.5


def _axis(borders: Borders) -> tuple[Floats, Floats]:
    """The line through the slices' centroids: where it is (T, 3) at height 0 in each frame, and its lean (3,)."""
    stack = borders.short_axis
    centroids = borders.centroids[:, stack]
    whole = borders.on_wall[:, stack, ENDOCARDIUM].mean(axis=-1, keepdims=True) ** 4 + 1e-12
    weights = whole
    for _ in range(4):
        means = (weights * centroids).sum(axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
        spokes, rises = (centroids - means) * [1, 1, 0], (centroids - means)[..., 2:]
        spread = (weights * rises**2).sum(axis=1).mean() + (USUAL.centroid_error_mm / USUAL.lean) ** 2
        lean = (weights * rises * spokes).sum(axis=1).mean(axis=0) / spread
        misses = np.linalg.norm(spokes - rises * lean, axis=-1, keepdims=True)
        weights = whole / (1 + (misses / (2 * USUAL.centroid_error_mm)) ** 2)
    return means[:, 0] - means[:, 0, 2:] * np.add(lean, [0, 0, 1]), lean


def _apex_heights(borders: Borders) -> Floats:
    """(T, 2): where each wall ends, as the long-axis views show it or else a little beyond its last slice."""
    lowest = np.where(borders.on_wall, borders.points[..., 2], np.inf).min(axis=-1)
    in_stack, in_views = lowest[:, borders.short_axis], lowest[:, ~borders.short_axis]
    last = in_stack.argmin(axis=1)[:, None]
    radius = np.take_along_axis(borders.radii[:, borders.short_axis], last, 1)[:, 0]
    by_stack = in_stack.min(axis=1) - np.minimum(0.6 * borders.gap, radius)
    seen = np.isfinite(in_views)
    by_views = np.where(seen, in_views, 0).sum(axis=1) / seen.sum(axis=1).clip(min=1)
    return np.where(seen.any(axis=1), np.minimum(by_views, in_stack.min(axis=1)), by_stack)
