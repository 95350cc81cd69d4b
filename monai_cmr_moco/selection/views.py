"""Telling the views apart by how their planes lie in the heart and to each other.

Short-axis slices are parallel and lie across the left ventricle's long axis. The long-axis views contain that axis,
and differ by their rotation about it, from the head towards the septum: the two-chamber view stands upright, the
three-chamber view leans towards the aortic valve, and the four-chamber view lies beyond that, through the septum.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import TYPE_CHECKING, Final

import numpy as np

from monai_cmr_moco.core import anatomy
from monai_cmr_moco.core.anatomy import USUAL_AXIS
from monai_cmr_moco.core.geometry import SAME_VIEW_DEGREES, Floats, angle_between, unit
from monai_cmr_moco.core.plane import Plane
from monai_cmr_moco.core.views import VIEWS, View
from monai_cmr_moco.selection.inventory import Inventory

if TYPE_CHECKING:
    from monai_cmr_moco.core.section import Section


@dataclass(frozen=True)
class _Planning:
    """How long-axis views are planned, in degrees."""

    most_tilt: float = 30  # from the long axis: a plane that leans further is no long-axis view
    rotations: tuple[float, ...] = (0, 65, 115)  # of the 2ch, 3ch and 4ch views
    heart_spread: float = 15  # how much whole hearts differ in their rotation
    view_spread: float = 13  # how much a single view differs from where its heart would have it
    hint_worth: float = 2  # in squared spreads: a description settles only a plane about halfway between two views


_PLANNING: Final = _Planning()
_ROTATIONS: Final = dict(zip(VIEWS[1:], _PLANNING.rotations, strict=True))
_MOST_NAMED_TOGETHER: Final = 6


def parallel_groups(planes: Sequence[Plane], degrees: float = SAME_VIEW_DEGREES) -> list[list[Plane]]:
    """The planes, grouped with the first that they are parallel to within ``degrees``."""
    groups: list[list[Plane]] = []
    least = np.cos(np.radians(degrees))
    for plane in planes:
        if group := next((group for group in groups if abs(group[0].normal @ plane.normal) >= least), None):
            group.append(plane)
        else:
            groups.append([plane])
    return groups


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
    crossing = sum(angle_between(group[0].affine, other.affine) > 90 - _PLANNING.most_tilt / 2 for other in directions)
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
    up, side = _heart_axes(axis, anatomy.septum_direction(sections))
    names: dict[Plane, View] = {}
    for batch in [groups] if len(groups) <= _MOST_NAMED_TOGETHER else [[group] for group in groups]:
        along = np.cross([group[0].normal for group in batch], axis)
        rotations = np.degrees(np.arctan2(along @ side, along @ up))
        options = [[p.view for p in group if p.acquisition.view_is_given][:1] or _ROTATIONS for group in batch]
        _, views = min((_misfit(batch, rotations, views), views) for views in product(*options))
        names.update((plane, view) for group, view in zip(batch, views, strict=True) for plane in group)
    return [
        plane if plane.acquisition.view_is_given else replace(plane, view=names.get(plane, "sa")) for plane in planes
    ]


def _heart_axes(axis: Floats, septum: Floats | None) -> tuple[Floats, Floats]:
    """Across the long axis: the direction of the head, and the side that the septum is on."""
    head = np.array([0.0, 0.0, -1.0 if axis[2] > 0.3 else 1.0])  # No apex points up, whatever the header says.
    side = np.cross(axis, head)
    # Without a right ventricle to show it, a heart is mirrored if its apex points to the right and the front.
    is_mirrored = axis[0] > 0.2 and axis[1] > 0 if septum is None else septum @ side < 0
    return np.cross(side, axis), -side if is_mirrored else side


def _wrapped(degrees: Floats) -> Floats:
    return (degrees + 90) % 180 - 90


def _misfit(groups: Sequence[Sequence[Plane]], rotations: Floats, views: Sequence[View]) -> float:
    """How unlikely it is that the groups show ``views``, in squared spreads."""
    heart_spread, view_spread = _PLANNING.heart_spread, _PLANNING.view_spread
    misses = _wrapped(rotations - [_ROTATIONS[view] for view in views])
    heart = misses.sum() / (len(misses) + (view_spread / heart_spread) ** 2)
    misfit = (heart / heart_spread) ** 2 + (((misses - heart) / view_spread) ** 2).sum()
    for a, b in combinations(range(len(views)), 2):
        if views[a] == views[b]:  # A view is planned again only at about the same angle.
            misfit += (_wrapped(rotations[a] - rotations[b]) / SAME_VIEW_DEGREES) ** 2
    hinted = sum(any(p.acquisition.hint == view for p in group) for group, view in zip(groups, views, strict=True))
    return float(misfit - _PLANNING.hint_worth * hinted)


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
