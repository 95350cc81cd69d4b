"""Finding the heart in one frame of a study, while showing the network as few pixels as is safe.

A coarse look proposes a place, and a window there is labelled. That stands only if something else confirms it: the
other slices for a stack, and the stack for a long-axis view. If not, whole images are surveyed at several scales.

A stack depends on no other plane, and a view only on the stack. So planes that are dropped later change nothing.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.segmentation.anatomy import clean_stack, clean_view, is_gap
from monai_cmr_moco.segmentation.canvas import PIXEL_MM, affine_of, standardize, zoom_of
from monai_cmr_moco.segmentation.detection import Detection, Look, Region
from monai_cmr_moco.segmentation.looking import look_around, look_carefully, outline_of, whole_image
from monai_cmr_moco.segmentation.parameters import REGIONS, SEARCH
from monai_cmr_moco.segmentation.rounds import Search, together
from monai_cmr_moco.segmentation.window import Window

COARSE_ZOOM = 1.75
"""How much larger a pixel is in the coarse look. Training includes this scale."""


def heart_size(detections: Sequence[Detection]) -> float:
    """The zoom that a stack's or a view's heart needs: 1 for usual sizes, or else its size in steps of √2."""
    regions = [each.left for each in detections if each.left and each.left.confidence > REGIONS.least_confidence]
    if not regions:
        return 1
    usual = SEARCH.short_axis_mm2 if detections[0].look.canvas.view == "sa" else SEARCH.long_axis_mm2
    size = np.sqrt(max(region.area_mm2 for region in regions) / usual)
    if SEARCH.usual_sizes[0] <= size <= SEARCH.usual_sizes[1]:
        return 1
    size = max(size, _least_size(detections[0].look.canvas, SEARCH.largest_canvas_pixels))
    return float(2 ** (round(2 * np.log2(size)) / 2))


def _least_size(plane: Section, pixels: int) -> float:
    """The closest zoom at which the plane's longer side has no more than these ``pixels``."""
    return float(max(geometry.pixel_spacing(affine_of(plane)) * plane.labels.shape[1:]) / (PIXEL_MM * pixels))


@dataclass(frozen=True, eq=False)
class Heart:
    """Where a stack shows the left ventricle, and its ``heart_size``."""

    regions: list[Region]
    size: float

    @property
    def outline(self) -> Floats:
        """Points (N, 3) around it. A section is round, so from the side the corners of its box reach too far."""
        boxes = np.array([region.corners for region in self.regions])
        centres = boxes.mean(1, keepdims=True)
        corners, sides = centres + (boxes - centres) / np.sqrt(2), (boxes + boxes[:, [1, 3, 0, 2]]) / 2
        return np.concatenate([corners, sides]).reshape(-1, 3)

    def holds(self, detection: Detection) -> bool:
        """Whether a left ventricle was detected no further from the stack's than a breath-hold explains."""
        return (region := detection.left) is not None and any(
            np.linalg.norm(own.centroid - region.centroid) < SEARCH.reach_mm + region.radius_mm / 2
            for own in self.regions
        )


def find_in_stack(slices: Sequence[Section]) -> Search[list[Detection]]:
    """The ventricles in one frame of a stack's ``slices``, given in their order."""
    found = yield from _find_quickly(slices)
    if len(slices) < len(SEARCH.survey_places) or not _is_confirmed(found):
        found = yield from _survey(slices, found)
    found = yield from together(_check_slice(image, found, place) for place, image in enumerate(slices))
    return clean_stack(found)


def find_in_view(planes: Sequence[Section], heart: Heart | None) -> Search[list[Detection]]:
    """The ventricle in one frame of a long-axis view, the only one of ``planes``. A stack may have shown the heart."""
    if heart:
        (found,) = yield from look_around(planes, heart.outline, heart.size)
        # Behind an artefact, one look can be clear by chance.
        if found.is_convincing and found.confidence > REGIONS.sound and heart.holds(found):
            return [found]
    (found,) = yield from _find_quickly(planes, heart.size if heart else 0)
    if heart is None:
        (found,) = yield from _survey(planes, [found])
        if found.left and not found.is_clear:
            found = yield from look_carefully(planes[0], found.left.corners, heart_size([found]))
    elif not (found.is_clear and heart.holds(found)):
        guided = yield from look_carefully(planes[0], outline_of(heart.regions), heart.size)
        # A clear ventricle in the wrong place, and none in the right one, is for the alignment to report.
        credible = [each for each in (guided, found) if heart.holds(each) or each.is_clear]
        found = max(credible, key=lambda each: (each.is_convincing, heart.holds(each)), default=found.keeping())
    return [clean_view(found, heart.size if heart else heart_size([found]))]


