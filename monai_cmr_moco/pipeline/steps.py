"""One study, from its files to its result, which ``outputs`` then writes."""

from dataclasses import replace
from statistics import median

from monai_cmr_moco.alignment import align
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.notice import Notice
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.study import Study, StudyLocation
from monai_cmr_moco.io import read_study
from monai_cmr_moco.pipeline.assessment import assess
from monai_cmr_moco.pipeline.batches import Executor, segment, segment_and_align
from monai_cmr_moco.pipeline.diastole import reason_to_align_at
from monai_cmr_moco.pipeline.edits import NO_EDITS, Edits
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.selection import known_labels, read_sections
from monai_cmr_moco.ventricle import end_diastole, fit_ventricle


def find_shifts(location: StudyLocation, settings: Settings, executor: Executor | None = None) -> Result:
    """Read a study's headers and the frames to align on; segment those, choose the planes, and align them."""
    study = read_study(location, settings.choices, use_labels=settings.use_labels)
    frames = settings.frames_of(study)
    sections, known = read_sections(study, frames), known_labels(study, frames)
    return (executor or Executor(settings)).run(segment_and_align, study, sections, known)


def complete(result: Result, settings: Settings, executor: Executor, edits: Edits = NO_EDITS) -> Result:
    """Add what the outputs need beyond the shifts: the labels of the whole heartbeat, its measures, and the figures."""
    if edits or not settings.shifts_only:
        result, drawn = _label_heartbeat(result, executor, edits)
        result = _align_again(result, settings, edits)
        if settings.fits_ventricle:
            result = _fit_ventricle(result, drawn)
    return assess(result, settings)


def _label_heartbeat(result: Result, executor: Executor, edits: Edits) -> tuple[Result, set[int]]:
    """Segment the frames that have no labels yet, and find end-diastole. Also gives the frames that the user drew."""
    study = result.study
    users = known_labels(study, None)
    known = [
        dict(zip(study.frames_of(plane, result.frames), section.labels, strict=True))
        | users[n]
        | edits.labels.get(n, {})
        for n, (plane, section) in enumerate(zip(study.planes, result.sections, strict=True))
    ]
    cines = executor.run(segment, study, read_sections(study, None), known)
    # Labels of the whole beat single out no frame.
    drawn = set().union(*(frames for frames in (edits.frames(study), users[0]) if len(frames) < study.frame_count))
    return replace(result, cines=cines, end_diastole=end_diastole(cines, study.frame_count, drawn)), drawn


def _align_again(result: Result, settings: Settings, edits: Edits) -> Result:
    """Find the shifts anew if the user has edited labels, or if the cine turns out not to start at end-diastole."""
    study, cines, count = result.study, result.cines or (), result.study.frame_count
    first = study.planes[0].first_frame  # from which ``frames`` count
    if edits:
        edited = {(frame - first) % count for frame in edits.frames(study)}
        frames = tuple(sorted(edited)) if edited.isdisjoint(result.frames) else result.frames
        notice = Notice("note", "edited_labels", "the shifts and measures come from your edited labels")
    elif settings.frames is None and (reason := reason_to_align_at(result.end_diastole, first, cines, count)):
        frames, notice = ((result.end_diastole - first) % count,), reason
    else:
        return result
    sections = [cine.at(study.frames_of(plane, frames)) for plane, cine in zip(study.planes, cines, strict=True)]
    correction = align(sections, settings.method, in_plane_only=settings.in_plane_only)
    return replace(result, frames=frames, sections=sections, correction=correction).with_notices(notice)


def _fit_ventricle(result: Result, drawn: set[int]) -> Result:
    study, shifts, cines = result.study, result.correction.shifts, result.correction.apply(result.cines or ())
    try:
        fitted = fit_ventricle(cines, study.frame_count, _frame_interval(study), shifts=shifts, drawn=drawn)
    except StudyError as error:
        reason = str(error)[0].lower() + str(error)[1:].removesuffix(".")
        return result.with_notices(Notice("note", "no_surfaces", reason))
    return replace(result, ventricle=fitted, end_diastole=fitted.end_diastole)


def _frame_interval(study: Study) -> float | None:
    """In ms. The heart rate differs between breath-holds, so this is the median of the stack."""
    usual = [plane for plane in study.of_view("sa") if plane.frame_count == study.frame_count]
    intervals = [plane.frame_interval_ms for plane in usual if plane.frame_interval_ms]
    return median(intervals) if intervals else None
