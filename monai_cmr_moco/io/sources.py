"""Which of a study's files its planes come from, when it has several kinds.

Volumes with standard names come first, then DICOM, other volumes, label files, and last guide points.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from monai_cmr_moco.core.choices import Choices
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.plane import matching_frame
from monai_cmr_moco.core.study import Study
from monai_cmr_moco.core.views import View
from monai_cmr_moco.io import descriptions, limits, names
from monai_cmr_moco.io.dicom import add_dicom_planes
from monai_cmr_moco.io.files import StudyFile
from monai_cmr_moco.io.guide_points import is_guide_point_file
from monai_cmr_moco.io.guide_points.planes import guide_point_planes
from monai_cmr_moco.io.volumes.files import VolumeFile, label_files, relate_to_stack, volume_files
from monai_cmr_moco.io.volumes.planes import add_image_planes
from monai_cmr_moco.io.volumes.user_labels import add_labels
from monai_cmr_moco.selection.inventory import Inventory
from monai_cmr_moco.selection.views import parallel_groups


def read_planes(
    found: Inventory, files: Sequence[StudyFile], choices: Choices, use_labels: bool, only_view: View | None
) -> None:
    """Add the planes in ``files``, with the user's labels if they are asked for or if there are no images."""
    files = _not_left_out(found, files, choices)
    volumes = _volumes(found, files, choices)
    points = [file for file in files if is_guide_point_file(file.name)]
    others = [file for file in files if not names.is_volume(file.name) and not is_guide_point_file(file.name)]

    standard = {file.name.view for file in volumes if file.name.view and not file.name.is_labels}
    standard_suffices = only_view in standard or ("sa" in standard and len(standard) > 1)
    if only_view in standard:
        volumes = [file for file in volumes if file.name.view in (only_view, None)]
    segmentations = []
    if others and not standard_suffices:
        segmentations = add_dicom_planes(found, others, choices)

    labels = label_files(volumes, may_be_broken=standard_suffices or bool(found.planes))
    images = []
    for file in (file for file in volumes if file not in labels):
        source, view = file.source, descriptions.hinted_view(file.file.basename)
        fills_in = view and view not in standard and only_view not in standard
        if file.name.is_labels and (found.planes or standard_suffices) and not choices.keeps(source):
            found.leave_out(source, "named like labels, but holds other values (see cmr-moco apply)", notable=True)
        elif found.planes:
            has_views = len(parallel_groups(found.planes)) > 1
            found.leave_out(source, "the DICOM files are used", notable=view not in (None, "sa") and not has_views)
        elif file.name.view or fills_in or not standard_suffices or choices.keeps(source):
            images.append(file)
        else:
            found.leave_out(source, "the files with standard names are used (see --keep)", notable=_is_cine(file))
    add_image_planes(found, images)

    if points and not labels and (use_labels or not found.planes):
        found.planes = guide_point_planes(found, points, choices)
    elif use_labels or not found.planes:
        _start_at_labelled_frame(found, files)
        add_labels(found, labels, images, choices)
        _add_segmentations(found, segmentations, choices)
    found.label_files += [file.full_path for file in (*(file.file for file in labels), *points, *segmentations)]


def _add_segmentations(found: Inventory, files: Sequence[StudyFile], choices: Choices) -> None:
    """Label the planes from DICOM segmentations, unless label volumes do."""
    if files and not any(plane.labels for plane in found.planes):
        from monai_cmr_moco.io.dicom.seg import seg_labels  # highdicom is slow to import.

        cines = seg_labels(files, found.planes, choices.label_values)
        found.planes = [replace(plane, labels=cine) for plane, cine in zip(found.planes, cines, strict=True)]


def _start_at_labelled_frame(found: Inventory, files: Sequence[StudyFile]) -> None:
    """In a result that is read as a study, the record says which frame the labels of one frame show."""
    for record in (file for file in files if file.name == "record.json" and found.planes):
        with suppress(ValueError, TypeError, KeyError, OSError):  # Another tool's file, or an earlier release's.
            frame = int(json.loads(record.head(limits.MAX_TEXT_BYTES))["label_frame"])
            usual = Study(found.name, tuple(found.planes)).frame_count
            found.planes = [replace(p, first_frame=matching_frame(frame, usual, p.frame_count)) for p in found.planes]


def _is_cine(file: VolumeFile) -> bool:
    with suppress(StudyError):
        return file.is_cine
    return False


def _not_left_out(found: Inventory, files: Sequence[StudyFile], choices: Choices) -> list[StudyFile]:
    kept, unnamed = [], []
    for file in files:
        if not choices.leaves_out(file.name) and not choices.leaves_out(str(file)):
            kept.append(file)
        elif file.alias:
            unnamed.append(file)
        else:
            is_whole_folder = file.folder and choices.leaves_out(f"{file.folder}/")
            found.leave_out_by_choice(file.folder if is_whole_folder else file.name)
    if unnamed:
        found.leave_out_by_choice(f"{unnamed[0]}{f' and {len(unnamed) - 1} others' if unnamed[1:] else ''}")
    return kept


def _volumes(found: Inventory, files: Sequence[StudyFile], choices: Choices) -> list[VolumeFile]:
    """The volumes whose names do not rule them out."""
    volumes = volume_files([file for file in files if names.is_volume(file.name)])
    at_top = {(file.name.view, file.name.is_labels) for file in volumes if file.name.view and not file.file.folder}
    kept = []
    for file in volumes:
        source = file.source
        reason = None if file.name.view else descriptions.other_kind(names.volume_stem(source))
        if is_second := bool(file.file.folder) and (file.name.view, file.name.is_labels) in at_top:
            reason = "in a subfolder, while the study's own folder has that view"
        if reason and not choices.keeps(source):
            found.leave_out(source, reason, notable=is_second)
        else:
            kept.append(file)
    relate_to_stack(kept)
    return kept
