"""Telling the views apart by how their planes lie in the heart and to each other.

Short-axis slices are parallel and lie across the left ventricle's long axis. The long-axis views contain that axis,
and differ by their rotation about it, from the head towards the septum: the two-chamber view stands upright, the
three-chamber view leans towards the aortic valve, and the four-chamber view lies beyond that, through the septum.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from operator import contains
from typing import TYPE_CHECKING, Final

import numpy as np

from monai_cmr_moco.core import anatomy
from monai_cmr_moco.core.anatomy import USUAL_AXIS
from monai_cmr_moco.core.geometry import SAME_VIEW_DEGREES, Floats, are_perpendicular, pixel_to_world, unit
from monai_cmr_moco.core.grouping import clustered
from monai_cmr_moco.core.labels import BACKGROUND, BLOOD_POOL
from monai_cmr_moco.core.plane import Plane
from monai_cmr_moco.core.views import VIEWS, View
from monai_cmr_moco.selection.inventory import Inventory

if TYPE_CHECKING:
    from monai_cmr_moco.core.section import Section


@dataclass(frozen=True)
class _Planning:
    """How long-axis views are planned. Angles are in degrees."""

    most_tilt: float = 30  # from the long axis: a plane that leans further is no long-axis view
    rotations: tuple[float, ...] = (0, 65, 115)  # of the 2ch, 3ch and 4ch views
    septum: float = 105  # the rotation of the right ventricle's centroid
    heart_spread: float = 15  # how much whole hearts differ in their rotation
    view_spread: float = 13  # how much a single view differs from where its heart would have it
    hint_worth: float = 2  # in squared spreads: a description settles only a plane about halfway between two views
    least_usual: float = 0.7  # the cosine with the usual axis above which no heart is mirrored
    least_outflow: float = 0.08  # as a share: a smaller difference between two views' openings says nothing


_PLANNING: Final = _Planning()
_ROTATIONS: Final = dict(zip(VIEWS[1:], _PLANNING.rotations, strict=True))
_MOST_NAMED_TOGETHER: Final = 6


def parallel_groups(planes: Sequence[Plane], degrees: float = SAME_VIEW_DEGREES) -> list[list[Plane]]:
    """The planes, grouped with the first that they are parallel to within ``degrees``."""
    least = np.cos(np.radians(degrees))
    return clustered(planes, lambda a, b: abs(a.normal @ b.normal) >= least)


def contains_axis(normal: Floats, axis: Floats) -> bool:
    """Whether a plane with this normal could be a long-axis view."""
    return bool(abs(normal @ axis) <= np.sin(np.radians(_PLANNING.most_tilt)))


def likely_axis(planes: Sequence[Plane]) -> Floats:
    """The direction from base to apex before any labels are known: across the stack, or along the other planes."""
    if stack := [plane for plane in planes if plane.view == "sa"]:
        return anatomy.towards_apex(stack[len(stack) // 2].normal)
    normals = np.array([plane.normal for plane in planes]).reshape(-1, 3)
    return unit(np.linalg.solve(np.eye(3) + 20 * normals.T @ normals, USUAL_AXIS))


def find_stack(found: Inventory) -> None:
    """Call the parallel planes that are most like a short-axis stack ``sa``, and the others ``4ch`` for now."""
    groups = parallel_groups([p for p in found.planes if p.view == "sa" or not p.acquisition.view_is_given])
    stack = [plane for group in groups if any(p.acquisition.view_is_given for p in group) for plane in group]
    if groups and not stack:
        directions = [group[0] for group in parallel_groups(found.planes)]
        scores = [_stack_score(group, directions) for group in groups]
        stack = groups[int(np.argmax(scores))] if max(scores) else []
    found.planes = [
        plane if plane.acquisition.view_is_given else replace(plane, view="sa" if plane in stack else "4ch")
        for plane in found.planes
    ]


def _stack_score(group: Sequence[Plane], directions: Sequence[Plane]) -> float:
    """More for a usual direction, many slices, a description and crossing views; 0 if the group is no stack."""
    normal = group[0].normal
    slices = len({round(plane.height(normal)) for plane in group})
    usualness = max(abs(normal @ USUAL_AXIS), 0.9 * abs(normal @ (USUAL_AXIS * [-1, 1, 1])) * (slices > 2))
    hints = float(np.mean([{"sa": 1, None: 0}.get(plane.acquisition.hint, -1) for plane in group]))
    crossing = sum(are_perpendicular(group[0].affine, other.affine) for other in directions)
    likeness = 2 * usualness + min(slices - 1, 6) / 4 + hints / 2
    # However the patient lies, several slices that two views cross, or that have no rival, are the stack.
    is_plain = slices > 2 and (crossing > 1 or (hints >= 0 and len(directions) == 1 + crossing))
    return float(likeness + min(crossing, 3) / 2) if likeness > 1.5 or is_plain else 0


def named(planes: Sequence[Plane], axis: Floats, sections: Sequence["Section"] = ()) -> list[Plane]:
    """The planes, with the long-axis views that have no given name named by their rotation about ``axis``.

    The views are named together, so that the angles between them count too. ``sections`` show where the septum is.
    """
    groups = parallel_groups([plane for plane in planes if plane.view != "sa"])
    if all(plane.acquisition.view_is_given for group in groups for plane in group):
        return list(planes)
    if (septum := anatomy.septum_direction(sections)) is not None:
        return _named_in(planes, groups, axis, *_axes_by_septum(axis, septum))
    up, side = _axes_by_head(axis)
    usual, mirrored = (_named_in(planes, groups, axis, up, sign * side) for sign in (1, -1))
    if axis @ USUAL_AXIS > _PLANNING.least_usual:
        return usual
    # A turned heart and a mirrored one have the same angles, with the 3ch and 4ch views exchanged.
    lead = _outflow_lead(usual, sections) - _outflow_lead(mirrored, sections)
    is_mirrored = lead < 0 if abs(lead) > 2 * _PLANNING.least_outflow else axis[0] > 0.2 and axis[1] > 0
    return mirrored if is_mirrored else usual


def _named_in(
    planes: Sequence[Plane], groups: list[list[Plane]], axis: Floats, up: Floats, side: Floats
) -> list[Plane]:
    names: dict[Plane, View] = {}
    for batch in [groups] if len(groups) <= _MOST_NAMED_TOGETHER else [[group] for group in groups]:
        along = np.cross([group[0].normal for group in batch], axis)
        rotations = np.degrees(np.arctan2(along @ side, along @ up))
        given = ([p.view for p in group if p.acquisition.view_is_given][:1] for group in batch)
        namings = list(product(*(views or _ROTATIONS for views in given)))
        views = namings[int(_misfits(batch, rotations, namings).argmin())]
        names.update((plane, view) for group, view in zip(batch, views, strict=True) for plane in group)
    return [
        plane if plane.acquisition.view_is_given else replace(plane, view=names.get(plane, "sa")) for plane in planes
    ]


def _axes_by_head(axis: Floats) -> tuple[Floats, Floats]:
    """Across the long axis: the direction of the head, and the side of the septum in a heart that is not mirrored."""
    side = np.cross(axis, [0.0, 0.0, -1.0 if axis[2] > 0.3 else 1.0])  # No apex points up, whatever a header says.
    return np.cross(side, axis), side


def _axes_by_septum(axis: Floats, septum: Floats) -> tuple[Floats, Floats]:
    """The same two, turned with this heart. The head only tells whether the heart is mirrored."""
    onward = np.cross(axis, septum) * np.copysign(1, septum @ _axes_by_head(axis)[1])
    cosine, sine = np.cos(np.radians(_PLANNING.septum)), np.sin(np.radians(_PLANNING.septum))
    return cosine * septum - sine * onward, sine * septum + cosine * onward


def _outflow_lead(planes: Sequence[Plane], sections: Sequence["Section"]) -> float:
    """How much wider the base of the 3ch view opens than that of the 4ch view, as a logarithm: it has two valves."""
    openings = {}
    for plane, section in zip(planes, sections, strict=False):
        labels = section.labels[0].cpu().numpy()
        rims = (np.roll(labels == BLOOD_POOL, step, axis) for axis in (0, 1) for step in (-1, 1))
        if len(gap := np.argwhere(np.logical_or.reduce(list(rims)) & (labels == BACKGROUND))) > 3:
            openings[plane.view] = np.log(pixel_to_world(plane.affine, gap).var(axis=0).sum()) / 2
    return openings["3ch"] - openings["4ch"] if {"3ch", "4ch"} <= openings.keys() else 0.0


def _wrapped(degrees: Floats) -> Floats:
    return (degrees + 90) % 180 - 90


def _misfits(groups: Sequence[Sequence[Plane]], rotations: Floats, namings: Sequence[Sequence[View]]) -> Floats:
    """How unlikely each naming of the groups is, in squared spreads."""
    heart_spread, view_spread = _PLANNING.heart_spread, _PLANNING.view_spread
    usual = np.array([[_ROTATIONS[view] for view in views] for views in namings])
    misses = _wrapped(rotations - usual)
    heart = misses.sum(axis=1) / (len(groups) + (view_spread / heart_spread) ** 2)
    misfits = (heart / heart_spread) ** 2 + (((misses - heart[:, None]) / view_spread) ** 2).sum(axis=1)
    # A view is planned again only at about the same angle.
    apart = (_wrapped(rotations[:, None] - rotations) / SAME_VIEW_DEGREES) ** 2
    misfits += ((usual[:, None] == usual[..., None]) * apart).sum(axis=(1, 2)) / 2
    hints = [{plane.acquisition.hint for plane in group} for group in groups]
    return misfits - _PLANNING.hint_worth * np.array([sum(map(contains, hints, views)) for views in namings])


def study_order(planes: Sequence[Plane], axis: Floats) -> list[int]:
    """The planes' positions by view, and then from base to apex unless their files number them."""
    keys = {}
    for view in VIEWS:
        if of_view := [plane for plane in planes if plane.view == view]:
            normal, is_numbered = of_view[0].normal, _are_numbered(of_view)
            direction = axis if view == "sa" else normal * np.sign(normal[np.abs(normal).argmax()])
            for plane in of_view:
                place = plane.index if is_numbered else round(plane.height(direction), 1)
                keys[plane] = VIEWS.index(view), place, plane.acquisition.order
    return sorted(range(len(planes)), key=lambda n: keys[planes[n]])


def numbered(planes: Sequence[Plane]) -> tuple[Plane, ...]:
    """The ordered planes, with each view's slices numbered from 0 unless their files number them."""
    result: list[Plane] = []
    for view in VIEWS:
        of_view = [plane for plane in planes if plane.view == view]
        renumbered = (replace(plane, index=n).acquired(index_is_given=False) for n, plane in enumerate(of_view))
        result += of_view if _are_numbered(of_view) else renumbered
    return tuple(result)


def _are_numbered(planes: Sequence[Plane]) -> bool:
    return len({plane.index for plane in planes if plane.acquisition.index_is_given}) == len(planes)
