"""The paper's registration (Sinclair et al. 2017, Eq. 2-5): each plane in turn, to the others held still."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

import torch
from torch import Tensor
from torch.nn.functional import grid_sample, normalize, pad, threshold

from monai_cmr_moco.alignment.algebra import identity_like
from monai_cmr_moco.alignment.batch import PlaneBatch
from monai_cmr_moco.alignment.intersection import Intersection, trace
from monai_cmr_moco.alignment.similarity import Cost, NegativeMutualInformation, SquaredDifferences
from monai_cmr_moco.core.section import Section

# Around the labels: room for the largest shift, and the tissue that moves with the heart but not the chest wall.
LABEL_MARGIN_MM: Final = 25.0
IMAGE_MARGIN_MM: Final = 20.0
SSD_SWEEPS: Final = 20
NMI_SWEEPS: Final = 5
FIRST_STEP_MM: Final = 1.5
LAST_STEP_PIXELS: Final = 0.1
# As a share of the cost: less than this is only rounding error.
LEAST_GAIN: Final = 1e-4
MOST_STEPS: Final = 20


def register_labels(studies: Sequence[Sequence[Section]], crossing: Tensor) -> Tensor:
    """The shifts (S, P, 3) by the sum of squared differences of labels, over the pairs of ``crossing`` (S, P, P)."""
    batch = PlaneBatch.of(studies, LABEL_MARGIN_MM)
    return _sweep(batch, batch.labels.float(), crossing, SquaredDifferences, SSD_SWEEPS)


def register_images(studies: Sequence[Sequence[Section]], crossing: Tensor) -> Tensor:
    """The shifts (S, P, 3) by normalised mutual information of the intensities around the heart."""
    batch = PlaneBatch.of(studies, IMAGE_MARGIN_MM, with_images=True)
    assert batch.images is not None
    rows, columns = (torch.arange(size, device=crossing.device) for size in batch.images.shape[-2:])
    inside = rows < batch.sizes[..., :1], columns < batch.sizes[..., 1:]
    window = inside[0][..., None, :, None] & inside[1][..., None, None, :]
    pixels = batch.images.masked_fill(~window, torch.nan).flatten(2)
    low, high = pixels.nanquantile(pixels.new_tensor([0.01, 0.99]), dim=2)[..., None, None, None]
    scaled = ((batch.images - low) / (high - low)).nan_to_num(0).clamp(0, 1)
    return _sweep(batch, scaled, crossing, NegativeMutualInformation, NMI_SWEEPS)


@dataclass(frozen=True, eq=False)
class _Turn:
    """The T planes of each study that move at once, because none of them sees another, and the O that they may see.

    Attributes:
        planes: (S, T), their positions in the batch.
        others: (S, O), likewise.
        moves: (S, T), false for padding.
        fields: (S * T, 3 * frames, X, Y): their pixels, and the slopes of those along each axis.
        other_pixels: (S, O, frames, X, Y).
        other_sizes: (S, T, O, 2), zero where the two do not cross.
    """

    planes: Tensor
    others: Tensor
    moves: Tensor
    fields: Tensor
    other_pixels: Tensor
    other_sizes: Tensor


def _sweep(batch: PlaneBatch, pixels: Tensor, crossing: Tensor, measure: type[Cost], most_sweeps: int) -> Tensor:
    studies = torch.arange(len(pixels), device=pixels.device)[:, None]
    turns = _turns(batch, pixels, crossing)
    lines, held_to_line = _single_view_lines(batch, crossing)
    # Moves are counted in whole pixels along two directions: the plane's axes, or the line and nothing.
    directions = torch.where(held_to_line[..., None, None], pad(lines[..., None], (0, 1)), identity_like(lines, 2))
    strides = batch.axes @ directions
    first_steps = FIRST_STEP_MM / batch.spacings.mean(-1, keepdim=True)

    affines, inverses = batch.affines.clone(), batch.inverses[..., :3, :]
    totals = torch.zeros_like(lines)
    visited = [totals.clone()]
    running = torch.ones_like(studies, dtype=torch.bool)
    for _ in range(most_sweeps):
        for turn in turns:
            own, others = (studies, turn.planes), (studies, turn.others)
            shifts = (strides @ totals[..., None])[..., 0]
            affines[..., :3, 3] = batch.origins + shifts
            to_others = inverses[others]
            to_others[..., 3] -= (to_others[..., :3] @ shifts[others][..., None])[..., 0]
            to_others = (to_others[:, None] @ affines[own][:, :, None]).float()
            seen = trace(to_others, batch.sizes[own], turn.other_pixels, turn.other_sizes, max(pixels.shape[-2:]))
            step = first_steps[own] * (turn.moves & running)[..., None]
            totals[own] += _descend(turn.fields, seen, directions[own], step, measure)
        # Eq. 3 ends the sweeps when nothing moved. Returning to any earlier state ends them too: it is a cycle.
        running &= ~(torch.stack(visited) == totals).flatten(2).all(2).any(0)[:, None]
        if not running.any():
            break
        visited.append(totals.clone())
    return (strides @ totals[..., None])[..., 0]


def _turns(batch: PlaneBatch, pixels: Tensor, crossing: Tensor) -> list[_Turn]:
    """The stack, then each long-axis plane. Slices never see each other, so moving them at once changes nothing."""
    studies = torch.arange(len(pixels), device=pixels.device)[:, None]
    crosses = crossing.any(-1)
    long_axis = batch.long_axis & crosses
    numbers = long_axis.cumsum(1) * long_axis
    turns = []
    for members in [batch.short_axis & crosses, *(numbers == n + 1 for n in range(int(numbers.max())))]:
        planes, others = _positions(members), _positions((crossing & members[..., None]).any(1))
        own = pixels[studies, planes].flatten(0, 1)
        pairs = crossing[studies[..., None], planes[..., None], others[:, None]]
        turns.append(
            _Turn(
                planes=planes,
                others=others,
                moves=members[studies, planes],
                fields=torch.cat([own, *torch.gradient(own, dim=(2, 3))], 1),
                other_pixels=pixels[studies, others],
                other_sizes=batch.sizes[studies, others][:, None] * pairs[..., None],
            )
        )
    return turns


def _positions(chosen: Tensor) -> Tensor:
    """The positions of each study's ``chosen`` (S, P) planes, padded with those of other planes."""
    return chosen.byte().argsort(dim=1, descending=True, stable=True)[:, : int(chosen.sum(1).max())]


