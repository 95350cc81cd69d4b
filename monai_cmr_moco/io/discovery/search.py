"""Finding the studies in what the user gives, and naming them."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import Final

from monai_cmr_moco.core.study import StudyLocation
from monai_cmr_moco.io import names
from monai_cmr_moco.io.discovery import biobank, sampling
from monai_cmr_moco.io.discovery.list_file import is_list_file, read_list
from monai_cmr_moco.io.discovery.sampling import Folder
from monai_cmr_moco.io.discovery.subjects import files_by_subject
from monai_cmr_moco.io.files import is_archive
from monai_cmr_moco.io.guide_points.files import is_guide_point_file
from monai_cmr_moco.io.names import VolumeName

_VISIT: Final = re.compile(
    r"(19|20)\d\d([-_.]?\d\d){0,2}|(v|t|tp|fu|y|year|month)[-_ ]?\d{1,2}|pre|post|rest|stress"
    r"|(visit|ses(sion)?[-_ \d]|time.?point|baseline|follow.?up).*",
    re.IGNORECASE,
)
_UNSAFE: Final = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*\ud800-\udfff]')
_RESERVED: Final = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|.*\.(csv|html|json)", re.IGNORECASE)
_LONGEST_NAME_BYTES: Final = 160
_DEEPEST: Final = 6
_ENOUGH_ALIKE: Final = 50
_MANY_PARTS: Final = 8


def find_studies(inputs: Sequence[Path], *, loose_files: bool = False) -> list[StudyLocation]:
    """The studies in ``inputs``, in a fixed order and under names that are unique and safe for folders.

    Each folder is listed, but few files are opened however many studies there are. An input that is missing or empty
    becomes a location all the same, and fails when it is read.

    Args:
        inputs: Each a study (a folder, a zip file, or either of a UK Biobank pair of zip files), a folder of studies,
            or a file that lists such paths.
        loose_files: Whether a folder of unrelated NIfTI files is one study for each file.

    Example:
        >>> [location.name for location in find_studies([Path("biobank")])]
        ['1000015_2', '1000027_2']
    """
    locations: list[StudyLocation] = []
    for given in inputs:
        path = _absolute(given)
        is_list = is_list_file(path.name) and not is_guide_point_file(path.name) and path.is_file()
        for listed in map(_absolute, read_list(path)) if is_list else [path]:
            own = _stem(listed.parent if _stands_for_folder(listed.name) else listed)
            found = _Search(loose_files).within(listed)
            locations += [StudyLocation(location.name or own, location.paths) for location in found]
    return _uniquely_named(list({location.paths: location for location in biobank.paired(locations)}.values()))


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - A link is named after itself, so it must not be resolved.


def _stands_for_folder(name: str) -> bool:
    return is_guide_point_file(name) or name == "DICOMDIR"


def _stem(path: Path) -> str:
    return path.stem if is_archive(path.name) else names.volume_stem(path.name)


class _Search:
    """A walk through one input, which decides for each folder whether it is a study or holds studies.

    Listing a folder settles most. Otherwise headers are read, until many folders of that shape have all been alike.
    """

    def __init__(self, loose_files: bool) -> None:
        self._loose_files = loose_files
        self._verdicts: dict[object, Counter[bool]] = defaultdict(Counter)

    def within(self, path: Path, depth: int = 0, in_cohort: bool = False) -> list[StudyLocation]:
        """The studies at ``path``, named by their way down from it. If it is a study itself, the name is empty."""
        itself = [StudyLocation("", (path.parent if _stands_for_folder(path.name) else path,))]
        if biobank.is_cine_archive(path.name) or depth > _DEEPEST:
            return itself
        folder = Folder.scan(path)
        if any(map(is_guide_point_file, folder.files)):
            return itself
        may_be_loose = self._loose_files and not in_cohort
        if may_be_loose and folder.volumes and not sampling.are_one_study([path / name for name in folder.volumes]):
            images = [name for name in folder.volumes if not VolumeName.of(name).is_labels]
            return [StudyLocation(names.volume_stem(name), (path / name,)) for name in images] or itself
        if subjects := files_by_subject(folder):
            return [StudyLocation(subject, tuple(files)) for subject, files in subjects.items()]
        if not folder.children or sampling.has_standard_views(folder.files):
            return itself
        if len(folder.children) == 1 and not biobank.is_cine_archive(folder.children[0].name):
            return self._within_only_child(folder, depth, in_cohort) or itself
        if not self._holds_studies(folder, depth):
            return itself
        return [study for child in folder.children for study in _below(child, self.within(child, depth + 1, True))]

    def _within_only_child(self, folder: Folder, depth: int, in_cohort: bool) -> list[StudyLocation]:
        """The studies in a folder's one child, or none if that is just a level of an export's tree."""
        (child,) = folder.children
        inner = self.within(child, depth + 1, in_cohort)
        if len(inner) > 1:
            return [] if sampling.has_own_exam(folder) else _below(child, inner)
        # A subject's first visit is named as it will be once there is a second.
        is_named = _VISIT.fullmatch(_stem(child)) if in_cohort else is_archive(child.name)
        counts = inner[0].name or is_named or sampling.is_named_study(child)
        return _below(child, inner) if counts and not sampling.has_loose_images(folder) else []

    def _holds_studies(self, folder: Folder, depth: int) -> bool:
        children = folder.children
        if any(biobank.is_cine_archive(child.name) for child in children):
            return True
        first = Folder.scan(children[0])
        is_visit = any(_VISIT.fullmatch(_stem(child)) for child in children[:_MANY_PARTS])
        shape = (depth, min(len(children), _MANY_PARTS), is_visit, bool(first.children), bool(first.volumes))
        verdicts = self._verdicts[shape]
        if len(verdicts) == 1 and verdicts.total() >= _ENOUGH_ALIKE:
            return True in verdicts
        inner = (path for child in sampling.spread(children, 6) for path in Folder.scan(child).children)
        verdict = any(biobank.is_cine_archive(path.name) for path in inner) or sampling.are_studies(folder)
        verdicts[verdict] += 1
        return verdict


def _below(child: Path, studies: Sequence[StudyLocation]) -> list[StudyLocation]:
    return [
        StudyLocation(f"{_stem(child)}_{study.name}" if study.name else _stem(child), study.paths) for study in studies
    ]


def _safe(name: str) -> str:
    name = _UNSAFE.sub("_", name).encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore").strip(". ") or "study"
    return f"{name.replace('.', '_')}_" if _RESERVED.fullmatch(name) else name


def _uniquely_named(locations: Sequence[StudyLocation]) -> list[StudyLocation]:
    """Names that clash get their parent folder's name in front, and if they still do, a hash of their path behind."""
    given = [_safe(location.name) for location in locations]
    counts = Counter(name.casefold() for name in given)
    longer = [
        name if counts[name.casefold()] == 1 else _safe(f"{location.paths[0].parent.name}_{name}")
        for name, location in zip(given, locations, strict=True)
    ]
    counts = Counter(name.casefold() for name in longer)
    return [
        StudyLocation(name if counts[name.casefold()] == 1 else f"{name}_{_digest(location)}", location.paths)
        for name, location in zip(longer, locations, strict=True)
    ]


def _digest(location: StudyLocation) -> str:
    return sha256(os.fsencode(location.paths[0])).hexdigest()[:8]
