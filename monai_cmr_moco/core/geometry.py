"""Pure functions of image planes.

A plane's ``affine`` is (4, 4) and maps the centre of pixel ``(i, j, 0)`` to RAS+ millimetres. Its third column only
says which side is "up": it may be sheared or left-handed, so the normal comes from the first two.
"""

from collections.abc import Sequence
from typing import Final

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.floating]

LPS_TO_RAS: Final = np.diag([-1.0, -1.0, 1.0, 1.0])

PARALLEL_DEGREES: Final = 1.0
"""Planes of one prescription differ by less, however coarsely their headers round."""
SAME_VIEW_DEGREES: Final = 10.0
"""A view that is planned again differs by less; two different views differ by more."""
PERPENDICULAR_DEGREES: Final = 75.0
"""A long-axis view is planned at a steeper angle to the stack."""
SAME_PLANE_MM: Final = 1.0
"""Neighbouring slices are further apart."""


def unit(vectors: ArrayLike) -> Floats:
    """``vectors`` (..., 3) scaled to length 1."""
    vectors = np.asarray(vectors, dtype=float)
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def plane_normal(affine: Floats) -> Floats:
    """The unit normal (3,), on the side that the third column points to."""
    (ax, bx), (ay, by), (az, bz) = affine[:3, :2].tolist()
    normal = unit([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx])  # A tenth of the time of np.cross.
    return -normal if normal @ affine[:3, 2] < 0 else normal


def angle_between(a: Floats, b: Floats) -> float:
    """The angle between the planes of two affines, from 0 to 90 degrees."""
    return float(np.degrees(np.arccos(min(abs(float(plane_normal(a) @ plane_normal(b))), 1.0))))


def are_parallel(a: Floats, b: Floats) -> bool:
    """Whether the planes of two affines are parallel, as the slices of one stack are."""
    return angle_between(a, b) < PARALLEL_DEGREES


def are_nearly_parallel(a: Floats, b: Floats) -> bool:
    """Whether the planes of two affines may be of one view that was planned twice."""
    return angle_between(a, b) < SAME_VIEW_DEGREES


def are_perpendicular(a: Floats, b: Floats) -> bool:
    """Whether the planes of two affines cross as a long-axis view crosses a short-axis slice."""
    return angle_between(a, b) > PERPENDICULAR_DEGREES


def distance_if_parallel(point: Floats, normal: Floats, other_point: Floats, other_normal: Floats) -> Floats:
    """The mm between two planes, or infinity unless they are parallel. The vectors (..., 3) broadcast."""
    distance = np.abs(((point - other_point) * normal).sum(-1))
    return np.where(np.abs((normal * other_normal).sum(-1)) > np.cos(np.radians(PARALLEL_DEGREES)), distance, np.inf)


def are_same_plane(a: Floats, b: Floats) -> bool:
    """Whether two affines were prescribed in the same plane, whatever their grids within it."""
    return bool(distance_if_parallel(a[:3, 3], plane_normal(a), b[:3, 3], plane_normal(b)) < SAME_PLANE_MM)


def holds_stack(affines: Sequence[Floats]) -> bool:
    """Whether three of the planes are parallel, and each at a place of its own."""
    normals = np.array([plane_normal(affine) for affine in affines])
    origins = np.array([affine[:3, 3] for affine in affines])
    for normal in normals:
        heights = np.sort(origins[np.abs(normals @ normal) > np.cos(np.radians(PARALLEL_DEGREES))] @ normal)
        if np.count_nonzero(np.diff(heights) > SAME_PLANE_MM / 2) > 1:
            return True
    return False


def pixel_spacing(affine: Floats) -> Floats:
    """The distance (2,) in mm between pixel centres along the first two axes."""
    return np.linalg.norm(affine[:3, :2], axis=0)


def pixel_to_world(affine: Floats, pixels: ArrayLike) -> Floats:
    """The positions (..., 3) of ``pixels`` (..., 2)."""
    return np.asarray(pixels) @ affine[:3, :2].T + affine[:3, 3]


def vector_to_pixels(affine: Floats, vectors: ArrayLike) -> Floats:
    """The in-plane part of ``vectors`` (..., 3), in pixels (..., 2)."""
    axes = affine[:3, :2]
    return np.asarray(vectors) @ axes @ np.linalg.inv(axes.T @ axes)  # A fifth of the time of np.linalg.pinv.


def world_to_pixel(affine: Floats, points: ArrayLike) -> Floats:
    """The pixel coordinates (..., 2) of ``points`` (..., 3), projected along the normal onto the plane."""
    return vector_to_pixels(affine, np.asarray(points) - affine[:3, 3])


def transformed(affine: Floats, points: ArrayLike) -> Floats:
    """``points`` (..., 3) through ``affine`` (4, 4)."""
    return np.asarray(points) @ affine[:3, :3].T + affine[:3, 3]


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


def upright_stack(affines: Sequence[Floats], tolerance_mm: float = 0.05) -> Floats | None:
    """The grid whose slices lie in these planes, each straight above the last; None if they are not evenly spaced.

    ITK has no sheared grids, so slices that are offset within their planes are brought over their mean position.
    """
    if len(affines) == 1:
        return affines[0]
    normal = plane_normal(affines[0])
    origins = np.array([affine[:3, 3] for affine in affines])
    sideways = origins - np.outer(origins @ normal, normal)
    sideways -= sideways.mean(0)
    stack = stack_affine(list(affines), tolerance_mm)
    if stack is None or np.linalg.norm(sideways, axis=1).max() > tolerance_mm:
        upright = [translated(affine, -offset) for affine, offset in zip(affines, sideways, strict=True)]
        stack = stack_affine(upright, tolerance_mm)
    return stack if stack is not None and abs(stack[:3, 2] @ normal) > tolerance_mm else None
