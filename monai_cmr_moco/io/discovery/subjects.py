"""Folders that hold the volumes of several subjects side by side."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from monai_cmr_moco.io import names
from monai_cmr_moco.io.discovery import sampling
from monai_cmr_moco.io.discovery.sampling import Folder
from monai_cmr_moco.io.names import VolumeName


def files_by_subject(folder: Folder) -> dict[str, list[Path]]:
    """The volumes of each subject, as in ``subA_sa`` or ``sa_subA``. Empty unless several each have a stack."""
    groups = defaultdict(list)
    for file in folder.volumes:
        if not names.other_kind(names.volume_stem(file)):
            groups[names.named_subject(file)].append(file)
    if len(groups) < 2 or sampling.has_standard_views(groups.get("", ())):
        return {}
    stacks = {subject: stack for subject, files in groups.items() if (stack := _of_axis(files, "short"))}
    whole = {subject for subject, files in groups.items() if _is_subject(files)}
    if len(stacks) < 2 or not whole:
        return {}
    # The files of single slices are numbered in just the same way.
    sample = sampling.spread([stack for stack in stacks.values() if not VolumeName.of(stack).subject], 3)
    if not all(sampling.is_stack(folder.path / stack) for stack in sample):
        return {}
    subjects = _gathered(groups, whole)
    return {subject: [folder.path / file for file in files] for subject, files in subjects.items() if len(subjects) > 1}


def _of_axis(files: Sequence[str], axis: str) -> str | None:
    return next((file for file in files if names.named_axis(file) == axis), None)


def _is_subject(files: Sequence[str]) -> bool:
    """Whether a data set's standard names say so, or the files are a stack and a long-axis view."""
    has_both = _of_axis(files, "short") and _of_axis(files, "long")
    return bool(has_both) or any(VolumeName.of(file).subject for file in files)


def _gathered(groups: Mapping[str, list[str]], whole: set[str]) -> dict[str, list[str]]:
    """The groups, with such as ``subA_scar`` joined to ``subA``, and without files of no subject and no view."""
    subjects: dict[str, list[str]] = defaultdict(list)
    for name, files in groups.items():
        starts = [name[: separator.start()] for separator in re.finditer(r"[-_. ]|$", name)]
        owner = next((start for start in reversed(starts) if start in whole), None)
        if owner is not None or any(map(names.named_axis, files)):
            subjects[name if owner is None else owner] += files
    return subjects
