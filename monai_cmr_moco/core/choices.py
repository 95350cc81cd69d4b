"""The user's say in what is read."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from monai_cmr_moco.core.errors import MocoError
from monai_cmr_moco.core.views import VIEWS, View


@dataclass(frozen=True)
class Choices:
    """Overrides of what would be decided from the files.

    A source is named as ``cmr-moco inspect`` prints it: a series (``14001`` or ``series 14001``), one plane of a
    series (``5#3``), or a file or a folder within the study. ``*`` and ``?`` are wildcards.

    Attributes:
        views: Pairs of a source and the view that it shows. These sources are always used.
        keep: Sources to use though they would be left out.
        leave_out: Sources not to use.
        label_values: The values of the blood pool, the myocardium and perhaps the right ventricle in the user's
            labels, which are then not checked.
        one_exam: Whether all series are of one exam, whatever their patient, study and frame of reference say.

    Examples:
        >>> Choices(views=(("16001", "3ch"),), leave_out=("19001",)).view_of("series 16001")
        '3ch'
    """

    views: tuple[tuple[str, View], ...] = ()
    keep: tuple[str, ...] = ()
    leave_out: tuple[str, ...] = ()
    label_values: tuple[int, ...] | None = None
    one_exam: bool = False

    def __post_init__(self) -> None:
        for source, view in self.views:
            if view not in VIEWS:
                raise MocoError(f"{view!r}, given for {source}, is not a view; choose from {', '.join(VIEWS)}.")
        values = self.label_values
        if values is not None and (not 2 <= len(set(values)) == len(values) <= 3 or min(values) < 1):
            raise MocoError("The blood pool, the myocardium and any right ventricle need different values above 0.")

    @property
    def sources(self) -> tuple[str, ...]:
        """Every source that is named."""
        return (*(source for source, _ in self.views), *self.keep, *self.leave_out)

    def view_of(self, source: str) -> View | None:
        return next((view for pattern, view in self.views if matches(pattern, source)), None)

    def keeps(self, source: str) -> bool:
        return self.view_of(source) is not None or any(matches(pattern, source) for pattern in self.keep)

    def leaves_out(self, source: str) -> bool:
        return any(matches(pattern, source) for pattern in self.leave_out)


def matches(pattern: str, source: str) -> bool:
    """Whether the user's ``pattern`` names ``source``, or the series or folder that it is part of."""
    pattern = pattern.strip().replace("\\", "/").removeprefix("series ").removeprefix("slice ")
    basename = source.rpartition("/")[2]
    stem = re.sub(r"\.[a-z]+(\.gz)?$", "", basename, flags=re.IGNORECASE)
    if source.startswith(("series ", "slice ")) and "." not in source and "/" not in source:
        number = source.partition(" ")[2]
        names = [number, number.partition("#")[0]]
    elif pattern.isdecimal():  # It means a series, and DICOM files and folders have numbers of their own.
        names = [stem] if basename.lower().endswith((".nii", ".gz", ".nrrd", ".nhdr", ".mha", ".mhd")) else []
    else:
        folders = [source[: end + 1] for end, character in enumerate(source) if character == "/"]
        names = [source, basename, stem, *folders, *(name[:-1] for name in folders)]
    return any(name == pattern or fnmatchcase(name, pattern) for name in names)


NO_CHOICES = Choices()
