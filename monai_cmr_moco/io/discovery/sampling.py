"""Telling one study's parts from separate studies, by a look at a few of their files."""

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Final, TypeVar

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.geometry import Floats, pose_affine
from monai_cmr_moco.io import names
from monai_cmr_moco.io.dicom.frames import Frame, read_header
from monai_cmr_moco.io.files import StudyFile, is_archive, is_hidden, is_output_folder, study_files
from monai_cmr_moco.io.guide_points.files import is_guide_point_file
from monai_cmr_moco.io.names import VolumeName
from monai_cmr_moco.io.volumes.volume import Volume

T = TypeVar("T")

_CHILDREN_SAMPLED: Final = 6
_FILES_SAMPLED: Final = 24
_MOST_FILES_LISTED: Final = 5000
_MOST_FILES_OF_A_STUDY: Final = 200
_NOT_DICOM: Final = re.compile(r"\.(csv|json|txt|md|html)$")
_PART_NAME: Final = re.compile(
    r"(images?|labels?|masks?|segs?|segmentations?|nifti|nii|dicoms?|cines?|planes|contours|sax?|lax?|(lax?_?)?[234]ch)",
    re.IGNORECASE,
)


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
    def scan(cls, path: Path) -> "Folder":
        files, children = [], []
        with suppress(OSError):  # Reading the folder as a study reports it.
            for entry in sorted(os.scandir(path), key=lambda entry: entry.name):
                if is_hidden(entry.name):
                    continue
                if entry.is_file() and not is_archive(entry.name):
                    files.append(entry.name)
                elif not is_output_folder(entry.path):
                    children.append(path / entry.name)
        return cls(path, files, children)

    @property
    def volumes(self) -> list[str]:
        return list(filter(names.is_volume, self.files))


