"""Finding the heart in one frame of a study, while showing the network as few pixels as is safe.

A coarse look proposes a place, and a window there is labelled. That stands only if something else confirms it: the
other slices for a stack, and the stack for a long-axis view. If not, whole images are surveyed at several scales.

A stack depends on no other plane, and a view only on the stack. So planes that are dropped later change nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.segmentation.anatomy import clean_stack, clean_view
from monai_cmr_moco.segmentation.canvas import PIXEL_MM, affine_of, standardize
from monai_cmr_moco.segmentation.detection import Detection, Look, Region
from monai_cmr_moco.segmentation.looking import examine, examine_carefully, outline_of, whole_image, window_around
from monai_cmr_moco.segmentation.parameters import REGIONS, SEARCH, WINDOWS
from monai_cmr_moco.segmentation.rounds import Search, together

COARSE_ZOOM = 1.75
"""How much larger a pixel is in the coarse look. Training includes this scale."""


def heart_size(detections: Sequence[Detection]) -> float:
    """The zoom that a stack's or a view's heart needs: 1 for usual sizes, or else its size in steps of √2."""
    regions = [each.left for each in detections if each.left and each.left.confidence > REGIONS.least_confidence]
    if not regions:
        return 1
    usual = SEARCH.short_axis_mm2 if detections[0].look.canvas.view == "sa" else SEARCH.long_axis_mm2
    size = np.sqrt(max(region.area_mm2 for region in regions) / usual)
    return 1 if SEARCH.usual_sizes[0] <= size <= SEARCH.usual_sizes[1] else float(2 ** (round(2 * np.log2(size)) / 2))


@dataclass(frozen=True, eq=False)
class Heart:
    """Where a stack shows the left ventricle, and its ``heart_size``."""

    sections: list[Region]
    size: float

    def holds(self, region: Region) -> bool:
        distance = min(np.linalg.norm(section.centroid - region.centroid) for section in self.sections)
        return bool(distance < SEARCH.reach_mm + 15 * self.size)


class Finder:
    """Searches one frame of a stack's slices, given in their order, or of one long-axis view."""

    def __init__(self, planes: Sequence[Section]) -> None:
        self._count = len(planes)
        self._canvas = cache(partial(_canvas, planes))
        self._planes = planes

    def find_stack(self) -> Search[list[Detection]]:
        found = yield from self._find_quickly()
        if not _is_confirmed(found):
            found = yield from self._survey(found)
        found = yield from together(self._check_slice(found, place) for place in range(self._count))
        return clean_stack(found)

    def find_view(self, heart: Heart | None) -> Search[list[Detection]]:
        found = yield from self._find_quickly(heart.size if heart else None)
        if heart is None:
            found = yield from self._survey(found)
        elif not (found[0].left and found[0].is_convincing and heart.holds(found[0].left)):
            guided = yield from self._look_around(outline_of(heart.sections), heart.size)
            is_elsewhere = found[0].is_convincing and _evidence(guided) < _evidence(found) / 2
            found = found if is_elsewhere else guided  # a wrong position is for the alignment to report
        (detection,) = found
        if detection.left and detection.left.confidence < REGIONS.clear:
            detection = yield from examine_carefully(detection)
        return [clean_view(detection)]

    def _find_quickly(self, size: float | None = None) -> Search[list[Detection]]:
        (coarse,) = yield [whole_image(self._canvas(self._count // 2, COARSE_ZOOM))]
        return (yield from self._follow_up(coarse, size)) if coarse.left else [coarse.keeping()] * self._count

    def _survey(self, best: list[Detection]) -> Search[list[Detection]]:
        """The likeliest of ``best`` and of what whole images show, from an adult's scale downwards."""
        places = dict.fromkeys(int(share * self._count) for share in SEARCH.survey_places)
        field_of_view = max(geometry.pixel_spacing(affine_of(self._planes[0])) * self._planes[0].pixels.shape[1:])
        for size in SEARCH.survey_sizes:
            if size < 1 and field_of_view / (size * PIXEL_MM) > SEARCH.largest_survey_pixels:
                break
            seen = yield [whole_image(self._canvas(place, size)) for place in places]
            place, proposal = max(zip(places, seen, strict=True), key=lambda pair: _evidence(pair[1:]))
            if _evidence([proposal]) and not (best[place].is_convincing and _same_place(proposal, best[place])):
                best = max(best, (yield from self._follow_up(proposal)), key=_evidence)
            if _is_confirmed(best):
                break
        return best

    def _follow_up(self, proposal: Detection, size: float | None = None) -> Search[list[Detection]]:
        """Label all planes around ``proposal``, at the given size or else at the heart's own."""
        tried = size or heart_size([proposal])
        found = yield from self._look_around(outline_of(proposal.regions), tried)
        if size is None and _evidence(found) and heart_size(found) != tried:
            regions = [region for each in found if _evidence([each]) for region in each.regions]
            found = yield from self._look_around(outline_of(regions), heart_size(found))
        return found

    def _look_around(self, outline: Floats, size: float) -> Search[list[Detection]]:
        canvases = [self._canvas(place, size) for place in range(self._count)]
        return together(examine(Look(each, 0, window_around(each, outline, WINDOWS.wide_margin))) for each in canvases)

    def _check_slice(self, found: list[Detection], place: int) -> Search[Detection]:
        """Between two slices that show the ventricle, look harder: carefully, and then all over the image."""
        detection = found[place]
        if not (
            any(each.is_convincing for each in found[:place]) and any(each.is_convincing for each in found[place + 1 :])
        ):
            return detection
        if not detection.left or detection.left.confidence < REGIONS.clear:
            detection = yield from examine_carefully(detection)
        if not detection.is_convincing:
            (elsewhere,) = yield [whole_image(detection.look.canvas)]
            detection = elsewhere if elsewhere.is_convincing else detection
        return detection


def _canvas(planes: Sequence[Section], place: int, size: float) -> Section:
    return standardize(planes[place], size * PIXEL_MM)


def _evidence(detections: Sequence[Detection]) -> float:
    return sum(max(each.left.confidence - REGIONS.least_confidence, 0) for each in detections if each.left)


def _is_confirmed(detections: Sequence[Detection]) -> bool:
    return np.mean([each.is_convincing for each in detections]).item() >= SEARCH.convincing_share


def _same_place(first: Detection, second: Detection) -> bool:
    if first.left is None or second.left is None:
        return False
    return bool(np.linalg.norm(first.left.centroid - second.left.centroid) < np.sqrt(second.left.area_mm2) / 4)
