"""Rectangles of pixels."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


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
    def around(cls, points: NDArray, margin: float, shape: tuple[int, ...], step: int = 1) -> "Window":
        """The part of an image within ``margin`` of ``points`` (N, 2), grown to multiples of ``step``."""
        low, high = [], []
        for axis, length in zip(points.T.tolist(), shape[-2:], strict=True):
            # Rounded, so that a whole number stays one, whatever an affine's last digits are.
            first, last = round(min(axis), 2) - margin, round(max(axis), 2) + 1 + margin
            low.append(min(max(math.floor(first / step) * step, 0), length))
            high.append(min(max(math.ceil(last / step) * step, 0), length))
        return cls(*low, *high)

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    @property
    def corners(self) -> NDArray:
        """The centres (4, 2) of the corner pixels."""
        return np.array([(i, j) for i in (self.top, self.bottom - 1) for j in (self.left, self.right - 1)], dtype=float)

    def contains(self, other: "Window") -> bool:
        rows = self.top <= other.top and other.bottom <= self.bottom
        return rows and self.left <= other.left and other.right <= self.right

    def union(self, other: "Window") -> "Window":
        return Window(*map(min, self[:2], other[:2]), *map(max, self[2:], other[2:]))

    def flipped(self, axes: tuple[int, ...], shape: tuple[int, ...]) -> "Window":
        """Where the same pixels lie once an image of this ``shape`` is flipped along ``axes``, -2 or -1."""
        top, bottom = (shape[-2] - self.bottom, shape[-2] - self.top) if -2 in axes else (self.top, self.bottom)
        left, right = (shape[-1] - self.right, shape[-1] - self.left) if -1 in axes else (self.left, self.right)
        return Window(top, left, bottom, right)

    def within(self, outer: "Window") -> "Window":
        """The same pixels, counted from the corner of ``outer``."""
        return Window(self.top - outer.top, self.left - outer.left, self.bottom - outer.top, self.right - outer.left)
