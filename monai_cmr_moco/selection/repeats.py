"""Of a slice that was acquired more than once, keeping the one that fits the other planes best."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Final

import numpy as np

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.geometry import PARALLEL_DEGREES, SAME_PLANE_MM, SAME_VIEW_DEGREES, angle_between
from monai_cmr_moco.core.grouping import clustered
from monai_cmr_moco.core.labels import is_left_ventricle, left_ventricle
from monai_cmr_moco.core.plane import Plane
from monai_cmr_moco.selection.cavity import Cavity
from monai_cmr_moco.selection.inventory import Inventory, check_intact

if TYPE_CHECKING:
    from monai_cmr_moco.core.section import Section

_REPLANNED_MM: Final = 5


def is_repeated(a: Plane, b: Plane) -> bool:
    """Whether two planes were prescribed at the same place. Slices of one stack file never were."""
    first, second = a.acquisition, b.acquisition
    is_one_file = first.series == second.series and first.index_is_given and second.index_is_given
    if is_one_file or (first.is_settled and second.is_settled):
        return False
    return abs(a.height(a.normal) - b.height(a.normal)) < SAME_PLANE_MM and geometry.are_parallel(a.affine, b.affine)


def drop_copies(found: Inventory) -> None:
    """Of planes with the same place and pixels, as after a second export, keep the last."""
    for plane, later in combinations(found.planes, 2):
        if plane.cine and later.cine and plane in found.planes and is_repeated(plane, later):
            is_whole = not later.acquisition.damage and later.frame_count >= plane.frame_count
            if is_whole and np.array_equal(plane.cine.read([0]), later.cine.read([0])):
                found.drop([plane], f"repeated by {later.source}, which is used instead", notable=True)


def drop_repeats(found: Inventory, sections: Mapping[Plane, "Section"], cavity: Cavity | None) -> None:
    """Leave out all but one of each repeated plane. Of two that fit equally well, the later one stays."""
    for group in _repeats(found.planes, cavity):
        crossing = [
            sections[plane]
            for plane in found.planes
            if angle_between(plane.affine, group[0].affine) > 2 * SAME_VIEW_DEGREES
        ]
        check_intact(group)
        merits = {}
        for plane in group:
            agreement, shows = _agreement(sections[plane], crossing), is_left_ventricle(sections[plane].labels).any()
            merits[plane] = plane.acquisition.is_kept, agreement, bool(shows), plane.acquisition.order
        best = max(group, key=merits.__getitem__)
        for plane in group:
            if plane is not best:
                why = "fits the other planes better" if merits[best][1] > merits[plane][1] else "is used instead"
                found.drop([plane], f"repeated by {best.source}, which {why}", notable=True)


def _repeats(planes: Sequence[Plane], cavity: Cavity | None) -> list[list[Plane]]:
    def are_alike(a: Plane, b: Plane) -> bool:
        return (a.view == "sa") == (b.view == "sa") and (is_repeated(a, b) or _is_replanned(a, b, cavity))

    return [group for group in _with_replacement_joined(clustered(planes, are_alike)) if len(group) > 1]


def _with_replacement_joined(groups: list[list[Plane]]) -> list[list[Plane]]:
    """A slice that lies close beside one of an otherwise even stack was meant to replace it."""
    stack = [group for group in groups if group[0].view == "sa" and not group[0].acquisition.index_is_given]
    if len(stack) < 5:
        return groups
    normal = stack[0][0].normal
    stack.sort(key=lambda group: group[0].height(normal))
    heights = np.array([group[0].height(normal) for group in stack])
    gaps = np.diff(heights)
    n = int(gaps.argmin())
    is_even_without = [np.ptp(np.diff(np.delete(heights, extra))) < SAME_PLANE_MM / 2 for extra in (n, n + 1)]
    if gaps[n] > 0.4 * np.median(gaps) or not any(is_even_without):
        return groups
    return [group for group in groups if group not in stack[n : n + 2]] + [stack[n] + stack[n + 1]]


def _is_replanned(a: Plane, b: Plane, cavity: Cavity | None) -> bool:
    """Whether a plane was planned again at a slightly different angle. A stack's neighbours are further apart."""
    if a.acquisition.index_is_given or b.acquisition.index_is_given:
        return False
    if not PARALLEL_DEGREES <= angle_between(a.affine, b.affine) < SAME_VIEW_DEGREES:
        return False
    on_a = geometry.pixel_to_world(a.affine, geometry.world_to_pixel(a.affine, cavity.centre if cavity else a.centre))
    return bool(abs((on_a - b.centre) @ b.normal) < (_REPLANNED_MM / 2 if a.view == "sa" else _REPLANNED_MM))


def _agreement(section: "Section", crossing: Sequence["Section"]) -> float:
    """Along the lines where other planes cross, the share of the ventricle on which they and the section agree."""
    from monai_cmr_moco.alignment import intersect

    if not crossing:
        return 0.0
    theirs, mask = intersect(section.affine, section.labels.shape[1:], crossing)
    theirs, own = left_ventricle(theirs[:, mask]), left_ventricle(section.labels[:, mask])
    either = is_left_ventricle(theirs) | is_left_ventricle(own)
    return float(((theirs == own) & either).sum() / either.sum().clamp(min=1))
