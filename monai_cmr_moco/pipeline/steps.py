"""One study, from its files to its result, which ``outputs`` then writes."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from torch import Tensor

from monai_cmr_moco.alignment import align
from monai_cmr_moco.core.cores import spare_core
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.notice import Notice
from monai_cmr_moco.core.plane import usual_interval_ms
from monai_cmr_moco.core.result import Result
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.core.study import Study, StudyLocation
from monai_cmr_moco.io import read_study
from monai_cmr_moco.io.volumes import VolumeCine
from monai_cmr_moco.pipeline.assessment import assess
from monai_cmr_moco.pipeline.batches import Executor, segment, segment_and_align
from monai_cmr_moco.pipeline.diastole import is_clearly_full, looks_contracted, reason_to_align_at
from monai_cmr_moco.pipeline.edits import NO_EDITS, Edits
from monai_cmr_moco.pipeline.settings import Settings
from monai_cmr_moco.selection import check_user_labels, known_labels, read_sections


def find_shifts(location: StudyLocation, settings: Settings, executor: Executor | None = None) -> Result:
    """Read a study's headers and the frames to align on; segment those, choose the planes, and align them."""
    executor = executor or Executor(settings)
    study = read_study(location, settings.choices, use_labels=settings.use_labels)
    frames = settings.frames_of(study)
    sections, known = read_sections(study, frames), known_labels(study, frames)
    with spare_core() as hand_over:
        hand_over([] if settings.shifts_only else [partial(_unpack, cine) for cine in _one_of_each_volume(study)])
        result = executor.run(segment_and_align, study, sections, known)

    def segment_anew(sections: Sequence[Section]) -> list[Tensor]:
        return [section.labels for section in executor.run(segment, result.study, sections, [{}] * len(sections))]

    return replace(result, study=check_user_labels(result.study, segment_anew))


def follow_heartbeat(result: Result, settings: Settings, executor: Executor, edits: Edits = NO_EDITS) -> Result:
    """Label all frames if the outputs or the shifts need that. After this, the shifts are final."""
    if edits or settings.labels_heartbeat or _may_be_systole(result, settings, executor):
        return _align_again(_label_heartbeat(result, executor, edits), settings, edits)
    return replace(
        result, end_diastole=(result.study.planes[0].first_frame + result.frames[0]) % result.study.frame_count
    )


def measure(result: Result, settings: Settings) -> Result:
    """Add the ventricle's surfaces and the figures, as far as the outputs need them."""
    return assess(_fit_ventricle(result) if settings.fits_ventricle else result, settings)


def _one_of_each_volume(study: Study) -> list[VolumeCine]:
    cines = (plane.cine for plane in study.planes if isinstance(plane.cine, VolumeCine))
    return list({cine.volume: cine for cine in cines}.values())


def _unpack(cine: VolumeCine) -> None:
    """Its volume keeps the frames of all slices. A fault shows when they are read again, if the plane is used."""
    with suppress(StudyError):
        cine.read(range(cine.frame_count))


def _may_be_systole(result: Result, settings: Settings, executor: Executor) -> bool:
    """For the shifts alone, reading further frames would double the time, so that takes a reason."""
    if settings.shifts_only and (settings.frames is not None or not looks_contracted(result.sections)):
        return False
    return not is_clearly_full(result, executor)


def _label_heartbeat(result: Result, executor: Executor, edits: Edits) -> Result:
    """Segment the frames that have no labels yet, and find end-diastole."""
    from monai_cmr_moco.ventricle import end_diastole  # a run for shifts does without this import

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
    drawn = frozenset().union(*(each for each in (edits.frames(study), users[0]) if len(each) < study.frame_count))
    return replace(result, cines=cines, end_diastole=end_diastole(cines, study.frame_count, drawn), drawn_frames=drawn)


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


def _fit_ventricle(result: Result) -> Result:
    from monai_cmr_moco.ventricle import fit_ventricle

    study, shifts, cines = result.study, result.correction.shifts, result.correction.apply(result.cines or ())
    interval_ms = usual_interval_ms(plane.frame_interval_ms for plane in study.usual_slices)
    try:
        fitted = fit_ventricle(cines, study.frame_count, interval_ms, shifts=shifts, drawn=result.drawn_frames)
    except StudyError as error:
        reason = str(error)[0].lower() + str(error)[1:].removesuffix(".")
        return result.with_notices(Notice("note", "no_surfaces", reason))
    return replace(result, ventricle=fitted, end_diastole=fitted.end_diastole)
