"""What an aligner returns, and a study together with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from monai_cmr_moco.section import Section
from monai_cmr_moco.study import Study

PlaneStatus = Literal["aligned", "no_ventricle", "no_crossing"]


@dataclass(frozen=True)
class Concern:
    """A reason not to trust a result.

    Attributes:
        reason: A clause for the user, such as ``"the views disagree on the ventricle"``.
        planes: The positions, among the study's sections, of the planes concerned. Empty for the whole study.
    """

    reason: str
    planes: tuple[int, ...] = ()

    def describe(self, names: Sequence[str]) -> str:
        """The reason with its planes, given the ``names`` of all the study's planes."""
        concerned = ", ".join(names[position] for position in self.planes)
        return f"{self.reason} ({concerned})" if concerned else self.reason


@dataclass(frozen=True, eq=False)
class Correction:
    """The shifts of one study's planes, in the order of its sections and on their device.

    Attributes:
        shifts: (planes, 3) float64: the translation to add to each plane's position, in RAS mm.
        statuses: Whether each plane was aligned. One that was not has a zero shift.
        covariances: (planes, 3, 3) in mm², relative to the study's mean shift, if the method gives them.
            NaN for a plane without a label.
        concerns: Why the study needs a review, if it does.
    """

    shifts: Tensor
    statuses: tuple[PlaneStatus, ...]
    covariances: Tensor | None = None
    concerns: tuple[Concern, ...] = ()

    def apply(self, sections: Sequence[Section]) -> list[Section]:
        """The sections at their corrected positions."""
        return [section.shifted(shift) for section, shift in zip(sections, self.shifts, strict=True)]


@dataclass(frozen=True, eq=False)
class AlignedStudy:
    """Everything that the outputs are made from.

    Attributes:
        study: The planes that were used.
        frames: The study's frames that the shifts were estimated on.
        sections: One for each plane, at those frames and at its original position.
        correction: The shifts.
    """

    study: Study
    frames: tuple[int, ...]
    sections: Sequence[Section]
    correction: Correction

    @property
    def concerns(self) -> list[str]:
        """Each reason for a review, with the names of its planes."""
        names = [plane.name for plane in self.study.planes]
        return [*self.study.doubts, *(concern.describe(names) for concern in self.correction.concerns)]
