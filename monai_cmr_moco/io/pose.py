"""DICOM's way of placing a plane, which biv-me shares, as an affine."""

from collections.abc import Sequence

import numpy as np

from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.io.storage import LPS_TO_RAS


def pose_affine(
    position: Sequence[float], orientation: Sequence[float], spacing: Sequence[float], thickness: float = 1.0
) -> Floats | None:
    """The affine from (column, row) to RAS+ mm, or None if the values are missing or place no plane.

    Args:
        position: ImagePositionPatient, the centre of the first pixel in LPS mm.
        orientation: ImageOrientationPatient. Rounded direction cosines become the nearest orthonormal pair.
        spacing: PixelSpacing: between rows, then between columns.
        thickness: The length of the third column.
    """
    if (len(position), len(orientation), len(spacing)) != (3, 6, 2) or not all(0.05 <= step <= 50 for step in spacing):
        return None
    if not all(abs(value) < 1e5 for value in (*position, *orientation)):
        return None
    left, stretch, right = np.linalg.svd(np.reshape(orientation, (2, 3)).T, full_matrices=False)
    if np.abs(stretch - 1).max() > 0.05:
        return None
    along_row, along_column = (left @ right).T
    affine = np.eye(4)
    affine[:3] = np.column_stack(
        [along_row * spacing[1], along_column * spacing[0], np.cross(along_row, along_column) * thickness, position]
    )
    return LPS_TO_RAS @ affine
