"""Sorting things into groups, which keep the order in which they first occur."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

T = TypeVar("T")


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """The items of each key."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def clustered(items: Iterable[T], are_alike: Callable[[T, T], bool]) -> list[list[T]]:
    """Each item with the first group whose first item it is like, for a likeness that has a tolerance and so no key."""
    groups: list[list[T]] = []
    for item in items:
        if group := next((group for group in groups if are_alike(item, group[0])), None):
            group.append(item)
        else:
            groups.append([item])
    return groups
