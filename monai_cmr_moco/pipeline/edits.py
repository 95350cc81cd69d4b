"""Label files that the user has edited in a result.

Such a file lies on the grids of the result that it was edited in. So each round of edits is kept in ``edits/<n>/``
with that result's tables, and every later run reads all rounds again.
"""

import logging
import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Final

from torch import Tensor

from monai_cmr_moco.core.digests import file_sha256
from monai_cmr_moco.core.errors import StudyError
from monai_cmr_moco.core.plane import ArrayCine, matching_frame
from monai_cmr_moco.core.study import Study
from monai_cmr_moco.io import writers
from monai_cmr_moco.io.names import is_volume
from monai_cmr_moco.pipeline.output_folder import RECORD, SHIFTS, is_changed
from monai_cmr_moco.pipeline.record import Record

EDITS: Final = "edits"
# 3D Slicer saves a segmentation beside its source, as lv_sa.seg.nrrd or lv_sa.nii.gz.seg.nrrd.
_LABEL_FILE: Final = re.compile(r"([lr]v_(sa|la_[234]ch)(_\d+)?(_fcn)?)(\.nii\.gz|(\.nii(\.gz)?)?(\.seg)?\.nrrd)")
_LOOKS_LIKE_LABELS: Final = re.compile(r"[lr]v_|seg|label|mask", re.IGNORECASE)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Edits:
    """The edited labels (X, Y) at their acquired positions, by the plane's position in the study and its own frame."""

    labels: Mapping[int, dict[int, Tensor]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.labels)

    def frames(self, study: Study) -> set[int]:
        """The study's frames, in the files' order, that were edited in any plane."""
        return {
            matching_frame(frame, study.planes[position].frame_count, study.frame_count)
            for position, labels in self.labels.items()
            for frame in labels
        }


NO_EDITS: Final = Edits()


@dataclass(frozen=True)
class EditedFiles:
    """The edits in the result at ``place``.

    Attributes:
        place: The result's folder.
        kept: The folders of earlier rounds, in order.
        new: The label files that have changed since the result was written, with any others of the same planes.
    """

    place: Path
    kept: tuple[Path, ...] = ()
    new: tuple[str, ...] = ()

    @classmethod
    def find(cls, place: Path, record: Record | None) -> "EditedFiles":
        if record is None:
            return cls(place)
        rounds = (path.parent for path in place.glob(f"{EDITS}/*/{RECORD}") if path.parent.name.isdecimal())
        return cls(place, tuple(sorted(rounds, key=lambda folder: int(folder.name))), _new_round(place, record))

    @property
    def digests(self) -> list[str]:
        return [file_sha256(folder / name) for folder, names in self._rounds() for name in sorted(names)]

    def read(self, study: Study) -> tuple[Study, Edits]:
        """The study without the label files that edits supersede, and all rounds, each overriding the earlier."""
        labels: dict[int, dict[int, Tensor]] = {}
        for folder, names in self._rounds():
            shown = Record.load(folder / RECORD).label_frame
            edited = writers.read_edited_labels([folder / name for name in names], study, folder / SHIFTS)
            for position, frames in edited.items():
                if len(frames) == 1:
                    frames = {matching_frame(shown, study.frame_count, study.planes[position].frame_count): frames[0]}
                labels.setdefault(position, {}).update(frames)
            study = _superseded(study, names, edited.keys())
        return study, Edits(labels)

    def keep_in(self, successor: Path) -> None:
        """Copy the new round, as the user saved it, into the result that replaces this one."""
        if self.new:
            folder = successor / EDITS / str(int(self.kept[-1].name) + 1 if self.kept else 1)
            folder.mkdir(parents=True)
            for name in (*self.new, SHIFTS, RECORD):
                shutil.copy2(self.place / name, folder)

    def _rounds(self) -> Iterator[tuple[Path, tuple[str, ...]]]:
        for folder in self.kept:
            yield folder, tuple(path.name for path in folder.iterdir() if _LABEL_FILE.fullmatch(path.name))
        if self.new:
            yield self.place, self.new


def _superseded(study: Study, names: Collection[str], positions: Collection[int]) -> Study:
    """An input's ``lv_sa.nii.gz`` is copied into the result. Once it is edited there, ours takes that name."""
    planes = list(study.planes)
    for position in positions:
        if own := planes[position].labels:
            planes[position] = replace(planes[position], labels=ArrayCine(own.read(range(own.frame_count))))
    stems = {name.partition(".")[0] for name in names}
    files = tuple(path for path in study.label_files if path.name.partition(".")[0] not in stems)
    return replace(study, planes=tuple(planes), label_files=files)


def _new_round(place: Path, record: Record) -> tuple[str, ...]:
    written = {match[1]: name for name in record.files if (match := _LABEL_FILE.fullmatch(name))}
    edited: dict[str, str] = {}
    for path in sorted(place.iterdir()):
        name, match = path.name, _LABEL_FILE.fullmatch(path.name)
        if not (match and match[1] in written):
            if name not in record.files and is_volume(name) and _LOOKS_LIKE_LABELS.search(name):
                logger.warning(
                    "%s is not taken for an edit; save it as lv_sa.nii.gz, lv_la_4ch.nii.gz or the like.", path
                )
        elif (name not in record.files or is_changed(path, record.files[name])) and edited.setdefault(
            match[1], name
        ) != name:
            raise StudyError(f"{path} and {edited[match[1]]} are two edits of one file; keep one.", "bad edit")
    # Both ventricles of a stack are one set of labels.
    views = {stem[len("lv_") :] for stem in edited}
    beside = {stem: name for stem, name in written.items() if stem[len("lv_") :] in views and (place / name).is_file()}
    return tuple((beside | edited).values())
