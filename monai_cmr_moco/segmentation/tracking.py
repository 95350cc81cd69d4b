"""Following the ventricles through the heartbeat, from frames whose labels are settled."""

from collections.abc import Mapping, Sequence

import numpy as np

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.plane import matching_frame
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.segmentation.anatomy import clean_stack, clean_view, is_gap
from monai_cmr_moco.segmentation.canvas import PIXEL_MM, affine_of, at_frames, standardize
from monai_cmr_moco.segmentation.detection import SIDES, Detection, Look, Region, Side
from monai_cmr_moco.segmentation.looking import examine, look_carefully, outline_of, window_around
from monai_cmr_moco.segmentation.painting import interpolate
from monai_cmr_moco.segmentation.parameters import CINE, SEARCH, WINDOWS
from monai_cmr_moco.segmentation.rounds import Search, together

Frames = dict[int, Detection]


def track(planes: Sequence[Section], settled: Sequence[Frames], size: float) -> Search[list[Frames]]:
    """The detections in the other frames of a stack's slices, in their order, or of one long-axis view."""
    expected = [_expected(plane, own, settled) for plane, own in zip(planes, settled, strict=True)]
    cines = yield from together(_track_plane(*each, size) for each in zip(planes, settled, expected, strict=True))
    lost = [
        (place, frame)
        for place, cine in enumerate(cines)
        for frame in range(len(cine))
        if expected[place] and frame not in settled[place] and _is_lost(cines, place, frame)
    ]
    again = (look_carefully(at_frames(planes[at], [frame]), outline_of(expected[at]), size) for at, frame in lost)
    for (place, frame), detection in zip(lost, (yield from together(again)), strict=True):
        cines[place][frame] = detection
    cines = _cleaned_stack(cines) if planes[0].view == "sa" else [[clean_view(each, size) for each in cines[0]]]
    cines = [_mended(cine, own) for cine, own in zip(cines, settled, strict=True)]
    return [
        {frame: detection for frame, detection in enumerate(cine) if frame not in own}
        for cine, own in zip(cines, settled, strict=True)
    ]


def _expected(plane: Section, own: Frames, settled: Sequence[Frames]) -> list[Region]:
    """Each ventricle as this plane shows it, or else the nearest slice from which the heartbeat could bring it."""
    affine = affine_of(plane)
    normal = geometry.plane_normal(affine)
    expected = []
    for side in SIDES:
        shown = [regions for frames in (own, *settled) if (regions := _regions(frames, side))]
        distances = [abs((regions[0].centroid - affine[:3, 3]) @ normal) for regions in shown]
        if shown and min(distances) <= SEARCH.reach_mm:
            expected += _regions(own, side) or shown[np.argmin(distances)]
    return expected


def _regions(frames: Frames, side: Side) -> list[Region]:
    return [region for detection in frames.values() if (region := detection.of(side))]


def _track_plane(plane: Section, settled: Frames, expected: list[Region], size: float) -> Search[list[Detection]]:
    count, found = len(plane.labels), dict(settled)

    def look_at(frames: list[int]) -> Search[None]:
        if frames:
            canvas = standardize(at_frames(plane, frames), size * PIXEL_MM)
            window = window_around(canvas, outline, WINDOWS.margin)
            detections = yield from together(examine(Look(canvas, index, window)) for index in range(len(frames)))
            found.update(zip(frames, detections, strict=True))

    if not expected:
        blank = next(iter(settled.values())).keeping()
        return [found.get(frame, blank) for frame in range(count)]
    skipped, outline = _skipped(count, settled), outline_of(expected)
    yield from look_at([frame for frame in range(count) if frame not in found and frame not in skipped])
    for frame in skipped:
        before, after = found[frame - 1], found[frame + 1]
        if all(_change(before, after, side) <= CINE.steady_share for side in SIDES):
            found[frame] = interpolate(before, before, after, SIDES)
    yield from look_at([frame for frame in skipped if frame not in found])
    return [found[frame] for frame in range(count)]


def _is_lost(cines: Sequence[list[Detection]], place: int, frame: int) -> bool:
    """A slice at either end may lose the ventricle as the heart shortens. No other plane can."""
    detection = cines[place][frame]
    if detection.is_convincing:
        return False
    return detection.look.canvas.view != "sa" or is_gap(_phase(cines, frame, len(cines[place])), place)


def _phase(cines: Sequence[list[Detection]], frame: int, of: int) -> list[Detection]:
    """Each slice's detection at one phase. Their frame counts may differ."""
    return [cine[matching_frame(frame, of, len(cine))] for cine in cines]


def _skipped(count: int, settled: Mapping[int, object]) -> list[int]:
    """Every other frame of a dense cine, each between two that the network will see."""
    frames = range(2, count - 1, 2) if count >= CINE.dense_frames else range(0)
    return [frame for frame in frames if settled.keys().isdisjoint((frame - 1, frame, frame + 1))]


def _change(first: Detection, second: Detection, side: Side) -> float:
    """The difference in one ventricle's area, as a share of the larger."""
    low, high = sorted(region.area_mm2 if (region := each.of(side)) else 0 for each in (first, second))
    return 1 - low / high if high else 0


def _cleaned_stack(cines: Sequence[list[Detection]]) -> list[list[Detection]]:
    count = max(map(len, cines))
    phases = [clean_stack(_phase(cines, frame, count)) for frame in range(count)]
    return [
        [phases[matching_frame(frame, len(cine), count)][place] for frame in range(len(cine))]
        for place, cine in enumerate(cines)
    ]


def _jumps(before: Detection, own: Detection, after: Detection, side: Side) -> bool:
    differs = all(_change(own, other, side) > CINE.jump_share for other in (before, after))
    return differs and _change(before, after, side) < CINE.jump_share


def _mended(cine: list[Detection], settled: Frames) -> list[Detection]:
    """A ventricle that appears, vanishes or jumps for a single frame is interpolated from the two beside it."""
    cine = list(cine)
    for frame in range(len(cine)) if len(cine) >= CINE.fewest_frames else ():
        before, own, after = cine[frame - 1], cine[frame], cine[(frame + 1) % len(cine)]
        jumps = [side for side in SIDES if _jumps(before, own, after, side)]
        if jumps and frame not in settled:
            cine[frame] = interpolate(own, before, after, jumps)
    return cine
