"""How a plane's shift is shared between the affine of its file and the pixels in it.

A file with one plane holds the whole shift in its affine. A stack has one affine for all its slices, so their pixels
move within their planes, and what a slice moves through its plane, apart from the others, is lost.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.plane import Plane
from monai_cmr_moco.core.resampling import Offset
from monai_cmr_moco.io.writers.shifts import PlaneShift

Resampler = Callable[[Tensor, Offset], Tensor]

_TOLERANCE_MM = 0.05


@dataclass(frozen=True, eq=False)
class Placement:
    """Where a file's slices go.

    Attributes:
        affine: (4, 4), the affine of the corrected file.
        offsets: (Z, 2), how far each slice's pixels move within it, in pixels.
    """

    affine: Floats
    offsets: Floats

    def move(self, block: NDArray, resample: Resampler) -> NDArray:
        """The frames (frames, X, Y, Z) with each slice moved."""
        if not self.offsets.any():
            return block
        # Files run along X first, so working on (Y, X) spares two transpositions.
        slices = block.transpose(3, 0, 2, 1)
        moved = np.empty((len(block), len(slices), *slices.shape[2:]), block.dtype)
        for index, (pixels, offset) in enumerate(zip(slices, self.offsets, strict=True)):
            moved[:, index] = resample(torch.from_numpy(pixels.copy()), offset[::-1].tolist()).numpy()
        return moved.transpose(0, 3, 2, 1)


def place(affines: Sequence[Floats], shifts: Mapping[int, PlaneShift], planes: Sequence[PlaneShift]) -> Placement:
    """The placement of a file.

    Args:
        affines: The affine of each of its slices, which must form an even stack.
        shifts: The planes that its slices show, by slice. Other slices stay where they are.
        planes: All planes of the study.
    """
    own = list(shifts.values())
    view = [plane for plane in planes if plane.view == own[0].view]
    # A slice in a file of its own moves like the stack that holds its image, so that their pixels still match.
    together = view if len(affines) == 1 and are_one_stack(view) else own
    keeps_grid = own[0].view == "sa" and len(affines) * len(together) > 1
    carried = np.zeros(3) if keeps_grid else np.mean([plane.shift for plane in together], axis=0)
    grid = upright_stack(affines)
    assert grid is not None
    grid = geometry.translated(grid, carried)
    targets = [affine[:3, 3] + (shifts[index].shift if index in shifts else 0) for index, affine in enumerate(affines)]
    offsets = [geometry.world_to_pixel(geometry.slice_affine(grid, index), at) for index, at in enumerate(targets)]
    return Placement(grid, np.round(offsets, 6))


def are_one_stack(planes: Sequence[Plane] | Sequence[PlaneShift]) -> bool:
    """Whether moving these planes' pixels within them can put them, in this order, into one file."""
    alike = len({(plane.shape, plane.frame_count) for plane in planes}) == 1
    return alike and upright_stack([plane.affine for plane in planes]) is not None


def upright_stack(affines: Sequence[Floats]) -> Floats | None:
    """The grid whose slices lie in these planes, each straight above the last; None if they are not evenly spaced.

    ITK has no sheared grids, so slices that are offset within their planes are brought over their mean position.
    """
    if len(affines) == 1:
        return affines[0]
    normal = geometry.plane_normal(affines[0])
    origins = np.array([affine[:3, 3] for affine in affines])
    sideways = origins - np.outer(origins @ normal, normal)
    sideways -= sideways.mean(0)
    stack = geometry.stack_affine(list(affines), _TOLERANCE_MM)
    if stack is None or np.linalg.norm(sideways, axis=1).max() > _TOLERANCE_MM:
        upright = [geometry.translated(affine, -offset) for affine, offset in zip(affines, sideways, strict=True)]
        stack = geometry.stack_affine(upright, _TOLERANCE_MM)
    return stack if stack is not None and abs(stack[:3, 2] @ normal) > _TOLERANCE_MM else None
