"""The paper's registration (Sinclair et al. 2017, Eq. 2-5): each plane in turn, to the others held still.

A move within its plane leaves each line of intersection where it is. So the lines are found once, as pixel numbers,
and a translation by whole pixels only adds an offset to them.
"""

from dataclasses import dataclass
from itertools import cycle, islice
from typing import Final

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from monai_cmr_moco.alignment.algebra import constant, identity_like
from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.intersection import trace
from monai_cmr_moco.alignment.similarity import MutualInformation, Similarity, SquaredDifferences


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


def register_labels(batch: PlaneBatch) -> Tensor:
    """The shifts (S, P, 3) by the sum of squared differences of labels, over the pairs of planes that cross."""
    return _register(PlaneBatch.around(batch.bounds, SSD.margin_mm), batch.crossing, SSD)


def register_images(batch: PlaneBatch) -> Tensor:
    """The shifts (S, P, 3) by normalised mutual information of the intensities around the heart."""
    return _register(PlaneBatch.around(batch.bounds, NMI.margin_mm, with_images=True), batch.crossing, NMI)


@dataclass(frozen=True, eq=False)
class _Turn:
    """The T planes of each study that move at once, and their lines of N points with each of O other planes.

    Attributes:
        planes: (S, T), counted through the batch.
        moving: (S, T, 1), false for those that only pad the batch.
        others: (S, 1, O, 1), counted like ``planes``.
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

    @classmethod
    def of(cls, planes: Tensor, pixels: Tensor, weights: Tensor, crossing: Tensor) -> "_Turn":
        """From each pair (S, T, O, ...): its two ``planes`` and their ``pixels``, with the moving one's first."""
        (own, other), moving = pixels.unbind(-2), crossing.any(-1, keepdim=True)
        own, weights = own.flatten(2)[:, :, None], weights.flatten(2)[:, :, None]
        return cls(planes[:, :, 0, 0], moving, planes[:, :1, :, 1:], own, other, weights)


def _register(batch: PlaneBatch, crossing: Tensor, method: Registration) -> Tensor:
    reach = (method.reach_mm / batch.spacings).ceil() * crossing.any(-1, keepdim=True)
    border = int(reach.norm(dim=-1).max()) + 1
    pixels = pad(method.similarity.prepare(batch), (border,) * 4)
    turns = _turns(batch, crossing, pixels.shape, border)

    directions, reach = _directions(batch, crossing).flatten(0, 1), reach.flatten(0, 1)[:, None]
    in_mm = batch.axes.flatten(0, 1) @ directions
    per_pixel, steps = constant((pixels.shape[-1], 1), reach.device), constant(_STEPS, reach.device)
    geometry = [(reach[turn.planes], directions[turn.planes].mT, in_mm[turn.planes].mT) for turn in turns]

    totals, offsets = reach.new_zeros(len(reach), 1, 2), reach.new_zeros(len(reach), dtype=torch.long)
    rounds = cycle(zip(turns, geometry, strict=True))
    settled = 0  # how many turns in a row have left their planes where they would stay
    for turn, (limit, to_pixels, to_mm) in islice(rounds, method.most_sweeps * len(turns)):
        reference = pixels.take(turn.other_pixels - offsets[turn.others]).flatten(2)[:, :, None]
        cost, total = method.similarity.against(reference, turn.weights), totals[turn.planes]
        # Steepest descent on Eq. 2, taken on the whole pixels to which the paper rounds its result.
        while True:
            moves = (total + steps).clamp_(-limit, limit)
            tried = ((moves @ to_pixels).round_() @ per_pixel).long().unsqueeze(-1)
            costs = cost(pixels.take(turn.own_pixels - tried), moves @ to_mm)
            best = costs.argmin(-1, keepdim=True).mul_(turn.moving).unsqueeze(-1)
            if not best.any():
                break
            totals[turn.planes] = total = moves.take_along_dim(best, 2)
            offsets[turn.planes], settled = tried.gather(2, best)[..., 0, 0], 0
        if (settled := settled + 1) == len(turns):  # Eq. 3
            break
    return (totals @ in_mm.mT).view_as(batch.origins)


def _turns(batch: PlaneBatch, crossing: Tensor, shape: torch.Size, border: int) -> list[_Turn]:
    """The stack, whose slices never see each other, then each view; in windows that a ``border`` pads to ``shape``."""
    studies, count, frames, width, height = shape
    slices, views = (_positions(kind & crossing.any(-1)) for kind in (batch.short_axis, batch.long_axis))
    planes, stack = torch.cat([slices, views], 1), slices.shape[1]
    is_kind = torch.cat([batch.short_axis.gather(1, slices), batch.long_axis.gather(1, views)], 1)
    study = torch.arange(studies, device=planes.device)[:, None, None]
    pairs = crossing[study, planes[..., None], views[:, None]] & is_kind[..., None] & is_kind[:, None, stack:]
    both = torch.stack(torch.broadcast_tensors(planes[..., None], views[:, None]), -1) + count * study[..., None]

    # A pair's line is drawn on the plane that moves first, so that both planes descend the same cost.
    order = (both + batch.long_axis.take(both) * count).argsort(dim=-1, stable=True)
    first, second = both.gather(-1, order).unbind(-1)
    to_second = batch.inverses.flatten(0, 1)[second] @ batch.affines.flatten(0, 1)[first]
    points = trace(to_second, max(width, height) - 2 * border)[0].take_along_dim(order[..., None, None], -3)
    inside = ((points >= 0) & (points < batch.sizes.flatten(0, 1)[both][..., None])).flatten(-3, -2).all(-2)
    inside &= pairs[..., None]
    rows, columns = (points * inside[..., None, None, :] + border).unbind(-2)

    images = both[..., None, None] * frames + torch.arange(frames, device=both.device)[:, None]
    pixels = ((images * width + rows[..., None, :]) * height + columns[..., None, :]).flatten(-2)
    weights = (inside * batch.spacings.mean(-1).take(first)[..., None] / frames).float().tile(frames)
    lines = both, pixels, weights, pairs
    by_view = both.flip(-1), pixels.flip(-2), weights, pairs
    return [
        _Turn.of(*(each[:, :stack] for each in lines)),
        *(_Turn.of(*(each[:, None, :, view] for each in by_view)) for view in range(views.shape[1])),
    ]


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
