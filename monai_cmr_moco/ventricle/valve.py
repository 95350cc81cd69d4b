"""The valve plane in every frame, where the left ventricle ends."""

from dataclasses import dataclass
from typing import Final

import numpy as np

from monai_cmr_moco.alignment.contours import ENDOCARDIUM
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.ventricle.borders import Borders
from monai_cmr_moco.ventricle.smoothing import Beat


@dataclass(frozen=True)
class ValvePrior:
    """How well the planes show the valve plane."""

    hinge_error_mm: float = 2.0  # of where a long-axis view's wall ends
    fault_mm: float = 4.0  # a hinge this far off the plane counts half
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
    """The plane through the long-axis views' hinges or, without those, through the stack's rim."""
    rim = _rim_of_stack(borders)
    frames, sectors, _ = rim.shape
    centre, level = rim[..., :2].mean(axis=(0, 1)), np.median(rim[..., 2])
    points = np.concatenate([rim, borders.hinges.reshape(frames, -1, 3)], axis=1)
    design, heights = np.dstack([np.ones(points.shape[:2]), points[..., :2] - centre]), points[..., 2] - level
    # Labels often stop a slice short of the valves. So beside hinges the rim gives only the tilt, and in other frames
    # it is raised by as much as it falls short of them.
    seen = borders.has_hinges.any(axis=1)
    if seen.any():
        shortfalls = borders.hinges[..., 2].mean(axis=-1) - rim[..., 2].mean(axis=1, keepdims=True)
        heights[:, :sectors] += shortfalls[borders.has_hinges].mean()
    for values in (design, heights):
        values[seen, :sectors] -= values[seen, :sectors].mean(axis=1, keepdims=True)
    # The rim may be anywhere between two slices.
    of_rim = np.full((frames, sectors), 12 / borders.gap**2 / sectors)
    of_hinges = borders.has_hinges.repeat(2, axis=1) / VALVE.hinge_error_mm**2

    prior, trust = np.diag([1e-6, VALVE.tilt**-2, VALVE.tilt**-2]), np.ones_like(of_hinges)
    for _ in range(VALVE.passes):
        weighted = (design * np.hstack([of_rim, of_hinges * trust])[..., None]).swapaxes(1, 2)
        planes = beat.solve(weighted @ design, (weighted @ heights[..., None])[..., 0], prior)
        misses = heights - (design @ planes[..., None])[..., 0]
        trust = 1 / (1 + (misses[:, sectors:] / VALVE.fault_mm) ** 2)
    return Valve(centre, planes[:, 0] + level, planes[:, 1:])


def _rim_of_stack(borders: Borders) -> Floats:
    """(T, sectors, 3): in each direction, half a gap beyond the last slice with a wall there, as in Simpson's rule."""
    stack, sectors = borders.short_axis, 16
    points, walled = borders.points[:, stack, ENDOCARDIUM], borders.on_wall[:, stack, ENDOCARDIUM]
    spokes = points - borders.centroids[:, stack, None]
    directions = np.exp(2j * np.pi * np.arange(sectors) / sectors)
    bearings = np.exp(1j * np.arctan2(spokes[..., 1], spokes[..., 0]))
    nearest = (directions.conj()[:, None] * bearings[..., None, :]).real.argmax(axis=-1)
    points, walled = np.take_along_axis(points, nearest[..., None], 2), np.take_along_axis(walled, nearest, 2)
    last = (points[..., 2] + 1e3 * walled).argmax(axis=1)
    return np.take_along_axis(points, last[:, None, :, None], 1)[:, 0] + [0, 0, borders.gap / 2]
