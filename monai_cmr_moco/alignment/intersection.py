"""What other planes show on a plane, along the lines in which they cross it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from monai_cmr_moco.alignment.batch import PARALLEL_COSINE
from monai_cmr_moco.alignment.bounds import with_unit_normal
from monai_cmr_moco.core.section import Section


def trace(to_other: Tensor, length: int) -> tuple[Tensor, Tensor]:
    """Draw, one pixel wide, the line in which another plane crosses a plane that is at most ``length`` pixels long.

    Args:
        to_other: (..., 4, 4), from the plane's pixel to the other's pixel and the distance from it in mm.

    Returns:
        The line's pixels and the other plane's nearest, (..., 2 planes, 2, length); and their distances (..., length).
    """
    per_row, per_column, _, offset = to_other[..., 2, :, None].unbind(-2)
    # Step along the axis that the line follows most closely, and solve for the other index.
    steps, by_rows = torch.arange(length, device=to_other.device).double(), per_row.abs() < per_column.abs()
    along, across = per_row.where(by_rows, per_column), per_column.where(by_rows, per_row)
    solved = ((offset + along * steps) / -across).round().nan_to_num(-1, -1, -1)
    pixels = torch.stack([steps.where(by_rows, solved), solved.where(by_rows, steps)], -2)
    mapped = to_other[..., :3, :2] @ pixels + to_other[..., :3, 3:]
    return torch.stack([pixels, mapped[..., :2, :].round()], -3).long(), mapped[..., 2, :].abs()


def intersect(target_affine: Tensor, target_shape: Sequence[int], others: Sequence[Section]) -> tuple[Tensor, Tensor]:
    """The labels that other planes show on a plane, by nearest neighbour: the paper's Ŝ.

    Each other plane contributes the line, one pixel wide, in which it crosses the target within its field of view.
    Where lines meet, the nearer plane wins. Planes parallel to the target contribute nothing.

    Args:
        target_affine: (4, 4), from the centre of the target's pixel ``(i, j, 0)`` to RAS+ mm.
        target_shape: (X, Y) in pixels.
        others: The other planes. Their labels may hold any values, of any type.

    Returns:
        The labels (frames, X, Y), 0 where they are not defined, and the mask (X, Y) of where they are.
    """
    like = others[0].labels if others else target_affine.new_zeros(1, dtype=torch.uint8)
    labels, target = like.new_zeros(len(like), *target_shape), with_unit_normal(target_affine).to(like.device)
    distances = target.new_full(tuple(target_shape), torch.inf)
    for other in others:
        to_other = torch.linalg.solve(with_unit_normal(other.affine).to(target), target)
        if to_other[2, 2].abs() < PARALLEL_COSINE:
            pixels, distance = trace(to_other, max(target_shape))
            sizes = pixels.new_tensor([target_shape, other.labels.shape[1:]])[..., None]
            inside = ((pixels >= 0) & (pixels < sizes)).flatten(0, 1).all(0)
            (i, j), (row, column) = pixels[..., inside]
            nearer = distance[inside] < distances[i, j]
            labels[:, i, j] = other.labels[:, row, column].where(nearer, labels[:, i, j])
            distances[i, j] = distance[inside].minimum(distances[i, j])
    return labels, distances.isfinite()
