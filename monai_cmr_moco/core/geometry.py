"""Pure functions of image planes.

A plane's ``affine`` is (4, 4) and maps the centre of pixel ``(i, j, 0)`` to RAS+ millimetres. Its third column only
says which side is "up": it may be sheared or left-handed, so the normal comes from the first two.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating]


def unit(vectors: ArrayLike) -> Floats:
    """``vectors`` (..., 3) scaled to length 1."""
    vectors = np.asarray(vectors, dtype=float)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def plane_normal(affine: Floats) -> Floats:
    """The unit normal (3,), on the side that the third column points to."""
    normal = unit(np.cross(affine[:3, 0], affine[:3, 1]))
    return -normal if normal @ affine[:3, 2] < 0 else normal


def pixel_spacing(affine: Floats) -> Floats:
    """The distance (2,) in mm between pixel centres along the first two axes."""
    return np.linalg.norm(affine[:3, :2], axis=0)


def pixel_to_world(affine: Floats, pixels: ArrayLike) -> Floats:
    """The positions (..., 3) of ``pixels`` (..., 2)."""
    return np.asarray(pixels) @ affine[:3, :2].T + affine[:3, 3]


def vector_to_pixels(affine: Floats, vectors: ArrayLike) -> Floats:
    """The in-plane part of ``vectors`` (..., 3), in pixels (..., 2)."""
    return np.asarray(vectors) @ np.linalg.pinv(affine[:3, :2]).T


def world_to_pixel(affine: Floats, points: ArrayLike) -> Floats:
    """The pixel coordinates (..., 2) of ``points`` (..., 3), projected along the normal onto the plane."""
    return vector_to_pixels(affine, np.asarray(points) - affine[:3, 3])


def translated(affine: Floats, shift: ArrayLike) -> Floats:
    """A copy of ``affine`` moved by ``shift`` (3,), in RAS mm."""
    moved = np.array(affine, dtype=float)
    moved[:3, 3] += np.asarray(shift)
    return moved


def slice_affine(stack_affine: Floats, index: int) -> Floats:
    """The affine of the plane at a stack's third ``index``."""
    return translated(stack_affine, index * stack_affine[:3, 2])


def stack_affine(affines: list[Floats], tolerance_mm: float = 0.05) -> Floats | None:
    """The one affine that holds these planes as slices 0, 1, ..., or None if they are not an even stack."""
    stack = np.array(affines[0], dtype=float)
    if len(affines) > 1:
        stack[:3, 2] = (affines[-1][:3, 3] - affines[0][:3, 3]) / (len(affines) - 1)
    corners = [[0, 0], [256, 0], [0, 256]]
    for index, affine in enumerate(affines):
        miss = pixel_to_world(slice_affine(stack, index), corners) - pixel_to_world(affine, corners)
        if np.linalg.norm(miss, axis=1).max() > tolerance_mm:
            return None
    return stack
