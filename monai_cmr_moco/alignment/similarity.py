"""The costs that plane-by-plane registration descends.

Products of matrices are in double precision, which neither autocast nor TF32 changes.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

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
        widths = (self.blur_mm / batch.spacings)[:, :, None, :, None, None]
        rows, columns = (_gaussian(size, widths[:, :, :, axis]) for axis, size in enumerate(batch.labels.shape[-2:]))
        return (rows @ batch.labels.double() @ columns).float()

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
        window = (rows < batch.sizes[..., :1])[..., None, :, None] & (columns < batch.sizes[..., 1:])[
            ..., None, None, :
        ]
        sample = batch.images.masked_fill(~window, torch.nan).flatten(2)
        low, high = sample.nanquantile(sample.new_tensor([self.clipped, 1 - self.clipped]), 2)[..., None, None, None]
        return (((batch.images - low) / (high - low)).nan_to_num(0).clamp(0, 1) * (self.bins - 1)).round().long()

    def against(self, reference: Tensor, weights: Tensor) -> Cost:
        counted, rows = weights.sign().double(), reference * self.bins
        blur = _gaussian(self.bins, counted.new_full((), self.blur_bins))

        def cost(values: Tensor, _: Tensor) -> Tensor:
            counts = counted.new_zeros(*values.shape[:-1], self.bins**2)
            counts.scatter_add_(-1, values.add_(rows), counted.expand_as(values))
            joint = (counts.unflatten(-1, (self.bins, -1)) @ blur).mT @ blur + 1e-9
            joint /= joint.sum((-2, -1), keepdim=True)
            first, second, both = (-(p * p.log()).sum(-1) for p in (joint.sum(-1), joint.sum(-2), joint.flatten(-2)))
            return (-(first + second) / both).round(decimals=9)  # so that rounding error breaks no tie

        return cost


def _gaussian(size: int, width: Tensor) -> Tensor:
    """The matrices (..., size, size) that smooth by a standard deviation of ``width`` (..., 1, 1) samples."""
    index = torch.arange(size, dtype=width.dtype, device=width.device)
    heights = (index / width).square().clamp(max=40).mul(-0.5).exp()
    heights /= 2 * heights.sum(-1, keepdim=True) - 1
    return heights.reshape(*width.shape[:-2], size)[..., (index[:, None] - index).abs().long()]