def _single_view_lines(batch: PlaneBatch, crossing: Tensor) -> tuple[Tensor, Tensor]:
    """The unit direction (S, P, 2), in pixels, in which the long axis crosses each slice, and which (S, P) keep to it.

    One long-axis view says nothing about a shift across it, and a slice that is free to go there wanders off.
    """
    long_axis = batch.long_axis & crossing.any(-1)
    several_views = (batch.oblique & long_axis[:, None] & long_axis[..., None]).flatten(1).any(1, keepdim=True)
    normal = batch.normals.take_along_dim(long_axis.byte().argmax(1)[:, None, None], 1)
    per_row, per_column = (normal[..., None] * batch.axes).sum(-2).unbind(-1)
    return normalize(torch.stack([-per_column, per_row], -1), dim=-1), batch.short_axis & ~several_views


def _descend(fields: Tensor, seen: Intersection, directions: Tensor, step: Tensor, measure: type[Cost]) -> Tensor:
    """Each plane's translation (S, T, 2) by gradient descent, rounded to whole pixels.

    The step is halved whenever the gradient turns back. A move that does not lower the cost once rounded is not made.
    """
    count, frames = len(fields), seen.values.shape[2]
    cost = measure(seen.values.flatten(0, 1), seen.defined.view(count, 1, -1).float())
    directions, step = directions.flatten(0, 1).float(), step.reshape(count, 1, 1).float()
    scale = 2 / (fields.new_tensor(fields.shape[-2:]) - 1)
    grid = (seen.pixels.flatten(0, 1) * scale - 1).flip(-1)
    # Moving the plane forwards is sampling it further back.
    grid_per_move = -(directions.mT * scale).flip(-1)

    def sampled(move: Tensor, mode: str = "bilinear") -> tuple[Tensor, Tensor]:
        found = grid_sample(fields, (grid + move @ grid_per_move)[:, None], mode, align_corners=True)[:, :, 0]
        return found[:, :frames], found[:, frames:].view(count, 2, -1)

    move = heading = fields.new_zeros(count, 1, 2)
    values, gradients = sampled(move)
    unmoved = cost.value(values)
    for _ in range(MOST_STEPS):
        downhill = normalize(cost.slope(values).view(count, 1, -1) @ gradients.mT @ directions, dim=-1)
        step = torch.where(downhill @ heading.mT < 0, step / 2, step) * downhill.any(-1, keepdim=True)
        step = threshold(step, LAST_STEP_PIXELS, 0)
        if not step.any():
            break
        move, heading = torch.addcmul(move, step, downhill), downhill
        values, gradients = sampled(move)
    move = move.round()
    gains = cost.value(sampled(move, "nearest")[0]) < unmoved - LEAST_GAIN * unmoved.abs()
    return (move * gains).view(*seen.defined.shape[:2], 2)
