"""Telling one study's parts from separate studies, by a look at a few of their files."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Final, TypeVar

from monai_cmr_moco import geometry
from monai_cmr_moco.errors import StudyError
from monai_cmr_moco.geometry import Floats
from monai_cmr_moco.io import names
from monai_cmr_moco.io.files import StudyFile, is_archive, is_hidden, is_output_folder, study_files
from monai_cmr_moco.io.guide_points import is_guide_point_file
from monai_cmr_moco.io.names import VolumeName
from monai_cmr_moco.io.pose import pose_affine
from monai_cmr_moco.io.volume import Volume

T = TypeVar("T")

_CHILDREN_SAMPLED: Final = 6
_FILES_SAMPLED: Final = 24
_MOST_FILES_LISTED: Final = 5000
_MOST_FILES_OF_A_STUDY: Final = 200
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

    @property
    def subfolders(self) -> list[Path]:
        return [child for child in self.children if not is_archive(child.name)]


def spread(items: Sequence[T], count: int) -> list[T]:
    """At most ``count`` items, evenly from the first to the last."""
    if len(items) <= count:
        return list(items)
    return [items[n * (len(items) - 1) // (count - 1)] for n in range(count)]


def _files(path: Path) -> list[StudyFile]:
    with suppress(StudyError):
        return list(islice(study_files(path), _MOST_FILES_LISTED))
    return []


def holds_files(path: Path) -> bool:
    return bool(_files(path))


def is_named_study(path: Path) -> bool:
    """Whether a folder directly holds volumes or guide points, and is not named like a part of a study."""
    folder = Folder.scan(path)
    return bool(folder.volumes or any(map(is_guide_point_file, folder.files))) and not _PART_NAME.fullmatch(path.name)


@dataclass(frozen=True)
class _Glimpse:
    """What a few files of a folder or an archive show."""

    planes: list[Floats]
    owners: frozenset[tuple[str, str]] = frozenset()
    images: frozenset[str] = frozenset()

    @property
    def has_stack(self) -> bool:
        for affine in self.planes:
            normal = geometry.plane_normal(affine)
            if len({round(other[:3, 3] @ normal) for other in self.planes if _are_parallel(affine, other)}) >= 3:
                return True
        return False

    @property
    def is_whole(self) -> bool:
        return self.has_stack and not all(_are_parallel(self.planes[0], other) for other in self.planes)


def _are_parallel(a: Floats, b: Floats) -> bool:
    return bool(abs(geometry.plane_normal(a) @ geometry.plane_normal(b)) > 0.9999)


def _glimpse_of_dicom(files: Sequence[StudyFile]) -> _Glimpse:
    from monai_cmr_moco.io.dicom.frames import read_header  # pydicom is slow to import.

    for count in (3, _FILES_SAMPLED):  # Three files are enough to recognise the folder of one slice.
        frames = []
        with suppress(StudyError):
            frames = [
                frame for file in spread(files, count) if (header := read_header(file)) for frame in header.frames
            ]
        if len({frame.pose for frame in frames}) == 1:
            break
    cines = {frame.pose for frame in frames if frame.may_be_of_a_cine}
    return _Glimpse(
        planes=[affine for pose in islice(cines, 100) if (affine := pose_affine(*pose[:3])) is not None],
        owners=frozenset((frame.series.patient, frame.series.study) for frame in frames),
        images=frozenset(frame.instance_uid for frame in frames),
    )


def _glimpse_of_volumes(files: Sequence[Path | StudyFile]) -> _Glimpse:
    planes = []
    for file in files:
        with suppress(StudyError):
            volume = Volume.open(file)
            planes += [geometry.slice_affine(volume.affine, index) for index in range(min(volume.shape[2], 3))]
    return _Glimpse(planes)


def has_own_dicom(folder: Folder) -> bool:
    """Whether DICOM images lie directly in the folder."""
    plain = [name for name in folder.files if not re.search(r"\.(csv|json|txt|md|html)$", name)]
    files = [StudyFile.at(folder.path / name) for name in spread(plain, 3) if not names.is_volume(name)]
    return bool(files and _glimpse_of_dicom(files).owners)


def are_one_study(volumes: Sequence[Path]) -> bool:
    """Whether loose volumes are the views, slices or phases of one study, not one view of several."""
    stems = [names.volume_stem(path.name) for path in volumes]
    subjects = {match[1] if (match := names.SUBJECT_FILE.fullmatch(stem)) else None for stem in stems}
    if None not in subjects:
        return len(subjects) == 1 and len(volumes) > 1
    images = [path for path in volumes if not VolumeName.of(path.name).is_labels]
    if len(images) > _MOST_FILES_OF_A_STUDY:
        return False
    glimpses = [_glimpse_of_volumes([path]) for path in images]
    slices = _Glimpse([glimpse.planes[0] for glimpse in glimpses if len(glimpse.planes) == 1])
    stacks = [glimpse.planes[0] for glimpse in glimpses if len(glimpse.planes) > 1]
    if not stacks:
        return slices.has_stack
    return any(not _are_parallel(stacks[0], plane) for plane in slices.planes) and len(stacks) <= len(slices.planes) + 2


def are_studies(folder: Folder) -> bool:
    """Whether each of a folder's children is a study, rather than a series or another part of one."""
    if all(_PART_NAME.fullmatch(child.stem) for child in folder.children):
        return False
    listings = [files for child in spread(folder.children, _CHILDREN_SAMPLED) if (files := _files(child))]
    volumes = [[file for file in files if names.is_volume(file.name)] for files in listings]
    if any(is_guide_point_file(file.basename) for files in listings for file in files):
        return not folder.volumes
    if any(volumes):
        if any(VolumeName.of(file.name).view for files in volumes for file in files):
            return True
        glimpses = [_glimpse_of_volumes(files[:_FILES_SAMPLED]) for files in volumes if files]
        return 2 * sum(glimpse.has_stack for glimpse in glimpses) > len(glimpses) and not folder.volumes
    glimpses = [glimpse for files in listings if (glimpse := _glimpse_of_dicom(files)).owners]
    if len(glimpses) < 2:
        # Among broken or empty studies, one whole one still tells.
        return not folder.volumes and (not glimpses or glimpses[0].is_whole) and len(listings) > 1
    patients = [{patient for patient, _ in glimpse.owners} for glimpse in glimpses]
    if 2 * sum(glimpse.is_whole for glimpse in glimpses) > len(glimpses) or _mostly_differ(patients):
        return True
    stacks = [glimpse for glimpse in glimpses if glimpse.has_stack]
    are_copies = len(stacks) == len(glimpses) and len({glimpse.images for glimpse in stacks}) == 1
    return are_copies or (2 * len(stacks) > len(glimpses) and _mostly_differ([set(g.owners) for g in stacks]))


def _mostly_differ(owners: Sequence[set]) -> bool:
    return 2 * len(set(map(frozenset, owners))) > len(owners) + (len(owners) == 3)
