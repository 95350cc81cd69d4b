"""The 17-layer fully convolutional network of Sinclair et al. (2017)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

STRIDE = 16
"""The network's coarsest step in pixels. The sides of its input are multiples of this."""


class ConvBlock(nn.Module):
    """Convolution, batch normalisation and ReLU."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1, size: int = 3) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)

    def forward(self, features: Tensor) -> Tensor:
        return self.norm(self.conv(features)).relu_()


class FCN(nn.Module):
    """Images (N, 1, X, Y) to logits (N, 3, X, Y) of background, blood pool and myocardium.

    Layers are named as in the paper's Fig. 1.

    Args:
        literal: Concatenate the five up-sampled maps into 320 channels, as the paper draws it. By default C15 and the
            convolution of C16, which are linear and 1×1, are folded together and applied before the up-sampling.
            That is the same function of the same weights, in a fraction of the time and memory.
        right_ventricle: Add a fourth output, the logit of the right ventricle. It takes a sigmoid of its own, and the
            first three count the right ventricle as background.

    Examples:
        >>> FCN()(torch.zeros(1, 1, 224, 224)).shape
        torch.Size([1, 3, 224, 224])
    """

    def __init__(self, literal: bool = False, right_ventricle: bool = False) -> None:
        super().__init__()
        self.literal = literal
        self.c1, self.c2 = ConvBlock(1, 16), ConvBlock(16, 16)
        self.c3, self.c4 = ConvBlock(16, 32, stride=2), ConvBlock(32, 32)
        self.c5, self.c6, self.c7 = ConvBlock(32, 64, stride=2), ConvBlock(64, 64), ConvBlock(64, 64)
        self.c8, self.c9, self.c10 = ConvBlock(64, 128, stride=2), ConvBlock(128, 128), ConvBlock(128, 128)
        self.c11, self.c12, self.c13 = ConvBlock(128, 256, stride=2), ConvBlock(256, 256), ConvBlock(256, 256)
        self.c14a, self.c14b, self.c14c = ConvBlock(16, 64), ConvBlock(32, 64), ConvBlock(64, 64)
        self.c14d, self.c14e = ConvBlock(128, 64), ConvBlock(256, 64)
        self.c15 = nn.Conv2d(320, 64, 1)
        self.c16 = ConvBlock(64, 64, size=1)
        self.c17 = nn.Conv2d(64, 3 + right_ventricle, 1)

    def forward(self, images: Tensor, window: tuple[int, int, int, int] | None = None) -> Tensor:
        """The logits, or only those of the pixels ``[top:bottom, left:right]`` of a ``window``.

        The head takes half of the time, and the context around a window does not need it. Along the window's edge,
        C14a sees zeros, as it does along an image's.
        """
        a = self.c2(self.c1(images))
        b = self.c4(self.c3(a))
        c = self.c7(self.c6(self.c5(b)))
        d = self.c10(self.c9(self.c8(c)))
        e = self.c13(self.c12(self.c11(d)))
        part = (0, 0, a.shape[2], a.shape[3]) if window is None else window
        maps = [
            self.c14a(_crop(a, part, 0)),
            self.c14b(_crop(b, part, 1)),
            self.c14c(_crop(c, part, 2)),
            self.c14d(_crop(d, part, 3)),
            self.c14e(_crop(e, part, 4)),
        ]
        if self.literal:
            return self.c17(self._literal_head(maps, part[0], part[1]))
        total = self._folded(maps)
        total = _add_enlarged(total, maps) if window is None else _add_gathered(total, maps, part[0], part[1])
        return self.c17(self.c16.norm(total).relu_())

    def _literal_head(self, maps: list[Tensor], top: int, left: int) -> Tensor:
        height, width = maps[0].shape[2], maps[0].shape[3]
        for level in range(1, len(maps)):
            enlarged = _enlarge(maps[level], level)[:, :, _offset(top, level) :, _offset(left, level) :]
            maps[level] = enlarged[:, :, :height, :width]
        return self.c16(self.c15(torch.cat(maps, dim=1)))

    def _folded(self, maps: list[Tensor]) -> Tensor:
        """Applies C15 and C16's convolution to each of ``maps``, and takes out the first, which is at full size."""
        weights = (self.c16.conv.weight.flatten(1) @ self.c15.weight.flatten(1))[:, :, None, None].chunk(5, dim=1)
        bias = self.c15.bias
        assert bias is not None
        for level in range(1, len(maps)):
            maps[level] = functional.conv2d(maps[level], weights[level])
        return functional.conv2d(maps.pop(0), weights[0], self.c16.conv(bias.view(1, -1, 1, 1)).flatten())


