"""The 17-layer fully convolutional network of Sinclair et al. (2017)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

STRIDE = 16
"""The network's coarsest step in pixels. The sides of its input are multiples of this."""

LEVELS = (
    (("c1", "c2"), "c14a"),
    (("c3", "c4"), "c14b"),
    (("c5", "c6", "c7"), "c14c"),
    (("c8", "c9", "c10"), "c14d"),
    (("c11", "c12", "c13"), "c14e"),
)
"""From the finest level to the coarsest: its layers, and the one that takes its features to the head."""


class ConvBlock(nn.Module):
    """Convolution, batch normalisation and ReLU."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1, size: int = 3) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, size, stride, padding=size // 2, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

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

    def forward(self, images: Tensor) -> Tensor:
        a = self.c2(self.c1(images))
        b = self.c4(self.c3(a))
        c = self.c7(self.c6(self.c5(b)))
        d = self.c10(self.c9(self.c8(c)))
        e = self.c13(self.c12(self.c11(d)))
        maps = [self.c14a(a), self.c14b(b), self.c14c(c), self.c14d(d), self.c14e(e)]
        if self.literal:
            for level in range(1, len(maps)):
                maps[level] = _enlarge(maps[level], level)[:, :, : a.shape[2], : a.shape[3]]
            return self.c17(self.c16(self.c15(torch.cat(maps, dim=1))))
        weights, bias = self.folded_weights()
        for level in range(len(maps)):
            maps[level] = functional.conv2d(maps[level], weights[level], bias if level == 0 else None)
        return self.c17(self.c16.norm(_add_enlarged(maps[0], maps[1:])).relu_())

    def folded_weights(self) -> tuple[list[Tensor], Tensor]:
        """C15 and C16's convolution as one: its weights for each of the five maps, and its bias."""
        bias = self.c15.bias
        assert bias is not None
        weights = self.c16.conv.weight.flatten(1) @ self.c15.weight.flatten(1)
        return list(weights[:, :, None, None].chunk(5, dim=1)), self.c16.conv(bias.view(1, -1, 1, 1)).flatten()


def _add_enlarged(total: Tensor, maps: list[Tensor]) -> Tensor:
    """``total`` plus the up-sampled ``maps`` of levels 1 to 4, by one matrix for each axis."""
    count, channels, height, width = total.shape
    total = total.permute(0, 2, 3, 1).reshape(count, height, width * channels)
    for index, features in enumerate(maps):
        coarse = features.permute(0, 2, 3, 1)
        down, across = _enlarging_matrix(coarse, 1, index + 1)[:height], _enlarging_matrix(coarse, 2, index + 1)[:width]
        rows = torch.bmm(across.expand(count * coarse.shape[1], -1, -1), coarse.flatten(0, 1))
        total.baddbmm_(down.expand(count, -1, -1), rows.view(count, -1, width * channels))
    return total.view(count, height, width, channels).permute(0, 3, 1, 2)


def _enlarge(features: Tensor, level: int) -> Tensor:
    return functional.interpolate(features, scale_factor=float(2**level), mode="bilinear", align_corners=False)


def _enlarging_matrix(features: Tensor, axis: int, level: int) -> Tensor:
    """What ``_enlarge`` does along one ``axis`` of ``features``."""
    identity = torch.eye(features.shape[axis], device=features.device)[None]
    enlarged = functional.interpolate(identity, scale_factor=float(2**level), mode="linear", align_corners=False)
    return enlarged[0].t().contiguous().to(features.dtype)
