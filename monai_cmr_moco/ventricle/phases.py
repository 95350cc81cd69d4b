"""One time axis for all the planes, and the frames of end-diastole and end-systole on it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from statistics import mode
from typing import Final

import numpy as np

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.labels import BLOOD_POOL
from monai_cmr_moco.core.plane import matching_frame
from monai_cmr_moco.core.section import Section


@dataclass(frozen=True)
class PhaseRules:
    """How frames are matched and chosen."""

    largest_offset: float = 0.05  # of a beat: a plane with far fewer frames shows no phase further from them
    noise: float = 0.02  # of the largest volume: a frame that differs from it by less shows the same phase
    seam: float = 0.75  # of the stroke volume: no ventricle fills by as much between two frames
    drawn_reach: float = 1 / 6  # of a beat: a frame that the user labelled this near an extreme is their choice of it


PHASES: Final = PhaseRules()


def end_diastole(sections: Sequence[Section], frame_count: int | None = None, drawn: Collection[int] = ()) -> int:
    """The frame on which the planes show most blood pool. It needs no alignment and fits no surface.

    The arguments are those of :func:`fit_ventricle`.
    """
    return _extremes_by_area(on_common_frames(sections, frame_count), drawn)[0]


def extreme_frames(volumes: Floats, drawn: Collection[int] = ()) -> tuple[int, int | None]:
    """End-diastole and end-systole of a curve with NaN for its unknown frames. A flat or cut one has no end-systole."""
    count, known = len(volumes), np.flatnonzero(np.isfinite(volumes))

    def drawn_near(frame: int, candidates: Sequence[int]) -> list[int]:
        apart = {other: min((other - frame) % count, (frame - other) % count) for other in candidates}
        return [other for other in candidates if other in drawn and apart[other] <= PHASES.drawn_reach * count]

    largest = int(np.nanargmax(volumes))
    # The first frame is at the R wave.
    if volumes[0] >= (1 - PHASES.noise) * volumes[largest]:
        largest = 0
    if len(drawn) < count:
        largest = max(drawn_near(largest, known.tolist()) or [largest], key=volumes.item)
    if not (others := np.flatnonzero(volumes < (1 - PHASES.noise) * volumes[largest]).tolist()):
        return largest, None
    if stops_in_systole(volumes):
        return largest, None
    smallest = min(others, key=volumes.item)
    return largest, min(drawn_near(smallest, others) or [smallest], key=volumes.item)


def stops_in_systole(volumes: Floats) -> bool:
    """Whether a cine ends while its volume falls, far below its first, so that it cannot be a whole heartbeat."""
    if len(volumes) < 3 or not volumes[-1] < (1 - PHASES.noise) * volumes[:-1].min():
        return False
    return bool(volumes[0] - volumes[-1] > PHASES.seam * np.ptp(volumes))


def on_common_frames(sections: Sequence[Section], frame_count: int | None = None) -> list[Section]:
    """The sections' labels, cropped and at ``frame_count`` phases. A phase that a plane lacks is blank."""
    counts = [len(section.labels) for section in sections if section.view == "sa"]
    count = frame_count or mode(counts or [len(section.labels) for section in sections])
    sections = [_cropped(section) for section in sections]
    usual = [section for section in sections if len(section.labels) == count]
    return [section if len(section.labels) == count else _resampled(section, count, usual) for section in sections]


def first_labels(section: Section) -> Section:
    """The first frame of the labels alone, without a copy."""
    return replace(section, labels=section.labels[:1], image=None)


def label_areas(sections: Sequence[Section], value: int) -> Floats:
    """(frames, planes): the area of one label in mm²."""
    counts = [list(map(np.count_nonzero, section.labels.numpy(force=True) == value)) for section in sections]
    return np.transpose(counts) * [geometry.pixel_spacing(s.affine.numpy(force=True)).prod() for s in sections]


def _cropped(section: Section) -> Section:
    """The labels alone, without the background that takes most of the time to search."""
    labels, affine = section.labels.numpy(force=True), section.affine.numpy(force=True)
    labelled = np.argwhere(labels.max(axis=0, initial=0))
    start, stop = (labelled.min(axis=0) - 3, labelled.max(axis=0) + 4) if len(labelled) else (np.zeros(2, int), (2, 2))
    start = start.clip(min=0)
    affine = geometry.translated(affine, affine[:3, :2] @ start)
    window = section.labels[:, start[0] : stop[0], start[1] : stop[1]].contiguous()
    return Section(section.view, section.affine.new_tensor(affine), window)


def _resampled(section: Section, count: int, usual: Sequence[Section]) -> Section:
    """The section with ``count`` frames, which the ``usual`` sections have."""
    own, matches = len(section.labels), {}
    if own > 2 and count > 2:
        for frame in range(count):
            match = matching_frame(frame, count, own)
            if abs((match / own - frame / count + 0.5) % 1 - 0.5) <= PHASES.largest_offset or own > 0.75 * count:
                matches[frame] = match
    elif own > 1 and count > 1 and usual:
        # Two frames are end-diastole and end-systole, and not evenly spaced.
        pairs = zip(_extremes_by_area(usual), _extremes_by_area([section]), strict=True)
        matches = {frame: match for frame, match in pairs if frame is not None and match is not None}
    elif own:
        matches = {0: 0}
    labels = section.labels.new_zeros(count, *section.labels.shape[1:])
    labels[list(matches)] = section.labels[list(matches.values())]
    return replace(section, labels=labels)


def _extremes_by_area(sections: Sequence[Section], drawn: Collection[int] = ()) -> tuple[int, int | None]:
    areas = label_areas(sections, BLOOD_POOL).sum(axis=1)
    return extreme_frames(np.where(areas > 0, areas, np.nan), drawn) if areas.any() else (0, None)
