"""Moving pixels within their plane. An offset of ``(1, 0)`` carries what was at ``[i, j]`` to ``[i + 1, j]``."""

import math
from collections.abc import Sequence

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

Offset = Sequence[float] | NDArray | Tensor

_LOBES = 4
# Offsets come through positions in mm, which headers round. One this close to a whole pixel is that whole pixel.
_WHOLE_PIXEL_TOLERANCE = 1e-3
_MAX_VOLUME_CHANGE = 0.009
_VOTE_REACH = 3
_VOTE_SIGMA = 1.5


def shift_slices(slices: Sequence[Tensor] | Tensor, offsets_pixels: NDArray | Tensor, labels: bool) -> Tensor:
    """Each of the ``slices`` (Z, ..., X, Y) moved by its own of the offsets (Z, 2)."""
    pairs = zip(slices, offsets_pixels, strict=True)
    return torch.stack([shift_pixels(pixels, offset, labels) if offset.any() else pixels for pixels, offset in pairs])


def shift_pixels(pixels: Tensor, offset_pixels: Offset, labels: bool) -> Tensor:
    """``shift_labels`` if the pixels are ``labels``, and otherwise ``shift_image``."""
    return (shift_labels if labels else shift_image)(pixels, offset_pixels)


def shift_image(pixels: Tensor, offset_pixels: Offset) -> Tensor:
    """``pixels`` (..., X, Y) moved by ``offset_pixels`` (2,), with a Lanczos-4 windowed sinc.

    Whole pixels move exactly. What comes in from outside is zero. The type is kept: integers are rounded and clipped
    to their range, and ringing never turns an image without negative values negative.

    Example:
        >>> shift_image(torch.tensor([[1, 2, 3]]), (0, 1))
        tensor([[0, 1, 2]])
    """
    whole, fraction = _split(offset_pixels)
    if not any(fraction):
        return _translate(pixels, whole)
    values = pixels.to(torch.float64 if pixels.element_size() > 2 and pixels.dtype != torch.float32 else torch.float32)
    floor = values.amin().clamp(max=0).nan_to_num(-math.inf)
    for dim, part in zip((-2, -1), fraction, strict=True):
        if part:
            values = _interpolate(values, dim, part)
    values.clamp_(min=floor)
    if not pixels.is_floating_point():
        limits = torch.iinfo(pixels.dtype)
        values.round_().clamp_(float(limits.min), float(limits.max))
    return _translate(values.to(pixels.dtype), whole)


def shift_labels(labels: Tensor, offset_pixels: Offset) -> Tensor:
    """``labels`` (..., X, Y) moved by ``offset_pixels`` (2,), with every value and every class's area kept.

    Nearest-neighbour sampling would leave the labels up to half a pixel off their image. So after the whole pixels,
    each border between two classes gives up as many pixels as the remaining fraction sweeps over, those first whose
    surroundings most belong to the other class. An image in which that would change an area by more than 0.9% moves
    by whole pixels only. What comes in from outside is zero.
    """
    whole, fraction = _split(offset_pixels)
    moved = _translate(labels, whole)
    images = moved.view(-1, *moved.shape[-2:])
    occupied = images.bool().any(0)
    if any(fraction) and occupied.any():
        corners = occupied.nonzero()
        (top, left), (bottom, right) = (corners.amin(0) - 1).clamp(min=0).tolist(), (corners.amax(0) + 2).tolist()
        box = images[:, top:bottom, left:right]
        values, classes = box.double().unique(return_inverse=True)
        box.copy_(values[_move_borders(classes, len(values), fraction, exempt=values == 0)])
    return moved


def _split(offset_pixels: Offset) -> tuple[list[int], list[float]]:
    """The nearest whole pixels, and the rest."""
    offsets = [float(offset) for offset in offset_pixels]
    rest = [offset - round(offset) for offset in offsets]
    return [round(offset) for offset in offsets], [part * (abs(part) > _WHOLE_PIXEL_TOLERANCE) for part in rest]


def _translate(pixels: Tensor, whole: Sequence[int]) -> Tensor:
    moved = pixels.new_zeros(pixels.shape)
    source, target = pixels, moved
    for dim, step in zip((-2, -1), whole, strict=True):
        kept = pixels.shape[dim] - abs(step)
        if kept <= 0:
            return moved
        source, target = source.narrow(dim, max(-step, 0), kept), target.narrow(dim, max(step, 0), kept)
    target.copy_(source)
    return moved


