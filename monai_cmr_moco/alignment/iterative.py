"""The paper's registration (Sinclair et al. 2017, Eq. 2-5): each plane in turn, to the others held still.

A move within its plane leaves each line of intersection where it is. So the lines are found once, as pixel numbers,
and a translation by whole pixels only adds an offset to them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from monai_cmr_moco.alignment.algebra import identity_like
from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.intersection import trace
from monai_cmr_moco.alignment.similarity import MutualInformation, Similarity, SquaredDifferences
from monai_cmr_moco.core.section import Section


@dataclass(frozen=True)
class Registration:
    """One form of the paper's iteration.

    Attributes:
        similarity: What is compared along the lines.
        most_sweeps: Over all planes. Every move lowers the sum of squared differences, so that ends much sooner.
        margin_mm: Around the labels: the tissue that moves with the heart, but not the chest wall.
        reach_mm: The largest shift along either axis of a plane, which is more than a deep breath.
    """

    similarity: Similarity
    most_sweeps: int
    margin_mm: float = 20.0
    reach_mm: float = 30.0


SSD: Final = Registration(SquaredDifferences(), most_sweeps=20)
NMI: Final = Registration(MutualInformation(), most_sweeps=5)
# In order of length, so that a tie goes to the shorter step, or to none.
_STEPS: Final = ((0, 0), (-1, 0), (1, 0), (0, -1), (0, 1), (-1, -1), (1, 1), (-1, 1), (1, -1))


def register_labels(studies: Sequence[Sequence[Section]], crossing: Tensor) -> Tensor:
    """The shifts (S, P, 3) by the sum of squared differences of labels, over the pairs of ``crossing`` (S, P, P)."""
    return _register(PlaneBatch.of(studies, SSD.margin_mm), crossing, SSD)


def register_images(studies: Sequence[Sequence[Section]], crossing: Tensor) -> Tensor:
    """The shifts (S, P, 3) by normalised mutual information of the intensities around the heart."""
    return _register(PlaneBatch.of(studies, NMI.margin_mm, with_images=True), crossing, NMI)


@dataclass(frozen=True, eq=False)
class _Turn:
    """The T planes of each study that move at once, and their lines of N points with each of O other planes.

    Attributes:
        planes: (S, T), counted through the batch.
        moving: (S, T, 1), false for those that only pad the batch.
        others: (S, 1, O), counted like ``planes``.
        own_pixels: (S, T, 1, K), the number of each point's pixel in each frame, with K = O * frames * N.
        other_pixels: (S, T, O, frames * N), the same points on the other planes.
        weights: (S, T, 1, K), the length in mm that each point stands for, or 0 for padding.
    """

    planes: Tensor
    moving: Tensor
    others: Tensor
    own_pixels: Tensor
    other_pixels: Tensor
    weights: Tensor


def _register(batch: PlaneBatch, crossing: Tensor, method: Registration) -> Tensor:
    reach = (method.reach_mm / batch.spacings).ceil() * crossing.any(-1, keepdim=True)
    border = int(reach.norm(dim=-1).max()) + 1
    pixels = pad(method.similarity.prepare(batch), (border,) * 4)
    turns = [_turn(batch, crossing, planes, pixels.shape, border) for planes in _order(batch, crossing)]

    directions, reach = _directions(batch, crossing).flatten(0, 1), reach.flatten(0, 1)[:, None]
    in_mm, per_pixel = batch.axes.flatten(0, 1) @ directions, reach.new_tensor([pixels.shape[-1], 1])
    steps = reach.new_tensor(_STEPS)

    totals, offsets = reach.new_zeros(len(reach), 1, 2), reach.new_zeros(len(reach), dtype=torch.long)
    for _ in range(method.most_sweeps):
        start = totals.clone()
        for turn in turns:
            reference = pixels.take(turn.other_pixels - offsets[turn.others][..., None]).flatten(2)[:, :, None]
            cost = method.similarity.against(reference, turn.weights)
            limit, to_pixels, to_mm = reach[turn.planes], directions[turn.planes].mT, in_mm[turn.planes].mT
            # Steepest descent on Eq. 2, taken on the whole pixels to which the paper rounds its result.
            while True:
                moves = (totals[turn.planes] + steps).clamp(-limit, limit)
                tried = ((moves @ to_pixels).round() @ per_pixel).long()
                costs = cost(pixels.take(turn.own_pixels - tried[..., None]), moves @ to_mm)
                best = costs.argmin(-1, keepdim=True) * turn.moving
                if not best.any():
                    break
                totals[turn.planes] = moves.take_along_dim(best[..., None], 2)
                offsets[turn.planes] = tried.take_along_dim(best, 2)[..., 0]
        if totals.equal(start):  # Eq. 3
            break
    return (totals @ in_mm.mT).view_as(batch.origins)


def _order(batch: PlaneBatch, crossing: Tensor) -> list[Tensor]:
    """Which planes (S, P) move in each turn: the stack, whose slices never see each other, then each other plane."""
    long_axis = batch.long_axis & crossing.any(-1)
    numbers = long_axis.cumsum(1) * long_axis
    return [batch.short_axis & crossing.any(-1), *(numbers == n + 1 for n in range(int(numbers.max())))]


def _turn(batch: PlaneBatch, crossing: Tensor, moving: Tensor, shape: torch.Size, border: int) -> _Turn:
    """The lines of the ``moving`` (S, P) planes, in windows that a ``border`` has padded to this ``shape``."""
    studies, count, frames, width, height = shape
    pairs = crossing & moving[..., None] & ~moving[:, None]
    planes, others = _positions(moving)[..., None], _positions(pairs.any(1))[:, None]
    study = torch.arange(studies, device=pairs.device)[:, None, None]
    both = torch.stack(torch.broadcast_tensors(planes, others), -1) + count * study[..., None]

    # A pair's line is drawn on the plane that moves first, so that both planes descend the same cost.
    order = (both + batch.long_axis.take(both) * count).argsort(dim=-1, stable=True)
    first, second = both.gather(-1, order).unbind(-1)
    to_second = batch.inverses.flatten(0, 1)[second] @ batch.affines.flatten(0, 1)[first]
    points = trace(to_second, max(width, height) - 2 * border)[0].take_along_dim(order[..., None, None], -3)
    inside = ((points >= 0) & (points < batch.sizes.flatten(0, 1)[both][..., None])).flatten(-3, -2).all(-2)
    inside &= pairs[study, planes, others][..., None]
    rows, columns = (points * inside[..., None, None, :] + border).unbind(-2)

    images = both[..., None, None] * frames + torch.arange(frames, device=both.device)[:, None]
    own, other = ((images * width + rows[..., None, :]) * height + columns[..., None, :]).flatten(-2).unbind(-2)
    weights = (inside * batch.spacings.mean(-1).take(first)[..., None] / frames).float().tile(frames)
    own, weights = own.flatten(2)[:, :, None], weights.flatten(2)[:, :, None]
    return _Turn(both[:, :, 0, 0], moving[study, planes], both[:, :1, :, 1], own, other, weights)


def _positions(chosen: Tensor) -> Tensor:
    """The positions of each study's ``chosen`` (S, P) planes, padded with those of other planes."""
    return chosen.byte().argsort(dim=1, descending=True, stable=True)[:, : max(1, int(chosen.sum(1).max()))]


def _directions(batch: PlaneBatch, crossing: Tensor) -> Tensor:
    """The two steps (S, P, 2, 2) that each plane may take, as columns in pixels: usually along its own axes.

    One long-axis view says nothing about a shift across it, so the slices then step only along their line with it.
    """
    long_axis = batch.long_axis & crossing.any(-1)
    several_views = (batch.oblique & long_axis[:, None] & long_axis[..., None]).flatten(1).any(1, keepdim=True)
    normal = batch.normals.take_along_dim(long_axis.byte().argmax(1)[:, None, None], 1)
    per_row, per_column = (normal[..., None] * batch.axes).sum(-2).unbind(-1)
    line = normalize(torch.stack([-per_column, per_row], -1), dim=-1)
    held = batch.short_axis & ~several_views
    return torch.where(held[..., None, None], pad(line[..., None], (0, 1)), identity_like(line, 2))
