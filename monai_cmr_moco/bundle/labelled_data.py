"""Finding the cases in a Decathlon data list, or in a folder of studies with labels."""

import json
import logging
import os
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from monai_cmr_moco import io
from monai_cmr_moco.bundle.cases import Case, LabelledPlanes, Split, split_by_subject
from monai_cmr_moco.bundle.convention import Convention
from monai_cmr_moco.bundle.workflow import path_of
from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.errors import MocoError, StudyError
from monai_cmr_moco.core.labels import BLOOD_POOL
from monai_cmr_moco.core.plane import Plane
from monai_cmr_moco.core.study import StudyLocation
from monai_cmr_moco.core.views import View
from monai_cmr_moco.io.files import list_files
from monai_cmr_moco.io.names import VolumeName, is_volume, volume_stem
from monai_cmr_moco.io.reading import survey_study
from monai_cmr_moco.io.volumes import LabelCine, Volume, VolumeCine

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
        image, label = Volume.open(self.image), Volume.open(self.label)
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
                labels=LabelCine(label, index, self.convention.ventricle),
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
        choices = io.Choices(label_values=self.convention.ventricle)
        study = survey_study(self.location, choices, use_labels=True, only_view=self.view)
        planes = [plane for plane in study.of_view(self.view) if plane.labels and (plane.cine or not self.needs_images)]
        for volume in _label_volumes(planes):
            self.convention.check(volume, volume.file.name)
        if any(plane.labels and plane.labels.frame_count not in (1, plane.frame_count) for plane in planes):
            raise StudyError(f"The labels of {planes[0].source} need one frame, or as many as it has.")
        return planes


def _label_volumes(planes: list[Plane]) -> list[Volume]:
    return list(dict.fromkeys(plane.labels.volume for plane in planes if isinstance(plane.labels, LabelCine)))


def _check_is_first_frame(label: Volume, frames: int, phase: str = "unknown") -> None:
    """Refuse labels of one later phase for a cine of several ``frames``, since nothing says which frame they show."""
    is_later = VolumeName.of(label.file.name).phase > 1 if phase == "unknown" else phase != "ED"
    if is_later and label.shape[3] == 1 < frames:
        raise StudyError(
            f"{label.file.name} labels one frame after end-diastole, but its image is a whole cine; "
            "save that frame as an image of its own."
        )


def _labelled_frames(name: str, subject: str, source: LabelledPlanes) -> list[Case]:
    """A case for each frame that has labels. The first frame is ED, and the one with the least blood pool ES."""
    labels = [plane.labels for plane in source.planes() if plane.labels]
    frames = range(min((each.frame_count for each in labels), default=0))
    pools = np.sum([(each.read(frames) == BLOOD_POOL).sum(axis=(1, 2)) for each in labels], axis=0)
    labelled = [frame for frame in frames if pools[frame]]
    phases = {min(labelled, key=lambda frame: pools[frame], default=0): "ES", 0: "ED"}
    return [Case(name, subject, phases.get(frame, f"frame {frame}"), source, frame) for frame in labelled]


def _phase_pairs(study: _StudyView, label: Path) -> list[_FilePair]:
    """The label files that are named like ``label`` but for their phase, each with the image of its phase."""
    paths = [file.full_path for file in list_files(study.location) if is_volume(file.name)]
    names = {path: VolumeName.of(path.name) for path in paths if path.parent == label.parent}
    stills = {path: name for path, name in names.items() if name.is_whole_view and (name.phase or name.is_end_diastole)}
    images = {name.phase: path for path, name in stills.items() if name.view == study.view and not name.is_labels}
    kind = replace(names[label], phase=0, is_end_diastole=False)
    return [
        _FilePair(study.view, images[name.phase], path, study.convention)
        for path, name in sorted(stills.items(), key=lambda item: item[1].phase)
        if replace(name, phase=0, is_end_diastole=False) == kind and name.phase in images
    ]


def _study_cases(study: _StudyView) -> list[Case]:
    """The labelled frames of a study's cine, and the phases that have files of their own, as in ACDC and M&Ms-2."""
    name, planes = study.location.name, study.planes()
    subject, volumes = _UK_BIOBANK_VISIT.sub("", name), _label_volumes(planes)
    pairs = _phase_pairs(study, volumes[0].file.full_path) if volumes and volumes[0].shape[3] == 1 else []
    stems = [volume_stem(pair.image.name) for pair in pairs]
    phases = [_named_phase(stem) for stem in stems]
    if phases == ["unknown"] * 2:
        phases = ["ED", "ES"]  # ACDC numbers its two frames
    cases = [
        Case(f"{name}/{stem}", subject, phase, pair) for stem, phase, pair in zip(stems, phases, pairs, strict=True)
    ]
    if any(pair.label == volumes[0].file.full_path for pair in pairs):
        return cases
    for volume in volumes:
        _check_is_first_frame(volume, planes[0].frame_count)
    return _labelled_frames(name, subject, study) + cases


def _named_phase(name: str) -> str:
    suffix = _PHASE_SUFFIX.search(name)
    return suffix["phase"].upper() if suffix and len(suffix["phase"]) == 2 else "unknown"


def _folder_cases(folder: Path, view: View, convention: Convention, needs_images: bool = True) -> list[Case]:
    cases = []
    for location in io.find_studies([folder]):
        try:
            found = _study_cases(_StudyView(view, location, convention, needs_images))
        except StudyError as error:
            if error.cause != "no images":
                raise MocoError(f"{location.name}: {error}") from error
            found = []
        if not found:
            log.warning("%s has no labelled %s images, and is left out.", location.name, view)
        cases += found
    return cases


def _read_sections(datalist: Path, view: View) -> list[list[dict]]:
    try:
        content = json.loads(datalist.read_bytes())
    except OSError as error:
        raise MocoError(f"{datalist} cannot be read as a data list: {error.strerror}.") from error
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
        phase, label = str(entry.get("phase", _named_phase(name))), Volume.open(pair.label)
        _check_is_first_frame(label, Volume.open(pair.image).shape[3], phase)
        cases += _labelled_frames(name, subject, pair) if label.shape[3] > 1 else [Case(name, subject, phase, pair)]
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
    if given.is_dir():
        return _folder_cases(given, view, convention, needs_images=False)
    split = find_cases(view, given, None, convention, set_aside=0)
    return split.training + split.validation
