"""Where the ventricle lies, and from which side a plane is looked at."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM
from monai_cmr_moco.core.section import Section


@dataclass(frozen=True, eq=False)
class Framing:
    """The left ventricle's ``centre`` in RAS+ mm, the stack's normal ``up`` to the base, and its larger extent."""

    centre: Floats
    up: Floats
    size_mm: float

    @classmethod
    def of(cls, sections: Sequence[Section]) -> "Framing":
        normal = geometry.plane_normal(next(one.affine.numpy() for one in sections if one.view == "sa"))
        pool, wall = (np.concatenate([_points(one, label) for one in sections]) for label in (BLOOD_POOL, MYOCARDIUM))
        points = np.concatenate([pool, wall])
        # Myocardium closes the apex and not the base, so the blood pool's centre lies nearer the base.
        up = -normal if (pool - points.mean(0)).sum(0) @ normal < 0 else normal
        centre = np.median(points, axis=0)
        heights = (points - centre) @ up
        low, high = np.percentile(heights, [0.1, 99.9])
        radius = np.percentile(np.linalg.norm(points - centre - np.outer(heights, up), axis=1), 97)
        return cls(centre + (low + high) / 2 * up, up, float(max(high - low, 2 * radius)))


def _points(section: Section, label: int) -> Floats:
    return geometry.pixel_to_world(section.affine.numpy(), (section.labels[0] == label).nonzero().numpy())
