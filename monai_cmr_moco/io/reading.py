"""From the files at a location to a study."""

from collections import defaultdict
from collections.abc import Sequence

from monai_cmr_moco.errors import StudyError
from monai_cmr_moco.io import exams, names, views
from monai_cmr_moco.io.candidate import Candidate, Findings
from monai_cmr_moco.io.choices import NO_CHOICES, Choices, matches
from monai_cmr_moco.io.contour_planes import contour_planes
from monai_cmr_moco.io.files import StudyFile, list_files
from monai_cmr_moco.io.guide_points import is_guide_point_file
from monai_cmr_moco.io.names import VolumeName
from monai_cmr_moco.io.volume_planes import VolumeFile, attach_labels, image_planes, label_planes
from monai_cmr_moco.study import LeftOut, Study, StudyLocation, View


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
        message += f"; cmr-moco inspect lists what was left out, such as {last.source} ({last.reason})"
    raise StudyError(f"{message}.", f"no {missing}")


def survey_study(
    location: StudyLocation, choices: Choices = NO_CHOICES, *, use_labels: bool = False, only_view: View | None = None
) -> Study:
    """:func:`read_study`, whichever views there are."""
    everything = list_files(location)
    files = [file for file in everything if not choices.leaves_out(file.name)]
    is_loose = only_view is not None and len(everything) == 1 and names.is_volume(everything[0].name)
    found, label_files = _find_planes(files, choices, use_labels, only_view, is_loose and location.paths[0].is_file())
    for file in everything:
        if choices.leaves_out(file.name):
            found.leave_out_by_choice(file.name if names.is_volume(file.name) else file.folder or file.name)
    if not found.planes and not found.left_out:
        message = f"{location.paths[0]} holds no DICOM, NIfTI, NRRD or MetaImage files and no guide points."
        raise StudyError(message, "no images")

    found.planes = [plane.as_chosen(choices) for plane in found.planes]
    _check_choices(choices, found, everything, location.name)
    _check_positions(found.planes, only_view)
    if not choices.one_exam:
        exams.keep_one_exam(found, location.name)
    views.assign_views(found)
    exams.keep_one_stack(found)
    planes = views.numbered(found.planes, views.long_axis(found.planes))
    for plane in planes:
        # A broken long-axis view may yet turn out not to be needed.
        if plane.damage and plane.view == "sa":
            raise plane.damage
    return Study(
        name=location.name,
        planes=tuple(plane.as_plane() for plane in planes) if all(p.is_settled for p in planes) else tuple(planes),
        left_out=_merged(found.left_out, planes),
        label_files=tuple(file.full_path for file in label_files),
    )


def _find_planes(
    files: Sequence[StudyFile], choices: Choices, use_labels: bool, only_view: View | None, is_loose: bool
) -> tuple[Findings, list[StudyFile]]:
    """The planes of the best kind of file that there is, and the files of labels."""
    notes = Findings()
    volumes = _volume_files(files, choices, notes, only_view, is_loose)
    standard = {file.name.view for file in volumes if file.name.view and not file.name.is_labels}
    others = [file for file in files if not names.is_volume(file.name) and not is_guide_point_file(file.basename)]
    is_converted = only_view in standard or ("sa" in standard and len(standard) > 1)
    if only_view in standard:
        volumes = [file for file in volumes if file.name.view in (only_view, None)]

    found = Findings()
    if others and not is_converted:
        from monai_cmr_moco.io.dicom import find_cines  # pydicom is slow to import.

        found = find_cines(others, choices)
    labels = [file for file in volumes if file.is_labels(may_be_broken=is_converted or bool(found.planes))]
    images = [file for file in volumes if file not in labels]
    unused = [file for file in images if found.planes or (is_converted and not _is_named(file, choices))]
    for file in unused:
        notes.leave_out(
            file.file.name, f"the {'DICOM files' if found.planes else 'files with standard names'} are used"
        )
    points = [file for file in files if is_guide_point_file(file.basename)]
    notes.left_out += found.left_out

    if not found.planes:
        found = image_planes([file for file in images if file not in unused], choices)
    else:
        found.left_out = []
    if points and not labels and (use_labels or not found.planes):
        found = contour_planes(points, choices)
    elif not found.planes:
        notes.left_out += found.left_out
        found = label_planes(labels, choices)
    elif use_labels:
        attach_labels(found, labels, choices)
    found.left_out[:0] = notes.left_out
    return found, [*(file.file for file in labels), *points]


def _is_named(file: VolumeFile, choices: Choices) -> bool:
    return file.name.view is not None or choices.keeps(file.file.name)


def _volume_files(
    files: Sequence[StudyFile], choices: Choices, notes: Findings, only_view: View | None, is_loose: bool
) -> list[VolumeFile]:
    volumes = [VolumeFile(file, VolumeName.of(file.name)) for file in files if names.is_volume(file.name)]
    if is_loose:
        return [VolumeFile(file.file, VolumeName(only_view)) for file in volumes]
    at_top = {(file.name.view, file.name.is_labels) for file in volumes if file.name.view and not file.file.folder}
    kept = []
    for file in volumes:
        source = file.file.name
        kind = None if file.name.view else names.other_kind(names.volume_stem(source))
        if file.file.folder and (file.name.view, file.name.is_labels) in at_top:
            kind = "in a subfolder, while the study's own folder has that view"
        if kind and not choices.keeps(source):
            notes.leave_out(source, kind)
        else:
            kept.append(file)
    return kept


def _check_choices(choices: Choices, found: Findings, files: Sequence[StudyFile], name: str) -> None:
    """Refuse a misspelt source, which would otherwise be ignored."""
    sources = [file.name for file in files]
    sources += [plane.source for plane in found.planes] + [note.source for note in found.left_out]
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
        LeftOut(series, note.reason) if len(reasons[series := note.source.partition("#")[0]]) == 1 else note
        for note in left_out
    )
    return tuple(dict.fromkeys(merged))
