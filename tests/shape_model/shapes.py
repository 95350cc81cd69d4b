"""Ventricles whose volumes are known in closed form."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.section import Section

POSE = np.eye(4)
POSE[:3, :3], POSE[:3, 3] = Rotation.from_rotvec([0.7, -1.1, 0.4]).as_matrix(), [-40, 25, 10]


def half_ellipsoid(radii=(24, 27, 80), wall=8, *, turn=0.0, gap=10, spacing=(1.2, 1.6), shifts=None):
    """Slices across half an ellipsoid whose base is centred on POSE's origin, with its apex along the third axis."""
    shape, sections = (round(130 / spacing[0]), round(120 / spacing[1])), []
    for index, depth in enumerate(np.arange(-gap / 2, radii[2] + wall + gap, gap)):
        grid = np.diag([*spacing, gap, 1.0])
        grid[:3, 3] = -63, -58, depth
        points = geometry.pixel_to_world(grid, np.moveaxis(np.indices(shape), 0, -1))
        points = (points + (0 if shifts is None else shifts[index])) @ Rotation.from_rotvec([0, 0, turn]).as_matrix()
        cavity, whole = (np.linalg.norm(points / np.add(radii, extra), axis=-1) < 1 for extra in (0, wall))
        labels = np.where(cavity, 1, 2 * whole) * (depth > 0)
        sections.append(Section("sa", torch.tensor(POSE @ grid), torch.tensor(labels[None], dtype=torch.uint8)))
    return sections


def half_ellipsoid_ml(radii):
    return 2 / 3 * np.pi * np.prod(radii) / 1000


def random_shifts(seed, sd_mm):
    return np.random.default_rng(seed).normal(0, sd_mm, (40, 3)) * [1, 1, 0]
