"""What other planes show on a plane, along the lines in which they cross it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from monai_cmr_moco.alignment.batch import PARALLEL_COSINE, with_unit_normal
from monai_cmr_moco.core.section import Section


@dataclass(frozen=True, eq=False)
class Intersection:
    """N pixels on each of T target planes in each of S studies.

    Attributes:
        pixels: (S, T, N, 2), their indices on the target.
        values: (S, T, frames, N), the nearest pixel of the nearest other plane.
        defined: (S, T, N). The other entries are padding. No pixel is defined twice.
    """

    pixels: Tensor
    values: Tensor
    defined: Tensor


def trace(
    target_to_other: Tensor, target_sizes: Tensor, others: Tensor, other_sizes: Tensor, length: int
) -> Intersection:
    """Draw, one pixel wide, the line in which each of O other planes crosses each of T targets, and read it off them.

    Args:
        target_to_other: (S, T, O, 3, 4), from a target's pixel to the other's pixel and the distance from it in mm.
        target_sizes: (S, T, 2) in pixels, at most ``length``.
        others: (S, O, frames, X, Y) of any type.
        other_sizes: (S, T, O, 2) in pixels, or zero where the pair does not count.
        length: The longest side of any target.
    """
    studies, targets, count = target_to_other.shape[:3]
    frames, width, height = others.shape[2:]
    device = others.device
    per_row, per_column, _, offset = target_to_other[..., None].unbind(-2)

    # Step along the axis that the line follows most closely, and solve for the other index.
    steps = torch.arange(length, device=device, dtype=target_to_other.dtype)
    by_rows = per_row[..., 2, :].abs() < per_column[..., 2, :].abs()
    along = torch.where(by_rows, per_row[..., 2, :], per_column[..., 2, :])
    across = torch.where(by_rows, per_column[..., 2, :], per_row[..., 2, :])
    solved = (torch.addcmul(offset[..., 2, :], along, steps) / -across).round().nan_to_num(-1, -1, -1)
    pixels = torch.stack([torch.where(by_rows, steps, solved), torch.where(by_rows, solved, steps)], -2)
    mapped = target_to_other[..., :2] @ pixels + offset
    nearest, distances = mapped[..., :2, :].round(), mapped[..., 2, :].abs()
    inside = (pixels >= 0) & (pixels < target_sizes[:, :, None, :, None])
    inside &= (nearest >= 0) & (nearest < other_sizes[..., None])
    defined = inside[..., 0, :] & inside[..., 1, :]

    # Where lines meet, the nearer plane wins, and among equals the first.
    places = (torch.add(pixels[..., 1, :], pixels[..., 0, :], alpha=length) * defined).long().flatten(2)
    ranks = (distances * 1e4).round() * count + torch.arange(count, device=device)[:, None]
    ranks = ranks.masked_fill(~defined, torch.inf).flatten(2)
    best = ranks.new_empty(studies, targets, length * length).scatter_(2, places, torch.inf)
    best.scatter_reduce_(2, places, ranks, "amin")

    sources = (torch.add(nearest[..., 1, :], nearest[..., 0, :], alpha=height) * defined).long()
    flat = others.reshape(studies, 1, count, frames, width * height).expand(-1, targets, -1, -1, -1)
    values = flat.gather(4, sources[:, :, :, None].expand(-1, -1, -1, frames, -1))
    return Intersection(
        pixels=pixels.mT.flatten(2, 3),
        values=values.transpose(2, 3).flatten(3),
        defined=defined.flatten(2) & (best.gather(2, places) == ranks),
    )


def intersect(target_affine: Tensor, target_shape: Sequence[int], others: Sequence[Section]) -> tuple[Tensor, Tensor]:
    """The labels that other planes show on a plane, by nearest neighbour: the paper's Ŝ.

    Each other plane contributes the line, one pixel wide, in which it crosses the target within its field of view.
    Planes parallel to the target contribute nothing.

    Args:
        target_affine: (4, 4), from the centre of the target's pixel ``(i, j, 0)`` to RAS+ mm.
        target_shape: (X, Y) in pixels.
        others: The other planes. Their labels may hold any values, of any type.

    Returns:
        The labels (frames, X, Y), 0 where they are not defined, and the mask (X, Y) of where they are.
    """
    mask = torch.zeros(tuple(target_shape), dtype=torch.bool, device=target_affine.device)
    if not others:
        return mask[None].to(torch.uint8), mask
    target = with_unit_normal(target_affine)
    affines = with_unit_normal(torch.stack([other.affine for other in others]))
    sizes = torch.tensor([other.labels.shape[1:] for other in others], device=mask.device)
    width, height = sizes.amax(0).tolist()
    padded = [pad(o.labels, (0, height - o.labels.shape[2], 0, width - o.labels.shape[1])) for o in others]
    oblique = (affines[:, :3, 2] @ target[:3, 2]).abs() < PARALLEL_COSINE
    found = trace(
        torch.linalg.solve(affines, target.expand_as(affines))[None, None, :, :3],
        sizes.new_tensor([[mask.shape]]),
        torch.stack(padded)[None],
        (sizes * oblique[:, None])[None, None],
        max(mask.shape),
    )
    rows, columns = found.pixels[found.defined].long().T
    labels = found.values.new_zeros(found.values.shape[2], *mask.shape)
    labels[:, rows, columns] = found.values[0, 0][:, found.defined[0, 0]]
    mask[rows, columns] = True
    return labels, mask
