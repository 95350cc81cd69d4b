"""A study as it lies on disk: planes with a geometry, whose pixels are read on demand."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mode
from typing import Final, Literal, Protocol

from numpy.typing import NDArray

from monai_cmr_moco import geometry
from monai_cmr_moco.errors import StudyError
from monai_cmr_moco.geometry import Floats

View = Literal["sa", "2ch", "3ch", "4ch"]
VIEWS: Final[tuple[View, ...]] = ("sa", "2ch", "3ch", "4ch")

BACKGROUND: Final = 0
BLOOD_POOL: Final = 1
MYOCARDIUM: Final = 2


def image_name(view: View) -> str:
    """The stem of a view's image file, and its key in dictionary transforms: ``sa``, ``la_2ch`` and so on."""
    return view if view == "sa" else f"la_{view}"


def label_name(view: View) -> str:
    """The stem of a view's label file, and its key in dictionary transforms: ``lv_sa``, ``lv_la_2ch`` and so on."""
    return f"lv_{image_name(view)}"


def plane_name(view: View, index: int) -> str:
    """A plane in a message, such as ``sa slice 3`` or ``4ch``."""
    return view if view != "sa" and index == 0 else f"{view} slice {index}"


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


@dataclass(frozen=True)
class LeftOut:
    """A series or file that is not used, and why. It is ``notable`` if the user may have expected it to be used."""

    source: str
    reason: str
    notable: bool = False


@dataclass(frozen=True)
class StudyLocation:
    """Where a study lies: a folder, an archive, a pair of archives or a loose file."""

    name: str
    paths: tuple[Path, ...]


@dataclass(frozen=True, eq=False)
class Study:
    """The planes of one acquisition, ordered by view as in ``VIEWS``, then by index.

    Attributes:
        name: The user's own name for it.
        planes: Its planes.
        left_out: What else was found.
        label_files: The user's label or guide-point files, of whatever structure, which move with the images.
        notes: What else the user should know about how it was read, as clauses.
        doubts: Reasons, found while reading, why its result needs a review.
    """

    name: str
    planes: tuple[Plane, ...]
    left_out: tuple[LeftOut, ...] = ()
    label_files: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()

    def of_view(self, view: View) -> tuple[Plane, ...]:
        return tuple(plane for plane in self.planes if plane.view == view)

    @property
    def frame_count(self) -> int:
        """The usual number of frames in the short-axis stack, to which the user's frame numbers refer."""
        return mode(plane.frame_count for plane in self.of_view("sa") or self.planes)

    def frames_of(self, plane: Plane, frames: Sequence[int] | None, cine: Cine | None = None) -> list[int]:
        """The plane's own frames at the phases of the study's ``frames``; planes differ in their counts.

        None stands for all its frames. ``cine`` is the plane's images or labels, if their counts may differ.
        """
        usual, own = self.frame_count, (cine or plane).frame_count
        if frames is None:
            return list(range(own))
        for frame in frames:
            if not 0 <= frame < usual:
                raise StudyError(f"{self.name} has frames 0 to {usual - 1}, so no frame {frame}.", "no such frame")
            if frame and own == 1:
                what = f"The label file of {plane.source}" if plane.frame_count > 1 else plane.source
                raise StudyError(f"{what} has one frame, so no frame {frame}.", "no such frame")
        return [matching_frame(frame, usual, own) for frame in frames]
