"""The body around the heart, in RAS mm from the centre of the left ventricle at rest.

The chest wall and the spine stay still when the heart moves, and the diaphragm moves further than it does. So no one
translation aligns two breath-holds' images, which is what misleads registration by intensity.
"""

from dataclasses import dataclass
from typing import Final

import numpy as np

from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.simulation.solids import Ripple, ellipsoid, paint, tube

_DIAPHRAGM_GAIN: Final = 1.6  # its displacement over the heart's
_MUSCLE, _FAT = 0.25, 1.7


@dataclass(frozen=True, eq=False)
class Thorax:
    """Chest wall, spine, lungs, liver and stomach.

    Attributes:
        centre: (3,) a point on the body's axis.
        half_width: Of the space inside the ribs.
        half_depth: The same from front to back.
        fat_mm: The thickness of the fat under the skin.
        vessels: The fine pattern in lungs and liver.
        organs: The coarse pattern of the abdomen.
    """

    centre: Floats
    half_width: float
    half_depth: float
    fat_mm: float
    vessels: Ripple
    organs: Ripple

    @classmethod
    def draw(cls, rng: np.random.Generator, apex: Floats) -> "Thorax":
        """A body whose chest wall lies just beyond the heart's ``apex`` (3,)."""
        half_width, half_depth = rng.uniform(125, 145), rng.uniform(88, 102)
        centre = np.array([rng.uniform(38, 48), max(apex[1], 30) + rng.uniform(25, 31) - half_depth, 0], np.float32)
        return cls(centre, half_width, half_depth, rng.uniform(6, 20), Ripple.draw(rng, 20, 12), Ripple.draw(rng, 70))

    def brightness(self, points: Floats, displacement: Floats) -> Floats:
        """At ``points`` (3, n), in a breath-hold that has moved the heart by ``displacement`` (3,)."""
        body = points - self.centre[:, None]
        chest = body - displacement.astype(np.float32)[:, None]
        belly = body - (_DIAPHRAGM_GAIN * displacement).astype(np.float32)[:, None]
        vessels, organs = self.vessels(chest), self.organs(belly)

        image = 0.04 + 0.3 * np.clip(vessels - 1.4, 0, 1)
        image = paint(image, ellipsoid(chest, (0, 5, 50), (30, 80, 110)) + 2 * organs, 0.55 + 0.2 * organs, 4)
        liver = ellipsoid(belly, (60, 5, -104), (100, 110, 92))
        diaphragm = np.minimum(liver, ellipsoid(belly, (-45, 5, -116), (100, 115, 86)))
        image = paint(image, diaphragm - 3, _MUSCLE, 4)
        image = paint(image, diaphragm, 0.6 + 0.25 * np.tanh(2 * organs + vessels), 4)
        image = paint(image, liver + 1, 0.38 + 0.4 * np.clip(self.vessels(belly) - 1.6, 0, 1), 4)
        stomach = ellipsoid(belly, (-62, 0, -82), (36, 44, 34)) + 3 * organs
        image = paint(paint(image, stomach, 0.2, 4), stomach + 3, 0.5 + 0.12 * vessels, 4)
        return self._with_chest_wall(image, body)

    def _with_chest_wall(self, image: Floats, body: Floats) -> Floats:
        back = -self.half_depth
        aorta = tube(body, [(-24, back + 44, -300), (-24, back + 44, 90)], 11)
        image = paint(paint(image, aorta - 2.5, _MUSCLE), aorta, 0.95)
        spine = tube(body, [(0, back + 20, -400), (0, back + 20, 400)], 19)
        image = paint(image, spine, 0.3 + 0.12 * np.sin(body[2] / 4.5), 3)

        across, through = np.abs(body[0]) / self.half_width, np.abs(body[1]) / self.half_depth
        depth = (np.cbrt(across * across * across + through * through * through) - 1) * self.half_depth
        ribs = np.hypot(depth - 6, 5 * np.sin((body[2] + 0.4 * body[1]) / 9) * 1.8) - 4.5
        image = paint(image, -depth, 0.7, 3)
        image = paint(image, 2.5 - depth, _MUSCLE, 3)
        image = paint(paint(image, ribs, 0.05), ribs + 2, 0.45)
        image = paint(image, 17 - depth, _FAT, 3)
        return paint(image, 17 + self.fat_mm - depth, 0.0, 3)
