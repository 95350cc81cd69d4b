"""Where the short-axis labels put the left ventricle, and how other planes pass through it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM
from monai_cmr_moco.core.section import Section

_SMALLEST_CAVITY_MM2: Final = 50
_CLEAR_LEAD_MM: Final = 2


def _region(section: Section, label: int = BLOOD_POOL) -> tuple[Floats, float]:
    """The positions (pixels, 3) of a label in the section's first frame, and its area in mm²."""
    affine = section.affine.cpu().numpy()
    pixels = (section.labels[0] == label).nonzero().cpu().numpy()
    return geometry.pixel_to_world(affine, pixels), float(len(pixels) * geometry.pixel_spacing(affine).prod())


@dataclass(frozen=True, eq=False)
class Ventricle:
    """The cavity as a stack of discs.

    Attributes:
        centres: (discs, 3) in RAS+ mm.
        areas: (discs,) in mm².
    """

    centres: Floats
    areas: Floats

    @classmethod
    def of(cls, sections: Sequence[Section]) -> "Ventricle | None":
        """The ventricle in the short-axis sections, if they show one."""
        cavities = [_region(section) for section in sections if section.view == "sa"]
        discs = [(points.mean(axis=0), area) for points, area in cavities if area > _SMALLEST_CAVITY_MM2]
        return cls(*map(np.array, zip(*discs, strict=True))) if discs else None

    @property
    def centre(self) -> Floats:
        return np.average(self.centres, axis=0, weights=self.areas)

    @property
    def radius(self) -> float:
        return float(np.average(np.sqrt(self.areas / np.pi), weights=self.areas))

    def offset(self, affine: Floats) -> float:
        """How far a plane passes from the centre, in radii: 0 through the axis, 1 along the wall."""
        return float(abs((self.centre - affine[:3, 3]) @ geometry.plane_normal(affine))) / self.radius

    def towards_apex(self, likely: Floats, sections: Sequence[Section]) -> Floats:
        """``likely``, or its opposite if the labels plainly show the apex the other way."""
        regions = [(_region(section), _region(section, MYOCARDIUM)) for section in sections if section.view != "sa"]
        # The wall closes the apex and leaves the base open, so its centre is nearer the apex than the cavity's.
        leads = [
            (wall.mean(axis=0) - pool.mean(axis=0)) @ likely
            for (pool, pool_area), (wall, wall_area) in regions
            if min(pool_area, wall_area) > _SMALLEST_CAVITY_MM2
        ]
        if leads:
            return -likely if np.median(leads) < -_CLEAR_LEAD_MM else likely
        heights = self.centres @ likely
        if len(heights) < 4 or np.ptp(heights) < 1 or np.ptp(self.areas) < 1:
            return likely
        return -likely if np.corrcoef(heights, self.areas)[0, 1] > 0.7 else likely

    def is_shown_by(self, section: Section, axis: Floats) -> bool:
        """Whether a long-axis section's own cavity is this one: in the same place, and about as long."""
        points, area = _region(section)
        if area < _SMALLEST_CAVITY_MM2:
            return False
        miss = points.mean(axis=0) - self.centre
        is_near = np.linalg.norm(miss - (miss @ axis) * axis) < 1.25 * self.radius
        return bool(is_near and np.ptp(points @ axis) > 0.7 * np.ptp(self.centres @ axis))
