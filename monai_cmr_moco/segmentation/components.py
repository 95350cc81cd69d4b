"""Connected components of many images at once, on any device and without waiting for it."""

import torch
from torch import Tensor
from torch.nn import functional

_ROUNDS = 3
_JUMPS = 4


def connected_components(classes: Tensor) -> Tensor:
    """A number below X * Y for each pixel of ``classes`` (N, X, Y), shared by neighbours of the same class.

    It is a union-find of the runs of equal pixels along the rows. In each round, those that a column connects hook
    onto the highest among them, and pointer jumping shortens the chains. Testing for the end would make a GPU wait, so
    the rounds are counted. They suffice for rings and thin crescents, though not for a maze.
    """
    rows = _runs(classes).flatten(1)
    columns = _runs(classes.transpose(1, 2)).transpose(1, 2).flatten(1)
    parents, numbers = torch.arange(rows.shape[1], device=rows.device).expand_as(rows), rows
    for _ in range(_ROUNDS):
        highest = torch.zeros_like(rows).scatter_reduce_(1, columns, numbers, "amax").gather(1, columns)
        parents = parents.scatter_reduce(1, numbers, highest, "amax")
        for _ in range(_JUMPS):
            parents = parents.gather(1, parents)
        numbers = parents.gather(1, rows)
    return numbers.view(classes.shape)


def heaviest_component(components: Tensor, weights: Tensor) -> Tensor:
    """The mask (N, X, Y) of each image's component with the highest sum of ``weights``."""
    totals = torch.zeros_like(weights).flatten(1).scatter_add_(1, components.flatten(1), weights.flatten(1))
    return components == totals.argmax(1)[:, None, None]


def _runs(classes: Tensor) -> Tensor:
    """Each image's runs of equal pixels along its rows, numbered from 0."""
    starts = functional.pad(classes[..., 1:] != classes[..., :-1], (1, 0), value=True)
    return (starts.flatten(1).cumsum(1) - 1).view(classes.shape)
