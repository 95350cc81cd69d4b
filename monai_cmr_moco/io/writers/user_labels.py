"""The label and guide-point files that the user keeps beside the images, which move with them."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from monai_cmr_moco.core.resampling import shift_labels
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.study import LeftOut
from monai_cmr_moco.io.files import StudyFile
from monai_cmr_moco.io.guide_points import is_guide_point_file, is_slice_info
from monai_cmr_moco.io.names import is_volume, volume_stem
from monai_cmr_moco.io.volume import Volume
from monai_cmr_moco.io.writers.guide_points import planes_of_slices, write_guide_points
from monai_cmr_moco.io.writers.shifts import PlaneShift, plane_shifts
from monai_cmr_moco.io.writers.views import cine_stem, placed_stacks
from monai_cmr_moco.io.writers.volumes import open_beside, planes_in, write_moved

# These files belong to the study, so there is no corrected copy to tell them from, only other tools' rounding.
_TOLERANCE_MM = 1.0


def write_user_labels(aligned: Result, folder: Path) -> None:
    """Write each of the study's label files under its own name, with all its classes and frames.

    A file that shows none of the study's planes is not written: see ``stray_label_files``.
    """
    shifts = plane_shifts(aligned)
    for volume, found, name in label_volumes(aligned, shifts):
        write_moved(volume, found, shifts, shift_labels, folder / name)
    write_user_guide_points(aligned, folder)


def write_user_guide_points(aligned: Result, folder: Path) -> None:
    names = {path: name for path, name in _names(aligned).items() if is_guide_point_file(path.name)}
    for info in (path for path in names if is_slice_info(path.name)):
        if found := planes_of_slices(StudyFile.at(info), plane_shifts(aligned), _TOLERANCE_MM):
            files = [StudyFile.at(path) for path in names if path.parent == info.parent]
            write_guide_points(files, found, folder / names[info].parent)


def stray_label_files(aligned: Result) -> list[LeftOut]:
    """The label files that cannot move with the images, since they lie in none of the study's planes."""
    moved = {name for _, _, name in label_volumes(aligned, plane_shifts(aligned))}
    stray = [name for name in _names(aligned).values() if is_volume(name.name) and name not in moved]
    return [LeftOut(name.as_posix(), "labels that lie in none of the planes, so not written", True) for name in stray]


def label_volumes(
    aligned: Result, shifts: Sequence[PlaneShift]
) -> Iterator[tuple[Volume, dict[int, PlaneShift], Path]]:
    """Each label file that shows planes of the study, those planes by slice, and its name in a result."""
    for path, name in _names(aligned).items():
        if is_volume(path.name):
            volume = open_beside(path, shifts)
            if found := planes_in(volume, shifts, _TOLERANCE_MM):
                yield volume, found, name


def _names(aligned: Result) -> dict[Path, Path]:
    """The files' own names, with as many of their folders as tell them from each other and from the cines."""
    paths = aligned.study.label_files
    if not paths:
        return {}
    root = os.path.commonpath([path.absolute().parent for path in paths])
    cines = {cine_stem(stack) for stack, _ in placed_stacks(aligned) if stack.first.cine}
    folder = "" if cines.isdisjoint(volume_stem(path.name).lower() for path in paths) else "labels"
    return {path: folder / path.absolute().relative_to(root) for path in paths}
