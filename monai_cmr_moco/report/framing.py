"""Where the ventricle lies, and which way up each plane is shown."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np

from monai_cmr_moco.core import anatomy, geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM
from monai_cmr_moco.core.section import Section

# To the patient's right and front; slightly askew, so that no stack's normal is likely to be parallel to it.
_USUAL_SEPTUM: Final = np.array([1.0, 0.8, 0.01])
_SMALLEST_SIZE_MM: Final = 50.0


@dataclass(frozen=True, eq=False)
class Framing:
    """The left ventricle's place, in RAS+ mm.

    Attributes:
        centre: (3,) halfway between base and apex.
        axes: (3, 3) unit vectors in rows: to the septum, to the anterior wall, and to the base.
        size_mm: Its length, or its width if that is larger.
    """

    centre: Floats
    axes: Floats
    size_mm: float

    @classmethod
    def of(cls, sections: Sequence[Section]) -> "Framing":
        up, septum = -anatomy.long_axis(sections), anatomy.septum_direction(sections)
        anterior = geometry.unit(np.cross(up, _USUAL_SEPTUM if septum is None else septum))
        points = np.concatenate(
            [anatomy.region(one, label)[0] for one in sections for label in (BLOOD_POOL, MYOCARDIUM)]
        )
        centre = np.median(points, axis=0)
        heights = (points - centre) @ up
        low, high = np.percentile(heights, [0.1, 99.9])
        radius = np.percentile(np.linalg.norm(points - centre - np.outer(heights, up), axis=1), 97)
        size = float(max(high - low, 2 * radius, _SMALLEST_SIZE_MM))
        return cls(centre + (low + high) / 2 * up, np.array([np.cross(anterior, up), anterior, up]), size)

    def directions(self, normal: Floats) -> Floats:
        """Unit vectors (2, 3) to the right and down, in which to show a plane with this ``normal``.

        A slice is seen from the apex, and any other plane with the base at the top. The septum lies on the left, or
        else the anterior wall.
        """
        septum, anterior, up = self.axes
        right = geometry.unit(np.cross(anterior if abs(normal @ up) > 0.8 else up, normal))
        return np.array([-right if right @ (2 * septum + anterior) > 0 else right, np.cross(right, normal)])

    def window(self, normal: Floats, point: Floats, width_mm: float, pixels: int) -> Floats:
        """The affine (4, 4) of a square image around the ventricle, on the plane through ``point``.

        It counts from the image's top left corner, not from the centre of a pixel.
        """
        steps = self.directions(normal) * width_mm / pixels
        centre = self.centre + (point - self.centre) @ normal * normal
        return np.vstack([np.column_stack([*steps, normal, centre - steps.sum(0) * pixels / 2]), [0, 0, 0, 1]])
