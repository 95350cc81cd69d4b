"""A study's volumes with what their names say, sorted into images and labels, and by the planes that they hold."""

from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.grouping import clustered, grouped
from monai_cmr_moco.io import names
from monai_cmr_moco.io.files import StudyFile
from monai_cmr_moco.io.names import VolumeName
from monai_cmr_moco.io.volumes.labels import is_label_file
from monai_cmr_moco.io.volumes.volume import Volume


@dataclass(eq=False)
class VolumeFile:
    """A file with what its name says. It is opened only if it is used, or if its name says too little.

    Attributes:
        stack: The study's short-axis cine, which tells whether the file's third axis is time.
    """

    file: StudyFile
    name: VolumeName
    stack: Volume | None = None

    @cached_property
    def as_stored(self) -> Volume:
        return Volume.open(self.file).without_layers()

    @cached_property
    def volume(self) -> Volume:
        if self.stack is None:
            return self.as_stored
        if self.name.subject and self.name.view == "sa":  # In some copies of ACDC, only the cine has a position.
            return self.as_stored.placed_like(self.stack)
        return self.as_stored.beside_stack(self.stack.affine, self.stack.shape[3])

    @property
    def source(self) -> str:
        return self.file.name

    @property
    def is_cine(self) -> bool:
        return self.volume.shape[3] > 1

    @property
    def phase(self) -> int:
        """0 for a cine or for end-diastole, and more for a later phase."""
        return 0 if self.is_cine else self.name.phase

    @property
    def rank(self) -> tuple[bool, int, int]:
        """Of the files of one grid, the lowest is the cine, or else the earliest phase."""
        return not self.is_cine, self.phase, self.name.precedence

    def is_on_grid_of(self, other: "VolumeFile") -> bool:
        own, theirs = self.volume, other.volume
        return own.shape[:3] == theirs.shape[:3] and bool(np.abs(own.affine - theirs.affine).max() < 0.01)


def volume_files(files: Sequence[StudyFile]) -> list[VolumeFile]:
    """The files with their names read. In nnU-Net's layout, ``x`` holds the labels of the image ``x_0000``."""
    stems = {names.volume_stem(file.name) for file in files}
    volumes = [VolumeFile(file, VolumeName.of(file.name)) for file in files]
    for volume in volumes:
        if f"{names.volume_stem(volume.source)}_0000" in stems:
            volume.name = replace(volume.name, is_labels=True)
    return volumes


def relate_to_stack(files: Sequence[VolumeFile]) -> None:
    """Tell each file of the short-axis cine, if there is one."""
    for file in sorted(files, key=lambda file: (names.named_axis(file.source) != "short", file.name.is_labels)):
        with suppress(StudyError):  # Whoever needs the file will say so.
            stack = file.as_stored if file.name.view in ("sa", None) else None
            if stack and stack.shape[3] > 1 and (stack.shape[2] > 1 or names.named_axis(file.source) == "short"):
                for other in files:
                    other.stack = stack
                return


def label_files(files: Sequence[VolumeFile], may_be_broken: bool) -> list[VolumeFile]:
    """The files that hold labels: by their name if that is a standard one, and otherwise by their content."""
    verdicts: dict[VolumeFile, bool | None] = {file: file.name.is_labels for file in files}
    for file in files:
        if not file.name.view:
            with suppress(StudyError) if may_be_broken else nullcontext():
                verdicts[file] = is_label_file(file.volume)
    # Among label files, a blank one labels a slice beyond the ventricle.
    blank_is_labels = any(verdicts.values())
    return [
        file
        for file, verdict in verdicts.items()
        if verdict or (verdict is None and (blank_is_labels or file.name.is_labels))
    ]


def by_grid(files: Sequence[VolumeFile]) -> list[list[VolumeFile]]:
    """The files that hold the same planes, best first: those of one standard name, or of one grid."""
    return [sorted(group, key=lambda file: file.rank) for group in clustered(files, _hold_same_planes)]


def by_phase(group: Sequence[VolumeFile]) -> list[VolumeFile]:
    """Of the ranked files of one grid, the best of each phase."""
    stills = [file for file in group if not file.is_cine and file.is_on_grid_of(group[0])]
    return [files[0] for files in grouped(stills, lambda file: file.name.phase)]


def _hold_same_planes(a: VolumeFile, b: VolumeFile) -> bool:
    if a.name.view and b.name.view:
        is_one_subject = len({a.name.subject, b.name.subject} - {None}) < 2
        return is_one_subject and (a.name.view, a.name.number) == (b.name.view, b.name.number)
    return a.is_on_grid_of(b)
