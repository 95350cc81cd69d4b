"""The valve plane in every frame, where the left ventricle ends."""

from dataclasses import dataclass
from typing import Final

import numpy as np

from monai_cmr_moco.alignment.contours import ENDOCARDIUM, EPICARDIUM
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.ventricle.borders import Borders
from monai_cmr_moco.ventricle.smoothing import Beat


@dataclass(frozen=True)
class ValvePrior:
    """How well the planes show the valve plane."""

    view_error_mm: float = 1.5  # of where one long-axis view's blood pool ends
    fault_mm: float = 4.0  # a point this far off the plane counts half
    tilt: float = 0.15  # the usual slope between the valve plane and the slices
    passes: int = 4  # of reweighting


VALVE: Final = ValvePrior()


@dataclass(frozen=True, eq=False)
class Valve:
    """A plane for each frame: its ``heights`` (T,) above a ``centre`` (2,), and its ``slopes`` (T, 2)."""

    centre: Floats
    heights: Floats
    slopes: Floats

    def above(self, points: Floats) -> Floats:
        """How far ``points`` (T, ..., 3) lie beyond the plane, along the stack's normal."""
        normals = np.column_stack([-self.slopes, np.ones_like(self.heights)])
        along = (points.reshape(len(points), -1, 3) @ normals[..., None])[..., 0]
        return (along - (self.heights - self.slopes @ self.centre)[:, None]).reshape(points.shape[:-1])


def fit_valve(borders: Borders, beat: Beat) -> Valve:
    """The plane through the ends of the long-axis views' blood pools or, without those, through the stack's rim."""
    rim, ends, on_valve = _rim_of_stack(borders), *_ends_of_views(borders)
    centre = rim[..., :2].mean(axis=(0, 1))
    points = np.concatenate([rim, ends.reshape(len(rim), -1, 3)], axis=1)
    design = np.dstack([np.ones(points.shape[:2]), points[..., :2] - centre])
    # The rim may be anywhere between two slices.
    of_rim = np.full(rim.shape[:2], 12 / borders.gap**2 / rim.shape[1])
    of_views = on_valve / on_valve.sum(axis=-1, keepdims=True).clip(min=1) / VALVE.view_error_mm**2
    weights = np.hstack([of_rim, of_views.reshape(len(rim), -1)])

    level = np.median(rim[..., 2])
    heights = points[..., 2] - level
    # Labels often stop a slice short of the valves, so beside long-axis views the rim gives only the tilt.
    seen = on_valve.any(axis=(1, 2))
    for values in (design, heights):
        values[seen, : rim.shape[1]] -= values[seen, : rim.shape[1]].mean(axis=1, keepdims=True)

    prior, trust = np.diag([1e-6, VALVE.tilt**-2, VALVE.tilt**-2]), np.ones_like(weights)
    for _ in range(VALVE.passes):
        weighted = (design * (weights * trust)[..., None]).swapaxes(1, 2)
        planes = beat.solve(weighted @ design, (weighted @ heights[..., None])[..., 0], prior)
        misses = heights - (design @ planes[..., None])[..., 0]
        trust[:, rim.shape[1] :] = 1 / (1 + (misses[:, rim.shape[1] :] / VALVE.fault_mm) ** 2)
    return Valve(centre, planes[:, 0] + level, planes[:, 1:])


def _ends_of_views(borders: Borders) -> tuple[Floats, np.ndarray]:
    """The long-axis views' endocardial points (T, views, K, 3), and which of them close the blood pool at the base."""
    views = ~borders.short_axis
    points = borders.points[:, views, ENDOCARDIUM]
    spokes = points - borders.centroids[:, views, None]
    # Without myocardium, no opening tells the valves from the wall.
    upward = spokes[..., 2] > 3 * np.linalg.norm(spokes[..., :2], axis=-1)
    pool_only = ~borders.shown[:, views, EPICARDIUM, None] & borders.on_wall[:, views, ENDOCARDIUM]
    return points, borders.on_valve[:, views] | (upward & pool_only)


def _rim_of_stack(borders: Borders) -> Floats:
    """(T, sectors, 3): in each direction, half a gap beyond the last slice with a wall there, as in Simpson's rule."""
    stack, sectors = borders.short_axis, 16
    points, walled = borders.points[:, stack, ENDOCARDIUM], borders.on_wall[:, stack, ENDOCARDIUM]
    spokes = points - borders.centroids[:, stack, None]
    angles = np.arange(sectors) * 2 * np.pi / sectors
    nearest = (np.arctan2(spokes[..., 1], spokes[..., 0])[..., None] - angles + np.pi) % (2 * np.pi) - np.pi
    nearest = np.abs(nearest).argmin(axis=2)
    points, walled = np.take_along_axis(points, nearest[..., None], 2), np.take_along_axis(walled, nearest, 2)
    last = (points[..., 2] + 1e3 * walled).argmax(axis=1)
    return np.take_along_axis(points, last[:, None, :, None], 1)[:, 0] + [0, 0, borders.gap / 2]
