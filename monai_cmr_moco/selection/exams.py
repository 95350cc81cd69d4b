"""Keeping planes apart that do not show the same heart in the same state."""

from collections.abc import Sequence
from itertools import combinations, pairwise
from statistics import median
from typing import Final

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.geometry import PARALLEL_DEGREES, are_parallel
from monai_cmr_moco.core.grouping import grouped
from monai_cmr_moco.core.notice import Notice
from monai_cmr_moco.core.plane import Plane
from monai_cmr_moco.selection import strays, views
from monai_cmr_moco.selection.inventory import Inventory
from monai_cmr_moco.selection.repeats import is_repeated

_FEWEST_IN_STACK: Final = 3
_FASTER, _MUCH_FASTER = 1.25, 1.5  # Ratios of heart rates: stress if planes are repeated, and even if they are not.


def keep_one_exam(found: Inventory) -> None:
    """Leave out all but the most complete set of planes with one patient, one frame of reference and one state."""
    patients = grouped(found.planes, lambda plane: plane.acquisition.patient)
    if len(patients) > 1 and len(stacks := list(filter(_has_stack, patients))) > 1:
        where = " and ".join(f"from {planes[0].source}" for planes in stacks[:2])
        message = f"{found.name} holds more than one patient ({where}); give each one's folder by itself."
        raise StudyError(message, "several patients")
    _keep_best(found, patients, "of another patient")
    exams = grouped(found.planes, lambda plane: (plane.acquisition.study, plane.acquisition.frame_of_reference))
    for other in filter(_has_stack, _keep_best(found, exams, "of another exam or frame of reference")):
        reason = (
            f"a second exam (from {other[0].source}) is not corrected: give each exam a folder of its own, or choose "
            "one with --leave-out"
        )
        found.notices.append(Notice("review", "second_exam", reason))
    at_rest_first = sorted(found.planes, key=lambda plane: plane.acquisition.under_stress)
    states = grouped(at_rest_first, lambda plane: plane.acquisition.under_stress)
    _keep_best(found, states, "of another acquisition: rest and stress are not mixed", prefer_first=True)
    rates = _split_by_heart_rate(found.planes)
    _keep_best(found, rates, "of another acquisition, at a very different heart rate", prefer_first=True)


def _usable(planes: Sequence[Plane]) -> Inventory:
    trial = Inventory(planes=list(planes))
    views.find_stack(trial)
    strays.drop_oblique_planes(trial)
    return trial


def _has_stack(planes: Sequence[Plane]) -> bool:
    return len(_usable(planes).stack) >= _FEWEST_IN_STACK


def _keep_best(
    found: Inventory, groups: list[list[Plane]], reason: str, prefer_first: bool = False
) -> list[list[Plane]]:
    """Leave out all groups but one, and return what was left out of each."""
    if len(groups) < 2:
        return []

    def merit(planes: list[Plane]) -> tuple[bool, bool, bool, int]:
        usable = _usable(planes)
        has_stack = len(usable.stack) >= _FEWEST_IN_STACK
        is_first = prefer_first and planes is groups[0]
        return has_stack, bool(usable.stack and usable.long_axes), has_stack and is_first, len(usable.planes)

    best = max(groups, key=merit)
    others = [planes for planes in groups if planes is not best]
    return [found.drop(planes, f"{reason} (see --one-exam)", notable=True) for planes in others]


def _split_by_heart_rate(planes: Sequence[Plane]) -> list[list[Plane]]:
    """The planes at rest, then those under stress, if their heartbeats fall into two clear groups."""
    beats = {plane: beat for plane in planes if (beat := plane.acquisition.beat_ms)}
    ratio, limit = max(((slow / fast, slow) for fast, slow in pairwise(sorted(beats.values()))), default=(1.0, 0.0))
    fast = [plane for plane, beat in beats.items() if beat < limit]
    slow = [plane for plane in planes if plane not in fast]
    few, many = sorted((fast, slow), key=len)
    if ratio < _FASTER or len(few) < 2:  # One odd breath-hold is arrhythmia.
        return [list(planes)]
    repeats = sum(any(is_repeated(plane, other) for other in many) for plane in few)
    are_one_stack = any(are_parallel(plane.affine, other.affine) for plane in few for other in many)
    are_two_states = 2 * repeats >= len(few) or (ratio > _MUCH_FASTER and not are_one_stack)
    return [slow, fast] if are_two_states else [list(planes)]


def keep_one_stack(found: Inventory) -> None:
    """Where the short-axis stack was acquired more than once, leave out the later one with the views that follow it."""
    _check_stack_files(found.stack)
    unsettled = [plane for plane in found.stack if not plane.acquisition.is_settled]
    stacks = sorted(views.parallel_groups(unsettled, PARALLEL_DEGREES), key=len, reverse=True)
    for other in stacks[1:]:
        if len(other) > _FEWEST_IN_STACK and _overlap(stacks[0], other):
            found.drop(other, "a second short-axis stack, at another angle", notable=True)

    again = [plane for plane in found.planes if any(_repeats(plane, other) for other in found.planes)]
    first = [plane for plane in found.stack if plane not in again]
    second = [plane for plane in again if plane.view == "sa"]
    repeated = [plane for plane in first if any(_repeats(other, plane) for other in second)]
    if len(repeated) >= _FEWEST_IN_STACK and len(repeated) > 0.7 * len(first):
        early = [plane for plane in found.long_axes if plane.acquisition.order < second[0].acquisition.order]
        late = [plane for plane in found.long_axes if plane in again or (early and plane not in early)]
        found.drop([*second, *late], "of a second acquisition of the whole stack, as under stress", notable=True)


def _check_stack_files(stack: Sequence[Plane]) -> None:
    """Refuse two files with a stack of the same place: nothing in them says whose they are, or which came first."""
    files = grouped((plane for plane in stack if plane.acquisition.index_is_given), lambda plane: plane.source)
    for a, b in combinations([file for file in files if len(file) > 1], 2):
        if (_overlap(a, b) or _overlap(b, a)) and not (a[0].acquisition.is_kept and b[0].acquisition.is_kept):
            raise StudyError(
                f"{a[0].source} and {b[0].source} are two short-axis stacks of the same place; give each subject or "
                "exam a folder of its own, or choose one with --leave-out.",
                "ambiguous files",
            )


def _repeats(plane: Plane, other: Plane) -> bool:
    return other.acquisition.order < plane.acquisition.order and other.view == plane.view and is_repeated(plane, other)


def _overlap(stack: Sequence[Plane], other: Sequence[Plane]) -> bool:
    heights = [plane.height(stack[0].normal) for plane in stack]
    return min(heights) < median(plane.height(stack[0].normal) for plane in other) < max(heights)
