"""Moving pixels within their plane. An offset of ``(1, 0)`` carries what was at ``[i, j]`` to ``[i + 1, j]``."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Final

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

Offset = Sequence[float] | NDArray | Tensor


@dataclass(frozen=True)
class _Parameters:
    lobes: int = 4  # of the windowed sinc
    whole_pixel: float = 1e-3  # offsets come through rounded positions, and one this near a whole pixel is whole
    most_area_change: float = 0.009  # as a share of a class's area, which keeps volumes within 1%
    vote_sigma: float = 1.5  # in pixels: the surroundings that decide which border pixels change class
    vote_reach: int = 3  # in pixels, twice that
    block_pixels: int = 1_000_000  # interpolated at once, so that a CPU's cache holds them through all the taps


_PARAMETERS: Final = _Parameters()


def shift_slices(slices: Tensor, offsets_pixels: NDArray | Tensor, labels: bool) -> Tensor:
    """A copy of ``slices`` (Z, C, X, Y), each moved by its own of the offsets (Z, 2), as labels or as images."""
    moved = _empty_like(slices)
    shift = shift_labels if labels else shift_image
    step = slices.shape[1] if labels else max(1, _PARAMETERS.block_pixels // slices[0, 0].numel())
    for (index, offset), start in product(enumerate(offsets_pixels.tolist()), range(0, slices.shape[1], step)):
        block = index, slice(start, start + step)
        moved[block] = shift(slices[block], offset) if any(offset) else slices[block]
    return moved


def shift_image(pixels: Tensor, offset_pixels: Offset) -> Tensor:
    """``pixels`` (..., X, Y) moved by ``offset_pixels`` (2,), with a Lanczos-4 windowed sinc.

    Whole pixels move exactly. What comes in from outside is zero. The type is kept: integers are rounded and clipped
    to their range, and ringing never turns an image without negative values negative.

    Examples:
        >>> shift_image(torch.tensor([[1, 2, 3]]), (0, 1))
        tensor([[0, 1, 2]])
    """
    if _is_transposed(pixels):
        return shift_image(pixels.mT, (float(offset_pixels[1]), float(offset_pixels[0]))).mT
    whole, fraction = _split(offset_pixels)
    if not any(fraction):
        return _translate(pixels, whole)
    values = pixels.to(torch.float64 if pixels.element_size() > 2 and pixels.dtype != torch.float32 else torch.float32)
    floor = values.amin((-2, -1), keepdim=True).clamp(max=0).nan_to_num(-math.inf)
    margins = [_PARAMETERS.lobes * bool(part) for part in fraction[::-1] for _ in ("before", "after")]
    values = pad(values.reshape(-1, *values.shape[-2:]), margins, mode="replicate")
    for dim, part in zip((-2, -1), fraction, strict=True):
        if part:
            values = _interpolate(values, dim, part)
    values = values.view(pixels.shape).clamp_(min=floor)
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
    occupied = images[..., None].view(torch.uint8).amax(0).amax(-1)  # by their bytes, which every type can compare
    if any(fraction) and occupied.any():
        corners = occupied.nonzero()
        (top, left), (bottom, right) = (corners.amin(0) - 1).clamp(min=0).tolist(), (corners.amax(0) + 2).tolist()
        box = images[:, top:bottom, left:right]
        if labels.dtype == torch.uint8:  # which need no sorting to be numbered
            values, classes = torch.arange(int(box.amax()) + 1, device=box.device), box.contiguous()
        else:
            values, classes = box.double().unique(return_inverse=True)
        box.copy_(values.take(_move_borders(classes, len(values), fraction, exempt=values == 0)))
    return moved


def _is_transposed(pixels: Tensor) -> bool:
    """Whether memory runs along X, as NIfTI files do. Working in that order spares two transpositions."""
    return pixels.stride(-2) < pixels.stride(-1)


def _empty_like(pixels: Tensor) -> Tensor:
    """With each image in one piece. NumPy asks for huge pages, which a whole cine fills in a third of the time."""
    if _is_transposed(pixels):
        return _empty_like(pixels.mT).mT
    if pixels.device != torch.device("cpu"):
        return pixels.new_empty(pixels.shape)
    return torch.from_numpy(np.empty(pixels.nbytes, np.uint8)).view(pixels.dtype).view(pixels.shape)


def _split(offset_pixels: Offset) -> tuple[list[int], list[float]]:
    """The nearest whole pixels, and the rest."""
    offsets = [float(offset) for offset in offset_pixels]
    rest = [offset - round(offset) for offset in offsets]
    return [round(offset) for offset in offsets], [part * (abs(part) > _PARAMETERS.whole_pixel) for part in rest]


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


def _interpolate(padded: Tensor, dim: int, fraction: float) -> Tensor:
    """Without the margins along ``dim``."""
    lobes = _PARAMETERS.lobes
    distances = torch.arange(-lobes, lobes + 1, dtype=torch.float64) + fraction
    weights = distances.sinc() * (distances / lobes).sinc() * (distances.abs() < lobes)
    (pixels, weight), *further = (
        (padded.narrow(dim, tap, padded.shape[dim] - 2 * lobes), weight)
        for tap, weight in enumerate((weights / weights.sum()).tolist())
        if weight
    )
    result = pixels * weight
    for pixels, weight in further:
        result.add_(pixels, alpha=weight)
    return result


def _move_borders(classes: Tensor, count: int, fraction: Sequence[float], exempt: Tensor) -> Tensor:
    """``classes`` (N, X, Y), numbered below ``count``, moved by at most half a pixel."""
    places, incoming, swept = _swept_pixels(classes, count, fraction)
    (_, height, width), reach = classes.shape, _PARAMETERS.vote_reach
    image, i, j = places // (height * width), places // width % height, places % width
    padded, classes = pad(classes, (reach,) * 4, mode="replicate"), classes.long()
    outgoing = classes.take(places)

    steps = torch.arange(-reach, reach + 1, device=classes.device)
    di, dj = torch.cartesian_prod(steps, steps).T
    distances = (di.double() + fraction[0]) ** 2 + (dj.double() + fraction[1]) ** 2
    closeness = torch.exp(-distances / (2 * _PARAMETERS.vote_sigma**2))  # float64, which autocast and TF32 spare
    around = padded.unfold(1, len(steps), 1).unfold(2, len(steps), 1)[image, i, j].flatten(1).double()
    votes = (around.clone().eq_(incoming.double()[:, None]) - around.eq_(outgoing.double()[:, None])) @ closeness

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
    kept = (((after - before).abs() <= _PARAMETERS.most_area_change * before) | exempt).all(1)
    return torch.where(kept[:, None, None], moved, classes)


def _swept_pixels(classes: Tensor, count: int, fraction: Sequence[float]) -> tuple[Tensor, Tensor, Tensor]:
    """Each pixel (as a flat index) that another class sweeps into, that class, and the share that it covers."""
    padded, (_, height, width) = pad(classes, (1, 1, 1, 1), mode="replicate"), classes.shape
    (u, v), (di, dj) = (abs(part) for part in fraction), (1 if part > 0 else -1 for part in fraction)
    keys, shares = [], []
    for step_i, step_j, share in ((di, 0, u * (1 - v)), (0, dj, (1 - u) * v), (di, dj, u * v)):
        neighbours = padded.narrow(1, 1 - step_i, height).narrow(2, 1 - step_j, width).flatten()
        places = (neighbours ^ classes.flatten()).nonzero()[:, 0]
        keys.append(places * count + neighbours[places])
        shares.append(torch.full(places.shape, share, dtype=torch.float64, device=classes.device))
    distinct, inverse = torch.cat(keys).unique(return_inverse=True)
    swept = shares[0].new_zeros(len(distinct)).index_add_(0, inverse, torch.cat(shares))
    return distinct // count, distinct % count, swept


def _areas(classes: Tensor, count: int) -> Tensor:
    flat = classes.flatten(1)
    return flat.new_zeros(len(flat), count).scatter_add_(1, flat, flat.new_ones(1).expand_as(flat))