def spread(items: Sequence[T], count: int) -> list[T]:
    """At most ``count`` items, evenly from the first to the last."""
    if len(items) <= count:
        return list(items)
    return [items[n * (len(items) - 1) // (count - 1)] for n in range(count)]


def _files(path: Path) -> list[StudyFile]:
    with suppress(StudyError):
        return list(islice(study_files(path), _MOST_FILES_LISTED))
    return []


def is_named_study(path: Path) -> bool:
    """Whether a folder directly holds volumes or guide points, and is not named like a part of a study."""
    folder = Folder.scan(path)
    return bool(folder.volumes or any(map(is_guide_point_file, folder.files))) and not _PART_NAME.fullmatch(path.name)


def _are_parallel(a: Floats, b: Floats) -> bool:
    return bool(abs(geometry.plane_normal(a) @ geometry.plane_normal(b)) > 0.9999)


def _has_stack(planes: Sequence[Floats]) -> bool:
    for affine in planes:
        normal = geometry.plane_normal(affine)
        if len({round(float(other[:3, 3] @ normal)) for other in planes if _are_parallel(affine, other)}) >= 3:
            return True
    return False


def _is_whole(planes: Sequence[Floats]) -> bool:
    return _has_stack(planes) and not all(_are_parallel(planes[0], plane) for plane in planes)


def _first_slices(file: Path | StudyFile) -> list[Floats]:
    with suppress(StudyError):
        volume = Volume.open(file)
        return [geometry.slice_affine(volume.affine, index) for index in range(min(volume.shape[2], 3))]
    return []


def are_one_study(volumes: Sequence[Path]) -> bool:
    """Whether loose volumes are the views, slices or phases of one study, not one view of several."""
    given = [VolumeName.of(path.name) for path in volumes]
    if subjects := {name.subject for name in given if name.is_whole_view}:
        return None in subjects or (len(subjects) == 1 and len(volumes) > 1)
    images = [path for path, name in zip(volumes, given, strict=True) if not name.is_labels]
    if not 0 < len(images) <= _MOST_FILES_OF_A_STUDY:
        return not images
    files = list(map(_first_slices, images))
    slices, stacks = ([planes[0] for planes in files if len(planes) in counts] for counts in ([1], [2, 3]))
    if not stacks:
        return _has_stack(slices)
    return any(not _are_parallel(stacks[0], plane) for plane in slices) and len(stacks) <= len(slices) + 2


def has_standard_views(files: Iterable[str]) -> bool:
    """Whether these are the standard names of a short-axis and a long-axis view, among others."""
    views = {VolumeName.of(file).view for file in files if names.is_volume(file)} - {None}
    return "sa" in views and len(views) > 1


def is_stack(path: Path) -> bool:
    return len(_first_slices(path)) > 1


def has_loose_images(folder: Folder) -> bool:
    """Whether volumes or DICOM images lie directly in the folder."""
    plain = [name for name in folder.files if not _NOT_DICOM.search(name)]
    return bool(folder.volumes or _frames([StudyFile.at(folder.path / name) for name in spread(plain, 3)]))


def _has_sa_file(path: Path) -> bool:
    return "sa" in map(names.volume_stem, Folder.scan(path).volumes)


def _hold_an_exam(files: Sequence[StudyFile]) -> bool:
    if has_standard_views(file.basename for file in files) or any(is_guide_point_file(file.basename) for file in files):
        return True
    volumes = [file for file in files if names.is_volume(file.name)]
    planes = [plane for file in volumes[:_FILES_SAMPLED] for plane in _first_slices(file)]
    return _is_whole(planes) or _Glimpse.of([file for file in files if file not in volumes]).is_whole


def has_own_exam(folder: Folder) -> bool:
    """Whether the files that lie directly in the folder are an exam, rather than strays."""
    if len(folder.files) > _MOST_FILES_OF_A_STUDY:
        return has_loose_images(folder)
    return _hold_an_exam([StudyFile.at(folder.path / name) for name in folder.files])


def _has_several_exams(folder: Folder) -> bool:
    children = spread(folder.children, _CHILDREN_SAMPLED)
    return sum(_has_sa_file(child) or _hold_an_exam(_files(child)) for child in children) > 1


def are_studies(folder: Folder) -> bool:
    """Whether each of a folder's children is a study, rather than a series or another part of one."""
    if has_loose_images(folder) and (has_own_exam(folder) or not _has_several_exams(folder)):
        return False
    if sum(map(_has_sa_file, spread(folder.children, _CHILDREN_SAMPLED))) > 1:
        return True
    children = [child for child in folder.children if not _PART_NAME.fullmatch(child.stem)]
    if 2 * len(children) <= len(folder.children):
        return False
    listings = [_files(child) for child in spread(children, _CHILDREN_SAMPLED)]
    if any(is_guide_point_file(file.basename) for files in listings for file in files):
        return True
    volumes = [found for files in listings if (found := [file for file in files if names.is_volume(file.name)])]
    named = [{name.view for file in files if (name := VolumeName.of(file.name)).is_whole_view} for files in volumes]
    glimpses = [_Glimpse.of(files) for files in listings if not any(names.is_volume(file.name) for file in files)]
    slices = sum(bool(glimpse.exams) and not glimpse.has_stack for glimpse in glimpses)
    if any(named) and slices <= len(named):
        return any("sa" in views for views in named) or len(set(map(frozenset, filter(None, named)))) == 1
    if volumes and 2 * len(volumes) >= len(listings):
        stacks = [
            _has_stack([plane for file in files[:_FILES_SAMPLED] for plane in _first_slices(file)]) for files in volumes
        ]
        return 2 * sum(stacks) > len(stacks)
    return _are_dicom_studies(glimpses)


def _frames(files: Sequence[StudyFile]) -> list[Frame]:
    with suppress(StudyError):
        return [frame for file in files if (header := read_header(file)) for frame in header.frames]
    return []


@dataclass(frozen=True, eq=False)
class _Glimpse:
    """What a few of the DICOM files in a folder or an archive show."""

    files: Sequence[StudyFile]
    patient: str
    exams: frozenset[tuple[str, str]]
    has_stack: bool
    is_whole: bool

    @classmethod
    def of(cls, files: Sequence[StudyFile]) -> "_Glimpse":
        frames = _frames(spread(files, 3))
        if len({frame.pose for frame in frames}) != 1:  # Three files are enough to recognise the folder of one slice.
            frames = _frames(spread(files, _FILES_SAMPLED))
        poses = list(dict.fromkeys(frame.pose for frame in frames if frame.may_be_of_a_cine))
        planes = [affine for pose in spread(poses, _FILES_SAMPLED) if (affine := pose_affine(*pose[:3])) is not None]
        exams = frozenset((frame.series.patient, frame.series.study) for frame in frames)
        patient = mode([frame.series.patient for frame in frames] or [""])
        return cls(files, patient, exams, _has_stack(planes), _is_whole(planes))

    def is_copy_of(self, other: "_Glimpse") -> bool:
        """Whether both hold mostly the same images, rather than each a share of them."""
        own, others = (
            {(frame.series.number, frame.instance_number, frame.frame_number) for frame in _frames(files)}
            for files in (self.files, other.files)
        )
        return 2 * len(own & others) > min(len(own), len(others))


def _are_dicom_studies(everything: Sequence[_Glimpse]) -> bool:
    glimpses = [glimpse for glimpse in everything if glimpse.exams]
    if len(glimpses) < 2:
        # Beside a whole study, an empty or broken one makes a cohort; a folder of reports does not.
        broken = [g for g in everything if not g.exams and all(f.name.lower().endswith(".dcm") for f in g.files[:1])]
        return all(glimpse.is_whole for glimpse in glimpses) and len(broken) + len(glimpses) == len(everything)
    if len({glimpse.patient for glimpse in glimpses}) > max(1, 2 * len(glimpses) / 3):
        return True
    stacks = [glimpse for glimpse in glimpses if glimpse.has_stack]
    if len(stacks) < 2 or (len(stacks) < len(glimpses) and not any(glimpse.is_whole for glimpse in stacks)):
        return False
    return any(stacks[0].exams.isdisjoint(other.exams) for other in stacks) or stacks[0].is_copy_of(stacks[1])
