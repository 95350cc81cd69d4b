"""Finding the cases in a Decathlon data list, or in a folder of studies with labels."""

import logging
import os
import re
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np

from monai_cmr_moco import io
from monai_cmr_moco.bundle.cases import Case, LabelledPlanes, Split, split_by_subject
from monai_cmr_moco.bundle.convention import Convention
from monai_cmr_moco.bundle.data_list import read_data_list
from monai_cmr_moco.bundle.targets import TARGETS
from monai_cmr_moco.bundle.workflow import path_of
from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import MocoError, StudyError
from monai_cmr_moco.core.labels import BLOOD_POOL
from monai_cmr_moco.core.plane import Plane
from monai_cmr_moco.core.study import StudyLocation
from monai_cmr_moco.core.views import View
from monai_cmr_moco.io.names import VolumeName, volume_stem
from monai_cmr_moco.io.reading import survey_study
from monai_cmr_moco.io.volumes import LabelCine, Volume, VolumeCine
from monai_cmr_moco.io.volumes.phases import JoinedCine
from monai_cmr_moco.segmentation.weights import Task

log = logging.getLogger(__name__)

# What follows the subject in names such as patient001_frame12, 001_SA_ED, case7_ES_03 and p01/ED.
_PHASE_SUFFIX = re.compile(r"[_/-](?P<phase>ED|ES|frame\d+|4d|cine)(?:[_-].*)?$", re.IGNORECASE)
_UK_BIOBANK_VISIT = re.compile(r"(?<=^\d{7})_\d$")


@dataclass(frozen=True, eq=False)
class _FilePair:
    view: View
    image: Path
    label: Path
    convention: Convention

    @lru_cache(maxsize=1)  # noqa: B019  (a cine's cases follow one another, and only the latest is kept)
    def planes(self) -> list[Plane]:
        image, label = Volume.open(self.image), Volume.open(self.label).without_layers()
        placed_alike = not (image.has_position and label.has_position) or np.allclose(
            image.affine[:3, [0, 1, 3]], label.affine[:3, [0, 1, 3]], atol=0.05
        )
        if image.shape[:3] != label.shape[:3] or label.shape[3] not in (1, image.shape[3]) or not placed_alike:
            raise StudyError(f"{self.label} is not on the grid of {self.image}.", "labels on another grid")
        self.convention.check(label, str(self.label))
        return [
            Plane(
                view=self.view,
                index=index,
                affine=geometry.slice_affine(image.affine, index),
                shape=image.shape[:2],
                source=self.image.name,
                cine=VolumeCine(image, index),
                labels=LabelCine(label, index, self.convention.ventricles),
            )
            for index in range(image.shape[2])
        ]


@dataclass(frozen=True, eq=False)
class _StudyView:
    view: View
    location: StudyLocation
    convention: Convention
    needs_images: bool

    @lru_cache(maxsize=1)  # noqa: B019  (as above)
    def planes(self) -> list[Plane]:
        choices = io.Choices(label_values=self.convention.ventricles)
        study = survey_study(self.location, choices, use_labels=True, only_view=self.view)
        planes = [plane for plane in study.of_view(self.view) if plane.labels and (plane.cine or not self.needs_images)]
        cines = (plane.labels.stills if isinstance(plane.labels, JoinedCine) else [plane.labels] for plane in planes)
        for volume in dict.fromkeys(each.volume for each in chain(*cines) if isinstance(each, LabelCine)):
            self.convention.check(volume, volume.file.name)
        if any(plane.labels and plane.labels.frame_count not in (1, plane.frame_count) for plane in planes):
            raise StudyError(f"The labels of {planes[0].source} need one frame, or as many as it has.")
        return planes


