"""A trained network's logits in one window. The head takes half of the time, and the context does not need it."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights

from monai_cmr_moco.segmentation.network import FCN, LEVELS, ConvBlock
from monai_cmr_moco.segmentation.window import Window

Maps = Callable[[Tensor, Sequence[Window]], list[Tensor]]
"""From images (N, 1, X, Y) between 0 and 1 to what a crop of each level adds to C16, as (N, *crop.shape, 64)."""


class WindowedFCN(nn.Module):
    """``network``, with ``maps`` in place of all that comes before the up-sampling."""

    def __init__(self, network: FCN, maps: Maps) -> None:
        super().__init__()
        self._maps, self._bias = maps, fused_head(network)[1]
        self._classes, self._class_bias = network.c17.weight.flatten(1), network.get_parameter("c17.bias")

    def forward(self, images: Tensor, window: Window) -> Tensor:
        """The logits (N, classes, *window.shape) in float32. At the window's edge C14a sees zeros, as at an image's."""
        crops = tuple(_crop(window, level, images.shape) for level in range(len(LEVELS)))
        total, *coarse = self._maps(images, crops)
        coarse[-1] += self._bias  # to the smallest map, since up-sampling keeps a constant
        features = _add_enlarged(total, coarse, crops).relu_().flatten(1, 2)
        logits = (self._classes.to(features.dtype) @ features.mT).float() + self._class_bias[:, None]
        return logits.view(len(images), -1, *window.shape)


class FloatMaps:
    """The ``Maps`` of ``network``, on its device, in floats of one ``dtype``."""

    def __init__(self, network: FCN, dtype: torch.dtype) -> None:
        self._dtype = dtype
        self._mixes = [weight.to(dtype) for weight in fused_head(network)[0]]
        self._layers = {}
        for name, block in network.named_children():
            if isinstance(block, ConvBlock):
                weight, bias = (each.to(dtype) for each in fused(block))
                self._layers[name] = weight.to(memory_format=torch.channels_last), bias, block.conv.stride

    def __call__(self, images: Tensor, crops: Sequence[Window]) -> list[Tensor]:
        features, maps = images.to(self._dtype, memory_format=torch.channels_last), []
        for (layers, tap), mix, crop in zip(LEVELS, self._mixes, crops, strict=True):
            for name in layers:
                features = self._apply(name, features)
            maps.append(self._apply(tap, features[(..., *crop.slices)]).permute(0, 2, 3, 1) @ mix.T)
        return maps

    def _apply(self, layer: str, features: Tensor) -> Tensor:
        return functional.conv2d(features, *self._layers[layer], padding=1).relu_()


def fused(block: ConvBlock) -> tuple[Tensor, Tensor]:
    """The weights and the bias of one convolution that does the block's normalisation too."""
    return _normalized(block.conv.weight, None, block.norm)


def fused_head(network: FCN) -> tuple[tuple[Tensor, ...], Tensor]:
    """C15 and C16 up to its ReLU: a matrix for each level, and one bias."""
    weights, bias = network.folded_weights()
    weight, bias = _normalized(torch.cat(weights, dim=1), bias, network.c16.norm)
    return weight.flatten(1).chunk(len(LEVELS), dim=1), bias


def _normalized(weight: Tensor, bias: Tensor | None, norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    assert norm.running_mean is not None
    assert norm.running_var is not None
    return fuse_conv_bn_weights(weight, bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias)


def _crop(window: Window, level: int, shape: Sequence[int]) -> Window:
    """The features of a ``level`` that ``window`` needs: a rim for the convolution, and one for the up-sampling."""
    if level == 0:
        return window
    step = 2**level
    starts = (max(edge // step - 2, 0) for edge in window[:2])
    stops = (min(edge // step + 3, -(-length // step)) for edge, length in zip(window[2:], shape[-2:], strict=True))
    return Window(*starts, *stops)


def _add_enlarged(total: Tensor, coarse: Sequence[Tensor], crops: tuple[Window, ...]) -> Tensor:
    """Bilinear up-sampling as a bag of embeddings: each pixel sums its four neighbours in each ``coarse`` map."""
    rows, downs, columns, acrosses = _neighbours(crops, total.device)
    table = torch.cat([features.flatten(1, 2).transpose(0, 1) for features in coarse]).flatten(1)
    places, shares = (rows + columns).flatten(0, 1), (downs * acrosses).flatten(0, 1).to(table.dtype)
    sums = functional.embedding_bag(places, table, mode="sum", per_sample_weights=shares)
    return total.add_(sums.view(*crops[0].shape, len(total), -1).permute(2, 0, 1, 3))


@lru_cache(maxsize=256)
def _neighbours(crops: tuple[Window, ...], device: torch.device) -> tuple[Tensor, ...]:
    """Where in the table the neighbours' rows start and their shares (X, 1, 16), and the same for columns (Y, 16)."""
    window, start, levels = crops[0], 0, []
    for level, crop in enumerate(crops[1:], start=1):
        height, width = crop.shape
        rows, downs = _beside(range(window.top, window.bottom), level, range(crop.top, crop.bottom), device)
        columns, acrosses = _beside(range(window.left, window.right), level, range(crop.left, crop.right), device)
        vertical = (each[:, None].repeat(1, 1, 2) for each in (start + rows * width, downs))
        levels.append((*vertical, *(each.repeat_interleave(2, dim=1) for each in (columns, acrosses))))
        start += height * width
    return tuple(torch.cat(each, dim=-1) for each in zip(*levels, strict=True))


def _beside(pixels: range, level: int, features: range, device: torch.device) -> tuple[Tensor, Tensor]:
    """Which two of the ``features`` lie beside each of the ``pixels`` along one axis, and their shares in it."""
    centres = torch.arange(pixels.start + 0.5, pixels.stop, dtype=torch.float32, device=device)
    places = centres[:, None] / 2**level - (features.start + 0.5)
    beside = places.floor() + torch.arange(2, device=device)
    return beside.clamp(0, len(features) - 1).int(), 1 - (beside - places).abs()
