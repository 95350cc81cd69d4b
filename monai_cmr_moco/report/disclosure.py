"""Counts that can be published: none under five is shown, and none follows from the others.

Small groups are merged with their neighbours, which keeps them from following within one table or chart. Tables and
charts cover slightly different studies, so their totals could still be subtracted; therefore all counts are rounded.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Final

SMALLEST_GROUP: Final = 5


@dataclass(frozen=True)
class Group:
    """The classes from ``start`` up to ``stop``, and how many studies they are said to hold."""

    start: int
    stop: int
    count: int


def rounded(count: int, smallest: int) -> int:
    """The nearest multiple of ``smallest``, or zero for a count under it."""
    return smallest * round(count / smallest) if count >= smallest else 0


def groups(counts: Sequence[int], smallest: int) -> list[Group]:
    """Neighbouring classes, merged until each group has ``smallest`` studies. Empty classes need not be in any.

    The running total is rounded, rather than each count, so that the counts still add up to the rounded total.

    Examples:
        >>> groups([2, 3, 0, 23], smallest=5)
        [Group(start=0, stop=2, count=5), Group(start=3, stop=4, count=25)]
    """
    if sum(counts) < smallest:
        return []
    merged = [Group(place, place + 1, count) for place, count in enumerate(counts) if count]
    while (least := min(merged, key=lambda group: group.count)).count < smallest:
        place = merged.index(least)
        neighbours = [other for other in (place - 1, place + 1) if 0 <= other < len(merged)]
        first = min(place, min(neighbours, key=lambda other: merged[other].count))
        left, right = merged[first : first + 2]
        merged[first : first + 2] = [Group(left.start, right.stop, left.count + right.count)]
    totals = [rounded(total, smallest) for total in accumulate((group.count for group in merged), initial=0)]
    return [Group(group.start, group.stop, totals[place + 1] - totals[place]) for place, group in enumerate(merged)]
