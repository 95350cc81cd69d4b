"""Which of a study's files its planes come from, when it has several kinds.

Volumes with standard names come first, then DICOM, other volumes, label files, and last guide points.
"""

from collections.abc import Sequence
from contextlib import suppress

from monai_cmr_moco.core.choices import Choices
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.study import LeftOut
from monai_cmr_moco.core.views import View
from monai_cmr_moco.io import names
from monai_cmr_moco.io.candidate import Findings
from monai_cmr_moco.io.dicom import find_cines
from monai_cmr_moco.io.files import StudyFile
from monai_cmr_moco.io.guide_points.files import is_guide_point_file
from monai_cmr_moco.io.guide_points.planes import contour_planes
from monai_cmr_moco.io.names import VolumeName
from monai_cmr_moco.io.volumes.planes import (
    VolumeFile,
    attach_labels,
    image_planes,
    label_files,
    label_planes,
    relate_to_stack,
)


def loose_planes(file: StudyFile, view: View, choices: Choices) -> Findings:
    """The planes of a volume that is taken to be the images of ``view``, whatever its name."""
    return image_planes([VolumeFile(file, VolumeName(view))], choices)


def gather_planes(files: Sequence[StudyFile], choices: Choices, use_labels: bool, only_view: View | None) -> Findings:
    """The planes in ``files``, with the user's labels if they are asked for or if there are no images."""
    found = Findings()
    files = _not_left_out(files, choices, found)
    volumes = _volumes(files, choices, found)
    relate_to_stack(volumes)
    points = [file for file in files if is_guide_point_file(file.basename)]
    others = [file for file in files if not names.is_volume(file.name) and not is_guide_point_file(file.basename)]

    standard = {file.name.view for file in volumes if file.name.view and not file.name.is_labels}
    standard_suffices = only_view in standard or ("sa" in standard and len(standard) > 1)
    if only_view in standard:
        volumes = [file for file in volumes if file.name.view in (only_view, None)]
    if others and not standard_suffices:
        found.take(find_cines(others, choices))

    labels = label_files(volumes, may_be_broken=standard_suffices or bool(found.planes))
    unlabelled = [file for file in volumes if file not in labels]
    images = []
    for file in unlabelled:
        source, view = file.file.name, names.hinted_view(file.file.basename)
        fills_in = view and view not in standard and only_view not in standard and not file.name.is_labels
        if found.planes:
            found.leave_out(source, "the DICOM files are used")
        elif standard_suffices and not (file.name.view or fills_in or choices.keeps(source)):
            found.leave_out(source, "the files with standard names are used (see --keep)", notable=_is_cine(file))
        else:
            images.append(file)
    if images:
        found.take(image_planes(images, choices))

    if points and not labels and (use_labels or not found.planes):
        found.take(contour_planes(points, choices))
    elif not found.planes:
        found.take(label_planes(labels, choices))
    elif use_labels:
        attach_labels(found, labels, choices)
    found.label_files = [*(file.file for file in labels), *points]
    unmoved = {file.file.name for file in unlabelled if file.name.is_labels}
    reason = "named like labels, but holds other values, so it is not moved (see cmr-moco apply)"
    found.left_out = [LeftOut(item.source, reason, True) if item.source in unmoved else item for item in found.left_out]
    return found


def _is_cine(file: VolumeFile) -> bool:
    with suppress(StudyError):
        return file.volume.shape[3] > 1
    return False


def _not_left_out(files: Sequence[StudyFile], choices: Choices, found: Findings) -> list[StudyFile]:
    kept = []
    for file in files:
        if not choices.leaves_out(file.name):
            kept.append(file)
        else:
            is_whole_folder = file.folder and choices.leaves_out(f"{file.folder}/")
            found.leave_out_by_choice(file.folder if is_whole_folder else file.name)
    return kept


def _volumes(files: Sequence[StudyFile], choices: Choices, found: Findings) -> list[VolumeFile]:
    """The volumes whose names do not rule them out."""
    volumes = [VolumeFile(file, VolumeName.of(file.name)) for file in files if names.is_volume(file.name)]
    at_top = {(file.name.view, file.name.is_labels) for file in volumes if file.name.view and not file.file.folder}
    kept = []
    for file in volumes:
        source = file.file.name
        reason = None if file.name.view else names.other_kind(names.volume_stem(source))
        if is_second := bool(file.file.folder) and (file.name.view, file.name.is_labels) in at_top:
            reason = "in a subfolder, while the study's own folder has that view"
        if reason and not choices.keeps(source):
            found.leave_out(source, reason, notable=is_second)
        else:
            kept.append(file)
    return kept
