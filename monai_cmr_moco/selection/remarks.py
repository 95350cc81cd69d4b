"""What the user should know about the planes that are used."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import median
from typing import Final

from monai_cmr_moco.core.notice import Notice, in_order
from monai_cmr_moco.core.study import Study
from monai_cmr_moco.io.dicom import DicomCine
from monai_cmr_moco.io.writers.placement import are_one_stack
from monai_cmr_moco.io.writers.stacks import stacks_of

_END_DIASTOLE_MS: Final = 60  # About when the ventricle starts to eject.


def with_remarks(study: Study) -> Study:
    """The study with notes and doubts on missing frames and on an uneven stack."""
    return replace(study, notices=in_order((*study.notices, *_notes(study), *_late_starts(study))))


def _notes(study: Study) -> Iterator[Notice]:
    for plane in study.planes:
        if isinstance(plane.cine, DicomCine) and (missing := plane.frame_count - len(plane.cine.frames)):
            reason = f"{plane.source} lacks {missing} of its {plane.frame_count} frames, for which neighbours stand in"
            yield Notice("note", "missing_frames", reason)
    stack = [plane for plane in study.of_view("sa") if plane.cine]
    if len(stacks_of(stack, are_one_stack)) > 1:
        sizes, counts = {plane.shape for plane in stack}, {plane.frame_count for plane in stack}
        what = "size" if len(sizes) > 1 else "number of frames" if len(counts) > 1 else "gap, angle or spacing"
        reason = f"the short-axis slices differ in {what}, so they are no even stack and come as sa_00 and so on"
        yield Notice("note", "uneven_stack", reason)


def _late_starts(study: Study) -> Iterator[Notice]:
    starts = {
        plane: plane.cine.frames[0].trigger_ms or 0
        for plane in study.planes
        if isinstance(plane.cine, DicomCine) and plane.frame_interval_ms
    }
    for plane, start in starts.items():
        if (delay := start - median(starts.values())) > _END_DIASTOLE_MS:
            reason = f"{plane.source} starts {delay:.0f} ms after the other planes, so it lacks end-diastole"
            yield Notice("review", "late_start", reason)
