"""One ventricle's endocardium and epicardium, placed in the scanner."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyval
from numpy.typing import NDArray

from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.mesh import Mesh, tube_faces
from monai_cmr_moco.ventricle.shape_model.model import RING_DEPTHS, RINGS
from monai_cmr_moco.ventricle.shape_model.outline import ANGLES, RAYS


@dataclass(frozen=True, eq=False)
class Surfaces:
    """Rings of radii along a gently curved centre line.

    Attributes:
        axes: (3, 3) whose rows are the ventricle's frame in RAS; the third points to the apex.
        base: Where both surfaces start along that axis.
        tips: (2,) where the endocardium and the epicardium end.
        centre_line: (3, 2) polynomial coefficients of the first two coordinates, in the distance from the base.
        radii: (2, RINGS, ANGLES) in mm.
    """

    axes: Floats
    base: float
    tips: Floats
    centre_line: Floats
    radii: Floats

    @property
    def volumes_ml(self) -> Floats:
        """(2,) inside each surface, up to the base."""
        near, far = self.radii[:, :-1], self.radii[:, 1:]
        areas = np.pi * np.mean(near**2 + near * far + far**2, axis=2) / 3
        return areas @ np.diff(RING_DEPTHS) * (self.tips - self.base) / 1000

    def in_wall(self, points: Floats) -> NDArray[np.bool_]:
        """Which of ``points`` (n, 3), in RAS mm, lie in the myocardium."""
        local = points @ self.axes.T
        along = local[:, 2] - self.base
        x, y = local[:, :2].T - polyval(along, self.centre_line)
        ray, between_rays = np.divmod(np.arctan2(y, x) * ANGLES / (2 * np.pi), 1)
        rays = (ray.astype(int) + np.array([[0], [1]])) % ANGLES

        inside = []
        for radii, tip in zip(self.radii, self.tips, strict=True):
            position = np.interp(along / (tip - self.base), RING_DEPTHS, np.arange(RINGS))
            ring = np.minimum(position.astype(int), RINGS - 2)
            left, right = radii[ring, rays] + (position - ring) * (radii[ring + 1, rays] - radii[ring, rays])
            inside.append(np.hypot(x, y) < left + between_rays * (right - left))
        return inside[1] & ~inside[0] & (along >= 0)

    def mesh(self) -> Mesh:
        """The closed surface of the myocardium: endocardium, epicardium and the rim between them at the base."""
        along = RING_DEPTHS * (self.tips[:, None] - self.base)
        rings = np.empty((2, RINGS, ANGLES, 3))
        rings[..., :2] = np.moveaxis(polyval(along, self.centre_line), 0, -1)[:, :, None] + self.radii[..., None] * RAYS
        rings[..., 2] = self.base + along[..., None]

        # The last ring is a single point. The path runs from the inner tip up to the rim, and down to the outer tip.
        count = (RINGS - 1) * ANGLES + 1
        numbers = np.minimum(np.arange(RINGS * ANGLES), count - 1).reshape(RINGS, ANGLES)
        faces = tube_faces(np.vstack([numbers[::-1], numbers + count]))
        vertices = rings.reshape(2, -1, 3)[:, :count].reshape(-1, 3) @ self.axes
        return Mesh(vertices, faces, {"epicardial": np.repeat([0, 1], count)})
