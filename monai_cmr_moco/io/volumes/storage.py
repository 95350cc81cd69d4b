"""What the volume formats have in common: an array on a grid, as a file stores it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco.core.geometry import Floats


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
    """

    shape: tuple[int, int, int, int]
    affine: Floats
    has_position: bool
    dtype: np.dtype
    scaling: tuple[float, float] = (1.0, 0.0)
    frame_interval_ms: float | None = None
    time_step: tuple[float, int] | None = None
    description: str = ""


class Storage(Protocol):
    """One file in one of the formats."""

    @property
    def layout(self) -> Layout: ...

    def blocks(self, frames_per_block: int) -> Iterator[NDArray]:
        """The stored values front to back, as (frames, Z, Y, X), unpacking no further than they are asked for."""
