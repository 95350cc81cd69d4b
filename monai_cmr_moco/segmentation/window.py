"""Rectangles of pixels."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.segmentation.network import STRIDE


class Window(NamedTuple):
    """The pixels ``[top:bottom, left:right]``."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def whole(cls, shape: tuple[int, ...]) -> "Window":
        return cls(0, 0, shape[-2], shape[-1])

    @classmethod
    def around(cls, points: NDArray, margin: float, shape: tuple[int, ...], step: int = STRIDE) -> "Window":
        """The part of an image within ``margin`` of ``points`` (N, 2), grown to multiples of ``step``.

        With the network's stride as the step, a pixel meets the same filters in any window as in the whole image.
        """
        points = np.round(points, 2)  # so that a whole number stays one, whatever an affine's last digits are
        low = np.floor((points.min(axis=0) - margin) / step) * step
        high = np.ceil((points.max(axis=0) + 1 + margin) / step) * step
        return cls(*np.clip([low, high], 0, shape[-2:]).astype(int).ravel().tolist())

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def corners(self) -> Floats:
        """The centres (4, 2) of the corner pixels."""
        return np.array([(i, j) for i in (self.top, self.bottom - 1) for j in (self.left, self.right - 1)], dtype=float)

    def contains(self, other: "Window") -> bool:
        rows = self.top <= other.top and other.bottom <= self.bottom
        return rows and self.left <= other.left and other.right <= self.right
