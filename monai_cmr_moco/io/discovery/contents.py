"""What a folder or an archive holds, as far as its listing and a few headers show."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Final

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.io import limits, names
from monai_cmr_moco.io.files import StudyFile, is_archive, is_hidden, is_output_folder, leads_back, study_files
from monai_cmr_moco.io.guide_points import is_guide_point_file
from monai_cmr_moco.io.names import VolumeName
from monai_cmr_moco.io.volumes import Volume

if TYPE_CHECKING:
    from monai_cmr_moco.io.dicom.frames import Frame, Pose

_NOT_DICOM: Final = (".csv", ".json", ".txt", ".md", ".html", ".pdf", ".png", ".jpg")


@dataclass(frozen=True)
class Folder:
    """What lies directly in a folder, sorted by name.

    Attributes:
        files: The names of its files other than archives.
        children: Its subfolders and archives, each of which might be a study.
    """

    path: Path
    files: list[str]
    children: list[Path]

    @classmethod
    def scan(cls, path: Path, root: Path) -> "Folder":
        """List ``path``, without the links that lead to a place that the search from ``root`` reaches anyway."""
        files, children = [], []
        with suppress(OSError):  # Reading the folder as a study reports it.
            for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
                if is_hidden(entry.name):
                    continue
                if entry.is_file() and not is_archive(entry.name):
                    files.append(entry.name)
                elif not is_output_folder(entry.path) and not leads_back(entry, root):
                    children.append(path / entry.name)
        return cls(path, files, children)

    @property
    def volumes(self) -> list[str]:
        return list(filter(names.is_volume, self.files))

    @property
    def own_contents(self) -> "Contents":
        return Contents([StudyFile.at(self.path / name) for name in self.files])


class Contents:
    """Some files, whose headers are read only until a question about them is answered."""

    def __init__(self, files: Sequence[StudyFile]) -> None:
        self.files = files
        self.volumes = [file for file in files if names.is_volume(file.name)]
        self._others = [f for f in files if not names.is_volume(f.name) and not f.name.lower().endswith(_NOT_DICOM)]

    @classmethod
    def of(cls, path: Path) -> "Contents":
        with suppress(StudyError):
            return cls(sorted(islice(study_files(path), limits.MAX_FILES), key=lambda file: file.name))
        return cls([])

    @cached_property
    def standard_names(self) -> set[tuple[str, bool]]:
        """The view of each standard file name, and whether it is that of labels. Guide points label a whole study."""
        given = (VolumeName.of(file.name) for file in self.volumes)
        found: set[tuple[str, bool]] = {
            (name.view, name.is_labels) for name in given if name.view and name.is_whole_view
        }
        return (
            found | {("sa", True), ("4ch", True)} if any(is_guide_point_file(f.basename) for f in self.files) else found
        )

    @cached_property
    def first_image(self) -> "Frame | None":
        """The first DICOM image."""
        return next((frame for file in self._others for frame in _frames(file)), None)

    @property
    def has_images(self) -> bool:
        return bool(self.volumes or self.standard_names or self.first_image)

    @cached_property
    def has_stack(self) -> bool:
        return any(view == "sa" for view, _ in self.standard_names) or geometry.holds_stack(self.planes)

    @cached_property
    def is_complete(self) -> bool:
        """Whether there is a stack and another view."""
        views = {view for view, _ in self.standard_names}
        return ("sa" in views and len(views) > 1) or _are_complete(self.planes)

    @cached_property
    def planes(self) -> list[Floats]:
        """The affines of the cines: enough to show a stack and another view, if there are such."""
        planes = [affine for file in self.volumes for affine in first_slices(file)]
        poses: set[Pose] = set()
        for count, file in enumerate(_ends_first(self._others)):
            if count == 3 and len(poses) == 1:  # The first, the last and the middle file show one plane.
                break
            new = {frame.pose for frame in _frames(file) if frame.may_be_of_a_cine} - poses
            poses |= new
            planes += [affine for pose in new if (affine := geometry.pose_affine(*pose[:3])) is not None]
            if new and _are_complete(planes):
                break
        return planes

    def is_part_with(self, other: "Contents") -> bool:
        """Whether both hold DICOM of one exam, and each other images of it."""
        a, b = self.first_image, other.first_image
        if (
            not a
            or not b
            or (_exam(a), a.series.number, a.place, a.pose) == (_exam(b), b.series.number, b.place, b.pose)
        ):
            return False
        return _exam(a) == _exam(b) or bool(self._exams & other._exams)  # The first image may be a stray.

    @cached_property
    def _exams(self) -> set[tuple[str, str]]:
        return {_exam(frame) for file in islice(_ends_first(self._others), 3) for frame in _frames(file)}


def first_slices(file: Path | StudyFile) -> list[Floats]:
    """The affines of up to three of a volume's slices; none if it cannot be read."""
    with suppress(StudyError):
        volume = Volume.open(file)
        return [geometry.slice_affine(volume.affine, index) for index in range(min(volume.shape[2], 3))]
    return []


def _exam(frame: "Frame") -> tuple[str, str]:
    return frame.series.patient, frame.series.study


def _are_complete(planes: Sequence[Floats]) -> bool:
    return any(not geometry.are_parallel(planes[0], plane) for plane in planes) and geometry.holds_stack(planes)


def _frames(file: StudyFile) -> Sequence["Frame"]:
    from monai_cmr_moco.io.dicom.frames import read_header  # pydicom is slow to import.

    with suppress(StudyError):
        return header.frames if (header := read_header(file)) else ()
    return ()


def _ends_first(files: Sequence[StudyFile]) -> Iterator[StudyFile]:
    """All the files: the first, the last, the middle one, and then those halfway between, ever closer."""
    yield from dict.fromkeys([*files[:1], *files[-1:]])
    spans = [(0, len(files) - 1)]
    for low, high in spans:
        if high - low > 1:
            yield files[middle := (low + high) // 2]
            spans += [(low, middle), (middle, high)]
