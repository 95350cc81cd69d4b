"""The label and guide-point files that the user keeps beside the images, which move with them."""

import os
from collections.abc import Iterator
from pathlib import Path

from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.study import LeftOut
from monai_cmr_moco.core.views import image_name
from monai_cmr_moco.io.files import StudyFile
from monai_cmr_moco.io.guide_points import is_guide_point_file, is_slice_info
from monai_cmr_moco.io.names import is_volume, volume_stem
from monai_cmr_moco.io.volumes import Volume
from monai_cmr_moco.io.writers.guide_points import planes_of_slices, write_guide_points
from monai_cmr_moco.io.writers.matching import find_plane
from monai_cmr_moco.io.writers.shifts import PlaneShift, plane_shifts
from monai_cmr_moco.io.writers.stacks import corrected_stacks, slice_affines
from monai_cmr_moco.io.writers.volumes import open_beside, write_moved

# These files belong to the study, so there is no corrected copy to tell them from, only other tools' rounding.
_TOLERANCE_MM = 1.0


def write_user_labels(result: Result, folder: Path) -> None:
    """Write each of the study's label files under its own name, with all its classes and frames.

    A file that shows none of the study's planes is not written: see ``stray_label_files``.
    """
    shifts = plane_shifts(result)
    for volume, found, name in label_volumes(result):
        write_moved(volume, found, shifts, folder / name, labels=True)
    write_user_guide_points(result, folder)


def write_user_guide_points(result: Result, folder: Path) -> None:
    names = {path: name for path, name in _names(result).items() if is_guide_point_file(path.name)}
    for info in (path for path in names if is_slice_info(path.name)):
        if found := planes_of_slices(StudyFile.at(info), plane_shifts(result), _TOLERANCE_MM):
            files = [StudyFile.at(path) for path in names if path.parent == info.parent]
            write_guide_points(files, found, folder / names[info].parent)


def stray_label_files(result: Result) -> list[LeftOut]:
    """The label files that cannot move with the images, since they lie in none of the study's planes."""
    moved = {name for _, _, name in label_volumes(result)}
    stray = [name for name in _names(result).values() if is_volume(name.name) and name not in moved]
    return [LeftOut(name.as_posix(), "labels that lie in none of the planes, so not written", True) for name in stray]


def label_volumes(result: Result) -> Iterator[tuple[Volume, dict[int, PlaneShift], Path]]:
    """Each label file that shows planes of the study, those planes by slice, and its name in a result."""
    shifts = plane_shifts(result)
    for path, name in _names(result).items():
        if is_volume(path.name):
            volume = open_beside(path, shifts)
            planes = (find_plane(affine, volume.shape[:2], shifts, _TOLERANCE_MM) for affine in slice_affines(volume))
            if found := {index: plane for index, plane in enumerate(planes) if plane}:
                yield volume, found, name


def _names(result: Result) -> dict[Path, Path]:
    """The files' own names, with as many of their folders as tell them from each other and from the cines."""
    paths = result.study.label_files
    if not paths:
        return {}
    root = os.path.commonpath([path.absolute().parent for path in paths])
    stacks = corrected_stacks(plane_shifts(result))
    cines = {image_name(stack.first.view) + stack.suffix for stack in stacks if stack.first.cine}
    folder = "" if cines.isdisjoint(volume_stem(path.name).lower() for path in paths) else "labels"
    return {path: folder / path.absolute().relative_to(root) for path in paths}
