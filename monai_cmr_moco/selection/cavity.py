"""Where the short-axis labels put the left ventricle's cavity, and how other planes pass through it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from monai_cmr_moco.core.anatomy import SMALLEST_REGION_MM2, region
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.plane import Plane

if TYPE_CHECKING:
    from monai_cmr_moco.core.section import Section


@dataclass(frozen=True, eq=False)
class Cavity:
    """The cavity as a stack of discs.

    Attributes:
        centres: (discs, 3) in RAS+ mm.
        areas: (discs,) in mm².
    """

    centres: Floats
    areas: Floats

    @classmethod
    def of(cls, sections: Sequence["Section"]) -> "Cavity | None":
        """The cavity in the short-axis sections, if they show one."""
        regions = [region(section) for section in sections if section.view == "sa"]
        discs = [(points.mean(axis=0), area) for points, area in regions if area > SMALLEST_REGION_MM2]
        return cls(*map(np.array, zip(*discs, strict=True))) if discs else None

    @property
    def centre(self) -> Floats:
        return np.average(self.centres, axis=0, weights=self.areas)

    @property
    def radius(self) -> float:
        return float(np.average(np.sqrt(self.areas / np.pi), weights=self.areas))

    def offset(self, plane: Plane) -> float:
        """How far a plane passes from the centre, in radii: 0 through the axis, 1 along the endocardium."""
        return float(abs((self.centre - plane.centre) @ plane.normal)) / self.radius

    def is_shown_by(self, section: "Section", axis: Floats) -> bool:
        """Whether a long-axis section's own cavity is this one: in the same place, and about as long."""
        points, area = region(section)
        if area < SMALLEST_REGION_MM2:
            return False
        miss = points.mean(axis=0) - self.centre
        is_near = np.linalg.norm(miss - (miss @ axis) * axis) < 1.25 * self.radius
        return bool(is_near and np.ptp(points @ axis) > 0.7 * np.ptp(self.centres @ axis))
