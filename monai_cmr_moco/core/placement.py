"""How a plane's shift is shared between the affine of its file or tensor, and the pixels in it.

One plane holds its whole shift in its affine. A stack has one affine for all its slices, so their pixels move within
their planes, and what a slice moves through its plane, apart from the others, is lost.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.plane import Plane
from monai_cmr_moco.core.views import View


@dataclass(frozen=True, eq=False)
class Placement:
    """Where the slices of a file or tensor go.

    Attributes:
        affine: (4, 4), from voxel ``(i, j, k)`` of the corrected grid to RAS+ mm.
        offsets: (Z, 2), how far each slice's pixels move on that grid, in pixels.
    """

    affine: Floats
    offsets: Floats

    @classmethod
    def onto(cls, grid: Floats, affines: Sequence[Floats], shifts: ArrayLike = 0.0) -> "Placement":
        """The slices with these ``affines``, moved by ``shifts`` (Z, 3) in RAS mm, as nearly as ``grid`` holds them."""
        targets = np.array([affine[:3, 3] for affine in affines]) + np.asarray(shifts)
        offsets = geometry.world_to_pixel(grid, targets - np.outer(range(len(affines)), grid[:3, 2]))
        return cls(grid, offsets.round(6))

    @classmethod
    def upright(cls, affines: Sequence[Floats], shifts: ArrayLike = 0.0, carried: ArrayLike = 0.0) -> "Placement":
        """:meth:`onto` the upright grid of an even stack, which is itself moved by ``carried`` (3,)."""
        grid = geometry.upright_stack(affines)
        assert grid is not None, "the planes are not one stack"
        return cls.onto(geometry.translated(grid, carried), affines, shifts)

    @classmethod
    def unmoved(cls, grid: Floats, depth: int = 1) -> "Placement":
        return cls(grid, np.zeros((depth, 2)))


def shift_of_grid(view: View, shifts: ArrayLike, is_stack: bool) -> Floats:
    """The part (3,) of some planes' ``shifts`` that their one affine takes. A short-axis stack keeps its grid."""
    return np.zeros(3) if view == "sa" and is_stack else np.mean(np.asarray(shifts), axis=0)


def is_one_stack(planes: Sequence[Plane]) -> bool:
    """Whether moving these planes' pixels within them can put them, in this order, on one grid."""
    alike = len({(plane.shape, plane.frame_count) for plane in planes}) == 1
    return alike and geometry.upright_stack([plane.affine for plane in planes]) is not None


def sample_nearest(pixels: NDArray, affine: Floats, target: Floats, shape: tuple[int, int]) -> NDArray:
    """``pixels`` (..., X, Y) of the plane ``affine`` on the grid ``target`` of a parallel one. Zero outside them."""
    centres = geometry.pixel_to_world(target, np.indices(shape).transpose(1, 2, 0))
    i, j = np.rint(geometry.world_to_pixel(affine, centres)).astype(int).transpose(2, 0, 1)
    width, height = pixels.shape[-2:]
    inside = (i >= 0) & (i < width) & (j >= 0) & (j < height)
    return pixels[..., i * inside, j * inside] * inside
