"""Telling the views apart by how their planes lie in the body and to each other.

The left ventricle's long axis runs from the base to the left, the front and down. Short-axis slices are parallel and
across it. The long-axis views contain it, and differ by their turn about it: the two-chamber view stands upright, the
three-chamber view leans towards the aortic valve, and the four-chamber view lies beyond that, through the septum.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, product
from typing import Final

import numpy as np

from monai_cmr_moco.core.geometry import Floats, unit
from monai_cmr_moco.core.plane import Plane
from monai_cmr_moco.core.views import View
from monai_cmr_moco.io.candidate import Candidate, Findings

USUAL_AXIS: Final = unit([-0.6, 0.55, -0.55])
SAME_VIEW_DEGREES: Final = 10
_HEAD: Final = np.array([0.0, 0.0, 1.0])
MOST_TILT_DEGREES: Final = 30

# Degrees about the axis, from the head towards the septum, and how much hearts and single views vary.
_USUAL_TURNS: Final[dict[View, float]] = {"2ch": 0, "3ch": 65, "4ch": 115}
_HEART_SPREAD: Final = 15
_VIEW_SPREAD: Final = 13
_HINT_WORTH: Final = 2  # In squared spreads: enough to settle only a plane about halfway between two views.
_MOST_JOINT_VIEWS: Final = 6


def angle_between(a: Plane, b: Plane) -> float:
    """The angle between two planes, from 0 to 90 degrees."""
    return float(np.degrees(np.arccos(min(abs(float(a.normal @ b.normal)), 1.0))))


def parallel_groups(planes: Sequence[Candidate], degrees: float = SAME_VIEW_DEGREES) -> list[list[Candidate]]:
    """The planes, grouped with the first that they are parallel to within ``degrees``."""
    groups: list[list[Candidate]] = []
    normals: list[Floats] = []
    least = np.cos(np.radians(degrees))
    for plane in planes:
        normal = plane.normal
        for group, first in zip(groups, normals, strict=True):
            if abs(first @ normal) >= least:
                group.append(plane)
                break
        else:
            groups.append([plane])
            normals.append(normal)
    return groups


def towards_apex(direction: Floats) -> Floats:
    return direction if direction @ USUAL_AXIS >= 0 else -direction


def long_axis(planes: Sequence[Candidate]) -> Floats:
    """The likely direction from base to apex: across the short-axis slices, or else along the other planes."""
    if stack := [plane for plane in planes if plane.view == "sa"]:
        return towards_apex(stack[len(stack) // 2].normal)
    normals = np.array([plane.normal for plane in planes]).reshape(-1, 3)
    return unit(np.linalg.solve(np.eye(3) + 20 * normals.T @ normals, USUAL_AXIS))


def assign_views(found: Findings) -> None:
    """Give each plane a view, and leave out those that can be none."""
    stack = _short_axis_stack(found.planes)
    found.planes = [
        plane if plane.view_is_given else replace(plane, view="sa" if plane in stack else "4ch")
        for plane in found.planes
    ]
    axis = long_axis(found.planes)
    steepest = np.sin(np.radians(MOST_TILT_DEGREES))
    open_planes = [plane for plane in found.planes if plane.view != "sa" and not plane.view_is_given]
    found.drop(
        [plane for plane in open_planes if abs(plane.normal @ axis) > steepest],
        "neither in the short-axis stack nor along the ventricle's long axis",
    )
    found.planes = name_long_axes(found.planes, axis)


def _short_axis_stack(planes: Sequence[Candidate]) -> list[Candidate]:
    """The parallel planes that are most like a short-axis stack, if any are."""
    groups = parallel_groups([plane for plane in planes if plane.view == "sa" or not plane.view_is_given])
    if given := [group for group in groups if any(plane.view_is_given for plane in group)]:
        return [plane for group in given for plane in group]
    directions = [group[0] for group in parallel_groups(planes)]
    best, best_score = [], 0.0
    for group in groups:
        normal = group[0].normal
        slices = len({round(plane.height(normal)) for plane in group})
        # Mirrored too, for dextrocardia.
        usualness = max(abs(normal @ USUAL_AXIS), 0.9 * abs(normal @ (USUAL_AXIS * [-1, 1, 1])) * (slices > 2))
        hints = np.mean([{"sa": 1, None: 0}.get(plane.hint, -1) for plane in group])
        crossing = sum(angle_between(group[0], other) > 90 - MOST_TILT_DEGREES / 2 for other in directions)
        likeness = 2 * usualness + min(slices - 1, 6) / 4 + hints / 2
        is_plausible = likeness > 1.5 or (slices > 2 and crossing > 1)
        if is_plausible and (score := likeness + min(crossing, 3) / 2) > best_score:
            best, best_score = group, score
    return best


def name_long_axes(planes: Sequence[Candidate], axis: Floats) -> list[Candidate]:
    """The planes, with the long-axis views whose names are open named by their turn about ``axis``, base to apex."""
    groups = parallel_groups([plane for plane in planes if plane.view != "sa"])
    if all(plane.view_is_given for group in groups for plane in group):
        return list(planes)
    batches = [groups] if len(groups) <= _MOST_JOINT_VIEWS else [[group] for group in groups]
    named: dict[Candidate, View] = {}
    for batch in batches:
        turns = np.array([_turn(group[0], axis) for group in batch])
        options = [[plane.view for plane in group if plane.view_is_given][:1] or _USUAL_TURNS for group in batch]
        _, views = min((_misfit(batch, turns, views), views) for views in product(*options))
        named.update((plane, view) for group, view in zip(batch, views, strict=True) for plane in group)
    return [
        replace(plane, view=named[plane]) if plane in named and not plane.view_is_given else plane for plane in planes
    ]


def _turn(plane: Plane, axis: Floats) -> float:
    side = np.cross(axis, _HEAD)
    up, along = np.cross(side, axis), np.cross(plane.normal, axis)
    turn = float(np.degrees(np.arctan2(along @ side, along @ up)))
    return -turn if axis[0] > 0.2 else turn  # An apex that points to the right is a mirrored heart's.


def _half_turn(degrees: Floats) -> Floats:
    return (degrees + 90) % 180 - 90


def _misfit(groups: Sequence[Sequence[Candidate]], turns: Floats, views: Sequence[View]) -> float:
    """How unlikely it is that the groups show ``views``, in squared spreads."""
    misses = _half_turn(turns - [_USUAL_TURNS[view] for view in views])
    heart = misses.sum() / (len(misses) + (_VIEW_SPREAD / _HEART_SPREAD) ** 2)
    misfit = (heart / _HEART_SPREAD) ** 2 + (((misses - heart) / _VIEW_SPREAD) ** 2).sum()
    for a, b in combinations(range(len(views)), 2):
        if views[a] == views[b]:  # A view is planned again only at about the same angle.
            misfit += (_half_turn(turns[a] - turns[b]) / SAME_VIEW_DEGREES) ** 2
    hinted = sum(any(plane.hint == view for plane in group) for group, view in zip(groups, views, strict=True))
    return float(misfit - _HINT_WORTH * hinted)


def numbered(planes: Sequence[Candidate], axis: Floats) -> list[Candidate]:
    """The planes in a study's order. A view's slices are numbered from base to apex, unless their files number them."""
    result = []
    for view in ("sa", *_USUAL_TURNS):
        of_view = [plane for plane in planes if plane.view == view]
        indices = {plane.index for plane in of_view if plane.index_is_given}
        if len(indices) == len(of_view):
            result += sorted(of_view, key=lambda plane: plane.index)
            continue
        normal = of_view[0].normal
        direction = axis if view == "sa" else normal * np.sign(normal[np.abs(normal).argmax()])
        of_view.sort(key=lambda plane: (round(plane.height(direction), 1), plane.order))
        result += [replace(plane, index=index, index_is_given=False) for index, plane in enumerate(of_view)]
    return result
