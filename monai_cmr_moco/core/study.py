"""A study as it lies on disk: its planes, and what else was found with them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mode

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.notice import Notice
from monai_cmr_moco.core.plane import Plane, matching_frame
from monai_cmr_moco.core.views import View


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
        label_files: The user's label volumes, guide points and DICOM segmentations, which move with the images.
        image_files: The user's images of single phases, such as ``sa_ED``, which move too.
        notices: What the user should know about how it was read.
        exam: A digest that is equal for two readings of one exam, if its files say which exam they show.
    """

    name: str
    planes: tuple[Plane, ...]
    left_out: tuple[LeftOut, ...] = ()
    label_files: tuple[Path, ...] = ()
    notices: tuple[Notice, ...] = ()
    exam: str = field(default="", repr=False)
    image_files: tuple[Path, ...] = ()

    def of_view(self, view: View) -> tuple[Plane, ...]:
        return tuple(plane for plane in self.planes if plane.view == view)

    @property
    def frame_count(self) -> int:
        """The usual number of frames in the short-axis stack, to which the user's frame numbers refer."""
        return mode(plane.frame_count for plane in self.of_view("sa") or self.planes)

    @property
    def usual_slices(self) -> tuple[Plane, ...]:
        """The short-axis slices that have the usual number of frames."""
        return tuple(plane for plane in self.of_view("sa") if plane.frame_count == self.frame_count)

    def frames_of(self, plane: Plane, frames: Sequence[int] | None) -> list[int]:
        """The plane's own frames at the phases of the study's ``frames``; planes differ in their counts.

        ``frames`` count from the plane's ``first_frame``. None stands for all its frames, in their own order.
        """
        usual, own = self.frame_count, plane.frame_count
        if frames is None:
            return list(range(own))
        for frame in frames:
            if not 0 <= frame < usual:
                raise StudyError(f"{self.name} has frames 0 to {usual - 1}, so no frame {frame}.", "no such frame")
            if frame and own == 1:
                raise StudyError(f"{plane.source} has one frame, so no frame {frame}.", "no such frame")
        return [(plane.first_frame + matching_frame(frame, usual, own)) % own for frame in frames]
