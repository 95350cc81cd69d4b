"""Finding a study's planes in other files, by where they lie."""

from collections.abc import Sequence
from typing import Final

import numpy as np

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.plane import Plane
from monai_cmr_moco.io.writers.shifts import PlaneShift

TOLERANCE_MM: Final = 0.1
OWN_FILES_TOLERANCE_MM: Final = 1.0
"""For the files of the study itself, which need not be told from corrected copies, and which other tools round."""


def find_plane(
    affine: Floats, shape: tuple[int, int] | None, planes: Sequence[PlaneShift], tolerance_mm: float = TOLERANCE_MM
) -> PlaneShift | None:
    """The plane that an image shows at its original position, if any.

    The image may be flipped, transposed, cropped or resampled within the plane. If it has the plane's own field of
    view, that must not have moved within the plane either. ``shape`` is None for what has no field of view.
    """
    misses = [_miss_mm(affine, shape, plane) for plane in planes]
    return planes[int(np.argmin(misses))] if min(misses) <= tolerance_mm else None


def has_field_of_view(affine: Floats, shape: tuple[int, int], plane: Plane) -> bool:
    """Whether an image has the plane's numbers of pixels and their spacings."""
    return np.allclose(_field_of_view(affine, shape), _field_of_view(plane.affine, plane.shape), rtol=1e-3)


def _miss_mm(affine: Floats, shape: tuple[int, int] | None, plane: PlaneShift) -> float:
    if not geometry.are_parallel(affine, plane.affine):
        return np.inf
    centre = _centre(plane.affine, plane.shape)
    if shape and has_field_of_view(affine, shape, plane):
        return float(np.linalg.norm(centre - _centre(affine, shape)))
    return float(abs((centre - affine[:3, 3]) @ geometry.plane_normal(affine)))


def _centre(affine: Floats, shape: tuple[int, int]) -> Floats:
    return geometry.pixel_to_world(affine, (np.array(shape) - 1) / 2)


def _field_of_view(affine: Floats, shape: tuple[int, int]) -> Floats:
    """The numbers of pixels and the spacings, whichever axis comes first."""
    return np.concatenate([np.sort(shape), np.sort(geometry.pixel_spacing(affine))])
