"""A plane as it lies on disk: its geometry, and pixels that are read on demand."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from numpy.typing import NDArray

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.views import View, plane_name


def matching_frame(frame: int, of: int, count: int) -> int:
    """Among ``count`` frames of one heartbeat, the nearest in phase to ``frame`` among ``of``."""
    return round(frame * count / of) % count


class Cine(Protocol):
    """The frames of one plane in time order, the first at the trigger. Implementations can be pickled."""

    @property
    def frame_count(self) -> int: ...

    def read(self, frames: Sequence[int]) -> NDArray:
        """The pixels (len(frames), X, Y). Callers must not write to them."""


@dataclass(frozen=True, eq=False)
class ArrayCine:
    """A cine in memory, as (frames, X, Y)."""

    pixels: NDArray

    @property
    def frame_count(self) -> int:
        return len(self.pixels)

    def read(self, frames: Sequence[int]) -> NDArray:
        return self.pixels[list(frames)]


@dataclass(frozen=True, eq=False)
class Plane:
    """One breath-hold's image plane: a short-axis slice or a long-axis view.

    Attributes:
        view: Which view the plane shows.
        index: Its slice number within the view: a stack file's third index, or else the order from base to apex.
        affine: (4, 4), from the centre of pixel ``(i, j, 0)`` to RAS+ mm.
        shape: (X, Y) in pixels.
        source: Where the user finds it, such as a file name or a series number. Never an identifier from a header.
        cine: The images, if there are any.
        labels: The user's labels, if there are any, on the same grid and in our convention.
        frame_interval_ms: The time between frames, where the files state it.
    """

    view: View
    index: int
    affine: Floats
    shape: tuple[int, int]
    source: str
    cine: Cine | None = None
    labels: Cine | None = None
    frame_interval_ms: float | None = None

    @property
    def name(self) -> str:
        return plane_name(self.view, self.index)

    @property
    def normal(self) -> Floats:
        return geometry.plane_normal(self.affine)

    @property
    def frame_count(self) -> int:
        frames = self.cine or self.labels
        return frames.frame_count if frames else 0
