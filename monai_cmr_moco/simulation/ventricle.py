"""A beating left ventricle, healthy or diseased.

Its frame is right-handed, in mm, with the origin in the mitral valve at end-diastole: x points to the septum, y to
the anterior wall, and z away from the apex. Angles about the long axis run from x to y.
"""

from dataclasses import dataclass
from typing import Final, Literal, NamedTuple, get_args

import numpy as np

from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.simulation.solids import Ripple, blob, ellipsoid, grid, tube

Disease = Literal["hypertrophy", "dilatation", "aneurysm"]
DISEASES: Final[tuple[Disease, ...]] = get_args(Disease)

OUTFLOW_DEGREES: Final = 25.0
_WIDEST_AT: Final = 0.3  # of the way from base to apex


def around(degrees: float, distance: float, z: float) -> tuple[float, float, float]:
    """The point at this angle about the long axis, this far from it and at this height."""
    return distance * np.cos(np.radians(degrees)), distance * np.sin(np.radians(degrees)), z


class Borders(NamedTuple):
    """How far each point lies outside the ventricle's three borders, in mm."""

    endocardium: Floats
    epicardium: Floats
    base: Floats


@dataclass(frozen=True, eq=False)
class Ventricle:
    """The ventricle's measures at end-diastole, and how it contracts.

    Attributes:
        length: Of the cavity, from the mitral valve to the apex.
        radius: Of the cavity, where it is widest.
        wall: The wall's thickness there.
        ovality: The cavity's extent along y, over that along x.
        squeeze: The share of its radius that the cavity loses by end-systole.
        bend: (2,) how far the apex lies off the long axis.
        base_slope: (2,) the rise of the valve plane along x and y.
        septal_bulge: The extra thickness of the basal septum.
        aneurysm: Where a thin, still patch of wall bulges out, if one does.
        unevenness: The departure of the two surfaces from their ideal shape.
    """

    length: float
    radius: float
    wall: float
    ovality: float
    squeeze: float
    bend: Floats
    base_slope: Floats
    septal_bulge: float
    aneurysm: tuple[float, float, float] | None
    unevenness: tuple[Ripple, Ripple]

    @classmethod
    def draw(cls, rng: np.random.Generator, disease: Disease | None = None) -> "Ventricle":
        size = rng.uniform(0.9, 1.1)
        length, radius = size * rng.uniform(82, 92), size * rng.uniform(23, 27)
        wall, squeeze, bulge = rng.uniform(7.5, 9.5), rng.uniform(0.27, 0.35), rng.uniform(0, 1.5)
        severity, angle, height = rng.uniform(0.7, 1), rng.uniform(60, 300), rng.uniform(0.5, 0.75)
        if disease == "hypertrophy":
            radius, wall, bulge = radius * 0.88, wall + 7 * severity, 9 * severity
        elif disease == "dilatation":
            length, radius, wall, squeeze = length * 1.08, radius * (1 + 0.45 * severity), wall * 0.9, squeeze / 3
        return cls(
            length=length,
            radius=radius,
            wall=wall,
            ovality=rng.uniform(1.0, 1.12),
            squeeze=squeeze,
            bend=rng.normal(0, 2.5, 2).astype(np.float32),
            base_slope=rng.normal(0, 0.06, 2).astype(np.float32),
            septal_bulge=bulge,
            aneurysm=around(angle, 1.25 * radius, -height * length) if disease == "aneurysm" else None,
            unevenness=(Ripple.draw(rng, 70), Ripple.draw(rng, 45)),
        )

    @property
    def centre(self) -> Floats:
        return np.array([0, 0, -self.length / 2])

    def descent(self, contraction: float) -> float:
        """How far the valves have moved toward the apex, which stays where it is."""
        return 0.45 * self.squeeze * self.length * contraction

    def outflow(self, contraction: float) -> list[tuple[float, float, float]]:
        """The centre line from inside the cavity to the aortic valve."""
        base, reach = -self.descent(contraction), self.radius * (1 - 0.4 * self.squeeze * contraction)
        return [around(OUTFLOW_DEGREES, 0.15 * reach, base - 16), around(OUTFLOW_DEGREES, 0.75 * reach, base + 9)]

    def borders(self, points: Floats, contraction: float = 0.0) -> Borders:
        """The borders at ``points`` (3, n), with ``contraction`` from 0 at end-diastole to 1 at end-systole."""
        straight = points.copy()
        straight[:2] -= self.bend[:, None] * (points[2] / np.float32(self.length)) ** 2
        scar = np.float32(0) if self.aneurysm is None else blob(points, self.aneurysm, 15)

        descent = self.descent(contraction)
        length = self.length - descent
        radius = self.radius * (1 - self.squeeze * contraction * (1 - scar))
        # Muscle keeps its volume, so the wall thickens as the cavity narrows and shortens.
        ring = ((self.radius + self.wall) ** 2 - self.radius**2) * self.length / length
        outer = np.sqrt(radius**2 + ring)
        widest = (0, 0, -descent - _WIDEST_AT * length)
        reach = np.where(points[2] < widest[2], np.float32((1 - _WIDEST_AT) * length), np.float32(0.62 * length))
        tip = np.where(points[2] < widest[2], np.float32(0.7 * self.wall), np.float32(-0.5 * self.wall))
        inside = ellipsoid(straight, widest, (radius, radius * self.ovality, reach))
        outside = ellipsoid(straight, widest, (outer, outer + radius * (self.ovality - 1), reach + tip))

        warp = 0.9 * self.unevenness[0](points)
        septum = np.float32(self.septal_bulge) * blob(points, around(0, self.radius, -0.35 * self.length), 18)
        inside += warp + 0.4 * self.unevenness[1](points) + 0.5 * septum - 14 * scar
        outside += warp - 0.5 * septum - np.float32(14 - 0.5 * self.wall) * scar
        inside = np.minimum(inside, tube(points, self.outflow(contraction), 10))
        return Borders(inside, outside, points[2] + np.float32(descent) - self.base_slope @ points[:2])

    def volumes_ml(self, contraction: float = 0.0, step_mm: float = 1.5) -> tuple[float, float]:
        """Of the cavity and of the myocardium, counted on a grid."""
        points = grid((-75, -75, -self.length - 25), (75, 75, 15), step_mm)
        cavity, whole, below_valve = np.array(self.borders(points, contraction)) < 0
        cell_ml = step_mm**3 / 1000
        return float(np.sum(cavity & below_valve) * cell_ml), float(np.sum(whole & ~cavity & below_valve) * cell_ml)

    def papillary_muscles(self, points: Floats, contraction: float) -> Floats:
        """The distance to the nearer of the two, which the labels count as blood pool."""
        base, radius = -self.descent(contraction), self.radius * (1 - self.squeeze * contraction)
        length = self.length + base
        muscles = [
            [around(angle, 0.8 * radius, base - 0.68 * length), around(angle, 0.66 * radius, base - 0.36 * length)]
            for angle in (118, 250)
        ]
        return np.minimum(*(tube(points, path, 0.5 * self.wall**0.5 + 2.4 + contraction) for path in muscles))
