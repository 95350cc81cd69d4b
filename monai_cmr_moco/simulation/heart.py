"""The whole heart as bSSFP shows it: bright blood and fat, dark muscle. The frame is the left ventricle's."""

from dataclasses import dataclass
from typing import Final

import numpy as np

from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.simulation.solids import Ripple, ellipsoid, grid, paint, tube
from monai_cmr_moco.simulation.ventricle import OUTFLOW_DEGREES, Disease, Ventricle, around

BLOOD: Final = 1.0
_THIN_WALL_MM: Final = 2.0
_ALONG_THE_AXIS: Final = np.array([[1], [1], [0.3]], np.float32)  # draws a pattern out into strands


@dataclass(frozen=True, eq=False)
class Heart:
    """Four chambers, the two great arteries and the fat around them.

    Attributes:
        ventricle: The left ventricle.
        right_size: The size of the right heart, relative to the usual.
        fat_mm: The mean thickness of the epicardial fat.
        muscle: The brightness of myocardium, relative to blood.
        trabeculae: The fine pattern of muscle along the ventricles' inner walls.
        patches: The coarse pattern of fat and of flow.
    """

    ventricle: Ventricle
    right_size: float
    fat_mm: float
    muscle: float
    trabeculae: Ripple
    patches: Ripple

    @classmethod
    def draw(cls, rng: np.random.Generator, disease: Disease | None = None) -> "Heart":
        return cls(
            ventricle=Ventricle.draw(rng, disease),
            right_size=rng.uniform(0.9, 1.1),
            fat_mm=rng.uniform(2, 4.5),
            muscle=rng.uniform(0.34, 0.46),
            trabeculae=Ripple.draw(rng, 11),
            patches=Ripple.draw(rng, 55),
        )

    def covers(self, points: Floats) -> np.ndarray:
        """Which of ``points`` (3, n) the heart may touch, in any phase and within a slice's thickness."""
        return np.minimum.reduce([self.ventricle.borders(points).epicardium, *self._other_cavities(points, 0)]) < 20

    def in_right_ventricle(self, points: Floats, contraction: float = 0.0) -> np.ndarray:
        """Which of ``points`` (3, n) lie in the right ventricle's cavity, with its trabeculae and its outflow tract."""
        inside, outside, _ = self.ventricle.borders(points, contraction)
        right, *others = self._other_cavities(points, contraction)
        return (right < 0) & (np.minimum.reduce([inside, outside, *others]) > 0)

    def right_volume_ml(self, contraction: float = 0.0, step_mm: float = 2.0) -> float:
        """Of that cavity, counted on a grid."""
        points = grid((-30, -65, -self.ventricle.length - 10), (100, 70, 15), step_mm)
        return float(self.in_right_ventricle(points, contraction).sum() * step_mm**3 / 1000)

    def painted(self, background: Floats, points: Floats, contraction: float) -> Floats:
        """The brightness at ``points`` (3, n), with the heart laid over ``background`` (n,)."""
        inside, outside, base = self.ventricle.borders(points, contraction)
        left = np.maximum(outside, base)
        right, *others = cavities = self._other_cavities(points, contraction)
        patches, trabeculae = self.patches(points), self.trabeculae(points * _ALONG_THE_AXIS)
        blood = BLOOD + 0.05 * patches + 0.025 * trabeculae
        apical = np.clip(-points[2] / np.float32(self.ventricle.length), 0, 1)

        surface = np.minimum(left, np.minimum.reduce(cavities) - _THIN_WALL_MM)
        fat = surface - np.maximum(self.fat_mm * (0.6 + 1.5 * apical**4) + 2 * patches, 0)
        image = paint(background, fat - 1, 0.6 * self.muscle)  # the pericardium
        image = paint(image, fat, 0.95)
        image = paint(image, surface - 0.6, 0.5 * self.muscle)  # fat and water cancel where they share a voxel
        image = paint(image, surface + 0.8, self.muscle)
        image = paint(image, right + 2.5 * apical * (1 + trabeculae), 0.92 * blood)
        for cavity in others:
            image = paint(paint(image, cavity - 1.2, 1.4 * self.muscle), cavity, 0.95 * blood)
        image = paint(image, left + 0.4, self.muscle * (1 + 0.05 * trabeculae))
        # The cavity opens into the atrium and the aorta, so that no wall closes it at the base.
        cavity = np.maximum(inside + 0.7 * apical * trabeculae, base - 7)
        strands = np.clip(1 + inside / 9, 0, 1) * np.minimum(2 * apical, 1) * np.clip(0.2 + 0.13 * trabeculae, 0, 1)
        image = paint(image, cavity, blood * (1 - strands), edge_mm=3.0)
        image = paint(image, np.maximum(np.abs(base - 1), inside) + 0.2, 0.4)  # the valves
        return paint(image, self.ventricle.papillary_muscles(points, contraction), 1.2 * self.muscle)

    def _other_cavities(self, points: Floats, contraction: float) -> list[Floats]:
        """The right ventricle, the pulmonary trunk, the two atria and the aorta, each in front of the last."""
        left, size = self.ventricle, self.right_size
        base, septum = -left.descent(contraction), left.radius + left.wall
        emptied, filled = 1 - 0.2 * contraction, 1 + 0.15 * contraction
        radii = (36 * size * emptied, 39 * size * emptied, 0.72 * left.length + 0.7 * base)
        right = ellipsoid(points, around(-14, septum - 4, base - 14), radii)
        atrium = 0.9 * left.radius * filled
        infundibulum = [around(15, septum + 10, base - 28), around(52, septum + 15, base - 2)]
        trunk = [infundibulum[1], around(85, septum + 12, 24), around(130, septum + 4, 48)]
        root = left.outflow(contraction)[1]
        aorta = [root, around(OUTFLOW_DEGREES, septum + 2, base + 32), around(50, septum + 16, 66)]
        return [
            np.minimum(np.maximum(right, points[2] - np.float32(base + 2)), tube(points, infundibulum, 12 * emptied)),
            tube(points, trunk, 11.5),
            ellipsoid(
                points, around(-36, septum + 14, 19 + base / 2), (21 * size * filled, 22 * filled, 23 - base / 2)
            ),
            ellipsoid(points, around(215, 4, 17 + base / 2), (atrium, 1.1 * atrium, 27 - base / 2)),
            tube(points, aorta, 13),
        ]
