"""Removing findings that cannot be the ventricle: the aortic root, an atrium, the stomach beyond the apex.

The planes are not aligned yet, and any of them may be 25 mm off. Position alone therefore condemns a finding only
beyond that. Nearer, it must also look wrong: the network is unsure of it, or it is too small for its place.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.plane import matching_frame
from monai_cmr_moco.core.views import View
from monai_cmr_moco.segmentation.canvas import PIXEL_MM
from monai_cmr_moco.segmentation.finding import SURE, Finding
from monai_cmr_moco.segmentation.search import Search, in_stack_order, stack_normal

_LEAST_CONFIDENCE = 0.7
_USUAL_LONG_AXIS_MM2 = 2500  # an adult's ventricle covers more of a long-axis view, even in systole
_MOTION_MM = 25
_SLAB_MM = 5  # a slice also shows what lies this far from its plane
_OFF_AXIS_MM = _MOTION_MM + 20  # stacks are tilted, and ventricles bent
_ROOT_SHARE = 0.5  # the aortic root has less than this of the ventricle's widest section


@dataclass(frozen=True, eq=False)
class _Ring:
    """A short-axis finding, in the stack's frame: its slice's place in the stack, and positions in mm."""

    search: Search
    frame: int
    finding: Finding
    place: int
    height: float
    centre: Floats


def remove_false_ventricles(study: Sequence[Search]) -> None:
    """Set the findings that are not the ventricle to None, in each frame by itself."""
    for search in study:
        search.findings = [
            each if each and _is_plausible(each, search.canvas.view) else None for each in search.findings
        ]
    slices = [search for search in study if search.canvas.view == "sa"]
    if not slices:
        return
    normal, slices = stack_normal(slices), in_stack_order(slices)
    long_axis = [search for search in study if search.canvas.view != "sa"]
    count = max(len(search.findings) for search in slices)
    false = []
    for frame in range(count):
        rings = _rings(slices, normal, frame, count)
        if len(rings) == 1 and len(slices) > 2 and not rings[0].finding.convincing:
            false += rings  # a whole stack shows more of a ventricle than one doubtful patch
        elif rings:
            false += _false_rings(rings, _extent(long_axis, normal, frame, count))
    for ring in false:
        ring.search.findings[ring.frame] = None


def _is_plausible(finding: Finding, view: View) -> bool:
    """A long-axis view has no neighbours to vouch for it, so there a finding must be either sure or full-sized."""
    is_vouched_for = view == "sa" or finding.confidence > SURE or finding.area * PIXEL_MM**2 > _USUAL_LONG_AXIS_MM2
    return finding.confidence > _LEAST_CONFIDENCE and is_vouched_for


def _rings(slices: Sequence[Search], normal: Floats, frame: int, count: int) -> list[_Ring]:
    """The findings of one frame. A blank slice takes no place, as it says nothing on where the ventricle ends."""
    frames = [(search, matching_frame(frame, count, len(search.findings))) for search in slices]
    shown = [(search, own) for search, own in frames if search.findings[own] or search.canvas.pixels[own].amax() > 0]
    rings = []
    for place, (search, own) in enumerate(shown):
        if finding := search.findings[own]:
            centre = geometry.pixel_to_world(search.affine, finding.points.mean(axis=0))
            height = float(centre @ normal)
            rings.append(_Ring(search, own, finding, place, height, centre - height * normal))
    return rings


def _extent(long_axis: Sequence[Search], normal: Floats, frame: int, count: int) -> tuple[float, float] | None:
    """The lowest and the highest point along ``normal`` at which a long-axis view plainly shows the ventricle."""
    heights = [
        geometry.pixel_to_world(search.affine, finding.points) @ normal
        for search in long_axis
        if (finding := search.findings[matching_frame(frame, count, len(search.findings))]) and finding.convincing
    ]
    return (min(map(np.min, heights)), max(map(np.max, heights))) if heights else None


def _false_rings(rings: list[_Ring], extent: tuple[float, float] | None) -> list[_Ring]:
    on_axis = _on_axis(rings)
    body = _body(on_axis)
    if extent and np.mean([extent[0] <= ring.height <= extent[1] for ring in body]) < 0.5:
        extent = None  # the views disagree, which is for the alignment to report
    widest = max(ring.finding.area for ring in body)
    full = [ring for ring in body if ring.finding.area >= _ROOT_SHARE * widest]
    up = _towards_base(body)
    last_full = max(up * ring.height for ring in full)

    def is_false(ring: _Ring) -> bool:
        if ring not in on_axis:
            # Amid the ventricle's slices, a sure finding is a slice with a wrong position.
            return not (ring.finding.convincing and body[0].place <= ring.place <= body[-1].place)
        beyond_stack = max(body[0].height - ring.height, ring.height - body[-1].height)
        beyond_views = max(extent[0] - ring.height, ring.height - extent[1]) if extent else -np.inf
        if (beyond_views if extent else beyond_stack - 2 * _SLAB_MM) > _MOTION_MM + _SLAB_MM:
            return True
        if ring.finding.confidence < SURE and (ring not in body or beyond_views > _SLAB_MM):
            return True
        # No motion brings a section as small as the apex's to the base.
        above_full = up * ring.height - last_full
        is_past_base = ring not in body or beyond_views > 0 or (above_full > 3 * _SLAB_MM and not extent)
        return above_full > 0 and is_past_base and ring.finding.area < _ROOT_SHARE * widest

    return [ring for ring in rings if is_false(ring)]


def _weight(ring: _Ring) -> float:
    return ring.finding.area * (ring.finding.confidence - _LEAST_CONFIDENCE)


def _on_axis(rings: list[_Ring]) -> list[_Ring]:
    """Those near the finding that lies most centrally among them all."""
    centres = np.array([ring.centre for ring in rings])
    distances = np.linalg.norm(centres[:, None] - centres, axis=-1)
    central = (distances @ [_weight(ring) for ring in rings]).argmin()
    return [ring for ring, distance in zip(rings, distances[central], strict=True) if distance <= _OFF_AXIS_MM]


def _body(rings: list[_Ring]) -> list[_Ring]:
    """The weightiest run of neighbouring slices. Runs of full-sized sections are one, whatever lies between them."""
    widest = max(ring.finding.area for ring in rings)
    full = [ring.place for ring in rings if ring.finding.convincing and ring.finding.area >= _ROOT_SHARE * widest]
    runs = [[rings[0]]]
    for ring in rings[1:]:
        previous = runs[-1][-1]
        is_bridged = full and full[0] <= previous.place and ring.place <= full[-1]
        if ring.place == previous.place + 1 or (is_bridged and ring.height - previous.height <= 2 * _MOTION_MM):
            runs[-1].append(ring)
        else:
            runs.append([ring])
    return max(runs, key=lambda run: sum(map(_weight, run)))


def _towards_base(body: list[_Ring]) -> int:
    """1 or -1 along the stack's normal, whichever way the ventricle's bulk lies from its middle. 0 if it is unclear."""
    heights = [ring.height for ring in body]
    low, high = heights[0], heights[-1]
    lean = np.average(heights, weights=[ring.finding.area for ring in body]) - (low + high) / 2
    return int(np.sign(lean)) if len(body) >= 4 and abs(lean) > 0.04 * (high - low) else 0
