"""What a folder or an archive holds, as far as its listing and a few headers show."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Final

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.io import limits, names
from monai_cmr_moco.io.dicom.frames import Frame, Pose, read_header
from monai_cmr_moco.io.files import StudyFile, is_archive, is_hidden
from monai_cmr_moco.io.guide_points import is_guide_point_file
from monai_cmr_moco.io.listing import is_output_folder, leads_back, study_files
from monai_cmr_moco.io.names import VolumeName
from monai_cmr_moco.io.volumes import Volume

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
        return Contents(self.files[: limits.MAX_FILES], lambda name: StudyFile.at(self.path / name))


class Contents:
    """The names of some files, of which ``find`` gives each. Headers are read only until a question is answered."""

    def __init__(self, file_names: Sequence[str], find: Callable[[str], StudyFile]) -> None:
        self.file_names, self._find = file_names, find
        self.volumes = list(filter(names.is_volume, file_names))

    @classmethod
    def of(cls, path: Path) -> "Contents":
        """All the files in a folder or an archive."""
        if path.is_dir() and not (folder := Folder.scan(path, path)).children:  # As a series: its listing is enough.
            return folder.own_contents
        files = {}
        with suppress(StudyError):
            files = {file.name: file for file in islice(study_files(path), limits.MAX_FILES)}
        return cls(sorted(files), files.__getitem__)

    @cached_property
    def standard_names(self) -> set[tuple[str, bool]]:
        """The view of each standard file name, and whether it is that of labels. Guide points label a whole study."""
        found = {("sa", True), ("4ch", True)} if any(map(is_guide_point_file, self.file_names)) else set()
        given = map(VolumeName.of, self.volumes)
        return found | {(name.view, name.is_labels) for name in given if name.view and name.is_whole_view}

    @cached_property
    def first_image(self) -> Frame | None:
        """The first DICOM image."""
        return next((frame for name in filter(_may_be_dicom, self.file_names) for frame in self._frames(name)), None)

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
        planes = [affine for name in self.volumes for affine in first_slices(self._find(name))]
        poses: set[Pose] = set()
        for count, name in enumerate(self._ends_first()):
            if count == 3 and len(poses) == 1:  # The first, the last and the middle file show one plane.
                break
            new = {frame.pose for frame in self._frames(name) if frame.may_be_of_a_cine} - poses
            poses |= new
            planes += [affine for pose in new if (affine := pose.affine) is not None]
            if new and _are_complete(planes):
                break
        return planes

    def is_part_with(self, other: "Contents") -> bool:
        """Whether both hold DICOM of one exam, and each other images of it."""
        a, b = self.first_image, other.first_image
        if not a or not b or _identity(a) == _identity(b):
            return False
        return _exam(a) == _exam(b) or bool(self._exams & other._exams)  # The first image may be a stray.

    @cached_property
    def _exams(self) -> set[tuple[str, str]]:
        return {_exam(frame) for name in islice(self._ends_first(), 3) for frame in self._frames(name)}

    def _frames(self, name: str) -> Sequence[Frame]:
        with suppress(StudyError):
            return header.frames if (header := read_header(self._find(name))) else ()
        return ()

    def _ends_first(self) -> Iterator[str]:
        """What may be DICOM: the first file, the last, the middle one, and then those halfway between, ever closer."""
        files = list(filter(_may_be_dicom, self.file_names))
        yield from dict.fromkeys([*files[:1], *files[-1:]])
        spans = [(0, len(files) - 1)]
        for low, high in spans:
            if high - low > 1:
                yield files[middle := (low + high) // 2]
                spans += [(low, middle), (middle, high)]


def first_slices(file: Path | StudyFile) -> list[Floats]:
    """The affines of up to three of a volume's slices; none if it cannot be read."""
    with suppress(StudyError):
        volume = Volume.open(file)
        return [geometry.slice_affine(volume.affine, index) for index in range(min(volume.shape[2], 3))]
    return []


def _exam(frame: Frame) -> tuple[str, str]:
    return frame.series.patient, frame.series.study


def _identity(frame: Frame) -> tuple[object, ...]:
    return _exam(frame), frame.series.number, frame.place, frame.pose


def _may_be_dicom(name: str) -> bool:
    return not names.is_volume(name) and not name.lower().endswith(_NOT_DICOM)


def _are_complete(planes: Sequence[Floats]) -> bool:
    return any(not geometry.are_parallel(planes[0], plane) for plane in planes) and geometry.holds_stack(planes)
