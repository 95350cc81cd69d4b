"""The costs that plane-by-plane registration descends.

Each compares a plane's own ``values`` with the other planes' ``reference``, both (planes, frames, N), where
``weights`` (planes, 1, N) is 1.
"""

from typing import Final, Protocol

import torch
from torch import Tensor

# A slice shares only a few hundred pixels with the other planes, which cannot fill a finer histogram.
BINS: Final = 12


class Cost(Protocol):
    def __init__(self, reference: Tensor, weights: Tensor) -> None: ...

    def value(self, values: Tensor) -> Tensor:
        """(planes, 1, 1)."""

    def slope(self, values: Tensor) -> Tensor:
        """With respect to each of the ``values``, up to a positive factor per plane."""


class SquaredDifferences:
    """The sum of squared differences, the paper's Eq. 2."""

    def __init__(self, reference: Tensor, weights: Tensor) -> None:
        self._reference = reference.float()
        # Against nothing but background, a plane could only lower its cost by pushing its labels off the lines.
        self._weights = weights * (self._reference * weights).amax((1, 2), keepdim=True).sign()

    def value(self, values: Tensor) -> Tensor:
        return self.slope(values).square().sum((1, 2), keepdim=True)

    def slope(self, values: Tensor) -> Tensor:
        return (values - self._reference) * self._weights


class NegativeMutualInformation:
    """Minus the normalised mutual information (H(A) + H(B)) / H(A, B), of intensities from 0 to 1."""

    def __init__(self, reference: Tensor, weights: Tensor) -> None:
        self._reference = _parzen(reference)[0] * weights.expand_as(reference).flatten(1)[..., None]

    def value(self, values: Tensor) -> Tensor:
        return -_normalised_information(self._joint(_parzen(values)[0]))

    def slope(self, values: Tensor) -> Tensor:
        shares, share_slopes = _parzen(values)
        joint = self._joint(shares)
        per_bin = joint.sum(2, keepdim=True).log() - _normalised_information(joint) * joint.log()
        return (share_slopes @ per_bin * self._reference).sum(-1).view_as(values)

    def _joint(self, shares: Tensor) -> Tensor:
        counts = shares.mT @ self._reference + 1e-6
        return counts / counts.sum((1, 2), keepdim=True)


def _parzen(values: Tensor) -> tuple[Tensor, Tensor]:
    """Each value's share (planes, frames * N, BINS) in each bin under a Gaussian window, and that share's slope."""
    offsets = torch.arange(BINS, device=values.device) - values.flatten(1)[..., None] * (BINS - 1)
    shares = (-offsets.square()).clamp(min=-30).softmax(-1)
    return shares, shares * (offsets - (shares * offsets).sum(-1, keepdim=True))


def _normalised_information(joint: Tensor) -> Tensor:
    rows, columns, both = (
        torch.special.entr(histogram).sum((1, 2), keepdim=True)
        for histogram in (joint.sum(2, keepdim=True), joint.sum(1, keepdim=True), joint)
    )
    return (rows + columns) / both
