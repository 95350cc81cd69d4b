"""The costs that plane-by-plane registration descends.

Products of matrices are in double precision, which neither autocast nor TF32 changes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Protocol

import torch
from torch import Tensor

from monai_cmr_moco.alignment.algebra import blurred, constant, smoothing
from monai_cmr_moco.alignment.batch import PlaneBatch

Cost = Callable[[Tensor, Tensor], Tensor]
"""From a plane's values (..., M, K) along its lines after each of M shifts (..., M, 3) in mm, to their costs."""


class Similarity(Protocol):
    def prepare(self, batch: PlaneBatch) -> Tensor:
        """The pixels (S, P, frames, X, Y) to compare."""

    def against(self, reference: Tensor, weights: Tensor) -> Cost:
        """The cost, given the other planes' values at the same points, and each point's weight; both (..., 1, K)."""


@dataclass(frozen=True)
class SquaredDifferences:
    """The sum of squared differences of labels, the paper's Eq. 2.

    On sharp labels it has no one minimum. Where two cuts differ in width, matching either wall costs the same, and a
    small slice can leave its lines for nothing. A single pixel then decides between places many mm apart.

    Attributes:
        blur_mm: The labels' smoothing, about half a wall, which joins those minima into one between them.
        stiffness: The cost of a shift, in mm of wrong label for each mm² of it, so that no plane drifts for nothing.
    """

    blur_mm: float = 4.0
    stiffness: float = 0.1

    def prepare(self, batch: PlaneBatch) -> Tensor:
        return blurred(batch.labels, self.blur_mm / batch.spacings[:, :, None]).float()

    def against(self, reference: Tensor, weights: Tensor) -> Cost:
        # Against nothing but background, a plane could only lower its cost by pushing its labels off the lines.
        weights = weights * (reference * weights.sign()).amax(-1, keepdim=True).round().sign()

        def cost(values: Tensor, shifts: Tensor) -> Tensor:
            return values.sub_(reference).square_().mul_(weights).sum(-1) + self.stiffness * shifts.square().sum(-1)

        return cost


@dataclass(frozen=True)
class MutualInformation:
    """Minus the normalised mutual information of intensities, (H(A) + H(B)) / H(A, B).

    Attributes:
        bins: A slice shares only a few hundred pixels with the other planes, which cannot fill a finer histogram.
        blur_bins: The histogram's smoothing, for the same reason.
        clipped: The share of each plane's pixels, at either end of its intensities, that does not set their scale.
    """

    bins: int = 12
    blur_bins: float = 0.7
    clipped: float = 0.01

    def prepare(self, batch: PlaneBatch) -> Tensor:
        assert batch.images is not None
        rows, columns = (torch.arange(size, device=batch.sizes.device) for size in batch.images.shape[-2:])
        widths, heights = batch.sizes[..., None, None, None].unbind(2)
        sample = batch.images.where((rows[:, None] < widths) & (columns < heights), torch.nan).flatten(2)
        low, high = (sign * _upper_quantile(sign * sample, self.clipped)[..., None, None] for sign in (-1, 1))
        return (((batch.images - low) / (high - low)).nan_to_num(0).clamp(0, 1) * (self.bins - 1)).round().long()

    def against(self, reference: Tensor, weights: Tensor) -> Cost:
        counted, rows = weights.sign().double(), reference * self.bins
        smoother, selector = _histogram_operators(self.bins, self.blur_bins, counted.device)

        def cost(values: Tensor, _: Tensor) -> Tensor:
            counts = counted.new_full((*values.shape[:-1], self.bins**2), 1e-9)
            counts.scatter_add_(-1, values.add_(rows), counted.expand_as(values))
            table = ((counts.unflatten(-1, (self.bins, -1)) @ smoother).mT @ smoother).flatten(-2)
            shares = table / table[..., -1:]
            separate, together = (shares.log().mul_(shares) @ selector).unbind(-1)
            return (separate / -together).round(decimals=9)  # so that rounding error breaks no tie

        return cost


@cache
def _histogram_operators(bins: int, blur_bins: float, device: torch.device) -> tuple[Tensor, Tensor]:
    """What smooths a joint histogram and borders it with its sums; and what then adds up the border, and the rest."""
    smoother = smoothing(bins, constant((blur_bins,), device))[0]
    is_sum = torch.arange(bins + 1, device=device) == bins
    selector = torch.stack([is_sum[:, None] ^ is_sum, ~(is_sum[:, None] | is_sum)], -1)
    return torch.cat([smoother, smoother.sum(1, keepdim=True)], 1), selector.flatten(0, 1).double()


def _upper_quantile(values: Tensor, share: float) -> Tensor:
    """The level (..., 1) that this ``share`` of the ``values`` (..., N) exceed, NaN apart. It sorts only those."""
    rank = share * (values.isnan().logical_not_().sum(-1, keepdim=True) - 1).relu_().double()
    largest = values.nan_to_num(-torch.inf).topk(int(share * values.shape[-1]) + 2).values
    above, below = largest.gather(-1, torch.cat([rank, rank + 1], -1).long()).split(1, -1)
    return above.lerp(below, rank.frac().to(values.dtype))
