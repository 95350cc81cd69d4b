"""A plane as it is found, before it is settled whether it is used and which view it shows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Final

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.choices import Choices
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.notice import Notice
from monai_cmr_moco.core.plane import Plane
from monai_cmr_moco.core.study import LeftOut
from monai_cmr_moco.core.views import View
from monai_cmr_moco.io.files import StudyFile

_MOST_NAMED: Final = 3


@dataclass(frozen=True, eq=False)
class Candidate(Plane):
    """A plane with what its files say about it. Its view and index are provisional unless they are given.

    Attributes:
        series: The same for the planes of one series or file.
        folder: Where its first file lies within the study.
        order: Sorts planes by when they were acquired, as far as is known.
        view_is_given: Whether a standard file name or the user gave the view.
        index_is_given: Whether the index is the third index in a file that holds the whole view.
        is_kept: Whether the user asked for it, so that nothing may leave it out.
        hint: The view that its description suggests.
        patient: Equal for the planes of one patient. Never shown.
        exam: Equal for the planes of one study and frame of reference. Never shown.
        under_stress: Whether its description speaks of stress.
        beat_ms: The length of its heartbeat, where the files state it.
        no_position: What to raise if it is to be related to other files: its own gives only a spacing.
        damage: What to raise if it is used: one of its files is broken.
    """

    series: str = field(default="", repr=False)
    folder: str = ""
    order: int = 0
    view_is_given: bool = False
    index_is_given: bool = False
    is_kept: bool = False
    hint: View | None = None
    patient: str = field(default="", repr=False)
    exam: str = field(default="", repr=False)
    under_stress: bool = False
    beat_ms: float | None = None
    no_position: StudyError | None = None
    damage: StudyError | None = None

    @cached_property
    def normal(self) -> Floats:
        return super().normal

    @cached_property
    def centre(self) -> Floats:
        return geometry.pixel_to_world(self.affine, [(self.shape[0] - 1) / 2, (self.shape[1] - 1) / 2])

    @property
    def is_settled(self) -> bool:
        return self.view_is_given and self.index_is_given

    def height(self, direction: Floats) -> float:
        """How far its centre lies along ``direction``, in mm."""
        return float(self.centre @ direction)

    def as_chosen(self, choices: Choices) -> "Candidate":
        """The plane with the user's overrides."""
        if view := choices.view_of(self.source):
            return replace(self, view=view, view_is_given=True, is_kept=True)
        return replace(self, is_kept=True) if choices.keeps(self.source) else self

    def as_plane(self) -> Plane:
        """The plane, now that it is to be used."""
        if self.damage:
            raise self.damage
        return Plane(**{attribute.name: getattr(self, attribute.name) for attribute in fields(Plane)})


def some_sources(planes: Sequence[Plane]) -> str:
    """The planes' series or files for a message: all of a few, or the first and how many more."""
    sources = list(dict.fromkeys(plane.source.partition("#")[0] for plane in planes))
    return ", ".join(sources) if len(sources) <= _MOST_NAMED else f"{sources[0]} and {len(sources) - 1} others"


@dataclass(frozen=True, eq=False)
class Unplaced:
    """A cine that does not say where it lies. It fails the study with ``error`` unless it is plainly not needed."""

    source: str
    shape: tuple[int, int]
    normal: Floats | None
    error: StudyError


@dataclass
class Findings:
    """What a reader has found so far.

    Attributes:
        spare: What was left out though it might be a slice of the stack, with its affine.
    """

    planes: list[Candidate] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    label_files: list[StudyFile] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    spare: list[tuple[LeftOut, Floats]] = field(default_factory=list)
    unplaced: list[Unplaced] = field(default_factory=list)

    def take(self, other: "Findings") -> None:
        """Use another reader's planes in place of any so far, and add all else that it found."""
        self.planes = []
        for attribute in fields(self):
            getattr(self, attribute.name).extend(getattr(other, attribute.name))

    def leave_out(self, source: str, reason: str, *, notable: bool = False) -> None:
        self.left_out.append(LeftOut(source, reason, notable))

    def leave_out_by_choice(self, source: str) -> None:
        self.leave_out(source, "named by --leave-out")

    def drop(self, planes: Iterable[Candidate], reason: str, *, notable: bool = False) -> list[Candidate]:
        """Leave out and return those of ``planes`` that the user has not asked for. Many notable ones share a note."""
        dropped = [plane for plane in planes if not plane.is_kept]
        self.planes = [plane for plane in self.planes if plane not in dropped]
        are_few = len({plane.source for plane in dropped}) <= _MOST_NAMED
        self.left_out += [LeftOut(plane.source, reason, notable and are_few) for plane in dropped]
        if notable:
            self.spare += [(LeftOut(plane.source, reason, notable), plane.affine) for plane in dropped]
            if not are_few:
                self.notices.append(Notice("note", "left_out", f"left out {some_sources(dropped)}: {reason}"))
        return dropped
