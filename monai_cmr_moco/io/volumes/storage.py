"""What the volume formats have in common: an array on a grid, as a file stores it."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.io import limits


class Segment(NamedTuple):
    """One structure of a 3D Slicer segmentation: the voxels of one layer that have its value."""

    name: str
    layer: int
    value: int


@dataclass(frozen=True, eq=False)
class Layout:
    """A file's header, with the axes in the file's own order.

    Attributes:
        shape: (X, Y, Z, T), the first axis changing fastest.
        affine: (4, 4), from voxel indices to RAS+ mm.
        has_position: False if the file gives only a spacing, which is then all that ``affine`` holds.
        dtype: The type of the stored values.
        scaling: The slope and intercept that turn stored values into true ones.
        frame_interval_ms: The step along the fourth axis, where the file states it.
        time_step: The same as NIfTI states it: ``pixdim[4]`` and the code of its unit.
        description: The header's free text.
        segments: Those of a 3D Slicer segmentation, whose fourth axis then holds layers and not time.
    """

    shape: tuple[int, int, int, int]
    affine: Floats
    has_position: bool
    dtype: np.dtype
    scaling: tuple[float, float] = (1.0, 0.0)
    frame_interval_ms: float | None = None
    time_step: tuple[float, int] | None = None
    description: str = ""
    segments: tuple[Segment, ...] = ()

    def check_size(self, source: str) -> None:
        x, y, z, frames = self.shape
        limits.check_limit(source, z, limits.MAX_SIDE, "pixels along a side")
        limits.check_image_size(source, (x, y), z * frames, self.dtype.itemsize)


class Storage(Protocol):
    """One file in one of the formats."""

    @property
    def layout(self) -> Layout: ...

    def read(self, count: int) -> NDArray:
        """The stored values (X, Y, Z, T) of at least the first ``count`` frames, unpacking as little as it can."""


@dataclass(frozen=True, eq=False)
class MergedLayers:
    """A segmentation with overlapping segments as one label map, in which each has its number from 1."""

    layers: Storage

    @property
    def layout(self) -> Layout:
        own = self.layers.layout
        segments = tuple(Segment(segment.name, 0, n) for n, segment in enumerate(own.segments, start=1))
        return replace(own, shape=(*own.shape[:3], 1), dtype=np.dtype(np.uint16), segments=segments)

    def read(self, count: int) -> NDArray:
        own = self.layers.layout
        layers, merged = self.layers.read(own.shape[3]), np.zeros(own.shape[:3], np.uint16)
        sizes = [np.count_nonzero(layers[..., layer] == value) for _, layer, value in own.segments]
        for n in np.argsort(sizes)[::-1]:  # A cavity is drawn over the epicardium's whole disc.
            merged[layers[..., own.segments[n].layer] == own.segments[n].value] = n + 1
        return merged[..., None]
