"""The label values. Files in other conventions are translated when they are read."""

from typing import TYPE_CHECKING, Final, TypeVar

if TYPE_CHECKING:  # reading a study needs no torch
    from numpy.typing import NDArray
    from torch import Tensor

BACKGROUND: Final = 0
BLOOD_POOL: Final = 1
MYOCARDIUM: Final = 2
RIGHT_VENTRICLE: Final = 3

Labels = TypeVar("Labels", "NDArray", "Tensor")


def is_left_ventricle(labels: Labels) -> Labels:
    """The mask of the left ventricle's blood pool and myocardium."""
    return (labels == BLOOD_POOL) | (labels == MYOCARDIUM)


def left_ventricle(labels: "Tensor") -> "Tensor":
    """``labels`` with all but the left ventricle as background."""
    return labels.clone().le_(MYOCARDIUM).mul_(labels)  # in place, torch compares ten times as fast


def right_ventricle(labels: "Tensor") -> "Tensor":
    """1 inside the right ventricle, and 0 elsewhere."""
    return labels.clone().eq_(RIGHT_VENTRICLE)
