"""Finding the cases in a Decathlon data list, or in a folder of studies with labels."""

import json
import logging
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from monai_cmr_moco import geometry, io
from monai_cmr_moco.bundle.cases import Case, LabelledPlanes, Split, split_by_subject
from monai_cmr_moco.bundle.workflow import path_of
from monai_cmr_moco.errors import MocoError, StudyError
from monai_cmr_moco.io.labels import LabelCine
from monai_cmr_moco.io.names import volume_stem
from monai_cmr_moco.io.reading import survey_study
from monai_cmr_moco.io.volume import Volume, VolumeCine
from monai_cmr_moco.study import BLOOD_POOL, MYOCARDIUM, Plane, StudyLocation, View

log = logging.getLogger(__name__)

# What follows the subject in names such as patient001_frame12, 001_SA_ED and case7_ES_03.
_PHASE_SUFFIX = re.compile(r"[_-](?P<phase>ED|ES|frame\d+|4d|cine)(?:[_-].*)?$", re.IGNORECASE)
_UK_BIOBANK_VISIT = re.compile(r"(?<=^\d{7})_\d$")


@dataclass(frozen=True)
class Convention:
    """The values in the user's labels. ``others`` are further structures, which count as background."""

    blood_pool: int = BLOOD_POOL
    myocardium: int = MYOCARDIUM
    others: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        values = [0, self.blood_pool, self.myocardium, *self.others]
        if not all(isinstance(value, int) for value in values) or len(set(values)) < len(values):
            raise MocoError("--blood_pool, --myocardium and --other_labels must be different whole numbers above 0.")

    @property
    def ventricle(self) -> tuple[int, int]:
        return self.blood_pool, self.myocardium

    def check(self, values: NDArray, file: str) -> None:
        unexpected = np.unique(values[~np.isin(values, [0, self.blood_pool, self.myocardium, *self.others])])
        if len(unexpected):
            raise StudyError(
                f"{file} holds the unexpected label {unexpected[0]:g}; say what its values are with "
                "--blood_pool, --myocardium and --other_labels.",
                "unexpected labels",
            )


def label_convention(blood_pool: int, myocardium: int, other_labels: int | Sequence[int]) -> Convention:
    return Convention(blood_pool, myocardium, tuple(np.atleast_1d(other_labels).tolist()))


@dataclass(frozen=True, eq=False)
class _FilePair:
    view: View
    image: Path
    label: Path
    convention: Convention

    @lru_cache(maxsize=1)  # noqa: B019  (a cine's cases follow one another, and only the latest is kept)
    def planes(self) -> list[Plane]:
        image, label = Volume.open(self.image), Volume.open(self.label)
        placed_alike = not (image.has_position and label.has_position) or np.allclose(
            image.affine[:3, [0, 1, 3]], label.affine[:3, [0, 1, 3]], atol=0.05
        )
        if image.shape[:3] != label.shape[:3] or label.shape[3] not in (1, image.shape[3]) or not placed_alike:
            raise StudyError(f"{self.label} is not on the grid of {self.image}.", "labels on another grid")
        self.convention.check(label.read(range(label.shape[3])), str(self.label))
        return [
            Plane(
                view=self.view,
                index=index,
                affine=geometry.slice_affine(image.affine, index),
                shape=image.shape[:2],
                source=self.image.name,
                cine=VolumeCine(image, index),
                labels=LabelCine(label, index, self.convention.ventricle),
            )
            for index in range(image.shape[2])
        ]


@dataclass(frozen=True, eq=False)
class _StudyView:
    view: View
    location: StudyLocation
    convention: Convention

    @lru_cache(maxsize=1)  # noqa: B019  (as above)
    def planes(self) -> list[Plane]:
        choices = io.Choices(label_values=self.convention.ventricle)
        study = survey_study(self.location, choices, use_labels=True, only_view=self.view)
        planes = [plane for plane in study.of_view(self.view) if plane.cine and plane.labels]
        for volume in {plane.labels.volume for plane in planes if isinstance(plane.labels, LabelCine)}:
            self.convention.check(volume.read(range(volume.shape[3])), volume.file.name)
        if any(plane.labels and plane.labels.frame_count not in (1, plane.frame_count) for plane in planes):
            raise StudyError(f"The labels of {planes[0].source} need one frame, or as many as it has.")
        return planes


