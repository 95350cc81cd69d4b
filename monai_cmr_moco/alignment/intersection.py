"""What other planes show on a plane, along the lines in which they cross it."""

from collections.abc import Sequence

import torch
from torch import Tensor

from monai_cmr_moco.alignment.batch import PARALLEL_COSINE, with_unit_normal
from monai_cmr_moco.core.section import Section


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
    pixels = torch.cartesian_prod(*(torch.arange(size).to(target) for size in target_shape)).view(*target_shape, 2)
    for other in others:
        to_other = torch.linalg.solve(with_unit_normal(other.affine).to(target), target)
        if to_other[2, 2].abs() >= PARALLEL_COSINE:
            continue
        mapped = pixels @ to_other[:3, :2].T + to_other[:3, 3]
        nearest, distance = mapped[..., :2].round().long(), mapped[..., 2].abs()
        in_view = ((nearest >= 0) & (nearest < nearest.new_tensor(other.labels.shape[1:]))).all(-1)
        half_pixel = to_other[2, :2].abs().max() / 2
        chosen = in_view & (-half_pixel < mapped[..., 2]) & (mapped[..., 2] <= half_pixel) & (distance < distances)
        labels[:, chosen] = other.labels[:, nearest[chosen][:, 0], nearest[chosen][:, 1]]
        distances[chosen] = distance[chosen]
    return labels, distances.isfinite()
