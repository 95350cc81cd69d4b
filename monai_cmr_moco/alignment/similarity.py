"""The costs that plane-by-plane registration descends.

Each takes a plane's own ``values`` and the other planes' ``reference``, both (planes, frames, N), with ``weights``
(planes, 1, N) that are 1 where the reference is defined, and returns the cost's slope with respect to ``values``,
up to a positive factor per plane.
"""

from typing import Final

import torch
from torch import Tensor

# A slice shares only a few hundred pixels with the other planes, which cannot fill a finer histogram.
BINS: Final = 12


def ssd_slope(values: Tensor, reference: Tensor, weights: Tensor) -> Tensor:
    """The sum of squared differences, the paper's Eq. 2."""
    return (values - reference) * weights


def nmi_slope(values: Tensor, reference: Tensor, weights: Tensor) -> Tensor:
    """Minus the normalised mutual information (H(A) + H(B)) / H(A, B), of intensities from 0 to 1."""
    own, own_slope = _parzen(values.flatten(1))
    other = _parzen(reference.flatten(1))[0] * weights.expand_as(values).flatten(1)[..., None]
    joint = own.mT @ other + 1e-6
    joint = joint / joint.sum((1, 2), keepdim=True)
    own_marginal, other_marginal = joint.sum(2, keepdim=True), joint.sum(1, keepdim=True)
    nmi = (_entropy(own_marginal) + _entropy(other_marginal)) / _entropy(joint)
    per_bin = own_marginal.log() - nmi * joint.log()
    return ((own_slope @ per_bin) * other).sum(-1).view_as(values)


def _parzen(values: Tensor) -> tuple[Tensor, Tensor]:
    """Each value's share (..., BINS) in each bin under a Gaussian window, and the slope of that share."""
    offsets = torch.arange(BINS, device=values.device) - values[..., None] * (BINS - 1)
    shares = (-offsets.square()).softmax(-1)
    return shares, shares * (offsets - (shares * offsets).sum(-1, keepdim=True))


def _entropy(histogram: Tensor) -> Tensor:
    return torch.special.entr(histogram).sum((1, 2), keepdim=True)