def _interpolate(values: Tensor, dim: int, fraction: float) -> Tensor:
    size = values.shape[dim]
    distances = torch.arange(-_LOBES, _LOBES + 1, dtype=torch.float64) + fraction
    weights = distances.sinc() * (distances / _LOBES).sinc() * (distances.abs() < _LOBES)
    padding = (_LOBES, _LOBES, 0, 0) if dim == -1 else (0, 0, _LOBES, _LOBES)
    padded = pad(values.reshape(-1, *values.shape[-2:]), padding, mode="replicate")
    result = padded.new_zeros(len(padded), *values.shape[-2:])
    for tap, weight in enumerate((weights / weights.sum()).tolist()):
        if weight:
            result.add_(padded.narrow(dim, tap, size), alpha=weight)
    return result.view(values.shape)


def _move_borders(classes: Tensor, count: int, fraction: Sequence[float], exempt: Tensor) -> Tensor:
    """``classes`` (N, X, Y), numbered below ``count``, moved by at most half a pixel."""
    places, incoming, swept = _swept_pixels(classes, count, fraction)
    _, height, width = classes.shape
    image, i, j = places // (height * width), places // width % height, places % width
    outgoing = classes[image, i, j]

    steps = torch.arange(-_VOTE_REACH, _VOTE_REACH + 1, device=classes.device)
    di, dj = torch.cartesian_prod(steps, steps).T
    distances = (di.double() + fraction[0]) ** 2 + (dj.double() + fraction[1]) ** 2
    closeness = torch.exp(-distances / (2 * _VOTE_SIGMA**2))  # in float64, which neither autocast nor TF32 rounds
    around = _at(classes, image[:, None], i[:, None] + di, j[:, None] + dj)
    votes = ((around == incoming[:, None]).double() - (around == outgoing[:, None]).double()) @ closeness

    _, border, lengths = ((image * count + outgoing) * count + incoming).unique(return_inverse=True, return_counts=True)
    quotas = swept.new_zeros(len(lengths)).index_add_(0, border, swept).add(1e-6).round()
    order = votes.argsort(descending=True, stable=True)
    order = order[border[order].argsort(stable=True)]
    rank = torch.arange(len(order), device=order.device) - (lengths.cumsum(0) - lengths)[border[order]]
    chosen = order[rank < quotas[border[order]]]
    # Where three classes meet, two may claim one pixel.
    moved = classes.flatten().scatter_reduce(0, places[chosen], incoming[chosen], "amax", include_self=False)
    moved = moved.view(classes.shape)

    before, after = _areas(classes, count), _areas(moved, count)
    kept = (((after - before).abs() <= _MAX_VOLUME_CHANGE * before) | exempt).all(1)
    return torch.where(kept[:, None, None], moved, classes)


def _swept_pixels(classes: Tensor, count: int, fraction: Sequence[float]) -> tuple[Tensor, Tensor, Tensor]:
    """Each pixel (as a flat index) that another class sweeps into, that class, and the share that it covers."""
    rows, columns = (torch.arange(size, device=classes.device) for size in classes.shape[1:])
    (u, v), (di, dj) = (abs(part) for part in fraction), (1 if part > 0 else -1 for part in fraction)
    keys, shares = [], []
    for step_i, step_j, share in ((di, 0, u * (1 - v)), (0, dj, (1 - u) * v), (di, dj, u * v)):
        neighbours = _at(classes, slice(None), rows[:, None] - step_i, columns - step_j).flatten()
        places = (neighbours != classes.flatten()).nonzero()[:, 0]
        keys.append(places * count + neighbours[places])
        shares.append(torch.full(places.shape, share, dtype=torch.float64, device=classes.device))
    distinct, inverse = torch.cat(keys).unique(return_inverse=True)
    swept = shares[0].new_zeros(len(distinct)).index_add_(0, inverse, torch.cat(shares))
    return distinct // count, distinct % count, swept


def _at(classes: Tensor, image: Tensor | slice, i: Tensor, j: Tensor) -> Tensor:
    return classes[image, i.clamp(0, classes.shape[1] - 1), j.clamp(0, classes.shape[2] - 1)]


def _areas(classes: Tensor, count: int) -> Tensor:
    flat = classes.flatten(1)
    return flat.new_zeros(len(flat), count).scatter_add_(1, flat, flat.new_ones(1).expand_as(flat))