def _labelled_frames(name: str, subject: str, source: LabelledPlanes) -> list[Case]:
    """A case for each frame that has labels. That with the most blood pool is ED, and that with the least ES."""
    planes = source.planes()
    labels = [plane.labels for plane in planes if plane.labels]
    count = min((each.frame_count for each in labels), default=0)
    pools = np.sum([(each.read(range(count)) == BLOOD_POOL).sum(axis=(1, 2)) for each in labels], axis=0)
    frames = [frame for frame in range(count) if pools[frame]]
    phases = {planes[0].first_frame if count > 1 else 0: "ED"}
    if len(frames) > 1:
        phases = {min(frames, key=pools.item): "ES", max(frames, key=pools.item): "ED"}
    return [Case(name, subject, phases.get(frame, f"frame {frame}"), source, frame, count) for frame in frames]


def _folder_cases(folder: Path, view: View, convention: Convention, needs_images: bool = True) -> list[Case]:
    cases = []
    for location in io.find_studies([folder]):
        try:
            source = _StudyView(view, location, convention, needs_images)
            found = _labelled_frames(location.name, _UK_BIOBANK_VISIT.sub("", location.name), source)
        except StudyError as error:
            if error.cause != "no images":
                raise MocoError(f"{location.name}: {error}") from error
            found = []
        if not found:
            log.warning("%s has no labelled %s images, and is left out.", location.name, view)
        cases += found
    return cases


def _listed_phase(entry: dict[str, str], name: str) -> str:
    suffix = _PHASE_SUFFIX.search(name)
    phase = entry.get("phase", suffix["phase"] if suffix and len(suffix["phase"]) == 2 else "unknown")
    return phase.upper() if phase.upper() in ("ED", "ES") else phase


def _check_is_first_frame(label: Path, phase: str) -> None:
    """Refuse a cine's labels of one later phase, since nothing says which frame they show."""
    if VolumeName.of(label.name).phase > 1 if phase == "unknown" else phase != "ED":
        raise StudyError(
            f"{label.name} labels one frame after end-diastole, but its image is a whole cine; "
            "save that frame as an image of its own."
        )


def _listed_cases(entries: list[dict], view: View, convention: Convention) -> list[Case]:
    pairs = [_FilePair(view, entry["image"], entry["label"], convention) for entry in entries]
    if missing := [path for pair in pairs for path in (pair.image, pair.label) if not path.is_file()]:
        raise MocoError(f"{missing[0]} is listed but missing; relative paths start at --dataset_dir or the list.")
    shared = os.path.commonpath([pair.image.parent for pair in pairs]) if pairs else ""
    cases = []
    for entry, pair in zip(entries, pairs, strict=True):
        name = (pair.image.parent.relative_to(shared) / volume_stem(pair.image.name)).as_posix()
        subject, phase = entry.get("subject", _PHASE_SUFFIX.sub("", name)), _listed_phase(entry, name)
        if Volume.open(pair.label).without_layers().shape[3] > 1:
            cases += _labelled_frames(name, subject, pair)
            continue
        if Volume.open(pair.image).shape[3] > 1:
            _check_is_first_frame(pair.label, phase)
        cases.append(Case(name, subject, phase, pair))
    return cases


def find_cases(
    task: Task, datalist: object, dataset_dir: object, convention: Convention, set_aside: float = 0.2, seed: int = 0
) -> Split:
    """The cases of a data list, whose paths start at ``dataset_dir`` or the list, or else of the studies there."""
    view, listed, folder = TARGETS[task].view, path_of(datalist), path_of(dataset_dir)
    if listed:
        sections = read_data_list(listed, folder or listed.parent, view)
        cases, validation = (_listed_cases(entries, view, convention) for entries in sections)
    elif folder:
        cases, validation = _folder_cases(folder, view, convention), []
    else:
        return Split([], [], [])
    if not cases and not validation:
        raise MocoError(f"{listed or folder} holds no labelled {view} images.")
    return split_by_subject(cases, validation, set_aside, seed)


def find_second_labels(task: Task, path: object, convention: Convention) -> list[Case] | None:
    """Every case of a data list or a folder of studies, if one is given."""
    if (given := path_of(path)) is None:
        return None
    if given.is_dir():
        return _folder_cases(given, TARGETS[task].view, convention, needs_images=False)
    split = find_cases(task, given, None, convention, set_aside=0)
    return split.training + split.validation
