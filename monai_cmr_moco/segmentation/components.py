"""Connected components of many images at once, on any device and without waiting for it."""

import torch
from torch import Tensor
from torch.nn import functional

_ROUNDS = 3


def connected_components(classes: Tensor) -> Tensor:
    """A number below X * Y for each pixel of ``classes`` (N, X, Y), shared by neighbours of the same class.

    Each run of equal pixels takes the highest number in it, along the rows and the columns in turn. Testing for the end
    would make a GPU wait, so the rounds are counted. They suffice for rings and crescents, but would split a spiral.
    """
    rows = _runs(classes).flatten(1)
    columns = _runs(classes.transpose(1, 2)).transpose(1, 2).flatten(1)
    numbers = rows
    for runs in (columns, rows) * _ROUNDS:
        numbers = torch.zeros_like(runs).scatter_reduce_(1, runs, numbers, "amax").gather(1, runs)
    return numbers.view(classes.shape)


def heaviest_component(components: Tensor, weights: Tensor) -> Tensor:
    """The mask (N, X, Y) of each image's component with the highest sum of ``weights``."""
    totals = torch.zeros_like(weights).flatten(1).scatter_add_(1, components.flatten(1), weights.flatten(1))
    return components == totals.argmax(1)[:, None, None]


def _runs(classes: Tensor) -> Tensor:
    """Each image's runs of equal pixels along its rows, numbered from 0."""
    starts = functional.pad(classes[..., 1:] != classes[..., :-1], (1, 0), value=True)
    return (starts.flatten(1).cumsum(1) - 1).view(classes.shape)
