"""A beating half ellipsoid, whose volumes, thickness and strains are known in closed form."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.section import Section
from tests.shape_model.shapes import POSE

VIEW_DEGREES = {"2ch": 90, "3ch": 30, "4ch": -30}
RADIUS, LENGTH, WALL = 26, 84, 8
SHRINKAGE = 0.25


def beat(count, start=0):
    """Contractions from 0 to 1 and back."""
    return tuple(np.sin(np.pi * (np.arange(count) + start) / count) ** 2)


@dataclass(frozen=True)
class Phantom:
    """In its own frame, the epicardial apex stays at the origin, z points to the base and x to the septum.

    The cavity shrinks alike in all directions, and the myocardium keeps its volume unless it is ``swelling``.
    """

    contractions: tuple[float, ...] = (0.0,)
    scale: float = 1.0
    pose: np.ndarray = field(default_factory=POSE.copy)
    swelling: float = 0.0

    def semi_axes(self, contraction):
        """(2, 3) of the endocardium and the epicardium, before scaling."""
        rest = np.array([RADIUS, RADIUS, LENGTH], float)
        inner = rest * (1 - SHRINKAGE * contraction)
        muscle = (np.prod(rest + WALL) - np.prod(rest)) * (1 + self.swelling * contraction)
        walls = np.linspace(0, 30, 3001)
        return np.stack([inner, inner + np.interp(muscle, np.prod(inner + walls[:, None], 1) - np.prod(inner), walls)])

    @property
    def volumes_ml(self):
        """(2, frames) inside each wall."""
        return np.transpose([self.semi_axes(c).prod(axis=1) for c in self.contractions]) * self.scale**3 * np.pi / 1500

    def local(self, points):
        return (points - self.pose[:3, 3]) @ self.pose[:3, :3] / self.scale

    def sections(self, views=tuple(VIEW_DEGREES), right_ventricle=True):
        """Eleven slices from the base to the apex, the first and the last beyond the ventricle, and then the views."""
        planes = [("sa", np.eye(3), [-60, -55, height]) for height in range(97, -4, -10)]
        for view in views:
            axes = Rotation.from_euler("xz", [90, VIEW_DEGREES[view]], degrees=True).as_matrix()
            planes.append((view, axes, axes @ [-60, -12, 0]))
        return [self._section(*plane, right_ventricle) for plane in planes]

    def _section(self, view, axes, origin, right_ventricle):
        grid = np.eye(4)
        grid[:3] = np.column_stack([axes * [1.5, 1.25, 10], origin])
        points = geometry.pixel_to_world(grid, np.moveaxis(np.indices((84, 92)), 0, -1))
        right = (np.hypot(points[..., 0] - 28, points[..., 1]) < 30) & (points[..., 2] > 30) & (view == "sa")
        frames = []
        for contraction in self.contractions:
            semi_axes = self.semi_axes(contraction)
            below_base = points - [0, 0, semi_axes[1, 2]]
            cavity, whole = (np.linalg.norm(below_base / each, axis=-1) < 1 for each in semi_axes)
            beside = right & right_ventricle & (points[..., 0] < 58 - 20 * contraction)
            frames.append(np.select([cavity, whole, beside], [1, 2, 3]) * (below_base[..., 2] < 0))
        grid[:3] *= self.scale
        return Section(view, torch.tensor(self.pose @ grid), torch.tensor(np.array(frames), dtype=torch.uint8))


def relabelled(sections, change):
    return [replace(section, labels=change(section.labels.clone())) for section in sections]


def codes(ventricle, severity=None):
    return {notice.code for notice in ventricle.notices if severity in (None, notice.severity)}