def _labelled_frames(name: str, subject: str, source: LabelledPlanes) -> list[Case]:
    """A case for each frame that has labels. The first frame is ED, and the one with the least blood pool ES."""
    labels = [plane.labels for plane in source.planes() if plane.labels]
    frames = range(min((each.frame_count for each in labels), default=0))
    pools = np.sum([(each.read(frames) == BLOOD_POOL).sum(axis=(1, 2)) for each in labels], axis=0)
    labelled = [frame for frame in frames if pools[frame]]
    phases = {min(labelled, key=lambda frame: pools[frame], default=0): "ES", 0: "ED"}
    return [Case(name, subject, phases.get(frame, f"frame {frame}"), source, frame) for frame in labelled]


def _folder_cases(folder: Path, view: View, convention: Convention) -> list[Case]:
    cases = []
    for location in io.find_studies([folder]):
        subject = _UK_BIOBANK_VISIT.sub("", location.name)
        try:
            found = _labelled_frames(location.name, subject, _StudyView(view, location, convention))
        except StudyError as error:
            raise MocoError(f"{location.name}: {error}") from error
        if not found:
            log.warning("%s has no labelled %s images, and is left out.", location.name, view)
        cases += found
    return cases


def _read_sections(datalist: Path, view: View) -> list[list[dict]]:
    try:
        content = json.loads(datalist.read_bytes())
    except ValueError as error:
        raise MocoError(f"{datalist} is not JSON: {error}.") from error
    sections = [content.get(name, []) if isinstance(content, dict) else None for name in ("training", "validation")]
    for section in sections:
        if not isinstance(section, list) or not all(map(_is_entry, section)):
            raise MocoError(f'{datalist} must list {{"image": FILE, "label": FILE}} under "training" or "validation".')
    return [[entry for entry in section or [] if entry.get("view", view) == view] for section in sections]


def _is_entry(entry: object) -> bool:
    return isinstance(entry, dict) and all(isinstance(entry.get(key), str) for key in ("image", "label"))


def _listed_cases(entries: list[dict], base: Path, view: View, convention: Convention) -> list[Case]:
    pairs = [_FilePair(view, base / entry["image"], base / entry["label"], convention) for entry in entries]
    if missing := [path for pair in pairs for path in (pair.image, pair.label) if not path.is_file()]:
        raise MocoError(f"{missing[0]} is listed but missing; relative paths start at --dataset_dir or the list.")
    folders = [pair.image.absolute().parent for pair in pairs]
    shared = Path(os.path.commonpath(folders)) if folders else base
    cases = []
    for entry, pair, folder in zip(entries, pairs, folders, strict=True):
        name = (folder.relative_to(shared) / volume_stem(pair.image.name)).as_posix()
        subject = str(entry.get("subject", _PHASE_SUFFIX.sub("", name)))
        if Volume.open(pair.label).shape[3] > 1:
            cases += _labelled_frames(name, subject, pair)
        else:
            suffix = _PHASE_SUFFIX.search(name)
            named = suffix["phase"].upper() if suffix and len(suffix["phase"]) == 2 else "unknown"
            cases.append(Case(name, subject, str(entry.get("phase", named)), pair))
    return cases


def find_cases(
    view: View, datalist: object, dataset_dir: object, convention: Convention, set_aside: float = 0.2, seed: int = 0
) -> Split:
    """The cases of a data list, whose paths start at ``dataset_dir`` or the list, or else of the studies there."""
    listed, folder = path_of(datalist), path_of(dataset_dir)
    if listed:
        sections = _read_sections(listed, view)
        cases, validation = (_listed_cases(entries, folder or listed.parent, view, convention) for entries in sections)
    elif folder:
        cases, validation = _folder_cases(folder, view, convention), []
    else:
        return Split([], [], [])
    if not cases and not validation:
        raise MocoError(f"{listed or folder} holds no labelled {view} images.")
    return split_by_subject(cases, validation, set_aside, seed)


def find_second_labels(view: View, path: object, convention: Convention) -> list[Case] | None:
    """Every case of a data list or a folder of studies, if one is given."""
    if (given := path_of(path)) is None:
        return None
    datalist, folder = (None, given) if given.is_dir() else (given, None)
    split = find_cases(view, datalist, folder, convention, set_aside=0)
    return split.training + split.validation
