"""Keeping planes apart that do not show the same heart in the same state."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import combinations, pairwise
from statistics import median
from typing import Final

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.notice import Notice
from monai_cmr_moco.io.candidate import Candidate, Findings
from monai_cmr_moco.io.views import angle_between, assign_views, parallel_groups

PARALLEL_DEGREES: Final = 1
SAME_SLICE_MM: Final = 1
_FEWEST_IN_STACK: Final = 3


def is_same_plane(a: Candidate, b: Candidate) -> bool:
    """Whether two planes were prescribed at the same place. Slices of one stack file never were."""
    if a.index_is_given and b.index_is_given and (a.series == b.series or (a.is_settled and b.is_settled)):
        return False
    return abs(a.height(a.normal) - b.height(a.normal)) < SAME_SLICE_MM and angle_between(a, b) < PARALLEL_DEGREES


def keep_one_exam(found: Findings, name: str) -> None:
    """Leave out all but the most complete set of planes with one patient, one frame of reference and one state."""
    patients = _split(found.planes, lambda plane: plane.patient)
    complete = [planes for planes in patients if _completeness(planes)[0]]
    if len(complete) > 1:
        first, second = map(_whereabouts, complete[:2])
        message = f"{name} holds more than one patient ({first} and {second}); give each one's folder by itself."
        raise StudyError(message, "several patients")
    _keep_best(found, patients, "of another patient (see --one-exam)")
    exams = _split(found.planes, lambda plane: plane.exam)
    for other in _keep_best(found, exams, "of another exam or frame of reference (see --one-exam)"):
        if _completeness(other)[0]:
            reason = (
                f"a second complete exam ({_whereabouts(other)}) is not corrected: give each exam a folder of its own, "
                "or choose one with --leave-out"
            )
            found.notices.append(Notice("review", "second_exam", reason))
    states = sorted(_split(found.planes, lambda plane: plane.under_stress), key=lambda planes: planes[0].under_stress)
    _keep_best(
        found, states, "of another acquisition: rest and stress are not mixed (see --one-exam)", first_if_complete=True
    )
    rates = _split_by_heart_rate(found.planes)
    reason = "of another acquisition, at a very different heart rate (see --one-exam)"
    _keep_best(found, rates, reason, first_if_complete=True)


def _whereabouts(planes: Sequence[Candidate]) -> str:
    folder = os.path.commonpath([plane.folder for plane in planes])
    return f"in {folder}" if folder else f"from {planes[0].source}"


def _split(planes: Sequence[Candidate], key: Callable[[Candidate], Hashable]) -> list[list[Candidate]]:
    groups = defaultdict(list)
    for plane in planes:
        groups[key(plane)].append(plane)
    return list(groups.values())


def _completeness(planes: Sequence[Candidate]) -> tuple[bool, int]:
    """Whether the planes could be aligned, and how many of them count."""
    trial = Findings(list(planes))
    assign_views(trial)
    views = {plane.view for plane in trial.planes}
    return "sa" in views and len(views) > 1, len(trial.planes)


def _keep_best(
    found: Findings, groups: list[list[Candidate]], reason: str, first_if_complete: bool = False
) -> list[list[Candidate]]:
    """Leave out all groups but one, and return what was left out of each."""
    if len(groups) < 2:
        return []

    def merit(planes: list[Candidate]) -> tuple[bool, bool, int]:
        is_complete, count = _completeness(planes)
        return is_complete, is_complete and first_if_complete and planes is groups[0], count

    best = max(groups, key=merit)
    dropped = found.drop([plane for planes in groups if planes is not best for plane in planes], reason, notable=True)
    return [[plane for plane in planes if plane in dropped] for planes in groups if planes is not best]


def _split_by_heart_rate(planes: Sequence[Candidate]) -> list[list[Candidate]]:
    """The planes at rest, then those under stress, if their heartbeats fall into two clear groups."""
    beats = sorted(plane.beat_ms for plane in planes if plane.beat_ms)
    ratio, limit = max(((slow / fast, slow) for fast, slow in pairwise(beats)), default=(1.0, 0.0))
    fast = [plane for plane in planes if plane.beat_ms and plane.beat_ms < limit]
    slow = [plane for plane in planes if plane not in fast]
    few, many = sorted((fast, slow), key=len)
    if ratio < 1.25 or len(few) < 2:  # One odd breath-hold is arrhythmia.
        return [list(planes)]
    repeats = sum(any(is_same_plane(plane, other) for other in many) for plane in few)
    if 2 * repeats >= len(few) or (ratio > 1.5 and not _are_of_one_stack(few, many)):
        return [slow, fast]
    return [list(planes)]


def _are_of_one_stack(few: Sequence[Candidate], many: Sequence[Candidate]) -> bool:
    return any(angle_between(plane, other) < PARALLEL_DEGREES for plane in few for other in many)


def keep_one_stack(found: Findings) -> None:
    """Where the short-axis stack was acquired more than once, leave out the later one with the views that follow it."""
    _check_stack_files(found.planes)
    stack = [plane for plane in found.planes if plane.view == "sa" and not plane.is_settled]
    stacks = sorted(parallel_groups(stack, PARALLEL_DEGREES), key=len, reverse=True)
    for other in stacks[1:]:
        if len(other) > _FEWEST_IN_STACK and _overlap(stacks[0], other):
            found.drop(other, "a second short-axis stack, at another angle", notable=True)

    again = [plane for plane in found.planes if any(_repeats(plane, other) for other in found.planes)]
    stack = [plane for plane in found.planes if plane.view == "sa" and plane not in again]
    second = [plane for plane in again if plane.view == "sa"]
    repeated = [plane for plane in stack if any(_repeats(other, plane) for other in second)]
    if len(repeated) >= _FEWEST_IN_STACK and len(repeated) > 0.7 * len(stack):
        views = [plane for plane in found.planes if plane.view != "sa"]
        early = [plane for plane in views if plane.order < second[0].order]
        late = [plane for plane in views if plane in again or (early and plane not in early)]
        found.drop([*second, *late], "of a second acquisition of the whole stack, as under stress", notable=True)


def _check_stack_files(planes: Sequence[Candidate]) -> None:
    """Refuse two files with a stack of the same place: nothing in them says whose they are, or which came first."""
    slices = [plane for plane in planes if plane.view == "sa" and plane.index_is_given]
    files = [file for file in _split(slices, lambda plane: plane.source) if len(file) > 1]
    for a, b in combinations(files, 2):
        if (_overlap(a, b) or _overlap(b, a)) and not (a[0].is_kept and b[0].is_kept):
            raise StudyError(
                f"{a[0].source} and {b[0].source} are two short-axis stacks of the same place; give each subject or "
                "exam a folder of its own, or choose one with --leave-out.",
                "ambiguous files",
            )


def _repeats(plane: Candidate, other: Candidate) -> bool:
    return other.order < plane.order and other.view == plane.view and is_same_plane(plane, other)


def _overlap(stack: Sequence[Candidate], other: Sequence[Candidate]) -> bool:
    heights = [plane.height(stack[0].normal) for plane in stack]
    return min(heights) < median(plane.height(stack[0].normal) for plane in other) < max(heights)
