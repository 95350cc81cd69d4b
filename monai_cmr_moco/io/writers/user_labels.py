"""The labels, guide points and further images that the user keeps beside the cines, which move with them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from monai_cmr_moco.core.notice import Notice
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.study import Study
from monai_cmr_moco.core.views import image_name
from monai_cmr_moco.io.dicom import DicomCine
from monai_cmr_moco.io.files import StudyFile
from monai_cmr_moco.io.guide_points import is_guide_point_file, is_slice_info
from monai_cmr_moco.io.names import is_volume, volume_stem
from monai_cmr_moco.io.volumes import Volume, VolumeCine
from monai_cmr_moco.io.writers.guide_points import planes_of_slices, write_guide_points
from monai_cmr_moco.io.writers.matching import OWN_FILES_TOLERANCE_MM, find_plane
from monai_cmr_moco.io.writers.shifts import PlaneShift, plane_shifts
from monai_cmr_moco.io.writers.stacks import corrected_stacks, slice_affines
from monai_cmr_moco.io.writers.volumes import open_beside, write_moved


def write_user_labels(result: Result, folder: Path) -> None:
    """Write each of the study's label files under its own name, with all its classes and frames.

    A file that cannot move with the images is not written: see ``unwritten_files``.
    """
    write_user_volumes(result, result.study.label_files, folder, labels=True)
    write_user_guide_points(result, folder)


def write_user_volumes(result: Result, paths: Sequence[Path], folder: Path, *, labels: bool) -> None:
    for volume, found, name in movable_volumes(result, paths):
        write_moved(volume, found, plane_shifts(result), folder / name, labels=labels)


def write_user_guide_points(result: Result, folder: Path) -> None:
    paths = result.study.label_files
    names = {path: name for path, name in _names(result, paths).items() if is_guide_point_file(path.name)}
    for info in (path for path in names if is_slice_info(path.name)):
        if found := planes_of_slices(StudyFile.at(info), plane_shifts(result), OWN_FILES_TOLERANCE_MM):
            files = [StudyFile.at(path) for path in names if path.parent == info.parent]
            write_guide_points(files, found, folder / names[info].parent)


def seg_files(study: Study) -> list[StudyFile]:
    """The DICOM segmentations among the study's label files."""
    others = (path for path in study.label_files if not is_volume(path.name) and not is_guide_point_file(path.name))
    return [replace(StudyFile.at(path), alias="a DICOM segmentation") for path in others]


def unwritten_files(result: Result, dicom: bool = False) -> list[Notice]:
    """A note on each of the user's files that stays behind. ``dicom`` is whether DICOM is among the outputs."""
    study, reasons = result.study, []
    for paths in (study.label_files, study.image_files):
        moved = {name for _, _, name in movable_volumes(result, paths)}
        stray = [name for name in _names(result, paths).values() if is_volume(name.name) and name not in moved]
        reasons += [
            f"{name.as_posix()} is not written: it lies in none of the planes, or is already corrected"
            for name in stray
        ]
    planes = plane_shifts(result)
    for file in seg_files(study):
        from monai_cmr_moco.io.dicom.seg import frame_grids, opened  # pydicom is slow to import

        with opened(file, pixels=False) as seg:
            name = f"the DICOM segmentation in series {int(seg.get('SeriesNumber') or 0)}"
            if not any(find_plane(*grid, planes, OWN_FILES_TOLERANCE_MM) for grid in frame_grids(seg)):
                reasons.append(f"{name} is not written: it lies in none of the planes")
            elif not dicom:  # it identifies the patient, which no other output does
                reasons.append(f"{name} is corrected only with --outputs dicom")
    notices = [Notice("note", "file_not_written", reason) for reason in reasons]
    if dicom and not any(isinstance(plane.cine, DicomCine) for plane in study.planes):
        notices.append(Notice("note", "no_dicom", "no DICOM images were written, since the input is not DICOM"))
    return notices


def movable_volumes(result: Result, paths: Sequence[Path]) -> Iterator[tuple[Volume, dict[int, PlaneShift], Path]]:
    """Each of these files that shows planes of the study, those planes by slice, and its name in a result."""
    shifts = plane_shifts(result)
    # Beside uncorrected images, a corrected file would be moved a second time.
    is_raw = any(p.cine and not (isinstance(p.cine, VolumeCine) and p.cine.volume.is_corrected) for p in shifts)
    for path, name in _names(result, paths).items():
        if is_volume(path.name) and not ((volume := open_beside(path, shifts)).is_corrected and is_raw):
            planes = (find_plane(a, volume.shape[:2], shifts, OWN_FILES_TOLERANCE_MM) for a in slice_affines(volume))
            if found := {index: plane for index, plane in enumerate(planes) if plane}:
                yield volume, found, name


def _names(result: Result, paths: Sequence[Path]) -> dict[Path, Path]:
    """The files' own names, with as many of their folders as tell them from each other and from the cines."""
    paths = [path for path in paths if is_volume(path.name) or is_guide_point_file(path.name)]
    if not paths:
        return {}
    root = os.path.commonpath([path.absolute().parent for path in paths])
    stacks = corrected_stacks(plane_shifts(result))
    cines = {image_name(stack.first.view) + stack.suffix for stack in stacks if stack.first.cine}
    apart = "labels" if paths[0] in result.study.label_files else "images"
    folder = "" if cines.isdisjoint(volume_stem(path.name).lower() for path in paths) else apart
    return {path: folder / path.absolute().relative_to(root) for path in paths}
