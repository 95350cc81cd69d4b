"""Removing regions that cannot be a ventricle: the aortic root, an atrium, the stomach beyond the apex.

The planes are not aligned yet, and any of them may be 25 mm off. So a region is removed for its position alone only
beyond that. Nearer, it must also look wrong: the network is unsure of it, or it is too small for its place.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.anatomy import towards_apex
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.segmentation.canvas import affine_of
from monai_cmr_moco.segmentation.detection import Detection, Region
from monai_cmr_moco.segmentation.parameters import REGIONS, SEARCH, STACK


@dataclass(frozen=True, eq=False)
class _Slice:
    """A region in the stack's frame: its slice's place in the stack, its height along the normal and its offset."""

    region: Region
    place: int
    height: float
    offset: Floats


def clean_view(detection: Detection, size: float) -> Detection:
    """A long-axis view has no neighbours to vouch for it. So its region must be sure, or likely and full-sized."""
    full_size = SEARCH.wide_share * SEARCH.long_axis_mm2 * size**2
    is_full_sized = detection.left is not None and detection.left.area_mm2 > full_size
    return detection.keeping(left=detection.confidence > (REGIONS.likely if is_full_sized else REGIONS.sure))


def clean_stack(detections: Sequence[Detection]) -> list[Detection]:
    """One frame of a stack's slices, in their order, with only the regions that belong to the heart."""
    normal = geometry.plane_normal(affine_of(detections[0].look.canvas))
    left = _left_ventricle(_slices([each.left for each in detections], normal), normal, len(detections))
    right = _right_ventricle(_slices([each.right for each in detections], normal), left)
    left_places, right_places = ({each.place for each in slices} for slices in (left, right))
    return [each.keeping(place in left_places, place in right_places) for place, each in enumerate(detections)]


def is_gap(detections: Sequence[Detection], place: int) -> bool:
    """Whether a stack shows the left ventricle plainly on both sides of the slice at ``place``, but not in it."""
    sure = [each.is_convincing for each in detections]
    return any(sure[:place]) and not sure[place] and any(sure[place + 1 :])


def _slices(regions: Sequence[Region | None], normal: Floats) -> list[_Slice]:
    return [
        _Slice(region, place, height := float(region.centroid @ normal), region.centroid - height * normal)
        for place, region in enumerate(regions)
        if region and region.confidence > REGIONS.least_confidence
    ]


def _left_ventricle(slices: list[_Slice], normal: Floats, count: int) -> list[_Slice]:
    if not slices or (len(slices) == 1 and count > 2 and not slices[0].region.is_convincing):
        return []  # a whole stack shows more of a ventricle than one doubtful patch
    on_axis = _on_axis(slices)
    body = _body(on_axis)
    wide = SEARCH.wide_share * max(each.region.area_mm2 for each in body)
    apex = towards_apex(normal, [each.height for each in body], [each.region.area_mm2 for each in body])
    up = float(-apex @ normal) if len(body) > 3 else 0  # fewer slices do not tell which end is the base
    last_wide = max(up * each.height for each in body if each.region.area_mm2 >= wide)

    def belongs(each: _Slice) -> bool:
        if each not in on_axis:
            # Amid the ventricle's slices, a sure region is a slice with a wrong position.
            return each.region.is_convincing and body[0].place <= each.place <= body[-1].place
        above = up * each.height - last_wide
        if each.region.area_mm2 < wide and above > (STACK.root_height_mm if each in body else 0):
            return False  # no motion brings a section as small as the apex's to the base
        if above < 0 and _widens_past_apex(each, body, up, wide) and each.region.confidence < REGIONS.clear:
            return False  # the fat that caps the apex
        is_near = min(abs(each.height - other.height) for other in body) <= STACK.beyond_ends_mm
        return each in body or (is_near and each.region.confidence > REGIONS.sure)

    return list(filter(belongs, slices))


def _widens_past_apex(each: _Slice, body: list[_Slice], up: float, wide: float) -> bool:
    narrowest = min(
        (other.region.area_mm2 for other in body if 0 < up * (other.height - each.height) < SEARCH.reach_mm),
        default=wide,
    )
    return narrowest < wide and each.region.area_mm2 > STACK.widening * narrowest


def _right_ventricle(slices: list[_Slice], left: list[_Slice]) -> list[_Slice]:
    """The right ventricle is one body, which lies against the left."""
    if not left:
        return []
    beside = [each for each in slices if _may_touch(each, min(left, key=lambda other: abs(other.place - each.place)))]
    return _body(beside) if beside else []


def _may_touch(first: _Slice, second: _Slice) -> bool:
    gap = np.linalg.norm(first.offset - second.offset) - first.region.radius_mm - second.region.radius_mm
    return bool(gap < STACK.off_axis_mm)


def _weight(each: _Slice) -> float:
    return each.region.area_mm2 * (each.region.confidence - REGIONS.least_confidence)


def _on_axis(slices: list[_Slice]) -> list[_Slice]:
    """Those near the region that lies most centrally among them all."""
    offsets = np.array([each.offset for each in slices])
    distances = np.linalg.norm(offsets[:, None] - offsets, axis=-1)
    central = (distances @ [_weight(each) for each in slices]).argmin()
    return [each for each, distance in zip(slices, distances[central], strict=True) if distance <= STACK.off_axis_mm]


def _body(slices: list[_Slice]) -> list[_Slice]:
    """The heaviest run of neighbouring slices. Runs of wide, sure sections are one, whatever lies between them."""
    wide = SEARCH.wide_share * max(each.region.area_mm2 for each in slices)
    sure = [each.place for each in slices if each.region.confidence > REGIONS.sure and each.region.area_mm2 >= wide]
    runs = [[slices[0]]]
    for each in slices[1:]:
        previous = runs[-1][-1]
        is_bridged = sure and sure[0] <= previous.place and each.place <= sure[-1]
        if each.place == previous.place + 1 or (
            is_bridged and abs(each.height - previous.height) <= 2 * SEARCH.reach_mm
        ):
            runs[-1].append(each)
        else:
            runs.append([each])
    return max(runs, key=lambda run: sum(map(_weight, run)))
