"""What the user should know about the planes that are used, and those that are not."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median
from typing import Final

import numpy as np

from monai_cmr_moco.core.grouping import grouped
from monai_cmr_moco.core.notice import Notice
from monai_cmr_moco.core.placement import is_one_stack
from monai_cmr_moco.core.plane import Plane
from monai_cmr_moco.core.study import LeftOut
from monai_cmr_moco.selection.inventory import some_sources

_LATE_START_MS: Final = 60  # About when the ventricle starts to eject.
_SHORTEST_VENTRICLE_MM: Final = 30  # Half an adult's is longer.


def by_series(left_out: Sequence[LeftOut], planes: Sequence[Plane]) -> tuple[LeftOut, ...]:
    """Each entry once, and one for a whole series whose planes are all left out for the same reason."""
    reasons = defaultdict(set)
    for item in (*left_out, *(LeftOut(plane.source, "") for plane in planes)):
        reasons[item.source.partition("#")[0]].add(item.reason)
    merged = (
        replace(item, source=series) if len(reasons[series := item.source.partition("#")[0]]) == 1 else item
        for item in left_out
    )
    return tuple(dict.fromkeys(merged))


def of_left_out(left_out: Sequence[LeftOut]) -> Iterator[Notice]:
    """A note for each reason for which something was left out that the user may have expected to be used."""
    for items in grouped((item for item in left_out if item.notable), lambda item: item.reason):
        yield Notice("note", "left_out", f"left out {some_sources(items)}: {items[0].reason}")


def _has_first_labels(plane: Plane) -> bool:
    return plane.labels is not None and bool(plane.labels.read([plane.first_frame % plane.labels.frame_count]).any())


def of_planes(planes: Sequence[Plane]) -> Iterator[Notice]:
    """The notices on missing frames, late starts, blank labels and the stack's spacing."""
    starts = [plane.acquisition.start_ms for plane in planes if plane.acquisition.start_ms is not None]
    for position, plane in enumerate(planes):
        if missing := plane.acquisition.missing_frames:
            reason = f"{plane.source} lacks {missing} of its {plane.frame_count} frames, for which neighbours stand in"
            yield Notice("note", "missing_frames", reason, (position,))
        if (start := plane.acquisition.start_ms) and (delay := start - median(starts)) > _LATE_START_MS:
            reason = f"{plane.source} starts {delay:.0f} ms after the other planes, so it lacks end-diastole"
            yield Notice("review", "late_start", reason, (position,))
    labelled = [n for n, plane in enumerate(planes) if plane.cine and plane.labels and plane.labels.frame_count > 1]
    for positions in grouped(labelled, lambda position: planes[position].view):
        if not any(_has_first_labels(planes[position]) for position in positions):
            reason = "your labels leave the first frame blank, so the networks label it (see --frames)"
            yield Notice("note", "unlabelled_frame", reason, tuple(positions))
    yield from _of_stack([plane for plane in planes if plane.view == "sa"])


def _of_stack(slices: Sequence[Plane]) -> Iterator[Notice]:
    gaps = np.abs(np.diff([plane.height(slices[0].normal) for plane in slices]))
    if 0 < len(gaps) < _SHORTEST_VENTRICLE_MM and np.allclose(gaps, 1, atol=1e-3):
        reason = "the slices are exactly 1 mm apart, as when a converter has lost their spacing"
        yield Notice("review", "spacing_lost", reason)
    stack = [plane for plane in slices if plane.cine]
    if len({plane.source for plane in stack}) > 1 and not is_one_stack(stack):
        sizes, counts = {plane.shape for plane in stack}, {plane.frame_count for plane in stack}
        if len(sizes) > 1:
            how = "differ in size"
        elif len(counts) > 1:
            how = "differ in their numbers of frames"
        else:
            how = "are unevenly spaced, or differ in angle or pixel size"
        yield Notice("note", "uneven_stack", f"the short-axis slices {how}, so they are written to several files")
