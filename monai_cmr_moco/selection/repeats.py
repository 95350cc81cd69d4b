"""Of a slice that was acquired more than once, keeping the one that fits the other planes best."""

from collections.abc import Mapping, Sequence
from typing import Final

import numpy as np

from monai_cmr_moco.alignment import intersect
from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.section import Section
from monai_cmr_moco.io.candidate import Candidate, Findings
from monai_cmr_moco.io.exams import PARALLEL_DEGREES, SAME_SLICE_MM, is_same_plane
from monai_cmr_moco.io.views import SAME_VIEW_DEGREES, angle_between
from monai_cmr_moco.selection.ventricle import Ventricle

_REPLANNED_MM: Final = 5


def drop_repeats(found: Findings, sections: Mapping[Candidate, Section], ventricle: Ventricle | None) -> None:
    """Leave out all but one of each repeated plane. Of two that fit equally well, the later one stays."""
    for group in _repeats(found.planes, ventricle):
        for plane in group:
            if plane.damage:
                raise plane.damage
        crossing = [sections[plane] for plane in found.planes if angle_between(plane, group[0]) > 2 * SAME_VIEW_DEGREES]
        merits = {
            plane: (
                plane.is_kept,
                _agreement(sections[plane], crossing),
                bool(sections[plane].labels.any()),
                plane.order,
            )
            for plane in group
        }
        best = max(group, key=merits.__getitem__)
        for plane in group:
            if plane is not best:
                why = "fits the other planes better" if merits[best][1] > merits[plane][1] else "is used instead"
                found.drop([plane], f"repeated by {best.source}, which {why}", notable=True)


def _repeats(planes: Sequence[Candidate], ventricle: Ventricle | None) -> list[list[Candidate]]:
    groups: list[list[Candidate]] = []
    for plane in planes:
        group = next((group for group in groups if _is_repeat(plane, group[0], ventricle)), None)
        if group:
            group.append(plane)
        else:
            groups.append([plane])
    return [group for group in _with_spare_slice_joined(groups) if len(group) > 1]


def _with_spare_slice_joined(groups: list[list[Candidate]]) -> list[list[Candidate]]:
    """A slice that lies close beside one of an otherwise even stack was meant to replace it."""
    stack = [group for group in groups if group[0].view == "sa" and not group[0].index_is_given]
    if len(stack) < 5:
        return groups
    normal = stack[0][0].normal
    stack.sort(key=lambda group: group[0].height(normal))
    heights = np.array([group[0].height(normal) for group in stack])
    gaps = np.diff(heights)
    n = int(gaps.argmin())
    is_even_without = [np.ptp(np.diff(np.delete(heights, spare))) < SAME_SLICE_MM / 2 for spare in (n, n + 1)]
    if gaps[n] > 0.4 * np.median(gaps) or not any(is_even_without):
        return groups
    return [group for group in groups if group not in stack[n : n + 2]] + [stack[n] + stack[n + 1]]


def _is_repeat(a: Candidate, b: Candidate, ventricle: Ventricle | None) -> bool:
    if (a.view == "sa") != (b.view == "sa"):
        return False
    if is_same_plane(a, b):
        return True
    if not PARALLEL_DEGREES <= angle_between(a, b) < SAME_VIEW_DEGREES or a.index_is_given or b.index_is_given:
        return False
    # Planned again at a slightly different angle. Neighbours in a stack are further apart at the heart than this.
    centre = ventricle.centre if ventricle else a.centre
    on_a = geometry.pixel_to_world(a.affine, geometry.world_to_pixel(a.affine, centre))
    return bool(abs((on_a - b.centre) @ b.normal) < (_REPLANNED_MM / 2 if a.view == "sa" else _REPLANNED_MM))


def _agreement(section: Section, crossing: Sequence[Section]) -> float:
    """Along the lines where other planes cross, the share of the ventricle on which they and the section agree."""
    if not crossing:
        return 0.0
    theirs, mask = intersect(section.affine, section.labels.shape[1:], crossing)
    theirs, own = theirs[:, mask], section.labels[:, mask]
    either = (theirs > 0) | (own > 0)
    return float(((theirs == own) & either).sum() / either.sum().clamp(min=1))