def _place(planes: Sequence[Section], share: float) -> int:
    """The plane that lies this far along ``planes``. A slice that was taken again does not count."""
    affines = [affine_of(plane) for plane in planes]
    places = [0, *(at + 1 for at, pair in enumerate(pairwise(affines)) if not geometry.are_same_plane(*pair))]
    return places[int(share * len(places))]


def _find_quickly(planes: Sequence[Section], least_size: float = 0) -> Search[list[Detection]]:
    canvas = standardize(planes[_place(planes, 0.5)], COARSE_ZOOM * PIXEL_MM)
    shape = canvas.pixels.shape[1:]
    middle = Window.around((np.array([shape]) - 1) / 2, SEARCH.off_centre_mm / (COARSE_ZOOM * PIXEL_MM), shape)
    (coarse,) = yield [Look(canvas, 0, middle)]
    if coarse.left is None:
        return [coarse.keeping()] * len(planes)
    return (yield from _follow_up(planes, coarse, least_size))


def _survey(planes: Sequence[Section], best: list[Detection]) -> Search[list[Detection]]:
    """The likeliest of ``best`` and of what whole images show, from an adult's scale downwards."""
    places = dict.fromkeys(_place(planes, share) for share in SEARCH.survey_places)
    for size in SEARCH.survey_sizes:
        if size < min(_least_size(planes[0], SEARCH.largest_survey_pixels), 1):
            break
        seen = yield [whole_image(standardize(planes[place], size * PIXEL_MM)) for place in places]
        place, proposal = max(zip(places, seen, strict=True), key=lambda pair: pair[1].confidence)
        if _evidence([proposal]) and not (best[place].is_convincing and _agree(proposal, best[place])):
            best = max(best, (yield from _follow_up(planes, proposal)), key=_evidence)
        if _is_confirmed(best):
            break
    return best


def _follow_up(planes: Sequence[Section], proposal: Detection, least_size: float = 0) -> Search[list[Detection]]:
    """Label all planes around ``proposal``, and again if the heart turns out to need another zoom."""
    # A proposal may be only a part of the heart, so it is no reason to look closer than it was seen.
    tried = max(heart_size([proposal]), min(zoom_of(proposal.look.canvas), 1), least_size)
    found = yield from look_around(planes, outline_of(proposal.regions), tried)
    size = max(heart_size(found), least_size)
    if not _evidence(found) or np.isclose(size, tried, rtol=0.1):
        return found
    outline = outline_of([region for each in found if _evidence([each]) for region in each.regions])
    zoomed = yield from look_around(planes, outline, size)
    return zoomed if _evidence(zoomed) > _evidence(found) / 2 else found


def _check_slice(image: Section, found: list[Detection], place: int) -> Search[Detection]:
    """Look again at a doubtful slice that matters: one with a wide section, or a gap in the ventricle."""
    detection, size = found[place], heart_size(found)
    sure = {at: each.left for at, each in enumerate(found) if each.left and each.is_convincing}
    if detection.is_clear or not sure:
        return detection
    wide = SEARCH.wide_share * max(region.area_mm2 for region in sure.values())
    if is_gap(found, place) or (detection.left and detection.left.area_mm2 > wide):
        nearest = found[min(sure, key=lambda at: abs(at - place))]
        detection = yield from look_carefully(image, outline_of(nearest.regions + detection.regions), size)
    if is_gap(found, place) and not detection.is_convincing:
        (anywhere,) = yield [whole_image(standardize(image, size * PIXEL_MM))]
        detection = anywhere if anywhere.is_convincing else detection
    return detection


def _evidence(detections: Sequence[Detection]) -> float:
    return sum(max(each.confidence - REGIONS.least_confidence, 0) for each in detections)


def _is_confirmed(detections: Sequence[Detection]) -> bool:
    return sum(each.is_convincing for each in detections) >= min(
        SEARCH.convincing_share * len(detections), SEARCH.convincing_slices
    )


def _agree(first: Detection, second: Detection) -> bool:
    if first.left is None or second.left is None:
        return False
    return bool(np.linalg.norm(first.left.centroid - second.left.centroid) < second.left.radius_mm / 4)
