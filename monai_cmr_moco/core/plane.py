"""A plane as it lies on disk: its geometry, and pixels that are read on demand."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import median
from typing import Any, Protocol

from numpy.typing import NDArray

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.views import View, plane_name


def matching_frame(frame: int, of: int, count: int) -> int:
    """Among ``count`` frames of one heartbeat, the nearest in phase to ``frame`` among ``of``."""
    return round(frame * count / of) % count


def usual_interval_ms(intervals: Iterable[float | None]) -> float | None:
    """The median of the frame intervals that are known. The heart rate differs between breath-holds."""
    known = [interval for interval in intervals if interval]
    return median(known) if known else None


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


@dataclass(frozen=True)
class Acquisition:
    """What a plane's files say about how it was acquired, by which planes are chosen and views are named.

    Attributes:
        series: The same for the planes of one series or file.
        order: Sorts planes by when they were acquired, as far as is known.
        view_is_given: Whether the view is certain, as from a standard file name or the user.
        index_is_given: Whether the index is certain, as the third index in a file that holds the whole view.
        is_kept: Whether the user asked for the plane, so that nothing may leave it out.
        hint: The view that its description suggests.
        patient: Equal for the planes of one patient. Never shown, like the next two.
        study: Equal for the planes of one exam.
        frame_of_reference: Equal for planes whose positions can be compared.
        has_position: False if its file gives only a spacing.
        is_corrected: Whether its file says that cmr-moco has moved it.
        under_stress: Whether its description speaks of stress.
        beat_ms: The length of its heartbeat, where the files state it.
        start_ms: The time from the trigger to its first frame, likewise.
        missing_frames: For how many of its frames a neighbour stands in.
        damage: What to raise if it is used: one of its files is broken.
    """

    series: str = field(default="", repr=False)
    order: int = 0
    view_is_given: bool = True
    index_is_given: bool = True
    is_kept: bool = False
    hint: View | None = None
    patient: str = field(default="", repr=False)
    study: str = field(default="", repr=False)
    frame_of_reference: str = field(default="", repr=False)
    has_position: bool = True
    is_corrected: bool = False
    under_stress: bool = False
    beat_ms: float | None = None
    start_ms: float | None = None
    missing_frames: int = 0
    damage: StudyError | None = None

    @property
    def is_settled(self) -> bool:
        """Whether the anatomy has nothing to add."""
        return self.view_is_given and self.index_is_given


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
        labels: The user's labels, if there are any, on the same grid and with our values. Beside images they have
            either all the frames, of which some may be blank, or only ``first_frame``.
        frame_interval_ms: The time between frames, where the files state it.
        first_frame: The frame from which the user's frame numbers count: 0, unless the files put end-diastole later.
        acquisition: What else its files say.
    """

    view: View
    index: int
    affine: Floats
    shape: tuple[int, int]
    source: str
    cine: Cine | None = None
    labels: Cine | None = None
    frame_interval_ms: float | None = None
    first_frame: int = 0
    acquisition: Acquisition = Acquisition()

    @property
    def name(self) -> str:
        return plane_name(self.view, self.index)

    @cached_property
    def normal(self) -> Floats:
        return geometry.plane_normal(self.affine)

    @cached_property
    def centre(self) -> Floats:
        return geometry.pixel_to_world(self.affine, [(self.shape[0] - 1) / 2, (self.shape[1] - 1) / 2])

    @property
    def frame_count(self) -> int:
        frames = self.cine or self.labels
        return frames.frame_count if frames else 0

    def height(self, direction: Floats) -> float:
        """How far its centre lies along ``direction``, in mm."""
        return float(self.centre @ direction)

    def acquired(self, **facts: Any) -> "Plane":
        """The plane with these attributes of its acquisition replaced."""
        return replace(self, acquisition=replace(self.acquisition, **facts))
