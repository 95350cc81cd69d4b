"""All that was found of a study, while it is being settled what is used."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.geometry import Floats
from monai_cmr_moco.core.notice import Notice
from monai_cmr_moco.core.plane import Plane
from monai_cmr_moco.core.study import LeftOut

_MOST_NAMED: Final = 3


@dataclass(frozen=True, eq=False)
class Unplaced:
    """A cine that does not say where it lies. It fails the study with ``error`` unless it is plainly not needed."""

    source: str
    shape: tuple[int, int]
    normal: Floats | None
    error: StudyError


@dataclass
class Inventory:
    """The readers fill it, and the rules take planes out of it.

    Attributes:
        name: The study's name.
        maybe_needed: What was left out though it might be a slice of the stack or a view, with its affine.
    """

    name: str = ""
    planes: list[Plane] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    maybe_needed: list[tuple[LeftOut, Floats]] = field(default_factory=list)
    unplaced: list[Unplaced] = field(default_factory=list)
    label_files: list[Path] = field(default_factory=list)
    image_files: list[Path] = field(default_factory=list)

    @property
    def stack(self) -> list[Plane]:
        return [plane for plane in self.planes if plane.view == "sa"]

    @property
    def long_axes(self) -> list[Plane]:
        return [plane for plane in self.planes if plane.view != "sa"]

    def leave_out(self, source: str, reason: str, *, notable: bool = False) -> None:
        self.left_out.append(LeftOut(source, reason, notable))

    def leave_out_by_choice(self, source: str) -> None:
        self.leave_out(source, "named by --leave-out")

    def drop(self, planes: Iterable[Plane], reason: str, *, notable: bool = False) -> list[Plane]:
        """Leave out and return those of ``planes`` that the user has not asked for."""
        dropped = [plane for plane in planes if not plane.acquisition.is_kept]
        self.planes = [plane for plane in self.planes if plane not in dropped]
        for plane in dropped:
            self.leave_out(plane.source, reason, notable=notable)
            if notable:
                self.maybe_needed.append((self.left_out[-1], plane.affine))
        return dropped


def check_intact(planes: Iterable[Plane]) -> None:
    """Raise if one of the planes has a broken file."""
    for plane in planes:
        if plane.acquisition.damage:
            raise plane.acquisition.damage


def some_sources(items: Sequence[Plane | LeftOut]) -> str:
    """The items' series or files for a message: all of a few, or the first and how many more."""
    sources = list(dict.fromkeys(item.source for item in items))
    if len(sources) > _MOST_NAMED:
        sources = list(dict.fromkeys(source.partition("#")[0] for source in sources))
    return ", ".join(sources) if len(sources) <= _MOST_NAMED else f"{sources[0]} and {len(sources) - 1} others"
