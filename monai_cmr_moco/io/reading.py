"""From the files at a location to a study."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from monai_cmr_moco.core.choices import NO_CHOICES, Choices, matches
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.study import LeftOut, Study, StudyLocation
from monai_cmr_moco.core.views import View
from monai_cmr_moco.io import exams, gaps, names, views
from monai_cmr_moco.io.candidate import Candidate, Findings
from monai_cmr_moco.io.files import StudyFile, list_files
from monai_cmr_moco.io.sources import gather_planes, loose_planes
from monai_cmr_moco.io.volumes import phases


def read_study(
    location: StudyLocation, choices: Choices = NO_CHOICES, *, use_labels: bool = False, only_view: View | None = None
) -> Study:
    """Read a study's headers. Pixels are read when a plane is asked for them.

    Views that no standard file name gives are provisional, and repeated slices and right-heart views are still there:
    :func:`monai_cmr_moco.selection.select_planes` settles those from the anatomy.

    Args:
        location: One of the results of :func:`find_studies`.
        choices: The user's overrides.
        use_labels: Whether to use label files that lie beside images. Without images they are always used.
        only_view: The one view that must exist. Others are included only if they help to recognise it.

    Raises:
        StudyError: If a file in use is broken, or the study lacks a short-axis stack or a long-axis view.

    Example:
        >>> study = read_study(find_studies([Path("patient1")])[0])
        >>> study.planes[0].cine.read([0]).shape
        (1, 256, 208)
    """
    study = survey_study(location, choices, use_labels=use_labels, only_view=only_view)
    check_views(study, only_view)
    if use_labels and not any(plane.labels for plane in study.planes):
        raise StudyError(f"{study.name} has no label files beside its images; drop --use-labels.", "no labels")
    return study


def check_views(study: Study, only_view: View | None = None) -> None:
    """Raise unless the study has ``only_view``, or else a short-axis stack and a long-axis view."""
    present = {plane.view for plane in study.planes}
    if only_view in (None, "sa") and "sa" not in present:
        missing = "short-axis stack"
    elif only_view is None and present == {"sa"}:
        missing = "long-axis view"
    elif only_view and only_view not in present:
        missing = f"{only_view} view"
    else:
        return
    message = f"{study.name} has no {missing}"
    if study.planes:
        sources = list(dict.fromkeys(plane.source.partition("#")[0] for plane in study.planes))
        message += f" beside {', '.join(sources[:3])}{' and others' if sources[3:] else ''}"
    if study.left_out:
        last = study.left_out[-1]
        message += f"; cmr-moco inspect lists what was left out, such as {last.source}: {last.reason}"
    raise StudyError(f"{message}.", f"no {missing}")


def survey_study(
    location: StudyLocation, choices: Choices = NO_CHOICES, *, use_labels: bool = False, only_view: View | None = None
) -> Study:
    """:func:`read_study`, whichever views there are."""
    files, path = list_files(location), location.paths[0]
    if len(files) == 1 and names.is_volume(path.name) and path.is_file():
        if only_view is None:
            message = (
                f"{path.name} is one file, but a short-axis stack and a long-axis view are needed; give their folder."
            )
            raise StudyError(message, "single file")
        found = loose_planes(files[0], only_view, choices)
    else:
        found = gather_planes(files, choices, use_labels, only_view)
    if not (found.planes or found.left_out or found.unplaced):
        message = f"{path} holds no DICOM, NIfTI, NRRD or MetaImage files and no guide points."
        raise StudyError(message, "no images")

    found.planes = [plane.as_chosen(choices) for plane in found.planes]
    _check_choices(choices, found, files, location.name)
    _check_positions(found.planes, only_view)
    if not choices.one_exam:
        exams.keep_one_exam(found, location.name)
    views.assign_views(found)
    gaps.settle_unplaced(found, only_view)
    exams.keep_one_stack(found)
    gaps.doubt_lost_slices(found)
    if only_view:
        found.drop([plane for plane in found.planes if plane.damage and plane.view != only_view], "has a broken file")
    planes = views.numbered(found.planes, views.long_axis(found.planes))
    for plane in planes:
        # A broken long-axis view may yet turn out not to be needed.
        if plane.damage and plane.view == "sa":
            raise plane.damage
    return (phases.StudyFromEndDiastole if any(map(phases.end_diastole, planes)) else Study)(
        name=location.name,
        planes=tuple(plane.as_plane() for plane in planes) if all(p.is_settled for p in planes) else tuple(planes),
        left_out=_merged(found.left_out, planes),
        label_files=tuple(file.full_path for file in found.label_files),
        notices=tuple(found.notices),
    )


def _check_choices(choices: Choices, found: Findings, files: Sequence[StudyFile], name: str) -> None:
    """Refuse a misspelt source, which would otherwise be ignored."""
    sources = [file.name for file in files]
    sources += [item.source for items in (found.planes, found.left_out, found.unplaced) for item in items]
    for pattern in choices.sources:
        if "*" not in pattern and not any(matches(pattern, source) for source in sources):
            message = f"{name} has no series or file {pattern}; cmr-moco inspect lists those that it has."
            raise StudyError(message, "no such source")


def _check_positions(planes: Sequence[Candidate], only_view: View | None) -> None:
    """Planes need a position only to be related to those of another file."""
    if only_view is None and len({plane.series for plane in planes}) > 1:
        for plane in planes:
            if plane.no_position:
                raise plane.no_position


def _merged(left_out: Sequence[LeftOut], planes: Sequence[Candidate]) -> tuple[LeftOut, ...]:
    """Each note once, and one for a whole series whose planes are all left out for the same reason."""
    reasons = defaultdict(set)
    for note in (*left_out, *(LeftOut(plane.source, "") for plane in planes)):
        reasons[note.source.partition("#")[0]].add(note.reason)
    merged = (
        replace(note, source=series) if len(reasons[series := note.source.partition("#")[0]]) == 1 else note
        for note in left_out
    )
    return tuple(dict.fromkeys(merged))
