"""A slice of a label file as the labels of a plane."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.labels import BLOOD_POOL, MYOCARDIUM, RIGHT_VENTRICLE
from monai_cmr_moco.core.placement import sample_nearest
from monai_cmr_moco.core.plane import Plane
from monai_cmr_moco.io.volumes.labels import whole_numbers
from monai_cmr_moco.io.volumes.volume import Volume

_SAME_GRID_MM: Final = 0.25


@dataclass(frozen=True, eq=False)
class LabelCine:
    """One slice of a label file, with our values and on the grid of the plane that it lies in.

    Attributes:
        volume: The file.
        index: The slice's third index in it. A slice beyond a cropped file is blank.
        values: The file's values for the blood pool, the myocardium and, if it has one, the right ventricle.
        window: The plane's affine and shape, if its grid is not the file's.
        right: The same slice of a file that holds only the right ventricle.
    """

    volume: Volume
    index: int
    values: tuple[int, ...]
    window: tuple[Floats, tuple[int, int]] | None = None
    right: "LabelCine | None" = None

    @property
    def frame_count(self) -> int:
        return self.volume.shape[3]

    @property
    def is_in_file(self) -> bool:
        return 0 <= self.index < self.volume.shape[2]

    def read(self, frames: Sequence[int]) -> NDArray:
        labels = np.zeros((len(frames), *self.volume.shape[:2]), np.uint8)
        if self.is_in_file:
            stored = whole_numbers(self.volume.read(frames, self.index))
            labels = np.zeros_like(stored, np.uint8)
            for theirs, ours in zip(self.values, (BLOOD_POOL, MYOCARDIUM, RIGHT_VENTRICLE), strict=False):
                labels += (stored == theirs) * np.uint8(ours)
        if self.window:
            labels = sample_nearest(labels, geometry.slice_affine(self.volume.affine, self.index), *self.window)
        if self.right:
            labels[(labels == 0) & (self.right.read(frames) != 0)] = RIGHT_VENTRICLE
        return labels


def labels_on(plane: Plane, volume: Volume, values: tuple[int, ...]) -> LabelCine | None:
    """The file's labels on ``plane``, if its voxels are the plane's pixels, in any axis order and cut to any box."""
    pixels = np.array([[0, 0], [plane.shape[0] - 1, 0], [0, plane.shape[1] - 1]])
    corners = geometry.pixel_to_world(plane.affine, pixels)
    voxels = np.rint(np.linalg.solve(volume.affine[:3, :3], (corners - volume.affine[:3, 3]).T).T)
    if np.abs(voxels @ volume.affine[:3, :3].T + volume.affine[:3, 3] - corners).max() > _SAME_GRID_MM:
        return None
    sides = np.abs(voxels - voxels[0])
    if sides[:, 2].any() or not any(np.array_equal(sides[:, axes], pixels) for axes in ([0, 1], [1, 0])):
        return None
    is_own_grid = plane.shape == volume.shape[:2] and np.array_equal(voxels[:, :2], pixels)
    return LabelCine(volume, int(voxels[0, 2]), values, None if is_own_grid else (plane.affine, plane.shape))
