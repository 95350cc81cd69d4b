"""Folders that hold the volumes of several subjects side by side."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Final

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.study import StudyLocation
from monai_cmr_moco.io import descriptions, names
from monai_cmr_moco.io.discovery.contents import Folder, first_slices
from monai_cmr_moco.io.names import VolumeName

_NNUNET_FOLDER: Final = re.compile(r"(images|labels)T[rs]")
_MOST_FILES_OF_A_STUDY: Final = 200


def side_by_side(folder: Folder, root: Path) -> list[StudyLocation]:
    """A study for each subject, as in ``subA_sa`` or ``sa_subA``. There are none unless several each have a stack."""
    folders = [folder, *(Folder.scan(child, root) for child in folder.children if _NNUNET_FOLDER.fullmatch(child.name))]
    groups = defaultdict(list)
    for path in (each.path / name for each in folders for name in each.volumes):
        if not descriptions.other_kind(names.volume_stem(path.name)):
            groups[names.named_subject(path.name)].append(path)
    views = {VolumeName.of(path.name).view for path in groups.get("", ())} - {None}
    if len(groups) < 2 or ("sa" in views and len(views) > 1):
        return []
    whole = {subject for subject, files in groups.items() if _is_subject(files)}
    if not whole and all(names.is_part_name(child.name) for child in folder.children):  # Or else they are strays.
        whole = _stacks_alone(groups)
    # The files of single slices are numbered in just the same way.
    stacks = (_of_axis(files, "short") or files[0] for files in map(groups.__getitem__, sorted(whole)))
    if not all(VolumeName.of(stack.name).subject or len(first_slices(stack)) != 1 for stack in stacks):
        return []
    subjects = _by_subject(groups, whole) if whole else {}
    if sum(subject in whole or bool(_of_axis(files, "short")) for subject, files in subjects.items()) < 2:
        return []
    return [StudyLocation(subject, tuple(files)) for subject, files in subjects.items()]


def _of_axis(files: Sequence[Path], axis: str) -> Path | None:
    return next((file for file in files if names.named_axis(file.name) == axis), None)


def _is_subject(files: Sequence[Path]) -> bool:
    """Whether a data set's standard names say so, or the files are a stack and a long-axis view."""
    has_both = _of_axis(files, "short") and _of_axis(files, "long")
    return bool(has_both) or any(VolumeName.of(file.name).subject for file in files)


def _stacks_alone(groups: Mapping[str, list[Path]]) -> set[str]:
    """All the groups, if they are named alike and each is a stack, unless one crosses the others as in one exam."""
    is_numbered = len({re.sub(r"\d+", "0", subject) for subject in groups}) == 1
    if "" in groups or not (is_numbered or all(_of_axis(files, "short") for files in groups.values())):
        return set()
    stacks = []
    for files in groups.values():
        if len(slices := first_slices(files[0])) == 1:
            return set()
        stacks += slices[:1]
    for stack in stacks:
        if all(other is stack or geometry.are_perpendicular(stack, other) for other in stacks):
            return set()
    return set(groups) if stacks else set()


def _by_subject(groups: Mapping[str, list[Path]], whole: set[str]) -> dict[str, list[Path]]:
    """The groups, with such as ``subA_scar`` joined to ``subA``, and without files of no subject and no view."""
    subjects: dict[str, list[Path]] = defaultdict(list)
    for name, files in groups.items():
        starts = [name[: separator.start()] for separator in re.finditer(r"[-_. ]|$", name)]
        owner = next((start for start in reversed(starts) if start in whole), None)
        if owner is not None or any(names.named_axis(file.name) for file in files):
            subjects[name if owner is None else owner] += files
    return subjects


def loose_files(folder: Folder) -> list[StudyLocation]:
    """A study for each image volume, unless they are the views, slices or phases of one study."""
    images = [folder.path / name for name in folder.volumes if not VolumeName.of(name).is_labels]
    if subjects := {name.subject for name in map(VolumeName.of, folder.volumes) if name.is_whole_view}:
        is_one_study = None in subjects or (len(subjects) == 1 and len(folder.volumes) > 1)
    else:
        is_one_study = len(images) <= _MOST_FILES_OF_A_STUDY and _are_one_exam(images)
    return [] if is_one_study else [StudyLocation(names.volume_stem(path.name), (path,)) for path in images]


def _are_one_exam(images: Sequence[Path]) -> bool:
    files = list(map(first_slices, images))
    slices, stacks = ([planes[0] for planes in files if len(planes) in counts] for counts in ([1], [2, 3]))
    if not stacks:
        return geometry.holds_stack(slices)
    return any(not geometry.are_parallel(stacks[0], plane) for plane in slices) and len(stacks) <= len(slices) + 2
