"""What an aligner returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from monai_cmr_moco.core.notice import Notice
from monai_cmr_moco.core.section import Section

PlaneStatus = Literal["aligned", "no_ventricle", "no_crossing"]


@dataclass(frozen=True, eq=False)
class Correction:
    """The shifts of one study's planes, in the order of its sections and on the device of their affines.

    Attributes:
        shifts: (planes, 3) float64: the translation to add to each plane's position, in RAS mm.
        statuses: Whether each plane was aligned. One that was not has a zero shift.
        covariances: (planes, 3, 3) in mm², relative to the study's mean shift, if the method gives them.
            NaN for a plane without a label.
        notices: What the user should know about the alignment.
    """

    shifts: Tensor
    statuses: tuple[PlaneStatus, ...]
    covariances: Tensor | None = None
    notices: tuple[Notice, ...] = ()

    @property
    def concerns(self) -> tuple[Notice, ...]:
        """Why the study needs a review, if it does."""
        return tuple(notice for notice in self.notices if notice.needs_review)

    def apply(self, sections: Sequence[Section]) -> list[Section]:
        """The sections at their corrected positions."""
        return [section.shifted(shift) for section, shift in zip(sections, self.shifts, strict=True)]
