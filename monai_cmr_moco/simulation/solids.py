"""The shapes that the phantom is built from, as signed distances: negative inside, in mm.

Points are (3, n) float32, one row for each coordinate, which is the layout that NumPy is fastest on.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monai_cmr_moco.core.geometry import Floats, unit

Triple = Sequence[float | np.floating | Floats] | Floats


def ellipsoid(points: Floats, centre: Triple, radii: Triple) -> Floats:
    """The distance to an axis-aligned ellipsoid, exact on its surface and to first order near it."""
    level = slope = np.full(points.shape[1], 1e-12, np.float32)
    for coordinate, middle, radius in zip(points, centre, radii, strict=True):
        inverse = np.float32(1 / radius)
        squared = ((coordinate - np.float32(middle)) * inverse) ** 2
        level, slope = level + squared, slope + squared * inverse**2
    return (level - np.sqrt(level)) / np.sqrt(slope)


def tube(points: Floats, path: Sequence[Triple], radius: float) -> Floats:
    """The distance to a round-ended tube along the straight lines between the points of ``path``."""
    corners = np.asarray(path, np.float32)
    nearest = np.full(points.shape[1], np.inf, np.float32)
    for start, step in zip(corners[:-1], np.diff(corners, axis=0), strict=True):
        offset = points - start[:, None]
        offset -= step[:, None] * np.clip(step @ offset / (step @ step), 0, 1)
        nearest = np.minimum(nearest, np.einsum("in,in->n", offset, offset))
    return np.sqrt(nearest) - np.float32(radius)


def blob(points: Floats, centre: Triple, width: float) -> Floats:
    """A Gaussian weight: 1 at ``centre``, with a standard deviation of ``width``."""
    offset = points - np.asarray(centre, np.float32)[:, None]
    return np.exp(np.einsum("in,in->n", offset, offset) * np.float32(-0.5 / width**2))


def grid(low: Sequence[float], high: Sequence[float], step_mm: float) -> Floats:
    """The centres of the cubes that fill a box."""
    steps = (np.arange(start + step_mm / 2, stop, step_mm) for start, stop in zip(low, high, strict=True))
    return np.array(np.meshgrid(*steps), np.float32).reshape(3, -1)


def paint(image: Floats, distance: Floats, brightness: float | Floats, edge_mm: float = 2.0) -> Floats:
    """``image`` with a solid laid over it, whose border fades over ``edge_mm``."""
    return image + np.clip(0.5 - distance / np.float32(edge_mm), 0, 1) * (np.float32(brightness) - image)


@dataclass(frozen=True, eq=False)
class Ripple:
    """A smooth random function of space with a mean of 0 and a variance of 1: a sum of plane waves."""

    waves: Floats
    phases: Floats

    @classmethod
    def draw(cls, rng: np.random.Generator, wavelength_mm: float, count: int = 8) -> "Ripple":
        waves = unit(rng.normal(size=(count, 3))) * rng.uniform(0.6, 1.4, (count, 1)) * 2 * np.pi / wavelength_mm
        return cls(waves.astype(np.float32), rng.uniform(0, 2 * np.pi, (count, 1)).astype(np.float32))

    def __call__(self, points: Floats) -> Floats:
        return np.sin(self.waves @ points + self.phases).sum(axis=0) * np.float32(np.sqrt(2 / len(self.waves)))