def _add_enlarged(total: Tensor, maps: list[Tensor]) -> Tensor:
    """``total`` plus the up-sampled ``maps`` of levels 1 to 4, by one matrix for each axis. This trains and exports."""
    count, channels, height, width = total.shape
    total = total.permute(0, 2, 3, 1).reshape(count, height, width * channels)
    for index, features in enumerate(maps):
        coarse = features.permute(0, 2, 3, 1)
        down, across = _enlarging_matrix(coarse, 1, index + 1)[:height], _enlarging_matrix(coarse, 2, index + 1)[:width]
        rows = torch.bmm(across.expand(count * coarse.shape[1], -1, -1), coarse.flatten(0, 1))
        total.baddbmm_(down.expand(count, -1, -1), rows.view(count, -1, width * channels))
    return total.view(count, height, width, channels).permute(0, 3, 1, 2)


def _add_gathered(total: Tensor, maps: list[Tensor], top: int, left: int) -> Tensor:
    """The same for a window, and sooner: each pixel sums its four neighbours in each map, as a bag of embeddings."""
    count, channels, height, width = total.shape
    table = torch.cat([features.permute(2, 3, 0, 1).flatten(0, 1) for features in maps]).flatten(1)
    start = 0
    rows, columns, downs, acrosses = [], [], [], []
    for index, features in enumerate(maps):
        row, down = _neighbours(features, 2, index + 1, top, height)
        column, across = _neighbours(features, 3, index + 1, left, width)
        rows += [start + row * features.shape[3]] * 2
        downs += [down] * 2
        columns.append(column.repeat_interleave(2, dim=1))
        acrosses.append(across.repeat_interleave(2, dim=1))
        start += features.shape[2] * features.shape[3]
    places = (torch.cat(rows, dim=1)[:, None] + torch.cat(columns, dim=1)).flatten(0, 1)
    shares = (torch.cat(downs, dim=1)[:, None] * torch.cat(acrosses, dim=1)).flatten(0, 1).to(table.dtype)
    sums = functional.embedding_bag(places, table, mode="sum", per_sample_weights=shares)
    return total.add_(sums.view(height, width, count, channels).permute(2, 3, 0, 1))


def _neighbours(features: Tensor, axis: int, level: int, edge: int, length: int) -> tuple[Tensor, Tensor]:
    """The two ``features`` (length, 2) beside each pixel of a window along one ``axis``, and their shares in it."""
    pixels = torch.arange(length, dtype=torch.float32, device=features.device) + _offset(edge, level)
    places = (pixels[:, None] + 0.5) / (1 << level) - 0.5
    beside = places.floor() + torch.arange(2, device=features.device)
    return beside.clamp(0, features.shape[axis] - 1).int(), 1 - (beside - places).abs()


def _crop(features: Tensor, window: tuple[int, int, int, int], level: int) -> Tensor:
    """The part of a ``level``'s features that the head needs for a ``window`` of the image."""
    top, left, bottom, right = window
    step, rim = 1 << level, 3 if level else 0
    return features[:, :, _start(top, level) : bottom // step + rim, _start(left, level) : right // step + rim]


def _start(edge: int, level: int) -> int:
    """Where a crop begins: two features early, one for the convolution and one for the up-sampling."""
    return max(edge // (1 << level) - 2, 0) if level else edge


def _offset(edge: int, level: int) -> int:
    """Where a window's ``edge`` lies in the up-sampled crop."""
    return edge - _start(edge, level) * (1 << level)


def _enlarge(features: Tensor, level: int) -> Tensor:
    return functional.interpolate(features, scale_factor=float(2**level), mode="bilinear", align_corners=False)


def _enlarging_matrix(features: Tensor, axis: int, level: int) -> Tensor:
    """What ``_enlarge`` does along one ``axis`` of ``features``."""
    identity = torch.eye(features.shape[axis], device=features.device)[None]
    enlarged = functional.interpolate(identity, scale_factor=float(2**level), mode="linear", align_corners=False)
    return enlarged[0].t().contiguous().to(features.dtype)
