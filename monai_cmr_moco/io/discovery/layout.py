"""The rules by which a folder is one study or holds several."""

import os
import re
from collections.abc import Sequence
from itertools import combinations, pairwise
from pathlib import Path
from typing import Final

from monai_cmr_moco.core import geometry
from monai_cmr_moco.core.study import StudyLocation
from monai_cmr_moco.io import names
from monai_cmr_moco.io.discovery import biobank, subjects
from monai_cmr_moco.io.discovery.contents import Contents, Folder
from monai_cmr_moco.io.files import is_archive
from monai_cmr_moco.io.guide_points import is_guide_point_file
from monai_cmr_moco.io.listing import is_result

_VISIT: Final = re.compile(
    r"(19|20)\d\d([-_.]?\d\d){0,2}|(v|t|tp|fu|y|year|month)[-_ ]?\d{1,2}|pre|post|rest|stress"
    r"|(visit|ses(sion)?[-_ \d]|time.?point|baseline|follow.?up).*",
    re.IGNORECASE,
)
_DEEPEST: Final = 8


def studies_in(path: Path, loose_files: bool) -> list[StudyLocation]:
    """The studies at ``path``. Each is named by its way down from there, or after ``path`` if that is the study."""
    path = path.parent if is_guide_point_file(path.name) or path.name == "DICOMDIR" else path
    found = _within(path, Path(os.path.realpath(path)), loose_files)
    return [StudyLocation(location.name or _stem(path), location.paths) for location in found]


def _within(path: Path, root: Path, loose_files: bool, depth: int = 0, in_cohort: bool = False) -> list[StudyLocation]:
    itself = [StudyLocation("", (path,))]
    if biobank.is_archive_name(path.name) or depth > _DEEPEST:
        return itself
    folder = Folder.scan(path, root)
    if is_result(folder.files) or any(map(is_guide_point_file, folder.files)):
        return itself
    if of_subjects := (loose_files and subjects.loose_files(folder)) or subjects.side_by_side(folder, root):
        return of_subjects
    if not folder.children or (own := folder.own_contents).is_complete:
        return itself
    if len(folder.children) == 1:
        (child,) = folder.children
        inner = _within(child, root, loose_files, depth + 1, in_cohort)
        counts = _is_cohort(inner) or (not own.has_images and _names_a_study(child, inner, in_cohort))
        return _below(child, inner) if counts else itself
    inner_of = {child: _within(child, root, False, depth + 1, in_cohort=True) for child in folder.children}
    if any(map(_is_cohort, inner_of.values())):  # Its siblings are studies too, unless they hold a viewer or the like.
        children = [
            child for child, inner in inner_of.items() if _is_cohort(inner) or _may_be_study(Contents.of(child))
        ]
    else:
        children = folder.children if _are_studies(folder.children, own.has_images) else []
    return [study for child in children for study in _below(child, inner_of[child])] or itself


def _is_cohort(studies: Sequence[StudyLocation]) -> bool:
    return len(studies) > 1 or biobank.is_archive_name(studies[0].paths[0].name)


def _may_be_study(contents: Contents) -> bool:
    """Whether there are images, or only what is left of a failed copy of some."""
    return contents.has_images or all(name.lower().endswith(".dcm") for name in contents.file_names)


def _are_studies(children: Sequence[Path], has_own_images: bool) -> bool:
    """Whether subfolders are separate studies, rather than the series or other parts of one."""
    seen_names: set[tuple[str, bool]] = set()
    shown: list[Contents] = []
    others: list[Contents] = []
    for child in children:
        contents = Contents.of(child)
        # Two of them hold the same view under a standard name.
        if seen_names & contents.standard_names:
            return True
        seen_names |= contents.standard_names
        if names.is_part_name(child.stem):
            continue
        # Two of them each hold a stack, and either another view or a patient of their own.
        if shown and not contents.is_part_with(shown[0]) and contents.has_stack:
            earlier = shown if contents.is_complete else shown[-1:]
            if any(_are_two_exams(contents, other) for other in earlier):
                return True
        (shown if contents.has_images else others).append(contents)
    # One holds a stack, and the others are empty or broken.
    if len(shown) == 1:
        is_alone = not has_own_images and len(others) == len(children) - 1
        return is_alone and (bool(shown[0].volumes) or all(map(_may_be_study, others))) and shown[0].has_stack
    if all(a.is_part_with(b) for a, b in pairwise(shown)):
        return False
    # Most of them hold a stack.
    stacks = [contents for contents in shown if contents.has_stack]
    if 2 * len(stacks) > len(shown) and any(not a.is_part_with(b) for a, b in combinations(stacks, 2)):
        return True
    # Most are of a patient of their own, and they are not the slices of one stack, as after some anonymisers.
    patients = {contents.first_image.series.patient for contents in shown if contents.first_image}
    slices = [contents.planes[0] for contents in shown if len(contents.planes) == 1]
    return len(patients) > max(1, 2 * len(shown) / 3) and not geometry.holds_stack(slices)


def _are_two_exams(a: Contents, b: Contents) -> bool:
    patients = {contents.first_image.series.patient for contents in (a, b) if contents.first_image}
    return not a.is_part_with(b) and b.has_stack and (len(patients) > 1 or (a.is_complete and b.is_complete))


def _names_a_study(child: Path, inner: Sequence[StudyLocation], in_cohort: bool) -> bool:
    """Whether an only child is part of the study's name, rather than a level of an export's tree."""
    # A subject's first visit is named as it will be once there is a second.
    if inner[0].name or (_VISIT.fullmatch(_stem(child)) if in_cohort else is_archive(child.name)):
        return True
    # The folders around DICOM may be named after the patient, whatever else has been saved there.
    has_volumes = any(names.is_volume(name) or is_guide_point_file(name) for name in Folder.scan(child, child).files)
    return has_volumes and not names.is_part_name(child.name) and not Contents.of(child).first_image


def _stem(path: Path) -> str:
    return path.stem if is_archive(path.name) else names.volume_stem(path.name).removesuffix(".seq")


def _below(child: Path, studies: Sequence[StudyLocation]) -> list[StudyLocation]:
    return [StudyLocation("_".join(filter(None, (_stem(child), study.name))), study.paths) for study in studies]
