"""From the files at a location to a study."""

from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256

from monai_cmr_moco.core.choices import NO_CHOICES, Choices, matches
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.study import Study, StudyLocation
from monai_cmr_moco.core.views import View
from monai_cmr_moco.io.files import StudyFile
from monai_cmr_moco.io.listing import list_files
from monai_cmr_moco.io.names import VolumeName, is_volume
from monai_cmr_moco.io.sources import read_planes
from monai_cmr_moco.io.volumes.files import VolumeFile
from monai_cmr_moco.io.volumes.planes import add_image_planes
from monai_cmr_moco.selection.inventory import Inventory, some_sources
from monai_cmr_moco.selection.rules import select_by_headers


def read_study(
    location: StudyLocation, choices: Choices = NO_CHOICES, *, use_labels: bool = False, only_view: View | None = None
) -> Study:
    """Read a study's headers. Pixels are read when a plane is asked for them.

    Views that no standard file name gives are provisional, and repeated slices and right-heart views are still there:
    :func:`monai_cmr_moco.selection.select` settles those from the anatomy.

    Args:
        location: One of the results of :func:`find_studies`.
        choices: The user's overrides.
        use_labels: Whether to use label files that lie beside images. Without images they are always used.
        only_view: The one view that must exist. Others are included only if they help to recognise it.

    Raises:
        StudyError: If a file in use is broken, or the study lacks a short-axis stack.

    Examples:
        >>> from pathlib import Path
        >>> from monai_cmr_moco.io import find_studies
        >>> study = read_study(*find_studies([Path("patient_01")]))
        >>> study.planes[-1].name, study.planes[-1].source
        ('4ch', 'la_4ch.nii.gz')
    """
    study = survey_study(location, choices, use_labels=use_labels, only_view=only_view)
    check_views(study, only_view)
    if use_labels and not any(plane.labels for plane in study.planes):
        raise StudyError(f"{study.name} has no label files beside its images; drop --use-labels.", "no labels")
    return study


def survey_study(
    location: StudyLocation, choices: Choices = NO_CHOICES, *, use_labels: bool = False, only_view: View | None = None
) -> Study:
    """:func:`read_study`, whichever views there are."""
    files, found = list_files(location), Inventory(location.name)
    if only_view and len(files) == 1 and is_volume(files[0].name) and location.paths[0].is_file():
        add_image_planes(found, [VolumeFile(files[0], VolumeName(only_view))])  # Whatever its name says.
    else:
        read_planes(found, files, choices, use_labels, only_view)
    if not (found.planes or found.left_out or found.unplaced):
        message = f"{location.name} holds no DICOM, NIfTI, NRRD or MetaImage files and no guide points."
        raise StudyError(message, "no images")
    _check_choices(choices, found, files)
    study = select_by_headers(found, choices, only_view)
    return replace(study, label_files=tuple(found.label_files), image_files=tuple(found.image_files), exam=_exam(study))


def check_views(study: Study, only_view: View | None = None) -> None:
    """Raise unless the study has ``only_view``, or else a short-axis stack."""
    if study.of_view(view := only_view or "sa"):
        return
    missing = "short-axis stack" if view == "sa" else f"{view} view"
    message = f"{study.name} has no {missing}"
    if study.planes:
        message += f": only {some_sources(study.planes)} could be used"
    if study.left_out:
        last = study.left_out[-1]
        message += f"; cmr-moco inspect lists what was left out, such as {last.source}: {last.reason}"
    raise StudyError(f"{message}.", f"no {missing}")


def _check_choices(choices: Choices, found: Inventory, files: Sequence[StudyFile]) -> None:
    """Refuse a misspelt source, which would otherwise be ignored."""
    sources = [name for file in files for name in (file.name, str(file))]
    sources += [item.source for items in (found.planes, found.left_out, found.unplaced) for item in items]
    for pattern in choices.sources:
        if "*" not in pattern and not any(matches(pattern, source) for source in sources):
            message = f"{found.name} has no series or file {pattern}; cmr-moco inspect lists those that it has."
            raise StudyError(message, "no such source")


def _exam(study: Study) -> str:
    """A digest of the patient and the study UID, and of the stack's direction: some anonymisers give all one UID."""
    if not study.planes or not (first := study.planes[0]).acquisition.study:
        return ""
    direction = (abs(first.normal).round(2) + 0.0).tolist()
    return sha256(repr((first.acquisition.patient, first.acquisition.study, direction)).encode()).hexdigest()[:16]
