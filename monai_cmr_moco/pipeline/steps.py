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
from monai_cmr_moco.pipeline.edits import NO_EDITS, Edits
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.selection import known_labels, read_sections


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
        if edits:
            result = _align_edits(result, settings, edits)
        result = _measure_heartbeat(result, settings, drawn)
    return assess(result, settings)


def _label_heartbeat(result: Result, executor: Executor, edits: Edits) -> tuple[Result, set[int]]:
    """Segment the frames that have no labels yet. Also gives the frames that the user has singled out by drawing."""
    study, known, drawn = result.study, [], edits.frames(result.study)
    for position, users in enumerate(known_labels(study, None)):
        plane = study.planes[position]
        aligned = zip(study.frames_of(plane, result.frames), result.sections[position].labels, strict=True)
        known.append(dict(aligned) | users | edits.of(position))
        if plane.view == "sa" and len(users) < plane.frame_count == study.frame_count:
            drawn.update(users)
    return replace(result, cines=executor.run(segment, study, read_sections(study, None), known)), drawn


def _align_edits(result: Result, settings: Settings, edits: Edits) -> Result:
    """Find the shifts again: on the same frames if the user has edited one of those, or else on the edited ones."""
    study, cines = result.study, result.cines or ()
    edited = {(frame - study.planes[0].first_frame) % study.frame_count for frame in edits.frames(study)}
    frames = tuple(sorted(edited)) if edited.isdisjoint(result.frames) else result.frames
    sections = [cine.at(study.frames_of(plane, frames)) for plane, cine in zip(study.planes, cines, strict=True)]
    correction = align(sections, settings.method, in_plane_only=settings.in_plane_only)
    return replace(result, frames=frames, sections=sections, correction=correction).with_notices(edits.notice)


def _measure_heartbeat(result: Result, settings: Settings, drawn: set[int]) -> Result:
    """Find end-diastole, and fit the beating ventricle if an output needs it."""
    from monai_cmr_moco.ventricle import end_diastole, fit_ventricle  # a run for shifts does without this import

    study, shifts, cines = result.study, result.correction.shifts, result.correction.apply(result.cines or ())
    if settings.fits_ventricle:
        try:
            ventricle = fit_ventricle(cines, study.frame_count, _frame_interval(study), shifts=shifts, drawn=drawn)
            return replace(result, ventricle=ventricle, end_diastole=ventricle.end_diastole)
        except StudyError as error:
            reason = str(error)[0].lower() + str(error)[1:].removesuffix(".")
            result = result.with_notices(Notice("note", "no_surfaces", reason))
    return replace(result, end_diastole=end_diastole(cines, study.frame_count, drawn))


def _frame_interval(study: Study) -> float | None:
    """In ms. The heart rate differs between breath-holds, so this is the median of the stack."""
    usual = [plane for plane in study.of_view("sa") if plane.frame_count == study.frame_count]
    intervals = [plane.frame_interval_ms for plane in usual if plane.frame_interval_ms]
    return median(intervals) if intervals else None


# Until their last users have moved.
from monai_cmr_moco.core.devices import resolve_device  # noqa: E402, F401
from monai_cmr_moco.pipeline.batches import segmenter_for  # noqa: E402, F401

align_study = find_shifts
